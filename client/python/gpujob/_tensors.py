"""Other libraries' tensors as operands, through DLPack.

One in host memory becomes a NumPy view. A CUDA tensor that maps a named buffer becomes a view of
that, and any other gets a stand-in.
"""

from typing import Any

from numpy.typing import NDArray

from . import _core, _cuda
from ._cuda_tensors import CudaTensor
from ._errors import InvalidError
from ._mappings import CPU, CUDA, as_named, reachable_mapping
from ._types import dtype

_CUDA_HOST, _CUDA_MANAGED = 3, 13  # DLDeviceType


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
    kind, ordinal = tensor.__dlpack_device__()
    on_gpu = kind in (CUDA, _CUDA_MANAGED)
    if not on_gpu and kind not in (CPU, _CUDA_HOST):
        raise InvalidError(f"a tensor must be on the host or a CUDA device, not on {kind!r}")
    words, name = _core.dlpack_import(capsule_of(tensor, _cuda.STREAM if on_gpu else None, (1, 1)))
    if words.size and _lacks_memory(tensor, words):
        raise InvalidError(
            f"the {type(tensor).__name__} has no memory of its own; pass a tensor that holds the "
            "values, such as a DTensor's .to_local() or .full_tensor()"
        )
    layout = words.view(dtype(name))
    if written and not layout.flags.writeable:
        raise InvalidError("the tensor to be written is read-only; pass a copy of it")
    if (
        written
        and layout.size
        and any(n > 1 and not step for n, step in zip(layout.shape, layout.strides, strict=True))
    ):
        raise InvalidError("the tensor to be written is expanded, so its elements share memory")
    if not on_gpu:
        return layout
    if (view := as_named(layout, atomic)) is None:
        mapping = reachable_mapping(layout)
        return CudaTensor(layout, ordinal, mapping and mapping.array)
    _cuda.synchronize(ordinal)
    return view


def capsule_of(tensor: Any, stream: int | None, version: tuple[int, int] | None) -> object:
    """The tensor's library makes `stream` wait for the tensor's own."""
    try:
        return tensor.__dlpack__(stream=stream, max_version=version)
    except TypeError:  # as the array API standard says to treat a library from before DLPack 1
        return tensor.__dlpack__(stream=stream)


def _lacks_memory(tensor: Any, words: NDArray[Any]) -> bool:
    """PyTorch exports such a tensor at null plus its offset. Given null, NumPy allocates."""
    offset = tensor.storage_offset() * words.itemsize if hasattr(tensor, "storage_offset") else 0
    return bool(words.flags.owndata or words.__array_interface__["data"][0] == offset)
