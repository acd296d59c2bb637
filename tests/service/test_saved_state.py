"""--state-dir: what a stop saves, what a start loads, and what is kept when neither can."""

import os
import signal
import subprocess

import gpujob
import numpy as np
import pytest
from service.manager import ManagedDaemon
from service.users import acting_as
from support.build import GPUJOBD
from support.daemon import Daemon

VERSION_OFFSET, HEADER_BYTES = 8, 600


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def saving(folder, pytestconfig):
    def start(*arguments, kind=Daemon, **options):
        backend = pytestconfig.getoption("backend")
        return kind("--state-dir", folder, *arguments, backend=backend, **options)

    return start


def create(daemon, name, values):
    values = np.asarray(values)
    with daemon.connect() as client:
        client.create_named(name, values.shape, values.dtype).write(values)


def read(daemon, name):
    with daemon.connect() as client:
        return client.open_named(name).read().tolist()


def listing(daemon):
    with daemon.connect() as client:
        return {each["name"]: each for each in client.status()["buffers"]}


def restart(daemon):
    assert daemon.stop() == 0
    daemon.start()


def file_of(folder, name):
    (file,) = folder.glob(f"*-{name}-*")
    return file


def test_a_stop_keeps_the_buffers_and_their_exact_totals(saving, folder):
    large = np.random.default_rng(0).integers(0, 255, 9 << 20, np.uint8)
    with saving() as daemon:
        create(daemon, "large", large)
        daemon.ctl("buffer", "create", "empty", "--type", "i8", "--count", "0")
        daemon.ctl("buffer", "create", "rounded", "--type", "f32", "--shape", "1,2", "--rounded")
        with daemon.connect() as client:
            totals = client.create_named("totals", 2, "f64", mode=0o640)
            client.atomic(totals, "add", [0, 0, 1, 1, 1], [1, 1e-30, 1e300, 1, 1e-300])
        before = listing(daemon)
        for _ in range(2):
            restart(daemon)
            assert listing(daemon) == before
        with daemon.connect() as client:
            assert np.array_equal(client.open_named("large").read(), large)
            totals = client.open_named("totals")
            client.atomic(totals, "add", [0, 1, 1], [-1, -1e300, -1])
            assert totals.read().tolist() == [1e-30, 1e-300]
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs other users")
def test_a_buffer_comes_back_as_its_owners(saving):
    def as_user(daemon, user, action):
        daemon.folder.chmod(0o711)
        daemon.endpoint.chmod(0o711)
        for socket in "control", "jobs":
            (daemon.endpoint / socket).chmod(0o666)
        with acting_as(user), daemon.connect() as client:
            return action(client)

    with saving() as daemon:
        as_user(daemon, 61001, lambda client: client.create_named("own", 1, "i8"))
        restart(daemon)
        assert as_user(daemon, 61001, lambda client: client.open_named("own").size) == 1
        with pytest.raises(gpujob.Error, match="no buffer"):
            as_user(daemon, 61002, lambda client: client.open_named("61001/own"))


def test_a_copy_that_may_be_out_of_date_comes_back_interrupted(saving):
    with saving() as daemon:
        create(daemon, "idle", [1])
        create(daemon, "busy", [2])
        restart(daemon)
        with daemon.connect() as client:
            client.atomic(client.open_named("busy"), "add", [0], 1)
        daemon.kill()
        daemon.start()
        restart(daemon)
        assert read(daemon, "idle") == [1]
        with pytest.raises(gpujob.Error, match="buffer accept"):
            read(daemon, "busy")
        daemon.ctl("buffer", "accept", "busy")
        restart(daemon)
        assert read(daemon, "busy") == [2]


def test_the_descriptor_store_wins(saving):
    with saving(kind=ManagedDaemon) as daemon:
        create(daemon, "count", [1])
        restart(daemon)
        with daemon.connect() as client:
            client.atomic(client.open_named("count"), "add", [0], 1)
        daemon.stop(signal.SIGKILL)
        daemon.start()
        assert read(daemon, "count") == [2]
        assert daemon.stop() == 0
        assert any(line.startswith("EXTEND_TIMEOUT_USEC=") for line in daemon.notifications)
        daemon.start()
        daemon.stop(signal.SIGKILL)
    with saving() as daemon:  # the last daemon had the buffer, where a mapping could write it
        assert listing(daemon)["count"]["interrupted"]


