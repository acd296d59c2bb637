"""The limits of the CPU's sheets, which sum 64 rows of 32 floats in up to four levels of f64.

States hold every bit of a sum, so they show an error that rounding would hide.
"""

import itertools
import math
from fractions import Fraction

import gpujob
import numpy as np
import pytest
from conformance.reduce_oracle import (
    Exact,
    ExactPairs,
    array_of,
    sample,
    stored_limbs,
    stored_state,
)
from conformance.test_reduce_pairs import reduce_pairs
from support.memory import Placed, assert_same_bits
from support.oracle import FLOATS

SHEET = 64 * 32
sheet_types = pytest.mark.parametrize("type", ["f64", "f32", "f16", "bf16", "e4m3fn", "e5m2"])


def check_states(client, a, b, type):
    """Of each output along the middle axis of three."""
    outputs = list(itertools.product(range(a.shape[0]), range(a.shape[2])))
    first, second = (Placed(client, array, "host", offset=1).operand for array in (a, b))
    for op in ("sum", "var"):
        states = client.reduce(first, op, axis=1, to_state=True).reshape(len(outputs), -1)
        for (row, column), state in zip(outputs, states, strict=True):
            assert state.tobytes() == stored_state(op, Exact(a[row, :, column], type)), op
    for op in ("dot", "sqdist"):
        states = reduce_pairs(client, op, first, second, to_state=True)
        for row, column in outputs:
            exact = ExactPairs(a[row, :, column], type, b[row, :, column], type).value(op)
            assert states[row, column].tobytes()[16:-8] == stored_limbs(exact, 2176, 136), op


def longest(type):
    return 2 - Fraction(1, 2 ** FLOATS[type].fraction_bits)


@sheet_types
def test_full_lanes_at_every_distance_between_the_values(client, type, random):
    """Lanes of one sign fill each level. Most of the other values are rounded off almost whole."""
    format = FLOATS[type]
    top = {"f16": 15, "e5m2": 15, "e4m3fn": 7}.get(type, 100)
    for distance in range(min(2 * top + 4, 185)):
        large, small = longest(type) * 2**top, longest(type) * Fraction(2) ** (top - distance)
        just_over = 2**top * (1 + Fraction(1, 2**format.fraction_bits))
        pool = array_of([large, -large, small, -small, just_over], type)
        picks = np.tile(np.arange(32) % 5, (2, 64, 1))
        picks[:, 63] = 2
        picks[1, :, 16:] = random.integers(0, 5, (64, 16))
        a, b = pool[picks].reshape(2, 1, SHEET, 1)
        check_states(client, a, b if distance % 2 else -b, type)


@pytest.mark.parametrize("type", ["f64", "f32"])
def test_remainders_that_fill_the_later_levels(client, type):
    """One large value sets the grids, and the others lie just under half a unit of one."""
    for gap, more in itertools.product((22, 23, 45, 46, 47, 91, 92, 93), range(0, 48, 3)):
        a = np.repeat(array_of([longest(type) * Fraction(2) ** (60 - gap)], type), SHEET)
        a[0], a[33] = array_of([2**60, longest(type) * Fraction(2) ** (60 - gap - more)], type)
        check_states(client, a.reshape(1, -1, 1), np.ones_like(a).reshape(1, -1, 1), type)


@sheet_types
def test_the_ends_of_each_range(client, type, random):
    format = FLOATS[type]
    edges = [1, 1 << format.fraction_bits, format.largest - 3]
    if type == "f64":
        edges += [1023 + exponent << 52 for exponent in (-429, -428, -427, 478, 479, 480)]
    for edge in edges:
        bits = np.uint64(edge) + random.integers(0, 4, (2, 1, SHEET + 5, 1), np.uint64)
        a, b = bits.astype(f"u{gpujob.dtype(type).itemsize}").view(gpujob.dtype(type))
        check_states(client, a, -b, type)


@sheet_types
@pytest.mark.parametrize("inner", [1, 2, 3, 11, 16, 17, 31, 32, 33, 65])
def test_rows_and_sheets_that_are_not_full(client, type, inner, random):
    in_sheet = 64 * max(32 // inner, 1)
    for length in (max(17, 128 // min(inner, 32) + 1), in_sheet - 1, in_sheet + 1):
        a, b = (sample(random, type, "usual", (2, length, inner), distinct=3) for _ in range(2))
        check_states(client, a, b, type)


@sheet_types
@pytest.mark.parametrize("inner", [3, 32, 40])
def test_a_column_is_not_touched_by_its_neighbours(client, type, inner):
    for neighbour in (0.0, 2.0**-9, 256, math.inf, math.nan):
        array = np.full((700, inner), -0.0).astype(gpujob.dtype(type))
        array[:, 0], array[650, 1] = 1, neighbour
        expected = np.array([700, float(array[650, 1])] + [-0.0] * (inner - 2))
        assert_same_bits(client.reduce(array, "sum", axis=0), expected)


@pytest.mark.parametrize("shape", [(1, 60_001, 1), (1, 9001, 7), (2, 20_001, 33)], ids=str)
def test_threads_share_jobs_that_follow_each_other(client, shape, random):
    """A job of this size gets threads only if another has just ended."""
    whole = random.integers(-1000, 1000, shape)
    source = Placed(client, whole.astype(np.float32), "device").operand
    outputs = np.zeros((8, shape[0], shape[2]))
    with client.batch() as batch:
        for output in outputs:
            batch.reduce(source, "sum", axis=1, out=output)
    assert (outputs == whole.sum(axis=1)).all()
