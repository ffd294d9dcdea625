"""Recording the operators that torch runs, forward and backward."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

NO_ARITHMETIC = {"_unsafe_view", "empty", "empty_like", "new_empty", "unsafe_split"}  # beside the views


class Count(NamedTuple):
    calls: int
    computing: int  # those that are not views or allocations, and so launch at least one kernel on a GPU


class Call(NamedTuple):
    operator: Any
    inputs: list[Tensor]
    outputs: list[Tensor]

    @property
    def computes(self) -> bool:
        name = self.operator.overloadpacket.__name__
        return self.operator.namespace == "aten" and not self.operator.is_view and name not in NO_ARITHMETIC


class Recorder(TorchDispatchMode):
    """With `tensors` it keeps each call's inputs and outputs, which only a small network has room for."""

    def __init__(self, *, tensors: bool = False) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self._keeps = tensors

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        self.calls.append(Call(func, self._tensors((args, kwargs)), self._tensors(result)))
        return result

    def count(self) -> Count:
        return Count(len(self.calls), sum(call.computes for call in self.calls))

    def unused(self, results: Iterable[Tensor]) -> list[Call]:
        """The arithmetic that none of `results` depends on."""
        needed, found = set(map(_memory, results)), []
        for call in reversed([call for call in self.calls if call.computes]):
            if needed.isdisjoint(map(_memory, call.outputs)):
                found.append(call)
            else:
                needed.update(map(_memory, call.inputs))
        return found

    def _tensors(self, values: Any) -> list[Tensor]:
        return [each for each in tree_leaves(values) if isinstance(each, Tensor)] if self._keeps else []


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata
