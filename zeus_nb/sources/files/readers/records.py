"""JSON and JSON Lines, in the shapes that programs and pandas write."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from zeus_nb.core.json_values import MAX_NESTING, check_nesting
from zeus_nb.core.text import as_typed
from zeus_nb.errors import DataError
from zeus_nb.sources.files import readers
from zeus_nb.sources.files.readers.cells import Cells, text_column
from zeus_nb.sources.files.readers.layout import CellGrid, Layout, clean_name
from zeus_nb.sources.files.readers.objects import column_names, to_array
from zeus_nb.sources.files.readers.patterns import by_chunk, cast, tidy

Columns = dict[str, Sequence[Any]]

MAX_COLUMNS = 10_000

_LONG_BYTES = 2**20
_SPACE = re.compile(r"\s*")
_BETWEEN_RECORDS = re.compile(r"}\r?\n{")
_WRAPPERS = ("data", "result", "results", "response")


def read(path: Path, options: readers.ReadOptions) -> dict[str, Cells]:
    name = readers.file_table_name(path)
    if readers.bytes_to_read(path) > _LONG_BYTES and not options.encoding and (table := _read_lines(path)):
        return {name: Cells(table, path.name)}
    with readers.open_utf8(path, options.encoding) as (file, _):
        values = _parse(as_typed(file.read().decode()), path.name)
    if not values:
        raise DataError(f"{path.name} is empty. Save it again with its records.")
    one_record = readers.suffix(path) != ".json" and isinstance(values[0], dict)
    document = values[0] if len(values) == 1 and not one_record else values
    check_nesting(document, path.name)
    tables = {key: cells for key, cells in _tables(document, path.name).items() if cells.table.num_columns}
    if not tables:
        mend = 'Save it as a list of records: [{"name": ...}, ...].'
        raise readers.NotTabularError(f"{path.name} holds no table. {mend}")
    names = column_names(map(readers.table_name, tables)) if len(tables) > 1 else [name]
    return dict(zip(names, tables.values(), strict=True))


def _read_lines(path: Path) -> pa.Table | None:
    """The quick way for a long file of regular records, one a line. It gives up where Python would read otherwise."""
    try:
        with readers.open_bytes(path) as file:
            lines = [file.readline(_LONG_BYTES) for _ in range(100)]
        first = [json.loads(line) for line in lines]
        check_nesting(first, path.name)
        if not _all(first, dict):
            return None
        # Arrow would take text that looks like a time for one, and drop its offset.
        found = pyarrow.json.read_json(pa.py_buffer(b"".join(lines))).schema
        texts = pa.schema(field.with_type(_as_written(field.type)) for field in found if "timestamp" in str(field.type))
        for _ in range(2):
            with readers.open_bytes(path) as file:
                table = pyarrow.json.read_json(file, parse_options=pyarrow.json.ParseOptions(explicit_schema=texts))
            if not any("timestamp" in str(kind) for kind in table.schema.types):
                names = dict.fromkeys([*found.names, *table.column_names])
                return _named(_flatten_arrow(list(names), [table[name] for name in names], ""))
            texts = pa.schema(field.with_type(_as_written(field.type)) for field in table.schema)
    except (pa.ArrowException, ValueError, RecursionError):
        return None
    return None


def _as_written(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_as_written(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_as_written(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _flatten_arrow(
    keys: list[str], columns: list[pa.ChunkedArray], prefix: str
) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """As `_flatten` does. Raises ValueError for what only that can read."""
    if len(keys) > MAX_COLUMNS or len({clean_name(key).lower() for key in keys}) < len(keys):
        raise ValueError
    for key, column in zip(keys, columns, strict=True):
        name, kind = prefix + clean_name(as_typed(key)), column.type
        if "struct<>" in str(kind) or (kind == pa.float64() and not pc.max(pc.abs(column)).as_py() < 2**53):
            raise ValueError
        if pa.types.is_struct(kind):
            yield from _flatten_arrow([field.name for field in kind], column.flatten(), f"{name}_")
        elif kind in (pa.string(), pa.null()):
            yield name, by_chunk(column.cast(pa.string()), tidy)
        else:
            whole = cast(column, pa.int64()) if kind == pa.float64() else None
            yield name, column if whole is None else whole


def _parse(text: str, where: str) -> list[Any]:
    """Records on lines of their own are read as one list if they can be: they then share their keys' memory."""
    listed, breaks = _BETWEEN_RECORDS.subn("},\n{", text)
    with suppress(RecursionError, ValueError):
        if breaks and len(values := json.loads(f"[{listed}]")) == breaks + 1:
            return list(values)
    return list(_values(text, where))


