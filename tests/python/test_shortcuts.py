"""The extension plans the commonest calls itself, and must agree with the planners in Python."""

import contextlib
import dataclasses
import sys

import gpujob
import numpy as np
import pytest

CUBE = np.random.default_rng(7).normal(size=(2, 3, 4)).astype("f4") * 9
MATRIX, INDEX = CUBE.reshape(6, 4), np.array([1, 5, 1])


def zeros(shape, type="f64"):
    return np.zeros(shape, gpujob.dtype(type))


USUAL = [
    ("convert", (CUBE, "bf16"), {}),
    ("convert", (), {"array": CUBE, "to": "i8", "out": zeros(24, "i8"), "round": "up"}),
    ("convert", (CUBE, None), {"out": zeros((2, 3, 4))}),
    ("fill", (zeros(5), 2**63), {"stride": 2}),
    ("reduce", (CUBE, "argmax"), {"axis": None, "to": None, "out": None}),
    ("reduce", (CUBE, "SUM"), {"to": "f16"}),
    ("reduce", (CUBE, "var"), {"out": zeros(1, "f32"), "ddof": 1}),
    ("reduce", (CUBE > 0, "max"), {}),
    *[("reduce", (CUBE, "max"), {"axis": axis}) for axis in (0, 1, -1, -3)],
    ("reduce", (CUBE, "sum"), {"axis": 1, "out": zeros(8)}),
    ("reduce", (INDEX, "sum"), {"axis": 0}),
    ("reduce", (zeros((0, 2)), "sum"), {"axis": 0}),
    ("reduce", (zeros((0, 2)), "sum"), {"axis": 1}),
    ("dot", (INDEX, INDEX.astype("u1")), {}),
    ("dot", (CUBE, CUBE.astype("i2")), {"axis": 2, "to": "f32"}),
    ("atomic", (zeros((2, 3)), "add", INDEX, 0.5), {"relaxed": True}),
    ("atomic", (zeros(6, "i32"), "max", INDEX), {"values": INDEX}),
    ("quantize", (MATRIX,), {}),
    ("quantize", (MATRIX, "row"), {"out": zeros((6, 4), "e4m3fn"), "scales_out": zeros(6, "f32")}),
]
UNUSUAL = [
    ("convert", (CUBE,), {}),
    ("convert", (CUBE, "f16"), {"to": "f32"}),
    ("convert", (CUBE, "f16", zeros(24, "f16")), {}),
    ("convert", (CUBE, "f16"), {"out": zeros(24)}),
    ("convert", (CUBE,), {"out": zeros((6, 4))}),
    ("convert", (CUBE.astype(">f4"), "f16"), {}),
    ("fill", (zeros(5), 2**64), {}),
    ("fill", (zeros(5),), {}),
    ("reduce", (CUBE, None), {}),
    ("reduce", (CUBE, "add"), {}),
    ("reduce", (CUBE, "stats"), {}),
    *[("reduce", (CUBE, "sum"), {"axis": axis}) for axis in (3, -4, 2**32, 2**70, (0, 1), 0.0)],
    ("reduce", (CUBE, "sum"), {"axis": 0, "out": zeros((4, 3))}),
    ("reduce", (zeros(()), "sum"), {"axis": 0}),
    ("dot", (CUBE, MATRIX), {}),
    ("atomic", (zeros(6), "cas", INDEX, 1), {}),
    ("atomic", (zeros(6), "sum", INDEX, 1), {}),
    ("atomic", (zeros(6), "add", INDEX, zeros(2)), {}),
    ("atomic", (zeros(6), "add", INDEX, 2**64), {}),
    ("atomic", (zeros((3, 3)), "add", np.eye(2, dtype=int), 1), {}),
    ("quantize", (MATRIX, "block"), {}),
    ("quantize", (MATRIX, None), {}),
    ("quantize", (CUBE,), {}),
    ("quantize", (MATRIX, "row"), {"scales_out": zeros(6)}),
]


@pytest.fixture(params=["numpy", "device"])
def place(request, client):
    def copy(given):
        if not isinstance(given, np.ndarray):
            return given
        return client.to_device(given) if request.param == "device" else given.copy()

    return copy


def described(result):
    if isinstance(result, tuple):
        return list(map(described, result))
    if dataclasses.is_dataclass(result):
        return result
    return type(result), result.dtype, result.shape, np.asarray(result).tobytes()


@contextlib.contextmanager
def functions_called():
    called, outer = [], sys.getprofile()
    sys.setprofile(lambda frame, *_: called.append(frame.f_code.co_name))
    try:
        yield called
    finally:
        sys.setprofile(outer)


def outcome(client, place, job, given, named):
    """The result or the error, and whether the job's planner ran."""
    given, named = list(map(place, given)), {name: place(each) for name, each in named.items()}
    with functions_called() as called:
        try:
            result = described(getattr(client, job)(*given, **named))
        except (gpujob.Error, TypeError) as error:
            result = type(error), str(error)
    return result, job in called


@pytest.mark.parametrize(("job", "given", "named"), USUAL + UNUSUAL)
def test_a_shortcut_does_what_its_planner_would(client, place, job, given, named):
    expected, _ = outcome(client, place, job, given, {**named, "flags": 0})  # none takes flags
    assert outcome(client, place, job, given, named)[0] == expected


def test_lent_memory_runs_no_python_beside_a_mapping(cpu_client):
    array = cpu_client.create_named("beside", 4, "f32")
    cpu_client.remove_named(array.name)
    mapped = np.from_dlpack(array)
    for lent in (cpu_client.host_array(8, "f32")[1:], np.frombuffer(bytes(8), "f4")):
        with functions_called() as called:
            cpu_client.reduce(lent, "sum")
        assert "as_named" not in called
    with functions_called() as called:
        cpu_client.reduce(mapped, "sum")
    assert "as_named" in called


@pytest.mark.parametrize(("job", "given", "named"), USUAL)
def test_a_usual_call_runs_no_planner(client, place, job, given, named):
    assert outcome(client, place, job, given, {**named, "flags": 0})[1]
    assert not outcome(client, place, job, given, named)[1]
