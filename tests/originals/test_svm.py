"""svm-train and svm-predict beside the originals."""

import re
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np
import pytest

DATA = {0: "four", 1: "two", 2: "blob", 3: "real", 4: "real"}
KERNELS = ["-t 0", "-t 1 -d 2 -g 0.7 -r 1", "-t 2", "-t 3 -g 0.05 -r -0.5", "-t 4"]


def figures(text):
    """Each name in lines like `obj = 1, rho = 2`, with its values."""
    found = {}
    for name, value in re.findall(r"(\w[\w ]*) = (-?[\d.]+)", text):
        found.setdefault(name, []).append(float(value))
    return found


def header(path):
    lines = Path(path).read_text().partition("SV\n")[0].splitlines()
    return {line.split()[0]: line.split()[1:] for line in lines}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("s", DATA)
def test_every_type_and_kernel(ours, theirs, predict_alike, s, kernel):
    data = DATA[s] + ".kernel" * (kernel == "-t 4")
    line = f"svm-train -s {s} {kernel} -c 2 -n 0.57 -e 1e-7 {data}"
    said, expected = figures(ours(f"{line} ours").out), figures(theirs(f"{line} theirs").out)
    assert list(said) == list(expected)
    for name in said.keys() - {"iter"}:
        np.testing.assert_allclose(said[name], expected[name], rtol=2e-4, atol=2e-4, err_msg=name)
    mine, original = header("ours"), header("theirs")
    assert list(mine) == list(original)
    for key in mine.keys() - {"rho", "gamma", "coef0"}:  # older versions keep those two in float32
        assert mine[key] == original[key]
    by_ours, by_theirs = (predict_alike(f"svm-predict {data}.test {model}") for model in ("ours", "theirs"))
    np.testing.assert_allclose(by_ours, by_theirs, atol=1e-4)


@pytest.mark.parametrize(
    "options", ["two", "-w1 3 -w-1 0.5 two", "-w7 4 -w7 0.5 -h 0 -m 1 four", "-s 1 four", "-t 4 four.kernel"]
)
@pytest.mark.parametrize("folds", [2, 7])
def test_cross_validation_draws_the_same_folds(ours, theirs, options, folds):
    line = f"svm-train -q -e 1e-6 -v {folds} {options}"
    assert ours(line).out == theirs(line).out
    assert not list(Path().glob("*.model"))


@pytest.mark.parametrize("options", ["-s 2 -v 3 two", "-s 3 -v 5 real", "-s 4 -v 4 real", "-v 500 two"])
def test_unstratified_cross_validation(ours, theirs, options):
    said, expected = (figures(run(f"svm-train -q -e 1e-6 {options}").out) for run in (ours, theirs))
    assert said.keys() == expected.keys()
    np.testing.assert_allclose(list(said.values()), list(expected.values()), rtol=1e-4)


@pytest.mark.parametrize("options", ["two", "four", "-s 1 four", "-s 3 real"])
def test_probabilities_pass_both_ways(ours, theirs, predict_alike, options):
    ours(f"svm-train -b 1 -g 0.5 {options} ours"), theirs(f"svm-train -b 1 -g 0.5 {options} theirs")
    test = f"{options.split()[-1]}.test"
    by_ours, by_theirs = (predict_alike(f"svm-predict -b 1 {test} {model}", digits=5) for model in ("ours", "theirs"))
    predict_alike(f"svm-predict {test} ours")
    if "real" in options:
        assert float(*header("ours")["probA"]) == pytest.approx(float(*header("theirs")["probA"]), rel=1e-3)
    else:
        assert np.abs(by_ours - by_theirs)[:, 1:].mean() < 0.04


def test_one_class_probabilities_follow_the_marks(ours):
    ours("svm-train -s 2 -b 1 -n 0.4 two")
    ours("svm-predict -b 1 two two.model out")
    assert Path("out").read_text().startswith("label normal outlier\n")
    label, normal, outlier = np.loadtxt("out", skiprows=1).T
    assert set(normal) == {0.001, *np.arange(1, 10) / 10, 0.999}
    assert normal[label < 0].max() <= 0.5 <= normal[label > 0].min()
    np.testing.assert_allclose(normal + outlier, 1)


def test_one_class_probabilities_pass_both_ways(ours, theirs, predict_alike):
    try:
        theirs("svm-train -s 2 -b 1 -e 1e-7 two theirs")
    except CalledProcessError:
        pytest.skip("this svm-train is older than 3.31, and has no one-class probabilities")
    ours("svm-train -s 2 -b 1 -e 1e-7 two ours")
    by_ours, by_theirs = (predict_alike(f"svm-predict -b 1 two.test {model}") for model in ("ours", "theirs"))
    assert np.abs(by_ours - by_theirs).max() < 0.11


def test_cross_validation_by_probabilities(ours):
    plain, calibrated = (figures(ours(f"svm-train -v 3 -b {b} four").out) for b in (0, 1))
    assert calibrated["Cross Validation Accuracy"] == pytest.approx(plain["Cross Validation Accuracy"], abs=12)


@pytest.mark.parametrize(
    "rows",
    [
        "5 1:1\n5 2:3\n",
        "1\n2\n1\n",
        "2 0:1 3:1\n1 0:-1\n2 1:2\n",
        "1 5:1 2147483647:1\n2 0:1 5:-1\n1 9:1 2000000000:2\n",
    ],
    ids=["one class", "no features", "feature 0", "huge indices"],
)
@pytest.mark.parametrize("t", [0, 2])
def test_unusual_rows(ours, theirs, predict_alike, rows, t):
    Path("rows").write_text(rows)
    ours(f"svm-train -t {t} rows ours"), theirs(f"svm-train -t {t} rows theirs")
    by_ours, by_theirs = (predict_alike(f"svm-predict rows {model}") for model in ("ours", "theirs"))
    np.testing.assert_array_equal(by_ours, by_theirs)
    predict_alike("svm-predict two.test ours")


def test_support_vectors_keep_their_digits(ours, predict_alike):
    Path("times").write_text("".join(f"{i // 5 % 2} 1:{1700000000.25 + i}\n" for i in range(20)))
    ours("svm-train -g 0.5 -c 10 times")
    assert predict_alike("svm-predict times times.model").tolist() == [i // 5 % 2 for i in range(20)]


def test_default_gamma_counts_a_listed_zero(ours):
    Path("rows").write_text("1 1:1 8:0\n-1 2:1\n")
    ours("svm-train rows")
    assert header("rows.model")["gamma"] == ["0.125"]
