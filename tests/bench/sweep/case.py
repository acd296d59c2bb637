"""One work at one size: where its operands lie, their data, and the check of a result.

Each kind of memory is one arena of bytes, made once, and a case has the same place in all of them.
Data is made and results are checked in the named arena, which PyTorch maps.
"""

import math
from dataclasses import dataclass
from types import SimpleNamespace

import gpujob
import numpy as np
import torch

from ..harness import median_seconds, torch_type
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

    def of(self, arena):
        dtype = (torch_type if torch.is_tensor(arena) else gpujob.dtype)(self.type)
        return arena[self.start : self.start + self.bytes].view(dtype).reshape(self.shape)


def leave_zeromq(client):
    """A new connection stays on ZeroMQ until it has been busy, and a large case has few repeats."""
    for _ in range(FIRST_JOBS):
        client.fill(np.empty(1, np.uint8), 0)


class Arenas:
    """For cases of up to the given sizes, in GPU memory and in the host's."""

    def __init__(self, client, on_device, on_host):
        on_device, on_host = (int(size * SLACK) + 8 * PAGE for size in (on_device, on_host))
        self.client = client
        self.named = client.create_named("sweep", on_device, "u8")
        self.device = client.device_array(on_device, "u8")
        self.host = client.host_array(on_host, "u8")
        self.plain = np.ones(on_host, np.uint8)
        self.tensor = torch.from_dlpack(self.named)
        leave_zeromq(client)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.client.remove_named("sweep")


class Layout:
    """The part of a case that another process can be given."""

    def __init__(self, work, size):
        self.work, self.size = work, size
        self.operands, self.extent = {}, 0
        for role, (type, shape) in work.shapes(size).items():
            skew = 0 if work.aligned else SKEWS[role] * size_of(type)
            start = -(-self.extent // PAGE) * PAGE + skew
            self.operands[role] = operand = Operand(type, shape, start)
            self.extent = start + operand.bytes
        self.bytes = sum(operand.bytes for operand in self.operands.values())
        self.repeats = max(3, min(101, 1_000_000_000 // self.bytes))

    def arrays(self, arena):
        arrays = SimpleNamespace(**{role: each.of(arena) for role, each in self.operands.items()})
        self.work.arrange(arrays)
        return arrays

    def own_tensors(self):
        """For a peer in another process: like data, in that process's own GPU memory."""
        tensors = self.arrays(torch.zeros(self.extent, dtype=torch.uint8, device="cuda"))
        self.work.draw(tensors)
        return tensors

    def seconds(self, action):
        return median_seconds(action, self.repeats)


class Case(Layout):
    def __init__(self, bench, arenas, work, size):
        super().__init__(work, size)
        self.bench, self.arenas = bench, arenas
        self.tensors = self.arrays(arenas.tensor)
        work.draw(self.tensors)
        self.clear_results()
        work.reference(self.tensors)
        self.expected = {role: getattr(self.tensors, role).clone() for role in work.results}
        self.clear_results()

    def clear_results(self):
        for role in self.work.results:
            getattr(self.tensors, role).view(torch.uint8).zero_()
        torch.cuda.synchronize()

    def copy_to(self, memory):
        """Returns that memory's arena, with the case's data in it."""
        source, arena = self.arenas.named[: self.extent], getattr(self.arenas, memory)
        if memory == "device":
            arena[: self.extent].write(source)
        elif memory != "named":
            source.read(arena[: self.extent])
        return arena

    def check(self, arrays=None, runs=1):
        """Checks the results in the named arena, or in `arrays` from elsewhere, of so many runs."""
        for role in self.work.results if arrays else ():
            self.operands[role].of(self.arenas.named).write(getattr(arrays, role))
        for role, expected in self.expected.items():
            right = self._agree(getattr(self.tensors, role), expected, runs)
            assert right, f"{self.work}, {self.bytes} bytes: a wrong {role}"
        self.clear_results()

    def _agree(self, actual, expected, runs):
        """A float sum in the reference is rounded at each step in f64, so it may be a last place
        off, and so may each run that adds."""
        adds = runs if self.work.adds else 1
        expected = expected if adds == 1 else adds * expected
        if self.work.exact_reference or not actual.is_floating_point():
            return torch.equal(actual.view(torch.uint8), expected.view(torch.uint8))
        tolerance = max(torch.finfo(actual.dtype).eps, 1e-9)
        return torch.allclose(actual.double(), expected.double(), adds * tolerance, adds * 1e-9)
