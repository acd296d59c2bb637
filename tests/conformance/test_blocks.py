"""The block formats, against the same formulas in NumPy."""

import itertools

import gpujob
import numpy as np
import pytest
from conformance import array_oracle
from conformance import block_oracle as oracle
from conformance.block_oracle import BLOCKS
from conformance.converting import assert_offenders, assert_tallies
from support.memory import MEMORIES, Placed, assert_same_bits, bits_of, from_bits

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

WIDE = ["f32", "f16", "bf16"]
SEARCHED = ["nvfp4", "mxfp4", "int4"]


def weights(shape, type, seed=0, binades=3):
    """With zeros of both signs, blocks of zeros, ties, and rows of different sizes."""
    rng = np.random.default_rng([seed, *shape])
    values = rng.normal(size=shape) * rng.choice([0, 1e-3, 1, 1, 1, 1], shape)
    values[::3] = np.round(values[::3] * 4) / 4
    values[1::5, :128] = 0
    values *= 2.0 ** rng.integers(-binades, binades, (shape[0], 1))
    return values.astype(gpujob.dtype(type))


def global_of(matrix, format):
    return gpujob.global_scale(abs(matrix.astype(np.float32)).max()) if format == "nvfp4" else None


def check_quantize(client, matrix, format, block=None, memory="device", offset=0):
    context = f"{format} of {matrix.dtype} {matrix.shape} in {memory} at {offset}"
    options = {"global_scale": global_of(matrix, format)}
    scales = oracle.first_scales(
        matrix, format, block or BLOCKS[format] or matrix.shape[1], **options
    )
    codes = oracle.codes_for(matrix, scales, format, **options)
    out, scales_out = (
        Placed.blank(client, x.shape, x.dtype, memory, offset) for x in (codes, scales)
    )
    source = Placed(client, matrix, memory, offset).operand
    options |= {"out": out.operand, "scales_out": scales_out.operand}
    client.quantize_blocks(source, format, block=block, search=False, **options)
    assert_same_bits(scales_out.read(), scales, context)
    assert_same_bits(out.read(), codes, context)


@pytest.mark.parametrize(
    ("format", "codes", "scales"),
    [
        ("nvfp4", "f7451b8000", "7e20"),
        ("mxfp4", "d6241a8000", "8000"),
        ("mxfp8", "76f56e6ae65c50c8", "7a00"),
        ("int4", "1fbc968888", "6f3f"),
        ("int8", "7f8a402ee00e05fe", "613d"),
    ],
)
def test_compressed_tensors_own_bytes(client, format, codes, scales):
    row = np.zeros((1, 128), gpujob.dtype("bf16"))
    row[0, :8] = [7, -6.5, 3.5, 2.5, -1.75, 0.75, 0.25, -0.125]
    results = client.quantize_blocks(row, format, global_scale=global_of(row, format), search=False)
    assert results[0].tobytes().hex().startswith(codes)
    assert results[1].tobytes().hex().startswith(scales)


@pytest.mark.parametrize("format", BLOCKS)
@pytest.mark.parametrize("type", WIDE)
def test_quantize_any_shape(client, type, format):
    for shape in [(1, 128), (7, 384), (3, 1024), (2, 4224), (300, 640)]:
        check_quantize(client, weights(shape, type), format)
    check_quantize(client, weights((200, 128), type, binades=13 if type == "f16" else 124), format)


@pytest.mark.parametrize("format", BLOCKS)
def test_quantize_in_any_memory_and_alignment(client, format):
    for memory, offset, type in itertools.product(MEMORIES, [0, 1, 4], ["bf16", "f32"]):
        check_quantize(client, weights((33, 256), type), format, memory=memory, offset=offset)


@pytest.mark.parametrize(
    ("format", "block"), [("int4", 16), ("int4", 32), ("int4", 64), ("int8", 48), ("int8", 128)]
)
def test_other_blocks_of_integers(client, format, block):
    check_quantize(client, weights((37, 768), "bf16"), format, block)


