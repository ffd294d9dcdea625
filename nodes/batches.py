"""ComfyUI's IMAGE and MASK batches to and from single (channels, height, width) pictures."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ..common.errors import LimitError, MagicInsertError, MismatchError
from ..compositing.composite import Composite
from ..compositing.filters import quantize
from ..compositing.geometry import Extent
from ..compositing.layer import Layer, batch_over, canvas
from ..models.host import progress
from .deferred import Deferred

Item = TypeVar("Item")

MAX_PIXELS = 100_000_000
MAX_BATCH = 64  # that a model paints or learns from, or a canvas pages through
MAX_FRAMES = 2000  # however small, since each takes some time
MAX_LIST = 500
MAX_BATCH_PIXELS = 270_000_000  # eight 8K pictures

_SELECTIONS = WeakIdKeyDictionary()  # an entry dies with its mask


def check_size(name: str, extent: Extent, count: int = 1) -> None:
    if extent.area >= MAX_PIXELS:
        raise LimitError(f"`{name}` is {extent}. A picture must be under {MAX_PIXELS // 10**6} megapixels.")
    check_list(name, [extent] * count, MAX_FRAMES)


def check_list(name: str, extents: Sequence[Extent], limit: int) -> None:
    pixels = sum(extent.area for extent in extents)
    if not 0 < len(extents) <= limit or pixels > MAX_BATCH_PIXELS:
        raise LimitError(
            f"`{name}` makes {len(extents)} pictures of {pixels / 10**6:.0f} megapixels in all. "
            f"The limit is {limit} pictures and {MAX_BATCH_PIXELS // 10**6} megapixels."
        )


def _full_precision(values: Tensor) -> Tensor:
    """float32 on the CPU. Half precision rounds some 8-bit values down, which would lose them a level."""
    full = values.to("cpu", torch.float32)
    if values.dtype not in (torch.float16, torch.bfloat16):
        return full
    levels = quantize(full)
    return torch.where(levels.to(values.dtype) == values.cpu(), levels, full)


def pictures(name: str, images: Tensor) -> list[Tensor]:
    """RGB or RGBA views of an IMAGE."""
    check_size(name, Extent(images.shape[2], images.shape[1]), len(images))
    planes = _full_precision(images).movedim(-1, 1)
    return list(planes[:, :1].expand(-1, 3, -1, -1) if planes.shape[1] < 3 else planes[:, :4])


def masks(name: str, batch: Tensor | None) -> Sequence[Tensor | None]:
    """One-channel views of a MASK; a single None if it is not wired."""
    if batch is None:
        return [None]
    batch = batch.reshape(-1, 1, *batch.shape[-2:])
    check_size(name, Extent.of(batch), len(batch))
    return list(_full_precision(batch))


def masked_list(
    name: str, images: list[Tensor], mask_name: str, mattes: list[Tensor] | None, limit: int
) -> list[tuple[Tensor, Tensor | None]]:
    """Each picture of a list of batches, which may differ in size, with its mask."""
    check_list(name, [Extent.of(picture[..., 0]) for batch in images for picture in batch], limit)
    found = [picture for batch in images for picture in pictures(name, batch)]
    wired = [mask for batch in mattes or () for mask in masks(mask_name, batch)] or [None]
    both: dict[str, Sequence[Any]] = {name: found, mask_name: wired}
    return paired(**both)


@contextmanager
def naming(item: str, mask_name: str) -> Iterator[None]:
    """Says which of many pictures an error is about, and calls its mask by this node's name for it."""
    try:
        yield
    except MagicInsertError as error:
        error.args = (f"{item}: {error}".replace("`mask`", f"`{mask_name}`"),)
        raise


def paired(**batches: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The batches side by side. One of a single item goes with every item of the others."""
    counts = {name: len(batch) for name, batch in batches.items() if len(batch) > 1}
    if len(set(counts.values())) > 1:
        found = " and ".join(f"`{name}` has {count}" for name, count in counts.items())
        raise MismatchError(f"The batches do not pair up: {found}. Give each the same number, or one.")
    count = max(counts.values(), default=1)
    return [tuple(batch[index % len(batch)] for batch in batches.values()) for index in range(count)]


def counted(items: Sequence[Item]) -> Iterator[Item]:
    """Shows a long batch's progress, and stops on Cancel."""
    for done, item in enumerate(items):
        if done:
            progress.show(done, len(items))
        yield item


def image_batch(items: Sequence[Tensor]) -> Tensor:
    rows = [item.movedim(0, -1) for item in items]
    return rows[0][None].contiguous() if len(rows) == 1 else torch.stack(rows)  # one 8K picture is not copied


def mask_batch(items: Sequence[Tensor]) -> Tensor:
    if len(items) == 1:
        return items[0].contiguous()
    batch = canvas(len(items), *items[0].shape[1:])
    for mask, item in zip(batch, items, strict=True):
        if item.any():  # most scenes have nothing in front, and a blank mask then takes no memory
            mask.copy_(item[0])
    return batch


def as_selection(masks: Tensor) -> Tensor:
    """Notes that a MASK is 1 on what was selected, so that no node after it has to guess what it means."""
    _SELECTIONS[masks] = True
    return masks


def is_selection(masks: Tensor | list[Tensor] | None) -> bool:
    batches = masks if isinstance(masks, list) else [masks]
    return all(batch is not None and batch in _SELECTIONS for batch in batches)


def flattened(composites: Sequence[Composite]) -> Tensor:
    images = canvas(len(composites), *composites[0].extent[::-1], 3)
    for image, composite in zip(images.movedim(-1, 1), composites, strict=True):
        composite.render(out=image)
    return images


def rendered(composites: Sequence[Composite]) -> Tensor:
    """`flattened`, once it is used."""
    return Deferred((len(composites), *composites[0].extent[::-1], 3), lambda: flattened(composites))


def layer_output(
    composites: Sequence[Composite], layer: Callable[[Composite], Layer], channels: int = 0
) -> Tensor:
    """An IMAGE of one layer of each composite, or with no `channels` a MASK, once it is used."""
    extent = composites[0].extent
    shape = (len(composites), extent.height, extent.width, *[channels] * bool(channels))
    return Deferred(
        shape, lambda: batch_over([layer(each) for each in composites], extent.bounds).view(shape)
    )
