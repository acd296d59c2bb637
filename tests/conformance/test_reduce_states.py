"""Exact states: their bytes, merging them, and refusing bad ones."""

import itertools
import struct

import gpujob
import numpy as np
import pytest
from conformance.reduce_oracle import (
    OPS,
    Exact,
    sample,
    stored_state,
    with_checksum,
)
from support.memory import MEMORIES, Placed, assert_same_bits
from support.oracle import TYPES

STATE_BYTES = {
    **{"sum": 296, "mean": 296, "var": 832, "std": 832, "norm": 832, "stats": 872},
    **{"min": 24, "max": 24, "absmax": 24, "argmin": 32, "argmax": 32},
}


def states_of(client, array, op, cuts, **options):
    """The states of an array's pieces along its first axis."""
    pieces = itertools.pairwise([0, *cuts, len(array)])
    return np.stack(
        [
            client.reduce(array[begin:end], op, axis=0, to_state=True, base=begin, **options)
            for begin, end in pieces
        ]
    )


def refusal(client, states, op):
    with pytest.raises(gpujob.Error) as caught:
        client.merge(Placed(client, states, "device").operand, op, to_state=True)
    assert caught.value.status == "bad_state"
    return caught.value.offenders.count, caught.value.offenders.first_index


@pytest.mark.parametrize("type", TYPES)
def test_any_chunking_gives_the_same_state_and_result(client, cpu_client, type):
    random = np.random.default_rng(TYPES.index(type))
    for op, kind in itertools.product((*OPS, "stats"), ("wide", "rough")):
        array = sample(random, type, kind, 25_000)
        cuts = sorted([0, 1, *random.integers(0, len(array), 3).tolist()])
        options = {"skip_nan": bool(random.integers(2))}
        states = states_of(client, array, op, cuts, **options)
        shuffled = Placed(client, random.permutation(states), random.choice(MEMORIES), offset=3)
        whole = cpu_client.reduce(array, op, to_state=True, **options)
        assert_same_bits(client.merge(shuffled.operand, op, to_state=True), whole, op)

        finish = {"ddof": int(op in ("var", "std", "stats")), "overflow": "saturate"}
        expected = client.reduce(array, op, **options, **finish)
        assert repr(client.merge(states, op, **finish)) == repr(expected), op


@pytest.mark.parametrize("shape", [(900, 1), (40, 3), (6, 700)], ids=str)
@pytest.mark.parametrize("op", OPS)
def test_many_states_merge_along_an_axis(client, op, shape):
    pieces, inner = shape
    array = sample(np.random.default_rng(1), "f32", "wide", (pieces, 5, inner))
    output = Placed.blank(client, (pieces, inner, STATE_BYTES[op]), "u8", "device", offset=5)
    client.reduce(array, op, axis=1, to_state=True, out=output.operand)
    merged = client.merge(output.read(), op, axis=0)
    if op.startswith("arg"):  # each piece counts from 0, so the lowest index within a piece wins
        array = array.transpose(1, 0, 2)
        expected = client.reduce(array.reshape(-1, inner), op, axis=0) // pieces
    else:
        expected = client.reduce(array.reshape(-1, inner), op, axis=0)
    assert_same_bits(merged, expected)


@pytest.mark.parametrize("type", TYPES)
def test_states_have_the_documented_bytes(client, type):
    random = np.random.default_rng(2)
    for op, kind, count in itertools.product(("sum", "var"), ("usual", "rough"), (0, 9, 70_001)):
        array = sample(random, type, kind, count)
        state = client.reduce(array, op, to_state=True)
        assert state.tobytes() == stored_state(op, Exact(array, type)), (op, kind, count)


@pytest.mark.parametrize("type", ["e4m3fnuz", "f32"])
def test_skipped_nans_leave_no_trace(client, type):
    for count in (5, 70_001):
        array = np.full(count, np.nan, gpujob.dtype(type))
        for op in ("sum", "var", "argmax"):
            state = client.reduce(array, op, to_state=True, skip_nan=True)
            assert_same_bits(state, client.reduce(array[:0], op, to_state=True))


STORED = {  # of the f32 values 1.5, -0.25 and 3: each word that is not zero, by its place
    "sum": {0: 0x802010153524A47, 1: 0x3, 18: 0x4000000000000000, 19: 0x4, 36: 0x201B90C4FEBCEC2F},
    "stats": {
        0: 0x8020B0153524A47,
        1: 0x3,
        5: 0xBE800000,
        6: 0x40400000,
        23: 0x4000000000000000,
        24: 0x4,
        74: 0x5000000000000000,
        75: 0xB,
        108: 0x6B5627F33659728E,
    },
    "min": {0: 0x102060153524A47, 1: 0xBE800000, 2: 0x314C05C07FB21682},
    "absmax": {0: 0x102080153524A47, 1: 0x40400000, 2: 0x8C1C28A01C45D1E2},
    "argmax": {0: 0x1020A0153524A47, 1: 0x40400000, 2: 0x2, 3: 0xA32568615966ECE8},
}


