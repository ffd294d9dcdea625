"""Connected parts and straight runs of boolean (1, H, W) masks."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..geometry import Bounds


class Regions:
    """The connected parts of a mask. Values per part are indexed by label; label 0 is the rest."""

    def __init__(self, mask: Tensor, *, along_rows: bool = False) -> None:
        upright = [0, int(not along_rows), 0]
        labels, self.count = ndimage.label(mask[0].numpy(), [upright, [1, 1, 1], upright])
        self._labels = labels

    def total(self, values: Tensor) -> Tensor:
        inside = self._labels > 0
        return torch.from_numpy(np.bincount(self._labels[inside], values[0].numpy()[inside], self.count + 1))

    def areas(self) -> Tensor:
        return torch.from_numpy(np.bincount(self._labels[self._labels > 0], minlength=self.count + 1))

    def holding(self, seeds: Tensor) -> Tensor:
        held = np.zeros(self.count + 1, bool)
        held[self._labels[seeds[0].numpy()]] = True
        return torch.from_numpy(held)

    def mean(self, values: Tensor, where: Tensor | None = None) -> Tensor:
        if where is None:
            return self.total(values) / self.areas().clamp(min=1)
        return self.total(values * where) / self.total(where).clamp(min=1)

    def boxes(self) -> list[Bounds]:
        """From label 1 on."""
        return [Bounds(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(self._labels)]

    def sizes(self) -> tuple[Tensor, Tensor]:
        """Widths and heights."""
        widths, heights = torch.tensor([(0, 0), *(box.extent for box in self.boxes())]).T
        return widths, heights

    def select(self, values: Tensor) -> Tensor:
        """Each part filled with its value, which is mostly whether it is chosen. The rest is 0, or false."""
        return torch.from_numpy(np.append(False, values[1:].numpy()).take(self._labels))[None]


def touching(mask: Tensor, seeds: Tensor, *, along_rows: bool = False) -> Tensor:
    """The parts of `mask` that hold a seed."""
    regions = Regions(mask, along_rows=along_rows)
    return regions.select(regions.holding(seeds))


def run_lengths(mask: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """For each true pixel, the distance along `axis` back and on to the nearest false one."""

    def since_gap(line: Tensor) -> Tensor:
        steps = line.cumsum(axis, dtype=torch.int32)
        return steps - (steps * ~line).cummax(axis).values

    return since_gap(mask), since_gap(mask.flip(axis)).flip(axis)


def common_colours(picture: Tensor, among: Tensor, least: float = 0.002) -> Tensor:
    """Pixels whose colour, to 12 levels a channel, is that of at least this share of the given ones."""
    red, green, blue = (picture.clamp(0, 1) * 11.99).long()
    cell = ((red * 12 + green) * 12 + blue)[None]
    counts = torch.bincount(cell[among], minlength=12**3)
    return (counts > least * counts.sum())[cell]
