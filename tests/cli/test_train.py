import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler

import widemargin
from widemargin.cli.commands import train
from widemargin.cli.learning import job
from widemargin.cli.options import KERNELS, MODELS


def reference(estimator):
    return make_pipeline(
        make_column_transformer((StandardScaler(), ["income", "balance"]), (OneHotEncoder(), ["city"])), estimator
    )


def test_a_classifier_and_its_score_are_those_of_scikit_learns_pipeline(program, shop):
    frame, pipeline = pd.read_csv("churn.csv"), reference(svm.SVC(tol=1e-8))
    results = program.json("train churn.csv --target churn --tol 1e-8")
    held_out = cross_val_predict(pipeline, frame, frame.churn, cv=StratifiedKFold(5, shuffle=True, random_state=0))
    assert results["task"] == "classification"
    assert results["left_out"].keys() == {"customer_id", "name"}
    assert results["scores"]["accuracy"] == pytest.approx((held_out == frame.churn).mean())
    assert results["scores"]["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(frame.churn, held_out))
    assert results["baseline"]["accuracy"] == pytest.approx(frame.churn.value_counts(normalize=True).max())
    expected = pipeline.fit(frame, frame.churn).decision_function(frame)
    assert widemargin.load("churn.wm").decision_function(frame) == pytest.approx(expected, abs=1e-5)


def test_a_regression_is_fitted_to_a_standardised_target_and_answers_in_its_units(program, shop):
    result = program("train shop.csv --target spend --tol 1e-8")
    mean, spread = shop.spend.mean(), shop.spend.std(ddof=0)
    expected = reference(svm.SVR(tol=1e-8)).fit(shop, (shop.spend - mean) / spread).predict(shop) * spread + mean
    assert widemargin.load("shop.wm").predict(shop) == pytest.approx(expected, abs=1e-2)
    assert "Task: regression" in result.stderr
    assert "Left out 'customer_id': looks like an identifier" in result.stderr
    assert "baseline (mean)" in result.stdout


def test_empty_cells_are_counted_and_rows_without_a_target_left_out(program, shop):
    shop.loc[:2, "income"] = shop.loc[3, "city"] = shop.loc[4:5, "spend"] = np.nan
    shop.to_csv("shop.csv", index=False)
    result = program("train shop.csv -t spend")
    assert "4 empty cells, in 'city', 'income'" in result.stderr
    assert "Left out 2 rows with no 'spend'" in result.stderr
    features = widemargin.load("shop.wm").transform(shop[:4])
    assert features[:3, 0] == pytest.approx(0, abs=1e-12)
    assert features[:, 2].tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("values", "task", "classes"),
    [
        (["+1", "-1", "NA"], "classification", ["+1", "-1"]),
        (["3", "1", "2"], "classification", ["1", "2", "3"]),
        (["EU", "NA", "AS"], "classification", ["AS", "EU", "NA"]),
        (["0.5", "1.5", "2.25"], "regression", []),
        ([str(number) for number in range(30)], "regression", []),
    ],
)
def test_the_task_follows_from_the_target(program, shop, values, task, classes):
    shop.assign(y=np.resize(values, len(shop))).to_csv("table.csv", index=False)
    results = program.json("train table.csv -t y --folds 0")
    assert (results["task"], results["classes"]) == (task, classes)


def test_labels_that_differ_only_in_spelling_need_a_decision(program, shop):
    Path("churn.csv").write_text(Path("churn.csv").read_text().replace("Yes", "yes", 5))
    assert "'yes' may be the class 'Yes'" in program.error("train churn.csv -t churn")
    assert program.json("train churn.csv -t churn --spellings merge")["classes"] == ["No", "Yes"]
    assert program.json("train churn.csv -t churn --spellings exact")["classes"] == ["No", "Yes", "yes"]


