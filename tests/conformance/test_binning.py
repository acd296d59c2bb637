"""Binning against NumPy's histogramdd, with points on the edges and next to them."""

import math

import numpy as np
import pytest
from conformance.atomic_oracle import FUSED_UPDATES
from support.memory import MEMORIES, Placed, assert_same_bits

AXES = [
    (0, 1, 10),
    (-0.3, 0.7, 7),
    (0.1, 1e6, 997),
    (-1e300, 1e300, 3),
    (-5, 5, 1),
    (1e16, 1e16 + 8, 50),  # many edges are equal
    (0, 2e-323, 40),  # the step rounds to zero
]


def awkward_coordinates(low, high, bins, type):
    with np.errstate(over="ignore"):
        edges = np.linspace(low, high, bins + 1).astype(type)
    beside = [np.nextafter(edges, type(way)) for way in (-math.inf, math.inf)]
    return np.concatenate([edges, *beside, np.array([math.nan, math.inf, -math.inf, -0.0], type)])


def check(client, points, axes, weights, memory="device", **options):
    ranges, shape = [axis[:2] for axis in axes], [axis[2] for axis in axes]
    target = Placed(client, np.zeros(shape), memory, offset=1)
    operands = (Placed(client, each, memory, offset=1).operand for each in (points, weights))
    future = client.submit.bin(target.operand, next(operands), ranges, next(operands), **options)
    future.result()
    points = points.astype(np.float64)
    assert_same_bits(target.read(), np.histogramdd(points, shape, ranges, weights=weights)[0])
    inside = np.histogramdd(points, shape, ranges)[0].sum()
    assert future.tallies.left_out == len(points) - inside


@pytest.mark.parametrize("type", [np.float32, np.float64])
@pytest.mark.parametrize("axis", AXES, ids=str)
@pytest.mark.parametrize("count", [FUSED_UPDATES, FUSED_UPDATES + 1])
def test_points_on_and_beside_every_edge(client, axis, type, count):
    points = np.resize(awkward_coordinates(*axis, type), (count, 1))
    check(client, points, [axis], np.arange(count, dtype=np.float64))


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("count", [300, 50_000])
@pytest.mark.parametrize("axes", [AXES[:2], [AXES[2], (0, 1, 500)], [(0, 3, 3)] * 8], ids=len)
def test_several_axes(client, memory, count, axes):
    random = np.random.default_rng(10)
    columns = [
        np.where(
            random.random(count) < 0.3,
            random.choice(awkward_coordinates(*axis, np.float64), count),
            random.uniform(*axis[:2], count),
        )
        for axis in axes
    ]
    weights = random.integers(-50, 50, count).astype(np.float32)
    check(client, np.stack(columns, axis=1), axes, weights, memory)
    check(client, np.stack(columns, axis=1), axes, weights, memory, relaxed=True)


@pytest.mark.parametrize("repeats", [1, FUSED_UPDATES])
def test_the_value_of_a_point_that_is_left_out_is_ignored(client, repeats):
    points, values = np.tile([0.5, 9, 1.5], repeats), np.tile([1, math.nan, 2], repeats)
    counts = client.bin(np.zeros(2, np.int32), points, (0, 2), values)
    assert counts.tolist() == [repeats, 2 * repeats]
    assert client.bin(np.zeros(2), points, (0, 2), values, op="max").tolist() == [1, 2]


def check_counts(client, points, axis, type, memory="device", value=1, flow=False):
    """The GPU counts these points without listing them, if the bins are few."""
    low, high, bins = axis
    exact = points.astype(np.float64)
    counts = np.histogramdd(exact[:, None], [bins], [(low, high)])[0].astype(np.int64)
    if flow:
        counts = np.concatenate([[(exact < low).sum()], counts, [(exact > high).sum()]])
    start = np.arange(len(counts), dtype=type) - 3
    target, placed = (Placed(client, each, memory, offset=1) for each in (start, points))
    future = client.submit.bin(target.operand, placed.operand, (low, high), value, flow=flow)
    future.result()
    assert target.read().tolist() == (start + value * counts).tolist()
    assert future.tallies.left_out == len(points) - counts.sum()


@pytest.mark.parametrize("type", [np.float32, np.float64])
@pytest.mark.parametrize("axis", [*AXES, (-1, 1, 2048), (-1, 1, 2049)], ids=str)
@pytest.mark.parametrize("count", [FUSED_UPDATES, FUSED_UPDATES + 1])
def test_counts_on_and_beside_every_edge(client, axis, type, count):
    points = np.resize(awkward_coordinates(*axis, type)[::-1], count)
    check_counts(client, points, axis, np.int64)
    check_counts(client, points, axis, np.int32, value=-3, flow=True)


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("count", [301, 1 << 17, (1 << 17) + 1, 3_000_001])
def test_counts_in_each_memory(client, random, memory, count):
    check_counts(client, random.normal(size=count).astype("f4"), (-2, 2, 99), np.int64, memory)


@pytest.mark.parametrize("type", [np.int32, np.int64])
@pytest.mark.parametrize("count", [500, 50_000])
def test_counts_that_overflow_fail_or_saturate(client, type, count):
    most, points = np.iinfo(type).max, client.to_device(np.resize([0.5, 1.5], count))
    start, value = np.array([-5, most % (count // 2) + 1], type), most // (count // 2)
    target = client.to_device(start)
    error = client.submit.bin(target, points, (0, 2), value).exception()
    assert (error.status, error.offenders.count) == ("does_not_fit", 1)
    assert_same_bits(target.read(), start)
    client.bin(target, points, (0, 2), value, overflow="saturate")
    assert target.read().tolist() == [value * (count // 2) - 5, most]
