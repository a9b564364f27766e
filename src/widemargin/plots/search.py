"""Heat maps of a search over two parameters."""

from __future__ import annotations

from numbers import Real
from typing import Any, Literal

import numpy as np
from sklearn.utils.validation import check_is_fitted

from widemargin.machine.arrays import Array
from widemargin.plots import style

PREFERRED = ("C", "nu", "gamma")
MOST_TICKS = 14  # and the most cells across that have room for a number
ABSENT = "–"  # the value of a parameter that a candidate does not set
MARK = {"color": style.COLOURS[5], "linewidth": 3, "zorder": 4, "clip_on": False}


def plot_search(
    search: Any,
    show: Literal["score", "support_fraction"] = "score",
    *,
    x: str | None = None,
    y: str | None = None,
    metric: str | None = None,
    ax: Any = None,
) -> Any:
    """Draw the mean cross-validation score, or the share of support vectors, over two parameters, and mark the best.

    Parameters
    ----------
    search : GridSearchCV or RandomizedSearchCV
        Fitted. Random candidates that form no grid are drawn as dots.
    show : {"score", "support_fraction"}
    x, y : str, optional
        The parameters on the axes; by default `gamma` and `C`. If others vary too, a cell shows its best candidate.
    metric : str, optional
        Which of several scorers to show; by default the one that `refit` names, or else the first.
    """
    check_is_fitted(search, "cv_results_")
    results, candidates = search.cv_results_, search.cv_results_["params"]
    metrics = [name.removeprefix("mean_test_") for name in results if name.startswith("mean_test_")]
    deciding = search.refit if search.refit in metrics else metrics[0]
    metric = deciding if metric is None else metric
    columns = {"score": f"mean_test_{metric}", "support_fraction": "mean_support_fraction"}
    if columns.get(show) not in results:
        offered = [name for name in columns if columns[name] in results]
        raise ValueError(
            f"Cannot show {show!r} for metric {metric!r}: this search has {offered}, and metrics {metrics}."
        )
    values, scores = np.asarray(results[columns[show]], float), np.nan_to_num(results[columns["score"]], nan=-np.inf)
    best = getattr(search, "best_index_", scores.argmax()) if metric == deciding else scores.argmax()
    order = np.lexsort((scores, np.arange(len(scores)) == best))  # the better of two in one place is drawn last
    names = axis_names(candidates, x, y)
    settings = [[setting(each.get(name, ABSENT)) for each in candidates] for name in names]
    levels = [sorted(set(each), key=lambda value: (isinstance(value, str), value)) for each in settings]

    ax, colours = style.axes(ax), "viridis" if show == "score" else "cividis"
    numeric = not any(isinstance(value, str) for each in levels for value in each)
    if numeric and len(levels[0]) * len(levels[1]) > 4 * len(candidates):
        drawn, mark = draw_dots(ax, np.array(settings)[:, order], values[order], colours)
    else:
        places = np.array(
            [[level.index(value) for value in each] for level, each in zip(levels, settings, strict=True)]
        )
        drawn, mark = draw_cells(ax, places[:, order], values[order], levels, colours)
    title = f"cross-validation {style.plain(metric)}" if show == "score" else "share of rows that are support vectors"
    ax.figure.colorbar(drawn, ax=ax, label=title)
    ax.set(xlabel=style.plain(names[0]), ylabel=style.plain(names[1]))
    chosen = ", ".join(f"{name} = {text(each[best])}" for name, each in zip(names, settings, strict=True) if name)
    mark.set_label(style.plain(f"best: {chosen}, score {scores[best]:.4g}"))
    style.legend_below(ax, [mark])
    return ax


def axis_names(candidates: list[dict[str, Any]], x: str | None, y: str | None) -> tuple[str, str]:
    """Parameters that vary come first, and of those C and gamma. An axis with none left has an empty name."""
    names = list(dict.fromkeys(name for each in candidates for name in each))
    if unknown := {x, y} - {None, *names}:
        raise ValueError(f"The search did not set {unknown.pop()!r}; it set {names}.")

    def rank(name: str) -> tuple[bool, int]:
        short = name.rpartition("__")[2]
        fixed = len({setting(each.get(name, ABSENT)) for each in candidates}) == 1
        return fixed, PREFERRED.index(short) if short in PREFERRED else len(PREFERRED)

    spare = iter(sorted((name for name in names if name not in (x, y)), key=rank))
    y = y or next(spare, "")
    x = x or next(spare, "")
    return (x, y) if x else (y, x)


def setting(value: Any) -> Any:
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else str(value)


def text(value: Any) -> str:
    return value if isinstance(value, str) else f"{float(f'{value:.3g}'):g}"


def draw_cells(ax: Any, places: Array, values: Array, levels: list[list[Any]], colours: str) -> tuple[Any, Any]:
    """Returns the image, and the outline of the last candidate. Cells that were not scored are grey."""
    cells = np.full((len(levels[1]), len(levels[0])), np.nan)
    for (column, row), value in zip(places.T, values, strict=True):
        cells[row, column] = value
    palette = style.pyplot().get_cmap(colours).with_extremes(bad="#DDDDDD")
    image = ax.imshow(cells, palette, origin="lower", aspect="auto", interpolation="nearest")
    for axis, level in zip((ax.xaxis, ax.yaxis), levels, strict=True):
        ticks = range(0, len(level) * (level != [ABSENT]), -(-len(level) // MOST_TICKS))
        axis.set_ticks(ticks, [style.plain(text(level[tick])) for tick in ticks])
    ax.tick_params(labelsize="small" if len(levels[0]) <= 8 else "x-small")
    for row, column in np.argwhere(np.isfinite(cells)) if max(cells.shape) <= MOST_TICKS else ():
        value = cells[row, column]
        look = {"color": "black" if image.norm(value) > 0.55 else "white", "ha": "center", "va": "center"}
        number = f"{value:.3f}" if abs(value) < 10 else text(value)
        ax.text(column, row, number, fontsize="small" if len(levels[0]) <= 8 else "x-small", **look)
    return image, ax.add_patch(style.pyplot().Rectangle(places[:, -1] - 0.5, 1, 1, fill=False, **MARK))


def draw_dots(ax: Any, points: Array, values: Array, colours: str) -> tuple[Any, Any]:
    """Returns the dots, and the square around the last candidate."""
    scales = ["log" if 0 < 20 * each.min() < each.max() else "linear" for each in points]
    ax.set(xscale=scales[0], yscale=scales[1])
    dots = ax.scatter(*points, s=70, c=values, cmap=colours, edgecolors=style.INK, linewidths=0.4)
    return dots, ax.scatter(*points[:, -1], s=220, marker="s", facecolors="none", **MARK)
