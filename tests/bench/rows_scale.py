"""Scaled formats: 1 GiB of bf16 on the device, beside PyTorch's eager and compiled code."""

import itertools

import gpujob

from .harness import Row

ELEMENTS = 1 << 29
TILES = {"tensor": (0, 0), "row": (1, 0), "block": (128, 128)}


def tiled(matrix, by):
    rows, columns = (step or size for size, step in zip(matrix.shape, TILES[by], strict=True))
    return matrix.view(-1, rows, matrix.shape[1] // columns, columns)


def quantize(tiles, divisor, e4m3fn):
    """With a tensor as the divisor: on CUDA, PyTorch multiplies by a number's reciprocal."""
    scales = tiles.abs().amax((1, 3), keepdim=True).float() / divisor
    return (tiles / scales).to(e4m3fn), scales


class Case:
    """One matrix, quantized by gpujob and checked against PyTorch's bits."""

    def __init__(self, bench, by, columns=8192):
        torch, client = bench.torch, bench.client
        matrix = torch.randn(ELEMENTS // columns, columns, dtype=torch.bfloat16, device="cuda")
        self.arguments = tiled(matrix, by), torch.tensor(448.0).cuda(), torch.float8_e4m3fn
        values, scales = quantize(*self.arguments)
        self.source, self.output = bench.upload(matrix), client.device_array(matrix.shape, "e4m3fn")
        self.scales = client.device_array(() if by == "tensor" else scales.shape[::2], "f32")
        self.job = lambda to: to.quantize(self.source, by, out=self.output, scales_out=self.scales)
        self.ms = 1e3 * bench.ours(self.job)
        ours = bench.download(self.output).view(torch.uint8)
        assert torch.equal(ours, values.view(torch.uint8).view(matrix.shape))
        assert (self.scales.read().ravel() == scales.cpu().numpy().ravel()).all()

    def peer_ms(self, bench, function):
        return 1e3 * bench.theirs(lambda: function(*self.arguments), 4)


def eager(bench):
    for by, columns in [
        *((by, 8192) for by in TILES),
        ("row", 64),
        ("row", 4099),
        ("row", 1 << 20),
    ]:
        case = Case(bench, by, columns)
        work = f"quantize 1 GiB of bf16 by {by}, {columns} columns"
        target = 7 if by != "tensor" and columns == 8192 else None
        yield Row(14, work, case.ms, "PyTorch", case.peer_ms(bench, quantize), "ms", target)
        if by == "tensor":
            yield Row(14, work, case.ms, "the limit", 1.0, "ms", 1)


def in_turn(bench, cases, function):
    """Milliseconds for jobs that need not wait for each other, as a checkpoint's tensors."""
    turns = itertools.cycle(cases)
    ours = bench.ours(lambda to: next(turns).job(to))
    return 1e3 * ours, 1e3 * bench.theirs(lambda: function(*next(turns).arguments))


def compiled(bench):
    function = bench.torch.compile(quantize, dynamic=False)
    for by in "row", "block":
        case = Case(bench, by)
        work = f"quantize 1 GiB of bf16 by {by}"
        yield Row(14, work, case.ms, "PyTorch, compiled", case.peer_ms(bench, function), "ms", 0.95)
        ours, peer = in_turn(bench, [case, Case(bench, by)], function)
        yield Row(14, f"{work}, two matrices in turn", ours, "PyTorch, compiled", peer, "ms", 0.95)


def dequantize(bench):
    torch = bench.torch
    case = Case(bench, "block")
    values, scales = quantize(*case.arguments)
    ours = bench.ours(lambda to: to.dequantize(case.output, case.scales, "block", out=case.source))

    def widen():
        return (values.float() * scales).bfloat16()

    assert torch.equal(bench.download(case.source).view(values.shape), widen())
    work = "dequantize by block into 1 GiB of bf16"
    yield Row(14, work, 1e3 * ours, "PyTorch", 1e3 * bench.theirs(widen, 4), "ms")


def to_fp4(blocks, global_scale, torch):
    """NVFP4 with a global scale, else MXFP4, as compressed-tensors computes them for f32."""
    values = blocks.float()
    largest = values.abs().amax(-1, keepdim=True)
    if global_scale is None:
        scales = ((largest.view(torch.int32) + (1 << 21) >> 23) - 2).clamp(min=0).to(torch.uint8)
        factors = (scales.int() << 23).view(torch.float32)
    else:
        scales = (largest / (global_scale * 0 + 6) * global_scale).to(torch.float8_e4m3fn)
        factors = scales.float() / global_scale
    size = (values / factors).abs()
    codes = (values < 0).to(torch.uint8) << 3
    for k, limit in enumerate([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5]):
        codes = codes + (size >= limit if k % 2 else size > limit)
    return codes[..., ::2] | codes[..., 1::2] << 4, scales


def four_bits(bench):
    for format, block in ("nvfp4", 16), ("mxfp4", 32):
        yield from four_bit_rows(bench, format, block)


def four_bit_rows(bench, format, block):
    torch, client = bench.torch, bench.client
    matrix = torch.randn(ELEMENTS // 8192, 8192, dtype=torch.bfloat16, device="cuda")
    scale = gpujob.global_scale(matrix.abs().max().item()) if format == "nvfp4" else None
    arguments = matrix.view(len(matrix), -1, block), scale and torch.tensor(scale).cuda(), torch
    source, codes = bench.upload(matrix), client.device_array((len(matrix), 4096), "u8")
    scales = client.device_array((len(matrix), 8192 // block), "e4m3fn" if scale else "u8")
    options = {"global_scale": scale, "out": codes, "scales_out": scales}
    searched = bench.ours(lambda to: to.quantize_blocks(source, format, **options))
    plain = bench.ours(lambda to: to.quantize_blocks(source, format, search=False, **options))
    same = bench.download(codes).view(-1) == to_fp4(*arguments)[0].view(-1)
    assert same.all(), f"{(~same).sum()} bytes differ"
    function = torch.compile(to_fp4, dynamic=False)
    peers = [1e3 * bench.theirs(lambda f=f: f(*arguments), 4) for f in (to_fp4, function)]
    work = f"quantize 1 GiB of bf16 to {format}"
    yield Row("T", work, 1e3 * plain, "PyTorch, compiled", peers[1], "ms", 2)
    yield Row("T", f"{work}, with the search", 1e3 * searched, "PyTorch", peers[0], "ms", 5)


def rows(bench):
    for part in eager, dequantize, compiled, four_bits:
        yield from part(bench)
