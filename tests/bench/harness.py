"""What the benchmarks share: one way to time, and data for both sides."""

import contextlib
import ctypes
import functools
import gc
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
import traceback

import gpujob
from support.build import BUILD

WARM_UP_SECONDS = 0.005  # as in single_jobs.c


class _Torch:
    """PyTorch, imported at its first use: that takes seconds, and the rows in C do without it."""

    def __getattr__(self, name):
        setattr(self, name, getattr(importlib.import_module("torch"), name))
        return getattr(self, name)


torch = _Torch()


def run_times(action, repeats, before=None):
    """The times of `action()`, after runs to warm up, at least one. `before()` is not counted."""

    def seconds():
        if before:
            before()
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    warm = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < warm:
        seconds()
    return [seconds() for _ in range(repeats)]


def median_seconds(action, repeats=5, before=None):
    return statistics.median(run_times(action, repeats, before))


def whole_command_seconds(command, environment, repeats, before=None):
    """Started as a shell would start it: subprocess.run polls, which adds a millisecond."""
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]

    def run():
        process = os.posix_spawn(command[0], command, environment, file_actions=quiet)
        assert os.waitpid(process, 0)[1] == 0

    return median_seconds(run, repeats, before)


def cpu_seconds(action):
    """For work on all cores, once the other side's OpenMP threads have stopped spinning."""
    time.sleep(0.05)
    return median_seconds(action, 21)


def wake_threads():
    """Threads that wake after a long sleep may share a core, where each parallel call takes a whole
    time slice. This keeps PyTorch's busy until the scheduler has spread them."""
    values, end = torch.empty(1 << 20), time.perf_counter() + 2
    while max(run_times(values.zero_, 5)) > 1e-3 and time.perf_counter() < end:
        pass


def torch_type(type):
    return getattr(torch, gpujob.dtype(type).name)


def gpu_seconds(launch, queued=16, repeats=3):
    """Seconds for each of `queued` calls of `launch()`, which queues work on the default stream."""

    def run():
        for _ in range(queued):
            launch()
        torch.cuda.synchronize()

    return median_seconds(run, repeats) / queued


@contextlib.contextmanager
def deterministic(wanted=True):
    """torch.use_deterministic_algorithms would also import the compiler, which takes seconds."""
    torch._C._set_deterministic_algorithms(wanted)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)


class Bench:
    """A daemon on the GPU with a client, and PyTorch in this process."""

    def __init__(self, daemon, client, compiled):
        self.daemon, self.client, self.compiled = daemon, client, compiled
        self.tables = []  # to print after the rows
        self.failed = False

    @contextlib.contextmanager
    def carrying_on(self):
        """A failure is printed and fails the run, but does not cost the other figures."""
        try:
            yield
        except Exception:
            traceback.print_exc()
            self.failed = True

    def ours(self, job, queued=16, repeats=3):
        """Seconds for each of `queued` jobs in a row. `job(submitter)` starts one.

        Give the jobs one output in a buffer, so that they run one after another, as the peer's do
        on its stream, and cannot share their reads in the cache.
        """

        def run():
            with self.client.batch() as batch:
                for _ in range(queued):
                    job(batch)

        return median_seconds(run, repeats) / queued

    def alone(self, job):
        """A note with the time of one job by itself, the round trip included."""
        return f"alone: {1e3 * median_seconds(lambda: job(self.client)):.3g} ms"

    def peer(self, name, *arguments):
        """Launches a function of peers.cu, on tensors and counts."""
        words = (each if isinstance(each, int) else each.data_ptr() for each in arguments)
        error = getattr(self._peers, name)(*map(ctypes.c_size_t, words))
        assert error == 0, f"{name}: CUDA error {error}"

    @functools.cached_property
    def _peers(self):
        return ctypes.CDLL(str(BUILD / "bench" / "peers.so"))

    @contextlib.contextmanager
    def named(self, name, shape, type):
        with self.client.create_named(name, shape, type) as array:
            try:
                yield array
            finally:
                self.client.remove_named(name)

    def _shared_bytes(self, count):
        shared = self.client.create_named("bench", count, "u8")
        self.client.remove_named("bench")
        return shared

    def upload(self, tensor):
        """A private device array with the bits of a CUDA tensor."""
        source = tensor.contiguous().view(-1).view(torch.uint8)
        array = self.client.device_array(tuple(tensor.shape), str(tensor.dtype))
        with self._shared_bytes(array.nbytes) as shared:
            torch.from_dlpack(shared).copy_(source)
            torch.cuda.synchronize()
            array.reshape(-1).view("u8").write(shared)
        return array

    def download(self, array):
        """A CUDA tensor with the bits of a device array."""
        with self._shared_bytes(array.nbytes) as shared:
            shared.write(array.reshape(-1).view("u8"))
            copy = torch.from_dlpack(shared).clone()
            torch.cuda.synchronize()
        return copy.view(torch_type(array.dtype)).view(array.shape)

    def program(self, name, *arguments, environment=None):
        """Runs a benchmark program, which checks its own results, and returns its figures."""
        command = [BUILD / "bench" / name, *map(str, arguments)]
        environment = {**self.daemon.environment, **(environment or {})}
        return json.loads(subprocess.check_output(command, env=environment))

    def release_memory(self):
        gc.collect()
        if "torch" in sys.modules:
            torch.cuda.empty_cache()
