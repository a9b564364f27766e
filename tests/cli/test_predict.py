import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin
from widemargin.cli.tables import delimited


def cells(path):
    with Path(path).open(newline="") as file:
        return list(csv.reader(file))


def test_every_row_and_cell_is_kept_and_columns_are_matched_by_name(program, shop):
    program("train churn.csv -t churn --folds 0")
    new = shop[["balance", "name", "city", "income"]].rename(columns={"income": "INCOME"}).assign(code="007")
    new.assign(city=new.city.str.upper()).to_csv("new.csv", index=False)
    result = program("predict churn.wm new.csv -o out.csv")
    assert [row[:-1] for row in cells("out.csv")] == cells("new.csv")
    assert [row[-1] for row in cells("out.csv")] == ["prediction", *widemargin.load("churn.wm").predict(shop)]
    assert not result.stdout
    assert program("predict churn.wm new.csv").stdout == Path("out.csv").read_text()


def test_chunks_give_the_same_predictions_and_scores(program, shop, monkeypatch):
    program("train shop.csv -t spend --folds 0")
    monkeypatch.setattr(delimited, "LONGEST_ROW", 400)
    scores = program.json("predict shop.wm shop.csv -o out.csv")["scores"]
    predicted = pd.read_csv("out.csv").prediction
    assert predicted.to_numpy() == pytest.approx(widemargin.load("shop.wm").predict(shop))
    metrics = {"r2": r2_score, "rmse": root_mean_squared_error, "mae": mean_absolute_error}
    assert scores == pytest.approx({name: metric(shop.spend, predicted) for name, metric in metrics.items()})


def test_gaps_and_unknown_categories_are_predicted_and_counted(program, shop):
    program("train churn.csv -t churn --folds 0")
    Path("new.csv").write_text("city,income,balance,churn\nRome,90000,9,YES\nLima,,-9,\n")
    result = program("predict churn.wm new.csv -o out.csv")
    assert "1 empty cell, in 'income'" in result.stderr
    assert "1 cell, in 'city', had an unknown category" in result.stderr
    assert "On 1 row" in result.stdout
    assert len(cells("out.csv")) == 3


def test_probabilities_and_decision_values(program, shop):
    program("train shop.csv -t city --folds 0 --probability")
    program("predict shop.wm shop.csv --probabilities --decision-values -o out.parquet")
    out, model = pd.read_parquet("out.parquet"), widemargin.load("shop.wm")
    assert out.filter(like="probability_").to_numpy() == pytest.approx(model.predict_proba(shop))
    assert out.filter(like="decision_").to_numpy() == pytest.approx(model.decision_function(shop))
    assert (out.filter(like="probability_").idxmax(axis=1) == "probability_" + out.prediction).all()


@pytest.mark.parametrize(("high", "low"), [("+1", "-1"), ("10", "9"), ("Yes", "no"), ("1", "0")])
def test_a_decision_is_positive_for_the_larger_label(program, high, low):
    Path("t.csv").write_text(f"x,y\n0.5,{low}\n0.7,{low}\n9.5,{high}\n9.7,{high}\n")
    program("train t.csv -t y")
    program("predict t.wm t.csv --decision-values -o out.csv")
    assert (pd.read_csv("out.csv").decision > 0).tolist() == [False, False, True, True]


def test_a_model_of_a_parquet_file_reads_the_same_table_as_csv(program, shop):
    typed = shop.assign(member=shop.balance > 0, day=pd.Timestamp(2020, 1, 1), city=shop.city.astype("category"))
    typed.to_parquet("t.parquet")
    typed.to_csv("t.csv")
    program("train t.parquet -t spend --folds 0")
    scores = [program.json(f"predict t.wm t.{kind} -o out.csv")["scores"] for kind in ("parquet", "csv")]
    assert scores[0] == pytest.approx(scores[1])


def test_outliers_are_named(program, shop):
    program("train shop.csv --task outliers")
    pd.concat([shop, shop[:1].assign(income=1e6)]).to_csv("new.csv", index=False)
    assert program.json("predict shop.wm new.csv -o out.tsv.gz")["scores"]["outlier_share"] < 0.1
    assert pd.read_csv("out.tsv.gz", sep="\t").prediction.iloc[-1] == "outlier"


