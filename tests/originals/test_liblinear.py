"""liblinear-train and liblinear-predict beside the originals."""

import re
from pathlib import Path

import numpy as np
import pytest

CASES = [(s, data) for s in range(8) for data in ("two", "four")] + [(s, "real") for s in (11, 12, 13)]


def parts(path):
    header, _, weights = Path(path).read_text().partition("\nw\n")
    return header, np.loadtxt(weights.splitlines())


def values(name, text):
    return [float(value) for value in re.findall(rf"{name} ?= ?(-?[\d.]+)", text)]


@pytest.mark.parametrize("bias", [-1, 2])
@pytest.mark.parametrize(("s", "data"), CASES)
def test_every_type(ours, theirs, predict_alike, s, data, bias):
    line = f"liblinear-train -s {s} -B {bias} -c 0.5 -p 0.2 -w1 2 -w3 1.5 -e 1e-6 {data}"
    said, expected = ours(f"{line} ours").out, theirs(f"{line} theirs").out
    assert parts("ours")[0] == parts("theirs")[0]
    np.testing.assert_allclose(parts("ours")[1], parts("theirs")[1], atol=3e-3)
    if s not in (0, 2, 11):
        np.testing.assert_allclose(values("Objective value", said), values("Objective value", expected), rtol=1e-4)
    if s != 4:  # where LIBLINEAR counts rounding errors as multipliers
        np.testing.assert_allclose(values("nSV", said), values("nSV", expected), atol=2)
    assert re.findall("#nonzeros.*", said) == re.findall("#nonzeros.*", expected)
    for model in ("ours", "theirs"):
        predict_alike(f"liblinear-predict {data}.test {model}")
        if s in (0, 6, 7):
            predict_alike(f"liblinear-predict -b 1 {data}.test {model}", digits=5)


@pytest.mark.parametrize("options", ["-s 21 -n 0.31", *(f"-s {s} -B 1 -R" for s in (0, 2, 5, 6, 11))])
def test_what_only_newer_versions_have(ours, options):
    library = pytest.importorskip("liblinear.liblinearutil", reason="liblinear-official is not installed")
    data = "real" if "11" in options else "blob"
    ours(f"liblinear-train {options} -e 1e-7 {data} ours")
    library.save_model("theirs", library.train(*library.svm_read_problem(data), f"{options} -e 1e-7 -q"))
    np.testing.assert_allclose(parts("ours")[1], parts("theirs")[1], atol=3e-3)
    np.testing.assert_allclose(
        *(np.array(values("rho", parts(m)[0].replace("rho", "rho="))) for m in ("ours", "theirs")), rtol=1e-4
    )
    for model in ("ours", "theirs"):
        ours(f"liblinear-predict {data}.test {model} out")
        expected = library.predict(*library.svm_read_problem(f"{data}.test"), library.load_model(model), "-q")[0]
        np.testing.assert_allclose(np.loadtxt("out"), expected, atol=1e-12)


@pytest.mark.parametrize("options", ["-s 2 two", "-s 0 -B 1 four", "-s 5 four", "-s 11 real"])
def test_cross_validation_draws_the_same_folds(ours, theirs, options):
    said, expected = (run(f"liblinear-train -q -v 4 -e 1e-7 {options}").out for run in (ours, theirs))
    assert re.sub(r"[\d.]+", "", said) == re.sub(r"[\d.]+", "", expected)
    np.testing.assert_allclose(values("", said), values("", expected), rtol=1e-5)


@pytest.mark.parametrize("options", ["two", "-s 0 -v 3 four", "-s 2 -c 0.25 -B 1 four"])
def test_search_for_c(ours, theirs, options):
    said, expected = (run(f"liblinear-train -C -e 1e-6 {options}").out.splitlines() for run in (ours, theirs))
    assert said[:8] == expected[:8]
    assert said[-1] == expected[-1]


def test_search_for_c_and_p(ours, theirs):
    said, expected = (run("liblinear-train -C -s 11 -p 0.5 -v 2 -e 1e-7 real").out for run in (ours, theirs))
    assert said.splitlines()[:3] == expected.splitlines()[:3]
    assert re.fullmatch(r"Best C = \S+ Best p = \S+  CV MSE = \S+", said.splitlines()[-1])
    assert values("MSE", said) == pytest.approx(values("MSE", expected), rel=1e-4)
    assert values("Best p", said) == values("Best p", expected)


@pytest.mark.parametrize("rows", ["5 1:1\n5 2:3\n", "1 3:1 90000:2\n2 7:1\n3 3:-1\n", "1 1:1\n2 1:-1\n2\n"])
@pytest.mark.parametrize("options", ["-s 0", "-s 2 -B 0", "-s 2 -w2 0"])
def test_unusual_rows(ours, theirs, predict_alike, rows, options):
    Path("rows").write_text(rows)
    for run, model in ((ours, "ours"), (theirs, "theirs")):
        run(f"liblinear-train {options} -e 1e-6 rows {model}")
        predict_alike(f"liblinear-predict rows {model}")
    np.testing.assert_allclose(parts("ours")[1], parts("theirs")[1], atol=1e-4)
