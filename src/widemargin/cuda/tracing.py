"""Turns a kernel's formulas into CUDA source, by running them on objects that write down what is done to them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from widemargin.kernels.functions import Formula


@dataclass(frozen=True)
class Expression:
    """Also stands for the parameters, whose attributes are a struct's, and for `xp`, a namespace of `kernel.cu`."""

    text: str

    def __getattr__(self, name: str) -> Expression:
        return Expression(f"{self.text}{'::' if self.text == 'xp' else '.'}{name}")

    def __call__(self, *arguments: Expression | float) -> Expression:
        return Expression(f"{self.text}({', '.join(self.written(each) for each in arguments)})")

    def __neg__(self) -> Expression:
        return Expression(f"(-{self.text})")

    def __abs__(self) -> Expression:
        return Expression(f"fabs({self.text})")

    @staticmethod
    def written(operand: Expression | float) -> str:
        return operand.text if isinstance(operand, Expression) else f"real({operand!r})"

    @staticmethod
    def operator(symbol: str) -> Callable[[Expression, Expression | float], Expression]:
        return lambda left, right: Expression(f"({left.text} {symbol} {left.written(right)})")

    __add__, __sub__, __mul__, __truediv__ = map(operator, "+-*/")


def macros(formula: Formula, by_norms: bool) -> dict[str, str | int]:
    """What `kernel.cu` needs defined. `by_norms` takes a distance from overlaps, and not from differences."""
    xp, x, z, m, p = map(Expression, ["xp", "x", "z", "m", "p"])
    measure = formula.measure
    term = measure.overlap if by_norms else measure.difference or measure.overlap
    return {
        "OVERLAP(x, z)": measure.overlap(xp, x, z).text,
        "TERM(x, z)": term(xp, x, z).text,
        "VALUE(m, p)": formula.value(xp, m, p).text,
        "BY_NORMS": int(by_norms),
    }