def _values(text: str, where: str) -> Iterator[Any]:
    """The JSON values that follow one another in the text, however they are spread over lines."""
    decoder, end = json.JSONDecoder(), 0
    try:
        while (space := _SPACE.match(text, end)) and space.end() < len(text):
            value, end = decoder.raw_decode(text, space.end())
            yield value
    except json.JSONDecodeError as error:
        near = text[max(0, error.pos - 10) : error.pos + 20].strip()
        raise DataError(
            f"Line {error.lineno} of {where} is not valid JSON near {near!r}: {error.msg}. "
            "JSON has no comments, code fences or commas after a last item."
        ) from None
    except (RecursionError, ValueError):
        raise DataError(f"{where} is nested over {MAX_NESTING} levels deep, or has a vast number. Mend it.") from None


def _tables(value: Any, where: str) -> dict[str, Cells]:
    if isinstance(value, list):
        return {"": _from_list(value, where)}
    if not isinstance(value, dict) or not value:
        return {}
    if _all(value.get("columns"), str) and _all(value.get("data"), list):
        return {"": _table(dict(zip(column_names(value["columns"]), zip_longest(*value["data"]), strict=False)), where)}
    if lists := {key: _from_list(each, where) for key, each in value.items() if _all(each, dict)}:
        return lists
    inner = list(value.values())
    if _all(inner, list) and len(set(map(len, inner))) == 1:
        return {"": _table(value, where)}
    if _all(inner, dict) and not any(isinstance(cell, dict | list) for each in inner for cell in each.values()):
        return {"": _from_mappings(value, where)}
    return next((_tables(value[key], where) for key in _WRAPPERS if key in value), {})


def _from_list(items: list[Any], where: str) -> Cells:
    if _all(items, list) and any(items):
        grid = CellGrid.of([text_column(column) for column in zip_longest(*items)])
        return Layout(grid.cells, 0, len(grid.cells), where, "").cells
    if any(isinstance(item, dict) for item in items):
        if stray := next((place for place, item in enumerate(items, 1) if not isinstance(item, dict | None)), 0):
            raise DataError(f"Item {stray} of {where} is not a record like the others. Correct or remove it.")
        return _table(_fields(items, where), where)
    return _table({"value": items} if items else {}, where)


def _from_mappings(value: dict[str, dict[str, Any]], where: str) -> Cells:
    """Columns of values by row number, as pandas writes by default, or else records by their keys."""
    numbers = list(dict.fromkeys(chain.from_iterable(value.values())))
    if all(map(str.isdigit, numbers)):
        return _table({name: [cells.get(number) for number in numbers] for name, cells in value.items()}, where)
    fields = _fields(list(value.values()), where)
    return _table({column_names([*fields, "key"])[-1]: list(value)} | fields, where)


def _fields(records: Sequence[dict[str, Any] | None], where: str) -> Columns:
    keys = dict.fromkeys(chain.from_iterable(filter(None, records)))
    if len(keys) > MAX_COLUMNS:
        raise DataError(f"The records of {where} have over {MAX_COLUMNS:,} different keys. Make those keys values.")
    columns = {key: [record.get(key) if record else None for record in records] for key in keys}
    # `Amount` in one record and `amount` in another are one column, unless some record has a value for both.
    spelled: dict[str, str] = {}
    for key in keys:
        first = spelled.setdefault(clean_name(key).lower(), key)
        pairs = list(zip(columns[first], columns[key], strict=True)) if first != key else []
        if pairs and all(one is None or other is None for one, other in pairs):
            columns[first] = [other if one is None else one for one, other in pairs]
            del columns[key]
    return dict(columns)


def _table(columns: Columns, where: str) -> Cells:
    return Cells(_named(_flatten(columns, "", where)), where)


def _named(columns: Iterable[tuple[str, pa.Array | pa.ChunkedArray]]) -> pa.Table:
    flat = list(columns)
    return pa.table([column for _, column in flat], column_names(name for name, _ in flat))


def _flatten(columns: Columns, prefix: str, where: str) -> Iterator[tuple[str, pa.Array | pa.ChunkedArray]]:
    """A record inside a record gives columns such as `address_city`. A list stays a list."""
    for key, values in columns.items():
        name = prefix + clean_name(text_column([key]).fill_null("")[0].as_py())
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {dict} and any(values):
            yield from _flatten(_fields(values, where), f"{name}_", where)
        elif kinds == {list} and (lists := to_array(values)) is not None and "struct<>" not in str(lists.type):
            yield name, lists
        else:
            yield name, text_column(values)


def _all(items: object, kind: type) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(item, kind) for item in items)
