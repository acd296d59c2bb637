"""Scaled formats: 1 GiB of bf16 on the device, beside PyTorch's eager and compiled code."""

import itertools

import gpujob
import torch

from .compiled import timer
from .formats import to_fp4
from .harness import gpu_seconds
from .row import Row

ELEMENTS, COLUMNS = 1 << 29, 8192
FP4_BLOCKS = {"nvfp4": 16, "mxfp4": 32}
TILES = {"tensor": (0, 0), "row": (1, 0), "block": (128, 128)}


def tiled(matrix, by):
    rows, columns = (step or size for size, step in zip(matrix.shape, TILES[by], strict=True))
    return matrix.view(-1, rows, matrix.shape[1] // columns, columns)


def quantize(tiles, divisor, e4m3fn):
    """With a tensor as the divisor: on CUDA, PyTorch multiplies by a number's reciprocal."""
    scales = tiles.abs().amax((1, 3), keepdim=True).float() / divisor
    return (tiles / scales).to(e4m3fn), scales


def random_matrix(columns=COLUMNS):
    return torch.randn(ELEMENTS // columns, columns, dtype=torch.bfloat16, device="cuda")


def fp8_arguments(matrix, by):
    return tiled(matrix, by), torch.tensor(448.0).cuda(), torch.float8_e4m3fn


class Case:
    """One matrix, quantized by gpujob and checked against PyTorch's bits."""

    def __init__(self, bench, by, columns=COLUMNS):
        client, matrix = bench.client, random_matrix(columns)
        self.arguments = fp8_arguments(matrix, by)
        values, scales = quantize(*self.arguments)
        self.source, self.output = bench.upload(matrix), client.device_array(matrix.shape, "e4m3fn")
        self.scales = client.device_array(() if by == "tensor" else scales.shape[::2], "f32")
        self.job = lambda to: to.quantize(self.source, by, out=self.output, scales_out=self.scales)
        self.ms = 1e3 * bench.ours(self.job)
        ours = bench.download(self.output).view(torch.uint8)
        assert torch.equal(ours, values.view(torch.uint8).view(matrix.shape))
        assert (self.scales.read().ravel() == scales.cpu().numpy().ravel()).all()


def eager_ms(function, arguments):
    return 1e3 * gpu_seconds(lambda: function(*arguments), 4)


def eager(bench):
    for by, columns in [
        *((by, COLUMNS) for by in TILES),
        ("row", 64),
        ("row", 4099),
        ("row", 1 << 20),
    ]:
        case = Case(bench, by, columns)
        work = f"quantize 1 GiB of bf16 by {by}, {columns} columns"
        target = 7 if by != "tensor" and columns == COLUMNS else None
        yield Row(14, work, case.ms, "PyTorch", eager_ms(quantize, case.arguments), "ms", target)
        if by == "tensor":
            yield Row(14, work, case.ms, "the limit", 1.0, "ms", 1)


def fp8_timer(by, matrices):
    calls = [fp8_arguments(random_matrix(), by) for _ in range(matrices)]
    return timer(quantize, *calls, queued=4 if matrices == 1 else 16)


def in_turn(bench, cases):
    """Milliseconds for jobs that need not wait for each other, as a checkpoint's tensors."""
    turns = itertools.cycle(cases)
    return 1e3 * bench.ours(lambda to: next(turns).job(to))


def compiled(bench):
    for by in "row", "block":
        alone, two = (bench.compiled.milliseconds(fp8_timer, by, count) for count in (1, 2))
        case = Case(bench, by)
        work = f"quantize 1 GiB of bf16 by {by}"
        yield Row(14, work, case.ms, "PyTorch, compiled", alone, "ms", 0.95)
        ours = in_turn(bench, [case, Case(bench, by)])
        yield Row(14, f"{work}, two matrices in turn", ours, "PyTorch, compiled", two, "ms", 0.95)


def dequantize(bench):
    case = Case(bench, "block")
    values, scales = quantize(*case.arguments)
    ours = bench.ours(lambda to: to.dequantize(case.output, case.scales, "block", out=case.source))

    def widen():
        return (values.float() * scales).bfloat16()

    assert torch.equal(bench.download(case.source).view(values.shape), widen())
    work = "dequantize by block into 1 GiB of bf16"
    yield Row(14, work, 1e3 * ours, "PyTorch", 1e3 * gpu_seconds(widen, 4), "ms")


def fp4_arguments(matrix, format):
    scale = gpujob.global_scale(matrix.abs().max().item()) if format == "nvfp4" else None
    return matrix.view(len(matrix), -1, FP4_BLOCKS[format]), scale and torch.tensor(scale).cuda()


def fp4_timer(format):
    return timer(to_fp4, fp4_arguments(random_matrix(), format), queued=4)


def four_bits(bench):
    for format in FP4_BLOCKS:
        yield from four_bit_rows(bench, format)


def four_bit_rows(bench, format):
    client, matrix = bench.client, random_matrix()
    blocks, scale = arguments = fp4_arguments(matrix, format)
    source, codes = bench.upload(matrix), client.device_array((len(matrix), COLUMNS // 2), "u8")
    scales = client.device_array(tuple(blocks.shape[:2]), "e4m3fn" if scale else "u8")
    options = {"global_scale": scale and scale.item(), "out": codes, "scales_out": scales}
    searched = bench.ours(lambda to: to.quantize_blocks(source, format, **options))
    plain = bench.ours(lambda to: to.quantize_blocks(source, format, search=False, **options))
    same = bench.download(codes).view(-1) == to_fp4(*arguments)[0].view(-1)
    assert same.all(), f"{(~same).sum()} bytes differ"
    work = f"quantize 1 GiB of bf16 to {format}"
    peer = bench.compiled.milliseconds(fp4_timer, format)
    yield Row("T", work, 1e3 * plain, "PyTorch, compiled", peer, "ms", 2)
    peer = eager_ms(to_fp4, arguments)
    yield Row("T", f"{work}, with the search", 1e3 * searched, "PyTorch", peer, "ms", 5)


COMPILED = [
    *itertools.product([fp8_timer], ["row", "block"], [1, 2]),
    *itertools.product([fp4_timer], FP4_BLOCKS),
]


def rows(bench):
    for part in eager, dequantize, compiled, four_bits:
        yield from part(bench)
