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


WIDE = np.random.default_rng(8).normal(size=(2, 256)).astype("f4")
POINTS, LIST = MATRIX[:, :2].copy(), [CUBE, MATRIX[0], zeros(0, "f32")]
FP8, FP8_SCALES = gpujob.quantize(MATRIX, "row")
CODES, SCALES = gpujob.quantize_blocks(WIDE, "nvfp4", global_scale=7.1)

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
    ("convert_each", (LIST, "bf16"), {"round": "up"}),
    ("convert_each", ((CUBE, INDEX),), {"out": (zeros(24, "f16"), zeros(3))}),
    ("convert_each", ([CUBE], "f16"), {"out": None}),
    ("reduce_each", (LIST, "norm"), {}),
    ("reduce_each", (LIST[:2], "var"), {"out": zeros(2, "f32"), "ddof": 1}),
    ("reduce_each", ([CUBE, INDEX], "max"), {"to": "f32"}),
    ("reduce_pairs", (CUBE, CUBE.astype("i2"), "dist"), {"axis": 1}),
    ("reduce_pairs", (INDEX, INDEX[::-1].copy()), {"op": "maxdiff", "out": zeros(1)}),
    ("atomic", (zeros((6, 2, 2)), "add", INDEX, CUBE[0].reshape(3, 2, 2)), {"rows": True}),
    ("atomic", (zeros((6, 4)), "max", INDEX, 2), {"rows": True}),
    ("atomic", (zeros(6), "add", INDEX, INDEX), {"rows": True}),
    ("atomic", (zeros((2, 3)), "add", INDEX, INDEX), {"rows": False}),
    ("bin", (zeros(5, "i32"), CUBE.ravel(), (-9, 9.5)), {}),
    ("bin", (zeros(5), MATRIX.reshape(24, 1), [(CUBE.min(), np.float64(3))], 0.5), {"flow": True}),
    ("bin", (zeros(2), INDEX), {"values": INDEX, "edges": [0, 1.5, 9], "op": "max"}),
    ("bin", (zeros((2, 3)), POINTS, [(-9, 9), [0, 20]]), {"edges": None, "flow": False}),
    ("bin", (zeros((4, 5)), POINTS, [None, (0, 9)]), {"edges": [(-5, 0, 1), None], "flow": True}),
    ("dequantize", (FP8, FP8_SCALES, "row"), {}),
    ("dequantize", (FP8, np.array(3, "f4")), {"out": zeros(24, "f16")}),
    *[("quantize_blocks", (WIDE, name), {}) for name in ("mxfp4", "mxfp8", "int4", "int8")],
    ("quantize_blocks", (WIDE, "nvfp4"), {"global_scale": 7.1, "search": False}),
    ("quantize_blocks", (WIDE, "int4"), {"block": 32, "scales_out": zeros(16, "bf16")}),
    ("dequantize_blocks", (CODES, SCALES, "nvfp4", "bf16"), {"global_scale": 7}),
    ("dequantize_blocks", (*gpujob.quantize_blocks(WIDE, "int8"), "int8"), {}),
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
    ("convert_each", ([], "f16"), {}),
    ("convert_each", (LIST,), {}),
    ("convert_each", (LIST, "u8"), {}),
    ("convert_each", ([CUBE], "u8"), {}),
    ("convert_each", ([CUBE, 1.5], "f16"), {}),
    ("convert_each", ([CUBE], "f16"), {"out": [None]}),
    ("convert_each", (LIST,), {"out": LIST[:2]}),
    ("convert_each", ([CUBE, CUBE], "f16"), {"out": [zeros(24, "f16"), zeros(24)]}),
    ("reduce_each", ([CUBE, INDEX], "max"), {}),
    ("reduce_each", (LIST, "max"), {}),
    ("reduce_each", (LIST, "stats"), {}),
    ("reduce_each", (LIST, "sum"), {"out": zeros(6)}),
    ("reduce_pairs", (CUBE, CUBE, "sum"), {}),
    ("reduce_pairs", (CUBE, CUBE, "stats"), {}),
    ("reduce_pairs", (CUBE, CUBE), {}),
    ("atomic", (zeros((6, 4)), "add", INDEX, MATRIX[0]), {"rows": True}),
    ("atomic", (zeros((6, 4)), "add", INDEX, 1), {"rows": 1}),
    *[("atomic", (zeros(shape), "add", INDEX, 1), {"rows": True}) for shape in [(), (6, 0)]],
    *[
        ("bin", (zeros(2), INDEX, ranges), {})
        for ranges in (None, [], [1], (1, 2, 3), (3, 1), (0, 2**53 + 1), (0, 2**2000), (0, "9"))
    ],
    *[
        ("bin", (zeros(2), INDEX), {"edges": edges})
        for edges in ([0, 1], [0, 2, 1], [0.5, 1, 2**53 + 1], np.arange(3), zeros((1, 3)))
    ],
    ("bin", (zeros(2), INDEX, (0, 9)), {"edges": [0, 1, 2]}),
    ("bin", (zeros(2), INDEX, (0, 9)), {"flow": True}),
    ("bin", (zeros(2), INDEX, (0, 9)), {"op": None}),
    ("bin", (zeros(2), INDEX, (0, 9), None), {}),
    ("bin", (zeros(2), INDEX, (0, 9), zeros(2)), {}),
    ("bin", (zeros(2), POINTS, (0, 9)), {}),
    ("bin", (zeros((2, 2)), POINTS, (0, 9)), {}),
    ("bin", (zeros(()), zeros((3, 0)), []), {}),
    ("dequantize", (FP8, FP8_SCALES), {}),
    ("dequantize", (FP8, FP8_SCALES.ravel(), "row"), {}),
    *[("quantize_blocks", (WIDE, name), {}) for name in ("nvfp4", "fp8", "MXFP4", None)],
    *[("quantize_blocks", (WIDE, "int8"), {"block": block}) for block in (0, -16, 48, 2**70)],
    *[("quantize_blocks", (WIDE, "nvfp4"), {"global_scale": each}) for each in (0, -1, 1e-40)],
    ("quantize_blocks", (WIDE, "mxfp4"), {"global_scale": 2.0}),
    ("quantize_blocks", (WIDE, "mxfp4"), {"search": None}),
    ("quantize_blocks", (zeros((2, 0), "f32"), "int8"), {}),
    *[
        ("dequantize_blocks", (CODES, zeros(shape, "e4m3fn"), "nvfp4"), {"global_scale": 7})
        for shape in [(2, 0), (2, 3), (1, 32), 32]
    ],
]


