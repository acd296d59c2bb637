"""A client may change a host buffer while its job runs. The result is then unspecified, but the
job must end, write only its outputs, and fail on nothing but its data."""

import contextlib
import itertools
import math
import threading

import gpujob
import numpy as np
import pytest
from support.memory import Placed

COUNT, ELEMENTS = 550_000, 50
DATA_FAILURES = {"bad_index", "does_not_fit", "not_finite"}
all_sizes = pytest.mark.parametrize(
    "count", [1000, 20_000, COUNT], ids=["small", "medium", "large"]
)


@contextlib.contextmanager
def changed_by(change):
    """A thread keeps calling change(turn)."""
    ended = threading.Event()

    def repeat():
        for turn in itertools.takewhile(lambda _: not ended.is_set(), itertools.count()):
            change(turn)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@pytest.fixture
def changing(client, random, count):
    """Indices and f64 values that a thread keeps turning from tame to wild and back."""
    index, values = client.host_array(count, "i64"), client.host_array(count, "f64")
    tame, wild = random.integers(0, ELEMENTS, count), random.integers(-(2**63), 2**63, count)

    def change(turn):
        index[:] = tame if turn % 5 else wild
        values[:] = 1.0 if turn % 2 else wild.view(np.float64)

    with changed_by(change):
        yield index, values


def assert_harmless(submit, *outputs):
    for _ in range(5):
        error = submit().exception()
        assert error is None or error.status in DATA_FAILURES, error
    for output in outputs:
        output.read()


@all_sizes
@pytest.mark.parametrize("op", ["sum", "var", "argmax"])
def test_reduce(client, changing, op, count):
    values, out = changing[1], Placed.blank(client, (), "f64", "device")
    assert_harmless(lambda: client.submit.reduce(values, op, out=out.operand), out)


@pytest.mark.parametrize("type", ["f32", "bf16"])
@pytest.mark.parametrize("op", ["sum", "norm"])
def test_a_job_ends_though_surveyed_values_turn_infinite(client, type, op):
    """These are too far apart for a sheet, so they are summed in passes until nothing is left."""
    values = client.host_array(64 * 2048, type)
    wide = np.resize([1e35, 1e-35], values.size).astype(values.dtype)

    def change(_):
        values[::64] = math.inf
        values[::64] = wide[::64]

    values[:] = wide
    with changed_by(change):
        for _ in range(50):
            client.submit.reduce(values, op).result(timeout=20)


@all_sizes
def test_convert_and_quantize(client, changing, count):
    values, out = changing[1], Placed.blank(client, (10, count // 10), "e4m3fn", "device")
    singles = values.view(gpujob.dtype("f32"))[:count].reshape(10, -1)
    assert_harmless(lambda: client.submit.convert(values.reshape(10, -1), out=out.operand), out)
    assert_harmless(lambda: client.submit.quantize(singles, "row", out=out.operand), out)


@all_sizes
@pytest.mark.parametrize("op, fetch", [("add", False), ("add", True), ("exchange", False)])
@pytest.mark.parametrize("elements", [ELEMENTS, 5 * COUNT], ids=["dense", "sparse"])
def test_atomic(client, changing, op, fetch, elements, count):
    index, values = changing
    target = Placed(client, np.zeros(elements, np.float32), "device")
    assert_harmless(
        lambda: client.submit.atomic(target.operand, op, index, values, fetch=fetch), target
    )
