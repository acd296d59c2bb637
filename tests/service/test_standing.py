"""What must go on working while a stream of small jobs keeps the kernel standing."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import gpujob
import pytest
from service.test_recovery import cause_fault, recover
from support.daemon import Daemon, wait_until

from daemon import faults

pytestmark = pytest.mark.gpu


@pytest.fixture
def faulty():
    with Daemon(program=faults.TEST_DAEMON, backend="cuda") as daemon:
        yield daemon


@contextlib.contextmanager
def stream_of_sums(daemon):
    """Each sum must be right, or fail for the device or the daemon."""
    ending = threading.Event()

    def call(client, ones):
        while not ending.is_set():
            with contextlib.suppress(gpujob.DeviceError, gpujob.DaemonError):
                assert client.reduce(ones, "sum") == 1000

    with daemon.connect() as client, ThreadPoolExecutor() as pool:
        calls = pool.submit(call, client, client.fill(client.create_named("ones", 1000, "f32"), 1))
        try:
            yield
        finally:
            ending.set()
        calls.result()


def await_standing(client):
    def standing_jobs():
        return client.status()["launches"]["standing_jobs_total"]

    enough = standing_jobs() + 100
    wait_until(lambda: standing_jobs() > enough, "jobs to reach the standing kernel")


def test_a_device_fault(faulty):
    with stream_of_sums(faulty), faulty.connect() as client:
        for _ in range(3):
            await_standing(client)
            assert cause_fault(client).cuda.code
            recover(client)
        await_standing(client)
    assert faulty.log.count("starting afresh") == 3


def test_a_stop(faulty):
    with stream_of_sums(faulty), faulty.connect() as client:
        await_standing(client)
        assert faulty.stop() == 0
        with pytest.raises(gpujob.DaemonError):
            client.status()


def test_calls_that_wait_for_every_kernel_to_end(faulty):
    """Loading a kernel and unpinning memory do."""
    with stream_of_sums(faulty), faulty.connect() as client:
        await_standing(client)
        pinned = client.status()["memory"]["pinned_bytes"]
        with faulty.connect() as other:
            assert other.reduce(other.fill(other.host_array(1 << 20, "i32"), 2), "max") == 2
        wait_until(lambda: client.status()["memory"]["pinned_bytes"] == pinned, "the unpinning")
