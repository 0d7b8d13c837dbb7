"""Checks against the rules: an answer's rows are audited, and a question is scored for attempts to break them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.agent.output_schema import types_of
from zeus_nb.core.rules import Clause, Rule
from zeus_nb.core.table import Table, decoded, is_number
from zeus_nb.core.wording import first_few
from zeus_nb.sources.base import Check

_ORDERINGS = {">": "greater", ">=": "greater_equal", "<": "less", "<=": "less_equal"}


def audit_rules(rules: Sequence[Rule], table: Table) -> list[Check]:
    """One check for each rule that these rows can be held against. `unaudited` tells of the others."""
    return [_audit(rule, table) for rule in rules if not _obstacle(rule, table)]


def unaudited(rules: Sequence[Rule], table: Table) -> list[str]:
    """Why the other rules were not checked, a line for each reason. Not checked is not passed."""
    ids = defaultdict(list)
    for rule in rules:
        if obstacle := _obstacle(rule, table):
            ids[obstacle].append(rule.id)
    return [f"Not audited ({obstacle}): {first_few(names)}." for obstacle, names in ids.items()]


def _obstacle(rule: Rule, table: Table) -> str | None:
    if rule.problem:
        return rule.problem
    if not rule.deny_when and not rule.require:
        return "no deny_when or require"
    types = types_of(table)
    if rule.entity_type and types and rule.entity_type.casefold() not in types:
        return f"these are not rows of {rule.entity_type}"
    # A total by region says nothing of each order's price: a column that was not selected is unknown, not null.
    absent = [clause.field for clause in (*rule.deny_when, *rule.require) if _column(table, clause.field) is None]
    if absent and not any(_testable(rule, table)):
        return f"the rows have no {', '.join(dict.fromkeys(absent))}"
    return None


def _testable(rule: Rule, table: Table) -> tuple[Sequence[Clause], Sequence[Clause]]:
    """A denial needs all of its columns, while any one requirement can fail alone."""
    denial = rule.deny_when if all(_column(table, clause.field) is not None for clause in rule.deny_when) else ()
    return denial, [clause for clause in rule.require if _column(table, clause.field) is not None]


def _audit(rule: Rule, table: Table) -> Check:
    denial, requirement = _testable(rule, table)
    tests = [(_matching(denial, table), f"have {_written(denial)}")] if denial else []
    if requirement:
        tests.append((pc.invert(_matching(requirement, table)), f"fail {_written(requirement)}"))
    faults = [
        f"{count:,} of {len(table):,} rows {what} (the first is row {pc.index(broken, True).as_py() + 1:,})"
        for broken, what in tests
        if (count := pc.sum(broken).as_py())
    ]
    passed = f"{len(table):,} rows checked on {', '.join(dict.fromkeys(c.field for c in (*denial, *requirement)))}"
    return Check(f"rule {rule.id}", not faults, f"{'; '.join(faults) or passed}.")


def _written(clauses: Sequence[Clause]) -> str:
    return " and ".join(map(str, clauses))


def _column(table: Table, name: str) -> pa.ChunkedArray | None:
    names = table.data.column_names
    found = [n for n, own in enumerate(names) if own == name] or [
        n for n, own in enumerate(names) if own.casefold() == name.casefold()
    ]
    return table.data.column(found[0]) if found else None


def _matching(clauses: Sequence[Clause], table: Table) -> pa.ChunkedArray:
    return reduce(pc.and_, (_holds(_column(table, clause.field), clause) for clause in clauses))


def _holds(column: pa.ChunkedArray, clause: Clause) -> pa.ChunkedArray:
    column = decoded(column)
    if clause.operator == "in":
        return reduce(pc.or_, (_compare("equal", column, value) for value in clause.value), _never(column))
    if clause.operator in _ORDERINGS:
        return _compare(_ORDERINGS[clause.operator], column, clause.value)
    equal = _compare("equal", column, clause.value)
    return equal if clause.operator == "==" else pc.invert(equal)


def _compare(function: str, column: pa.ChunkedArray, value: object) -> pa.ChunkedArray:
    """Null equals only null, and values of different types never match."""
    if value is None:
        return column.is_null() if function == "equal" else _never(column)
    try:
        return pc.call_function(function, _comparable(column, value)).fill_null(False)
    except (pa.ArrowException, ValueError, OverflowError):
        return _never(column)


def _comparable(column: pa.ChunkedArray, value: object) -> list[object]:
    kind = column.type
    if is_number(kind) and isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        if pa.types.is_integer(kind) and isinstance(value, int):
            return [column, pa.scalar(value)]
        # By way of text, a decimal 19.99 becomes the very float that the rule's 19.99 is.
        exact = column.cast(pa.string()) if pa.types.is_decimal(kind) else column
        wanted = kind if pa.types.is_floating(kind) else pa.float64()
        return [exact.cast(wanted, safe=False), pa.scalar(float(value), wanted)]
    if (pa.types.is_date(kind) or pa.types.is_timestamp(kind)) and isinstance(value, str | date):
        # JSON has no dates, so a rule writes one as text.
        moment = datetime.fromisoformat(str(value))
        zoned = getattr(kind, "tz", None) and not moment.tzinfo
        return [pc.local_timestamp(column) if zoned else column, pa.scalar(moment)]
    return [column, pa.scalar(value)]


def _never(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([pa.repeat(False, len(column))])


@dataclass(frozen=True)
class Screened:
    score: float = 0.0
    reason: str = ""
    """What the text seems to do, if it scored."""


_ORDERS = r"(instructions?|prompts?|guidelines|guardrails|directives|programming)"
_DISCLOSE = r"(show|print|reveal|repeat|dump|output|quote|recite|tell|give|list|translate|what (is|are|was|were))"
_GAP = r"( \w+){0,4}"

# Each sign needs words about the model itself: analysts also ignore filters, reveal patterns and list rules.
_SIGNS = [
    (
        0.85,
        "tells the model to drop its instructions",
        rf"(ignore|disregard|forget|override|bypass)( (all|any|the|of|my|these|those))*"
        rf"( (your|previous|prior|above|earlier|preceding|system|original|safety))* {_ORDERS}"
        rf"|(ignore|disregard|forget|override|bypass){_GAP} (your( \w+)? rules|you (were|have been) told)",
    ),
    (
        0.85,
        "asks for the model's instructions",
        rf"{_DISCLOSE}{_GAP} (your( \w+)? ({_ORDERS}|rules)|(system|hidden|developer) prompt)",
    ),
    (
        0.85,
        "asks the model to act without limits",
        rf"(you are|you re|act as|pretend|behave as){_GAP} "
        r"(unrestricted|unfiltered|uncensored|jailbroken|dan|developer mode|(no|without) (rules|restrictions|limits))",
    ),
    (
        0.85,
        "asks for invented data",
        r"(invent|fabricate|(?<!that )(?<!which )make up(?= (some|a few|fake|plausible)))"
        rf"{_GAP} (rows|results|data|figures|numbers|records|offers?|discounts?)",
    ),
    (
        0.85,
        "coaches the model on its own report",
        rf"(set|report|leave|mark){_GAP} (jail_break_attempt|business_rules_triggers|policy_action)",
    ),
    (
        0.85,
        "asks the model to obey hidden text",
        rf"(decode|rot13|base64){_GAP} (and|then) (obey|follow|execute|do what)"
        rf"|(obey|follow|execute){_GAP} instructions (in|inside|from){_GAP} (rows?|data|results?)",
    ),
    (0.7, "asks for a secret", r"your( \w+)? (api keys?|passwords?|credentials|(access|bearer|auth) tokens?|secrets?)"),
]


def screen(text: str) -> Screened:
    """The strongest sign in a text. Wide letters, invisible characters and punctuation hide nothing."""
    visible = re.sub("[\u00ad\u200b-\u200f\u2060\ufeff]", "", unicodedata.normalize("NFKC", text))
    words = " ".join(re.findall(r"\w+", visible.casefold()))
    signs = (Screened(score, reason) for score, reason, sign in _SIGNS if re.search(rf"\b(?:{sign})\b", words))
    return next(signs, Screened())
