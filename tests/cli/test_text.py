"""Text as people save it gives the clean file's values, or a message with the line and cause."""

import gzip
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from cli.files import pack

VECTOR, MATRIX = [1.5, -2.0, 3000.0], [[1.5, -2.0], [3000.0, 4.0]]


@pytest.fixture
def read(run):
    def values(text, options=""):
        Path("in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        run(f"submit convert --to f64 {options} in.csv -o out.npy")
        return np.load("out.npy").tolist()

    return values


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n-2\n3000",
        "1.5 -2 3e3\n",
        "\ufeff1.5\r\n-2\r\n3000\r\n",
        "1.5\r-2\r3000\r",
        "1.5\r\n-2\r\n3000\r\n".encode("utf-16"),
        "\n  1.5  \n\n\t-2\n \n+3000.\n\n",
        '"1.5"\n"-2"\n"3000"\n',
        '# a "comment, 7\n1.5 # one\n  # two\n-2\n3000\n#',
        "value\n1.5\n\u22122\n3000\n",
        "Température °C\n1.5\n-2\n3000\n".encode("latin-1"),
        "Report 2024\n\nvalue\n-----\n1.5\n-2\n3000\n",
        "1,5;-2;3000\n",
        "value,\n1.5,\n-2,\n3000,\n",
        "\ufeff1.5\n\ufeff-2\n3000\n",
        "0.15D+01 -20.0d-1 0.3D+04\n",
    ],
)
def test_vectors(read, text):
    assert read(text) == VECTOR


@pytest.mark.parametrize(
    "text",
    [
        "1.5   -2\n 3000\t4\n",
        "1.5\t-2\n3000\t4\n",
        "1.5, -2\n3000,\t4\n",
        "1.5;-2\n3000;4\n;;\n",
        '"1.5","-2"\n"3000","4"\n',
        '"1,5",-2\n3000,4\n',
        "1,5\t-2\n3000\t4\n",
        "# x y\n1.5 -2\n3000 4\n",
        "Measured values,\n,\n1.5,-2\n3000,4\n",
        "Results of run 7\n1.5 -2\n3000 4\n",
    ],
)
def test_matrices(read, text):
    assert read(text) == MATRIX


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id,price\n1,1.5\n2,-2\n3,3000\n", "--column price"),
        ("id,price\n1,1.5\n2,-2\n3,3000\n", "--column 2"),
        ("\ufeffPrice ;id\n1,5;1\n-2;2\n3000;3\n", "--column price"),
        ('item,price,note\n"a, ""b""\n# c",1.5,\n5" disk #4,-2,x\nd;e,3000,\n', "--column price"),
        ("Sales, 2024\nrows,3\n\nitem,price\na,1.5\nb,-2\nc,3000\n", "--column price"),
        ("sep=;\nitem;price\na;1.5\nb;-2\nc;3000\n", "--column price"),
        ("city,2023,2024\na,0,1.5\nb,0,-2\nc,0,3000\n", "--column 2024"),
        ("time (s) price (EUR)\n0 1.5\n1 -2\n2 3000\n", "--column price"),
        ("# time price\n0 1.5\n1 -2\n2 3000\n", "--column price"),
        ('a,"b, c"\n0,1.5\n0,-2\n0,3000\n', "--column 'b, c'"),
        ("a|1.5\nb|-2\nc|3000\n", "--column 2 --delimiter '|'"),
        ("1,5\n-2\n3000\n", "--decimal-comma"),
        ('a,1.5\n# b,7\n"#c",-2\n# note\nd,3000\n', "--column 2"),
        ("1.5,-2,3000,\n", "--column 1-3"),
        ("value,\n1.5,\n-2,\n3000,\n", "--column 1"),
        ("id;price\n1;1.5;\n2;-2;\n3;3000;\n;;\n", "--column price"),
        ("Sales,,\n,,\nid,price,n\n1,1.5,0\n2,-2,0\n3,3000,0\n", "--column 2"),
        ("price,road\n1.5,Calle 45 # 12\n-2,x\n3000,y\n", "--column price"),
        ("#,price\n1,1.5\n2,-2\n3,3000\n", "--column price"),
        ("#time price\n0 1.5\n1 -2\n2 3000\n", "--column price"),
        ('"price" "n"\n"a" 1.5 0\n"b" -2 0\n"c" 3000 0\n', "--column price"),
        ("   price  n\n0    1.5  0\n1   -2.0  0\n2   3000  0\n", "--column price"),
        ("Run 7\n1,5\n-2\n3000\n", "--column 'run 7'"),
        ("1.5\n-2\n3,000\n", "--thousands ,"),
        ("1,5\n-2\n3.000\n", "--thousands ."),
        ("1,5\n-2\n3 000\n", "--thousands space"),
        ("a;1,5\nb;-2\nc;3\u202f000\n", "--column 2 --thousands space"),
        ("1.5\n-2\n3'000.0\n", '--thousands "\'"'),
        ("2024\n1.5\n-2\n3000\n", "--skip-lines 1"),
    ],
)
def test_options(read, text, options):
    assert read(text, options) == VECTOR


