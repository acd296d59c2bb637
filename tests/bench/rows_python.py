"""What Python adds to the C library: to one job, to a large one, and to a batch."""

import numpy as np

from .harness import median_seconds
from .row import Row
from .sweep.case import Arenas, Case
from .sweep.interfaces import from_c, from_python
from .sweep.works import Convert, Reduce

SMALL = 1024  # f32 elements
BATCH = 50_000


def rows(bench):
    for part in (single, large, batches):
        yield from part(bench)


def timed_calls(bench, memories, size, repeats):
    """Yields each job's name, and its seconds from Python and from C."""
    with Arenas(bench.client, size, size) as arenas:
        for work in (Reduce("f32", "sum"), Convert("f32", "f16")):
            case = Case(bench, arenas, work, size)
            case.repeats = repeats
            for memory in memories:
                name = f"One {work}, {case.bytes:,} bytes of {memory} memory"
                yield name, from_python(case, memory), from_c(case, memory)


def single(bench):
    for work, ours, in_c in timed_calls(bench, ["plain"], 4 << 10, 5000):
        ours, in_c = 1e6 * ours, 1e6 * in_c
        note = f"Python adds {ours - in_c:.1f} µs"
        yield Row("py", work, ours, "C", in_c, "µs", in_c / (in_c + 10), note)


def large(bench):
    for work, ours, in_c in timed_calls(bench, ["plain", "host"], 512 << 20, 7):
        yield Row("py", work, 1e3 * ours, "C", 1e3 * in_c, "ms", 1 / 1.05)


def batches(bench):
    client = bench.client
    plain = np.random.default_rng(0).integers(0, 100, SMALL).astype("f4")
    device, short, total = client.to_device(plain), plain[:64], plain.sum()
    cases = {
        "sums of 4 KiB in device memory": (lambda batch: batch.reduce(device, "sum"), total),
        "sums of 4 KiB in plain memory": (lambda batch: batch.reduce(plain, "sum"), total),
        "converts of 64 plain values": (lambda batch: batch.convert(short, "f16"), short),
    }
    for work, (job, expected) in cases.items():
        rate = batch_rate(client, job, expected)
        yield Row("py", f"A batch of {work}", rate / 1e3, "the goal", 300, "k/s", 1)


def batch_rate(client, job, expected):
    """Jobs a second, from making the first to having every result."""
    results = []

    def run():
        with client.batch() as batch:
            for _ in range(BATCH):
                job(batch)
        results[:] = batch.results()

    seconds = median_seconds(run, 3)
    assert len(results) == BATCH and (np.array(results) == expected).all()
    return BATCH / seconds
