"""Every kind of job, type family, interface and memory, from one element to gigabytes, each beside
the best of its peers. All figures go to sweep.csv in the build folder, and a plot to sweep.svg.

A case's name is like "sum f32, 43MB, named, Python". sweep.cases=PATTERN scores those that match.
sweep=PATTERN is quicker: it prints each as it comes, and compiles no peers.
"""

import importlib.util

from support.build import BUILD

from .row import Row
from .sweep import plan, report
from .sweep.case import Arenas, Case
from .sweep.interfaces import in_a_chain
from .sweep.measure import compile_peers, figures
from .sweep.peers import on_gpu
from .sweep.updates import Atomic


def rows(bench, pattern=None):
    if pattern:
        yield from (figure.row() for figure in recorded(bench, plan.select(pattern), {}))
    else:
        for part in (chain, clients, cases):
            yield from part(bench)


def recorded(bench, selected, compiled):
    return report.record(figures(bench, selected, compiled), BUILD / "sweep.csv")


def cases(bench, pattern=""):
    selected, compiled = plan.select(pattern), {}
    with bench.carrying_on():
        compiled = compile_peers(bench, selected)
    measured = list(recorded(bench, selected, compiled))
    yield from report.summary(measured)
    bench.tables.append(report.scoreboard(measured))
    if importlib.util.find_spec("matplotlib"):
        from .sweep.plot import draw

        draw(measured, BUILD / "sweep.svg")


def clients(bench):
    """Sixteen jobs in flight from each, so that no count of clients meets a limit."""
    few, *more = (bench.program("small_jobs", "sum", count, 16, 0.3) for count in (8, 80, 800))
    for count, found in zip((80, 800), more, strict=True):
        work = f"Sums of 4 KiB, {count} processes, 16 in flight each"
        yield Row("sweep", work, found["rate"] / 1e3, "8 processes", few["rate"] / 1e3, "k/s")


def chain(bench):
    """Each job needs the one before it, so none can share a launch."""
    work, links = Atomic("i32", "add"), 500
    with Arenas(bench.client, plan.SMALL, plan.SMALL) as arenas:
        case = Case(bench, arenas, work, plan.SMALL)
        case.repeats = 3
        ours, (theirs,) = in_a_chain(case, "device", links), on_gpu(case, links).values()
    name = f"A link in a chain of small {work}"
    yield Row("sweep", name, 1e6 * ours, "PyTorch", 1e6 * theirs, "µs")
