"""Futures, batches, threads and signals. Also callbacks and asyncio."""

import asyncio
import contextlib
import gc
import os
import random
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import gpujob
import numpy as np
import pytest
from support.daemon import PATIENCE, wait_until
from support.signals import press_ctrl_c, soon, stopped


def test_a_batch_beyond_the_credit(client):
    with client.batch() as batch:
        for n in range(20_000):
            batch.reduce(np.array([n, 1]), "sum")
    assert batch.results() == list(range(1, 20_001))


def test_polling_a_batch_of_large_plain_arrays(client):
    array = np.arange(1 << 21)
    with client.batch() as batch:
        narrow = batch.convert(array, "i32")
        total = batch.reduce(array, "sum")
        wait_until(total.done)
    assert np.array_equal(narrow.result(), array) and total.result() == array.sum()


def test_tallies(client):
    future = client.submit.convert([1e9, 1e-30, -1e9], "f16", overflow="saturate")
    assert future.tallies == gpujob.Tallies(clamped=2, flushed=1, left_out=0)
    assert future.done() and future.exception() is None


@pytest.mark.parametrize("memory", ["plain", "host", "strided"])
def test_jobs_take_effect_in_the_order_made(client, memory):
    array = client.host_array(8, "i64") if memory == "host" else np.zeros(8, "i8")
    view = array[::2] if memory == "strided" else array[:4]
    with client.batch() as batch:
        batch.fill(array, 1)
        before = batch.reduce(view, "sum")
        batch.atomic(view, "add", [0, 0], 5)
        client.atomic(array, "add", [2], 100)
        after = batch.reduce(array, "sum")
    assert (before.result(), after.result()) == (4, 118)


def test_a_batch_raises_the_first_error_that_nobody_saw(client):
    with pytest.raises(gpujob.DoesNotFitError, match="-2"), client.batch() as batch:
        assert batch.convert([-1], "u8").exception().offenders.first_value == -1
        batch.convert([-2], "u8")
        batch.convert([-3], "u8")
        fine = batch.convert([4], "u8")
    assert fine.done() and fine.result() == [4]


def test_a_failure_that_nobody_asks_for_is_a_warning(daemon):
    with pytest.warns(RuntimeWarning, match="nobody asked"), daemon.connect() as client:
        client.submit.convert([-1], "u8")


@pytest.mark.parametrize("memory", ["plain", "host", "device"])
def test_a_failure_fails_its_readers_until_its_own_future_has_shown_it(client, memory):
    allocate = {"host": client.host_array, "device": client.device_array}.get(memory)
    array = allocate(4, "i8") if allocate else np.zeros(4, np.int8)
    failed = client.submit.fill(array, 1000)
    wait_until(failed.done)
    assert client.submit.reduce(array, "sum").exception().status == "input_failed"
    assert failed.exception().status == "does_not_fit"
    assert client.reduce(array, "sum") == 0


def test_operands_live_until_the_job_is_done(own_daemon):
    with own_daemon.connect() as client:
        with stopped(own_daemon):
            array = np.arange(1000)
            alive = weakref.ref(array)
            future = client.submit.reduce(array, "sum")
            del array
            gc.collect()
            assert alive() is not None and not future.done()
        assert future.result() == 499500
        assert alive() is None


def test_a_wait_that_times_out_can_be_repeated(own_daemon):
    with own_daemon.connect() as client:
        with stopped(own_daemon):
            future = client.submit.reduce([1, 2], "sum")
            with pytest.raises(TimeoutError) as caught:
                future.result(0.02)
        assert (caught.value.effect, future.result()) == ("may have run", 3)


def test_the_clients_timeout_bounds_every_wait(own_daemon):
    with own_daemon.connect(timeout=0.5) as client, stopped(own_daemon):
        for wait in (lambda: client.reduce([1], "sum"), client.status):
            with pytest.raises(gpujob.TimedOutError):
                wait()


def test_cancel_tells_the_truth(own_daemon):
    with own_daemon.connect() as client:
        total = client.device_array(1, "i64")
        with stopped(own_daemon):
            futures = [client.submit.atomic(total, "add", [0], 1) for _ in range(200)]
            for future in reversed(futures):
                future.cancel()
        errors = [future.exception() for future in futures]
        assert {type(error) for error in errors} <= {gpujob.CancelledError, type(None)}
        assert total.read() == [errors.count(None)]


def test_futures_fail_when_the_daemon_dies_and_the_client_comes_back(own_daemon):
    with own_daemon.connect() as client:
        host, device = client.host_array(2, "i32"), client.device_array(2, "i32")
        os.kill(own_daemon.pid, signal.SIGSTOP)
        future = client.submit.reduce([1], "sum")
        own_daemon.kill()
        assert isinstance(future.exception(), gpujob.DaemonError)
        assert client.submit.reduce([1], "sum").exception().effect == "did not run"
        own_daemon.start()
        assert client.fill(host, 3).tolist() == [3, 3]
        assert client.submit.fill(device, 3).exception().status == "buffer_lost"


def test_threads_share_a_client(client):
    def work(thread):
        own = client.device_array(1, "i64")
        for step in range(1, 100):
            future = client.submit.atomic(own, "add", [0], thread)
            assert client.reduce(own, "sum") == step * thread
            assert client.submit.reduce([thread, step], "sum").result() == thread + step
            assert future.result() is own

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


