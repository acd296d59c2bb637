"""The plans of atomic updates, by index or by bin."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._core import arrays_within, has_shortcut
from ._errors import BadIndexError, InvalidError
from ._operands import Array, Input, Output, exactly_as, one_for_each, output, readable, writable
from ._plan import ATOMIC, Options, Plan
from ._stand_ins import Deferred
from ._types import dtype

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AtomicOptions(Options, total=False):
    relaxed: bool
    skip_nan: bool


@has_shortcut
def atomic(
    target: Output,
    op: str,
    index: Input,
    values: Input,
    *,
    expected: Input | None = None,
    fetch: bool | Output | None = False,
    rows: bool = False,
    **options: Unpack[AtomicOptions],
) -> Plan[Any]:
    """Updates `target` in place, by add, min, max, and, or, xor, exchange or cas.

    `index` counts elements of the flattened target, or is a tuple with an array for each axis. With
    `rows` it covers only the first axis, or the tuple's first axes, and picks whole rows. One value
    may stand for all. cas compares with `expected`. Returns `target`; or, with `fetch` (True or an
    array) and for cas, each update's old value.
    """
    updated = writable(target, atomic=True)
    rank = (len(index) if isinstance(index, tuple) else 1) if rows else updated.ndim
    if isinstance(index, tuple):
        indices: Array = _ravelled([_indices(each) for each in index], updated.shape[:rank])
    else:
        indices = _indices(index)
        if indices.ndim > 1 and rank > 1:
            given = readable(values) if isinstance(values, list | tuple) else values
            _refuse_coordinates(indices, given, rank)
    shape = indices.shape + updated.shape[rank:]
    fields = {**options, "inner": _row_width(updated, rank)} if rows else options
    compared: Any = exactly_as(expected, updated.dtype) if isinstance(expected, list) else expected
    if compared is not None:
        compared = one_for_each(compared, shape)
    old, result = None, target
    if (fetch is not False and fetch is not None) or op.lower() == "cas":
        old, result = output(None if isinstance(fetch, bool) else fetch, shape, updated.dtype)
    operands = one_for_each(values, shape), updated, indices, compared, old
    return ATOMIC, op, operands, fields, result


def _row_width(target: Array, rank: int) -> int:
    width = math.prod(target.shape[rank:])
    if rank > target.ndim or not width:
        raise InvalidError(f"a target of shape {target.shape} has no rows after {rank} of its axes")
    return width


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


@has_shortcut
def bin(
    target: Output,
    points: Input,
    ranges: Sequence[tuple[float, float] | None] | tuple[float, float] | None = None,
    values: Input = 1,
    *,
    edges: Sequence[Input | None] | Input | None = None,
    flow: bool = False,
    rows: bool = False,
    op: str = "add",
    **options: Unpack[AtomicOptions],
) -> Plan[Any]:
    """Like `atomic`, but each of the [n, d] points updates the bin that it falls in.

    `points` may also be a tuple with an array for each axis. The target's shape gives the number of
    bins. Each axis has a (low, high) in `ranges` or an array in `edges`, and None in the other.
    Points outside are left out, and counted in a future's tallies; with `flow`, each axis of the
    target has a place for them at either end. With `rows`, its further axes are a row for each bin.
    """
    updated = writable(target, atomic=True)
    coordinates = _side_by_side(points) if isinstance(points, tuple) else readable(points)
    rank = math.prod(coordinates.shape[1:]) if rows else updated.ndim
    if coordinates.shape[1:] != (rank,) and not coordinates.ndim == rank == 1:
        raise InvalidError(f"the points need shape (n, {rank}), not {coordinates.shape}")
    fields = {**options, "bin": True, "flow": flow, "length": rank}
    if rows:
        fields["inner"] = _row_width(updated, rank)
    bins = [extent - 2 * bool(flow) for extent in updated.shape[:rank]]
    # Earlier jobs may still have to write the ranges or the edges.
    given = [readable(each) for each in arrays_within((ranges, edges)) if each is not None]
    axes = Deferred(given, (), dtype("f64"), lambda: _axes(bins, ranges, edges))
    weights = one_for_each(values, coordinates.shape[:1] + updated.shape[rank:])
    operands = weights, updated, coordinates, axes if given else axes.array
    return ATOMIC, op, operands, fields, target


def _axes(bins: list[int], ranges: Any, edges: Any) -> NDArray[Any]:
    """As gpujob.h has them: low, high and bins for each axis, and then the edges."""
    ranges, edges = _for_each_axis(ranges, len(bins)), _for_each_axis(edges, len(bins))
    numbers: list[float] = []
    uneven = []
    for axis, (count, limits, own) in enumerate(zip(bins, ranges, edges, strict=True)):
        if (limits is None) == (own is None) or (own is None and len(limits) != 2):
            raise InvalidError(f"axis {axis} needs a (low, high) or edges, and not both")
        numbers += [*limits, count] if own is None else [math.nan, math.nan, count]
        if own is not None:
            uneven.append(np.asarray(readable(own), np.float64))
            if uneven[-1].shape != (count + 1,):
                raise InvalidError(f"axis {axis} has {count} bins, and needs {count + 1} edges")
    triples = np.array(numbers, np.float64)
    return np.concatenate([triples, *uneven]) if uneven else triples


def _for_each_axis(given: Any, rank: int) -> Any:
    if given is None:
        return [None] * rank
    if len(given) and given[0] is not None and not np.ndim(given[0]):
        given = [given]  # the numbers of a single axis
    if len(given) != rank:
        raise InvalidError(f"there must be a (low, high) or edges for each of {rank} axes")
    return given


def _side_by_side(points: tuple[Any, ...]) -> Deferred:
    columns = list(map(readable, points))
    lengths = {each.shape[:1] or (1,) for each in columns}
    if len(lengths) != 1:
        raise InvalidError("the tuple of points needs arrays of one length, one for each axis")
    shape = *lengths.pop(), sum(math.prod(each.shape[1:]) for each in columns)
    types = {dtype(each.dtype) for each in columns}
    joint = types.pop() if len(types) == 1 else dtype("f64")  # as which points are binned

    def stack() -> NDArray[Any]:
        return np.column_stack([np.asarray(each, joint) for each in columns])

    return Deferred(columns, shape, joint, stack)
