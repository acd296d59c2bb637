"""No client keeps another waiting, and a job's deadline or cancel is answered while others run."""

import numpy as np
import pytest
from daemon.scene import LARGE, ON_A_LANE, SMALL, UNTIL_CANCELLED, error_of

pytestmark = pytest.mark.usefixtures("transport")

HUGE = 9 << 20  # i32 elements in host memory


def check_served(client):
    for count in (SMALL, LARGE):
        assert client.reduce(client.to_device(np.ones(count, np.int32)), "sum") == count


def test_one_client_cannot_take_every_lane(scene):
    greedy = scene.connect()
    for state in ["running"] * 2 + ["queued"] * 10:
        scene.gate(greedy, state=state)
    check_served(scene.connect())


def test_huge_jobs_cannot_take_every_lane(scene):
    for state in ["running"] * 2 + ["queued"] * 3:
        client = scene.connect()
        array = client.host_array(HUGE, "i32")
        scene.gate(client, array, state)
        scene.gate(client, array, state)
    check_served(scene.connect())


def test_a_lane_goes_to_the_client_that_has_waited_longest(scene):
    holders = [scene.connect() for _ in range(4)]
    gates = [scene.gate(client) for client in holders * 2]
    for _ in range(5):
        scene.gate(holders[0], state="queued")
    patient = scene.connect()
    array = patient.device_array(LARGE, "i32")
    with scene.adding("queued"):
        total = patient.submit.reduce(array, "sum", seed=ON_A_LANE)
    assert scene.observer.reduce(np.ones(SMALL), "sum") == SMALL
    scene.open(gates[0])
    scene.open(gates[4])
    assert total.result() == 0


def test_a_deadline_passes_while_the_job_waits(scene):
    client = scene.connect()
    array = client.device_array(LARGE, "i32")
    gate = scene.gate(client, array)
    late = client.submit.fill(array[:1], 1, timeout=0.02)
    patient = client.submit.fill(array[1:2], 2, timeout=3600)
    assert (late.exception().status, late.exception().effect) == ("timed_out", "did not run")
    assert not patient.done()
    scene.open(gate)
    patient.result()
    assert array[:2].read().tolist() == [0, 2]


def test_deadlines_pass_in_their_own_order(scene):
    client = scene.connect()
    array = client.device_array(LARGE, "i32")
    gate = scene.gate(client, array)
    soon = np.random.default_rng(2).random(300) < 0.5
    futures = [
        client.submit.fill(
            array[at], 1, timeout=0.03 * (at * 7 % 11) / 11 + 0.001 if brief else at + 99
        )
        for at, brief in enumerate(soon)
    ]
    assert {futures[at].exception().status for at in np.flatnonzero(soon)} == {"timed_out"}
    scene.open(gate)
    np.testing.assert_array_equal(array[:300].read(), ~soon)


def test_a_deadline_passes_while_the_job_runs(scene):
    client = scene.connect()
    array = client.device_array(LARGE, "i32")
    failure = error_of(client.fill, array, 1, seed=UNTIL_CANCELLED, timeout=0.05)
    assert (failure.status, failure.stage, failure.effect) == (
        "timed_out",
        "execute",
        "may have run",
    )


@pytest.mark.parametrize("status", ["timed_out", "cancelled"])
def test_an_atomic_job_on_a_named_buffer_can_stop_before_it_writes(scene, status):
    client, array = scene.connect(), scene.named(SMALL)
    index = client.device_array(LARGE, "i32")
    timeout = 0.05 if status == "timed_out" else None
    started = scene.figure("launches", "alone_total")
    future = client.submit.atomic(array, "add", index, 1, seed=UNTIL_CANCELLED, timeout=timeout)
    scene.await_figure("launches", "alone_total", started + 1)
    if status == "cancelled":
        future.cancel()
    assert (future.exception().status, future.exception().effect) == (status, "did not run")
    assert not array.read().any()


def test_a_cancel_takes_only_its_own_job(scene):
    client = scene.connect()
    array = client.device_array(LARGE, "i32")
    gate = scene.gate(client, array)
    futures = [client.submit.fill(array[at], 1) for at in range(5)]
    for at in (4, 0, 2):
        futures[at].cancel()
        failure = futures[at].exception()
        assert (failure.status, failure.effect) == ("cancelled", "did not run")
    scene.open(gate)
    assert array[:5].read().tolist() == [0, 1, 0, 1, 0]
