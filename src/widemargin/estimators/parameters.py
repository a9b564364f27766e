"""How every estimator keeps its parameters, and its last fit."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import validate_parameter_constraints


class Estimator(BaseEstimator):
    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        """Reading the signature again for each fit would take longer than solving a small problem."""
        parameters = inspect.signature(cls.__init__).parameters
        return {name: parameters[name].default for name in super()._get_param_names()}

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return list(cls._defaults())

    def _validate_params(self) -> None:
        """And so would checking the defaults."""
        changed = {
            name: value for name, usual in self._defaults().items() if (value := getattr(self, name)) is not usual
        }
        validate_parameter_constraints(self._parameter_constraints, changed, type(self).__name__)

    @contextmanager
    def _kept_on_failure(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the earlier one whole."""
        earlier = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = earlier
            raise

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments, unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)
