"""What the daemon tells its service manager, and what it makes of the descriptors it gets back.

store-v1.tar.xz is the descriptor store of a killed daemon, in table format 1. It is never written
again, since upgrades must go on reading it. Its buffers are user 61001's, and open to all:

    plain     i16 [[1, 2, 3], [4, 5, 6]]
    cut       a fill was in flight
    listed    job 11 had added 1.5 to element 2 and was in the applied log, but still pending
    stamped   job 12 had journalled 7 for elements 1 and 3, and had written only the first
    unbegun   job 13 was pending, and its journal bore the stamp of job 10, which had added 1
"""

import os
import signal
import struct
import tarfile
from pathlib import Path

import gpujob
import numpy as np
import pytest
from service.control import RECALL, Control
from service.manager import ManagedDaemon
from service.users import acting_as
from support.daemon import wait_until

from daemon import faults

OWNER, TOKEN = 61001, bytes(range(16))
VERSION_OFFSET, BACKEND_OFFSET, FIRST_TOKEN_OFFSET = 8, 16, 400 + 4096 * 648 + 8


@pytest.fixture
def store():
    descriptors = {}
    with tarfile.open(Path(__file__).parent / "store-v1.tar.xz") as archive:
        for member in archive:
            descriptors[member.name] = os.memfd_create(member.name)
            os.write(descriptors[member.name], archive.extractfile(member).read())
    return descriptors


def values_of(daemon, name):
    with daemon.connect() as client:
        return client.open_named(f"{OWNER}/{name}").read().tolist()


def recall(daemon, token, user):
    """The ids of the jobs that took effect."""
    daemon.folder.chmod(0o711)
    daemon.endpoint.chmod(0o711)
    (daemon.endpoint / "control").chmod(0o666)
    with acting_as(user), Control(daemon) as control:
        control.hello()
        (memfd,) = control.ask(RECALL, token=token)["descriptors"]
    with open(memfd, "rb") as applied:
        return [job for job, _ in struct.iter_unpack("<QQ", applied.read())]


def test_a_version_1_store_is_taken_up(store):
    with ManagedDaemon(store=store) as daemon:
        assert values_of(daemon, "plain") == [[1, 2, 3], [4, 5, 6]]
        assert values_of(daemon, "listed") == [0, 0, 1.5, 0]
        assert values_of(daemon, "stamped") == [0, 7, 0, 7]
        assert values_of(daemon, "unbegun") == [1, 0, 0, 0]
        with pytest.raises(gpujob.Error, match="cut short"):
            values_of(daemon, "cut")
        with daemon.connect() as client:
            floats = [each for each in client.status()["buffers"] if each["type"][0] == "f"]
        assert floats and all(each["rounded"] for each in floats)
        daemon.catch_up()
        assert len(daemon.store) == 6  # the table and the buffers: the journals have gone


def test_an_applied_log_is_recalled_by_its_user_alone_even_after_more_crashes(store):
    with ManagedDaemon(store=store) as daemon:
        for _ in range(3):
            assert recall(daemon, TOKEN, OWNER) == [10, 11, 12]
            for token, user in ((TOKEN, OWNER + 1), (bytes(16), OWNER)):
                with pytest.raises(ConnectionError, match="no record"):
                    recall(daemon, token, user)
            daemon.kill()
            daemon.start()


@pytest.mark.parametrize(
    "offset, foreign, reason",
    [
        (VERSION_OFFSET, b"\3", "has format 3"),
        (0, b"x", "damaged"),
        (BACKEND_OFFSET, b"cuda\0", "another device"),
    ],
)
def test_a_store_that_cannot_be_used_is_kept_and_explained(store, offset, foreign, reason):
    own = os.pread(store["table"], len(foreign), offset)
    os.pwrite(store["table"], foreign, offset)
    with ManagedDaemon(store=store, serves=False) as daemon:
        with pytest.raises(gpujob.DaemonError, match=reason):
            daemon.connect()
        daemon.stop()
        assert "READY=1" not in daemon.notifications
        assert daemon.store.keys() == store.keys()

        os.pwrite(daemon.store["table"], own, offset)
        daemon.serves = True
        daemon.start()
        assert values_of(daemon, "stamped") == [0, 7, 0, 7]


