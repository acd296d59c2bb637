"""A job that reads a failed job's output fails too, unless its client already knew."""

# ruff: noqa: E402

import gpujob
import numpy as np
import pytest

pytest.importorskip("zmq")

from daemon.scene import LARGE, UNTIL_CANCELLED
from support.wire_client import CANCEL, FREE, KNOWN_FAILED, blank, inline, part, scalar

pytestmark = pytest.mark.usefixtures("transport")


class Jobs:
    """Jobs on slices of one buffer of i32."""

    def __init__(self, peer, buffer=None):
        self.peer, self.buffer = peer, buffer or peer.allocate(4 * LARGE)

    def at(self, begin, end):
        return part("i32", end - begin, self.buffer, begin)

    def fill(self, begin, end, value=1):
        return self.peer.job("fill", None, scalar("i64", value), self.at(begin, end))

    def failing_fill(self, begin, end):
        return self.fill(begin, end, 1 << 40)

    def read(self, begin, end, **options):
        return self.peer.job("reduce", "sum", self.at(begin, end), blank("i64", 1), **options)

    def copy(self, source, target):
        return self.peer.job("convert", None, self.at(*source), self.at(*target))

    def add(self, index):
        indices = inline("i32", np.int32([index]))
        return self.peer.job("atomic", "add", scalar("i32", 1), self.at(0, 4), indices)

    def statuses(self, *entries):
        """Sends jobs and notes, and gives each job's status."""
        self.peer.send(*entries)
        replies = [self.peer.reply_to(entry) for entry in entries if len(entry) > 2]
        return [reply.failure.status if reply.failure else "ok" for reply in replies]


def known(job):
    return [KNOWN_FAILED, job[1]]


@pytest.fixture
def jobs(scene):
    return Jobs(scene.wire())


def test_only_readers_of_the_failed_range_fail(jobs):
    reads = [jobs.read(*each) for each in [(0, 10), (9, 11), (19, 21), (20, 30), (15, 15)]]
    statuses = jobs.statuses(jobs.failing_fill(10, 20), *reads)
    assert statuses == ["does_not_fit", "ok", "input_failed", "input_failed", "ok", "ok"]


def test_a_failure_spreads_to_what_is_computed_from_it(jobs):
    first, second = jobs.failing_fill(0, 4), jobs.copy((0, 4), (4, 8))
    assert jobs.statuses(first, second, jobs.read(4, 8))[1:] == ["input_failed"] * 2
    assert jobs.statuses(known(first), jobs.read(0, 4), jobs.read(4, 8)) == ["ok", "input_failed"]
    assert jobs.statuses(known(second), jobs.read(0, 8)) == ["ok"]


def test_what_is_overwritten_can_be_read(jobs):
    reads = [jobs.read(*each) for each in [(4, 6), (3, 5), (5, 7)]]
    statuses = jobs.statuses(jobs.failing_fill(0, 10), jobs.fill(4, 6), *reads)
    assert statuses[1:] == ["ok", "ok", "input_failed", "input_failed"]


def test_a_job_that_is_refused_outright_counts_as_failed(jobs):
    refused = jobs.fill(LARGE - 1, LARGE + 1)
    assert jobs.statuses(refused, jobs.read(LARGE - 1, LARGE)) == ["invalid", "input_failed"]


def test_a_failure_holds_only_for_jobs_sent_after_it_and_before_the_note(jobs):
    gate = jobs.read(0, LARGE, seed=UNTIL_CANCELLED)
    queued = [jobs.fill(9, 10), jobs.read(0, 4), jobs.fill(0, 4), jobs.read(0, 4)]
    cancelled, informed = queued[2], jobs.read(0, 4)
    jobs.peer.send(gate, *queued, [CANCEL, cancelled[1]])
    assert jobs.peer.reply_to(cancelled).failure.status == "cancelled"
    jobs.peer.send(known(cancelled), informed, [CANCEL, gate[1]])
    failures = [jobs.peer.reply_to(job).failure for job in (queued[1], queued[3], informed)]
    assert [failure and failure.status for failure in failures] == [None, "input_failed", None]


def test_one_failure_does_not_run_on_through_a_stream_of_atomic_jobs(jobs):
    bad, next_in_flight = jobs.add(99), jobs.add(0)
    assert jobs.statuses(bad, next_in_flight) == ["bad_index", "input_failed"]
    assert jobs.statuses(known(bad), jobs.add(0), jobs.read(0, 4)) == ["ok", "input_failed"]


def test_other_clients_of_a_named_buffer_are_not_affected(scene):
    array = scene.named(4)
    first, second = (
        Jobs(peer, peer.request("open", name=array.name)["buffer"])
        for peer in (scene.wire(), scene.wire())
    )
    assert first.statuses(first.add(99), first.read(0, 4)) == ["bad_index", "input_failed"]
    assert second.statuses(second.add(1), second.read(0, 4)) == ["ok", "ok"]
    assert array.read().tolist() == [0, 1, 0, 0]


def test_a_failure_that_reached_no_buffer_did_not_run(scene):
    peer = scene.wire()
    target = part("e4m3fn", 2, peer.request("open", name=scene.named(2, "u8").name)["buffer"])
    values = inline("f32", np.float32([1, np.inf]))
    job = peer.job("scale", "quantize", values, target, None, blank("f32", 1))
    peer.send(job)
    failure = peer.reply_to(job).failure
    assert (failure.status, failure.effect) == ("not_finite", "did not run")


def test_a_failure_is_remembered_behind_any_number_of_others(scene):
    client = scene.connect()
    array = client.device_array(LARGE, "i32")
    with pytest.raises(gpujob.Error), client.batch() as batch:
        for at in range(20_000):
            batch.fill(array[at : at + 1], 1 << 40)
        read = batch.reduce(array[:1], "sum")
    assert read.exception().status == "input_failed"


def test_past_the_limit_on_failures_no_read_succeeds(start):
    jobs = Jobs(start("--credit-jobs", 4).wire())
    for at in range(32):
        assert jobs.statuses(jobs.failing_fill(at, at + 1)) == ["does_not_fit"]
    assert jobs.statuses(jobs.read(32, 33)) == ["ok"]
    assert jobs.statuses(jobs.failing_fill(32, 33), jobs.read(32, 33)) == ["does_not_fit", "limit"]
    assert jobs.statuses(jobs.read(0, 1)) == ["limit"]


def test_failures_go_with_their_buffer(start):
    peer = start("--credit-jobs", 4).wire()
    for _ in range(100):
        jobs = Jobs(peer)
        entries = jobs.read(0, 1), jobs.failing_fill(0, 1)
        assert jobs.statuses(*entries) == ["ok", "does_not_fit"]
        peer.send([FREE, jobs.buffer])


def test_many_failures_count_as_inline_memory_until_they_are_known(start):
    scene = start()
    jobs = Jobs(scene.wire())
    failing = [jobs.failing_fill(at, at + 1) for at in range(1000)]
    assert set(jobs.statuses(*failing)) == {"does_not_fit"}
    scene.await_figure("memory", "inline_bytes", 320 * 1000)
    jobs.peer.send(*map(known, failing))
    scene.await_figure("memory", "inline_bytes", 0)
