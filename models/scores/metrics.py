"""The metrics of Magic Insert's tables 1 to 3, and the share of the scene that is untouched."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...common.errors import ModelFileError
from ...compositing.filters import thumbnail
from ..catalog import DINOS, SCORE_FOLDER, SCORERS, fetch_command
from ..host import folders
from ..host.memory import Managed
from . import networks

CLIP, CSD, REWARD = "clip-vit-base-patch32", "CSD-ViT-L", "ImageReward"
NETWORKS = dict.fromkeys(DINOS, networks.Dino) | {
    CLIP: networks.Clip,
    CSD: networks.Csd,
    REWARD: networks.ImageReward,
}
WORKING_SIDE = 1024  # the networks see 224 pixels, so a larger picture would only cost time


@dataclass(frozen=True)
class ScoreInputs:
    """A result to score. `inserted` is its subject alone on white, or all of it if there is no mask."""

    picture: Tensor
    inserted: Tensor
    subject: Tensor
    scene: Tensor


@dataclass(frozen=True)
class Texts:
    description: str
    detailed_description: str
    style_description: str


Scores = dict[str, dict[str, Any]]  # by metric: `value` or `missing`, and `checkpoint`


def installed() -> dict[str, Path]:
    """The weights of each scorer that has all of its files."""
    found = {
        name: [folders.find(SCORE_FOLDER, file.name) for file in files] for name, files in SCORERS.items()
    }
    return {name: paths[0] for name, paths in found.items() if paths[0] and all(paths)}


def score(inputs: ScoreInputs, texts: Texts, dino: str) -> Scores:
    picture, inserted, subject, scene = (thumbnail(each[:3], WORKING_SIDE) for each in vars(inputs).values())
    results: Scores = {}
    present = installed()

    def measure(scorer: str, needs: dict[str, str | None], values: Callable[[Any], list[float]]) -> None:
        """`needs` has each metric, and the text input that it reads."""
        path, found = present.get(scorer), []
        obstacle = _obstacle(scorer, path)
        if path and not obstacle:
            found = values(_load(scorer, path, path.stat().st_mtime_ns).ready())
        for index, (metric, text) in enumerate(needs.items()):
            if obstacle:
                outcome: dict[str, Any] = {"missing": obstacle}
            elif text and not getattr(texts, text).strip():
                outcome = {"missing": f"`{text}` is empty."}
            else:
                outcome = {"value": round(found[index], 5)}
            results[metric] = outcome | {"checkpoint": SCORERS[scorer][0].repository}

    def clip(network: Any) -> list[float]:
        pictures, words = network([inserted, subject, scene], list(vars(texts).values()))
        return _cosines(torch.cat([pictures, words]))

    name = "Subject DINO" if dino == DINOS[0] else "Subject DINOv2"  # the two are not comparable
    measure(dino, {name: None}, lambda network: _cosines(network([inserted, subject])))
    by_text = ("Subject CLIP-T simple", "Subject CLIP-T detailed", "Style CLIP-T")
    measure(
        CLIP,
        {"Subject CLIP-I": None, "Style CLIP-I": None, **dict(zip(by_text, vars(texts), strict=True))},
        clip,
    )
    measure(CSD, {"Style CSD": None}, lambda network: _cosines(network([inserted, scene])))
    measure(REWARD, {"ImageReward": "description"}, lambda network: [network(picture, texts.description)])
    return dict(sorted(results.items(), key=lambda item: item[0].split()[0], reverse=True)) | {
        "Scene untouched": _untouched(inputs)
    }


def _obstacle(scorer: str, weights: Path | None) -> str | None:
    if weights is None:
        return f"No weights. Fetch them with: {fetch_command(scorer)}"
    # Before 2.6, `weights_only` does not make a pickle safe (CVE-2025-32434), and transformers refuses one.
    if weights.suffix != ".safetensors" and torch.__version__ < "2.6":
        return f"Its weights are a pickle, which needs torch 2.6 or later. This is {torch.__version__}."
    return None


def _cosines(embeddings: Tensor) -> list[float]:
    return torch.cosine_similarity(embeddings[:1], embeddings[1:]).tolist()


def _untouched(inputs: ScoreInputs) -> dict[str, Any]:
    if inputs.picture.shape[1:] != inputs.scene.shape[1:]:
        return {"missing": "The result is not the size of the scene.", "checkpoint": None}
    same = torch.ones(inputs.scene.shape[1:], dtype=torch.bool)
    for after, before in zip(inputs.picture[:3], inputs.scene[:3], strict=True):
        same &= (after - before).abs_() < 0.5 / 255
    return {"value": round(int(same.count_nonzero()) / same.numel(), 5), "checkpoint": None}


@lru_cache(len(SCORERS))  # an evaluation scores hundreds of results in a row
def _load(scorer: str, path: Path, _modified: int) -> Managed:
    try:
        return Managed(NETWORKS[scorer](path).float().eval().requires_grad_(False))
    except KeyError as error:
        raise ModelFileError(f"{path} is not the released file: it has no {error}.") from error
