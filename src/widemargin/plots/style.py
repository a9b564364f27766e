"""What the pictures share: colours, markers, axes and legends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.analysis.report import MarginReport
from widemargin.machine.arrays import Array
from widemargin.machine.extras import require

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness. Shapes differ as well.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#777777")
MARKERS = ("o", "^", "v", "D", "P", "X", "*", "<", ">")
INK = "#222222"
ROLE_NAMES = {"none": "not a support vector", "free": "free support vector", "bounded": "bounded support vector"}


def pyplot() -> Any:
    return require("matplotlib.pyplot", "Plotting")


def axes(ax: Any) -> Any:
    return pyplot().subplots(figsize=(7.2, 4.8), layout="constrained")[1] if ax is None else ax


def plain(text: Any) -> str:
    """Users' names are not formulas, whatever dollar signs they hold."""
    return str(text).replace("$", r"\$")


def features(X: Any, count: int, function: str) -> tuple[Array, list[str]]:
    """X as an array of `count` columns, and their names."""
    shape = X.shape if hasattr(X, "shape") else np.shape(X)
    if len(shape) != 2 or shape[1] != count:
        raise ValueError(
            f"{function} draws a model of {count} feature{'s' * (count > 1)}, but X has shape {shape}. "
            "plot_margins takes any number."
        )
    names = getattr(X, "columns", [f"feature {column}" for column in range(count)])
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64), [plain(name) for name in names]


def on_mesh(function: Callable[[Any], Any], X: Any, points: Array, count: int, padding: float) -> tuple[Any, Any]:
    """A mesh around the points, and the function of its nodes, which it gets in the container that X came in."""
    mesh = np.meshgrid(*(span(column, count, padding) for column in points.T))
    nodes: Any = np.column_stack([each.ravel() for each in mesh])
    if hasattr(X, "columns"):
        nodes = type(X)(dict(zip(X.columns, nodes.T, strict=True)))
    try:
        return mesh, function(sp.csr_array(nodes) if sp.issparse(X) else nodes)
    except ValueError:
        if not padding:
            raise
    return on_mesh(function, X, points, count, 0.0)  # a χ² kernel or a logarithm refuses what lies below zero


def span(values: Array, count: int, padding: float) -> Array:
    low, high = values.min(), values.max()
    room = padding * (high - low) if high > low else 1.0
    return np.linspace(low - room, high + room, count)


def dot_size(rows: int) -> float:
    return float(np.clip(3000 / rows, 5, 36))


def mark_support(ax: Any, points: Array, report: MarginReport) -> list[Any]:
    """Rings around the free support vectors, and squares around the bounded ones."""
    size = dot_size(len(points))
    look = {"s": 4.5 * size, "facecolors": "none", "edgecolors": INK, "linewidths": size**0.5 / 5, "zorder": 4}
    return [
        ax.scatter(*points[report.role == role].T, marker=marker, label=ROLE_NAMES[role], **look)
        for role, marker in (("free", "o"), ("bounded", "s"))
    ]


def legend_below(ax: Any, handles: list[Any]) -> None:
    """Under the axis label, where it hides no point."""
    below = require("matplotlib.transforms", "Plotting").offset_copy(ax.transAxes, ax.figure, y=-32, units="points")
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    ax.legend(handles=handles, ncols=3, frameon=False, fontsize="small", **place)
