"""Arrays in the daemon's GPU memory: private to a connection, or named and shared."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._connection import Connection, shared_connection
from ._errors import DaemonError, InvalidError, NotFoundError
from ._mappings import Mapping, device_of
from ._operands import Array, Input, Output, readable, writable
from ._plan import Plan
from ._tensors import capsule_of
from ._types import TypeLike, dtype, type_code, type_name

if TYPE_CHECKING:
    from typing_extensions import Self

Shape: TypeAlias = int | Sequence[int]


def as_shape(shape: Shape) -> tuple[int, ...]:
    extents = tuple(map(operator.index, shape if isinstance(shape, (tuple, Sequence)) else [shape]))
    # The extension multiplies some of the extents, so an empty axis must not hide the others.
    if min(extents, default=0) < 0 or math.prod(filter(None, extents)) >= 2**60:
        raise InvalidError(f"no array can have shape {extents}")
    return extents


class PrivateMemory:
    """A device buffer, which an array shares with its views."""

    def __init__(self, connection: Connection, buffer: _core.Buffer) -> None:
        self.connection = connection
        self.home: list[Any] = [connection, buffer]  # the extension reads this

    def buffer_on(self, connection: Connection) -> _core.Buffer:
        """The extension asks this only where `home` does not have it."""
        if self.home[1] is None:
            raise InvalidError("the device array has been freed")
        raise InvalidError("the device array is private to another client; use a named one")

    def free(self) -> None:
        self.home[1] = None

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a private device array cannot be pickled; use a named one, or .read() it")


class NamedMemory:
    """A named buffer, which is opened on each connection as it is first needed there.

    So unpickling cannot fail, which would hang a multiprocessing pool.
    """

    def __init__(self, endpoint: str | None, name: str, identity: int) -> None:
        self.endpoint, self.name, self.identity = endpoint, name, identity
        self.freed = False
        self.home: list[Any] = [None, None]  # the one connection that it keeps open, and its buffer
        self._buffers = weakref.WeakKeyDictionary[Connection, _core.Buffer]()

    @property
    def connection(self) -> Connection:
        still_open = (each for each in list(self._buffers) if not each.closed)
        return next(still_open, None) or shared_connection(self.endpoint)

    def buffer_on(self, connection: Connection) -> _core.Buffer:
        if self.freed:
            raise InvalidError(f"this handle of @{self.name} has been freed; open it again")
        buffer = self._buffers.get(connection) or connection.open_named(self.name)
        return self.adopt(connection, buffer)

    def is_reachable(self) -> bool:
        """By the call being planned. A mapping outlives the handle, the name and the daemon."""
        try:
            return not self.freed and bool(self.buffer_on(_core.planning_for() or self.connection))
        except (NotFoundError, DaemonError):
            return False

    def drain(self) -> None:
        """Waits for the jobs in flight on the connections that have the buffer open."""
        for connection in list(self._buffers):
            if not connection.closed:
                connection.drain()

    def adopt(self, connection: Connection, buffer: _core.Buffer) -> _core.Buffer:
        if connection not in self._buffers and buffer.describe()[-1] != self.identity:
            raise NotFoundError(f"@{self.name} is now another buffer than this handle's; open it")
        if self.home[0] is None or self.home[0].closed:
            self.home[:] = connection, buffer
        return self._buffers.setdefault(connection, buffer)

    def free(self) -> None:
        self.freed = True
        self.home[:] = None, None
        self._buffers.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedMemory, (self.endpoint, self.name, self.identity)


def _copy(destination: Array, source: Array) -> Plan[None]:
    if dtype(source.dtype) != dtype(destination.dtype) or source.shape != destination.shape:
        raise InvalidError(
            f"cannot copy {source.dtype} of shape {source.shape} into {destination.dtype} of shape "
            f"{destination.shape}; convert(array, out=...) changes the type"
        )
    return _core.COPY, None, (source, destination), {}, None


class DeviceArray(_core.Slice):
    """A contiguous array in GPU memory. Slices, reshapes and views share that memory."""

    def __init__(
        self, memory: PrivateMemory | NamedMemory, type: TypeLike, shape: Shape, offset: int = 0
    ) -> None:
        extents = as_shape(shape)
        super().__init__(memory.home, extents, dtype(type), offset, math.prod(extents))
        self._memory = memory

    def _buffer_on(self, connection: Connection) -> _core.Buffer:
        return self._memory.buffer_on(connection)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def read(self, out: Output | None = None) -> Any:
        """A copy of the bits, as they are after this client's earlier jobs."""
        if out is None:
            out = np.empty(self.shape, self.dtype)
        _core.run(self._memory.connection, _copy, (writable(out), self), {})
        return out

    def write(self, array: Input | Array) -> None:
        """Copies the bits of an array of the same type and shape. `convert` takes other types."""
        _core.run(self._memory.connection, lambda: _copy(self, readable(array)), (), {})

    def reshape(self, *shape: Shape) -> Self:
        """The same elements in another shape, where one extent may be -1."""
        # NumPy works the shape out, on an array that takes no memory.
        stand_in = np.broadcast_to(np.uint8(0), self.shape).reshape(*shape)  # type: ignore
        return type(self)(self._memory, self.dtype, stand_in.shape, self._offset)

    def view(self, type: TypeLike) -> Self:
        """The same bytes as another type. The last axis grows or shrinks to suit."""
        old, new = self.dtype.itemsize, dtype(type).itemsize
        shape = self.shape
        if old != new:
            if not shape or shape[-1] * old % new or self._offset * old % new:
                raise InvalidError(f"{self!r} does not start and end on whole {type_name(type)}")
            shape = (*shape[:-1], shape[-1] * old // new)
        return self.__class__(self._memory, type, shape, self._offset * old // new)

    def __getitem__(self, key: int | slice) -> Self:
        """An index or a range of the first axis."""
        if isinstance(key, tuple):
            raise IndexError("a device array is indexed on its first axis only")
        try:
            rows = range(len(self))[key]
        except IndexError:
            raise IndexError(f"index {key} is outside {self!r}") from None
        if isinstance(rows, int):
            first, shape = rows, self.shape[1:]
        elif rows.step == 1:
            first, shape = rows.start, (len(rows), *self.shape[1:])
        else:
            raise IndexError("a slice of a device array is contiguous; fill takes stride=")
        offset = self._offset + first * math.prod(self.shape[1:])
        return type(self)(self._memory, self.dtype, shape, offset)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array cannot be read without a copy")
        return np.asarray(self.read(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        raise BufferError("a private device array cannot be shared; use create_named, or .read()")

    def __dlpack__(self, **options: Any) -> object:
        return self.__dlpack_device__()

    def free(self) -> None:
        """Gives up the memory now, for its views too. Jobs in flight on it still finish."""
        self._memory.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._memory, type_name(self.dtype), self.shape, self._offset)

    def __repr__(self) -> str:
        return f"<DeviceArray {type_name(self.dtype)}{list(self.shape)}>"


class NamedArray(DeviceArray):
    """A device array that outlives its creator, and that other processes open by name.

    It can be pickled, and `torch.from_dlpack` and `cupy.from_dlpack` see its memory. `free` closes
    this handle only; `remove_named` ends the buffer.
    """

    _memory: NamedMemory

    @classmethod
    def _of(cls, connection: Connection, buffer: _core.Buffer) -> Self:
        name, type, shape, identity = buffer.describe()
        memory = NamedMemory(connection.endpoint, name, identity)
        memory.adopt(connection, buffer)
        return cls(memory, type, shape)

    @property
    def name(self) -> str:
        return self._memory.name

    def __dlpack_device__(self) -> tuple[int, int]:
        return device_of(self._memory.connection)

    def __dlpack__(  # type: ignore[override]
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Maps the buffer into this process, once this client's jobs in flight are done."""
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a named array is shared in place only; .read() makes a copy")
        connection = self._memory.connection
        mapping = Mapping(connection, self._buffer_on(connection), self)
        self._memory.drain()
        size = self.dtype.itemsize
        words = np.ndarray(self.shape, f"u{size}", np.asarray(mapping), self._offset * size)
        capsule = capsule_of(words, None, max_version)
        return _core.dlpack_relabel(capsule, mapping.device, type_code(self.dtype))

    def __repr__(self) -> str:
        return f"<NamedArray {self.name!r} {type_name(self.dtype)}{list(self.shape)}>"
