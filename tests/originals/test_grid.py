"""svm-grid beside grid.py."""

import shutil
import sys
from pathlib import Path

import pytest

from widemargin.cli.originals import svm_grid

SMALL = "-log2c -1,5,3 -log2g 1,-3,-1 -v 3 -e 1e-6"


@pytest.fixture
def grid_py(theirs):
    if not (script := shutil.which("svm-grid")):
        pytest.skip("svm-grid is not installed: it is in Debian's libsvm-tools")
    return lambda line: theirs(f"{sys.executable} {script} -svmtrain {shutil.which('svm-train')} -gnuplot null {line}")


@pytest.mark.parametrize(
    "options",
    [
        f"{SMALL} four",
        "-log2c -5,7,2 -log2g null -t 0 -e 1e-6 two",
        "-log2c null -log2g -1,0,0.3 -s 1 -w1 2 -e 1e-6 two",
    ],
)
def test_same_lines_as_the_original(ours, grid_py, options):
    assert ours(f"svm-grid -gnuplot null -svmtrain nowhere {options}").out == grid_py(f"-out theirs {options}").out
    assert Path(f"{options.split()[-1]}.out").read_text() == Path("theirs").read_text()
    assert not list(Path().glob("*.png"))


def test_resumes_the_originals_file(ours, grid_py):
    grid_py("-log2c -1,2,3 -log2g 1,0,-1 -v 3 two")
    shutil.copy("two.out", "theirs")
    said = ours(f"svm-grid -gnuplot null {SMALL} -resume two").out
    assert said == grid_py(f"{SMALL} -out theirs -resume theirs two").out
    assert Path("two.out").read_text() == Path("theirs").read_text()
    assert ours(f"svm-grid -gnuplot null -resume {SMALL} two").out.count("[resumed]") == 15


def test_regression_minimises_the_error_and_is_drawn(ours):
    pytest.importorskip("matplotlib")
    *lines, last = ours(f"svm-grid {SMALL} -s 3 -out null real").out.splitlines()
    C, gamma, rate = last.split()
    assert float(rate) == min(float(line.split()[3]) for line in lines)
    alone = ours(f"svm-train -s 3 -v 3 -e 1e-6 -c {C} -g {gamma} real").out
    assert float(alone.splitlines()[0].split()[-1]) == pytest.approx(float(rate), rel=1e-4)
    assert Path("real.png").read_bytes().startswith(b"\x89PNG")
    assert not Path("null").exists()


def test_an_interrupted_search_can_be_resumed(ours, monkeypatch):
    def interrupted(*arguments, search=svm_grid.search):
        yield next(search(*arguments))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(svm_grid, "search", interrupted)
        ours(f"svm-grid -gnuplot null {SMALL} two")
    said = ours(f"svm-grid -gnuplot null {SMALL} -resume two").out
    assert (said.count("[resumed]"), said.count("[local]")) == (1, 14)
