"""Scaled FP8, against the same formula in NumPy's f32 and in PyTorch."""

import itertools

import gpujob
import numpy as np
import pytest
from conformance import array_oracle
from conformance.converting import assert_offenders, assert_tallies
from support.memory import MEMORIES, Placed, assert_same_bits, bits_of, from_bits
from support.oracle import FLOATS, ROUNDS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

WIDE = ["f32", "f16", "bf16"]
FP8 = [name for name, format in FLOATS.items() if format.width == 8]
TILES = {"tensor": (0, 0), "row": (1, 0), "block": (128, 128)}

# Fused; ragged blocks; odd, short and long rows; rows on both sides of what a block can hold.
SHAPES = [(1, 1), (5, 7), (32, 128), (129, 264), (257, 131), (3000, 8), (9000, 3), (300, 64)]
SHAPES += [(9, 11008), (2, 16385), (2, 32768), (2, 65536), (3, 65544), (130, 2200), (2, 270_001)]
SHAPES += [(3, 32767), (3, 32769), (1, 4097)]


def tile_shape(shape, by):
    return tuple(step or size for size, step in zip(shape, TILES.get(by, by), strict=True))


def spread(scales, shape, by):
    """Each element's scale."""
    rows, columns = (
        np.arange(n) // step for n, step in zip(shape, tile_shape(shape, by), strict=True)
    )
    return np.reshape(scales, (rows[-1] + 1, -1))[np.ix_(rows, columns)]


def scales_of(matrix, by):
    largest = np.abs(matrix.astype(np.float32))
    for axis, step in enumerate(tile_shape(matrix.shape, by)):
        largest = np.maximum.reduceat(largest, np.arange(0, matrix.shape[axis], step), axis)
    scales = np.maximum(largest / np.float32(448), np.float32(2**-126))
    return np.where(largest == 0, np.float32(1), scales)


def weights(rng, shape, type):
    """With zeros of both signs, values that will be flushed, and rows of different sizes."""
    values = rng.normal(size=shape) * rng.choice([0, 1e-6, 1, 1, 1], shape)
    return (values * 4.0 ** rng.integers(-4, 4, (shape[0], 1))).astype(gpujob.dtype(type))


