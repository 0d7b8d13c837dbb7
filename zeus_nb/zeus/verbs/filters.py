"""`where` and sort keys. A caller's value is only ever compared with a column: it is never part of a query."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.table import is_string
from zeus_nb.errors import VerbError
from zeus_nb.zeus.protocol.arguments import shown
from zeus_nb.zeus.verbs.entity import EntityTable, Numbers
from zeus_nb.zeus.verbs.graph import RecordGraph
from zeus_nb.zeus.verbs.results import Records
from zeus_nb.zeus.verbs.values import comparable, typed

TIE_NOTE = "Records tie at the limit: others rank the same as the last one kept. The earlier in the data were kept."


def places_where(graph: RecordGraph, entity: EntityTable, where: Mapping[str, object]) -> Numbers:
    """The rows that equal every value. Text that no row spells that way is matched whatever its case, as Zeus does."""
    if not where:
        return np.arange(entity.size)
    tests = {field: _values(graph, entity, entity.field(field), value) for field, value in where.items()}
    if len(places := entity.matching(tests)):
        return places
    texts = [field for field, values in tests.items() if is_string(values.type) and isinstance(where[field], str)]
    unknown = [field for field in texts if len(tests) == 1 or not len(entity.matching({field: tests[field]}))]
    return entity.matching(tests, ignore_case=unknown) if unknown else places


def ranked(graph: RecordGraph, records: Records, by: str, ascending: bool, limit: int | None) -> Records:
    """The first `limit` in order, with nulls last. They are all that was asked for, unless the cap took some."""
    kept = min(graph.limit(limit) or len(records), len(records))
    values = _sort_values(graph, records, by)
    sql = f"SELECT place FROM t ORDER BY value {'ASC' if ascending else 'DESC'} NULLS LAST, place LIMIT {kept + 1}"
    order = graph.workspace.fetch(sql, t=pa.table({"value": values, "place": np.arange(len(records))}))[0].to_numpy()
    top = replace(records.pick(order[:kept]), total=len(records), is_sorted=True)
    if kept < min(limit or len(records), len(records)):
        return top.first(kept)
    tied = len(order) > kept and values[order[kept - 1]] == values[order[kept]]
    return replace(top, notes=(*top.notes, TIE_NOTE)) if tied else top


def _sort_values(graph: RecordGraph, records: Records, by: str) -> pa.ChunkedArray:
    if any(entity.table.column(by) for entity in graph.types(records)):
        by = f"field:{by}"  # Whoever has a column of that name means it.
    if by == "created_at":
        raise VerbError('Sorting by created_at is not supported here: rows have no such time. Sort by "field:NAME".')
    if by == "id":
        return graph.identities(records)["node_id"]
    if by == "field:*":
        raise VerbError("A sort key names one field.")
    values = graph.read(graph.selecting(records, [by.removeprefix("field:")]))[0]
    return pc.if_else(pc.is_nan(values), None, values) if pa.types.is_floating(values.type) else values


def _values(graph: RecordGraph, entity: EntityTable, field: str, value: object) -> pa.Array:
    """What the field may equal. Only an earlier step of a pipeline can give more than one value."""
    kind, key = entity.kind(field), graph.schema.key(entity.name, field)
    if isinstance(value, Records) and not key:
        raise VerbError(f"where: {entity.name}.{field} is not a key, so it cannot be compared with a step's ids.")
    if key and isinstance(value, Records | str):
        # The protocol has a key hold its parent's doc key. Here it holds the parent's own id, so both are taken.
        parent = graph.entity(key.target)
        named = graph.resolve([value] if isinstance(value, str) else value)
        if len(places := graph.places(parent, named.refs)) or isinstance(value, Records):
            return comparable(parent.column(places, key.target_column), kind)
        if str(value).startswith(f"{parent.prefix}:") and not is_string(kind):
            return pa.array([], kind)
    if isinstance(value, pa.Array):
        return comparable(value, kind)
    try:
        return typed(value, kind)
    except ValueError as wanted:
        raise VerbError(
            f"where: {entity.name}.{field} holds {wanted}, so it cannot equal {shown(value)}. "
            "For anything but equality, use sql."
        ) from None
