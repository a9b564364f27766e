"""A disk that is full, and a compile cache that is unwritable, damaged or contested."""

import os

import numpy as np
import pytest
from reference import blobs
from sklearn.datasets import dump_svmlight_file

FULL_DISK = """
import contextlib, io, pathlib, resource, shlex
import numpy as np
import widemargin
from widemargin.cli.main import main

table = np.loadtxt("table.csv", delimiter=",", skiprows=1)
X, y = table[:, :-1], table[:, -1]
kernel, linear = widemargin.SVC().fit(X, y), widemargin.LinearSVC().fit(X, y)

def command(line):
    with contextlib.redirect_stderr(said := io.StringIO()), contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        try:
            main(shlex.split(line))
        except SystemExit as end:
            if end.code:
                raise OSError(said.getvalue()) from None

writers = [
    (widemargin.save, kernel, "saved.wm"),
    (widemargin.save_libsvm, kernel, "saved.libsvm"),
    (widemargin.save_liblinear, linear, "saved.liblinear"),
    (command, "train table.csv --target y -o model.wm"),
    (command, "tune table.csv --target y -C 1,2 --gamma 0.1 --plot grid.png -o tuned.wm"),
    (command, "predict model.wm table.csv -o predicted.csv"),
    (command, "predict model.wm table.csv -o predicted.csv.gz"),
    (command, "predict model.wm table.csv -o predicted.parquet"),
    (command, "report model.wm table.csv -o margins.csv"),
    (command, "svm-scale -s ranges rows"),
    (command, "svm-train rows model.libsvm"),
    (command, "svm-predict rows model.libsvm predicted"),
    (command, "liblinear-train rows model.liblinear"),
    (command, "liblinear-predict rows model.liblinear predicted"),
]

def files():
    return {path: path.read_bytes() for path in pathlib.Path().iterdir()}

usual = resource.getrlimit(resource.RLIMIT_FSIZE)
for write, *arguments in writers:
    write(*arguments)
    before = files()
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, usual[1]))
    try:
        write(*arguments)
    except OSError as error:
        assert "File too large" in str(error) and "Traceback" not in str(error), (arguments, error)
        print("refused")
    resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert files() == before, arguments
"""


def test_a_write_that_fails_says_why_and_leaves_the_earlier_file(run, tmp_path):
    X, y = blobs(200)
    np.savetxt(tmp_path / "table.csv", np.c_[X, y], "%g", ",", header="a,b,c,d,y", comments="")
    dump_svmlight_file(X, y, str(tmp_path / "rows"), zero_based=False)
    assert run(FULL_DISK) == ["refused"] * 14


DEFINE = """
from widemargin.machine.compiler import jit
square = jit(lambda x: x * x)
"""
ASK = "print(square(7), sum(square.stats.cache_hits.values()))\n"
COMPILED, LOADED = ["49", "0"], ["49", "1"]


def test_a_cache_on_a_full_disk_is_left_clean(run, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
    assert run(DEFINE + limit + ASK, NUMBA_CACHE_DIR=tmp_path) == COMPILED
    assert not list((tmp_path / "widemargin").iterdir())


def flip_a_bit_of_machine_code(entry):
    place = entry.index(b"\x7fELF") + 80
    return entry[:place] + bytes([entry[place] ^ 1]) + entry[place + 1 :]


def test_a_damaged_entry_is_replaced(run, tmp_path):
    assert run(DEFINE + ASK, NUMBA_CACHE_DIR=tmp_path) == COMPILED
    (entry,) = tmp_path.rglob("*.nbc")
    for damage in (lambda _: b"", lambda old: old[:-1], lambda old: old[::-1], flip_a_bit_of_machine_code):
        entry.write_bytes(damage(entry.read_bytes()))
        assert run(DEFINE + ASK, NUMBA_CACHE_DIR=tmp_path) == COMPILED
    assert run(DEFINE + ASK, NUMBA_CACHE_DIR=tmp_path) == LOADED


def test_eight_processes_compile_at_once(start, run, tmp_path):
    children = [start(DEFINE + "print(); input()\n" + ASK, NUMBA_CACHE_DIR=tmp_path) for _ in range(8)]
    for child in children:
        child.stdout.readline()
    for child in children:
        print(file=child.stdin, flush=True)
    assert [(child.stdout.read().split()[0], child.stderr.read()) for child in children] == [("49", "")] * 8
    assert len(list((tmp_path / "widemargin").iterdir())) == 1
    assert run(DEFINE + ASK, NUMBA_CACHE_DIR=tmp_path) == LOADED


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_user_with_no_home_and_no_right_to_the_package(run, tmp_path):
    tmp_path.chmod(0o777)
    # Root compiles first, to import what the other user may not be able to read.
    become = "import numba, os; numba.njit(lambda x: x * x)(7); os.setuid(54321)\n"
    assert run(DEFINE + become + ASK, HOME=None, XDG_CACHE_HOME=None, NUMBA_CACHE_DIR=None) == COMPILED
    assert not list(tmp_path.iterdir())
