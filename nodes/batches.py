"""ComfyUI's IMAGE and MASK batches to and from single (channels, height, width) pictures."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..compositing.composite import Composite
from ..compositing.errors import LimitError, MismatchError
from ..compositing.geometry import Extent

MAX_PIXELS = 100_000_000
MAX_BATCH = 64
MAX_BATCH_PIXELS = 270_000_000  # eight 8K pictures


def check_size(name: str, extent: Extent, count: int = 1) -> None:
    if extent.area >= MAX_PIXELS:
        raise LimitError(f"`{name}` is {extent}. A picture must be under {MAX_PIXELS // 10**6} megapixels.")
    if not 0 < count <= MAX_BATCH or count * extent.area > MAX_BATCH_PIXELS:
        raise LimitError(
            f"`{name}` makes a batch of {count} at {extent}. The limit is {MAX_BATCH} pictures "
            f"and {MAX_BATCH_PIXELS // 10**6} megapixels in all."
        )


def pictures(name: str, images: Tensor) -> list[Tensor]:
    """RGB or RGBA views of an IMAGE."""
    check_size(name, Extent(images.shape[2], images.shape[1]), len(images))
    planes = images.to("cpu", torch.float32).movedim(-1, 1)
    return list(planes[:, :1].expand(-1, 3, -1, -1) if planes.shape[1] < 3 else planes[:, :4])


def masks(name: str, batch: Tensor | None) -> Sequence[Tensor | None]:
    """One-channel views of a MASK; a single None if it is not wired."""
    if batch is None:
        return [None]
    batch = batch.reshape(-1, 1, *batch.shape[-2:])
    check_size(name, Extent.of(batch), len(batch))
    return list(batch.to("cpu", torch.float32))


def paired(**batches: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The batches side by side. One of a single item goes with every item of the others."""
    counts = {name: len(batch) for name, batch in batches.items() if len(batch) > 1}
    if len(set(counts.values())) > 1:
        found = " and ".join(f"`{name}` has {count}" for name, count in counts.items())
        raise MismatchError(f"The batches do not pair up: {found}. Give each the same number, or one.")
    count = max(counts.values(), default=1)
    return [tuple(batch[index % len(batch)] for batch in batches.values()) for index in range(count)]


def image_batch(items: Sequence[Tensor]) -> Tensor:
    rows = [item.movedim(0, -1) for item in items]
    return rows[0][None].contiguous() if len(rows) == 1 else torch.stack(rows)  # one 8K picture is not copied


def mask_batch(items: Sequence[Tensor]) -> Tensor:
    return image_batch(items)[..., 0]


def rendered(composites: Sequence[Composite]) -> Tensor:
    return image_batch([composite.render() for composite in composites])
