"""How every estimator keeps its parameters."""

from __future__ import annotations

import functools
from typing import Any

from sklearn.base import BaseEstimator


class Estimator(BaseEstimator):
    @classmethod
    @functools.cache
    def _get_param_names(cls) -> list[str]:
        """Reading the signature again for each fit would take longer than solving a small problem."""
        return list(super()._get_param_names())

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments, unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)
