"""The fastest peer for a case, measured in the same run.

The CPU's peers count with the best of their runs, since threads on the CPU often stall.
"""

from ..harness import run_times

NUMPY_UP_TO = 8 << 20  # bytes; past that, PyTorch's threads are ahead


def peer_on_gpu(case):
    """The peer's seconds and name. Like ours, its time lasts until the result is there."""

    def run():
        case.work.with_torch(case.tensors)
        case.bench.torch.cuda.synchronize()

    case.bench.torch.use_deterministic_algorithms(case.work.order_matters)
    seconds = case.seconds(run)
    case.bench.torch.use_deterministic_algorithms(False)
    case.clear_output()
    return seconds, "PyTorch GPU" + ", deterministic" * case.work.order_matters


def peer_on_cpu(case):
    arena, work = case.copy_to("plain"), case.work
    tensors = case.arrays(case.bench.torch.from_numpy(arena), case.bench.torch_type)
    repeats = case.repeats // 4 + 1
    peers = [(min(run_times(lambda: work.with_torch(tensors), repeats)), "PyTorch CPU")]
    if work.with_numpy and case.bytes <= NUMPY_UP_TO:
        arrays = case.arrays(arena)
        peers.append((min(run_times(lambda: work.with_numpy(arrays), repeats)), "NumPy"))
    return min(peers)
