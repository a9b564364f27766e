"""What `train` and `tune` share: a table made ready to learn from, the estimator for it, and its folds."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn import model_selection
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.pipeline import Pipeline

from widemargin.cli.console import counted, on_terminal, say
from widemargin.cli.learning.inference import Hints, infer_columns, infer_target, refuse_totals
from widemargin.cli.options import MODELS, Request
from widemargin.cli.tables.source import LABEL, Source
from widemargin.machine.arrays import Array, Matrix
from widemargin.persistence.features import Features, Indexed, Scaling
from widemargin.persistence.model_files import ESTIMATORS
from widemargin.persistence.rows import Rows, listed, meaning
from widemargin.persistence.table_model import TableModel, Target

FOLDS = 5
MOST_KERNEL_ROWS = 100_000  # a kernel fit's time grows with the square of the rows
OUTLIER_SHARE = 0.05
STEP = "svm"

Splits = list[tuple[Array, Array]]


class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The preprocessing as a pipeline's step, which a search fits to each training fold alone."""

    def __init__(self, features: Features) -> None:
        self.features = features

    def fit(self, raw: Matrix, y: Any = None) -> Self:
        self.fitted_ = self.features.fitted(raw)
        return self

    def transform(self, raw: Matrix) -> Matrix:
        return self.fitted_.encode(raw)


