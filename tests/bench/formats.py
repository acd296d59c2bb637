"""The block formats in PyTorch, as compressed-tensors computes them for f32.

Each function takes blocks along the last axis, and returns codes and scales. Divisors are tensors,
since on a GPU PyTorch multiplies by a number's reciprocal.
"""

import torch

FP8_LARGEST = 448


def _power_of_two(largest, headroom):
    """An MX format's scales, and their values."""
    exponents = (largest.view(torch.int32) + (1 << 21) >> 23) - headroom
    scales = exponents.clamp(min=0).to(torch.uint8)
    return scales, (scales.int() << 23).view(torch.float32)


def _in_pairs(codes):
    return codes[..., ::2] | codes[..., 1::2] << 4


def to_fp4(blocks, global_scale):
    """NVFP4 with a global scale, else MXFP4."""
    values = blocks.float()
    largest = values.abs().amax(-1, keepdim=True)
    if global_scale is None:
        scales, factors = _power_of_two(largest, 2)
    else:
        scales = (largest / (global_scale * 0 + 6) * global_scale).to(torch.float8_e4m3fn)
        factors = scales.float() / global_scale
    size = (values / factors).abs()
    codes = (values < 0).to(torch.uint8) << 3
    for k, limit in enumerate([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5]):
        codes = codes + (size >= limit if k % 2 else size > limit)
    return _in_pairs(codes), scales


def to_mxfp8(blocks):
    scales, factors = _power_of_two(blocks.abs().amax(-1, keepdim=True).float(), 8)
    return (blocks / factors).clamp(-FP8_LARGEST, FP8_LARGEST).to(torch.float8_e4m3fn), scales


def to_integers(blocks, bits):
    half = 1 << bits - 1
    largest = blocks.abs().amax(-1, keepdim=True).float()
    scales = (largest / largest.new_full((), half - 0.5)).to(blocks.dtype)
    codes = (blocks / scales.float()).round().clamp(-half, half - 1)
    return codes.to(torch.int8) if bits == 8 else _in_pairs((codes + half).to(torch.uint8)), scales