def test_text_stays_text_in_a_spreadsheet(program):
    Path("t.csv").write_text("x,=note,y\n" + '0.5,"=1+1, or so",@low\n0.7,-5,@low\n9.5,-a,+1\n9.7,+,+1\n')
    program("train t.csv -t y --drop =note")
    program("predict t.wm t.csv -o out.csv")
    _, notes, _, predictions = zip(*cells("out.csv"), strict=True)
    assert notes == ("'=note", "'=1+1, or so", "-5", "'-a", "+")
    assert predictions[1:] == ("'@low", "'@low", "+1", "+1")


def test_earlier_predictions_make_way(program, shop):
    program("train shop.csv -t spend --folds 0")
    for source, output in (("shop", "one"), ("one", "two"), ("two", "three")):
        program(f"predict shop.wm {source}.csv -o {output}.csv")
    assert sorted(cells("three.csv")[0][-3:]) == ["input_input_prediction", "input_prediction", "prediction"]


def test_a_model_from_python_predicts_and_reports(program, shop):
    X, y = shop[["income", "balance"]], (shop.spend > 450).astype(int)
    widemargin.save(model := make_pipeline(StandardScaler(), widemargin.SVC()).fit(X, y), "m.wm")
    shop.assign(y=y).to_csv("t.csv")
    assert program.json("predict m.wm t.csv -t y -o out.csv")["scores"]["accuracy"] == model.score(X, y)
    assert program.json("report m.wm t.csv -t y")["counts"] == widemargin.margin_report(model, X, y).counts
    assert "row 2, column 'income'" in program.error("predict m.wm -", input="income,balance\n,1\n")


def test_a_failure_in_a_late_row_leaves_the_earlier_output_whole(program, shop, monkeypatch):
    program("train shop.csv -t spend --folds 0")
    monkeypatch.setattr(delimited, "LONGEST_ROW", 400)
    Path("out.csv").write_text("earlier")
    Path("bad.csv").write_text(Path("shop.csv").read_text() + "1,a,Oslo,much,1,1\n")
    assert "row 122, column 'income': 'much'" in program.error("predict shop.wm bad.csv -o out.csv")
    assert Path("out.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("churn.wm few.csv", "no column 'income'"),
        ("churn.wm churn.csv -o churn.csv", "also an input"),
        ("churn.wm churn.csv -o churn.wm", "also an input"),
        ("churn.wm churn.csv --probabilities", "--probability"),
        ("churn.wm churn.csv --json", "-o"),
        ("churn.wm churn.csv -o out.xlsx", ".xlsx cannot be written"),
        ("churn.csv churn.wm", "churn.csv is not a widemargin model"),
    ],
)
def test_mistakes(program, shop, arguments, cause):
    program("train churn.csv -t churn --folds 0")
    shop.drop(columns="income").to_csv("few.csv")
    assert cause in program.error(f"predict {arguments}")


def test_the_report_finds_a_wrong_label_by_its_row_in_the_file(program):
    x = np.r_[np.linspace(0, 1, 20), np.linspace(3, 4, 20)]
    lines = [
        "x,y",
        "",
        "2.5,",
        *(f"{value},{'high' if value > 2 or row == 4 else 'low'}" for row, value in enumerate(x)),
    ]
    Path("t.csv").write_text("\n".join(lines))
    program("train t.csv -t y")
    [suspect] = program.json("report t.wm t.csv --top 1 -o all.csv")["suspects"]
    assert (suspect["row"], suspect["label"]) == (8, "high")
    assert pd.read_csv("all.csv").row.tolist() == list(range(4, 44))
    assert "Most likely to be mislabelled" in program("report t.wm t.csv").stdout
    Path("t.csv").write_text("\n".join(lines[:-1]))
    assert "not the table that t.wm was trained on" in program.error("report t.wm t.csv")


def test_a_regressions_report_is_in_the_targets_units(program, shop):
    program("train shop.csv -t spend --folds 0")
    assert program.json("report shop.wm shop.csv -o all.csv")["width"] == pytest.approx(0.2 * shop.spend.std(ddof=0))
    residuals = shop.spend - widemargin.load("shop.wm").predict(shop)
    assert pd.read_csv("all.csv").residual.to_numpy() == pytest.approx(residuals)
