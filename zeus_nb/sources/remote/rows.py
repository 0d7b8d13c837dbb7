"""Turns the rows of a reply into columns: the record's own fields first, then `node_id`, `doc_key` and `score`."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from zeus_nb.errors import LimitError
from zeus_nb.protocol.jsonish import JsonObject, compact_json, parse_json
from zeus_nb.protocol.replies import Page
from zeus_nb.protocol.schema import Schema, TableSchema

Columns = dict[str, list[object]]

_IDENTITY = ("node_id", "doc_key", "score")
BOOKKEEPING = frozenset({"id", "entity_type", "source", "missing", *_IDENTITY})
_SUMMARY = BOOKKEEPING | {"type", "body", "metadata", "snippet"}
_MAX_COLUMNS = 5_000
_TYPES_OF_KIND = {
    "number": [pa.float64()],
    "boolean": [pa.bool_()],
    "date": [pa.date32()],
    "datetime": [pa.timestamp("us"), pa.timestamp("us", "UTC")],
}


def node_id(row: JsonObject) -> object:
    return row.get("node_id") or row.get("id")


def doc_key(row: JsonObject) -> object:
    return row.get("doc_key") or row.get("source") or row.get("key")


def type_name(row: JsonObject, schema: Schema) -> str | None:
    """The type that a row says it is of."""
    name = str(row.get("entity_type") or _object(row.get("metadata")).get("entity_type") or row.get("type"))
    return name if schema.table(name) else None


def type_of(rows: Sequence[JsonObject], schema: Schema) -> TableSchema | None:
    """The type of all the rows, if they agree."""
    names = {type_name(row, schema) for row in rows}
    return schema.table(names.pop() or "") if len(names) == 1 else None


def opened(item: JsonObject) -> JsonObject:
    """The fields of an item of `get`, which may be in any of three places."""
    own = {name: value for name, value in item.items() if name not in _SUMMARY}
    body = _object(item.get("body")) or _object(item.get("snippet"))
    if body:  # The summary's name is one of these fields already.
        own.pop("name", None)
    metadata = {name: value for name, value in _object(item.get("metadata")).items() if name not in BOOKKEEPING}
    return (body or metadata) | own


def field_columns(
    rows: Sequence[JsonObject], fields: Sequence[str] | None, skip: frozenset[str] = BOOKKEEPING
) -> Columns:
    """With no `fields`, all that the rows hold but for those in `skip`."""
    if fields is None:
        fields = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in skip]
    if len(fields) > _MAX_COLUMNS:
        raise LimitError(f"The rows have over {_MAX_COLUMNS:,} different fields. Name those you need with project.")
    return {name: [row.get(name) for row in rows] for name in fields}


def with_identity(columns: Columns, rows: Sequence[JsonObject], page: Page) -> Columns:
    """Ids come from the rows or, for a walk, from the lists beside them. A field of the same name keeps it."""
    own_id = "id" in columns and not any("node_id" in row or "doc_key" in row for row in rows)
    found: Columns = {
        "node_id": [None if own_id else node_id(row) for row in rows],
        "doc_key": [row.get("doc_key") if "source" in columns else doc_key(row) for row in rows],
        "score": [row.get("score") for row in rows],
    }
    for name in ("node_id", "doc_key"):
        beside = page.raw.get(f"{name}s")
        if not any(found[name]) and isinstance(beside, list) and len(beside) == len(rows):
            found[name] = beside
    present = [name for name in _IDENTITY if any(value is not None for value in found[name])]
    return columns | {name: found[name] for name in (present if rows else _IDENTITY[:2]) if name not in columns}


def to_table(columns: Columns, table: TableSchema | None, schema: Schema) -> pa.Table:
    arrays = [_array(values, _kind(name, table, schema)) for name, values in columns.items()]
    return pa.Table.from_arrays(arrays, [name.encode(errors="replace").decode() for name in columns])


def _kind(name: str, table: TableSchema | None, schema: Schema) -> str:
    """What the brief calls a field. Without its type, that is known if all fields of its name agree."""
    if table and (column := table.column(name)):
        return column.type
    if name in _IDENTITY:
        return "number" if name == "score" else ""
    plain = name.partition(".")[2] or name
    kinds = {column.type for each in schema.tables if (column := each.column(name) or each.column(plain))}
    return kinds.pop() if len(kinds) == 1 else ""


def _array(values: list[object], kind: str) -> pa.Array:
    """JSON has few types, so the brief decides what a text or an empty column is. No value is lost to a cast."""
    if {bool, float} <= set(map(type, values)):  # Arrow would make numbers of the truth values.
        return _texts(values)
    try:
        array = pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return _whole_numbers(values) or _texts(values)
    if pa.types.is_nested(array.type) and "struct<>" in str(array.type):  # SQL has no struct without fields.
        return _texts(values)
    is_empty = pa.types.is_null(array.type)
    if is_empty or (kind != "number" and pa.types.is_string(array.type)):
        for wanted in _TYPES_OF_KIND.get(kind, ()):
            with suppress(pa.ArrowInvalid):
                return array.cast(wanted)
    return array.cast(pa.string()) if is_empty else array


def _whole_numbers(values: list[object]) -> pa.Array | None:
    if all(value is None or (type(value) is int and abs(value) < 10**38) for value in values):
        return pa.array(values, pa.decimal128(38))
    return None


def _texts(values: list[object]) -> pa.Array:
    texts = (value if isinstance(value, str | None) else compact_json(value) for value in values)
    return pa.array([text and text.encode(errors="replace").decode() for text in texts], pa.string())


def _object(value: object) -> JsonObject:
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            value = parse_json(value, "A record")
    return value if isinstance(value, dict) else {}