def test_codes_that_are_equal_as_numbers_need_a_decision(program, shop):
    shop.assign(code=np.resize(["250.1", "V70", "250.10", "v70"], len(shop))).to_csv("t.csv")
    assert "row 4, column 'code': '250.10' may be the category '250.1'" in program.error("train t.csv -t spend")
    for spellings, count in (("merge", 2), ("exact", 4)):
        program(f"train t.csv -t spend --folds 0 --spellings {spellings}")
        assert len(widemargin.load("t.wm").features.categories["code"]) == count


def test_a_weighted_class_may_be_absent_from_a_fold(program, shop):
    shop.sort_values("city", ascending=False).to_csv("t.csv")
    assert program.json("train t.csv -t city --class-weight Lima=3 --time-ordered")["folds"] == 3


def test_options_overrule_what_is_inferred_of_columns(program, shop):
    shop.assign(joined=[f"{day % 28 + 1}.02.2021" for day in range(len(shop))], shop_id=shop.index % 3).to_csv("t.csv")
    assert program.json("train t.csv -t spend")["left_out"].keys() == {"", "customer_id", "name", "joined"}
    assert widemargin.load("t.wm").features.categories.keys() == {"city", "shop_id"}
    program("train t.csv -t spend --keep customer_id --drop city --categorical balance")
    features = widemargin.load("t.wm").features
    assert (features.numbers, list(features.categories)) == (["customer_id", "income"], ["balance", "shop_id"])


@pytest.mark.parametrize("model", MODELS)
def test_every_estimator_can_be_chosen(program, shop, model):
    name, task = MODELS[model]
    data = "churn.csv -t churn" if task == "classification" else "shop.csv -t spend"
    results = program.json(f"train {data} --model {model} --tol 0.0005 --set max_iter=99999 -o m.wm")
    estimator = widemargin.load("m.wm").estimator
    assert (type(estimator).__name__, estimator.tol, estimator.max_iter) == (name, 0.0005, 99999)
    score = next(iter(results["scores"].values()))
    assert 0 < score < 0.3 if task == "outliers" else score > 0.8


def test_parameters_reach_the_estimator(program, shop):
    program("train churn.csv -t churn -C 3 --kernel poly --degree 2 --gamma auto --coef0 1 --class-weight yes=2")
    parameters = widemargin.load("churn.wm").estimator.get_params()
    expected = {"C": 3, "kernel": "poly", "degree": 2, "gamma": "auto", "coef0": 1, "class_weight": {"No": 1, "Yes": 2}}
    assert expected.items() <= parameters.items()
    assert set(KERNELS) == set(widemargin.kernels.functions.FORMULAS)


def test_groups_stay_in_one_fold(program):
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal(size=(40, 6))).assign(person=range(40), sick=random.permutation(40) % 2)
    visits = people.loc[people.index.repeat(5)]
    visits.to_csv("visits.csv", index=False)
    for command, score in (("train", lambda results: results["scores"]["accuracy"]), ("tune", lambda r: r["score"])):
        line = f"{command} visits.csv -t sick -C 100 --gamma 1"
        assert score(program.json(f"{line} --drop person")) > 0.95
        assert score(results := program.json(f"{line} --group person")) < 0.7
        assert results["features"] == 6


def test_time_ordered_rows_are_never_predicted_from_later_ones(program):
    walk = np.random.default_rng(0).normal(size=200).cumsum()
    pd.DataFrame({"time": np.arange(200) / 7, "level": walk}).to_csv("walk.csv", index=False)
    line = "train walk.csv -t level -C 10 --gamma 30"
    assert program.json(line)["scores"]["rmse"] < program.json(f"{line} --time-ordered")["scores"]["rmse"] / 2


def test_large_tables_say_what_was_done_to_save_time(program, shop, monkeypatch):
    monkeypatch.setattr(train, "MOST_WORK", 1)
    assert "one fold of 5" in program("train shop.csv -t spend").stderr
    assert program.json("train shop.csv -t spend --folds 5")["folds"] == 5
    monkeypatch.setattr(job, "MOST_KERNEL_ROWS", 100)
    assert "Chose a linear model" in program("train shop.csv -t spend").stderr
    assert type(widemargin.load("shop.wm").estimator) is widemargin.LinearSVR
    assert program.json("train shop.csv -t spend --gamma 0.1")["estimator"] == "SVR"


