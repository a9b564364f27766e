"""The result of `margin_report`: a value of each kind for each training row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from widemargin.analysis import display
from widemargin.machine.arrays import Array
from widemargin.machine.extras import require
from widemargin.machine.properties import cached_property

ROLES = ("none", "free", "bounded")
AT_BOUND = 1 - 1e-9  # the ν forms' bounds are worked out again, which rounds
SHOWN = 5


@dataclass(frozen=True)
class Problems:
    """`alpha`, `C`, `margin` and `problem` have a column for each problem that a row is in: one for each rival class.

    `norm` and `width` have a number for each problem, and `targets` are the columns that describe a row's own target.
    """

    kind: Literal["classification", "regression", "one-class"]
    alpha: Array
    C: Array
    margin: Array
    problem: Array
    norm: Array
    width: Array
    targets: dict[str, Array]
    classes: Array | None = None
    codes: Array | None = None

    @property
    def edge(self) -> float:
        return 1.0 if self.kind == "classification" else 0.0

    @cached_property
    def roles(self) -> Array:
        """Indices into `ROLES`."""
        return np.where(self.alpha > 0, 1 + (self.alpha >= AT_BOUND * self.C), 0)


class MarginReport:
    """What part each training row plays in a model. Print it for a summary, or call `to_frame` for all of it.

    With more than two classes, each row is described in the pair where it is hardest pressed; `pair` gives the others.

    Attributes
    ----------
    rows : ndarray
        The positions in X of the rows described. The arrays below line up with it.
    alpha, C : ndarray
        The multiplier α, and its bound: the model's C times the row's class and sample weights.
    mu : ndarray
        C − α, the multiplier of the constraint that the slack is not negative.
    margin : ndarray
        y·f(x) for a classifier, ε − |y − f(x)| for a regressor, and f(x) for a one-class model.
    edge : float
        The margin below which a row has slack: 1 for a classifier, and otherwise 0.
    distance : ndarray
        `margin` / ‖w‖, a signed distance in the kernel's feature space. NaN if the kernel is indefinite.
    slack : ndarray
        ξ = max(0, `edge` − `margin`).
    role : ndarray of str
        "none" (α = 0, not a support vector), "free" (0 < α < C) or "bounded" (α = C).
    rival : ndarray or None
        The other class of the pair that describes the row.
    width : float
        2 / ‖w‖ for a classifier (the narrowest pair's), 2ε for a regressor, and ρ / ‖w‖ for a one-class model.
    counts : dict
        The number of rows in each role.
    """

    def __init__(self, name: str, problems: Problems, rows: Array, index: Any, column: Array | None = None) -> None:
        self.name, self.rows, self.edge, self.kind = name, rows, problems.edge, problems.kind
        self._problems, self._index = problems, index
        self._several = column is None and len(problems.width) > 1
        if column is None:
            roles = problems.roles
            column = np.where(roles == roles.max(axis=1, keepdims=True), problems.margin, np.inf).argmin(axis=1)
            self.width = float(problems.width.min())
        else:
            self.width = float(problems.width[problems.problem[rows[0], column[0]]])
        self.alpha, self.C, self.margin = (each[rows, column] for each in (problems.alpha, problems.C, problems.margin))
        self.mu = np.where(problems.roles[rows, column] == 2, 0.0, self.C - self.alpha)
        self.slack = np.maximum(self.edge - self.margin, 0.0)
        self.role = np.array(ROLES)[problems.roles[rows, column]]
        self.counts = {role: int(np.count_nonzero(self.role == role)) for role in ROLES}
        with np.errstate(divide="ignore", invalid="ignore"):
            self.distance = self.margin / problems.norm[problems.problem[rows, column]]
        self.rival = None
        if problems.classes is not None and problems.codes is not None:
            self.rival = problems.classes[column + (column >= np.maximum(problems.codes[rows], 0))]

    def pair(self, first: Any, second: Any) -> MarginReport:
        """The report on the rows of two classes, in the problem that separates those two."""
        problems = self._problems
        classes = [] if problems.classes is None else problems.classes.tolist()
        if first not in classes or second not in classes or first == second or problems.codes is None:
            raise ValueError(f"Expected two of the classes {classes}; got {first!r} and {second!r}.")
        i, j = sorted([classes.index(first), classes.index(second)])
        rows = np.flatnonzero(np.isin(problems.codes, [i, j]))
        name = f"{self.name}, {first} against {second}"
        return MarginReport(name, problems, rows, self._index, np.where(problems.codes[rows] == i, j - 1, i))

    def suspects(self, count: int | None = 10) -> Array:
        """The positions in X of the support vectors whose targets the other rows contradict most, worst first.

        They are ranked by slack, and then by α: a model flexible enough to fit a wrong label pays with a large α.
        """
        rows: Array = self.rows[self._ranking()[:count]]
        return rows

    def _ranking(self) -> Array:
        order = np.lexsort((-self.alpha, -np.where(self.role == "bounded", self.slack, 0.0)))
        support: Array = order[self.alpha[order] > 0]
        return support

    def to_dict(self) -> dict[str, Array]:
        """The columns, by name: what `polars.DataFrame` and most other tables take."""
        columns = {name: values[self.rows] for name, values in self._problems.targets.items()}
        if self._several and self.rival is not None:
            columns["rival"] = self.rival
        names = ("role", "alpha", "C", "mu", "margin", "distance", "slack")
        return {"row": self.rows} | columns | {name: getattr(self, name) for name in names}

    def to_frame(self) -> Any:
        """A pandas data frame, with the index of X if that was one."""
        columns = self.to_dict()
        rows = columns.pop("row")
        pandas = require("pandas", "MarginReport.to_frame")
        return pandas.DataFrame(columns, pandas.Index(rows, name="row") if self._index is None else self._index[rows])

    def _summary(self) -> display.Summary:
        beyond = int(np.count_nonzero((self.margin < 0) & (self.role == "bounded")))
        narrowest = "Narrowest margin" if self._several else "Margin width"
        width, wrong, heading = {
            "classification": (narrowest, "On the wrong side", "Most likely to be mislabelled"),
            "regression": ("Tube width", "Outside the tube", "Targets most likely to be wrong"),
            "one-class": ("Margin from the origin", "Outliers", "Most unusual rows"),
        }[self.kind]
        counts = {
            "Not support vectors (α = 0)": self.counts["none"],
            "Free support vectors (0 < α < C)": self.counts["free"],
            "Bounded support vectors (α = C)": self.counts["bounded"],
            wrong: beyond,
        }
        facts = {name: f"{count:,} ({count / len(self.rows):.1%})" for name, count in counts.items()}
        worst = self._ranking()[:SHOWN]
        table = {name: values[worst] for name, values in self.to_dict().items() if name != "mu"}
        title = f"{self.name}: {len(self.rows):,} training rows"
        return display.Summary(title, {width: f"{self.width:.4g}"} | facts, heading, table)

    def __repr__(self) -> str:
        return display.as_text(self._summary())

    def _repr_html_(self) -> str:
        return display.as_html(self._summary())
