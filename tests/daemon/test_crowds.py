"""Small adds that crowd one named target run together, and act as if each ran by itself."""

import contextlib
import math

import numpy as np
import pytest
from support.daemon import Daemon, wait_until

from daemon import faults


@pytest.fixture(scope="module")
def daemon(pytestconfig):
    with Daemon(program=faults.TEST_DAEMON, backend=pytestconfig.getoption("backend")) as own:
        yield own


class Crowding:
    """Clients of one named buffer, whose jobs queue up while a slow one holds it."""

    def __init__(self, daemon, stack, shape, type):
        self.owner = stack.enter_context(daemon.connect())
        self.target = self.owner.create_named("crowded", shape, type)
        stack.callback(self.owner.remove_named, "crowded")
        self.clients = [stack.enter_context(daemon.connect()) for _ in range(3)]
        self.views = [client.open_named("crowded") for client in self.clients]
        self.owner.atomic(self.target, "add", [0], 0)  # which makes the journal

    def counts(self):
        return self.owner.status()["launches"]

    def start(self, jobs):
        """Each job is (client, submit), for submit(submitter, target). Returns the futures."""
        before = self.counts()
        filler = self.owner.device_array(1 << 20, "i32")
        holder = self.owner.submit.atomic(self.target, "add", filler, 0, seed=faults.taking(250))
        wait_until(lambda: holder.done() or self.counts()["alone_total"] > before["alone_total"])
        futures = [submit(self.clients[at].submit, self.views[at]) for at, submit in jobs]
        for client in self.clients:
            client.status()  # which sends them
        holder.exception()
        return futures

    def run(self, jobs):
        before = self.counts()["crowded_jobs_total"]
        futures = self.start(jobs)
        statuses(futures)
        self.crowded = self.counts()["crowded_jobs_total"] - before
        return futures


@pytest.fixture
def crowding(daemon):
    with contextlib.ExitStack() as stack:
        yield lambda shape, type: Crowding(daemon, stack, shape, type)


def add(index, values):
    return lambda submit, target: submit.atomic(target, "add", index, values)


def statuses(futures):
    return [(error := future.exception()) and error.status for future in futures]


@pytest.mark.parametrize("jobs", [9, 300])
def test_adds_of_all_clients_go_together(crowding, jobs):
    random, crowd = np.random.default_rng(1), crowding(20, "f64")
    crowd.owner.atomic(crowd.target, "add", [0, 0], [1, 1e-30])  # which takes room for totals
    index, values = random.integers(0, 20, (jobs, 64)), random.normal(size=(jobs, 64))
    futures = crowd.run((job % 3, add(index[job], values[job])) for job in range(jobs))
    assert not any(statuses(futures)) and crowd.crowded > jobs / 2
    expected = [math.fsum([*values[index == at], *[1, 1e-30] * (at == 0)]) for at in range(20)]
    assert crowd.target.read().tolist() == expected


def test_each_member_has_its_own_tallies(crowding):
    crowd = crowding(4, "u32")

    def binning(outside):
        points = np.array([0.5] + [9.0] * outside)
        return lambda submit, target: submit.bin(target, points, (0, 4))

    futures = crowd.run((job % 3, binning(job)) for job in range(12))
    assert [future.tallies.left_out for future in futures] == list(range(12))
    assert crowd.crowded > 6 and crowd.target.read().tolist() == [12, 0, 0, 0]


def test_a_member_fails_by_itself_and_fails_only_its_own_client(crowding):
    crowd, good, bad = crowding(2, "i64"), add([0], 1), add([1, 2], 1)
    futures = crowd.run([(0, good), (0, good), (0, bad), (0, good), *[(1, good)] * 4])
    assert statuses(futures) == [None, None, "bad_index", "input_failed", *[None] * 4]
    assert crowd.crowded and crowd.target.read().tolist() == [6, 0]


@pytest.mark.parametrize(
    "type, start, values",
    [
        ("f16", 0, [60000, 60000, -60000]),
        ("f16", 64992, [320, 320, -320]),
        ("i8", 120, [5, 5, -5]),
        ("u8", 1, [-1, -1, 5]),
    ],
)
def test_a_total_that_is_out_of_range_on_its_way_fails_its_job(crowding, type, start, values):
    crowd = crowding(1, type)
    crowd.owner.fill(crowd.target, start)
    futures = crowd.run((0, add([0], value)) for value in values)
    assert statuses(futures) == [None, "does_not_fit", "input_failed"]
    assert crowd.target.read()[0] == start + values[0]


@pytest.mark.parametrize("hidden, values", [(0, [1e-9, 1.0, 1.0]), (1e-9, [1.0, -1.0, 1.0])])
def test_a_total_that_is_flushed_on_its_way_is_counted(crowding, hidden, values):
    crowd = crowding(2, "f16")
    crowd.owner.atomic(crowd.target, "add", [0, 1], [hidden, 0.1])
    jobs = [(0, add([0], np.float16(value) if hidden else np.array([value]))) for value in values]
    futures = crowd.run(jobs)
    assert [future.tallies.flushed for future in futures] == ([0, 1, 0] if hidden else [1, 0, 0])


def test_a_reader_sees_its_clients_adds_and_none_of_its_later_ones(crowding):
    crowd, one = crowding(1, "i64"), add([0], 1)
    jobs = [one] * 5 + [lambda submit, target: submit.reduce(target, "sum")] + [one] * 5
    futures = crowd.run((0, job) for job in jobs)
    assert futures[5].result() == 5 and crowd.crowded == 10


@pytest.mark.parametrize("fault", [faults.STICKY_BEFORE, faults.STICKY_MIDWAY, faults.STICKY_AFTER])
@pytest.mark.parametrize("updates", [1, 200])
def test_members_are_counted_once_through_a_fault(pytestconfig, fault, updates):
    def faulty(submit, target):
        return submit.atomic(target, "add", [0] * updates, 0.1, seed=fault)

    backend = pytestconfig.getoption("backend")
    with (
        Daemon(program=faults.TEST_DAEMON, backend=backend) as own,
        contextlib.ExitStack() as stack,
    ):
        crowd = Crowding(own, stack, 2, "f64")
        crowd.owner.atomic(crowd.target, "add", [0, 0], [1, 1e-30])
        futures = crowd.start((job % 3, faulty) for job in range(12))
        errors = [error for future in futures if (error := future.exception())]
        assert all(error.effect == "did not run" for error in errors)
        ran = len(futures) - len(errors)
        assert ran == 0 if fault == faults.STICKY_BEFORE else ran > 1
        assert crowd.target.read()[0] == math.fsum([1, 1e-30, *[0.1] * (ran * updates)])
