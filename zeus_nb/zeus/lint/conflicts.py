"""The exact checks: rules that disagree about a tool, and a `require` whose every row some `deny_when` denies."""

import json
import math
import operator
from bisect import bisect_left
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import Any

from zeus_nb.core.json_values import compact_json
from zeus_nb.core.rules import Clause
from zeus_nb.zeus.lint.inventory import BitIndex, FindingList, Inventory, LintCheck, OpenRule, after, those
from zeus_nb.zeus.lint.prose import forbidden_words, preferred_words

EFFECT_CONFLICT = LintCheck("hard_effect_conflict", "hard", "high", "high")
EXCLUSIVE_PREFERENCES = LintCheck("hard_exclusive_prefer_tools", "hard", "medium", "high")
FORBIDS_PREFERRED = LintCheck("open_vs_locked_forbid_vs_prefer", "open_vs_locked", "high", "medium")
PREFERS_FORBIDDEN = LintCheck("open_vs_locked_prefer_vs_forbid", "open_vs_locked", "high", "medium")

_CHOOSING = ("prefer_tool", "require_tool")
_SAYS = {"prefer_tool": "prefers", "forbid_tool": "forbids", "require_tool": "requires", "allow_tool": "allows"}

CLASH = LintCheck("structured_predicate_clash", "hard", "high", "high")

Typed = tuple[str, Any]
"""A value after its kind. Values of different kinds are never equal, and have no order."""

Bound = tuple[str, Any, int]
"""A typed value, then whether the limit lies on it (0), just above it (1) or just below it (-1)."""

_LOWER = {">=": 0, ">": 1}
_UPPER = {"<=": 0, "<": -1}
_ORDERED = ("number", "text")


def check_effects(inventory: Inventory, findings: FindingList) -> None:
    """Find structured rules that disagree about a tool under conditions that can both hold."""
    structured = [one for one in inventory.rules if one.is_structured]
    rules = [one.rule for one in structured]
    by_tool = BitIndex([rule.tool] for rule in rules)
    by_condition = BitIndex(rule.when for rule in rules)
    by_value = BitIndex([(key, typed(value)) for key, value in rule.when.items()] for rule in rules)
    forbidding = those(rule.effect == "forbid_tool" for rule in rules)
    choosing = those(rule.effect in _CHOOSING for rule in rules)
    for n, rule in enumerate(rules):
        overlapping = after(n)
        for key, value in rule.when.items():
            overlapping &= ~by_condition[key] | by_value[key, typed(value)]
        opposed = by_tool[rule.tool] & (~forbidding if rule.effect == "forbid_tool" else forbidding)
        findings.add_pairs(EFFECT_CONFLICT, _both_apply, structured[n], overlapping & opposed, structured)
        if rule.effect in _CHOOSING:
            rivals = choosing & ~by_tool[rule.tool]
            findings.add_pairs(EXCLUSIVE_PREFERENCES, _both_apply, structured[n], overlapping & rivals, structured)


def check_against_locked(inventory: Inventory, findings: FindingList) -> None:
    """Find structured rules that forbid a tool which the locked prompt prefers, or the reverse."""
    sentences = inventory.locked_sentences[::-1]  # So that a word is left with its first sentence.
    preferred = {word: sentence for sentence in sentences for word in preferred_words(sentence.text)}
    forbidden = {word: sentence for sentence in sentences for word in forbidden_words(sentence.text)}
    for one in inventory.rules:
        tool = one.rule.tool or ""
        if not one.is_structured or (inventory.verbs and tool not in inventory.verbs):
            continue
        forbids = one.rule.effect == "forbid_tool"
        if sentence := (preferred if forbids else forbidden).get(tool):
            check, stance = (FORBIDS_PREFERRED, "prefers") if forbids else (PREFERS_FORBIDDEN, "forbids")
            message = f"{_stance(one)}, but the locked prompt {stance} {tool}. Change the rule, which is open."
            findings.add(check, message, one, sentence)


def _both_apply(a: OpenRule, b: OpenRule) -> str:
    return f"{_stance(a)} and {_stance(b)}, and both can apply at once."


def _stance(one: OpenRule) -> str:
    conditions = " and ".join(f"{name} is {compact_json(value)}" for name, value in one.rule.when.items())
    return f"{one.id} {_SAYS[str(one.rule.effect)]} {one.rule.tool}" + (f" when {conditions}" if conditions else "")


def typed(value: object) -> Typed:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return "number", value
    return ("text", value) if isinstance(value, str) else ("other", json.dumps(value, sort_keys=True, default=str))


def check_predicates(inventory: Inventory, findings: FindingList) -> None:
    """Find each `require` that leaves no row, because every row that meets it is denied by a `deny_when`."""
    rules = [one for one in inventory.rules if (one.rule.require or one.rule.deny_when) and not one.rule.problem]
    clauses: dict[str, dict[int, list[Clause]]] = defaultdict(lambda: defaultdict(list))
    for n, one in enumerate(rules):
        for clause in one.rule.require:
            clauses[clause.field][n].append(clause)
    by_field = {name: _Requirements(by_rule) for name, by_rule in clauses.items()}
    by_type = BitIndex([one.rule.entity_type] for one in rules)
    requiring = those(one.rule.require for one in rules)
    for one in (one for one in rules if one.rule.deny_when):
        partners = by_type.any_of([one.rule.entity_type, None]) if one.rule.entity_type else requiring
        for clause in one.rule.deny_when:
            partners &= by_field[clause.field].implying(clause) if clause.field in by_field else 0
        findings.add_pairs(CLASH, _leaves_nothing, one, partners, rules)


