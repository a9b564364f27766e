"""The arguments and help of the commands for tables. Each imports its work only when it runs."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from widemargin.cli import options
from widemargin.cli.options import option, take_request, take_source, value_of

if TYPE_CHECKING:
    from widemargin.cli.tables.source import Source

C_HELP = "The cost of an error. Larger fits the rows more closely."
GAMMA_HELP = "How quickly the kernel falls with distance."
NU_HELP = "For the nu models and outliers, the largest share of errors."
TARGET_HELP = "The column of true values, if the model knows it by another name or by none."
SCHEDULER_HELP = (
    "Work on this Dask cluster. DATA may then be a folder or a 'pattern*' of files, which the workers read."
)

scheduler = option("--scheduler", metavar="ADDRESS", help=SCHEDULER_HELP)


@contextmanager
def importing() -> Iterator[None]:
    """Hides what is imported from the garbage collector, whose walks over it would be a third of a short command."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def located(given: dict[str, Any]) -> Iterator[tuple[Source, dict[str, Any]]]:
    """The input, here or on a cluster, and what to tell `train` or `tune` of that."""
    source, address = take_source(given), given.pop("scheduler")
    if address is None:
        yield source, {}
        return
    from widemargin.cli.tables.partitions import on_cluster

    with on_cluster(address, source, given["output"]) as partitions:
        from widemargin.cli.learning.cluster_job import ClusterJob

        yield partitions, {"kind": ClusterJob}


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  widemargin {line}" for line in lines)


@click.command(
    epilog=examples(
        "train flowers.csv --target species -o flowers.wm",
        "train visits.csv --target sick --group patient --probability --class-weight balanced",
        "train sales.parquet --target units --time-ordered --model linear-svr --set fit_intercept=false",
        "train sensors.csv --task outliers --nu 0.01",
    )
)
@options.learning
@option("-C", "C", type=float, help=C_HELP)
@option("--gamma", type=value_of, metavar="FLOAT|scale|auto", help=GAMMA_HELP)
@option("--nu", type=float, help=NU_HELP)
@options.parameters
@scheduler
@options.reading
def train(**given: Any) -> None:
    """Fit a model to a table, and say how good it is.

    DATA is CSV, TSV, Parquet or LIBSVM text, gzipped or not, or - for standard input. Numbers are scaled, text is
    encoded, empty cells are filled and identifiers are left out. The model keeps all of that, for `predict`.
    """
    with importing():
        from widemargin.cli.commands.train import run

    with located(given) as (source, place):
        run(source, take_request(given), **place)


@click.command(
    epilog=examples(
        "predict flowers.wm new.csv -o predictions.csv",
        "predict visits.wm today.csv.gz --probabilities | head",
    )
)
@click.argument("model")
@option("-o", "--output", default="-", metavar="FILE", help="CSV, .tsv, .gz or .parquet. Default: standard output.")
@option("--probabilities", is_flag=True, help="Add each class's, for a model trained with --probability.")
@option("--decision-values", is_flag=True, help="Add the decision function's values.")
@option("-t", "--target", metavar="COLUMN", help=TARGET_HELP)
@option("--jobs", type=click.IntRange(1), metavar="N", help="Threads. Default: all.")
@options.device
@options.as_json
@scheduler
@options.reading
def predict(model: str, **given: Any) -> None:
    """Add a model's predictions to a table.

    Every row and column of DATA is kept, in order, and `prediction` is added. Columns are matched by name. If the
    target is among them, the predictions are scored. A file of any length takes the same memory.
    """
    with importing():
        from widemargin.cli.commands.predict import run

    with located(given) as (source, _):
        run(model, source, **given)


@click.command(
    epilog=examples(
        "tune flowers.csv --target species -o flowers.wm",
        "tune visits.csv --target sick --group patient -C 1,10,100 --gamma 0.01,0.1 --scoring roc_auc",
        "tune houses.csv --target price --kernel poly --grid degree=2,3",
    )
)
@options.learning
@option("-C", "C", metavar="LIST", help=C_HELP)
@option("--gamma", metavar="LIST", help=GAMMA_HELP)
@option("--nu", metavar="LIST", help=NU_HELP)
@option("--grid", metavar="NAME=LIST", multiple=True, callback=options.assignments, help="Any other one to search.")
@option("--scoring", metavar="NAME", help="One of scikit-learn's. Default: accuracy or r2.")
@option("--positive", metavar="LABEL", help="The class to find, for a score such as f1 or recall.")
@option("--max-support-fraction", type=float, help="Rule out models with a larger share of support vectors.")
@option("--plot", metavar="FILE", help="For the heat maps. Default: MODEL's name with -grid.png.")
@options.parameters
@scheduler
@options.reading
def tune(**given: Any) -> None:
    """Search for the best C and gamma.

    Prepares DATA as `train` does, cross-validates a grid, prints it, and saves the best model and the heat maps. A LIST
    has commas between its values. Without any, the grid suits the data and grows while its best cell is on an edge.
    """
    with importing():
        from widemargin.cli.commands.tune import run

    own = {name: given.pop(name) for name in ("scoring", "positive", "max_support_fraction", "plot")}
    lists = {name: given.pop(name) for name in ("C", "gamma", "nu")} | given.pop("grid")
    grid = {name: [value_of(each.strip()) for each in text.split(",")] for name, text in lists.items() if text}
    with located(given) as (source, place):
        run(source, take_request(given), grid, **place, **own)


@click.command(epilog=examples("report flowers.wm flowers.csv", "report flowers.wm flowers.csv -o margins.csv"))
@click.argument("model")
@option("-o", "--output", metavar="FILE", help="Also save every row's multiplier, margin and role, as a table.")
@option("--top", type=click.IntRange(0), default=10, metavar="N", help="Suspect rows to show. Default: 10.")
@option("-t", "--target", metavar="COLUMN", help=TARGET_HELP)
@options.as_json
@options.reading
def report(model: str, **given: Any) -> None:
    """Show the rows that matter, and those that look mislabelled.

    DATA is the file that MODEL was trained on. Rows are numbered as in a spreadsheet, where the header is row 1.
    """
    with importing():
        from widemargin.cli.commands.report import run

    run(model, take_source(given), **given)


@click.command(epilog=examples("demo", "demo -o example.svg"))
@option("-o", "--output", metavar="FILE", help="For the picture. Default: widemargin-demo.png.")
@options.as_json
def demo(output: str | None, json: bool) -> None:
    """Draw the worked example and train on handwritten digits."""
    with importing():
        from widemargin.cli.commands.demo import run

    run(output, json)


@click.command("compile", epilog=examples("compile", "compile --kernel rbf --kernel linear"))
@option("--kernel", "kernels", type=click.Choice(options.KERNELS), multiple=True, help="May be repeated. Default: all.")
@options.as_json
def compile_ahead(kernels: tuple[str, ...], json: bool) -> None:
    """Fill the compile cache ahead of time.

    For container images, and wherever else the first fit should not wait. The code is for this kind of processor, and
    goes beside the package, or into NUMBA_CACHE_DIR if that is set.
    """
    with importing():
        from widemargin.cli.commands.compile import run

    run(kernels or options.KERNELS, json)


COMMANDS = (train, predict, tune, report, demo, compile_ahead)
