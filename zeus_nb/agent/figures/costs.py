"""Scores how much a text leaves unsaid if a figure means a given value: its rows, its measure and its operation.

0 is "Profit fell 25% in 2020" for exactly that change. 1 is about one thing that is only implied, such as a row that
is named in the paragraph but not in the sentence. The weights were set on the development prose: see docs/figures.md.
"""

import re
from collections.abc import Sequence
from functools import cache, cached_property

from zeus_nb.agent.figures.arithmetic import Arithmetic
from zeus_nb.agent.figures.claims import Claim
from zeus_nb.agent.figures.numerals import Numeral
from zeus_nb.agent.figures.tags import axes, tags_of
from zeus_nb.agent.figures.values import Measure, Series, Value, is_later, is_part, is_rate, kind_of, scope_of

_UNLIKELY, _NEVER = 6.0, 10.0

_EACH = r"per|each|apiece|averag\w+|a (?:day|week|month|quarter|year)"
_CUE_WORDS = {
    "sum": r"total\w*|together|combined|overall|all|across|between|add\w*|sum|cumulative|annual|whole|entire|of",
    "average": rf"{_EACH}|mean|typical\w*",
    "median": r"median",
    "difference": r"gap|differ\w+|swing|chang\w+|by|than|range|spread|lead|advantage|add\w*|rest|remain\w*|other",
    "change": r"chang\w+|grow\w*|grew|yoy|than|by|within|improv\w+|cut\w*|versus|vs",
    "total": r"total\w*|together|combined|plus|both|add\w*",
    "product": r"would|equals?|equivalent|impl\w+",
    "gap": r"gap|differ\w+|swing|spread|advantage|range of",
    "each": _EACH,
    "share": r"of|share|accounts?|contribut\w+|makes? up|represents?",
    "per": rf"{_EACH}|typical|ratio|every|cents",
    "rate": r"margins?|rates?|ratio|of(?! (?:all|total))",
    "rest": r"others?|rest|remain\w+|else\w*|outside|without|excluding|leav\w+",
}
_CUES = {name: re.compile(rf"\b(?:{words})\b", re.IGNORECASE) for name, words in _CUE_WORDS.items()}
_OF_A_CHANGE_OR_LOSS = re.compile(
    r"\s*of (?:\S+ ){0,3}?(?:(decline|fall|drop|decrease|increase|rise|growth|gain|change|swing|gap|shortfall)|loss)"
)
_OF_ALL = re.compile(r" of (?:the )?(?:\w+ )?(?:total|all)\b")
_OF_THAT = re.compile(r" of (?:th(?:at|ose|ese|em)|it)\b")
_RATE_WORDS = frozenset({"margin", "rate", "per", "average", "share"})


