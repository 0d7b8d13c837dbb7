"""A result's rows, written for a reader as HTML and as text."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from html import escape
from typing import Any

import pyarrow as pa

from zeus_nb.core.json_values import as_text
from zeus_nb.core.table import is_number, python_rows
from zeus_nb.core.wording import NumberFormat, aligned, clip, column_label, one_line, part_of

MISSING = "–"
FORMAT_SAMPLE = 100
"""How many of a column's first values decide its format."""

_LONG_CELL = 80


@dataclass(frozen=True)
class Preview:
    """The first rows and columns of a result, as text."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Collection[int] = ()
    """The positions of the columns that hold numbers."""

    def extent(self, data: pa.Table) -> str:
        """How much of the result this is."""
        rows = part_of(len(self.rows), data.num_rows, "row")
        narrower = len(self.headings) < data.num_columns
        return f"{rows}, {part_of(len(self.headings), data.num_columns, 'column')}" if narrower else rows

    def lines(self) -> list[str]:
        return aligned([self.headings, *self.rows], self.numeric)

    def html(self, scrolling: bool = True) -> str:
        """A table that may scroll under its headings. `dataframe` is the class that Colab styles."""
        left = ["" if position in self.numeric else ' class="zn-left"' for position in range(len(self.headings))]
        head = "".join(
            f'<td{side} role="columnheader"><strong>{escape(heading)}</strong></td>'
            for side, heading in zip(left, self.headings, strict=True)
        )
        # A hundred rows of classes would outweigh their data, so these cells have only the style.
        opening = ['<td style="text-align:left">' if side else "<td>" for side in left]
        body = "".join(f"<tr>{''.join(map(_cell_html, opening, row))}</tr>" for row in self.rows)
        table = f'<table class="zn-table dataframe"><tr class="zn-head">{head}</tr>{body}</table>'
        return f'<div class="zn-scroll" tabindex="0">{table}</div>' if scrolling else table


def _cell_html(opening: str, text: str) -> str:
    long = len(text) > _LONG_CELL + 1 or "\n" in text
    return ('<td class="zn-long">' if long else opening) + escape(text, quote=False) + "</td>"


def preview(data: pa.Table, rows: int, columns: int, chars: int) -> Preview:
    """At most so many rows, columns and characters a cell. A few cells share the room that many would have had."""
    kept = data.select(range(min(columns, data.num_columns)))
    cells = max(1, min(rows, kept.num_rows) * kept.num_columns)
    texts = written_columns(kept.slice(0, max(rows, FORMAT_SAMPLE)), max(chars, 100 * chars // cells), cells == 1)
    return Preview(
        headings=[clip(column_label(name), chars) for name in kept.column_names],
        rows=list(zip(*texts, strict=True))[:rows],
        numeric=frozenset(position for position, kind in enumerate(kept.schema.types) if is_number(kind)),
    )


def written_columns(data: pa.Table, chars: int, breaks: bool = False) -> list[list[str]]:
    columns = zip(*python_rows(data), strict=True)
    return [written(name, values, chars, breaks) for name, values in zip(data.column_names, columns, strict=False)]


def written(name: str, values: Sequence[object], chars: int = 80, breaks: bool = False) -> list[str]:
    """One column's values in one format. A number is never clipped, and a missing value is a dash."""
    write = _writer(name, [value for value in values if value is not None], chars, breaks)
    return [MISSING if value is None else write(value) for value in values]


def _writer(name: str, values: list[Any], chars: int, breaks: bool) -> Callable[[Any], str]:
    if all(isinstance(value, int | float | Decimal) and not isinstance(value, bool) for value in values):
        return NumberFormat.of(name, values)
    if all(isinstance(value, datetime) and value.time() == time() for value in values):
        return lambda value: str(value.date())
    return lambda value: (clip if breaks else one_line)(as_text(value), chars)
