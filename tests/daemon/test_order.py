"""Jobs that touch the same memory take effect in order, and others do not wait for them."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from daemon.scene import LARGE, SMALL, error_of

from daemon import faults

pytestmark = pytest.mark.usefixtures("transport")

REORDERING = {"GPUJOB_TEST_DELAY_US": "300"}


def run_random_jobs(client, array, model, rng, count):
    """Sends jobs on slices that often overlap, and does the same to `model`. Checks the sums."""
    sums = []
    with client.batch() as batch:
        for _ in range(count):
            length = LARGE if rng.random() < 0.04 else rng.randint(1, SMALL)
            at = rng.randrange(4 * SMALL) + rng.choice([0, LARGE + 4 * SMALL])
            other = (at + LARGE + 4 * SMALL) % (2 * LARGE + 8 * SMALL)
            here, there = slice(at, at + length), slice(other, other + length)
            value = rng.randrange(1000)
            match rng.randrange(4):
                case 0:
                    stride = rng.choice([1, 1, 3])
                    batch.fill(array[here], value, stride=stride)
                    model[here][::stride] = value
                case 1:
                    batch.convert(array[there], out=array[here])
                    model[here] = model[there]
                case 2:
                    index = np.int32([rng.randrange(min(length, SMALL)) for _ in range(5)])
                    batch.atomic(array[here], "add", index, value)
                    np.add.at(model[here], index, value)
                case 3:
                    sums.append((batch.reduce(array[here], "sum"), model[here].sum()))
    assert [future.result() for future, _ in sums] == [expected for _, expected in sums]


@pytest.mark.parametrize("memory", ["host", "device", "named"])
def test_a_backend_that_reorders_gives_the_results_of_the_order_sent(start, memory):
    scene = start(environment=REORDERING)
    client, count = scene.observer, 2 * LARGE + 8 * SMALL
    makers = {"host": client.host_array, "device": client.device_array, "named": scene.named}
    array, model = makers[memory](count, "i32"), np.zeros(count, np.int32)
    run_random_jobs(client, array, model, random.Random(memory), 600)
    np.testing.assert_array_equal(np.asarray(array), model)


@pytest.mark.parametrize("count", [SMALL, LARGE])
def test_clients_of_a_named_buffer_see_each_others_jobs_whole(start, count):
    scene = start(environment=REORDERING)
    array, total = scene.named(count), scene.named(2, "i64")

    def work(client, number):
        with client.batch() as batch:
            seen = []
            for _ in range(10):
                batch.fill(array, number)
                batch.atomic(total, "add", [0, 1], 1)
                seen += [batch.reduce(array, "stats"), batch.reduce(total, "stats")]
        return [future.result() for future in seen]

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(work, [scene.connect() for _ in range(4)], range(4))
        assert all(stats.min == stats.max for each in results for stats in each)
    assert total.read().tolist() == [40, 40]


def test_only_a_job_that_touches_the_same_bytes_waits(scene):
    client = scene.connect()
    array = client.device_array(LARGE + 2, "i32")
    gate = scene.gate(client, array[1:-1])
    client.fill(array[:1], 1)
    client.fill(array[-1:], 2)
    assert client.reduce(array, "sum") == 3
    with scene.adding("queued"):
        last_byte = client.submit.fill(array.view("u8")[-5:-4], 1)
    scene.open(gate)
    last_byte.result()
    assert client.reduce(array, "sum") == 3 + (1 << 24)


def test_two_handles_to_a_named_buffer_are_ordered(scene):
    client, array = scene.connect(), scene.named(LARGE)
    first, second = client.open_named(array.name), client.open_named(array.name)
    gate = scene.gate(client, first)
    with scene.adding("queued"):
        write = client.submit.fill(second, 1)
    scene.open(gate)
    write.result()


def test_readers_do_not_pass_a_writer_that_waits(scene):
    array = scene.named(LARGE)
    gate = scene.gate(scene.connect(), array)
    writer, reader, bystander = (scene.connect() for _ in range(3))
    with scene.adding("queued"):
        writer.submit.fill(array[:SMALL], 1)
    with scene.adding("queued"):
        total = reader.submit.reduce(array[:SMALL], "sum")
    assert bystander.reduce(array[SMALL:], "sum") == 0
    scene.open(gate)
    assert total.result() == SMALL


def test_those_behind_a_cancelled_writer_go_ahead(scene):
    array = scene.named(LARGE)
    scene.gate(scene.connect(), array)
    with scene.adding("queued"):
        write = scene.connect().submit.fill(array, 1)
    with scene.adding("queued"):
        total = scene.connect().submit.reduce(array, "sum")
    scene.open(write)
    assert total.result() == 0


@pytest.mark.gpu
def test_an_add_that_is_cancelled_while_it_uploads_behind_another_does_not_run(scene):
    array, client = scene.named(LARGE), scene.connect()
    gate = scene.gate(scene.connect(), array)
    with scene.adding("running"):
        add = client.submit.atomic(array, "add", client.host_array(LARGE, "i32"), 1)
    add.cancel()
    client.reduce(client.host_array(1, "i32"), "sum")  # so the cancel has arrived
    scene.open(gate)
    assert (add.exception().status, add.exception().effect) == ("cancelled", "did not run")
    assert not array.read().any()


def test_clients_take_turns_on_a_named_buffer(scene):
    array = scene.named(LARGE)
    gate = scene.gate(scene.connect(), array)
    streamer, latecomer = scene.connect(), scene.connect()
    with scene.adding("queued", 100):
        for _ in range(100):
            streamer.submit.atomic(array, "add", [0], 1)
    with scene.adding("queued"):
        seen = latecomer.submit.reduce(array[:1], "sum")
    scene.open(gate)
    assert seen.result() == 1


def test_jobs_that_cross_between_two_named_buffers_do_not_deadlock(start):
    scene = start(environment=REORDERING)
    left, right = scene.named(SMALL), scene.named(SMALL)
    left.write(np.full(SMALL, 7, np.int32))
    right.write(np.full(SMALL, 7, np.int32))

    def copy(client, source, target):
        with client.batch() as batch:
            for _ in range(50):
                batch.convert(source, out=target)

    with ThreadPoolExecutor(4) as pool:
        clients = [scene.connect() for _ in range(4)]
        list(pool.map(copy, clients, [left, right] * 2, [right, left] * 2))
    assert (left.read() == 7).all() and (right.read() == 7).all()


def test_a_freed_buffer_lasts_until_its_jobs_are_done(scene):
    client = scene.connect()
    array, result = client.device_array(LARGE, "i32"), client.host_array(LARGE, "i32")
    gate = scene.gate(client, array)
    with scene.adding("queued", 2):
        client.submit.fill(array, 5)
        copy = client.submit.convert(array, out=result)
    array.free()
    scene.open(gate)
    assert (copy.result() == 5).all()


@pytest.mark.parametrize("count", [SMALL, LARGE // 4, LARGE])
def test_a_write_that_fails_on_its_data_leaves_a_named_buffer_unchanged(scene, count):
    client, array = scene.connect(), scene.named(count, "i16")
    client.fill(array, 3)
    source = client.to_device(np.r_[np.ones(count - 1), 1 << 20].astype(np.int32))
    pairs = client.to_device(np.r_[np.ones(2 * count - 1), 1 << 20].astype(np.int32))
    for failure in (
        error_of(client.convert, source, out=array),
        error_of(client.reduce, pairs.reshape(count, 2), "sum", axis=1, out=array),
    ):
        assert (failure.status, failure.effect) == ("does_not_fit", "did not run")
    assert (array.read() == 3).all()

    client.convert(source[:-1], out=array[1:])
    assert array.read().tolist() == [3] + [1] * (count - 1)


def test_a_small_result_goes_into_a_named_buffer_when_device_memory_is_used_up(start):
    scene = start("--max-device-memory", "4096")
    array = scene.named(512, "i64")
    scene.observer.reduce(np.arange(5), "sum", out=array[3])
    assert array.read()[:5].tolist() == [0, 0, 0, 10, 0]


def test_a_write_to_a_named_buffer_finishes_despite_a_cancel_and_a_deadline(scene):
    client, array = scene.connect(), scene.named(LARGE)
    started = scene.figure("launches", "alone_total")
    write = client.submit.fill(array, 1, seed=faults.taking(300), timeout=0.1)
    scene.await_figure("launches", "alone_total", started + 1)
    write.cancel()
    assert write.exception() is None
    assert (array.read() == 1).all()
