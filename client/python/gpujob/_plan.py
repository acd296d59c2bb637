"""A plan: a call's jobs in the form that the extension runs.

The functions that make plans settle shapes and make room for results; the library judges everything
else. Their signatures and docstrings are the public ones: Client, Batch and the package wrap them.

Where the input or the output is a list, the plan stands for a job for each item, and an output that
is no list is shared out evenly among them. A list of two plans runs one after the other.
"""

from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

from ._core import KINDS

T = TypeVar("T")

CONVERT, FILL, REDUCE = KINDS["convert"], KINDS["fill"], KINDS["reduce"]
ATOMIC, SCALE = KINDS["atomic"], KINDS["scale"]

# kind, op, (input, output, index, aux, fetch), options, and the result or a function that gives it.
Plan: TypeAlias = tuple[int, str | None, tuple[Any, ...], Any, T] | list[Any]


class Options(TypedDict, total=False):
    """What every job takes."""

    round: Literal["nearest", "zero", "up", "down", "stochastic"] | None
    overflow: Literal["error", "saturate", "ieee", "wrap"] | None
    seed: int  # of stochastic rounding
    base: int  # the index of the first element, where the job is a chunk of a larger one
    timeout: float | None  # a deadline, in seconds from when the job is sent
