"""Operands that a job cannot take as they are, and so takes as copies.

Once the earlier jobs on the `sources` are done and none of them has failed, the extension calls
`make` and gives the job what that returns. A job that writes a copy, or has one on the GPU, runs by
itself and is followed by `finish`, even where a failure kept `make` from being called.
"""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._connection import Connection
from ._mappings import await_jobs_on
from ._types import Dtype, dtype, type_code

Rearrangement: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]


class StandIn:
    sources: list[NDArray[Any]]  # the caller's memory
    shape: tuple[int, ...]
    dtype: Dtype
    on_host = True

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def make(self, connection: Connection | None, read: bool) -> Any:
        raise NotImplementedError

    def finish(self, written: bool, failed: bool) -> None:
        pass

    def rearranged(self, rearrange: Rearrangement) -> "StandIn":
        """The stand-in for a view of these values, such as a transposed one."""
        raise NotImplementedError


def stand_in(operand: object) -> StandIn:
    found = _Packed(operand) if isinstance(operand, np.ndarray) else operand
    if not isinstance(found, StandIn):
        raise TypeError(f"a job takes arrays and numbers, not a {type(operand).__name__}")
    for source in found.sources:
        await_jobs_on(source)
    return found


_core.hooks["stand_in"] = stand_in


class _Packed(StandIn):
    """A NumPy array that is strided, misaligned or not in native byte order."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.sources, self.shape, self.dtype = [array], array.shape, dtype(array.dtype)

    def make(self, connection: Connection | None, read: bool) -> NDArray[Any]:
        self._copy = np.empty(self.shape, self.dtype)
        if read:
            _bits(self._copy)[...] = _bits(self.sources[0])
        return self._copy

    def finish(self, written: bool, failed: bool) -> None:
        if written:
            _bits(self.sources[0])[...] = _bits(self._copy)


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    # Copying as integers keeps NaN payloads, and is quick for the types that NumPy does not know.
    word = np.dtype(f"u{array.itemsize}")
    return array.view(word if array.dtype in _core.type_codes else word.newbyteorder())


class Deferred(StandIn):
    """A NumPy array that is computed from other arrays, once the jobs that write them are done."""

    def __init__(
        self, parts: Sequence[Any], shape: tuple[int, ...], type: Dtype, compute: Callable[[], Any]
    ) -> None:
        self.shape, self.dtype, self._compute = shape, type, compute
        self._array: NDArray[Any] | None = None
        self.sources = [part for part in parts if isinstance(part, np.ndarray)]
        self.sources += [each for p in parts if isinstance(p, StandIn) for each in p.sources]

    @property
    def array(self) -> NDArray[Any]:
        if self._array is None:
            array = np.asarray(self._compute())
            self._array = np.require(array, dtype(array.dtype), ["C", "ALIGNED"])
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.array, dtype)

    def make(self, connection: Connection | None, read: bool) -> NDArray[Any]:
        return self.array

    def rearranged(self, rearrange: Rearrangement) -> "Deferred":
        form = rearrange(np.broadcast_to(np.zeros((), self.dtype), self.shape))
        return Deferred([self], form.shape, form.dtype, lambda: rearrange(self.array))


class Element(Deferred):
    """The value in an array of no dimensions, for a job that takes it as a scalar."""

    def __init__(self, array: Any) -> None:
        super().__init__([array], (), dtype(array.dtype), lambda: array)

    def make(self, connection: Connection | None, read: bool) -> Any:
        return bits_of(self.array)


def bits_of(value: NDArray[Any]) -> tuple[int, int]:
    """The code of its type, and its bits."""
    return type_code(value.dtype), int.from_bytes(value.tobytes(), sys.byteorder)
