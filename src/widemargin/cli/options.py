"""The options that several commands share, and what they add up to. Nothing here is slow to import."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from widemargin.cli.tables.source import Source
    from widemargin.persistence.table_model import Task

# For each task, the usual choice comes first and the linear one last.
MODELS: dict[str, tuple[str, Task]] = {
    "svc": ("SVC", "classification"),
    "nu-svc": ("NuSVC", "classification"),
    "linear-svc": ("LinearSVC", "classification"),
    "svr": ("SVR", "regression"),
    "nu-svr": ("NuSVR", "regression"),
    "linear-svr": ("LinearSVR", "regression"),
    "one-class": ("OneClassSVM", "outliers"),
}
KERNELS = ("rbf", "linear", "poly", "sigmoid", "laplacian", "chi2")


@dataclass(frozen=True)
class Request:
    """What `train` or `tune` was asked for. `parameters` are the estimator's, and only those that were given."""

    target: str | None
    task: Task | None
    model: str | None
    output: str | None
    drop: tuple[str, ...]
    keep: tuple[str, ...]
    categorical: tuple[str, ...]
    spellings: str | None
    scale: bool
    group: str | None
    time_ordered: bool
    folds: int | None
    seed: int
    json: bool
    parameters: dict[str, Any]


def take_source(options: dict[str, Any]) -> Source:
    """Remove the options that describe the input."""
    from widemargin.cli.tables.source import Source

    return Source(**{field.name: options.pop(field.name) for field in fields(Source)})


def take_request(options: dict[str, Any]) -> Request:
    """Whatever is left besides the request's own options is a parameter of the estimator."""
    own = {field.name: options.pop(field.name) for field in fields(Request) if field.name != "parameters"}
    others = {name: value_of(text) for name, text in options.pop("settings").items()}
    return Request(**own, parameters={name: value for name, value in options.items() if value is not None} | others)


def value_of(text: str) -> Any:
    """A number, true, false, none or JSON, and else the text itself."""
    words = {"true": True, "false": False, "none": None, "inf": float("inf")}
    for read in (int, float, json.loads):
        try:
            return read(text)
        except ValueError:
            continue
    return words.get(text.lower(), text)


def assignments(context: Any, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if wrong := [text for text in texts if "=" not in text]:
        raise click.BadParameter(f"{wrong[0]!r} is not of the form {parameter.metavar}.")
    return {name.replace("-", "_"): value for name, _, value in (text.partition("=") for text in texts)}


def class_weights(context: Any, parameter: Any, texts: tuple[str, ...]) -> Any:
    if texts in ((), ("balanced",)):
        return next(iter(texts), None)
    try:
        return {label: float(weight) for label, weight in (text.rsplit("=", 1) for text in texts)}
    except ValueError:
        raise click.BadParameter("expected 'balanced', or LABEL=WEIGHT.") from None


def separator(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or not text.isascii():
        raise ValueError("expected one character, 'tab' or 'space'.")
    return text


def encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError as error:
        raise ValueError(error) from None
    return text


def together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def columns(name: str, text: str) -> Callable[[Any], Any]:
    return click.option(name, metavar="COLUMN", multiple=True, help=f"{text} May be repeated.")


option = click.option
as_json = option("--json", is_flag=True, help="Print the results as JSON.")
device = option("--device", type=click.Choice(["cpu", "cuda"]), help="cuda is an NVIDIA GPU. Default: cpu.")
reading = together(
    click.argument("path", metavar="DATA"),
    option("--format", type=click.Choice(["csv", "parquet", "libsvm"]), help="Default: what the file starts like."),
    option("--separator", type=separator, metavar="CHAR", help="Default: the one of , ; tab | that the header has."),
    option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where the numbers do not show it."),
    option("--encoding", type=encoding, default="utf-8", metavar="NAME", help="Default: utf-8."),
    option("--skip-rows", type=click.IntRange(0), default=0, metavar="N", help="Lines above the header."),
    option("--header/--no-header", default=None, help="Without a header, the columns are named 1, 2, 3 and so on."),
    option("--missing", metavar="TEXT", multiple=True, help="Also stands for an empty cell. May be repeated."),
)
learning = together(
    option("-t", "--target", metavar="COLUMN", help="The column to predict."),
    option("-o", "--output", metavar="MODEL", help="Default: DATA's name with .wm, in this folder."),
    option("--task", type=click.Choice(["classification", "regression", "outliers"]), help="Default: inferred."),
    columns("--drop", "Leave a column out."),
    columns("--keep", "Use a column that would be left out."),
    columns("--categorical", "Read a column as categories."),
    option("--spellings", type=click.Choice(["merge", "exact"]), help="Whether Yes and yes, or 1 and 1.0, are one."),
    option("--scale/--no-scale", default=True, help="Standardise the numbers and a regression's target (default)."),
    option("--group", metavar="COLUMN", help="Keep rows with the same value, such as a patient's, in one fold."),
    option("--time-ordered", is_flag=True, help="The rows run from old to new: test only on later ones."),
    option("--folds", type=click.IntRange(0), metavar="N", help="Of the cross-validation; 0 for none. Default: 5."),
    option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Shuffles the folds. Default: 0."),
    option("--model", type=click.Choice(list(MODELS)), help="Default: svc or svr, and linear for a very long table."),
    option("--kernel", type=click.Choice(KERNELS), help="Default: rbf."),
)
parameters = together(
    option("--degree", type=int, help="Of the poly kernel."),
    option("--coef0", type=float, help="Of the poly and sigmoid kernels."),
    option("--epsilon", type=float, help="The error that costs nothing, in standard deviations of the target."),
    option("--class-weight", metavar="balanced|LABEL=WEIGHT", multiple=True, callback=class_weights),
    option("--probability", is_flag=True, default=None, help="Fit probabilities too."),
    option("--tol", type=float, help="The violation of optimality to accept."),
    option("--max-time", type=float, metavar="SECONDS", help="For each fit."),
    option("--jobs", "n_jobs", type=int, metavar="N", help="Threads. Default: all."),
    device,
    option("--set", "settings", metavar="NAME=VALUE", multiple=True, callback=assignments, help="Any other parameter."),
    as_json,
)
