"""Ctrl-C, as a real signal, in calls and commands that would otherwise go on for long."""

import signal
import time

import numpy as np
import pytest
from reference import blobs
from sklearn.datasets import dump_svmlight_file

from widemargin import SVC, GridSearchCV, save, save_libsvm

PATIENCE = 60

CALLS = """
import pickle, time, warnings
import numpy as np
from widemargin import *

warnings.simplefilter("ignore")
random = np.random.default_rng(0)
X, y = random.normal(size=(200_000, 30)), random.integers(9, size=200_000)
two, few = y % 2, slice(500)
slow_to_predict = SVC(kernel="laplacian", max_iter=20_000).fit(X[:40_000], two[:40_000])
many_rows = np.tile(X.astype(np.float32), (10, 1))
search = GridSearchCV(SVC(C=1000), {"gamma": [0.01, 0.1]}, cv=2)
calls = [
    (SVC(C=1000), lambda model, rows: model.fit(X[rows], two[rows])),
    (SVC(C=1000, probability=True), lambda model, rows: model.fit(X[rows], y[rows])),
    (SVR(C=1000), lambda model, rows: model.fit(X[rows], y[rows])),
    (LinearSVC(loss="hinge", C=1e6, tol=1e-12), lambda model, rows: model.fit(X[rows], y[rows])),
    (slow_to_predict, lambda model, rows: model.predict(many_rows[rows])),
    (search, lambda model, rows: model.fit(X[rows], y[rows])),
    (search, lambda model, rows: cross_val_score(model.estimator, X[rows], y[rows])),
    (SVC(kernel="sigmoid"), lambda model, rows: leave_one_out(model, X[:9000][rows][rows], two[:9000][rows][rows])),
]
for number, (model, call) in enumerate(calls):
    call(model, few)
    before = dict(vars(model))
    try:
        print("calling")
        while True:
            finished = call(model, slice(None))
            before = dict(vars(model))
    except KeyboardInterrupt:
        assert vars(model).keys() == before.keys() and all(vars(model)[name] is before[name] for name in before), number
    spent = time.process_time()
    time.sleep(0.1)
    assert time.process_time() - spent < 0.09, f"call {number} left a thread working"
    call(model, few)
"""


def test_a_call_ends_with_its_threads_and_leaves_the_earlier_model(start):
    child, interrupted = start(CALLS), 0
    for _ in child.stdout:
        time.sleep(0.4)
        child.send_signal(signal.SIGINT)
        interrupted += 1
    assert (child.stderr.read(), child.wait(), interrupted) == ("", 0, 8)


def test_a_search_that_is_interrupted_in_its_refit_keeps_the_earlier_results():
    def press_ctrl_c(_):
        raise KeyboardInterrupt

    search = GridSearchCV(SVC(), {"C": [1]}, cv=2).fit(*blobs(40))
    results = search.cv_results_
    with pytest.raises(KeyboardInterrupt):
        search.set_params(refit=press_ctrl_c).fit(*blobs(50))
    assert search.cv_results_ is results


COMPILING = """
import sys
from widemargin.machine.compiler import jit

def press_ctrl_c(frame, event, _):
    if frame.f_code.co_name == "_raw_object_cache_notify":  # called by LLVM, which cannot pass an exception on
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

double = jit(lambda x: 2 * x)
sys.setprofile(press_ctrl_c)
try:
    double(1)
except KeyboardInterrupt:
    print(double(21))
"""


def test_an_interrupted_compilation_can_be_taken_up_again(run, tmp_path):
    assert run(COMPILING, NUMBA_CACHE_DIR=tmp_path) == ["42"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    X, y = random.normal(size=(60_000, 4)).round(3), random.integers(2, size=60_000)
    np.savetxt(folder / "table.csv", np.c_[X, y], "%g", ",", header="a,b,c,d,y", comments="")
    dump_svmlight_file(X, y, str(folder / "rows"), zero_based=False)
    save(model := SVC().fit(X[:100], y[:100]), folder / "model.wm")
    save_libsvm(model, folder / "model")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "train {}/table.csv --target y -C 1e6 --gamma 3 -o output",
        "tune {}/table.csv --target y -C 1e5,1e6 --gamma 3 -o output",
        "predict {}/model.wm - -o output",
        "svm-train -c 1e6 -g 3 {}/rows output",
        "svm-predict - {}/model output",
        "liblinear-train - output",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_command_leaves_the_earlier_output(command, inputs, start, tmp_path):
    (tmp_path / "output").write_text("earlier")
    child = start("from widemargin.cli.main import main; main()", *(word.format(inputs) for word in command.split()))
    while child.poll() is None and not any(tmp_path.glob(".output.*")):
        time.sleep(0.01)
    time.sleep(0.3)
    child.send_signal(signal.SIGINT)
    assert child.wait(PATIENCE) != 0
    assert child.stderr.read().split()[-1] == "Aborted!"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"output": "earlier"}