@dataclass(frozen=True)
class Job:
    """`raw`, `truth` and `groups` have an entry for each row that has a target."""

    request: Request
    features: Features
    target: Target
    raw: Matrix
    truth: Array
    groups: Array | None
    left_out: dict[str, str]

    @classmethod
    def of(cls, source: Source, request: Request) -> Job:
        if request.group and request.time_ordered:
            raise ValueError("--group and --time-ordered ask for different folds. Choose one.")
        rows = source.read()
        target = target_of(rows, request)
        truth, known = target.read(rows)
        if not known.all():
            say(f"Left out {counted(int((~known).sum()), 'row')} with no {target.name!r}.")
            rows, truth = rows.where(known), truth[known]
        refuse_totals(rows)
        features, left_out = features_of(rows, request, target)
        groups = None if request.group is None else groups_of(rows, request.group)
        return cls(request, features, target, cls.parse(features, rows), truth, groups, left_out)

    @staticmethod
    def parse(features: Features, rows: Rows) -> Matrix:
        return features.parse(rows)

    def in_memory(self) -> Job:
        return self

    def fitted_features(self) -> Features:
        return self.features.fitted(self.raw)

    def encoded(self, features: Features) -> Matrix:
        return features.encode(self.raw)

    def subset(self, rows: Array) -> Job:
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, raw=self.raw[rows], truth=self.truth[rows], groups=groups)

    def estimator(self, searched: tuple[str, ...] = ()) -> Any:
        """The one asked for, or the one that suits the table, with the parameters that were given."""
        parameters, task = dict(self.request.parameters), self.target.task
        names = [name for name, (_, its_task) in MODELS.items() if its_task == task]
        kinds = [ESTIMATORS[MODELS[name][0]] for name in ([self.request.model] if self.request.model else names)]
        asked = {*parameters, *searched}
        able = [kind for kind in kinds if asked <= kind().get_params().keys()]
        if not able:
            known = kinds[0]().get_params()
            unknown = listed(sorted(asked - known.keys()))
            raise ValueError(f"{kinds[0].__name__} has no parameter {unknown}. It has {', '.join(known)}.")
        estimator = able[0]()
        if len(self.truth) > MOST_KERNEL_ROWS and len(able) > 1 and not hasattr(able[-1](), "kernel"):
            say(f"Chose a linear model, as there are over {MOST_KERNEL_ROWS:,} rows. --model {names[0]} fits a kernel.")
            estimator = able[-1]()
        if task == "outliers" and "nu" not in parameters:
            say(f"Up to {OUTLIER_SHARE:.0%} of these rows will count as outliers. --nu sets that share.")
            parameters["nu"] = OUTLIER_SHARE
        if parameters.get("probability"):
            parameters.setdefault("random_state", self.request.seed)
        if isinstance(weights := parameters.get("class_weight"), dict):
            named = {self.target.label(name): weight for name, weight in weights.items()}
            # A weight for a class that a fold lacks is an error, unless every class has one.
            parameters["class_weight"] = dict.fromkeys(self.target.labels, 1.0) | named
        if parameters.get("kernel") == "precomputed":
            raise ValueError("A precomputed kernel is no table of features. Use svm-train -t 4 for one.")
        estimator.set_params(**parameters)._validate_params()
        return estimator

    def pipeline(self, estimator: Any) -> Pipeline:
        return Pipeline([("encoder", Encoder(self.features)), (STEP, estimator)])

    @property
    def y(self) -> Array:
        return self.target.encode(self.truth)

    def fit(self, estimator: Any, shows_progress: bool = False) -> TableModel:
        features, fitted = self.fitted_features(), clone(estimator)
        fitted.set_params(verbose=estimator.verbose or (shows_progress and on_terminal()))
        fitted.fit(self.encoded(features), self.y)
        return TableModel(features, self.target, fitted.set_params(verbose=estimator.verbose))

    def splits(self, folds: int) -> Splits:
        """As many folds as the rows allow, up to `folds`, and none if that is fewer than two."""
        by_class, rows, seed = self.target.task == "classification", len(self.truth), self.request.seed
        codes = np.unique(self.truth, return_inverse=True)[1] if by_class else np.zeros(rows, int)
        folds = min(folds, np.bincount(codes).max() - self.request.time_ordered)
        folds = folds if self.groups is None else min(folds, len(np.unique(self.groups)))
        if folds < 2:
            return []
        if self.request.time_ordered:
            splitter = model_selection.TimeSeriesSplit(folds)
        elif self.groups is not None:
            splitter = model_selection.GroupKFold(folds, shuffle=True, random_state=seed)
        else:
            splitter = model_selection.StratifiedKFold(folds, shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore"):  # of a class with fewer rows than there are folds
            splits = list(splitter.split(codes, codes, self.groups))
        return [(train, test) for train, test in splits if not by_class or np.ptp(codes[train])]

    def describe(self, splits: Splits) -> str:
        grouped = f", keeping each {self.request.group!r} together" if self.request.group else ""
        return f"{counted(len(splits), 'fold')}{', each after its training rows' * self.request.time_ordered}{grouped}"

    def facts(self, estimator: Any) -> dict[str, Any]:
        """What `--json` says of any model that is saved."""
        table = {"task": self.target.task, "target": self.target.name, "rows": len(self.truth)}
        columns = {"classes": self.target.labels, "features": self.features.width, "left_out": self.left_out}
        return table | columns | {"estimator": type(estimator).__name__, "parameters": estimator.get_params()}


def target_of(rows: Rows, request: Request) -> Target:
    task = MODELS[request.model][1] if request.model else request.task
    if request.task not in (None, task):
        raise ValueError(f"--model {request.model} is for {task}, and not for {request.task}.")
    name = LABEL if request.target is None and rows.matrix is not None else request.target
    name = None if name is None else rows.require(name)
    if task == "outliers":
        say("Task: outlier detection." + (f" Column {name!r} is not used." if name else ""))
        return Target("outliers", name)
    if name is None:
        columns = listed(list(rows.columns))
        raise ValueError(f"Name the column to predict with --target, or pass --task outliers. There are {columns}.")
    return infer_target(rows, name, task, request.spellings, request.scale)


def features_of(rows: Rows, request: Request, target: Target) -> tuple[Features, dict[str, str]]:
    scaling: Scaling = "uncentred" if request.parameters.get("kernel") == "chi2" else "standard"
    scaling = scaling if request.scale else "none"
    drop, keep, text = (
        [rows.require(name) for name in each] for each in (request.drop, request.keep, request.categorical)
    )
    if rows.matrix is None:
        unused = {target.name, request.group and rows.require(request.group), *drop}
        names = [name for name in rows.columns if name not in unused]
        return infer_columns(rows, names, Hints(keep, text, request.spellings), scaling)
    if not len(indices := np.unique(rows.matrix.indices)):
        raise ValueError(f"{rows.name} has labels, but no features.")
    say(f"Features: {len(indices):,}{', each divided by its largest size' * request.scale}.")
    return Indexed(indices, scaling), {}


def groups_of(rows: Rows, name: str) -> Array:
    texts, chosen = rows.distinct(name)
    if "" in texts:
        raise ValueError(f"{rows.cell((chosen == texts.index('')).argmax(), name)} names no group. Fill it in.")
    groups: Array = np.unique([meaning(text) for text in texts], return_inverse=True)[1][chosen]
    return groups


def model_path(source: Source, output: str | None) -> str:
    stem = "model" if source.path == "-" else Path(Path(source.path).name.removesuffix(".gz")).stem
    if output == "-":
        raise ValueError("The results go to standard output, so the model cannot. Name a file with -o.")
    return output or f"{stem}.wm"
