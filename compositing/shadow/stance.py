"""What the artist may know of the ground better than the pictures tell."""

from __future__ import annotations

import json
from dataclasses import dataclass

from ...common.errors import LimitError, MagicInsertError

MAX_CONTACTS = 32
RANGE = (-4, 5)  # fractions may lie outside their picture, as a hidden wheel or a high camera's horizon does
EXAMPLE = '{"contacts": [[0.2, 0.9], [0.8, 1]], "horizon": 0.4}'


@dataclass(frozen=True)
class Stance:
    # Points on the ground, in fractions of the cut-out from its top left, so that they move with it.
    contacts: tuple[tuple[float, float], ...] = ()
    horizon: float | None = None  # a fraction of the scene's height

    @staticmethod
    def parse(text: str) -> Stance:
        """From Cast Shadow's `ground`. Each key is optional, and so is the whole."""
        try:
            given = {**json.loads(text.strip() or "{}")}
            contacts = tuple((float(x), float(y)) for x, y in given.pop("contacts", ()))
            horizon = float(given.pop("horizon")) if "horizon" in given else None
        except (TypeError, ValueError) as error:
            raise MagicInsertError(f"`ground` must be empty, or JSON such as {EXAMPLE}.") from error
        if given:
            raise MagicInsertError(f"`ground` takes `contacts` and `horizon`, not `{next(iter(given))}`.")
        numbers = [horizon or 0, *(value for point in contacts for value in point)]
        if len(contacts) > MAX_CONTACTS or not all(RANGE[0] <= each <= RANGE[1] for each in numbers):
            raise LimitError(
                f"`ground` takes {MAX_CONTACTS} contacts, and fractions from {RANGE[0]} to {RANGE[1]}."
            )
        return Stance(contacts, horizon)