@pytest.mark.parametrize("format", ["nvfp4", "int8"])
def test_plain_arrays_in_chunks(client, format):
    matrix = weights((2, 1 << 21), "f32")
    check_quantize(client, matrix, format, memory="plain")
    scale = global_of(matrix, format)
    codes, scales = client.quantize_blocks(matrix, format, global_scale=scale)
    restored = client.dequantize_blocks(codes, scales, format, global_scale=scale)
    assert_same_bits(restored, oracle.values_of(codes, scales, format, scale))


@pytest.mark.parametrize("format", SEARCHED)
@pytest.mark.parametrize("type", WIDE)
def test_the_search_finds_the_best_candidate(client, cpu_client, type, format):
    for block in [32, 128] if format == "int4" else [BLOCKS[format]]:
        matrix = weights((301, 384), type)
        scale = global_of(matrix, format)
        options = {"global_scale": scale, "block": block}
        codes, scales = client.quantize_blocks(client.to_device(matrix), format, **options)
        assert_same_bits(codes, oracle.codes_for(matrix, scales, format, scale))
        tried = oracle.candidates(matrix, format, block, scale)
        assert np.any([bits_of(each) == bits_of(scales) for each in tried], 0).all()
        least = np.min([oracle.block_errors(matrix, each, format, scale) for each in tried], 0)
        first = oracle.first_scales(matrix, format, block, scale)
        slack = 2e-5 * oracle.factors(first, format, scale).astype(float) ** 2
        assert (oracle.block_errors(matrix, scales, format, scale) <= least * 1.0001 + slack).all()
        assert_same_bits(scales, cpu_client.quantize_blocks(matrix, format, **options)[1])


@pytest.mark.parametrize("format", ["mxfp4", "mxfp8"])
def test_every_power_of_two_as_a_scale(client, format):
    """Each block also holds values so far below its largest that their quotients underflow."""
    rng = np.random.default_rng(0)
    top = np.repeat(np.arange(-149, 128), 8)[:, None]
    drop = rng.choice([0, 1, 2, 3, 9, 17, 149, 150, 151, 152, 158], (len(top), 64))
    drop[:, ::32] = 0
    fractions = rng.integers(16, 32, drop.shape) / 16 * rng.choice([-1, 1], drop.shape)
    check_quantize(client, np.ldexp(fractions, top - drop).astype(np.float32), format)


@pytest.mark.parametrize("format", SEARCHED)
def test_the_search_has_the_cpus_bits_at_any_magnitude(client, cpu_client, format):
    matrix = weights((4000, 256), "f32", binades=126)
    matrix[~np.isfinite(matrix)] = 1
    for rows in (matrix, matrix * np.float32(2**-140) / abs(matrix).max(1, keepdims=True).clip(1)):
        options = {"global_scale": global_of(rows, format)}
        found = client.quantize_blocks(client.to_device(rows), format, **options)
        for ours, theirs in zip(
            found, cpu_client.quantize_blocks(rows, format, **options), strict=True
        ):
            assert_same_bits(ours, theirs)


@pytest.mark.parametrize("format", BLOCKS)
def test_values_that_are_not_finite(client, format):
    matrix = weights((50, 1152), "bf16")
    matrix[7, 1100], matrix[7, 1101], matrix[49, 3] = -np.inf, np.nan, np.nan
    scale = 1.0 if format == "nvfp4" else None
    future = client.submit.quantize_blocks(client.to_device(matrix), format, global_scale=scale)
    assert (
        assert_offenders(future, "not_finite", ~np.isfinite(matrix).ravel()).first_value == -np.inf
    )


