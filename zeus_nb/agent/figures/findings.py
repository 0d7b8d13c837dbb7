"""Checks what a text concludes beyond its numbers: a rise or a fall, a highest or a lowest, and a name."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, permutations
from typing import NamedTuple

from zeus_nb.agent.figures.claims import Claim, Sentence
from zeus_nb.agent.figures.limits import Cutoff, QueryCutoffs
from zeus_nb.agent.figures.results import ResultValues
from zeus_nb.agent.figures.tags import TagMention, axes
from zeus_nb.agent.figures.values import Value, ValueSeries, is_later, measure_words

Span = tuple[int, int]

_SUPERLATIVE = re.compile(
    r"(?<![-\w])(?<!\bat )(?:(?P<high>highest|largest|biggest|greatest|maximum|most|peak(?:ed|s)?)"
    r"|lowest|smallest|minimum|fewest|least)\b(?! of\b)",
    re.IGNORECASE,
)
_QUALIFIED = re.compile(
    r"\b(?:second|third|fourth|fifth|\d+(?:st|nd|rd|th)|next|among|one of|two|three|four|five|other|after|since|until"
    r"|previous|not|no|never|outside|except|excluding|apart|than|behind|below|above|nearly|almost|despite|early|its"
    r"|first|remaining|rest|recent|per|again|both|then|morning|evening)\b|n['’]t",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[;:]|,(?! (?:at|with) [-$€£]*\d)(?!\d)|\b(?:and|but|while|whereas|yet|though|although)\b")
_NAME = r"(?P<name>[A-Z][\w&'’-]*(?: [A-Z][\w&'’-]*){0,3})"
_NAMED_AS_TOP = (
    re.compile(
        r"\b(?i:top|best|worst|leading|leader|winner|first|most \w+|\w{2,}est)\b(?: \w+){0,4}? +(?:is|was) +(?:the +)?"
        rf"{_NAME}"
    ),
    re.compile(
        rf"^[\s\d.)-]*(?:The )?{_NAME}(?: [a-z]+)?? +(?:leads|led|tops|ranks first|comes first"
        r"|(?:is|was|has|had|sells|sold) (?:the|our) +(?:top|best|worst|leading|most|\w{2,}est))\b"
    ),
)
_NAMED_BEFORE = re.compile(
    rf"{_NAME}(?: (?:region|store|team|segment|category))?\s*"
    r"(?::|\(|\||[-–—] | (?:had|has|made|sold|earned|with|at|is|was)(?: \w+ of)? )\s*[$€£]?$"
)
_ORDINARY = measure_words(
    "yes no maybe it this that there they these those he she we you i the a an one each both all none what which who "
    "answer result example conclusion caveat finding "
    "total subtotal grand overall combined together sum average mean median count number amount value other rest net "
    "change difference gap growth share rate ratio margin sales revenue profit loss cost price volume spend income "
    "top bottom best worst peak high low max min maximum minimum range note summary today now before after year month "
    "quarter week day current previous prior last next first second third company business team everyone everything "
    "monday tuesday wednesday thursday friday saturday sunday weekday weekend spring summer autumn fall winter"
)
_ABOUT_A_FEW = re.compile(
    r"\b(?:(?:top|bottom|first|last|latest|these|those|the)[ -]"
    r"(?:\d+|two|three|four|five|six|seven|eight|nine|ten|twenty)\b"
    r"|(?:\d+|two|three|four|five|ten) (?:most|least|best|worst|\w{3,}est)\b|(?:between|of|among) (?:them|these|those)"
    r"|together|combined|shown|listed)",
    re.IGNORECASE,
)
_SAME_MOVE = re.compile(r"(?:[\s,()→$€£]|\b(?:from|to|at|in|a|an|of|drop|fall|rise|gain|increase|decrease|decline)\b)*")
_NEXT_MOVE = re.compile(r";|\b(?:and|but|then|before)\b")
_TOTAL = re.compile(r"\b(?:total\w*|overall|all|altogether|average|whole|entire)\b", re.IGNORECASE)


_WORKED_OUT = frozenset({"margin", "rate", "share", "change", "growth", "gap", "average"})
_DIGITS = re.compile(r"[-−$€£]*\d[\d,.]*[%KMB]?")


class Extreme(NamedTuple):
    """A plain claim of a highest or a lowest."""

    high: bool
    measured: frozenset[str]
    """The words after the superlative."""
    claim: Claim | None
    """Its figure, if that is a cell."""
    subject: TagMention | None


@dataclass
class Findings:
    """The conclusions of a text, given the value that each of its figures was traced to."""

    sentences: Sequence[Sentence]
    series: Sequence[ValueSeries]
    results: Sequence[ResultValues]
    values: Mapping[Claim, Value]
    names: Sequence[str]
    """Those of the tables and their columns."""

    def refuted(self) -> Iterator[Span]:
        """The figures and names of the conclusions that the rows speak against."""
        for sentence in self.sentences:
            yield from self._wrong_trends(sentence)
            yield from self._wrong_starts(sentence)
            yield from self._unrelated_ends(sentence)
            yield from self._wrong_extremes(sentence)
            yield from self._unknown_names(sentence) if self.results else ()

    def _wrong_trends(self, sentence: Sentence) -> Iterator[Span]:
        """As in "rose from 1,200 to 900", or "fell from 1,200 to 900" when 900 came first."""
        for first, second in pairwise(sentence.claims):
            ends_one_move = {first.level, second.level} == {"from", "to"} and not _NEXT_MOVE.search(second.before)
            if not ends_one_move or first not in self.values or second not in self.values:
                continue
            old, new = (self.values[claim] for claim in sorted((first, second), key=lambda claim: claim.level))
            trend = first.trend or second.trend or self._moved_before(first)
            # In a long series, either figure may also be another period's.
            is_short = all(len(one.table) <= 12 for one in self.results if one.name in (old.result, new.result))
            backwards = is_short and is_later(old, new)
            against = (new.number - old.number) * trend < 0 and max(old.number, new.number) > 0
            dated = bool((old.tags ^ new.tags) & sentence.tags)
            if trend and (against or (backwards and not dated and old.operation == new.operation == "cell")):
                yield from ((claim.numeral.start, claim.numeral.end) for claim in (first, second))

    def _wrong_starts(self, sentence: Sentence) -> Iterator[Span]:
        """As in "273 an order, down from 133"."""
        for now, then in pairwise(sentence.claims):
            new, old = self.values.get(now), self.values.get(then)
            if new and old and new.kind == old.kind and re.search(r"\b(?:up|down) from \W*$", then.before):
                is_against = (new.number - old.number) * then.trend < 0 and max(new.number, old.number) > 0
                yield from [(then.numeral.start, then.numeral.end)] * is_against

    def _unrelated_ends(self, sentence: Sentence) -> Iterator[Span]:
        """As in "fell 25% to 950", when the fall is another period's, or ends at another figure."""
        found = [(claim, self.values[claim]) for claim in sentence.claims if claim in self.values]
        for (move, change), (level, value) in permutations(found, 2):
            is_level = level.level or level.before.endswith((" at ", " at $"))
            if not (move.moved and is_level and len(change.parts) == 2 and is_later(*change.parts)):
                continue
            first, last = sorted((move.numeral, level.numeral), key=lambda numeral: numeral.start)
            belong_together = _SAME_MOVE.fullmatch(_DIGITS.sub("", sentence.between(first.end, last.start)))
            end = change.parts[level.level == "from"]
            differs = end.kind == value.kind and not math.isclose(end.number, value.number, rel_tol=1e-3)
            if belong_together and differs:
                yield from ((numeral.start, numeral.end) for numeral in (first, last))

    def _moved_before(self, claim: Claim) -> int:
        """The direction of the change that a "from" spells out, as in "fell 25%, from 1,200 to 900"."""
        change = claim.previous
        follows = re.fullmatch(r"[\s,(]*from\s*[$€£]?", claim.before)
        return change.moved if change and follows and change in self.values else 0

    def _wrong_extremes(self, sentence: Sentence) -> Iterator[Span]:
        for extreme in self._extremes(sentence):
            values = [self.values[extreme.claim]] if extreme.claim else self._values_named(extreme)
            place = extreme.claim.numeral if extreme.claim else extreme.subject
            if place and values and not any(self._is_extreme(value, extreme) for value in values):
                yield place.start, place.end

    def _extremes(self, sentence: Sentence) -> Iterator[Extreme]:
        ends = [0, *(end.end() for end in _CLAUSE_END.finditer(sentence.text)), len(sentence.text)]
        for start, end in pairwise(ends):
            clause, span = sentence.text[start:end], range(sentence.start + start, sentence.start + end)
            word = _SUPERLATIVE.search(clause)
            if not word or _QUALIFIED.search(clause):
                continue
            following = re.split(r"\b(?:is|was|at|with|in)\b|[(,]", clause[word.end() :])[0].split()[:3]
            claim = next((claim for claim in sentence.claims if claim.numeral.start in span), None)
            is_cell = claim and claim in self.values and self.values[claim].operation == "cell"
            named = [one for one in sentence.mentions if one.start in span and one.sure]
            opening = [one for one in named if not sentence.between(span.start, one.start).strip()]
            labels = [one for one in named if axes(one.tags) != {"time"}] or opening
            subject = labels[0] if len(labels) == 1 else None
            yield Extreme(bool(word["high"]), measure_words(" ".join(following)), claim if is_cell else None, subject)

    def _values_named(self, extreme: Extreme) -> list[Value]:
        """The cells and totals of the subject, in the column that the words name."""
        tags = extreme.subject.tags if extreme.subject else frozenset()
        named = (series for series in self.series if series.measure.words and series.measure.words <= extreme.measured)
        values = (
            value for series in named for value in (*series.cells, *series.totals) if value.operation != "average"
        )
        return [value for value in values if (tags <= value.tags if axes(tags) == {"time"} else tags & value.tags)]

    def _is_extreme(self, value: Value, extreme: Extreme) -> bool:
        """Whether no row beats a value's own, in the measure named or, if that is not clear, in any."""
        dimensions = measure_words(" ".join(tag.dimension for tag in value.tags))
        unexplained = extreme.measured - value.measure.key
        if unexplained - dimensions - _ORDINARY - {"by"} or unexplained & _WORKED_OUT:
            return True  # It may be the highest by something that is no column.
        own = [
            series
            for series in self.series
            if series.result.name == value.result and (not series.measure.is_implied or value in series.cells)
        ]
        for series in [one for one in own if one.measure.words & extreme.measured] or own:
            groups = [peers.values for peers in series.peers if len(peers.values) > 1 and series.result.whole]
            for group in [series.cells, *groups]:
                numbers = [one.number for one in group]
                ends = {max(numbers) if extreme.high else min(numbers)}
                if losses := [number for number in numbers if number < 0]:  # "The biggest loss" is the lowest number.
                    ends |= {min(losses), max(losses)}
                rows = [value] if value in group else [one for one in group if one.tags == value.tags]
                if any(row.number in ends for row in rows):
                    return True
        return False

    def _unknown_names(self, sentence: Sentence) -> Iterator[Span]:
        """Names that stand where a row's label should, and are in no row."""
        names_a_row = any(mention.sure and axes(mention.tags) != {"time"} for mention in sentence.mentions)
        for match in filter(None, (pattern.search(sentence.text) for pattern in _NAMED_AS_TOP)):
            if not names_a_row and self._is_unknown(match, sentence, sentence.start):
                yield sentence.start + match.start("name"), sentence.start + match.end("name")
        for claim in sentence.claims:
            value, start = self.values.get(claim), claim.numeral.start - len(claim.before)
            before = _NAMED_BEFORE.search(claim.before)
            if not before or not value or value.operation != "cell" or value.tags & sentence.tags:
                continue
            labelled = any(isinstance(tag.value, str) for result in self.results for tag in result.row_tags)
            if (labelled or value.tags) and self._is_unknown(before, sentence, start):
                yield start + before.start("name"), start + before.end("name")
                yield claim.numeral.start, claim.numeral.end

    def _is_unknown(self, match: re.Match[str], sentence: Sentence, offset: int) -> bool:
        name, start, end = match["name"], offset + match.start("name"), offset + match.end("name")
        if any(mention.start < end and start < mention.end for mention in sentence.mentions) or self._may_spell_code(
            name
        ):
            return False
        words = measure_words(name)
        is_form_of_word = re.search(r"(?:est|ly|ed|ing)$", name) and len(name) > 5
        known = words <= _ORDINARY | {"s"} or words & self._known_words or name.casefold() in self._known_words
        return not is_form_of_word and not name.isupper() and not known

    def _may_spell_code(self, name: str) -> bool:
        """Whether rows are labelled by codes, which a writer may rightly spell out: Newark for EWR, Texas for TX."""
        labels = {tag.value for result in self.results for tag in result.row_tags if isinstance(tag.value, str)}
        codes = (label for label in labels if re.fullmatch(r"[A-Z\d]{1,4}|[a-z]{3}", label))
        return any(len(code) > 2 or not code.isalpha() or code[0] == name[0] for code in codes)

    @cached_property
    def _known_words(self) -> frozenset[str]:
        """Those of the schema and the queries, and those that the text also writes in lower case."""
        ordinary = (word for sentence in self.sentences for word in re.findall(r"\b[a-z]+", sentence.text))
        own = (text for r in self.results for text in (*r.data.column_names, r.query if len(r.table) else ""))
        known = " ".join([*self.names, *own, *ordinary])
        return (measure_words(known) | measure_words(known.casefold())) - {"s", "the"}

    def cautions(self, limits: QueryCutoffs, question: str) -> Iterator[str]:
        """Sentences about each total or extreme that covers only some of the rows, where the text does not say so."""
        for claim, value in self.values.items():
            sentence = claim.sentence
            for leaf in _leaves(value):
                part = limits.of_aggregate(leaf.result)
                is_total = leaf.operation in ("sum", "average") and not leaf.scope and not leaf.tags & sentence.tags
                if not part and is_total and _TOTAL.search(sentence.text):
                    part = limits.of_rows(leaf.result)
                if part and not _is_admitted(part, sentence, question):
                    yield _caution(leaf.result, part)
        for sentence in self.sentences:
            for extreme in self._extremes(sentence):
                yield from self._caution_of_extreme(extreme, sentence, limits, question)

    def _caution_of_extreme(
        self, extreme: Extreme, sentence: Sentence, limits: QueryCutoffs, question: str
    ) -> Iterator[str]:
        """One result that holds all the rows, or was sorted for this extreme, is enough."""
        labelled = [one.name for one in self.results if extreme.subject and extreme.subject.tags & one.row_tags]
        names = [self.values[extreme.claim].result] if extreme.claim else labelled
        measured = {word for series in self.series for word in series.measure.words & extreme.measured}
        parts = [limits.of_rows(name) or limits.of_aggregate(name) for name in names]
        doubts = [part for part in parts if part and not _keeps_extreme(part, extreme, measured, sentence)]
        if doubts and len(doubts) == len(parts) and not _is_admitted(doubts[0], sentence, question):
            yield _caution(names[0], doubts[0])


def _caution(result: str, part: Cutoff) -> str:
    return f"A total, average or extreme in {result} covers {part}, so it may not hold for all the data."


def _leaves(value: Value) -> list[Value]:
    return [leaf for part in value.parts for leaf in _leaves(part)] or [value]


def _is_admitted(part: Cutoff, sentence: Sentence, question: str) -> bool:
    said = f"{question}\n{sentence.lead_in}\n{sentence.text}"
    return bool(re.search(r"\bsampl", said, re.IGNORECASE) if part.sampled else _ABOUT_A_FEW.search(said))


def _keeps_extreme(part: Cutoff, extreme: Extreme, measured: set[str], sentence: Sentence) -> bool:
    """Whether the rows were sorted so that the limit kept the highest, or the lowest, of the columns named."""
    key = measure_words(part.order.split(",")[0])
    by_position = any(word.isdigit() for word in key)
    if not key or (measured and not by_position and not measured & key):
        return False
    of_losses = bool(sentence.words & measure_words("loss lost drop fall decline decrease drag negative"))
    return ("desc" in key) == extreme.high or of_losses or part.rows == 1
