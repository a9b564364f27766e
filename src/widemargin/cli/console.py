"""Results on standard output, and messages on standard error."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Sequence
from typing import Any

import click
from tqdm import tqdm

from widemargin.analysis.display import printable


def say(message: str) -> None:
    tqdm.write(printable(message), file=sys.stderr)


def on_terminal() -> bool:
    return sys.stderr.isatty()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_json(results: dict[str, Any]) -> None:
    def plain(value: Any) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, dict):
            return {str(name): plain(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    click.echo(json.dumps(plain(results), indent=2))


def aligned(cells: Sequence[Sequence[str]]) -> str:
    """A table with its first column set left, and the others right."""
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in cells)
