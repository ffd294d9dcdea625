"""The first step of bootstrapping: the model takes each subject out, with its shadow and reflection."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...common.files import key_of
from ...compositing.images import to_bytes
from ..host.family import Role
from ..host.sampling import Sampling
from ..insertion.editor import Editor
from ..training.keys import Fingerprints, result_key
from .pairs import Original, Pair, list_made, made_pairs, store_pair


def make_pairs(
    originals: Iterable[Original],
    editor: Editor,
    positive: Any,
    negative: Any,
    settings: Sampling,
    erase: bool,
    folder: Path,
) -> Iterator[Pair]:
    """A pair for each original. One that was made in `folder` is not made again, even if it is gone."""
    erase = erase and editor.role is Role.INPAINT
    ids = Fingerprints.of(editor.model, editor.vae)
    method = result_key(((ids.model, ids.vae), settings, erase), prompts=(positive, negative))
    list_made(folder)
    known = {pair.key: pair for pair in made_pairs(folder)}
    last = max((pair.number for pair in known.values()), default=0)
    for original in originals:
        key = key_of(method, repr(original.mask.shape), to_bytes(original.picture), to_bytes(original.mask))
        if key not in known:
            output = editor.edit(*original.for_removal(erase=erase), positive, negative, settings)
            last += 1
            known[key] = store_pair(folder, last, key, original, output, erase)
            list_made(folder)
        yield known[key]
