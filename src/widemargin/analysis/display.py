"""Lays out a report's summary for a terminal and for a notebook."""

from __future__ import annotations

from html import escape
from typing import Any, NamedTuple

from widemargin.machine.arrays import Array


class Summary(NamedTuple):
    title: str
    facts: dict[str, str]
    heading: str
    table: dict[str, Array]

    def cells(self) -> list[list[str]]:
        """The table's header and rows."""
        rows = zip(*(values.tolist() for values in self.table.values()), strict=True)
        return [list(self.table), *([cell(*each) for each in zip(self.table, row, strict=True)] for row in rows)]


def cell(column: str, value: Any) -> str:
    if not isinstance(value, float) or column in ("label", "rival"):
        return str(value)
    return f"{round(value, 10) if column == 'slack' else value:.4g}"


def printable(text: str) -> str:
    """A label's control characters are shown, and not obeyed."""
    return text if text.isprintable() else repr(text)


def as_text(summary: Summary) -> str:
    longest = max(map(len, summary.facts))
    lines = [printable(summary.title), *(f"  {name:<{longest}}  {value}" for name, value in summary.facts.items())]
    cells = [[printable(text) for text in row] for row in summary.cells()]
    if len(cells) > 1:
        widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
        lines += [f"{summary.heading}:", *("".join(map(str.rjust, row, widths)) for row in cells)]
    return "\n".join(lines)


def as_html(summary: Summary) -> str:
    def row(tag: str, texts: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

    facts = "".join(row("td", [name, value]) for name, value in summary.facts.items())
    page = f"<p><strong>{escape(summary.title)}</strong></p><table>{facts}</table>"
    header, *rows = summary.cells()
    if rows:
        body = "".join(row("td", texts) for texts in rows)
        page += (
            f"<p>{escape(summary.heading)}:</p><table><thead>{row('th', header)}</thead><tbody>{body}</tbody></table>"
        )
    return f"<div>{page}</div>"
