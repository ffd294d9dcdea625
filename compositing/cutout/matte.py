"""From a coarse mask to an alpha at full size.

Near the outline, each side's colours are modelled as a local Gaussian, and a pixel's alpha is its place
between the two along Fisher's discriminant. Where the two overlap, colour says nothing and the mask stands.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from ..filters import blur, dilate, erode, ramp, resize, sample, spread
from ..geometry import Extent
from .regions import touching

WORKING = 1024  # a larger picture's colours are modelled at this size
STEPS = 256  # a coarse mask is right to about one step of this many along the picture
HAIR = 16  # in steps: how far either side of the outline hair and fur are looked for
DEEP = 0.75  # of the way to the middle of a narrow part: past this it is free of hair
HAIR_DENSITY = 0.2  # the share of a neighbourhood that strands and the gaps between them take up
ROUNDS, MORE_HAIR = 5, 0.01  # another round follows one that finds this share of the subject to be hair
CLUMP = 12  # in steps: what is this near to hair may be a clump of it, with backdrop showing through
NOISE = 0.012  # the least spread of a colour, as in a JPEG of a flat wall
TRUSTED = (1.5, 3.5)  # standard deviations between the two sides, over which colour takes over from the mask
TRUSTED_FOR_HAIR = 3.25


class Gaussian(NamedTuple):
    mean: Tensor  # (rows, columns, 3)
    covariance: Tensor  # (rows, columns, 3, 3)

    def deviation(self, direction: Tensor) -> Tensor:
        variance = (self.covariance * direction[..., None] * direction[..., None, :]).sum((-1, -2))
        return variance.clamp(min=0).sqrt()


@dataclass(frozen=True)
class Colours:
    """A picture's colours and their products, from which local Gaussians are pooled."""

    moments: Tensor
    cell: int

    @staticmethod
    def of(picture: Tensor, cell: int) -> "Colours":
        return Colours(torch.cat([picture, picture * picture, picture * picture.roll(-1, 0)]), cell)

    def among(self, where: Tensor) -> Gaussian:
        """For each cell, the colours of the nearest pixels among `where`."""
        weight = where.float()
        sums = torch.cat(
            [F.avg_pool2d(each, self.cell, ceil_mode=True) for each in (self.moments * weight, weight)]
        )
        sums = blur(sums, 1.0)
        local = spread(sums[:-1] / sums[-1:].clamp(min=1e-6), (sums[-1:] * 8).clamp(max=1)).movedim(0, -1)
        mean, second = local[..., :3], local[..., [3, 6, 8, 6, 4, 7, 8, 7, 5]].unflatten(-1, (3, 3))
        return Gaussian(mean, second - mean[..., None] * mean[..., None, :] + NOISE**2 * torch.eye(3))


