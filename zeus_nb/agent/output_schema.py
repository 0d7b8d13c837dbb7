"""Gives an answer's rows the fields that were asked for, and says which were left out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from zeus_nb.core.table import Table
from zeus_nb.core.wording import first_few
from zeus_nb.errors import ConfigError

Fields = dict[str, tuple[str, ...]]
"""The allowed fields of each type, by its name in lower case. Under "" they apply to any type."""

IDENTITY_FIELDS = frozenset({"id", "doc_key", "entity_type", "node_id", "missing"})
_RESULT_NAME = re.compile(r"r\d+", re.IGNORECASE)


def check_output_schema(value: object) -> Fields:
    """Read `["a", "b"]`, `{"table": ["a", "b"]}` or `{"entity_type": "table", "fields": ["a", "b"]}`."""
    if value is None:
        return {}
    if isinstance(value, Mapping) and "fields" in value and set(value) <= {"entity_type", "fields"}:
        value = {value.get("entity_type") or "": value["fields"]}
    by_type: Mapping[Any, Any] = value if isinstance(value, Mapping) else {"": value}
    for name, fields in by_type.items():
        is_list = isinstance(fields, list | tuple) and fields and all(isinstance(one, str) for one in fields)
        if not (isinstance(name, str) and is_list):
            raise ConfigError(
                'output_schema must list field names, as ["name", "price"], {"products": ["name", "price"]} or '
                '{"entity_type": "products", "fields": ["name", "price"]}.'
            )
    return {name.casefold(): tuple(fields) for name, fields in by_type.items()}


def apply_output_schema(table: Table, output_schema: object) -> Table | None:
    """The rows with only the fields that the user listed, or None if the user listed none for them."""
    fields = fields_for(table, check_output_schema(output_schema))
    return keep_fields(table, field_positions(table, fields), "output_schema", fields) if fields else None


def types_of(table: Table) -> set[str]:
    """The tables or types that the rows come from, in lower case; empty if that is unknown."""
    if table.entity_type:
        return {table.entity_type.casefold()}
    return set() if any(map(_RESULT_NAME.fullmatch, table.inputs)) else {name.casefold() for name in table.inputs}


def fields_for(table: Table, by_type: Fields) -> Sequence[str]:
    types = types_of(table)
    if not types and len(by_type) == 1:
        return next(iter(by_type.values()))
    return [one for name, fields in by_type.items() if not name or name in types for one in fields]


def field_positions(table: Table, fields: Sequence[str]) -> list[int]:
    """Where the identifying columns are, and then the fields in their own order."""
    names = table.data.column_names
    rank = {name: n for n, name in enumerate(dict.fromkeys(one.casefold() for one in fields))}
    kept = [n for n, name in enumerate(names) if name.casefold() in rank or name in IDENTITY_FIELDS]
    return sorted(kept, key=lambda n: rank.get(names[n].casefold(), -1))


def keep_fields(table: Table, kept: Sequence[int], authority: str, promised: Sequence[str] = ()) -> Table:
    names = table.data.column_names
    if not kept:
        # A count has none of a record's fields, and an empty frame would hide the answer.
        notes = [f"The rows have none of the fields in {authority}, so they are shown as they came."]
        return replace(table, notes=(*table.notes, *notes)) if promised and names else table
    places, present = set(kept), {name.casefold() for name in names}
    notes = []
    if dropped := [name for n, name in enumerate(names) if n not in places]:
        notes.append(f"Left out, as not in {authority}: {first_few(dropped)}.")
    if absent := [one for one in promised if one.casefold() not in present]:
        notes.append(f"In {authority} but not in the rows: {first_few(absent)}.")
    return replace(table, data=table.data.select(kept), notes=(*table.notes, *notes))
