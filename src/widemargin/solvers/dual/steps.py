"""How multipliers move: never past a bound, and exactly onto one that they all but reach."""

from __future__ import annotations

from widemargin.machine.compiler import helper

DUST = 2.0**-42  # what is left of a variable's room, as a share of the step, when rounding alone kept it from its bound


@helper
def moved(beta: float, step: float, bound: float, size: float) -> float:
    """`beta + step`, or exactly `bound` if that is all but reached."""
    return bound if abs(bound - beta) - abs(step) <= DUST * size else beta + step
