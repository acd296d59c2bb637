"""Named buffers in this process's own address space. A mapping outlives the daemon."""

import bisect
import mmap
import os
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core, _cuda
from ._errors import InvalidError
from ._types import is_native

CPU, CUDA = 1, 2  # DLDeviceType


def device_of(connection: _core.Connection) -> tuple[int, int]:
    """The daemon's device, as DLPack numbers it in this process."""
    backend, _, uuid = connection.describe_device()
    return (CUDA, _cuda.device_with(uuid)) if backend == "cuda" else (CPU, 0)


class Mapping:
    """The whole buffer, at `address` for as long as this object lives."""

    def __init__(
        self, connection: _core.Connection, buffer: _core.Buffer, array: Any = None
    ) -> None:
        self.array = array  # a NamedArray on the buffer, through which jobs can reach it
        self.device = device_of(connection)
        descriptor, self.size = connection.export(buffer)
        try:
            if self.device[0] == CUDA:
                self._memory: Any = _cuda.Mapping(descriptor, self.size, self.device[1])
                self.address: int = self._memory.address
            else:
                self._memory = np.frombuffer(mmap.mmap(descriptor, self.size), np.uint8)
                self.address = self._memory.ctypes.data
        finally:
            os.close(descriptor)
        layout = {"data": (self.address, False), "shape": (self.size,), "typestr": "u1"}
        self.__array_interface__ = layout  # on the GPU, NumPy must never touch the elements
        if array is not None:
            _mappings[self.address] = self
            bounds = self.address, self.address + self.size
            bisect.insort(_core.mapped, bounds)
            weakref.finalize(self, _core.mapped.remove, bounds).atexit = False


def _mapping_of(layout: NDArray[Any]) -> Mapping | None:
    start = _core.mapping_start(layout)
    return _mappings.get(start) if start else None


def reachable_mapping(layout: NDArray[Any]) -> Mapping | None:
    """The one that holds this memory, if the call being planned can reach its named array."""
    mapping = _mapping_of(layout)
    return mapping if mapping and mapping.array._memory.is_reachable() else None


def as_named(layout: NDArray[Any], atomic: bool) -> Any:
    """The view of a NamedArray that is this very memory, or None."""
    if (mapping := reachable_mapping(layout)) is None:
        return None
    named = mapping.array
    offset, skew = divmod(layout.__array_interface__["data"][0] - mapping.address, layout.itemsize)
    if layout.flags.c_contiguous and not skew and is_native(layout.dtype):
        return type(named)(named._memory, layout.dtype, layout.shape, offset)
    if atomic:
        raise InvalidError(
            f"updating a strided view of @{named.name} would lose other clients' updates; "
            "pass a contiguous part of it, and indices into that"
        )
    return None


def await_jobs_on(layout: NDArray[Any]) -> None:
    """Comes before a copy of memory that may be a named array's."""
    if mapping := _mapping_of(layout):
        mapping.array._memory.drain()


_mappings: weakref.WeakValueDictionary[int, Mapping] = weakref.WeakValueDictionary()
_core.hooks["as_named"] = as_named
