"""Putting a cut-out into a scene."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from ..common.errors import MismatchError, OutsideSceneError
from .composite import Composite
from .cutout import Cutout
from .filters import premultiply, resize, sample, unpremultiply
from .geometry import Bounds, Extent, Placement
from .layer import Layer, around
from .occlusion import Foreground

SAME_SCENE = 1.5 / 255  # a picture that was saved and loaded again differs by less


def paste(
    cutout: Cutout,
    scene: Tensor,
    placement: Placement,
    *,
    depth: Tensor | None = None,
    occlusion: Tensor | None = None,
    pixel_art: bool | None = None,
    may_leave: bool = False,
) -> Composite:
    """The subject in the scene, with no shadow yet. A scene's alpha channel is dropped.

    `pixel_art` enlarges it without smoothing. None tells from the cut-out. With `may_leave`, as for a
    clip's later frames, a subject outside the scene is no error.
    """
    pixel_art = cutout.is_pixel_art if pixel_art is None else pixel_art
    extent, shape = Extent.of(scene), Extent.of(cutout.rgba)
    figure, frame = placement.bounds(shape, extent), placement.frame(shape, extent)
    bounds = figure & extent.bounds

    def drawn() -> Layer:
        draw = warper(premultiply(cutout.rgba), placement, extent, crisp=pixel_art)
        # Bicubic overshoots, which would rim glass or smoke.
        most = torch.tensor([1, 1, 1, cutout.rgba[3].max()])[:, None, None]
        layer = Layer.drawn(bounds, 4, 0, lambda band: unpremultiply(draw(band)).clamp_(max=most))
        return replace(layer, bounds=layer.bounds.inside(frame))

    look = frame.extent, bounds.inside(frame), placement.rotation, placement.flip, pixel_art
    subject = cutout.remembered("placed", look, drawn)
    if subject.bounds.empty and not may_leave:
        raise OutsideSceneError(
            f"The subject is wholly outside the scene at x={placement.x:g}, y={placement.y:g}. "
            "`x` and `y` place its feet, as fractions of the scene from 0 to 1."
        )
    subject = replace(subject, bounds=subject.bounds.moved(frame.left, frame.top))
    foreground = Foreground.of(extent, figure, occlusion, depth)
    return Composite(scene[:3], cutout, placement, foreground, subject, ungraded=subject, pixel_art=pixel_art)


def check_scene(earlier: Composite, scene: Tensor) -> None:
    """Refuses any `scene` but that of `earlier`, with or without its subjects: it would go unused."""
    if Extent.of(scene) == earlier.extent:
        if scene[:3].is_set_to(earlier.scene):
            return
        change = (scene[:3] - earlier.scene).abs_()
        (around(each.whole_subject for each in earlier.subjects) | earlier.effect_bounds).crop(change).zero_()
        if change.max() < SAME_SCENE:
            return
    raise MismatchError(
        "`scene` is not the scene that `composite` stands in. Change the scene before the first Deshadow "
        "Paste, or unplug `composite` to paste onto this picture as it is."
    )


def warper(
    pixels: Tensor,
    placement: Placement,
    scene: Extent,
    zoom: float = 1,
    shape: Extent | None = None,
    *,
    crisp: bool = False,
) -> Callable[[Bounds], Tensor]:
    """Gives premultiplied cut-out pixels as they fall in any box of the scene, once all is scaled by `zoom`.

    `shape` is the cut-out's size, if `pixels` is a smaller copy of it. `crisp` enlarges each pixel
    to a square.
    """
    frame = placement.frame(shape or Extent.of(pixels), scene)
    if not (enlarged := frame.height * zoom >= pixels.shape[1]):
        # Sampling alone would alias.
        pixels = resize(pixels, frame.extent.scaled(zoom), "bicubic")
    if placement.flip:
        pixels = pixels.flip(-1)
    if placement.rotation == 0 and zoom == 1 and Extent.of(pixels) == frame.extent:
        return lambda bounds: Layer(frame, pixels, 0).over(bounds)

    def warp(bounds: Bounds) -> Tensor:
        x, y = bounds.centres()
        x, y = placement.turn(x / zoom, y / zoom, frame, back=True)
        x = (x - frame.left) * (pixels.shape[2] / frame.width)
        y = (y - frame.top) * (pixels.shape[1] / frame.height)
        return sample(pixels, x, y, "nearest" if crisp and enlarged else "bicubic")

    return warp
