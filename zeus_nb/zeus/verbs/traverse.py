"""The verb `traverse`. The edges are the keys: each runs out from a row to the row that it names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.schema import Key
from zeus_nb.errors import VerbError
from zeus_nb.zeus.protocol.verbs import nearest, shown
from zeus_nb.zeus.verbs.entity import NOWHERE, EntityTable, Numbers
from zeus_nb.zeus.verbs.graph import PlainRows, RecordGraph, Records, VerbResult
from zeus_nb.zeus.verbs.lookup import narrowed, places_where

DEFAULT_DEPTH = 3

Edge = tuple[Key, bool]
"""A key, and whether it is followed forwards, from child to parent."""


def edge_name(key: Key) -> str:
    return f"{key.table}.{key.column}"


def traverse(graph: RecordGraph, arguments: JsonObject) -> VerbResult:
    shape = arguments["shape"]
    if shape == "walk_path":
        return _walk(graph, arguments["walk_path"], arguments)
    seeds, edges = graph.resolve(arguments["from"]), _edges(graph, arguments)
    depth = arguments.get("depth", 1 if shape == "hop" else DEFAULT_DEPTH)
    if shape == "path":
        ends = graph.resolve(arguments["to"])
        refs = _shortest_path(graph, seeds.refs, ends.refs, edges, depth)
        return Records(refs=refs, missing=seeds.missing + ends.missing).first(graph.limit(arguments.get("max_nodes")))
    if shape == "hop":
        if depth > 1:
            raise VerbError('traverse: a hop has a depth of 1. To go further, use shape "bfs".')
        refs = _neighbours(graph, seeds.refs, edges)
    else:
        rings = list(_rings(graph, seeds.refs, edges, depth))
        refs = np.concatenate([seeds.refs[:0], *(rings if shape == "subgraph" else rings[1:])])
    found = narrowed(graph, Records(refs=refs, missing=seeds.missing), arguments)
    return found.first(graph.limit(arguments.get("max_nodes")))


def _edges(graph: RecordGraph, arguments: JsonObject) -> list[Edge]:
    keys, via = graph.schema.keys, arguments.get("via")
    chosen = [key for key in keys if via in (None, key.column, edge_name(key))]
    if via and not chosen:
        raise VerbError(f"traverse: via {shown(via)} is no key. The keys are {nearest(via, [*map(edge_name, keys)])}.")
    ways = {"out": [True], "in": [False], "both": [True, False]}[arguments.get("direction", "both")]
    return [(key, forward) for key in chosen for forward in ways]


def _follow(graph: RecordGraph, edge: Edge, places: Numbers) -> tuple[EntityTable, Numbers]:
    """Where an edge leads from some rows, each place once and in the table's order."""
    key, forward = edge
    if not forward:
        return graph.entity(key.table), graph.children(key, places)
    parents = np.unique(graph.parents(key, places))
    return graph.entity(key.target), parents[parents != NOWHERE]


def _neighbours(graph: RecordGraph, refs: Numbers, edges: Sequence[Edge]) -> Numbers:
    found = [refs[:0]]
    for key, forward in edges:
        if len(places := graph.places(graph.entity(key.table if forward else key.target), refs)):
            found.append(graph.refs(*_follow(graph, (key, forward), places)))
    return np.unique(np.concatenate(found))


def _rings(graph: RecordGraph, seeds: Numbers, edges: Sequence[Edge], depth: int) -> Iterator[Numbers]:
    """The seeds, then the records one step from them, then two, and so on."""
    ring = seen = np.unique(seeds)
    yield ring
    for _ in range(depth):
        ring = np.setdiff1d(_neighbours(graph, ring, edges), seen, assume_unique=True)
        if not len(ring):
            return
        seen = np.concatenate([seen, ring])
        yield ring


def _shortest_path(graph: RecordGraph, starts: Numbers, ends: Numbers, edges: Sequence[Edge], depth: int) -> Numbers:
    """The records along one shortest path, or none if there is no path within `depth`."""
    rings: list[Numbers] = []
    for ring in _rings(graph, starts, edges, depth):
        if len(reached := np.intersect1d(ring, ends)):
            path, backwards = [reached[:1]], [(key, not forward) for key, forward in edges]
            for earlier in reversed(rings):
                path.append(np.intersect1d(_neighbours(graph, path[-1], backwards), earlier)[:1])
            return np.concatenate(path[::-1])
        rings.append(ring)
    return starts[:0]


def _walk(graph: RecordGraph, walk: JsonObject, arguments: JsonObject) -> VerbResult:
    entity = graph.entity(walk["from"]["entity_type"])
    places, missing = _seeds(graph, entity, walk["from"])
    for hop in walk["path"]:
        entity, places = _follow(graph, _hop(graph, entity, hop), places)
    records = narrowed(graph, replace(graph.records(entity, places), missing=missing), arguments)
    limit = graph.limit(walk.get("limit"))
    if "aggregate" in walk:
        return _count_groups(graph, records, walk["aggregate"], limit)
    return graph.selecting(records, walk.get("return") or ["*"]).first(limit)


def _seeds(graph: RecordGraph, entity: EntityTable, start: JsonObject) -> tuple[Numbers, tuple[str, ...]]:
    if "where" in start:
        return places_where(graph, entity, start["where"]), ()
    given = start["doc_key" if "doc_key" in start else "src_keys"]
    keys = [given] if isinstance(given, str) else given
    if isinstance(keys, list):
        # A key field holds its parent's bare id, and the type is known here, so that is taken too.
        prefix = f"{entity.prefix}:"
        keys = [key if not isinstance(key, str) or key.startswith((prefix, "n_")) else prefix + key for key in keys]
    seeds = graph.resolve(keys)
    return graph.places(entity, seeds.refs), seeds.missing


def _hop(graph: RecordGraph, entity: EntityTable, hop: str | JsonObject) -> Edge:
    hops: dict[str, Edge] = {key.column: (key, True) for key in graph.schema.keys if key.table == entity.name}
    for key in graph.schema.keys:
        if key.target == entity.name:
            hops[f'{{"inverse": "{edge_name(key)}"}}'] = (key, False)
    written = hop if isinstance(hop, str) else f'{{"inverse": "{hop["inverse"]}"}}'
    if written not in hops:
        raise VerbError(
            f"traverse: {shown(hop)} in walk_path.path is no hop from {entity.name}. "
            f"Its hops are {nearest(written, hops)}."
        )
    return hops[written]


def _count_groups(graph: RecordGraph, records: Records, aggregate: JsonObject, limit: int | None) -> PlainRows:
    """Count the records by a field, the largest group first. Every record is counted, whatever the limit."""
    field, name = aggregate["group_by"], aggregate.get("as", "count")
    if field in (name, "*"):
        raise VerbError('traverse: in walk_path.aggregate, group_by names one field, and "as" another name.')
    values = graph.read(graph.selecting(records, [field]))[0]
    sql = "SELECT min(place), count(*) FROM t GROUP BY value ORDER BY 2 DESC, value NULLS LAST"
    groups = graph.workspace.fetch(sql, t=pa.table({"value": values, "place": np.arange(len(values))}))
    kept = groups.slice(0, limit)
    cut = (f"Only the largest {len(kept):,} of {len(groups):,} groups were kept.",) if len(kept) < len(groups) else ()
    data = pa.table({field: values.take(kept[0]), name: kept[1]})
    return PlainRows(data=data, total=len(groups), cut=cut, notes=records.remarks)
