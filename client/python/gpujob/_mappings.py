"""Named buffers in this process's own address space. A mapping outlives the daemon."""

import bisect
import mmap
import os
import weakref
from typing import Any

import numpy as np

from . import _core, _cuda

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
        _mappings[self.address] = self
        bisect.insort(_addresses, self.address)
        weakref.finalize(self, _addresses.remove, self.address).atexit = False


def mapping_at(address: int) -> Mapping | None:
    place = bisect.bisect(_addresses, address)
    for start in _addresses[place - 1 : place] if place else ():
        if (mapping := _mappings.get(start)) and 0 <= address - start < mapping.size:
            return mapping
    return None


_addresses: list[int] = []  # in order
_mappings: weakref.WeakValueDictionary[int, Mapping] = weakref.WeakValueDictionary()
