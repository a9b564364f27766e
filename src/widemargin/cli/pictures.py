"""Saves the pictures of `tune` and `demo`, which also work without matplotlib."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from widemargin.cli.console import say
from widemargin.formats.files import atomic_write
from widemargin.machine.extras import require


@contextmanager
def picture_file(asked: str | None, usual: str, *inputs: str) -> Iterator[Callable[[Callable[[], Any]], None]]:
    """Gives a function that saves the figure which its argument draws. Only an `asked` picture is a must."""
    try:
        require("matplotlib", "The picture").use("agg")
    except ModuleNotFoundError as error:
        if asked:
            raise
        say(str(error))
        yield lambda draw: None
        return
    path = asked or usual
    kind, kinds = Path(path).suffix[1:].lower(), ("png", "svg", "pdf")
    if kind not in kinds:
        raise ValueError(f"{path}: a picture's name must end in one of .{', .'.join(kinds)}.")
    with atomic_write(path, *inputs) as file:
        yield lambda draw: draw().savefig(file, format=kind, dpi=120)
    say(f"Saved {path}.")
