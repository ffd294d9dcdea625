"""How a model changes a whole picture, whatever is in it: a tone curve, a colour cast and some sharpening."""

import torch
from torch import Tensor

from .filters import blur
from .geometry import Extent

FIT_SIDE = 160  # the fit reads about this many pixels along the longer side
ITERATIONS = 6
DETAIL_BLURS = (250, 60)  # sigmas across the picture, of the two scales at which its contrast may change
STIFFNESS = 2e-5  # holds at no change whatever the picture gives no evidence for, such as a colour it lacks


def drifted(reference: Tensor, output: Tensor, trust: Tensor) -> Tensor:
    """`reference` as the model would have given it back with nothing painted on it.

    The fit is to `output` where `trust` has weight. No term depends on position, so none can mimic a shadow.
    """
    side = max(Extent.of(reference))
    colour = reference - reference.mean((1, 2), keepdim=True)
    details = [reference - blur(reference, side / blurs) for blurs in DETAIL_BLURS]
    terms = torch.cat([torch.ones_like(trust), colour, colour**2, colour * colour.roll(1, 0), *details])
    stride = max(1, side // FIT_SIDE)
    known, change, prior = (p[:, ::stride, ::stride].flatten(1) for p in (terms, output - reference, trust))
    error = change - change.median(1, keepdim=True).values
    for _ in range(ITERATIONS):
        size = error.abs().amax(0, keepdim=True)
        # Geman-McClure weights, so that what the model really painted has no say.
        weight = prior / (1 + (size / (2 * size.median() + 1e-3)) ** 2) ** 2
        weighted = known * weight / weight.sum()
        fit = torch.linalg.solve(
            weighted @ known.T + STIFFNESS * torch.eye(len(known)), weighted @ change.T
        ).T
        error = change - fit @ known
    return reference + torch.tensordot(fit, terms, 1)
