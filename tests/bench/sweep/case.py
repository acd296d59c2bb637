"""One work at one size: where its operands lie, their data, and the check of a result.

Each kind of memory is one arena of bytes, made once, and a case has the same place in all of them.
Data is made and results are checked in the named arena, which PyTorch maps.
"""

import functools
import math
from dataclasses import dataclass
from types import SimpleNamespace

import gpujob
import numpy as np

from ..harness import median_seconds
from .works import size_of

PAGE = 4096
SKEWS = {"input": 3, "output": 5, "index": 1, "aux": 7}  # elements past a page's start
SLACK = 1.15  # of an arena over a case's size: a target or scales come on top
FIRST_JOBS = 100  # as in single_jobs.c


@dataclass
class Operand:
    type: str
    shape: tuple[int, ...]
    start: int

    @property
    def bytes(self):
        return math.prod(self.shape) * size_of(self.type)

    def of(self, arena, dtype=gpujob.dtype):
        return (
            arena[self.start : self.start + self.bytes].view(dtype(self.type)).reshape(self.shape)
        )


def warm_up(client):
    """A new connection stays on ZeroMQ until it has been busy, and a large case has few repeats."""
    for _ in range(FIRST_JOBS):
        client.fill(np.empty(1, np.uint8), 0)


class Arenas:
    """For cases of up to the given sizes, in GPU memory and in the host's."""

    def __init__(self, bench, on_device, on_host):
        on_device, on_host = (int(size * SLACK) + 8 * PAGE for size in (on_device, on_host))
        self.client = bench.client
        self.named = self.client.create_named("sweep", on_device, "u8")
        self.device = self.client.device_array(on_device, "u8")
        self.host = self.client.host_array(on_host, "u8")
        self.plain = np.ones(on_host, np.uint8)
        self.tensor = bench.torch.from_dlpack(self.named)
        warm_up(self.client)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.client.remove_named("sweep")


class Case:
    def __init__(self, bench, arenas, work, size):
        self.bench, self.arenas, self.work = bench, arenas, work
        self.operands, self.extent = {}, 0
        for role, (type, shape) in work.shapes(size).items():
            start = -(-self.extent // PAGE) * PAGE + SKEWS[role] * size_of(type)
            self.operands[role] = operand = Operand(type, shape, start)
            self.extent = start + operand.bytes
        self.bytes = sum(operand.bytes for operand in self.operands.values())
        self.repeats = max(3, min(101, 1_000_000_000 // self.bytes))
        self.tensors = self.arrays(arenas.tensor, bench.torch_type)
        self._make_data()

    def arrays(self, arena, *dtype):
        views = {role: operand.of(arena, *dtype) for role, operand in self.operands.items()}
        return SimpleNamespace(**views)

    def _make_data(self):
        """Heavy-tailed values that every type holds, and indices that crowd toward zero."""
        torch, tensors = self.bench.torch, self.tensors
        draw = functools.partial(torch.empty_like, dtype=torch.float32)
        if "input" in self.operands:
            tensors.input.copy_(draw(tensors.input).cauchy_().clamp_(-100, 100))
            if tensors.input.dtype == torch.float64:
                tensors.input.mul_(math.e / 3)
        if "index" in self.operands:
            last = tensors.output.numel() - 1
            tensors.index.copy_(draw(tensors.index).uniform_().square_().mul_(last)).clamp_(0, last)
        self.clear_output()
        self.work.reference(tensors)
        self.expected = tensors.output.clone()
        self.clear_output()

    def clear_output(self):
        self.tensors.output.view(self.bench.torch.uint8).zero_()
        self.bench.torch.cuda.synchronize()

    def copy_to(self, memory):
        """Returns that memory's arena, with the case's data in it."""
        source, arena = self.arenas.named[: self.extent], getattr(self.arenas, memory)
        if memory == "device":
            arena[: self.extent].write(source)
        elif memory != "named":
            source.read(arena[: self.extent])
        return arena

    def check(self, output=None):
        """Checks the named arena's output, or one from elsewhere. A float sum in the reference is
        rounded at each step in f64, so it may be a last place off."""
        torch = self.bench.torch
        if output is not None:
            self.operands["output"].of(self.arenas.named).write(output)
        actual, expected = self.tensors.output, self.expected
        if self.work.exact_reference or not actual.is_floating_point():
            right = torch.equal(actual.view(torch.uint8), expected.view(torch.uint8))
        else:
            tolerance = max(torch.finfo(actual.dtype).eps, 1e-9)
            right = torch.allclose(actual.double(), expected.double(), tolerance, 1e-9)
        assert right, f"{self.work}, {self.bytes} bytes: a wrong result"
        self.clear_output()

    def seconds(self, action):
        return median_seconds(action, self.repeats)