@pytest.mark.parametrize("op", STORED)
def test_stored_states_keep_their_meaning(client, op):
    array = np.array([1.5, -0.25, 3], np.float32)
    stored = np.zeros(max(STORED[op]) + 1, "<u8")
    stored[list(STORED[op])] = list(STORED[op].values())
    assert_same_bits(client.reduce(array, op, to_state=True), stored.view(np.uint8))
    assert client.merge([stored.view(np.uint8)], op) == client.reduce(array, op)


@pytest.mark.parametrize("copies", [1, 400])
@pytest.mark.parametrize("op", ["sum", "var"])
@pytest.mark.parametrize(
    "types, joint",
    [("f32 bf16", "f64"), ("i8 f16 u64", "f64"), ("u8 i16", "i64"), ("u8 u16", "u64")],
)
def test_sums_of_different_types_merge_as_their_joint_type(client, types, joint, op, copies):
    random = np.random.default_rng(4)
    arrays = [sample(random, type, "usual", 9) for type in types.split()] * copies
    states = np.stack([client.reduce(array, op, to_state=True) for array in arrays])
    whole = np.concatenate([array.astype(gpujob.dtype(joint)) for array in arrays])
    for order in (states, states[::-1].copy()):
        merged = client.merge(order, op, to_state=True)
        assert merged.tobytes() == stored_state(op, Exact(whole, joint))


def test_one_state_serves_its_whole_family(client):
    array = np.array([1.0, 2, 6])
    assert client.merge([client.reduce(array, "sum", to_state=True)], "mean") == 3
    assert client.merge([client.reduce(array, "norm", to_state=True)], "var", ddof=1) == 7


@pytest.mark.parametrize("count", [3, 1500])
@pytest.mark.parametrize("op", STATE_BYTES)
def test_a_damaged_state_is_named(client, op, count):
    random = np.random.default_rng(count)
    state = client.reduce(random.normal(size=9), op, to_state=True)
    for byte in (*range(9), *random.integers(len(state), size=4), len(state) - 1):
        states = np.tile(state, (count, 1))
        states[count - 2 :, byte] ^= 1 << int(random.integers(8))
        assert refusal(client, states, op) == (2, count - 2)
    assert refusal(client, random.integers(0, 256, states.shape, np.uint8), op) == (count, 0)
    assert refusal(client, np.zeros_like(states), op) == (count, 0)


def test_a_sound_state_of_another_sort_is_refused(client):
    def state(op, type="f32"):
        return client.reduce(np.ones(2, gpujob.dtype(type)), op, to_state=True)

    next_version = bytearray(state("sum")[:-8])
    next_version[4] += 1
    next_version = np.frombuffer(with_checksum(bytes(next_version)), np.uint8)
    assert refusal(client, np.stack([state("sum"), next_version]), "sum") == (1, 1)
    assert refusal(client, np.stack([state("min"), state("min", "f16")]), "min") == (1, 1)
    assert refusal(client, np.stack([state("stats"), state("stats", "i8")]), "stats") == (1, 1)
    assert refusal(client, np.stack([state("max"), state("min")]), "max") == (1, 1)


@pytest.mark.parametrize("op", ["sum", "var", "stats"])
def test_nonsense_under_a_right_checksum_harms_nothing(client, op):
    random = np.random.default_rng(3)
    state = client.reduce(np.ones(2), op, to_state=True).tobytes()
    for count in (0, 1, 2**40):
        body = state[:8] + struct.pack("<Q", count) + random.bytes(len(state) - 24)
        states = np.tile(np.frombuffer(with_checksum(body), np.uint8), (70, 1))
        failure = client.submit.merge(states, op).exception()
        assert failure is None or failure.status in ("empty", "does_not_fit", "bad_state")
    assert client.reduce(np.ones(2), "sum") == 2


def test_counts_grow_to_their_limit_and_are_then_refused(client):
    array = np.array([-np.finfo(float).max, 1e-300, 7.25])
    state = client.reduce(array, "stats", to_state=True)
    once = client.merge([state], "stats")
    for doublings in range(1, 61):
        state = client.merge([state, state], "stats", to_state=True)
        stats = client.merge([state], "stats")
        assert (stats.count, stats.mean, stats.std) == (3 << doublings, once.mean, once.std)
    assert refusal(client, np.tile(state, (6, 1)), "stats") == (1, 0)


def test_no_states_at_all(client):
    none = np.zeros((0, STATE_BYTES["sum"]), np.uint8)
    assert_same_bits(client.merge(none, "sum"), 0.0)
    with pytest.raises(gpujob.Error) as caught:
        client.merge(none, "sum", to_state=True)
    assert caught.value.status == "empty"
