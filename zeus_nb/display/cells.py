"""The first rows of a result, written for a reader."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from zeus_nb.core.json_values import as_text
from zeus_nb.core.table import is_number, python_rows
from zeus_nb.core.wording import NumberFormat, aligned, one_line, part_of

MISSING = "–"
FORMAT_SAMPLE = 100
"""How many of a column's first values decide its format."""

_ROWS = 10
# A year of months or a day of hours is better shown whole than cut short.
_ROWS_SHOWN_WHOLE = 16


@dataclass(frozen=True)
class Preview:
    names: list[str]
    rows: list[tuple[str, ...]]
    numeric: frozenset[int]
    """The positions of the columns that hold numbers."""
    extent: str
    """How much of the result this is."""

    def lines(self) -> list[str]:
        return [*aligned([self.names, *self.rows], self.numeric), f"({self.extent})"]


def preview(data: pa.Table, columns: int, chars: int) -> Preview:
    head = data.slice(0, _ROWS if data.num_rows > _ROWS_SHOWN_WHOLE else _ROWS_SHOWN_WHOLE)
    head = head.select(range(min(columns, data.num_columns)))
    extent = part_of(head.num_rows, data.num_rows, "row")
    if head.num_columns < data.num_columns:
        extent += ", " + part_of(head.num_columns, data.num_columns, "column")
    return Preview(
        names=[one_line(name, chars) for name in head.column_names],
        rows=list(zip(*written_columns(head, chars), strict=True)),
        numeric=frozenset(position for position, kind in enumerate(head.schema.types) if is_number(kind)),
        extent=extent,
    )


def written_columns(data: pa.Table, chars: int) -> list[list[str]]:
    columns = zip(*python_rows(data), strict=True)
    return [written(name, values, chars) for name, values in zip(data.column_names, columns, strict=False)]


def written(name: str, values: Sequence[object], chars: int = 80) -> list[str]:
    """One column's values in one format. A number is never clipped, and a missing value is a dash."""
    present = [value for value in values if value is not None]
    write = _writer(name, present, chars)
    return [MISSING if value is None else write(value) for value in values]


def _writer(name: str, values: list[Any], chars: int) -> Callable[[Any], str]:
    if all(isinstance(value, int | float | Decimal) and not isinstance(value, bool) for value in values):
        return NumberFormat.of(name, values)
    if all(isinstance(value, datetime) and value.time() == time() for value in values):
        return lambda value: str(value.date())
    return lambda value: one_line(as_text(value), chars)
