"""What the plots draw, read back from matplotlib's objects."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import loguniform
from sklearn import svm
from sklearn.datasets import load_iris, make_moons
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, SVR, GridSearchCV, OneClassSVM, RandomizedSearchCV, plots
from widemargin.analysis import example

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:widemargin")
X, y = make_moons(80, noise=0.3, random_state=0)


@pytest.fixture
def ax():
    plt.switch_backend("agg")
    yield plt.subplots()[1]
    plt.close("all")


def labelled(ax, label):
    return next(each for each in ax.get_children() if str(each.get_label()).startswith(label))


def lines(ax):
    """The points on each contour line."""
    return [each.get_paths()[0].vertices for each in ax.collections if getattr(each, "filled", True) is False]


@pytest.mark.parametrize("rows", [X, sp.csr_matrix(X), X.tolist()], ids=type)
def test_lines_and_marks_lie_where_the_model_says(ax, rows):
    model = SVC(C=3).fit(rows, y)
    assert plots.plot_decision_regions(model, rows, y, ax=ax) is ax
    for points, level in zip(lines(ax), (0, -1, 1), strict=True):
        np.testing.assert_allclose(model.decision_function(points), level, atol=0.01)
    reference = svm.SVC(C=3, tol=1e-8).fit(X, y)
    bounded = np.abs(reference.dual_coef_[0]) == 3
    for label, which in (("free", ~bounded), ("bounded", bounded)):
        np.testing.assert_array_equal(labelled(ax, label).get_offsets(), X[np.sort(reference.support_[which])])


def test_a_model_that_refuses_negative_features_is_drawn_from_zero(ax):
    rows = X - X.min(axis=0)
    assert plots.plot_decision_regions(SVC(kernel="chi2").fit(rows, y), rows, y, ax=ax).get_xlim()[0] == 0
    plots.plot_tube(SVR(kernel="chi2").fit(rows[:, :1], y), rows[:, :1], y, ax=ax)
    assert labelled(ax, "f(x)").get_xdata()[0] == 0


def test_many_classes_through_a_pipeline_with_names_that_are_not_formulas(ax):
    rows, labels = load_iris(return_X_y=True)
    frame, labels = pd.DataFrame(rows[:, 2:], columns=["$_$", "b"]), np.array(["$^$", "b", "c"])[labels]
    model = make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo")).fit(frame, labels)
    plots.plot_decision_regions(model, frame, labels, ax=ax).figure.canvas.draw()
    first_margin = model.decision_function(pd.DataFrame(lines(ax)[3], columns=frame.columns))[:, :2].min(axis=1)
    np.testing.assert_allclose(first_margin, 1, atol=0.01)
    assert len(ax.get_legend().get_texts()) == 7


def test_one_class(ax):
    model = OneClassSVM(nu=0.2).fit(X)
    plots.plot_decision_regions(model, X, ax=ax)
    np.testing.assert_array_equal(labelled(ax, "outlier").get_offsets(), X[model.predict(X) < 0])


@pytest.mark.parametrize("rows", [X[:, :1], X], ids=["one feature", "two"])
def test_the_tube_has_the_free_support_vectors_on_its_edge(ax, rows):
    plots.plot_tube(SVR(epsilon=0.3).fit(rows, y), rows, y, ax=ax)
    for points in (labelled(ax, "free").get_offsets(), labelled(ax, "tube").get_paths()[0].vertices):
        off = points[:, 1] - np.interp(points[:, 0], *labelled(ax, "f(x)").get_data())
        assert len(off) and np.allclose(np.abs(off), 0.3, atol=2e-3)


def test_the_histogram_holds_every_row_with_the_free_ones_at_one(ax):
    plots.plot_margins(SVC().fit(X, y), X, y, ax=ax)
    assert sum(bar.get_height() for bar in ax.patches) == len(y)
    assert [bar.get_center()[0] for bar in ax.containers[1] if bar.get_height()] == [pytest.approx(1)]


@pytest.mark.parametrize(
    ("show", "column"), [("score", "mean_test_score"), ("support_fraction", "mean_support_fraction")]
)
def test_heat_maps(ax, show, column):
    grid = {"svc__C": [0.3, 3, 30], "svc__gamma": [0.1, 1, 10, 100], "svc__shrinking": [True]}
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid).fit(X, y)
    plots.plot_search(search, show, ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array(), search.cv_results_[column].reshape(3, 4))
    assert tuple(labelled(ax, "best").get_center()) == divmod(search.best_index_, 4)[::-1]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("svc__gamma", "svc__C")


def test_a_cell_shows_the_best_of_the_other_parameters(ax):
    grid = {"C": [0.3, 3], "gamma": [1, "scale"], "kernel": ["poly", "rbf"]}
    search = GridSearchCV(SVC(), grid, scoring=["accuracy", "f1"], refit=False).fit(X, y)
    plots.plot_search(search, metric="f1", ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array(), search.cv_results_["mean_test_f1"].reshape(2, 2, 2).max(2))


def test_random_candidates_are_dots(ax):
    candidates = {"C": loguniform(0.3, 100), "gamma": loguniform(0.1, 10)}
    search = RandomizedSearchCV(SVC(), candidates, random_state=0).fit(X, y)
    plots.plot_search(search, ax=ax)
    assert labelled(ax, "best").get_offsets().tolist() == [[search.best_params_["gamma"], search.best_params_["C"]]]


def test_the_worked_example(ax, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "worked_example.py"))
    kernels = [lambda a, b: a @ b.T, lambda a, b: (5 + 10 * a @ b.T) ** 3, "rbf"]
    for panel, kernel in zip(plt.gcf().axes, kernels, strict=True):
        scores = cross_val_score(svm.SVC(kernel=kernel, gamma=2), example.X.copy(), example.y.copy(), cv=5)
        assert panel.get_title().endswith(f"{scores.mean():.2f} ± {scores.std():.2f}")
    assert (tmp_path / "worked-example.png").stat().st_size > 10_000


def test_refusals(monkeypatch):
    wide = np.c_[X, X]
    with pytest.raises(ValueError, match="2 features"):
        plots.plot_decision_regions(SVC().fit(wide, y), wide, y)
    with pytest.raises(TypeError, match="plot_tube"):
        plots.plot_decision_regions(SVR().fit(X, y), X, y)
    with pytest.raises(ValueError, match="did not set 'nu'"):
        plots.plot_search(GridSearchCV(SVC(), {"C": [1]}).fit(X, y), x="nu")
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match="pip install matplotlib"):
        plots.plot_margins(SVC().fit(X, y), X, y)
