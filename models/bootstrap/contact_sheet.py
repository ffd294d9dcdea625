"""Numbered sheets of pairs, with the filter's scores and reasons."""

from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont, ImageOps

from ...compositing.images import to_pil
from .faults import Verdict
from .pairs import Pair

COLUMNS, ROWS = 4, 6
PICTURE, CAPTION, GAP = (220, 170), 44, 10
CELL = (2 * PICTURE[0] + GAP, PICTURE[1] + CAPTION + GAP)


class Review(NamedTuple):
    pair: Pair
    verdict: Verdict
    overruled: bool | None  # what the artist decided, if anything

    @property
    def kept(self) -> bool:
        return not self.verdict.faults if self.overruled is None else self.overruled

    @property
    def scores(self) -> str:
        each = (f"{name} {min(max(score, 0), 9.9):.1f}" for name, score in self.verdict.scores.items())
        return "   ".join(each).replace(" remains", "")


def contact_sheets(reviews: Sequence[Review]) -> list[Image.Image]:
    """Pages of one size. Each cell has the original on the left and the model's removal on the right."""
    columns = min(COLUMNS, len(reviews))
    rows = min(ROWS, -(-len(reviews) // columns))
    pages = []
    for index, review in enumerate(reviews):
        row, column = divmod(index % (rows * columns), columns)
        if row == column == 0:
            pages.append(Image.new("RGB", (columns * CELL[0] + GAP, rows * CELL[1] + GAP), "#1e1e1e"))
        _draw(pages[-1], review, GAP + column * CELL[0], GAP + row * CELL[1])
    return pages


def _draw(page: Image.Image, review: Review, left: int, top: int) -> None:
    for side, part in enumerate(("target", "removed")):
        picture = ImageOps.pad(to_pil(review.pair.picture(part)), PICTURE, color="#111111")
        page.paste(picture, (left + side * PICTURE[0], top))
    draw, top = ImageDraw.Draw(page), top + PICTURE[1]
    draw.rectangle(
        (left, top, left + 2 * PICTURE[0] - 1, top + CAPTION), "#1f5130" if review.kept else "#6b2424"
    )
    outcome = ("kept" if review.kept else "rejected") + " by you" * (review.overruled is not None)
    reasons = ", ".join(review.verdict.faults[:2])
    title = f"{review.pair.number}  {outcome}" + f": {reasons}" * bool(reasons)
    draw.text((left + 6, top + 3), title, "white", ImageFont.load_default(16))
    draw.text((left + 6, top + 26), review.scores, "#dddddd", ImageFont.load_default(12))
