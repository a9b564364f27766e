"""When a solver must stop, and how it shows its progress."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

NO_LIMIT = 2**62


class Progress:
    """One fit's progress bar, which its threads share. Without a bar it does nothing."""

    def __init__(self, bar: Any = None) -> None:
        self.bar = bar
        self.lock = threading.Lock()
        self.done: dict[Hashable, float] = {}

    def report(self, solver: Hashable, done: float, violation: float) -> None:
        """Note how many problems' worth of work `solver` has done so far, and the violation that it has reached."""
        if self.bar is not None:
            with self.lock:
                advance = max(0.0, done - self.done.get(solver, 0.0))
                self.done[solver] = self.done.get(solver, 0.0) + advance
                self.bar.set_postfix_str(f"violation {violation:.2g}", refresh=False)
                self.bar.update(min(advance, self.bar.total - self.bar.n))

    def conclude(self, summary: str) -> None:
        """Replace the bar with a closing line."""
        if self.bar is not None:
            self.bar.close()
            self.bar.write(summary, file=self.bar.fp if hasattr(self.bar, "fp") else None)


@contextmanager
def progress_bar(title: str, problems: int, shown: bool) -> Iterator[Progress]:
    """A bar on standard error, or in the notebook's cell."""
    if not shown:
        yield Progress()
        return
    from tqdm.auto import tqdm  # slow to import

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with tqdm(total=problems, desc=title, bar_format=layout, leave=False, miniters=0) as bar:
        yield Progress(bar)


def deadline_after(seconds: float | None) -> float:
    return math.inf if seconds is None else time.monotonic() + seconds


@dataclass(frozen=True)
class Control:
    """The stopping rules for each problem of a fit. The deadline, on `time.monotonic`'s clock, is for all of them."""

    tol: float
    max_iter: int = NO_LIMIT
    deadline: float = math.inf
    progress: Progress = field(default_factory=Progress)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()
