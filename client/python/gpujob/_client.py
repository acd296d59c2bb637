"""The three ways to run a job (at once, as a future, in a batch), and a client's buffers."""

from __future__ import annotations

import grp
import inspect
import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _atomics, _elements, _reductions, _scaling
from ._arrays import DeviceArray, NamedArray, PrivateMemory, Shape, as_shape
from ._connection import Connection, default_endpoint
from ._core import run, submit
from ._errors import InvalidError
from ._futures import Future
from ._operands import Input, readable
from ._plan import Plan
from ._types import TypeLike, dtype, type_code

if TYPE_CHECKING:
    from typing_extensions import Self

P = ParamSpec("P")
T = TypeVar("T")

_SELF = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)


@dataclass(frozen=True)
class Device:
    """What the daemon runs jobs on. `backend` is "cuda" or "cpu"."""

    backend: str
    name: str
    uuid: bytes


def _queued(plan: Callable[P, Plan[T]]) -> Callable[Concatenate[Submitter, P], Future[T]]:
    def method(self: Submitter, /, *given: P.args, **named: P.kwargs) -> Future[T]:
        return submit(self._connection, Future, self._kept, self._in_block, plan, given, named)

    return documented(method, plan, _SELF)


def _at_once(plan: Callable[P, Plan[T]]) -> Callable[Concatenate[Client, P], T]:
    def method(self: Client, /, *given: P.args, **named: P.kwargs) -> T:
        return run(self._connection, plan, given, named)  # type: ignore[no-any-return]

    return documented(method, plan, _SELF)


def documented(wrapper: T, wrapped: Callable[..., Any], *first: inspect.Parameter) -> T:
    """Makes help() and pickle see a wrapper under its public name."""
    public: Any = wrapper
    public.__name__ = public.__qualname__ = wrapped.__name__
    public.__module__, public.__doc__ = "gpujob", wrapped.__doc__
    own = [each for each in inspect.signature(wrapped).parameters.values() if each.name != "self"]
    public.__signature__ = inspect.Signature([*first, *own])
    return wrapper


class Submitter:
    """A client's jobs, each sent at once and returned as a Future."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._kept: list[Future[Any]] | None = None
        self._in_block = False

    convert = _queued(_elements.convert)
    convert_each = _queued(_elements.convert_each)
    fill = _queued(_elements.fill)
    fill_each = _queued(_elements.fill_each)
    reduce = _queued(_reductions.reduce)
    reduce_each = _queued(_reductions.reduce_each)
    reduce_pairs = _queued(_reductions.reduce_pairs)
    dot = _queued(_reductions.dot)
    merge = _queued(_reductions.merge)
    atomic = _queued(_atomics.atomic)
    bin = _queued(_atomics.bin)
    quantize = _queued(_scaling.quantize)
    dequantize = _queued(_scaling.dequantize)
    quantize_blocks = _queued(_scaling.quantize_blocks)
    dequantize_blocks = _queued(_scaling.dequantize_blocks)
    job = _queued(_elements.job)


class Batch(Submitter):
    """Jobs that travel many to a message, each returned as a Future.

    Leaving its `with` block waits for them all, and raises the first error that nobody has seen.
    """

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.futures: list[Future[Any]] = []
        self._kept = self.futures

    def wait(self) -> None:
        """Waits for every job, failed or not."""
        for future in self.futures:
            future._wait()

    def results(self) -> list[Any]:
        """Waits, then gives every job's result in order, or raises the first error."""
        self.wait()
        return [future._result(None) for future in self.futures]

    def __enter__(self) -> Self:
        self._in_block = True
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._in_block = False
        if kind is not None and not issubclass(kind, Exception):
            return  # Ctrl-C must not wait
        failed = list(filter(Future._wait, self.futures))
        unseen = [future.exception() for future in failed]
        if kind is None and unseen and unseen[0]:
            raise unseen[0]


