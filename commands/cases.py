"""One subject in one scene: a shot, or a case of a data set."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..common.picture_files import PictureFile

Box = tuple[float, float, float, float]  # left, top, right and bottom, in pixels
DEFAULT_NOUN = "character"


@dataclass(frozen=True)
class Case:
    subject: str
    noun: str
    photos: tuple[PictureFile, ...]
    scene: Path
    box: Box | None = None
    placement: Mapping[str, Any] = field(default_factory=dict)  # by the widgets' names
    picks: str = ""
    prompt: str = ""
    style: str = ""  # the scene's, in words
    seed: int | None = None

    @property
    def name(self) -> str:
        return f"{self.subject} in {self.scene.stem}"


def noun_in(stem: str) -> str:
    """The words of a file's name."""
    return " ".join(re.findall(r"[^\W\d_]+", stem)).lower() or DEFAULT_NOUN