@pytest.mark.parametrize("format", [*BLOCKS, "nvfp4_modelopt"])
@pytest.mark.parametrize("target", ["f64", *WIDE])
def test_dequantize_every_code_with_any_scale(client, format, target):
    rng = np.random.default_rng(3)
    code_type = {"mxfp8": "e4m3fn", "int8": "i8"}.get(format, "u8")
    codes = from_bits(rng.permuted(np.tile(np.arange(256), (256, 3)), axis=1), code_type)
    columns = oracle.unscaled(codes, format).shape[1]
    shape = 256, columns // (16 if "nvfp4" in format else 32 if "mx" in format else 48)
    if format.startswith("int"):
        scales = np.exp2(rng.uniform(-24, 14, shape)).astype(
            gpujob.dtype(WIDE[len(target) % 2 + (target != "f32")])
        )
    else:
        words = np.arange(256)[:, None] + np.zeros(shape, int)
        scales = from_bits(np.where(words > 240, 255, words), "u8" if "mx" in format else "e4m3fn")
    scale = 0.37 if "nvfp4" in format else None
    products = oracle.values_of(codes, scales, format, scale)
    modes = [{"overflow": "saturate"}, {"overflow": "ieee", "round": "up"}, {}]
    for options, offset in zip(modes, [0, 0, 1], strict=True):
        expected = array_oracle.convert(products, "f32", target, **options)
        output = Placed.blank(client, products.shape, target, "device", offset)
        source = Placed(client, codes, "device", offset).operand
        future = client.submit.dequantize_blocks(
            source, scales, format, global_scale=scale, out=output.operand, **options
        )
        if not options and expected.out_of_range.any():
            first = assert_offenders(future, "does_not_fit", expected.out_of_range)
            assert first.first_value == products.flat[first.first_index]
            continue
        vanished = (products == 0) & (oracle.unscaled(codes, format) != 0)
        vanished &= np.repeat(scales.astype(np.float32) != 0, columns // shape[1], 1)
        assert_tallies(future, expected.out_of_range, expected.flushed | vanished.ravel(), format)
        is_number = ~np.isnan(products).ravel()
        assert_same_bits(output.read().ravel()[is_number], expected.bits[is_number], str(options))
        assert np.isnan(output.read().ravel()[~is_number].astype(float)).all()


@pytest.mark.parametrize(
    ("format", "columns", "options", "cause"),
    [
        ("nvfp4", 32, {}, "needs its global scale"),
        ("nvfp4", 32, {"global_scale": 0}, "needs its global scale"),
        ("nvfp4", 32, {"global_scale": -1}, "needs its global scale"),
        ("nvfp4", 32, {"global_scale": np.nan}, "needs its global scale"),
        ("nvfp4_modelopt", 32, {"global_scale": 1}, "quantize does not make"),
        ("mxfp4", 32, {"global_scale": 1}, "has no global scale"),
        ("mxfp4", 48, {}, "blocks of 32 do not divide rows of 48"),
        ("mxfp4", 64, {"block": 64}, "has 32 elements"),
        ("int4", 256, {"block": 256}, "16, 32, 64 or 128"),
        ("int8", 24, {}, "a multiple of 16"),
        ("int8", 32, {"round": "up"}, "rounds to nearest"),
        ("fp6", 32, {}, "unknown block format"),
    ],
)
def test_invalid_jobs(client, format, columns, options, cause):
    with pytest.raises(gpujob.InvalidError, match=cause):
        client.quantize_blocks(np.ones((2, columns), np.float32), format, **options)


@pytest.mark.parametrize("shape", [(0, 128), (3, 0)])
def test_nothing(client, shape):
    codes, scales = client.quantize_blocks(np.ones(shape, np.float32), "int4")
    assert client.dequantize_blocks(codes, scales, "int4").shape == shape


def test_without_a_daemon():
    matrix = weights((40, 256), "f32")
    scale = global_of(matrix, "nvfp4")
    codes, scales = gpujob.quantize_blocks(matrix, "nvfp4", global_scale=scale)
    restored = gpujob.dequantize_blocks(codes, scales, "nvfp4", global_scale=scale)
    assert_same_bits(restored, oracle.values_of(codes, scales, "nvfp4", scale))
