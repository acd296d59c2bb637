"""Many processes on one GPU: small jobs, start-up, memory, fairness and a shared histogram."""

import contextlib
import functools
import math
import multiprocessing
import os
import subprocess
import threading
import time

import gpujob
import numpy as np
from support.build import BUILD, GPUJOBCTL

from .harness import gpu_seconds, torch, whole_command_seconds
from .processes import mps
from .row import Row

SECONDS = 0.7
PROCESSES, IN_FLIGHT = 8, 256


def rows(bench):
    for part in (start_up, rates, latency, memory, beside_a_stream, histogram):
        yield from part(bench)


@functools.cache
def rates_under_mps(bench):
    """Thousands of sums a second, by how many each process has in flight."""
    with mps() as settings:
        run = functools.partial(bench.program, "own_context", environment=settings)
        return {depth: run(PROCESSES, depth, SECONDS)["rate"] / 1e3 for depth in (IN_FLIGHT, 1)}


def rates(bench):
    def thousands(program, *arguments):
        return bench.program(program, *arguments, SECONDS)["rate"] / 1e3

    sums = thousands("small_jobs", "sum", PROCESSES, IN_FLIGHT)
    mix = thousands("small_jobs", "mix", PROCESSES, IN_FLIGHT)
    singly = thousands("small_jobs", "sum", PROCESSES, 1)
    peer, peer_singly = rates_under_mps(bench).values()
    yield Row("C", "Sums of 4 KiB, 8 processes, 256 in flight each", sums, "MPS", peer, "k/s", 8)
    yield Row(1, "All kinds of job, up to 16 KiB", mix, "the sums above", sums, "k/s", 0.5)
    work = "Sums of 4 KiB, 8 processes, one at a time"
    yield Row("A", work, singly, "MPS", peer_singly, "k/s", 1.3)
    yield Row(2, work, singly, "a context each", thousands("own_context", PROCESSES, 1), "k/s", 10)


def latency(bench):
    def microseconds(program, *arguments, **settings):
        return 1e6 * bench.program(program, *arguments, SECONDS, **settings)["p50"]

    ours, peer = microseconds("small_jobs", "sum", 1, 1), microseconds("own_context", 1, 1)
    yield Row("B", "One sum of 4 KiB", ours, "own context", peer, "µs", 1.4)
    ours = microseconds("small_jobs", "sum", 1, 1, environment={"GPUJOB_RING": "never"})
    for client in ("block", "spin"):
        bare = microseconds("bare_zeromq", f"ipc://{bench.daemon.folder}/echo", client)
        peer, note = f"bare ZeroMQ, client {client}s", f"{ours - bare:+.1f} µs; the target is +15"
        yield Row(3, "The same without a ring", ours, peer, bare, "µs", bare / (bare + 15), note)


def start_up(bench):
    """Runs before anything else holds a context, which would spare the peer waking the GPU."""
    values = np.random.default_rng(0).standard_normal(1024, np.float32)
    path = bench.daemon.folder / "values.npy"
    np.save(path, values)
    expected = bench.client.reduce(values, "sum")

    command = [GPUJOBCTL, "submit", "reduce", "--op", "sum", path]
    assert float(bench.daemon.ctl(*command[1:]).stdout) == expected
    ours = 1e3 * whole_command_seconds(command, bench.daemon.environment, 51)
    program = [BUILD / "bench" / "own_context"]
    beside = 1e3 * whole_command_seconds(program, os.environ, 3)
    bench.daemon.stop()
    alone = 1e3 * whole_command_seconds(program, os.environ, 3)
    bench.daemon.start()
    work = "A script's whole call of gpujobctl"
    yield Row(4, work, ours, "a CUDA program", alone, "ms", 50)
    yield Row(4, work, ours, "the same, while the daemon keeps the GPU awake", beside, "ms")


def used_mebibytes():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0"]
    return int(subprocess.check_output(query))


def memory(bench):
    values = np.arange(1024, dtype=np.float32)
    time.sleep(1.5)  # until the daemon has given back what earlier rows left in its pools
    before = used_mebibytes()
    with contextlib.ExitStack() as stack:
        for _ in range(1000):
            client = stack.enter_context(bench.daemon.connect())
            assert client.reduce(values, "sum") == values.sum()
        after = used_mebibytes()
    work = "GPU memory with 1,000 more clients"
    yield Row(5, work, after, "before them", before, "MiB")


