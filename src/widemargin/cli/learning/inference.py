"""Decides what a table's columns are, and says so."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.cli.console import counted, say
from widemargin.machine.arrays import Array
from widemargin.persistence.features import Columns, Scaling, mean_and_spread
from widemargin.persistence.rows import NO_NUMBER, NUMERAL, NotANumberError, Rows, listed, matches, meaning
from widemargin.persistence.table_model import Target, Task

FEW_VALUES = 20  # a target with no more whole numbers than this is a set of classes
MOST_CLASSES = 1000
MOST_CATEGORIES = 1000  # in one column; rarer ones count as unknown
ENOUGH_ROWS = 10  # to tell an identifier by its values
MOSTLY = 0.8

IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^(index|unnamed: 0|__index_level_\d+__)$)|[a-z]I[dD]$")
DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d?[ -]\pL{3,9}[ -]\d{2,4}"
DATE += r"|\pL{3,9} \d\d?,? \d{4})([ T]|$)"
TOTAL = r"(?i)^\s*(grand )?totals?:?\s*$"
TOTAL_COLUMNS = 3  # the first, in one of which a spreadsheet has that word
# Also amounts with a currency, a unit or an accountant's minus, which are not read but are no categories either.
AMOUNT = r"^[-+−(]?\p{Sc}?\s?-?[.,]?\p{Nd}[\p{Nd}.,'\pZ]*([eE][-+]?\d+)?(\pZ?[%)\p{Sc}-]|\pZ\pL{1,3})?$"


def numbers_or_none(rows: Rows, name: str, as_text: str) -> Array | None:
    """None for a column of text. Numbers with a few exceptions are an error, and `as_text` is the way out."""
    try:
        return rows.numbers(name)
    except NotANumberError as error:
        texts = rows.texts(name).drop_null()
        texts = texts.filter(pc.invert(pc.is_in(pc.utf8_lower(texts), pa.array(NO_NUMBER))))
        if matches(texts, AMOUNT).mean() < MOSTLY or matches(texts, DATE).all():
            return None
        raise ValueError(
            f"{error} if it stands for an empty cell. To read the column as text, pass {as_text}."
        ) from None


def refuse_totals(rows: Rows) -> None:
    """A spreadsheet's last row may be the sum of the others, which would pass for an extreme case."""
    for name in rows.table.column_names[:TOTAL_COLUMNS]:
        cells = rows.columns[name]
        if pa.types.is_string(cells.type) and np.flatnonzero(matches(cells, TOTAL)).tolist() == [len(rows) - 1]:
            raise ValueError(f"{rows.cell(len(rows) - 1, name)} marks a row of totals. Delete that row.")


def refuse_twins(rows: Rows, name: str, texts: Iterable[str], what: str) -> None:
    """Two spellings may be one value typed carelessly, or two values, as the codes 250.1 and 250.10 are."""
    firsts: dict[str, str] = {}
    for text in texts:
        if (twin := firsts.setdefault(meaning(text), text)) != text:
            row = pc.index(rows.texts(name), text).as_py()
            raise ValueError(
                f"{rows.cell(row, name)} may be the {what} {twin!r}. "
                "Pass --spellings merge if it is, or --spellings exact if it is not."
            )


def infer_target(rows: Rows, name: str, task: Task | None, spellings: str | None, scaled: bool) -> Target:
    numbers = None if task == "classification" else numbers_or_none(rows, name, "--task classification")
    if numbers is None and task == "regression":
        Target("regression", name).read(rows)  # names the first cell that is no number
    if numbers is not None:
        known = numbers[~np.isnan(numbers)]
        values = np.unique(known)
        if len(values) < 2:
            raise ValueError(f"{rows.name}: column {name!r} has {counted(len(values), 'value')}: nothing to learn.")
        repeated = len(values) <= min(FEW_VALUES, len(known) / 2) and are_whole(values)
        if task == "regression" or not (repeated or len(values) == 2):
            why = "" if task else f", as {name!r} holds {len(values):,} different numbers (--task overrules)"
            say(f"Task: regression{why}.")
            [centre], [spread] = mean_and_spread(known[:, None]) if scaled else ([0.0], [1.0])
            return Target("regression", name, missing=rows.missing, centre=float(centre), spread=float(spread))

    texts, chosen = rows.distinct(name)
    # Among numbers, NA is an empty cell. Among words, it may be one of them.
    gaps = [text for text in texts if text.lower() in NO_NUMBER]
    is_numeric = all(re.fullmatch(r"[-+.\d]*", text) for text in set(texts) - set(gaps))
    missing = (*rows.missing, *(gaps if is_numeric else ()))
    counts = Counter(dict(zip(texts, np.bincount(chosen).tolist(), strict=True)))
    labels = [text for text, _ in counts.most_common() if text and text not in missing]
    if len(labels) > min(MOST_CLASSES, max(FEW_VALUES, len(rows) / 2)):
        raise ValueError(f"{rows.name}: column {name!r} has {len(labels):,} different values, too many to be classes.")
    if spellings is None:
        refuse_twins(rows, name, labels, "class")
    elif spellings == "merge":
        labels = list({meaning(label): label for label in reversed(labels)}.values())  # the commonest of each
    if len(labels) < 2:
        raise ValueError(f"{rows.name}: column {name!r} has {counted(len(labels), 'value')}: nothing to learn.")
    why = "" if task else f", as {name!r} holds {'text' if numbers is None else 'few numbers (--task overrules)'}"
    say(f"Task: classification{why}. The {len(labels):,} classes are {listed(sorted(labels))}.")
    return Target("classification", name, tuple(sorted(labels)), spellings == "exact", missing)