WAITS = {
    "job": lambda client: client.reduce([1, 2], "sum"),
    "future": lambda client: client.submit.reduce([1, 2], "sum").result(),
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_other_threads_run_during_a_wait(own_daemon, wait):
    resume = soon(lambda: os.kill(own_daemon.pid, signal.SIGCONT))
    with own_daemon.connect() as client, stopped(own_daemon), resume:
        assert wait(client) == 3


def fill_the_credit(client):
    with client.batch() as batch:
        while True:
            batch.reduce([1], "sum")


def test_jobs_that_find_no_credit_fail_the_call_that_sends_them(own_daemon):
    with own_daemon.connect(timeout=0.3) as client:
        batch = client.batch()
        with stopped(own_daemon), pytest.raises(gpujob.TimedOutError):
            for _ in range(20_000):
                batch.reduce([1], "sum")
        assert batch.futures[-1].exception().effect == "did not run"
        assert batch.futures[0].result(PATIENCE) == 1


@pytest.mark.parametrize(
    "wait",
    [*WAITS.values(), fill_the_credit, lambda client: client.device_array(1, "u8")],
    ids=[*WAITS, "credit", "buffer"],
)
def test_ctrl_c_ends_a_wait_and_the_client_carries_on(own_daemon, wait):
    with own_daemon.connect() as client:
        with stopped(own_daemon), pytest.raises(KeyboardInterrupt), soon(press_ctrl_c):
            wait(client)
        assert client.reduce([3, 4], "sum") == 7


def test_a_signal_handler_that_returns_lets_the_wait_go_on(own_daemon):
    previous = signal.signal(signal.SIGUSR1, lambda *_: os.kill(own_daemon.pid, signal.SIGCONT))
    try:
        signalled = soon(lambda: os.kill(os.getpid(), signal.SIGUSR1))
        with own_daemon.connect() as client, stopped(own_daemon), signalled:
            assert client.reduce([1, 2], "sum") == 3
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_closing_while_another_thread_waits(own_daemon):
    client = own_daemon.connect()
    with ThreadPoolExecutor(1) as pool:
        with stopped(own_daemon):
            waiting = pool.submit(client.reduce, [1, 2], "sum")
            wait_until(waiting.running)
            client.close()
        assert "closed" in str(waiting.exception()) or waiting.result() == 3


def test_ctrl_c_at_any_moment_blocks_no_other_thread(daemon):
    """The handler stands in for Ctrl-C, and raises only while the main thread is in a call."""
    armed, stop, moments = [], threading.Event(), random.Random(0)

    def interrupt(*_):
        if armed:
            armed.clear()
            raise KeyboardInterrupt

    def work():
        while not stop.is_set():
            assert client.submit.reduce([1, 2], "sum").result(PATIENCE) == 3

    def signal_often():
        while not stop.wait(moments.uniform(0, 0.0005)):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, interrupt)
    with daemon.connect() as client, ThreadPoolExecutor(3) as pool:
        others = [pool.submit(each) for each in (work, work, signal_often)]
        try:
            for _ in range(1000):
                with contextlib.suppress(KeyboardInterrupt):
                    armed.append(True)
                    while armed:
                        assert client.submit.reduce([3, 4], "sum").result(PATIENCE) == 7
        finally:
            stop.set()
            for other in others:
                other.result()
            signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("memory", ["plain", "host", "device", "named"])
def test_a_dropped_client_finishes_its_jobs_and_leaves_nothing_open(daemon, named, memory):
    total, plain = named(1, "i64"), np.zeros(1, "i8")

    def use_and_drop():
        client = daemon.connect()
        make = {"host": client.host_array, "device": client.device_array}.get(memory)
        target = make(1, "i64") if make else {"plain": plain, "named": total}[memory]
        client.submit.atomic(target, "add", [0], 1)
        client.batch().atomic(total, "add", [0], 10)

    def resources():
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

    use_and_drop()
    before = resources()
    for _ in range(9):
        use_and_drop()
    wait_until(lambda: all(now <= then for now, then in zip(resources(), before, strict=True)))
    assert total.read() + plain == (110 if memory in ("plain", "named") else 100)


def test_callbacks_run_once_with_nobody_waiting(own_daemon, capsys):
    seen = []
    with own_daemon.connect() as client:
        with stopped(own_daemon):
            client.submit.reduce([1], "sum").add_done_callback(lambda _: 1 / 0)
            for n in range(50):
                client.batch().reduce([n], "sum").add_done_callback(
                    lambda f: seen.append(f.result())
                )
            assert not seen
        wait_until(lambda: len(seen) == 50)
        failed = client.submit.convert([-1], "u8")
        failed.exception()
        failed.add_done_callback(lambda future: seen.append(future.exception().status))
    assert (sorted(seen[:-1]), seen[-1]) == (list(range(50)), "does_not_fit")
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_futures_can_be_awaited_while_the_loop_runs_on(own_daemon):
    async def main(client):
        with stopped(own_daemon):
            sums = asyncio.gather(*(client.submit.reduce([n, 1], "sum") for n in range(100)))
            late = client.submit.reduce([1], "sum")
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(late, 0.05)
        assert await sums == list(range(1, 101))
        assert isinstance(late.exception(), gpujob.CancelledError | None)
        with pytest.raises(gpujob.DoesNotFitError):
            await client.submit.convert([-1], "u8")

    with own_daemon.connect() as client:
        asyncio.run(main(client))


def test_jobs_on_packed_inputs_do_not_wait_for_each_other(own_daemon):
    axis, counts = np.arange(4)[::2], np.zeros((3, 3), "i4")
    with own_daemon.connect(timeout=PATIENCE) as client:
        target = client.to_device(counts)
        with stopped(own_daemon):
            futures = [client.submit.atomic(target, "add", (axis, axis), axis) for _ in range(5)]
            assert not any(future.done() for future in futures)
        assert target.read().diagonal().tolist() == [0, 0, 10]
