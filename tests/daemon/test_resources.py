"""The daemon serves a thousand clients, and keeps nothing of them once they have gone."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from daemon.scene import LARGE, SMALL
from support.build import BUILD, GPUJOBD
from support.daemon import wait_until

# A sanitizer keeps freed memory, and makes each process many times larger.
SANITIZED = b"san_init" in GPUJOBD.read_bytes()
CLIENTS = 100 if SANITIZED else 1000
HOST_MEMORY_SLACK = 8 << 20  # thread stacks, and code that had not run before
DEVICE_MEMORY_SLACK = 8 << 20  # the driver's page tables; the figure is of the whole GPU


@contextlib.contextmanager
def crowd(scene, tally, clients, rounds):
    """Inside the block the clients are connected and wait; at its end they run."""
    command = [BUILD / "tests" / "crowd", str(clients), str(rounds), tally.name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=scene.daemon.environment, **pipes) as process:
        assert process.stdout.readline() == b"connected\n"
        yield
    assert process.returncode == 0


def process_field(path, name):
    lines = Path(path).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def holdings(scene):
    """What the daemon holds, read once it has closed the report's own descriptor."""
    memory = scene.observer.status()["memory"]
    scene.observer.reduce(np.ones(1), "sum")
    process = f"/proc/{scene.daemon.pid}"
    return memory | {
        "descriptors": len(os.listdir(f"{process}/fd")),
        "resident_bytes": 0 if SANITIZED else process_field(f"{process}/status", "VmRSS") << 10,
    }


def settled_holdings(scene):
    scene.await_figure("connections", "open", 1)
    scene.await_figure("memory", "open_buffers", 1)
    time.sleep(1.5)  # the daemon trims after a second without jobs
    return holdings(scene)


@pytest.fixture
def busy_before(start):
    """The product's daemon after a few clients, and the named buffer that crowds count in."""
    scene = start(program=GPUJOBD)
    tally = scene.named(CLIENTS, "i64")
    with crowd(scene, tally, 16, 8):
        pass
    scene.observer.fill(tally, 0)
    return scene, tally


def test_a_thousand_clients_at_once_take_no_device_memory(busy_before):
    scene, tally = busy_before
    before = settled_holdings(scene)["device_used_bytes"]
    with crowd(scene, tally, CLIENTS, 3):
        status = scene.observer.status()
        assert status["connections"]["open"] == len(status["clients"]) == CLIENTS + 1
        assert status["memory"]["device_used_bytes"] <= before + DEVICE_MEMORY_SLACK
    assert (tally.read() == 3).all()
    status = scene.observer.status()
    assert status["errors"] == {}
    assert status["jobs"]["received_total"] == status["jobs"]["answered_total"]


def test_a_thousand_killed_clients_leave_nothing_behind(busy_before):
    scene, tally = busy_before
    idle = settled_holdings(scene)
    with crowd(scene, tally, CLIENTS, 0):
        pass
    after = settled_holdings(scene)
    assert after.pop("resident_bytes") <= idle.pop("resident_bytes") + HOST_MEMORY_SLACK
    assert after.pop("device_used_bytes") <= idle.pop("device_used_bytes") + DEVICE_MEMORY_SLACK
    assert after == idle
    assert np.count_nonzero(tally.read()) >= CLIENTS // 10


@pytest.mark.usefixtures("transport")
def test_an_idle_daemon_sleeps(start):
    scene = start(program=GPUJOBD)
    for count in (SMALL, LARGE):
        scene.observer.reduce(scene.observer.device_array(count, "i32"), "sum", timeout=3600)
    loop = Path(f"/proc/{scene.daemon.pid}/task/{scene.daemon.pid}")

    def activity():
        ticks = Path(f"/proc/{scene.daemon.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        switches = [line for line in (loop / "status").read_text().splitlines() if "ctxt" in line]
        return ticks, switches

    def is_still():
        before = activity()
        time.sleep(0.5)
        return activity() == before

    wait_until(is_still, "half a second without a wake-up", timeout=10)


@pytest.mark.parametrize("count", [1, SMALL, LARGE])
def test_new_memory_never_shows_what_freed_memory_held(scene, count):
    first, second = scene.connect(), scene.observer
    for _ in range(3):
        named = scene.named(count)
        for array in (first.device_array(count, "i32"), first.host_array(count, "i32"), named):
            assert not np.asarray(array).any()
            first.fill(array, -1)
        second.remove_named(named.name)
        named.free()
        del array
        assert not second.device_array(count, "i32").read().any()


@pytest.mark.parametrize("count", [SMALL, LARGE // 4])
def test_an_inline_output_never_shows_an_earlier_jobs_data(scene, count):
    pytest.importorskip("zmq")
    from support.wire_client import blank, scalar

    peer = scene.wire()
    peer.run("fill", None, scalar("u32", 2**32 - 1), blank("u32", count))
    output = peer.run("fill", None, scalar("u32", 1), blank("u32", count), stride=2).output
    assert output == np.tile(np.uint32([1, 0]), count // 2).tobytes()
