"""Reading the weights of a MODEL or CLIP with its LoRAs applied, without changing it."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import comfy.lora
import comfy.sd
import torch
from comfy.model_patcher import get_key_weight
from torch import Tensor

from ...common.errors import ModelFileError

# SDXL and SD1.5 checkpoints lack this unused weight, so it holds whatever was in memory.
UNSET = "clip_l.transformer.text_projection.weight"
SAMPLED = 64  # values hashed at each of three places in a tensor; stored files' keys depend on it


def effective_weight(patcher: Any, key: str, dtype: torch.dtype) -> Tensor:
    """The weight that sampling would use. The model must be unloaded.

    It is the host's own tensor where possible, so it must never be written to. A weight stored in
    fewer bits than `dtype` stays that way.
    """
    weight, _, dequantize = get_key_weight(patcher.model, key)
    if dequantize is not None:
        weight = dequantize(weight)
    stored = weight.dtype
    if key in patcher.patches:
        weight = comfy.lora.calculate_weight(patcher.patches[key], weight.to(torch.float32, copy=True), key)
        stored = stored if stored.itemsize > 1 else dtype  # rounding to fp8 would lose most of a LoRA
    return weight.detach().to(stored if stored.itemsize < dtype.itemsize else dtype)


def with_lora(model: Any, lora: dict[str, Tensor], strength: float, source: str) -> Any:
    """A clone of `model` with a LoRA in the stock format. Every layer of it must fit."""
    keys = comfy.lora.model_lora_keys_unet(model.model, {})
    if misfits := sorted(
        {re.sub(r"\.(lora_\w+\.weight|alpha|diff|diff_b)$", "", name) for name in lora} - keys.keys()
    ):
        raise ModelFileError(f"{source} was trained on a different network: this model has no {misfits[0]}.")
    return comfy.sd.load_lora_for_models(model, None, lora, strength, 0)[0]


def has_lora(model: Any, lora: Mapping[str, Tensor]) -> bool:
    """Whether a LoRA in the stock format is on `model`, whichever node put it there."""
    name = min((name for name in lora if name.endswith(".lora_up.weight")), default=None)
    if name is None:
        return False
    key = comfy.lora.model_lora_keys_unet(model.model, {}).get(name.removesuffix(".lora_up.weight"))
    return next(_parts(lora[name])) in _parts(model.patches.get(key, ()))


def fingerprint(patcher: Any, prefix: str = "") -> str:
    """Tells models apart, LoRAs and their strengths included, whether or not they are loaded.

    It reads the ends and the middle of each tensor, since hashing SDXL whole would take many seconds.
    """
    digest = hashlib.sha256()
    # Not the host's `get_key_patches`, which fails on scaled fp8, and whose buffers change when loaded.
    for key, weight in sorted(dict(patcher.model.named_parameters(remove_duplicate=False)).items()):
        if key == UNSET or not key.startswith(prefix):
            continue
        if key in patcher.backup:  # it is loaded, with a LoRA merged in
            weight = patcher.backup[key].weight
        elif key in patcher.hook_backup:
            weight = patcher.hook_backup[key][0]
        digest.update(key.encode())
        for part in _parts([weight, *patcher.patches.get(key, ())]):
            digest.update(part)
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[bytes]:
    if isinstance(value, Tensor):
        flat = getattr(value, "_qdata", value).detach().reshape(-1)
        middle = len(flat) // 2
        pieces = (flat[:SAMPLED], flat[middle : middle + SAMPLED], flat[-SAMPLED:])
        yield torch.cat([piece.float() for piece in pieces]).cpu().numpy().tobytes()
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)
    elif hasattr(value, "weights"):  # a LoRA, LoHa or other adapter
        yield from _parts(value.weights)
    elif not callable(value):
        yield repr(value).encode()
