import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from widemargin.cli.tables import delimited
from widemargin.cli.tables.source import Source
from widemargin.persistence.rows import Rows

CLEAN = "kind,size,weight\nb,1.5,1200\na,-2.25,7\nb,3,15\n"

SAME = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n,,\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "no last line end": CLEAN.rstrip(),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header in capitals": CLEAN.replace("size", "SIZE"),
    "header with a line break": CLEAN.replace("kind", '"ki\nnd"'),
    "grouped thousands": CLEAN.replace("1200", '"1,200.0"'),
    "spaced thousands": CLEAN.replace("1200", "1\u00a0200"),
    "typeset minus": CLEAN.replace("-", "−"),
}


def read(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Source(str(path), **options).read()


def assert_clean(rows):
    assert rows.texts("kind").to_pylist() == ["b", "a", "b"]
    assert rows.numbers("size").tolist() == [1.5, -2.25, 3]
    assert rows.numbers("weight").tolist() == [1200, 7, 15]


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, name):
    assert_clean(read(tmp_path, SAME[name]))


@pytest.mark.parametrize(
    ("content", "message", "option"),
    [
        ("Stock list\n\n" + CLEAN, "row 3 has 3 cells.*--skip-rows 2", {"skip_rows": 2}),
        ("Stock list,,\n" + CLEAN, "--skip-rows 1", {"skip_rows": 1}),
        ("Stock,of,May\n" + CLEAN, "no column 'kind'.*--skip-rows 1", {"skip_rows": 1}),
        ("sep=;\n" + SAME["semicolons"], "--skip-rows 1", {"skip_rows": 1}),
        (CLEAN.replace("1200", '"1,200"'), "row 2, column 'weight': '1,200'.*--decimal", {"decimal": "."}),
        (SAME["decimal commas"].replace("1200", "1.200"), "row 2, column 'weight'.*--decimal", {"decimal": ","}),
        (SAME["tabs"].replace(".", ",").replace("1200", "1.200"), "column 'weight'.*--decimal", {"decimal": ","}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.replace("\n", ",é\n").encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(tmp_path, content, message, option):
    with pytest.raises(ValueError, match=message):
        assert_clean(read(tmp_path, content))
    assert_clean(read(tmp_path, content, **option))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("kind,size\n", "has no rows"),
        (CLEAN + "a,1\n", "row 5 has 2 cells, but row 1 has 3"),
        (CLEAN.replace("7", '"7'), "row 3: a quote is not closed"),
        (CLEAN.replace("weight", "size"), "more than one column named 'size'"),
        (CLEAN.replace("7", "inf"), "row 3, column 'weight': 'inf' is infinite"),
        (CLEAN.replace("7", "#DIV/0!"), "row 3, column 'weight': '#DIV/0!' is not a number"),
        ("1,2.5\n3,4\n", "--no-header"),
        (b"PK\x03\x04 a workbook", "Save the table as CSV"),
        (b"PAR1 cut short", "table.csv"),
        (gzip.compress(CLEAN.encode())[:-12], "table.csv.*damaged"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        assert_clean(read(tmp_path, content))


def test_gzip_and_parquet_are_known_by_their_content(tmp_path):
    assert_clean(read(tmp_path, gzip.compress(CLEAN.encode())))
    table = pa.table(
        {"kind": pa.array(["b", "a", "b"]).dictionary_encode(), "size": [1.5, -2.25, 3], "weight": [1200, 7, 15]}
    )
    parquet.write_table(table, tmp_path / "table")
    assert_clean(Source(str(tmp_path / "table")).read())
    assert_clean(read(tmp_path, gzip.compress((tmp_path / "table").read_bytes())))


def test_standard_input_trains_the_same_model_as_the_file(program, shop):
    program("train shop.csv -t spend -o file.wm")
    program("train - -t spend -o pipe.wm", input=gzip.compress(Path("shop.csv").read_bytes()))
    assert Path("file.wm").read_bytes() == Path("pipe.wm").read_bytes()
    assert "standard input, row 2" in program.error("train - -t b", input="a,b\n1,2,3\n")


def test_row_numbers_are_the_files_own_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "LONGEST_ROW", 64)
    kinds = np.random.default_rng(0).choice(["", "  ", ",", "data"], 500)
    lines = [f"{number},x" if kind == "data" else kind for number, kind in enumerate(kinds, 3)]
    rows = read(tmp_path, "\n".join(["title", "line,other", *lines]), skip_rows=1)
    assert len(rows) == np.count_nonzero(kinds == "data")
    assert rows.numbers("line").tolist() == rows.lines.tolist()


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_amounts_read_the_same_in_every_locale(cents, marks):
    typed = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    assert Rows.of({"amount": typed}).numbers("amount").tolist() == [each / 100 for each in cents]
