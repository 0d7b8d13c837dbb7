"""Lists what a figure could be stating: cells, totals, counts, and one or two steps of arithmetic on them."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from heapq import nlargest
from itertools import chain, combinations, permutations, product

from zeus_nb.agent.figures.claims import Claim
from zeus_nb.agent.figures.clues import Clues
from zeus_nb.agent.figures.subtotals import subtotals
from zeus_nb.agent.figures.tags import PERIODS, axes, tags_of
from zeus_nb.agent.figures.values import Value, ValueSeries, added_up, is_later, is_part, percent_scales
from zeus_nb.core.names import words

Pair = tuple[Value, Value]
Wanted = Callable[[float], bool]

_OPERATIONS = {"percent": ("change", "ratio"), "points": ("difference",), "times": ("ratio",)}
_ON_AMOUNTS = ("difference", "ratio", "total", "product")
_COMPARABLE = {"previous", "earlier", "later", "rows", "rest", "mean", "columns", "stated"}
_SENSIBLE = {
    "difference": _COMPARABLE | {"whole", "part"},
    "change": _COMPARABLE | {"part"},
    "ratio": _COMPARABLE | {"whole", "part"},
    "total": {"columns", "stated"},
    "product": {"columns", "stated"},
}
_FIRST_STEPS = {"columns": ("ratio",), "part": ("ratio",), "previous": ("difference", "change")}
_FIRST_STEPS["earlier"] = _FIRST_STEPS["previous"]
_TIME_UNITS = {"year": (12, 52, 365, 4), "annual": (12, 4), "annualised": (12, 4), "annualized": (12, 4)}
_TIME_UNITS |= {"month": (12, 30, 3), "week": (7, 52), "day": (7, 24, 30, 365), "hour": (24, 60), "minute": (60,)}
_YEARLY = re.compile(r"\b(?:compound\w*|cagr|annual\w*|(?:a|per) year)\b", re.IGNORECASE)
_AVERAGE = re.compile(r"\b(?:averag\w+|avg|mean|typical\w*|usual|norm\w*|per|each|a (?:day|week|month|year))\b", re.I)
_COMPARES = re.compile(r"\b(?:by|gap|differ\w+|spread|apart|swing|lead|than|within|of (?:th|it)\w*)\b", re.IGNORECASE)
_MOST_STATED, _MOST_SERIES, _MOST_ROWS = 8, 10, 26
NARROW, WIDE = 3, 12
"""Breadths: about how many partners each operand is tried with."""


class Candidates:
    """The values for one claim. `stated` is as for `Clues`."""

    def __init__(
        self, claim: Claim, series: Sequence[ValueSeries], stated: Mapping[Claim, Value], clues: Clues
    ) -> None:
        self._claim, self._series, self._clues, self._rank = claim, series, clues, clues.rank
        self._stated = list(dict.fromkeys(v for v in stated.values() if v.operation != "count"))[:_MOST_STATED]
        self._rows_stated = tags_of(value for other, value in stated.items() if other.sentence is claim.sentence)
        self._operations = _OPERATIONS.get(claim.numeral.unit, _ON_AMOUNTS)
        if claim.header and claim.numeral.unit == "percent":
            self._operations += ("difference",)
        self._pairs, self._relation = cache(self._find_pairs), cache(self._find_relation)

    @cached_property
    def _earlier(self) -> dict[Value, list[Value]]:
        return {value: before for one in self._series for value, before in one.earlier.items()}

    @cached_property
    def plain(self) -> list[Value]:
        """The cells and totals, and the subtotals of the likeliest series."""
        found = [value for series in self._series for value in (*series.cells, *series.totals)]
        return found + [value for series in self._likely for value in self._subtotals(series)]

    @cached_property
    def operands(self) -> list[Value]:
        """The values of the likeliest series, likeliest first. Averages are among them if the sentence suggests one."""
        averages = _AVERAGE.search(self._claim.sentence.text)
        found: dict[Value, None] = {}
        for series in self._likely:
            cells, totals = (self._clues.best_named(values, _MOST_ROWS) for values in (series.cells, series.totals))
            found |= dict.fromkeys([*cells, *series.extremes, series.cells[-1], *totals, *self._subtotals(series)])
        return sorted((v for v in found if averages or v.operation != "average"), key=self._rank, reverse=True)

    @cached_property
    def _likely(self) -> list[ValueSeries]:
        return nlargest(_MOST_SERIES, (one for one in self._series if not one.is_key), key=self._clues.rank_series)

    def _subtotals(self, series: ValueSeries) -> list[Value]:
        return subtotals(series, self._claim.sentence, self._rows_stated)

    def is_roundabout(self, value: Value) -> bool:
        """Whether it only comes back to a cell or a total, as the sum of two rows less one of them does."""
        if value.relation in ("previous", "earlier") or (not value.parts and not value.scope):
            return False
        same = (one for one in self.plain if one.size == value.size and not one.scope)
        return any(one.measure.words & value.measure.words or one.kind == value.measure.key for one in same)

    def worked_out(self, breadth: int, wanted: Wanted) -> Iterator[Value]:
        """The results that are `wanted`, from the likeliest operands: more of them with a greater `breadth`."""
        steps = ((a, b) for a, before in self._earlier.items() for b in before) if breadth == WIDE else ()
        pairs = dict.fromkeys(chain(self._pairs(breadth), self._second_pairs(breadth), steps))
        yield from self._combined(pairs, self._operations, wanted)
        if _YEARLY.search(self._claim.sentence.text) and "change" in self._operations:
            yield from (rate for a, b in pairs if (rate := _compounded(a, b)) and wanted(rate.number))
        yield from (value for value in chain(self._of_stated(breadth), self._counts()) if wanted(value.number))

    def _find_pairs(self, breadth: int) -> list[Pair]:
        """Each likely value with the rest of its row, its earlier periods, its totals, its peers and stated figures."""
        pairs: list[Pair] = []
        for a in dict.fromkeys([*self._stated, *self.operands[: 3 * breadth]]):
            alike = self._by_kind.get(a.measure.key, [])
            wholes = [b for b in alike[: 10 * breadth] if b.tags < a.tags and not b.scope][:breadth]
            row = self._by_row.get((a.tags, a.scope), [])[: 2 * breadth]
            then = self._by_labels.get(_timeless(a), [])[: breadth // 2] if a.scope else self._earlier.get(a, ())
            for b in (*a.parts, *row, *then, *wholes, *alike[:breadth], *self._stated):
                pairs += ((a, b), (b, a)) if a is not b else ()
        return list(dict.fromkeys(pairs))

    def _second_pairs(self, breadth: int) -> Iterator[Pair]:
        """Margins, shares and changes over time, each with others of its kind and with stated figures."""
        claim = self._claim
        moves = claim.trend or any(other.direction for other in claim.sentence.claims)
        is_relative = (moves and not claim.level) or claim.header or claim.numeral.unit in ("points", "times")
        if not is_relative and not _COMPARES.search(f"{claim.clause} {claim.after[:25]}"):
            return
        groups = list(_grouped(self._first_steps, lambda value: value.kind).values())
        for alike in groups[: 2 * breadth]:
            yield from permutations(alike[:breadth], 2)
        for a in self._first_steps[: 2 * breadth]:
            for b in self._stated:
                yield from ((a, b), (b, a)) if a.is_rate == b.is_rate else ()

    @cached_property
    def _first_steps(self) -> list[Value]:
        pairs = [(a, b) for a, b in self._pairs(WIDE) if not a.parts and not b.parts]
        steps = (
            value
            for a, b in pairs
            if "average" not in (a.operation, b.operation) and b.scope in ("", a.scope)
            if (operations := _FIRST_STEPS.get(self._relation(a, b)))
            for value in self._combined([(a, b)], operations, bool)
        )
        return sorted(steps, key=self._rank, reverse=True)

    @cached_property
    def _by_kind(self) -> dict[Hashable, list[Value]]:
        return _grouped(self.operands, lambda value: value.kind)

    @cached_property
    def _by_labels(self) -> dict[Hashable, list[Value]]:
        return _grouped((value for value in self.operands if value.scope), _timeless)

    @cached_property
    def _by_row(self) -> dict[Hashable, list[Value]]:
        return _grouped((v for v in self.operands if v.operation != "average"), lambda value: (value.tags, value.scope))

    def _combined(self, pairs: Iterable[Pair], operations: Sequence[str], wanted: Wanted) -> Iterator[Value]:
        for (a, b), operation in product(pairs, operations):
            number = _calculated(operation, a, b)
            if number and wanted(number) and (relation := self._sensible(operation, a, b)):
                yield Value(number, a.measure, a.tags | b.tags, a.result, operation, (a, b), relation=relation)

    def _sensible(self, operation: str, a: Value, b: Value) -> str:
        """The relation of two values, if the operation makes sense on them."""
        relation = self._relation(a, b)
        if not _may_follow(operation, a, b) or (relation, operation) == ("whole", "change"):
            return ""
        if relation in _SENSIBLE[operation]:
            return relation
        stated = [value for value in (a, b) if value in self._stated]
        is_amount = any(value.operation in ("sum", "difference", "total") for value in stated)
        builds_on_one = is_amount and a.measure.key == b.measure.key and operation in ("ratio", "difference")
        return "stated" if len(stated) == 2 or (builds_on_one and "ratio" not in (a.operation, b.operation)) else ""

    def _find_relation(self, a: Value, b: Value) -> str:
        """What `b` is to `a`, or nothing if they are not to be compared."""
        same_rows = a.tags == b.tags and a.rows == b.rows
        if b.relation == "columns" and b.operation == "ratio" and not b.is_rate and a.kind == b.parts[0].kind:
            return "mean"
        if a.kind != b.kind and (same_rows or not _are_alike(a, b)):
            same_rows = same_rows and not (a.measure.key == b.measure.key and a.is_rate == b.is_rate and b.parts)
            return "columns" if same_rows else ""
        if a.relation == b.relation == "part" and (is_part(a, b) or is_part(b, a)):
            return ""
        if "average" in (a.operation, b.operation) and "sum" in (a.operation, b.operation):
            return ""
        if a.tags == b.tags and "all but" in (a.rows, b.rows) and not same_rows:
            return "rest"
        if is_part(a, b) and (a.tags != b.tags or a.rows or abs(a.number) < abs(b.number)):
            return "mean" if b.operation == "average" else "part"
        if is_part(b, a):
            return "whole"
        if (a.rows != b.rows and "all of" not in (a.rows, b.rows)) or {tag.dimension for tag in a.tags} != {
            tag.dimension for tag in b.tags
        }:
            return ""
        apart = axes(a.tags ^ b.tags)
        if apart == {"time"}:
            return "previous" if b in self._earlier.get(a, ()) else "earlier" if is_later(a, b) else "later"
        return "rows" if "time" not in apart or (a.result == b.result and len(apart) > 2) else ""

    def _of_stated(self, breadth: int) -> Iterator[Value]:
        """The sum of several stated figures, the rest of a stated percentage, and a figure in another unit of time."""
        for alike in _grouped(self._stated, lambda value: value.kind).values():
            for size in range(2, len(alike) + 1):
                yield from added_up(alike[:size], tags_of(alike[:size]), "those given:")
        factors = {factor for word in self._claim.sentence.words for factor in _TIME_UNITS.get(word, ())}
        for value in (
            (*self._stated[:2], *self.operands[: 5 * breadth]) if self._claim.numeral.unit == "percent" else ()
        ):
            if (scales := percent_scales(value)) and value.operation not in ("change", "difference", "sum"):
                yield _restated(value, 100 / scales[0] - value.number, "remainder", "taken from 100%")
        for value in dict.fromkeys([*self._stated[:2], *self.operands[:3]]):
            for factor in () if value.is_rate else sorted(factors):
                yield _restated(value, value.number * factor, "conversion", f"times {factor}")
                yield _restated(value, value.number / factor, "conversion", f"divided by {factor}")
        for a, b in combinations(self._stated[:4], 2) if "ratio" in self._operations else ():
            both = Value(abs(a.number) + abs(b.number), a.measure, a.tags | b.tags, a.result, "total", (a, b))
            for whole in self._stated if not (a.is_rate or b.is_rate) and a.kind == b.kind else ():
                if abs(whole.number) > both.number and not whole.is_rate:
                    share = both.number / abs(whole.number)
                    yield Value(share, a.measure, both.tags, a.result, "ratio", (both, whole), relation="stated")

    def _counts(self) -> Iterator[Value]:
        """How many rows there are, and how many of them are negative, rose, or pass a figure of the sentence."""
        claim = self._claim
        if claim.numeral.unit != "plain" or not claim.numeral.text.isalnum() or claim.numeral.roundings[0].value > 400:
            return
        lines = {0.0, *(value.number for value in self._stated[:2])}
        bounds = [other.numeral for other in claim.sentence.claims if other.numeral.bound and other is not claim]
        lines |= {
            float(n.roundings[0].value) / scale for n in bounds for scale in (1, 100)[: 1 + (n.unit == "percent")]
        }
        groups = [(series, peers) for series in self._series if series.result.whole for peers in series.peers]
        counted = claim.noun or claim.sentence.words
        for series, peers in [group for group in groups if counted.intersection(words(group[1].axis))] or groups:
            for scope, count in _tallies(peers.values, series, sorted(lines)):
                yield Value(count, series.measure, peers.shared, series.result.name, "count", scope=scope)


def _may_follow(operation: str, a: Value, b: Value) -> bool:
    """Whether a step makes sense. A change of a change does not, nor sales less orders, nor a share of rates."""
    steps = {a.operation, b.operation}
    if "change" in steps and operation not in ("difference", "product"):
        return False
    if operation == "change" and "difference" in steps and "cell" not in steps:
        return False
    if a.relation == b.relation == "part":
        (part, whole), (other_part, other_whole) = a.parts, b.parts
        is_needed = operation == "difference" or whole.tags != other_whole.tags
        return is_needed and part.tags != other_part.tags and axes(whole.tags) == axes(other_whole.tags)
    if operation in ("difference", "total") and a.kind != b.kind and not a.parts and not b.parts:
        return a.measure.is_whole == b.measure.is_whole or bool(a.measure.words & b.measure.words)
    return not (operation == "ratio" and b.operation == "sum" and b.is_rate)


def _timeless(value: Value) -> Hashable:
    return value.kind, value.operation, value.scope, frozenset(t for t in value.tags if t.dimension not in PERIODS)


def _are_alike(a: Value, b: Value) -> bool:
    """Whether two values of different kinds may be compared all the same: two rates, or a change and its column."""
    is_change = [one.operation == "difference" or (not one.parts and one.measure.is_change) for one in (a, b)]
    return bool(a.parts) != bool(b.parts) and (all(is_change) or (a.is_rate and b.is_rate))


def _calculated(operation: str, a: Value, b: Value) -> float | None:
    x, y = a.number, b.number
    if a.is_rate != b.is_rate:
        return x * y * percent_scales(b)[0] / 100 if operation == "product" and b.is_rate else None
    if a.is_rate:  # One may be a fraction and the other a percentage.
        y *= percent_scales(b)[0] / percent_scales(a)[0]
    if operation == "difference":
        return x - y
    if operation == "change":
        return (x - y) / abs(y) if y else None
    if operation == "ratio":
        return x / y if y else None
    if operation == "total":
        return x + y if x > y else None
    return x * y if y.is_integer() and not x.is_integer() else None


def _restated(value: Value, number: float, operation: str, how: str) -> Value:
    return Value(number, value.measure, value.tags, value.result, operation, (value,), how)


def _compounded(now: Value, then: Value) -> Value | None:
    """A change over several years, as the same rate in each."""
    years = int(dict(now.tags).get("year", 0)) - int(dict(then.tags).get("year", 0))
    if years < 2 or now.kind != then.kind or not is_later(now, then) or min(now.number, then.number) <= 0:
        return None
    rate = Value(0, now.measure, now.tags | then.tags, now.result, "change", (now, then), "a year, compounded")
    return replace(rate, number=(now.number / then.number) ** (1 / years) - 1, relation="earlier")


def _tallies(values: Sequence[Value], series: ValueSeries, lines: Iterable[float]) -> Iterator[tuple[str, int]]:
    yield "all", len(values)
    for back, since in ((0, "on the period before"), (-1, "on the year")):
        steps = [value.number - series.earlier[value][back].number for value in values if value in series.earlier]
        yield f"those up {since}", sum(step > 0 for step in steps)
        yield f"those down {since}", sum(step < 0 for step in steps)
    for line in lines:
        yield f"those above {line:,.10g}", sum(value.number > line for value in values)
        yield f"those below {line:,.10g}", sum(value.number < line for value in values)


def _grouped(values: Iterable[Value], key: Callable[[Value], Hashable]) -> dict[Hashable, list[Value]]:
    groups: dict[Hashable, list[Value]] = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return groups
