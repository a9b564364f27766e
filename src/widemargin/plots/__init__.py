"""Pictures of fitted models and of searches. Each needs matplotlib, draws on `ax` if given, and returns the axes."""

from widemargin.plots.example import plot_worked_example
from widemargin.plots.margins import plot_margins
from widemargin.plots.regions import plot_decision_regions
from widemargin.plots.search import plot_search
from widemargin.plots.tube import plot_tube

__all__ = ["plot_decision_regions", "plot_margins", "plot_search", "plot_tube", "plot_worked_example"]
