"""Layers from a picture that any editor made of a composite."""

import torch
from torch import Tensor

from ...common.errors import MismatchError
from ...compositing.change import WORKING
from ...compositing.composite import Composite
from ...compositing.crop import Crop
from ...compositing.filters import resize, sample, thumbnail
from ...compositing.geometry import Bounds, Extent
from .carry import Outcome, carry_back, misfit
from .retake import carry_subject
from .window import Window

GLANCE = 256  # the longer side at which the ways to lay an edit on the scene are compared
MAX_SIDE = 4096  # a larger edit is scaled down
SAME_SHAPE = 0.01  # ratios of width to height that differ by less
CLOSER = 0.7  # a crop of at most this share of the frame is worth a second look
REPAINTED = 0.08  # a mean change of the subject above this is more than a model's noise

LEFT_OUT = "The edit changed the subject too, and that is left out. Turn on `take_subject` to keep it."


def layers_from_edit(
    composite: Composite, edited: Tensor, mask: Tensor | None = None, *, take_subject: bool
) -> Outcome:
    """`mask` is 1 on the subject in `edited`, which is then taken."""
    edited = edited[:3] if mask is None else torch.cat([edited[:3], resize(mask, Extent.of(edited))])
    glance, edited = _laid_on_scene(composite, edited)
    frame, aligned = glance.bounds, glance.aligned(edited[:3])
    # The editor may have been given the picture with its drawn shadow or without, or may have replaced it.
    bare = Window.of(composite.without_effects(), glance)
    ground = 1 - glance.alpha
    seen = min(
        glance, bare, key=lambda each: float(((each.picture - aligned).abs() * ground).sum())
    ).composite

    extent = frame.extent.within(min(max(Extent.of(edited)), MAX_SIDE))
    window = Window.of(seen, Crop(frame, extent))
    if max(extent) > WORKING:
        window, edited = _closer(window, edited)
    if take_subject or mask is not None:
        return carry_subject(window, edited, composite).or_drawn(composite)
    outcome = carry_back(window, edited).or_drawn(composite)
    change = thumbnail(
        (window.aligned(edited) - window.picture).abs().amax(0, keepdim=True) * window.alpha, 512
    )
    return outcome.doubting(LEFT_OUT) if change.mean() > REPAINTED * window.alpha.mean() else outcome


def _laid_on_scene(composite: Composite, edited: Tensor) -> tuple[Window, Tensor]:
    """A small window on the part of the scene that an edit shows, and the part of the edit that shows it.

    An editor with fixed sizes stretches a picture, or crops it, or pads it.
    """
    scene, edit = composite.extent, Extent.of(edited)
    ways = [(scene.bounds, edited)]
    if abs(scene.width * edit.height / (scene.height * edit.width) - 1) > SAME_SHAPE:
        ways += [(_middle(scene, edit), edited), (scene.bounds, _middle(edit, scene).crop(edited))]
    found = []
    for frame, picture in ways:
        if not (frame & composite.subject_bounds).empty:
            window = Window.of(composite, Crop(frame, frame.extent.within(GLANCE)))
            aligned = window.aligned(picture[:3])
            found.append(
                (float((aligned - window.picture).abs().mean()), misfit(window, aligned), window, picture)
            )
    _, error, window, picture = min(found, key=lambda each: each[0])
    if error > 1:
        raise MismatchError(
            "`edited` does not show the scene of `composite`. Give the editor the whole picture, ask it to "
            "leave the scene as it is, and load its whole answer."
        )
    return window, picture


def _middle(whole: Extent, shape: Extent) -> Bounds:
    """The largest centred box of a shape."""
    return whole.bounds.centred(shape.scaled(min(whole.width / shape.width, whole.height / shape.height)))


def _closer(window: Window, edited: Tensor) -> tuple[Window, Tensor]:
    """A crop that holds the subject and its effects, so that a small subject's shadow stays sharp."""
    frame, aligned = window.bounds, window.aligned(edited)
    first = carry_back(window, aligned).composite
    used = first.subject_bounds | first.shadow.bounds | first.light.bounds
    bounds = used.padded(0.9 * max(used.extent)) & frame  # room for the fade at its edges
    if max(bounds.extent) > CLOSER * max(frame.extent):
        return window, edited
    zoom_x, zoom_y = (small / whole for small, whole in zip(window.extent, frame.extent, strict=True))
    crop = Crop(bounds, bounds.extent.scaled(zoom_y))
    x, y = bounds.inside(frame).grid(crop.extent)
    return Window.of(window.composite, crop), sample(aligned, x * zoom_x, y * zoom_y, "bicubic", "border")
