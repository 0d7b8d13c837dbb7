"""Describes how the words around a figure agree with a value, as clues such as "row: label, in the sentence".

Each clue has a weight in `weights.json`. The more that a value's clues weigh, the likelier it is the one meant.
"""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from heapq import nlargest
from importlib.resources import files

from zeus_nb.agent.figures.claims import Claim
from zeus_nb.agent.figures.tags import PERIODS, RowTag, Tags, phrase, tags_of
from zeus_nb.agent.figures.values import FILLERS, ColumnQuantity, Value, ValueSeries, is_later, measure_words
from zeus_nb.core.names import words

Group = tuple[str, ...]
"""Clues that come together, so that their weights are added up only once."""

_EACH = r"per|each|apiece|every|an? (?:day|week|month|quarter|year|hour|order|head|unit|line|customer)"
_CUE_WORDS = {
    "total": r"total\w*|together|combined|overall|all|across|add\w*|sum|cumulative|annual|whole|entire|both|plus",
    "average": r"averag\w+|avg|mean|typical\w*",
    "each": _EACH,
    "gap": r"gap|lead|margin (?:of|was)|differ\w+|swing|spread|apart|advantage|range of|step|premium|within",
    "change": r"chang\w+|grow\w*|grew|yoy|improv\w+|cut\w*|add(?:ed|ing|s)",
    "share": r"share|account\w*|contribut\w+|ma[kd]\w+ up|represent\w*|explain\w*",
    "rate": r"margins?|rates?|ratio|cents",
    "rest": r"others?|rest|remain\w+|else\w*|outside|without|excluding|leav\w+",
    "would": r"would|equals?|equivalent|impl\w+|worth",
}
_CUES = {name: re.compile(rf"\b(?:{cue})\b", re.IGNORECASE) for name, cue in _CUE_WORDS.items()}
_OF_A_CHANGE = re.compile(
    r"\s*of (?:\S+ ){0,3}?(?:decline|fall|drop|decrease|increase|rise|growth|gain|change|swing|gap|shortfall)"
)
_OF_THAT = re.compile(r" of (?:th(?:at|ose|ese|em|is)|it|the [$€£]?$)")
_HIGH = re.compile(
    r"\b(?:\w{3,}est|top|bottom|best|worst|lead\w*|peak\w*|most|least|rang\w+|spread|record|between|low|high)\b", re.I
)
_STATISTICS = {"median": "median", "mean": "average", "average": "average", "averaged": "average"}
_NAMINGS = (
    *("is the subject", "compared with", "may be the subject", "in the sentence", "named in part"),
    *("of a figure nearby", "of another figure", "in the question", "in the paragraph", "hinted at", "unnamed"),
)
_FAMILIES = {"previous": "time", "earlier": "time", "later": "time", "rest": "rows", "mean": "rows"}


@cache
def weights() -> dict[str, dict[str, float]]:
    """Those of the clues to what is `meant`, and of the signs that a match is `true`."""
    found: dict[str, dict[str, float]] = json.loads(files(__package__).joinpath("weights.json").read_text())
    return found


