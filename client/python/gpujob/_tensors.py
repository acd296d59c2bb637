"""Other libraries' tensors as operands, through DLPack.

One in host memory becomes a NumPy view, and one that maps a named buffer a view of that. Any other
CUDA tensor is copied on the GPU, to and from scratch memory that the daemon shares.
"""

import contextlib
import os
from dataclasses import dataclass
from typing import Any, NoReturn

from numpy.typing import NDArray

from . import _core, _cuda
from ._connection import Connection
from ._errors import InvalidError, NotFoundError
from ._mappings import CPU, CUDA, Mapping, device_of, mapping_at
from ._stand_ins import Rearrangement, StandIn
from ._types import dtype, type_code

_CUDA_HOST, _CUDA_MANAGED = 3, 13  # DLDeviceType
_SMALLEST_SCRATCH, _LARGEST_KEPT_SCRATCH = 2 << 20, 256 << 20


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
    words, name = _core.dlpack_import(_capsule(tensor, _cuda.STREAM if on_gpu else None))
    layout = words.view(dtype(name))
    if written and not layout.flags.writeable:
        raise InvalidError("the tensor to be written is read-only; pass a copy of it")
    if (
        written
        and layout.size
        and any(n > 1 and not step for n, step in zip(layout.shape, layout.strides, strict=True))
    ):
        raise InvalidError("the tensor to be written is expanded, so its elements share memory")
    if (named := _in_named_buffer(layout, atomic)) is not None:
        if on_gpu:
            _cuda.synchronize(ordinal)
        return named
    return CudaTensor(layout, ordinal) if on_gpu else layout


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


@dataclass(frozen=True)
class _Scratch:
    buffer: _core.Buffer
    mapping: Mapping
    size: int


def _take_scratch(connection: Connection, size: int) -> _Scratch:
    """A named buffer without its name, so that it ends with this process."""
    size = max(size, _SMALLEST_SCRATCH)
    if size <= _LARGEST_KEPT_SCRATCH:
        size = 1 << (size - 1).bit_length()
    with contextlib.suppress(KeyError, IndexError):
        return connection.spare_scratch[size].pop()  # type: ignore[no-any-return]
    name = f"scratch-{os.urandom(16).hex()}"
    try:
        buffer = connection.create_named(name, type_code("u8"), (size,), 0o600, -1)
    finally:  # Ctrl-C may have ended only the wait
        with contextlib.suppress(NotFoundError):
            connection.remove_named(name)
    return _Scratch(buffer, Mapping(connection, buffer), size)


def _keep_scratch(connection: Connection, scratch: _Scratch) -> None:
    """Making one takes milliseconds. Sizes are powers of two, so few are kept."""
    if scratch.size <= _LARGEST_KEPT_SCRATCH:
        connection.spare_scratch.setdefault(scratch.size, []).append(scratch)


class CudaTensor(StandIn):
    """Its one source describes GPU memory, which NumPy must never touch."""

    on_host = False

    def __init__(self, layout: NDArray[Any], ordinal: int) -> None:
        self.sources, self.shape, self.dtype = [layout], layout.shape, layout.dtype
        self._ordinal = ordinal

    def make(self, connection: Connection | None, read: bool) -> _core.Slice:
        if connection is None or device_of(connection) != (CUDA, self._ordinal):
            raise InvalidError(
                f"the tensor is on CUDA device {self._ordinal}, and the daemon is not; "
                "connect to that GPU's daemon, or move the tensor"
            )
        self._connection = connection
        self._scratch = _take_scratch(connection, self.sources[0].nbytes)
        if read:
            _cuda.copy(self._ordinal, self.sources[0], self._scratch.mapping.address, unpack=False)
        home = [connection, self._scratch.buffer]
        return _core.Slice(home, self.shape, type_code(self.dtype), 0, self.size)

    def finish(self, written: bool) -> None:
        """After a failure the job may still be running, so only now is its scratch used again."""
        scratch = vars(self).pop("_scratch")
        if written:
            _cuda.copy(self._ordinal, self.sources[0], scratch.mapping.address, unpack=True)
        _keep_scratch(vars(self).pop("_connection"), scratch)

    def __del__(self) -> None:
        if "_scratch" in vars(self):  # the job failed, and a restart would have ended all scratch
            self._connection.spare_scratch.clear()

    def rearranged(self, rearrange: Rearrangement) -> "CudaTensor":
        return CudaTensor(rearrange(self.sources[0]), self._ordinal)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TypeError("several CUDA tensors cannot make one operand; stack or ravel them first")
