"""A plain sentence about a result, made locally for when no model writes one."""

import re
from collections.abc import Sequence
from datetime import datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.outputs import Output
from zeus_nb.core.table import Table, python_rows
from zeus_nb.core.wording import clip

_LISTED_ROWS = 5
_LISTED_COLUMNS = 6
_LABEL_LIKE = re.compile(
    r"(^|[\W_])(id|year|code|zip|zipcode|postcode|key|no|number|phone|sku|isbn)$|(?-i:[a-z](Id|ID|Year|Code))$",
    re.IGNORECASE,
)


def is_label(column: str) -> bool:
    """Whether a column's numbers name things, as ids and years do, rather than measure them."""
    return bool(_LABEL_LIKE.search(column))


def summarise(outputs: Sequence[Output]) -> str:
    """A line for each output."""
    if len(outputs) == 1:
        return describe(outputs[0].table)
    return "\n".join(f"{each.title}. " * bool(each.title) + describe(each.table) for each in outputs)


def describe(table: Table) -> str:
    data = table.data
    if not len(table) or not data.num_columns:
        return "No rows match."
    names = data.column_names[:_LISTED_COLUMNS]
    rows = [
        [_written(name, value) for name, value in zip(names, row, strict=True)]
        for row in python_rows(data.select(range(len(names))).slice(0, _LISTED_ROWS))
    ]
    labels = [_label(name) for name in names]
    more_columns = data.num_columns - len(names)
    if len(table) == 1 and not more_columns:
        pairs = "; ".join(f"{label}: {value}" for label, value in zip(labels, rows[0], strict=True))
        return _sentence(pairs[:1].upper() + pairs[1:])
    if data.num_columns > 3:
        columns = ", ".join(labels) + (f" and {more_columns} more columns" if more_columns else "")
        return f"{len(table):,} {'row' if len(table) == 1 else 'rows'} with {columns}."
    return _listing(table, labels, rows)


def _listing(table: Table, labels: list[str], rows: list[list[str]]) -> str:
    kinds = table.data.schema.types
    measured = len(kinds) > 1 and (pa.types.is_integer(kinds[-1]) or pa.types.is_floating(kinds[-1]))
    title = f"{labels[-1]} by {' and '.join(labels[:-1])}" if measured else " and ".join(labels)
    items = [f"{' / '.join(row[:-1])} ({row[-1]})" if len(row) > 1 else row[0] for row in rows]
    if len(table) > len(rows) and measured and (extremes := _extremes(table.data)):
        return _sentence(f"{title[:1].upper()}{title[1:]}: {len(table):,} rows, {extremes}")
    if len(table) > len(rows):
        return _sentence(f"{title[:1].upper()}{title[1:]}: {len(table):,} rows, starting with {', '.join(items[:3])}")
    return _sentence(f"{title[:1].upper()}{title[1:]}: {', '.join(items)}")


def _extremes(data: pa.Table) -> str | None:
    """The first rows of a long list say little, so its highest and lowest are named."""
    measure = data.column(data.num_columns - 1)
    bounds = pc.min_max(measure)
    if (
        is_label(data.column_names[-1])
        or not bounds["min"].is_valid
        or not bounds["min"].as_py() < bounds["max"].as_py()
    ):
        return None
    ends = []
    for bound in ("max", "min"):
        rows = data.filter(pc.equal(measure, bounds[bound]))
        *labels, value = map(_written, data.column_names, python_rows(rows.slice(0, 1))[0])
        others = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
        ends.append(f"{value} ({' / '.join(labels)}{others})")
    return f"from {ends[0]} down to {ends[1]}"


def _sentence(text: str) -> str:
    return text if text.endswith(".") else text + "."


def _label(name: str) -> str:
    return "count" if name == "count_star()" else clip(name.replace("_", " "), 60)


def _written(name: str, value: object) -> str:
    if value is None:
        return "(none)"
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return clip(str(value), 80)
    if isinstance(value, float):
        return f"{value:,.{0 if value.is_integer() else 2}f}" if abs(value) >= 1 else f"{value:.3g}"
    return str(value) if is_label(name) else f"{value:,}"
