"""Which cases the sweep has: each is a work, a size, a memory and an interface.

Types hardly bear on what an interface costs, so only the main works take every size and interface.
"""

import re

from .scaling import FORMATS, Blocks, Scale
from .updates import AddRows, Atomic, CountInBins, WeighInBins
from .works import Convert, ConvertEach, Fill, Norms, Pairs, Reduce

# Bytes in all of a job's operands; each is ten times the last.
SIZES = (1, *(4_313_399_717 // 10**power for power in range(7, -1, -1)))
SIZE_NAMES = "1B", "431B", "4kB", "43kB", "431kB", "4MB", "43MB", "431MB", "4GB"
SMALL, MEDIUM, LARGE, HUGE = SIZES[2], SIZES[4], SIZES[6], SIZES[7]
ON_DEVICE = "device", "named", "totals"  # the last is a named buffer that is declared as floats

MAIN_WORKS = (Convert("f32", "f16"), Fill("f32"), Reduce("f32", "sum"), Atomic("f32", "add"))
# With the main works, these are row N's for good, so that it compares from release to release.
ROW_N_WORKS = (
    *MAIN_WORKS,
    Scale("bf16"),
    Scale("f32"),
    Convert("f64", "f32"),
    Convert("bf16", "e4m3fn"),
    Convert("e5m2", "f32"),
    Convert("i64", "i16"),
    Convert("i8", "bf16"),
    Fill("bf16"),
    Fill("e4m3fn"),
    Fill("i64"),
    Reduce("f64", "var"),
    Reduce("f32", "sum", axis=0),
    Reduce("bf16", "max", "bf16", axis=1),
    Reduce("f16", "sum"),
    Reduce("e4m3fn", "sum"),
    Reduce("i16", "argmax", "i64"),
    Atomic("f64", "add"),
    Atomic("bf16", "add"),
    Atomic("e5m2", "max"),
    Atomic("i32", "add"),
)
LISTS = (ConvertEach("f32", "bf16"), Norms("f32", each=True), Norms("bf16", each=False))
WORKS = (
    *ROW_N_WORKS,
    Pairs("f32", "dot"),
    Pairs("bf16", "dist"),
    Pairs("f64", "sqdist"),
    Pairs("f32", "maxdiff"),
    Reduce("f32", "var", axis=0),
    Reduce("f32", "var", axis=1),
    AddRows("f32"),
    AddRows("bf16"),
    CountInBins("f32"),
    WeighInBins("f64"),
    *(Blocks("bf16", format) for format in FORMATS),
    *LISTS,
)
CHAINED = (*MAIN_WORKS, Atomic("i32", "add"))
NEVER_OVERFLOW = Convert("e5m2", "f32"), Convert("i8", "bf16")
# PyTorch's eager kernels for these are far below memory speed at odd offsets. So is its fill of
# e4m3fn, which Triton 3.6 cannot compile.
SLOW_WHEN_EAGER = (
    *NEVER_OVERFLOW,
    Convert("bf16", "e4m3fn"),
    Fill("f32"),
    Fill("bf16"),
)


def routes(work, size):
    """The interfaces and memories that a work goes through at a size."""
    main, usual = work in MAIN_WORKS, size in (SMALL, MEDIUM, LARGE)
    if work in LISTS:
        return [("list", memory) for memory in ("device", "named") if MEDIUM <= size <= HUGE]
    on_host = usual or (main and size <= HUGE)
    wanted = {
        ("Python", "device"): main or usual or size == HUGE,
        ("Python", "named"): main or usual,
        ("Python", "totals"): work.order_matters and usual,
        ("Python", "host"): on_host,
        ("Python", "plain"): on_host,
        ("functions", "plain"): on_host,
        ("chain", "device"): work in CHAINED and usual,
        ("processes", "device"): main and usual,
        ("processes", "totals"): main and usual and work.order_matters,
    }
    for memory in "device", "named", "host", "plain":
        wanted["C", memory] = main and size in (SMALL, LARGE)
    for memory in "named", "file":
        wanted["gpujobctl", memory] = main and size in (SMALL, LARGE, HUGE)
    return [route for route in wanted if wanted[route]]


def stage(interface, memory):
    """The sweep goes through the works once for each stage. PyTorch's threads spin for a while
    after their work, and would slow the daemon's, so they get a stage to themselves."""
    if interface == "processes":
        return 3
    if interface == "functions":
        return 1
    return 0 if memory in ON_DEVICE and interface != "gpujobctl" else 2


def select(pattern):
    """The work, size and routes of the cases whose names match, in the order to run them."""
    stages = [{} for _ in range(4)]
    for work in WORKS:
        for size, name in zip(SIZES, SIZE_NAMES, strict=True):
            for interface, memory in routes(work, size):
                if re.search(pattern, f"{work}, {name}, {memory}, {interface}"):
                    cases = stages[stage(interface, memory)]
                    cases.setdefault((work, size), []).append((interface, memory))
    assert any(stages), f"no case matches {pattern!r}"
    return [(*case, found) for cases in stages for case, found in cases.items()]


def worth_compiling(work, size):
    """Compiled code costs more to call. It wins where eager code takes several passes."""
    if isinstance(work, Scale | Blocks):
        return True
    if work == Reduce("e4m3fn", "sum") or (isinstance(work, Pairs) and work.op != "dot"):
        return size >= LARGE
    return work in SLOW_WHEN_EAGER and size == HUGE


def row_n_floor(work, interface, memory):
    """The least ratio to eager PyTorch for a case of row N, and 0 for any other."""
    if work not in ROW_N_WORKS or interface not in ("Python", "C"):
        return 0.0
    if memory == "named" and isinstance(work, Convert) and work not in NEVER_OVERFLOW:
        return 0.5  # it reads its input twice, so that a failure changes nothing
    return 0.7 if memory in ("device", "named") else 0.0