def _leaves_nothing(denier: OpenRule, requirer: OpenRule) -> str:
    required, denied = (" and ".join(map(str, side)) for side in (requirer.rule.require, denier.rule.deny_when))
    return f"No row can pass: {requirer.id} requires {required}, and {denier.id} denies {denied}."


@dataclass(frozen=True)
class _Admitted:
    """The values that one rule's clauses on one field let through."""

    only: frozenset[Typed] | None
    excluded: frozenset[Typed]
    lower: Bound | None
    upper: Bound | None


def _admitted(clauses: list[Clause]) -> _Admitted:
    lower = max((_bound(clause) for clause in clauses if clause.operator in _LOWER), default=None)
    upper = min((_bound(clause) for clause in clauses if clause.operator in _UPPER), default=None)
    excluded = frozenset(typed(clause.value) for clause in clauses if clause.operator == "!=")
    choices = [_values(clause) for clause in clauses if clause.operator in ("==", "in")]
    lower = (*lower[:2], 1) if lower and lower[:2] in excluded else lower
    upper = (*upper[:2], -1) if upper and upper[:2] in excluded else upper
    if lower and lower == upper:
        choices.append(frozenset([lower[:2]]))
    if not choices:
        return _Admitted(None, excluded, lower, upper)
    only = frozenset(
        value
        for value in reduce(operator.and_, choices) - excluded
        if (not lower or (value[0] == lower[0] and (*value, 0) >= lower))
        and (not upper or (value[0] == upper[0] and (*value, 0) <= upper))
    )
    if len({kind for kind, _ in only}) != 1:
        return _Admitted(only, excluded, None, None)
    return _Admitted(only, excluded, (*min(only), 0), (*max(only), 0))


class _Bounds:
    """Which rules have their bound between two limits."""

    def __init__(self, bounds: dict[int, Bound | None]) -> None:
        ordered = sorted((bound, n) for n, bound in bounds.items() if bound and bound[0] in _ORDERED)
        self._bounds = [bound for bound, _ in ordered]
        self._before = list(accumulate((1 << n for _, n in ordered), operator.or_, initial=0))

    def at_least(self, limit: Bound) -> int:
        return self._between(limit, (limit[0] + "~",))

    def at_most(self, limit: Bound) -> int:
        return self._between((limit[0],), (*limit[:2], limit[2] + 1))

    def _between(self, start: tuple[Any, ...], stop: tuple[Any, ...]) -> int:
        return self._before[bisect_left(self._bounds, stop)] & ~self._before[bisect_left(self._bounds, start)]


class _Requirements:
    """What all the rules require of one field."""

    def __init__(self, by_rule: dict[int, list[Clause]]) -> None:
        admitted = {n: _admitted(clauses) for n, clauses in by_rule.items()}
        self._lower = _Bounds({n: one.lower for n, one in admitted.items()})
        self._upper = _Bounds({n: one.upper for n, one in admitted.items()})
        self._enumerating = 0
        self._admitting: dict[Typed, int] = defaultdict(int)
        self._excluding: dict[Typed, int] = defaultdict(int)
        self._choices_by_least: dict[Typed, dict[frozenset[Typed], int]] = defaultdict(lambda: defaultdict(int))
        for n, one in admitted.items():
            for value in one.excluded:
                self._excluding[value] |= 1 << n
            for value in one.only or ():
                self._admitting[value] |= 1 << n
            if one.only:
                self._enumerating |= 1 << n
                self._choices_by_least[min(one.only)][one.only] |= 1 << n

    def implying(self, clause: Clause) -> int:
        """The set of the rules for which the clause is true of every value that they admit."""
        if clause.operator in _LOWER:
            return self._lower.at_least(_bound(clause))
        if clause.operator in _UPPER:
            return self._upper.at_most(_bound(clause))
        if clause.operator == "!=":
            value = typed(clause.value)
            out_of_range = self._lower.at_least((*value, 1)) | self._upper.at_most((*value, -1))
            return out_of_range | self._excluding[value] | (self._enumerating & ~self._admitting[value])
        denied = _values(clause)
        choices = (choice for value in denied for choice in self._choices_by_least[value].items())
        return reduce(operator.or_, (rules for only, rules in choices if only <= denied), 0)


def _values(clause: Clause) -> frozenset[Typed]:
    return frozenset(map(typed, clause.value if clause.operator == "in" else [clause.value]))


def _bound(clause: Clause) -> Bound:
    value = clause.value
    with suppress(ValueError):
        # A limit written in quotes is still a number.
        value = float(value) if isinstance(value, str) and math.isfinite(float(value)) else value
    return *typed(value), (_LOWER | _UPPER)[clause.operator]
