"""What a model is told of a call's outcome: its rows as JSON of a bounded size, or how to mend it."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.agent.turn import Outcome, Turn
from zeus_nb.core.json_values import JsonObject, as_text, compact_json
from zeus_nb.core.schema import Schema
from zeus_nb.core.table import Table, is_number, python_rows
from zeus_nb.core.wording import clip

# Sizes are measured as the reply travels, escaped inside the request.
_WHOLE_BYTES = 16_000
_PART_BYTES = 6_500
_BYTES_A_CONTEXT_TOKEN = 0.7
"""So that one result takes at most about a fifth of a small context."""

_WHOLE_ROWS = 200
_ROWS_AT_EACH_END = 15
_MAX_COLUMNS = 60
_MAX_CELL_CHARACTERS = 200
_MAX_ERROR_CHARACTERS = 900
_MAX_PLACES = 6
_MISSING_COLUMN = re.compile(r'(?:column named|Referenced column|^column|Column|with name) ["`\']([^"`\']+)["`\']')

_INCOMPLETE = "Counts, sums and rankings made from these rows describe only a part of the data."
_PRIVATE = "The rows are private. The user will see them."


def tool_reply_body(outcome: Outcome, turn: Turn) -> JsonObject:
    """A small result whole; of a larger one, the first and last rows and each column's range."""
    table = outcome.table
    if outcome.info is not None:
        return {"schema": outcome.info}
    if table is None:
        return {"error": clip((outcome.error if turn.shares_rows else outcome.safe_error) or "", _MAX_ERROR_CHARACTERS)}
    if not turn.shares_rows:
        return _outline(outcome.name or "", table, turn)
    room = int(turn.context_tokens * _BYTES_A_CONTEXT_TOKEN) if turn.context_tokens else _WHOLE_BYTES
    for body, limit in _bodies(outcome.name or "", table):
        if len(json.dumps(compact_json(body))) <= min(room, limit):
            break
    return body


def _bodies(name: str, table: Table) -> Iterator[tuple[JsonObject, int]]:
    """Ever shorter accounts of a result, each with the size that it may have."""
    columns, ends = min(table.data.num_columns, _MAX_COLUMNS), min(_ROWS_AT_EACH_END, (len(table) + 1) // 2)
    if len(table) <= _WHOLE_ROWS:
        yield _body(name, table, columns, {"rows": _rows(table.data, columns)}), _WHOLE_BYTES
    ranges = [_range(column) for column in table.data.columns[:columns]]
    while True:
        last = table.data.slice(max(ends, len(table) - ends))
        shown: JsonObject = {"rows": _rows(table.data.slice(0, ends), columns)}
        if ends + len(last) < len(table):
            named = zip(_names(table, columns), ranges, strict=False)
            shown |= {"last_rows": _rows(last, columns), "ranges": {key: span for key, span in named if span}}
        else:
            shown["rows"] += _rows(last, columns)
        yield _body(name, table, columns, shown), _PART_BYTES
        if not columns:
            return
        ends, columns = (ends * 2 // 3, columns) if ends > 1 else (ends, columns // 2)


def _body(name: str, table: Table, columns: int, shown: JsonObject) -> JsonObject:
    body: JsonObject = {"result": name, "columns": _names(table, columns), "row_count": len(table), **shown}
    notes = [clip(note, 300) for note in table.notes[:3]]
    if "last_rows" in shown:
        notes.append(f"Cut for length: the first and last of {len(table)} rows. Query {name} for what lies between.")
    if columns < table.data.num_columns:
        notes.append(f"Cut for length: these are the first {columns} of {table.data.num_columns} columns.")
    if table.cut:
        body["incomplete"] = clip(" ".join(table.cut), 400) + " " + _INCOMPLETE
    return body | ({"note": " ".join(notes)} if notes else {})


def _outline(name: str, table: Table, turn: Turn) -> JsonObject:
    """Names only. Even a row count, or a column's precision, comes from the data."""
    names = _names(table, _MAX_COLUMNS)
    if turn.names_may_hold_values:
        private = [call for past in turn.history if not past.shared_rows for call in past.results.values()]
        calls = [*private, *(one.chosen or one.call for one in turn.outcomes)]
        written = " ".join(str(call.arguments.get("query", "")) for call in calls).casefold()
        # PIVOT, COLUMNS and FILTER make names out of values, so only names that the model wrote are repeated.
        names = [each if each.casefold() in written else f"(column {n})" for n, each in enumerate(names, 1)]
    body: JsonObject = {"result": name, "columns": names, "note": _PRIVATE}
    return body | ({} if table.complete else {"incomplete": _INCOMPLETE})


def _rows(data: pa.Table, columns: int) -> list[list[object]]:
    return [[_cell(value) for value in row] for row in python_rows(data.select(range(columns)))]


def _range(column: pa.ChunkedArray) -> list[object] | None:
    if is_number(column.type) or pa.types.is_temporal(column.type):
        with suppress(pa.ArrowException, OverflowError, ValueError):
            return [_cell(bound) for bound in pc.min_max(column).as_py().values()]
    return None


def _names(table: Table, columns: int) -> list[str]:
    return [clip(name, 100) for name in table.data.column_names[:columns]]


def _cell(value: object) -> object:
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
        return _cell(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            return str(value)
        return round(value, 4) if abs(value) >= 1 else float(f"{value:.4g}")
    return clip(as_text(value), _MAX_CELL_CHARACTERS)


def error_hint(query: str, error: str, schema: Schema) -> str:
    """How to mend a failed query. It draws on the schema and the query alone, so it holds no value."""
    if re.search(r"\bselect\s+(distinct\s+)?top\s+\(?\d", query, re.IGNORECASE):
        return "There is no TOP: end the query with ORDER BY and LIMIT."
    if "must appear in the GROUP BY" in error:
        return "For the row with the highest or lowest value, use ORDER BY and LIMIT in place of max or min."
    if not (missing := _MISSING_COLUMN.search(error)):
        return ""
    name = missing[1].lower()
    owners = [table.name for table in schema.tables if any(column.name.lower() == name for column in table.columns)]
    named = [table for table in schema.tables if re.search(rf"\b{re.escape(table.name)}\b", query, re.IGNORECASE)]
    if owners:
        joins = _joins(schema, {*owners, *(table.name for table in named)})
        return f"{missing[1]} is a column of {' and '.join(owners[:_MAX_PLACES])} only.{joins}"
    lists = (f"{table.name} has {', '.join(column.name for column in table.columns[:30])}." for table in named[:3])
    return " ".join([f"No table has a column {missing[1]}.", *lists])


def _joins(schema: Schema, tables: set[str]) -> str:
    """The keys among some tables or, if they have none, those that lead from them."""
    near = [key for key in schema.keys if {key.table, key.target} & tables]
    keys = [key for key in near if {key.table, key.target} <= tables] or near
    written = [f"{key.table}.{key.column} = {key.target}.{key.target_column}" for key in keys[:_MAX_PLACES]]
    return f" Join on {', '.join(written)}." if written else ""
