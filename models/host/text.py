"""CLIP text encoders: a forward pass that gradients survive, and `<subject>` in prompts."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...common.errors import UnsupportedModelError
from .family import Family
from .frozen import joined
from .heads import attend, split_heads
from .prompt_names import look_up, spelling
from .twin import twin
from .weights import effective_weight

Tokens = Mapping[str, Tensor]  # "l", and "g" for SDXL: the subject's embeddings, (count, width)

# Stands in for a learned token while the host tokenizes: no real prompt has it after the first place.
START, START_ID, END_ID = "<|startoftext|>", 49406, 49407


def check_clip(clip: Any, family: Family) -> None:
    found = tuple(name for name, _ in clip.cond_stage_model.named_children())
    if set(found) != {f"clip_{key}" for key in family.text_encoders}:
        raise UnsupportedModelError(
            f"The model is {family.value}, but `clip` holds {' and '.join(found)}. "
            "Wire both from one checkpoint."
        )


class _Layer(nn.Module):
    """The host's layer, which adds its residuals in place, written out of place for a matrix of tokens."""

    def __init__(self, host: Any, dtype: torch.dtype) -> None:
        super().__init__()
        attention = host.self_attn
        self.qkv = joined([attention.q_proj, attention.k_proj, attention.v_proj])
        self.out, self.heads, self.mlp, self.dtype = attention.out_proj, attention.heads, host.mlp, dtype
        # The residual stream stays in fp32, as in the host: a few of its values are huge.
        self.norm1, self.norm2 = host.layer_norm1.float(), host.layer_norm2.float()

    def forward(self, x: Tensor) -> Tensor:
        projected = self.qkv(self.norm1(x).to(self.dtype))
        x = x + self.out(attend(*split_heads(projected, 3, self.heads), is_causal=True))
        return x + self.mlp(self.norm2(x).to(self.dtype))


class PromptEncoder(nn.Module):
    """One text encoder, reading the fixed prompt "a <subject>" with trainable tokens."""

    def __init__(self, clip: Any, key: str, noun: str, dtype: torch.dtype) -> None:
        super().__init__()
        host, root = getattr(clip.cond_stage_model, f"clip_{key}"), f"clip_{key}.transformer"
        layers = twin(clip.patcher, f"{root}.text_model.encoder.layers", dtype)
        self.layers = nn.ModuleList(_Layer(layer, dtype) for layer in layers.children())
        self.norm = twin(clip.patcher, f"{root}.text_model.final_layer_norm", dtype).float()
        self.projection = twin(clip.patcher, f"{root}.text_projection", dtype) if key == "g" else None
        self.dtype = dtype
        skip = host.options_default[1] if clip.layer_idx is None else clip.layer_idx
        last = skip is None or abs(skip) > len(self.layers)
        self.depth = len(self.layers) if last else skip % len(self.layers) + 1
        self.normed = last or host.layer_norm_hidden_state
        if self.projection is None:
            del self.layers[self.depth :]

        words, positions = (
            effective_weight(clip.patcher, f"{root}.text_model.embeddings.{name}_embedding.weight", dtype)
            for name in ("token", "position")
        )
        tokenizer = getattr(clip.tokenizer, f"clip_{key}")
        article, name = (tokenizer.tokenizer(text)["input_ids"][1:-1] for text in ("a", noun))

        def embed(ids: list[int]) -> Tensor:
            return torch.stack([words[index].float() for index in ids]).cpu()

        # The last piece of a noun carries its meaning, as in "fire truck".
        self.start = torch.stack([embed(name[:-1] or name).mean(0), embed(name[-1:])[0]])
        ids = [START_ID, *article, START_ID, START_ID, END_ID]
        self.slot, self.end = slice(len(ids) - 3, len(ids) - 1), len(ids) - 1
        prompt = embed(ids + [tokenizer.pad_token] * (len(positions) - len(ids)))
        prompt[self.slot] = 0
        # Not a parameter: when short of memory, the manager moves only those of leaf modules.
        self.prompt = prompt + positions.float().cpu()

    def prepare(self, device: torch.device) -> nn.Parameter:
        """The tokens to train."""
        self.prompt = self.prompt.to(device)
        return nn.Parameter(self.start.to(device, copy=True))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor | None]:
        """The hidden states for cross-attention, and the pooled embedding if this encoder gives one."""
        x = self.prompt + F.pad(tokens, (0, 0, self.slot.start, len(self.prompt) - self.slot.stop))
        for layer in self.layers[: self.depth]:
            x = layer(x)
        hidden = (self.norm(x) if self.normed else x).to(self.dtype)[None]
        if self.projection is None:
            return hidden, None
        x = x[: self.end + 1]  # attention is causal, so the padding cannot reach the pooled token
        for layer in self.layers[self.depth :]:
            x = layer(x)
        return hidden, self.projection(self.norm(x[-1:]).to(self.dtype))


class SubjectTokenizer:
    """Wraps a tokenizer so that words in angle brackets become learned tokens."""

    def __init__(self, inner: Any, subjects: Mapping[str, Tokens]) -> None:
        self.inner, self.subjects = inner, subjects

    def __getattr__(self, name: str) -> Any:
        # Through __getattribute__, so that a copy with no attributes yet does not recurse.
        return getattr(self.__getattribute__("inner"), name)

    def tokenize_with_weights(self, text: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        used: list[Tokens] = []

        def stand_in(match: re.Match[str]) -> str:
            tokens = look_up(match[1], self.subjects)
            if tokens is None:
                return match[0]
            used.append(tokens)
            return f" {START * len(tokens['l'])} "

        text = re.sub(r"<([^<>]+)>", stand_in, text.replace(START, ""))
        result = self.inner.tokenize_with_weights(text, *args, **kwargs)
        for key, chunks in result.items():
            vectors = (vector for tokens in used for vector in tokens[key])
            for chunk in chunks:
                for index, (token, *rest) in enumerate(chunk):
                    if index and isinstance(token, int) and token == START_ID:
                        chunk[index] = (next(vectors), *rest)
        return result


def with_tokens(clip: Any, names: Iterable[str], tokens: Tokens) -> Any:
    """A clone of `clip` that reads `<subject>` and each `<name>` as `tokens`. Earlier names still work."""
    clip = clip.clone()
    inner, known = clip.tokenizer, {}
    if isinstance(inner, SubjectTokenizer):
        inner, known = inner.inner, dict(inner.subjects)
    clip.tokenizer = SubjectTokenizer(inner, known | {spelling(name): tokens for name in (*names, "subject")})
    return clip
