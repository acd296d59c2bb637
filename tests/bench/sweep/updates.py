"""The sweep's atomic jobs: by index, by rows and by bins."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch

from .works import Work, draw_like, size_of, widened

UPDATES_AN_ELEMENT = 7
WIDEST_ROW = 769
BINS, RANGE = 255, (-10, 10)
EVEN_EDGES = np.linspace(*RANGE, BINS + 1)
UNEVEN_EDGES = np.sinh(np.linspace(-4, 4, BINS + 1))


@dataclass(frozen=True)
class Atomic(Work):
    op: str

    def __str__(self):
        return f"atomic {self.op} {self.type}"

    @property
    def adds(self):
        return self.op == "add"

    @property
    def exact_reference(self):
        return not self.adds or self.type.startswith("i")

    @property
    def order_matters(self):
        return not self.exact_reference

    def shapes(self, size):
        count = size // (size_of(self.type) + size_of("i64")) | 1
        return {
            "input": (self.type, (count,)),
            "index": ("i64", (count,)),
            "output": (self.type, (count // UPDATES_AN_ELEMENT | 1,)),
        }

    def draw(self, arrays):
        """The indices crowd toward zero."""
        super().draw(arrays)
        last = len(arrays.output) - 1
        arrays.index.copy_(draw_like(arrays.index).uniform_().square_().mul_(last)).clamp_(0, last)

    def run(self, client, arrays):
        client.atomic(arrays.output, self.op, arrays.index, arrays.input)

    def command(self, names):
        updates = "--op", self.op, "--index", names.index, "--values", names.input
        return "atomic", *updates, names.target, *names.unless_in_place("-o", names.output)

    def script(self):
        return f"output = np.array(target); np.{self._ufunc.__name__}.at(output, index, input)"

    @property
    def _ufunc(self):
        return np.add if self.adds else np.maximum

    def _update(self, target, index, values):
        return target.scatter_reduce_(0, index, values, "sum" if self.adds else "amax")

    def with_torch(self, arrays):
        target = self._update(widened(arrays.output), arrays.index, widened(arrays.input))
        arrays.output.copy_(target)

    def with_numpy(self, arrays):
        self._ufunc.at(arrays.output, arrays.index, arrays.input)

    def reference(self, arrays):
        target = self._update(arrays.output.double(), arrays.index, arrays.input.double())
        arrays.output.copy_(target + 0.0)  # for PyTorch, -0 can be the greater zero


@dataclass(frozen=True)
class AddRows(Atomic):
    op: str = "add"

    def __str__(self):
        return f"add rows of {self.type}"

    def shapes(self, size):
        count = size // size_of(self.type)
        width = min(WIDEST_ROW, math.isqrt(count) | 1)
        picks = size // (width * size_of(self.type) + size_of("i64")) | 1
        return {
            "input": (self.type, (picks, width)),
            "index": ("i64", (picks,)),
            "output": (self.type, (picks // UPDATES_AN_ELEMENT | 1, width)),
        }

    def run(self, client, arrays):
        client.atomic(arrays.output, "add", arrays.index, arrays.input, rows=True)

    def _update(self, target, index, values):
        return target.index_add_(0, index, values)


@functools.cache
def boundaries(even, device):
    """For `bucketize`. The last bin holds its upper edge too."""
    *edges, last = EVEN_EDGES if even else UNEVEN_EDGES
    return torch.tensor([*edges, np.nextafter(last, np.inf)], device=device)


def bins_of(points, even):
    """Counted from the bin for points below the edges."""
    return torch.bucketize(points, boundaries(even, points.device), right=True)


class CountInBins(Work):
    adds = True

    def __str__(self):
        return f"bin {self.type} evenly"

    def shapes(self, size):
        return {"input": (self.type, (size // size_of(self.type) | 1,)), "output": ("i64", (BINS,))}

    def run(self, client, arrays):
        client.bin(arrays.output, arrays.input, [RANGE])

    def with_torch(self, arrays):
        arrays.input.histc(BINS, *RANGE)

    def with_numpy(self, arrays):
        np.histogram(arrays.input, BINS, RANGE)

    def reference(self, arrays):
        bins = bins_of(arrays.input.double(), even=True)
        arrays.output.copy_(bins.bincount(minlength=BINS + 2)[1:-1])


class WeighInBins(Work):
    adds = order_matters = True
    exact_reference = False

    def __str__(self):
        return f"bin weighted {self.type} by edges with flow"

    def shapes(self, size):
        each = self.type, (size // (2 * size_of(self.type)) | 1,)
        return {"input": each, "aux": each, "output": (self.type, (BINS + 2,))}

    def run(self, client, arrays):
        client.bin(arrays.output, arrays.input, values=arrays.aux, edges=UNEVEN_EDGES, flow=True)

    def with_torch(self, arrays):
        arrays.output.index_add_(0, bins_of(arrays.input, even=False), arrays.aux)

    def with_numpy(self, arrays):
        np.bincount(UNEVEN_EDGES.searchsorted(arrays.input, "right"), arrays.aux, BINS + 2)
