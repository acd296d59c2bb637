"""The plans of conversions to and from the block formats."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._errors import InvalidError
from ._operands import Array, Input, Output, output, readable, scalar
from ._plan import SCALE, Options, Plan
from ._types import TypeLike

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _Layout(NamedTuple):
    codes: str
    in_byte: int
    scales: str | None  # None for the matrix's own type
    block: int  # 0 for a whole row


_LAYOUTS = {
    "nvfp4": _Layout("u8", 2, "e4m3fn", 16),
    "nvfp4_modelopt": _Layout("u8", 2, "e4m3fn", 16),
    "mxfp4": _Layout("u8", 2, "u8", 32),
    "mxfp8": _Layout("e4m3fn", 1, "u8", 32),
    "int4": _Layout("u8", 2, None, 128),
    "int8": _Layout("i8", 1, None, 0),
    "int8_packed": _Layout("u8", 1, None, 0),
}


def global_scale(largest: float) -> float:
    """NVFP4's global scale for matrices whose largest magnitude is `largest`."""
    with np.errstate(all="ignore"):
        scale = np.float32(1) / np.float32(largest) * np.float32(448 * 6)
    return float(scale) if 0 < scale < np.inf else 1.0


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
    layout, (rows, columns) = _layout(format), _shape(source)
    block = block or layout.block or columns or 1
    codes, values = output(out, (rows, columns // layout.in_byte), layout.codes)
    scale_type = layout.scales or (source.dtype if scales_out is None else None)
    factors, scales = output(scales_out, (rows, columns // block), scale_type)
    fields = {**options, **_fields(format, rows, columns, block), "no_search": not search}
    return SCALE, "quantize", (source, codes, _f32(global_scale), factors), fields, (values, scales)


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
    columns = width * _layout(format).in_byte
    if scale_rows != rows or columns % (across or 1):
        raise InvalidError(f"scales of shape {factors.shape} do not suit {rows} rows of {columns}")
    destination, result = output(out, (rows, columns), "f32" if to is None and out is None else to)
    fields = {**options, **_fields(format, rows, columns, columns // (across or 1))}
    return SCALE, "dequantize", (source, destination, _f32(global_scale), factors), fields, result


def _layout(format: str) -> _Layout:
    if format not in _LAYOUTS:
        raise InvalidError(f"unknown block format {format!r}; use one of {', '.join(_LAYOUTS)}")
    return _LAYOUTS[format]


def _shape(matrix: Array) -> tuple[int, ...]:
    if matrix.ndim != 2:
        raise InvalidError(f"scaling takes a matrix, not an array of shape {matrix.shape}")
    return matrix.shape


def _fields(format: str, rows: int, columns: int, block: int) -> dict[str, Any]:
    return {"format": format, "outer": rows, "length": columns, "inner": 1, "tile_columns": block}


def _f32(number: float | None) -> Any:
    return None if number is None else scalar(np.float32(number))
