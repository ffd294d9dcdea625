"""From a box in a scene's pixels to the values of the nodes' widgets."""

from collections.abc import Sequence

MIN_SIZE = 0.005  # of a subject, as a fraction of the scene's height


def edges_of(box: Sequence[float], scene: tuple[int, int]) -> dict[str, float]:
    """The left, top, right and bottom of a box, as fractions of the scene's width and height."""
    (left, top, right, bottom), (width, height) = box, scene
    return {"left": left / width, "top": top / height, "right": right / width, "bottom": bottom / height}


def placement_in(box: Sequence[float], scene: tuple[int, int]) -> dict[str, float]:
    """The placement of a subject that stands on the middle of a box's bottom edge, and is as tall as it."""
    (left, top, right, bottom), (width, height) = box, scene
    return {
        "x": (left + right) / 2 / width,
        "y": bottom / height,
        "size": max(MIN_SIZE, (bottom - top) / height),
    }
