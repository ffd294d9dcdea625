"""Putting a cut-out into a scene."""

from torch import Tensor

from ..common.errors import MismatchError, OutsideSceneError
from .composite import Composite, Layer, around
from .cutout import Cutout
from .filters import premultiply, resize, sample, unpremultiply
from .geometry import Bounds, Extent, Placement
from .occlusion import Foreground
from .pixel_art import is_pixel_art

SAME_SCENE = 1.5 / 255  # a picture that was saved and loaded again differs by less


def paste(
    cutout: Cutout,
    scene: Tensor,
    placement: Placement,
    *,
    depth: Tensor | None = None,
    occlusion: Tensor | None = None,
    pixel_art: bool | None = None,
) -> Composite:
    """The subject in the scene, with no shadow yet. A scene's alpha channel is dropped.

    `pixel_art` enlarges it without smoothing. None tells from the cut-out.
    """
    pixel_art = is_pixel_art(cutout.rgba) if pixel_art is None else pixel_art
    extent = Extent.of(scene)
    figure = placement.bounds(Extent.of(cutout.rgba), extent)
    bounds = figure & extent.bounds
    pixels = (
        None if bounds.empty else warp(premultiply(cutout.rgba), placement, extent, bounds, crisp=pixel_art)
    )
    if pixels is None or pixels[3].max() < 0.5 / 255:
        raise OutsideSceneError(
            f"The subject is wholly outside the scene at x={placement.x:g}, y={placement.y:g}. "
            "`x` and `y` place its feet, as fractions of the scene from 0 to 1."
        )
    rgba = unpremultiply(pixels)
    rgba[3].clamp_(max=float(cutout.rgba[3].max()))  # bicubic overshoots, which would rim glass or smoke
    foreground = Foreground.of(extent, figure, occlusion, depth)
    subject = Layer.of(bounds, rgba, 0)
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


def warp(
    pixels: Tensor,
    placement: Placement,
    scene: Extent,
    bounds: Bounds,
    zoom: float = 1,
    shape: Extent | None = None,
    *,
    crisp: bool = False,
) -> Tensor:
    """Premultiplied cut-out pixels as they fall in `bounds` of the scene, once all is scaled by `zoom`.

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
        return Layer(frame, pixels, 0).over(bounds).contiguous()
    x, y = bounds.centres()
    x, y = placement.turn(x / zoom, y / zoom, frame, back=True)
    x, y = (
        (x - frame.left) * (pixels.shape[2] / frame.width),
        (y - frame.top) * (pixels.shape[1] / frame.height),
    )
    return sample(pixels, x, y, "nearest" if crisp and enlarged else "bicubic")
