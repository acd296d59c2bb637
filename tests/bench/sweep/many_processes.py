"""Python processes that each repeat a job and wait for it: as clients, or in PyTorch under MPS.

The times are for one job of all that they run together.
"""

import contextlib
import functools
import time

import gpujob
import torch

from ..harness import deterministic
from ..processes import mps, team, workers
from .case import Layout, leave_zeromq
from .interfaces import placed
from .peers import name_for

PROCESSES = 8
SECONDS = 0.05


class Processes(contextlib.ExitStack):
    """They start when first needed."""

    @functools.cached_property
    def _each(self):
        return self.enter_context(workers(PROCESSES, self.enter_context(mps())))

    def _all(self, function, case, *arguments):
        layout = Layout(case.work, case.size)
        return self._each(functools.partial(function, *arguments), [layout] * PROCESSES)

    def as_clients(self, case, memory):
        """With "totals" all add into one buffer. Otherwise each compares its output with ours."""
        shared = memory == "totals"
        with placed(case, memory if shared else "named") as arrays:
            if not shared:
                case.work.run(case.bench.client, arrays)
            rates = self._all(_as_client, case, case.bench.daemon.endpoint, shared)
            case.check(arrays if shared else None, PROCESSES if shared else 1)
        return 1 / sum(rates)

    def under_mps(self, case):
        """Each has an output of its own, and they are not merged."""
        return {name_for(case.work, "PyTorch under MPS"): 1 / sum(self._all(_in_torch, case))}


def _rate(job):
    """The first round is not counted."""
    job()
    for seconds in SECONDS / 5, SECONDS:
        team.barrier.wait()
        count, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            job()
            count += 1
    team.barrier.wait()
    return count / elapsed


def _as_client(endpoint, shared, layout):
    with gpujob.Client(endpoint) as client:
        leave_zeromq(client)
        named, own = client.open_named("sweep"), client.device_array(layout.extent, "u8")
        own.write(named[: layout.extent])
        arrays = layout.arrays(own)
        if shared:
            arrays.output = client.open_named("totals")
        rate = _rate(functools.partial(layout.work.run, client, arrays))
        client.fill(arrays.output, 0)
        team.barrier.wait()
        layout.work.run(client, arrays)
        if not shared:
            assert client.reduce_pairs(arrays.output, layout.arrays(named).output, "maxdiff") == 0
    return rate


def _in_torch(layout):
    tensors = layout.own_tensors()

    def job():
        layout.work.with_torch(tensors)
        torch.cuda.synchronize()

    with deterministic(layout.work.order_matters):
        return _rate(job)
