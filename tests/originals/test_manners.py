"""Refusals, default names and what is never lost."""

import gzip
import subprocess
import sys
from pathlib import Path

import pytest

COMMANDS = ["svm-train", "svm-predict", "svm-scale", "svm-grid", "liblinear-train", "liblinear-predict"]


@pytest.mark.parametrize("name", COMMANDS)
def test_usage(ours, name):
    assert ours(name, status=1).out == ours(f"{name} --help").out
    said = ours(f"{name} -z 1 two", status=1)
    assert said.out.startswith(f"Usage: widemargin {name}") and said.err == "Unknown option: -z\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("svm-train -c 0 two", "ERROR: C <= 0"),
        ("svm-train -c 1,5 two", "-c should be a finite number, not '1,5'"),
        ("svm-train -g nan two", "-g should be a finite number"),
        ("svm-train -s 5 two", "ERROR: unknown svm type"),
        ("svm-train -t 1.5 two", "-t should be a whole number"),
        ("svm-train -w 2 two", "the class label in -w"),
        ("svm-train -v 1 two", "n must >= 2"),
        ("svm-train two -c 10", "Options go before the files"),
        ("svm-train -s 1 -n 0.99 four", "specified nu is infeasible"),
        ("svm-train -s 1 -n 0.99 -v 3 four", "specified nu is infeasible"),
        ("svm-train real", "line 1 of real: the class label"),
        ("svm-train -t 4 two", "line 1 of two: first column must be 0:sample_serial_number"),
        ("svm-train two ./two", "is also an input"),
        ("svm-predict two four two", "is also an input"),
        ("svm-predict two four out", "line 1 of four"),
        ("svm-scale -l 1 -u 0 two", "inconsistent lower/upper"),
        ("svm-scale -s two two", "is also an input"),
        ("svm-grid -c 2 two", "Use -log2c and -log2g"),
        ("svm-grid -log2c 1,5,0 two", "the step of -log2c"),
        ("svm-grid -log2c 1,5,1e-30 two", "limit of 200 values"),
        ("svm-grid -log2c null -log2g null two", "should not be null simultaneously"),
        ("svm-grid -out two two", "is also an input"),
        ("liblinear-train real", "line 1 of real: the class label"),
        ("liblinear-train two.kernel", "line 1 of two.kernel: there is a feature 0"),
        ("liblinear-train -s 8 two", "ERROR: unknown solver type"),
        ("liblinear-train -s 2 -R two", "must specify -B 1"),
        ("liblinear-train -s 21 -B 1 two", "-B does not apply"),
        ("liblinear-train -C -s 1 two", "only available for -s 0, -s 2 and -s 11"),
    ],
)
def test_a_refusal_is_one_line_and_changes_no_file(ours, line, message):
    Path("real.model").write_text("an earlier model")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    said = ours(line, status=1).err
    assert message in said and said.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("family", ["svm", "liblinear"])
def test_untidy_files_give_the_same_model_in_the_current_folder(ours, family):
    Path("folder").mkdir()
    untidy = "\ufeff\n" + Path("four").read_text().replace(" ", " \t").replace("\n", " # note\r\n\r\n").rstrip()
    Path("folder/untidy").write_bytes(gzip.compress(untidy.encode()))
    assert ours(f"{family}-train -q four").out == ours(f"{family}-train -q folder/untidy").out == ""
    assert Path("untidy.model").read_bytes() == Path("four.model").read_bytes()
    assert "prob" in ours(f"{family}-predict -b 1 four four.model out", status=1).err


def test_short_kernel_rows_are_refused(ours):
    ours("svm-train -t 4 two.kernel")
    Path("short").write_text("1 0:1 1:0.5 2:0.5\n")
    assert "line 1 of short: a kernel row must list" in ours("svm-predict short two.kernel.model out", status=1).err


def test_sizes_past_the_limits_are_refused(ours):
    Path("wide").write_text("1 2147483647:1\n2 1:1\n")
    assert "the limit is 1073741824" in ours("liblinear-train wide", status=1).err
    Path("many").write_text("".join(f"{label} 1:1\n" for label in range(3001)))
    assert "3001 classes, and the limit is 3000" in ours("svm-train many", status=1).err


def test_pipes_work_and_scikit_learn_stays_unloaded():
    script = f"""
import sys
from importlib import import_module
modules = [import_module("widemargin.cli.originals." + name.replace("-", "_")) for name in {COMMANDS}]
assert modules[0].main(["-q", "-"]) == modules[1].main(["-q", "two", "stdin.model", "/dev/stdout"]) == 0
assert "sklearn" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], input=Path("two").read_bytes(), capture_output=True)
    assert (done.returncode, done.stderr, len(done.stdout.split())) == (0, b"", 140)
