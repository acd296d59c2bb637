"""Convert and fill: on the device, on host buffers, and on the CPU backend.

An array repeats one period of values, so that the oracle can check all of a result.
"""

import itertools
import os
import statistics

import gpujob
import numpy as np
import torch
from conformance import array_oracle
from support.daemon import Daemon
from support.memory import bits_of
from support.oracle import TYPES

from .harness import cpu_seconds, gpu_seconds, torch_type
from .row import Row

GIB = 1 << 30
PERIOD = 8191 * 8
SIZE = 4 * GIB  # of a convert's wider side
COMMON = ["f32", "f16", "bf16", "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "i8"]
NORMAL = np.random.default_rng(0).normal(size=PERIOD)


def sample(type, spread=10, signed=True):
    """Normal values, of which a tenth become zero in an integer type."""
    values = (NORMAL if signed else np.abs(NORMAL)) * spread
    return array_oracle.convert(values, "f64", type, overflow="saturate").bits.view(
        gpujob.dtype(type)
    )


def size_of(type):
    return gpujob.dtype(type).itemsize


class Arrays:
    """A source and an output on the device, and a window through which PyTorch sees them."""

    def __init__(self, bench):
        self.bench = bench
        self.source, self.output = (bench.client.device_array(SIZE + 64, "u8") for _ in range(2))
        self.window = bench.client.create_named("convert", SIZE, "u8")
        bench.client.remove_named("convert")
        self.tensor = torch.from_dlpack(self.window)
        other = torch.empty_like(self.tensor)
        self.copy_rate = 2 * SIZE / gpu_seconds(lambda: other.copy_(self.tensor)) / 1e9

    def _periods(self, period, byte_count):
        """The window as rows of one period each, and one such row."""
        row = torch.from_numpy(bits_of(period).view(np.int64)).cuda()
        return self.tensor[:byte_count].view(row.dtype).view(-1, row.numel()), row

    def load(self, period, offset=0):
        byte_count = SIZE - SIZE % period.nbytes
        rows, row = self._periods(period, byte_count)
        rows[:] = row
        torch.cuda.synchronize()
        self.source[offset * period.itemsize :][:byte_count].write(self.window[:byte_count])

    def check(self, output, period):
        self.window[: output.nbytes].write(output.view("u8"))
        rows, row = self._periods(period, output.nbytes)
        assert (rows == row).all()

    def convert_rate(self, period, source, target, offsets=(0, 0), size=SIZE, **options):
        """GB/s read and written, for a period that has been loaded."""
        count = size // max(size_of(source), size_of(target)) // PERIOD * PERIOD
        input = self.source.view(source)[offsets[0] :][:count]
        output = self.output.view(target)[offsets[1] :][:count]
        queued = 16 if source in COMMON and target in COMMON else 4  # keeps all 289 pairs brief
        seconds = self.bench.ours(lambda to: to.convert(input, out=output, **options), queued, 1)
        if options.get("round") == "stochastic":
            options["base"], output = count - PERIOD, output[count - PERIOD :]
        self.check(output, array_oracle.convert(period, source, target, **options).bits)
        return (input.nbytes + count * size_of(target)) / seconds / 1e9

    def row(self, work, rate, target=None, note=""):
        return Row(6, work, rate, "copy", self.copy_rate, "GB/s", target, note)

    def slowest(self, work, rates, target):
        name = min(rates, key=rates.get)
        note = f"{name}; the median is {statistics.median(rates.values()):.0f} GB/s"
        return self.row(f"{work}: the slowest of {len(rates)}", rates[name], target, note)


def pairs(bench):
    arrays = Arrays(bench)
    common, others, smaller = {}, {}, {}
    for source, signed in itertools.product(TYPES, [False, True]):
        period = sample(source, signed=signed)
        arrays.load(period)
        for target in TYPES:
            if target.startswith("u") != signed:
                rates = common if source in COMMON and target in COMMON else others
                rates[f"{source} to {target}"] = arrays.convert_rate(period, source, target)
                if rates is common:
                    rate = arrays.convert_rate(period, source, target, size=GIB)
                    smaller[f"{source} to {target}"] = rate
    yield arrays.slowest("convert among f32, f16, bf16, FP8 and i8", common, 0.9)
    yield arrays.slowest("the same with 1 GiB, not 4", smaller, 0.9)
    yield arrays.slowest("convert, the other pairs", others, 0.75)
    for source, target in ("f32", "f16"), ("f16", "f32"), ("i8", "f16"), ("e4m3fn", "bf16"):
        name = f"{source} to {target}"
        yield Row(6, f"convert {name}", common[name], "PyTorch", torch_rate(source, target), "GB/s")


def torch_rate(source, target):
    period = torch.from_numpy(sample(source).view(np.uint8)).cuda()
    input = period.repeat(GIB // period.numel()).view(torch_type(source))
    output = torch.empty_like(input, dtype=torch_type(target))
    return (input.nbytes + output.nbytes) / gpu_seconds(lambda: output.copy_(input), 4) / 1e9


def awkward(bench):
    arrays = Arrays(bench)
    cases = {
        "odd offsets": (10, (1, 2), {}),
        "most values saturated": (1e5, (0, 0), {"overflow": "saturate"}),
        "rounded up": (10, (0, 0), {"round": "up"}),
        "stochastic": (10, (0, 0), {"round": "stochastic"}),
    }
    for name, (spread, offsets, options) in cases.items():
        for source, target in ("f32", "f16"), ("bf16", "e4m3fn"), ("e5m2", "i8"), ("f64", "i16"):
            period = sample(source, spread)
            arrays.load(period, offsets[0])
            rate = arrays.convert_rate(period, source, target, offsets, **options)
            yield arrays.row(f"convert {source} to {target}, {name}", rate)


def fill(bench):
    arrays = Arrays(bench)
    rates = {}
    for type in TYPES:
        output = arrays.output[:SIZE].view(type)
        seconds = bench.ours(lambda to, output=output: to.fill(output, 3), repeats=1)
        arrays.check(output, np.full(8, 3, output.dtype))
        rates[type] = SIZE / seconds / 1e9
    yield arrays.slowest("fill", rates, 0.9)


def host_arrays(client, source, target, source_bytes):
    count = source_bytes // size_of(source) // PERIOD * PERIOD
    input, output = client.host_array(count, source), client.host_array(count, target)
    input.reshape(-1, PERIOD)[:] = sample(source)
    client.convert(input, out=output)
    expected = array_oracle.convert(sample(source), source, target).bits
    assert (bits_of(output).reshape(-1, PERIOD) == expected).all()
    return input, output


def host(bench):
    input, output = host_arrays(bench.client, "f32", "f16", GIB // 2)
    pinned = torch.from_numpy(input).pin_memory()
    halves = torch.empty(input.size, dtype=torch.float16, pin_memory=True)
    ours = input.nbytes / bench.ours(lambda to: to.convert(input, out=output), 2) / 1e9
    peers = {
        "a bare kernel": lambda: bench.peer("bare_f32_to_f16", pinned, halves, input.size),
        "PyTorch": lambda: halves.copy_(pinned.cuda(non_blocking=True).half(), non_blocking=True),
    }
    for (name, launch), target in zip(peers.items(), [0.9, None], strict=True):
        peer = input.nbytes / gpu_seconds(launch, 2) / 1e9
        assert np.array_equal(halves.numpy(), output)
        yield Row(12, "f32 to f16 in host buffers, input", ours, name, peer, "GB/s", target)


def cpu_rows(client, threads):
    def row(work, byte_count, *actions):
        ours, peer = (byte_count / cpu_seconds(action) / 1e9 for action in actions)
        return Row(17, f"CPU backend: {work}, threads: {threads}", ours, "PyTorch", peer, "GB/s", 1)

    def convert_row(target):
        input, output = host_arrays(client, "f32", target, GIB // 4)
        source = torch.from_numpy(input).clone()
        result = torch.empty_like(source, dtype=torch_type(target))
        actions = lambda: client.convert(input, out=output), lambda: result.copy_(source)
        return row(f"256 MiB of f32 to {target}", input.nbytes, *actions)

    yield from map(convert_row, ["f16", "bf16", "e4m3fn"])
    array, tensor = client.host_array(GIB // 16, "f32"), torch.empty(GIB // 16)
    actions = lambda: client.fill(array, 1.5), lambda: tensor.fill_(1.5)
    yield row("fill 256 MiB of f32", array.nbytes, *actions)
    assert (array == 1.5).all()


def cpu(bench):
    for threads in 1, len(os.sched_getaffinity(0)):
        torch.set_num_threads(threads)
        environment = {"OMP_NUM_THREADS": str(threads)}
        with Daemon(environment=environment) as daemon, daemon.connect() as client:
            yield from cpu_rows(client, threads)


def rows(bench):
    for part in pairs, fill, awkward, host, cpu:
        yield from part(bench)
        bench.release_memory()
