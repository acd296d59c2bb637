"""Atomic jobs on rows, with indices of every integer type, and with NaNs skipped."""

import math

import gpujob
import numpy as np
import pytest
from conformance.atomic_oracle import FUSED_UPDATES, OPS, any_bits, check, expect, moderate, typed
from conformance.test_atomic_large import spread, sums_by_fsum
from conformance.test_atomic_paths import assert_same_ending
from support.memory import MEMORIES, Placed, assert_same_bits, from_bits

INDEX_TYPES = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


def submit(client, target, op, index, values, memory="device", **fields):
    """A job on the rows of a matrix. Returns its ended future, and the new target."""
    placed = Placed(client, target, memory, offset=1)
    future = client.submit.job(
        "atomic",
        op,
        input=Placed(client, values, memory, offset=1).operand if np.ndim(values) else values,
        output=placed.operand,
        index=Placed(client, index, memory, offset=1).operand,
        inner=target.shape[1],
        **fields,
    )
    future.exception()
    return future, placed.read()


def run(client, *arguments, **fields):
    future, result = submit(client, *arguments, **fields)
    future.result()
    return result


def flat(index, width):
    return (index.astype(np.int64)[:, None] * width + np.arange(width)).reshape(-1)


def check_rows(client, target, op, index, values, type, **options):
    expected = expect(
        target.reshape(-1), op, flat(index, target.shape[1]), values.reshape(-1), **options
    )
    future, result = submit(client, target, op, index, values, **options)
    if error := future.exception():
        offenders = error.status, error.offenders.count, error.offenders.first_index
        assert offenders == (expected.status, len(expected.offenders), expected.offenders[0])
        assert_same_bits(result, target)
    else:
        assert not expected.status
        assert_same_bits(result.reshape(-1), from_bits(expected.bits, type))
        tallies = future.tallies.clamped, future.tallies.flushed
        assert tallies == (expected.clamped, expected.flushed)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("rows, picks, width", [(5, 40, 3), (50, 300, 17), (9000, 700, 7)])
def test_a_row_is_its_elements(client, random, op, rows, picks, width):
    target = moderate(random, rows * width, "i32").reshape(rows, width)
    values = moderate(random, picks * width, "i32").reshape(picks, width)
    check_rows(client, target, op, random.integers(0, rows, picks), values, "i32")


@pytest.mark.parametrize("source", ["f64", "f32", "f16", "bf16"])
@pytest.mark.parametrize("type", ["f64", "f32", "bf16", "e4m3fnuz"])
def test_float_rows_of_any_bits(client, random, source, type):
    """One row is picked often enough to be summed in parts."""
    index = np.where(random.random(260) < 0.3, 7, random.integers(0, 150, 260))
    for draw, options in (moderate, {}), (any_bits, {}), (any_bits, {"overflow": "saturate"}):
        target = draw(random, 150 * 18, type).reshape(150, 18)
        values = draw(random, 260 * 18, source).reshape(260, 18)
        check_rows(client, target, "add", index, values, type, **options)


@pytest.mark.gpu
@pytest.mark.parametrize("source", ["f64", "f32", "f16", "bf16"])
@pytest.mark.parametrize("type", ["f64", "f32", "f16", "bf16", "e4m3fnuz"])
@pytest.mark.parametrize("is_named", [False, True])
def test_large_adds_of_rows_end_as_on_the_cpu(client, cpu_client, random, source, type, is_named):
    """Too many updates for a medium job. The first add gives exact totals their remainders."""
    picks, rows, width = 260, 150, 2019
    index = np.where(random.random(picks) < 0.3, 7, random.integers(0, rows, picks))

    def matrix(draw, count, type):
        return np.resize(draw(random, 5003, type), (count, width))

    start, tame = matrix(moderate, rows, type), matrix(moderate, picks, source)
    wild = np.where(np.arange(width) % 50, tame, matrix(any_bits, picks, source))
    jobs = [("add", index, values, {"rows": True}) for values in (tame, tame, wild)]
    jobs.insert(2, ("add", index, wild, {"rows": True, "overflow": "saturate"}))
    assert_same_ending(
        client, cpu_client, start, jobs, ("named" if is_named else "device", "device")
    )


@pytest.mark.parametrize("picks", [400, 40_000])
def test_a_sum_of_rows_is_minus_zero_only_if_every_term_is(client, picks):
    values = np.full((picks, 16), -0.0, np.float32)
    values[-1, 1], values[:2, 2] = 0, (1, -1)
    result = run(client, np.full((2, 16), -0.0, np.float32), "add", np.zeros(picks, int), values)
    assert np.signbit(result).tolist() == [[True, False, False] + [True] * 13, [True] * 16]


