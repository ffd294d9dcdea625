"""The file that each picture of a folder came from, so that later nodes can call it by its name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ..common.errors import NoSubjectError
from .batches import naming

_FILES = WeakIdKeyDictionary()  # an entry dies with its picture


def from_file(image: Tensor, name: str) -> None:
    """Notes an IMAGE's path under the input folder."""
    _FILES[image] = PurePosixPath(name)


def _file(images: Sequence[Tensor], index: int) -> PurePosixPath | None:
    each = [batch for batch in images for _ in range(len(batch))]
    return _FILES.get(each[index % len(each)])  # one picture may go with several masks


def folder_of(images: Sequence[Tensor]) -> str:
    """The name of the first picture's folder, or nothing."""
    return file.parent.name if (file := _file(images, 0)) else ""


def name_of(images: Sequence[Tensor], index: int, item: str = "Picture") -> str:
    return file.name if (file := _file(images, index)) else f"{item} {index + 1}"


@contextmanager
def about(images: Sequence[Tensor], index: int, mask_name: str, item: str = "Picture") -> Iterator[None]:
    """Says which of a list's pictures an error is about, and how to do without it."""
    try:
        with naming(name_of(images, index, item), mask_name):
            yield
    except NoSubjectError as error:
        if file := _file(images, index):
            error.args = (f"{error} Or take the file out of input/{file.parent}.",)
        raise
