"""What the sweep asks for: for each kind of job its operands, its call and its peers' calls.

A job's arrays come as a namespace by role, of NumPy arrays, device arrays or tensors.
"""

import math
from dataclasses import dataclass

import gpujob
import numpy as np

FILL_VALUE = 3  # as in single_jobs.c
UPDATES_AN_ELEMENT = 7
FP8_LARGEST = 448


def size_of(type):
    return gpujob.dtype(type).itemsize


def matrix(count):
    """Odd extents, with about `count` elements."""
    columns = math.isqrt(count) | 1
    return max(1, count // columns - 1) | 1, columns


def widened(tensor):
    """PyTorch has no arithmetic on FP8."""
    return tensor.half() if tensor.is_floating_point() and tensor.itemsize == 1 else tensor


@dataclass(frozen=True)
class Work:
    """`shapes(size)` gives each role's type and shape, for about `size` bytes in all."""

    type: str
    op = "-"
    exact_reference = True
    order_matters = False  # to the peer's result, unless it is told to be deterministic
    with_numpy = None

    @property
    def kind(self):
        return type(self).__name__.lower()

    def extents(self, shape):
        """The C job's outer, length and inner."""
        return 0, 0, 0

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

    def _of(self, tensor):
        if self.op == "var":
            return tensor.var(self.axis, correction=0)
        return tensor.amax(self.axis) if self.op == "max" else getattr(tensor, self.op)(self.axis)

    def with_torch(self, arrays):
        self._of(widened(arrays.input))

    def with_numpy(self, arrays):
        getattr(arrays.input, self.op)(self.axis)

    def reference(self, arrays):
        arrays.output.copy_(self._of(arrays.input.double()))


@dataclass(frozen=True)
class Atomic(Work):
    op: str

    def __str__(self):
        return f"atomic {self.op} {self.type}"

    @property
    def exact_reference(self):
        return self.op != "add" or self.type.startswith("i")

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

    def run(self, client, arrays):
        client.atomic(arrays.output, self.op, arrays.index, arrays.input)

    def command(self, names):
        updates = "--op", self.op, "--index", names.index, "--values", names.input
        return "atomic", *updates, names.target, *names.unless_in_place("-o", names.output)

    def _update(self, target, index, values):
        return target.scatter_reduce_(0, index, values, "sum" if self.op == "add" else "amax")

    def with_torch(self, arrays):
        target = self._update(widened(arrays.output), arrays.index, widened(arrays.input))
        arrays.output.copy_(target)

    def with_numpy(self, arrays):
        (np.add if self.op == "add" else np.maximum).at(arrays.output, arrays.index, arrays.input)

    def reference(self, arrays):
        target = self._update(arrays.output.double(), arrays.index, arrays.input.double())
        arrays.output.copy_(target + 0.0)  # for PyTorch, -0 can be the greater zero


class Scale(Work):
    def __str__(self):
        return f"scale {self.type} to FP8 by row"

    def shapes(self, size):
        shape = matrix(size // (size_of(self.type) + 1) | 1)
        scales = "f32", (shape[0], 1)
        return {"input": (self.type, shape), "output": ("e4m3fn", shape), "aux": scales}

    def extents(self, shape):
        return *shape, 1

    def run(self, client, arrays):
        client.quantize(arrays.input, "row", out=arrays.output, scales_out=arrays.aux)

    def with_torch(self, arrays):
        # By a tensor: on a GPU, PyTorch multiplies by a number's reciprocal.
        largest = arrays.input.abs().amax(1, keepdim=True).float()
        scales = largest / largest.new_full((), FP8_LARGEST)
        arrays.output.copy_(arrays.input / scales)


MAIN_WORKS = (Convert("f32", "f16"), Fill("f32"), Reduce("f32", "sum"), Atomic("f32", "add"))
OTHER_WORKS = (
    Scale("bf16"),
    Scale("f32"),
    Convert("f64", "f32"),
    Convert("bf16", "e4m3fn"),
    Convert("e5m2", "f32"),
    Convert("i64", "i16"),
    Convert("i8", "bf16"),
    Fill("bf16"),
    Fill("e4m3fn"),
    Fill("i64"),
    Reduce("f64", "var"),
    Reduce("f32", "sum", axis=0),
    Reduce("bf16", "max", "bf16", axis=1),
    Reduce("f16", "sum"),
    Reduce("e4m3fn", "sum"),
    Reduce("i16", "argmax", "i64"),
    Atomic("f64", "add"),
    Atomic("bf16", "add"),
    Atomic("e5m2", "max"),
    Atomic("i32", "add"),
)
