"""Rewrites a call so that a Zeus server gives real columns, and works out whether its reply may lack rows."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from zeus_nb.core.json_values import JsonObject, mapping
from zeus_nb.core.schema import Schema, TableSchema
from zeus_nb.errors import VerbError
from zeus_nb.zeus.protocol.verbs import (
    LAYER_A,
    MAX_ROWS,
    MAX_STEPS,
    REFERENCE,
    PipelineStep,
    nearest,
    read_steps,
    references,
    returned_steps,
    shown,
)
from zeus_nb.zeus.remote.replies import PipelineReply, ResultPage

_KEEP_THE_TYPE = ("order", "enrich", "project", "get", "set")
_READERS = ("get", "project", "enrich")
"""The verbs that read the records of given ids. A server ignores their `limit`."""
_TAKE_A_LIMIT = ("find", "search", "order", "set")
_STEP_OPTIONS = ("abort_if_empty", "on_error", "step_timeout_ms")
_IDENTITIES = ("id", "doc_key", "node_id")

_ONE_ROW_AN_ID = ("project", "enrich", "get", "order")


@dataclass(frozen=True, kw_only=True)
class PlannedStep:
    """A step as it is sent, and what is known of it beforehand."""

    step: PipelineStep
    inputs: tuple[str, ...] = ()
    """The earlier steps that it reads."""
    table: TableSchema | None = None
    """The type of its rows."""
    is_top: bool = False
    """The caller asked for the first few of a sorted whole, so a full page is the answer and not a sample."""
    is_sorted: bool = False
    """Its rows are in the order of a sort key."""
    keep: int | None = None
    """A `limit` that is not sent, and is applied to the reply."""

    @property
    def is_count(self) -> bool:
        return self.step.verb == "find" and self.step.arguments.get("return") == "count"

    @property
    def is_full_text(self) -> bool:
        return self.step.verb == "search" and self.step.arguments.get("strategy") == "fts"

    @property
    def walk(self) -> JsonObject:
        walk = self.step.arguments.get("walk_path")
        return walk if self.step.verb == "traverse" and isinstance(walk, dict) else {}

    @property
    def is_thin(self) -> bool:
        """Whether its rows only identify records, without their fields."""
        verb, arguments = self.step.verb, self.step.arguments
        if verb == "find":
            return bool(arguments.get("return", "rows") == "rows")
        return verb in ("search", "order", "set") or (verb == "traverse" and not self.walk)

    @property
    def id_list(self) -> str:
        """The list of ids that it publishes."""
        by_key = self.is_full_text or self.step.arguments.get("id_kind") == "doc_keys"
        return "doc_keys" if by_key else "node_ids"


@dataclass(frozen=True, kw_only=True)
class CallPlan:
    """What is sent for one call, and how its reply is to be read."""

    verb: str
    """As the caller named it."""
    stages: dict[str, PlannedStep]
    shown: tuple[str, ...]
    """The steps whose rows make the result."""
    fillers: dict[str, str]
    """For a thin step, the `project` step that was added to read its fields."""
    sent_verb: str
    body: JsonObject


def plan_call(verb: str, arguments: JsonObject, schema: Schema, *, pipelines: bool) -> CallPlan:
    """Plan a call whose arguments are valid. `pipelines` says whether the server offers them."""
    steps = read_steps(arguments) if verb == "pipeline" else [PipelineStep("found", verb, arguments, False)]
    stages: dict[str, PlannedStep] = {}
    for step in _with_limited_inputs(steps):
        stages[step.name] = _staged(step, stages, schema)
    chosen = tuple(returned_steps(arguments if verb == "pipeline" else {}, steps))
    fillers: dict[str, str] = {}
    for name in chosen if pipelines else ():
        stage = stages[name]
        if stage.is_thin and stage.table and stage.step.arguments.get("by") != "id" and len(stages) < MAX_STEPS:
            fillers[name] = filler = _unused(f"{name}_fields", stages)
            reading = {"ids": f"@{name}.{stage.id_list}", "fields": field_names(stage.table)}
            stages[filler] = PlannedStep(
                step=PipelineStep(filler, "project", reading, False), inputs=(name,), table=stage.table
            )
    if verb != "pipeline" and not fillers:
        sent_verb, body = verb, stages["found"].step.arguments
    else:
        sent_verb, body = "pipeline", _pipeline(verb, arguments, stages)
    return CallPlan(verb=verb, stages=stages, shown=chosen, fillers=fillers, sent_verb=sent_verb, body=body)


def ancestors(name: str, stages: dict[str, PlannedStep]) -> list[str]:
    """The steps that this one is computed from, the earliest first."""
    needed = set(stages[name].inputs)
    for stage in reversed(stages.values()):
        if stage.step.name in needed:
            needed.update(stage.inputs)
    return [earlier for earlier in stages if earlier in needed]


def field_names(table: TableSchema) -> list[str]:
    return [column.name for column in table.columns]


def _pipeline(verb: str, arguments: JsonObject, stages: dict[str, PlannedStep]) -> JsonObject:
    """The body of the pipeline. It returns every step, since a cut in an early one would show nowhere else."""
    own = verb == "pipeline"
    options = {
        written.get("as", written.get("name")): {name: written[name] for name in _STEP_OPTIONS if name in written}
        for written in (arguments["steps"] if own else ())
    }
    steps = [
        {
            "as": name,
            "verb": stage.step.verb,
            **{key: value for key, value in stage.step.arguments.items() if key not in LAYER_A},
            **options.get(name, {}),
        }
        for name, stage in stages.items()
    ]
    outer = {name: value for name, value in arguments.items() if own or name == "query_decomposition"}
    return outer | {"steps": steps, "return": list(stages)}


def _with_limited_inputs(steps: list[PipelineStep]) -> list[PipelineStep]:
    """Make a reader's `limit` hold on the server where trimming the reply is not enough.

    That is when a later step uses the reader's rows, and for `get`, which refuses many ids. The reader is then given
    the ids of a copy of its input step, and the copy has the limit.
    """
    sent: dict[str, PipelineStep] = {}
    for place, step in enumerate(steps):
        limit = step.arguments.get("limit") if step.verb in _READERS else None
        is_used = any(found[1] == step.name for later in steps[place + 1 :] for found in references(later.arguments))
        if isinstance(limit, int) and (is_used or step.verb == "get"):
            ids = REFERENCE.fullmatch(str(step.arguments["ids"]))
            source = sent.get(ids[1]) if ids else None
            if ids and source and source.verb in _TAKE_A_LIMIT and len(sent) + len(steps) - place < MAX_STEPS:
                name = _unused(f"{step.name}_ids", {each.name for each in steps})
                least = min(limit, own) if isinstance(own := source.arguments.get("limit"), int) else limit
                sent[name] = replace(source, name=name, arguments=source.arguments | {"limit": least})
                step = replace(step, arguments=step.arguments | {"ids": f"@{name}.{ids[2]}"})
            elif is_used:
                raise VerbError(
                    f"A Zeus server ignores the limit of step {step.name} ({step.verb}), so later steps would get all "
                    "its rows. Put the limit on the step that lists the ids."
                )
        sent[step.name] = step
    return list(sent.values())


def _staged(step: PipelineStep, earlier: dict[str, PlannedStep], schema: Schema) -> PlannedStep:
    verb, arguments = step.verb, dict(step.arguments)
    if verb in ("project", "order", "enrich", "set"):
        arguments = {name: _by_doc_key(value, earlier) for name, value in arguments.items()}
    inputs = tuple(dict.fromkeys(found[1] for found in references(arguments) if found[1] in earlier))
    table = _row_type(verb, arguments, [earlier[name] for name in inputs], schema)
    limit = arguments.pop("limit", None) if verb in _READERS else arguments.get("limit")
    keep = limit if verb in _READERS and isinstance(limit, int) else None
    is_sorted = verb == "order" or "order_by" in arguments
    is_sorted |= verb in _READERS and len(inputs) == 1 and earlier[inputs[0]].is_sorted
    is_top = verb == "find" and "order_by" in arguments and isinstance(limit, int) and limit <= MAX_ROWS
    if verb in ("find", "search"):
        _check_fields(arguments, table)
    if walk := arguments.get("walk_path") if verb == "traverse" else None:
        _check_fields(mapping(mapping(walk).get("from")), schema.table(_start_type(walk)))
    arguments = _defaults(verb, arguments) | arguments
    if verb == "get" and isinstance(arguments["include"], list):
        arguments["include"] = list(dict.fromkeys([*arguments["include"], "body"]))
    if table and verb == "project" and arguments["fields"] == ["*"]:
        arguments["fields"] = field_names(table)
    if table and isinstance(walk, dict) and not walk.get("return") and "aggregate" not in walk:
        arguments["walk_path"] = walk | {"return": field_names(table)}
    sent = replace(step, arguments=arguments)
    return PlannedStep(step=sent, inputs=inputs, table=table, is_top=is_top, is_sorted=is_sorted, keep=keep)


def _defaults(verb: str, arguments: JsonObject) -> JsonObject:
    """The arguments to add. A limit is always sent, or a list cut by the server's own could not be told as cut."""
    if verb == "find":
        wanted = arguments.get("return")
        return {"exact": True} if wanted == "count" else {} if wanted == "selectivity" else {"limit": MAX_ROWS}
    if verb == "search":
        return {"strategy": "fts", "limit": MAX_ROWS}
    if verb == "set":
        given = [one for ids in arguments["inputs"] for one in (ids if isinstance(ids, list) else [ids])]
        are_nodes = (re.fullmatch(r"n_[0-9a-f]+|file::.*|@.*\.(node_ids|ids|scored)", str(one)) for one in given)
        return {"id_kind": "node_ids" if any(are_nodes) else "doc_keys"}
    return {"fields": ["*"]} if verb == "project" else {"include": []} if verb == "get" else {}