def test_special_values(read):
    assert str(read("NaN nan INF -Infinity True false")) == "[nan, nan, inf, -inf, 1.0, 0.0]"


def test_a_first_row_like_a_header_can_be_confirmed(read):
    assert read("2020 2021\n1 2\n", "--skip-lines 0") == [[2020, 2021], [1, 2]]
    assert read("2020 2021\n1999 2003\n") == [[2020, 2021], [1999, 2003]]


@pytest.mark.parametrize(
    ("text", "column", "skip"),
    [
        ("city,1,2,3\na,5,1,9\nb,7,2,9\n", "2", 1),  # unstack
        (",v,v\n,sum,max\ncity,,\na,5,1\nb,7,2\n", "sum", 3),  # groupby and agg
        (",v,v\n,sum,max\ncity,,\na,5,1\nb,7,2\n", "2", 3),
        (",v\n,sum\nyear,\n2020,5.0\n2021,7.0\n", "v", 3),
    ],
)
def test_the_header_of_a_pandas_summary_is_not_data(read, refusal, text, column, skip):
    message = refusal(f"submit reduce --op sum --column {column} -", input=text)
    assert f"give --skip-lines {skip} " in message
    assert read(text, f"--skip-lines {skip} --column 2") == [5, 7]


@pytest.mark.parametrize(
    ("text", "column", "values"),
    [
        (",0,1\n0,1.5,7\n1,2.5,9\n", "1", [7, 9]),
        (",0,1\na,1.5,7\nb,2.5,9\n", "1", [7, 9]),
        (",0,1\n0,1.5,7\n1,2.5,9\n", "3", [7, 9]),
        (",0\n0,7.0\n1,9.0\n", "1", [7, 9]),
        ("0,1\n1.5,7\n2.5,9\n", "1", [7, 9]),
        ("id,1,2\n5,7,0\n6,9,0\n", "1", [7, 9]),
        ("city,1,2\na,0,7\nb,0,9\n", "2", [7, 9]),
        (",0,1,2\n0,5,6,7\n1,7,8,9\n", "2,1", [[7, 6], [9, 8]]),
        (",0,1,2\n0,5,6,7\n1,7,8,9\n", "1-2", [[5, 6], [7, 8]]),
    ],
)
def test_advice_under_a_header_of_numbers_leads_to_the_column_meant(
    read, refusal, text, column, values
):
    message = refusal(f"submit reduce --op sum --column {column} -", input=text)
    advice = re.search("give (.*?) for a header", message)[1]
    assert read(text, advice if "--column" in advice else f"{advice} --column {column}") == values


@pytest.mark.parametrize("separator", ",;\t")
def test_a_first_row_that_counts_from_one_may_be_a_header(read, refusal, separator):
    text = "1,2,3\n40,50,60\n7,8,9\n".replace(",", separator)
    assert "may be a header" in refusal("submit reduce --op sum -", input=text)
    assert read(text, "--skip-lines 1") == [[40, 50, 60], [7, 8, 9]]
    assert read(text, "--skip-lines 0") == read(text.replace(separator, " "))
    assert read(text[:6]) == [1, 2, 3]


