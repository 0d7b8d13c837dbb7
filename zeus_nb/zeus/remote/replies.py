"""Reads a Zeus server's replies, and turns their rows into columns.

Any key may be absent, so reading is tolerant. But a reply that says nothing we know is never taken for "no rows".
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from zeus_nb.core.json_values import JsonObject, at, compact_json, listed, parse_json
from zeus_nb.core.schema import Schema, TableSchema
from zeus_nb.core.table import stack
from zeus_nb.core.wording import encodable
from zeus_nb.errors import LimitError, ProtocolError, VerbError
from zeus_nb.zeus.protocol.verbs import with_column

Redact = Callable[[str], str]

_MESSAGE_CHARACTERS = 400
_ROW_KEYS = ("rows", "items", "results", "hits")
_ID_KEYS = {"node_ids": "node_id", "doc_keys": "doc_key", "src_keys": "doc_key"}
_LIST_KEYS = frozenset({*_ROW_KEYS, *_ID_KEYS, "returned_count", "total_count", "missing_node_ids", "truncated"})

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


@dataclass(frozen=True)
class ErrorReply:
    """An error as the server put it. The message may quote the data."""

    code: str
    message: str

    @property
    def is_spent_login(self) -> bool:
        return "session_force_closed" in (self.code, self.message)

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.code, self.message])) or "no reason given"


@dataclass(frozen=True, kw_only=True)
class ResultPage:
    """The result of one verb, or of one step of a pipeline."""

    rows: list[JsonObject] = field(default_factory=list)
    """Without the stubs of ids that were not found. A search hit is flat, with its `score`."""
    missing: int = 0
    """How many of the ids that were asked for were not found."""
    total: int | None = None
    """How many there are in all, if the server says. This is also a count's answer."""
    truncated: bool = False
    approximate: bool = False
    is_list: bool = True
    """False for a result of some other form, which only `raw` holds."""
    raw: JsonObject = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.rows) + self.missing

    def beside(self, key: str) -> list[Any] | None:
        """A list of the reply that has one item for each row, such as `doc_keys`."""
        items = self.raw.get(key)
        return items if isinstance(items, list) and len(items) == len(self.rows) else None

    def first(self, limit: int | None) -> "ResultPage":
        if limit is None:
            return self
        lists = {key: items[:limit] for key in self.raw if (items := self.beside(key))}
        return replace(self, rows=self.rows[:limit], raw=self.raw | lists)


@dataclass(frozen=True)
class PipelineReply:
    """A pipeline's reply."""

    steps: Mapping[str, ResultPage]
    sizes: Mapping[str, int]
    """How many rows each step gave, where the server says, for steps that it did not return too."""


def read_complaint(body: object, redact: Redact = str) -> ErrorReply | None:
    """The error in a body, which is a code beside a message, or an object that holds both."""
    if not isinstance(body, dict) or not (error := body.get("error") or body.get("error_class")):
        return None
    holder = error if isinstance(error, dict) else body
    code = holder.get("code") if isinstance(error, dict) else error
    message = holder.get("message") or holder.get("reason")
    return ErrorReply(_line(code, redact), _line(message, redact))


def read_result(body: object, verb: str, redact: Redact = str) -> ResultPage:
    """The reply to a single verb. Raises VerbError if it reports a failure, and ProtocolError if it makes no sense."""
    envelope = _succeeded(body, verb, redact)
    bare = envelope if verb in ("describe", "explain", "analyze", "return") or _LIST_KEYS & envelope.keys() else None
    return _read_page(envelope.get("result", bare), verb, redact)


def read_pipeline(body: object, names: list[str], verb: str = "pipeline", redact: Redact = str) -> PipelineReply:
    """The named steps of a pipeline's reply, as far as it holds them."""
    envelope = _succeeded(body, verb, redact)
    for wrapper in ("data", "result"):  # A terminating pipeline wraps the ordinary reply.
        if wrapper not in names and isinstance(envelope.get(wrapper), dict):
            envelope = _succeeded(envelope[wrapper], verb, redact)
    costs = [cost for cost in listed(at(envelope, "meta.step_costs")) if isinstance(cost, dict)]
    for cost in costs:  # With `on_error`, a pipeline can go on past a failed step and still say "ok".
        _succeeded(cost, verb, redact)
    steps = {name: _read_page(envelope[name], verb, redact) for name in names if name in envelope}
    sizes = {
        str(cost.get("as")): size for cost in costs if (size := _whole_number(cost.get("result_size"))) is not None
    }
    return PipelineReply(steps, sizes | {name: page.size for name, page in steps.items()})


