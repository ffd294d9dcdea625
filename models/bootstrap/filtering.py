"""The second step of bootstrapping: which pairs to learn from."""

import re
from collections import Counter
from collections.abc import Sequence

from ...common.errors import PairError
from .contact_sheet import Review
from .pairs import Pair, made_pairs


def overrules(pairs: Sequence[Pair], keep: str, reject: str) -> dict[int, bool]:
    """The artist's decisions by pair number, from text such as "3, 7 10-12" or "oil_painting: 3, 7"."""
    styles = {"", *(pair.style for pair in pairs)}
    # Each style's pairs are numbered from 1, so numbers that are marked as another's do not count.
    lists = (text.rpartition(":") for text in (keep, reject))
    keep, reject = (numbers if style.strip() in styles else "" for style, _, numbers in lists)
    # A pair that was rejected may have been deleted since.
    known = {pair.number for folder in {each.record.parent for each in pairs} for pair in made_pairs(folder)}
    kept, rejected = _numbers("keep", keep, known), _numbers("reject", reject, known)
    if both := kept & rejected:
        raise PairError(f"Pair {min(both)} is in both `keep` and `reject`.")
    return {number: number in kept for number in kept | rejected}


def advice(reviews: Sequence[Review]) -> str:
    """What to do if the filter keeps nothing."""
    reasons = Counter(review.verdict.faults[0] for review in reviews if review.verdict.faults)
    if not reasons or any(review.kept for review in reviews):
        return ""
    reason, count = reasons.most_common(1)[0]
    return (
        f"The commonest reason is '{reason}' ({count} of {len(reviews)}). "
        "Try another instruction or model, or lower `strictness`."
    )


def _numbers(name: str, text: str, known: set[int]) -> set[int]:
    found = set()
    for item in re.sub(r"\s*[-\u2013]\s*", "-", re.sub("[,;#]", " ", text)).split():
        if not (match := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", item)):
            raise PairError(f"`{name}` has '{item[:20]}'. It takes the pairs' numbers, such as 3, 7, 10-12.")
        first, last = sorted((int(match[1]), int(match[2] or match[1])))
        if not (named := {number for number in known if first <= number <= last}):
            raise PairError(f"`{name}` has {item}, but the pairs are numbered {min(known)} to {max(known)}.")
        found |= named
    return found
