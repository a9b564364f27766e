"""scikit-learn's scorers, for labels that are text and for targets that were standardised."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

from sklearn.metrics import get_scorer, make_scorer

from widemargin.cli.console import say
from widemargin.machine.arrays import Array
from widemargin.persistence.table_model import Target


def scorer_for(target: Target, name: str, positive: str | None) -> Any:
    """`positive` is the class to find, for a score such as f1."""
    usual = get_scorer(name)
    metric, options = usual._score_func, dict(usual._kwargs)
    is_one_sided = "pos_label" in inspect.signature(metric).parameters and "pos_label" not in options
    if is_one_sided and len(target.labels) == 2:
        options["pos_label"] = target.positive if positive is None else target.label(positive)
        say(f"For {name}, the positive class is {options['pos_label']!r}{' (--positive overrules)' * (not positive)}.")
    elif positive is not None:
        raise ValueError("--positive is for two classes, and a --scoring that favours one of them, such as f1.")
    if target.task == "regression":
        metric = update_wrapper(partial(in_own_units, target, metric), metric)
    return make_scorer(metric, response_method=usual._response_method, greater_is_better=usual._sign > 0, **options)


def in_own_units(target: Target, metric: Callable[..., float], y: Array, predicted: Array, **options: Any) -> float:
    return metric(target.decode(y), target.decode(predicted), **options)
