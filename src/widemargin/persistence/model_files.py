"""`save` and `load`: the models that a file can hold, and the checks that a loaded one must pass."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO, Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.classifiers import SVC, NuSVC
from widemargin.estimators.linear import LinearSVC, LinearSVR
from widemargin.estimators.outliers import OneClassSVM
from widemargin.estimators.regressors import SVR, NuSVR
from widemargin.estimators.state import NewerFormatError
from widemargin.formats.files import GZIP_MARK, FileName, atomic_write
from widemargin.kernels.functions import FORMULAS
from widemargin.persistence import archive
from widemargin.persistence.table_model import TableModel
from widemargin.training.model import Model

ESTIMATORS = {kind.__name__: kind for kind in (SVC, NuSVC, LinearSVC, SVR, NuSVR, LinearSVR, OneClassSVM)}
SCALERS = {kind.__name__: kind for kind in (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler, Normalizer)}
ZIP_MARK = b"PK"
ORIGINAL = " It is LIBSVM's or LIBLINEAR's: see svm-predict, liblinear-predict, load_libsvm and load_liblinear."
LOOKALIKES = {b"svm_type": ORIGINAL, b"solver_type": ORIGINAL, GZIP_MARK: " It is gzipped: decompress it first."}


def save(model: Any, file: FileName | IO[bytes]) -> None:
    """Write a fitted model to one file of arrays and JSON. An earlier file is replaced only by a complete one.

    `model` is one of widemargin's estimators, alone or in a `Pipeline` behind scikit-learn's scalers, or a
    `TableModel`. Anything that would need code to be stored, such as a callable kernel, is a ValueError that names it.

    Examples
    --------
    >>> import io, widemargin
    >>> file = io.BytesIO()
    >>> widemargin.save(widemargin.SVC().fit([[0], [1]], ["no", "yes"]), file)
    >>> widemargin.load(io.BytesIO(file.getvalue())).predict([[0.9]]).tolist()
    ['yes']
    """
    content = describe(model)
    if isinstance(file, str | os.PathLike):
        with atomic_write(file) as opened:
            archive.write(opened, content)
    else:
        archive.write(file, content)


def describe(model: Any) -> dict[str, Any]:
    if type(model) is TableModel:
        return {"class": "TableModel", "state": model.__getstate__() | {"estimator": describe(model.estimator)}}
    if type(model) is Pipeline:
        *scalers, (name, last) = model.steps
        steps = [*((each, describe_scaler(step)) for each, step in scalers), (name, describe(last))]
        return {"class": "Pipeline", "state": {"steps": steps}}
    if type(model) not in ESTIMATORS.values():
        advice = "Save its best_estimator_." if hasattr(model, "best_estimator_") else "Use pickle for this model."
        name = f"{type(model).__module__}.{type(model).__name__}"
        raise ValueError(f"Cannot save a {name}: a model file holds widemargin's own estimators. {advice}")
    check_is_fitted(model)
    return {"class": type(model).__name__, "state": model.__getstate__()}


def describe_scaler(step: Any) -> dict[str, Any] | None:
    if step in (None, "passthrough"):
        return None
    if type(step) not in SCALERS.values():
        raise ValueError(
            f"Cannot save the step {type(step).__name__}: a model file holds only {', '.join(SCALERS)} ahead of the "
            "estimator. Use pickle for this model."
        )
    return {"class": type(step).__name__, "state": dict(vars(step))}


def load(file: FileName | IO[bytes]) -> Any:
    """Read what `save` or `widemargin train` wrote, in this release or an earlier one. No code in the file is run."""
    if isinstance(file, str | os.PathLike):
        with Path(file).open("rb") as opened:
            return load(opened)
    name, start = getattr(file, "name", "The file"), file.read(16)
    if not start.startswith(ZIP_MARK):
        advice = "".join(text for mark, text in LOOKALIKES.items() if start.startswith(mark))
        raise ValueError(f"{name} is not a widemargin model file.{advice}")
    content = start + file.read()
    try:
        return rebuild(archive.read(content))
    except NewerFormatError as error:
        raise NewerFormatError(f"{name}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # bytes that are not what `save` wrote can fail in any way
        raise ValueError(f"{name} is damaged, or is not a widemargin model file ({error}).") from error


def rebuild(description: dict[str, Any] | None) -> Any:
    if description is None:
        return "passthrough"
    name, state = description["class"], description["state"]
    if name == "Pipeline":
        return Pipeline([(each, rebuild(step)) for each, step in state["steps"]])
    if name in SCALERS:
        scaler = SCALERS[name]()
        vars(scaler).update(state)
        return scaler
    if name == "TableModel":
        table_model = TableModel.__new__(TableModel)
        table_model.__setstate__(state | {"estimator": rebuild(state["estimator"])})
        return table_model
    estimator = ESTIMATORS[name]()
    estimator.__setstate__(state)
    if isinstance(estimator._model, Model) and not is_consistent(estimator._model, estimator):
        raise ValueError("its arrays do not fit together")
    return estimator


def is_consistent(model: Model, estimator: Any) -> bool:
    """Compiled code trusts these sizes, and would read past the end of an array."""
    classes, support = len(getattr(estimator, "classes_", "1")), len(model.support)
    pairs = max(1, classes * (classes - 1) // 2)
    shapes = [(model.counts, (classes,)), (model.coef, (max(1, classes - 1), support)), (model.intercept, (pairs,))]
    if model.sigmoids is not None:
        shapes.append((model.sigmoids, (2, pairs)))
    if model.kernel != "precomputed":
        shapes.append((model.vectors, (support, estimator.n_features_in_)))
    return (
        all(array.shape == shape for array, shape in shapes)
        and all(array.dtype == np.float64 for array, _ in shapes[1:])
        and model.counts.dtype.kind == "i"
        and bool(model.counts.min() >= 0 and model.counts.sum() == support)
        and getattr(model.kernel, "name", model.kernel) in (*FORMULAS, "precomputed")
    )