class Clues:
    """The clues for one claim. `stated` has the values of the text's other figures, nearest first."""

    def __init__(self, claim: Claim, series: Sequence[ValueSeries], stated: Mapping[Claim, Value]) -> None:
        self._claim, self._sentence, self._series, self._stated = claim, claim.sentence, series, stated
        self._known: Tags = frozenset().union(*(one.all_tags for one in series))
        dimensions = Counter(tag.dimension for tag in self._known)
        self._everywhere = frozenset(tag for tag in self._known if dimensions[tag.dimension] == 1)
        self._named_measures = claim.words & {word for one in series for word in one.measure.words}
        self._places: dict[Hashable, str] = {}
        """Where the nearest other figure stands that has a given number, kind, set of rows, result or tag."""
        for other, value in stated.items():
            for key in (value.size, ("kind", value.kind), (value.tags, value.rows), value.result, *value.tags):
                self._places.setdefault(key, self._place_of(other))
            self._places.setdefault(("form", value.form, value.measure.key), self._place_of(other))
        self._rows, self._subjects = cache(self._of_rows), cache(self._of_subjects)
        self._column, self._form, self._operand = cache(self._of_column), cache(self._of_form), cache(self._of_operand)
        self._beside_figures = cache(self._of_neighbours)
        meant = weights()["meant"]
        self.score = cache(self._score)
        self._row_weight = cache(lambda tags: self._weigh(self._rows("row", tags)))
        self._weigh = cache(lambda group: sum(meant.get(clue, 0.0) for clue in group))

    def _score(self, value: Value) -> float:
        return sum(map(self._weigh, self.of(value)))

    def rank(self, value: Value) -> float:
        """How likely a value is to be worked with."""
        groups = self._operand("first", value), self._rows("row", value.tags), self._column("column", value.measure)
        return sum(map(self._weigh, (*groups, self._subjects(value.tags, "", value.tags))))

    def best_named(self, values: Sequence[Value], most: int) -> list[Value]:
        """The values whose rows the text comes nearest to naming."""
        return nlargest(most, values, key=lambda value: self._row_weight(value.tags))

    def rank_series(self, series: ValueSeries) -> float:
        """How likely any value of a series is to be worked with."""
        best = self.best_named(series.cells, 1)[0]
        return self.rank(best) + any(value.measure is series.measure for value in list(self._stated.values())[:4])

    def of(self, value: Value) -> list[Group]:
        first = value.parts[0] if value.parts else value
        groups = [
            self._form(value.form, value.relation),
            self._rows("row", first.tags),
            self._column("column", value.measure),
            self._subjects(value.tags, "cell" if value.operation == "cell" else "", first.tags),
            self._operand("first" if value.parts else "alone", first),
        ]
        groups.append(self._beside_figures(value.measure.key, first.tags))
        if place := self._places.get(("form", value.form, value.measure.key)):
            groups.append((f"worked out like the figure {place}",))
        if value.parts and (place := self._places.get(value.size)):
            groups.append((f"alone: stated {place}",))
        if len(value.parts) == 2:
            second = value.parts[1]
            role = "previous" if value.relation == "previous" else "base"
            groups += [self._rows(role, second.tags - first.tags), self._operand("second", second)]
            groups.append(tuple(self._of_pair(value)))
            if first.measure.key != second.measure.key:
                groups.append(self._column("second column", second.measure))
        return groups

    def _of_neighbours(self, measure: frozenset[str], tags: Tags) -> Group:
        """A figure tends to keep the labels and periods of the one before it, unless its words bring in others."""
        claim = self._claim
        earlier = (other for other in self._stated if other.numeral.start < claim.numeral.start)
        other = next((one for one in earlier if one.sentence in (claim.sentence, claim.sentence.previous)), None)
        if not other:
            return ()
        last, since = self._stated[other], range(other.numeral.end, claim.numeral.end + len(claim.after))
        named = tags_of(one for one in self._sentence.mentions if one.start in since)
        new = {tag.dimension for tag in tags - last.tags - named} & {tag.dimension for tag in last.tags}
        where = f"{'same' if other.sentence is self._sentence else 'last'} sentence"
        where += ", turning away" * (claim.points_elsewhere or bool(claim.level))
        same = "the same" if last.measure.key == measure else "another"
        return (
            f"{'leaves' if new else 'keeps'} the rows of the {where}",
            f"{same} column & {'leaves' if new else 'keeps'}",
        )

    def _place_of(self, other: Claim) -> str:
        if other.sentence is self._sentence:
            return "before" if other is self._claim.previous else "after" if other.previous is self._claim else "nearby"
        return "in the paragraph" if other.sentence in self._sentence.paragraph else "elsewhere"

    @cached_property
    def cues(self) -> list[str]:
        """What the words beside the figure suggest about its operation."""
        claim = self._claim
        shares_its_words = re.fullmatch(r" and [$€£]?", claim.after)  # "5 and 6 a month".
        after = self._sentence.between(claim.numeral.end) if shares_its_words else claim.after
        nearby = f"{claim.header} {claim.before[-60:]} {re.split(r'[,;] |[(—]| and ', after)[0][:30]}"
        found = {name: cue.search(nearby) for name, cue in _CUES.items()} | {
            "moved": claim.moved or claim.numeral.sign > 0,
            "trend": claim.trend and not claim.moved and not claim.level,
            "compared": claim.compared,
            "minus": claim.numeral.sign < 0,
            "level": claim.level,
            "by": re.search(r"\bby\W+(?:\w+\W+)?$", claim.before),
            "of": re.match(r"\s*of ", after) and not _OF_A_CHANGE.match(after),
            "of a change": _OF_A_CHANGE.match(after),
            "out of": re.search(r"\bof (?:the |all |its )?[$€£]?$", claim.before) and len(claim.before) < 25,
            "restated": claim.previous and re.fullmatch(r"(?: \w+){0,2}\s*(?:\(|,? or )(?:\w+ )?[$€£]?", claim.before),
            "beside a part": claim.previous and re.fullmatch(r" (?:out )?of (?:the )?", claim.previous.before),
            "in words": claim.numeral.text.isalpha(),
        }
        return [claim.numeral.unit, *(name for name, present in found.items() if present)]

    def _of_form(self, form: str, relation: str) -> Group:
        operation = form.split()[0]
        general = f"{operation} of {_FAMILIES.get(relation, relation)}" if relation else operation
        compares = "comparison" if operation in ("difference", "change") else general
        return form, general, *(f"{name} & {cue}" for name in {general: 0, compares: 0} for cue in self.cues)

    def _of_rows(self, role: str, tags: Tags) -> Group:
        """A row with several labels is known by the one that is named best, so the others count for less."""
        found: list[str] = []
        for axis, timed in (("label", False), ("period", True)):
            own = [tag for tag in tags - self._everywhere if (tag.dimension in PERIODS) == timed]
            namings = {one.dimension: self._naming(one) for one in sorted(own, key=str)}.values()
            ranked = sorted(namings, key=_NAMINGS.index)
            found += [f"{role}: {axis} {how}" for how in ranked[:1]]
            found += [f"a further {axis} {how}" for how in ranked[1:][-1:]]
        return tuple(found)

    def _naming(self, tag: RowTag) -> str:
        """How plainly the text names a label or a period."""
        claim, sentence, subject = self._claim, self._sentence, self._claim.subjects.get(tag.dimension)
        if tag in claim.baseline:
            return "compared with"
        if subject and tag in subject.tags:
            return "is the subject" if subject.firm else "may be the subject"
        if tag in sentence.tags:
            return "in the sentence" if tag in claim.free_tags else "of another figure"
        if (place := self._places.get(tag)) in ("before", "after", "nearby"):
            return "of a figure nearby"
        if self._is_partly_named(tag):
            return "named in part"
        if tag in sentence.asked:
            return "in the question"
        if tag in sentence.around or place == "in the paragraph":
            return "in the paragraph"
        return "hinted at" if not sentence.words.isdisjoint(words(f"{tag.dimension} {tag.value}")) else "unnamed"

    def _is_partly_named(self, tag: RowTag) -> bool:
        """As "deep discounts" names the label "Deep (over 40%)", and "overtime" the flag of that name."""
        own = frozenset(phrase(tag.value)) - FILLERS if isinstance(tag.value, str) else frozenset()
        return not own.isdisjoint(self._claim.words | self._claim.words_after)

    def _of_subjects(self, tags: Tags, role: str, first: Tags) -> Group:
        """The labels and periods that the figure is given to, and that a value, or its `first` operand, lacks."""
        claim, found = self._claim, []
        for dimension, subject in claim.subjects.items():
            if subject.tags & self._known - self._everywhere and not subject.tags & (first | tags - claim.baseline):
                own = {tag for tag in first | tags - claim.baseline if tag.dimension == dimension}
                how = "firm" if subject.firm else "loose" if subject.tags & self._sentence.tags else "carried over"
                fault = "other" if own and not own & claim.loosely_named else "no"
                turns = claim.points_elsewhere or claim.level == "from" or own & claim.free_tags
                excused = turns and not (subject.firm and fault == "other" and role)
                axis = "period" if dimension in PERIODS else "label"
                found.append(f"excused: {fault} row, {how}" if excused else f"against: {fault} {axis}, {how}")
                found += [f"against: {fault} row for a cell"] * bool(role and not excused)
        unused = {tag.dimension for tag in claim.baseline & self._known} - {t.dimension for t in claim.baseline & tags}
        found += ["against: not what it is compared with"] * bool(unused & {tag.dimension for tag in tags} and not role)
        return tuple(dict.fromkeys(found))

    def _of_column(self, role: str, measure: ColumnQuantity) -> Group:
        claim, own = self._claim, measure.words or measure.key
        places = {
            "is its noun": claim.noun,
            "beside it": claim.words,
            "after it": claim.words_after,
            "in the sentence": self._sentence.words,
            "in the question": self._sentence.asked_words,
            "in the paragraph": self._sentence.words_around,
        }
        how = next((name for name, said in places.items() if own & said), "unnamed")
        found = [f"{role}: {how}"]
        if how != "unnamed" and not own <= places[how]:
            found.append(f"{role}: named in part")
        if role == "column" and self._named_measures and not own & self._named_measures:
            found.append("against: another column is named")
        said = {word: name for word, name in _STATISTICS.items() if word in claim.words}.values()
        if role == "column" and said and measure.statistic:
            found.append("the statistic that is named" if measure.statistic in said else "against: another statistic")
        if self._claim.numeral.unit in ("money", "plain"):
            found.append(f"{role}: {'whole' if measure.is_whole else 'fractional'} & {claim.numeral.unit}")
            units = {c.numeral.unit for c, v in self._stated.items() if v.kind == measure.key} & {"money", "plain"}
            found += [f"{role}: elsewhere in another unit"] * bool(units and claim.numeral.unit not in units)
        return tuple(found)

    def _of_operand(self, role: str, value: Value) -> Group:
        found = [f"{role}: {value.operation}"] if role != "alone" else []
        keys = {"stated": value.size, "rows": (value.tags, value.rows), "kind": ("kind", value.kind)}
        found += [f"{role}: {name} {place}" for name, key in keys.items() if (place := self._places.get(key))]
        if role != "second" and (place := self._places.get(value.result)):
            found.append(f"result used {place if place.startswith(('in', 'else')) else 'in the sentence'}")
        if not value.tags & self._sentence.tags:
            found += [f"{role}: {mark}" for key in (value, value.tags) for mark in self._marks.get(key, ())]
        if value.measure.is_implied:
            found.append("an implied column")
        if value.operation in ("sum", "average") and (role == "alone" or value.size not in self._places):
            found += self._of_total(role, value)
        if len(value.parts) == 2 and value.size not in self._places:
            found += ["a second step", f"first step: {value.form}", *self._of_pair(value)]
            found += self._of_total("first", value.parts[0]) if value.parts[0].scope else ()
            found += self._column("second column", value.parts[1].measure) if value.relation == "columns" else ()
            found += [f"first step: {value.operation} & {cue}" for cue in self._sentence_cues]
        return tuple(found)

    def _of_total(self, role: str, value: Value) -> Iterator[str]:
        if value.operation == "sum" and (value.measure.is_rate or not value.measure.adds_up):
            yield "a sum of rates or averages"
        if value.operation == "average" and role != "alone" and "average" in self._sentence_cues:
            yield "an average, as said"
        if not value.scope:
            return
        yield f"{role}: some rows"
        yield from (f"rows: {'all but' if value.scope == 'all but' else 'some'} & {cue}" for cue in self._gathering)
        scope, _, last = value.scope.rpartition(" ")
        if not last.isdigit():
            yield f"rows: {scope if scope == 'those called' else value.scope}"
        elif int(last) in self._sentence.sizes:
            yield "rows: as many as it says"
        else:
            yield "rows: a few, unsaid"
            if role != "second" and any(claim.numeral.kind == "selection" for claim in self._sentence.claims):
                yield "against: another number of rows"

    @cached_property
    def _named(self) -> set[frozenset[str]]:
        return {one.measure.words for one in self._series if one.measure.words & self._sentence.words}

    @cached_property
    def _gathering(self) -> list[str]:
        return [cue for cue in self.cues if cue in ("total", "rest")]

    @cached_property
    def _sentence_cues(self) -> list[str]:
        return [name for name in ("average", "each", "rate", "share") if _CUES[name].search(self._sentence.text)]

    @cached_property
    def _marks(self) -> dict[Hashable, list[str]]:
        """The cells and the periods that a text may mean without naming them."""
        found: dict[Hashable, list[str]] = {}
        extreme = "an extreme, as said" if _HIGH.search(self._sentence.text) else "an extreme"
        for series in (series for series in self._series if len(series.cells) > 2):
            found |= {cell: [extreme] for cell in series.extremes}
            for peers in (peers for peers in series.peers if peers.axis == "time" and peers.shared == series.common):
                found[peers.values[0].tags] = ["the earliest" + ", after from" * (self._claim.level == "from")]
                found[peers.values[-1].tags] = ["the latest"]
        return found

    def _of_pair(self, value: Value) -> Iterator[str]:
        (first, second), operation, family = value.parts, value.operation, _FAMILIES.get(value.relation, value.relation)
        stated = [part.size in self._places for part in value.parts]
        named = {first.measure.words, second.measure.words} <= self._named
        is_rest = family == "whole" and operation == "difference" and second.operation == "cell" and not stated[1]
        found = {
            f"two results & {family}": first.result != second.result,
            "both columns named": named and first.measure.key != second.measure.key,
            "of that, as said": stated[1] and _OF_THAT.match(self._claim.after),
            "two sets of rows": first.rows not in ("", "all but") and second.rows == first.rows and family != "time",
            "a part of a set of rows": family == "part" and second.rows,
            f"{operation} with its own second operand": second in first.parts,
            f"{operation} with its own first operand": first in second.parts,
            "one stated, and unrelated": family == "stated" and not all(stated),
            f"both stated & {operation}": all(stated),
            f"{operation} of rates": first.is_rate,
            "a part of a limited result": family == "part" and second.is_limited,
            "against: the rest of another row": is_rest and self._names_others(second.tags - first.tags),
        }
        yield from (clue for clue, holds in found.items() if holds)
        if operation == "ratio":
            yield from self._of_ratio(value, first, second)
        elif operation in ("difference", "change"):
            yield from self._of_comparison(value, first, second)

    def _names_others(self, tags: Tags) -> bool:
        named = {tag.dimension for tag in self._sentence.tags}
        return any(tag.dimension in named for tag in tags) and not tags & self._sentence.around

    def _of_ratio(self, value: Value, first: Value, second: Value) -> Iterator[str]:
        yield f"ratio {'above' if abs(value.number) > 1 else 'below'} 1 & {self._claim.numeral.unit}"
        if second.number < 0 < first.number:
            yield "ratio to a loss"
        if value.relation == "columns" and "profit" in first.measure.words and "sale" in second.measure.words:
            yield "a margin, as said" if "margin" in self._sentence.words | self._claim.words else "a margin"
        elif value.relation == "columns":
            yield f"ratio of {first.measure.is_whole:d} to {second.measure.is_whole:d} whole columns"
        if "of a change" in self.cues and (second.operation == "difference" or second.measure.is_change):
            yield "a share of a change, as said"

    def _of_comparison(self, value: Value, first: Value, second: Value) -> Iterator[str]:
        claim, family = self._claim, _FAMILIES.get(value.relation, value.relation)
        own, other = first.tags - second.tags, second.tags - first.tags
        if family != "time":
            yield f"{'positive' if value.number > 0 else 'negative'}, {'said' if claim.direction else 'unsaid'}"
        if not claim.direction:
            return
        unsure = tags_of(mention for mention in self._sentence.mentions if not mention.sure)
        subjects = tags_of(claim.subjects.values()) - claim.baseline - unsure
        after = measure_words(claim.after[:30]) if claim.compared and family == "columns" else frozenset()
        places = self._places.get(first.size), self._places.get(second.size)
        if (
            (claim.baseline & own and not claim.baseline & other)
            or (family == "rows" and subjects & other and not subjects & own)
            or (after & first.measure.key - second.measure.key and not after & second.measure.key - first.measure.key)
            or (claim.compared and places == ("after", "before") and len(claim.after) < 40)
        ):
            yield "against: the wrong way round"
        if is_later(second, first) and not claim.baseline & other:
            yield "against: backwards in time"
