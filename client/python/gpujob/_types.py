"""The NumPy dtype of each gpujob type.

NumPy has no bf16 or FP8. They are ml_dtypes' types where that is installed, and otherwise records
of one field that holds the bits, so that NumPy never mistakes them for integers.
"""

import contextlib
import functools
import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from . import _core
from ._errors import InvalidError

Dtype: TypeAlias = np.dtype[Any]
TypeLike: TypeAlias = str | type[Any] | Dtype

TYPES: tuple[str, ...] = tuple(_core.TYPE_SIZES)

_dtypes: dict[int, Dtype] = {}  # by code


def _register(candidate: TypeLike, name: str) -> None:
    _core.type_codes[np.dtype(candidate)] = code = _core.parse_type(name)
    _dtypes[code] = np.dtype(candidate)


def _register_numpy() -> None:
    for name, size in _core.TYPE_SIZES.items():
        _register(np.dtype([(name, f"u{size}")]), name)
    for character in "dfebhilBHIL?":
        _register(character, np.dtype(character).name)


@functools.cache
def _register_ml_dtypes() -> None:
    """Only when one of its types comes up, as it takes longer to import than NumPy."""
    with contextlib.suppress(ImportError):
        import ml_dtypes

        _register(ml_dtypes.bfloat16, "bf16")
        for name in TYPES:
            if hasattr(ml_dtypes, f"float8_{name}"):
                _register(getattr(ml_dtypes, f"float8_{name}"), name)


_register_numpy()


def type_code(type: TypeLike) -> int:
    """The type's number in gpujob.h."""
    if isinstance(type, str) or type.__class__.__module__ == "torch":
        return _core.parse_type(str(type))
    given = np.dtype(type)
    if given not in _core.type_codes and "ml_dtypes" in sys.modules:
        _register_ml_dtypes()
    code = _core.type_codes.get(given) or _core.type_codes.get(given.newbyteorder("="))
    if code is None:
        raise InvalidError(f"gpujob has no type for {given}; its types are {' '.join(TYPES)}")
    return code


def _dtype_of(code: int) -> Dtype:
    if _dtypes[code].names:
        _register_ml_dtypes()
    return _dtypes[code]


_core.hooks["dtype_of"] = _dtype_of


def dtype(type: TypeLike) -> Dtype:
    """The NumPy dtype of a type. `bits.view(gpujob.dtype("bf16"))` gives raw bits their type.

    A string is gpujob's, NumPy's or PyTorch's name for the type, never an array-protocol code:
    "i8" has 8 bits.
    """
    known = _core.known_types.get(type)
    if known is None:
        known = _core.known_types[type] = _dtype_of(type_code(type))
    return known


def is_native(type: Dtype) -> bool:
    """Whether its bytes are in this machine's order."""
    type_code(type)  # may make ml_dtypes' types known
    return type in _core.type_codes


def type_name(type: TypeLike) -> str:
    """gpujob's own name for a type, such as "f32" for numpy.float32."""
    return TYPES[type_code(type) - 1]


@functools.cache
def result_dtype(op: str, type: TypeLike) -> Dtype:
    """The usual dtype of a reduction's result."""
    return _dtype_of(_core.result_type(op, type_code(type)))


def widest_dtype(types: Iterable[Dtype]) -> Dtype:
    """f64 if any is a float or there is none, else u64 if all are unsigned, else i64."""
    codes = [*map(type_code, types)] or [type_code("f64")]
    return _dtype_of(functools.reduce(_core.joint_type, codes, codes[0]))


def joint_dtype(types: Iterable[Dtype]) -> Dtype:
    """The one type if all are alike, else the widest."""
    distinct = set(map(dtype, types))
    return distinct.pop() if len(distinct) == 1 else widest_dtype(distinct)
