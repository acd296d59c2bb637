"""The plans of reductions, of one array or of many, and of merging their exact states."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Iterable, Iterator, Sequence, ValuesView
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy import empty, ndarray
from numpy.typing import NDArray

from ._core import Slice, has_shortcut, state_size, survey
from ._errors import InvalidError
from ._numpy import without_missing_integers
from ._operands import Array, Input, Output, each_of, output, readable, rearranged
from ._plan import REDUCE, Options, Plan
from ._stand_ins import Deferred
from ._tensors import is_tensor
from ._types import TYPES, Dtype, TypeLike, dtype, joint_dtype, result_dtype, widest_dtype

if TYPE_CHECKING:
    from typing_extensions import Unpack

Axis: TypeAlias = int | tuple[int, ...] | None

FINAL_OPTIONS = ("round", "overflow", "seed", "ddof")  # they act when a state becomes a result

_LAZY = (Iterator, ValuesView)  # such as a model's parameters
_STATS_WORDS = 8
_STATE_TYPE_BYTE = 6  # docs/reductions.md has the format
_MIXING_TYPES = ("sum", "mean", "var", "std", "norm")  # whose states of any types merge


class ReduceOptions(Options, total=False):
    skip_nan: bool
    ddof: int


@dataclass(frozen=True)
class Stats:
    """`min` to `std` cover the finite values, and are None where there are too few.

    Along an axis each field is an array, and has NaN in place of None.
    """

    count: Any
    min: Any
    max: Any
    mean: Any
    std: Any
    nans: Any
    infinities: Any
    zeros: Any


@has_shortcut
def reduce(
    array: Input | Iterable[Input],
    op: str,
    *,
    axis: Axis = None,
    to: TypeLike | None = None,
    out: Output | None = None,
    to_state: bool = False,
    **options: Unpack[ReduceOptions],
) -> Plan[Any]:
    """Reduces exactly, by sum, mean, var, std, norm, min, max, absmax, argmin, argmax or stats.

    A list of arrays, of any shapes, is reduced as a whole. Returns a NumPy scalar, an array (with
    `axis`), a Stats, or `out`. With `to_state` it returns exact states for `merge`: a uint8 array
    with a last axis for each state's bytes.
    """
    _require_name(op)
    fields = {**options, "to_state": to_state}
    if axis is None and type(array) is not ndarray and not depends_on_order(op):
        if type(array) is not list and isinstance(array, _LAZY):
            array = list(array)
        if _is_list_of_arrays(array):
            sources, _, types = each_of(list(array), readable)  # type: ignore[arg-type]
            if len(set(map(dtype, types))) == 1 or op.lower() in _MIXING_TYPES:
                room = _result(op, joint_dtype(types), (), to, out, to_state)
                return _total(op, sources, fields, *room)
        elif options.get("skip_nan") and op.lower() != "stats":
            array = without_missing_integers(array)
    source = readable(array)
    shape: tuple[int, ...] = ()
    if axis is not None:
        source, shape = _along(source, source.shape, axis, fields)
    elif type(source) is ndarray and not source.flags.c_contiguous and not depends_on_order(op):
        source = source.transpose(np.argsort(source.strides)[::-1])  # may save a copy
    destination, result = _result(op, source.dtype, shape, to, out, to_state)
    return REDUCE, op, (source, destination), fields, result


def _require_name(op: object) -> None:
    if not isinstance(op, str):
        raise TypeError(
            f'reduce takes an array, then a name such as "sum", not a {type(op).__name__}'
        )


def _is_list_of_arrays(given: object) -> bool:
    if not isinstance(given, list | tuple) or not given or not is_tensor(given[0]):
        return False
    return bool(survey(list(given))) or all(map(is_tensor, set(map(type, given))))


def _total(
    op: str, sources: list[Array], fields: Any, destination: Array, result: Any
) -> Plan[Any]:
    states = empty((len(sources), state_size(op)), np.uint8)
    early = {name: value for name, value in fields.items() if name not in FINAL_OPTIONS}
    return [
        (REDUCE, op, (sources, states), {**early, "to_state": True}, None),
        (REDUCE, op, (states, destination), {**fields, "from_states": True}, result),
    ]


@has_shortcut
def reduce_each(
    arrays: Iterable[Input],
    op: str,
    *,
    to: TypeLike | None = None,
    out: Output | None = None,
    **options: Unpack[ReduceOptions],
) -> Plan[Any]:
    """`reduce` for each of many arrays, in one call.

    Returns an array with an element for each, or `out`; for "stats", a list of Stats.
    """
    _require_name(op)
    sources, _, types = each_of(list(arrays), readable)
    if op.lower() == "stats":
        if out is not None or to is not None:
            raise InvalidError("the stats of many arrays come as a list, and take no to= or out=")
        words = empty((len(sources), _STATS_WORDS), np.uint64)
        values = [each.dtype for each in sources]
        return REDUCE, op, (sources, words), options, lambda: list(map(_stats, words, values))
    if to is None and out is None:
        to = joint_dtype([result_dtype(op, each) for each in types])
    destination: Any
    destination, result = output(out, (len(sources),), to)
    if out is not None and not isinstance(destination, Slice):  # it may need a stand-in
        places = map(slice, range(len(sources)), range(1, len(sources) + 1))
        destination = [rearranged(destination, operator.itemgetter(each)) for each in places]
    return REDUCE, op, (sources, destination), options, result


@has_shortcut
def reduce_pairs(
    a: Input,
    b: Input,
    op: str,
    *,
    axis: Axis = None,
    to: TypeLike | None = None,
    out: Output | None = None,
    to_state: bool = False,
    **options: Unpack[ReduceOptions],
) -> Plan[Any]:
    """Reduces two arrays of one shape exactly, by dot, sqdist, dist or maxdiff.

    Their types may differ. The rest is as for `reduce`.
    """
    first, second = readable(a), readable(b)
    if first.shape != second.shape:
        raise InvalidError(f"{op} takes arrays of one shape, not {first.shape} and {second.shape}")
    fields = {**options, "to_state": to_state}
    shape: tuple[int, ...] = ()
    if axis is not None:
        first, shape = _along(first, first.shape, axis, fields)
        second, shape = _along(second, second.shape, axis, fields)
    values = widest_dtype((first.dtype, second.dtype))
    destination, result = _result(op, values, shape, to, out, to_state)
    return REDUCE, op, (first, destination, None, second), fields, result


@has_shortcut
def dot(
    a: Input,
    b: Input,
    *,
    axis: Axis = None,
    to: TypeLike | None = None,
    out: Output | None = None,
    to_state: bool = False,
    **options: Unpack[ReduceOptions],
) -> Plan[Any]:
    """The exact sum of a * b, over all elements or along `axis`. It is no matrix product."""
    return reduce_pairs(a, b, "dot", axis=axis, to=to, out=out, to_state=to_state, **options)


def merge(
    states: Input | Sequence[NDArray[np.uint8]],
    op: str,
    *,
    axis: int | tuple[int, ...] = 0,
    to: TypeLike | None = None,
    out: Output | None = None,
    to_state: bool = False,
    **options: Unpack[ReduceOptions],
) -> Plan[Any]:
    """Merges exact states of one `op` along `axis`, and gives what one job on all the data would.

    For argmin and argmax, give each chunk's `reduce` its `base`. States in device memory need `to`
    or `out`, as the type of their values cannot be seen from here.
    """
    source = readable(states)
    size = state_size(op)
    if source.dtype != np.uint8 or source.ndim < 2 or source.shape[-1] != size:
        raise InvalidError(
            f"expected a stack of {op} states, uint8 of shape (count, ..., {size}), "
            f"not {source.dtype} of shape {source.shape}"
        )
    fields = {**options, "to_state": to_state, "from_states": True}
    source, shape = _along(source, source.shape[:-1], axis, fields)
    if out is not None or to_state or not source.size or (to is not None and op.lower() != "stats"):
        destination, result = _result(op, dtype("f64"), shape, to, out, to_state)
        return REDUCE, op, (source, destination), fields, result
    if not isinstance(source, ndarray | Deferred):
        raise InvalidError("merging states in device memory needs to= or out=")

    # The states say what type the result has, and earlier jobs may still have to write them.
    results = []

    def make_room() -> Array:
        destination, result = _result(op, _type_of_values(source), shape, to, None, False)
        results.append(result if callable(result) else lambda: result)
        return destination

    room = Deferred([], shape, dtype("f64"), make_room)
    return REDUCE, op, (source, room), fields, lambda: results[0]()


def _type_of_values(states: NDArray[np.uint8] | Deferred) -> Dtype:
    codes = set(np.asarray(states)[..., _STATE_TYPE_BYTE].tobytes())
    return joint_dtype(dtype(TYPES[code - 1]) for code in codes if 0 < code <= len(TYPES))


def depends_on_order(op: str) -> bool:
    return op.lower().startswith("arg")


def axes_of(shape: tuple[int, ...], axis: int | tuple[int, ...]) -> tuple[int, ...]:
    given = list(map(operator.index, axis if isinstance(axis, tuple | list) else [axis]))
    axes = {each % len(shape) for each in given if -len(shape) <= each < len(shape)}
    if not axes or len(axes) != len(given):
        raise InvalidError(f"axis {axis} does not suit an array of shape {shape}")
    return tuple(sorted(axes))


def _along(
    source: Array, shape: tuple[int, ...], axis: int | tuple[int, ...], fields: dict[str, Any]
) -> tuple[Array, tuple[int, ...]]:
    """Sets the job's extents. Returns the input to use, and the shape of the result."""
    axes = axes_of(shape, axis)
    first, end = axes[0], axes[0] + len(axes)
    if axes[-1] != end - 1:
        if isinstance(source, Slice):
            raise InvalidError(f"a device array is reduced over adjacent axes only, not {axis}")
        source = rearranged(source, lambda each: np.moveaxis(each, axes, range(first, end)))
        shape = source.shape[: len(shape)]
    fields["outer"] = math.prod(shape[:first])
    fields["length"] = math.prod(shape[first:end])
    fields["inner"] = math.prod(shape[end:])
    return source, shape[:first] + shape[end:]


