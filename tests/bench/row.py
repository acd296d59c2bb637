"""One line of the table that the benchmarks print."""

from dataclasses import dataclass

HEADING = (
    "| Row | Work | gpujob | Peer | Ratio | Target | Note |\n"
    "| --- | --- | --- | --- | --- | --- | --- |"
)
TIME_UNITS = ("s", "ms", "µs")


@dataclass
class Row:
    """`target` is the least ratio: ours over the peer's for a rate, the reverse for a time."""

    number: int | str
    work: str
    ours: float
    peer_name: str
    peer: float
    unit: str
    target: float | None = None
    note: str = ""

    def __str__(self):
        ratio = self.peer / self.ours if self.unit in TIME_UNITS else self.ours / self.peer
        verdict = "" if self.target is None else f"{self.target:.3g}x"
        if self.target is not None and ratio < self.target:
            verdict += " SHORT"
        ours, peer = (f"{figure:.4g} {self.unit}" for figure in (self.ours, self.peer))
        cells = self.number, self.work, ours, f"{self.peer_name}: {peer}", f"{ratio:.3g}x", verdict
        return f"| {' | '.join(map(str, cells))} | {self.note} |"
