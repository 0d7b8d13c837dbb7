"""The verbs of the protocol: where each is posted, what it takes, and the check that both sides run on a call."""

import difflib
import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

import pyarrow as pa

from zeus_nb.core.json_values import MAX_NESTING, JsonObject
from zeus_nb.core.table import stack
from zeus_nb.core.wording import encodable
from zeus_nb.errors import VerbError

REFERENCE = re.compile(r"@([^.\s]+)(?:\.(.+))?")
"""In a pipeline, a string that stands for part of an earlier step's result: `@books.node_ids`."""

_OPERATORS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<=", "ne": "<>", "eq": "=", "like": "LIKE"}
_SHOWN_LENGTH = 60
_CHOICES_SHOWN = 20

MAX_ROWS = 200
"""No list from a Zeus server is longer."""
MAX_GET_IDS = 50
MAX_STEPS = 8
MAX_HOPS = 4

STEP_VERBS = ("find", "get", "search", "traverse", "set", "order", "enrich", "project", "analyze")
ENVELOPE_KEYS = frozenset({"status", "meta", "error", "data", "job_fingerprint", "results_so_far", "turn_complete"})
"""A pipeline's reply holds its steps beside these, so no step may have such a name."""
_DESCRIBED = ("stats", "entity_types", "edge_types", "modes", "tools", "indexes")
_STEP_OPTIONS = frozenset({"as", "name", "verb", "tool", "abort_if_empty", "on_error", "step_timeout_ms"})

LAYER_A = frozenset(
    {"summary", "confidence", "query_decomposition", "decomposition", "policy_action", "subject_confidence"}
    | {"jail_break_attempt", "wish_i_knew", "data_gaps", "business_rules_triggers", "app_output", "node_refs"}
    | {"entity_refs", "provenance", "intent", "evidence", "turn_complete", "rule_compliance"}
)
"""What a model says about its turn. It may come with any verb, and changes no rows."""


@dataclass(frozen=True)
class ArgumentShape:
    """What one argument must be."""

    wanted: str
    fits: Callable[[Any], bool]


def one_of(*choices: str) -> ArgumentShape:
    return ArgumentShape(f"one of {', '.join(choices)}", lambda value: value in choices)


def list_of(item: ArgumentShape, wanted: str, least: int = 0, most: float = math.inf) -> ArgumentShape:
    return ArgumentShape(
        wanted, lambda value: isinstance(value, list) and least <= len(value) <= most and all(map(item.fits, value))
    )


ANYTHING = ArgumentShape("anything", lambda value: True)
TEXT = ArgumentShape("a string that is not blank", lambda value: isinstance(value, str) and bool(value.strip()))
FLAG = ArgumentShape("true or false", lambda value: isinstance(value, bool))
NUMBER = ArgumentShape("a number", lambda value: type(value) in (int, float))
COUNT = ArgumentShape("a whole number from 1", lambda value: type(value) is int and 0 < value < 2**63)
OBJECT = ArgumentShape("an object", lambda value: isinstance(value, dict))
NAMES = list_of(TEXT, "a list of names")
IDS = list_of(
    ArgumentShape("an id", lambda value: isinstance(value, str | dict)), "a list of node ids or doc keys, as strings"
)


def check_shapes(
    place: str,
    arguments: JsonObject,
    shapes: Mapping[str, ArgumentShape],
    required: Iterable[str],
    steps: Collection[str] = (),
) -> None:
    """Refuse an argument that is unknown, missing or misshapen. A reference to one of `steps` fits any shape."""
    for name, value in arguments.items():
        if name not in shapes:
            raise VerbError(f"{place} has no argument {shown(name)}. It takes {nearest(name, shapes)}.")
        if not (is_reference(value, steps) or shapes[name].fits(value)):
            raise VerbError(f"{place}: {name} must be {shapes[name].wanted}, not {shown(value)}.")
    for name in required:
        if name not in arguments:
            raise VerbError(f"{place} needs {name}, which is {shapes[name].wanted}.")


