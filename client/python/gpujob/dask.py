"""Exact reductions of Dask arrays, with the same bits for any chunking and any workers.

Each block becomes exact states where its worker is, and a tree of jobs merges them. While
Dask moves them, a state is one opaque element of an array with one element for each block.
"""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dask.array
import numpy as np
from numpy.typing import NDArray

import gpujob

from . import _core
from ._client import Client
from ._connection import shared_connection
from ._errors import InvalidError
from ._reductions import FINAL_OPTIONS, Axis, ReduceOptions, Stats, axes_of, depends_on_order
from ._types import Dtype, TypeLike, dtype, result_dtype, widest_dtype

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["dot", "reduce", "reduce_pairs"]

_FAN_IN = 16


def reduce(
    array: Any,
    op: str,
    *,
    axis: Axis = None,
    to: TypeLike | None = None,
    endpoints: Sequence[str | os.PathLike[str]] = (),
    **options: Unpack[ReduceOptions],
) -> Any:
    """Like `gpujob.reduce`, but lazy: call `.compute()` on what it returns.

    Each worker runs its jobs itself. `endpoints` instead names daemons that every worker's
    machine has, such as one for each GPU, and the blocks take turns on them.
    """
    return _reduce([array], op, axis, to, endpoints, dict(options))


def reduce_pairs(
    a: Any,
    b: Any,
    op: str,
    *,
    axis: Axis = None,
    to: TypeLike | None = None,
    endpoints: Sequence[str | os.PathLike[str]] = (),
    **options: Unpack[ReduceOptions],
) -> Any:
    """Like `gpujob.reduce_pairs`, but lazy. `b` takes the chunks of `a`."""
    return _reduce([a, b], op, axis, to, endpoints, dict(options))


def dot(a: Any, b: Any, **options: Any) -> Any:
    """Like `gpujob.dot`, but lazy."""
    return reduce_pairs(a, b, "dot", **options)


def _reduce(
    given: list[Any],
    op: str,
    axis: Axis,
    to: TypeLike | None,
    endpoints: Sequence[str | os.PathLike[str]],
    options: dict[str, Any],
) -> Any:
    array, *others = (
        each if each.ndim else each[None] for each in map(dask.array.asanyarray, given)
    )
    if others and (array.shape != others[0].shape or math.isnan(math.prod(array.shape))):
        raise InvalidError(f"{op} takes one known shape, not {array.shape} and {others[0].shape}")
    axes = tuple(range(array.ndim)) if axis is None else axes_of(array.shape, axis)
    if len(axes) < array.ndim and options.get("round") == "stochastic":
        raise InvalidError("stochastic rounding along an axis would depend on the chunks")
    if depends_on_order(op):
        if any(math.isnan(array.shape[each]) for each in axes):
            raise InvalidError(f"{op} needs axes of known length; see compute_chunk_sizes()")
        if len(axes) > 1:  # each block must cover a run of consecutive indices
            array = array.rechunk({axes[0]: "auto", **dict.fromkeys(axes[1:], -1)})
    if isinstance(endpoints, str):
        raise TypeError("endpoints is a list of folders")

    jobs = _Jobs(op, axes, to, tuple(os.fspath(each) for each in endpoints), options)
    is_stats = op.lower() == "stats"
    values = widest_dtype([array.dtype, others[0].dtype]) if others else array.dtype
    usual = np.dtype(object) if is_stats else result_dtype(op, values)
    result = usual if to is None else dtype(to)
    array = _worth_a_state(array, axes, jobs.state.itemsize)
    others = [each.rechunk(array.chunks) for each in others]
    if all(array.numblocks[each] == 1 for each in axes):
        reduced = _map(jobs.reduce_whole, array, axes, result, *others)
    else:
        states = _map(jobs.to_states, array, axes, jobs.state, *others)
        while math.prod(states.shape[each] for each in axes) > _FAN_IN:
            longest = max(axes, key=states.shape.__getitem__)
            states = _map(jobs.combine, states.rechunk({longest: _FAN_IN}), axes, jobs.state)
        reduced = _map(jobs.finish, states.rechunk(dict.fromkeys(axes, -1)), axes, result)
    return reduced[tuple(0 if each in axes else slice(None) for each in range(array.ndim))]


