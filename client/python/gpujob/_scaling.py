"""The plans of scaled conversions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from ._errors import InvalidError
from ._operands import Array, Input, Output, exactly_as, output, readable
from ._plan import SCALE, Options, Plan
from ._types import TypeLike, dtype

if TYPE_CHECKING:
    from typing_extensions import Unpack

Tile: TypeAlias = Literal["tensor", "row", "block"] | tuple[int, int]

_TILES = {"tensor": (0, 0), "row": (1, 0), "block": (128, 128)}


def quantize(
    matrix: Input,
    by: Tile = "tensor",
    *,
    scales: Input | None = None,
    out: Output | None = None,
    scales_out: Output | None = None,
    **options: Unpack[Options],
) -> Plan[tuple[Any, Any]]:
    """Converts a matrix to scaled e4m3fn. Returns the values and their f32 scales.

    What shares a scale is the "tensor", a "row" or a 128 x 128 "block". The scales are found,
    unless `scales` gives them; then `by` may be any (rows, columns), where 0 is the whole axis.
    """
    source = readable(matrix)
    fields, grid = _tiling(source, by, options)
    if scales is not None and scales_out is not None:
        raise TypeError("give scales= or scales_out=, not both")
    if scales is None:
        op, (factors, scales) = "quantize", output(scales_out, grid, "f32")
    else:
        op, factors = "quantize_with", _given_scales(scales, grid)
        scales = factors if isinstance(factors, np.ndarray) else scales
    destination, values = output(out, source.shape, "e4m3fn")
    return SCALE, op, (source, destination, None, factors), fields, (values, scales)


def dequantize(
    matrix: Input,
    scales: Input,
    by: Tile = "tensor",
    to: TypeLike | None = None,
    *,
    out: Output | None = None,
    **options: Unpack[Options],
) -> Plan[Any]:
    """Multiplies scaled e4m3fn values by their scales, into `out` or type `to` (f32 by default)."""
    source = readable(matrix)
    fields, grid = _tiling(source, by, options)
    destination, result = output(out, source.shape, "f32" if to is None and out is None else to)
    operands = source, destination, None, _given_scales(scales, grid)
    return SCALE, "dequantize", operands, fields, result


def _tiling(matrix: Array, by: Tile, options: Options) -> tuple[dict[str, Any], tuple[int, ...]]:
    """The job's fields, and the shape of its scales."""
    if matrix.ndim != 2:
        raise InvalidError(f"scaling takes a matrix, not an array of shape {matrix.shape}")
    tile = _TILES.get(by) if isinstance(by, str) else by
    if tile is None:
        raise InvalidError(f"scales are by tensor, row, block or (rows, columns), not by {by!r}")
    grid = tuple(-(-n // step) if step else 1 for n, step in zip(matrix.shape, tile, strict=True))
    extents = {"outer": matrix.shape[0], "length": matrix.shape[1], "inner": 1}
    fields = {**options, **extents, "tile_rows": tile[0], "tile_columns": tile[1]}
    return fields, () if by == "tensor" else grid


def _given_scales(scales: Input, grid: tuple[int, ...]) -> Array:
    factors = (
        exactly_as(scales, dtype("f32")) if isinstance(scales, list | float) else readable(scales)
    )
    if factors.size != math.prod(grid) or (factors.ndim == len(grid) and factors.shape != grid):
        raise InvalidError(f"the scales have shape {factors.shape}, but by= calls for {grid}")
    return factors
