"""`liblinear-predict`."""

from __future__ import annotations

from functools import partial

import numpy as np

from widemargin.cli.originals.arguments import Arguments, command, require
from widemargin.cli.originals.scores import labels_line, predict_file
from widemargin.formats.columns import with_width
from widemargin.formats.files import atomic_write
from widemargin.formats.liblinear_model import LiblinearModel, read_model
from widemargin.formats.libsvm_data import Rows
from widemargin.machine.arrays import Array, Matrix

USAGE = """\
Usage: widemargin liblinear-predict [options] test_file model_file output_file
options:
-b 0|1 : write probabilities too, from a logistic regression (default 0)
-q : print nothing
example:
  widemargin liblinear-predict test train.model predictions"""

SCORES_AT_A_TIME = 2**22


@command(USAGE)
def main(argv: list[str]) -> None:
    arguments = Arguments(argv, {"-b": 1, "-q": 0}, 3, 3)
    (data_file, model_file, output_file), probability = arguments.files, bool(arguments.integer("-b", 0))
    with atomic_write(output_file, data_file, model_file) as output:
        saved = read_model(model_file)
        is_logistic = saved.objective.loss == "logistic"
        require(is_logistic or not probability, "probability output is only supported for logistic regression")
        if probability and saved.labels is not None:
            output.write(labels_line(saved.labels))
        score = predict_file(arguments, 1, partial(predict_rows, saved, probability), output)
    arguments.inform(score.of_test(saved.objective.is_regression))


def predict_rows(saved: LiblinearModel, probability: bool, rows: Rows) -> Array:
    """Unknown features are dropped."""
    width = saved.model.coef.shape[1]
    return predict(saved, rows.dense(width) if rows.suit_array(width) else with_width(rows.X, width), probability)


def predict(saved: LiblinearModel, X: Matrix, probability: bool = False) -> Array:
    """A prediction for each row, or a table in which the probabilities follow it."""
    if X.shape[0] > (step := max(1, SCORES_AT_A_TIME // len(saved.model.intercept))):
        return np.concatenate([predict(saved, X[top : top + step], probability) for top in range(0, X.shape[0], step)])
    scores = saved.model.decision_function(X)
    require(np.isfinite(scores).all(), "The scores overflow on these rows. Scale them as the training rows were.")
    if saved.labels is None:
        return scores[:, 0] if saved.objective.is_regression else np.where(scores[:, 0] > 0, 1.0, -1.0)
    if len(saved.labels) == 2:
        labels, scores = saved.labels.take(scores[:, 0] >= 0), scores * [-1, 1]
    else:
        labels = saved.labels.take(scores.argmax(axis=1))
    if not probability:
        return labels
    logs = -np.logaddexp(0, -scores)
    shares = np.exp(logs - logs.max(axis=1, keepdims=True))
    return np.column_stack([labels, shares / shares.sum(axis=1, keepdims=True)])
