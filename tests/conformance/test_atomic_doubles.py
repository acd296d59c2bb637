"""Adds at the edges of what the CPU backend sums in f64: where one stops being enough for a slot,
where two do, and where a result is no ordinary number."""

import math

import gpujob
import numpy as np
import pytest
from conformance.atomic_oracle import any_bits, check, drawn_from, run, typed
from conformance.test_atomic_large import MANY, spread, sums_by_fsum
from conformance.test_atomic_rows import check_rows
from support import oracle
from support.memory import assert_same_bits, from_bits

RUN, BLOCK = 512, 32  # updates that go through a step together, and those in a vector loop's turn
SHARED = 70_000  # updates enough for several threads, unless the cores are busy


def check_sums(client, type, source, cases, **options):
    """Each case is an old value and its terms. They go in singly, and as the columns of rows."""
    cases = cases * (1 + BLOCK // len(cases))
    depth = max(len(case) for case in cases) - 1
    columns = [[*terms, *[-0.0] * (depth - len(terms))] for _, *terms in cases]
    target = typed([old for old, *_ in cases], type)
    values = np.stack([typed(column, source) for column in columns], axis=1)
    check(client, target, "add", np.tile(np.arange(len(cases)), depth), values.ravel(), **options)
    check_rows(client, target[None], "add", np.zeros(depth, np.int32), values, type, **options)


@pytest.mark.parametrize("count", [1, BLOCK - 1, BLOCK, BLOCK + 1, RUN - 1, RUN, RUN + 1, 1100])
@pytest.mark.parametrize("type", ["f64", "f32", "bf16", "e4m3fn", "i16", "i64"])
def test_every_length_of_a_run(client, random, type, count):
    values = drawn_from(random, count, [-3, -1, 0, 1, 2, 7], type)
    for elements in count, 5 * count:
        target = drawn_from(random, elements, [-1, 0, 5], type)
        check(client, target, "add", random.integers(0, elements, count), values)
        check(client, target, "max", random.integers(0, elements, count), values)


@pytest.mark.parametrize("type", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_tie_is_broken_by_what_one_f64_lost(client, type, sign):
    half_unit = float(np.spacing(typed([1], type))[0]) / 2
    cases = [
        [sign * value for value in (old, tie * half_unit, nudge)]
        for old in (1, 1 + 2 * half_unit, 2)
        for tie in (1, -1, -0.5, 2)
        for nudge in (0, 2.0**-80, -(2.0**-80))
    ]
    check_sums(client, type, "f64", cases)


@pytest.mark.parametrize("type", ["f64", "f32", "f16", "bf16"])
@pytest.mark.parametrize("overflow", ["error", "ieee", "saturate"])
def test_results_at_both_ends_of_the_range(client, type, overflow):
    infinity = int(typed([math.inf], type).view(f"u{oracle.width(type) // 8}")[0])
    one_binade = infinity & -infinity
    least, normal, below, largest = (
        float(value) for value in from_bits([1, one_binade, infinity - 2, infinity - 1], type)
    )
    unit = largest - below
    low = [[normal, -least * part] for part in (0.125, 0.25, 0.5, 0.75, 1)]
    low += [[0, least * part] for part in (0.25, 0.5, -0.5, 0.75)] + [[least, -least]]
    high = [[largest, unit / 4], [-largest, -unit / 2, least], [largest, largest, -largest]]
    for cases in low, high, [*high, [largest, unit / 2]]:
        check_sums(client, type, "f64", cases, overflow=overflow)


@pytest.mark.parametrize("binades", [20, 60, 110, 400])
@pytest.mark.parametrize("updates", [700, SHARED])
def test_sums_that_need_one_f64_two_or_more(client, random, binades, updates):
    index, target = random.integers(0, 97, updates), spread(random, 97, np.float64, binades)
    values = spread(random, updates, np.float32, min(binades, 200)).astype(np.float64)
    values[-3:] = spread(random, 3, np.float64, binades)
    assert_same_bits(run(client, target, "add", index, values), sums_by_fsum(target, index, values))


def test_threads_sums_that_two_f64_cannot_join(client):
    index, values = np.zeros(MANY, np.int32), np.zeros(MANY)
    values[[0, 1, -2, -1]] = 2.0**300, 1, 2.0**-300, -(2.0**-53)
    assert run(client, np.array([-(2.0**300)]), "add", index, values) == [1 - 2.0**-53]
    values[-1] = 2.0**-53
    assert run(client, np.array([-(2.0**300)]), "add", index, values) == [1 + 2.0**-52]


@pytest.mark.parametrize("updates", [8, SHARED])
@pytest.mark.parametrize("type", ["f64", "f32", "f16"])
def test_minus_zero_updates_an_element_and_no_update_does_not(client, type, updates):
    nan_with_payload = 2 ** oracle.width(type) - 1
    olds = np.append(typed([math.inf, -0.0, 0.0], type), from_bits([nan_with_payload], type))
    index = np.full(updates, 8)
    index[-4:] = range(4)
    values = typed([1, -0.0], type)[(index < 4).astype(int)]
    check(client, np.tile(olds, 3), "add", index, values, overflow="saturate")


@pytest.mark.parametrize("type", ["i64", "u64", "f64"])
@pytest.mark.parametrize("bits", [51, 53, 62])
def test_integers_that_f64_barely_holds(client, type, bits):
    signs = (1,) if type == "u64" else (1, -1)
    for near in -1, 0, 1:
        edges = [sign * (2**bits + near) for sign in signs]
        for cases in [[1, edge, 1] for edge in edges], [[edge, 1, -2] for edge in edges]:
            check_sums(client, type, "i64", cases)
    check_sums(client, type, "i64", [[1, *[2**51 - 1] * 9]])


@pytest.mark.parametrize("type", [type for type in oracle.INTEGERS if type != "bool"])
@pytest.mark.parametrize("overflow", ["error", "saturate", "wrap"])
def test_integer_totals_at_both_ends_of_the_range(client, type, overflow):
    limits = np.iinfo(gpujob.dtype(type))
    low, high = int(limits.min), int(limits.max)
    fitting = [[high - 1, 1], [low + 1, -1], [high, -1], [low, 1], [low, 0]]
    for cases in fitting, [*fitting, [high, 1], [low, -1]]:
        check_sums(client, type, "i32", cases, overflow=overflow)


@pytest.mark.parametrize("last", [1.0, math.inf, 2.0**-900])
@pytest.mark.parametrize("count", [RUN + 9, SHARED])
def test_what_is_left_out_counts_once_however_the_add_ends(client, random, count, last):
    points, values = random.uniform(-1, 3, count), spread(random, count, np.float64, 4)
    points[-1], values[-1] = 0.5, last
    inside = (points >= 0) & (points <= 2)
    values[~inside] = any_bits(random, count - inside.sum(), "f64")
    future = client.submit.bin(np.zeros(2), points, (0, 2), values)
    expected = sums_by_fsum(np.zeros(2), points[inside].astype(int), values[inside])
    assert_same_bits(future.result(), expected)
    assert future.tallies.left_out == count - inside.sum()


@pytest.mark.parametrize("width", [3, RUN + 1])
def test_a_row_that_two_runs_share_is_left_out_once(client, width):
    points = np.resize([0.5, 7, 7], 400)
    future = client.submit.bin(
        np.zeros((1, width), np.int32), points, (0, 1), np.ones((400, width), np.int32), rows=True
    )
    assert (future.result() == 134).all()
    assert future.tallies.left_out == 266


@pytest.mark.parametrize("type", [type for type in oracle.FLOATS if oracle.width(type) == 8])
@pytest.mark.parametrize("overflow", ["ieee", "saturate"])
def test_every_8_bit_float_plus_a_finite_one(client, type, overflow):
    olds, values = (from_bits(bits.ravel(), type) for bits in np.mgrid[:256, :256:5])
    finite = np.isfinite(values)
    check(client, olds[finite], "add", np.arange(finite.sum()), values[finite], overflow=overflow)
