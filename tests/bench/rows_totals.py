"""Shared totals: small adds that crowd one named buffer, and adds of whole rows."""

import numpy as np

from .harness import deterministic, gpu_seconds, torch, torch_type
from .row import Row
from .rows_sharing import IN_FLIGHT, PROCESSES, SECONDS, rates_under_mps


def rows(bench):
    for part in (crowded, embedding, other_rows):
        yield from part(bench)


def crowded_rate(bench, bins, in_flight):
    with bench.named("crowded", bins, "f64") as target:
        rate = bench.program("crowded_jobs", PROCESSES, in_flight, SECONDS)["rate"]
        assert not target.read().any()
    return rate / 1e3


def crowded(bench):
    for number, in_flight, target in ("O", IN_FLIGHT, 2), ("P", 1, 0.4):
        peer = rates_under_mps(bench)[in_flight]
        for bins in 1 << 12, 1 << 24:
            work = f"8 processes add 64 f64 a job into {bins} named bins, {in_flight} in flight"
            ours = crowded_rate(bench, bins, in_flight)
            yield Row(number, work, ours, "MPS launches", peer, "k/s", target)


def add_rows(bench, index, values, target):
    """Microseconds, once the result has been checked against a sum in f64."""
    with bench.upload(index) as picks, bench.upload(values) as rows:

        def job(submitter):
            return submitter.atomic(target, "add", picks, rows, rows=True)

        job(bench.client)
        expected = values.new_zeros(target.shape, dtype=torch.float64)
        expected.index_add_(0, index, values.double())
        result = bench.download(target)
        precision = torch.finfo(result.dtype).eps
        assert torch.allclose(result.double(), expected, rtol=precision, atol=1e-9)
        return 1e6 * bench.ours(job)


def index_add(index, values, rows, in_order):
    target = values.new_zeros(rows, values.shape[1])
    with deterministic(in_order):
        return 1e6 * gpu_seconds(lambda: target.index_add_(0, index, values), queued=4)


def row_case(bench, picks, rows, width, type, skewed, targets=(None, None)):
    random = np.random.default_rng(0)
    index = (random.zipf(1.2, picks) - 1) % rows if skewed else random.integers(0, rows, picks)
    index = torch.tensor(index, device="cuda")
    values = torch.randn(picks, width, device="cuda", dtype=torch_type(type))
    peer = "deterministic `index_add_`", index_add(index, values, rows, True)
    note = f"the plain one: {index_add(index, values, rows, False):.4g} µs"
    work = f"Add {picks} rows of {width} {type} into {rows}, {'Zipf' if skewed else 'uniform'}"
    with bench.client.device_array((rows, width), type) as target:
        yield Row("Q", work, add_rows(bench, index, values, target), *peer, "µs", targets[0], note)
    with bench.named("rows", (rows, width), type) as target:
        ours = add_rows(bench, index, values, target)
        yield Row("Q", "The same, into a named buffer", ours, *peer, "µs", targets[1])


def embedding(bench):
    yield from row_case(bench, 16_384, 50_257, 768, "f32", True, (10, 5))


def other_rows(bench):
    yield from row_case(bench, 16_384, 50_257, 768, "f32", False)
    yield from row_case(bench, 4096, 128_256, 4096, "bf16", True)
    yield from row_case(bench, 1_000_000, 100_000, 33, "f32", False)
    yield from row_case(bench, 1_000_000, 1000, 4, "f64", True)
