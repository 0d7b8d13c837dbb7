"""What a model is told of a call's outcome: JSON of a bounded size, so that rows arrive as data."""

import json
import math

from zeus_nb.agent.turn import Outcome
from zeus_nb.protocol.arrow import python_rows
from zeus_nb.protocol.jsonish import JsonObject, as_text, compact_json
from zeus_nb.protocol.table import Table
from zeus_nb.protocol.wording import clip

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
