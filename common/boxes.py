"""From a box in a scene's pixels to the values of the nodes' widgets."""

from collections.abc import Mapping, Sequence

MIN_SIZE = 0.005  # of a subject, as a fraction of the scene's height
EDGES = ("left", "top", "right", "bottom")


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


def box_like(box: Sequence[float], placement: Mapping[str, float]) -> dict[str, float]:
    """A box in fractions, moved and scaled to whichever of `x`, `y` and `size` are given. Its shape stays."""
    before = placement_in(box, (1, 1))
    x, y, size = (placement.get(name, value) for name, value in before.items())
    half = (box[2] - box[0]) * size / before["size"] / 2
    return edges_of((x - half, y - size, x + half, y), (1, 1))
