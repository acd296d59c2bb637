"""Taking turns with a PyTorch process that keeps the GPU busy, with and without MPS."""

import contextlib
import os
import time

import numpy as np
import torch
from support.daemon import Daemon, wait_until

from .processes import WITH_TORCH, mps
from .row import Row
from .rows_calls import microseconds

SECONDS = 0.6


def rows(bench):
    yield from without_mps(bench)
    yield from with_mps(bench)


def without_mps(bench):
    values = np.ones(100, "f4")
    tensor = torch.ones(1024, device="cuda")
    alone = microseconds(lambda: bench.client.reduce(values, "sum"))
    tensor.sum().item()
    with neighbour({}) as products:
        beside = microseconds(lambda: bench.client.reduce(values, "sum"))
        yield Row("F", "A client's sum of 100 f32 in NumPy", beside, "alone", alone, "µs", 0.9)
        own, _ = rates(products, lambda: tensor.sum().item())
        ours = yield from costs(bench.client, products, "without MPS", (0.94, 0.5))
        yield Row("G", "Sums of 4 KiB on the device, in turn", ours, "own context", own, "/s", 100)


def with_mps(bench):
    with (
        mps() as settings,
        Daemon(backend="cuda", environment=settings) as daemon,
        daemon.connect() as client,
        neighbour(settings) as products,
    ):
        yield from costs(client, products, "under MPS", (None, None))


def multiply(products, settings):
    os.environ.update(settings)
    matrix = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
    while not products[1]:
        for _ in range(20):
            matrix @ matrix
        torch.cuda.synchronize()
        products[0] += 20


@contextlib.contextmanager
def neighbour(settings):
    """Gives its count of matrix products so far. Killing it could leave MPS in a bad state."""
    products = WITH_TORCH.RawArray("q", 2)
    process = WITH_TORCH.Process(target=multiply, args=(products, settings))
    process.start()
    try:
        wait_until(lambda: products[0] > 500, "the neighbour to start")
        yield products
    finally:
        products[1] = 1
        process.join()


def rates(products, call, period=0.0):
    """Calls a second, and the neighbour's products a second meanwhile."""
    calls, before, start = 0, products[0], time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS:
        if elapsed < calls * period:
            time.sleep(calls * period - elapsed)
        call()
        calls += 1
    return calls / elapsed, (products[0] - before) / elapsed


def costs(client, products, way, targets):
    """Yields what the neighbour keeps of its speed. Returns the rate of the stream of sums."""
    array = client.fill(client.device_array(1024, "f32"), 1)
    times = []

    def call():
        start = time.perf_counter()
        assert client.reduce(array, "sum") == 1024
        times.append(time.perf_counter() - start)

    _, undisturbed = rates(products, lambda: None, 0.01)
    paces = {"100 sums a second": 0.01, "a stream of sums": 0}
    for (pace, period), target in zip(paces.items(), targets, strict=True):
        times.clear()
        calls, left = rates(products, call, period)
        work = f"A neighbour's matrix products beside {pace}, {way}"
        note = f"a sum takes {1e6 * np.median(times):.3g} µs"
        yield Row("G", work, left, "undisturbed", undisturbed, "/s", target, note)
    return calls
