"""Named buffers: their life, their names, and who may use them."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import gpujob
import numpy as np
import pytest
from service.control import CREATE, Control
from service.users import MAY_CONNECT, acting_as
from support.daemon import Daemon, wait_until

ALICE, BOB, EVE, TEAM = 61001, 61002, 61003, 61010


def failure_of(call, *arguments, **keywords):
    with pytest.raises(gpujob.Error) as raised:
        call(*arguments, **keywords)
    return raised.value


def names_seen_by(client):
    return {buffer["name"] for buffer in client.status()["buffers"]}


def test_a_buffer_outlives_its_creator(daemon, client):
    with daemon.connect() as creator:
        creator.create_named("heirloom", (2, 3), "i16").write(np.full((2, 3), 7, np.int16))
    heirloom = client.open_named("heirloom").read()
    assert heirloom.dtype == np.int16 and heirloom.tolist() == [[7] * 3] * 2
    assert failure_of(client.create_named, "heirloom", 1, "u8").status == "exists"
    client.remove_named("heirloom")
    assert failure_of(client.open_named, "heirloom").status == "not_found"


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 32])
def test_odd_shapes_are_kept(client, shape):
    client.create_named("odd", shape, "f32")
    assert client.open_named("odd").read().shape == shape
    client.remove_named("odd")


@pytest.mark.parametrize("name", ["a b", "a/b", "0/a", "-a", "..", "a:b", "a\n", "é", "x" * 201])
def test_unsafe_names_are_refused(client, name):
    assert failure_of(client.create_named, name, 1, "u8").status == "invalid"


@pytest.mark.parametrize("mode", [0o400, 0o060, 0o620, 0o602, 0o4600])
def test_senseless_modes_are_refused(client, mode):
    assert "mode" in str(failure_of(client.create_named, "odd", 1, "u8", mode=mode))


@pytest.mark.parametrize(
    "type, shape, cause",
    [(1, [2**61], "too large"), (1, [2**32, 0, 2**32], "too large"), (2**32 + 1, [], "known type")],
)
def test_impossible_contents_are_refused(daemon, type, shape, cause):
    with Control(daemon) as control:
        control.hello()
        with pytest.raises(ConnectionError, match=cause):
            control.ask(CREATE, name="odd", type=type, shape=shape)


def test_a_removed_buffer_serves_its_handles_and_frees_its_name(client):
    old = client.create_named("reused", 4, "i64")
    pending = [client.submit.atomic(old, "add", [0], 1) for _ in range(200)]
    client.remove_named("reused")
    new = client.create_named("reused", 4, "i64")
    client.atomic(old, "add", [1], 5)
    assert not any(future.exception() for future in pending)
    assert (old.read().tolist(), new.read().tolist()) == ([200, 5, 0, 0], [0] * 4)
    client.remove_named("reused")


@pytest.mark.parametrize("count", [10, 1 << 20])
def test_a_write_that_fails_on_its_data_changes_nothing(client, count):
    target = client.create_named("checked", count, "i16")
    too_large, indices = np.arange(count) % 100, np.arange(count)
    too_large[-1], indices[-1] = 1 << 15, count
    failures = [
        failure_of(client.convert, too_large, out=target),
        failure_of(client.atomic, target, "add", indices, 1),
        failure_of(client.atomic, target, "add", indices, 1, fetch=True),
        failure_of(client.atomic, target, "add", indices, 1, relaxed=True),
    ]
    assert [failure.status for failure in failures] == ["does_not_fit"] + ["bad_index"] * 3
    assert not target.read().any()
    client.remove_named("checked")


def test_one_of_many_racing_creators_wins(daemon, client):
    def create(_):
        with daemon.connect() as racer:
            try:
                racer.create_named("prize", 1, "u8")
            except gpujob.Error as error:
                return error.status
            return "ok"

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(create, range(8))) == ["exists"] * 7 + ["ok"]
    client.remove_named("prize")


def test_removal_gives_back_descriptors_and_quota():
    with Daemon("--max-device-memory", "8M") as daemon, daemon.connect() as client:
        client.reduce(np.ones(1), "sum")
        idle = len(os.listdir(f"/proc/{daemon.pid}/fd"))
        for _ in range(3):
            big = client.create_named("big", 6 << 20, "u8")
            client.atomic(big, "add", [0], 1)
            refusal = failure_of(client.create_named, "second", 6 << 20, "u8")
            assert refusal.status == "limit" and "device-memory" in str(refusal)
            client.remove_named("big")
            big.free()
            wait_until(lambda: len(os.listdir(f"/proc/{daemon.pid}/fd")) <= idle, "the release")


@pytest.fixture
def users():
    """Clients of Alice and Bob, who share a group, and of Eve, on one daemon."""
    with Daemon("--group", MAY_CONNECT) as daemon, contextlib.ExitStack() as clients:
        daemon.folder.chmod(0o711)

        def connect(user, *groups):
            with acting_as(user, [MAY_CONNECT, *groups]):
                return clients.enter_context(daemon.connect())

        yield connect(ALICE, TEAM), connect(BOB, TEAM), connect(EVE)


def test_only_the_group_may_connect():
    with Daemon("--group", MAY_CONNECT) as daemon:
        daemon.folder.chmod(0o711)
        with acting_as(EVE, []):
            assert "denied" in str(failure_of(daemon.connect)).lower()


def test_a_private_buffer_looks_like_none_to_another_user(users):
    alice, bob, _ = users

    def attempts():
        calls = (bob.open_named, bob.accept_named, bob.remove_named)
        names = ("secret", f"{ALICE}/secret")
        return [str(failure_of(call, name)) for call in calls for name in names]

    before = attempts()
    alice.create_named("secret", 1, "i32", group=TEAM).write(np.int32([42]))
    assert attempts() == before
    assert not names_seen_by(bob)
    assert bob.create_named("secret", 1, "i32").read() == 0
    bob.remove_named("secret")
    assert alice.open_named("secret").read() == 42


def test_a_group_shares_a_buffer_under_its_owners_name(users):
    alice, bob, eve = users
    ours = alice.create_named("ours", 2, "i64", mode=0o660, group=TEAM)
    bob.atomic(bob.open_named(f"{ALICE}/ours"), "add", [1], 3)
    assert ours.read().tolist() == [0, 3]
    assert [names_seen_by(user) for user in users] == [{"ours"}, {f"{ALICE}/ours"}, set()]
    assert failure_of(bob.remove_named, f"{ALICE}/ours").status == "denied"
    assert failure_of(eve.open_named, f"{ALICE}/ours").status == "not_found"


def test_a_bare_name_never_reaches_another_users_buffer(users):
    alice, _, eve = users
    eve.create_named("results", 1, "f64", mode=0o666)
    assert f"did you mean '{EVE}/results'" in str(failure_of(alice.open_named, "results"))


def test_a_reader_cannot_write(users):
    alice, bob, _ = users
    alice.create_named("notice", 2, "i32", mode=0o640, group=TEAM).write(np.int32([1, 2]))
    notice, own = bob.open_named(f"{ALICE}/notice"), bob.device_array(2, "i32")
    attempts = [
        lambda: bob.fill(notice, 0),
        lambda: bob.atomic(notice, "add", [0], 1),
        lambda: bob.atomic(own, "add", [0, 1], 1, fetch=notice),
        lambda: bob.accept_named(f"{ALICE}/notice"),
        lambda: np.from_dlpack(notice),
    ]
    assert [failure_of(attempt).status for attempt in attempts] == ["denied"] * len(attempts)
    assert notice.read().tolist() == [1, 2]


def test_a_buffer_cannot_be_given_to_a_foreign_group(users):
    _, _, eve = users
    assert failure_of(eve.create_named, "gift", 1, "u8", group=TEAM).status == "denied"


def test_a_job_that_cannot_have_room_for_exact_totals_changes_nothing():
    with Daemon("--max-user-device-memory=1M") as daemon, daemon.connect() as client:
        totals = client.create_named("totals", 1 << 16, "f64")
        client.atomic(totals, "add", [0], 1)
        with pytest.raises(gpujob.Error, match="--rounded.*--max-user-device-memory") as refusal:
            client.atomic(totals, "add", [0, 1], 1e-30)
        assert (refusal.value.status, refusal.value.effect) == ("limit", "did not run")
        assert totals[:2].read().tolist() == [1, 0]
        client.atomic(totals, "add", [0], 1)
        assert totals[:2].read().tolist() == [2, 0]
