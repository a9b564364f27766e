"""The distribution of the training rows' margins."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from widemargin.analysis.margins import margin_report
from widemargin.plots import style

BINS = 40
LOOKS = {"bounded": (style.COLOURS[5], "////"), "free": (style.COLOURS[6], "...."), "none": (style.COLOURS[0], None)}
AXIS_NAMES = {"classification": "margin y·f(x)", "regression": "room in the tube, ε − |y − f(x)|", "one-class": "f(x)"}


def plot_margins(
    model: Any, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None, *, ax: Any = None
) -> Any:
    """Draw a histogram of the training rows' margins, stacked by role. The arguments are those of `margin_report`."""
    report = margin_report(model, X, y, sample_weight)
    ax, known = style.axes(ax), np.isfinite(report.margin)
    # The free support vectors lie on the edge, give or take tol, so one bin is centred there.
    low, high = report.margin[known].min(initial=0), report.margin[known].max(initial=report.edge)
    step = (high - low) / BINS or 1.0
    first, last = np.floor((low - report.edge) / step), np.ceil((high - report.edge) / step)
    bins = report.edge + step * np.arange(first - 0.5, last + 1)
    handles, bottom = [], np.zeros(len(bins) - 1)
    for role, (colour, hatch) in LOOKS.items():
        heights = np.histogram(report.margin[known & (report.role == role)], bins)[0]
        label = f"{style.ROLE_NAMES[role]} ({report.counts[role]:,})"
        look = {"color": colour, "hatch": hatch, "edgecolor": style.INK, "linewidth": 0.3}
        handles.append(ax.bar(bins[:-1], heights, step, bottom, align="edge", label=label, **look))
        bottom = bottom + heights
    name = "edge of the tube" if report.kind == "regression" else "boundary"
    handles.append(ax.axvline(0, color=style.INK, linewidth=1.6, label=name))
    if report.edge:
        handles.append(ax.axvline(report.edge, color=style.INK, linestyle="--", linewidth=0.9, label="margin, y·f = 1"))
    ax.set(xlabel=AXIS_NAMES[report.kind], ylabel="training rows", ylim=(0, 1.05 * bottom.max()))
    style.legend_below(ax, handles)
    return ax
