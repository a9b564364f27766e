"""The picture of the worked example."""

from __future__ import annotations

from typing import Any

from widemargin.analysis import example
from widemargin.plots import style
from widemargin.plots.regions import plot_decision_regions


def plot_worked_example(*, ax: Any = None) -> Any:
    """Draw a panel for each of the three kernels, on three axes, and return the figure."""
    if ax is None:
        ax = style.pyplot().subplots(1, 3, figsize=(12, 4.6), sharey=True, layout="constrained")[1]
    for each, panel in zip(ax, example.worked_example(), strict=True):
        plot_decision_regions(panel.model, example.X, example.y, ax=each)
        each.set(title=f"{panel.kernel}\n{panel.accuracy}", xlabel="$x_1$", ylabel="$x_2$")
        each.label_outer()
        each.get_legend().remove()
    figure = ax[0].figure
    figure.legend(*ax[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    return figure
