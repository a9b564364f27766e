"""Draws the pictures of the guide and the README into this folder."""

import io
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from sklearn.datasets import make_moons
from sklearn.model_selection import cross_val_score

from widemargin import SVC, SVR, GridSearchCV, TrivialModelWarning, plots

X, labels = make_moons(200, noise=0.3, random_state=0)
y = 2 * labels - 1


def side_by_side():
    return plt.subplots(1, 2, figsize=(12, 4.8), layout="constrained")


def roles():
    model, (figure, (left, right)) = SVC(gamma=1).fit(X, y), side_by_side()
    plots.plot_decision_regions(model, X, y, ax=left)
    plots.plot_margins(model, X, y, ax=right)
    return figure


def fit():
    figure, axes = plt.subplots(3, 3, figsize=(11, 9.5), sharex=True, sharey=True, layout="constrained")
    verdicts = {(0.1, 0.1): "Underfits. ", (1, 1): "Fits well. ", (1000, 30): "Overfits. "}
    for row, C in zip(axes, (1000, 1, 0.1), strict=True):
        for ax, gamma in zip(row, (0.1, 1, 30), strict=True):
            model = SVC(C=C, gamma=gamma).fit(X, y)
            plots.plot_decision_regions(model, X, y, ax=ax).get_legend().remove()
            scores = f"training {model.score(X, y):.2f}, cross-validation {cross_val_score(model, X, y).mean():.2f}"
            verdict = verdicts.get((C, gamma), "")
            ax.set_title(f"{verdict}C = {C}, γ = {gamma}\n{scores}", size=11, weight="bold" if verdict else "normal")
            ax.label_outer()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    return figure


def search():
    found = GridSearchCV(SVC(), {"C": np.logspace(-2, 4, 7), "gamma": np.logspace(-3, 3, 7)}).fit(X, y)
    figure, (left, right) = side_by_side()
    plots.plot_search(found, ax=left)
    plots.plot_search(found, "support_fraction", ax=right)
    return figure


def tube():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, (70, 1))
    target = np.sin(x[:, 0]) + 0.2 * rng.normal(size=70)
    return plots.plot_tube(SVR(epsilon=0.25).fit(x, target), x, target).figure


def save(figure, name):
    """With a palette, which takes a third of the space."""
    figure.savefig(drawn := io.BytesIO(), format="png", dpi=100)
    image = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    image.save(Path(__file__).with_name(f"{name}.png"), optimize=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", TrivialModelWarning)
    save(plots.plot_worked_example(), "worked-example")
    for draw in (roles, fit, search, tube):
        save(draw(), draw.__name__)
