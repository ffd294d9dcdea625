"""A second device on a machine that has none. It holds real numbers, and keeps a GPU's rules."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map_only

DEVICE = torch.device("meta")
COPIES = (torch.ops.aten.copy_.default, torch.ops.aten._to_copy.default)


class Remote(torch.Tensor):
    def __new__(cls, values):
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), dtype=values.dtype, device=DEVICE
        )
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise AssertionError("A tensor was left on the other device.")


class Elsewhere(TorchDispatchMode):
    calls = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [each for each in tree_flatten((args, kwargs))[0] if isinstance(each, torch.Tensor)]
        remote = any(isinstance(each, Remote) for each in tensors)
        if remote and func not in COPIES:
            assert all(isinstance(each, Remote) for each in tensors), f"{func} mixes devices"
        if kwargs.get("device"):
            remote, kwargs["device"] = kwargs["device"] == DEVICE, torch.device("cpu")
        plain_args, kwargs = tree_map_only(Remote, lambda each: each.held, (args, kwargs))
        result = func(*plain_args, **kwargs)
        self.calls += remote
        if func._schema.is_mutable and result is plain_args[0]:
            return args[0]
        return tree_map_only(torch.Tensor, Remote, result) if remote else result
