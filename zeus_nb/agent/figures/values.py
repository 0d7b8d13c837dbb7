"""The numbers of a result and those worked out from them: what each measures, and how two are related."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import combinations, pairwise, product
from typing import TYPE_CHECKING, NamedTuple

from zeus_nb.agent.figures.tags import PERIODS, RowTag, Tags, axes, describe_tags, moment, tags_of
from zeus_nb.core.names import words

if TYPE_CHECKING:
    from zeus_nb.agent.figures.results import ResultValues

BY_SIGN = {"those below zero": -1, "those above zero": 1}
"""The scopes of the sums of all losses and of all gains."""
_MOST_DIMENSIONS = 3


def _stems(text: str) -> frozenset[str]:
    return frozenset(words(text))


FILLERS = _stems("total sum n num number count of the in by per to vs from for usd eur gbp value amount all y fy k m")
_PERCENT = _stems("pct percent percentage perc pc pp")
_RATE = _stems("rate share margin ratio growth yoy mom qoq discount fraction proportion retention churn conversion")
_CHANGE = _stems("change chg delta growth yoy mom qoq swing vs increase diff difference")
_DECREASE = _stems("drop decline decrease loss lost fall reduction shortfall")
_MEAN = _stems("avg average mean median")
_UNLIKE = _stems("sales profit orders lines n count quantity customers employees events year id total")
_COSTS = _stems("cost cogs expense spend")
_SYNONYMS = {"revenue": "sale", "rev": "sale", "qty": "quantity", "unit": "quantity", "profitable": "profit"}


@dataclass(frozen=True, eq=False)
class ColumnQuantity:
    """What a column of numbers holds."""

    name: str
    key: frozenset[str]
    """The words of its name, less any period: the same for `profit_2019` and `profit_2020`."""
    words: frozenset[str]
    """Those by which a text may name it."""
    percent_scales: tuple[int, ...] = ()
    """What turns a value into a percentage: 100 for a fraction, 1 for a percentage, both if it may be either."""
    is_whole: bool = False
    is_implied: bool = False
    """Whether it is no column, but follows from some."""

    @classmethod
    def read(cls, name: str, key: frozenset[str], sql: str, numbers: Sequence[float]) -> "ColumnQuantity":
        """From a column's name, those of its words that are no period, its SQL and its values."""
        naming = key - FILLERS - _PERCENT - _CHANGE
        scales, is_whole = _percent_scales(name, sql, numbers), all(number.is_integer() for number in numbers)
        return cls(name, key - {"total", "sum"}, naming - _MEAN or naming, scales, is_whole)

    @cached_property
    def is_change(self) -> bool:
        return bool(self.key & _CHANGE)

    @cached_property
    def is_decrease(self) -> bool:
        """Whether a positive value means a fall or a loss."""
        return bool(self.key & _DECREASE)

    @cached_property
    def is_rate(self) -> bool:
        return bool(self.percent_scales and self.key & (_PERCENT | _RATE))

    @cached_property
    def statistic(self) -> str:
        return "median" if "median" in self.key else "average" if self.key & _MEAN else ""

    @cached_property
    def adds_up(self) -> bool:
        return not self.key & _MEAN