@pytest.mark.parametrize(
    "memory, rows, picks, width, binades",
    [
        ("device", 5000, 2000, 259, 2),
        ("device", 5000, 500, 64, 1900),
        pytest.param("device", 500, 1100, 480, 1900, marks=pytest.mark.gpu),
        ("host", 300, 3000, 33, 60),
        ("plain", 100_000, 20, 40, 2),  # only the rows picked go to the daemon
        ("device", 40, 30_000, 2, 60),
        pytest.param("device", 3, 400_000, 16, 2, marks=pytest.mark.gpu),  # too many for a group
    ],
)
def test_embedding_gradients_equal_fsum(client, random, memory, rows, picks, width, binades):
    index = (random.zipf(1.2, picks) - 1) % rows
    target = spread(random, rows * width, np.float64, binades).reshape(rows, width)
    values = spread(random, picks * width, np.float64, binades).reshape(picks, width)
    expected = sums_by_fsum(target.reshape(-1), flat(index, width), values.reshape(-1))
    assert_same_bits(run(client, target, "add", index, values, memory).reshape(-1), expected)


@pytest.mark.parametrize("picks", [30, FUSED_UPDATES])
def test_one_value_and_fetch_take_rows_too(client, picks):
    index, old = np.arange(picks) % 2, np.empty((picks, 20), np.int32)
    result = run(client, np.zeros((3, 20), np.int32), "add", index, 1, fetch=old)
    assert result.tolist() == [[picks // 2] * 20] * 2 + [[0] * 20]
    assert (np.sort(old[index == 1], axis=0) == np.arange(picks // 2)[:, None]).all()


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("rows, picks", [(4, 10), (4, 1000), (50_000, 10)])
def test_a_bad_index_counts_once_for_its_row(client, memory, rows, picks):
    index, target = np.zeros(picks, np.int64), np.ones((rows, 20), np.float32)
    index[[3, 5, 8]] = rows, -1, 2**62
    future, result = submit(client, target, "add", index, np.ones((picks, 20), np.float32), memory)
    error = future.exception()
    assert (error.status, error.offenders.count, error.offenders.first_index) == ("bad_index", 3, 3)
    assert f"{rows} rows (the first is {rows}," in str(error)
    assert_same_bits(result, target)


def test_an_overflow_in_a_huge_plain_target_names_its_element(client):
    values = np.zeros((2, 20), np.float16)
    values[:, 4] = 60000
    future, _ = submit(
        client, np.zeros((50_000, 20), np.float16), "add", np.full(2, 777), values, "plain"
    )
    assert future.exception().offenders.first_index == 777 * 20 + 4


@pytest.mark.parametrize(
    "elements, values, reason", [(7, 6, "whole rows of 3"), (6, 2, "the job needs 6")]
)
def test_rows_must_fit_the_arrays(client, elements, values, reason):
    operands = {"input": np.ones(values), "output": np.zeros(elements), "index": np.zeros(2, int)}
    with pytest.raises(gpujob.InvalidError, match=reason):
        client.job("atomic", "add", inner=3, **operands)


@pytest.mark.parametrize("type", INDEX_TYPES)
@pytest.mark.parametrize("updates, elements", [(100, 100), (5000, 100), (100, 70_000)])
def test_every_integer_type_is_an_index(client, random, type, updates, elements):
    highest = min(elements - 1, np.iinfo(type).max)
    index = np.append(random.integers(0, highest, updates), highest).astype(type)
    target, values = moderate(random, elements, "f32"), moderate(random, updates + 1, "f32")
    for memory in "device", "plain":
        check(client, target, "add", index, values, memory)
        if np.iinfo(type).min:  # whose bits would be an element of the larger target
            bad = np.append(index, type(-1))
            operand = Placed(client, target, memory).operand
            with pytest.raises(gpujob.BadIndexError, match=rf"\(-1, at index {updates + 1}\)"):
                client.atomic(operand, "add", bad, 1.0)


@pytest.mark.parametrize("op", ["add", "min", "exchange"])
@pytest.mark.parametrize("source, type", [("f64", "f64"), ("e4m3fnuz", "f32"), ("f32", "i32")])
@pytest.mark.parametrize("picks", [50, 3000])
def test_skipped_nans_are_left_out_and_counted(client, random, op, source, type, picks):
    index = random.integers(0, 6, picks)
    numbers = np.where(
        random.random((picks, 17)) < 0.3, math.nan, random.integers(-3, 4, (picks, 17))
    )
    numbers[index == 2] = math.nan
    target, values = moderate(random, 6 * 17, type), typed(numbers.reshape(-1).tolist(), source)
    kept = ~np.isnan(numbers).reshape(-1)
    expected = expect(target, op, flat(index, 17)[kept], values[kept])
    future, result = submit(client, target.reshape(6, 17), op, index, values, skip_nan=True)
    assert future.tallies.left_out == (~kept).sum()
    assert_same_bits(result.reshape(-1), from_bits(expected.bits, type))


def test_a_job_that_skips_nans_cannot_fetch(client):
    operands = {"output": np.zeros(1), "index": np.zeros(1, int), "fetch": np.zeros(1)}
    with pytest.raises(gpujob.InvalidError, match="cannot fetch"):
        client.job("atomic", "add", input=1.0, skip_nan=True, **operands)


def test_one_value_stands_for_a_bounded_number_of_elements(client):
    target = np.zeros((1, 1 << 16), np.uint8)
    with pytest.raises(gpujob.Error, match="send fewer rows"):
        client.atomic(target, "max", np.zeros(1025, np.uint8), 1, rows=True)
