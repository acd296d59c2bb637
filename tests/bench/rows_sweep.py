"""Every kind of job, type family, interface and memory, from one element to gigabytes, ranked by
the ratio to its peer. All figures go to sweep.csv in the build folder, and a plot to sweep.svg.

Types hardly bear on what an interface costs, so only the main works take every size and interface.
A case's name, for a pattern to match, is like "sum f32, 43MB, named, Python".
"""

import csv
import importlib.util
import re
import statistics
from dataclasses import astuple, dataclass, fields

from support.build import BUILD

from .harness import Row
from .sweep.case import Arenas, Case
from .sweep.interfaces import INTERFACES
from .sweep.peers import peer_on_cpu, peer_on_gpu
from .sweep.works import MAIN_WORKS, OTHER_WORKS, Atomic

# Bytes in all of a job's operands; each is ten times the last.
SIZES = (1, *(4_313_399_717 // 10**power for power in range(7, -1, -1)))
SIZE_NAMES = "1B", "431B", "4kB", "43kB", "431kB", "4MB", "43MB", "431MB", "4GB"
SMALL, MEDIUM, LARGE, LARGEST_ON_HOST = SIZES[2], SIZES[4], SIZES[6], SIZES[7]
INLINE_BYTES = 32 << 10
ON_DEVICE = ("device", "named")
MEMORIES = (*ON_DEVICE, "host", "plain")
RANKED = 25


@dataclass
class Figure:
    work: str
    interface: str
    memory: str
    bytes: int
    seconds: float
    peer: float
    peer_name: str

    @property
    def ratio(self):
        return self.peer / self.seconds

    def row(self):
        work = f"{self.work}, {self.bytes:,} bytes, {self.memory}, {self.interface}"
        return Row("sweep", work, 1e6 * self.seconds, self.peer_name, 1e6 * self.peer, "µs")


def routes(work, size):
    """The interfaces and memories that a case goes through."""
    if work not in MAIN_WORKS:
        memories = {SMALL: MEMORIES, MEDIUM: MEMORIES, LARGE: MEMORIES, SIZES[7]: ["device"]}
        return [("Python", memory) for memory in memories.get(size, ())]
    found = [("Python", memory) for memory in (MEMORIES if size <= LARGEST_ON_HOST else ON_DEVICE)]
    if size in (SMALL, LARGE):
        found += [("C", memory) for memory in MEMORIES]
    if size in (SMALL, LARGE, LARGEST_ON_HOST):
        found += [("gpujobctl", "named"), ("gpujobctl", "file")]
    return found


def measure(case, routes):
    """The peers come last, since their threads spin for a while afterwards."""
    times = [INTERFACES[interface](case, memory) for interface, memory in routes]
    on_gpu = peer_on_gpu(case)
    on_cpu = any(memory not in ON_DEVICE for _, memory in routes) and peer_on_cpu(case)
    for (interface, memory), seconds in zip(routes, times, strict=True):
        peer = on_gpu if memory in ON_DEVICE else on_cpu
        place = "inline" if memory == "plain" and case.bytes <= INLINE_BYTES else memory
        yield Figure(str(case.work), interface, place, case.bytes, seconds, *peer)


def record(figures):
    """Writes each figure as it comes, so that a run which is cut short keeps them."""
    with open(BUILD / "sweep.csv", "w", buffering=1, newline="") as file:
        table = csv.writer(file)
        table.writerow(field.name for field in fields(Figure))
        for figure in figures:
            table.writerow(f"{x:.4g}" if isinstance(x, float) else x for x in astuple(figure))
            yield figure


def every_case(bench, pattern):
    plan = [
        (work, size, found)
        for work in (*MAIN_WORKS, *OTHER_WORKS)
        for size, name in zip(SIZES, SIZE_NAMES, strict=True)
        if (
            found := [
                (interface, memory)
                for interface, memory in routes(work, size)
                if re.search(pattern, f"{work}, {name}, {memory}, {interface}")
            ]
        )
    ]
    assert plan, f"no case matches {pattern!r}"
    on_host = [size for _, size, found in plan if any(each[1] not in ON_DEVICE for each in found)]
    with Arenas(bench, max(size for _, size, _ in plan), max(on_host, default=0)) as arenas:
        for work, size, found in plan:
            yield from measure(Case(bench, arenas, work, size), found)


def score(number, work, figures, target=None):
    ratios = [figure.ratio for figure in figures]
    ours, peer = (
        1e6 * statistics.geometric_mean(getattr(figure, name) for figure in figures)
        for name in ("seconds", "peer")
    )
    note = (
        f"ahead in {sum(ratio > 1 for ratio in ratios)} of {len(ratios)}; worst {min(ratios):.2g}x"
    )
    return Row(number, f"{work}: the geometric mean", ours, "the peers", peer, "µs", target, note)


def stays_on_device(interface, memory):
    return interface != "gpujobctl" and memory in ON_DEVICE


def scoreboard(figures):
    groups = {}
    for figure in figures:
        groups.setdefault(f"{figure.interface}, {figure.memory}", []).append(figure)
    yield from (score("sweep", name, groups[name]) for name in sorted(groups))
    local = [figure for figure in figures if stays_on_device(figure.interface, figure.memory)]
    yield score("N", "Device and named memory, from C and Python", local, 1.3)
    yield growth(figures)
    yield from (each.row() for each in sorted(figures, key=lambda each: each.ratio)[:RANKED])


def growth(figures):
    """The worst step from one size to the next, where the work grows tenfold."""
    latest, steps = {}, []
    for figure in figures:
        key = figure.work, figure.interface, figure.memory
        before, latest[key] = latest.get(key), figure
        if before and 9 < figure.bytes / before.bytes < 11:
            steps.append((before, figure))
    before, after = max(steps, key=lambda step: step[1].seconds / step[0].seconds)
    work = f"The worst of {len(steps)} tenfold steps in size: {after.row().work}"
    return Row("sweep", work, 1e6 * after.seconds, "a tenth", 1e6 * before.seconds, "µs", 0.1)


def cases(bench):
    yield from scoreboard(list(record(every_case(bench, ""))))
    if importlib.util.find_spec("matplotlib"):
        from .sweep.plot import draw

        draw(BUILD / "sweep.csv", BUILD / "sweep.svg")


def clients(bench):
    """Sixteen jobs in flight from each, so that no count of clients meets a limit."""
    few, *more = (bench.program("small_jobs", "sum", count, 16, 0.3) for count in (8, 80, 800))
    for count, figures in zip((80, 800), more, strict=True):
        work = f"Sums of 4 KiB, {count} processes, 16 in flight each"
        yield Row("sweep", work, figures["rate"] / 1e3, "8 processes", few["rate"] / 1e3, "k/s")


def chain(bench):
    """Each job needs the one before it, so none can share a launch."""
    work, links = Atomic("i32", "add"), 500
    with Arenas(bench, SMALL, SMALL) as arenas:
        case = Case(bench, arenas, work, SMALL)
        arrays = case.arrays(case.copy_to("device"))
        ours = bench.ours(lambda batch: work.run(batch, arrays), links)
        theirs = bench.theirs(lambda: work.with_torch(case.tensors), links)
        case.expected = case.tensors.output.clone()
        case.check(arrays.output)
    yield Row(
        "sweep", f"A link in a chain of small {work}", 1e6 * ours, "PyTorch", 1e6 * theirs, "µs"
    )


def rows(bench, pattern=None):
    if pattern:
        yield from (figure.row() for figure in record(every_case(bench, pattern)))
        return
    for part in (cases, chain, clients):
        yield from part(bench)
