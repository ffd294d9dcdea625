"""SubjectPlop (Ruiz et al., 2024) and MureCom (BCMI), as lists of cases."""

import re
from pathlib import Path

from ...common.errors import MagicInsertError
from ...common.picture_files import natural_order, pictures_in
from ..cases import Box, Case, noun_in

_BOX_LINE = re.compile(r"(?:.*\s)?(\S+\.[a-z]\w*)" + r"\s+(-?\d+(?:\.\d*)?)" * 4, re.IGNORECASE)


def cases_in(folder: Path) -> list[Case]:
    """All of a subject's cases come together, so that it is trained and loaded once."""
    for depth in ("", "*/", "*/*/"):  # an unpacked archive often adds a folder
        if boxes := sorted(folder.glob(f"{depth}bg/bbox.txt")):
            return [case for path in boxes for case in _murecom(path)]
        inside = sorted(
            path for path in folder.glob(f"{depth}*") if path.is_dir() and "__MACOSX" not in path.parts
        )
        subjects = [
            e
            for path in inside
            if re.fullmatch("subjects?|foregrounds?|fg", path.name, re.I)
            for e in pictures_in(path)
        ]
        scenes = [
            e
            for path in inside
            if re.fullmatch("scenes?|backgrounds?|bg", path.name, re.I)
            for e in pictures_in(path)
        ]
        if subjects and scenes:
            return [
                Case(subject.picture.stem, noun_in(subject.picture.stem), (subject,), scene.picture)
                for subject in subjects
                for scene in scenes
            ]
    raise MagicInsertError(
        f"{folder} is neither SubjectPlop (folders `subjects`, and `scenes` or `backgrounds`) "
        "nor MureCom (CATEGORY/bg/bbox.txt beside CATEGORY/fg1)."
    )


def read_boxes(path: Path) -> dict[str, Box]:
    """Each line is a category, which may have spaces, a file name and four numbers."""
    boxes: dict[str, Box] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if found := _BOX_LINE.fullmatch(line.strip()):
            left, top, right, bottom = map(float, found.groups()[1:])
            if boxes.setdefault(found[1], (left, top, right, bottom)) != (left, top, right, bottom):
                raise MagicInsertError(f"{path}, line {number}: {found[1]} already has another box.")
        elif line.strip():
            raise MagicInsertError(
                f"{path}, line {number}: {line[:80]!r} is not 'category file left top right bottom'."
            )
    if not boxes:
        raise MagicInsertError(f"{path} is empty, so its category would be left out of the scores.")
    return boxes


def note_for(picture: Path) -> str:
    """The text of NAME.txt beside a picture, if there is one."""
    path = picture.with_suffix(".txt")
    return path.read_text("utf-8-sig", "replace").strip() if path.exists() else ""


def _murecom(path: Path) -> list[Case]:
    category, boxes = path.absolute().parents[1], read_boxes(path)
    if absent := [name for name in boxes if not (path.parent / Path(name).name).is_file()]:
        raise MagicInsertError(f"{path} names {absent[0]}, which is not beside it.")
    return [
        Case(
            f"{category.name} {folder.name}",
            noun_in(category.name),
            photos,
            path.parent / Path(name).name,
            box,
        )
        for folder in sorted(category.glob("fg*"), key=natural_order)
        if (photos := tuple(pictures_in(folder)))
        for name, box in boxes.items()
    ]
