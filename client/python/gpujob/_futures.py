"""A job in flight: waiting for it, awaiting it, and callbacks."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from . import _core
from ._connection import Connection
from ._errors import Error

T = TypeVar("T")


@dataclass(frozen=True)
class Tallies:
    """What a job counted."""

    clamped: int  # values out of range, which the overflow mode gave a value
    flushed: int  # non-zero values that became zero
    left_out: int  # points outside the bins


class Future(_core.Future, Generic[T]):
    """A job in flight. It keeps its operands alive; leave them alone until it is done."""

    __slots__ = ()

    def result(self, timeout: float | None = None) -> T:
        """Waits, then returns the job's result or raises its error.

        After `timeout` seconds it raises TimedOutError, and the job carries on.
        """
        return self._result(timeout)  # type: ignore[no-any-return]

    def exception(self, timeout: float | None = None) -> Error | None:
        """Waits, then returns the job's error, or None if it succeeded."""
        return self._exception(timeout)

    @property
    def tallies(self) -> Tallies:
        """Waits like `result`, then gives what the job counted."""
        self.result()
        return Tallies(*self._tallies())

    def add_done_callback(self, callback: "Callable[[Future[T]], object]") -> None:
        """Calls `callback(future)` once the job is done: now, or later on another thread."""
        connection = self._keep_callback(functools.partial(callback, self))
        if connection is None:
            callback(self)
        elif not connection.caller:
            thread = threading.Thread(target=_run_callbacks, args=[connection], daemon=True)
            thread.start()
            connection.callback_threads.add(thread)

    def __await__(self) -> Generator[Any, None, T]:
        """Gives the result without blocking the event loop. Cancelling the task cancels the job."""
        import asyncio  # slow to import, and loaded already by whoever awaits

        if not self.done():
            loop, done = asyncio.get_running_loop(), asyncio.Event()

            def wake(_: object) -> None:
                with contextlib.suppress(RuntimeError):  # the loop has been closed
                    loop.call_soon_threadsafe(done.set)

            self.add_done_callback(wake)
            try:
                yield from done.wait().__await__()
            except asyncio.CancelledError:
                self.cancel()
                raise
        return self.result()


def _run_callbacks(connection: Connection) -> None:
    while callbacks := connection.take_callbacks():
        callbacks.reverse()
        while callbacks:
            try:
                callbacks.pop()()
            except BaseException as error:  # the others must still run
                sys.excepthook(type(error), error, error.__traceback__)
