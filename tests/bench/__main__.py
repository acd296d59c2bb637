"""Prints each benchmark beside its peer: python -m tests.bench [GROUP...], or make bench.

A group is a file rows_GROUP.py whose `rows(bench)` yields Rows. GROUP.NAME runs its function NAME.
sweep=PATTERN runs the sweep's cases whose names match a regular expression.
A group lists its compiled peers in COMPILED, so that those of all groups compile at once.
"""

import importlib
import sys
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from support.build import PYTHON_PATH  # noqa: E402
from support.daemon import Daemon  # noqa: E402

sys.path.insert(0, str(PYTHON_PATH))

from .compiled import CompiledPeers  # noqa: E402
from .harness import Bench  # noqa: E402
from .row import HEADING  # noqa: E402

FIRST = ["sharing", "sweep"]  # one needs an idle GPU, and the other compiles the peers of all
LAST = ["atomic", "convert", "plain", "python"]  # these have no lettered rows
FOUND = {path.stem.removeprefix("rows_") for path in (TESTS / "bench").glob("rows_*.py")}
GROUPS = [*FIRST, *sorted(FOUND - {*FIRST, *LAST}), *LAST]


def parse(selection):
    name, *arguments = selection.split("=", 1)
    group, _, function = name.partition(".")
    return importlib.import_module(f".rows_{group}", __package__), function or "rows", arguments


def run_group(bench, selection):
    module, function, arguments = parse(selection)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(0)
    for row in getattr(module, function)(bench, *arguments):
        print(row, flush=True)


def main(selections):
    modules = [parse(selection)[0] for selection in selections]
    foreseen = [peer for module in modules for peer in getattr(module, "COMPILED", ())]
    with Daemon(backend="auto") as daemon, daemon.connect() as client:
        if client.device.backend != "cuda":
            print("The benchmarks compare gpujob with peers on a GPU, and this machine has none.")
            return 1
        bench, times = Bench(daemon, client, CompiledPeers(foreseen)), []
        print(f"{client.device.name}\n\n{HEADING}", flush=True)
        for selection in selections:
            start = time.monotonic()
            with bench.carrying_on():
                run_group(bench, selection)
            bench.release_memory()
            times.append(f"{selection} {time.monotonic() - start:.0f} s")
        for table in bench.tables:
            print(f"\n{table}")
        print(f"\nTime taken: {', '.join(times)}", flush=True)
    return int(bench.failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or GROUPS))
