"""MureObjectStitch (Chen et al., 2024): loading ObjectStitch, and painting an object from several photos."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...common.errors import ModelFileError, UnsupportedModelError
from .. import tensor_files
from ..host import objectstitch, sampling
from ..host.attention import with_context
from ..host.conditioning import with_channels
from ..host.family import is_objectstitch, name_of
from ..host.objectstitch import CLIP_PREFIX, ReferenceEncoder
from ..host.vision import vision_widths
from .references import Reference
from .stitch import MULTIPLE, Patch

MAX_REFERENCES = 10


def load(path: Path, clip_vision: Any) -> tuple[Any, Any, ReferenceEncoder]:
    """The MODEL, the VAE and the reference encoder of a released checkpoint, or of a copy."""
    weights, _ = tensor_files.read(path)
    if wrapped := {
        key.removeprefix("state_dict."): value
        for key, value in weights.items()
        if key.startswith("state_dict.")
    }:
        weights = wrapped
    expected = objectstitch.expected_shapes()
    # The authors load with `strict=False`, so a file may hold anything else. It must not reach the host,
    # which tells a network's shape from its keys.
    weights = {key: value for key, value in weights.items() if key in expected}
    has_clip = any(key.startswith(CLIP_PREFIX) for key in weights)
    wanted = {key: shape for key, shape in expected.items() if has_clip or not key.startswith(CLIP_PREFIX)}
    if difference := _difference(weights, wanted):
        raise ModelFileError(f"{path.name} is not an ObjectStitch checkpoint. {difference}")
    if not has_clip:
        clip = objectstitch.clip_weights(clip_vision) if clip_vision and vision_widths(clip_vision) else {}
        if _difference(weights := weights | clip, expected):
            raise ModelFileError(
                f"{path.name} holds no CLIP weights. Wire OpenAI's CLIP ViT-L/14 (224 px) into `clip_vision`"
                + (", in place of the encoder that is there." if clip_vision else ".")
            )
    return *objectstitch.build_model_and_vae(weights), ReferenceEncoder(weights)


def _difference(weights: dict[str, Tensor], expected: dict[str, tuple[int, ...]]) -> str:
    kinds = {
        "Missing": sorted(expected.keys() - weights.keys()),
        "Of another shape": [
            f"{key} is {tuple(weights[key].shape)}, not {shape}"
            for key, shape in expected.items()
            if key in weights and weights[key].shape != shape
        ],
    }
    return " ".join(
        f"{kind} ({len(keys)}): {', '.join(keys[:4])}{', ...' if len(keys) > 4 else '.'}"
        for kind, keys in kinds.items()
        if keys
    )


def check_model(node: str, model: Any, vae: Any) -> None:
    if not is_objectstitch(model):
        raise UnsupportedModelError(
            f"{node} takes the model of Load MureStitch. This one is {name_of(model)}."
        )
    sampling.check_vae(model, vae)


def scene_channels(prompt: Any, vae: Any, patch: Patch) -> Any:
    """`prompt` with the erased scene and the box."""
    return with_channels(
        prompt, sampling.encode(vae, patch.erased()), patch.hole()[:, ::MULTIPLE, ::MULTIPLE]
    )


def with_references(model: Any, encoder: ReferenceEncoder, references: Sequence[Reference]) -> Any:
    tokens = encoder.encode(torch.stack([reference.pixels() for reference in references]))
    return with_context(model, tokens.flatten(0, 1)[None])


def paint(
    model: Any, vae: Any, encoder: ReferenceEncoder, patch: Patch, settings: sampling.Sampling, count: int
) -> Iterator[Tensor]:
    """The scene with the object in it, for `count` seeds in turn. `model` is from `with_references`."""
    # The authors repeat the null token to the references' length. Attending to one copy gives the same.
    prompt = scene_channels([[encoder.null, {}]], vae, patch)
    empty = torch.zeros(1, 4, *patch.extent.scaled(1 / MULTIPLE)[::-1])
    for index in range(count):
        each = replace(settings, seed=(settings.seed + index) % 2**64)
        yield patch.stitched(sampling.decode(vae, sampling.sample(model, prompt, prompt, empty, None, each)))
