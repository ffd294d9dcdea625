"""Taking a repainted subject out of a model's picture, in place of the pasted one."""

from dataclasses import replace

import torch
from torch import Tensor

from ...common.errors import ModelFileError, NoSubjectError
from ...compositing.composite import Composite
from ...compositing.cutout import Cutout
from ...compositing.cutout.fringe import defringe
from ...compositing.cutout.regions import Regions, touching
from ...compositing.filters import blur, dilate, erode, premultiply, resize, sample, unpremultiply
from ...compositing.geometry import Bounds, Extent, Placement
from ...compositing.layer import NOWHERE, Layer
from ..catalog import DINO, SAM
from ..selection.networks import Networks, what_is_missing
from ..selection.picks import Picks
from ..selection.selector import Selection, SubjectSelector
from ..selection.view import inner_points
from .carry import GONE, REDRAWN, Outcome, carry_light, misfit
from .window import Window

SEARCH = 0.3  # of the old subject's longer side: how far beyond it the new one is looked for
SAME_PLACE = 0.4  # the overlap of the new outline with the old, below which it may be another thing
SAME = 0.05  # two pictures that differ by less show the same thing
STRAY, CORRECTIONS = 0.01, 2  # the share of a selection that may be wrong, and the tries at correcting it
PRESENT = 0.04  # a subject's mean difference from the bare scene is at least this
OLD_EDGE = 0.004  # of the window: how far a VAE smears the old subject's edge
SOFT = 1.5  # a subject that is enlarged by more than this looks soft

UNSURE = "The new subject's outline is not certain. Check it."


def check_can_select(node: str) -> None:
    if missing := what_is_missing(SAM, DINO):
        raise ModelFileError(f"{node} needs the selection model to find the repainted subject. {missing}")


def carry_subject(window: Window, output: Tensor, given: Composite, limit: Tensor | None = None) -> Outcome:
    """The window's composite with the subject of a model's `output`, and the change in light round it.

    A fourth channel of `output` is its subject's mask; otherwise that is selected. `given` comes back if
    the output is of no use. `limit` is 1 where the model was free to paint.
    """
    aligned = window.aligned(output).clamp(0, 1)
    output, marked = aligned[:3], aligned[3:]
    if misfit(window, output) > 1:
        return Outcome(given, (REDRAWN,))
    try:
        selection = Selection(marked, "") if len(marked) else _select(window, output)
        alpha = selection.alpha
        composite = _with_subject(window, torch.cat([defringe(output, alpha), alpha]))
    except NoSubjectError:
        return Outcome(given, (GONE,))
    outcome = carry_light(
        Window.of(composite, window), output, torch.maximum(alpha, _unseen(window, output)), limit
    )
    overlap = torch.minimum(alpha, window.alpha).sum() / torch.maximum(alpha, window.alpha).sum()
    if not len(marked) and (selection.doubtful or overlap < SAME_PLACE):
        outcome = outcome.doubting(UNSURE)
    if (zoom := window.bounds.height / window.extent.height) > SOFT:
        outcome = outcome.doubting(
            f"The subject is enlarged {zoom:.1f} times to fit the scene, so it is soft."
        )
    return outcome


def _select(window: Window, output: Tensor) -> Selection:
    old = Bounds.around(window.alpha > window.alpha.max() / 2)
    if old.empty:
        raise NoSubjectError("it is hidden")
    near = old.padded(SEARCH * max(old.extent)) & window.extent.bounds
    picture, scene, before = (near.crop(p) for p in (output, _without_subject(window), window.alpha))
    selector, ground = SubjectSelector(Networks(), picture, before, "subject", "snap"), _shows(scene, picture)
    selection, picks = selector.select(Picks()), Picks()
    # The bare scene is known, so clicks can take out any of it, and add a part that was missed. Not near
    # the feet, where what has changed may be shadow.
    painted = ~_shows(scene, picture, 2 * SAME) & (before > 0.5) & (near.crop(window.ground) < 1)
    for _ in range(CORRECTIONS):
        solid = selection.alpha > 0.5
        wrong = erode(painted & ~solid, 2), erode(ground & solid, 2) & (before < 0.5)
        add, remove = (inner_points(each, 2) if each.sum() > STRAY * solid.sum() else [] for each in wrong)
        if not add + remove:
            break
        picks = Picks(None, (*picks.add, *add), (*picks.remove, *remove))
        selection = selector.select(picks)
    selection = replace(selection, alpha=_without_scene(selection.alpha, ground))
    if ((picture - scene).abs().amax(0) * selection.alpha).sum() <= PRESENT * selection.alpha.sum():
        raise NoSubjectError("what stands there is the scene")
    return replace(selection, alpha=Layer(near, selection.alpha, 0).over(window.extent.bounds).contiguous())


def _without_subject(window: Window) -> Tensor:
    """The window's picture with the scene and the other subjects alone."""
    nothing = Layer(NOWHERE, torch.zeros(4, 0, 0), 0)
    bare = replace(window.composite.without_effects(), whole_subject=nothing)
    return resize(bare.render(window.bounds), window.extent)


def _without_scene(alpha: Tensor, scene: Tensor) -> Tensor:
    """Less the stretches of plain scene that reach it from outside, and the crumbs that this leaves."""
    solid = alpha > 0.5
    strays = Regions(touching(erode(scene, 2), ~solid) & solid)
    alpha = alpha * (1 - blur(dilate(strays.select(strays.areas() > STRAY * solid.sum()), 4).float(), 1))
    parts = Regions(dilate(alpha > 0.1, 2))
    return alpha * parts.select(parts.total(alpha) > STRAY * alpha.sum())


def _shows(wanted: Tensor, picture: Tensor, noise: float = SAME) -> Tensor:
    """Where a model's picture is the `wanted` one, but for its noise."""
    return blur(blur(picture - wanted, 1.5).abs().amax(0, keepdim=True), 2) < noise


def _unseen(window: Window, output: Tensor) -> Tensor:
    """Where the old subject stood, and the output says nothing of the light on the scene.

    The model made up what was behind it, or left some of it. Made-up ground counts: the shadow is on it.
    """
    old = (window.alpha > 0.1).float()
    unseen = old * torch.maximum(_shows(window.picture, output), window.ground < 1)
    return dilate(unseen, round(OLD_EDGE * max(window.extent)))


def _with_subject(window: Window, rgba: Tensor) -> Composite:
    """`rgba` covers the window. It becomes an upright cut-out at the scene's own scale."""
    frame, pixels = window.bounds, premultiply(rgba)
    if frame.height <= window.extent.height:
        box, pixels = frame, resize(pixels, frame.extent, "bicubic")
    else:  # only its own box is enlarged, since the window may be most of an 8K scene
        zoom_x, zoom_y = (whole / part for whole, part in zip(frame.extent, window.extent, strict=True))
        box = window.in_scene(Bounds.around(rgba[3] > 0).padded(2))
        x, y = box.inside(frame).centres()
        pixels = sample(pixels, x / zoom_x, y / zoom_y, "bicubic", "border")
    layer, (width, height) = Layer.of(box, unpremultiply(pixels), 0), window.composite.extent
    box = layer.bounds
    if box.empty:
        raise NoSubjectError("it is too small")
    return replace(
        window.composite,
        cutout=Cutout(layer.pixels, Extent.of(layer.pixels).bounds),
        placement=Placement((box.left + box.right) / 2 / width, box.bottom / height, box.height / height),
        whole_subject=layer,
        shading=None,
        ungraded=None,
        pixel_art=False,
    )
