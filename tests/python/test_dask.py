"""Dask reductions give one job's bits, for any chunking."""

import math
import os
from unittest import mock

import numpy as np
import pytest
from support.build import python_environment
from support.daemon import Daemon
from support.memory import assert_same_bits

da = pytest.importorskip("dask.array")
import gpujob.dask  # noqa: E402

RANDOM = np.random.default_rng(4)
VALUES = RANDOM.normal(size=(300, 200)) * 10.0 ** RANDOM.integers(-30, 30, (300, 200))
CHUNKINGS = [(300, 200), (130, 70), (7, 101)]


@pytest.fixture
def reduce(daemon):
    def run(array, op, **options):
        lazy = gpujob.dask.reduce(array, op, endpoints=[daemon.endpoint], **options)
        return lazy.compute(scheduler="threads")

    return run


def test_a_cluster_of_processes_and_two_daemons(client, tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 3, "threads_per_worker": 1, "local_directory": tmp_path}
    settings |= {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    for_workers = mock.patch.dict(os.environ, python_environment())
    with Daemon() as first, Daemon() as second, for_workers, distributed.Client(**settings):
        endpoints = [first.endpoint, second.endpoint]
        for chunks in CHUNKINGS:
            array = da.from_array(VALUES, chunks)
            lazy = [gpujob.dask.reduce(array, op, endpoints=endpoints) for op in ("sum", "var")]
            total, variance = da.compute(*lazy)
            assert (total, variance) == (math.fsum(VALUES.flat), client.reduce(VALUES, "var"))
        for daemon in (first, second):
            assert daemon.connect().status()["jobs"]["answered_total"] > 0


@pytest.mark.parametrize("chunks", CHUNKINGS, ids=str)
@pytest.mark.parametrize("op", ["mean", "norm", "min", "argmax", "stats"])
def test_whole_reductions(reduce, client, op, chunks):
    assert reduce(da.from_array(VALUES, chunks), op) == client.reduce(VALUES, op)


@pytest.mark.parametrize("chunks", CHUNKINGS, ids=str)
@pytest.mark.parametrize(
    ("op", "axis"), [("sum", 0), ("sum", -1), ("argmin", 0), ("argmin", 1), ("std", 0)]
)
def test_along_an_axis(reduce, client, op, axis, chunks):
    expected = client.reduce(VALUES, op, axis=axis)
    assert_same_bits(reduce(da.from_array(VALUES, chunks), op, axis=axis), expected)


@pytest.mark.parametrize("chunks", CHUNKINGS, ids=str)
@pytest.mark.parametrize("axis", [None, 0])
def test_pairs_with_different_chunks_and_types(client, chunks, axis):
    other = VALUES[::-1].astype("f4")
    a, b = da.from_array(VALUES, chunks), da.from_array(other, 90)
    assert_same_bits(
        gpujob.dask.dot(a, b, axis=axis).compute(), client.dot(VALUES, other, axis=axis)
    )
    distance = gpujob.dask.reduce_pairs(a, b, "dist", axis=axis).compute()
    assert_same_bits(distance, client.reduce_pairs(VALUES, other, "dist", axis=axis))


def test_stats_along_an_axis(reduce, client):
    values = np.array([[1, math.nan], [3, math.inf], [8, math.nan]])
    expected = [client.reduce(column, "stats") for column in values.T]
    assert reduce(da.from_array(values, 2), "stats", axis=0).tolist() == expected


def test_options_apply_once(reduce, client):
    values = np.array([1, math.nan, math.nan, math.nan, 2.3, 70000, -70000, 9.1])
    for op, options in [("sum", {"to": "f16", "round": "up"}), ("var", {"ddof": 2})]:
        expected = client.reduce(values, op, skip_nan=True, **options)
        assert_same_bits(reduce(da.from_array(values, 2), op, skip_nan=True, **options), expected)


def test_the_first_index_is_row_major_across_blocks(reduce):
    array = np.zeros((6, 6))
    array[1, 0] = array[0, 5] = 1
    assert reduce(da.from_array(array, 2), "argmax") == 5


def test_query_planning_and_no_daemon(run_python):
    script = """
        import dask.array as da, gpujob.dask, numpy as np
        values = np.arange(600.0).reshape(20, 30)
        for op, axis in [("sum", None), ("argmax", None), ("sum", 0), ("argmin", 1)]:
            lazy = gpujob.dask.reduce(da.from_array(values, (3, 7)), op, axis=axis)
            print(np.array_equal(lazy.compute(), getattr(values, op)(axis)))
        print(gpujob.dask.dot(da.from_array(values, 7), values).compute() == (values**2).sum())
    """
    output = run_python(script, DASK_ARRAY__QUERY_PLANNING="True", GPUJOB_ENDPOINT="/nonexistent")
    assert output == "True\n" * 5


def test_ties_go_to_the_first_index(reduce):
    assert reduce(da.ones((6, 6), chunks=2), "argmax") == 0


def test_empty_blocks_of_unknown_size(reduce):
    array = da.arange(100, chunks=10)
    assert reduce(array[array > 75], "min") == 76
    with pytest.raises(gpujob.InvalidError, match="known length"):
        reduce(array[array > 75], "argmin")


def test_a_failure_reaches_the_caller(reduce):
    with pytest.raises(gpujob.DoesNotFitError):
        reduce(da.full(4, 2**62, chunks=1), "sum")
