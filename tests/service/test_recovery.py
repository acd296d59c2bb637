"""Sticky device faults. On the cuda backend each is a kernel that really traps."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import gpujob
import numpy as np
import pytest
from service.workers import Workers
from support.build import python_environment
from support.daemon import PATIENCE, Daemon, wait_until

from daemon import faults


@pytest.fixture
def faulty(backend):
    with Daemon(program=faults.TEST_DAEMON, backend=backend) as daemon:
        yield daemon


def cause_fault(client, target=None, fault=faults.STICKY_BEFORE):
    with pytest.raises(gpujob.DeviceError) as raised:
        client.fill(client.device_array(1, "i32") if target is None else target, 1, seed=fault)
    return raised.value


def works(client):
    try:
        return client.reduce(np.arange(4), "sum") == 6
    except (gpujob.DaemonError, gpujob.DeviceError):
        return False


def recover(client):
    """Waits for service, and does enough work that the next fault is not one of a streak."""
    wait_until(lambda: works(client), "the daemon to recover")
    assert all(works(client) for _ in range(8))


def test_twenty_faults_under_load_lose_nothing(faulty, backend, monkeypatch):
    monkeypatch.setenv("GPUJOB_RING", "always")  # so that the count of descriptors is steady
    outages, descriptors = [], []
    with Workers(faulty, 8) as workers, faulty.connect() as client:
        for number in range(20):
            workers.wait_for_progress()
            descriptors.append(len(os.listdir(f"/proc/{faulty.pid}/fd")))
            start = time.monotonic()
            error = cause_fault(
                client, fault=(faults.STICKY_BEFORE, faults.STICKY_AFTER)[number % 2]
            )
            wait_until(lambda: works(client), "the daemon to recover")
            outages.append(time.monotonic() - start)
            assert (error.stage, error.effect) == ("execute", "may have run")
            assert error.cuda.code and error.cuda.name and error.cuda.text
            assert client.device.backend == backend
        workers.finish_and_audit()
    print(f"{error}\nback in {min(outages):.3f} to {max(outages):.3f} s, on {backend}")
    assert faulty.log.count("starting afresh") == 20
    assert "faults in a row" not in faulty.log
    assert min(descriptors[10:]) <= max(descriptors[:5])
    assert Path(f"/proc/{faulty.pid}/comm").read_text() == f"{faults.TEST_DAEMON.name}\n"


@pytest.mark.parametrize("count", [100, 20_000, 1 << 19], ids=["small", "medium", "large"])
@pytest.mark.parametrize(
    "fault, ran",
    [(faults.STICKY_BEFORE, False), (faults.STICKY_MIDWAY, None), (faults.STICKY_AFTER, True)],
    ids=["before", "midway", "after"],
)
@pytest.mark.usefixtures("transport")
def test_an_atomic_job_is_wholly_in_or_out_and_its_client_learns_which(faulty, count, fault, ran):
    with faulty.connect() as client:
        bins = client.create_named("bins", count + 3, "f64")
        client.fill(bins, 10)
        points = client.to_device(np.append(np.arange(count) + 0.5, [-1, -2]))
        job = client.submit.bin(bins[3:], points, [(0, count)], 0.25, seed=fault)
        error = job.exception()
        recover(client)
        assert bins.read().tolist() == [10] * 3 + [10 if error else 10.25] * count
        assert error.effect == "did not run" if error else job.tallies.left_out == 2
        assert ran in (None, not error)


def test_an_add_of_rows_that_is_cut_short_is_finished_from_its_journal(faulty):
    """It is too large for a medium job, so on the GPU its journal lists rows."""
    index, values = np.arange(900) * 7 % 500, np.arange(900.0 * 601).reshape(900, 601)
    expected = np.zeros((600, 601))
    np.add.at(expected, index, values)
    with faulty.connect() as client:
        table = client.create_named("table", expected.shape, "f64")
        updates = client.to_device(index), client.to_device(values)
        job = client.submit.atomic(table, "add", *updates, rows=True, seed=faults.STICKY_MIDWAY)
        assert job.exception() is None
        recover(client)
        assert (table.read() == expected).all()


@pytest.mark.usefixtures("transport")
def test_another_write_cut_short_marks_the_buffer_until_overwritten_or_accepted(faulty):
    def interrupt():
        cause_fault(client, array, faults.STICKY_MIDWAY)
        recover(client)

    def reading_fails():
        with pytest.raises(gpujob.Error, match="buffer accept") as raised:
            array[:1].read()
        return raised.value.status == "buffer_interrupted"

    with faulty.connect() as client:
        array, bystander = (client.create_named(name, 100, "i32") for name in ("cut", "whole"))
        interrupt()
        assert reading_fails() and not bystander.read().any()
        client.fill(array[1:], 2)
        client.fill(array, 2, stride=2)
        cause_fault(client)
        recover(client)
        assert reading_fails()
        client.fill(array, 3)
        assert (array.read() == 3).all()

        interrupt()
        client.accept_named("cut")
        assert set(array.read().tolist()) <= {1, 3}


@pytest.mark.usefixtures("transport")
def test_host_buffers_come_back_and_device_buffers_say_that_they_are_lost(faulty):
    with faulty.connect() as client:
        host, device = client.host_array(1000, "i32"), client.device_array(4, "i32")
        cause_fault(client)
        recover(client)
        client.fill(host, 5)
        assert (host == 5).all()
        with pytest.raises(gpujob.Error) as raised:
            device.read()
        assert raised.value.status == "buffer_lost"


def fault_in_a_row(daemon, count):
    for number in range(1, count + 1):
        with daemon.connect() as client:
            cause_fault(client)
        wait_until(lambda: daemon.log.count("starting afresh") == number, "the restart")  # noqa: B023


def test_faults_in_a_row_back_off_with_the_reason_and_keep_the_buffers(faulty):
    def refusal():
        try:
            faulty.connect().close()
        except gpujob.DaemonError as error:
            return error

    with faulty.connect() as client:
        client.create_named("kept", 3, "i8").write(np.int8([1, 2, 3]))
    fault_in_a_row(faulty, 3)
    error = refusal()
    assert error.status == "recovering"
    assert re.search(r"after 3 faults in a row; the last: .+", str(error))
    wait_until(lambda: not refusal(), "the end of the wait")
    with faulty.connect() as client:
        assert client.open_named("kept").read().tolist() == [1, 2, 3]


def test_a_stop_while_backing_off_names_the_dropped_buffers(faulty):
    faulty.ctl("buffer", "create", "doomed", "--type", "u8", "--count", 1)
    fault_in_a_row(faulty, 3)
    assert faulty.stop() == 0
    assert "/doomed is dropped" in faulty.log
    assert not list(faulty.endpoint.iterdir())


def test_a_commands_daemon_recovers_and_runs_the_command_once(backend):
    script = f"""if True:
        import gpujob
        client = gpujob.Client()
        counts = client.create_named("counts", 2, "i64")
        client.atomic(counts, "add", [1], 7, seed={faults.STICKY_AFTER})
        print(counts.read())
    """
    command = [faults.TEST_DAEMON, "--backend", backend, "--", sys.executable, "-c", script]
    done = subprocess.run(
        command, env=python_environment(), capture_output=True, text=True, timeout=PATIENCE
    )
    assert (done.returncode, done.stdout) == (0, "[0 7]\n"), done.stderr
    assert done.stderr.count("starting afresh") == 1
