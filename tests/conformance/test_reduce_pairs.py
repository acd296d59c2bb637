"""dot, sqdist, dist and maxdiff against exact fractions."""

import itertools
import math
import struct
from fractions import Fraction

import gpujob
import numpy as np
import pytest
from conformance.reduce_oracle import (
    PAIR_OPS,
    ExactPairs,
    array_of,
    sample,
    stored_limbs,
    with_checksum,
)
from support import oracle
from support.memory import MEMORIES, Placed, assert_same_bits, bits_of, from_bits
from support.oracle import FLOATS, TYPES

STATE_BYTES = {"dot": 568, "sqdist": 568, "dist": 568, "maxdiff": 32}


def reduce_pairs(client, op, a, b, to="f64", **fields):
    """Along the middle axis of three, or else whole."""
    outer, length, inner = a.shape if a.ndim == 3 else (1, a.size, 1)
    output = np.empty((outer, inner), gpujob.dtype(to))
    if fields.get("to_state"):
        output = np.empty((outer, inner, STATE_BYTES[op]), np.uint8)
    extents = {"outer": outer, "length": length, "inner": inner}
    client.job("reduce", op, input=a, aux=b, output=output, **extents, **fields)
    return output if a.ndim == 3 else output[0, 0]


def check_all(client, a, b, exact, to=None, **rounding):
    for op in PAIR_OPS:
        if op == "dist" and rounding.get("round") == "stochastic":  # a root has only 64 bits
            continue
        type = to or exact.result_type(op)
        how = {"overflow": "ieee" if type in FLOATS else "saturate", **rounding}
        result = reduce_pairs(client, op, a, b, type, skip_nan=exact.skip_nan, **how)
        assert hex(bits_of(result)) == hex(exact.bits(op, type, **how)), (op, type, how)


def check_arrays(client, a, b, skip_nan=False, memory="plain", **options):
    exact = ExactPairs(a, gpujob.type_name(a.dtype), b, gpujob.type_name(b.dtype), skip_nan)
    a, b = (Placed(client, array, memory).operand for array in (a, b))
    check_all(client, a, b, exact, **options)


@pytest.mark.parametrize("type", TYPES)
def test_every_two_types(client, type):
    random = np.random.default_rng(TYPES.index(type))
    for other, kind in itertools.product(TYPES, ("usual", "wide", "rough")):
        count = random.choice([3, 300, 9001])
        arrays = [sample(random, each, kind, count, distinct=4) for each in (type, other)]
        exact = ExactPairs(arrays[0], type, arrays[1], other, skip_nan=bool(random.integers(2)))
        a, b = (
            Placed(client, array, random.choice(MEMORIES), random.choice([0, 0, 3])).operand
            for array in arrays
        )
        check_all(client, a, b, exact)


@pytest.mark.parametrize("count", [1, 257, 4096, 4097])
@pytest.mark.parametrize("type", ["f32", "bf16", "f16"])
def test_a_few_like_pairs_in_device_memory(client, type, count):
    random = np.random.default_rng(count)
    for kind, to in itertools.product(("usual", "wide", "rough"), ("f64", "f32")):
        a, b = (sample(random, type, kind, count, distinct=40) for _ in range(2))
        near = np.append(a[:-1], b[-1:])
        for other in b, near, a:
            check_arrays(client, a, other, bool(random.integers(2)), "device", to=to)


@pytest.mark.parametrize("to", TYPES)
def test_results_round_once_into_any_type(client, to):
    random = np.random.default_rng(TYPES.index(to))
    for type, round in itertools.product(("f64", "f32", "i64"), oracle.ROUNDS):
        a, b = sample(random, type, "usual", 5), sample(random, "f64", "usual", 5) / 1000
        check_arrays(client, a, b, to=to, round=round, overflow="saturate", seed=3)


