"""The verbs that pick records and arrange them: find, search, get, project, enrich, order and set."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.table import is_string
from zeus_nb.errors import VerbError
from zeus_nb.sources.files.profile import is_text
from zeus_nb.sources.files.suggest import WHOLE, WordIndex, typed_words, word_index
from zeus_nb.zeus.protocol.verbs import MAX_GET_IDS, shown
from zeus_nb.zeus.verbs.entity import EntityTable, Numbers, comparable, typed
from zeus_nb.zeus.verbs.graph import PlainRows, RecordGraph, Records, VerbResult

_NAME_WEIGHT = 2.0
_SHORTNESS = 0.001

TIE_NOTE = "Records tie at the limit: others rank the same as the last one kept. The earlier in the data were kept."


def find(graph: RecordGraph, arguments: JsonObject) -> VerbResult:
    _refuse("find", arguments, ["via_entity", "overlap_with", "min_confidence"])
    entity = graph.entity(arguments["entity_type"])
    wanted, limit = arguments.get("return", "rows"), arguments.get("limit")
    if any(name in arguments for name in ("where", "query", "narrow_to")) or "order_by" in arguments:
        records = _filtered(graph, entity, arguments)
    else:  # All of them, so there is no need to list more than will be kept.
        listed = 0 if wanted in ("count", "selectivity") else min(graph.limit(limit) or entity.size, entity.size)
        records = replace(graph.records(entity, np.arange(listed)), total=entity.size)
    total = records.total or len(records)
    if wanted == "count":
        return PlainRows(data=pa.table({"count": [total]}), entity=entity, total=total)
    if wanted == "selectivity":
        share = {"count": [total], "selectivity": [total / (entity.size or 1)]}
        return PlainRows(data=pa.table(share), entity=entity, total=total)
    records = replace(records, fields=() if wanted == "ids" else None)
    if "order_by" in arguments:
        return ranked(graph, records, arguments["order_by"], arguments.get("asc", True), limit)
    return records.first(graph.limit(limit))


def search(graph: RecordGraph, arguments: JsonObject) -> Records:
    """Rank the records in which any typed word starts a word. Rare words, whole words and names count most."""
    if (strategy := arguments.get("strategy", "fts")) != "fts":
        raise VerbError(f'search with strategy {strategy} is not supported here: there are no vectors. Use "fts".')
    _refuse("search", arguments, ["seed_node_id"])
    if "where" in arguments:
        raise VerbError("search with strategy fts takes no where. Use find, with both query and where.")
    entities = [graph.entity(arguments["entity_type"])] if "entity_type" in arguments else graph.entities
    words = typed_words(arguments["query_text"])
    found = [_scored(graph, entity, words) for entity in entities]
    scores = np.concatenate([scores for _, scores in found])
    records = Records(refs=np.concatenate([refs for refs, _ in found]), scores=scores, asked=tuple(entities))
    order = np.argsort(-scores, kind="stable")
    records = records.pick(order[scores[order] >= arguments.get("min_score", 0)])
    return narrowed(graph, records, arguments).first(graph.limit(arguments.get("limit")))


def get(graph: RecordGraph, arguments: JsonObject) -> Records:
    asked = min(len(arguments["ids"]), arguments.get("limit", math.inf))
    if graph.cap and not 0 < asked <= MAX_GET_IDS:
        raise VerbError(f"get: ids must hold 1 to {MAX_GET_IDS} ids, not {asked}. Use project.")
    if any(part.startswith("edges") for part in arguments.get("include", ())):
        raise VerbError('get: edges in include are not supported here. Use traverse with shape "hop".')
    return replace(_limited(graph, arguments), scores=None)


def project(graph: RecordGraph, arguments: JsonObject) -> Records:
    return _with_fields(graph, arguments, arguments.get("fields") or ["*"])


def enrich(graph: RecordGraph, arguments: JsonObject) -> Records:
    return _with_fields(graph, arguments, ["*", *arguments["with"]])


def order(graph: RecordGraph, arguments: JsonObject) -> Records:
    records = graph.resolve(arguments["ids"])
    return ranked(graph, records, arguments["by"], arguments.get("asc", True), arguments.get("limit"))


def combine(graph: RecordGraph, arguments: JsonObject) -> Records:
    """The verb `set`. Records keep the order in which they first appear."""
    _refuse("set", arguments, ["min_overlap", "score_combine", "weights"])
    if any(isinstance(ids, str) for ids in arguments["inputs"]):
        raise VerbError("set: each of inputs must be a list of ids, or a reference to an earlier step.")
    inputs = [graph.resolve(ids) for ids in arguments["inputs"]]
    everything = Records(
        refs=np.concatenate([each.refs for each in inputs]),
        asked=tuple(dict.fromkeys(entity for each in inputs for entity in each.asked)),
        missing=tuple(dict.fromkeys(text for each in inputs for text in each.missing)),
    ).distinct()
    held = np.array([np.isin(everything.refs, each.refs) for each in inputs])
    times = held.sum(axis=0)
    kept = {
        "union": times > 0,
        "intersect": times == len(inputs),
        "difference": held[0] & (times == 1),
        "xor": times % 2 == 1,
    }
    return everything.pick(kept[arguments["op"]]).first(graph.limit(arguments.get("limit")))


def narrowed(graph: RecordGraph, records: Records, arguments: JsonObject) -> Records:
    """The records that are also in `narrow_to`, if that is given."""
    if "narrow_to" not in arguments:
        return records
    return records.pick(np.isin(records.refs, graph.resolve(arguments["narrow_to"]).refs))


def _filtered(graph: RecordGraph, entity: EntityTable, arguments: JsonObject) -> Records:
    places = places_where(graph, entity, arguments.get("where", {}))
    if "query" in arguments:
        words = typed_words(arguments["query"])
        indexes = _word_indexes(entity).values()
        for word in words:
            places = places[sum((index.grades(word)[places] > 0 for index in indexes), np.zeros(len(places))) > 0]
        places = places if words else places[:0]
    return narrowed(graph, graph.records(entity, places), arguments)


def _scored(graph: RecordGraph, entity: EntityTable, words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    scores = np.zeros(entity.size)
    indexes = _word_indexes(entity)
    for word in words:
        best = np.zeros(entity.size)
        for field, index in indexes.items():
            grades = index.grades(word)
            places = np.flatnonzero(grades)
            weight = _NAME_WEIGHT if field in (entity.table.name_column, entity.table.id_column) else 1.0
            strength = weight * grades[places] / WHOLE / (1 + _SHORTNESS * index.lengths[places])
            best[places] = np.maximum(best[places], strength)
        # Each word that matches adds 1. The fractions sum to less than 1, so more words always outrank fewer.
        rarity = 1 - math.log(np.count_nonzero(best) or 1) / math.log(2 + entity.size)
        scores += (best > 0) + rarity * best / (_NAME_WEIGHT * 1.25 * len(words))
    places = np.flatnonzero(scores)
    return graph.refs(entity, places), scores[places].round(6)


def _word_indexes(entity: EntityTable) -> dict[str, WordIndex]:
    fields = (column.name for column in entity.table.columns if is_text(column))
    return {field: word_index(entity.workspace, entity.table, entity.snapshot, field) for field in fields}


def _with_fields(graph: RecordGraph, arguments: JsonObject, fields: list[str]) -> Records:
    return graph.selecting(_limited(graph, arguments), fields).first(graph.cap)


def _limited(graph: RecordGraph, arguments: JsonObject) -> Records:
    """The records of `ids`, up to `limit`. The start of a sorted list is a top N, so it is not marked as cut."""
    records, limit = graph.resolve(arguments["ids"]), arguments.get("limit")
    return records.pick(slice(limit)) if records.is_sorted or limit is None else records.first(limit)


def _refuse(verb: str, arguments: JsonObject, names: Iterable[str]) -> None:
    for name in names:
        if name in arguments:
            raise VerbError(f"{verb}: {name} is not supported here. Leave it out.")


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
    """Sort records, nulls last, and keep the first `limit`. The result is marked as cut only if the cap took some."""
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
