"""The package's own functions on host memory, which need no daemon."""

from concurrent.futures import ThreadPoolExecutor

import gpujob
import numpy as np
import pytest
from support.memory import assert_same_bits
from support.signals import press_ctrl_c, soon, stopped

RANDOM = np.random.default_rng(6)
WIDE = (RANDOM.normal(size=(700, 900)) * np.exp(4 * RANDOM.normal(size=(700, 900)))).astype("f4")
INDICES = RANDOM.integers(0, 50, WIDE.size)

JOBS = {
    "convert": lambda jobs: jobs.convert(WIDE, "e5m2", round="stochastic", overflow="saturate"),
    "swapped": lambda jobs: jobs.convert(WIDE.astype(">f4")[::-3], "bf16"),
    "misaligned": lambda jobs: jobs.convert(WIDE.view("u1").ravel()[1:801].view("i8"), "f64"),
    "fill": lambda jobs: jobs.fill(np.zeros(9, "f2"), "0.1", stride=2),
    "var": lambda jobs: jobs.reduce(WIDE, "var", ddof=1),
    "axis": lambda jobs: jobs.reduce(WIDE, "sum", axis=0),
    "state": lambda jobs: jobs.reduce(WIDE, "stats", to_state=True),
    "atomic": lambda jobs: jobs.atomic(np.zeros(50, "f4"), "add", INDICES, WIDE.ravel()),
    "cas": lambda jobs: jobs.atomic(np.ones(2, "f2"), "cas", [0, 1], 2, expected=1),
    "bin": lambda jobs: jobs.bin(np.zeros(40, "i8"), WIDE.ravel(), (-9, 9)),
    "quantize": lambda jobs: jobs.dequantize(*jobs.quantize(WIDE, "block"), "block"),
}
FAILURES = {
    "does not fit": lambda jobs: jobs.convert(WIDE, "e4m3fn", base=5),
    "fill": lambda jobs: jobs.fill(np.zeros(2, "i1"), 300),
    "index": lambda jobs: jobs.atomic(np.zeros(49), "add", INDICES, 1),
    "fraction": lambda jobs: jobs.atomic(np.zeros(1, "i4"), "add", [0], 0.5),
    "empty": lambda jobs: jobs.reduce(np.zeros(0), "max"),
    "state": lambda jobs: jobs.merge(np.zeros((2, 296), "u1"), "sum"),
    "mode": lambda jobs: jobs.convert(WIDE, "i8", overflow="wrap"),
    "overlap": lambda jobs: jobs.convert((array := np.zeros(4))[1:], out=array[:-1]),
}


@pytest.fixture(autouse=True)
def _no_default_daemon(monkeypatch):
    monkeypatch.setenv("GPUJOB_ENDPOINT", "/nonexistent")


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_the_bits_are_the_daemons(client, job):
    assert_same_bits(job(gpujob), job(client))


@pytest.mark.parametrize("job", FAILURES.values(), ids=FAILURES)
def test_the_errors_are_the_daemons(client, job):
    def error_of(jobs):
        with pytest.raises(gpujob.Error) as caught:
            job(jobs)
        return caught.type, str(caught.value), vars(caught.value)

    assert error_of(gpujob) == error_of(client)


@pytest.fixture
def default(own_daemon, monkeypatch):
    monkeypatch.setenv("GPUJOB_ENDPOINT", str(own_daemon.endpoint))
    with gpujob.default_client() as client:
        yield client


def test_jobs_keep_their_order_with_the_default_clients(default):
    array, other = np.zeros(8, "i2"), np.zeros(8, "i2")
    with default.batch() as batch:
        batch.fill(array, 1)
        batch.convert(array, out=other)
        gpujob.atomic(array[::2], "add", [0], 5)
        assert (gpujob.reduce(array, "sum"), gpujob.reduce(other, "sum")) == (13, 8)
        failed = batch.fill(array, 1e9)
        with pytest.raises(gpujob.Error, match="earlier job"):
            gpujob.reduce(array[3:], "sum")
        gpujob.fill(array, 2)
        assert batch.reduce(array, "sum").result() == 16
        assert failed.exception().status == "does_not_fit"


def test_only_jobs_on_the_same_memory_are_waited_for(default, own_daemon):
    array = np.zeros(8)
    with stopped(own_daemon):
        default.submit.fill(array[:4], 1)
        assert gpujob.reduce(array[4:], "sum") == 0
        with pytest.raises(gpujob.TimedOutError):
            gpujob.reduce(array, "sum", timeout=0.05)
    assert gpujob.reduce(array, "sum") == 4


@pytest.mark.parametrize("step", [1, 2])
def test_threads_lose_no_update(default, step):
    target, index = np.zeros(64 * step, "i8")[::step], np.arange(64 * 500) % 64
    ways = [gpujob.atomic, gpujob.atomic, default.atomic, default.submit.atomic]

    def work(atomic):
        for _ in range(25):
            atomic(target, "add", index, 1)
            assert gpujob.reduce(target, "var") == 0

    with ThreadPoolExecutor(len(ways)) as pool:
        list(pool.map(work, ways))
    assert (target == 500 * 25 * len(ways)).all()


def endless_zeros():
    """Pages that were never written take no memory."""
    return np.zeros(1 << 28, "f8")


def test_a_timeout_ends_a_job():
    with pytest.raises(gpujob.TimedOutError) as caught:
        gpujob.reduce(endless_zeros(), "var", timeout=0.001)
    assert (caught.value.stage, caught.value.effect) == ("execute", "may have run")


def test_ctrl_c_ends_a_job():
    with pytest.raises(KeyboardInterrupt), soon(press_ctrl_c):
        gpujob.reduce_each([endless_zeros()] * 10_000, "var")
    assert gpujob.reduce(WIDE, "max") == WIDE.max()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_take_one_core_each_after_their_parent_took_all(run_python, method):
    script = f"""
        import multiprocessing, os, threading, gpujob, numpy as np

        def work(_):
            before = len(os.listdir("/proc/self/task"))
            total = gpujob.reduce(np.ones(1 << 22, "f4"), "sum")
            return total, len(os.listdir("/proc/self/task")) > before

        def keep_busy():
            while True:
                work(0)

        if __name__ == "__main__":
            print(work(0)[1] or len(os.sched_getaffinity(0)) == 1)
            threading.Thread(target=keep_busy, daemon=True).start()
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                print(pool.map(work, range(4)) == [(1 << 22, False)] * 4)
    """
    assert run_python(script, GPUJOB_ENDPOINT="/nonexistent") == "True\nTrue\n"
