"""One training step: the network, its loss, and the weights that train.

The step's inputs and those weights are on `device`. The frozen ones stay on the CPU, as on a small card.
"""

from functools import partial

import torch

from magic_insert.models.bootstrap.adaptation import TARGETS
from magic_insert.models.host.conditioning import network_conditions, with_channels, with_reference
from magic_insert.models.host.family import Role, family_of, role_of
from magic_insert.models.host.twin import differentiable
from magic_insert.models.subject.loss import Example, SubjectLoss
from magic_insert.models.subject.recipes import RECIPES
from magic_insert.models.training.denoising import DenoisingLoss, Hyperparameters
from networks import edit_text


def subject_step(model, clip, recipe="default", device="cpu"):
    network, latent = (
        SubjectLoss(model, clip, family_of(model, "test"), "dog", RECIPES[recipe]),
        latent_of(model),
    )
    return _step(network, device, Example(latent, torch.ones(1, 8, 8), torch.ones(1, 6 * 256)), 500, latent)


def denoiser_step(model, targets=None, rank=8, device="cpu"):
    latent, role = latent_of(model), role_of(model, "test")
    if role is Role.EDIT:
        prompt = with_reference(edit_text(), latent)
    else:
        prompt = with_channels(edit_text(), latent, torch.ones(1, 8, 8))
    network = DenoisingLoss(model, Hyperparameters(1, 0, rank, targets or TARGETS[role], 0))
    return _step(network, device, latent, network_conditions(model, prompt, latent), 500, latent)


def latent_of(model):
    layout = model.model.latent_format
    shape = (1, layout.latent_channels, *[1] * (layout.latent_dimensions - 2), 8, 8)
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def _step(network, device, *given):
    groups = network.prepare(torch.device(device), 0)
    loss = differentiable()(partial(network.loss, *network.inputs(*given)))
    return network, loss, [weight for group in groups for weight in group.parameters.values()]