def test_a_row_like_the_name_of_an_index_can_be_confirmed(read):
    assert str(read(",v,v\n,sum,max\na,,\nb,7,2\n", "--skip-lines 2 --column 2")) == "[nan, 7.0]"


def test_hexadecimal_is_read_as_an_integer_or_with_an_exponent(read):
    assert read("0x10", "--type u8") == read("0x10p0") == [16]


def test_many_columns_in_any_order(read):
    order = np.random.default_rng(0).integers(0, 5000, 5000).tolist()
    text = ",".join(f"c{i}" for i in range(5000)) + "\n" + ",".join(map(str, range(5000)))
    assert read(text, "--column " + ",".join(f"C{i}" for i in order)) == order


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv.gz", gzip.compress(b"1\n"), "compressed"),
        ("a.json", b"[\n1\n]", "JSON is not read"),
        ("a.parquet", b"PAR1\x15\x04\0", "Parquet"),
        ("blob", pack({}), "*.safetensors"),
    ],
    ids=["gzip", "json", "parquet", "safetensors"],
)
def test_other_formats_are_refused_by_name(refusal, name, content, cause):
    Path(name).write_bytes(content)
    assert cause in refusal(f"submit reduce --op sum {name}")


def test_several_columns(read):
    assert read("a,b,c\n-2,x,1.5\n4,y,3000\n", "--column c,a") == MATRIX
    assert read("1,5\n2,5\n", "--delimiter ,") == [[1, 5], [2, 5]]


@pytest.mark.parametrize(
    ("text", "options", "line", "cause"),
    [
        ("1,5\n", "", 1, "ambiguous"),
        ("value\n2\n1,5\n", "", 3, "ambiguous"),
        ("1,5\n" + "2\n" * 9, "", 1, "ambiguous"),
        ("2\n" * 2000 + "1,5\n", "", 2001, "ambiguous"),
        ("1,234.5\n12\n", "", 1, "--thousands ,"),
        ("1,5\n2,5\n", "--column 1", 2, "ambiguous"),
        ("a;1,234\nb;5,678\n", "--column 2", 1, "ambiguous"),
        ("a;1,5\nb;1.234\n", "--column 2", 2, "one decimal mark"),
        ("1.234\n", "--decimal-comma", 1, "one decimal mark"),
        ('a,"1,234.5"\n', "--column 2", 1, "thousands"),
        ("x,y\n1,2\n", "", 1, "several named columns"),
        ("x y\n1 2\n", "", 1, "several named columns"),
        (",value\n0,1.5\n1,2.5\n", "", 1, "several named columns"),
        (",0,1\n0,1.5,2\n1,2.5,3\n", "--column 2", 1, "may be a header"),
        ("0,1\n1.5,2.0\n2.5,3.0\n", "", 1, "may be a header"),
        ("Population\ncity,2020,2025\na,1,2\nb,3,4\n", "--column 2", 2, "may be a header"),
        ("0,1.5\n1,2.5\n", "", 1, "row's name"),
        ('"1" 1.5\n"2" 2.5\n', "", 1, "row's name"),
        ("x\n1 1.5\n2 2.5\n", "", 2, "row's name"),
        ("1.5;2;\n3;4;\n", "", 1, "ends with a separator"),
        ("7,2\n,\n,,\n4,5\n", "", 3, "has 3 cells"),
        ("1,5 2,5\n3,5 4,5\n", "--column 1", 2, "ambiguous"),
        ("a;2.155\nb;873\n", "--column 2", 1, "--thousands none"),
        ("2.155\t1,5\n873\t2\n", "--column 1", 1, "--thousands none"),
        ("1,5\n", "--thousands ,", 1, "ambiguous"),
        ("0x3f800000\n", "--type f32", 1, "bit pattern"),
        ("x,y\nn/a,1\n2,3\n", "--column x --type i32", 2, "missing value"),
        ("x,y\n1,2\n", "--column z", 1, 'no column "z"'),
        ("x,x\n1,2\n", "--column x", 1, "more than one"),
        ("value\n0,5\n1,5\n", "--column value", 1, "names 1 of 2"),
        ("x,y\n1,2,5\n2,3,5\n", "--column y", 1, "names 2 of 3"),
        ("5,7\n1.5,x\n", "--column 7", 1, "no column"),
        ("a,1\nb,2\n", "--column b", 1, "no column"),
        ("1 2 3\n4 5\n", "", 2, "has 2 cells"),
        ("7,2,3\n,\n4,5,6\n", "", 2, "has 2 cells"),
        ("x,y\na,1\nb,2,5\n", "--column y", 3, "has 3 cells"),
        ("x,y\na,unknown\nb,2\n", "--column 2", 2, "not a row of numbers"),
        ("1,unknown\n2,5\n", "--column 2", 1, "not a row of numbers"),
        ("value\noops\n1\n", "", 2, "not a row of numbers"),
        ("x,y\na,1\nb,2\nTotal,3\n", "--column y", 4, "totals"),
        ("1\n2\nend\n", "", 3, "not a number"),
        ("1\n#DIV/0!\n3\n", "", 2, "not a number"),
        ("#ЗНАЧ!\n2\n3\n", "", 1, "not a number"),
        ("1\n#note\n3\n", "", 2, "not a number"),
        ("1\n---\n3\n", "", 2, "not a number"),
        ('"5" disk,1\nb,2\n"c",3\n', "--column 2 --delimiter ,", 1, "never closed"),
        ("1.5x\n2\n3\n", "", 1, "not a number"),
        ("$1\n2\n3\n", "", 1, "not a number"),
        ("12 kg\n2\n3\n", "", 1, "not a row of numbers"),
        ("about 1.5\n2\n3\n", "", 1, "not a row of numbers"),
        ("a;1.234,5\nb;2,5\n", "--column 2", 1, "thousands"),
        ("alice 1\nbob 2\n", "", 1, "--column"),
        ("hello\n", "", 1, "not a row of numbers"),
        ('1\n"2\n3\n', "", 2, "never closed"),
        ("1\n2\x003\n", "", 2, "not text"),
        ("1\n9007199254740993\n", "", 2, "--type i64"),
        ("1\n1.5\n", "--type i32", 2, "not a whole number"),
    ],
)
def test_refusals(refusal, text, options, line, cause):
    message = refusal(f"submit reduce --op sum {options} -", input=text)
    assert f"standard input: line {line}: " in message
    assert cause in message


