"""Other processes for a benchmark: a server for MPS, and workers that run PyTorch."""

import contextlib
import multiprocessing
import os
import subprocess
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

CORES = len(os.sched_getaffinity(0))
PATIENCE = 300  # seconds that a worker waits for the others

# A process that has used CUDA cannot fork, so a server imports PyTorch once for all workers.
WITH_TORCH = multiprocessing.get_context("forkserver")
WITH_TORCH.set_forkserver_preload(["torch"])

team = SimpleNamespace()  # in a worker: the `barrier` of all, and a lock to take a `turn`


@contextlib.contextmanager
def mps():
    """The environment of a private MPS server."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        control = {"env": {**os.environ, **settings}, "check": True, "text": True}
        subprocess.run(["nvidia-cuda-mps-control", "-d"], **control)
        try:
            yield settings
        finally:
            subprocess.run(["nvidia-cuda-mps-control"], input="quit\n", **control)


@contextlib.contextmanager
def workers(count, environment):
    """Gives `each(function, arguments)`, which has every worker call `function` on one argument."""
    common = WITH_TORCH.Barrier(count, timeout=PATIENCE), WITH_TORCH.Lock(), environment
    with ProcessPoolExecutor(count, WITH_TORCH, _join, common) as pool:

        def each(function, arguments):
            return list(pool.map(_call, [function] * count, arguments))

        yield each


def _join(barrier, turn, environment):
    team.barrier, team.turn = barrier, turn
    os.environ.update(environment)


def _call(function, argument):
    team.barrier.wait()  # so that no worker takes two calls
    try:
        result = function(argument)
    except Exception:
        traceback.print_exc()  # the caller may see another worker's broken barrier first
        team.barrier.abort()
        raise
    team.barrier.wait()
    return result
