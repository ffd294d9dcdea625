"""Where a template's nodes go: the steps in a row, the adjustments under them, and then the machinery."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

Box = tuple[int, int, int, int]  # left, top, width, height
PADDING, GAP = 10, 10  # inside a group, and between two
HEADING, TITLE, BADGE = 40, 30, 26  # a group's title, a node's, and the pack's badge above that
FOLDED_WIDTH = 300
STEP, HALF_STEP, SMALL = 740, 342, 160
# By a node's id, less the pack's prefix. They leave room for what a run shows, with classic or Vue nodes.
HEIGHTS = {
    STEP: ("MarkdownNote", "SelectSubject", "DeshadowPaste", "SuggestPose", "FilterPairs"),
    HALF_STEP: ("LoadPicture", "LoadPictures", "PreviewImage"),
    900: ("MureStitchMultiRef",),
    820: ("CastShadow",),
    560: ("PersonalizeSubject", "MureStitchFinetune", "AdaptInsertModel", "Restyle", "SelectForeground"),
    524: ("SavePicture", "PickBest", "BootstrappedInsert", "MakePairs"),
    360: ("KSampler",),
    190: ("Harmonize", "PairPrompts"),
    80: ("PrimitiveString",),
}


class Row(IntEnum):
    STEPS = 0  # what a template opens on
    ADJUSTMENTS = 1
    MACHINERY = 2  # its nodes are collapsed


class Group(NamedTuple):
    title: str
    row: Row = Row.MACHINERY
    width: int = FOLDED_WIDTH
    rank: int = 0  # from the left of its row


def arrange(nodes: Sequence[tuple[Group, str]]) -> tuple[list[Box], dict[Group, Box]]:
    """Stack the nodes, each given as its group and its id. Gives their boxes, and the groups'."""
    boxes: dict[int, Box] = {}
    frames: dict[Group, Box] = {}
    groups = sorted(dict.fromkeys(group for group, _ in nodes), key=lambda group: group.rank)
    for row in Row:
        left, top = 0, max((y + height + 3 * GAP for _, y, _, height in frames.values()), default=0)
        for group in (each for each in groups if each.row == row):
            bottom = top + HEADING - BADGE // 2
            for index, (own, kind) in enumerate(nodes):
                if own == group:
                    height = _height(kind.removeprefix("MagicInsert"))
                    boxes[index] = (left + PADDING, bottom + BADGE + TITLE, group.width, height)
                    bottom += BADGE + TITLE + height * (row != Row.MACHINERY)
            frames[group] = (left, top, group.width + 2 * PADDING, bottom + PADDING - top)
            left += group.width + 2 * PADDING + GAP
    return [boxes[index] for index in range(len(nodes))], frames


def _height(kind: str) -> int:
    return next((height for height, kinds in HEIGHTS.items() if kind in kinds), SMALL)
