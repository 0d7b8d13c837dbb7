"""Turns the rows of a reply into columns: the record's own fields first, then `node_id`, `doc_key` and `score`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import pyarrow as pa

from zeus_nb.core.json_values import JsonObject, compact_json, parse_json
from zeus_nb.core.schema import Schema, TableSchema
from zeus_nb.core.wording import encodable
from zeus_nb.errors import LimitError
from zeus_nb.zeus.protocol.replies import Page

Columns = dict[str, list[object]]

_IDENTITY = ("node_id", "doc_key", "score")
_BOOKKEEPING = frozenset({"id", "entity_type", "source", "missing", *_IDENTITY})
_SUMMARY = _BOOKKEEPING | {"type", "body", "metadata", "snippet"}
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
    return row.get("doc_key") or row.get("source")


def type_name(row: JsonObject, schema: Schema) -> str | None:
    """The type that a row says it is of."""
    name = str(row.get("entity_type") or _object(row.get("metadata")).get("entity_type") or row.get("type"))
    return name if schema.table(name) else None


def type_of(rows: Sequence[JsonObject], schema: Schema) -> TableSchema | None:
    """The type that all the rows say they are of. If they don't say, the only one that has all their fields."""
    if (names := {type_name(row, schema) for row in rows}) != {None}:
        return schema.table(names.pop() or "") if len(names) == 1 else None
    held = [name for name in held_fields(rows, None) if "." not in name]
    fitting = [table for table in schema.tables if all(map(table.column, held))]
    return fitting[0] if held and len(fitting) == 1 else None


def opened(item: JsonObject) -> JsonObject:
    """The fields of an item of `get`, which may be in any of three places."""
    own = {name: value for name, value in item.items() if name not in _SUMMARY}
    body = _object(item.get("body")) or _object(item.get("snippet"))
    if body:  # The summary's name is one of these fields already.
        own.pop("name", None)
    metadata = {name: value for name, value in _object(item.get("metadata")).items() if name not in _BOOKKEEPING}
    fields = (body or metadata) | own
    return fields | ({"node_id": node_id(item)} if "id" in fields else {})


def held_fields(rows: Sequence[JsonObject], table: TableSchema | None) -> list[str]:
    """The records' own fields, in the type's order. Beside them a server puts keys of its own, such as `id`."""
    names = all_keys(rows)
    own = [column.name for column in table.columns if column.name in names or not rows] if table else []
    own_id = any("id" in row and row["id"] != row.get("node_id", row["id"]) for row in rows)
    others = (name for name in names if name not in _BOOKKEEPING or (name == "id" and own_id))
    return list(dict.fromkeys([*own, *others]))


def all_keys(rows: Sequence[JsonObject]) -> dict[str, None]:
    names = dict.fromkeys(name for row in rows for name in row)
    if len(names) > _MAX_COLUMNS:
        raise LimitError(f"The rows have over {_MAX_COLUMNS:,} different fields. Name those you need with project.")
    return names


def field_columns(rows: Sequence[JsonObject], fields: Iterable[str]) -> Columns:
    return {name: [row.get(name) for row in rows] for name in fields}


def joined(thin: list[JsonObject], full: list[JsonObject]) -> list[JsonObject]:
    """The full rows in the order of the thin ones. One that could not be read stays thin."""
    by_node, by_key = ({str(key(row)): row for row in full if key(row)} for key in (node_id, doc_key))
    return [by_node.get(str(node_id(row))) or by_key.get(str(doc_key(row))) or row for row in thin]


def identities(listed: Page, records: Sequence[JsonObject], is_walk: bool) -> Columns:
    """Each record's ids and score, as far as they are known. A walk has them only in lists beside its rows."""
    found: Columns = {}
    for name, read in (("node_id", node_id), ("doc_key", doc_key)):
        beside = listed.raw.get(f"{name}s")
        if is_walk:
            found[name] = beside if isinstance(beside, list) and len(beside) == len(records) else [None]
        else:
            found[name] = [read(row) or read(record) for row, record in zip(listed.rows, records, strict=True)]
    found["score"] = [row.get("score") for row in listed.rows] or [None]
    return {name: values for name, values in found.items() if not values or any(one is not None for one in values)}


def to_table(columns: Columns, table: TableSchema | None, schema: Schema) -> pa.Table:
    arrays = [_array(values, _kind(name, table, schema)) for name, values in columns.items()]
    return pa.Table.from_arrays(arrays, list(map(encodable, columns)))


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
    return pa.array([text and encodable(text) for text in texts], pa.string())


def _object(value: object) -> JsonObject:
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            value = parse_json(value, "A record")
    return value if isinstance(value, dict) else {}
