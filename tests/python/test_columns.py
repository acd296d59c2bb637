"""Columns and tables of pandas, Arrow and Polars keep their integers."""

import math

import gpujob
import pytest

LARGE = [2**53 + 1, None, 2]
COLUMNS = {
    "pandas": lambda pandas, values: pandas.Series(values, dtype="Int64"),
    "pandas.arrays": lambda arrays, values: pytest.importorskip("pandas").array(values, "Int64"),
    "pyarrow": lambda arrow, values: arrow.array(values),
    "pyarrow.lib": lambda arrow, values: arrow.chunked_array([values[:1], values[1:]]),
    "polars": lambda polars, values: polars.Series(values),
}
TABLES = {"pandas": "DataFrame", "pyarrow": "table", "polars": "DataFrame"}


@pytest.fixture(params=COLUMNS)
def column(request):
    library = pytest.importorskip(request.param)
    return lambda values: COLUMNS[request.param](library, values)


@pytest.mark.parametrize("values", [LARGE, [2**52, None, 2**52, 3]])
def test_skip_nan_leaves_the_gaps_out_of_an_integer_sum(column, values):
    assert int(gpujob.reduce(column(values), "sum", skip_nan=True)) == 2**53 + 3


def test_otherwise_a_gap_is_nan_and_no_integer_is_rounded(column):
    assert math.isnan(gpujob.reduce(column([1, None, 2]), "sum"))
    assert gpujob.reduce(column([1, None, 2]), "argmax", skip_nan=True) == 2
    assert gpujob.convert(column([2**53 + 1, 2]), "u64").tolist() == [2**53 + 1, 2]
    with pytest.raises(gpujob.DoesNotFitError, match="9007199254740993"):
        gpujob.convert(column(LARGE), "f32", round="up")


@pytest.mark.parametrize("library", TABLES)
def test_integers_beside_floats_in_a_table(library):
    table = getattr(pytest.importorskip(library), TABLES[library])
    assert gpujob.reduce(table({"a": [1, 2], "b": [2.0**60, 0.5]}), "max") == 2.0**60
    with pytest.raises(gpujob.DoesNotFitError, match="9007199254740993"):
        gpujob.reduce(table({"a": [2**53 + 1, 2], "b": [0.5, 0.5]}), "sum")