@dataclass(frozen=True)
class Hints:
    """The columns that the user has spoken for."""

    keep: list[str]
    categorical: list[str]
    spellings: str | None


def infer_columns(rows: Rows, names: list[str], hints: Hints, scaling: Scaling) -> tuple[Columns, dict[str, str]]:
    """How to encode these columns, and why some of them are left out."""
    numbers: list[str] = []
    flagged, categories, left_out, empty = [], {}, {}, {}
    for name in names:
        forced = name in hints.keep or name in hints.categorical
        if pa.types.is_nested(rows.columns[name].type) or pa.types.is_binary(rows.columns[name].type):
            left_out[name] = "holds neither text nor numbers"
            continue
        is_text = name in hints.categorical or pa.types.is_boolean(rows.columns[name].type)  # as it is in a CSV file
        values = None if is_text else numbers_or_none(rows, name, f"--categorical {name!r}")
        why = why_not_text(rows, name) if values is None else why_not_numbers(name, values)
        if why and not forced:
            left_out[name] = why
        elif values is None or (IDENTIFIER_NAME.search(name) and are_whole(values) and not forced):  # a shop's, say
            categories[name] = common_categories(rows, name, hints.spellings)
            empty[name] = rows.texts(name).null_count
        else:
            empty[name] = np.count_nonzero(np.isnan(values))
            flagged += [len(numbers)] if empty[name] else []
            numbers.append(name)

    for why in dict.fromkeys(left_out.values()):
        say(f"Left out {listed([name for name in left_out if left_out[name] == why])}: {why} (--keep overrules).")
    if not numbers and not categories:
        raise ValueError(f"{rows.name} has no column left to learn from.")
    scaled = "" if scaling == "none" else ", scaled"
    parts = [f"{counted(len(numbers), 'column')} of numbers{scaled}"] * bool(numbers)
    parts += [f"{counted(len(categories), 'column')} of categories ({listed(list(categories))})"] * bool(categories)
    say(f"Features: {'; '.join(parts)}.")
    if gaps := +Counter(empty):
        treatment = "An empty number becomes its column's mean, and is marked; an empty text is a category"
        say(f"{counted(gaps.total(), 'empty cell')}, in {listed(list(gaps))}. {treatment}.")
    return Columns(numbers, categories, flagged, scaling, hints.spellings == "exact", rows.missing), left_out


def are_whole(values: Array) -> bool:
    return np.array_equal(values, np.rint(values), equal_nan=True)


def why_not_numbers(name: str, values: Array) -> str | None:
    known = values[~np.isnan(values)]
    if not len(known):
        return "empty"
    if len(known) == len(values) and known.min() == known.max():
        return "the same in every row"
    is_named = not name or IDENTIFIER_NAME.search(name)
    is_narrow = len(known) >= ENOUGH_ROWS and len(known) - 1 <= known.max() - known.min() < 1.1 * len(known)
    if (is_named or is_narrow) and are_whole(known):
        share = len(np.unique(known)) / len(known)
        return "looks like an identifier" if share == 1 or (is_named and share > 0.5) else None
    return None


def why_not_text(rows: Rows, name: str) -> str | None:
    texts = rows.texts(name).drop_null()
    distinct = texts.unique()
    if not len(distinct):
        return "empty"
    if matches(distinct, DATE).mean() >= MOSTLY:
        return "holds dates"
    if len(distinct) == 1 and len(texts) == len(rows):
        return "the same in every row"
    if len(distinct) > len(texts) / 2 and (len(texts) >= ENOUGH_ROWS or len(distinct) == len(rows)):
        return "looks like an identifier or free text"
    return None


def common_categories(rows: Rows, name: str, spellings: str | None) -> list[str]:
    texts, chosen = rows.distinct(name)
    if spellings is None:
        refuse_twins(rows, name, (text for text in texts if NUMERAL.fullmatch(text)), "category")
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(chosen).tolist(), strict=True):
        counts[text if spellings == "exact" else meaning(text)] += count
    if len(counts) > MOST_CATEGORIES:
        say(f"Column {name!r} has {len(counts):,} categories, of which the commonest {MOST_CATEGORIES:,} are used.")
    return sorted(text for text, _ in counts.most_common(MOST_CATEGORIES))
