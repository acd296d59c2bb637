"""Puts a test daemon's jobs into a known state, so that no test depends on how long things take."""

import contextlib
import os
import uuid

import gpujob
import pytest
from support.daemon import wait_until

from daemon import faults

SMALL = 64  # i32 elements in a job that shares a launch
LARGE = 1 << 18  # and in one that is not small
ON_A_LANE = faults.taking(1)  # or a GPU would run a job of that size in a batch
UNTIL_CANCELLED = faults.taking(3_600_000)


def error_of(call, *arguments, **keywords):
    with pytest.raises(gpujob.Error) as raised:
        call(*arguments, **keywords)
    return raised.value


class Scene:
    """Clients and gates on one daemon. At the end it opens the gates and closes the clients."""

    def __init__(self, daemon):
        self.daemon = daemon
        self._clients = contextlib.ExitStack()
        self._gates = []
        self.observer = self.connect()

    def connect(self):
        return self._clients.enter_context(self.daemon.connect(timeout=30))

    def wire(self, ring=None, **options):
        """A client that speaks the protocol by itself; by default on the library's transport."""
        pytest.importorskip("zmq")
        from support.ring_client import RingClient
        from support.wire_client import WireClient

        if ring is None:
            ring = os.environ.get("GPUJOB_RING") == "always"
        kind = RingClient if ring else WireClient
        return self._clients.enter_context(kind(self.daemon.endpoint, **options))

    def named(self, count, type="i32"):
        return self.observer.create_named(uuid.uuid4().hex, count, type)

    def figure(self, section, name):
        return self.observer.status()[section].get(name, 0)

    def await_figure(self, section, name, value):
        wait_until(lambda: self.figure(section, name) == value, f"{section}.{name} to be {value}")

    @contextlib.contextmanager
    def adding(self, name, count=1):
        """Ends once the daemon has `count` more jobs "queued" or "running"."""
        before = self.figure("jobs", name)
        yield
        self.await_figure("jobs", name, before + count)

    def gate(self, client, array=None, state="running"):
        """A job that reads a large array, on a lane, until `open` cancels it."""
        array = client.device_array(LARGE, "i32") if array is None else array
        with self.adding(state):
            self._gates.append(client.submit.reduce(array, "sum", seed=UNTIL_CANCELLED))
        return self._gates[-1]

    def open(self, gate):
        gate.cancel()
        assert gate.exception().status == "cancelled"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self._clients:
            for gate in self._gates:
                gate.cancel()
            for gate in self._gates:
                gate.exception()
