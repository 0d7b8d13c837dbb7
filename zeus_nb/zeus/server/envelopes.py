"""A verb's result in the form that a Zeus server gives it."""

from __future__ import annotations

import math
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, time
from decimal import Decimal

import pyarrow as pa

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.table import is_string
from zeus_nb.zeus.protocol.verbs import LAYER_A, PipelineStep, read_steps, returned_steps
from zeus_nb.zeus.verbs.graph import FinishedStep, PipelineStopped, PlainRows, RecordGraph, Records, VerbResult
from zeus_nb.zeus.verbs.local import run_steps, run_verb
from zeus_nb.zeus.verbs.traverse import edge_name


def reply_body(graph: RecordGraph, verb: str, arguments: JsonObject) -> JsonObject:
    """The body of the reply to a validated call. Raises VerbError, though not for a step of a pipeline."""
    if verb == "return":
        return {"result": arguments, "turn_complete": True}
    if verb != "pipeline":
        return {"result": _result(graph, verb, arguments, run_verb(graph, verb, arguments))}
    steps = read_steps(arguments)
    try:
        finished = run_steps(graph, steps)
    except PipelineStopped as stop:
        return _stopped(graph, steps, stop)
    wanted = returned_steps(arguments, steps)
    results = _results(graph, [step for step in steps if step.name in wanted], finished)
    reply = {"status": "ok", **results, "meta": _meta(finished)}
    if "summary" not in arguments:
        return reply
    return {
        **{name: arguments[name] for name in sorted(LAYER_A & arguments.keys())},
        "turn_complete": True,
        "data": reply,
    }


def _stopped(graph: RecordGraph, steps: Sequence[PipelineStep], stop: PipelineStopped) -> JsonObject:
    so_far = {"results_so_far": _results(graph, steps[: len(stop.finished)], stop.finished)}
    if stop.reason is None:
        return {"status": "aborted", "reason": "abort_if_empty", **so_far}
    error = {
        "code": "STEP_FAILED",
        "category": "validation",
        "at_step": stop.name,
        "at_step_index": len(stop.finished),
        "at_step_verb": steps[len(stop.finished)].verb,
        "message": str(stop.reason),
    }
    return {"status": "failed", **so_far, "error": error}


def _results(graph: RecordGraph, steps: Sequence[PipelineStep], finished: Mapping[str, FinishedStep]) -> JsonObject:
    return {step.name: _result(graph, step.verb, step.arguments, finished[step.name].result) for step in steps}


def _meta(finished: Mapping[str, FinishedStep]) -> JsonObject:
    costs = [
        {"as": name, "status": "ok", "result_size": len(step.result), "ms": round(step.seconds * 1000)}
        for name, step in finished.items()
    ]
    elapsed = round(sum(step.seconds for step in finished.values()) * 1000)
    return {"elapsed_ms": elapsed, "steps_executed": len(finished), "step_costs": costs}


def _result(graph: RecordGraph, verb: str, arguments: JsonObject, result: VerbResult) -> JsonObject:
    if isinstance(result, PlainRows):
        return _figures(graph, verb, result)
    ids = graph.identities(result).to_pydict()
    is_hits = verb == "search"
    reply: JsonObject = {
        **_listed(graph, verb, arguments, result, ids),
        "node_ids": [] if is_hits else ids["node_id"],
        "doc_keys": ids["doc_key"],
        # Not in the protocol. A row cannot say its own type, as a table may have a field of any name.
        "row_types": ids["entity_type"],
        "returned_count": len(result),
        "total_count": result.total,
        "truncated": bool(result.cut),
    }
    if is_hits:
        reply["src_keys"] = ids["doc_key"]
    if result.missing:
        reply["missing_node_ids"] = list(result.missing)
    return reply


def _listed(graph: RecordGraph, verb: str, arguments: JsonObject, records: Records, ids: JsonObject) -> JsonObject:
    """The items or rows of a reply. Only project, enrich, a walk and a `get` of the body carry fields."""
    scores = [{}] * len(records) if records.scores is None else [{"score": s} for s in records.scores.tolist()]
    items = [{"id": node, "doc_key": key} for node, key in zip(ids["node_id"], ids["doc_key"], strict=True)]
    if verb == "search":
        return {
            "items": [{"node": {"doc_key": key}} | score for key, score in zip(ids["doc_key"], scores, strict=True)]
        }
    if arguments.get("shape") == "walk_path":
        return {"rows": _rows(graph.read(records))}
    if verb in ("project", "enrich"):
        parts = zip(items, scores, _own_fields(graph, records), strict=True)
        return {"rows": [item | {"node_id": item["id"]} | score | fields for item, score, fields in parts]}
    if verb == "find" and arguments.get("return") == "ids":
        return {"items": items}
    for item, kind, name in zip(items, ids["entity_type"], _names(graph, records), strict=True):
        item |= {"name": name or item["doc_key"], "entity_type" if verb == "get" else "type": kind}
    if "body" in arguments.get("include", ()):
        items = [item | {"body": body} for item, body in zip(items, _own_fields(graph, records), strict=True)]
    return {"items": items}


def _own_fields(graph: RecordGraph, records: Records) -> list[JsonObject]:
    """Each record's fields, without those that only records of another type have."""
    rows: dict[int, JsonObject] = {}
    for entity in graph.types(records):
        own = graph.records(entity, graph.places(entity, records.refs))
        rows.update(zip(own.refs.tolist(), _rows(graph.read(replace(own, fields=records.fields))), strict=True))
    return [rows[ref] for ref in records.refs.tolist()]


def _names(graph: RecordGraph, records: Records) -> list[str | None]:
    names: dict[int, str | None] = {}
    for entity in graph.types(records):
        if field := entity.table.name_column:
            places = graph.places(entity, records.refs)
            names.update(
                zip(graph.refs(entity, places).tolist(), entity.column(places, field).to_pylist(), strict=True)
            )
    return [names.get(ref) for ref in records.refs.tolist()]


def _figures(graph: RecordGraph, verb: str, figures: PlainRows) -> JsonObject:
    rows = _rows(figures.data)
    if verb == "find":
        return {"total_count": rows[0].pop("count"), "approximate": False, **rows[0]}
    if verb == "describe":
        keys = graph.schema.keys
        return {
            "entity_types": [{"name": row.pop("entity_type"), **row} for row in rows],
            "edge_types": [{"name": edge_name(key), "from": key.table, "to": key.target} for key in keys],
            "stats": {"nodes_total": sum(entity.size for entity in graph.entities)},
        }
    return {"rows": rows, "returned_count": len(rows), "total_count": figures.total, "truncated": bool(figures.cut)}


def _rows(data: pa.Table) -> list[JsonObject]:
    rows: list[JsonObject] = [{} for _ in range(len(data))]
    for name, column in zip(data.column_names, data.columns, strict=True):
        plain = is_string(column.type) or pa.types.is_integer(column.type)
        for row, value in zip(rows, column.to_pylist(), strict=True):
            row[name] = value if plain else _for_json(value)
    return rows


def _for_json(value: object) -> object:
    """A value for JSON. What JSON has no form for becomes text, so that no digit is lost, and NaN becomes null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {name: _for_json(child) for name, child in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(child) for child in value]
    if isinstance(value, Decimal):
        return (
            float(value) if Decimal(repr(float(value))) == value else int(value) if value == int(value) else str(value)
        )
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return value.isoformat() if isinstance(value, date | time) else str(value)