class Client:
    """A connection to a daemon, for any thread and for forked children.

    `endpoint` is the daemon's folder: by default $GPUJOB_ENDPOINT, else the user's daemon, else
    the system's. `timeout` bounds each wait, in seconds. `submit` has the same jobs without the
    wait: `client.submit.reduce(array, "sum")` is a Future.
    """

    def __init__(
        self, endpoint: str | os.PathLike[str] | None = None, *, timeout: float | None = None
    ) -> None:
        folder = default_endpoint() if endpoint is None else os.fspath(endpoint)
        self._use(Connection(os.path.abspath(folder) if folder else None, timeout))

    def _use(self, connection: Connection) -> None:
        self._connection = connection
        self.submit = Submitter(connection)

    @classmethod
    def _on(cls, connection: Connection) -> Self:
        client = cls.__new__(cls)
        client._use(connection)
        return client

    convert = _at_once(_elements.convert)
    convert_each = _at_once(_elements.convert_each)
    fill = _at_once(_elements.fill)
    fill_each = _at_once(_elements.fill_each)
    reduce = _at_once(_reductions.reduce)
    reduce_each = _at_once(_reductions.reduce_each)
    reduce_pairs = _at_once(_reductions.reduce_pairs)
    dot = _at_once(_reductions.dot)
    merge = _at_once(_reductions.merge)
    atomic = _at_once(_atomics.atomic)
    bin = _at_once(_atomics.bin)
    quantize = _at_once(_scaling.quantize)
    dequantize = _at_once(_scaling.dequantize)
    quantize_blocks = _at_once(_scaling.quantize_blocks)
    dequantize_blocks = _at_once(_scaling.dequantize_blocks)
    job = _at_once(_elements.job)

    def batch(self) -> Batch:
        """The quickest way to run many small jobs."""
        return Batch(self._connection)

    def host_array(self, shape: Shape, type: TypeLike) -> NDArray[Any]:
        """A NumPy array of zeros in memory that the GPU reads and writes in place."""
        extents = as_shape(shape)
        buffer = self._connection.host_buffer(_bytes_for(extents, type))
        return np.ndarray(extents, dtype(type), buffer.bytes())

    def device_array(self, shape: Shape, type: TypeLike) -> DeviceArray:
        """An array of zeros in GPU memory, private to this client."""
        buffer = self._connection.device_buffer(_bytes_for(as_shape(shape), type))
        return DeviceArray(PrivateMemory(self._connection, buffer), type, shape)

    def to_device(self, array: Input) -> DeviceArray:
        """A copy of the array in GPU memory, private to this client."""
        self._connection.await_host_writes()
        source = readable(array)
        copy = self.device_array(source.shape, source.dtype)
        copy.write(source)
        return copy

    def create_named(
        self,
        name: str,
        shape: Shape,
        type: TypeLike,
        *,
        mode: int = 0o600,
        group: int | str | None = None,
        rounded: bool = False,
    ) -> NamedArray:
        """A new named buffer of zeros. `mode` and `group` work as a file's do.

        Adds to a float buffer keep exact totals from job to job, unless it is `rounded`.
        """
        if isinstance(group, str):
            group = _group_id(group)
        description = type_code(type), as_shape(shape), mode, -1 if group is None else group
        buffer = self._connection.create_named(name, *description, rounded)
        return NamedArray._of(self._connection, buffer)

    def open_named(self, name: str) -> NamedArray:
        """The named buffer, with the type and shape that it was created with."""
        return NamedArray._of(self._connection, self._connection.open_named(name))

    def accept_named(self, name: str) -> None:
        """Lets jobs read a named buffer again after a write to it was cut short."""
        self._connection.accept_named(name)

    def remove_named(self, name: str) -> None:
        """Removes the name. The memory goes when the last handle of it does."""
        self._connection.remove_named(name)

    @property
    def device(self) -> Device:
        return Device(*self._connection.describe_device())

    def status(self) -> dict[str, Any]:
        """The daemon's state, as `gpujobctl status --json` shows it."""
        report: dict[str, Any] = json.loads(self._connection.report())
        return report

    def close(self) -> None:
        """Waits for the jobs in flight, then disconnects. Host arrays stay valid."""
        if not self._connection.closed:
            try:
                self._connection.drain()
            finally:
                self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None or issubclass(kind, Exception):  # Ctrl-C must not wait
            self.close()


def _group_id(name: str) -> int:
    try:
        return grp.getgrnam(name).gr_gid
    except KeyError:
        raise InvalidError(f"there is no group named {name!r}") from None


def _bytes_for(shape: tuple[int, ...], type: TypeLike) -> int:
    return max(math.prod(shape), 1) * dtype(type).itemsize
