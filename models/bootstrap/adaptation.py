"""The last step of bootstrapping: a LoRA that learns the filtered pairs, in both directions."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from statistics import median_low
from typing import Any

import torch
from torch import Tensor

from ...common.errors import ModelFileError, UnsupportedModelError
from ...common.files import key_of
from ...compositing.geometry import Extent
from ..host import progress as host_progress
from ..host import sampling
from ..host.conditioning import network_conditions
from ..host.denoiser import to_model_space
from ..host.family import Role, is_flux_or_qwen, name_of
from ..host.weights import has_lora
from ..insertion.editor import Editor
from ..insertion.window import MULTIPLE
from ..training.denoising import Conditions, DenoisingLoss, Hyperparameters, train_denoiser
from ..training.fine_tune import FineTune
from ..training.keys import Fingerprints, result_key
from ..training.loop import step_generator
from ..training.run import Progress
from ..training.store import Store
from .pairs import PARTS, Pair

ADAPTERS = Store("insertion", "style", FineTune.load)
PAIR_RESOLUTION = 512  # Make Pairs' default, and so that of a LoRA whose file names none
TARGETS = {
    # Not the modulation layers, which see only the timestep.
    Role.EDIT: r".*blocks\.\d+\.(\w+_attn\.(qkv|proj)|\w+_mlp\.[02]|linear[12]"
    r"|attn\.(to_[qkv]|to_out\.0|add_[qkv]_proj|to_add_out)|\w+_mlp\.net\.(0\.proj|2))",
    # Convolutions too, since the model must learn to change what lies outside its mask.
    Role.INPAINT: r".*(attn[12]\.(to_[qkv]|to_out\.0)|in_layers\.2|out_layers\.3)",
}


def adapt(
    editor: Editor,
    pairs: Sequence[Pair],
    insert: Any,
    remove: Any,
    name: str,
    progress: Progress,
    **choices: Any,
) -> FineTune:
    """`choices` are the other hyperparameters. With no `remove` prompt, only insertion is learned."""
    model = editor.model
    if editor.role is Role.EDIT and not is_flux_or_qwen(model):
        raise UnsupportedModelError(
            f"Adapt Insert Model can train FLUX and Qwen-Image, not {name_of(model)}."
        )
    config = Hyperparameters(**choices, targets=TARGETS[editor.role])
    ids = Fingerprints.of(model, editor.vae)
    settings = asdict(config) | {"steps": None, "base_model": ids.model, "pairs": len(pairs)}
    data = (key_of(pair.file(part).read_bytes()) for pair in pairs for part in PARTS)
    key = result_key((settings, ids.schedule, ids.vae), prompts=(insert, remove), data=data)
    files = ADAPTERS.run(name, key)
    if found := files.find(config.steps):
        return found

    # After the key, which 0.2.0 made without it.
    settings["resolution"] = median_low(
        round(math.sqrt(Extent.of(pair.picture("mask")).area) / MULTIPLE) * MULTIPLE for pair in pairs
    )
    examples = []
    for done, pair in enumerate(pairs):
        host_progress.show(done, len(pairs), f"Encoding pair {done + 1} of {len(pairs)}", None)
        examples += _examples(editor, pair, insert, remove)

    def conditions(latent: Tensor, prompt: Any) -> Conditions:
        # Made at each step and not kept, since FLUX.2 pads each copy of the text to 16 MB.
        return network_conditions(model, prompt, latent)

    def example_at(step: int) -> tuple[Tensor, Conditions]:
        epoch, place = divmod(step, len(examples))
        order = torch.randperm(len(examples), generator=step_generator(config.seed, -1 - epoch))
        latent, prompt = examples[order[place]]
        return latent, conditions(latent, prompt)

    network = DenoisingLoss(model, config)
    latent, prompt = max(examples, key=lambda example: example[0].numel())
    area = Extent.of(latent).area
    if editor.role is Role.EDIT:
        given = conditions(latent, prompt)
        area += sum(Extent.of(reference).area for reference in given["ref_latents"])
        tokens = math.ceil(area / network.denoiser.unet.patch_size**2) + given["c_crossattn"].shape[1]
        segments = network.denoiser.transformer_segments(tokens)
    else:
        segments = list(network.denoiser.unet_segments(area, convolutions=True))
    return train_denoiser(network, model, segments, example_at, files, settings, progress)


def trained_resolution(model: Any) -> int | None:
    """The resolution of the stored LoRA that is on `model`, if one is. A stock loader does not pass it on."""
    for name in ADAPTERS.names() if model.patches else ():
        with suppress(ModelFileError):
            stored = FineTune.load(ADAPTERS.locate(name), mapped=True)
            if has_lora(model, stored.weights):
                return stored.settings.get("resolution", PAIR_RESOLUTION)
    return None


def _examples(editor: Editor, pair: Pair, insert: Any, remove: Any) -> list[tuple[Tensor, Any]]:
    """The latent that the model should give and what it is shown, for each direction."""
    original, erased = pair.original(), pair.erased()
    target, shadowless = (sampling.encode(editor.vae, p) for p in (original.picture, pair.picture("input")))
    tasks = [(target, editor.conditioning_for(insert, shadowless, original.mask))]
    if remove:
        erased = erased and editor.role is Role.INPAINT
        picture, mask = original.for_removal(erase=erased)
        source = sampling.encode(editor.vae, picture) if erased else target
        tasks.append(
            (
                sampling.encode(editor.vae, pair.picture("removed")),
                editor.conditioning_for(remove, source, mask),
            )
        )
    return [(to_model_space(editor.model, latent), prompt) for latent, prompt in tasks]
