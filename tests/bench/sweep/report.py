"""The sweep's figures: their file, the scoreboard, and the rows that sum them up."""

import csv
import itertools
import statistics
from dataclasses import astuple, dataclass, fields

from ..row import Row

ROW_N_CASES = 228
RANKED = 25
GPU, CPU = "PyTorch on the GPU", "NumPy or PyTorch on the CPU"
# The scoreboard's rows. For each interface: its name, and its peer on the GPU or on the host.
INTERFACES = {
    "Python": ("A Python `Client`", None),
    "C": ("C", None),
    "list": ("Python, 32 arrays in one call", "`torch._foreach`"),
    "chain": ("Python, a chain of 16 jobs", None),
    "processes": ("8 Python processes", "PyTorch under MPS"),
    "functions": ("Python's plain functions", None),
    "gpujobctl": ("`gpujobctl`", "A whole NumPy script"),
}
MEMORIES = {
    "device": ("Device", GPU),
    "named": ("Named", GPU),
    "totals": ("Named, with exact totals", GPU),
    "host": ("Host buffers", CPU),
    "plain": ("Plain", CPU),
    "inline": ("Plain, up to 32 KiB", CPU),
    "file": ("Files", CPU),
}


@dataclass
class Figure:
    work: str
    interface: str
    memory: str
    bytes: int
    seconds: float
    peer: float  # the best one's seconds
    peer_name: str
    eager: float  # row N's peer, and its least ratio to that; both are 0 for other cases
    floor: float

    @property
    def ratio(self):
        return self.peer / self.seconds

    @property
    def name(self):
        return f"{self.work}, {self.bytes:,} bytes, {self.memory}, {self.interface}"

    def row(self):
        return Row("sweep", self.name, 1e6 * self.seconds, self.peer_name, 1e6 * self.peer, "µs")


COLUMNS = [field.name for field in fields(Figure)]


def record(figures, path):
    """Writes each figure as it comes, so that a run which is cut short keeps them."""
    with open(path, "w", buffering=1, newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(COLUMNS)
        for figure in figures:
            table.writerow(f"{x:.4g}" if isinstance(x, float) else x for x in astuple(figure))
            yield figure


def read(path):
    """From a file that `record` wrote, or a log that holds one among other lines."""
    with open(path) as file:
        lines = itertools.dropwhile(lambda line: line.strip() != ",".join(COLUMNS), file)
        table = itertools.takewhile(lambda cells: len(cells) == len(COLUMNS), csv.reader(lines))
        return [
            Figure(*(field.type(cell) for field, cell in zip(fields(Figure), cells, strict=True)))
            for cells in itertools.islice(table, 1, None)
        ]


def scoreboard(figures):
    """A table for docs/performance.md."""
    lines = [("From", "Memory", "Peer", "Ratio", "Cases won", "Worst case"), ("---",) * 6]
    for interface, memory in itertools.product(INTERFACES, MEMORIES):
        group = [each for each in figures if (each.interface, each.memory) == (interface, memory)]
        if not group:
            continue
        (source, peer), (place, usual_peer) = INTERFACES[interface], MEMORIES[memory]
        ratios, worst = [each.ratio for each in group], min(group, key=lambda each: each.ratio)
        mean = f"{statistics.geometric_mean(ratios):.3g}x"
        won = f"{sum(ratio > 1 for ratio in ratios)} of {len(ratios)}"
        worst = f"{worst.ratio:.2f}x: {worst.work}, {round_size(worst.bytes)}"
        lines.append((source, place, peer or usual_peer, mean, won, worst))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def round_size(count):
    power = (len(str(count)) - 1) // 3
    return f"{count / 1000**power:.0f} {('B', 'kB', 'MB', 'GB')[power]}"


def row_n(figures):
    """The mean, and each case that is below its floor."""
    cases = sorted((each for each in figures if each.floor), key=lambda x: x.eager / x.seconds)
    if not cases:
        return
    ours = 1e6 * statistics.geometric_mean(each.seconds for each in cases)
    peer = 1e6 * statistics.geometric_mean(each.eager for each in cases)
    below = [each for each in cases if each.eager / each.seconds < each.floor]
    ahead = sum(each.eager > each.seconds for each in cases)
    work = f"{len(cases)} of the {ROW_N_CASES} cases in device and named memory: the geometric mean"
    note = f"ahead in {ahead}; {len(below)} below their floor"
    yield Row("N", work, ours, "PyTorch", peer, "µs", 1.3, note)
    for each in below:
        yield Row("N", each.name, 1e6 * each.seconds, "PyTorch", 1e6 * each.eager, "µs", each.floor)


def growth(figures):
    """The worst step from one size to the next, where the work grows tenfold."""
    latest, steps = {}, []
    for figure in figures:
        key = figure.work, figure.interface, figure.memory
        before, latest[key] = latest.get(key), figure
        if before and 9 < figure.bytes / before.bytes < 11:
            steps.append((before, figure))
    if steps:
        before, after = max(steps, key=lambda step: step[1].seconds / step[0].seconds)
        work = f"The worst of {len(steps)} tenfold steps in size: {after.name}"
        yield Row("sweep", work, 1e6 * after.seconds, "a tenth", 1e6 * before.seconds, "µs", 0.1)


def summary(figures):
    yield from row_n(figures)
    yield from growth(figures)
    yield from (each.row() for each in sorted(figures, key=lambda each: each.ratio)[:RANKED])