def _by_doc_key(value: object, earlier: dict[str, PlannedStep]) -> object:
    """Point references to a full-text step's ids at its doc keys, since its hits have no node ids."""
    if isinstance(value, list):
        return [_by_doc_key(item, earlier) for item in value] if earlier else value
    found = REFERENCE.fullmatch(value) if isinstance(value, str) else None
    source = earlier.get(found[1]) if found and found[2] in ("ids", "node_ids") else None
    while source and source.step.arguments.get("by") == "id" and len(source.inputs) == 1:  # It keeps its input's kind.
        source = earlier[source.inputs[0]]
    return f"@{found[1]}.doc_keys" if found and source and source.id_list == "doc_keys" else value


def _row_type(verb: str, arguments: JsonObject, inputs: list[PlannedStep], schema: Schema) -> TableSchema | None:
    if verb in ("find", "search"):
        return schema.table(str(arguments.get("entity_type")))
    if verb in _KEEP_THE_TYPE:
        return inputs[0].table if inputs and all(stage.table is inputs[0].table for stage in inputs) else None
    walk = mapping(arguments.get("walk_path"))
    name = _start_type(walk)
    for hop in walk["path"] if isinstance(walk.get("path"), list) else ():
        if isinstance(hop, dict):
            name = next((key.table for key in schema.keys if f"{key.table}.{key.column}" == hop["inverse"]), "")
        else:
            name = key.target if (key := schema.key(name, hop)) else ""
    return schema.table(name)