class Costs:
    """The costs of the values that one claim may mean."""

    def __init__(self, claim: Claim, series: Sequence[Series], arithmetic: Arithmetic) -> None:
        self._claim, self._unit, self._sentence = claim, claim.numeral.unit, claim.sentence
        self._arithmetic, self._stated = arithmetic, arithmetic.stated
        self._results = {one.result.name: one.result for one in series}
        self.measures: frozenset[str] = frozenset().union(*(one.measure.words for one in series))
        """The words by which a column may be named."""
        self.of = cache(self._total)
        self._of_words = cache(self._of_measure_words)

    def _total(self, value: Value) -> float:
        operation, rows, measure = self._of_operation(value), self._arithmetic.row_cost(value), self._of_measure(value)
        costs = [operation + rows + measure + self._arithmetic.result_cost(value)]
        if value.parts and all(part in self._stated for part in value.parts):
            costs.append(operation + (sum(self._stated[part] for part in value.parts) + measure) / 2)
        if value.parts and operation < _UNLIKELY and kind_of(value, dated=False) in self._kinds_stated:
            costs.append(0.5 + rows + measure / 2)
        return min(costs)

    @cached_property
    def _kinds_stated(self) -> set[object]:
        """A figure is often worked out in the same way as another in its sentence."""
        return {kind_of(value, dated=False) for value, far in self._stated.items() if not far}

    @cached_property
    def _cues(self) -> set[str]:
        """The operations that the words around the figure suggest."""
        claim = self._claim
        shares_its_words = re.fullmatch(r" and [$€£]?", claim.after)  # "5 and 6 a month".
        after = self._sentence.between(claim.numeral.end) if shares_its_words else claim.after
        nearby = f"{claim.header} {claim.before} {re.split(r'[,;] |[(—]', after)[0][:40]}"
        return {name for name, cue in _CUES.items() if cue.search(nearby)}

    def _of_measure(self, value: Value) -> float:
        if not value.parts:
            return self._of_words(value.measure)
        if value.operation == "ratio" and self._is_as_named(*value.parts):
            return 0
        costs = [self._of_measure(part) for part in value.parts]
        return (min(costs) + sum(costs) / 2) / 2

    def _of_measure_words(self, measure: Measure) -> float:
        words, near = measure.words or measure.key, self._claim.words
        if words & near:
            return 0 if words <= near else 0.25
        if measure.is_rate and self._unit == "percent" and not near & _RATE_WORDS - {"rate"}:
            return 0.5 if measure.words <= _RATE_WORDS else 1.5
        if near & self.measures:
            return 1.5 if words & self._sentence.words else 2.5
        used = [far for other, far in self._stated.items() if other.measure.key == measure.key]
        if words & self._sentence.words or 0 in used:
            return 0.5
        return 1 if 1 in used or words & self._sentence.words_around else 1.5

    def _is_as_named(self, a: Value, b: Value) -> bool:
        """Whether a ratio is what its words call it: a margin, a share of the decline, or a share of the losses."""
        if "margin" in self._claim.words:
            return "profit" in a.measure.words and "sale" in b.measure.words and not a.parts
        whole = _OF_A_CHANGE_OR_LOSS.match(self._claim.after)
        is_change = b.operation == "difference" or b.measure.is_change
        return bool(whole and (is_change if whole[1] else b.number < 0) and a.number * b.number > 0)

    def _of_operation(self, value: Value) -> float:
        measure, compares = value.measure, self._claim.is_comparison
        if value.operation == "cell":
            as_change = 0 if measure.is_change or measure.is_decrease else 1.5 * compares or "gap" in self._cues
            return as_change + (measure.adds_up and not measure.is_rate and "each" in self._cues)
        if not value.parts:
            is_sum = value.operation == "sum"
            cued = value.operation in self._cues or (is_sum and not value.scope and value.tags & self._sentence.tags)
            against = (is_sum and "each" in self._cues) + (compares and not measure.is_change)
            return self._of_operand(value) + (not cued) + 2 * against
        operands = sum(map(self._of_operand, value.parts))
        if value.operation == "ratio":
            is_margin = "margin" in self._claim.words and "profit" in self.measures
            misnamed = is_margin and not self._is_as_named(*value.parts)
            return (
                operands + self._of_ratio(*value.parts) + 3 * (compares or self._claim.numeral.sign > 0) + 2 * misnamed
            )
        if value.operation in ("difference", "change"):
            return operands + self._of_comparison(value)
        return operands + (1.5 if value.operation in self._cues else 4)

    def _of_operand(self, value: Value) -> float:
        """The cost of a value that the text does not give, on the way to one that it does."""
        if value in self._stated or value.operation == "cell":
            return 0
        if value.parts:
            is_a_rate = value.operation == "ratio" and kind_of(value.parts[0]) != kind_of(value.parts[1])
            unnamed = is_a_rate and self._unit != "points" and not self._sentence.words & _RATE_WORDS
            return 0.5 + unnamed + sum(map(self._of_operand, value.parts))
        uncued = value.operation == "average" and "average" not in self._cues and "average" not in self._claim.after
        of_averages = value.operation == "sum" and not value.measure.adds_up
        return 1.5 * uncued + 3 * value.measure.is_rate + of_averages + 0.5 * bool(value.scope)

    def _of_comparison(self, value: Value) -> float:
        """The cost of a difference, or of a change in percent."""
        claim, (a, b) = self._claim, value.parts
        said = claim.is_comparison or bool(claim.numeral.sign)
        both_stated = a in self._stated and b in self._stated
        alike = kind_of(a) == kind_of(b) or (is_rate(a) and is_rate(b))
        if said and alike and self._stated.get(a) == self._stated.get(b) == 0:
            return 0
        if _overlap(a, b) or (a.tags == b.tags and not said):
            return _NEVER if said or value.operation == "change" else self._of_remainder(a, b, alike)
        is_swing = both_stated and a.number * b.number < 0 and "total" in self._cues
        cost = 0.0 if said else 1 if value.operation in self._cues or claim.trend or is_swing else 3
        cost += 0 if kind_of(a) == kind_of(b) else 1 if alike or a.tags == b.tags else 4
        cost += _mismatch(a, b) / (4 if both_stated else 1)
        cost += bool(claim.moved) and not is_later(a, b) and a.tags != b.tags
        cost += not said and not self.is_right_way_round(a, b)
        cost -= 0.75 * (b.operation == "average" and "average" in claim.after)
        if value.operation == "change":
            cost += 4 * (claim.after.startswith(" of ") and "within" not in claim.before)
            names_the_rate = claim.words & (_RATE_WORDS if a.parts else _RATE_WORDS | a.measure.words)
            cost += 3 * (bool(a.parts or is_rate(a)) and not names_the_rate)
        return cost

    def _of_remainder(self, whole: Value, part: Value, alike: bool) -> float:
        """The cost of what is left of a total when a part is taken away."""
        if abs(whole.number) <= abs(part.number) or part.tags < whole.tags or whole.scope or part.scope == "all but":
            return _NEVER
        unlike = 0 if alike else 0.5 if whole.number.is_integer() or {whole, part} <= self._stated.keys() else 3
        if self._arithmetic.distance(part) > 1:
            return _NEVER
        if "rest" in self._cues or _CUES["rest"].search(" ".join(self._sentence.asked_words)):
            return 0.5 + unlike
        apart = whole.tags ^ part.tags
        is_subject = any(subject.firm and subject.tags & apart for subject in self._claim.subjects.values())
        unlikely = part.scope or "total" in self._cues or is_subject or axes(apart) == {"time"}
        return (_UNLIKELY if unlikely else 1.5) + unlike

    def _of_ratio(self, a: Value, b: Value) -> float:
        alike = kind_of(a) == kind_of(b) or (b.operation == "difference" and a.measure.key == b.measure.key)
        is_more, is_percent = abs(a.number) > abs(b.number), self._unit == "percent"
        if self._unit == "times":
            return 0.5 * (not alike) + 2 * (not is_more) + _mismatch(a, b) / 2 + (alike and is_part(b, a))
        if is_percent and self._is_of_stated(a, b):
            return self._stated.get(a, 2) / 2
        if is_percent and is_rate(b) and b.operation != "difference":
            return _NEVER
        if is_percent and self._next_figure and not self._next_figure.may_be(abs(b.number)):
            return _NEVER
        if _OF_A_CHANGE_OR_LOSS.match(self._claim.after):
            return 0.5 * (not alike) + (not is_part(a, b)) + 3 * (a.tags < b.tags) if self._is_as_named(a, b) else 3
        if is_percent and self._names_another_whole(b):
            return _NEVER
        if not alike:
            uncued = ("rate" if is_percent else "per") not in self._cues
            return uncued + 3.5 * (a.tags != b.tags) + 3 * (is_percent and is_more)
        return 1.5 * ("share" not in self._cues) + self._of_whole(a, b) + 2 * is_more if is_percent else 4

    @cached_property
    def _next_figure(self) -> Numeral | None:
        """The whole, if a figure gives it: "45% of the $9,402"."""
        following = next((one for one in self._sentence.claims if one.previous is self._claim), None)
        return following.numeral if following and re.fullmatch(r" of (?:the )?[$€£]", self._claim.after) else None

    def _is_of_stated(self, a: Value, b: Value) -> bool:
        """As in "45% of the $9,402 drop", or "a drop of $9,402 (53%), from $17,885"."""
        if self._stated.get(b) != 0 or is_rate(b) or abs(a.number) > abs(b.number):
            return False
        restates = self._stated.get(a) == 0 and (a.operation == "difference" or a.measure.is_change)
        of_next = self._next_figure and self._next_figure.may_be(abs(b.number)) and a in self._stated
        return bool(of_next or (restates and self._claim.before.strip() == "("))

    def _of_whole(self, part: Value, whole: Value) -> float:
        """The cost of taking a share of this whole."""
        if whole in self._stated and _OF_THAT.match(self._claim.after):
            return 0
        if is_part(part, whole) and whole.operation != "average":
            return 1.5 * (whole.operation == "sum" and self._results[whole.result].limited)
        after = tags_of(one for one in self._sentence.mentions if one.start > self._claim.numeral.start)
        is_named = self._claim.after.startswith(" of ") and after & (whole.tags - part.tags)
        return _mismatch(part, whole) + (0.5 if is_named else 2 if whole.tags & self._sentence.tags else 3)

    def _names_another_whole(self, whole: Value) -> bool:
        """Whether words such as "of total sales" say that a share is of something else."""
        after, named = self._claim.after, self._claim.noun & self.measures
        if after.startswith(" of ") and named and named.isdisjoint(whole.measure.words):
            return True
        is_one_row = (
            whole.operation == "cell"
            and whole.tags - self._sentence.tags
            and len(self._results[whole.result].table) > 1
        )
        return bool(_OF_ALL.match(after) and (whole.scope or is_one_row))

    def is_right_way_round(self, a: Value, b: Value) -> bool:
        """Whether the text measures `a` against `b`, and not the reverse."""
        if is_later(a, b) or is_later(b, a):
            subject = tags_of(self._claim.subjects.values() if self._claim.compared else ()) & self._sentence.tags
            of_a, of_b = bool(subject & (a.tags - b.tags)), bool(subject & (b.tags - a.tags))
            return of_a if of_a != of_b else is_later(a, b)
        if "all but" in (scope_of(a), scope_of(b)):
            return scope_of(b) == "all but"
        lead = self._prominence(a, b) - self._prominence(b, a)
        return lead > 0 or (not lead and not a.tags < b.tags)

    def _prominence(self, value: Value, other: Value) -> float:
        """How much a value looks like the subject of a comparison: named early, and not after "than"."""
        own, sentence = value.tags - other.tags, self._sentence
        if value.measure.key != other.measure.key and not own:
            after = self._claim.noun.union(re.findall(r"\w+", self._claim.after))
            return -len(after & (value.measure.key - other.measure.key))
        named = [mention for mention in sentence.mentions if mention.tags & own]
        if any(sentence.is_object(mention) and mention.start > self._claim.numeral.start for mention in named):
            return -2
        if named := [mention for mention in named if not sentence.is_object(mention)]:
            return 2 + 1 / (1 + named[0].start)
        return bool(own & sentence.around and not own & sentence.tags)


def _overlap(a: Value, b: Value) -> bool:
    """Whether one is a sum that takes in the other, so that only the remainder is of interest."""
    if (a.scope or b.scope) not in ("", "all but") and a.scope != b.scope:
        return True
    wholes = [whole for part, whole in ((a, b), (b, a)) if is_part(part, whole) or whole.scope == "all of"]
    return a.tags != b.tags and any(whole.operation in ("sum", "cell") and not is_rate(whole) for whole in wholes)


def _mismatch(a: Value, b: Value) -> float:
    """The cost of comparing a month with a year, or rows that differ in several ways."""
    if b.operation == "average" or is_part(a, b) or "all but" in (scope_of(a), scope_of(b)):
        return 0
    grains = [({tag.dimension for tag in value.tags}, scope_of(value)) for value in (a, b)]
    return 2.5 * (grains[0] != grains[1]) + 1.5 * (len(axes(a.tags ^ b.tags)) > 1)
