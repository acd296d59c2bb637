"""What pandas, numpy.savetxt and gpujobctl write, over a seeded spread of tables and options.

Each file is read rightly, or refused with advice that leads to the right values.
TEXT_CASES=N tries more of them.
"""

import csv
import os
import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

CASES = int(os.environ.get("TEXT_CASES", 150))
ADVICE = r"(--[a-z-]+)(?: ([\d,.-]+|space|none)(?= |$))?"


def make_table(draw):
    """Small whole numbers and round fractions look the most like something else."""
    rows, columns = draw.choice([1, 2, 3, 12]), draw.choice([1, 1, 2, 2, 3, 5])
    value = draw.choice(
        [
            lambda: draw.randrange(3),
            lambda: draw.randrange(-20, 1000),
            lambda: draw.randrange(1990, 2030),
            lambda: float(draw.randrange(4)),
            lambda: draw.randrange(8, 4000) / 8,
            lambda: draw.gauss(0, 1) * 10.0 ** draw.randrange(-8, 20),
        ]
    )
    table = np.array([[value() for _ in range(columns)] for _ in range(rows)])
    if table.dtype == float and draw.random() < 0.5:
        for _ in range(draw.randrange(1, 3)):
            row, column, whole = draw.randrange(rows), draw.randrange(columns), slice(None)
            where = draw.choice([(row, column), (row, column), (row, whole), (whole, column)])
            table[where] = draw.choice([np.nan, np.nan, np.nan, np.inf])
    return table


def as_written(table, number_format):
    return np.vectorize(lambda value: float(number_format % value))(table)


class Reader:
    """Follows advice as a user would, who knows which of the message's conditions are true."""

    def __init__(self, run):
        self.run = run

    def check(self, name, expected, options, truths=None):
        """Without `truths`, no refusal is allowed."""
        story = [Path(name).read_text()]
        for _ in range(4):
            words = " ".join(f"{key} '{text}'" if text else key for key, text in options.items())
            done = self.run(f"submit convert --to f64 {words} {name} -o out.npy", status=None)
            story += [words, done.stderr]
            if done.returncode == 0:
                break
            pattern = rf"((?:{ADVICE} ?)+) (?:{'|'.join(truths or ['none fits'])})"
            advice = re.search(pattern, done.stderr)
            advice = advice or (truths and re.search(r"have names with (.*)", done.stderr))
            assert advice, "\n".join(story)
            options = options | dict(re.findall(ADVICE, advice[1]))
        assert done.returncode == 0, "\n".join(story)
        expected = expected.ravel() if min(expected.shape) <= 1 else expected
        np.testing.assert_array_equal(
            np.load("out.npy"), expected.astype(float), "\n".join(story), strict=True
        )


def conditions(separator, width, header=False, index=False, decimal="."):
    return [
        "for a header" if header else "for a row",
        "if it does" if index else "if not",
        "if values are missing",
        "if they start" if decimal == "," else "if points start",
        *(["if commas split"] if separator == "," and width > 1 else []),
        *(["if blanks split"] if separator == " " else []),
    ]


@pytest.fixture
def reader(run):
    return Reader(run)


def check_pandas(reader, draw):
    table = make_table(draw)
    names = draw.choice([None, None, ["x", "net price", "y,z", "Größe", "2nd"][: table.shape[1]]])
    frame = pd.DataFrame(table, columns=names)
    index, header = draw.random() < 0.5, draw.random() < 0.75
    separator = draw.choice(",,,;\t ")
    options = {
        "decimal": draw.choice("...," if separator == ";" else "."),
        "na_rep": draw.choice(["", "", "", "NA", "nan", "NULL"]),
        "float_format": draw.choice([None, None, None, "%.3f", "%g", "%.17e"]),
        "quoting": draw.choice([csv.QUOTE_MINIMAL] * 4 + [csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
        "lineterminator": draw.choice(["\n", "\r\n"]),
        "encoding": draw.choice(["utf-8", "utf-8-sig"]),
    }
    if separator == " " and not (names and header):
        options["na_rep"] = "nan"  # or else the bytes are those of a narrower, aligned table
    frame.to_csv("in.csv", sep=separator, index=index, header=header, **options)
    if options["float_format"] and table.dtype == float:
        table = as_written(table, options["float_format"])
    lines = Path("in.csv").read_text("utf-8-sig").splitlines()
    while lines and not lines.pop().strip(separator):  # the rule on last rows
        table = table[:-1]
    truths = conditions(separator, table.shape[1] + index, header, index, options["decimal"])
    if names and header:
        column = draw.randrange(len(names))
        # 1.125 and 1,125 between semicolons are also how spreadsheets group thousands.
        may_refuse = separator == ";" and re.search(r"\d[.,]\d{3}\b", Path("in.csv").read_text())
        chosen = {"--column": names[column]}
        reader.check("in.csv", table[:, [column]], chosen, truths if may_refuse else None)
    if len(table) and (not names or names[-1] != "2nd"):  # 2nd may be a value
        reader.check("in.csv", table, {}, truths)


def test_pandas(reader):
    for seed in range(CASES):
        check_pandas(reader, random.Random(seed))


def test_savetxt(reader):
    for seed in range(CASES // 3):
        draw = random.Random(seed)
        table, name = make_table(draw), draw.choice(["in.txt", "in.csv"])
        np.savetxt(name, table)
        reader.check(name, table, {})
        width, delimiter = table.shape[1], draw.choice([" ", ",", ", ", ";", "\t"])
        number_format = draw.choice(["%.18e", "%g", "%.3f", "%10.4f", "%s"])
        header = draw.choice(["", delimiter.join("abcde"[:width])])
        comments, footer = draw.choice([("# ", ""), ("# ", "the end"), ("", "")])
        np.savetxt(name, table, number_format, delimiter, "\n", header, footer, comments)
        table, truths = as_written(table, number_format), conditions(delimiter, width)
        reader.check(name, table, {}, truths)
        if header:
            may_refuse = delimiter == ";" and re.search(r"\.\d{3}\b", Path(name).read_text())
            reader.check(name, table[:, :1], {"--column": "a"}, truths if may_refuse else None)


def test_own_output_is_always_read(run, reader):
    doubtful = [[[0], [5]], [[0, 1], [7, 8]], [[1, 5], [2, 5]], [[1, 234, 567]], [[2020, 2021]]]
    doubtful += [[[1.125, 5]], [[-1, 234.5]], [[0, -1.5], [1, 2]], [[1, 2], [1.5, 2.5]]]
    doubtful += [[[1, 2, 3], [4, 5, 6]], [list(range(1, 13))] * 2]
    spread = [make_table(random.Random(seed)) for seed in range(CASES // 3)]
    for number, table in enumerate([*map(np.array, doubtful), *spread]):
        name = "own.tsv" if number % 3 == 2 and number >= len(doubtful) else "own.csv"
        np.save("in.npy", table)
        run(f"submit convert --to {table.dtype} in.npy -o {name}")
        reader.check(name, table, {})
        delimiter = "," if name == "own.csv" else "\t"
        np.testing.assert_array_equal(
            np.loadtxt(name, table.dtype, None, delimiter, ndmin=2), table
        )
