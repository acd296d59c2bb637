"""One call on a NumPy array: through the daemon, and in the calling process."""

import math
import statistics
import time

import gpujob
import numpy as np
import torch

from .harness import median_seconds
from .row import Row

# For each size, the least ratio to a process that has a CUDA context of its own.
THROUGH_THE_DAEMON = {100: ("D", 8), 5000: ("D", 8), 70_000: ("E", 2), 1_000_000: ("E", 2)}
# The peer and the least ratio to it; at the first size the goal is a time.
IN_PROCESS = {
    100: None,
    70_000: ("NumPy", 0.6),
    1_000_000: ("NumPy", 1),
    12_000_000: ("PyTorch", 0.6),
}
SMALLEST_CALL_GOAL = 3  # µs


def rows(bench):
    yield from client(bench)
    yield from in_process(bench)


def microseconds(action, budget=0.1):
    """The median call, where calls follow one another. Short ones are timed several at once."""
    together = max(1, int(20e-6 / median_seconds(action, 5)))
    times, end = [], time.perf_counter() + budget
    while len(times) < 9 or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(together):
            action()
        times.append((time.perf_counter() - start) / together)
    return 1e6 * statistics.median(times)


def checked_values(jobs, size):
    values = np.random.default_rng(size).standard_normal(size, "f")
    assert jobs.reduce(values, "sum") == math.fsum(values.tolist())
    assert np.array_equal(jobs.convert(values, "f16"), values.astype("f2"))
    return values


def client(bench):
    for size in THROUGH_THE_DAEMON:
        yield from client_of_size(bench, size)


def client_of_size(bench, size):
    jobs, from_numpy = bench.client, torch.from_numpy
    values = checked_values(jobs, size)
    cases = {
        "sum": (lambda: jobs.reduce(values, "sum"), lambda: from_numpy(values).cuda().sum().item()),
        "cast to f16": (
            lambda: jobs.convert(values, "f16"),
            lambda: from_numpy(values).cuda().half().cpu().numpy(),
        ),
    }
    number, target = THROUGH_THE_DAEMON[size]
    for name, actions in cases.items():
        ours, theirs = map(microseconds, actions)
        work = f"A client's {name} of {size:,} f32 in NumPy"
        yield Row(number, work, ours, "own context", theirs, "µs", target)


def in_process(bench):
    for size in IN_PROCESS:
        yield from in_process_of_size(size)


def in_process_of_size(size):
    values = checked_values(gpujob, size)
    tensor = torch.from_numpy(values)
    cases = {
        "sum": (lambda: gpujob.reduce(values, "sum"), values.sum, tensor.sum),
        "cast to f16": (
            lambda: gpujob.convert(values, "f16"),
            lambda: values.astype("f2"),
            tensor.half,
        ),
    }
    for name, actions in cases.items():
        ours, *peers = map(microseconds, actions)
        times = dict(zip(("NumPy", "PyTorch"), peers, strict=True), goal=SMALLEST_CALL_GOAL)
        peer, target = IN_PROCESS[size] or ("goal", 1)
        note = f"NumPy {peers[0]:.3g} µs, PyTorch {peers[1]:.3g} µs"
        work = f"The package's {name} of {size:,} f32"
        yield Row("V", work, ours, peer, times[peer], "µs", target, note)
