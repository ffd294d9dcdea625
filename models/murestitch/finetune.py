"""Multi-reference fine-tuning (MureObjectStitch, section 2.2)."""

import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...common.errors import TrainingError
from ...compositing.geometry import Extent
from ..host import progress as host_progress
from ..host import sampling
from ..host.conditioning import network_conditions
from ..host.denoiser import to_model_space
from ..host.memory import total_memory
from ..host.objectstitch import REFERENCE_TOKENS, ReferenceEncoder
from ..host.weights import fingerprint
from ..training.denoising import (
    BYTES_PER_TRAINED_WEIGHT,
    Conditions,
    DenoisingLoss,
    Hyperparameters,
    train_denoiser,
)
from ..training.fine_tune import FineTune
from ..training.keys import Fingerprints, result_key
from ..training.lora import ATTENTION
from ..training.run import Progress
from ..training.store import Store
from .inference import scene_channels
from .references import Reference

OBJECTS = Store("murestitch", "object", FineTune.load)
# These three are the authors'.
EPOCHS = 150
DROPOUT = 0.2  # the share of steps with no references, which guidance needs
CROP_CHANCE = 0.5
VIEW_BATCH = 10  # views encoded between checks for Cancel
# Not the first two blocks, which have the most pixels: the backward pass then stops short of them.
TARGETS = r"(?!input_blocks\.[12]\.).*" + ATTENTION


@dataclass(frozen=True)
class MureStitchRecipe:
    learning_rate: float
    rank: int  # 0 trains the whole UNet
    # A fixed set of augmentations is encoded first, so that CLIP and the VAE can then leave the device.
    views: int  # of each reference
    crops: int  # of each photo


RECIPES = {"paper": MureStitchRecipe(1e-5, 0, 150, 75), "lora": MureStitchRecipe(1e-4, 16, 16, 4)}


Variant = tuple[int, int]  # a photo, and one of its augmented views or crops


class Step(NamedTuple):
    target: Variant  # crop 0 is the whole photo
    views: tuple[Variant, ...]  # one of each reference; none if the condition is dropped


def step_of(number: int, photos: int, recipe: MureStitchRecipe, seed: int) -> Step:
    epoch, place = divmod(number, photos)
    photo = random.Random(f"{seed}/epoch/{epoch}").sample(range(photos), photos)[place]
    draw = random.Random(f"{seed}/step/{number}")
    crop = draw.randint(1, recipe.crops) if draw.random() < CROP_CHANCE else 0
    views = tuple((each, draw.randrange(recipe.views)) for each in range(photos))
    return Step((photo, crop), () if draw.random() < DROPOUT else views)


def to_encode(schedule: Sequence[Step]) -> tuple[list[Variant], list[Variant]]:
    """The views and the targets that these steps use."""
    views = {view for step in schedule for view in step.views}
    return sorted(views), sorted({step.target for step in schedule})


def finetune(
    model: Any,
    vae: Any,
    encoder: ReferenceEncoder,
    references: Sequence[Reference],
    progress: Progress,
    *,
    name: str,
    recipe: str,
    steps: int,
    resolution: int,
    seed: int,
) -> FineTune:
    chosen = RECIPES[recipe]
    config = Hyperparameters(
        steps or EPOCHS * len(references), chosen.learning_rate, chosen.rank, TARGETS, seed
    )
    ids = Fingerprints.of(model, vae)
    settings = asdict(chosen) | {
        "recipe": recipe,
        "resolution": resolution,
        "seed": seed,
        "base_model": ids.model,
    }
    networks = (ids.schedule, ids.vae, fingerprint(encoder.patcher))
    files = OBJECTS.run(name, result_key((settings, networks), data=(each.key for each in references)))
    if found := files.find(config.steps):
        return found
    if not config.rank:
        _check_room(model)

    schedule = [step_of(number, len(references), chosen, seed) for number in range(config.steps)]
    wanted_views, wanted_targets = to_encode(schedule)
    tokens = encode_views(encoder, references, wanted_views, seed)
    targets = encode_targets(model, vae, encoder, references, wanted_targets, resolution, seed)

    def example_at(number: int) -> tuple[Tensor, Conditions]:
        target, views = schedule[number]
        latent, conditions = targets[target]
        context = {"c_crossattn": torch.cat([tokens[view] for view in views])[None]} if views else {}
        return latent, conditions | context

    network = DenoisingLoss(model, config)
    area = max(Extent.of(latent).area for latent, _ in targets.values())
    segments = list(
        network.denoiser.unet_segments(
            area, context_tokens=REFERENCE_TOKENS * len(references), convolutions=not config.rank
        )
    )
    return train_denoiser(network, model, segments, example_at, files, settings, progress)


def encode_views(
    encoder: ReferenceEncoder, references: Sequence[Reference], wanted: list[Variant], seed: int
) -> dict[Variant, Tensor]:
    tokens: dict[Variant, Tensor] = {}
    for first in range(0, len(wanted), VIEW_BATCH):
        host_progress.show(first, len(wanted), "Encoding the references", None)
        batch = wanted[first : first + VIEW_BATCH]
        pictures = [
            references[photo].augmented(random.Random(f"{seed}/view/{photo}/{view}")) for photo, view in batch
        ]
        tokens |= zip(batch, encoder.encode(torch.stack(pictures)), strict=True)
    return tokens


def encode_targets(
    model: Any,
    vae: Any,
    encoder: ReferenceEncoder,
    references: Sequence[Reference],
    wanted: list[Variant],
    resolution: int,
    seed: int,
) -> dict[Variant, tuple[Tensor, Conditions]]:
    targets = {}
    for done, (photo, crop) in enumerate(wanted):
        host_progress.show(done, len(wanted), "Encoding the photos", None)
        draw = random.Random(f"{seed}/crop/{photo}/{crop}") if crop else None
        patch = references[photo].target(resolution, draw)
        latent = to_model_space(model, sampling.encode(vae, patch.picture()))
        prompt = scene_channels([[encoder.null, {}]], vae, patch)
        targets[photo, crop] = latent, network_conditions(model, prompt, latent)
    return targets


def _check_room(model: Any) -> None:
    count = sum(weight.numel() for weight in model.model.diffusion_model.state_dict().values())
    needed = (BYTES_PER_TRAINED_WEIGHT + 1) * count  # the extra byte stands for the activations
    if needed > (total := total_memory(model.load_device)):
        raise TrainingError(
            f"The `paper` recipe trains the whole UNet, which takes {needed / 1e9:.0f} GB, and this device "
            f"has {total / 1e9:.0f} GB. Set `recipe` to `lora`."
        )
