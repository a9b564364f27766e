import shutil
import subprocess
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest


def write_rows(path, labels, X, first=1):
    lines = (
        " ".join([f"{label:.6g}", *(f"{j}:{x:.6g}" for j, x in enumerate(row, first) if x or not first)])
        for label, row in zip(labels, X, strict=True)
    )
    path.write_text("\n".join(lines) + "\n")


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    """A folder with `two`, `four`, `real` and `blob`, each also as `.test`, `.kernel` and `.kernel.test`.

    The test rows have a feature that training never saw. `blob` lies off the origin, as a one-class model needs.
    """
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(200, 7)) * (rng.random((200, 7)) < 0.7) / 2).round(4)
    X[:140, 6] = 0
    scores = X[:, :4] + 0.25 * rng.normal(size=(200, 4))
    targets = {
        "two": np.where(scores[:, 0] > scores[:, 1], 1, -1),
        "four": np.array([7, -2, 0, 3])[scores.argmax(axis=1)],
        "real": scores.sum(axis=1) + X[:, 4] ** 2,
    }
    serials = np.r_[rng.permutation(140), np.zeros(60)] + 1
    gram = (1 + X @ X[:140].T) ** 2 + np.eye(200, 140)
    kernel = np.column_stack([serials, gram[:, serials[:140].argsort()]])
    for name, y in (*targets.items(), ("blob", targets["two"])):
        for suffix, rows in (("", slice(140)), (".test", slice(140, None))):
            write_rows(tmp_path / f"{name}{suffix}", y[rows], X[rows] + (name == "blob"))
            write_rows(tmp_path / f"{name}.kernel{suffix}", y[rows], kernel[rows], first=0)


@pytest.fixture
def ours(capsys):
    def run(line, status=0):
        name, *argv = line.split()
        found = import_module(f"widemargin.cli.originals.{name.replace('-', '_')}").main(argv)
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def theirs():
    def run(line):
        if not shutil.which(name := line.split()[0]):
            pytest.skip(f"{name} is not installed: it is in Debian's libsvm-tools or liblinear-tools")
        done = subprocess.run(line.split(), capture_output=True, text=True, check=True)
        return SimpleNamespace(out=done.stdout, err=done.stderr)

    return run


@pytest.fixture
def predict_alike(ours, theirs):
    """Asserts that both programs say and write the same, and returns what they wrote."""

    def check(line, digits=9):
        assert ours(f"{line} ours.out").out == theirs(f"{line} theirs.out").out
        with Path("ours.out").open() as mine, Path("theirs.out").open() as original:
            if "-b 1" in line and "real" not in line:
                assert mine.readline() == original.readline()
            found, expected = np.loadtxt(mine), np.loadtxt(original)
        np.testing.assert_allclose(found, expected, rtol=10.0**-digits, atol=1e-11)
        return found

    return check
