"""`svm-predict`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from widemargin.cli.originals.arguments import Arguments, command, require
from widemargin.cli.originals.scores import labels_line, predict_file
from widemargin.cli.originals.svm_probability import class_probabilities, inlier_probabilities, laplace_notice
from widemargin.cli.originals.svm_problem import kernel_values
from widemargin.formats.columns import distinct, narrowed
from widemargin.formats.files import atomic_write
from widemargin.formats.libsvm_data import Rows
from widemargin.formats.libsvm_model import REGRESSORS, LibsvmModel, read_model
from widemargin.machine.arrays import Array, Matrix
from widemargin.training import voting

USAGE = """\
Usage: widemargin svm-predict [options] test_file model_file output_file
options:
-b 0|1 : write probabilities too, from a model trained with -b 1 (default 0)
-q : print nothing
example:
  widemargin svm-predict test.scale train.scale.model predictions"""


@command(USAGE)
def main(argv: list[str]) -> None:
    arguments = Arguments(argv, {"-b": 1, "-q": 0}, 3, 3)
    (data_file, model_file, output_file), probability = arguments.files, bool(arguments.integer("-b", 0))
    with atomic_write(output_file, data_file, model_file) as output:
        saved = read_model(model_file, first_index=0)
        if probability:
            require(saved.has_probabilities, "Model does not support probability estimates. Train it with -b 1.")
        elif saved.has_probabilities:
            arguments.inform("Model supports probability estimates, but disabled in prediction.")
        if probability and saved.sigma is not None:
            arguments.inform(laplace_notice(f"{saved.sigma:g}"))
        elif probability:
            output.write(b"label normal outlier\n" if saved.labels is None else labels_line(saved.labels))
        score = predict_file(arguments, 0, predictor(saved, probability), output)
    arguments.inform(score.of_test(saved.svm_type in REGRESSORS, " (classification)"))


def predictor(saved: LibsvmModel, probability: bool) -> Callable[[Rows], Array]:
    """The model is packed once, over the features that it uses. Others still count in a distance."""
    model, labels = saved.model, np.empty(0) if saved.labels is None else saved.labels
    sigmoids, marks = (model.sigmoids, saved.marks) if probability else (None, None)
    is_dense = isinstance(model.vectors, np.ndarray)
    if model.vectors is None:
        columns, model = model.support + 1, replace(model, support=np.arange(len(model.support)))
    elif is_dense:
        columns = np.arange(model.vectors.shape[1])
        model = replace(model, vectors=np.pad(model.vectors, [(0, 0), (0, 1)]))
    else:
        columns = distinct(model.vectors.indices)
        model = replace(model, vectors=narrowed(model.vectors, columns))

    def predict_piece(X: Matrix) -> Array:
        return from_decisions(model.decide(X), saved.svm_type, labels, sigmoids, marks)

    def predict(rows: Rows) -> Array:
        if len(labels) == 1:
            return np.tile([labels[0], 1] if probability else labels, (len(rows.labels), 1))
        if is_dense and rows.suit_array(len(columns) + 1):
            X = rows.dense(len(columns) + 1)
        else:
            X = kernel_values(rows, columns) if model.vectors is None else narrowed(rows.X, columns)
        return labels.take(model.classes(X)) if len(labels) and not probability else model.in_pieces(predict_piece, X)

    return predict


def from_decisions(
    decisions: Array, svm_type: str, labels: Array, sigmoids: Array | None, marks: Array | None = None
) -> Array:
    """A prediction for each row. With `sigmoids` or `marks`, a table in which the probabilities follow it."""
    if svm_type in REGRESSORS:
        return decisions[:, 0]
    if svm_type == "one_class":
        signs = np.where(decisions[:, 0] > 0, 1.0, -1.0)
        return signs if marks is None else np.column_stack([signs, inlier_probabilities(decisions[:, 0], marks)])
    if sigmoids is None:
        no_error = np.zeros(len(decisions)), np.zeros(decisions.shape[1])
        return labels.take(voting.winners(decisions, len(labels), *no_error))
    probabilities = class_probabilities(decisions, sigmoids, len(labels))
    return np.column_stack([labels[probabilities.argmax(axis=1)], probabilities])
