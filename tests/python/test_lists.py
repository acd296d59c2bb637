"""Many arrays in one call."""

import math
from fractions import Fraction

import gpujob
import numpy as np
import pytest
from support.memory import assert_same_bits

RANDOM = np.random.default_rng(5)
ARRAYS = [
    RANDOM.normal(size=shape).astype("f4") for shape in [7, (3, 5), 0, (), 100_000, (2, 1, 9)]
]


@pytest.fixture(params=["package", "plain", "strided", "device", "future"])
def way(request, client):
    """What runs the jobs, and what puts an array where they take it."""

    class Waiting:
        def __getattr__(self, name):
            return lambda *given, **named: getattr(client.submit, name)(*given, **named).result()

    def strided(array):
        return np.stack([array, array], -1)[..., 0]

    jobs = {"package": gpujob, "future": Waiting()}.get(request.param, client)
    places = {"strided": strided, "device": client.to_device, "future": client.to_device}
    return jobs, places.get(request.param, np.array)


def test_convert_each(way):
    jobs, place = way
    arrays, outputs = list(map(place, ARRAYS)), [place(np.zeros_like(a, "f2")) for a in ARRAYS]
    returned = jobs.convert_each(arrays, out=outputs)
    assert all(a is b for a, b in zip(returned, outputs, strict=True))
    for results in (outputs, jobs.convert_each(iter(arrays), "f16")):
        for result, array in zip(results, ARRAYS, strict=True):
            assert_same_bits(result, array.astype("f2"))


@pytest.mark.parametrize("value", [0.1, "0.1"])
def test_fill_each_rounds_for_each_type(way, value):
    jobs, place = way
    types = ["f2", "f4", "f8"]
    targets = jobs.fill_each([place(np.zeros(3, type)) for type in types], value)
    for target, type in zip(targets, types, strict=True):
        assert_same_bits(target, np.full(3, 0.1, type))


def test_reduce_each(way):
    jobs, place = way
    arrays = list(map(place, ARRAYS))
    sums = np.array([math.fsum(array.ravel().tolist()) for array in ARRAYS])
    assert_same_bits(jobs.reduce_each(arrays, "sum"), sums)
    assert_same_bits(jobs.reduce_each(arrays, "sum", out=place(np.zeros(len(arrays)))), sums)
    assert jobs.reduce_each(arrays, "stats") == [jobs.reduce(each, "stats") for each in arrays]
    mixed = [place(np.array([3, -4], type)) for type in ("i1", "f2")]
    assert_same_bits(jobs.reduce_each(mixed, "min"), np.array([-4.0, -4.0]))


@pytest.mark.parametrize("op", ["sum", "mean", "norm", "std", "absmax", "stats"])
def test_a_list_of_any_shapes_is_reduced_as_a_whole(way, op):
    jobs, place = way
    whole = gpujob.reduce(np.concatenate([array.ravel() for array in ARRAYS]), op)
    assert repr(jobs.reduce(map(place, ARRAYS), op)) == repr(whole)


def test_a_list_of_mixed_types(way):
    jobs, place = way
    halves = gpujob.convert([0.5, -(2.0**60)], "bf16")
    arrays = [place(each) for each in (np.array([2**60 + 1]), halves, np.array([2**-20], "f2"))]
    assert jobs.reduce(arrays, "sum") == Fraction(3, 2) + Fraction(1, 2**20)
    assert jobs.reduce([place(np.array([3], "u1")), place(np.array([4], "f4"))], "norm") == 5
    total = jobs.reduce([place(np.array([2**63 + 1], "u8")), place(np.array([-2], "i1"))], "sum")
    assert (type(total), total) == (np.int64, 2**63 - 1)


def test_empty_lists(way):
    jobs, _ = way
    assert jobs.convert_each([], "f16") == jobs.fill_each([], 1) == []
    assert jobs.reduce_each([], "sum").shape == (0,)


def test_the_first_failure_names_its_array(way):
    jobs, place = way
    arrays = [place(np.array([value])) for value in (1, -2, -3)]
    with pytest.raises(gpujob.DoesNotFitError, match="array 1 of the list.*-2"):
        jobs.convert_each(arrays, "u8")
    with pytest.raises(gpujob.InvalidError, match="out has 2"):
        jobs.convert_each(arrays, out=arrays[1:])
    with pytest.raises(gpujob.InvalidError, match="out has shape"):
        jobs.convert_each(arrays[:1], out=[place(np.zeros(2))])
    assert jobs.reduce(arrays, "sum") == -4


def test_tallies_are_those_of_all_the_arrays(client):
    future = client.submit.convert_each([[1e9], [1e-30, -1e9]], "f16", overflow="saturate")
    assert future.tallies == gpujob.Tallies(clamped=2, flushed=1, left_out=0)
