"""A regressor of one feature."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widemargin.analysis.margins import margin_report
from widemargin.plots import style

RESOLUTION = 500


def plot_tube(model: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, *, ax: Any = None) -> Any:
    """Draw the fitted function, its ε-tube, and the training rows with their roles.

    The arguments are those of `margin_report`. With more than one feature, the horizontal axis is the prediction.
    """
    report = margin_report(model, X, y, sample_weight)
    if report.kind != "regression":
        raise TypeError("plot_tube is for regressors. Use plot_decision_regions.")
    columns = report.to_dict()
    if getattr(model, "n_features_in_", None) == 1:
        points, (name,) = style.features(X, 1, "plot_tube")
        x = points[:, 0]
        (grid,), curve = style.on_mesh(model.predict, X, points, RESOLUTION, 0.03)
    else:
        x, name = columns["target"] - columns["residual"], "prediction"
        grid = curve = style.span(x, 2, 0.03)

    ax, epsilon, colour = style.axes(ax), report.width / 2, style.COLOURS[1]
    look = {"s": style.dot_size(len(x)), "c": style.COLOURS[0], "linewidths": 0, "zorder": 3}
    handles = [
        ax.scatter(x, columns["target"], label="training row", **look),
        *style.mark_support(ax, np.column_stack([x, columns["target"]]), report),
        *ax.plot(grid, curve, color=style.INK, linewidth=1.6, label="f(x)"),
        ax.fill_between(
            grid, curve - epsilon, curve + epsilon, color=colour, alpha=0.3, label=f"tube, ε = {epsilon:.3g}"
        ),
    ]
    ax.set(xlabel=name, ylabel=style.plain(getattr(y, "name", None) or "target"))
    style.legend_below(ax, handles)
    return ax
