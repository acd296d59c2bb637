"""Times PyTorch's compiled code. A compilation takes seconds, so they run on all cores at once.

A peer is a tuple of a function and its arguments. In a worker, the function makes its data and
returns `timer(...)`. Once all have compiled, the workers take turns to time theirs.
"""

import itertools

from .harness import gpu_seconds, torch
from .processes import CORES, team, workers


class CompiledPeers:
    """The peers that were foreseen are timed along with the first that are asked for."""

    def __init__(self, foreseen):
        self._foreseen, self._seconds = foreseen, {}

    def seconds(self, peers):
        if any(peer not in self._seconds for peer in peers):
            wanted, self._foreseen = {*peers, *self._foreseen}, []
            self._time(list(wanted - self._seconds.keys()))
        return [self._seconds[peer] for peer in peers]

    def milliseconds(self, *peer):
        return 1e3 * self.seconds([peer])[0]

    def _time(self, peers):
        count = min(CORES, len(peers))
        peers.sort(key=lambda peer: str(peer[1:]))  # spreads the slow kinds over the workers
        shares = [peers[first::count] for first in range(count)]
        with workers(count, {"TORCHINDUCTOR_COMPILE_THREADS": "1"}) as each:
            for share, times in zip(shares, each(_time_in_turn, shares), strict=True):
                self._seconds.update(zip(share, times, strict=True))


def timer(function, *calls, queued=16, repeats=3):
    """Compiles `function`, to be timed on the arguments of each of `calls` in turn."""
    torch._dynamo.config.recompile_limit = 256  # each shape and type counts
    compiled = torch.compile(function, dynamic=False, fullgraph=True)
    compiled(*calls[0])
    turns = itertools.cycle(calls)
    return lambda: gpu_seconds(lambda: compiled(*next(turns)), queued, repeats)


def _time_in_turn(peers):
    timers = [function(*arguments) for function, *arguments in peers]
    torch.cuda.synchronize()
    team.barrier.wait()
    with team.turn:
        return [seconds() for seconds in timers]
