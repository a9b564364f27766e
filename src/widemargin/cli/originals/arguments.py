"""Command lines, messages and exit statuses in the manner of the originals."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from widemargin.formats.lines import FormatError


class UsageError(Exception):
    """A command line of the wrong shape, which is answered with the usage."""


class Arguments:
    """Options, and then files. `arity` says how many values each option takes.

    As in the originals, an option is known by its first letter, and `-w` carries a class label, as in `-w-1 5`.
    """

    def __init__(self, argv: list[str], arity: Mapping[str, int], fewest_files: int, most_files: int) -> None:
        self.options: dict[str, list[str]] = {}
        self.weights: dict[int, float] = {}
        rest = list(argv)
        while rest and is_option(rest[0]):
            word = rest.pop(0)
            flag = word if word in arity else word[:2]
            if flag not in arity:
                raise UsageError(f"Unknown option: {word}")
            values, rest = rest[: arity[flag]], rest[arity[flag] :]
            if len(values) < arity[flag]:
                raise UsageError(f"{word} needs a value.")
            self.options[flag] = values
            if flag == "-w":
                label = to_integer(f"the class label in {word}", word[2:])
                self.weights[label] = self.weights.get(label, 1.0) * to_real(word, values[0])
        if late := [word for word in rest if is_option(word)]:
            raise UsageError(f"Options go before the files, but {late[0]} comes after {rest[0]}.")
        if not fewest_files <= len(rest) <= most_files:
            raise UsageError(f"Too {'many' if len(rest) > most_files else 'few'} files." if argv else "")
        self.files = rest

    def __contains__(self, flag: str) -> bool:
        return flag in self.options

    def text(self, flag: str, default: str = "") -> str:
        return self.options.get(flag, [default])[0]

    def real(self, flag: str, default: float) -> float:
        return to_real(flag, self.text(flag)) if flag in self else default

    def integer(self, flag: str, default: int) -> int:
        return to_integer(flag, self.text(flag)) if flag in self else default

    def folds(self, default: int = 0) -> int:
        if "-v" in self and self.integer("-v", 0) < 2:
            raise UsageError("n-fold cross validation: n must >= 2")
        return self.integer("-v", default)

    def file_beside(self, suffix: str) -> str:
        """A default output: the first file's name with a suffix, in the current folder."""
        return ("stdin" if self.files[0] == "-" else Path(self.files[0]).name) + suffix

    @property
    def model_file(self) -> str:
        return self.files[1] if len(self.files) > 1 else self.file_beside(".model")

    def inform(self, message: str) -> None:
        if "-q" not in self:
            print(message)

    @property
    def shows_progress(self) -> bool:
        return "-q" not in self and sys.stderr.isatty()


def is_option(word: str) -> bool:
    return word.startswith("-") and word != "-"


def to_real(what: str, word: str) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    require(math.isfinite(value), f"{what} should be a finite number, not {word!r}")
    return value


def to_integer(what: str, word: str) -> int:
    value = to_real(what, word)
    require(value.is_integer(), f"{what} should be a whole number, not {word!r}")
    return int(value)


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def warn(message: str) -> None:
    print(f"WARNING: {message}", file=sys.stderr)


def command(usage: str, format_status: int = 1) -> Callable[[Callable[[list[str]], None]], Callable[[list[str]], int]]:
    """Makes a function return an exit status. `format_status` is that for a fault in a file."""

    def decorate(run: Callable[[list[str]], None]) -> Callable[[list[str]], int]:
        @functools.wraps(run)
        def main(argv: list[str]) -> int:
            if "--help" in argv:
                print(usage)
                return 0
            try:
                run(argv)
            except UsageError as error:
                print(error, file=sys.stderr, end="\n" if str(error) else "")
                print(usage)
                return 1
            except FormatError as error:
                print(error, file=sys.stderr)
                return format_status
            except ValueError as error:
                print(f"ERROR: {error}", file=sys.stderr)
                return 1
            return 0

        return main

    return decorate
