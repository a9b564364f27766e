import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn import model_selection, svm
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import widemargin
from widemargin.cli.commands import compile as warming

PNG = b"\x89PNG"


def columns():
    return make_column_transformer((StandardScaler(), ["income", "balance"]), (OneHotEncoder(), ["city"]))


def test_the_grid_is_scikit_learns_with_the_scaling_fitted_in_each_fold(program, shop):
    frame = pd.read_csv("churn.csv")
    expected = model_selection.GridSearchCV(
        make_pipeline(columns(), svm.SVC(tol=1e-8)),
        {"svc__C": [0.1, 10], "svc__gamma": [0.1, 5]},
        scoring="roc_auc",
        cv=model_selection.StratifiedKFold(5, shuffle=True, random_state=0),
    ).fit(frame, frame.churn)
    results = program.json("tune churn.csv -t churn -C 0.1,10 --gamma 0.1,5 --scoring roc_auc --tol 1e-8")
    assert [each["score"] for each in results["grid"]] == pytest.approx(expected.cv_results_["mean_test_score"])
    assert results["baseline"] == 0.5
    decisions = widemargin.load("churn.wm").decision_function(frame)
    assert decisions == pytest.approx(expected.decision_function(frame), abs=1e-4)
    assert Path("churn-grid.png").read_bytes().startswith(PNG)


@pytest.mark.parametrize(("options", "positive"), [("", "Yes"), ("--positive no", "No")])
@pytest.mark.parametrize("scoring", ["f1", "average_precision"])
def test_a_one_sided_score_is_for_the_positive_class(program, shop, scoring, options, positive):
    frame = pd.read_csv("churn.csv")
    folds = model_selection.StratifiedKFold(5, shuffle=True, random_state=0)
    pipeline = make_pipeline(columns(), svm.SVC(gamma=3, tol=1e-8))
    expected = model_selection.cross_val_score(pipeline, frame, frame.churn == positive, scoring=scoring, cv=folds)
    results = program.json(f"tune churn.csv -t churn -C 1 --gamma 3 --tol 1e-8 --scoring {scoring} {options}")
    assert results["score"] == pytest.approx(expected.mean())


def test_a_regression_is_scored_in_the_targets_units(program, shop):
    line = "shop.csv -t spend -C 1 --gamma 0.1 --tol 1e-8"
    tuned, trained = program.json(f"tune {line} --scoring neg_mean_absolute_error"), program.json(f"train {line}")
    assert (-tuned["score"], -tuned["baseline"]) == pytest.approx([trained[k]["mae"] for k in ("scores", "baseline")])


def test_without_a_grid_it_finds_one_and_stars_the_best(program, shop):
    result = program("tune shop.csv -t spend --plot maps.svg")
    [best] = [word for word in result.stdout.split() if word.startswith("*")]
    assert float(best[1:]) > 0.98
    assert "gamma=" in result.stdout
    assert "<svg" in Path("maps.svg").read_text()


def test_a_linear_model_is_searched_along_c_and_any_other_parameter(program, shop):
    grid = program.json("tune churn.csv -t churn --model linear-svc --grid fit_intercept=true,false")["grid"]
    assert {tuple(each["parameters"]) for each in grid} == {("C", "fit_intercept")}


@pytest.mark.filterwarnings("default")
def test_a_failed_candidate_is_told_without_a_traceback(program, shop):
    said = program("tune churn.csv -t churn -C 1 --gamma 1 --grid kernel=rbf,chi2").stderr
    assert "Negative values" in said and "Traceback" not in said and ".py" not in said


def test_only_a_picture_that_was_asked_for_needs_matplotlib(program, shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in program("tune churn.csv -t churn -C 1 --gamma 1").stderr
    assert Path("churn.wm").exists()
    assert "pip install matplotlib" in program.error("tune churn.csv -t churn --plot maps.png")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--task outliers", "no labels"),
        ("--scoring best", "not one of"),
        ("-C 1,-1", "'C' parameter"),
        ("--grid size=1,2", "no parameter 'size'"),
        ("--positive Yes", "such as f1"),
        ("--scoring r2", "does not suit this classification"),
        ("--scoring neg_log_loss", "--probability"),
        ("--folds 1", "two folds"),
        ("--plot maps.txt", ".png"),
    ],
)
def test_mistakes(program, shop, options, cause):
    assert cause in program.error(f"tune churn.csv -t churn {options}")
    assert sorted(path.name for path in Path().iterdir()) == ["churn.csv", "shop.csv"]


def test_the_demo_draws_the_example_and_reads_digits(program):
    results = program.json("demo")
    assert results["digits"]["accuracy"] > 0.98
    assert [each["kernel"] for each in results["example"]] == ["linear", "poly", "rbf"]
    assert Path("widemargin-demo.png").read_bytes().startswith(PNG)


def test_compile_says_where_the_code_is(program, monkeypatch):
    first = next(warming.tables())
    monkeypatch.setattr(warming, "tables", lambda: [first])  # all of them take minutes on an empty cache
    assert any(Path(program.json("compile --kernel rbf")["folders"][0]).glob("*.nbc"))
