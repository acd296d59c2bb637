"""The block formats in NumPy: compressed-tensors' scales, and any scales' codes and values."""

import ml_dtypes
import numpy as np

F32, E4M3, E2M1 = np.float32, ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn
BLOCKS = {"nvfp4": 16, "mxfp4": 32, "mxfp8": 32, "int4": 128, "int8": 0, "int8_packed": 0}


def half_range(format):
    return 8 if format == "int4" else 128


def in_blocks(matrix, block):
    return matrix.astype(F32).reshape(len(matrix), -1, block)


def first_scales(matrix, format, block, global_scale=None):
    largest = abs(in_blocks(matrix, block)).max(-1)
    if format == "nvfp4":
        scales = np.minimum(largest / F32(6) * F32(global_scale), 448).astype(E4M3)
        return np.where(scales == 0, E4M3(0.125), scales)
    if format.startswith("mx"):
        fraction, exponent = np.frexp(largest)
        binade = np.minimum(126 + exponent + (fraction >= 0.875), 254)
        binade -= 2 if format == "mxfp4" else 8
        return np.where(largest == 0, 0, np.maximum(binade, 0)).astype(np.uint8)
    scales = (largest / F32(half_range(format) - 0.5)).astype(matrix.dtype)
    return np.where(scales == 0, ml_dtypes.finfo(matrix.dtype).eps, scales).astype(matrix.dtype)


def factors(scales, format, global_scale=None):
    if format.startswith("mx"):
        return scales.view(ml_dtypes.float8_e8m0fnu).astype(F32)
    if format == "nvfp4":
        return scales.astype(F32) / F32(global_scale)
    return scales.astype(F32) * F32(1 if global_scale is None else global_scale)


def codes_for(matrix, scales, format, global_scale=None):
    blocks = in_blocks(matrix, matrix.shape[1] // scales.shape[1])
    quotients = (blocks / factors(scales, format, global_scale)[..., None]).reshape(matrix.shape)
    if format == "mxfp8":
        return quotients.clip(-448, 448).astype(E4M3)
    if format.endswith("fp4"):
        codes = np.minimum(abs(quotients), 6).astype(E2M1).view(np.uint8)
        codes |= (quotients < 0).astype(np.uint8) << 3
    else:
        integers = np.rint(quotients.clip(-half_range(format), half_range(format) - 1))
        if format == "int8":
            return integers.astype(np.int8)
        codes = (integers + half_range(format)).astype(np.uint8)
    return codes if format == "int8_packed" else codes[:, ::2] | codes[:, 1::2] << 4


def unscaled(codes, format):
    if format in ("mxfp8", "int8"):
        return codes.astype(F32)
    if format != "int8_packed":
        codes = np.stack([codes & 15, codes >> 4], -1).reshape(len(codes), -1)
    return codes.view(E2M1).astype(F32) if "fp4" in format else codes - F32(half_range(format))


def values_of(codes, scales, format, global_scale=None):
    values = unscaled(codes, format)
    blocks = in_blocks(values, values.shape[1] // scales.shape[1])
    return (blocks * factors(scales, format, global_scale)[..., None]).reshape(values.shape)


def block_errors(matrix, scales, format, global_scale=None):
    codes = codes_for(matrix, scales, format, global_scale)
    errors = values_of(codes, scales, format, global_scale).astype(float) - matrix.astype(float)
    return (errors**2).reshape(*scales.shape, -1).sum(-1)


def candidates(matrix, format, block, global_scale=None):
    """Every scale that the search tries."""
    first = first_scales(matrix, format, block, global_scale)
    if format == "int4":
        largest = abs(in_blocks(matrix, block)).max(-1)
        clipped = [largest * (F32(50 - k) / F32(50)) / F32(7.5) for k in range(16)]
        return [np.where(largest == 0, first, scales.astype(matrix.dtype)) for scales in clipped]
    steps, low, high = (range(-2, 7), 8, 126) if format == "nvfp4" else ((-1, 0, 1), 0, 252)
    word = first.view(np.uint8).astype(int)
    moved = [word + step for step in steps]
    moved = [np.where(((new >= low) | (new > word)) & (new <= high), new, word) for new in moved]
    return [new.astype(np.uint8).view(first.dtype) for new in moved]
