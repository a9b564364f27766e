"""`widemargin demo`: the worked example, and a classifier of scikit-learn's bundled digits."""

from __future__ import annotations

import time

import click
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from widemargin.analysis.example import worked_example
from widemargin.cli.console import aligned, print_json, say
from widemargin.cli.pictures import picture_file
from widemargin.estimators.classifiers import SVC
from widemargin.plots import plot_worked_example


def run(output: str | None, json: bool) -> None:
    say("The first run compiles the solvers for this processor, which takes a while. Later runs do not.")
    with picture_file(output, "widemargin-demo.png") as draw:
        panels = worked_example()
        draw(plot_worked_example)

    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = SVC(C=10).fit(X, y)
    began = time.perf_counter()
    model.fit(X, y)  # again, so that the time is that of a fit and not of loading its code
    seconds, accuracy = time.perf_counter() - began, model.score(X_test, y_test)
    violation = max(each.violation for each in model.certificate_)

    if json:
        example = [{"kernel": each.model.kernel, "accuracy": each.scores.mean()} for each in panels]
        digits = {"accuracy": accuracy, "seconds": seconds, "support_vectors": len(model.support_)}
        print_json({"example": example, "digits": digits | {"violation": violation}})
        return
    click.echo("Sixteen points, three kernels:")
    click.echo(aligned([[f"  {each.kernel}", each.accuracy] for each in panels]))
    click.echo(
        f"Handwritten digits:\n  {model} fitted {len(X):,} images in {seconds * 1000:.0f} ms, "
        f"and keeps {len(model.support_)} as support vectors.\n"
        f"  It reads {accuracy:.1%} of {len(X_test)} other images correctly.\n"
        f"  All {len(model.certificate_)} pairs of digits are certified optimal, to within {violation:.1g}."
    )
    say("Next, with a table of your own: widemargin train DATA.csv --target COLUMN")
