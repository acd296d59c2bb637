"""Draws time against size from the sweep's figures."""

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

WORKS = ("convert f32 to f16", "sum f32", "atomic add f32")
BLUE, ORANGE = "#0072b2", "#d55e00"

# Each line is a label, the interface and memories that it is drawn from, the column and the style.
SOLID, DASHED = {"color": BLUE, "marker": "o"}, {"color": BLUE, "linestyle": "--"}
PANELS = {
    "Data on the GPU": (
        ("gpujob, device", "Python", {"device"}, "seconds", SOLID),
        ("gpujob, named", "Python", {"named"}, "seconds", DASHED),
        ("PyTorch on the GPU", "Python", {"device"}, "peer", {"color": ORANGE}),
    ),
    "Data on the host": (
        ("gpujob, plain function", "functions", {"plain"}, "seconds", SOLID),
        ("gpujob, by the daemon", "Python", {"inline", "plain"}, "seconds", DASHED),
        ("PyTorch or NumPy, CPU", "functions", {"plain"}, "peer", {"color": ORANGE}),
    ),
}


def draw_panel(axes, figures, lines):
    for label, interface, memories, column, style in lines:
        points = [x for x in figures if x.interface == interface and x.memory in memories]
        sizes, times = ([getattr(point, name) for point in points] for name in ("bytes", column))
        axes.loglog(sizes, times, label=label, markersize=3, **style)
    for axis, unit in ((axes.xaxis, "B"), (axes.yaxis, "s")):
        axis.set_major_formatter(EngFormatter(unit))
        axis.set_minor_locator(NullLocator())
    axes.set_xticks([1, 1e3, 1e6, 1e9])
    axes.grid(color="#e8e8e8")
    axes.spines[["top", "right"]].set_visible(False)


def draw(figures, picture):
    page = Figure((9, 5.4), layout="constrained")
    grid = page.subplots(len(PANELS), len(WORKS), sharex=True, sharey="row")
    for row, (title, lines) in zip(grid, PANELS.items(), strict=True):
        for axes, work in zip(row, WORKS, strict=True):
            draw_panel(axes, [figure for figure in figures if figure.work == work], lines)
        row[0].set_ylabel(title)
        row[0].legend(frameon=False, fontsize=9, loc="upper left")
    for axes, work in zip(grid[0], WORKS, strict=True):
        axes.set_title(work, fontsize=11)
    page.supxlabel("Time of one job from Python, against the size of its operands", fontsize=10)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpujob"}):
        page.savefig(picture, metadata={"Date": None})