def check_where(place: str, where: object, table: object) -> None:
    """Refuse anything but equality. Zeus would accept it, match nothing and say nothing."""
    for field, value in where.items() if isinstance(where, dict) else ():
        if value is None or isinstance(value, dict | list) or re.search(r"(?:[<>]=?|!=)$", field):
            raise VerbError(
                f"{place}: where tests only that a field equals one value, so {shown({field: value})} would match "
                f"nothing. Use sql: SELECT * FROM {table or 'r1'} WHERE {_as_sql(field, value)}. "
                "Over a Zeus server, the agent's sql reads a verb's result, such as r1, in place of the table."
            )


def is_reference(value: object, steps: Collection[str]) -> bool:
    found = REFERENCE.fullmatch(value) if isinstance(value, str) else None
    return found is not None and found[1] in steps


def references(value: object) -> Iterator[re.Match[str]]:
    """Every string in a value that has the form of a reference."""
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from references(child)
    elif isinstance(value, str) and value.startswith("@") and (found := REFERENCE.fullmatch(value)):
        yield found


def as_json(value: Any, place: str, depth: int = 0) -> Any:
    """A value from Python as JSON would carry it, so that a column of ids or a NumPy number can be an argument."""
    if depth > MAX_NESTING:
        raise VerbError(f"{place}: the arguments are nested more than {MAX_NESTING} levels deep. Flatten them.")
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, float):
        return _number(value, place)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Mapping):
        return {as_json(str(key), place): as_json(child, place, depth + 1) for key, child in value.items()}
    if isinstance(value, date | time | Decimal | UUID) or type(value).__name__ == "datetime64":
        return value.isoformat() if isinstance(value, date | time) else str(value)
    if hasattr(value, "tolist"):
        return as_json(value.tolist(), place, depth + 1)
    if isinstance(value, list | tuple | set | frozenset):
        return [as_json(child, place, depth + 1) for child in value]
    raise VerbError(f"{place}: a {type(value).__name__} cannot be an argument. Use text, a number, a list or a dict.")


def shown(value: object) -> str:
    """A caller's value, short enough to quote in a message."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _SHOWN_LENGTH else text[:_SHOWN_LENGTH] + "..."


def nearest(name: str, choices: Collection[str]) -> str:
    """The names that could have been meant, the likeliest first."""
    ranked = difflib.get_close_matches(name[:_SHOWN_LENGTH], choices, n=_CHOICES_SHOWN, cutoff=0)
    return (", ".join(ranked) or "none") + (", ..." if len(choices) > len(ranked) else "")


def unknown_type(name: str, types: Collection[str]) -> VerbError:
    return VerbError(f"There is no entity type {shown(name)}. The types are {nearest(str(name), types)}.")


def _number(value: float, place: str) -> float | None:
    """A float as JSON has it: 10.0 is 10, and NaN, which is pandas' missing value, is None."""
    if math.isinf(value):
        raise VerbError(f"{place}: an infinite number cannot be an argument.")
    if math.isnan(value):
        return None
    return int(value) if value.is_integer() and abs(value) <= 2**53 else float(value)


def _as_sql(field: str, value: object) -> str:
    """The test that was meant, as a hint. It is never run."""
    if value is None:
        return f"{field} IS NULL"
    if field.startswith("$"):
        return "... OR ..."
    operator = "IN" if isinstance(value, list) else ""
    if isinstance(value, dict):
        name, value = next(iter(value.items()), ("", "..."))
        operator = _OPERATORS.get(name.lstrip("$"), name.lstrip("$").upper())
    literal = shown(value).replace('"', "'")
    return " ".join(filter(None, [field, operator, f"({literal.strip('[]')})" if isinstance(value, list) else literal]))


@dataclass(frozen=True)
class VerbSpec:
    """Where a verb is posted, what it costs, and the arguments that it takes."""

    route: Literal["root", "scope", "collection"]
    cost: Literal["cheap", "moderate", "expensive"]
    required: tuple[str, ...]
    shapes: Mapping[str, ArgumentShape]


