"""Learning a subject (Magic Insert, section 3.3), or finding it if it has been learned before."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from ...common.errors import MagicInsertError
from ...compositing.images import to_pil
from ..host.family import Family, family_of, native_resolution
from ..host.text import check_clip
from ..host.weights import fingerprint
from ..training.keys import Fingerprints, result_key
from ..training.loop import Trainer
from ..training.lora import stored_lora
from ..training.run import Progress, train
from .loss import SubjectLoss, make_example
from .photos import Photo
from .recipes import RECIPES
from .trained import SUBJECTS, Record, Subject, data_url

SNAPSHOT_EVERY = 100
MAX_SNAPSHOTS = 10  # a longer run takes them less often
MIN_RESOLUTION = 64  # SD1.5 halves its latent three times, which leaves one pixel of this
THUMBNAIL_SIDE = 192


@dataclass(frozen=True)
class SubjectOptions:
    """What the artist sets on the node."""

    name: str
    noun: str
    recipe: str = "default"
    steps: int = 0  # 0 is the recipe's
    resolution: int = 0  # 0 is the model's
    seed: int = 0


def check_inputs(model: Any, clip: Any, options: SubjectOptions) -> Family:
    family = family_of(model, "Personalize Subject")
    check_clip(clip, family)
    if not options.noun.strip():
        raise MagicInsertError("`noun` is empty. Give a word for what the subject is, such as dog or robot.")
    if 0 < options.resolution < MIN_RESOLUTION:
        raise MagicInsertError(f"`resolution` must be at least {MIN_RESOLUTION}, or 0 for the model's own.")
    return family


def personalize(
    model: Any, clip: Any, vae: Any, photos: Sequence[Photo], options: SubjectOptions, progress: Progress
) -> Subject:
    """`progress` is called after each step, and may raise to cancel. A cancelled run resumes later."""
    family, recipe = check_inputs(model, clip, options), RECIPES[options.recipe]
    steps, resolution = options.steps or recipe.steps, options.resolution or native_resolution(model)
    noun = options.noun.strip()
    name = options.name.strip() or noun
    ids = Fingerprints.of(model, vae)
    settings = asdict(recipe) | {"steps": None, "resolution": resolution, "seed": options.seed}
    networks = (ids.model, ids.schedule, fingerprint(clip.patcher), clip.layer_idx, ids.vae)
    data = (part for photo in photos for part in photo.hash_parts())
    files = SUBJECTS.run(name, result_key((networks, noun, settings), data=data))
    if found := files.find(steps):
        return found

    sizes = [resolution] + ([max(MIN_RESOLUTION, resolution // 2)] if recipe.half_size_from < 1 else [])
    examples = [[make_example(photo, model, vae, size, recipe) for size in sizes] for photo in photos]
    thumbnail = data_url(to_pil(photos[0].portrait(THUMBNAIL_SIDE)[0]))
    network = SubjectLoss(model, clip, family, noun, recipe)

    def loss(step: int, generator: torch.Generator) -> Tensor:
        levels, index = len(network.schedule.sigmas), network.schedule.draw(generator)
        example = examples[step % len(examples)][index >= recipe.half_size_from * levels]
        return network(example, index, torch.randn(example.latent.shape, generator=generator))

    def current(trainer: Trainer) -> Subject:
        trainer.check(weights=True)
        used = settings | {"steps": len(trainer.losses)}
        record = Record(name, noun, family.value, ids.model, options.recipe, used, list(trainer.losses))
        tokens = {
            encoder: vectors.detach().to("cpu", copy=True) for encoder, vectors in network.tokens.items()
        }
        return Subject(record, stored_lora(network.lora), tokens, thumbnail)

    def after_step(trainer: Trainer, done: int) -> None:
        if done % interval == 0 and done < steps:
            files.save(current(trainer), snapshot=True)
        progress(done, steps, trainer.losses)

    interval = SNAPSHOT_EVERY * math.ceil(steps / (SNAPSHOT_EVERY * MAX_SNAPSHOTS))
    segments = network.denoiser.unet_segments(
        max(sized[0].weight.numel() for sized in examples), recipe.up_blocks_only
    )
    with train(network, model, list(segments), loss, steps, options.seed, files, after_step) as trainer:
        return files.save(current(trainer))
