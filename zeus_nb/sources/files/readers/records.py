"""JSON and JSON Lines, in the shapes that programs and pandas write."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import pyarrow as pa

from zeus_nb.core.json_values import MAX_NESTING, check_nesting
from zeus_nb.errors import DataError
from zeus_nb.sources.files.names import column_names, file_table_name, table_name
from zeus_nb.sources.files.readers import NotTabularError, read_text, suffix
from zeus_nb.sources.files.readers.cells import Cells, text_column
from zeus_nb.sources.files.readers.layout import Layout
from zeus_nb.sources.files.readers.objects import to_array

Columns = dict[str, Sequence[Any]]

MAX_COLUMNS = 10_000

_SPACE = re.compile(r"\s*")
_BETWEEN_RECORDS = re.compile(r"}\r?\n{")
_WRAPPERS = ("data", "result", "results", "response")


def read(path: Path) -> dict[str, Cells]:
    values = _parse(read_text(path), path.name)
    if not values:
        raise DataError(f"{path.name} is empty. Save it again with its records.")
    one_record = suffix(path) != ".json" and isinstance(values[0], dict)
    document = values[0] if len(values) == 1 and not one_record else values
    check_nesting(document, path.name)
    tables = {key: table for key, table in _tables(document, path.name).items() if table.num_columns}
    if not tables:
        raise NotTabularError(f'{path.name} holds no table. Save it as a list of records: [{{"name": ...}}, ...].')
    names = column_names(map(table_name, tables)) if len(tables) > 1 else [file_table_name(path)]
    return {name: Cells(table, path.name) for name, table in zip(names, tables.values(), strict=True)}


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


def _tables(value: Any, where: str) -> dict[str, pa.Table]:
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


def _from_list(items: list[Any], where: str) -> pa.Table:
    if _all(items, list) and any(items):
        return Layout([text_column(column) for column in zip_longest(*items)], where).table()
    if any(isinstance(item, dict) for item in items):
        if stray := next((place for place, item in enumerate(items, 1) if not isinstance(item, dict | None)), 0):
            raise DataError(f"Item {stray} of {where} is not a record like the others. Correct or remove it.")
        return _table(_fields(items, where), where)
    return _table({"value": items} if items else {}, where)


def _from_mappings(value: dict[str, dict[str, Any]], where: str) -> pa.Table:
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
    return {key: [record.get(key) if record else None for record in records] for key in keys}


def _table(columns: Columns, where: str) -> pa.Table:
    flat = list(_flatten(columns, "", where))
    return pa.table([column for _, column in flat], column_names(name for name, _ in flat))


def _flatten(columns: Columns, prefix: str, where: str) -> Iterator[tuple[str, pa.Array | pa.ChunkedArray]]:
    """A record inside a record gives columns such as `address_city`. A list stays a list."""
    for key, values in columns.items():
        name = prefix + " ".join(text_column([key]).fill_null("")[0].as_py().split())
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {dict} and any(values):
            yield from _flatten(_fields(values, where), f"{name}_", where)
        elif kinds == {list} and (lists := to_array(values)) is not None and "struct<>" not in str(lists.type):
            yield name, lists
        else:
            yield name, text_column(values)


def _all(items: object, kind: type) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(item, kind) for item in items)
