"""Reductions along an axis, in each of the ways that outputs are dealt to threads."""

import math

import gpujob
import numpy as np
import pytest
from conformance.reduce_oracle import EXTREMES, OPS, SUMS, Exact, result_type, sample
from support import oracle
from support.memory import MEMORIES, Placed, assert_same_bits
from support.oracle import TYPES

SHAPES = [  # outer, length, inner
    *((40_000, 1, 1), (30_001, 4, 1), (7, 3, 5), (2000, 16, 3), (5000, 17, 1), (20, 33, 2)),
    *((3, 100, 7), (700, 129, 1), (300, 1000, 1), (5, 70_001, 1), (2, 300_000, 1)),
    *((1, 300_001, 2), (2, 50_000, 3), (1, 9001, 11), (3, 4099, 20), (1, 20_000, 32)),
    *((1, 301, 1000), (3, 5, 9000), (2, 40, 2049), (400, 100, 3)),
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("type", ["f64", "f32", "bf16", "i8"])
def test_every_output_of_every_layout(client, type, shape):
    """NumPy is exact for small whole numbers."""
    random = np.random.default_rng(shape)
    whole = np.rint(random.normal(0, 22, shape)).clip(-127, 127).astype(np.int64)
    memory = MEMORIES[1 + random.integers(2)]
    source = Placed(client, whole.astype(gpujob.dtype(type)), memory, random.integers(9))
    length, squares = shape[1], (whole * whole).sum(axis=1)
    results = {op: getattr(whole, op)(axis=1) for op in (*SUMS, *EXTREMES) if op != "absmax"}
    results["absmax"] = abs(whole).max(axis=1)
    results["norm"] = np.sqrt(squares)
    results["var"] = (length * squares - results["sum"] ** 2) / length**2
    for op, expected in results.items():
        output = Placed.blank(client, expected.shape, "f64", memory, offset=1)
        client.reduce(source.operand, op, axis=1, out=output.operand)
        assert_same_bits(output.read(), expected.astype(float), op)

    words = np.zeros((shape[0], shape[2], 8), np.int64)
    client.reduce(source.operand, "stats", axis=1, out=words.view(np.uint64))
    extremes = words[..., 4:6] if type == "i8" else words[..., 4:6].view(float)
    assert (words[..., :3] == (length, 0, 0)).all()
    assert (words[..., 3] == (whole == 0).sum(axis=1)).all()
    assert (extremes == np.stack([results["min"], results["max"]], axis=-1)).all()
    assert_same_bits(words[..., 6], results["mean"])


@pytest.mark.parametrize("kind", ["usual", "wide", "rough"])
@pytest.mark.parametrize("type", TYPES)
def test_hard_values_along_an_axis(client, type, kind):
    random = np.random.default_rng([TYPES.index(type), len(kind)])
    for shape in ((9, 5, 2), (4, 50, 3), (9000, 8, 1), (500, 141, 1), (1, 2001, 35)):
        array = sample(random, type, kind, shape, distinct=12)
        array[:, -1] = 0  # so that skipping NaNs leaves no axis empty
        skip_nan = bool(random.integers(2))
        picked = [(random.integers(shape[0]), random.integers(shape[2])) for _ in range(5)]
        exact = {at: Exact(array[at[0], :, at[1]], type, skip_nan) for at in picked}
        for op in OPS:
            to = random.choice([result_type(op, type), "f32"])
            rounds = oracle.ROUNDS[:-1] if op in ("std", "norm") else oracle.ROUNDS
            how = {"round": random.choice(rounds), "overflow": "saturate", "seed": 5}
            result = client.reduce(array, op, axis=1, to=to, skip_nan=skip_nan, **how)
            for (row, column), each in exact.items():
                expected = each.bits(op, to, index=int(row * shape[2] + column), **how)
                assert result.view(f"u{result.itemsize}")[row, column] == expected, (op, shape)
        words = np.zeros((shape[0], shape[2], 8), np.uint64)
        client.reduce(array, "stats", axis=1, ddof=1, out=words)
        for at, each in exact.items():
            assert words[at].tolist() == each.stats(ddof=1), shape


@pytest.mark.parametrize("shape", [(50, 3), (50, 40), (30_000, 3), (3000, 40)], ids=str)
def test_failures_and_tallies_count_outputs(client, shape):
    array = np.ones(shape, np.float32)
    array[[44, 17, 30]] = [[1e6], [70_000], [-1e9]]
    array[5:7] = 1e-20
    with pytest.raises(gpujob.Error) as caught:
        client.reduce(array, "mean", axis=1, to="f16")
    offenders = caught.value.offenders
    assert caught.value.status == "does_not_fit"
    assert (offenders.count, offenders.first_index, offenders.first_value) == (3, 17, 70_000)

    future = client.submit.reduce(array, "max", axis=1, to="f16", overflow="saturate")
    assert future.result()[17] == 65504
    assert (future.tallies.clamped, future.tallies.flushed) == (3, 2)

    array[[48, 21]] = math.nan
    for op in ("mean", "min"):
        with pytest.raises(gpujob.Error) as caught:
            client.reduce(array, op, axis=1, to="f16", skip_nan=True)
        offenders = caught.value.offenders
        assert (caught.value.status, offenders.count, offenders.first_index) == ("empty", 2, 21)


@pytest.mark.parametrize("shape", [(16_384, 1), (70_001, 2), (999, 70)], ids=str)
def test_every_output_can_overflow(client, shape):
    array = np.full(shape, 200, np.uint8)
    future = client.submit.reduce(array, "sum", axis=1, to="i8", overflow="saturate")
    assert (future.result() == 127).all() and future.tallies.clamped == shape[0]
    offenders = client.submit.reduce(array, "sum", axis=1, to="i8").exception().offenders
    assert (offenders.count, offenders.first_index) == (shape[0], 0)


@pytest.mark.parametrize("outputs", [3, 70_000])
def test_an_empty_axis(client, outputs):
    array = np.zeros((outputs, 0), np.float32)
    assert_same_bits(client.reduce(array, "sum", axis=1), np.zeros(outputs))
    assert client.reduce(array, "min", axis=0).shape == (0,)
    with pytest.raises(gpujob.Error) as caught:
        client.reduce(array, "argmax", axis=1)
    assert caught.value.status == "empty"


@pytest.mark.parametrize("shape", [(50, 3), (3000, 40), (300, 500)], ids=str)
def test_a_spread_fails_only_where_too_few_values_are_left(client, shape):
    array = np.ones(shape, np.float32)
    array[[48, 21], 1:] = math.nan
    assert not client.reduce(array, "var", axis=1, skip_nan=True).any()
    error = client.submit.reduce(array, "std", axis=1, skip_nan=True, ddof=1).exception()
    assert (error.status, error.offenders.count, error.offenders.first_index) == ("empty", 2, 21)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["usual", "wide", "rough"])