@dataclass(slots=True, eq=False)
class Value:
    """A cell, or a number worked out from cells."""

    number: float
    measure: ColumnQuantity
    tags: Tags
    result: str
    operation: str = "cell"
    parts: tuple["Value", ...] = ()
    """The operands, if there are two. A sum or an average of rows has none."""
    scope: str = ""
    """Which rows were added up, if not all that have its tags: "the top 3", or "all of" or "all but" its tags."""
    exact: Decimal | None = None
    """The cell, if it has more digits than a float."""
    relation: str = ""
    """What the second operand is to the first, such as the "previous" period."""
    is_limited: bool = False
    """Whether it adds up rows that a LIMIT cut short."""
    kind: Hashable = field(init=False)
    """What values must share to be compared: their measure, or how they were worked out."""
    is_rate: bool = field(init=False)
    size: str = field(init=False)
    """Its first digits, by which the same number is known when it is reached in another way."""

    def __post_init__(self) -> None:
        self.kind, self.is_rate, self.size = self.measure.key, self.measure.is_rate, f"{abs(self.number):.5g}"
        if self.parts:
            first, last = self.parts[0], self.parts[-1]
            self.kind = self.operation, first.kind, last.kind
            is_share = self.operation == "ratio" and abs(self.number) <= 1
            self.is_rate = is_share or self.operation == "change" or (first.is_rate and self.operation != "ratio")

    @property
    def rows(self) -> str:
        """The scope of the rows that it was worked out from."""
        return self.parts[0].rows if self.parts else self.scope

    @property
    def form(self) -> str:
        if self.operation == "cell" and self.measure.is_change:
            return "delta"
        return f"{self.operation} {self.relation}".strip()


def measure_words(text: str) -> frozenset[str]:
    """The words of a text as measures have them: in the singular, with "revenue" as "sale"."""
    return frozenset(_SYNONYMS.get(word, word) for word in words(text))


def _percent_scales(name: str, sql: str, numbers: Sequence[float]) -> tuple[int, ...]:
    named, largest = set(words(name)), max(map(abs, numbers))
    if re.search(r"\b100(\.0*)?\s*\*|\*\s*100\b(?!\.0*[1-9])", sql):
        return (1,)
    if named & _PERCENT or "%" in name:
        return (100,) if "/" in sql and "100" not in sql and largest <= 1 else (1,)
    whole = all(number.is_integer() for number in numbers)
    if largest <= 1:
        return (100,)
    if named & _RATE and (largest <= 200 or "/" in sql):
        return (100,) if "/" in sql and "100" not in sql else (1, 100) if largest < 10 else (1,)
    return () if whole or largest > 100 or sql or named & {"sale", "profit", "price", "cost", "revenue"} else (1,)


class Peers(NamedTuple):
    """Values of one measure that differ along one axis only, in order of time."""

    axis: str
    shared: Tags
    values: list[Value]


class ValueSeries:
    """The values of one measure in one result, with their totals for each group of rows."""

    def __init__(self, result: "ResultValues", cells: list[Value]) -> None:
        self.result, self.cells = result, cells
        self.subtotals: dict[Hashable, list[Value]] = {}
        """Those that have been worked out for each sentence."""
        self.common: Tags = frozenset.intersection(*(cell.tags for cell in cells))
        self.tags, self.measure = tags_of(cells), cells[0].measure
        self.is_key = any(tag.dimension == f"[{self.measure.name.casefold()}]" for tag in cells[0].tags)
        """Whether its numbers label the rows, as the levels 1 to 5 do."""

    @cached_property
    def totals(self) -> list[Value]:
        if not self.result.whole:
            return [total for total in self.result.totals_of_all_rows if total.measure is self.cells[0].measure]
        groups: dict[Tags, list[Value]] = defaultdict(list)
        for cell in self.cells:
            for tags in _groups_of(cell.tags - self.common):
                groups[tags | self.common].append(cell)
        totals = (total for tags, cells in groups.items() if len(cells) > 1 for total in added_up(cells, tags))
        return [replace(total, is_limited=self.result.limited) for total in totals]

    @cached_property
    def all_tags(self) -> Tags:
        """With the quarters and halves of its totals."""
        return self.tags | tags_of(self.totals)

    @cached_property
    def extremes(self) -> list[Value]:
        return [pick(self.cells, key=lambda cell: cell.number) for pick in (min, max)]

    @cached_property
    def peers(self) -> list[Peers]:
        found: dict[tuple[str, Tags, frozenset[str]], list[Value]] = defaultdict(list)
        for value in [*self.cells, *(total for total in self.totals if total.operation == "sum")]:
            own = value.tags - self.common
            grain = frozenset(tag.dimension for tag in own)
            if len(labels := axes(own) - {"time"}) > 1 and value.operation == "cell":  # Also all the rows of a period.
                found[min(labels) + max(labels), value.tags - {t for t in own if t.dimension in labels}, grain].append(
                    value
                )
            for axis in axes(own) or ([""] if value.operation == "cell" else []):
                along = {tag for tag in own if axes([tag]) == {axis}}
                found[axis, value.tags - along, grain].append(value)
                if len(along) > 1 and "year" in grain:  # Also the months of each year.
                    found[axis, value.tags - {tag for tag in along if tag.dimension != "year"}, grain].append(value)
        return [
            Peers(axis, shared, sorted(alike, key=lambda v: moment(v.tags)))
            for (axis, shared, _), alike in found.items()
        ]

    @cached_property
    def earlier(self) -> dict[Value, list[Value]]:
        """For each value, the same thing in the period before and, if it is there, a year before."""
        found: dict[Value, list[Value]] = {}
        for peers in (peers for peers in self.peers if peers.axis == "time"):
            by_tags = {value.tags: value for value in peers.values}
            for before, value in pairwise(peers.values):
                then = frozenset(RowTag("year", int(t.value) - 1) if t.dimension == "year" else t for t in value.tags)
                last_year = by_tags.get(then, before)
                found.setdefault(value, [before] if last_year in (before, value) else [before, last_year])
        return found


