"""What a cross-validation tells its user: each warning once, and its progress."""

from __future__ import annotations

import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

NUMBER = re.compile(r"[-+]?\d[\d.]*(e[-+]?\d+)?")


class GridEdgeWarning(UserWarning):
    """A search's best value is the first or the last that it tried, and the score was still rising towards it."""


@contextmanager
def each_warning_once() -> Iterator[None]:
    """Hold warnings back, and then give the first of each kind. Those that differ only in numbers are of one kind."""
    if threading.current_thread() is not threading.main_thread():
        yield  # `catch_warnings` is for the whole process: threads that overlapped in it would lose all later warnings
        return
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    finally:
        kinds: dict[Any, warnings.WarningMessage] = {}
        for each in caught:
            kinds.setdefault((each.category, NUMBER.sub("", str(each.message))), each)
        for each in kinds.values():
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


@contextmanager
def ignoring(**kind: Any) -> Iterator[None]:
    """Drop warnings of a `category` or `message`. Only the main thread may, for the reason in `each_warning_once`."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", **kind)
        yield


@contextmanager
def progress_of(fits: int, verbose: int) -> Iterator[Callable[[], Any]]:
    """Gives the function to call after each fit."""
    if not verbose:
        yield lambda: None
        return
    from tqdm.auto import tqdm  # slow to import

    with tqdm(total=fits, unit="fit") as bar:
        yield bar.update