def _result(
    op: str, values: Dtype, shape: tuple[int, ...], to: TypeLike | None, out: Any, to_state: bool
) -> tuple[Array, Any]:
    """The job's output, and the caller's result or what makes it."""
    if to_state:
        return output(out, (*shape, state_size(op)), to or "u8")
    if op.lower() == "stats":
        words, result = output(out, (*shape, _STATS_WORDS), to or "u64")
        return words, result if out is not None else lambda: _stats(result, values)
    if out is not None:
        return output(out, shape, to)
    array = empty(shape, result_dtype(op, values) if to is None else dtype(to))
    return array, array if shape else lambda: array[()]


def _stats(words: NDArray[np.uint64], values: Dtype) -> Stats:
    wide = result_dtype("sum", values)
    if words.ndim == 1:
        count, nans, infinities, zeros, *numbers = struct.unpack(f"4q2{wide.char}2d", words.data)
        low, high = numbers[:2] if count > nans + infinities else (None, None)
        mean, std = (None if math.isnan(each) else each for each in numbers[2:])
    else:
        columns = np.moveaxis(words, -1, 0).copy()
        count, nans, infinities, zeros = columns[:4].view(np.int64)
        extremes, has_finite = columns[4:6].view(wide), count > nans + infinities
        low, high = extremes if has_finite.all() else np.where(has_finite, extremes, np.nan)
        mean, std = columns[6:].view(float)
    return Stats(count, low, high, mean, std, nans, infinities, zeros)
