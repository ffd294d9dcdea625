"""Outputs that cost nothing unless they are used.

The host caches all of a node's outputs and never says which are wired, and one 8K picture is 400 MB.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

# The host asks these of every output.
SIZES = {Tensor.numel, Tensor.element_size, *(getattr(Tensor, n).__get__ for n in ("shape", "device"))}


class Deferred(Tensor):
    """A float32 tensor that is made when it is first read. Every operation on it gives a plain tensor."""

    made: Callable[[], Tensor]

    def __new__(cls, shape: tuple[int, ...], make: Callable[[], Tensor]) -> "Deferred":
        tensor = Tensor._make_wrapper_subclass(cls, shape, dtype=torch.float32)
        tensor.made = cache(make)
        return tensor

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in SIZES:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args)
        return cls.__torch_dispatch__(func, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map_only(cls, lambda each: each.made(), (args, kwargs or {}))
        return func(*args, **kwargs)
