"""The last step of bootstrapping: a LoRA that learns the filtered pairs, in both directions."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from ...common.errors import UnsupportedModelError
from ...common.files import key_of
from ...compositing.geometry import Extent
from ..host import progress as host_progress
from ..host import sampling
from ..host.conditioning import identity, network_conditions
from ..host.denoiser import Schedule, to_model_space
from ..host.family import Role, is_flux_or_qwen, name_of
from ..host.weights import fingerprint
from ..insertion.editor import Editor
from ..training.denoising import Conditions, Plan, Tuning, TuningLoss, tune
from ..training.loop import step_generator
from ..training.run import Progress
from ..training.store import Shelf
from .pairs import PARTS, Pair

ADAPTERS = Shelf("insertion", "style")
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
) -> Tuning:
    """`choices` are a Plan's, less its targets. With no `remove` prompt, only insertion is learned."""
    model = editor.model
    if editor.role is Role.EDIT and not is_flux_or_qwen(model):
        raise UnsupportedModelError(
            f"Adapt Insert Model can train FLUX and Qwen-Image, not {name_of(model)}."
        )
    plan = Plan(**choices, targets=TARGETS[editor.role])
    base_model = fingerprint(model, "diffusion_model.")
    # The rate is constant, so a shorter run is the start of a longer one.
    settings = asdict(plan) | {"steps": None, "base_model": base_model, "pairs": len(pairs)}
    files = (pair.file(part).read_bytes() for pair in pairs for part in PARTS)
    method = repr((settings, Schedule(model).identity(), fingerprint(editor.vae.patcher)))
    key = key_of(method, *identity([insert, remove]), *map(key_of, files))
    if found := Tuning.find(ADAPTERS, name, key, plan.steps):
        return found

    examples = []
    for done, pair in enumerate(pairs):
        host_progress.show(done, len(pairs), f"Encoding pair {done + 1} of {len(pairs)}", None)
        examples += _examples(editor, pair, insert, remove)

    def conditions(latent: Tensor, prompt: Any) -> Conditions:
        # Not ahead of time: FLUX.2 pads each copy of the text to 16 MB.
        return network_conditions(model, prompt, latent)

    def draw(step: int) -> tuple[Tensor, Conditions]:
        epoch, place = divmod(step, len(examples))
        order = torch.randperm(len(examples), generator=step_generator(plan.seed, -1 - epoch))
        latent, prompt = examples[order[place]]
        return latent, conditions(latent, prompt)

    network = TuningLoss(model, plan)
    latent, prompt = max(examples, key=lambda example: example[0].numel())
    area = Extent.of(latent).area
    if editor.role is Role.EDIT:
        given = conditions(latent, prompt)
        area += sum(Extent.of(reference).area for reference in given["ref_latents"])
        tokens = math.ceil(area / network.denoiser.unet.patch_size**2) + given["c_crossattn"].shape[1]
        parts = network.denoiser.transformer_parts(tokens)
    else:
        parts = list(network.denoiser.parts(area, convolutions=True))
    return tune(network, model, parts, draw, ADAPTERS, name, key, settings, progress)


def _examples(editor: Editor, pair: Pair, insert: Any, remove: Any) -> list[tuple[Tensor, Any]]:
    """The latent that the model should give and what it is shown, for each direction."""
    original, erased = pair.original(), pair.erased()
    target, shadowless = (sampling.encode(editor.vae, p) for p in (original.picture, pair.picture("input")))
    tasks = [(target, editor.shown(insert, shadowless, original.mask))]
    if remove:
        erased = erased and editor.role is Role.INPAINT
        picture, mask = original.for_removal(erase=erased)
        source = sampling.encode(editor.vae, picture) if erased else target
        tasks.append(
            (sampling.encode(editor.vae, pair.picture("removed")), editor.shown(remove, source, mask))
        )
    return [(to_model_space(editor.model, latent), prompt) for latent, prompt in tasks]
