"""Atomic jobs large enough for every path: shared memory, several passes, chunks and threads."""

import math

import numpy as np
import pytest
from conformance.atomic_oracle import FUSED_UPDATES, any_bits, check, run, submit
from support.memory import assert_same_bits

CHUNK = 1 << 24  # updates in one launch on the GPU
MANY = 550_003  # enough for a large GPU to deal them into buckets


def indices(random, pattern, updates, elements):
    uniform = random.integers(0, elements, updates)
    if pattern == "skewed":
        return np.where(random.random(updates) < 0.5, elements - 1 - uniform % 3, uniform)
    if pattern == "crowded":  # the first buckets overflow, and several blocks share the very first
        return (random.random(updates) ** 3 * elements).astype(np.int64)
    change = {"sorted": np.sort, "one": lambda index: index * 0 + index[0]}.get(pattern)
    return change(uniform) if change else uniform


def spread(random, count, type, binades):
    exponents = random.integers(-binades // 2, binades // 2, count)
    return np.ldexp(random.normal(size=count), exponents).astype(type)


def sums_by_fsum(target, index, values):
    order = np.argsort(index, kind="stable")
    elements, starts = np.unique(index[order], return_index=True)
    terms, ends = values[order].tolist(), [*starts[1:].tolist(), len(index)]
    expected = target.tolist()
    for element, start, end in zip(elements.tolist(), starts.tolist(), ends, strict=True):
        expected[element] = math.fsum([expected[element], *terms[start:end]])
    return np.array(expected)


@pytest.mark.parametrize("updates", [255, 256, 257, FUSED_UPDATES - 1, FUSED_UPDATES, 8192, 8193])
def test_no_size_is_special(client, random, updates):
    for elements in 4 * updates, 4 * updates + 1:
        target, values = (spread(random, count, np.float32, 200) for count in (elements, updates))
        check(client, target, "add", random.permutation(elements)[:updates], values)


@pytest.mark.parametrize(
    "pattern, elements, binades",
    [
        ("uniform", 3, 1900),
        ("uniform", 40_000, 2),
        ("skewed", 40_000, 1900),
        ("uniform", 1_000_000, 1900),
        ("skewed", 1_000_000, 1900),
        ("skewed", 2_000_000, 2),
        ("crowded", 100_000, 60),
        ("crowded", 2_000_000, 1900),
    ],
)
def test_f64_sums_equal_fsum(client, random, pattern, elements, binades):
    index = indices(random, pattern, MANY, elements)
    target, values = (
        spread(random, count, np.float64, binades) for count in (elements, len(index))
    )
    assert_same_bits(run(client, target, "add", index, values), sums_by_fsum(target, index, values))


@pytest.mark.parametrize(
    "pattern, updates, elements",
    [
        ("uniform", MANY, 200),
        ("uniform", MANY, 65_536),
        ("one", MANY, 65_536),
        ("sorted", MANY, 1_000_000),
        ("skewed", MANY, 1_000_000),
        ("skewed", 100_000, 1_000_000),
        ("crowded", MANY, 1_000_000),
        pytest.param("uniform", 1 << 22, (1 << 23) - 5, marks=pytest.mark.gpu),
        pytest.param("skewed", 1 << 22, (1 << 23) - 5, marks=pytest.mark.gpu),
        pytest.param("crowded", 1 << 22, (1 << 23) - 5, marks=pytest.mark.gpu),
    ],
)
def test_every_fold_equals_numpy(client, random, pattern, updates, elements):
    index = indices(random, pattern, updates, elements)
    for op, ufunc, type, options in [
        ("add", np.add, np.float32, {}),
        ("add", np.add, np.float32, {"relaxed": True}),
        ("add", np.add, np.float32, {"fetch": True}),
        ("add", np.add, np.int16, {"relaxed": True}),
        ("add", np.add, np.int64, {}),
        ("min", np.minimum, np.float64, {}),
        ("xor", np.bitwise_xor, np.int8, {}),
    ]:
        target, values = (random.integers(-9, 10, n).astype(type) for n in (elements, len(index)))
        result = run(client, target, op, index, values, **options)
        ufunc.at(target, index, values)
        assert_same_bits(result, target, f"{op} {type} {options}")


@pytest.mark.parametrize(
    "updates, elements",
    [
        (MANY, 5),
        (MANY, 2 * MANY),
        (MANY, 5 * MANY),
        pytest.param(1 << 21, 1 << 23, marks=pytest.mark.gpu),
    ],
)
def test_the_last_exchange_wins(client, random, updates, elements):
    index = random.integers(0, elements, updates)
    positions, expected = np.arange(len(index), dtype=np.int32), np.full(elements, -1, np.int32)
    result = run(client, expected, "exchange", index, positions)
    np.maximum.at(expected, index, positions)
    assert_same_bits(result, expected)


@pytest.mark.parametrize("type", ["f64", "f32", "bf16", "f16", "e4m3fn", "i64"])
@pytest.mark.parametrize("elements", [50, 150_000])
def test_neither_order_nor_backend_changes_a_bit(client, cpu_client, random, type, elements):
    index = random.integers(0, elements, 100_000)
    target, values = any_bits(random, elements, type), any_bits(random, len(index), type)
    values[~np.isfinite(values)] = 0
    order = random.permutation(len(index))
    ours, result = submit(client, target, "add", index, values, overflow="saturate")
    theirs, other = submit(
        cpu_client, target, "add", index[order], values[order], overflow="saturate"
    )
    assert_same_bits(result, other)
    assert (ours.exception(), ours.tallies) == (None, theirs.tallies)


@pytest.mark.parametrize("mode", [{}, {"relaxed": True}, {"fetch": True}], ids=str)
def test_a_bad_last_index_undoes_every_pass(client, random, mode):
    index, target = random.integers(0, 1_500_000, MANY), np.zeros(1_500_000, np.float32)
    index[-1] = len(target)
    future, result = submit(client, target, "add", index, 1, **mode)
    assert future.exception().offenders.first_index == len(index) - 1
    assert not result.any()


def test_an_overflow_in_the_last_element_undoes_every_pass(client):
    target = np.zeros(1_000_000, np.int32)
    target[-1] = 2**31 - 1
    future, result = submit(client, target, "add", np.arange(len(target)), 1)
    offenders = future.exception().offenders
    assert (offenders.count, offenders.first_index) == (1, len(target) - 1)
    assert_same_bits(result, target)


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize("memory", ["host", "device"])
@pytest.mark.parametrize("elements", [1000, 1 << 16, 1 << 24, 1 << 27])
def test_more_updates_than_a_chunk(client, random, elements, memory):
    index = random.integers(0, elements, CHUNK + 77, np.int32)
    expected = np.bincount(index, minlength=elements).astype(np.float32)
    for mode in {}, {"relaxed": True}, {"fetch": True}:
        result = run(client, np.zeros(elements, np.float32), "add", index, 1, memory, **mode)
        assert_same_bits(result, expected, mode)


@pytest.mark.gpu
@pytest.mark.huge
def test_enough_crowded_updates_for_piles(client, random):
    elements, repeats = 100_000_003, 9
    index = indices(random, "crowded", CHUNK + 77, elements).astype(np.int32)
    expected = (np.bincount(index, minlength=elements) * repeats).astype(np.float32)
    target = np.zeros(elements, np.float32)
    assert_same_bits(run(client, target, "add", np.tile(index, repeats), 1, "device"), expected)


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize("mode", [{}, {"relaxed": True}, {"fetch": True}], ids=str)
def test_indices_past_2_to_the_32(client, mode):
    with client.device_array(2**32 + 8, "u8") as target:
        client.atomic(target, "add", np.array([2**32 + 5, 5, 2**32 + 5, 2**32 - 1]), 3, **mode)
        assert target[2**32 - 1 :].read().tolist() == [3, 0, 0, 0, 0, 0, 6, 0, 0]
        assert target[:8].read().tolist() == [0, 0, 0, 0, 0, 3, 0, 0]
        error = client.submit.atomic(target, "add", np.array([-1], np.int32), 1, **mode).exception()
        assert error.status == "bad_index"


@pytest.mark.gpu
@pytest.mark.huge
def test_more_than_2_to_the_32_updates(client):
    """Their sum is more than one 64-bit digit holds, and the last one's number needs 33 bits."""
    count = 2**32 + 5
    with client.device_array(count, "i32") as index, client.device_array(count, "u8") as values:
        total = client.atomic(np.zeros(1), "add", index, 2**32 - 1)
        assert total.tolist() == [float(count * (2**32 - 1))]
        client.fill(values[count - 1 :], 7)
        assert client.atomic(np.ones(1, np.uint8), "exchange", index, values).tolist() == [7]


@pytest.mark.parametrize("type", [np.int32, np.int64])
@pytest.mark.parametrize("pattern, elements", [("crowded", 400_000), ("one", 100)])
def test_integers_of_any_size_cancel_and_overflow(client, random, type, pattern, elements):
    limits, half = np.iinfo(type), indices(random, pattern, MANY // 2, elements)
    values = random.integers(-limits.max, limits.max, len(half), type, endpoint=True)
    values[:3] = limits.max, -1, 2**31 - 1
    index, values = np.tile(half, 2), np.concatenate([values, -values])
    target = random.integers(limits.min, limits.max, elements, type)
    assert_same_bits(run(client, target, "add", index, values), target)
    target[half[0]] = -1
    future, result = submit(
        client, target, "add", np.append(index, half[0]), np.append(values, type(limits.min))
    )
    assert future.exception().offenders.first_index == half[0]
    assert_same_bits(result, target)
