"""An installation with none of the extras."""

BARE = """
from importlib.machinery import PathFinder
find, missing = PathFinder.find_spec, {"cupy", "dask", "distributed", "matplotlib", "pandas"}
PathFinder.find_spec = lambda name, *rest: None if name in missing else find(name, *rest)

from widemargin import *
from widemargin.cli.main import main
from widemargin.plots import plot_worked_example

X, y = [[0], [1], [3], [4]], [0, 0, 1, 1]
model = GridSearchCV(SVC(), {"C": [1]}, cv=2).fit(X, y).best_estimator_
for feature in (
    plot_worked_example,
    margin_report(model, X, y).to_frame,
    lambda: SVC(device="cuda").fit(X, y),
    lambda: main(["train", "rows.csv", "--target", "y", "--scheduler", "127.0.0.1:0"], standalone_mode=False),
):
    try:
        feature()
    except Exception as error:
        print(str(error).partition("pip install ")[2].split()[0])
"""


def test_the_rest_works_and_a_missing_package_comes_with_its_command(run):
    matplotlib, pandas, cupy, dask = run(BARE)
    assert (matplotlib, pandas) == ("matplotlib", "pandas")
    assert cupy.startswith("cupy-cuda")
    assert dask.startswith("'dask[")