def _start_type(walk: object) -> str:
    return str(mapping(mapping(walk).get("from")).get("entity_type", ""))


def _check_fields(arguments: JsonObject, table: TableSchema | None) -> None:
    """Refuse a `where` or a sort on a field that cannot be used. A server would ignore it or match nothing."""
    if table is None:
        return
    sort_key = str(arguments.get("order_by", ""))
    tested = mapping(arguments.get("where"))
    for name in [*tested, *([sort_key.removeprefix("field:")] if sort_key.startswith("field:") else [])]:
        column = table.column(name)
        if column is None and name not in _IDENTITIES:
            fields = nearest(name, field_names(table))
            raise VerbError(f"{table.name} has no field {shown(name)}. It has {fields}. If it is new, run %zeus sync.")
        if column and not column.filterable and name in tested:
            mend = "Use search for it." if column.type == "text_fts" else "Fetch the rows, then filter them with sql."
            raise VerbError(f"where cannot test {table.name}.{name}, which has no index for it. {mend}")


def _unused(name: str, taken: Container[str]) -> str:
    return _unused(name + "_", taken) if name in taken else name


def reasons_cut(plan: CallPlan, pages: PipelineReply) -> tuple[str, ...]:
    """Why the shown steps, or any step that they were computed from, may be cut."""
    sizes = _sizes(plan, pages)
    names = [name for shown in plan.shown for name in (*ancestors(shown, plan.stages), shown)]
    found: list[str] = []
    for name in dict.fromkeys(names):
        stage = plan.stages[name]
        subject = f"Step {name} ({stage.step.verb})" if plan.verb == "pipeline" else plan.verb
        page = pages.steps.get(name, ResultPage())
        if found and stage.step.verb in _ONE_ROW_AN_ID:  # A server may repeat an earlier step's cut, told already.
            page = replace(page, truncated=False)
        if reason := _why_cut(stage, page, sizes.get(name), _ids_given(stage, sizes)):
            found.append(f"{subject} {reason}")
    return tuple(found)


