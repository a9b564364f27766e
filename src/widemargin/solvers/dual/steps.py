"""How multipliers move: never past a bound, and exactly onto one that they all but reach."""

from __future__ import annotations

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import helper

DUST = 2.0**-42  # what is left of a variable's room, as a share of the step, when rounding alone kept it from its bound


@helper
def moved(beta: float, step: float, bound: float, size: float) -> float:
    """`beta + step`, or exactly `bound` if that is all but reached."""
    return bound if abs(bound - beta) - abs(step) <= DUST * size else beta + step


@helper
def take_step(beta: Array, lo: Array, hi: Array, up: int, down: int, slope: float, curvature: float) -> float:
    """Raise one variable and lower another to their joint optimum, or as far as their bounds allow. Says how far."""
    rising, falling = beta[up], beta[down]
    step = min(slope / max(curvature, 1e-300), hi[up] - rising, falling - lo[down])
    magnitude = max(step, abs(rising), abs(falling))
    beta[up], beta[down] = moved(rising, step, hi[up], magnitude), moved(falling, -step, lo[down], magnitude)
    return step
