"""Device arrays of the sizes that a model's tensors have: alone, many at once, and in chains."""

import itertools
import math

import numpy as np
import torch

from .row import Row
from .rows_calls import microseconds

SIZES = (30_000, 590_000, 2_400_000, 17_000_000)  # f32 elements
ARRAYS = 32
# The least ratios at each size, to a loop and to PyTorch's call on a list.
AGAINST_A_LOOP = (2, 2, None, None)
AGAINST_FOREACH = (None, 0.7, 0.9, 0.9)


def rows(bench):
    for part in (sums, casts, norms, chains, links):
        yield from part(bench)
        bench.release_memory()


def tensors_and_arrays(bench, size, count=ARRAYS):
    tensors = [torch.randn(size, device="cuda") for _ in range(count)]
    return tensors, list(map(bench.upload, tensors))


def waited(launch):
    synchronize = torch.cuda.synchronize
    return microseconds(lambda: (launch(), synchronize()))


def sums(bench):
    for size in SIZES:
        yield one_sum(bench, size)


def one_sum(bench, size):
    (tensor,), (array,) = tensors_and_arrays(bench, size, 1)
    assert bench.client.reduce(array, "sum") == math.fsum(tensor.tolist())
    ours = microseconds(lambda: bench.client.reduce(array, "sum"))
    theirs = microseconds(lambda: tensor.sum().item())
    return Row("H", f"One sum of {size:,} f32, waited for", ours, "PyTorch", theirs, "µs", 1.1)


def beside_both(number, work, size, ours, loop, foreach):
    work, place = f"{ARRAYS} {work} of {size:,} f32", SIZES.index(size)
    yield Row(number, work, ours, "a PyTorch loop", loop, "µs", AGAINST_A_LOOP[place])
    yield Row(number, work, ours, "_foreach", foreach, "µs", AGAINST_FOREACH[place])


def casts(bench):
    for size in SIZES:
        yield from casts_of_size(bench, size)


def casts_of_size(bench, size):
    tensors, arrays = tensors_and_arrays(bench, size)
    narrow = [torch.empty_like(tensor, dtype=torch.bfloat16) for tensor in tensors]
    outputs = [bench.client.device_array(size, "bf16") for _ in arrays]
    pairs = list(zip(narrow, tensors, strict=True))
    ours = microseconds(lambda: bench.client.convert_each(arrays, out=outputs))
    loop = waited(lambda: [to.copy_(source) for to, source in pairs])
    foreach = waited(lambda: torch._foreach_copy_(narrow, tensors))
    assert all(torch.equal(bench.download(outputs[at]), narrow[at]) for at in (0, -1))
    return beside_both("I", "casts to bf16", size, ours, loop, foreach)


def norms(bench):
    for size in SIZES:
        yield from norms_of_size(bench, size)


def norms_of_size(bench, size):
    tensors, arrays = tensors_and_arrays(bench, size)
    expected = [tensor.double().norm().item() for tensor in tensors]
    assert np.allclose(bench.client.reduce_each(arrays, "norm"), expected, rtol=1e-12, atol=0)
    ours = microseconds(lambda: bench.client.reduce_each(arrays, "norm"))
    loop = waited(lambda: [torch.linalg.vector_norm(tensor) for tensor in tensors])
    foreach = waited(lambda: torch._foreach_norm(tensors))
    return beside_both("J", "norms", size, ours, loop, foreach)


def chain_times(bench, size, length):
    """Each link copies the last one's output."""
    tensors, arrays = tensors_and_arrays(bench, size, 1)
    tensors += [torch.empty_like(tensors[0]) for _ in range(length)]
    arrays += [bench.client.device_array(size, "f32") for _ in range(length)]
    our_links, their_links = (list(itertools.pairwise(each)) for each in (arrays, tensors))

    def chain():
        with bench.client.batch() as batch:
            for source, to in our_links:
                batch.convert(source, out=to)

    ours = microseconds(chain)
    theirs = waited(lambda: [to.copy_(source) for source, to in their_links])
    assert torch.equal(bench.download(arrays[-1]), tensors[-1])
    return ours, theirs


def chains(bench):
    for size in SIZES:
        ours, theirs = chain_times(bench, size, ARRAYS)
        work = f"{ARRAYS} copies of {size:,} f32, each of the last one's output"
        yield Row("K", work, ours, "PyTorch", theirs, "µs", 0.7)


def links(bench):
    length = 200
    ours, theirs = (each / length for each in chain_times(bench, 1024, length))
    yield Row("L", "A link in a chain of copies of 4 KiB", ours, "PyTorch", theirs, "µs", 2)
