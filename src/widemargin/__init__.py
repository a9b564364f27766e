"""Fast, exact support vector machines: a drop-in for `sklearn.svm`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widemargin.analysis.held_out import leave_one_out as leave_one_out
    from widemargin.analysis.margins import margin_report as margin_report
    from widemargin.analysis.report import MarginReport as MarginReport
    from widemargin.estimators.classifiers import SVC as SVC
    from widemargin.estimators.classifiers import NuSVC as NuSVC
    from widemargin.estimators.linear import LinearSVC as LinearSVC
    from widemargin.estimators.linear import LinearSVR as LinearSVR
    from widemargin.estimators.linear import l1_min_c as l1_min_c
    from widemargin.estimators.outliers import OneClassSVM as OneClassSVM
    from widemargin.estimators.regressors import SVR as SVR
    from widemargin.estimators.regressors import NuSVR as NuSVR
    from widemargin.estimators.reporting import TrivialModelWarning as TrivialModelWarning
    from widemargin.persistence.conversion import to_sklearn as to_sklearn
    from widemargin.persistence.model_files import load as load
    from widemargin.persistence.model_files import save as save
    from widemargin.persistence.originals import load_liblinear as load_liblinear
    from widemargin.persistence.originals import load_libsvm as load_libsvm
    from widemargin.persistence.originals import save_liblinear as save_liblinear
    from widemargin.persistence.originals import save_libsvm as save_libsvm
    from widemargin.persistence.table_model import TableModel as TableModel
    from widemargin.selection.notices import GridEdgeWarning as GridEdgeWarning
    from widemargin.selection.search import GridSearchCV as GridSearchCV
    from widemargin.selection.search import RandomizedSearchCV as RandomizedSearchCV
    from widemargin.selection.validation import cross_val_predict as cross_val_predict
    from widemargin.selection.validation import cross_val_score as cross_val_score
    from widemargin.selection.validation import permutation_test_score as permutation_test_score
    from widemargin.solvers.certificate import Certificate as Certificate

# Names load on first use, so that a command that needs no scikit-learn does not wait for it.
_HOMES = {
    "SVC": "estimators.classifiers",
    "NuSVC": "estimators.classifiers",
    "SVR": "estimators.regressors",
    "NuSVR": "estimators.regressors",
    "OneClassSVM": "estimators.outliers",
    "LinearSVC": "estimators.linear",
    "LinearSVR": "estimators.linear",
    "l1_min_c": "estimators.linear",
    "TrivialModelWarning": "estimators.reporting",
    "GridSearchCV": "selection.search",
    "RandomizedSearchCV": "selection.search",
    "cross_val_score": "selection.validation",
    "cross_val_predict": "selection.validation",
    "permutation_test_score": "selection.validation",
    "GridEdgeWarning": "selection.notices",
    "Certificate": "solvers.certificate",
    "margin_report": "analysis.margins",
    "MarginReport": "analysis.report",
    "leave_one_out": "analysis.held_out",
    "save": "persistence.model_files",
    "load": "persistence.model_files",
    "TableModel": "persistence.table_model",
    "to_sklearn": "persistence.conversion",
    "load_libsvm": "persistence.originals",
    "save_libsvm": "persistence.originals",
    "load_liblinear": "persistence.originals",
    "save_liblinear": "persistence.originals",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'widemargin' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"widemargin.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
