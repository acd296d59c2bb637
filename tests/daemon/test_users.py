"""Users have limits and turns of their own, and see nothing of each other."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from daemon.faults import HELD_BYTES, RELEASING_BYTES
from daemon.scene import LARGE, ON_A_LANE, error_of
from service.users import MAY_CONNECT, acting_as

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")

ALICE, BOB = 61001, 61002


@pytest.fixture
def start_shared(start):
    def starter(*options):
        scene = start("--group", MAY_CONNECT, *options)
        scene.daemon.folder.chmod(0o711)
        return scene

    return starter


def connect(scene, user):
    with acting_as(user):
        client = scene.connect()
        client.reduce(np.ones(1), "sum")
    return client


def test_a_user_at_a_limit_leaves_room_for_another(start_shared):
    scene = start_shared("--max-user-device-memory", "3M", "--max-user-connections", 2)
    first, second, bob = (connect(scene, user) for user in (ALICE, ALICE, BOB))
    held = first.device_array(2 << 20, "u8")
    assert "--max-user-device-memory" in str(error_of(second.device_array, held.size, "u8"))
    assert "--max-user-connections" in str(error_of(connect, scene, ALICE))
    assert bob.reduce(bob.device_array(held.size, "u8"), "sum") == 0
    connect(scene, BOB)


def test_a_user_gains_no_turns_by_opening_more_connections(start_shared):
    scene = start_shared()
    gates = [scene.gate(connect(scene, ALICE)) for _ in range(8)]
    for _ in range(6):
        scene.gate(connect(scene, ALICE), state="queued")
    bob = connect(scene, BOB)
    array = bob.device_array(LARGE, "i32")
    with scene.adding("queued"):
        total = bob.submit.reduce(array, "sum", seed=ON_A_LANE)
    scene.open(gates[0])
    scene.open(gates[1])
    assert total.result() == 0


def test_slow_requests_leave_threads_for_other_users(start_shared):
    scene = start_shared()
    crowds = [[connect(scene, user) for _ in range(33)] for user in (ALICE, BOB)]
    with ThreadPoolExecutor(66) as pool:
        arrays = []
        for crowd, under_way in zip(crowds, (16, 16 + 8), strict=True):
            arrays += [pool.submit(client.device_array, HELD_BYTES, "u8") for client in crowd]
            scene.await_figure("memory", "device_buffer_bytes", under_way * HELD_BYTES)
        scene.observer.device_array(RELEASING_BYTES, "u8")
        assert [array.result().size for array in arrays] == [HELD_BYTES] * 66


def test_status_shows_a_user_only_their_own_clients_and_buffers(start_shared):
    scene = start_shared()
    alice, bob = connect(scene, ALICE), connect(scene, BOB)
    alice.create_named("secret", 1, "u8")
    assert {client["uid"] for client in bob.status()["clients"]} == {BOB}
    assert bob.status()["buffers"] == []
    assert [buffer["name"] for buffer in alice.status()["buffers"]] == ["secret"]
    assert {client["uid"] for client in scene.observer.status()["clients"]} == {0, ALICE, BOB}
