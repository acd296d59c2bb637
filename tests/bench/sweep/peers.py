"""What a user could run instead of a case. Each function maps its peers' names to their seconds.

The CPU's peers count with the best of their runs, since threads on the CPU often stall.
"""

import functools
import math
import os
import sys
import time

import torch

from ..compiled import timer
from ..harness import deterministic, gpu_seconds, run_times, wake_threads, whole_command_seconds
from .case import Layout
from .interfaces import LINKS, saved

NUMPY_UP_TO = 8 << 20  # bytes; past that, PyTorch's threads are ahead
CPU_PATIENCE = 0.1  # seconds, after which a peer is not repeated again


def name_for(work, peer):
    return peer + ", deterministic" * work.order_matters


def on_gpu(case, links=1):
    """Like ours, its time lasts until the result is there."""
    launch = functools.partial(case.work.with_torch, case.tensors)
    with deterministic(case.work.order_matters):
        seconds = gpu_seconds(launch, links, case.repeats)
    case.clear_results()
    return {name_for(case.work, "PyTorch GPU"): seconds}


def chain_on_gpu(case):
    return on_gpu(case, LINKS)


def compiled(work, size):
    layout = Layout(work, size)
    return timer(work.formula, (layout.own_tensors(),), queued=1, repeats=layout.repeats)


def _best(action, repeats):
    end, times = time.perf_counter() + CPU_PATIENCE, run_times(action, 1)
    more = min(repeats - 1, int((end - time.perf_counter()) / times[0]))
    return min(times + run_times(action, more) if more > 0 else times)


def on_cpu(case):
    arena, work, repeats = case.copy_to("plain"), case.work, case.repeats // 4 + 1
    tensors = case.arrays(torch.from_numpy(arena))
    wake_threads()
    peers = {"PyTorch CPU": _best(lambda: work.with_torch(tensors), repeats)}
    if work.with_numpy and case.bytes <= NUMPY_UP_TO:
        arrays = case.arrays(arena)
        peers["NumPy"] = _best(lambda: work.with_numpy(arrays), repeats)
    return peers


def as_a_script(case):
    """From files to a file, with the start of Python. PyTorch's import alone takes longer."""
    with saved(case) as paths:
        output = paths.pop("output")
        lines = [
            "import numpy as np",
            f"count = {math.prod(case.tensors.output.shape)}",
            *(f"{role} = np.load('{path}', 'r')" for role, path in paths.items()),
            case.work.script(),
            f"np.save('{output}', output)",
        ]
        command = [sys.executable, "-c", "\n".join(lines)]
        seconds = whole_command_seconds(command, os.environ, 1, lambda: output.unlink(True))
    return {"a NumPy script": seconds}
