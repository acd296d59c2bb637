"""The plans of scaled conversions: to and from FP8 by tile, and the block formats."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from . import _core
from ._errors import InvalidError
from ._operands import Array, Input, Output, exactly_as, output, readable, scalar
from ._plan import SCALE, Options, Plan
from ._types import TypeLike, dtype

if TYPE_CHECKING:
    from typing_extensions import Unpack

Tile: TypeAlias = Literal["tensor", "row", "block"] | tuple[int, int]

_TILES = {"tensor": (0, 0), "row": (1, 0), "block": (128, 128)}
_INT4_BLOCK = 128


@_core.has_shortcut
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


@_core.has_shortcut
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


def global_scale(largest: float) -> float:
    """NVFP4's global scale for matrices whose largest magnitude is `largest`."""
    with np.errstate(all="ignore"):
        scale = np.float32(1) / np.float32(largest) * np.float32(448 * 6)
    return float(scale) if 0 < scale < np.inf else 1.0


@_core.has_shortcut
def quantize_blocks(
    matrix: Input,
    format: str,
    *,
    global_scale: float | None = None,
    block: int | None = None,
    search: bool = True,
    out: Output | None = None,
    scales_out: Output | None = None,
    **options: Unpack[Options],
) -> Plan[tuple[Any, Any]]:
    """Converts a matrix to "nvfp4", "mxfp4", "mxfp8", "int4" or "int8". Returns codes and scales.

    NVFP4 needs a `global_scale`, from the function of that name. Integers take a `block`. The 4-bit
    formats search for each block's best scale; without `search` it is compressed-tensors' choice.
    """
    source = readable(matrix)
    (code_type, in_byte, scale_type, own_block), (rows, columns) = _layout(format), _shape(source)
    block = block or own_block or (_INT4_BLOCK if format == "int4" else columns or 1)
    if block < 0:
        raise InvalidError(f"a block is a number of columns, and cannot be {block}")
    codes, values = output(out, (rows, columns // in_byte), code_type)
    to = scale_type or (source.dtype if scales_out is None else None)
    factors, scales = output(scales_out, (rows, columns // block), to)
    fields = _fields(
        options, rows, columns, format=format, tile_columns=block, no_search=not search
    )
    operands = source, codes, _global(format, global_scale), factors
    return SCALE, "quantize", operands, fields, (values, scales)


@_core.has_shortcut
def dequantize_blocks(
    codes: Input,
    scales: Input,
    format: str,
    to: TypeLike | None = None,
    *,
    global_scale: float | None = None,
    out: Output | None = None,
    **options: Unpack[Options],
) -> Plan[Any]:
    """Multiplies codes by their blocks' scales, into `out` or type `to` (f32 by default)."""
    source, factors = readable(codes), readable(scales)
    (rows, width), (scale_rows, across) = _shape(source), _shape(factors)
    columns = width * _layout(format)[1]
    if scale_rows != rows or columns % (across or 1):
        raise InvalidError(f"scales of shape {factors.shape} do not suit {rows} rows of {columns}")
    destination, result = output(out, (rows, columns), "f32" if to is None and out is None else to)
    fields = _fields(options, rows, columns, format=format, tile_columns=columns // (across or 1))
    operands = source, destination, _global(format, global_scale), factors
    return SCALE, "dequantize", operands, fields, result


def _layout(format: str) -> tuple[str, int, str | None, int]:
    if format not in _core.BLOCK_FORMATS:
        known = ", ".join(_core.BLOCK_FORMATS)
        raise InvalidError(f"unknown block format {format!r}; use one of {known}")
    return _core.BLOCK_FORMATS[format]


def _shape(matrix: Array) -> tuple[int, ...]:
    if matrix.ndim != 2:
        raise InvalidError(f"scaling takes a matrix, not an array of shape {matrix.shape}")
    return matrix.shape


def _fields(options: Options, rows: int, columns: int, **more: Any) -> dict[str, Any]:
    return {**options, "outer": rows, "length": columns, "inner": 1, **more}


def _global(format: str, scale: float | None) -> Any:
    if scale is None and format.startswith("nvfp4"):
        raise InvalidError(
            f"{format} needs its global scale; pass global_scale=gpujob.global_scale(largest)"
        )
    return None if scale is None else scalar(np.float32(scale))


def _tiling(matrix: Array, by: Tile, options: Options) -> tuple[dict[str, Any], tuple[int, ...]]:
    """The job's fields, and the shape of its scales."""
    shape = _shape(matrix)
    tile = _TILES.get(by) if isinstance(by, str) else by
    if tile is None:
        raise InvalidError(f"scales are by tensor, row, block or (rows, columns), not by {by!r}")
    grid = tuple(-(-n // step) if step else 1 for n, step in zip(shape, tile, strict=True))
    fields = _fields(options, *shape, tile_rows=tile[0], tile_columns=tile[1])
    return fields, () if by == "tensor" else grid


def _given_scales(scales: Input, grid: tuple[int, ...]) -> Array:
    factors = (
        exactly_as(scales, dtype("f32")) if isinstance(scales, list | float) else readable(scales)
    )
    if factors.size != math.prod(grid) or (factors.ndim == len(grid) and factors.shape != grid):
        raise InvalidError(f"the scales have shape {factors.shape}, but by= calls for {grid}")
    return factors
