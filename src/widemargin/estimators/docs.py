"""The parts of their docstrings that the kernel estimators have in common."""

from __future__ import annotations

from textwrap import dedent
from typing import TypeVar

Documented = TypeVar("Documented", bound=type)

PARTS = {
    "kernel_parameters": """
        kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "precomputed"} or callable, default="rbf"
            With "precomputed", X is the kernel matrix against the training rows. A callable takes two collections of
            rows, which need not be vectors, and returns their kernel matrix.
        degree : int, default=3
            The degree of the polynomial kernel.
        gamma : {"scale", "auto"} or float, default="scale"
            The kernel's coefficient. "scale" is 1 / (n_features · X.var()), or for "laplacian" and "chi2" the
            reciprocal of the mean distance between rows, with sample weights counted. "auto" is 1 / n_features.
        coef0 : float, default=0.0
            The constant term of the polynomial and sigmoid kernels.
        tol : float, default=1e-3
            The largest violation of the KKT conditions to accept, as in LIBSVM. It holds in float64.
        shrinking : bool, default=True
            Whether to set aside rows that are unlikely to move. It changes the speed only.
        cache_size : float or None, default=None
            A ceiling on the megabytes of kernel values stored, though the solver may always take 4. None uses up to
            a quarter of the free memory.
        max_iter : int, default=-1
            The most solver steps for each problem, or -1 for no limit.
        max_time : float or None, default=None
            Seconds after which the solver stops, and the best feasible model so far is certified and returned.
        warm_start : bool, default=False
            Whether to start from the multipliers of the last fit, which pays on the same rows.
        n_jobs : int or None, default=None
            Threads to use. None and -1 mean all that the process is allowed. The result does not depend on it.
        verbose : bool, default=False
            Whether to show a progress bar and a closing summary on standard error.
        device : {"cpu", "cuda"}, default="cpu"
            Where to fit and predict. "cuda" needs an NVIDIA GPU, CuPy and a built-in kernel. It may be changed after
            fitting.""",
    "classifier_parameters": """
        probability : bool, default=False
            Whether to fit `predict_proba`, by cross-validation. `predict` then follows the probabilities.
        class_weight : dict, "balanced" or None, default=None
            A factor on the weight of each class's rows. "balanced" gives all classes the same total weight.
        decision_function_shape : {"ovr", "ovo"}, default="ovr"
            Whether `decision_function` has a column for each class or for each pair. Training is always by pairs.
        break_ties : bool, default=False
            Whether `predict` settles a tied vote by the decision values, and not in favour of the first class.
        random_state : int, RandomState or None, default=None
            Seeds the folds for `probability`. Nothing else is random.""",
    "attributes": """
        support_ : ndarray of shape (n_SV,)
            The support vectors' rows in the X that was passed to `fit`.
        support_vectors_ : ndarray or CSR matrix of shape (n_SV, n_features)
            Those rows. Empty for a precomputed or callable kernel.
        n_support_ : ndarray
            The number of support vectors, for a classifier in each class.
        dual_coef_ : ndarray or CSR matrix of shape (n_classes - 1 or 1, n_SV)
            The signed multipliers, in scikit-learn's layout.
        intercept_ : ndarray of shape (n_problems,)
            The constant of each decision function. A classifier has a problem for each pair of classes.
        coef_ : ndarray or CSR matrix of shape (n_problems, n_features)
            The features' weights, for the linear kernel only.
        certificate_ : tuple of Certificate
            For each problem, why the solver stopped and how near to the optimum it is.
        n_iter_ : int, or for a classifier ndarray of shape (n_problems,)
            The solver's steps.
        fit_status_ : int
            0 if every problem converged, else 1.
        shape_fit_ : tuple of int
            The shape of the training data.
        n_features_in_ : int
            The number of features seen in `fit`.
        feature_names_in_ : ndarray of str
            Their names, if X was a data frame.""",
    "classifier_attributes": """
        classes_ : ndarray of shape (n_classes,)
            The labels that had any weight, in order.
        class_weight_ : ndarray of shape (n_classes,)
            The factor on each class's weight.
        probA_, probB_ : ndarray of shape (n_problems,)
            The parameters of Platt's sigmoids. Empty without `probability`.""",
}


def with_shared_docs(estimator: Documented) -> Documented:
    """Replace each `{name}` line of the docstring by that part."""
    first, _, rest = (estimator.__doc__ or "").partition("\n")
    estimator.__doc__ = f"{first}\n{dedent(rest)}".format_map({k: dedent(text).strip() for k, text in PARTS.items()})
    return estimator
