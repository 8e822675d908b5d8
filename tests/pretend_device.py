"""A second device, on a machine that has only a CPU.

Its tensors say that they are on `meta`, and wrap real ones. They keep a GPU's rules: they
do not mix with CPU tensors, do not turn into NumPy arrays, and (as on MPS) are not float64.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("meta")
aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class DeviceError(RuntimeError):
    pass


class Pretend(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, real):
        if real.dtype == torch.float64:
            raise DeviceError("float64 on the device")
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            real.shape,
            real.stride(),
            real.storage_offset(),
            dtype=real.dtype,
            device=DEVICE,
        )
        tensor.real_tensor = real
        return tensor

    def tolist(self):
        return self.real_tensor.tolist()

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy._is_param = getattr(self, "_is_param", False)
        return memo.setdefault(id(self), copy)

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        return dispatch(function, arguments, options or {})


def dispatch(function, arguments, options):
    indexing = function.overloadpacket in INDEXING
    operands = tree_leaves([arguments[:1], arguments[1 + indexing :], options])
    tensors = [value for value in operands if isinstance(value, torch.Tensor)]
    there = any(
        isinstance(value, Pretend) for value in tree_leaves([arguments, options])
    )
    here = any(not isinstance(tensor, Pretend) and tensor.ndim for tensor in tensors)
    if there and here and function is not aten.copy_.default:
        raise DeviceError(f"{function} got tensors on two devices")
    if options.get("device") is not None:
        there, options = options["device"] == DEVICE, options | {"device": "cpu"}
    owners = {}

    def unwrap(value):
        real = getattr(value, "real_tensor", value)
        owners[id(real)] = value
        return real

    def wrap(value):
        if not isinstance(value, torch.Tensor):
            return value
        if function._schema.is_mutable and id(value) in owners:
            if there and torch.Tag.inplace_view in function.tags:
                with no_dispatch():  # the wrapper takes the new shape too
                    owners[id(value)].as_strided_(value.shape, value.stride())
            return owners[id(value)]
        return Pretend(value) if there else value

    arguments, options = tree_map(unwrap, (arguments, options))
    return tree_map(wrap, function(*arguments, **options))


class Rules(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        return dispatch(function, arguments, options or {})


class Literals(TorchFunctionMode):
    """Python lists become tensors below the dispatcher, where `meta` would lose their data."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        if (
            function in (torch.tensor, torch.as_tensor)
            and options.get("device") == DEVICE
        ):
            return function(*arguments, **options | {"device": "cpu"}).to(DEVICE)
        return function(*arguments, **options)
