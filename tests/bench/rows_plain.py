"""Large plain arrays, which the library stages, beside the pageable copies of PyTorch."""

import math

import numpy as np
import torch

from .harness import median_seconds
from .row import Row


def converts(bench):
    for mebibytes, target in ((4, None), (64, None), (1024, 2)):
        values = np.resize(np.random.default_rng(0).standard_normal(1 << 18, "f"), mebibytes << 18)
        ours, theirs = np.ones((2, values.size), np.float16)
        yield convert(bench, values, ours, theirs, target)


def convert(bench, values, ours, theirs, target):
    source, destination = map(torch.from_numpy, (values, theirs))
    our_time = median_seconds(lambda: bench.client.convert(values, out=ours), 3)
    their_time = median_seconds(lambda: destination.copy_(source.cuda().half()), 3)
    assert np.array_equal(ours.view("u2"), theirs.view("u2"))
    return row(f"f32→f16, {values.nbytes >> 20} MiB", values, our_time, their_time, target)


def sums(bench):
    block, copies = np.random.default_rng(0).standard_normal(1 << 18, "f"), 1024
    values = np.tile(block, copies)
    source = torch.from_numpy(values)
    assert bench.client.reduce(values, "sum") == copies * math.fsum(block.tolist())
    our_time = median_seconds(lambda: bench.client.reduce(values, "sum"), 3)
    their_time = median_seconds(lambda: source.cuda().sum().item(), 3)
    yield row("Exact sum of f32, 1024 MiB", values, our_time, their_time, 2)


def row(work, values, our_time, their_time, target):
    ours, theirs = (values.nbytes / seconds / 1e9 for seconds in (our_time, their_time))
    return Row(13, f"{work}, plain memory", ours, "PyTorch pageable", theirs, "GB/s", target)


def rows(bench):
    yield from converts(bench)
    yield from sums(bench)