@pytest.mark.parametrize("type", ["f64", "f32", "bf16", "i16"])
def test_many_short_columns_give_the_bits_of_the_cpu(client, cpu_client, type, kind):
    random = np.random.default_rng([TYPES.index(type), len(kind)])
    for shape in ((16_800, 2, 259), (9, 8, 5001), (300, 17, 17), (17, 65, 1001)):
        array = sample(random, type, kind, shape)
        array[:, -1] = 0  # so that skipping NaNs leaves no axis empty
        source = Placed(client, array, "device", offset=1).operand
        for op in (*SUMS, "min", "argmax"):
            how = {"axis": 1, "skip_nan": bool(random.integers(2)), "overflow": "saturate"}
            expected = cpu_client.reduce(array, op, **how)
            result = client.reduce(source, op, out=np.empty_like(expected), **how)
            assert_same_bits(result, expected, (op, shape))


@pytest.mark.parametrize(
    "shape",
    [(500, 8, 9), (500, 9, 9), (40, 64, 37), (1, 65, 16_639), (1, 65, 16_640), (1110, 65, 15)]
    + [(1040, 65, 16), (1, 256, 65_536), (1, 257, 65_792)],
    ids=str,
)
def test_both_sides_of_the_limits_of_a_short_axis(client, shape):
    array = np.random.default_rng(shape).integers(-127, 128, shape, np.int8)
    source = Placed(client, array, "device", offset=1).operand
    for op in ("sum", "mean", "min", "argmax"):
        assert_same_bits(client.reduce(source, op, axis=1), getattr(array, op)(1), op)


@pytest.mark.parametrize("shape", [(1, 70_001), (9001, 7)], ids=str)
def test_reductions_that_share_launches_leave_nothing_for_the_next(client, shape):
    random = np.random.default_rng(shape)
    arrays = random.integers(-127, 128, (70, *shape)).astype(np.float32)
    sources = [Placed(client, array, "device").operand for array in arrays]
    axis = int(np.argmax(shape))
    for op in ("sum", "argmax", "sum", "min"):
        outputs = np.zeros((len(arrays), min(shape)))
        with client.batch() as batch:
            for source, output in zip(sources, outputs, strict=True):
                batch.reduce(source, op, axis=axis, out=output)
        assert (outputs == getattr(arrays, op)(axis + 1)).all(), op