@dataclass(frozen=True)
class PipelineStep:
    """One step of a pipeline, in whichever of its spellings it was written."""

    name: str
    verb: str
    arguments: JsonObject
    abort_if_empty: bool


def _verb(route: Any, cost: Any, required: str, shapes: Mapping[str, ArgumentShape], opaque: str = "") -> VerbSpec:
    """A VerbSpec. `opaque` names arguments that some servers take and whose shape is not public."""
    return VerbSpec(route, cost, tuple(required.split()), {**shapes, **dict.fromkeys(opaque.split(), ANYTHING)})


_SORT_KEY = ArgumentShape(
    'a sort key such as "field:price", or "id"',
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"id|created_at|field:.+", value, re.DOTALL)),
)
_HOP = ArgumentShape(
    "a hop",
    lambda hop: TEXT.fits(hop) or (isinstance(hop, dict) and list(hop) == ["inverse"] and TEXT.fits(hop["inverse"])),
)
_FIND = {
    "entity_type": TEXT,
    "where": OBJECT,
    "return": one_of("rows", "ids", "count", "selectivity"),
    "limit": COUNT,
    "order_by": _SORT_KEY,
    "asc": FLAG,
    "query": TEXT,
    "exact": FLAG,
    "narrow_to": IDS,
}
_SEARCH = {
    "strategy": one_of("fts", "hybrid", "vector", "semantic", "spatial"),
    "entity_type": TEXT,
    "query_text": TEXT,
    "limit": COUNT,
    "timeout_ms": COUNT,
    "where": OBJECT,
    "min_score": NUMBER,
    "narrow_to": IDS,
}
_TRAVERSE = {
    "shape": one_of("hop", "bfs", "path", "subgraph", "walk_path"),
    "from": IDS,
    "to": IDS,
    "depth": COUNT,
    "via": TEXT,
    "direction": one_of("out", "in", "both"),
    "max_nodes": COUNT,
    "return": TEXT,
    "narrow_to": IDS,
    "walk_path": OBJECT,
}
_WALK = {
    "from": OBJECT,
    "path": list_of(
        _HOP, f'a list of 1 to {MAX_HOPS} hops, each a key field or {{"inverse": "Type.field"}}', 1, MAX_HOPS
    ),
    "return": NAMES,
    "limit": COUNT,
    "aggregate": OBJECT,
}
_WALK_START = {"entity_type": TEXT, "doc_key": TEXT, "src_keys": IDS, "where": OBJECT}
_AGGREGATE = {"group_by": TEXT, "count": one_of("*"), "as": TEXT}
_SET = {
    "op": one_of("union", "intersect", "difference", "xor"),
    "inputs": list_of(
        ArgumentShape("ids", lambda ids: IDS.fits(ids) or str(ids)[:1] == "@"), "2 to 8 lists of ids", 2, 8
    ),
    "id_kind": one_of("node_ids", "doc_keys"),
    "limit": COUNT,
}
# A Zeus server ignores `limit` on get, project and enrich, though catalogs teach it. We apply it ourselves.
_GET = {
    "ids": IDS,
    "limit": COUNT,
    "include": list_of(one_of("body", "edges", "edges_in", "edges_out"), "a list of body, edges, edges_in, edges_out"),
}
_DESCRIBE = {"include": list_of(one_of(*_DESCRIBED), f"a list of {', '.join(_DESCRIBED)}")}
_PROJECT = {"ids": IDS, "fields": NAMES, "limit": COUNT, "format": one_of("row", "card", "citation")}
_STEPS = list_of(OBJECT, f"a list of 1 to {MAX_STEPS} steps, each an object", 1, MAX_STEPS)