@pytest.mark.parametrize("count", [12, 70_001])
@pytest.mark.parametrize("type", FLOATS)
def test_cancellation_leaves_the_smallest_product(client, type, count):
    random = np.random.default_rng(count)
    x, y = (sample(random, type, "wide", count // 2, distinct=2000) for _ in range(2))
    least, order = from_bits([1], type), random.permutation(2 * len(x) + 1)
    a, b = np.concatenate([x, x, least])[order], np.concatenate([y, -y, least])[order]
    state = reduce_pairs(client, "dot", a, b, to_state=True)
    assert state.tobytes()[16:-8] == stored_limbs(oracle.decode(1, type) ** 2, 2176, 136)


@pytest.mark.parametrize("exponent", [-1074, -1030, -540, -404, -200, 0, 476, 510, 1016])
def test_the_whole_range_of_f64_loses_no_bit(client, exponent):
    random = np.random.default_rng(abs(exponent))
    for gap in (0, 30, 60, 200, 870):
        a = np.ldexp(sample(random, "f64", "usual", 700, 9), exponent)
        b = np.ldexp(sample(random, "f64", "usual", 700, 9), exponent - gap * np.sign(exponent + 1))
        exact = ExactPairs(a, "f64", b, "f64")
        check_all(client, a, b, exact, round=random.choice(oracle.ROUNDS))
        for op, family in (("dot", 21), ("dist", 22)):
            total = exact.value("dot" if op == "dot" else "sqdist")
            body = b"GJRS" + struct.pack("<4BQ", 1, family, 1, 0, 700)
            state = reduce_pairs(client, op, a, b, to_state=True)
            assert state.tobytes() == with_checksum(body + stored_limbs(total, 2176, 136))


@pytest.mark.parametrize("type", ["f32", "bf16"])
def test_long_significands_lose_no_bit_at_any_spread(client, type):
    """The spreads lie on both sides of what two f64 can sum."""
    random, fraction_bits = np.random.default_rng(0), FLOATS[type].fraction_bits
    for gap in range(21, 56):
        pool = np.ldexp([2 - 2.0**-fraction_bits, 1 + 2.0**-fraction_bits], [0, -gap])
        for chances in ([0.9, 0.1], [0.5, 0.5]):
            a, b = random.choice(pool, (2, 9001), p=chances).astype(gpujob.dtype(type))
            for op, other in itertools.product(("dot", "sqdist"), (-b, np.full_like(b, pool[0]))):
                total = ExactPairs(a, type, other, type).value(op)
                state = reduce_pairs(client, op, a, other, to_state=True)
                assert state.tobytes()[16:-8] == stored_limbs(total, 2176, 136), (op, gap)


@pytest.mark.parametrize("padding", [0, 5000])
def test_distances_that_round_alike_are_told_apart(client, padding):
    trifles = [0, 2.0**-54, 2.0**-70, 2.0**-130, 1e-300]
    for (one, other), sign in itertools.product(itertools.combinations(trifles, 2), (1, -1)):
        a, b = np.pad([[1, -1], [sign * one, -sign * other]], ((0, 0), (padding, 0)))
        for round in ("up", "down"):
            check_arrays(client, a, b, round=round)


def test_only_the_final_value_can_overflow(client):
    largest = np.full(2, np.finfo(float).max)
    assert reduce_pairs(client, "dot", largest, largest * [1, -1]) == 0
    assert reduce_pairs(client, "dist", largest, largest) == 0
    with pytest.raises(gpujob.DoesNotFitError):
        reduce_pairs(client, "maxdiff", largest, -largest)

    a, b = np.full(3, 2**64 - 1, np.uint64), np.full(3, -(2**63), np.int64)
    assert reduce_pairs(client, "maxdiff", a, b, "u64", overflow="wrap") == 2**63 - 1
    assert reduce_pairs(client, "sqdist", a, b, "u64", overflow="wrap") == 3
    assert reduce_pairs(client, "dot", a, b + 5, "i16", overflow="wrap") == -15
    assert reduce_pairs(client, "dot", a, b) == float(3 * (2**64 - 1) * -(2**63))
    assert reduce_pairs(client, "maxdiff", a[:1], np.array([2.0**64])) == 1


@pytest.mark.parametrize("memory", ["plain", "device"])
@pytest.mark.parametrize("type", ["f64", "f32", "f16", "e5m2"])
def test_zeros_infinities_and_nan(client, type, memory):
    special = array_of([-0.0, 0.0, 1, math.nan], type)
    special = np.append(special, np.array([math.inf, -math.inf]).astype(special.dtype))
    for x, y, skip_nan in itertools.product(range(6), range(6), (False, True)):
        check_arrays(client, special[[x]], special[[y]], skip_nan, memory)
        check_arrays(client, special[[x, 4]], special[[y, 2]], skip_nan, memory)
    check_arrays(client, special[:0], special[:0], memory=memory)


SHAPES = [  # the largest do not fit one chunk of plain memory
    *((9001, 3, 1), (7, 3, 5), (700, 129, 1), (300, 1024, 1), (2, 400_001, 1), (1, 300_001, 2)),
    *((3, 4099, 20), (1, 20_000, 32), (1, 9001, 300), (2, 40, 9000), (400, 100, 3), (5, 0, 2)),
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_output_of_every_layout(client, shape):
    """NumPy is exact for small whole numbers."""
    random = np.random.default_rng(shape)
    x, y = random.integers(-127, 128, (2, *shape))
    squares = ((x - y) ** 2).sum(axis=1)
    results = (x * y).sum(axis=1), squares, np.sqrt(squares), abs(x - y).max(axis=1, initial=0)
    cases = [("f32", "plain", "i8", "plain"), ("bf16", "device", "f64", "plain")]
    cases += [("f64", "plain", "i16", "host"), ("f32", "device", "f32", "device")]
    for a_type, a_memory, b_type, b_memory in cases:
        a = Placed(client, x.astype(gpujob.dtype(a_type)), a_memory).operand
        b = Placed(client, y.astype(gpujob.dtype(b_type)), b_memory).operand
        for op, expected in zip(PAIR_OPS, results, strict=True):
            assert_same_bits(reduce_pairs(client, op, a, b), expected.astype(float), op)


@pytest.mark.parametrize("pieces", [3, 700])
@pytest.mark.parametrize("op", PAIR_OPS)
def test_any_chunking_gives_the_same_state_and_result(client, cpu_client, op, pieces):
    random = np.random.default_rng(pieces)
    for a_type, b_type, kind in (
        ("f32", "bf16", "wide"),
        ("f64", "i64", "wide"),
        ("f16", "f32", "rough"),
    ):
        a, b = (sample(random, type, kind, (pieces, 11, 1)) for type in (a_type, b_type))
        states = reduce_pairs(client, op, a, b, to_state=True, skip_nan=True)[:, 0]
        a, b = a.ravel(), b.ravel()
        whole = reduce_pairs(cpu_client, op, a, b, to_state=True, skip_nan=True)
        assert_same_bits(client.merge(random.permutation(states), op, to_state=True), whole)
        expected = ExactPairs(a, a_type, b, b_type, skip_nan=True).bits(op, "f64", overflow="ieee")
        assert bits_of(client.merge(states, op, overflow="ieee")) == expected
        states[1, 9] ^= 1
        assert client.submit.merge(states, op).exception().status == "bad_state"


def test_a_maxdiff_state_has_the_documented_bytes(client):
    state = reduce_pairs(
        client, "maxdiff", np.array([3.0]), np.array([-(2.0**-200)]), to_state=True
    )
    distance = (1 + 1075) << 116 | int(Fraction(1, 2) * 2**116) | 1
    body = b"GJRS" + bytes([1, 24, 1, 0]) + distance.to_bytes(16, "little")
    assert state.tobytes() == with_checksum(body)


def test_the_operands_must_suit_the_operation(client):
    ones, whole, out = np.ones(3), np.ones(3, int), np.zeros(1, int)
    refusals = {
        "dot needs a second input": ("dot", {}),
        "sum takes no second input": ("sum", {"aux": ones}),
        "these have 3 and 2 elements": ("dist", {"aux": ones[:2]}),
        "second input of the reduce job must be an array": ("dot", {"aux": 2}),
        "integer to integer, not from f64": ("dot", {"aux": ones, "overflow": "wrap"}),
        "dist is not one": ("dist", {"aux": whole, "overflow": "wrap"}),
    }
    for message, (op, fields) in refusals.items():
        with pytest.raises(gpujob.InvalidError, match=message):
            client.job("reduce", op, input=whole, output=out, **fields)


@pytest.mark.parametrize("scale", [2.0**-100, 1, 2.0**127])
def test_a_later_distance_that_f32_cannot_tell_from_the_widest(client, scale):
    """Beyond f32's range too. The last rival is the same infinity twice, whose distance is NaN."""
    for small in (0, 2.0**-24, 2.0**-30, 1.5):
        first = 1.5 * scale, -small * scale
        rivals = [(first[0], first[1] * (1 + step)) for step in (-(2.0**-23), 2.0**-23)]
        for rival in (*rivals, (math.inf, math.inf)):
            a, b = np.zeros((2, 700), np.float32)
            (a[5], b[5]), (a[690], b[690]) = first, rival
            check_arrays(client, a, b, round="up")
