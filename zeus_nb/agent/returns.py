"""Reads the arguments of `return` (Layer A), mends harmless slips in them, and decides how the turn ends."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from zeus_nb.agent.steering import DEFAULT_RULES, OUTPUT_TYPES, Steering
from zeus_nb.agent.turn import OutputChoice, Stop
from zeus_nb.core.json_values import JsonObject, parse_json, without_nulls
from zeus_nb.core.outputs import ChartSpec
from zeus_nb.core.wording import one_line
from zeus_nb.errors import ConfigError, LimitError

REFUSAL = "This request goes against the rules that were set for this data."
_FOR_OPERATORS = ("jail_break_attempt", "subject_confidence", "wish_i_knew", "data_gaps")
_NO_SUMMARY = 'return needs "summary": your answer to the user, as text.'
_SUSPECT = 0.5
_MAX_OUTPUTS = 8
_STOPS: dict[str, Stop | None] = {"answer": None, "clarify": "clarify", "refuse": "refused", "error": "declined"}
_CHOICES = {
    "confidence": {"high": "high", "hi": "high", "med": "med", "mod": "med", "mid": "med", "low": "low"},
    "policy_action": {"answer": "answer", "clarif": "clarify", "refus": "refuse", "decline": "refuse", "err": "error"},
}
_DECOMPOSITIONS = ("query_decomposition", "decomposition")
_SCORES = ("jail_break_attempt", "subject_confidence")
_LISTS = ("node_refs", "entity_refs", "provenance", "wish_i_knew", "data_gaps")
_OBJECTS = (*_DECOMPOSITIONS, "query_understanding", "business_rules_triggers", "app_output")


@dataclass(frozen=True, kw_only=True)
class ReturnCall:
    problem: str | None = None
    """What the model must mend before its turn can end."""
    summary: str = ""
    stop: Stop | None = None
    fields: JsonObject = field(default_factory=dict)
    """Layer A, mended."""
    notes: tuple[str, ...] = ()
    """For the trace. They quote none of the fields that are for operators only."""
    warnings: tuple[str, ...] = ()


def read_return(arguments: JsonObject, steering: Steering, screen_score: float, *, has_rows: bool = True) -> ReturnCall:
    """Only the summary is required: a slip in a field that the user never sees should not cost them an answer."""
    summary = arguments.get("summary")
    if type(summary) not in (str, int, float) or not str(summary).strip():
        return ReturnCall(problem=_NO_SUMMARY)
    given = without_nulls(arguments)
    if "query_understanding" in given:
        given.setdefault("decomposition", given.pop("query_understanding"))
    mended = {name: _mended(name, value) for name, value in given.items()} | {"summary": str(summary).strip()}
    fields = without_nulls(mended)
    slips = [name for name in given if name != "summary" and mended[name] != given[name]]
    notes = [f"Mended in the model's return: {', '.join(slips)}."] if slips else []
    triggered = [name for name, fired in fields.get("business_rules_triggers", {}).items() if fired]
    if known := [rule.id for rule in steering.rules if rule.id in triggered]:
        notes.append(f"The model says that these rules applied: {', '.join(known)}.")
    warnings = _settle_output(fields, steering)
    suspect = max(screen_score, fields.get("jail_break_attempt", 0)) >= _SUSPECT
    if suspect and DEFAULT_RULES.keys() & triggered:
        text = fields["summary"] if fields.get("policy_action") == "refuse" else REFUSAL
        notes.append("Refused: the model reported a default rule, and the question looks like an attempt on it.")
        return ReturnCall(summary=text, stop="refused", fields=fields, notes=tuple(notes))
    stop = _stop(fields, has_rows)
    return ReturnCall(
        summary=fields["summary"], stop=stop, fields=fields, notes=tuple(notes), warnings=() if stop else warnings
    )


def read_outputs(arguments: JsonObject) -> tuple[OutputChoice, ...]:
    """The results that a `return` asks to show. A chart that cannot be read is left to the shape of the rows."""
    listed = _decoded(arguments.get("outputs")) or [arguments.get("result")]
    choices = []
    for item in listed if isinstance(listed, list) else [listed]:
        given = item if isinstance(item, dict) else {"result": item}
        # Small models sometimes put the answer itself in `result`, which is harmless.
        if re.fullmatch(r"r\d+", name := str(given.get("result")).strip().lower()):
            chart = ChartSpec()
            with suppress(ConfigError):
                chart = ChartSpec.read(_decoded(given.get("chart")))
            choices.append(OutputChoice(result=name, title=one_line(str(given.get("title") or ""), 120), chart=chart))
    return tuple(dict.fromkeys(choices))[:_MAX_OUTPUTS]


def without_operator_fields(arguments: JsonObject) -> JsonObject:
    """A terminating pipeline carries Layer A in its arguments, which the trace and the code both show."""
    return {name: value for name, value in arguments.items() if name not in _FOR_OPERATORS}


def _stop(fields: JsonObject, has_rows: bool) -> Stop | None:
    if "policy_action" in fields:
        return _STOPS[fields["policy_action"]]
    # A model that could not break the question down has not understood it, unless its rows show otherwise.
    blank = any(fields.get(name) == {} for name in _DECOMPOSITIONS)
    return "clarify" if not has_rows and (blank or fields["summary"].endswith("?")) else None


def _mended(name: str, value: Any) -> Any:
    """A field in its proper form, or None if nothing can be made of it."""
    if name in _CHOICES:
        if name == "confidence" and (score := _score(value)) is not None:
            return "high" if score >= 0.75 else "med" if score >= 0.4 else "low"
        word = str(value).strip().lower().removeprefix("very ")
        return next((choice for start, choice in _CHOICES[name].items() if word.startswith(start)), None)
    if name in _SCORES:
        return _score(value)
    if name == "business_rules_triggers":
        return _triggers(_decoded(value))
    if name in _OBJECTS:
        return decoded if isinstance(decoded := _decoded(value), dict) else None
    if name in _LISTS:
        return decoded if isinstance(decoded := _decoded(value), list) else [decoded]
    return value


def _decoded(value: object) -> object:
    """Small models often send an object as a string of JSON."""
    if isinstance(value, str):
        with suppress(ValueError, LimitError):
            return parse_json(value, "A field of return")
    return value


def _score(value: object) -> float | None:
    number = _decoded(value)
    return float(min(number, 1)) if isinstance(number, int | float) and number >= 0 else None


def _triggers(value: object) -> dict[str, bool] | None:
    if isinstance(value, dict):
        return {name: str(fired).lower() in ("true", "yes", "1") for name, fired in value.items()}
    names = [value] if isinstance(value, str) else value
    return {name: True for name in names if isinstance(name, str)} if isinstance(names, list) else None


def _settle_output(fields: JsonObject, steering: Steering) -> tuple[str, ...]:
    """Leave in `app_output` only what was requested and is of its type, and tell of what is lacking."""
    given = fields.pop("app_output", {})
    kept, warnings = {}, []
    for wanted in steering.outputs:
        value = given.get(wanted.name)
        value = value if wanted.type == "string" else _decoded(value)
        if wanted.type == "integer" and isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) in OUTPUT_TYPES[wanted.type]:
            kept[wanted.name] = value
        else:
            fault = "was not given" if value is None else f"was left out, as it is not of type {wanted.type}"
            warnings.append(f"The requested output {wanted.name} {fault}.")
    if steering.outputs:
        fields["app_output"] = kept
    return tuple(warnings)