def test_the_rows_that_choose_c_and_gamma_are_not_scored(program, monkeypatch):
    X = np.random.default_rng(0).uniform(-1, 1, (800, 2))
    pd.DataFrame(X, columns=["a", "b"]).assign(y=np.sin(7 * X).prod(axis=1) > 0).to_csv("board.csv", index=False)
    plain, sizes, add = program.json("train board.csv -t y"), [], train.Tally.add
    monkeypatch.setattr(train, "ROWS_TO_SPARE", 800)
    monkeypatch.setattr(train.Tally, "add", lambda self, *pair: (sizes.append(len(pair[0])), add(self, *pair)))
    assert program.json("train board.csv -t y")["scores"]["accuracy"] > plain["scores"]["accuracy"] + 0.15
    assert sum(sizes) == 2 * 600  # the model's and the baseline's


def test_libsvm_text_keeps_its_zeros_whatever_its_indices(program):
    X, y = load_iris(return_X_y=True)
    dump_svmlight_file(X, y, "iris", zero_based=False, comment="Fisher")
    Path("iris").write_text(Path("iris").read_text().replace(" 4:", f" {2**31 - 1}:"))
    assert program.json("train iris --gamma 1 --tol 1e-8")["features"] == 4
    program("predict iris.wm iris -o out.csv --decision-values")
    expected = make_pipeline(MaxAbsScaler(), svm.SVC(gamma=1, tol=1e-8)).fit(X, y).decision_function(X)
    assert pd.read_csv("out.csv").filter(like="decision").to_numpy() == pytest.approx(expected, abs=1e-5)
    assert "line 2" in program.error("train -", input=f"1 1:1\n2 {2**31}:1\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--target"),
        ("-t spent", "no column 'spent'"),
        ("-t 5", "pass --no-header"),
        ("-t name", "too many to be classes"),
        ("-t city --task regression", "row 2, column 'city'"),
        ("-t spend --set size=3", "SVR has no parameter 'size'"),
        ("-t spend -C -1", "'C' parameter"),
        ("-t spend -C much", "not a valid float"),
        ("-t city --class-weight Rome=2", "'Rome'"),
        ("-t spend --model svc --task regression", "is for classification"),
        ("-t spend --group city --time-ordered", "Choose one"),
        ("-t spend -o shop.csv", "is also an input"),
        ("-t spend -o nowhere/m.wm", "nowhere/m.wm: No such file"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_the_files_as_they_were(program, shop, options, cause):
    Path("shop.wm").write_text("an earlier model")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in program.error(f"train shop.csv {options}")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_numbers_with_an_exception_and_totals_are_not_taken_for_data(program, shop):
    shop.astype({"income": str}).assign(income=lambda t: t.income.mask(t.index == 3, "unknown")).to_csv("t.csv")
    assert "row 5, column 'income': 'unknown'" in program.error("train t.csv -t spend")
    assert "1 empty cell," in program("train t.csv -t spend --missing unknown").stderr
    assert "1 empty cell," in program("predict t.wm t.csv").stderr
    Path("t.csv").write_text(shop.drop(columns="customer_id").to_csv(index=False) + "Total,,1,2,3\n")
    assert "row 122, column 'name': 'Total'" in program.error("train t.csv -t spend")
    Path("t.csv").write_text(shop.to_csv(index=False) + ",Total,,1,2,3\n")
    for line in ("train t.csv -t spend", "predict t.wm t.csv"):
        assert "row 122, column 'name': 'Total'" in program.error(line)


def test_help_loads_no_numerical_library():
    script = "import sys; from widemargin.cli.main import main\n"
    script += "for each in ['', 'train ', 'tune ']: main(f'{each}--help'.split(), standalone_mode=False)\n"
    script += "sys.exit('numpy' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.count("Examples:") == 3
