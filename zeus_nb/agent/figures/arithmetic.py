"""Works out the sums, averages, differences, changes, ratios and counts that a sentence could be stating."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from heapq import nsmallest
from itertools import chain, permutations, zip_longest
from typing import NamedTuple

from zeus_nb.agent.figures.claims import Claim
from zeus_nb.agent.figures.tags import PERIODS, Tag, Tags, axes, moment, tags_of
from zeus_nb.agent.figures.values import (
    BY_SIGN,
    Series,
    Value,
    added_up,
    is_later,
    is_part,
    is_rate,
    kind_of,
    percent_scales,
    scope_of,
)
from zeus_nb.core.names import words

_MOST_OPERANDS = 16
"""Of one measure. The work grows with the square of this."""
_FEW_ROWS = 8
_RANGE = re.compile(r"\b(?:to|through|between|since|cumulative\w*|running|ytd|so far|by the end)\b|\w[-–]\w", re.I)
_EXTREME = re.compile(r"\b(?:\w{3,}est|top|bottom|best|worst|lead\w*|peak|most|least|range|spread|last)\b", re.I)
_LATEST = re.compile(r"\b(?:last|latest|this|final|current|now|ended|ending)\b", re.IGNORECASE)
_AVERAGE = re.compile(r"\b(?:averag\w+|mean|typical\w*|per|each|apiece|a (?:day|week|month|quarter|year))\b", re.I)
_LEAVES_OUT = re.compile(r"\b(?:others?|rest|remain\w+|else\w*|outside|without|excluding|except|every|non)\b", re.I)
_GATHERS = re.compile(
    r"\b(?:together|combined|both|these|those|they|them|their|pair|two|three|four|five|others?|rest|add\w*|plus|^with)\b",
    re.I,
)
_YEARLY = re.compile(r"\b(?:compound\w*|cagr|annual\w*|(?:a|per) year)\b", re.IGNORECASE)
_YEAR_BEFORE = re.compile(r"\b(?:year (?:earlier|before|ago)|(?:last|prior|previous) year)\b", re.IGNORECASE)
_OPERATIONS = {
    "percent": ("change", "ratio"),
    "points": ("difference",),
    "times": ("ratio",),
    "plain": ("difference", "ratio", "total", "product"),
    "money": ("difference", "ratio", "total", "product"),
}


class Search(NamedTuple):
    """Which sizes of result are wanted, and from how many values of each measure."""

    low: float = 0
    high: float = float("inf")
    breadth: int = _MOST_OPERANDS

    def wants(self, number: float) -> bool:
        """Whether a number is in range, as it is or as a percentage."""
        return self.low <= abs(number) <= self.high or self.low <= abs(number) * 100 <= self.high


class Arithmetic:
    """What can be worked out for one claim, from the rows that its sentence and paragraph name.

    `stated` are the values of the other figures: with 0 if in the same sentence, 1 in the same paragraph, or else 2.
    """

    def __init__(self, series: Sequence[Series], claim: Claim, stated: dict[Value, int]) -> None:
        self._series, self._claim, self._sentence, self.stated = series, claim, claim.sentence, stated
        self._near = claim.sentence.tags | tags_of(value for value, far in stated.items() if far == 0)
        self._around = claim.sentence.around | tags_of(value for value, far in stated.items() if far == 1)
        self._just_named = (
            claim.sentence.previous.tags if claim.sentence.previous else frozenset()
        ) | claim.sentence.asked
        self._operations = _OPERATIONS[claim.numeral.unit] + (("difference",) if claim.header else ())
        self._labels = frozenset(tag for tag in claim.sentence.tags if tag.dimension not in PERIODS)
        self._results_in_use = {value.result for value, far in stated.items() if far < 2}
        self._distances: dict[Tags, float] = {}
        self._ignored: dict[Tags, float] = {}

    def row_cost(self, value: Value) -> float:
        """How much the text leaves unsaid about which rows are meant, if it means those of a value."""
        if value.tags not in self._ignored:
            ignored = {axis: firm for axis, tags, firm in self._subjects if not tags & value.tags}
            self._ignored[value.tags] = sum(2 if firm else 0.75 for firm in ignored.values())
        excused = self._claim.points_elsewhere or bool(value.scope)
        return self._ignored[value.tags] * (0.4 if excused else 1) + min(self.distance(value), 4) * 0.75

    def result_cost(self, value: Value) -> float:
        """A paragraph tends to keep to the results that its other figures come from."""
        if value.parts:
            return sum(map(self.result_cost, value.parts)) / 2 + 0.25 * (value.parts[0].result != value.parts[1].result)
        in_use = not self._results_in_use or value.result in self._results_in_use or value in self.stated
        return 0 if in_use or value.tags & self._labels else 1

    def distance(self, value: Value) -> float:
        """How far the text is from naming a value's rows.

        Each dimension adds 0 if it is named in the sentence, 1 if in its paragraph or by a hint, and otherwise 2.
        """
        if value.parts:
            return self._distance_of_pair(*value.parts)
        if value.tags not in self._distances:
            self._distances[value.tags] = self._distance_of_rows(value)
        return self._distances[value.tags]

    def _distance_of_pair(self, a: Value, b: Value) -> float:
        if any(b in series.earlier.get(a, ()) for series in self._series if series.result.name == a.result):
            return self.distance(a) + min(self.distance(b), 0.5)
        near, far = sorted((self.distance(a), self.distance(b)))
        return far if a.tags >= b.tags else far + near / 2

    def _distance_of_rows(self, value: Value) -> float:
        dimensions: dict[str, float] = {}
        for tag in value.tags - self._near:
            hinted = not self._sentence.words.isdisjoint(words(tag.dimension))
            places = ((self._everywhere, 0), (self._just_named, 0.5), (self._around, 1), (self._implied, 1))
            distance = next((far for tags, far in places if tag in tags), 1.5 if hinted else 2)
            dimensions[tag.dimension] = max(distance, dimensions.get(tag.dimension, 0))
        return (3 * max(dimensions.values(), default=0) + sum(dimensions.values())) / 4

    @cached_property
    def _subjects(self) -> list[tuple[str, Tags, bool]]:
        """What the claim is said of, by axis, where that is in some result."""
        known = tags_of(self._series)
        subjects = (subject for subject in self._claim.subjects.values() if subject.tags & known)
        return [(axis, subject.tags, subject.firm) for subject in subjects for axis in axes(subject.tags)]

    @cached_property
    def _everywhere(self) -> Tags:
        """The tags that have no alternative in any result, such as the one year of twelve months."""
        tags = tags_of(self._series)
        dimensions = Counter(tag.dimension for tag in tags)
        return frozenset(tag for tag in tags if dimensions[tag.dimension] == 1)

    @cached_property
    def _implied(self) -> Tags:
        """The rows that words such as "the leader" or "last year" may stand for."""
        text = self._sentence.text
        found: list[Value] = []
        for series in self._series:
            found += series.extremes if _EXTREME.search(text) else ()
            found += (
                [max(series.cells, key=lambda cell: moment(cell.tags))]
                if _LATEST.search(text) and series.earlier
                else ()
            )
        years = (int(tag.value) for tag in self._near if tag.dimension == "year" and _YEAR_BEFORE.search(text))
        return tags_of(found) | {Tag("year", year - 1) for year in years}

    def totals(self) -> list[Value]:
        """The sums and averages of groups of rows, and the median of all of them."""
        found = [value for series in self._series for value in (*series.totals, *self._subtotals[series])]
        for series in self._series if "median" in self._sentence.words else ():
            middle = statistics.median(cell.number for cell in series.cells)
            found += [Value(middle, series.measure, series.common, series.result.name, "median")] * series.result.whole
        return found

    def one_step(self, search: Search) -> Iterator[Value]:
        """The results of one operation on two values."""
        operands = self._operands(search.breadth)
        yield from _across_rows(operands, self._operations, self._may_compare, search)
        yield from _across_columns(operands, self._operations, search)
        yield from self._with_stated(operands, search)
        if _YEARLY.search(self._sentence.text):
            changes = _across_rows(operands, ("change",), is_later, Search(breadth=search.breadth))
            yield from filter(None, map(_compounded, changes))

    def two_steps(self, search: Search) -> Iterator[Value]:
        """Margins, shares and changes over time, compared between rows."""
        operands = [value for value in self._operands(search.breadth * 2 // 3) if value.operation != "average"]
        operands = [value for value in operands if value.scope in ("", "all but", "all of")]
        anything = Search(breadth=search.breadth)
        first = [
            *_across_columns(operands, ("ratio",), anything),
            *_across_rows(operands, ("ratio",), is_part, anything),
        ]
        first += _across_rows(operands, ("difference", "change"), is_later, anything)
        compared = _across_rows(sorted(first, key=self.row_cost), self._operations, self._may_compare, search)
        is_multiple = self._claim.numeral.unit == "times"
        return (v for v in compared if v.operation != "ratio" or is_multiple or v.parts[0].operation == "difference")

    def _may_compare(self, a: Value, b: Value) -> bool:
        """Whether they differ along one axis, or one is a part of the other, or they are a set and the rest."""
        if is_part(a, b) or is_part(b, a):
            return True
        if a.scope and a.scope == b.scope:
            return is_later(a, b)
        if scope_of(a) or scope_of(b):
            return a.tags == b.tags and "all but" in (scope_of(a), scope_of(b))
        return len(apart := axes(a.tags ^ b.tags)) <= 1 or ("time" not in apart and a.result == b.result)

    def _with_stated(self, operands: Sequence[Value], search: Search) -> Iterator[Value]:
        """One operation on a figure of the text, and another figure, a total or a named cell."""
        near = sorted(self.stated, key=self.stated.__getitem__)[: search.breadth]
        pairs = list(permutations(near, 2))
        for a in (value for value in near if self.stated[value] < 2):
            for b in operands[: 2 * search.breadth]:
                pairs += (
                    [(a, b), (b, a)] if a.parts or (a.measure.key == b.measure.key and a.result != b.result) else []
                )
        yield from (value for a, b in pairs for value in _combined(a, b, self._operations, search))
        for alike in _grouped((value for value in near if not self.stated[value]), kind_of):
            yield from added_up(alike, tags_of(alike), "those given:") if len(alike) > 2 else ()

    def counts(self) -> Iterator[Value]:
        """How many rows there are, and how many of them are negative, rose, or pass a figure of the sentence."""
        lines = [0.0, *(value.number for value, far in self.stated.items() if far == 0)]
        lines += [float(claim.numeral.roundings[0].value) for claim in self._sentence.claims if claim.numeral.bound]
        groups = [(series, peers) for series in self._series if series.result.whole for peers in series.peers]
        counted = self._claim.noun - {"rose", "fell"} or self._sentence.words
        for series, peers in [group for group in groups if counted.intersection(words(group[1].axis))] or groups:
            for scope, count in _tallies(peers.values, series, lines):
                yield Value(count, series.measure, peers.shared, series.result.name, "count", scope=scope)

    def _operands(self, most: int) -> list[Value]:
        """Up to so many values of each measure, likeliest first."""
        chosen = [pair for ranked in self._ranked for pair in list(ranked.items())[:most]]
        unique: dict[Hashable, Value] = {}  # Several results may hold the same total.
        for value, _ in sorted(chosen, key=lambda pair: pair[1]):
            place = (value.result, value.tags) if value.tags else ()
            unique.setdefault((value.measure.key, place, value.scope, f"{value.number:.5g}"), value)
        return list(unique.values())

    @cached_property
    def _ranked(self) -> list[dict[Value, float]]:
        """Each measure's values, likeliest first, each followed by its earlier periods and its totals."""
        averages, found = bool(_AVERAGE.search(self._sentence.text)), []
        for series in self._series:
            totals = [
                total for total in (*series.totals, *self._subtotals[series]) if averages or total.operation == "sum"
            ]
            ranked: dict[Value, float] = {}
            # Cells and totals take turns, or the many totals of a time series would crowd out its cells.
            nearest = [nsmallest(_MOST_OPERANDS, values, key=self.row_cost) for values in (series.cells, totals)]
            for place, value in enumerate(filter(None, chain.from_iterable(zip_longest(*nearest)))):
                wholes = [total for total in totals if total.tags <= value.tags and total.scope in ("", *BY_SIGN)]
                for one in (value, *series.earlier.get(value, ()), *(wholes if place < 3 else ())):
                    ranked.setdefault(one, self.row_cost(value) + self.result_cost(value))
            found.append(ranked)
        return found

    @cached_property
    def _subtotals(self) -> dict[Series, list[Value]]:
        found: dict[Series, list[Value]] = defaultdict(list)
        for series in self._series:
            for axis, shared, values in series.peers:
                unnamed = shared - series.common - self._around - self._near
                if len(values) < 3 or (unnamed and (axes(unnamed) != {"time"} or len(series.cells) > 3 * _FEW_ROWS)):
                    continue
                seen = set()
                for scope, some, named in self._selections(values, shared, axis == "time"):
                    is_known = series.result.whole or not scope
                    if 1 < len(some) < len(values) and frozenset(some) not in seen and is_known:
                        seen.add(frozenset(some))
                        found[series] += added_up(some, shared | named, scope or "all of")
        return found

    def _selections(self, values: list[Value], shared: Tags, timed: bool) -> Iterator[tuple[str, list[Value], Tags]]:
        """The sets of rows that the sentence may mean, each with its description and the tags that name it."""
        sentence = self._sentence
        previous = sentence.previous.tags if sentence.previous else frozenset()
        wider = (
            (self._near, previous, previous | sentence.tags, frozenset(self._around))
            if _GATHERS.search(sentence.text)
            else ()
        )
        for tags in (*sentence.listed_tags, sentence.tags, *wider):
            if not (named := [value for value in values if _is_among(value.tags - shared, tags)]):
                continue
            if wider or tags in sentence.listed_tags:
                yield "", named, tags_of(named)
            if _LEAVES_OUT.search(sentence.text):
                yield "all but", [value for value in values if value not in named], tags_of(named)
            if timed and tags <= self._near and _RANGE.search(sentence.text):
                first, last = values.index(named[0]), values.index(named[-1])
                yield "the span of", values[first : last + 1], tags_of(named)
                yield "the span over New Year of", values[: first + 1] + values[last:], tags_of(named)
                yield from (("all up to", values[: values.index(end) + 1], end.tags) for end in named)
        for scope, sign in BY_SIGN.items():
            yield scope, [value for value in values if value.number * sign > 0], frozenset()
        ranked = values if timed else sorted(values, key=lambda value: -value.number)
        for size in (
            self._sizes if not timed or re.search(r"\b(?:first|last|final|past|latest)\b", sentence.text) else ()
        ):
            yield f"the {'first' if timed else 'top'} {size}", ranked[:size], frozenset()
            yield f"the {'last' if timed else 'bottom'} {size}", ranked[-size:], frozenset()

    @cached_property
    def _sizes(self) -> list[int]:
        """The small counts that the sentence and the one before it give, as in "the top three"."""
        claims = [*self._sentence.claims, *(self._sentence.previous.claims if self._sentence.previous else ())]
        counts = (claim.numeral for claim in claims if claim.numeral.unit == "plain" and claim is not self._claim)
        return sorted({int(count.roundings[0].value) for count in counts if count.roundings[0].value in range(2, 51)})


