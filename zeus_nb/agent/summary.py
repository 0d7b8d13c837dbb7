"""A plain sentence about a result, made locally for when no model writes one."""

from collections.abc import Sequence
from datetime import datetime, time
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.outputs import Output
from zeus_nb.core.table import Table, is_number, python_rows
from zeus_nb.core.wording import NumberFormat, clip, counted, is_label

_LISTED_ROWS = 5
_LISTED_COLUMNS = 6
_ROWS_FOR_FORMAT = 100


def summarise(outputs: Sequence[Output]) -> str:
    """A line for each output."""
    if len(outputs) == 1:
        return describe(outputs[0].table)
    return "\n".join(f"{each.title}. " * bool(each.title) + describe(each.table) for each in outputs)


def describe(table: Table) -> str:
    """One row field by field, a few rows one by one, and more by their highest and lowest."""
    data = table.data
    if not len(table) or not data.num_columns:
        return "No rows match."
    if len(table) == 1:
        first = data.select(range(min(data.num_columns, _LISTED_COLUMNS)))
        pairs = zip(first.column_names, _written(first, first)[0], strict=True)
        more = f"; and {counted(data.num_columns - first.num_columns, 'more column')}" * (
            first.num_columns < data.num_columns
        )
        return _sentence("; ".join(f"{_label(name)}: {value}" for name, value in pairs) + more)
    measures = [n for n, field in enumerate(data.schema) if n and is_number(field.type) and not is_label(field.name)]
    if data.num_columns > 3:
        data = data.select([*range(min(measures[0], 2)), measures[0]] if measures else [0])
    return _listing(
        data, measured=bool(measures) and is_number(data.schema.types[-1]) and not is_label(data.column_names[-1])
    )


def _listing(data: pa.Table, measured: bool) -> str:
    labels = list(map(_label, data.column_names))
    title = f"{labels[-1]} by {' and '.join(labels[:-1])}" if measured else " and ".join(labels)
    rows = _written(data.slice(0, _LISTED_ROWS), data)
    items = [f"{' / '.join(row[:-1])} ({row[-1]})" if len(row) > 1 else row[0] for row in rows]
    if len(data) == len(rows):
        return _sentence(f"{title}: {', '.join(items)}")
    told = (measured and _extremes(data)) or f"starting with {', '.join(items[:3])}"
    return _sentence(f"{title}: {len(data):,} rows, {told}")


def _extremes(data: pa.Table) -> str | None:
    """The first rows of a long list say little, so its highest and lowest are named."""
    measure = data.column(data.num_columns - 1)
    bounds = pc.min_max(measure)
    if not bounds["min"].is_valid or not bounds["min"].as_py() < bounds["max"].as_py():
        return None
    ends = []
    for bound in ("max", "min"):
        rows = data.filter(pc.equal(measure, bounds[bound]))
        *labels, value = _written(rows.slice(0, 1), data)[0]
        others = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
        ends.append(f"{value} ({' / '.join(labels)}{others})")
    return f"from {ends[0]} down to {ends[1]}"


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + "." * (not text.endswith("."))


def _label(name: str) -> str:
    return "count" if name == "count_star()" else clip(name.replace("_", " "), 60)


def _written(rows: pa.Table, whole: pa.Table) -> list[list[str]]:
    """Some rows as text, with numbers as the table of all the rows shows them."""
    formats = [
        NumberFormat.of(name, column.slice(0, _ROWS_FOR_FORMAT).to_pylist()) if is_number(column.type) else None
        for name, column in zip(whole.column_names, whole.columns, strict=True)
    ]
    return [list(map(_cell, row, formats)) for row in python_rows(rows)]


def _cell(value: Any, number_format: NumberFormat | None) -> str:
    if value is None:
        return "(none)"
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return number_format(value) if number_format else clip(str(value), 80)
