"""Makes NumPy arrays of lists, columns and tables, with nothing lost."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._connection import await_host_writes
from ._errors import DoesNotFitError


def as_numpy(given: Any) -> NDArray[Any]:
    """numpy.asarray, where that drops no mask and rounds no integer."""
    refuse_mask(given)
    if not isinstance(given, np.ndarray | np.generic | list | tuple | int | float):
        await_host_writes()
    converted = np.asarray(given)
    if converted.dtype == np.float64 and not _type_of(given).startswith(("float", "double")):
        _refuse_rounded_integers(given, converted)
    return converted


def refuse_mask(array: object) -> None:
    if isinstance(array, np.ndarray) and hasattr(array, "mask"):
        raise TypeError("a job would ignore the array's mask; pass .compressed() or .filled()")


def without_missing_integers(given: Any) -> Any:
    """An integer column of pandas, Arrow or Polars, less the gaps that would make floats of it."""
    if _type_of(given).startswith(("int", "uint")):
        for method in ("dropna", "drop_null", "drop_nulls"):
            if hasattr(given, method) and getattr(given, "ndim", 1) == 1:
                await_host_writes()
                return getattr(given, method)()
    return given


def _type_of(column: Any) -> str:
    return str(getattr(column, "dtype", None) or getattr(column, "type", "")).lower()


def _refuse_rounded_integers(given: Any, converted: NDArray[Any]) -> None:
    """NumPy makes floats of integers that stand beside floats or gaps, and of i64 beside u64."""
    large = np.abs(converted) >= 2**53
    if large.any():
        for each in np.asarray(_python_values(given), object)[large]:
            value = each[()] if isinstance(each, np.ndarray) else each  # one of no axes stays whole
            if isinstance(value, int | np.integer) and int(value) != float(value):
                raise DoesNotFitError(
                    f"the values would be read as f64, which cannot hold {value}; pass an array of "
                    "one type, with no missing values"
                )


def _python_values(given: Any) -> Any:
    """Asked by NumPy for objects, columns and tables would still go through f64."""
    if hasattr(given, "to_pylist"):
        return [[*row.values()] if isinstance(row, dict) else row for row in given.to_pylist()]
    if hasattr(given, "iter_rows"):
        return list(given.iter_rows())
    if hasattr(given, "itertuples"):
        return list(given.itertuples(index=False, name=None))
    return given.to_list() if hasattr(given, "to_list") else given