def read_series(results: Iterable["ResultValues"]) -> list[ValueSeries]:
    found: dict[tuple[ResultValues, frozenset[str]], list[Value]] = defaultdict(list)
    for result in results:
        for cell in result.cells:
            found[result, cell.measure.key].append(cell)
    columns = [ValueSeries(result, cells) for (result, _), cells in found.items()]
    by_result = {result: [one for one in columns if one.result is result] for result, _ in found if result.whole}
    return columns + [series for own in by_result.values() for series in _implied_columns(own)]


def _implied_columns(columns: Sequence[ValueSeries]) -> Iterator[ValueSeries]:
    """What a table implies: a count times an average, sales less costs, and the total of a pivot's row."""
    measured = [one for one in columns if not one.is_key]
    amounts = [one for one in measured if one.measure.adds_up and not (one.measure.is_rate or one.measure.is_change)]
    for count in [one for one in amounts if one.measure.is_whole][:1]:
        for mean in (one for one in measured if one.measure.key & _MEAN - {"median"}):
            yield from _column_of((count, mean), " × ", math.prod, mean.measure.words)
    for sales, cost in product(amounts, amounts):
        if "sale" in sales.measure.words and cost.measure.words & _COSTS:
            yield from _column_of((sales, cost), " - ", lambda row: row[0] - row[1], frozenset({"profit"}))
    yield from _row_totals(measured)


def _row_totals(measured: Sequence[ValueSeries]) -> Iterator[ValueSeries]:
    runs: list[list[ValueSeries]] = []
    for one in (one for one in measured if one.measure.adds_up and not one.measure.is_change):
        if runs and _are_parts(runs[-1][-1], one):
            runs[-1].append(one)
        else:
            runs.append([one])
    for run in (run for run in runs if len(run) > 1):
        for parts in (run, run[:2]) if len(run) > 2 else (run,):
            yield from _column_of(parts, " + ", sum, frozenset())


def _are_parts(a: ValueSeries, b: ValueSeries) -> bool:
    """Whether two neighbouring columns may be parts of one whole, such as wins and losses."""
    first, second = (sum(abs(cell.number) for cell in one.cells) for one in (a, b))
    shared = a.measure.key & b.measure.key
    is_alike = a.measure.is_whole == b.measure.is_whole and a.measure.is_rate == b.measure.is_rate
    is_near = bool(shared) or first / 8 < second < first * 8
    return is_alike and is_near and not (a.measure.key | b.measure.key) - shared & _UNLIKE


