"""`widemargin report`: the margin report of a saved model, with the row numbers of its training file."""

from __future__ import annotations

import click
import numpy as np
import pyarrow as pa

from widemargin.analysis import display
from widemargin.analysis.margins import NOT_AS_FITTED, margin_report
from widemargin.cli.console import counted, print_json, say
from widemargin.cli.learning.saved import as_table_model, load_on, svm_of
from widemargin.cli.tables.source import Source
from widemargin.cli.tables.writing import table_writer

IN_TARGET_UNITS = ("residual", "margin", "slack")


def run(model_path: str, source: Source, *, output: str | None, target: str | None, top: int, json: bool) -> None:
    saved, rows = load_on(model_path, "cpu"), source.read()
    model = as_table_model(saved, rows, target)
    if not hasattr(svm_of(model), "kernel"):
        raise ValueError(f"{model_path} is a linear model, which keeps no multipliers. Train it with --kernel linear.")
    if model.target.name is None and model.target.task != "outliers":
        raise ValueError(f"{model_path} does not say which column it predicts. Name it with --target.")
    truth, known = model.target.read(rows)
    rows, truth = rows.where(known), truth[known]
    y = model.target.encode(truth)
    if model.target.labels:  # a model that was saved from Python may have labels that are not text
        own = dict(zip(model.classes_.astype(str).tolist(), model.classes_.tolist(), strict=True))
        y = np.array([own.get(label, label) for label in truth.tolist()], object)
    try:
        report = margin_report(model.estimator, model.transform(rows), y)
    except ValueError as error:
        if NOT_AS_FITTED in str(error):
            raise ValueError(f"{source.name} is not the table that {model_path} was trained on.") from None
        raise

    columns = report.to_dict() | {"row": rows.lines}
    if model.target.task == "regression":
        report.width *= model.target.spread
        columns |= {"target": truth} | {name: columns[name] * model.target.spread for name in IN_TARGET_UNITS}
    suspects = {name: values[report.suspects(top)] for name, values in columns.items() if name != "mu"}
    if output is not None:
        with table_writer(output, model_path, source.path) as write:
            write(pa.table(columns))
        say(f"Wrote {counted(len(rows), 'row')} to {'standard output' if output == '-' else output}.")
    if json:
        records = [dict(zip(suspects, values, strict=True)) for values in zip(*suspects.values(), strict=True)]
        print_json({"rows": len(rows), "width": report.width, "counts": report.counts, "suspects": records})
    elif output != "-":
        click.echo(display.as_text(report._summary()._replace(table=suspects)))