def test_a_client_that_outlives_a_stop_learns_what_ran(saving):
    wire = pytest.importorskip("support.wire_client")
    with saving() as daemon, wire.WireClient(daemon.endpoint) as peer:
        buffer = peer.request("create", name="count", type=wire.TYPES["i8"], shape=[1])["buffer"]
        index = wire.inline("u8", np.zeros(1, np.uint8))
        reply = peer.run("atomic", "add", wire.scalar("i8", 1), wire.part("i8", 1, buffer), index)
        restart(daemon)
        restart(daemon)
        with wire.WireClient(daemon.endpoint) as again:
            assert again.recall(peer.token) == {reply.id: 0}


def test_removing_a_buffer_deletes_its_copy(saving, folder):
    with saving() as daemon:
        create(daemon, "gone", [1])
        restart(daemon)
        daemon.ctl("buffer", "remove", "gone")
        assert not list(folder.glob("*.buffer"))


@pytest.mark.parametrize(
    "offset, reason",
    [
        (VERSION_OFFSET, "has format 9"),
        (100, "header is damaged"),
        (HEADER_BYTES + 3, "contents are damaged"),
        (None, "cut short"),
    ],
)
def test_a_file_that_cannot_be_loaded_is_kept_and_costs_no_other(saving, folder, offset, reason):
    with saving() as daemon:
        create(daemon, "bad", [1, 2])
        create(daemon, "good", [3])
        assert daemon.stop() == 0
        file = file_of(folder, "bad")
        whole = file.read_bytes()
        damaged = whole[:offset] + b"\x09" + whole[offset + 1 :] if offset else whole[:-1]
        file.write_bytes(damaged)
        daemon.start()
        assert reason in daemon.log and list(listing(daemon)) == ["good"]
        create(daemon, "bad", [4])
        assert daemon.stop() == 0
        assert file.read_bytes() == damaged

        file.write_bytes(whole)
        daemon.start()
        assert "a later buffer has its name" in daemon.log
        assert (read(daemon, "good"), read(daemon, "bad")) == ([3], [4])
        daemon.ctl("buffer", "remove", "bad")
        assert file.read_bytes() == whole


def test_a_buffer_for_which_there_is_no_memory_waits_for_a_later_start(saving):
    with saving() as daemon:
        create(daemon, "large", np.ones(1 << 20, np.uint8))
        create(daemon, "small", [1])
    with saving("--max-device-memory=4K") as daemon:
        assert "--max-device-memory" in daemon.log and list(listing(daemon)) == ["small"]
    with saving() as daemon:
        assert sum(read(daemon, "large")) == 1 << 20


def test_a_save_that_fails_keeps_the_last_copy_and_costs_no_other(saving, folder):
    with saving() as daemon:
        create(daemon, "first", [1])
        create(daemon, "second", [2])
        restart(daemon)
        with daemon.connect() as client:
            for name in "first", "second":
                client.fill(client.open_named(name), 7)
        file_of(folder, "first").with_suffix(".partial").symlink_to("/dev/full")
        assert daemon.stop() == 1
        assert "first is not saved" in daemon.log and "No space left" in daemon.log
        daemon.start()
        daemon.ctl("buffer", "accept", "first")
        assert (read(daemon, "first"), read(daemon, "second")) == ([1], [7])
        assert not list(folder.glob("*.partial"))


def test_a_folder_must_be_the_daemons_alone(saving, folder):
    def refusal():
        command = [GPUJOBD, "--backend", "cpu", "--state-dir", folder, "--", "true"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == 1
        return done.stderr

    with saving():
        assert "another gpujobd uses it" in refusal()
    folder.chmod(0o777)
    assert "mode 0700" in refusal()
