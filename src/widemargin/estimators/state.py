"""An estimator's state as plain data, which names none of this package's internals. Pickles and model files hold it.

What is stored here must open in every later release. A new parameter or attribute needs no new version: attributes
travel by name, and a parameter that a state lacks takes its default.
"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from widemargin.kernels.functions import KernelFunction
from widemargin.solvers.certificate import Certificate
from widemargin.training.model import Model

VERSION = 1
MODEL_ARRAYS = ("vectors", "support", "counts", "coef", "intercept", "sigmoids")
# What a kernel estimator's `_adopt` rebuilds from its model.
DERIVED = frozenset(
    {"_model", "support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_", "certificate_"}
    | {"fit_status_", "n_iter_", "probA_", "probB_", "offset_"}
)


class NewerFormatError(ValueError):
    """A later release stored this model."""


def check_version(version: int) -> None:
    if version > VERSION:
        raise NewerFormatError(
            f"This model was saved by a newer widemargin, in format version {version}, and this one reads up to "
            f"version {VERSION}. Upgrade widemargin to open it."
        )


class VersionedState:
    """Pickles an estimator as its plain state."""

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        state: dict[str, Any] = {"version": VERSION, "attributes": attributes}
        if "certificate_" in attributes:
            state["certificates"] = [asdict(each) for each in attributes.pop("certificate_")]
        if (model := attributes.get("_model")) is not None:
            state["attributes"] = {name: value for name, value in attributes.items() if name not in DERIVED}
            state["kernel"] = model.kernel._asdict() if isinstance(model.kernel, KernelFunction) else model.kernel
            state["arrays"] = {name: getattr(model, name) for name in MODEL_ARRAYS}
        return state

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        check_version(state["version"])
        vars(self).update(default_parameters(type(self)) | state["attributes"])
        if "certificates" in state:
            self.certificate_ = tuple(Certificate(**each) for each in state["certificates"])
        if "arrays" in state:
            kernel = KernelFunction(**state["kernel"]) if isinstance(state["kernel"], dict) else state["kernel"]
            self._adopt(Model(kernel, **state["arrays"], certificates=self.certificate_), self.shape_fit_)


def default_parameters(kind: type) -> dict[str, Any]:
    ours: Any = our_class(kind)
    return dict(ours._defaults())


def our_class(kind: type) -> type:
    """The estimator of ours that `kind` is, or is derived from."""
    return next(base for base in kind.__mro__ if base.__module__.startswith("widemargin."))
