"""Whole reductions against the exact oracle: every type and operation, and the awkward values."""

import contextlib
import itertools
import math
from fractions import Fraction

import gpujob
import numpy as np
import pytest
from conformance.reduce_oracle import (
    OPS,
    Exact,
    array_of,
    check,
    sample,
    stats_words,
    stored_state,
)
from support import oracle
from support.memory import MEMORIES, Placed, assert_same_bits, bits_of, from_bits
from support.oracle import FLOATS, TYPES

LARGE = 70_001  # too many values to share a launch, of any type
KINDS = ("usual", "wide", "rough")


def check_all(client, array, type, memory="plain", offset=0, skip_nan=False):
    operand = Placed(client, array, memory, offset).operand
    exact = Exact(array, type, skip_nan)
    for op in OPS:
        check(client, op, operand, exact, skip_nan=skip_nan)
    assert stats_words(client, operand, ddof=1) == exact.stats(ddof=1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("type", TYPES)
def test_every_operation_on_every_type(client, type, kind):
    random = np.random.default_rng([TYPES.index(type), KINDS.index(kind)])
    for count, skip_nan in ((3, False), (1500, True), (LARGE, False), (LARGE, True)):
        array = sample(random, type, kind, count)
        check_all(client, array, type, random.choice(MEMORIES), random.integers(20), skip_nan)


@pytest.mark.parametrize("type", ["f64", "f32", "bf16", "i8"])
def test_no_size_is_special(client, type):
    random = np.random.default_rng(1)
    sizes = [size + step for size in (16, 32, 256, 2048, 4096, 16384, 2**18) for step in (-1, 0, 1)]
    for count in (0, 1, 2, *sizes):
        array = sample(random, type, "usual", count, distinct=8)
        array[-1:] = 127
        check_all(client, array, type, MEMORIES[1 + count % 2], offset=count % 3)


@pytest.mark.parametrize("to", TYPES)
def test_results_round_once_into_any_type(client, to):
    random = np.random.default_rng(TYPES.index(to))
    for type, count in (("f64", 7), ("f32", 3), ("i64", 5), ("f32", 300), ("f64", LARGE)):
        array = sample(random, type, "usual", count, distinct=9)
        exact = Exact(array, type)
        for op, round in itertools.product(("sum", "mean", "var", "std", "min"), oracle.ROUNDS):
            overflow = random.choice(["error", "saturate"])
            if not (op == "std" and round == "stochastic"):  # a root has only 64 bits to go by
                check(client, op, array, exact, to=to, round=round, overflow=overflow, seed=count)


@pytest.mark.parametrize("padding", [0, 100, LARGE])
@pytest.mark.parametrize("to", ["f64", "f32", "bf16", "i64"])
def test_a_trifle_far_below_decides_a_tie(client, to, padding):
    tie = 2.0 ** -(FLOATS[to].fraction_bits + 1) if to in FLOATS else 0.5
    for op, above, trifle in itertools.product(
        ("sum", "mean"), (0, tie), (2.0**-52, 2.0**-70, 1e-300)
    ):
        scale = 3 + padding if op == "mean" else 1
        for sign, round in itertools.product((1, -1), ("nearest", "zero")):
            array = np.pad([scale, scale * above, sign * trifle], (0, padding))
            check(client, op, array, Exact(array, "f64"), to=to, round=round)


@pytest.mark.parametrize("pairs", [1, 100, LARGE // 2])
@pytest.mark.parametrize("to", ["f64", "f32"])
def test_a_spread_on_a_tie_or_a_trifle_from_it(client, to, pairs):
    """The std is about `half`, and the var its square. The means cancel from 0 to 66 bits."""
    bits = FLOATS[to].fraction_bits + 1
    for half in (2**bits + 1, 2**bits + 3, math.isqrt(2 ** (bits + 1)) - 2 | 1):
        for mean, nudge in itertools.product((0, 1, 3**6, 3**7, 3**14, 3**21), (-1, 0, 1)):
            if (mean + 1) * half < 2**63:
                array = np.tile([-half, half], pairs) + mean * half
                array[:2] += nudge
                array[0] += nudge * (mean % 2)
                for op in ("var", "std"):
                    check(client, op, array, Exact(array, "i64"), to=to)
        array = np.zeros(2 * pairs, np.int64)
        for array[-2:] in ((half, 0), (half, 1), (half - 1, math.isqrt(2 * half - 1))):
            check(client, "norm", array, Exact(array, "i64"), to=to)


@pytest.mark.parametrize("count", [3, 32_768, 32_769])
def test_a_norm_of_floats_on_a_tie_or_a_trifle_from_it(client, count):
    """Five times an odd number of 22 or 23 bits lies half way between two f32."""
    array = np.zeros(count, np.float32)
    for odd, trifle in itertools.product((4_000_001, 4_000_003), (0, 2.0**-10, 2.0**-100)):
        array[[0, 1, -1]] = 3 * odd, trifle, 4 * odd
        for to in "f32", "f64":
            check(client, "norm", client.to_device(array), Exact(array, "f32"), to=to)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("type", ["f32", "bf16", "f16"])
def test_the_longest_sums_that_one_block_takes(client, type, kind):
    array = sample(np.random.default_rng(len(kind)), type, kind, 32_768, distinct=500)
    check_all(client, array, type, "device", offset=3)


@pytest.mark.parametrize("count", [40, LARGE])
@pytest.mark.parametrize("type", ["f64", "f32", "bf16"])
def test_a_small_value_survives_beside_large_ones_at_any_distance(client, type, count):
    """Crosses each limit of the fast paths, with significands that use all their bits."""
    format = FLOATS[type]
    full = 2 - Fraction(1, 2**format.fraction_bits)
    for distance in (*range(12, 56), 75, 110):
        array = np.repeat(array_of([full], type), count)
        array[5::7] = array_of([full / 2**distance], type)
        state = client.reduce(array, "var", to_state=True)
        assert state.tobytes() == stored_state("var", Exact(array, type)), distance
        cancelled = np.append(array, -array[array == array[0]])
        check(client, "sum", cancelled, Exact(cancelled, type))


@pytest.mark.parametrize("count", [12, 3000, LARGE])
@pytest.mark.parametrize("type", FLOATS)
def test_cancellation_leaves_the_smallest_subnormal(client, type, count):
    random = np.random.default_rng(count)
    half = sample(random, type, "wide", count // 2, distinct=2000)
    array = random.permutation(np.concatenate([half, -half, from_bits([1], type)]))
    assert client.reduce(array, "sum") == oracle.decode(1, type)


@pytest.mark.parametrize("type", ["f32", "bf16"])
def test_every_binade_has_its_place_among_widely_spread_values(client, type):
    format = FLOATS[type]
    binades = np.arange(255) << format.fraction_bits
    fractions = np.array([[0], [1], [2**format.fraction_bits - 1]])
    for top in (254, 255):  # squares of the highest binade go another way
        pool = from_bits((binades[:top] + fractions).ravel(), type)
        array = np.random.default_rng(top).choice(np.concatenate([pool, -pool[::2]]), LARGE)
        exact = Exact(array, type)
        for op in ("sum", "var"):
            assert client.reduce(array, op, to_state=True).tobytes() == stored_state(op, exact)
        check(client, "norm", array, exact)


@pytest.mark.gpu
@pytest.mark.parametrize("type", ["f32", "bf16"])
def test_the_longest_significands_cannot_overflow_a_bin(client, type):
    """Tiny values keep the strips wide, and each thread adds thousands of the others."""
    count, largest = 2**30 // 7 * 7, 2 - Fraction(1, 2 ** FLOATS[type].fraction_bits)
    with client.device_array(count, type) as array:
        client.fill(array, float(largest))
        client.fill(array, 2.0**-100, stride=7)
        exact = Exact(array_of([largest] * 6 + [2.0**-100], type), type)
        exact.kept = [(value, index, n * count // 7) for value, index, n in exact.kept]
        for op in ("sum", "var"):
            assert client.reduce(array, op, to_state=True).tobytes() == stored_state(op, exact)


@pytest.mark.parametrize("exponent", [-1074, -1060, -1020, -560, -480, -435, 495, 520, 1005, 1016])
def test_the_ends_of_the_f64_range(client, exponent):
    random = np.random.default_rng(2)
    for count in (5, LARGE):
        check_all(client, np.ldexp(sample(random, "f64", "usual", count), exponent), "f64")


@pytest.mark.parametrize("op", ["var", "std", "norm"])
def test_a_spread_has_no_low_bits_to_wrap_to(client, op):
    with pytest.raises(gpujob.Error, match="wrap goes from integer to integer"):
        client.reduce(np.full(3, 2**64 - 1, np.uint64), op, to="u64", overflow="wrap")


def test_stats_gives_infinity_for_a_std_beyond_f64(client):
    stats = client.reduce(np.array([1.7e308, -1.7e308]), "stats", ddof=1)
    assert (stats.mean, stats.std, stats.infinities) == (0, math.inf, 0)


@pytest.mark.parametrize("count", [3, LARGE])
def test_only_the_final_value_can_overflow(client, count):
    largest = np.finfo(float).max
    assert client.reduce(np.repeat([largest, -largest], [count, count - 1]), "sum") == largest
    assert client.reduce(np.full(count, largest), "mean") == largest
    assert client.reduce(np.full(count, largest), "std") == 0
    assert client.reduce(np.repeat([2**63 - 1, -(2**63)], count), "sum") == -count
    assert client.reduce(np.full(count, largest), "sum", overflow="ieee") == math.inf

    array = np.full(count, 2**64 - 1, np.uint64)
    assert client.reduce(array, "sum", to="f64") == float(count * (2**64 - 1))
    assert client.reduce(array, "sum", overflow="wrap") == 2**64 - count
    future = client.submit.reduce(array, "sum", overflow="saturate")
    assert (future.result(), future.tallies.clamped) == (2**64 - 1, 1)
    with pytest.raises(gpujob.Error) as caught:
        client.reduce(array, "sum")
    offenders = caught.value.offenders
    assert (caught.value.status, offenders.count) == ("does_not_fit", 1)
    assert offenders.first_value == float(count * (2**64 - 1))


@pytest.mark.parametrize("count", [1, 100, LARGE])
@pytest.mark.parametrize("type", ["f64", "f32", "f16", "e5m2"])
def test_zeros_infinities_and_nan(client, type, count):
    special = [-0.0, 0.0, math.inf, -math.inf, math.nan]
    for background, odd_one in itertools.product(special, repeat=2):
        array = np.repeat(array_of([background], type), count)
        array[count // 2] = array_of([odd_one], type)[0]
        check_all(client, array, type, skip_nan=math.isnan(background))


def test_the_degrees_of_freedom_must_leave_a_value(client):
    array = np.array([1.0, 2, math.nan, 4])
    for op, ddof in itertools.product(("var", "std"), range(5)):
        check(client, op, array, Exact(array, "f64", skip_nan=True), skip_nan=True, ddof=ddof)


def test_a_bool_is_true_whatever_its_bits(client):
    for count in (9, LARGE):
        array = from_bits(np.resize([0, 2, 255], count), "bool")
        assert client.reduce(array, "sum") == np.count_nonzero(bits_of(array))
        assert client.reduce(array, "argmax") == 1


@pytest.mark.parametrize("count", [4, 9])
@pytest.mark.parametrize("type", ["f32", "f64"])
def test_a_sum_of_fractions_is_the_same_in_any_order(client, type, count):
    random = np.random.default_rng(count)
    array = array_of([Fraction(1, 3 + 7 * k) * 10**k for k in range(count)], type)
    sums = {client.reduce(random.permutation(array), "sum") for _ in range(50)}
    assert sums == {math.fsum(array.tolist())}


def test_many_ones_are_all_counted(client):
    assert client.reduce(np.ones(3000, np.float16), "sum", to="f16") == 3000
    assert client.reduce(np.ones(20_000_000, np.float32), "mean", to="f32") == 1


@pytest.mark.parametrize("count", [10, LARGE])
@pytest.mark.parametrize("type", ["f32", "f64"])
def test_a_constant_array_has_no_spread_and_its_first_index_wins(client, type, count):
    assert_same_bits(client.reduce(np.full(count, 0.1, gpujob.dtype(type)), "std"), 0.0)
    assert client.reduce(np.full(count, -math.inf, gpujob.dtype(type)), "argmax") == 0


def test_a_permuted_input_gives_the_same_bits_on_both_backends(client, cpu_client):
    random = np.random.default_rng(3)
    for type, spread in itertools.product(("f64", "f32"), (0, 12, 100)):
        values = np.ldexp(
            random.normal(size=1 << 20), random.integers(-spread, spread + 1, 1 << 20)
        )
        array = values.astype(gpujob.dtype(type))
        assert client.reduce(array, "sum") == math.fsum(array.tolist())
        assert_same_bits(
            client.reduce(random.permutation(array), "stats", to_state=True),
            cpu_client.reduce(array, "stats", to_state=True),
        )


@pytest.mark.gpu
@pytest.mark.parametrize("op", ["sum", "norm", "var", "argmin"])
def test_unlike_arrays_in_one_launch_each_end_as_on_the_cpu(client, cpu_client, op):
    """Some overflow f32, and the second pass meets whatever the first left in scratch memory."""
    random = np.random.default_rng(len(op))
    cases = itertools.product(TYPES, KINDS)
    arrays = [sample(random, *case, int(2 ** random.uniform(15, 19))) for case in cases]
    operands = [(Placed(client, array, "device", offset=1).operand, array) for array in arrays]

    def ending(future):
        error = future.exception()
        return error.status if error else bits_of(np.array([future.result()])).item()

    for to, pairs in (("f32", operands), ("f64", operands[::-1])):
        with contextlib.suppress(gpujob.DoesNotFitError), client.batch() as batch:
            futures = [batch.reduce(operand, op, to=to) for operand, _ in pairs]
        expected = [ending(cpu_client.submit.reduce(array, op, to=to)) for _, array in pairs]
        assert list(map(ending, futures)) == expected


@pytest.mark.gpu
@pytest.mark.huge
def test_more_than_2_to_the_32_elements(client):
    count, index = 2**32 + 1000, 2**32 + 77
    with client.device_array(count, "u8") as array:
        client.fill(array, 3)
        client.fill(array[index : index + 1], 200)
        total, squares = 3 * count + 197, 9 * (count - 1) + 200**2
        assert client.reduce(array, "sum") == total
        assert client.reduce(array, "argmax") == index
        assert client.reduce(array, "mean") == total / count
        assert client.reduce(array, "var") == (count * squares - total**2) / count**2
        assert client.reduce(array.reshape(-1, 2), "argmax", axis=0).tolist() == [0, index // 2]
        pairs = client.device_array(count // 2, "u8")
        client.reduce(array.reshape(-1, 2), "sum", axis=1, out=pairs)
        assert client.reduce(pairs, "sum") == total