@pytest.fixture(params=["numpy", "device"])
def place(request, client):
    def copy(given):
        if isinstance(given, list | tuple):
            return type(given)(map(copy, given))
        if not isinstance(given, np.ndarray):
            return given
        return client.to_device(given) if request.param == "device" else given.copy()

    return copy


def described(result):
    if isinstance(result, list | tuple):
        return type(result), list(map(described, result))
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
        except (gpujob.Error, TypeError, OverflowError) as error:
            result = type(error), str(error)
    return result, job in called


@pytest.mark.parametrize(("job", "given", "named"), USUAL + UNUSUAL)
def test_a_shortcut_does_what_its_planner_would(client, place, job, given, named):
    expected, _ = outcome(client, place, job, given, {**named, "flags": 0})  # none takes flags
    assert outcome(client, place, job, given, named)[0] == expected


@pytest.mark.parametrize("memory", ["plain", "host"])
def test_edges_are_read_at_once_only_where_no_job_is_to_write_them(client, memory):
    def count():
        with functions_called() as called:
            future = batch.bin(zeros(2), INDEX, edges=edges)
        return future, "bin" in called

    edges = client.host_array(3, "f64") if memory == "host" else zeros(3)
    edges[:] = 0, 2, 9
    with client.batch() as batch:
        at_once, planned = count()
        assert (at_once.result().tolist(), planned) == ([2, 1], False)
        batch.convert(np.array([0, 6, 9]), out=edges)
        assert count()[0].result().tolist() == [3, 0]
        failed = batch.convert(INDEX, out=edges, overflow="wrap")
        assert count()[0].exception().status == "input_failed"
        assert failed.exception().status == "invalid"
        assert not count()[1]


def test_edges_in_a_mapping_wait_for_its_jobs(cpu_client):
    array = cpu_client.create_named("edges", 3, "f64")
    cpu_client.remove_named(array.name)
    edges = np.from_dlpack(array)
    with cpu_client.batch() as batch:
        batch.convert(np.array([0, 2, 9]), out=array)
        assert gpujob.bin(zeros(2), INDEX, edges=edges).tolist() == [2, 1]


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