def estimate_alpha(picture: Tensor, mask: Tensor) -> Tensor:
    """Alpha at an RGB picture's size, from a mask of any size that runs from 0 to 1."""
    extent = Extent.of(picture)
    small = resize(picture, extent.within(WORKING)).contiguous()
    step = max(1, round(max(Extent.of(small)) / STEPS))
    inside = resize(mask, Extent.of(small)) > 0.5
    clear = ~dilate(inside, step + 1)
    if not clear.any() or not inside.any():
        return resize(mask, extent)
    colours = Colours.of(small, 2 * step)
    hair, strands, gaps = _hair(small, colours, inside, clear, step)
    # A rim of another colour, such as an ink line or a highlight, has to be among the subject's colours.
    solid = (erode(inside, max(1, step // 2)) & ~hair) | strands
    model = _discriminant(
        colours.among(solid if solid.any() else inside), colours.among((clear & ~hair) | gaps)
    )

    band = (dilate(inside, step) & ~erode(inside, step + 1)) | hair
    free = ramp(blur(band.float(), step / 3), 0.1, 0.7)
    alpha = resize(mask, extent).clamp(0, 1)
    at = (resize(free, extent)[0] > 0).nonzero(as_tuple=True)
    share, separation = _shares(picture, at, model)
    trust = values_at(free, at, extent)[0] * ramp(separation, *TRUSTED)
    alpha[0][at] = torch.lerp(alpha[0][at], share, trust)
    return alpha


def _hair(picture: Tensor, colours: Colours, inside: Tensor, clear: Tensor, step: int) -> tuple[Tensor, ...]:
    """Where strands and gaps alternate, and the pixels there that are all strand, or all gap.

    A coarse mask runs anywhere through hair, so the two sides' colours are taken from well away from it.
    """
    hair = torch.zeros_like(inside)
    far, near_outside = _depths(~inside, step)
    far &= clear
    if not far.any():
        return hair, hair, hair
    behind = colours.among(far)
    share, separation = inside.float(), torch.zeros(inside.shape)
    lace = _is_stranded(share, inside, clear, step)
    for _ in range(ROUNDS):  # thick hair is found from the outside in
        deep, near_inside = _depths(inside & ~hair, step)
        deep &= ~near_inside | ~dilate(hair | lace, CLUMP * step)
        if not deep.any():
            break
        at = (near_inside & (near_outside | dilate(hair, 4 * step)))[0].nonzero(as_tuple=True)
        found, separation[0][at] = _shares(picture, at, _discriminant(colours.among(deep), behind))
        trusted = separation > TRUSTED_FOR_HAIR
        share[0][at] = found
        share = torch.where(trusted, share, inside.float())
        known, hair = (
            hair,
            hair | (trusted & dilate(trusted & _is_stranded(share, inside, clear, step), 2 * step)),
        )
        if (hair & inside & ~known).sum() < MORE_HAIR * inside.sum():
            break
    # Grit in the backdrop may have the hair's colour, but it is not joined to the subject.
    hair &= dilate(touching(dilate(inside | (hair & (share > 0.1)), 1), inside), 2 * step)
    return hair, hair & (share > 0.98), hair & (share < 0.02)


def _is_stranded(share: Tensor, inside: Tensor, clear: Tensor, step: int) -> Tensor:
    fine = torch.zeros_like(inside)
    for level in (0.25, 0.7):  # faint strands show at the first, and narrow gaps at the second
        # A highlight is not a gap unless it opens to the outside, nor a twig a strand unless it is attached.
        body = touching(~touching(share < level, clear), inside)
        fine |= erode(dilate(body, step), step) & ~dilate(erode(body, step), step)
    return blur(fine.float(), 2 * step) > HAIR_DENSITY


def _depths(side: Tensor, step: int) -> tuple[Tensor, Tensor]:
    """The pixels well within one side, or mid-way across a narrow part; and all that hair may reach."""
    extent = Extent.of(side)
    coarse = resize(side.float(), extent.scaled(1 / step)) > 0.5
    depth = torch.from_numpy(ndimage.distance_transform_edt(coarse[0].numpy())).float()[None]
    deep = depth > (DEEP * dilate(depth, HAIR)).clamp(max=HAIR)
    deep, near = resize(torch.cat([deep, depth < HAIR]).float(), extent)[:, None] > 0.5
    return deep & side, near


def _discriminant(front: Gaussian, behind: Gaussian) -> Tensor:
    span = front.mean - behind.mean
    direction = torch.linalg.solve(front.covariance + behind.covariance, span)
    separation = (direction * span).sum(-1).clamp(min=1e-4)
    direction /= separation[..., None]
    scalars = torch.stack([separation.sqrt(), behind.deviation(direction), front.deviation(direction)], -1)
    return torch.cat([direction, behind.mean, span, scalars], -1).movedim(-1, 0).contiguous()


def _shares(picture: Tensor, at: tuple[Tensor, ...], model: Tensor) -> tuple[Tensor, Tensor]:
    """The subject's share of the pixels `at`, and how many standard deviations part the two sides there."""
    direction, behind, span, (separation, low, high) = values_at(model, at, Extent.of(picture)).split(3)
    offset = picture[:, at[0], at[1]] - behind
    share = (direction * offset).sum(0) / (direction * span).sum(0).clamp(min=0.2)
    # Each side's own variation is not transparency.
    low, high = (2 * low).clamp(0.03, 0.4), 1 - (2 * high).clamp(0.06, 0.45)
    return ((share - low) / (high - low)).clamp_(0, 1), separation


def values_at(small: Tensor, at: tuple[Tensor, ...], extent: Extent) -> Tensor:
    """A small picture's values at the pixels `at` of a larger one, as (channels, count)."""
    rows, columns = at
    x, y = (columns + 0.5) * (small.shape[2] / extent.width), (rows + 0.5) * (small.shape[1] / extent.height)
    return sample(small, x[None], y[None], outside="border")[:, 0]