def _compounded(change: Value) -> Value | None:
    """A change over several years, as the same rate in each."""
    now, then = (int(dict(part.tags).get("year", 0)) for part in change.parts)
    if now - then < 2 or min(part.number for part in change.parts) <= 0:
        return None
    return replace(change, number=(1 + change.number) ** (1 / (now - then)) - 1, scope="a year, compounded")


def _tallies(values: Sequence[Value], series: Series, lines: Iterable[float]) -> Iterator[tuple[str, int]]:
    yield "all", len(values)
    for back, since in ((0, "on the period before"), (-1, "on the year")):
        steps = [value.number - series.earlier[value][back].number for value in values if value in series.earlier]
        yield f"those up {since}", sum(step > 0 for step in steps)
        yield f"those down {since}", sum(step < 0 for step in steps)
    for line in lines:
        yield f"those above {line:,.10g}", sum(value.number > line for value in values)
        yield f"those below {line:,.10g}", sum(value.number < line for value in values)


def _is_among(own: Tags, named: Tags) -> bool:
    """Whether a row is named. A month needs no year, unless the text gives one."""
    dated = len(own) > 1 and not any(tag.dimension == "year" for tag in named)
    return bool(own) and all(tag in named or (dated and tag.dimension == "year") for tag in own)


def _across_rows(
    values: Iterable[Value], operations: Sequence[str], may: Callable[[Value, Value], bool], search: Search
) -> Iterator[Value]:
    """Compare values of one measure, where they `may` be compared."""
    operations = [name for name in operations if name not in ("total", "product")]
    for alike in _grouped(values, kind_of):
        for a, b in permutations(alike[: search.breadth * 3 // 2], 2):
            if not search.low and not may(a, b):
                continue
            yield from (value for value in _combined(a, b, operations, search) if not search.low or may(a, b))


def _across_columns(values: Iterable[Value], operations: Sequence[str], search: Search) -> Iterator[Value]:
    """Compare the measures of the same rows."""
    for row in _grouped((v for v in values if v.operation != "average"), lambda value: (value.tags, value.scope)):
        for a, b in permutations(row[:_MOST_OPERANDS], 2):
            if a.measure.key != b.measure.key and (a.result == b.result or len(row) < _FEW_ROWS):
                yield from _combined(a, b, operations, search)


def _grouped(values: Iterable[Value], key: Callable[[Value], Hashable]) -> Iterable[list[Value]]:
    groups: dict[Hashable, list[Value]] = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return groups.values()


def _combined(a: Value, b: Value, operations: Iterable[str], search: Search) -> Iterator[Value]:
    x, y = a.number, b.number
    a_rate, b_rate = is_rate(a), is_rate(b)
    if a_rate and b_rate:  # One may be a fraction and the other a percentage.
        y *= percent_scales(b)[0] / percent_scales(a)[0]
    for operation in operations:
        if operation == "ratio" and y and a_rate == b_rate and (y > 0 or x < 0):
            number = x / y
        elif operation == "product" and b_rate and not a_rate:
            number = x * y * percent_scales(b)[0] / 100
        elif a_rate != b_rate and kind_of(a) != kind_of(b):
            continue
        elif operation == "difference":
            number = x - y
        elif operation == "change" and y:
            number = (x - y) / abs(y)
        elif operation == "total" and x > y:
            number = x + y
        else:
            continue
        if search.wants(number):
            yield Value(number, a.measure, a.tags | b.tags, a.result, operation, (a, b))
