"""The plans of converts and fills, of one array or of many, and of a job given field by field."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ._core import KINDS, has_shortcut
from ._errors import InvalidError
from ._operands import (
    FillValue,
    Input,
    Number,
    Output,
    check_output,
    each_of,
    fill_value,
    output,
    readable,
    scalar,
    writable,
)
from ._plan import CONVERT, FILL, Options, Plan
from ._types import TypeLike, dtype, type_code

if TYPE_CHECKING:
    from typing_extensions import Unpack

A = TypeVar("A", bound=Output)


class FillOptions(Options, total=False):
    stride: int


@has_shortcut
def convert(
    array: Input,
    to: TypeLike | None = None,
    *,
    out: Output | None = None,
    **options: Unpack[Options],
) -> Plan[Any]:
    """Rounds each element once into type `to`. Returns a new NumPy array, or `out`."""
    source = readable(array)
    destination, result = output(out, source.shape, to)
    return CONVERT, None, (source, destination), options, result


@has_shortcut
def convert_each(
    arrays: Iterable[Input],
    to: TypeLike | None = None,
    *,
    out: Iterable[Output] | None = None,
    **options: Unpack[Options],
) -> Plan[list[Any]]:
    """`convert` for each of many arrays, in one call. Returns a list of the results."""
    sources, shapes, _ = each_of(list(arrays), readable)
    if out is None:
        results = destinations = [output(None, shape, to)[1] for shape in shapes]
    else:
        results = list(out)
        if len(results) != len(sources):
            raise InvalidError(f"there are {len(sources)} arrays, but out has {len(results)}")
        destinations, out_shapes, out_types = each_of(results, writable)
        if out_shapes != shapes or (to is not None and out_types != {dtype(to)}):
            for destination, shape in zip(destinations, shapes, strict=True):
                check_output(destination, shape, to)
    return CONVERT, None, (sources, destinations), options, results


@has_shortcut
def fill(
    target: A, value: FillValue, *, bits: bool = False, **options: Unpack[FillOptions]
) -> Plan[A]:
    """Sets every element, or every `stride`-th, to a number that is rounded once. Returns `target`.

    Text never passes through a float. With `bits`, the value is a bit pattern, stored as it is.
    """
    destination = writable(target)
    if not bits:
        return FILL, None, (fill_value(value), destination), options, target
    pattern = operator.index(value)  # type: ignore[arg-type]
    if not 0 <= pattern < 256**destination.dtype.itemsize:
        raise InvalidError(f"{pattern:#x} is not a bit pattern of {destination.dtype}")
    operands = (type_code(destination.dtype), pattern), destination
    return FILL, None, operands, {**options, "bits": True}, target


def fill_each(
    targets: Iterable[A], value: FillValue, **options: Unpack[FillOptions]
) -> Plan[list[A]]:
    """`fill` for each of many arrays, in one call. Returns a list of them."""
    results = list(targets)
    destinations, _, _ = each_of(results, writable)
    return FILL, None, (fill_value(value), destinations), options, results


def job(
    kind: str,
    op: str | None = None,
    *,
    input: Output | Number | None = None,
    output: Output | None = None,
    index: Output | None = None,
    aux: Output | Number | None = None,
    fetch: Output | None = None,
    **fields: int | float | str | None,
) -> Plan[Any]:
    """Any job, field by field as gpujob.h has them, with no regard to shapes. Returns `output`.

    The fields are those of the other jobs, and flags, outer, length, inner, tile_rows,
    tile_columns and format.
    """
    if kind not in KINDS:
        raise InvalidError(f"unknown kind of job {kind!r}; the kinds are {' '.join(KINDS)}")
    operands = _field(input), _field(output, writable), _field(index), _field(aux)
    return KINDS[kind], op, (*operands, _field(fetch, writable)), fields, output


def _field(given: Any, as_array: Any = readable) -> Any:
    if given is None or isinstance(given, str):
        return given
    return scalar(given) if isinstance(given, int | float | np.generic) else as_array(given)