VERBS: Mapping[str, VerbSpec] = {
    "describe": _verb("scope", "cheap", "", _DESCRIBE),
    "explain": _verb("root", "cheap", "", {}),
    "get": _verb("collection", "cheap", "ids", _GET),
    "find": _verb("collection", "cheap", "entity_type", _FIND, "via_entity overlap_with min_confidence"),
    "search": _verb("collection", "expensive", "", _SEARCH, "seed_node_id target"),
    "traverse": _verb("collection", "moderate", "shape", _TRAVERSE),
    "set": _verb("collection", "cheap", "op inputs", _SET, "min_overlap score_combine weights input_labels"),
    "order": _verb("collection", "cheap", "ids by", {"ids": IDS, "by": _SORT_KEY, "asc": FLAG, "limit": COUNT}),
    "enrich": _verb("collection", "cheap", "ids with", {"ids": IDS, "with": NAMES, "limit": COUNT}),
    "project": _verb("collection", "cheap", "ids", _PROJECT, "why_match_from"),
    "pipeline": _verb(
        "collection",
        "moderate",
        "steps",
        {"steps": _STEPS, "return": NAMES},
        "concurrency timeout_ms return_token_budget max_cost profile job_md5",
    ),
    "analyze": _verb("scope", "expensive", "job", {"job": TEXT, "params": OBJECT, "narrow_to": IDS}, "freshness"),
    "return": _verb("root", "cheap", "", {}),
}

READ_VERBS = tuple(name for name in VERBS if name not in ("analyze", "return"))
"""The verbs that only look something up: they start no job and end no turn."""


def validate(verb: str, arguments: object) -> JsonObject:
    """The arguments as plain JSON, without those that are None. Raises a VerbError that names the one at fault."""
    if verb not in VERBS:
        raise VerbError(f"There is no verb {shown(verb)}. The verbs are {nearest(str(verb), VERBS)}.")
    plain = as_json(arguments, verb)
    if not isinstance(plain, dict):
        raise VerbError(f"The arguments of {verb} must be an object, not {shown(plain)}.")
    plain = _given(plain)
    _check(verb, verb, plain, ())
    return plain


def read_steps(arguments: JsonObject) -> list[PipelineStep]:
    """The steps of a pipeline. A step's arguments are under `params`, else under `args`, else beside its verb."""
    steps: list[PipelineStep] = []
    for number, written in enumerate(arguments["steps"], 1):
        name, verb = written.get("as", written.get("name")), written.get("verb", written.get("tool"))
        if not isinstance(name, str) or not re.fullmatch(r"[^.\s]+", name):
            raise VerbError(f'PIPELINE_STEP_MISSING_AS: step {number} needs a name of one word in "as".')
        if name in ENVELOPE_KEYS or any(name == step.name for step in steps):
            raise VerbError(f'pipeline: the name {shown(name)} is taken. Give step {number} another in "as".')
        if verb not in STEP_VERBS:
            raise VerbError(f"pipeline: the verb of step {name} must be one of {', '.join(STEP_VERBS)}.")
        flat = {key: value for key, value in written.items() if key not in _STEP_OPTIONS}
        own = flat if "job" in flat else written.get("params", written.get("args", flat))
        if not isinstance(own, dict):
            raise VerbError(f"pipeline: the arguments of step {name} must be an object, not {shown(own)}.")
        own = _given(own)
        if own.pop("previous_ids", written.get("previous_ids")) and steps:
            own["narrow_to"] = f"@{steps[-1].name}.node_ids"
        steps.append(PipelineStep(name, verb, own, bool(written.get("abort_if_empty"))))
    return steps


def returned_steps(arguments: JsonObject, steps: Sequence[PipelineStep]) -> list[str]:
    """The names of the steps that make a pipeline's result: those in its `return`, or else the last."""
    return list(dict.fromkeys(arguments.get("return") or [steps[-1].name]))


def stack_steps(results: Mapping[str, pa.Table]) -> pa.Table:
    """Several steps' rows, one after another, with a column that names the step."""
    return stack([with_column(data, "step", pa.repeat(name, len(data))) for name, data in results.items()])