def test_a_descriptor_that_was_lost_costs_only_its_buffer(store):
    os.close(store.pop("m1"))
    store["mffff"] = os.memfd_create("half made")
    with ManagedDaemon(store=store) as daemon:
        assert f"{OWNER}/plain is lost" in daemon.log
        assert values_of(daemon, "stamped") == [0, 7, 0, 7]
        daemon.catch_up()
        assert "mffff" not in daemon.store


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_hundreds_of_buffers_survive_a_restart_and_a_recovery(number):
    with ManagedDaemon(program=faults.TEST_DAEMON) as daemon, daemon.connect() as client:
        arrays = [client.create_named(f"b{index}", 1, "i32") for index in range(200)]
        for index, array in enumerate(arrays):
            client.fill(array, index)
        daemon.stop(number)
        daemon.start()
        client.submit.reduce(np.ones(1), "sum", seed=faults.STICKY_BEFORE).exception()
        wait_until(lambda: daemon.log.count("serving on") == 3, "the recovery")
        assert [array.read()[0] for array in arrays] == list(range(200))


def test_an_applied_log_that_has_wrapped_lists_its_last_jobs():
    with ManagedDaemon("--credit-jobs=4") as daemon, daemon.connect() as client:
        counts = client.create_named("counts", 1, "i64")
        for _ in range(50):
            client.atomic(counts, "add", [0], 1)
        token = os.pread(daemon.store["table"], 16, FIRST_TOKEN_OFFSET)
        daemon.kill()
        daemon.start()
        listed = recall(daemon, token, os.geteuid())
        assert len(listed) == 8 and listed == sorted(set(listed)) and listed[-1] >= 50


def test_an_applied_log_that_nobody_recalls_goes_after_a_day():
    def restart_after(hours):
        daemon.kill()
        place = FIRST_TOKEN_OFFSET + len(token)
        (lost_at,) = struct.unpack("<q", os.pread(daemon.store["table"], 8, place))
        os.pwrite(daemon.store["table"], struct.pack("<q", lost_at - 3600 * hours), place)
        daemon.start()
        daemon.connect().close()

    with ManagedDaemon() as daemon, Control(daemon) as control:
        token = control.hello()
        restart_after(0)
        restart_after(23)
        assert os.pread(daemon.store["table"], len(token), FIRST_TOKEN_OFFSET) == token
        restart_after(2)
        with pytest.raises(ConnectionError, match="no record"):
            recall(daemon, token, os.geteuid())


def test_only_a_connection_that_the_daemon_cut_off_is_recalled_at_once():
    with ManagedDaemon() as daemon, Control(daemon) as control:
        token = control.hello()
        with pytest.raises(ConnectionError, match="no record"):
            recall(daemon, token, os.geteuid())
        control.send(b"garbage")
        assert control.recv(4096)
        assert recall(daemon, token, os.geteuid()) == []


def test_a_stop_answers_the_jobs_in_hand():
    with ManagedDaemon(program=faults.TEST_DAEMON) as daemon, daemon.connect() as client:
        slow = client.submit.reduce(np.arange(4), "sum", seed=faults.taking(300))
        client.reduce(np.ones(1), "sum")
        assert daemon.stop() == 0
        assert slow.result() == 6
        assert "STOPPING=1" in daemon.notifications


def test_the_watchdog_is_fed_only_while_the_device_makes_progress():
    def stalls():
        return sum(line.startswith("STATUS=Stalled") for line in daemon.notifications)

    def feeds():
        return daemon.notifications.count("WATCHDOG=1")

    with ManagedDaemon(
        program=faults.TEST_DAEMON, environment={"WATCHDOG_USEC": "200000"}
    ) as daemon:
        wait_until(lambda: feeds() >= 3, "an idle daemon to feed the watchdog")
        client = daemon.connect()
        hung = client.submit.reduce(np.ones(1), "sum", seed=faults.HANG)
        wait_until(lambda: stalls() >= 3, "the stall to be seen")
        fed = feeds()
        wait_until(lambda: stalls() >= 6, "the stall to go on")
        assert feeds() == fed
        daemon.kill()
        assert hung.exception().status == "disconnected"
        client.close()
