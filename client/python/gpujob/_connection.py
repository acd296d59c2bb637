"""Connections, and what becomes of their jobs at a fork and at the end of a process."""

import atexit
import functools
import os
import sys
import threading
import weakref
from typing import Any

from . import _core


class Connection(_core.Connection):
    """Closes with its last reference, once its jobs are done."""

    def __init__(self, endpoint: str | None, timeout: float | None) -> None:
        super().__init__(os.fsencode(endpoint or ""), timeout)
        self.endpoint = endpoint
        self.spare_scratch: dict[int, list[Any]] = {}  # by size; see _cuda_tensors.py
        self.callback_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        _connections.add(self)


def default_endpoint() -> str | None:
    return os.environ.get("GPUJOB_ENDPOINT") or None


def open_connection(endpoint: str | None = None) -> Connection | None:
    """This process's one connection to an endpoint, if it has been made."""
    key = endpoint or default_endpoint()
    if (connection := _core.connections.get(key)) and connection.closed:
        _core.connections.pop(key, None)
        return None
    return connection


def shared_connection(endpoint: str | None = None) -> Connection:
    key = endpoint or default_endpoint()
    return open_connection(key) or _core.connections.setdefault(key, Connection(key, None))


def await_host_writes() -> None:
    """Comes before another library makes an array for a job: it may copy from any memory."""
    if (connection := _core.planning_for() or open_connection()) and not connection.closed:
        connection.await_host_writes()


def _at_exit() -> None:
    """Lets jobs that nobody waited for take effect, unless Ctrl-C ended the program."""
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for connection in list(_connections):
        if interrupted:
            connection.close()
        elif not connection.closed:
            connection.drain()
            for thread in list(connection.callback_threads):
                thread.join()


def is_daemonic() -> bool:
    """Whether this process's parent kills it rather than waits for it."""
    workers = sys.modules.get("multiprocessing")
    return bool(workers and workers.current_process().daemon)


def _become_worker(*, forked: bool) -> None:
    """OpenMP's threads do not survive a fork, and workers share the cores among themselves."""
    _core.become_worker(forked or "OMP_NUM_THREADS" not in os.environ)
    # multiprocessing's workers skip atexit. Each drops the finalizers that precede its start.
    if util := sys.modules.get("multiprocessing.util"):
        finalize = functools.partial(util.Finalize, None, exitpriority=0)
        finalize(_at_exit)
        util.register_after_fork(_at_exit, finalize)


def _in_forked_child() -> None:
    _core.after_fork(True)
    for connection in list(_connections):
        connection.disown()
        connection.spare_scratch.clear()
    _become_worker(forked=True)


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
_core.hooks["is_daemonic"] = is_daemonic
atexit.register(_at_exit)
os.register_at_fork(
    before=_core.before_fork,
    after_in_parent=functools.partial(_core.after_fork, False),
    after_in_child=_in_forked_child,
)
if (_workers := sys.modules.get("multiprocessing")) and (
    _workers.parent_process() or _workers.current_process().name != "MainProcess"
):
    _become_worker(forked=False)