def _column_of(
    columns: Sequence[ValueSeries], sign: str, work_out: Callable[[list[float]], float], naming: frozenset[str]
) -> Iterator[ValueSeries]:
    name, result = sign.join(one.measure.name for one in columns), columns[0].result
    if all([cell.tags for cell in one.cells] == [cell.tags for cell in columns[0].cells] for one in columns):
        like = columns[0].measure
        measure = ColumnQuantity(
            f"({name})", frozenset([name]), naming, like.percent_scales, like.is_whole, is_implied=True
        )
        rows = zip(*(one.cells for one in columns), strict=True)
        cells = [Value(work_out([cell.number for cell in row]), measure, row[0].tags, result.name) for row in rows]
        yield ValueSeries(result, cells)


def _groups_of(tags: Tags) -> set[Tags]:
    """The groups that a row belongs to: by any of its labels, and by its year, half, quarter or month."""
    labels = sorted(tag for tag in tags if tag.dimension not in PERIODS)[:_MOST_DIMENSIONS]
    when = {tag.dimension: int(tag.value) for tag in tags if tag.dimension in PERIODS}
    if "month" in when:
        when["quarter"] = (when["month"] + 2) // 3
    if "quarter" in when:
        when["half"] = (when["quarter"] + 1) // 2
    spans = [
        (),
        ("year",),
        ("step",),
        ("year", "half"),
        ("year", "quarter"),
        ("year", "month"),
        ("quarter",),
        ("month",),
    ]
    periods = {frozenset(RowTag(name, when[name]) for name in span if name in when) for span in spans}
    return {span.union(some) for span in periods for n in range(len(labels) + 1) for some in combinations(labels, n)}


def added_up(values: Sequence[Value], tags: Tags, scope: str = "") -> Iterator[Value]:
    first, total = values[0], sum(value.number for value in values)
    yield Value(total, first.measure, tags, first.result, "sum", scope=scope)
    yield Value(total / len(values), first.measure, tags, first.result, "average", scope=scope)


def is_part(a: Value, b: Value) -> bool:
    """Whether the rows of `a` are some of those of `b`."""
    if a.operation == "cell" and b.scope:
        return a.tags <= b.tags and b.scope != "all but"
    if b.scope in BY_SIGN and not a.parts:
        return b.tags <= a.tags and a.number * b.number > 0 and abs(a.number) < abs(b.number)
    if b.rows or not b.tags <= a.tags:
        return False
    return not axes(a.tags - b.tags) & axes(b.tags) - {"time"} and (
        not a.rows or b.operation != "cell" or a.result != b.result
    )


def is_later(a: Value, b: Value) -> bool:
    """Whether two values are of the same thing, the first in a later period."""
    return len(a.tags) == len(b.tags) and axes(a.tags ^ b.tags) == {"time"} and moment(a.tags) > moment(b.tags)


def percent_scales(value: Value) -> tuple[int, ...]:
    """What turns a value into a percentage, if it can be one."""
    if value.operation in ("ratio", "change"):
        return (100,)
    return percent_scales(value.parts[0]) if value.parts else value.measure.percent_scales


_WORDING = {
    "difference": "{} less {}",
    "change": "the change to {} from {}",
    "ratio": "{} divided by {}",
    "total": "{} plus {}",
    "product": "{} times {}",
    "remainder": "{}",
    "conversion": "{}",
}


def describe(value: Value, inside: str = "") -> str:
    """Such as "r2: profit of December 2020 less profit of December 2019". `inside` is a result already named."""
    prefix = "" if value.result == inside else f"{value.result}: "
    if value.parts:
        parts = (f"({describe(p, value.result)})" if p.parts else describe(p, value.result) for p in value.parts)
        return f"{prefix}{_WORDING[value.operation].format(*parts)} {value.scope}".strip()
    name = value.measure.name
    what = {"cell": name, "count": f"the count of rows, by {name},"}.get(
        value.operation, f"the {value.operation} of {name}"
    )
    rows = f"{value.scope} {describe_tags(value.tags)}".strip()
    return f"{prefix}{what} for {rows}" if rows else prefix + what
