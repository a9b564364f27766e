"""`--scheduler` on a table in many files does what the commands do with it in one."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import widemargin
from widemargin.cli.main import main


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def report(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def table(tmp_path, monkeypatch):
    """In whole.csv, and in the folders csv and parquet. Its rare values are all in the last file."""
    monkeypatch.chdir(tmp_path)
    rng, rows = np.random.default_rng(0), 360
    table = pd.DataFrame({"n": np.arange(rows), "a": rng.normal(size=rows), "b": rng.normal(100, 20, rows)}).round(3)
    table["colour"] = rng.choice(["red", "blue"], rows)
    table["kind"] = np.where(table.a + (table.colour == "red") + rng.normal(0, 0.5, rows) > 0.5, "yes", "no")
    table.loc[355, "b"], table.loc[356, "colour"], table.loc[100, "kind"] = np.nan, "green", None
    table.to_csv("whole.csv", index=False)
    for folder in ("csv", "parquet"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "_SUCCESS").write_text("done")
        for number, (start, stop) in zip((1, 2, 9, 10), ((0, 50), (50, 50), (50, 300), (300, rows)), strict=True):
            getattr(table[start:stop], f"to_{folder}")(f"{folder}/part-{number}.{folder}", index=False)
    return table


@pytest.fixture
def scheduler(cluster):
    return f"--scheduler={cluster.scheduler_address}"


@pytest.mark.parametrize(
    ("data", "options"),
    [("csv/*.csv", ["-t", "kind"]), ("parquet", ["-t", "a", "--model", "linear-svr", "--folds", 0])],
)
def test_train(table, scheduler, exchanges, data, options):
    expected = report("train", "whole.csv", *options)
    found = report("train", data, *options, scheduler)
    assert exchanges
    assert found["model"] == f"{data.partition('/')[0]}.wm"
    assert found["left_out"] == {"n": "looks like an identifier"}
    assert found.pop("scores") == pytest.approx(expected.pop("scores"), abs=0.01)
    ours, theirs = (widemargin.load(each.pop("model")) for each in (found, expected))
    assert found == expected
    np.testing.assert_allclose(ours.transform(table), theirs.transform(table), atol=1e-12)
    method = "decision_function" if "kind" in options else "predict"
    np.testing.assert_allclose(getattr(ours, method)(table), getattr(theirs, method)(table), atol=0.05)


def test_a_table_large_enough_to_choose_c_and_gamma_with_many_categories(table, scheduler, tmp_path):
    rng = np.random.default_rng(0)
    large = pd.DataFrame({"a": rng.normal(size=4000), "shop": rng.choice(list("bcdefghijklm"), 4000)})
    large["kind"] = large.a.abs() > np.where(large.shop < "g", 0.5, 1)
    large.to_csv("large.csv", index=False)
    (tmp_path / "halves").mkdir()
    for number in (0, 1):
        large[2000 * number :][:2000].to_csv(f"halves/{number}.csv.gz", index=False)
    found, expected = report("train", "halves", "-t", "kind", scheduler), report("train", "large.csv", "-t", "kind")
    assert found["parameters"] == expected["parameters"]
    assert found["scores"] == pytest.approx(expected["scores"], abs=0.002)


def test_tune(table, scheduler):
    options = ["-t", "kind", "-C", "0.1,10", "--gamma", "0.01,0.1", "--folds", 3]
    found, expected = report("tune", "csv", *options, scheduler), report("tune", "whole.csv", *options)
    assert found["parameters"] == expected["parameters"]
    assert [each["score"] for each in found["grid"]] == pytest.approx([each["score"] for each in expected["grid"]])


def test_predict_keeps_the_order_of_the_files(table, scheduler):
    report("train", "whole.csv", "-t", "kind", "--folds", 0)
    expected, found = run("predict", "whole.wm", "whole.csv"), run("predict", "whole.wm", "csv", scheduler)
    assert found.stdout.count("\n") == len(table) + 1
    assert (found.stdout, found.stderr) == (expected.stdout, expected.stderr)


def test_folders_that_name_a_value_give_a_column(table, scheduler):
    table.to_parquet("by_colour", partition_cols=["colour"])
    report("train", "by_colour", "-t", "kind", "--folds", 0, scheduler)
    assert widemargin.load("by_colour.wm").features.categories == {"colour": ["blue", "green", "red"]}


def test_mistakes_name_the_file(table, scheduler, tmp_path):
    def error(*arguments):
        result = run("train", *arguments, "-t", "kind", scheduler)
        assert result.exit_code == 1
        return result.stderr

    assert "find no files" in error("nothing/*.csv")
    assert "standard input" in error("-")
    assert "also an input" in error("csv", "-o", "csv/part-9.csv")
    (tmp_path / "csv/part-11.csv").write_text("n,a,b,colour,kind\n360,1,2,red,no\n361,oops,2,red,no\n")
    assert "part-11.csv, row 3, column 'a': 'oops' is not a number" in error("csv")
    (tmp_path / "csv/part-11.csv").write_text("n,a\n1,2\n")
    assert "part-11.csv has the columns 'n', 'a', but" in error("csv")
