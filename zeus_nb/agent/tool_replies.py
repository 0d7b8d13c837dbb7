"""What a model is told of a call's outcome: its rows as JSON of a bounded size, or how to mend it."""

import json
import math
import re
from collections.abc import Iterable

from zeus_nb.agent.turn import Outcome, Turn
from zeus_nb.core.json_values import JsonObject, as_text, compact_json
from zeus_nb.core.schema import Schema
from zeus_nb.core.table import Table, python_rows
from zeus_nb.core.wording import clip
from zeus_nb.sources.base import ValueMatch
from zeus_nb.sql import quote_text, readable_name

# Measured as it travels, escaped inside the request. With the call itself, that stays under 8 kB.
MAX_BYTES = 6_000

_WHOLE_UP_TO_ROWS = 25
_FIRST_ROWS = 10
_MAX_COLUMNS = 60
_MAX_CELL_CHARACTERS = 200
_MAX_ERROR_CHARACTERS = 900

_INCOMPLETE = "Counts, sums and rankings made from these rows describe only a part of the data."
_EMPTY = "No rows. If a filter's value may be spelled another way in the data, check it. Otherwise say there are none."
_PRIVATE = "The rows are private. The user will see them."


def digest(outcome: Outcome, shares_rows: bool) -> JsonObject:
    if outcome.table is not None:
        return _fitted(outcome.name or "", outcome.table, shares_rows)
    if outcome.info is not None:
        return {"schema": outcome.info}
    return {"error": clip((outcome.error if shares_rows else outcome.safe_error) or "", _MAX_ERROR_CHARACTERS)}


def rows_shown(count: int) -> int:
    """How many of a result's rows a model reads, at most."""
    return count if count <= _WHOLE_UP_TO_ROWS else _FIRST_ROWS


def _fitted(name: str, table: Table, shares_rows: bool) -> JsonObject:
    rows = rows_shown(len(table))
    columns = min(table.data.num_columns, _MAX_COLUMNS)
    while True:
        body = _describe(name, table, rows, columns) if shares_rows else _outline(name, table, columns)
        if len(json.dumps(compact_json(body))) <= MAX_BYTES or not columns:
            return body
        rows, columns = (rows * 2 // 3, columns) if rows > 2 else (rows, columns // 2)


def _outline(name: str, table: Table, columns: int) -> JsonObject:
    """Names only. Even a row count, or a column's precision, comes from the data."""
    body: JsonObject = {"result": name, "columns": _names(table, columns), "note": _PRIVATE}
    return body | ({} if table.complete else {"incomplete": _INCOMPLETE})


def _describe(name: str, table: Table, rows: int, columns: int) -> JsonObject:
    shown = python_rows(table.data.select(range(columns)).slice(0, rows))
    body: JsonObject = {
        "result": name,
        "columns": _names(table, columns),
        "row_count": len(table),
        "rows": [[_cell(value) for value in row] for row in shown],
    }
    notes = [clip(note, 300) for note in table.notes[:3]]
    if rows < len(table):
        notes.append(f"Cut for length: these are the first {rows} of {len(table)} rows. The user sees them all.")
    if columns < table.data.num_columns:
        notes.append(f"Cut for length: these are the first {columns} of {table.data.num_columns} columns.")
    if not len(table):
        notes.append(_EMPTY)
    if table.cut:
        body["incomplete"] = clip(" ".join(table.cut), 400) + " " + _INCOMPLETE
    return body | ({"note": " ".join(notes)} if notes else {})


def _names(table: Table, columns: int) -> list[str]:
    return [clip(name, 100) for name in table.data.column_names[:columns]]


def _cell(value: object) -> object:
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            return str(value)
        return round(value, 4) if abs(value) >= 1 else float(f"{value:.4g}")
    return clip(as_text(value), _MAX_CELL_CHARACTERS)


_MISSING_COLUMN = re.compile(r'(?:column named|Referenced column) "([^"]+)"')
_LITERAL = re.compile(r"'((?:[^']|'')+)'")
_MAX_PLACES = 6


def after_error(query: str, error: str, schema: Schema) -> str:
    """It draws on the schema and the query alone, so it can be told whatever `share` says."""
    if re.search(r"\bselect\s+(distinct\s+)?top\s+\(?\d", query, re.IGNORECASE):
        return "DuckDB has no TOP: end the query with ORDER BY and LIMIT."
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


async def after_nothing(query: str, table: Table, turn: Turn) -> str:
    """Where the query's text values really are, if it found nothing and they are elsewhere or spelled otherwise."""
    # A count or a sum over no rows is one row of zero or null.
    if len(table) > 1 or any(value not in (None, 0) for row in python_rows(table.data) for value in row):
        return ""
    literals = {text.replace("''", "'") for text in _LITERAL.findall(query)}
    found = await turn.source.backend.match_values(sorted(literals)) if literals else []
    used = {one.phrase for one in found if one.value == one.phrase and one.column.lower() in query.lower()}
    return places([one for one in found if one.phrase not in used][:_MAX_PLACES])


def places(matches: Iterable[ValueMatch]) -> str:
    listed = [f"{readable_name(one.table)}.{readable_name(one.column)} = {quote_text(one.value)}" for one in matches]
    return f"Values in the data: {'; '.join(listed)}" if listed else ""
