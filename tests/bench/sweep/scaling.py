"""The sweep's scale jobs: FP8 by row, and the block formats."""

import math
from dataclasses import dataclass

import gpujob
import torch

from ..formats import FP8_LARGEST, to_fp4, to_integers, to_mxfp8
from .works import LARGEST_VALUE, Work, matrix, size_of

GLOBAL_SCALE = gpujob.global_scale(LARGEST_VALUE)
# The codes' type and how many share a byte, the scales' type, and the block or 0 for a row.
FORMATS = {
    "nvfp4": ("u8", 2, "e4m3fn", 16),
    "mxfp4": ("u8", 2, "u8", 32),
    "mxfp8": ("e4m3fn", 1, "u8", 32),
    "int4": ("u8", 2, "bf16", 128),
    "int8": ("i8", 1, "bf16", 0),
}


class Quantize(Work):
    results = "output", "aux"

    def reference(self, arrays):
        for role, result in zip(self.results, self.formula(arrays), strict=True):
            getattr(arrays, role).view_as(result).copy_(result)


class Scale(Quantize):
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

    def _scales(self, values):
        # By a tensor: on a GPU, PyTorch multiplies by a number's reciprocal.
        largest = values.abs().amax(1, keepdim=True).float()
        return largest / largest.new_full((), FP8_LARGEST)

    def formula(self, arrays):
        scales = self._scales(arrays.input)
        return (arrays.input / scales).to(arrays.output.dtype), scales

    def with_torch(self, arrays):
        arrays.output.copy_(arrays.input / self._scales(arrays.input))


@dataclass(frozen=True)
class Blocks(Quantize):
    """Without the search, which the peers lack."""

    format: str
    aligned = True

    def __str__(self):
        return f"quantize {self.type} to {self.format}"

    def shapes(self, size):
        codes, in_byte, scales, block = FORMATS[self.format]
        count = int(size / (size_of(self.type) + 1 / in_byte))
        columns = (math.isqrt(count) // 128 | 1) * 128
        rows = count // columns
        return {
            "input": (self.type, (rows, columns)),
            "output": (codes, (rows, columns // in_byte)),
            "aux": (scales, (rows, columns // (block or columns))),
        }

    def arrange(self, arrays):
        arrays.blocks = arrays.input.reshape(*arrays.aux.shape, -1)
        if torch.is_tensor(arrays.input):
            arrays.global_scale = torch.tensor(GLOBAL_SCALE, device=arrays.input.device)

    def run(self, client, arrays):
        client.quantize_blocks(
            arrays.input,
            self.format,
            global_scale=GLOBAL_SCALE if self.format == "nvfp4" else None,
            search=False,
            out=arrays.output,
            scales_out=arrays.aux,
        )

    def formula(self, arrays):
        if self.format.endswith("fp4"):
            return to_fp4(arrays.blocks, arrays.global_scale if self.format == "nvfp4" else None)
        if self.format == "mxfp8":
            return to_mxfp8(arrays.blocks)
        return to_integers(arrays.blocks, 4 if self.format == "int4" else 8)
