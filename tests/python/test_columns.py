"""Columns and tables of pandas, Arrow and Polars keep their integers."""

import math

import gpujob
import numpy as np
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


def test_an_integer_beside_a_float_in_arrays_of_no_axes():
    assert gpujob.reduce([np.array(2**53), np.array(0.5)], "argmax") == 0
    with pytest.raises(gpujob.DoesNotFitError, match="9007199254740993"):
        gpujob.reduce([np.array(2**53), np.array(2**53 + 1), np.array(0.5)], "argmax")


class Copying:
    def __init__(self, *columns):
        self.columns = columns

    def __array__(self, dtype=None, copy=None):
        return np.column_stack(self.columns)


def frame(a, b):
    return pytest.importorskip("pandas").DataFrame({"a": a, "b": b}, copy=False)


def written(client, table):
    array = client.device_array((3, 2), "f64")
    array.write(table)
    return array.read().sum()


@pytest.mark.parametrize("table", [frame, Copying])
@pytest.mark.parametrize(
    "total",
    [
        lambda client, table: client.reduce(table, "sum"),
        lambda client, table: client.submit.reduce(table, "sum").result(),
        lambda client, table: client.convert([table], "f32").sum(),
        lambda client, table: client.to_device(table).read().sum(),
        written,
    ],
)
def test_a_table_is_read_after_the_writes_to_its_columns(client, table, total):
    a, b, batch = np.zeros(3), client.host_array(3, "f64"), client.batch()
    given = table(a, b)
    batch.fill(a, 1)
    batch.fill(b, 10)
    assert total(client, given) == 33


def test_gaps_are_dropped_after_the_writes_to_a_column(client):
    pandas, values = pytest.importorskip("pandas"), np.zeros(3, "i8")
    column = pandas.arrays.IntegerArray(values, np.array([False, True, False]))
    client.batch().fill(values, 4)
    assert client.reduce(column, "sum", skip_nan=True) == 8