@pytest.mark.parametrize(
    ("text", "options", "line"),
    [
        ("1\nNA\n3\n", "", 2),
        ('p\n1\n""\n3\n', "", 3),
        ("1\n#N/A\n3\n", "", 2),
        ("1,,3\n", "", 1),
        ("p,\n1,\n,\n3,\n", "", 3),
        ("x,y\na,1\n,\nc,3\n", "--column y", 3),
        ("x y\n1 5\n 6\n3 7\n", "--column x", 3),
    ],
)
def test_missing_values_are_nan_with_a_note(run, refusal, text, options, line):
    done = run(f"submit convert --to f32 {options} -", input=text)
    assert done.stdout.split() == ["1", "nan", "3"]
    assert f"line {line}: a missing value" in done.stderr
    assert f"line {line}: " in refusal(f"submit convert --to i32 {options} -", input=text)


def test_bare_separators_at_the_end_count_only_when_values_are_checked(run):
    text = "1.5,2\n,\n\n,\n"
    done = run("submit reduce --op sum -", input=text)
    assert done.stdout == "3.5\n" and "line 2: a row of bare separators" in done.stderr
    done = run("submit reduce --op stats --json --require-finite -", input=text, status=6)
    assert json.loads(done.stdout)["nans"] == 4


def test_a_row_that_starts_with_a_hash_is_a_row(read):
    assert read("colour,n\n#ff0000,1\n#17,2\n# c,7\nblue,3\n", "--column n") == [1, 2, 3]
    assert read("#ff0000,1\n#17,2\n", "--column 2") == [1, 2]


@pytest.mark.parametrize("text", ["0\n1\n2\n", "0 1 2", "0,1,2,", "2020\n5\n", "1 234 567"])
def test_a_plain_list_is_always_data(words, text):
    Path("list.txt").write_text(text)
    numbers = re.findall(r"\d+", text)
    assert words("submit convert --to f64 list.txt") == numbers
    assert words("submit convert --to f64 -", input=text) == numbers


