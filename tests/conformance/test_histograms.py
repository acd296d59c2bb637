"""Uneven edges, flow bins, rows and points of every type, against NumPy and boost-histogram."""

import math

import gpujob
import numpy as np
import pytest
from conformance.atomic_oracle import FUSED_UPDATES, any_bits
from support import oracle
from support.memory import MEMORIES, Placed, assert_same_bits

FLOW = 64
COUNTS = [300, FUSED_UPDATES + 1]
EDGES = [
    np.geomspace(1e-3, 1e3, 42),
    np.array([-math.inf, -1, 0, 0, 0.5, math.inf]),  # an empty bin, and open ends
    np.array([2.0, 3.0]),
]


def fill(client, points, axes, values, memory="device", flow=False):
    """An axis is an array of edges, or (low, high, bins). Returns the target and `left_out`."""
    uneven = [axis for axis in axes if isinstance(axis, np.ndarray)]
    triples = [
        (math.nan, math.nan, len(axis) - 1) if isinstance(axis, np.ndarray) else axis
        for axis in axes
    ]
    shape = [bins + 2 * flow for _, _, bins in triples]
    target = Placed(client, np.zeros((*shape, *values.shape[1:])), memory)
    future = client.submit.job(
        "atomic",
        "add",
        input=Placed(client, values, memory).operand,
        output=target.operand,
        index=Placed(client, points, memory).operand,
        aux=np.concatenate([np.ravel(triples), *uneven], dtype=np.float64),
        bin=True,
        flags=FLOW * flow,
        length=len(axes),
        inner=values.shape[1] if values.ndim > 1 else 0,
    )
    future.result()
    return target.read(), future.tallies.left_out


def around(random, edges, count):
    beside = [np.nextafter(edges, way) for way in (-math.inf, math.inf)]
    return random.choice(np.concatenate([edges, *beside, [math.nan, math.inf, -math.inf]]), count)


@pytest.mark.parametrize("edges", EDGES, ids=len)
@pytest.mark.parametrize("count", COUNTS)
def test_uneven_edges_are_numpys(client, random, edges, count):
    points, weights = around(random, edges, count), random.integers(1, 99, count).astype(float)
    result, left_out = fill(client, points, [edges], weights)
    assert_same_bits(result, np.histogramdd([points], [edges], weights=weights)[0])
    assert left_out == count - np.histogramdd([points], [edges])[0].sum()


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("count", [20, *COUNTS])
def test_flow_bins_surround_the_same_bins(client, random, memory, count):
    """With the fewest points, only the bins that they touch of a plain target go to the daemon."""
    edges = [EDGES[0], np.linspace(-1, 1, 301), EDGES[2]]
    points = np.stack([around(random, each, count) for each in edges], axis=1)
    axes, weights = [edges[0], (-1, 1, 300), edges[2]], np.ones(count)
    plain, _ = fill(client, points, axes, weights, memory)
    assert_same_bits(plain, np.histogramdd(points, edges)[0])
    result, left_out = fill(client, points, axes, weights, memory, flow=True)
    wide = [[-math.inf, *each[:-1], np.nextafter(each[-1], math.inf), math.inf] for each in edges]
    assert_same_bits(result, np.histogramdd(points, wide)[0])
    assert_same_bits(result[1:-1, 1:-1, 1:-1], plain)
    assert left_out == np.isnan(points).any(axis=1).sum()


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("width", [2, 16])
def test_rows_give_boost_histograms_weights_and_variances(client, random, count, width):
    boost = pytest.importorskip("boost_histogram")
    points = random.normal(size=(count, 2)) * (1, 300)
    weights = random.integers(-9, 9, count) / 4
    axes = boost.axis.Regular(10, -1, 2), boost.axis.Variable(EDGES[0])
    theirs = boost.Histogram(*axes, storage=boost.storage.Weight())
    theirs.fill(*points.T, weight=weights)
    rows = np.tile(np.stack([weights, weights**2], axis=1), width // 2)
    ours, _ = fill(client, points, [(-1, 2, 10), EDGES[0]], rows, flow=True)
    assert np.array_equal(ours[..., -2], theirs.values(flow=True))
    assert np.array_equal(ours[..., -1], theirs.variances(flow=True))


@pytest.mark.parametrize("picks, width", [(50, 3), (2000, 3), (2000, 32)])
def test_a_row_that_is_left_out_counts_once(client, random, picks, width):
    points, rows = random.uniform(0, 2, picks), np.ones((picks, width))
    result, left_out = fill(client, points, [(0, 1, 4)], rows)
    assert left_out == (points > 1).sum()
    assert (result == np.histogram(points, 4, (0, 1))[0][:, None]).all()


@pytest.mark.parametrize("type", oracle.TYPES)
@pytest.mark.parametrize("count", COUNTS)
def test_points_of_any_type_are_binned_as_f64(client, random, type, count):
    points = any_bits(random, count, type)
    with np.errstate(invalid="ignore"):
        wide = points.astype(np.float64)
    edges = np.unique(np.append(wide[np.isfinite(wide)][:20], [0, 1]))
    result, _ = fill(client, points, [edges], np.ones(count))
    assert_same_bits(result, np.histogramdd([wide], [edges])[0])


@pytest.mark.parametrize(
    "edges, reason",
    [
        ([0, 2, 1], "edge 2 is 1 after 2"),
        ([0, math.nan, 1], "edge 1 is nan after 0"),
        ([1, 1], "all are equal"),
        (range(40_000), "use fewer edges"),
    ],
)
def test_bad_edges_are_refused(client, edges, reason):
    with pytest.raises(gpujob.Error, match=reason):
        fill(client, np.zeros(1), [np.array(edges, float)], np.ones(1))


@pytest.mark.parametrize(
    "aux, reason",
    [([math.nan, math.nan, 2, 0, 1], "or 3 edges"), ([0, 1, 2, 0], "the job needs 3")],
)
def test_the_edges_must_be_as_many_as_the_axes_need(client, aux, reason):
    operands = {"output": np.zeros(2), "index": np.zeros(1), "aux": np.array(aux, float)}
    with pytest.raises(gpujob.InvalidError, match=reason):
        client.job("atomic", "add", input=1, bin=True, length=1, **operands)
