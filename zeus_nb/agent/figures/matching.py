"""Finds the value that a claim states: a cell, or a piece of arithmetic, that fits its number and its words.

A value must first *fit*: have the figure's size, unit and sign, and not belong to another row or column than the one
named. Among enough values some will fit by chance, so the cheapest (see `costs.py`) must also be *likely*: a writer
who meant a cheaper value and slipped must not be the better explanation.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from zeus_nb.agent.figures.arithmetic import Arithmetic, Search
from zeus_nb.agent.figures.claims import Claim, Subject
from zeus_nb.agent.figures.costs import Costs
from zeus_nb.agent.figures.tags import PERIODS, Tags, tags_of
from zeus_nb.agent.figures.values import Series, Value, is_later, is_rate, percent_scales, scope_of

# These were set on the development prose: see docs/figures.md.
_SURE_COST, _USUAL_COST, _MOST_COST = 1.0, 4.0, 7.0
_STEEPNESS = 1.5  # Each unit of cost makes a value e to this power less likely to be the one meant.
_LEAST_ODDS = 1.5
_MOST_RIVALS, _RIVALS_BREADTH = 3, 6
# However many digits match, the writer may have copied the wrong cell, so digits count for no more than this.
_MOST_SLIPS_OF_CELL, _MOST_SLIPS = 150, 2_000

_PRONOUN = re.compile(r"\b(?:it|its|they|their)\b", re.IGNORECASE)
_EVERY = re.compile(r"\b(?:every|all|no|none|never|each)\b", re.IGNORECASE)
_PROFITS = frozenset({"profit", "net", "income", "earning", "margin"})
_UNIT_FAMILIES = (
    "second sec|minute min|hour hr|day|week|month|year",
    "mm millimetre millimeter|cm centimetre centimeter|inch|metre meter|ft feet foot|km kilometre kilometer|mile",
    "c celsius|f fahrenheit",
    "gram|kg kilogram|lb pound|tonne ton",
)
_UNITS = {word: (family, unit) for family in _UNIT_FAMILIES for unit in family.split("|") for word in unit.split()}


class Pool:
    """Values in order of size, to look up those near a number."""

    def __init__(self, values: Iterable[Value]) -> None:
        self._values = sorted(values, key=lambda value: abs(value.number))
        self._sizes = [abs(value.number) for value in self._values]

    def between(self, low: float, high: float) -> list[Value]:
        return self._values[bisect_left(self._sizes, low) : bisect_right(self._sizes, high)]


class Matcher:
    """Holds one claim against the values of the results. `stated` is as for `Arithmetic`."""

    def __init__(self, claim: Claim, series: Sequence[Series], cells: Pool, stated: dict[Value, int]) -> None:
        self._claim, self._numeral, self._sentence = claim, claim.numeral, claim.sentence
        self._series, self._cells, self._stated = series, cells, stated
        self._arithmetic = Arithmetic(series, claim, stated)
        self._costs = Costs(claim, series, self._arithmetic)
        self._cost = self._costs.of

    def plain_cell(self) -> Value | None:
        """The cell that it states, if that is clear without trying any arithmetic."""
        if not (cell := self._cheapest([self._cells])):
            return None
        is_named = cell.tags & self._sentence.tags and self._arithmetic.row_cost(cell) <= _SURE_COST
        if self._is_precise or (is_named and self._slips >= 40 and not self._claim.is_comparison):
            return cell
        most = 2.5 * _SURE_COST if self._slips >= _MOST_SLIPS_OF_CELL else _SURE_COST
        return cell if self._cost(cell) <= most and self._is_likely(cell, [self._cells]) else None

    def count(self) -> Value | None:
        """The count of rows that it states, as in "three of the regions lost money"."""
        claim, written = self._claim, self._numeral.text
        is_counting = written.isalpha() or (written.isdigit() and (claim.noun or claim.after.startswith(" of ")))
        if not is_counting or claim.is_comparison or self._numeral.unit != "plain" or claim.noun & self._costs.measures:
            return None
        return min((one for one in self._arithmetic.counts() if _states(claim, one)), key=self._cost, default=None)

    def likeliest(self) -> Value | None:
        """The cell or the arithmetic that it states."""
        ends = [float(end) for rounding in self._numeral.roundings for end in (rounding.low, rounding.high)]
        wanted, pools = Search(min(ends) * 0.999, max(ends) * 1.001), [self._cells, Pool(self._arithmetic.totals())]
        value = self._cheapest([*pools, Pool(self._arithmetic.one_step(wanted))])
        if not value or self._cost(value) > 2 * _SURE_COST:
            value = self._cheapest([Pool([*filter(None, [value]), *self._arithmetic.two_steps(wanted)])])
        if not value or self._cost(value) > _MOST_COST:
            return None
        # "About half" and "all are under 5%" are too rough to tell one value from another.
        if self._numeral.kind == "fraction" or (self._numeral.bound and _EVERY.search(self._sentence.text)):
            return value if self._cost(value) <= _MOST_COST / 2 else None
        if self._cost(value) > _SURE_COST:
            nearby = Search(wanted.low / 4, wanted.high * 4, _RIVALS_BREADTH)
            pools.append(Pool(self._arithmetic.one_step(nearby)))
            if any(part.parts for part in value.parts):
                pools.append(Pool(self._arithmetic.two_steps(nearby)))
        return value if self._is_likely(value, pools) else None

    def names_a_share(self) -> bool:
        """Whether its words point clearly at some share, whatever its size."""
        values = self._arithmetic.one_step(Search(breadth=_RIVALS_BREADTH))
        return any(one.operation == "ratio" and self._cost(one) <= 1.5 and self._fits(one) for one in values)

    def _cheapest(self, pools: Sequence[Pool]) -> Value | None:
        hits = (
            value
            for rounding in self._numeral.roundings
            for value in self._within(pools, float(rounding.low), float(rounding.high))
            if value.exact is None or rounding.low <= abs(value.exact) <= rounding.high
        )
        return min(filter(self._fits, hits), key=self._cost, default=None)

    def _is_likely(self, found: Value, pools: Sequence[Pool]) -> bool:
        """Whether the writer more likely meant this value than slipped on the way to a cheaper one of similar size."""
        cost, size = self._cost(found), float(self._numeral.roundings[0].value)
        if cost <= _SURE_COST:
            return True
        told = {_digits(value) for value, far in self._stated.items() if far < 2}
        near = (value for value in self._within(pools, size / 4, size * 4) if self._arithmetic.row_cost(value) < cost)
        cheaper = [value for value in near if self._cost(value) < cost and _digits(value) not in told]
        rivals = {_digits(found): cost}
        for value in sorted(filter(self._fits, cheaper), key=self._cost, reverse=True):
            rivals[_digits(value)] = self._cost(value)
        costs = [*sorted(rivals.values())[:_MOST_RIVALS], _USUAL_COST]
        slips = min(self._slips, _MOST_SLIPS_OF_CELL if found.operation == "cell" else _MOST_SLIPS)
        return slips >= _LEAST_ODDS * sum(math.exp(_STEEPNESS * (cost - other)) for other in costs)

    @property
    def _is_precise(self) -> bool:
        """Whether it has four digits or more. A cell that has them too is meant, unless it is given to another row."""
        return self._slips >= 1_900

    @cached_property
    def _slips(self) -> float:
        """How many other numbers of its size could have been written with as many digits."""
        rounding = self._numeral.roundings[0]
        return max(float(2 * rounding.value / (rounding.high - rounding.low or 1)), 10)

    def _within(self, pools: Sequence[Pool], low: float, high: float) -> Iterator[Value]:
        """The values that lie in a range when they are written in the figure's unit."""
        for scale in (1, 100, *self._claim.header_scales):
            for pool in pools:
                yield from (one for one in pool.between(low / scale, high / scale) if self._has_unit(one, scale))

    def _has_unit(self, value: Value, scale: float) -> bool:
        claim, unit, measure = self._claim, self._numeral.unit, value.measure
        is_gap = value.operation == "difference" and is_rate(value)
        if unit == "percent":
            return scale in percent_scales(value) and (not is_gap or bool(claim.header))
        if unit == "points" and scale in percent_scales(value):
            return is_gap or (not value.parts and (measure.is_change or bool(measure.key & {"pp", "gap", "point"})))
        if unit == "points" and value.parts and value.parts[0].parts:
            return False
        if scale == 100:
            return 100 in percent_scales(value) and ("%" in claim.header or "cent" in claim.noun)
        if unit == "times":
            return value.operation == "ratio" or not value.parts
        is_percentage = not value.parts and measure.is_rate and measure.percent_scales == (1,)
        return value.operation != "change" and not (unit == "money" and is_percentage)

    def _fits(self, value: Value) -> bool:
        """Whether nothing that the text says of the figure speaks against this value."""
        return (
            self._has_sign(value)
            and not self._has_other_unit(value)
            and not any(self._is_of_other_row(value, *subject) for subject in self._subjects_for(value).items())
            and not self._is_of_other_column(value)
        )

    def _has_sign(self, value: Value) -> bool:
        claim, sign, written = self._claim, (value.number > 0) - (value.number < 0), self._numeral.sign
        said = written or claim.moved or claim.compared
        if value.operation in ("difference", "change"):
            a, b = value.parts
            if not said:
                return sign >= 0 or claim.may_be_negative or (value.operation == "change" and is_later(a, b))
            of_losses = max(a.number, b.number) < 0 and not written  # A loss that grows is a fall.
            named = {tag.dimension for tag in claim.baseline} & {tag.dimension for tag in b.tags}
            if any(all(tag.dimension != dimension for tag in b.tags & claim.baseline) for dimension in named):
                return False
            return self._costs.is_right_way_round(a, b) and (sign == said or of_losses)
        if value.measure.is_decrease or not sign:
            return claim.moved <= 0 or not sign
        if written:
            return sign == written
        if sign < 0:
            return claim.may_be_negative
        if claim.is_loss and not value.parts and value.measure.words & _PROFITS:
            return False
        return claim.moved >= 0 and not (claim.compared < 0 and value.measure.is_change) and not (said and value.parts)

    def _has_other_unit(self, value: Value) -> bool:
        """As when a column of days is quoted in weeks."""
        written = re.match(r"[ °]{0,2}([A-Za-z]+?)(?:e?s)?\b", self._claim.after)
        family, unit = _UNITS.get(written[1].lower(), ("", "")) if written else ("", "")
        held = {_UNITS[word] for word in value.measure.key if word in _UNITS and _UNITS[word][0] == family}
        return bool(held) and (family, unit) not in held

    def _subjects_for(self, value: Value) -> dict[str, Subject]:
        """The claim's subjects. Once a label has picked out a cell's row, the dates in that row do not matter."""
        subjects = self._claim.subjects
        series = next((one for one in self._series if one.measure is value.measure), None)
        labels = value.tags & tags_of(one for dimension, one in subjects.items() if dimension not in PERIODS)
        if value.operation != "cell" or not labels or not series or sum(labels <= c.tags for c in series.cells) > 1:
            return subjects
        varying = {tag.dimension for tag in series.tags - series.common}
        return {
            name: one for name, one in subjects.items() if name not in varying or (one.firm and name not in PERIODS)
        }

    def _is_of_other_row(self, value: Value, dimension: str, subject: Subject) -> bool:
        """Whether the figure is said of another label or period than the value's, whose own value goes unsaid."""
        claim, sentence, timed = self._claim, self._sentence, dimension in PERIODS
        own = frozenset(tag for tag in value.tags if tag.dimension == dimension)
        if own & (subject.tags | claim.loosely_named):
            return False
        if not own:  # Such as the total of all regions, given as the West's.
            if value.operation != "cell" or not subject.firm or claim.points_elsewhere or value.tags & sentence.tags:
                return False
            rivals = self._rivals(value, subject.tags, sentence.tags)
            return bool(rivals) and not self._is_stated(rivals, dimension)
        carried_over = not subject.firm and not subject.tags & sentence.tags
        if not subject.firm and (own & claim.free_tags or claim.points_elsewhere or (timed and claim.level == "from")):
            return False
        is_excused = own & sentence.around or (self._is_precise and value.operation == "cell")
        if carried_over and is_excused and (timed or not _PRONOUN.search(sentence.text)):
            return False
        if value.operation != "cell":
            return not scope_of(value) and not (timed and carried_over)
        rivals = [rival for rival in self._rivals(value, subject.tags) if len(rival.tags) >= len(value.tags)]
        if subject.firm and (not rivals or claim.header or (claim.tied and claim.tied.tags & subject.tags)):
            return True
        of_each = ([rival for rival in rivals if tag in rival.tags] for tag in subject.tags)
        return any(cells and not self._is_stated(cells, dimension) for cells in of_each)

    def _rivals(self, value: Value, subject: Tags, named: Tags = frozenset()) -> list[Value]:
        """The cells that the subject has in the same measure."""
        alike = [series for series in self._series if series.measure.key == value.measure.key]
        found = [(series, cell) for series in alike for cell in series.cells if cell.tags & subject]
        matching = [cell for series, cell in found if cell.tags - series.common <= value.tags | subject | named]
        beside = [cell for _, cell in found if cell.result == value.result]
        return matching or (beside if len(beside) == 1 else [])

    def _is_stated(self, rivals: Sequence[Value], dimension: str) -> bool:
        """Whether the paragraph gives one of these cells by another figure, which it does not give to another row."""
        for claim in (claim for one in self._sentence.paragraph for claim in one.claims if claim is not self._claim):
            subject = claim.subjects.get(dimension)
            if any(_states(claim, r) and not (subject and subject.firm and not subject.tags & r.tags) for r in rivals):
                return True
        return False

    def _is_of_other_column(self, value: Value) -> bool:
        """Whether the words beside the figure name another measure of its row, whose own value goes unsaid."""
        claim, own = self._claim, value.measure.words
        if value.operation != "cell" or not own or own & claim.words:
            return False
        if claim.noun and not claim.noun & self._costs.measures:  # It may be the writer's own word for the column.
            return False
        named = [series for series in self._series if series.measure.words and series.measure.words <= claim.words]
        named = [series for series in named if not series.implied]
        keys = {tag.dimension for tag in value.tags}  # "Hour 8" names a row.
        named = [series for series in named if f"[{series.measure.name.casefold()}]" not in keys]
        rivals = [c for one in named for c in one.cells if c.tags == value.tags and is_rate(c) == is_rate(value)]
        others = [other for other in self._sentence.claims if other is not claim and not own & other.words]
        return bool(rivals) and not any(_states(other, rival) for rival in rivals for other in others)


def _digits(value: Value) -> str:
    return f"{abs(value.number):.4g}"


def _states(claim: Claim, value: Value) -> bool:
    scales = percent_scales(value) if claim.numeral.unit == "percent" else (1,)
    return any(claim.numeral.may_be(abs(value.number) * scale) for scale in scales)
