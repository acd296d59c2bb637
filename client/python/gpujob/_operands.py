"""Turns what users pass into the operands that the extension takes: arrays and scalars."""

import math
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy import empty, ndarray  # each use of np.NAME would cost a job a look-up
from numpy.typing import ArrayLike, NDArray

from ._core import Slice, arrays_within, survey
from ._cuda_tensors import CudaTensor
from ._errors import DoesNotFitError, Error, InvalidError
from ._numpy import as_numpy, refuse_mask
from ._stand_ins import Deferred, Element, Rearrangement, StandIn, bits_of
from ._tensors import from_tensor, is_tensor
from ._types import Dtype, TypeLike, dtype


class Tensor(Protocol):
    def __dlpack_device__(self) -> Any: ...


Output: TypeAlias = NDArray[Any] | Slice | Tensor
Input: TypeAlias = ArrayLike | Output
Number: TypeAlias = int | float | np.generic
FillValue: TypeAlias = Number | Decimal | str | Output  # an array has no dimensions

Array: TypeAlias = NDArray[Any] | Slice | StandIn
Scalar: TypeAlias = int | float | tuple[int, int]  # the tuple is a type's code and bits

_NUMBERS = (int, float, np.generic)


def readable(given: Any) -> Array:
    if type(given) is ndarray or isinstance(given, Slice | StandIn):
        return given
    if isinstance(given, list | tuple):
        return _from_list(given)
    if is_tensor(given) and not isinstance(given, ndarray):
        return from_tensor(given, written=False)  # type: ignore[no-any-return]
    return as_numpy(given)


def _from_list(given: list[Any] | tuple[Any, ...]) -> Array:
    """Earlier jobs may still have to write the arrays in it."""
    within = arrays_within(given)
    if not within:
        return as_numpy(given)
    parts = [readable(each) for each in within]
    if any(part is not each for part, each in zip(parts, within, strict=True)):
        given = _with_parts(given, dict(zip(map(id, within), parts, strict=True)))
    try:
        form = np.asarray(given)
    except ValueError as cause:
        if isinstance(cause, Error):
            raise
        raise InvalidError(
            "this job stacks a list into one array, but its arrays differ in shape; concatenate "
            "them, or use reduce_each or convert_each"
        ) from cause
    return Deferred(parts, form.shape, dtype(form.dtype), lambda: as_numpy(given))


def _with_parts(given: Any, parts: dict[int, Array]) -> Any:
    if isinstance(given, list | tuple):
        return [_with_parts(each, parts) for each in given]
    return parts.get(id(given), given)


def writable(given: Any, *, atomic: bool = False) -> Array:
    if type(given) is ndarray or isinstance(given, Slice):
        return given
    if isinstance(given, ndarray):
        refuse_mask(given)
        return given
    if not is_tensor(given):
        raise TypeError(f"a job writes to an array or a tensor, not a {type(given).__name__}")
    return from_tensor(given, written=True, atomic=atomic)  # type: ignore[no-any-return]


def output(out: Output | None, shape: tuple[int, ...], to: TypeLike | None) -> tuple[Array, Any]:
    """The operand and the caller's result: a new array of type `to`, or `out` if it suits."""
    if out is None:
        if to is None:
            raise TypeError("name the type of the result, or give an array for it as out=")
        array = empty(shape, dtype(to))
        return array, array
    return check_output(writable(out), shape, to), out


def check_output(operand: Array, shape: tuple[int, ...], to: TypeLike | None) -> Array:
    if to is not None and dtype(to) != dtype(operand.dtype):
        raise InvalidError(f"out holds {operand.dtype}, but the result is {dtype(to)}")
    if operand.shape != shape and operand.shape != (math.prod(shape),):
        raise InvalidError(f"out has shape {operand.shape}, but the result has shape {shape}")
    return operand


def each_of(
    arrays: list[Any], as_operand: Callable[[Any], Array]
) -> tuple[list[Array], list[tuple[int, ...]], set[Dtype]]:
    """The operands, their shapes and their dtypes. The usual ones take no Python code each."""
    if found := survey(arrays):
        return arrays, *found
    operands = list(map(as_operand, arrays))
    return operands, [each.shape for each in operands], {each.dtype for each in operands}


def rearranged(array: NDArray[Any] | StandIn, rearrange: Rearrangement) -> Array:
    return rearrange(array) if isinstance(array, ndarray) else array.rearranged(rearrange)


def scalar(value: Number) -> Scalar:
    """The number, with nothing lost."""
    if isinstance(value, float):
        return float(value)
    if isinstance(value, int):
        if -(2**63) <= value < 2**64:
            return int(value)
        if abs(value) <= sys.float_info.max and float(value) == value:
            return float(value)
        raise DoesNotFitError(f"no type holds the integer {value:#x} exactly; round it to a float")
    if isinstance(value, np.generic):
        return bits_of(np.asarray(value))
    raise TypeError(f"expected an int, a float or a NumPy scalar, not a {type(value).__name__}")


def fill_value(value: Any) -> Scalar | str | Element:
    """What no scalar holds goes as text, which the library rounds once."""
    if isinstance(value, (str, Decimal)):
        return str(value)
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return hex(value)
    if isinstance(value, _NUMBERS) or not is_tensor(value):
        return scalar(value)
    array = readable(value)
    if array.shape:
        raise TypeError(
            f"a fill takes one value, not shape {array.shape}; convert(out=) takes many"
        )
    return scalar(value.item()) if isinstance(array, CudaTensor) else Element(array)


def one_for_each(values: Input | StandIn, shape: tuple[int, ...]) -> Array | Scalar:
    """A scalar, or an array with a value for each update."""
    if isinstance(values, _NUMBERS):
        return scalar(values)
    array = readable(values)
    if array.shape == shape or array.shape == (math.prod(shape),):
        return array
    if isinstance(array, Slice) and not array.shape:
        return Element(array)
    if not isinstance(array, Slice):
        try:
            return rearranged(array, lambda each: np.broadcast_to(each, shape))
        except ValueError:
            pass
    raise InvalidError(f"the values have shape {array.shape}, but the updates have shape {shape}")


def exactly_as(values: list[Any] | float, to: Dtype) -> Array:
    """A list or a number has no type of its own, so it takes this one if that loses nothing."""

    def cast(array: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            changed = array.astype(to)
        return changed if changed.tolist() == array.tolist() else array

    return rearranged(readable(values), cast)  # type: ignore[arg-type]
