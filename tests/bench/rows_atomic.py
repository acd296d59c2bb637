"""Atomic jobs beside PyTorch's scatter operations, and on awkward data beside plain data.

Each job is checked on a target of zeros before it is timed.
"""

import contextlib
from typing import NamedTuple

import torch

from .harness import deterministic, gpu_seconds, torch_type
from .row import Row

UPDATES = 1 << 24
EXACT_TARGETS = {8: 20, 16: 5, 24: 2}


class Work(NamedTuple):
    elements: int
    index: object  # these two are tensors on the GPU
    values: object
    op: str = "add"

    def zeros(self):
        return self.values.new_zeros(self.elements)

    def in_torch(self, target):
        if self.op == "add":
            return target.index_add_(0, self.index, self.values)
        return target.scatter_reduce_(0, self.index, self.values, "amin")

    def in_f64(self, values):
        wide = self._replace(values=values.double())
        return wide.in_torch(wide.zeros())


def rows(bench):
    for part in (exact, relaxed, awkward):
        yield from part(bench)


def plain(power, type="f32", op="add", updates=UPDATES):
    """Uniform indices into 2^power elements, and normal values."""
    type = torch_type(type)
    values = torch.randn(updates, device="cuda", dtype=torch.float64)
    values = (values if type.is_floating_point else values.round()).to(type)
    return Work(1 << power, torch.randint(1 << power, (updates,), device="cuda"), values, op)


def check(work, result, is_exact):
    """An exact sum is one rounding from the sum in f64; any other may round at each step."""
    expected = work.in_f64(work.values)
    if work.op != "add" or not work.values.is_floating_point():
        assert torch.equal(result, expected.to(result.dtype))
        return
    magnitudes, limits = work.in_f64(work.values.abs()), torch.finfo(result.dtype)
    bound = limits.eps * (expected.abs() if is_exact else 8 * magnitudes) + 2**-40 * magnitudes
    assert ((result.double() - expected).abs() <= bound + limits.tiny).all()


def our_rate(bench, work, offset=0, host_target=False, **options):
    """G updates/s, and a note."""
    with contextlib.ExitStack() as stack:

        def placed(tensor):
            shifted = torch.cat([tensor[:offset], tensor])
            return stack.enter_context(bench.upload(shifted))[offset:]

        index, values = placed(work.index), placed(work.values)
        if host_target:
            target = bench.client.host_array(work.elements, values.dtype)
        else:
            target = placed(work.zeros())
        if options.get("fetch"):
            options["fetch"] = placed(work.values)

        def job(submitter):
            return submitter.atomic(target, work.op, index, values, **options)

        job(bench.client)
        result = torch.tensor(target, device="cuda") if host_target else bench.download(target)
        check(work, result, is_exact=not options)
        return len(work.index) / bench.ours(job, queued=8) / 1e9, bench.alone(job)


def torch_rate(work, in_order=False):
    target = work.zeros()
    with deterministic(in_order):
        seconds = gpu_seconds(lambda: work.in_torch(target), queued=8)
    return len(work.index) / seconds / 1e9


def exact(bench):
    for power, target in EXACT_TARGETS.items():
        work = plain(power)
        (ours, note), peer = our_rate(bench, work), torch_rate(work, in_order=True)
        name = f"Exact add, 2^24 f32 into 2^{power}"
        yield Row(10, name, ours, "PyTorch deterministic", peer, "G/s", target, note)


def relaxed(bench):
    """Into 2^8 elements PyTorch's f32 add is the peer of all, since its others take seconds."""
    few = "PyTorch f32 add", torch_rate(plain(8)), "G/s", 10
    for power in EXACT_TARGETS:
        for op in "add", "min":
            for type in "f32", "f16", "i16":
                work = plain(power, type, op)
                ours, note = our_rate(bench, work, relaxed=True)
                peer = few if power == 8 else ("PyTorch", torch_rate(work), "G/s", 0.95)
                yield Row(11, f"Relaxed {op}, 2^24 {type} into 2^{power}", ours, *peer, note)


def spread(work, binades):
    exponents = torch.randint_like(work.index, -binades // 2, binades // 2)
    return work._replace(values=work.values * torch.exp2(exponents.to(work.values.dtype)))


def awkward_cases():
    """A name, the work, and options for our_rate."""
    middling, large = plain(16), plain(24)
    one = large._replace(index=torch.full_like(large.index, 12_345_678))
    doubles = plain(16, "f64")
    yield "f64 into 2^16", doubles, {}
    yield "f32 over 200 binades into 2^16", spread(middling, 200), {}
    yield "f64 over 1,900 binades into 2^16", spread(doubles, 1900), {}
    yield "f64 over 1,900 binades into 2^24", spread(plain(24, "f64"), 1900), {}
    yield "f32, all on one of 2^24 elements", one, {}
    yield "f32, all on one of 2^24 elements, relaxed", one, {"relaxed": True}
    tickets = one._replace(values=torch.ones_like(one.index))
    yield "i64, all on one of 2^24 elements, with fetch", tickets, {"fetch": True}
    yield "f32 into 2^16, with fetch", middling, {"fetch": True}
    yield "f32 into 2^16, sorted", middling._replace(index=middling.index.sort().values), {}
    yield "f32 into 2^16, at odd offsets", middling, {"offset": 1}
    yield "f32 into 2^16 in host memory", middling, {"host_target": True}
    yield "f32 into 2^24 in host memory", large, {"host_target": True}
    yield "2^20 f32 into 2^28", plain(28, updates=1 << 20), {}


def awkward(bench):
    usual, _ = our_rate(bench, plain(16))
    for name, work, options in awkward_cases():
        ours, note = our_rate(bench, work, **options)
        yield Row(10, f"Add: {name}", ours, "plain f32 into 2^16", usual, "G/s", note=note)
    few = [our_rate(bench, plain(power, updates=1000))[0] for power in (28, 10)]
    huge, small = (1 / rate for rate in few)
    yield Row(10, "Add: 1,000 f32 into 2^28", huge, "into 2^10", small, "µs")
