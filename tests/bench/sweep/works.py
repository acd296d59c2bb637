"""What the sweep asks for: for each kind of job its operands, its call and its peers' calls.

A job's arrays come as a namespace by role, of NumPy arrays, device arrays or tensors.
"""

import itertools
import math
from dataclasses import dataclass

import gpujob
import numpy as np
import torch

FILL_VALUE = 3  # as in single_jobs.c
LARGEST_VALUE = 100
LIST_LENGTH = 32


def size_of(type):
    return gpujob.dtype(type).itemsize


def matrix(count):
    """Odd extents, with about `count` elements."""
    columns = math.isqrt(count) | 1
    return max(1, count // columns - 1) | 1, columns


def widened(tensor):
    """PyTorch has no arithmetic on FP8."""
    return tensor.half() if tensor.is_floating_point() and tensor.itemsize == 1 else tensor


def draw_like(tensor):
    return torch.empty_like(tensor, dtype=torch.float32)


def draw_values(tensor):
    """Heavy-tailed values that every type holds."""
    tensor.copy_(draw_like(tensor).cauchy_().clamp_(-LARGEST_VALUE, LARGEST_VALUE))
    if tensor.dtype == torch.float64:
        tensor.mul_(math.e / 3)


@dataclass(frozen=True)
class Work:
    """A subclass has these methods, but for those that its routes do not need.

    shapes(size)         each role's type and shape, for about `size` bytes in all
    run(client, arrays)  the job, on a client, a batch or the package
    command(names)       the same for gpujobctl
    script()             the peer of that: a line of NumPy that sets `output`
    formula(arrays)      PyTorch code that returns the results, and can be compiled
    with_torch(arrays)   eager PyTorch, and with_numpy(arrays) NumPy
    reference(arrays)    writes the right results
    """

    type: str
    op = "-"
    results = ("output",)
    aligned = False  # as an allocator leaves a model's tensors
    adds = False  # to its output
    exact_reference = True
    order_matters = False  # to the peer's result, unless it is told to be deterministic
    with_numpy = None

    @property
    def kind(self):
        return type(self).__name__.lower()

    def extents(self, shape):
        """The C job's outer, length and inner."""
        return 0, 0, 0

    def arrange(self, arrays):
        """Adds views that the calls need, so that they are not made while timed."""

    def draw(self, arrays):
        for role in vars(arrays).keys() & {"input", "aux"} - {*self.results}:
            draw_values(getattr(arrays, role))

    def with_torch(self, arrays):
        self.formula(arrays)

    def reference(self, arrays):
        self.with_torch(arrays)


@dataclass(frozen=True)
class Convert(Work):
    to: str

    def __str__(self):
        return f"convert {self.type} to {self.to}"

    def shapes(self, size):
        shape = (size // (size_of(self.type) + size_of(self.to)) | 1,)
        return {"input": (self.type, shape), "output": (self.to, shape)}

    def run(self, client, arrays):
        client.convert(arrays.input, out=arrays.output)

    def command(self, names):
        return "convert", "--to", self.to, names.input, "-o", names.output

    def script(self):
        return f"output = input.astype('{gpujob.dtype(self.to)}')"

    def formula(self, arrays):
        return arrays.input.to(arrays.output.dtype)

    def with_torch(self, arrays):
        arrays.output.copy_(arrays.input)

    def with_numpy(self, arrays):
        np.copyto(arrays.output, arrays.input, "unsafe")


class Fill(Work):
    def __str__(self):
        return f"fill {self.type}"

    def shapes(self, size):
        return {"output": (self.type, (size // size_of(self.type) | 1,))}

    def run(self, client, arrays):
        client.fill(arrays.output, FILL_VALUE)

    def command(self, names):
        what = "--type", self.type, "--value", FILL_VALUE, "--count", names.count
        return "fill", *what, "-o", names.output

    def script(self):
        return f"output = np.full(count, {FILL_VALUE}, '{gpujob.dtype(self.type)}')"

    def formula(self, arrays):
        return torch.full_like(arrays.output, FILL_VALUE)

    def with_torch(self, arrays):
        arrays.output.fill_(FILL_VALUE)

    def with_numpy(self, arrays):
        arrays.output.fill(FILL_VALUE)


@dataclass(frozen=True)
class Reduce(Work):
    op: str
    to: str = "f64"
    axis: int | None = None
    exact_reference = False

    def __str__(self):
        return f"{self.op} {self.type}" + ("" if self.axis is None else f" along axis {self.axis}")

    def shapes(self, size):
        count = size // size_of(self.type) | 1
        shape = (count,) if self.axis is None else matrix(count)
        results = 1 if self.axis is None else shape[1 - self.axis]
        return {"input": (self.type, shape), "output": (self.to, (results,))}

    def extents(self, shape):
        axis = self.axis or 0
        return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])

    def run(self, client, arrays):
        client.reduce(arrays.input, self.op, axis=self.axis, out=arrays.output)

    def command(self, names):
        return "reduce", "--op", self.op, names.input, "-o", names.output

    def script(self):
        return f"output = input.{self.op}()"

    def _of(self, tensor):
        if self.op in ("var", "std"):
            return getattr(tensor, self.op)(self.axis, correction=0)
        return tensor.amax(self.axis) if self.op == "max" else getattr(tensor, self.op)(self.axis)

    def formula(self, arrays):
        return self._of(widened(arrays.input))

    def with_numpy(self, arrays):
        getattr(arrays.input, self.op)(self.axis)

    def reference(self, arrays):
        arrays.output.copy_(self._of(arrays.input.double()))


@dataclass(frozen=True)
class Pairs(Work):
    op: str
    exact_reference = False

    def __str__(self):
        return f"{self.op} {self.type}"

    def shapes(self, size):
        each = self.type, (size // (2 * size_of(self.type)) | 1,)
        return {"input": each, "aux": each, "output": ("f64", (1,))}

    def run(self, client, arrays):
        client.reduce_pairs(arrays.input, arrays.aux, self.op, out=arrays.output)

    def _of(self, a, b):
        if self.op == "dot":
            return torch.dot(a, b)
        if self.op == "sqdist":
            return torch.nn.functional.mse_loss(a, b, reduction="sum")
        return torch.dist(a, b, 2 if self.op == "dist" else math.inf)

    def formula(self, arrays):
        return self._of(arrays.input, arrays.aux)

    def with_numpy(self, arrays):
        if self.op == "dot":
            return arrays.input.dot(arrays.aux)
        difference = arrays.input - arrays.aux
        return abs(difference).max() if self.op == "maxdiff" else difference.dot(difference)

    def reference(self, arrays):
        arrays.output.copy_(self._of(arrays.input.double(), arrays.aux.double()))


def pieces(array):
    """Aligned, and of lengths that differ up to eightfold."""
    shares = (np.arange(LIST_LENGTH) / LIST_LENGTH) ** 1.5
    starts = [int(share * len(array)) // 128 * 128 for share in shares]
    return [array[start:end] for start, end in itertools.pairwise([*starts, None])]


class ConvertEach(Convert):
    aligned = True

    def __str__(self):
        return f"convert {LIST_LENGTH} arrays of {self.type} to {self.to}"

    def arrange(self, arrays):
        arrays.inputs, arrays.outputs = pieces(arrays.input), pieces(arrays.output)

    def run(self, client, arrays):
        client.convert_each(arrays.inputs, out=arrays.outputs)

    def with_torch(self, arrays):
        torch._foreach_copy_(arrays.outputs, arrays.inputs)


@dataclass(frozen=True)
class Norms(Work):
    each: bool
    aligned = True
    exact_reference = False

    def __str__(self):
        return f"{'norms' if self.each else 'one norm'} of {LIST_LENGTH} arrays of {self.type}"

    def shapes(self, size):
        output = "f64", (LIST_LENGTH if self.each else 1,)
        return {"input": (self.type, (size // size_of(self.type),)), "output": output}

    def arrange(self, arrays):
        arrays.inputs = pieces(arrays.input)

    def run(self, client, arrays):
        job = client.reduce_each if self.each else client.reduce
        job(arrays.inputs, "norm", out=arrays.output)

    def with_torch(self, arrays):
        norms = torch._foreach_norm(arrays.inputs)
        return norms if self.each else torch.linalg.vector_norm(torch.stack(norms))

    def reference(self, arrays):
        parts = arrays.inputs if self.each else [arrays.input]
        arrays.output.copy_(torch.stack([part.double().norm() for part in parts]))