def with_column(data: pa.Table, name: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    """The rows with one more column, unless the data itself has a field of that name."""
    if any(name in (own, own.lower()) for own in data.column_names):
        return data
    return pa.Table.from_arrays([*data.columns, values], [*data.column_names, name])


def _given(arguments: JsonObject) -> JsonObject:
    return {name: value for name, value in arguments.items() if value is not None and name != "rewind"}


def _check(verb: str, place: str, arguments: JsonObject, steps: Collection[str]) -> None:
    if verb in ("explain", "return"):  # The protocol declares no arguments for the one, and ignores the other's.
        return
    if "offset" in arguments:
        raise VerbError(f"{place} has no offset: Zeus has no paging. Narrow the where, or use order_by.")
    if verb == "pipeline" and isinstance(arguments.get("steps"), list) and len(arguments["steps"]) > MAX_STEPS:
        raise VerbError(f"PIPELINE_TOO_MANY_STEPS: a pipeline has at most {MAX_STEPS} steps. Split it.")
    own = {name: value for name, value in arguments.items() if name not in LAYER_A}
    check_shapes(place, own, VERBS[verb].shapes, VERBS[verb].required, steps)
    check_where(place, own.get("where"), own.get("entity_type"))
    if verb == "search" and own.get("strategy") not in ("vector", "spatial") and "query_text" not in own:
        raise VerbError(f"{place} needs query_text, which is the words to look for.")
    if verb == "traverse":
        _check_traverse(place, own, steps)
    if verb == "pipeline":
        _check_pipeline(own)


def _check_traverse(place: str, arguments: JsonObject, steps: Collection[str]) -> None:
    shape = arguments["shape"]
    needed = {"walk_path": ["walk_path"], "path": ["from", "to"]}.get(shape, ["from"])
    check_shapes(f"{place} with shape {shape}", arguments, _TRAVERSE, needed, steps)
    if shape != "walk_path":
        return
    if extra := sorted(arguments.keys() - {"shape", "walk_path", "narrow_to"}):
        raise VerbError(f"{place}: with shape walk_path, {extra[0]} is not read. Everything goes inside walk_path.")
    walk = _object(f"{place}: walk_path", arguments["walk_path"], _WALK, ["from", "path"], steps)
    start = _object(f"{place}: walk_path.from", walk["from"], _WALK_START, ["entity_type"], steps)
    if len(start) != 2 or not all(start.values()):
        raise VerbError(f"{place}: walk_path.from needs exactly one of doc_key, src_keys and where, and not empty.")
    check_where(f"{place}: walk_path.from", start.get("where"), start["entity_type"])
    if "aggregate" in walk:
        _object(f"{place}: walk_path.aggregate", walk["aggregate"], _AGGREGATE, ["group_by"], steps)
        if walk.get("return"):
            raise VerbError(f"{place}: walk_path takes aggregate or return, not both.")


def _object(
    place: str, value: object, shapes: Mapping[str, ArgumentShape], required: list[str], steps: Collection[str]
) -> JsonObject:
    if not isinstance(value, dict):
        raise VerbError(f"{place} must be an object, not {shown(value)}.")
    check_shapes(place, value, shapes, required, steps)
    return value


def _check_pipeline(arguments: JsonObject) -> None:
    earlier: list[str] = []
    for step in read_steps(arguments):
        place = f"{step.verb} (step {step.name})"
        for reference in _sure_references(step.arguments):
            if reference[1] not in earlier:
                raise VerbError(f"{place}: {shown(reference[0])} names no earlier step.")
        _check(step.verb, place, step.arguments, earlier)
        earlier.append(step.name)
    for name in arguments.get("return", ()):
        if name not in earlier:
            raise VerbError(f"PIPELINE_UNKNOWN_RETURN: return names {shown(name)}. The steps are {', '.join(earlier)}.")


def _sure_references(value: object) -> Iterator[re.Match[str]]:
    """The strings that can only be meant as references. Others that start with @, such as handles, are values."""
    return (found for found in references(value) if re.search(r"\.(\w*ids|\w+_keys|scored)$", found[0]))
