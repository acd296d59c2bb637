"""Reports on an earlier sweep, with no GPU: python -m tests.bench.sweep FIGURES [PICTURE].

FIGURES is a sweep.csv, or a log that holds one.
"""

import sys

from ..row import HEADING
from .report import read, scoreboard, summary

if __name__ == "__main__":
    figures = read(sys.argv[1])
    if not figures:
        sys.exit(f"{sys.argv[1]} holds no sweep.csv")
    print(HEADING, *summary(figures), "", scoreboard(figures), sep="\n")
    if sys.argv[2:]:
        from .plot import draw

        draw(figures, sys.argv[2])