def is_in_order(stage: PlannedStep, values: list[object]) -> bool:
    """Whether numbers came as `order_by` asked. A server that does not know the argument drops it silently."""
    numbers = [value for value in values if isinstance(value, int | float) and value == value]
    return all(a <= b for a, b in pairwise(numbers if stage.step.arguments.get("asc", True) else reversed(numbers)))


def _sizes(plan: CallPlan, pages: PipelineReply) -> dict[str, int]:
    """How many rows each step gave. A step that was not returned has as many as a step that only read its fields."""
    sizes = dict(pages.sizes)
    for name, stage in reversed(plan.stages.items()):
        keeps_count = stage.step.verb in _ONE_ROW_AN_ID and "limit" not in stage.step.arguments
        if keeps_count and name in sizes and len(stage.inputs) == 1:
            sizes.setdefault(stage.inputs[0], sizes[name])
    return sizes


def _ids_given(stage: PlannedStep, sizes: Mapping[str, int]) -> int | None:
    ids = stage.step.arguments.get("ids")
    if isinstance(ids, list):
        return len(set(map(str, ids)))
    return sizes.get(stage.inputs[0]) if len(stage.inputs) == 1 and str(ids).endswith(("ids", "_keys")) else None


def _why_cut(stage: PlannedStep, page: ResultPage, size: int | None, ids_given: int | None) -> str | None:
    """What is amiss with one step, worded to follow its name."""
    if stage.is_count:
        return "gave an estimate, not an exact count." if page.approximate else None
    verb, arguments = stage.step.verb, stage.walk or stage.step.arguments
    asked = arguments.get("limit", arguments.get("max_nodes"))
    limit = min(asked, MAX_ROWS) if isinstance(asked, int) else MAX_ROWS
    if size is None:
        return None if verb in _ONE_ROW_AN_ID else f"may have been cut at {limit} rows: the server did not say."
    if size == asked and (stage.is_top or verb == "order") and page.raw.get("status") != "partial":
        return None
    if stage.keep and size > stage.keep and not stage.is_sorted:
        return f"was limited to the first {stage.keep:,} of {size:,} rows."
    if page.total is not None and page.total > size and arguments.get("return") != "selectivity":
        return f"gave {size:,} of {page.total:,} rows.{_advice(size, limit)}"
    if page.truncated:
        return f"gave {size:,} rows, and the server says that there are more.{_advice(size, limit)}"
    if verb in _ONE_ROW_AN_ID:
        return f"gave rows for only {size:,} of its {ids_given:,} ids." if size < (ids_given or 0) else None
    if size in (limit, MAX_ROWS) and (page.total is None or page.approximate):
        return f"stopped at {size:,} rows, and there may be more.{_advice(size, limit)}"
    if arguments.get("strategy") == "hybrid" and arguments.get("where"):
        return f"applies where to the nearest {MAX_ROWS} records only, so it may have missed matches."
    return None


def _advice(size: int, limit: int) -> str:
    if size == MAX_ROWS:
        return f" A Zeus server gives at most {MAX_ROWS}; a count, or order_by with a limit, is exact."
    return f" Raise limit, up to {MAX_ROWS}." if size == limit else ""