def unreadable(verb: str, lack: str) -> ProtocolError:
    """The error for a reply that lacks something that it must have."""
    return ProtocolError(
        f"Zeus's reply to {verb} has {lack}. Check that the URL is a Zeus server's, of version 0.7 on."
    )


def _succeeded(body: object, verb: str, redact: Redact) -> JsonObject:
    if not isinstance(body, dict):
        raise unreadable(verb, "no result")
    status, complaint = body.get("status"), read_complaint(body, redact)
    if status == "aborted":
        said = f"{verb} was aborted before its last step"
        reason = _line(body.get("reason"), redact) or "no reason given"
        raise VerbError(f"{said} ({reason}). Check the earlier steps, or drop abort_if_empty.", safe=f"{said}.")
    if status == "pending":
        raise VerbError(f"{verb} has no result yet: its job is still pending. Call it again later.")
    if complaint or status in ("failed", "error"):
        error = body.get("error")
        step = _line(error.get("at_step") if isinstance(error, dict) else body.get("as"), redact)
        said = f"{verb} failed" + (f" at step {step}" if step and verb == "pipeline" else "")
        raise VerbError(f"{said}: {complaint or _line(body.get('message'), redact) or status}", safe=f"{said}.")
    return body


def _read_page(result: Any, verb: str, redact: Redact) -> ResultPage:
    result = _succeeded({"rows": result} if isinstance(result, list) else result, verb, redact)
    if isinstance(result.get("data"), dict | list) and not _LIST_KEYS & result.keys():
        return _read_page(result["data"], verb, redact)
    items = _items(result, verb)
    rows = [_flat(item) for item in items if not (item.get("missing") is True and _is_stub(item))]
    return ResultPage(
        rows=rows,
        missing=max(len(items) - len(rows), len(listed(result.get("missing_node_ids")))),
        total=_whole_number(result.get("total_count", result.get("total"))),
        truncated=result.get("truncated") is True
        or result.get("status") == "partial"
        or (_whole_number(result.get("returned_count")) or 0) > len(items),
        approximate=result.get("approximate") is True,
        is_list=not result or bool(_LIST_KEYS & result.keys()),
        raw=result,
    )


def _items(result: JsonObject, verb: str) -> list[JsonObject]:
    for key in _ROW_KEYS:
        if items := result.get(key):
            items = [items] if isinstance(items, dict) else items
            if not isinstance(items, list) or not all(isinstance(item, dict | str) for item in items):
                raise unreadable(verb, f"no list of objects under {key}")
            return [{"id": item} if isinstance(item, str) else item for item in items]
    lists = {name: ids for key, name in _ID_KEYS.items() if isinstance(ids := result.get(key), list) and ids}
    if len({len(ids) for ids in lists.values()}) > 1:  # They cannot be paired.
        lists = {"node_id": lists["node_id"]}
    return [dict(zip(lists, ids, strict=True)) for ids in zip(*lists.values(), strict=True)]


def _is_stub(item: JsonObject) -> bool:
    """Whether a row marked `missing` stands for an unknown id, and is not a record with a field of that name."""
    ids = {str(item[name]) for name in ("id", "doc_key", "node_id") if name in item}
    return len(ids) == 1


def _flat(item: JsonObject) -> JsonObject:
    if "score" in item and "id" not in item and isinstance(item.get("node"), dict):
        return {**item["node"], "score": item["score"]}
    return item


def _whole_number(value: object) -> int | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**63 else None


def _line(value: object, redact: Redact) -> str:
    """The server's text as one short, printable line."""
    text = " ".join(redact(str(value or ""))[: _MESSAGE_CHARACTERS * 2].split())
    return "".join(filter(str.isprintable, text))[:_MESSAGE_CHARACTERS]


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
