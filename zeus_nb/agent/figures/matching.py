"""Decides which value a figure states, if any, by weighing the values that match it against those that do not.

Among enough cells and arithmetic, something matches nearly any number. So a match counts by the share that it has of
all that the words could mean (see `clues.py`), and by how unlikely its digits are to match by chance.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from zeus_nb.agent.figures.arithmetic import NARROW, WIDE, Candidates
from zeus_nb.agent.figures.claims import Claim
from zeus_nb.agent.figures.clues import Clues, weights
from zeus_nb.agent.figures.values import Value, ValueSeries, percent_scales

_THREE_DIGITS, _FOUR_DIGITS, _MOST_PRECISION = math.log(100), math.log(950), math.log(3_000)
_DECISIVE = frozenset(
    f"against: {clue}"
    for clue in (
        *("other label, firm", "other period, firm", "not what it is compared with"),
        *("the wrong way round", "backwards in time", "another statistic"),
        *("another number of rows", "the rest of another row"),
    )
)
"""The clues that rule a value out."""
_GRAVE = ("against: other label, loose", "against: other period", "against: a level")
"""Those for which even a cell of four digits has to be weighed."""
_PRONOUN = re.compile(r"\b(?:it|its|they|their)\b", re.IGNORECASE)
_PROFITS = frozenset({"profit", "net", "income", "earning", "margin"})
_UNIT_FAMILIES = (
    "second sec|minute min|hour hr|day|week|month|year",
    "mm millimetre millimeter|cm centimetre centimeter|inch|metre meter|ft feet foot|km kilometre kilometer|mile",
    "c celsius|f fahrenheit",
    "gram|kg kilogram|lb pound|tonne ton",
)
_UNITS = {word: (family, unit) for family in _UNIT_FAMILIES for unit in family.split("|") for word in unit.split()}


class Matcher:
    """Holds one claim against the results. `stated` has the values of the text's other figures, nearest first."""

    def __init__(self, claim: Claim, series: Sequence[ValueSeries], stated: Mapping[Claim, Value]) -> None:
        self._claim, self._numeral, self._series = claim, claim.numeral, series
        self.clues = Clues(claim, series, stated)
        self._candidates = Candidates(claim, series, stated, self.clues)
        self._ranges = [(float(one.low), float(one.high)) for one in claim.numeral.roundings]

    def plain_cell(self) -> Value | None:
        """The cell that it states, if that is clear without trying any arithmetic."""
        if not (best := self._best_cell()):
            return None
        if self.precision > _FOUR_DIGITS:
            grave = _GRAVE + ("against: other label",) * bool(_PRONOUN.search(self._claim.sentence.text))
            return None if any(doubt.startswith(grave) for doubt in self.doubts(best)) else best
        cells = (cell for series in self._series for cell in series.cells)
        near = (cell for cell in cells if (cell.kind == best.kind or cell.tags == best.tags) and self._scales(cell))
        lead = max(map(self.clues.score, near), default=0) - self.clues.score(best)
        is_named = best.tags & self._claim.sentence.tags and best.measure.words & self._claim.words
        return best if lead < 1 and not self.doubts(best) and (is_named or self.precision >= _THREE_DIGITS) else None

    def precise_cell(self) -> Value | None:
        """The likeliest cell with its three digits or more, to build on until it has been weighed."""
        return self._best_cell() if self.precision >= _THREE_DIGITS else None

    def _best_cell(self) -> Value | None:
        near = (cell for series in self._series for cell in series.cells if self._is_near(cell.number))
        return max(filter(self.is_match, near), key=self.clues.score, default=None)

    def likeliest(self) -> Value | None:
        """The cell or the arithmetic that it states."""
        if not self.matches:
            return None
        signs = self.signs(self.clues.score)
        is_true = sum(weights()["true"].get(name, 0) * size for name, size in signs.items()) > 0
        return max(self.matches, key=self.clues.score) if is_true else None

    def names_a_share(self) -> bool:
        """Whether its words point clearly at one value, whatever its size."""
        scores = [self.clues.score(value) for value in self.rivals]
        return bool(scores) and max(scores) - _log_sum(scores) > math.log(0.3)

    @cached_property
    def matches(self) -> list[Value]:
        return [v for v in self._of_its_size if self.is_match(v) and not self._candidates.is_roundabout(v)]

    @cached_property
    def _of_its_size(self) -> list[Value]:
        plain = (value for value in self._candidates.plain if self._is_near(value.number))
        return [*plain, *self._candidates.worked_out(WIDE, self._is_near)]

    @cached_property
    def rivals(self) -> list[Value]:
        """The likeliest values in its unit, whatever their size."""
        values = (*self._candidates.operands[:80], *self._candidates.worked_out(NARROW, bool))
        return [value for value in values if self._scales(value)]

    def signs(self, score: Callable[[Value], float]) -> dict[str, float]:
        """What tells a true figure from a false one, given a way to score values."""
        best = max(self.matches, key=score)
        own, kind = score(best), "cell" if best.operation == "cell" else "arithmetic"
        others = {value: score(value) for value in self.rivals if not self.is_match(value)}
        everything = _log_sum([*others.values(), 0])
        odds = _log_sum(map(score, self.matches)) - everything
        slips = {
            "a value that is ruled out": [score(value) for value in self._of_its_size if not self.is_match(value)],
            f"another row's {kind}": [s for v, s in others.items() if (v.kind, v.form) == (best.kind, best.form)],
        }
        return {
            "always": 1,
            kind: 1,
            "odds": max(min(odds, 2), -12),
            "odds for its digits": min(odds + min(self.precision, _MOST_PRECISION), 1),
            "share of the best rival": math.exp(max(others.values(), default=0) - everything),
            f"a precise {kind}": self.precision > _FOUR_DIGITS and not self.doubts(best),
            **{f"lead of {name}": min(max([own, *scores]) - own, 6) for name, scores in slips.items()},
            **dict.fromkeys(self.doubts(best), 1),
        }

    def doubts(self, value: Value) -> list[str]:
        clues = [clue for group in self.clues.of(value) for clue in group if clue.startswith("against")]
        is_level = value.operation == "cell" and not (value.measure.is_change or value.measure.is_decrease)
        return clues + ["against: a level for a change"] * (is_level and self._claim.is_comparison)

    @cached_property
    def precision(self) -> float:
        """The logarithm of how many numbers of its size can be told apart with as many digits."""
        low, high = self._ranges[0]
        return math.log(max(min(high / (high - low), 1e9), 1)) if high > low else _MOST_PRECISION

    def is_match(self, value: Value) -> bool:
        """Whether a value has the figure's size, unit and sign, and no word plainly rules it out."""
        return self._has_digits(value) and self._has_sign(value) and not self._is_ruled_out(value)

    def _is_ruled_out(self, value: Value) -> bool:
        return (
            not _DECISIVE.isdisjoint(self.doubts(value))
            or self._has_other_unit(value)
            or self._is_of_other_column(value)
            or self._is_far_fetched(value)
            or self._is_other_percentage(value)
        )

    def _is_other_percentage(self, value: Value) -> bool:
        """Whether it is a ratio where the words say "rose 44%", or a change where they say "44% of"."""
        claim = self._claim
        if value.operation == "ratio" and claim.numeral.unit == "percent":
            return claim.is_comparison and not (value.parts[0].parts or value.measure.is_change)
        is_share = claim.after.startswith(" of ") and not claim.direction and "within" not in claim.before
        return value.operation == "change" and is_share

    def _is_far_fetched(self, value: Value) -> bool:
        """Whether it is arithmetic of few digits that no word suggests."""
        if value.operation in ("cell", "sum", "count") or self.precision >= _THREE_DIGITS:
            return False
        sentence, (unit, *cues) = self._claim.sentence, self.clues.cues
        if value.operation in ("ratio", "conversion") and unit == "plain" and self.precision < math.log(12):
            return not {"each", "average", "rate", "would"}.intersection(cues)
        is_named = value.tags & sentence.around or value.measure.words & sentence.words_around
        return unit == "plain" and not is_named and not set(cues) - {"level", "in words"}

    def _is_of_other_column(self, value: Value) -> bool:
        """Whether the words beside the figure name another measure of its row, whose own value goes unsaid."""
        claim, own = self._claim, value.measure.words
        if value.operation != "cell" or not own or own & claim.words or value.measure.is_implied:
            return False
        named = [one for one in self._series if one.measure.words and one.measure.words <= claim.words]
        named = [one for one in named if not one.is_key and not one.measure.is_implied]
        if claim.noun and not any(claim.noun & one.measure.words for one in named):
            return False  # It may be the writer's own word for the column.
        rivals = [c for one in named for c in one.cells if c.tags == value.tags and c.is_rate == value.is_rate]
        others = [other for other in claim.sentence.claims if other is not claim and not own & other.words]
        sizes = [abs(rival.number) * scale for rival in rivals for scale in (1, *percent_scales(rival))]
        return bool(rivals) and not any(other.numeral.may_be(size) for size in sizes for other in others)

    def _has_digits(self, value: Value) -> bool:
        if value.exact is not None:
            return any(one.low <= abs(value.exact) <= one.high for one in self._numeral.roundings)
        size = abs(value.number)
        scales = self._scales(value) if self._is_near(size) else ()
        return any(low <= size * scale <= high for scale in scales for low, high in self._ranges)

    def _is_near(self, number: float) -> bool:
        size = abs(number)
        for low, high in self._unscaled_ranges:  # noqa: SIM110  # The innermost loop, where `any` is slower.
            if low <= size <= high:
                return True
        return False

    @cached_property
    def _unscaled_ranges(self) -> list[tuple[float, float]]:
        scales = (1, 100, *self._claim.header_scales)
        return [(low / scale * 0.9999, high / scale * 1.0001) for low, high in self._ranges for scale in scales]

    def _scales(self, value: Value) -> Sequence[float]:
        """What a value may be multiplied by to be in the figure's unit. Nothing, if it cannot be in that unit."""
        claim, unit, measure = self._claim, self._numeral.unit, value.measure
        is_gap = value.operation == "difference" and value.is_rate
        if value.operation == "count":
            return (1,)
        if unit == "percent":
            return percent_scales(value) if not is_gap or claim.header else ()
        if unit == "points":
            is_points = is_gap or (not value.parts and (measure.is_change or measure.key & {"pp", "gap", "point"}))
            return (is_points and percent_scales(value)) or (() if value.is_rate else (1,))
        if unit == "times":
            return (1,) if value.operation == "ratio" or not value.parts else ()
        if "%" in claim.header or "cent" in claim.noun or "/" in (claim.before[-1:], claim.after[:1]):
            return (1, 100)
        is_percentage = not value.parts and measure.is_rate and measure.percent_scales == (1,)
        return () if value.operation == "change" or (unit == "money" and is_percentage) else (1, *claim.header_scales)

    def _has_sign(self, value: Value) -> bool:
        claim, sign, written = self._claim, (value.number > 0) - (value.number < 0), self._numeral.sign
        if value.operation == "conversion":
            return self._has_sign(value.parts[0]) or not claim.direction
        if value.operation in ("difference", "change"):
            if not claim.direction:
                if claim.is_loss and value.relation in ("previous", "earlier") and not value.measure.is_decrease:
                    return sign < 0
                return sign >= 0 or claim.may_be_negative or value.relation in ("previous", "earlier")
            of_losses = max(part.number for part in value.parts) < 0 and not written  # A loss that grows is a fall.
            return sign == claim.direction or of_losses
        if value.measure.is_decrease or not sign:
            return claim.moved <= 0 or not sign
        if written:
            return sign == written
        if sign < 0:
            return claim.may_be_negative or (value.operation == "ratio" and value.relation in ("part", "stated"))
        if claim.is_loss and not value.parts and value.measure.words & _PROFITS:
            return False
        return claim.moved >= 0 and not (claim.compared < 0 and value.measure.is_change)

    def _has_other_unit(self, value: Value) -> bool:
        """As when a column of days is quoted in weeks."""
        written = re.match(r"[ °]{0,2}([A-Za-z]+?)(?:e?s)?\b", self._claim.after)
        family, unit = _UNITS.get(written[1].lower(), ("", "")) if written else ("", "")
        held = {_UNITS[word] for word in value.measure.key if word in _UNITS and _UNITS[word][0] == family}
        return bool(held) and (family, unit) not in held


def _log_sum(scores: Iterable[float]) -> float:
    return math.log(sum(map(math.exp, scores)))