@pytest.mark.parametrize("shift", range(4))
def test_a_line_end_may_straddle_two_blocks(words, refusal, shift):
    text = (" " * shift + "1\r\n" * 200_000).encode()
    Path("in.txt").write_bytes(text)
    assert words("submit reduce --op sum in.txt") == ["200000"]
    Path("in.txt").write_bytes(text + b"x")
    assert "line 200001: " in refusal("submit reduce --op sum in.txt")


@pytest.mark.parametrize(
    ("name", "options", "advice", "printed"),
    [
        ("pd_ser_noidx.csv", "--op min", "--skip-lines 1", "1.5"),
        ("pd_mat_noidx.csv", "--op sum", "--skip-lines 1", "46"),
        ("pd_nanrow_noidx.csv", "--op argmax --skip-nan --column y", "", "2"),
        ("pd_ser_nan.csv", "--op sum --skip-nan --column p", "", "100005.5"),
        ("pd_ser_nan_noidx.csv", "--op sum --skip-nan", "", "100005.5"),
        ("pd_ser_named.csv", "--op sum", "--column 2", "100007.75"),
        ("nv.csv", "--op sum --column n", "", "21"),
        ("de.csv", "--op sum --column Faelle", "--thousands .", "3028"),
        ("xl_fr.csv", "--op sum", "--thousands space", "16484"),
        ("xl_thou.csv", "--op sum", "--thousands ,", "6912"),
        ("r_table.txt", "--op sum --column x", "", "100007.75"),
        ("r_table_vec.txt", "--op sum", "--column 2", "100007.75"),
    ],
)
def test_reported_files(words, refusal, cases, name, options, advice, printed):
    line = f"submit reduce {options} {cases / name}"
    if advice:
        assert f"{advice} " in refusal(line).replace("\n", " ")
    assert words(f"{line} {advice}") == [printed]


def test_reported_files_that_need_more(run, words, refusal, cases):
    units = f"submit reduce --op sum {cases}/units2.csv"
    assert "--skip-lines 2 --column 2" in refusal(f"{units} --column CH1")
    assert words(f"{units} --skip-lines 2 --column 2") == ["0.75"]
    assert "line 2: " in refusal(f"submit reduce --op sum {cases}/xl_es.csv")
    assert "safetensors" in refusal(f"submit reduce --op sum --type f32 {cases}/st.bin")
    check = "submit reduce --op stats --require-finite --column y"
    run(f"{check} {cases}/pd_nanrow_noidx.csv", status=6)


def test_a_title_is_never_passed_over_in_silence(run):
    assert not run("submit reduce --op sum -", input="value\n1\n").stderr
    assert "start at line 4" in run("submit reduce --op sum -", input="Title\n\nvalue\n1\n").stderr


def test_a_header_alone_has_no_values(read):
    assert read("a,b\n", "--column b") == read("a,b\n", "--skip-lines 1 --column 2") == []
    assert read("# a,b\n", "--column b") == read("# a b\n", "--column 2") == []


@pytest.mark.parametrize("text", ["", "\n\n", "\ufeff", "# nothing\n"])
@pytest.mark.parametrize(
    "options", ["--column price", "--column 2024", "--skip-lines 1 --column x"]
)
def test_an_empty_file_has_no_columns(refusal, text, options):
    assert "no column" in refusal(f"submit reduce --op sum {options} -", input=text)


def test_a_long_preamble_does_not_hide_the_header(read):
    assert read(("# " + "x" * 1000 + "\n") * 5000 + "a,b\n1,2\n", "--column b") == [2]


def test_one_very_long_line(words):
    count = 700_000
    text = " ".join(map(str, range(count)))
    assert words("submit reduce --op sum -", input=text) == [str(count * (count - 1) // 2)]


def test_nist_files_as_they_are(run, vectors):
    for path in sorted((vectors / "nist").iterdir()):
        mean = float(re.search(r"ybar:?\s+(\S+)", path.read_text())[1])
        stats = json.loads(run(f"submit reduce --op stats --json {path}").stdout)
        assert math.isclose(stats["mean"], mean, rel_tol=1e-14), path.name
