"""CUDA tensors as operands. They are copied on the GPU, to and from memory that the daemon shares.

The GPU takes hundreds of microseconds to turn from this process to the daemon and back, so the
tensors of a list are copied in groups.
"""

import bisect
import contextlib
import itertools
import os
from typing import Any, NoReturn

from numpy.typing import NDArray

from . import _core, _cuda
from ._connection import Connection
from ._errors import InvalidError, NotFoundError
from ._mappings import CUDA, Mapping, device_of
from ._stand_ins import Rearrangement, StandIn
from ._types import type_code

_SMALLEST_SCRATCH, _LARGEST_KEPT_SCRATCH = 2 << 20, 256 << 20
_ALIGNMENT = 256


def _take_scratch(connection: Connection, size: int) -> tuple[_core.Buffer, Mapping]:
    """A named buffer without its name, so that it ends with this process."""
    with contextlib.suppress(KeyError, IndexError):
        return connection.spare_scratch[size].pop()  # type: ignore[no-any-return]
    name = f"scratch-{os.urandom(16).hex()}"
    try:
        buffer = connection.create_named(name, type_code("u8"), (size,), 0o600, -1, False)
    finally:  # Ctrl-C may have ended only the wait
        with contextlib.suppress(NotFoundError):
            connection.remove_named(name)
    return buffer, Mapping(connection, buffer)


class _Group:
    """Tensors that are copied in before the first one's job, and out after the last one's."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self.size, self.unfinished = ordinal, 0, 0
        self._reads: list[tuple[NDArray[Any], int]] = []  # each with its place in the scratch
        self._writes: list[tuple[NDArray[Any], int]] = []
        self._taken: tuple[Connection, _core.Buffer, Mapping] | None = None
        self._failed = False

    def add(self, layout: NDArray[Any], read: bool) -> int:
        place = self.size
        self.size += -(-layout.nbytes // _ALIGNMENT) * _ALIGNMENT
        self.unfinished += 1
        if read:
            self._reads.append((layout, place))
        return place

    def home(self, connection: Connection | None) -> list[Any]:
        if self._taken is None:
            if connection is None or device_of(connection) != (CUDA, self.ordinal):
                raise InvalidError(
                    f"the tensor is on CUDA device {self.ordinal}, and the daemon is not; "
                    "connect to that GPU's daemon, or move the tensor"
                )
            if self.size <= _LARGEST_KEPT_SCRATCH:  # a power of two, so that few are kept
                self.size = 1 << (max(self.size, _SMALLEST_SCRATCH) - 1).bit_length()
            self._taken = connection, *_take_scratch(connection, self.size)
            _cuda.copy(self.ordinal, self._reads, self._taken[2].address, unpack=False)
        return list(self._taken[:2])

    def finish(self, layout: NDArray[Any], place: int, written: bool, failed: bool) -> None:
        self.unfinished -= 1
        self._failed |= failed
        if written:
            self._writes.append((layout, place))
        if self._taken is None:
            return
        connection, buffer, mapping = self._taken
        if failed:  # a restart of the daemon would have ended them all
            connection.spare_scratch.clear()
        if not self.unfinished:
            self._taken = None
            _cuda.copy(self.ordinal, self._writes, mapping.address, unpack=True)
            # Making one takes milliseconds. After a failure, its job may still be running.
            if not self._failed and self.size <= _LARGEST_KEPT_SCRATCH:
                connection.spare_scratch.setdefault(self.size, []).append((buffer, mapping))


class CudaTensor(StandIn):
    """Its one source describes GPU memory, which NumPy must never touch."""

    on_host = False

    def __init__(self, layout: NDArray[Any], ordinal: int, named: Any) -> None:
        self.sources, self.shape, self.dtype = [layout], layout.shape, layout.dtype
        self.ordinal = ordinal
        self.named = named  # the NamedArray of which it is a strided view, or None
        self._group: _Group | None = None

    def join(self, group: _Group, read: bool) -> _Group:
        self._group, self._place = group, group.add(self.sources[0], read)
        return group

    def make(self, connection: Connection | None, read: bool) -> _core.Slice:
        home = (self._group or self.join(_Group(self.ordinal), read)).home(connection)
        offset = self._place // self.dtype.itemsize
        return _core.Slice(home, self.shape, self.dtype, offset, self.size)

    def finish(self, written: bool, failed: bool) -> None:
        if self._group:
            self._group.finish(self.sources[0], self._place, written, failed)

    def rearranged(self, rearrange: Rearrangement) -> "CudaTensor":
        return CudaTensor(rearrange(self.sources[0]), self.ordinal, self.named)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise TypeError("several CUDA tensors cannot make one operand; stack or ravel them first")


def copy_together(operands: tuple[Any, Any], is_strided: bool) -> None:
    """Groups the CUDA tensors of a plan with lists. A strided fill keeps parts of its outputs."""
    inputs, outputs = (each if isinstance(each, list) else [] for each in operands)
    members = [
        (operand, read)
        for pair in itertools.zip_longest(inputs, [] if is_strided else outputs)
        for operand, read in zip(pair, (True, False), strict=True)
        if isinstance(operand, CudaTensor) and operand.named is None
    ]
    written = sorted(_core.bounds_of(each.sources[0]) for each, read in members if not read)
    others = [_core.bounds_of(each.sources[0]) for each, read in members if read]
    if _any_overlap(written, others):  # a job must see what an earlier one wrote
        return
    group = None
    for tensor, read in members:
        room = _LARGEST_KEPT_SCRATCH - tensor.sources[0].nbytes
        if group is None or group.ordinal != tensor.ordinal or group.size > room:
            group = _Group(tensor.ordinal)
        tensor.join(group, read)


def _any_overlap(written: list[tuple[int, int]], read: list[tuple[int, int]]) -> bool:
    """Outputs that overlap only each other are copied out in order, which is right."""
    reaches = [0, *itertools.accumulate((end for _, end in written), max)]
    return any(reaches[bisect.bisect_left(written, (end, 0))] > begin for begin, end in read)


_core.hooks["copy_together"] = copy_together
