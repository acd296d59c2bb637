"""Prints each benchmark beside its peer: python -m tests.bench [GROUP...], or make bench.

A group is a file rows_GROUP.py whose `rows(bench)` yields Rows. GROUP.NAME runs its function NAME.
sweep=PATTERN runs the sweep's cases whose names match a regular expression.
"""

import importlib
import sys
import traceback
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from support.build import PYTHON_PATH  # noqa: E402
from support.daemon import Daemon  # noqa: E402

sys.path.insert(0, str(PYTHON_PATH))

from .harness import HEADING, Bench  # noqa: E402

GROUPS = sorted(path.stem.removeprefix("rows_") for path in (TESTS / "bench").glob("rows_*.py"))
GROUPS.sort(key=lambda group: group != "sharing")  # its first row needs an idle GPU


def run_group(bench, selection):
    name, *arguments = selection.split("=", 1)
    group, _, function = name.partition(".")
    module = importlib.import_module(f".rows_{group}", __package__)
    for row in getattr(module, function or "rows")(bench, *arguments):
        print(row, flush=True)


def main(selections):
    failed = False
    with Daemon(backend="auto") as daemon, daemon.connect() as client:
        if client.device.backend != "cuda":
            print("The benchmarks compare gpujob with peers on a GPU, and this machine has none.")
            return 1
        bench = Bench(daemon, client)
        print(f"{client.device.name}\n\n{HEADING}", flush=True)
        for selection in selections:
            try:
                run_group(bench, selection)
            except Exception:
                traceback.print_exc()
                failed = True
            bench.release_memory()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or GROUPS))
