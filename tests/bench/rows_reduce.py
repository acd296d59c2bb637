"""Exact reductions beside inexact ones: on the device, across PCIe, and on the CPU backend."""

import itertools
import math
import os
from fractions import Fraction
from functools import partial
from operator import methodcaller

import gpujob
import numpy as np
import torch
from support.daemon import Daemon
from support.oracle import FLOATS, TYPES

from .compiled import timer
from .harness import cpu_seconds, gpu_seconds, median_seconds, torch_type
from .row import Row

GIB = 1 << 30
PERIOD = 1 << 18  # whole arrays repeat this many values, so that their exact results are known
CUB = "CUB's inexact f32 sum"


def rows(bench):
    on_the_device = exact_sums, independent_sums, every_type, stats, awkward_values, axes
    on_the_device += spread_values, dots, variances
    for part in (*on_the_device, host_buffer, on_the_cpu, compiled_stats):
        yield from part(bench)
        bench.release_memory()


def usual_values(type):
    random = np.random.default_rng(0)
    values = random.normal(size=PERIOD) if type in FLOATS else random.integers(0, 100, PERIOD)
    return values.astype(gpujob.dtype(type))


def wide_values(type, binades):
    exponents = np.random.default_rng(0).integers(-binades // 2, binades // 2, PERIOD)
    return np.ldexp(usual_values("f64"), exponents).astype(gpujob.dtype(type))


def repeated(bench, period, size):
    """A device array of `size` bytes, which is a power of two."""
    array = bench.client.device_array(size // period.itemsize, period.dtype)
    array[:PERIOD].write(period)
    done = PERIOD
    while done < array.size:
        array[done : 2 * done].write(array[:done])
        done *= 2
    return array


def expected(period, op, count):
    values = period.astype(float)
    if op == "sum":
        return math.fsum(values[~np.isnan(values)].tolist()) * (count // PERIOD)
    return getattr(np, "nan" + op)(values)


def whole_rate(bench, array, op, right, queued=16, **options):
    """GB/s, and a note."""
    output = bench.client.device_array(1, "f64")

    def job(submitter):
        return submitter.reduce(array, op, out=output, **options)

    seconds = bench.ours(job, queued)
    assert output.read()[0] == right, (op, array.dtype)
    return array.nbytes / seconds / 1e9, bench.alone(job)


def cub_rate(bench, type, size, tensor=None):
    if tensor is None:
        count = size // gpujob.dtype(type).itemsize
        tensor = torch.randn(count, dtype=torch_type(type), device="cuda")
    total = torch.zeros(1, dtype=tensor.dtype, device="cuda")
    queued = 16 if tensor.is_cuda else 2
    seconds = gpu_seconds(lambda: bench.peer(f"cub_sum_{type}", tensor, total, len(tensor)), queued)
    return size / seconds / 1e9


def exact_sums(bench):
    for type in ("f32", "f64"):
        period = usual_values(type)
        with repeated(bench, period, 2 * GIB) as array:
            ours, note = whole_rate(bench, array, "sum", expected(period, "sum", array.size))
        peer = cub_rate(bench, type, 2 * GIB)
        yield Row(7, f"Exact sum, 2 GiB of {type}", ours, "CUB, inexact", peer, "GB/s", 0.95, note)


def independent_sums(bench):
    """Jobs that need not wait for each other, on two arrays in turn so that they share no reads."""
    for type in ("f32", "f64"):
        ours = independent_rate(bench, usual_values(type))
        peer = alternating_cub_rate(bench, type)
        work = f"Exact sums of two arrays in turn, 2 GiB of {type} each"
        yield Row(7, work, ours, "CUB, inexact", peer, "GB/s", 0.95)


def independent_rate(bench, period):
    with repeated(bench, period, 2 * GIB) as first, repeated(bench, -period, 2 * GIB) as second:
        right = expected(period, "sum", first.size)

        def run():
            with bench.client.batch() as batch:
                futures = [batch.reduce(array, "sum") for array in (first, second) * 8]
            assert [future.result() for future in futures] == [right, -right] * 8

        return 16 * first.nbytes / median_seconds(run, 3) / 1e9


def alternating_cub_rate(bench, type):
    count = 2 * GIB // gpujob.dtype(type).itemsize
    tensors = torch.randn(2, count, dtype=torch_type(type), device="cuda")
    total, turns = tensors.new_zeros(1), itertools.cycle(tensors)
    seconds = gpu_seconds(lambda: bench.peer(f"cub_sum_{type}", next(turns), total, count))
    return 2 * GIB / seconds / 1e9


def every_type(bench):
    """A row for each type, with the slowest of its operations."""
    peer = cub_rate(bench, "f32", 2 * GIB)
    for type in TYPES:
        period = usual_values(type)
        with repeated(bench, period, 2 * GIB) as array:
            rates = {
                op: whole_rate(bench, array, op, expected(period, op, array.size))[0]
                for op in ("sum", "min", "max", "argmax")
            }
        note = ", ".join(f"{op} {rate:.0f}" for op, rate in rates.items())
        yield Row(8, f"Reductions of {type}", min(rates.values()), CUB, peer, "GB/s", 0.85, note)


def torch_stats(tensor):
    return tensor.aminmax(), torch.std_mean(tensor), tensor.isnan().sum(), tensor.isinf().sum()


def stats_milliseconds(bench, type):
    period = usual_values(type)
    output = bench.client.device_array(8, "u64")
    with repeated(bench, period, 2 * GIB) as array:
        seconds = bench.ours(lambda submitter: submitter.reduce(array, "stats", out=output))
    *_, low, high, mean, std = output.read().view(float)
    values = period.astype(float)
    assert (low, high, mean) == (values.min(), values.max(), math.fsum(values.tolist()) / PERIOD)
    assert math.isclose(std, values.std(), rel_tol=1e-12)
    return 1e3 * seconds


def stats(bench):
    for type, target in (("f32", 8), ("bf16", None), ("f64", None)):
        count = 2 * GIB // gpujob.dtype(type).itemsize
        tensor = torch.randn(count, dtype=torch_type(type), device="cuda")
        peer = 1e3 * gpu_seconds(lambda tensor=tensor: torch_stats(tensor), queued=2)
        ours = stats_milliseconds(bench, type)
        yield Row(9, f"stats, 2 GiB of {type}", ours, "PyTorch, eager", peer, "ms", target)


def stats_timer():
    return timer(torch_stats, (torch.randn(2 * GIB // 4, device="cuda"),))


COMPILED = [(stats_timer,)]


def compiled_stats(bench):
    peer = bench.compiled.milliseconds(stats_timer)
    ours = stats_milliseconds(bench, "f32")
    yield Row(9, "stats, 2 GiB of f32", ours, "PyTorch, compiled", peer, "ms", 1)


def awkward_values(bench):
    peer = cub_rate(bench, "f32", 2 * GIB)
    holed = usual_values("f32")
    holed[::100] = math.nan
    cases = {
        "f32 over 240 binades": wide_values("f32", 240),
        "bf16 over 240 binades": wide_values("bf16", 240),
        "f64 over 1,900 binades": wide_values("f64", 1900),
        "f32, skipping 1% of NaNs": holed,
    }
    for name, period in cases.items():
        with repeated(bench, period, 2 * GIB) as array:
            right = expected(period, "sum", array.size)
            ours, _ = whole_rate(bench, array, "sum", right, skip_nan=True)
        yield Row("7+", f"Exact sum of {name}", ours, CUB, peer, "GB/s")
    for type in ("f32", "i8"):
        period = usual_values(type)
        with repeated(bench, period, 2 * GIB) as array:
            odd = array[1 : 1 - PERIOD]
            right = math.fsum(period.astype(float).tolist()) * (odd.size // PERIOD)
            ours, _ = whole_rate(bench, odd, "sum", right)
        yield Row("7+", f"Exact sum of {type} at an odd offset", ours, CUB, peer, "GB/s")


def spread_values(bench):
    """Values that span about 70 binades, as squared gradients and softmax outputs do."""
    count = 1 << 28
    normal, other = np.random.default_rng(0).normal(size=(2, PERIOD))
    for type in ("f32", "bf16"):
        period = (normal * np.exp(4 * other)).astype(gpujob.dtype(type))
        values = period.astype(float)
        tensor = torch.from_numpy(values).to("cuda", torch_type(type)).repeat(count // PERIOD)
        total = expected(period, "sum", count)
        norm = nearest_root(exact_dot(values, values) * (count // PERIOD))
        with repeated(bench, period, tensor.nbytes) as array:
            for op, right, target in (("sum", total, 0.85), ("norm", norm, 0.7)):
                ours = tensor.nbytes / whole_rate(bench, array, op, right)[0] / 1e3
                peer = 1e6 * gpu_seconds(getattr(tensor, op))
                work = f"Exact {op} of 2^28 widely spread {type}"
                yield Row("M", work, ours, "PyTorch", peer, "µs", target)


def exact_dot(a, b):
    """Of values whose products f64 holds. Each fsum takes the next 53 bits out of the sum."""
    terms, total = (a * b).tolist(), Fraction()
    while part := math.fsum(terms):
        total += Fraction(part)
        terms.append(-part)
    return total


def nearest_root(square):
    return float(Fraction(math.isqrt(int(square * 4**400)), 2**400))


def dots(bench):
    count = 1 << 28
    output = bench.client.device_array(1, "f64")
    for type, target in (("f32", 0.8), ("bf16", None)):
        periods = np.random.default_rng(0).normal(size=(2, PERIOD)).astype(gpujob.dtype(type))
        a, b = values = periods.astype(float)
        x, y = torch.from_numpy(values).to("cuda", torch_type(type)).repeat(1, count // PERIOD)
        dot = exact_dot(a, b) * (count // PERIOD)
        squares = (exact_dot(a, a) + exact_dot(b, b)) * (count // PERIOD)
        cases = (
            ("dot", float(dot), partial(torch.dot, x, y), target),
            ("dist", nearest_root(squares - 2 * dot), partial(torch.dist, x, y), None),
            ("maxdiff", abs(a - b).max(), partial(torch.dist, x, y, math.inf), None),
        )
        with (
            repeated(bench, periods[0], x.nbytes) as first,
            repeated(bench, periods[1], y.nbytes) as second,
        ):
            for op, right, peer, goal in cases:
                ours = bench.ours(
                    methodcaller("job", "reduce", op, input=first, aux=second, output=output)
                )
                assert output.read()[0] == right, (op, type)
                work = f"Exact {op} of two arrays of 2^28 {type}"
                yield Row("S", work, 1e6 * ours, "PyTorch", 1e6 * gpu_seconds(peer), "µs", goal)


def variances(bench):
    tensor = torch.randn(262144, 1024, device="cuda")
    with bench.upload(tensor) as array:
        for axis in (0, 1):
            output = bench.client.device_array(tensor.shape[1 - axis], "f64")
            ours = bench.ours(methodcaller("reduce", array, "var", axis=axis, ddof=1, out=output))
            peer = gpu_seconds(partial(tensor.var, axis))
            assert bench.download(output).allclose(tensor.double().var(axis), rtol=1e-12, atol=0)
            work = f"Exact var of f32 {list(tensor.shape)} along axis {axis}"
            yield Row("S", work, 1e6 * ours, "PyTorch", 1e6 * peer, "µs", 0.8)


def axis_row(bench, tensor, array, op, shape):
    count = math.prod(shape)
    theirs, ours = tensor[:count].view(shape), array[:count].reshape(shape)
    output = bench.client.device_array((shape[0], shape[2]), "f32" if op == "sum" else "i64")
    seconds = bench.ours(lambda submitter: submitter.reduce(ours, op, axis=1, out=output), 4)
    peer = gpu_seconds(lambda: getattr(theirs, op)(1), 2, repeats=1)
    right = theirs.sum(1, dtype=torch.float64).float() if op == "sum" else theirs.argmax(1)
    assert bench.download(output).equal(right), (op, shape)
    work = f"{op} of {array.dtype} {list(shape)} along the middle"
    return Row("8+", work, 1e3 * seconds, "PyTorch", 1e3 * peer, "ms")


def axes(bench):
    """The values are multiples of 2^-12, so PyTorch's f64 sums are exact and can check ours."""
    count = 1 << 28
    layouts = [(length, 1) for length in (4, 32, 128, 1000, 100_000)]
    layouts += [(count // inner, inner) for inner in (2, 3, 1000)] + [(4, 1000), (100, 1000)]
    for type, ops in (("f32", ("sum", "argmax")), ("bf16", ("sum",))):
        tensor = torch.randn(count, device="cuda").mul(4096).round().div(4096)
        tensor += 0.0  # no -0, which PyTorch ties with +0
        tensor = tensor.to(torch_type(type))
        with bench.upload(tensor) as array:
            for op in ops:
                for length, inner in layouts:
                    shape = count // (length * inner), length, inner
                    yield axis_row(bench, tensor, array, op, shape)


def host_buffer(bench):
    period = usual_values("f32")
    array = bench.client.host_array(GIB // 4, "f32")
    array.reshape(-1, PERIOD)[:] = period
    ours, note = whole_rate(bench, array, "sum", expected(period, "sum", array.size), queued=2)
    peer = cub_rate(bench, "f32", GIB, torch.from_numpy(array).pin_memory())
    work = "Exact sum, 1 GiB of f32 in a host buffer"
    yield Row(12, work, ours, "CUB on pinned memory", peer, "GB/s", 0.9, note)


def on_the_cpu(bench):
    for threads in (1, len(os.sched_getaffinity(0))):
        torch.set_num_threads(threads)
        settings = {"OMP_NUM_THREADS": str(threads)}
        with Daemon(backend="cpu", environment=settings) as daemon, daemon.connect() as client:
            for type in ("f32", "f64"):
                yield cpu_row(client, usual_values(type), threads)


def cpu_row(client, period, threads):
    array = client.host_array(GIB // 4 // period.itemsize, period.dtype)
    array.reshape(-1, PERIOD)[:] = period
    tensor = torch.from_numpy(array).clone()
    assert client.reduce(array, "sum") == expected(period, "sum", array.size)
    ours, peer = (
        array.nbytes / cpu_seconds(action) / 1e9
        for action in (lambda: client.reduce(array, "sum"), tensor.sum)
    )
    work = f"CPU backend: exact sum, 256 MiB of {period.dtype}, threads: {threads}"
    return Row(17, work, ours, "PyTorch, inexact", peer, "GB/s", 0.5)
