"""The names by which a prompt calls a subject, between < and >."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import TypeVar

from ...common.errors import MagicInsertError
from ...common.files import safe_stem

T = TypeVar("T")
LIKENESS = 0.8  # a slip of one letter in five. Anything less alike may be another pack's syntax


def spelling(name: str) -> str:
    """The same for a subject's name as it was typed, and as any of its files is listed."""
    name = re.sub(r"^(subjects/)?(snapshots/)?|(-[0-9a-f]{12}-\d+)?(\.safetensors)?$", "", name.strip())
    return safe_stem(name, name).strip("_").casefold()


def look_up(name: str, subjects: Mapping[str, T]) -> T | None:
    """`subjects` is keyed by `spelling`. A near miss is refused, since it would be read as plain words."""
    if (wanted := spelling(name)) not in subjects and (
        near := get_close_matches(wanted, subjects, 1, LIKENESS)
    ):
        raise MagicInsertError(f"The prompt has <{name}>, but the subject is called <{near[0]}>.")
    return subjects.get(wanted)
