"""Other libraries' tensors as operands, through DLPack.

One in host memory becomes a NumPy view, and one that maps a named buffer a view of that.
"""

from typing import Any

from numpy.typing import NDArray

from . import _core
from ._errors import InvalidError
from ._mappings import CPU, mapping_at
from ._types import dtype

_CUDA_HOST = 3  # DLDeviceType


def is_tensor(given: object) -> bool:
    # Columns, which have `to_numpy`, export no missing values.
    return hasattr(given, "__dlpack__") and not hasattr(given, "to_numpy")


def from_tensor(tensor: Any, *, written: bool, atomic: bool = False) -> Any:
    if getattr(tensor, "requires_grad", False):
        if written:
            raise InvalidError("a job's write would bypass autograd; pass tensor.detach()")
        tensor = tensor.detach()
    if hasattr(tensor, "is_neg") and tensor.is_neg():  # PyTorch would export the wrong sign
        raise InvalidError("the tensor is a lazily negated view; pass tensor.resolve_neg()")
    kind, _ = tensor.__dlpack_device__()
    if kind not in (CPU, _CUDA_HOST):
        raise InvalidError(f"a tensor must be on the host, not on {kind!r}")
    words, name = _core.dlpack_import(_capsule(tensor, None))
    layout = words.view(dtype(name))
    if written and not layout.flags.writeable:
        raise InvalidError("the tensor to be written is read-only; pass a copy of it")
    if (named := _in_named_buffer(layout, atomic)) is not None:
        return named
    return layout


def _capsule(tensor: Any, stream: int | None) -> object:
    """The tensor's library makes `stream` wait for the tensor's own."""
    try:
        return tensor.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:  # as the array API standard says to treat a library from before DLPack 1
        return tensor.__dlpack__(stream=stream)


def _in_named_buffer(layout: NDArray[Any], atomic: bool) -> Any:
    address = layout.__array_interface__["data"][0]
    mapping = mapping_at(address)
    if mapping is None or mapping.array is None or mapping.array._memory.freed:
        return None
    offset, stray_bytes = divmod(address - mapping.address, layout.itemsize)
    if layout.flags.c_contiguous and not stray_bytes:
        return type(mapping.array)(mapping.array._memory, layout.dtype, layout.shape, offset)
    if atomic:
        raise InvalidError(
            f"updating a strided view of @{mapping.array.name} would lose other clients' updates; "
            "pass a contiguous part of it, and indices into that"
        )
    return None
