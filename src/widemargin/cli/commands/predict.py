"""`widemargin predict`: a table with a model's predictions added, a chunk at a time."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

import click
import numpy as np
import pyarrow as pa
from tqdm import tqdm

from widemargin.cli.console import counted, on_terminal, print_json, say
from widemargin.cli.learning.inference import refuse_totals
from widemargin.cli.learning.saved import as_table_model, load_on, svm_of
from widemargin.cli.learning.scores import Tally, score_table
from widemargin.cli.tables.source import Source
from widemargin.cli.tables.writing import table_writer
from widemargin.machine.arrays import Array, Matrix
from widemargin.machine.threads import threads
from widemargin.persistence.rows import Rows, listed
from widemargin.persistence.table_model import TableModel, Task
from widemargin.training.tasks import class_pairs


def run(
    model_path: str,
    source: Source,
    *,
    output: str,
    target: str | None,
    probabilities: bool,
    decision_values: bool,
    jobs: int | None,
    device: str | None,
    json: bool,
) -> None:
    if json and output == "-":
        raise ValueError("--json takes standard output, so name a file for the predictions with -o.")
    saved, tally, count = load_on(model_path, device or "cpu"), None, 0
    if probabilities and not hasattr(svm_of(saved), "predict_proba"):
        raise ValueError(f"{model_path} gives no probabilities. Train a classifier with --probability.")
    if decision_values and not hasattr(svm_of(saved), "decision_function"):
        raise ValueError(f"{model_path} is a regression, whose predictions are its only decision values.")
    empty: Counter[str] = Counter()
    unknown: Counter[str] = Counter()
    bar = tqdm(unit=" rows", unit_scale=True, leave=False, disable=output == "-" or not on_terminal())
    with table_writer(output, model_path, source.path) as write, threads(jobs), bar:
        for chunk in source.map(partial(predicted_chunk, saved, target, probabilities, decision_values)):
            tally = tally or Tally(chunk.task)
            for total, gaps in zip((empty, unknown), chunk.gaps, strict=True):
                total.update(gaps)
            write(chunk.table)
            tally.add(chunk.truth, chunk.predicted)
            count += chunk.table.num_rows
            bar.update(chunk.table.num_rows)
    if empty:
        say(f"{counted(empty.total(), 'empty cell')}, in {listed(list(empty))}, took the training rows' mean.")
    if unknown:
        say(f"{counted(unknown.total(), 'cell')}, in {listed(list(unknown))}, had an unknown category.")
    if output != "-":
        say(f"Wrote {counted(count, 'row')} to {output}.")
    assert tally is not None
    if json:
        print_json({"output": output, "rows": count, "scored_rows": tally.rows, "scores": tally.scores()})
    elif tally.rows:
        click.echo(score_table(f"On {counted(tally.rows, 'row')}", {"model": tally.scores()}), err=output == "-")


class Predicted(NamedTuple):
    """Some rows with their answers added. `truth` and `predicted` are for those that can be scored."""

    table: pa.Table
    task: Task
    gaps: tuple[Counter[str], Counter[str]]
    truth: Array
    predicted: Array


def predicted_chunk(
    saved: Any, target: str | None, probabilities: bool, decision_values: bool, rows: Rows
) -> Predicted:
    model = as_table_model(saved, rows, target)
    raw = model.features.parse(rows)
    added = answers(model, raw, probabilities, decision_values)
    truth, known = np.zeros(len(rows)), np.zeros(len(rows), bool)
    if model.target.task == "outliers" or (model.target.name is not None and rows.find(model.target.name)):
        truth, known = model.target.read(rows)
    if model.target.task == "regression" and known[-1]:
        refuse_totals(rows)  # which would swamp the score
    table, gaps = with_columns(rows.table, added), model.features.gaps(raw)
    return Predicted(table, model.target.task, gaps, truth[known], added["prediction"][known])


def answers(model: TableModel, raw: Matrix, probabilities: bool, decision_values: bool) -> dict[str, Array]:
    estimator, labels = model.estimator, model.target.labels
    X = model.features.encode(raw)
    predicted = model.target.decode(estimator.predict(X))
    added = {"prediction": predicted.astype(str) if labels else predicted}
    classes = [str(label) for label in getattr(estimator, "classes_", ())]
    if probabilities:
        added |= zip((f"probability_{label}" for label in classes), estimator.predict_proba(X).T, strict=True)
    if decision_values:
        values, names = estimator.decision_function(X), classes
        if values.ndim == 1:
            is_reversed = labels and model.target.positive != classes[1]  # as text, +1 comes before -1
            return added | {"decision": -values if is_reversed else values}
        if getattr(svm_of(estimator), "decision_function_shape", "ovr") == "ovo":
            names = [f"{classes[i]}_{classes[j]}" for i, j in zip(*class_pairs(len(classes)), strict=True)]
        added |= zip((f"decision_{name}" for name in names), values.T, strict=True)
    return added


def with_columns(table: pa.Table, added: dict[str, Array]) -> pa.Table:
    """The input's own columns are all kept, and make way where a name is needed."""
    names = table.column_names
    for place, name in enumerate(names):
        while names[place] in added or (names[place] != name and names.count(names[place]) > 1):
            names[place] = f"input_{names[place]}"
    return pa.table([*table.columns, *map(np.ascontiguousarray, added.values())], [*names, *added])