def _worth_a_state(array: Any, axes: tuple[int, ...], state_size: int) -> Any:
    """Lengthens blocks that are so short along the axes that their states would outweigh them."""
    length = math.prod(max(array.chunks[each]) for each in axes)
    if len(axes) == array.ndim or not 0 < length * array.dtype.itemsize < state_size:
        return array
    if math.isnan(math.prod(array.shape)):
        return array
    chunks: dict[int, int | str] = dict.fromkeys(range(array.ndim), "auto")
    return array.rechunk(chunks | dict.fromkeys(axes, state_size))


def _map(function: Any, array: Any, axes: tuple[int, ...], result: Dtype, *others: Any) -> Any:
    """Applies a function that leaves one element of each block along the axes."""
    chunks = [(1,) * len(c) if axis in axes else c for axis, c in enumerate(array.chunks)]
    return array.map_blocks(
        function, *others, chunks=tuple(chunks), meta=np.empty((0,) * array.ndim, result)
    )


def _one_stats(*fields: Any) -> Stats:
    return Stats(*(None if each is None or math.isnan(each) else each for each in fields))


@dataclass(frozen=True)
class _Jobs:
    """What the workers run."""

    op: str
    axes: tuple[int, ...]
    to: TypeLike | None
    endpoints: tuple[str, ...]
    options: dict[str, Any]

    @property
    def state(self) -> Dtype:
        return np.dtype(f"V{_core.state_size(self.op)}")

    def reduce_whole(self, *blocks: NDArray[Any], block_info: Any) -> NDArray[Any]:
        return self._block(self._reduce(blocks, block_info, to=self.to, **self.options))

    def to_states(self, *blocks: NDArray[Any], block_info: Any) -> NDArray[Any]:
        options = self._without(*FINAL_OPTIONS)
        if depends_on_order(self.op):
            start = block_info[0]["array-location"][self.axes[0]][0]
            step = math.prod(blocks[0].shape[each] for each in self.axes[1:])
            options["base"] = options.get("base", 0) + start * step
        return self._states(self._reduce(blocks, block_info, to_state=True, **options))

    def combine(self, states: NDArray[Any], block_info: Any) -> NDArray[Any]:
        options = self._without("base", *FINAL_OPTIONS)
        return self._states(self._merge(states, block_info, to_state=True, **options))

    def finish(self, states: NDArray[Any], block_info: Any) -> NDArray[Any]:
        return self._block(self._merge(states, block_info, to=self.to, **self._without("base")))

    def _reduce(self, blocks: Sequence[NDArray[Any]], block_info: Any, **options: Any) -> Any:
        runner = self._runner(block_info)
        reduce = runner.reduce if len(blocks) == 1 else runner.reduce_pairs
        return reduce(*blocks, self.op, axis=self.axes, **options)

    def _merge(self, states: NDArray[Any], block_info: Any, **options: Any) -> Any:
        raw = np.ascontiguousarray(states)[..., np.newaxis].view(np.uint8)
        return self._runner(block_info).merge(raw, self.op, axis=self.axes, **options)

    def _states(self, raw: NDArray[np.uint8]) -> NDArray[Any]:
        return self._block(raw.view(self.state)[..., 0])

    def _block(self, result: Any) -> NDArray[Any]:
        if isinstance(result, Stats):
            result = np.frompyfunc(_one_stats, len(vars(result)), 1)(*vars(result).values())
        return np.expand_dims(np.asarray(result), self.axes)

    def _without(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name not in names}

    def _runner(self, block_info: Any) -> Any:
        """The package, or a client."""
        if not self.endpoints:
            return gpujob
        turn = sum(block_info[0]["chunk-location"])
        return Client._on(shared_connection(self.endpoints[turn % len(self.endpoints)]))
