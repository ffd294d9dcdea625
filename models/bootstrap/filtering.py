"""The second step of bootstrapping: which pairs to learn from."""

import re
from collections import Counter
from collections.abc import Sequence

from ...common.errors import PairError
from .contact_sheet import Review
from .pairs import Pair


def overrules(pairs: Sequence[Pair], keep: str, reject: str) -> dict[int, bool]:
    """The artist's decisions by pair number, from text such as "3, 7 10-12"."""
    known = {pair.number for pair in pairs}
    kept, rejected = _numbers("keep", keep, known), _numbers("reject", reject, known)
    if both := kept & rejected:
        raise PairError(f"Pair {min(both)} is in both `keep` and `reject`.")
    return {number: number in kept for number in kept | rejected}


def survivors(reviews: Sequence[Review]) -> tuple[Pair, ...]:
    if kept := tuple(review.pair for review in reviews if review.kept):
        return kept
    reasons = Counter(
        review.verdict.faults[0] if review.overruled is None else "rejected by you" for review in reviews
    )
    reason, count = reasons.most_common(1)[0]
    raise PairError(
        f"No pair passed the filter. The commonest reason is '{reason}' ({count} of {len(reviews)}). "
        "Try another instruction or model, lower `strictness`, "
        f"or look in {reviews[0].pair.record.parent} and fill in `keep`."
    )


def _numbers(name: str, text: str, known: set[int]) -> set[int]:
    found = set()
    for item in re.sub(r"\s*[-\u2013]\s*", "-", re.sub("[,;#]", " ", text)).split():
        if not (match := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", item)):
            raise PairError(
                f"`{name}` has '{item[:20]}'. It takes numbers from the sheet, such as 3, 7, 10-12."
            )
        first, last = sorted((int(match[1]), int(match[2] or match[1])))
        if not (named := {number for number in known if first <= number <= last}):
            raise PairError(f"`{name}` has {item}, but the pairs are numbered {min(known)} to {max(known)}.")
        found |= named
    return found
