"""A classifier or a one-class model of two features."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widemargin.analysis.margins import margin_report
from widemargin.analysis.unwrapping import unwrap
from widemargin.machine.arrays import Array
from widemargin.plots import style
from widemargin.training.tasks import class_pairs

RESOLUTION = 300
BOUNDARY = {"colors": style.INK, "linestyles": "solid", "linewidths": 1.6}
MARGIN = {"colors": style.INK, "linestyles": "dashed", "linewidths": 0.9}


def plot_decision_regions(
    model: Any, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None, *, ax: Any = None
) -> Any:
    """Draw the region of each class, the boundary, the margins at ±1, and the training rows with their roles.

    The arguments are those of `margin_report`, with two features in X. A one-class model has no margins to draw.
    """
    points, names = style.features(X, 2, "plot_decision_regions")
    report = margin_report(model, X, y, sample_weight)
    if report.kind == "regression":
        raise TypeError("plot_decision_regions is for classifiers and one-class models. Use plot_tube.")
    mesh, (svm, grid) = style.on_mesh(lambda nodes: unwrap(model, nodes), X, points, RESOLUTION, 0.12)
    ax = style.axes(ax)
    decisions = svm._model.decisions(grid).T.reshape(-1, RESOLUTION, RESOLUTION)
    if report.kind == "one-class":
        regions = (decisions[0] < 0).astype(int)
        groups = {"inlier": report.margin >= 0, "outlier": report.margin < 0}
    else:
        regions = svm._predict_codes(grid).reshape(RESOLUTION, RESOLUTION)
        groups = {f"class {style.plain(label)}": report.to_dict()["label"] == label for label in svm.classes_}

    handles = []
    for code, (name, members) in enumerate(groups.items()):
        colour, marker = style.COLOURS[code % len(style.COLOURS)], style.MARKERS[code % len(style.MARKERS)]
        ax.contourf(*mesh, regions == code, [0.5, 1.5], colors=[colour], alpha=0.17)
        look = {"s": style.dot_size(len(points)), "c": colour, "marker": marker, "linewidths": 0, "zorder": 3}
        handles.append(ax.scatter(*points[members].T, label=name, **look))
    handles += style.mark_support(ax, points, report)

    if len(groups) == 2 and svm._model.sigmoids is None:
        draw_level(ax, mesh, decisions[0], 0, BOUNDARY)
    else:  # votes and probabilities make borders that are no one function's level
        for code in range(len(groups)):
            draw_level(ax, mesh, 1.0 * (regions == code), 0.5, BOUNDARY)
    handles += ax.plot([], [], color=style.INK, linewidth=1.6, label="boundary")
    if report.kind == "classification":
        draw_margins(ax, mesh, decisions, len(groups))
        handles += ax.plot([], [], "--", color=style.INK, linewidth=0.9, label="margins, f = ±1")
    ax.set(xlabel=names[0], ylabel=names[1])
    style.legend_below(ax, handles)
    return ax


def draw_margins(ax: Any, mesh: Any, decisions: Array, classes: int) -> None:
    """For each class, the line on which its smallest margin against any other class is 1."""
    i, j = class_pairs(classes)
    for code in range(classes):
        draw_level(ax, mesh, np.concatenate([decisions[i == code], -decisions[j == code]]).min(axis=0), 1, MARGIN)


def draw_level(ax: Any, mesh: Any, values: Array, level: float, look: dict[str, Any]) -> None:
    if values.min() < level < values.max():
        ax.contour(*mesh, values, [level], **look)
