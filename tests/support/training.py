"""Training small subjects. `conftest.py` loads the fixtures."""

import json

import comfy.model_management
import comfy.sd
import pytest
import torch

from magic_insert.models.host import progress
from magic_insert.models.host.family import family_of
from magic_insert.models.subject.loss import SubjectLoss
from magic_insert.models.subject.recipes import RECIPES
from magic_insert.models.subject.trained import SUBJECTS, Subject
from magic_insert.models.training.denoising import DenoisingLoss
from magic_insert.models.training.lora import stored_lora
from magic_insert.nodes.effects import CastShadow
from magic_insert.nodes.pairs import MakePairs
from magic_insert.nodes.subject import PersonalizeSubject
from networks import (
    build_clip,
    build_model,
    build_vae,
)
from pictures import batch, figure, flattened, paste, textured


@pytest.fixture(scope="module")
def base():
    with torch.inference_mode():  # as a graph makes them
        return {"model": build_model(), "clip": build_clip(), "vae": build_vae()}


@pytest.fixture
def steps_run(monkeypatch):
    """The steps that were really trained. Set `cancel_at` on it to press Cancel there."""

    class Steps(list):
        cancel_at = None

    seen, show = Steps(), progress.show

    def watch(done, *rest):
        seen.append(done)
        if done == seen.cancel_at:
            comfy.model_management.interrupt_current_processing()
        show(done, *rest)

    monkeypatch.setattr(progress, "show", watch)
    return seen


@pytest.fixture
def examples_seen(monkeypatch):
    """The latent and the conditions of each step that fine-tunes a denoiser."""
    seen, forward = [], DenoisingLoss.forward

    def watch(network, latent, conditions, *rest):
        seen.append((latent, conditions))
        return forward(network, latent, conditions, *rest)

    monkeypatch.setattr(DenoisingLoss, "forward", watch)
    return seen


def train(base, **inputs):
    with torch.inference_mode():
        defaults = {"image": batch(flattened(figure())), "steps": 3, "resolution": 64}
        return PersonalizeSubject.execute(**base | defaults | inputs).args


def shown_by(result):
    """What a node sends to its panel."""
    return json.loads(result.ui["magic_insert"][0])


def saved(name=None):
    return Subject.load(SUBJECTS.locate(name or SUBJECTS.names()[0]))


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def training_networks():
    """Those that the model manager still holds."""
    loaded = (entry.model.model for entry in comfy.model_management.current_loaded_models if entry.model)
    return [
        part for each in loaded for part in each.children() if isinstance(part, SubjectLoss | DenoisingLoss)
    ]


def some_lora(model):
    network = SubjectLoss(model, build_clip(), family_of(model, "test"), "dog", RECIPES["default"])
    network.prepare(torch.device("cpu"), seed=1)
    return {name: weight + 0.03 * (weight.ndim > 0) for name, weight in stored_lora(network.lora).items()}


def shadowed(width=200, height=200):
    """An IMAGE of a subject with its shadow, and its MASK."""
    _, mask, composite = paste(scene=textured(width, height), y=0.6, size=0.3)
    return CastShadow.execute(composite=composite).args[0], mask


def as_lists(inputs):
    """As the host hands values to a node that takes lists."""
    return {name: [value] for name, value in inputs.items()}


def make_pairs(inputs, pictures, **changes):
    images, masks = map(list, zip(*pictures, strict=True))
    given = as_lists(inputs | {"steps": 1, "resolution": 64} | changes)
    with torch.inference_mode():
        return MakePairs.execute(**given, images=images, masks=masks).args[0]
