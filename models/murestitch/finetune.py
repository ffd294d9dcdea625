"""Multi-reference fine-tuning (MureObjectStitch, section 2.2)."""

import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...common.errors import TrainingError
from ...common.files import key_of
from ...compositing.geometry import Extent
from ..host import progress as host_progress
from ..host import sampling
from ..host.conditioning import network_conditions
from ..host.denoiser import Schedule, to_model_space
from ..host.memory import total_memory
from ..host.objectstitch import ReferenceEncoder
from ..host.weights import fingerprint
from ..subject.recipes import ATTENTION
from ..training.denoising import Conditions, Plan, Tuning, TuningLoss, tune
from ..training.run import Progress
from ..training.store import Shelf
from .inference import scene_channels
from .references import Reference

OBJECTS = Shelf("murestitch", "object")
EPOCHS = 150
DROPOUT = 0.2
# Not the first two blocks, which have the most pixels: the backward pass then stops short of them.
TARGETS = r"(?!input_blocks\.[12]\.).*" + ATTENTION


@dataclass(frozen=True)
class ObjectRecipe:
    learning_rate: float
    rank: int  # 0 trains the whole UNet
    # Augmentations are drawn from a stock, so that CLIP and the VAE can stay off the device while training.
    views: int  # of each reference
    crops: int  # of each photo


RECIPES = {"paper": ObjectRecipe(1e-5, 0, 150, 75), "lora": ObjectRecipe(1e-4, 16, 16, 4)}


class Step(NamedTuple):
    target: tuple[int, int]  # photo, and crop of it; crop 0 is the whole photo
    views: tuple[tuple[int, int], ...]  # photo and view, for each reference; none if the condition is dropped


def step_of(number: int, photos: int, recipe: ObjectRecipe, seed: int) -> Step:
    epoch, place = divmod(number, photos)
    photo = random.Random(f"{seed}/epoch/{epoch}").sample(range(photos), photos)[place]
    draw = random.Random(f"{seed}/step/{number}")
    crop = draw.randint(1, recipe.crops) if draw.random() < 0.5 else 0
    views = tuple((each, draw.randrange(recipe.views)) for each in range(photos))
    return Step((photo, crop), () if draw.random() < DROPOUT else views)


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
) -> Tuning:
    chosen = RECIPES[recipe]
    plan = Plan(steps or EPOCHS * len(references), chosen.learning_rate, chosen.rank, TARGETS, seed)
    base_model = fingerprint(model, "diffusion_model.")
    settings = asdict(chosen) | {
        "recipe": recipe,
        "resolution": resolution,
        "seed": seed,
        "base_model": base_model,
    }
    networks = (Schedule(model).identity(), fingerprint(vae.patcher), fingerprint(encoder.patcher))
    key = key_of(repr((settings, networks)), *(reference.key for reference in references))
    if found := Tuning.find(OBJECTS, name, key, plan.steps):
        return found
    if not plan.rank:
        _check_room(model)

    schedule = [step_of(number, len(references), chosen, seed) for number in range(plan.steps)]
    tokens = _views(encoder, references, sorted({view for step in schedule for view in step.views}), seed)
    targets, wanted = {}, sorted({step.target for step in schedule})
    for done, (photo, crop) in enumerate(wanted):
        host_progress.show(done, len(wanted), "Encoding the photos", None)
        patch = references[photo].target(
            resolution, random.Random(f"{seed}/crop/{photo}/{crop}") if crop else None
        )
        latent = to_model_space(model, sampling.encode(vae, patch.picture()))
        prompt = scene_channels([[encoder.null, {}]], vae, patch)
        targets[photo, crop] = latent, network_conditions(model, prompt, latent)

    def draw(number: int) -> tuple[Tensor, Conditions]:
        target, views = schedule[number]
        latent, conditions = targets[target]
        context = {"c_crossattn": torch.cat([tokens[view] for view in views])[None]} if views else {}
        return latent, conditions | context

    network = TuningLoss(model, plan)
    area = max(Extent.of(latent).area for latent, _ in targets.values())
    parts = list(
        network.denoiser.parts(area, context_tokens=257 * len(references), convolutions=not plan.rank)
    )
    return tune(network, model, parts, draw, OBJECTS, name, key, settings, progress)


def _views(
    encoder: ReferenceEncoder, references: Sequence[Reference], wanted: list[tuple[int, int]], seed: int
) -> dict[tuple[int, int], Tensor]:
    tokens: dict[tuple[int, int], Tensor] = {}
    for first in range(0, len(wanted), 10):
        host_progress.show(first, len(wanted), "Encoding the references", None)
        batch = wanted[first : first + 10]
        pictures = [
            references[photo].augmented(random.Random(f"{seed}/view/{photo}/{view}")) for photo, view in batch
        ]
        tokens |= zip(batch, encoder.encode(torch.stack(pictures)), strict=True)
    return tokens


def _check_room(model: Any) -> None:
    needed = 17 * sum(weight.numel() for weight in model.model.diffusion_model.state_dict().values())
    if needed > (total := total_memory(model.load_device)):
        raise TrainingError(
            f"The `paper` recipe trains the whole UNet, which takes {needed / 1e9:.0f} GB, and this device "
            f"has {total / 1e9:.0f} GB. Set `recipe` to `lora`."
        )
