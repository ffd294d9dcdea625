"""Learning a subject (Magic Insert, section 3.3), or finding it if it has been learned before."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from ...common.errors import MagicInsertError
from ...common.files import key_of
from ...compositing.images import to_bytes, to_pil
from ..host.denoiser import Schedule
from ..host.family import Family, family_of, native_resolution
from ..host.text import check_clip
from ..host.weights import fingerprint
from ..training.loop import Trainer
from ..training.lora import stored_lora
from ..training.run import Progress, train
from . import library
from .loss import SubjectLoss, make_example
from .photos import Photo
from .recipes import RECIPES
from .trained import Record, Subject, data_url

SNAPSHOT_EVERY = 100
MAX_SNAPSHOTS = 10


@dataclass(frozen=True)
class Request:
    name: str
    noun: str
    recipe: str = "default"
    steps: int = 0  # 0 is the recipe's
    resolution: int = 0  # 0 is the model's
    seed: int = 0


def check_inputs(model: Any, clip: Any, request: Request) -> Family:
    family = family_of(model, "Personalize Subject")
    check_clip(clip, family)
    if not request.noun.strip():
        raise MagicInsertError("`noun` is empty. Give a word for what the subject is, such as dog or robot.")
    if 0 < request.resolution < 64:
        raise MagicInsertError("`resolution` must be at least 64, or 0 for the model's own.")
    return family


def personalize(
    model: Any, clip: Any, vae: Any, photos: Sequence[Photo], request: Request, progress: Progress
) -> Subject:
    """`progress` is called after each step, and may raise to cancel. A cancelled run resumes later."""
    family, recipe = check_inputs(model, clip, request), RECIPES[request.recipe]
    steps, resolution = request.steps or recipe.steps, request.resolution or native_resolution(model)
    name, noun = request.name.strip() or "subject", request.noun.strip()
    base_model = fingerprint(model, "diffusion_model.")
    # The rate is constant, so a shorter run is the start of a longer one, and `steps` is no part of the key.
    settings = asdict(recipe) | {"steps": None, "resolution": resolution, "seed": request.seed}
    networks = (
        base_model,
        Schedule(model).identity(),
        fingerprint(clip.patcher),
        clip.layer_idx,
        fingerprint(vae.patcher),
    )
    key = _key(photos, (networks, noun, settings))
    if found := library.find(name, key, steps):
        return found

    sizes = [resolution] + ([max(64, resolution // 2)] if recipe.half_size_from < 1 else [])
    examples = [[make_example(photo, model, vae, size, recipe) for size in sizes] for photo in photos]
    thumbnail = data_url(to_pil(photos[0].portrait(192)[0]))
    network = SubjectLoss(model, clip, family, noun, recipe)

    def loss(step: int, generator: torch.Generator) -> Tensor:
        levels, index = len(network.schedule.sigmas), network.schedule.draw(generator)
        example = examples[step % len(examples)][index >= recipe.half_size_from * levels]
        return network(example, index, torch.randn(example.latent.shape, generator=generator))

    def current(trainer: Trainer) -> Subject:
        trainer.check(weights=True)
        used = settings | {"steps": len(trainer.losses)}
        record = Record(name, noun, family.value, base_model, request.recipe, used, list(trainer.losses))
        tokens = {
            encoder: vectors.detach().to("cpu", copy=True) for encoder, vectors in network.tokens.items()
        }
        return Subject(record, stored_lora(network.lora), tokens, thumbnail)

    def after_step(trainer: Trainer, done: int) -> None:
        if done % interval == 0 and done < steps:
            library.store(current(trainer), key, snapshot=True)
        progress(done, steps, trainer.losses)

    interval = SNAPSHOT_EVERY * -(-steps // (SNAPSHOT_EVERY * MAX_SNAPSHOTS))
    parts = network.denoiser.parts(max(sized[0].weight.numel() for sized in examples), recipe.up_blocks_only)
    checkpoint = library.SUBJECTS.checkpoint(key)
    with train(network, model, list(parts), loss, steps, request.seed, checkpoint, after_step) as trainer:
        subject = current(trainer)
        library.store(subject, key)
    return subject


def _key(photos: Sequence[Photo], settings: object) -> str:
    parts: list[str | bytes] = [repr(settings)]
    for photo in photos:
        parts += [repr((photo.picture.shape, photo.subject.bounds))]
        parts += map(to_bytes, (photo.picture, photo.subject.rgba[3:]))
    return key_of(*parts)
