"""How Python's arguments reach each kind of job. The conformance suite checks the arithmetic."""

import math
from decimal import Decimal

import gpujob
import numpy as np
import pytest
from support import oracle
from support.memory import assert_same_bits, bits_of, from_bits

CUBE = np.random.default_rng(1).integers(-1000, 1000, (4, 5, 6)).astype(np.float32)


def misaligned(array, client=None):
    raw = client.host_array(array.nbytes + 1, "u8") if client else np.empty(array.nbytes + 1, "u1")
    moved = raw[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


LAYOUTS = {
    "contiguous": np.copy,
    "fortran": np.asfortranarray,
    "permuted": lambda cube: cube.copy().transpose(1, 2, 0),
    "reversed": lambda cube: cube.copy()[::-1, :, ::-1],
    "stepped": lambda cube: cube.copy()[:, ::2, 1::3],
    "big-endian": lambda cube: cube.astype(cube.dtype.newbyteorder(">")),
    "misaligned": misaligned,
    "empty": lambda cube: cube.copy()[:, :0],
    "no dimensions": lambda cube: cube.copy()[1, 2, 3, ...],
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def test_the_package_functions_connect_by_themselves(default_daemon):
    assert_same_bits(gpujob.convert(CUBE, "f16"), CUBE.astype("f2"))
    assert gpujob.reduce([1e100, 1.0, -1e100], "sum") == 1
    assert gpujob.reduce(gpujob.fill(gpujob.device_array(3000, "f16"), 1), "sum") == 3000


def test_the_package_functions_outlast_closing_their_client(default_daemon):
    gpujob.default_client().close()
    assert gpujob.reduce([1, 2], "sum") == 3


def test_the_package_functions_follow_a_device_array_to_its_client(client):
    assert gpujob.reduce(client.to_device([1, 2, 3]), "sum") == 6


@every_layout
def test_inputs_of_any_layout(client, layout):
    array = layout(CUBE)
    assert_same_bits(client.convert(array, "i16"), array.astype("i2"))
    assert client.reduce(array, "sum") == array.sum(dtype="f8")
    if array.size:
        assert client.reduce(array, "argmax") == array.argmax()


@every_layout
def test_outputs_of_any_layout(client, layout):
    out = layout(np.zeros_like(CUBE))
    source = layout(CUBE).astype("i4")
    assert client.convert(source, out=out) is out
    assert np.array_equal(out, source)
    assert client.fill(out, 0.5) is out
    assert (out == 0.5).all()


def test_a_misaligned_view_of_a_host_array(client):
    array = misaligned(CUBE, client)
    assert client.reduce(array, "sum") == CUBE.sum(dtype="f8")
    assert (client.fill(array, 3) == 3).all()


def test_a_strided_output_leaves_its_gaps_alone(client):
    array = np.zeros(6, "i2")
    client.fill(array[1::2], 7)
    client.atomic(array[::3], "add", [1, 1], 10)
    assert array.tolist() == [0, 7, 0, 27, 0, 7]


def test_a_failed_atomic_leaves_a_strided_target_alone(client):
    array = np.arange(6)
    with pytest.raises(gpujob.BadIndexError):
        client.atomic(array[::2], "add", [0, 3], 1)
    assert array.tolist() == list(range(6))


def test_a_large_plain_array(client):
    array = np.random.default_rng(2).normal(size=3_000_001).astype("f4")
    assert_same_bits(client.convert(array, "f16"), array.astype("f2"))
    assert client.reduce(array[::3], "sum") == math.fsum(array[::3].tolist())


@pytest.mark.parametrize("type", oracle.TYPES)
def test_every_type_has_a_dtype(client, type):
    ones = client.convert([1, 0, 1], type)
    assert gpujob.type_name(ones.dtype) == type
    assert oracle.values_of(ones, type) == [1, 0, 1]
    assert client.reduce(ones[::2], "sum") == 2


@pytest.mark.parametrize(
    "name", ["f16", "Float16", "half", "torch.float16", np.float16, np.dtype(">f2")]
)
def test_names_of_a_type(name):
    assert gpujob.dtype(name) == np.float16


def test_without_ml_dtypes_bits_keep_their_type(run_python):
    output = run_python("""
        import sys
        sys.modules["ml_dtypes"] = None
        import gpujob, numpy as np
        narrow = gpujob.convert([[1.0, 2.0], [3.0, 4.0]], "bf16")
        print(narrow.dtype.names, narrow.view("u2").tolist(), gpujob.reduce(narrow[:, 1], "sum"))
        print(gpujob.convert(np.array([0x38], "u1").view(gpujob.dtype("e4m3fn")), "f32"))
    """)
    assert output == "('bf16',) [[16256, 16384], [16448, 16512]] 6.0\n[1.]\n"


def test_ml_dtypes_is_imported_only_for_its_types(run_python):
    pytest.importorskip("ml_dtypes")
    output = run_python("""
        import sys, gpujob, numpy as np
        print(gpujob.convert([1.5], "f16"), "ml_dtypes" in sys.modules)
        import ml_dtypes
        print(gpujob.reduce(np.ones(3, ml_dtypes.bfloat16), "sum"))
    """)
    assert output == "[1.5] False\n3.0\n"


def test_the_options_reach_the_job(client):
    values = np.linspace(1, 1.01, 100)
    rounded = client.convert(values, "bf16", round="stochastic", seed=2**63 + 5, base=2**40)
    expected = [
        oracle.encode(value, "bf16", "stochastic", seed=2**63 + 5, index=2**40 + i).bits
        for i, value in enumerate(values.tolist())
    ]
    assert bits_of(rounded).tolist() == expected
    assert client.convert([300, -1], "u8", overflow="wrap", round=None, timeout=60).tolist() == [
        44,
        255,
    ]


@pytest.mark.parametrize(
    ("type", "value", "bits"),
    [
        ("f32", 1000, 0x447A0000),
        ("f32", -0.0, 0x80000000),
        ("f32", True, 0x3F800000),
        ("f32", np.float16(1.5), 0x3FC00000),
        ("i8", np.int64(-1), 0xFF),
        ("u64", 2**64 - 1, 2**64 - 1),
        ("i64", "9007199254740993", 9007199254740993),
        ("f16", Decimal("1.00048828125000000000000001"), 0x3C01),
        ("f32", 2**100 + 2**76 + 1, 0x71800001),
    ],
)
def test_fill_rounds_its_value_once(client, type, value, bits):
    assert bits_of(client.fill(np.empty(3, gpujob.dtype(type)), value)).tolist() == [bits] * 3


def test_fill_by_bits_and_stride(client):
    array = client.fill(np.zeros(5, "f4"), 0x7F800001, bits=True, stride=2)
    assert_same_bits(array, from_bits([0x7F800001, 0, 0x7F800001, 0, 0x7F800001], "f32"))


@pytest.mark.parametrize("axis", [0, 1, -1, (0, 1), (2, 0), (0, 1, 2)])
def test_reduce_along_axes(client, axis):
    for array in (CUBE, CUBE[::-1].T):
        assert_same_bits(client.reduce(array, "sum", axis=axis), array.sum(axis, "f8"))


def test_the_type_of_a_reduction(client):
    assert type(client.reduce(np.ones(3, "u1"), "sum")) is np.uint64
    assert type(client.reduce(CUBE, "mean", to="f16")) is np.float16
    out = client.device_array((4, 6), "f32")
    assert client.reduce(CUBE, "max", axis=1, out=out) is out
    assert_same_bits(out.read(), CUBE.max(1))
    assert client.reduce([1, math.nan, 3], "var", skip_nan=True, ddof=1) == 2


def test_stats(client):
    stats = client.reduce([0, 4, math.nan, -math.inf], "stats")
    assert stats == gpujob.Stats(4, 0, 4, 2, 2, nans=1, infinities=1, zeros=1)
    assert client.reduce([math.nan], "stats") == gpujob.Stats(1, None, None, None, None, 1, 0, 0)
    assert client.reduce([-(2**62) - 1, 5], "stats").min == -(2**62) - 1


@pytest.mark.parametrize("op", ["sum", "std", "min", "argmax", "stats"])
@pytest.mark.parametrize("type", ["f32", "i16"])
def test_merged_states_equal_one_job(client, op, type):
    values = CUBE.ravel().astype(gpujob.dtype(type))
    states = [client.reduce(values[at : at + 40], op, to_state=True, base=at) for at in (80, 0, 40)]
    whole = client.reduce(values, op)
    assert repr(client.merge(states, op)) == repr(whole)
    assert client.merge([client.merge(states[:2], op, to_state=True), states[2]], op) == whole


def test_stats_along_an_axis(client):
    table = np.array([[0, math.nan, 1], [4, math.inf, 1]])
    stats = client.reduce(table, "stats", axis=0)
    assert (stats.count.tolist(), stats.zeros.tolist()) == ([2, 2, 2], [1, 0, 0])
    assert np.array_equal([stats.max, stats.std], [[4, math.nan, 1], [2, math.nan, 0]], True)
    assert client.reduce([[2**62 + 1, 0]], "stats", axis=1).max.tolist() == [2**62 + 1]
    assert client.reduce(table[:, ::2], "var", axis=0, ddof=1).tolist() == [8, 0]


@pytest.mark.parametrize("axis", [None, 1, (0, 2)])
def test_pairs_of_any_types_and_layouts(client, axis):
    other = np.asfortranarray(CUBE[::-1].astype("i2"))
    products = CUBE.astype("f8") * other
    for jobs in (client, gpujob):
        assert_same_bits(jobs.dot(CUBE, other, axis=axis), products.sum(axis))
        largest = jobs.reduce_pairs(CUBE.astype("i4"), other, "maxdiff", axis=axis)
        assert_same_bits(largest, abs(CUBE - other).max(axis).astype("u8"))


def test_states_of_pairs_merge(client):
    states = [client.dot([a], [b], to_state=True) for a, b in [(2**30, 2**30), (1, 1)]]
    assert repr(client.merge(states, "dot")) == repr(np.int64(2**60 + 1))
    with pytest.raises(gpujob.InvalidError, match="one shape"):
        client.dot(np.ones((3, 1)), np.ones(3))


def test_states_along_an_axis(client):
    states = [client.reduce(half, "sum", axis=0, to_state=True) for half in (CUBE[:1], CUBE[1:])]
    assert_same_bits(client.merge(states, "sum"), CUBE.sum(0, "f8"))
    assert_same_bits(client.merge(client.to_device(states), "sum", to="f32"), CUBE.sum(0))


def test_atomic_indices_are_flat_or_one_array_for_each_axis(client):
    target = np.zeros((2, 3), "i4")
    assert client.atomic(target, "add", [5, 5, 0], [1, 2, 3]) is target
    client.atomic(target, "add", ([0, 1], [1, 0]), np.int8(10))
    client.atomic(target.reshape(-1), "add", [[2, 4], [2, 4]], [100, 200])
    client.atomic(target, "add", [], 1)
    assert target.tolist() == [[3, 10, 200], [10, 400, 3]]


@pytest.mark.parametrize(
    "table", [[[1, 2], [3, 3]], [[1, 2], [3, 3], [0, 1]], [[1, 3, 0], [2, 3, 1]]]
)
def test_a_table_of_coordinates_is_not_taken_for_flat_indices(client, table):
    target = np.zeros((4, 4))
    with pytest.raises(gpujob.InvalidError, match="for each axis"):
        client.atomic(target, "add", np.array(table), 1)
    assert not target.any()
    client.atomic(target, "add", tuple(np.array([[1, 2], [3, 3]]).T), 1)
    assert np.argwhere(target).tolist() == [[1, 2], [3, 3]]


def test_atomic_gives_old_values(client):
    target = np.array([5, 6], "i2")
    assert client.atomic(target, "max", [1, 0], 7, fetch=True).tolist() == [6, 5]
    assert client.atomic(target, "cas", [0, 1], [1, 2], expected=[7, 0]).tolist() == [7, 7]
    assert client.atomic(target, "add", [0], 0, fetch=None) is target
    old = np.zeros(4, "i2")[::2]
    assert client.atomic(target, "exchange", [0, 1], 0, fetch=old) is old
    assert old.tolist() == [1, 7]


def test_atomic_rows(client):
    target = np.zeros((2, 3, 2), "i4")
    client.atomic(target, "add", [[1, 1], [0, 1]], [1, 10], rows=True)
    assert target.tolist() == [[[1, 10]] * 3, [[3, 30]] * 3]
    old = client.atomic(
        target, "exchange", ([0, 1], [2, 0]), [[5, 6], [7, 8]], rows=True, fetch=True
    )
    assert (old.tolist(), target[0, 2].tolist()) == ([[1, 10], [3, 30]], [5, 6])


def test_bin_by_edges_and_ranges_with_flow_and_rows(client):
    x, y = np.random.default_rng(7).normal(size=(2, 1000))
    edges, weights = np.array([-1, 0, 0.1, 2]), np.stack([np.ones(1000), np.arange(1000)], 1)
    options = {"edges": [edges, None], "flow": True, "rows": True}
    sums = client.bin(np.zeros((5, 4, 2)), (x, y), [None, (-1, 1)], weights, **options)
    wide = [[-9, *edges, 9], [-9, -1, 0, 1, 9]]
    for column in range(2):
        assert_same_bits(
            sums[..., column], np.histogram2d(x, y, wide, weights=weights[:, column])[0]
        )
    assert_same_bits(client.bin(np.zeros(3, int), x, edges=edges), np.histogram(x, edges)[0])
    with pytest.raises(gpujob.InvalidError, match="needs 5 edges"):
        client.bin(np.zeros(4), x, edges=edges)


def test_bin_reads_its_range_after_earlier_jobs(client):
    points, limits = np.array([3.0, 4, 9]), np.zeros(2)
    with client.batch() as batch:
        batch.reduce(points, "min", out=limits[:1])
        batch.reduce(points, "max", out=limits[1:])
        counts = batch.bin(np.zeros(2), points, limits)
    assert counts.result().tolist() == [2, 1]


@pytest.mark.parametrize(("rounded", "total"), [(False, 2050), (True, 2048)])
def test_a_named_array_keeps_exact_totals_unless_it_is_rounded(client, rounded, total):
    array = client.create_named("totals", 1, "f16", rounded=rounded)
    client.remove_named("totals")
    for value in (2048, 1, 1):
        client.atomic(array, "add", [0], value)
    assert array.read() == [total]


def test_bin_equals_numpy(client):
    points = np.random.default_rng(3).normal(size=(5000, 2))
    weights, ranges = np.arange(5000.0), [(-2, 2), (-1, 3)]
    future = client.submit.bin(np.zeros((7, 9)), points, ranges, weights)
    assert_same_bits(future.result(), np.histogramdd(points, (7, 9), ranges, weights=weights)[0])
    assert future.tallies.left_out == 5000 - np.histogramdd(points, (7, 9), ranges)[0].sum()
    counts = client.bin(np.zeros(10, "i8"), points[:, 0], (-1, 1))
    assert_same_bits(counts, np.histogram(points[:, 0], 10, (-1, 1))[0])


@pytest.mark.parametrize(("by", "grid"), [("tensor", ()), ("row", (130, 1)), ("block", (2, 3))])
def test_scaled_fp8(client, by, grid):
    matrix = np.full((130, 300), 896, "f4")
    matrix[::2, ::2] = -7
    values, scales = client.quantize(matrix, by)
    assert (values.dtype, scales.shape) == (gpujob.dtype("e4m3fn"), grid)
    assert (scales == 2).all()
    assert_same_bits(client.quantize(matrix, by, scales=scales)[0], values)
    assert_same_bits(client.dequantize(values, scales, by), matrix)


def test_given_scales_may_have_any_tile(client):
    scales = np.array([[1, 2]], "f4")
    values, _ = client.quantize(np.full((2, 3), 8.0, "f4"), (0, 2), scales=scales)
    assert client.convert(values, "i8").tolist() == [[8, 8, 4]] * 2


def test_lists_and_numbers_take_the_type_that_a_job_needs(client):
    assert client.bin(np.zeros(2), [0, 3, 4], (0, 4)).tolist() == [1, 2]
    assert not client.atomic(np.zeros((2, 2)), "add", ([], []), 1).any()
    values, _ = client.quantize(np.ones((1, 1), "f4"), scales=0.5)
    assert client.dequantize(values, [0.25], "row").tolist() == [[0.5]]


def test_a_tuple_of_points_has_an_array_for_each_axis(client):
    x, y = np.array([0.1, 0.2]), [0.7, 0.8]
    assert client.bin(np.zeros((2, 2)), (x, y), [(0, 1)] * 2).tolist() == [[0, 2], [0, 0]]


def test_a_job_field_by_field(client):
    out = client.job(
        "reduce", "min", input=CUBE, output=np.empty(24, "f4"), outer=4, length=5, inner=6
    )
    assert_same_bits(out, CUBE.min(1).ravel())