def random_scales(rng, shape, by, low, high):
    grid = [-(-size // step) for size, step in zip(shape, tile_shape(shape, by), strict=True)]
    return np.exp2(rng.uniform(low, high, grid)).astype(np.float32)


def check_quantize(client, matrix, by, given=None, memory="device", offset=0):
    context = f"{matrix.dtype} {matrix.shape} by {by} in {memory} at {offset}"
    scales = scales_of(matrix, by) if given is None else given
    values = matrix.astype(np.float32)
    quotients = values / spread(scales, matrix.shape, by)
    expected = array_oracle.convert(quotients, "f32", "e4m3fn", overflow="saturate")
    flushed = (expected.bits & 0x7F == 0) & (values.ravel() != 0)

    output = Placed.blank(client, matrix.shape, "e4m3fn", memory, offset)
    shape = () if by == "tensor" else scales.shape
    factors = Placed(client, (-scales if given is None else scales).reshape(shape), memory, 1)
    future = client.submit.quantize(
        Placed(client, matrix, memory, offset).operand,
        by,
        out=output.operand,
        **{"scales_out" if given is None else "scales": factors.operand},
    )
    assert_tallies(future, expected.out_of_range, flushed, context)
    assert_same_bits(factors.read().ravel(), scales.ravel(), context)
    assert_same_bits(output.read().ravel(), expected.bits, context)


def check_dequantize(client, matrix, scales, by, target, offset=0, **options):
    context = f"{matrix.dtype} {matrix.shape} by {by} to {target}, {options}"
    values = matrix.astype(np.float32)
    products = values * spread(scales, matrix.shape, by)
    expected = array_oracle.convert(products, "f32", target, **options)
    vanished = ((products == 0) & (values != 0)).ravel()
    output = Placed.blank(client, matrix.shape, target, "device", offset)
    source = Placed(client, matrix, "device", offset)
    future = client.submit.dequantize(source.operand, scales, by, out=output.operand, **options)
    if options.get("overflow", "error") == "error" and expected.out_of_range.any():
        first = assert_offenders(future, "does_not_fit", expected.out_of_range)
        assert first.first_value == products.flat[first.first_index]
    else:
        assert_tallies(future, expected.out_of_range, expected.flushed | vanished, context)
        assert_same_bits(output.read().ravel(), expected.bits, context)


@pytest.mark.parametrize("by", TILES)
@pytest.mark.parametrize("type", WIDE)
def test_quantize_any_shape(client, type, by):
    rng = np.random.default_rng(1)
    for shape in SHAPES:
        check_quantize(client, weights(rng, shape, type), by)


@pytest.mark.parametrize("type", WIDE)
@pytest.mark.parametrize("columns", [64, 67])
def test_a_lone_largest_or_flushed_value_in_any_column(client, type, columns):
    matrix = np.ones((1024, columns), gpujob.dtype(type))
    rows = np.arange(len(matrix))
    matrix[rows, rows % columns] = -1000
    matrix[rows, (rows + 29) % columns] = 1e-4
    check_quantize(client, matrix, "row")


@pytest.mark.parametrize("by", TILES)
def test_quantize_in_any_memory_and_alignment(client, by):
    rng = np.random.default_rng(2)
    for shape, memory, offset in itertools.product([(9, 40), (130, 1024)], MEMORIES, [0, 1, 4]):
        check_quantize(client, weights(rng, shape, "bf16"), by, memory=memory, offset=offset)


@pytest.mark.parametrize("columns", [8, 512])
@pytest.mark.parametrize("type", WIDE)
def test_scales_over_the_whole_range(client, type, columns):
    """Each row has a binade of its own, from all zeros through subnormals to the largest."""
    rng = np.random.default_rng(3)
    format = FLOATS[type]
    ceilings = np.append(np.linspace(0, format.largest, 300).astype(np.int64), [1, 2, 500])[:, None]
    depth = rng.integers(0, 24 << format.fraction_bits, (ceilings.size, columns))
    depth[:, 0] = 0
    bits = np.maximum(ceilings - depth, 0) | rng.integers(0, 2, depth.shape) * format.sign
    check_quantize(client, from_bits(bits, type), "row")


def test_the_division_is_a_true_one(client):
    """Quotients within two units of e4m3fn's ties, where a reciprocal would round otherwise."""
    rng = np.random.default_rng(4)
    steps = from_bits(np.arange(0x7F), "e4m3fn").astype(np.float32)
    ties = (steps[1:] + steps[:-1]) / 2
    scales = random_scales(rng, (2000, 1), "row", -100, 100)
    scales[:64] = np.nextafter(np.exp2(np.arange(-32, 32, dtype=np.float32)), 0)[:, None]
    near = bits_of(scales * np.tile(ties, 8)) + rng.integers(-2, 3, (2000, 8 * ties.size))
    matrix = from_bits(near, "f32")
    divided, multiplied = (
        array_oracle.convert(quotients, "f32", "e4m3fn").bits
        for quotients in (matrix / scales, matrix * (1 / scales))
    )
    assert (divided != multiplied).any()
    check_quantize(client, matrix, "row", scales)


@pytest.mark.parametrize("by", [*TILES, (1, 32), (3, 20), (0, 1), (2, 5), (64, 0), (999, 2000)])
def test_given_scales_of_any_tile(client, by):
    rng = np.random.default_rng(5)
    for shape, type in zip([(7, 33), (130, 1056), (131, 259)], WIDE, strict=True):
        scales = random_scales(rng, shape, by, -9, 2)
        check_quantize(client, weights(rng, shape, type), by, scales)
        matrix = from_bits(array_oracle.random_bits(rng, "e4m3fn", shape), "e4m3fn")
        check_dequantize(client, matrix, scales, by, type)


@pytest.mark.parametrize("by", TILES)
@pytest.mark.parametrize("shape", [(3, 16), (200, 512), (3, 70_001)])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_nan_or_infinity_fails_the_job(client, by, shape, bad):
    matrix = weights(np.random.default_rng(6), shape, "bf16")
    matrix[1, 5] = matrix[-1, -1] = bad
    for scales in None, np.ones_like(scales_of(matrix, by)):
        future = client.submit.quantize(client.to_device(matrix), by, scales=scales, base=10)
        first = assert_offenders(future, "not_finite", ~np.isfinite(matrix), base=10)
        np.testing.assert_equal(first.first_value, bad)


@pytest.mark.parametrize("shape", [(4, 8), (4, 20_000)])
@pytest.mark.parametrize("scale, value", [(np.inf, 1), (np.nan, 1), (0, 0)])
def test_a_given_scale_that_leaves_no_number_fails_the_job(client, shape, scale, value):
    scales = np.array([1, 1, scale, 1], np.float32)
    future = client.submit.quantize(np.full(shape, value, np.float32), "row", scales=scales)
    assert_offenders(future, "not_finite", spread(scales, shape, "row") != 1)


@pytest.mark.parametrize("target", ["f64", *WIDE])
@pytest.mark.parametrize("source", FP8)
def test_dequantize_every_value_in_every_mode(client, source, target):
    rng = np.random.default_rng(7)
    for rows, round, overflow in itertools.product([8, 96], ROUNDS, ["error", "saturate", "ieee"]):
        matrix = from_bits(np.tile(np.arange(256), (rows, 1)), source)
        scales = random_scales(rng, matrix.shape, "row", -149, 100)
        scales[::2] = random_scales(rng, (rows // 2, 1), "row", -20, 10)
        options = {"round": round, "overflow": overflow, "seed": 8}
        check_dequantize(client, matrix, scales, "row", target, offset=rng.integers(2), **options)


@pytest.mark.parametrize("columns", [2, 40_000])
def test_a_product_too_large_for_f32_is_out_of_range(client, columns):
    matrix, scale = np.full((1, columns), -448, gpujob.dtype("e4m3fn")), np.float32(2.0**127)
    future = client.submit.dequantize(matrix, scale, to="f32")
    assert assert_offenders(future, "does_not_fit", matrix != 0).first_value == -448 * 2.0**127
    for overflow, value in ("saturate", np.finfo(np.float32).min), ("ieee", -np.inf):
        future = client.submit.dequantize(matrix, scale, to="f32", overflow=overflow)
        assert (future.result() == value).all()
        assert future.tallies.clamped == columns


@pytest.mark.parametrize("shape", [(0, 5), (5, 0)])
def test_an_empty_matrix_has_no_scales(client, shape):
    values, scales = client.quantize(np.empty(shape, np.float32), "block")
    assert (values.shape, scales.size) == (shape, 0)


@pytest.mark.parametrize("by", TILES)
@pytest.mark.parametrize("type", WIDE)
def test_pytorch_on_the_cpu_gives_the_same_bits(client, type, by):
    torch = pytest.importorskip("torch")
    matrix = weights(np.random.default_rng(9), (384, 1024), type)
    rows, columns = tile_shape(matrix.shape, by)
    tiles = torch.from_numpy(matrix.astype(np.float32)).view(-1, rows, 1024 // columns, columns)
    scales = tiles.abs().amax((1, 3), keepdim=True) / 448
    values = (tiles / scales).clamp(-448, 448).to(torch.float8_e4m3fn)
    back = (values.float() * scales).bfloat16()

    our_values, our_scales = client.quantize(matrix, by)
    our_back = client.dequantize(our_values, our_scales, by, "bf16")
    assert_same_bits(np.ravel(our_scales), scales.numpy().ravel())
    assert_same_bits(our_values.ravel(), values.view(torch.uint8).numpy().ravel())
    assert_same_bits(our_back.ravel(), back.view(torch.int16).numpy().ravel())
