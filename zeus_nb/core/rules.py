"""A rule for the model: prose, and perhaps a predicate that rows can be audited against."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from zeus_nb.core.json_values import JsonObject, compact_json, listed

OPERATORS = ("==", "!=", ">", ">=", "<", "<=", "in")
EFFECTS = ("prefer_tool", "forbid_tool", "require_tool", "allow_tool")


@dataclass(frozen=True)
class Clause:
    """One comparison. A predicate is several, all of which must hold."""

    field: str
    operator: str
    value: Any

    def __str__(self) -> str:
        return f"{self.field} {self.operator} {compact_json(self.value)}"


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    text: str
    """Its prose or, lacking that, the rule itself written out."""
    has_prose: bool = True
    entity_type: str | None = None
    fields: tuple[str, ...] = ()
    deny_when: tuple[Clause, ...] = ()
    require: tuple[Clause, ...] = ()
    effect: str | None = None
    """One of EFFECTS, or None if the rule names no known one."""
    tool: str | None = None
    when: JsonObject = field(default_factory=dict)
    """Conditions of equality under which the effect applies. It includes `entity_type`."""
    problem: str | None = None
    """Why its predicates cannot be evaluated, if they cannot."""


def read_rule(entry: str | Mapping[str, Any], default_id: str) -> Rule:
    """A rule as a catalog or a user writes it. Nothing is refused here: a fault is told in `problem`."""
    if isinstance(entry, str):
        return Rule(id=default_id, text=entry.strip())
    effect, tool = _text(entry.get("effect")).lower(), _text(entry.get("tool")).lower()
    prose = _text(entry.get("rule")) or _text(entry.get("text"))
    written_out = f"{effect}:{tool}" if effect and tool else compact_json({k: entry[k] for k in entry if k != "id"})
    entity_type, fields, when = _text(entry.get("entity_type")), entry.get("fields"), entry.get("when")
    return Rule(
        id=_text(entry.get("id")) or default_id,
        text=prose or written_out,
        has_prose=bool(prose),
        entity_type=entity_type or None,
        fields=tuple(map(str, fields)) if isinstance(fields, list | tuple) else (str(fields),) if fields else (),
        deny_when=_clauses(entry.get("deny_when")),
        require=_clauses(entry.get("require")),
        effect=effect if effect in EFFECTS else None,
        tool=tool or None,
        when=(dict(when) if isinstance(when, Mapping) else {}) | ({"entity_type": entity_type} if entity_type else {}),
        problem=_problem("deny_when", entry.get("deny_when")) or _problem("require", entry.get("require")),
    )


def business_rules(entries: object) -> dict[int, Rule]:
    """The rules of a catalog's `guidance.injections.business_logic`, by their index in it."""
    numbered = enumerate(listed(entries))
    return {n: read_rule(entry, f"r{n + 1}") for n, entry in numbered if isinstance(entry, str | Mapping)}


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()


def _clauses(predicate: object) -> tuple[Clause, ...]:
    return tuple(
        Clause(str(name), str(operator), value)
        for name, test in (predicate.items() if isinstance(predicate, Mapping) else ())
        for operator, value in (test.items() if isinstance(test, Mapping) else [("==", test)])
    )


def _problem(key: str, predicate: object) -> str | None:
    if predicate is not None and not isinstance(predicate, Mapping):
        return f'{key} must be a mapping such as {{"price": {{">": 0}}}}'
    for clause in _clauses(predicate):
        if clause.operator not in OPERATORS:
            return f"{key} uses the operator {clause.operator!r}, which is not one of {', '.join(OPERATORS)}"
        if (clause.operator == "in") != isinstance(clause.value, list | tuple | set | frozenset):
            return f'{key} must compare {clause.field} with one value, or with a list as {{"in": [...]}}'
    return None
