"""Turns the rows of a reply into columns: the record's own fields first, then `node_id`, `doc_key` and `score`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import pyarrow as pa

from zeus_nb.core.json_values import JsonObject, compact_json, parse_json
from zeus_nb.core.schema import Schema, TableSchema
from zeus_nb.core.table import stack
from zeus_nb.core.wording import encodable
from zeus_nb.errors import LimitError
from zeus_nb.zeus.protocol.verbs import with_column
from zeus_nb.zeus.remote.replies import ResultPage

Columns = dict[str, list[object]]

_IDENTITY = ("node_id", "doc_key", "score")
_BOOKKEEPING = frozenset({"id", "entity_type", "source", "missing", *_IDENTITY})
_SUMMARY = _BOOKKEEPING | {"type", "body", "metadata", "snippet"}
_MAX_COLUMNS = 5_000
_PLACE = "\0place"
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


def row_types(page: ResultPage, schema: Schema) -> list[str | None]:
    """The type of each row, where the reply says. `zeus-nb serve` lists them; Zeus writes them in some rows."""
    names = page.beside("row_types") or [
        row.get("entity_type") or _as_object(row.get("metadata")).get("entity_type") or row.get("type")
        for row in page.rows
    ]
    return [name if isinstance(name, str) and schema.table(name) else None for name in names]


def type_of(page: ResultPage, schema: Schema) -> TableSchema | None:
    """The type that all the rows say they are of. If they don't say, the only one that has all their fields."""
    if (names := set(row_types(page, schema))) != {None}:
        return schema.table(names.pop() or "") if len(names) == 1 else None
    held = [name for name in held_fields(page.rows, None) if "." not in name]
    fitting = [table for table in schema.tables if all(map(table.column, held))]
    return fitting[0] if held and len(fitting) == 1 else None


def record_fields(item: JsonObject) -> JsonObject:
    """The fields of an item of `get`, which may be in any of three places."""
    own = {name: value for name, value in item.items() if name not in _SUMMARY}
    body = _as_object(item.get("body")) or _as_object(item.get("snippet"))
    if body:  # The summary's name is one of these fields already.
        own.pop("name", None)
    metadata = {name: value for name, value in _as_object(item.get("metadata")).items() if name not in _BOOKKEEPING}
    fields = (body or metadata) | own
    return ({"node_id": node_id(item)} if "id" in fields else {}) | fields


def held_fields(rows: Sequence[JsonObject], table: TableSchema | None) -> list[str]:
    """The records' own fields, in the type's order. Beside them a server puts keys of its own, such as `id`."""
    names = all_keys(rows)
    own = [column.name for column in table.columns if column.name in names or not rows] if table else []
    own_id = "node_id" not in own and any("id" in row and row["id"] != row.get("node_id", row["id"]) for row in rows)
    others = (name for name in names if name not in _BOOKKEEPING or (name == "id" and own_id))
    return list(dict.fromkeys([*own, *others]))


def all_keys(rows: Sequence[JsonObject]) -> dict[str, None]:
    """Every key that any row has, in the order first seen."""
    names = dict.fromkeys(name for row in rows for name in row)
    if len(names) > _MAX_COLUMNS:
        raise LimitError(f"The rows have over {_MAX_COLUMNS:,} different fields. Name those you need with project.")
    return names


def field_columns(rows: Sequence[JsonObject], fields: Iterable[str]) -> Columns:
    return {name: [row.get(name) for row in rows] for name in fields}


def with_fields(thin: ResultPage, full: ResultPage) -> list[JsonObject]:
    """The full rows in the order of the thin ones. One that could not be read stays thin."""
    if full.beside("row_types") and (keys := full.beside("doc_keys")) and keys == thin.beside("doc_keys"):
        return full.rows  # Our own server keeps the order, and a table's fields may hide the ids in its rows.
    by_node, by_key = ({str(key(row)): row for row in full.rows if key(row)} for key in (node_id, doc_key))
    return [by_node.get(str(node_id(row))) or by_key.get(str(doc_key(row))) or row for row in thin.rows]


def identities(listed: ResultPage, records: Sequence[JsonObject], is_walk: bool) -> Columns:
    """Each record's ids and score, as far as they are known. A walk has them only in lists beside its rows."""
    found: Columns = {}
    for name, read in (("node_id", node_id), ("doc_key", doc_key)):
        beside = listed.beside(f"{name}s")
        if is_walk or (beside and listed.beside("row_types")):
            found[name] = [None] if beside is None else beside
        else:
            found[name] = [read(row) or read(record) for row, record in zip(listed.rows, records, strict=True)]
    found["score"] = [row.get("score") for row in listed.rows] or [None]
    return {name: values for name, values in found.items() if not values or any(one is not None for one in values)}


def to_table(columns: Columns, table: TableSchema | None, schema: Schema) -> pa.Table:
    """Columns of JSON values as an Arrow table, typed as the brief describes them."""
    arrays = [_array(values, _kind(name, table, schema)) for name, values in columns.items()]
    return pa.Table.from_arrays(arrays, list(map(encodable, columns)))


def mixed_table(
    records: Sequence[JsonObject], types: Sequence[str | None], asked: list[str] | None, schema: Schema
) -> pa.Table:
    """The fields of records of several types. Each type is read apart: `id` may be a field of one and not another."""
    places = defaultdict(list)
    for place, name in enumerate(types):
        places[name].append(place)
    parts = []
    for name, group in places.items():
        table, own = schema.table(name or ""), [records[place] for place in group]
        fields = held_fields(own, table) if asked is None else [one for one in asked if _may_have(table, one, own)]
        parts.append(to_table(field_columns(own, fields) | {_PLACE: list(group)}, table, schema))
    data = stack(parts).sort_by(_PLACE).drop_columns(_PLACE)
    return with_columns(data, {name: [None] * len(records) for name in asked or ()})


def with_columns(data: pa.Table, added: Columns) -> pa.Table:
    """The table with more columns. A field that the data itself has under one of their names keeps it."""
    for name, values in added.items():
        data = with_column(data, encodable(name), _array(values, "number" if name == "score" else ""))
    return data


def _may_have(table: TableSchema | None, field: str, records: Sequence[JsonObject]) -> bool:
    if table is None or table.column(field) or table.column(field.partition(".")[0]):
        return True
    return field not in _BOOKKEEPING and any(record.get(field) is not None for record in records)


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
    """JSON values as an array. `kind` gives the type of dates and of empty columns. No value is lost to a cast."""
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


def _as_object(value: object) -> JsonObject:
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            value = parse_json(value, "A record")
    return value if isinstance(value, dict) else {}
