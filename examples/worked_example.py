"""Sixteen points and three kernels: prints what each model learned, and draws worked-example.png.

Needs matplotlib.
"""

from widemargin import margin_report
from widemargin.analysis.example import X, worked_example, y
from widemargin.plots import plot_worked_example

for panel in worked_example():
    print(panel.kernel, panel.accuracy, margin_report(panel.model, X, y), sep="\n", end="\n\n")

plot_worked_example().savefig("worked-example.png", dpi=100)
print("Wrote worked-example.png")
