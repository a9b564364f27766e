"""Imports of the packages that only some features need."""

from __future__ import annotations

from importlib import import_module
from typing import Any


def require(module: str, feature: str, packages: str | None = None) -> Any:
    """Import a module, or say how to install it. `packages` is what pip calls it, where that differs."""
    top = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != top:  # it is installed, but something that it needs is not
            raise
        message = f"{feature} needs {top}, which is not installed. Install it with: pip install {packages or top}"
        raise ModuleNotFoundError(message, name=top) from None
