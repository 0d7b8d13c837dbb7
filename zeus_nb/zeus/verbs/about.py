"""The verbs that read no rows: describe, explain, and those that have no meaning here."""

from __future__ import annotations

from typing import NoReturn

import pyarrow as pa

from zeus_nb.core.json_values import JsonObject, compact_json
from zeus_nb.errors import VerbError
from zeus_nb.zeus.protocol.arguments import shown
from zeus_nb.zeus.protocol.verbs import READ_VERBS, VERBS, PipelineStep, read_steps, validate
from zeus_nb.zeus.verbs.graph import RecordGraph
from zeus_nb.zeus.verbs.results import PlainRows


def describe(graph: RecordGraph, _: JsonObject) -> PlainRows:
    """One row a type."""
    tables = graph.schema.tables
    columns = {
        "entity_type": [table.name for table in tables],
        "count": [table.rows for table in tables],
        "fields": [[column.name for column in table.columns] for table in tables],
    }
    return PlainRows(data=pa.table(columns))


def explain(graph: RecordGraph, arguments: JsonObject) -> PlainRows:
    """One row for each step that a call would run, once it has been checked. With no call, one for each verb."""
    if "steps" in arguments:
        steps = read_steps(validate("pipeline", arguments))
    elif isinstance(verb := arguments.get("verb"), str):
        own = arguments.get("arguments", {name: value for name, value in arguments.items() if name != "verb"})
        own = validate(verb, own)
        steps = read_steps(own) if verb == "pipeline" else [PipelineStep(verb, verb, own, abort_if_empty=False)]
    elif arguments:
        raise VerbError(f"explain takes steps, or verb and arguments, not {shown(list(arguments))}.")
    else:
        return PlainRows(data=pa.table({"verb": list(READ_VERBS), "cost": [VERBS[verb].cost for verb in READ_VERBS]}))
    for step in steps:
        if "entity_type" in step.arguments:
            entity = graph.entity(step.arguments["entity_type"])
            for field in step.arguments.get("where", ()):
                entity.field(field)
    plan = [
        {"step": step.name, "verb": step.verb, "cost": VERBS[step.verb].cost, "arguments": compact_json(step.arguments)}
        for step in steps
    ]
    return PlainRows(data=pa.Table.from_pylist(plan))


def analyze(_: RecordGraph, arguments: JsonObject) -> NoReturn:
    raise VerbError(
        f"analyze with job {shown(arguments['job'])} is not supported here: it reads graph jobs that only a Zeus "
        "server computes. For statistics, use sql."
    )


def end_turn(_: RecordGraph, __: JsonObject) -> NoReturn:
    raise VerbError("return ends an agent's turn, and gives no rows. Call a verb such as find.")
