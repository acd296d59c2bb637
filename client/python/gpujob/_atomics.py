"""The plans of atomic updates, by index or by bin."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._errors import BadIndexError, InvalidError
from ._operands import Array, Input, Output, exactly_as, one_for_each, output, readable, writable
from ._plan import ATOMIC, Options, Plan
from ._stand_ins import Deferred
from ._types import dtype

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AtomicOptions(Options, total=False):
    relaxed: bool


def atomic(
    target: Output,
    op: str,
    index: Input,
    values: Input,
    *,
    expected: Input | None = None,
    fetch: bool | Output | None = False,
    **options: Unpack[AtomicOptions],
) -> Plan[Any]:
    """Updates `target` in place, by add, min, max, and, or, xor, exchange or cas.

    `index` counts elements of the flattened target, or is a tuple with an array for each axis. One
    value may stand for all. cas compares with `expected`. Returns `target`; or, with `fetch` (True
    or an array) and for cas, each update's old value.
    """
    updated = writable(target, atomic=True)
    if isinstance(index, tuple):
        indices: Array = _ravelled([_indices(each) for each in index], updated.shape)
    else:
        indices = _indices(index)
        if indices.ndim > 1 and updated.ndim > 1:
            given = readable(values) if isinstance(values, list | tuple) else values
            _refuse_coordinates(indices, given, updated.ndim)
    shape = indices.shape
    compared: Any = exactly_as(expected, updated.dtype) if isinstance(expected, list) else expected
    if compared is not None:
        compared = one_for_each(compared, shape)
    old, result = None, target
    if (fetch is not False and fetch is not None) or op.lower() == "cas":
        old, result = output(None if isinstance(fetch, bool) else fetch, shape, updated.dtype)
    operands = one_for_each(values, shape), updated, indices, compared, old
    return ATOMIC, op, operands, options, result


def _refuse_coordinates(index: Array, values: Any, rank: int) -> None:
    """Those of numpy.argwhere or nonzero would all be in range as flat indices. A value for each
    element of the table shows that it is not such."""
    if rank in (index.shape[0], index.shape[-1]) and getattr(values, "shape", ()) != index.shape:
        raise InvalidError(
            f"an index of shape {index.shape} suggests a column or a row for each axis of the "
            "target; pass a tuple of them, such as tuple(index.T), or flat indices as index.ravel()"
        )


def _indices(index: Input) -> Array:
    return np.empty(0, np.int64) if isinstance(index, list) and not index else readable(index)


def _ravelled(axes: list[Array], shape: tuple[int, ...]) -> Deferred:
    # NumPy would take a mask for the indices 0 and 1.
    if not axes or len(axes) != len(shape) or any(each.dtype.kind not in "iu" for each in axes):
        raise InvalidError(f"the index tuple needs integers for each axis of shape {shape}")
    try:
        updates = np.broadcast_shapes(*(each.shape for each in axes))
    except ValueError as cause:
        raise InvalidError(f"the arrays of the index tuple differ in shape: {cause}") from None

    def ravel() -> Any:
        arrays = [np.asarray(each) for each in axes]
        try:
            return np.ravel_multi_index(arrays, shape)
        except ValueError:
            raise BadIndexError(f"the index tuple reaches outside shape {shape}") from None

    return Deferred(axes, updates, np.dtype(np.intp), ravel)


def bin(
    target: Output,
    points: Input,
    ranges: Sequence[tuple[float, float]] | tuple[float, float],
    values: Input = 1,
    *,
    op: str = "add",
    **options: Unpack[AtomicOptions],
) -> Plan[Any]:
    """Like `atomic`, but each of the [n, d] points updates the bin that it falls in.

    `points` may also be a tuple with an array for each axis. The target's shape gives the number of
    bins, `ranges` has (low, high) for each of its axes, and the edges are NumPy's. Points outside
    are left out, and counted in a future's tallies.
    """
    updated = writable(target, atomic=True)
    rank = updated.ndim
    rows = _side_by_side(points) if isinstance(points, tuple) else _coordinates(points)
    limits = np.array(ranges, np.float64, ndmin=2)
    if limits.shape != (rank, 2):
        raise InvalidError(f"a target of shape {updated.shape} needs a (low, high) for each axis")
    if rows.shape[1:] != (rank,) and not rows.ndim == rank == 1:
        raise InvalidError(f"the points need shape (n, {rank}), not {rows.shape}")
    axes = np.empty((rank, 3))
    axes[:, :2], axes[:, 2] = limits, updated.shape
    operands = one_for_each(values, rows.shape[:1]), updated, rows, axes
    return ATOMIC, op, operands, {**options, "bin": True}, target


def _coordinates(points: Input) -> Array:
    if isinstance(points, list | tuple):
        return exactly_as(list(points), dtype("f64"))
    return readable(points)


def _side_by_side(points: tuple[Any, ...]) -> Deferred:
    columns = [_coordinates(each) for each in points]
    lengths = {each.shape[:1] or (1,) for each in columns}
    if len(lengths) != 1:
        raise InvalidError("the tuple of points needs arrays of one length, one for each axis")
    no_rows = np.column_stack([np.empty((0, *each.shape[1:]), each.dtype) for each in columns])

    def stack() -> NDArray[Any]:
        return np.column_stack([np.asarray(each) for each in columns])

    return Deferred(columns, (*lengths.pop(), *no_rows.shape[1:]), no_rows.dtype, stack)