def beside_a_stream(bench):
    count = 1 << 32
    source, halves = (bench.client.device_array(count, type) for type in ("f32", "f16"))
    bench.client.fill(source, 1.5)
    stop = threading.Event()

    def stream():
        while not stop.is_set():
            with bench.client.batch() as batch:
                for _ in range(4):
                    batch.convert(source, out=halves)
                    total = batch.reduce(source, "sum")
            assert total.result() == 1.5 * count

    streamer = threading.Thread(target=stream)
    streamer.start()
    try:
        p99 = 1e3 * bench.program("small_jobs", "sum", 1, 1, 2 * SECONDS)["p99"]
        assert streamer.is_alive()
    finally:
        stop.set()
        streamer.join()
    yield Row(16, "p99 of small jobs beside 16 GiB jobs", p99, "the limit", 1, "ms", 1)


SIDE, POINTS, BINNERS = 4096, 1 << 20, 16
RANGES = [(0.0, 1.0), (0.0, 1.0)]


def weighted_points(seed):
    generator = np.random.default_rng(seed)
    return generator.random((POINTS, 2)), generator.lognormal(size=POINTS)


def bin_with_gpujob(endpoint, seed, jobs, start):
    with gpujob.Client(endpoint) as client:
        target = client.open_named("histogram")
        points, weights = client.host_array((POINTS, 2), "f64"), client.host_array(POINTS, "f64")
        points[:], weights[:] = weighted_points(seed)
        start.wait()
        began = time.monotonic()
        for _ in range(jobs):
            client.bin(target, points, RANGES, weights)
        return began, time.monotonic(), None


def bin_with_numpy(endpoint, seed, jobs, start):
    points, weights = weighted_points(seed)
    start.wait()
    began = time.monotonic()
    total = sum(np.histogramdd(points, SIDE, RANGES, weights=weights)[0] for _ in range(jobs))
    return began, time.monotonic(), total


def run_binners(binner, endpoint, jobs):
    """When the first began, when the last ended, and what they returned."""
    context = multiprocessing.get_context("fork")
    with context.Manager() as manager, context.Pool(BINNERS) as pool:
        start = manager.Barrier(BINNERS, timeout=60)
        work = [(endpoint, seed, jobs, start) for seed in range(BINNERS)]
        began, ended, totals = zip(*pool.starmap(binner, work, chunksize=1), strict=True)
    return min(began), max(ended), totals


def first_bins_by_fsum(jobs):
    terms = [[] for _ in range(SIDE)]
    for points, weights in map(weighted_points, range(BINNERS)):
        inside = points[:, 0] < 1 / SIDE
        for y, weight in zip(points[inside, 1], weights[inside], strict=True):
            terms[int(y * SIDE)].append(weight)
    return [math.fsum(each * jobs) for each in terms]


def histogram(bench):
    endpoint, jobs, numpy_jobs = bench.daemon.endpoint, 40, 2
    pinned = torch.empty(1 << 28, dtype=torch.uint8, pin_memory=True)
    on_device = pinned.cuda()
    pcie = pinned.nbytes / gpu_seconds(lambda: on_device.copy_(pinned, non_blocking=True), 4)

    with bench.client.create_named("histogram", (SIDE, SIDE), "f64") as target:
        began, ended, _ = run_binners(bin_with_gpujob, endpoint, jobs)
        ours = BINNERS * jobs * POINTS / (ended - began)
        bench.client.remove_named("histogram")
        began, ended, parts = run_binners(bin_with_numpy, endpoint, numpy_jobs)
        unmerged = BINNERS * numpy_jobs * POINTS / (ended - began)
        total = sum(parts)
        merged = BINNERS * numpy_jobs * POINTS / (time.monotonic() - began)
        result = target.read()
        assert np.allclose(result, total * (jobs // numpy_jobs), rtol=1e-14, atol=0)
        assert result[0].tolist() == first_bins_by_fsum(jobs)

    work = "16 processes bin weighted f64 points into one 4096 x 4096 histogram"
    yield Row("R", work, 24 * ours / 1e9, "PCIe copy", pcie / 1e9, "GB/s", 0.5)
    note = f"{merged / 1e6:.3g} M/s with the merge, after {numpy_jobs} jobs each"
    yield Row("-", "The same", ours / 1e6, "NumPy in each", unmerged / 1e6, "M/s", note=note)
