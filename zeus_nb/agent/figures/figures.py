"""Traces each figure of a model's text to the results that it was written from."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from zeus_nb.agent.figures.claims import Claim, read_sentences
from zeus_nb.agent.figures.findings import Findings
from zeus_nb.agent.figures.limits import QueryCutoffs
from zeus_nb.agent.figures.matching import Matcher
from zeus_nb.agent.figures.numerals import Numeral, find_numerals
from zeus_nb.agent.figures.results import ResultValues
from zeus_nb.agent.figures.tags import Tags, day_tags, find_labels, find_periods, phrase
from zeus_nb.agent.figures.values import Value, describe, read_series
from zeus_nb.core.names import words
from zeus_nb.core.outputs import FigureOrigin
from zeus_nb.core.table import Table

_MOST_WORKED_OUT = 200
"""Figures of one text for which arithmetic is tried. Any more stay marked."""
_MOST_STATED = 30
_EMPHASIS = re.compile(r"[*`]|(?<!\w)_+|_+(?!\w)")
_BULLET = re.compile(r"^( *)\* ", re.MULTILINE)
_THRESHOLD = re.compile(r"(?:(?<!<)>=?|<=?|\bbetween|\band|\binterval)\s*'?-?(\d+(?:\.\d+)?)", re.IGNORECASE)
_QUOTED = re.compile(r"'((?:[^']|'')*)'")
_LENGTH_OF_TIME = re.compile(r"-(?:year|month|week|day)\b| (?:\w+ )?(?:years|quarters|months)\b")
_ABOUT_THE_TEXT = re.compile(
    r" (?:\w+ )?(?:things?|reasons?|caveats?|factors?|drivers?|causes?|ways?|takeaways?|findings?|patterns?|stories"
    r"|problems?|issues?|steps?|waves?|parts?|charts?|questions?|explanations?|notes?|exceptions?)\b"
)


@dataclass(frozen=True)
class Checked:
    """What the check found in one text."""

    unverified: tuple[str, ...]
    """The figures, and the names given as findings, that the rows do not bear out, as they are written."""
    figures: tuple[FigureOrigin, ...]
    """Each of them and every other figure, in order, with where it came from."""
    cites_rows: bool
    """Whether the text has a figure or a label that is in the rows."""
    cautions: tuple[str, ...] = ()
    """Sentences for the answer's warnings, about totals and extremes that cover only some of the rows."""


def check_figures(
    text: str,
    tables: Mapping[str, Table] | Sequence[Table],
    *,
    question: str = "",
    facts: Iterable[float] = (),
    names: Iterable[str] = (),
    dialect: str = "duckdb",
) -> Checked:
    """Check a text against results, given by name or in the order r1, r2...

    `facts` are numbers known without a query, `names` those of tables and columns, and `dialect` that of the queries.
    """
    named = tables if isinstance(tables, Mapping) else {f"r{n}": table for n, table in enumerate(tables, 1)}
    check = _Check(text, named, question, list(facts), list(names))
    origins = check.trace()
    findings = Findings(check.sentences, check.series, check.results, check.values, check.names)
    origins |= dict.fromkeys(findings.refuted())
    figures = tuple(FigureOrigin(start=start, end=end, origin=origins[start, end]) for start, end in sorted(origins))
    return Checked(
        unverified=tuple(dict.fromkeys(text[one.start : one.end] for one in figures if one.origin is None)),
        figures=figures,
        cites_rows=check.cites_rows,
        cautions=tuple(dict.fromkeys(findings.cautions(QueryCutoffs(named, dialect), question))),
    )


class _Check:
    def __init__(
        self, text: str, tables: Mapping[str, Table], question: str, facts: list[float], names: list[str]
    ) -> None:
        # Markdown's marks give way to spaces, so that offsets stay as they are.
        self._text = _EMPHASIS.sub(lambda marks: " " * len(marks[0]), _BULLET.sub(r"\1- ", text))
        self._question, self._facts, self.names = question, facts, names
        numerals = find_numerals(self._text)
        results = (ResultValues(name, table, f"{text}\n{question}", numerals) for name, table in tables.items())
        self.results = [result for result in results if result.data.num_columns]
        self.series = read_series(self.results)
        self._known: Tags = frozenset().union(
            *(r.row_tags | r.filters for r in self.results), *(s.tags for s in self.series)
        )
        self._labels = find_labels(self._text, self._known)
        self._numerals = [numeral for numeral in numerals if not self._is_in_label(numeral)]
        self._periods = find_periods(self._text, self._numerals)
        in_question = [*find_labels(question, self._known), *find_periods(question, self._asked)]
        self._asked_tags: Tags = frozenset().union(*(mention.tags for mention in in_question))
        self._dates = [numeral for numeral in self._numerals if self._is_date(numeral)]
        figures = [numeral for numeral in self._numerals if numeral not in self._dates]
        periods = [one for one in self._periods if not any(one.start == figure.start for figure in figures)]
        labels = [one for one in self._labels if not any(p.start <= one.start < p.end for p in periods)]
        self.sentences = read_sentences(self._text, figures, [*labels, *periods], self._asked_tags, question)
        self.values: dict[Claim, Value] = {}
        self._from_rows = False

    @property
    def cites_rows(self) -> bool:
        in_rows = frozenset().union(*(result.row_tags for result in self.results))
        mentions = (*self._labels, *self._periods)
        return bool(self.values) or self._from_rows or any(mention.tags & in_rows for mention in mentions)

    def trace(self) -> dict[tuple[int, int], str | None]:
        """The origin of each figure, by its span. Cells are found first, as arithmetic may build on them."""
        claims = [claim for sentence in self.sentences for claim in sentence.claims]
        counted = [claim for claim in claims if claim.numeral.kind != "selection"]
        self.values = {claim: cell for claim in counted if (cell := Matcher(claim, self.series, {}).precise_cell())}
        plain = {claim: cell for claim in counted if (cell := self._matcher(claim).plain_cell())}
        given = {claim: self._given(claim) for claim in claims if claim not in plain}
        self.values = {claim: cell for claim, cell in (self.values | plain).items() if not given.get(claim)}
        wanted = [claim for claim, origin in given.items() if not origin][:_MOST_WORKED_OUT]
        failed = [claim for claim in wanted if not self._work_out(claim)]
        for claim in failed:  # It may build on a figure that comes after it.
            later = (one for one in wanted if one.numeral.start > claim.numeral.start and one in self.values)
            if any(one.sentence.paragraph is claim.sentence.paragraph for one in later):
                self._work_out(claim)
        origins = given | {claim: describe(value) for claim, value in self.values.items()}
        spans = {(c.numeral.start, c.numeral.end): origins[c] for c in claims if origins[c] or self._is_figure(c)}
        return spans | dict(self._traced_dates())

    def _work_out(self, claim: Claim) -> bool:
        if value := self._matcher(claim).likeliest():
            self.values[claim] = value
        else:
            self.values.pop(claim, None)
        return bool(value)

    def _matcher(self, claim: Claim) -> Matcher:
        def distance(other: Claim) -> tuple[bool, int]:
            return other.sentence is not claim.sentence, abs(other.numeral.start - claim.numeral.start)

        nearest = sorted((other for other in self.values if other is not claim), key=distance)[:_MOST_STATED]
        return Matcher(claim, self.series, {other: self.values[other] for other in nearest})

    def _is_figure(self, claim: Claim) -> bool:
        """Whether words that were not traced claim a number at all. "Two things stand out" and "five-year" do not."""
        if claim.numeral.kind == "fraction":
            is_quantile = any(other.numeral.bound for other in claim.sentence.claims)  # "Half are under $152".
            return not is_quantile and self._matcher(claim).names_a_share()
        is_aside = _ABOUT_THE_TEXT.match(claim.after) or _LENGTH_OF_TIME.match(claim.after)
        return not (claim.numeral.text.isalpha() and is_aside)

    def _given(self, claim: Claim) -> str | None:
        """The origin of a figure that needs no cell: a count of rows, or one from the question, a filter or a name."""
        numeral = claim.numeral
        written = {rounding.value for rounding in numeral.roundings}
        if counted := self._counted(claim):
            return counted
        if any(written & {r.value for r in asked.roundings} for asked in self._asked if _same_unit(asked, numeral)):
            return "the question"
        if numeral.unit == "plain" and any(numeral.may_be(fact) for fact in self._facts):
            return "the tables' schema"
        for result in self.results:
            thresholds = {
                float(n) * scale
                for n in _THRESHOLD.findall(result.query)
                for scale in ((1, 100) if numeral.unit == "percent" else (1,))
            }
            if (numeral.bound or claim.after.startswith("-")) and thresholds & set(map(float, written)):
                return f"{result.name}: a condition of its query"
            if any(
                self._is_quoted_from(text, claim, bool(result.cells)) for text in (*result.texts, *result.table.cut)
            ):
                self._from_rows = True
                return f"{result.name}: a text in its rows"
        return "a name in the data" if self._is_part_of_name(claim) else None

    def _is_quoted_from(self, text: str, claim: Claim, beside_numbers: bool) -> bool:
        """Whether a text holds the figure. A long label in a table of numbers would only do so by chance."""
        if not re.search(r"\d", text) or re.fullmatch(r"[-$€£]*[\d,.]+%?", text):
            return False
        neighbours = {*phrase(claim.before)[-1:], *phrase(claim.after)[:1]}
        if beside_numbers and len(text.split()) > 3 and neighbours.isdisjoint(phrase(text)):
            return False
        written = {rounding.value for rounding in claim.numeral.roundings}
        return any(
            one.roundings and one.roundings[0].value in written and _same_unit(one, claim.numeral)
            for one in find_numerals(text)
        )

    def _counted(self, claim: Claim) -> str | None:
        numeral = claim.numeral
        if numeral.unit != "plain" or numeral.sign or claim.moved or re.search(r"\.\d+$", numeral.text):
            return None
        measured = any(series.measure.words & claim.noun for series in self.series)
        if measured and any(subject.firm for subject in claim.subjects.values()) and numeral.kind != "selection":
            return None
        if re.match(r" (?:out )?of (?:the |all )?$", claim.after) and claim is not claim.sentence.claims[-1]:
            return None  # The 5 of "5 of the 17" is a part.
        about = [r for r in self.results if any(claim.noun.intersection(words(tag.dimension)) for tag in r.row_tags)]
        for result in about or self.results:
            picked = numeral.kind == "selection" and numeral.roundings[0].value <= len(result.table)
            if picked or numeral.may_be(len(result.table)):
                self._from_rows = True
                return f"{result.name}: {'some of its rows' if picked else 'its number of rows'}"
        sentence = claim.sentence
        for tags in (
            (*sentence.listed_tags, sentence.tags, sentence.around)
            if numeral.text.isalpha() or numeral.kind == "selection"
            else ()
        ):
            dimensions = [tag.dimension for tag in tags]
            if any(numeral.may_be(count) for count in map(dimensions.count, dimensions) if count > 1):
                return "the number of those that the text names"
        return None

    def _is_part_of_name(self, claim: Claim) -> bool:
        """As in "Route 66", or "week 12" for W12."""
        before, own, after = phrase(claim.before)[-1:], phrase(claim.numeral.text), phrase(claim.after)[:1]
        pairs = [(*before, *own), (*own, *after)]
        wanted = [f" {' '.join(pair)} " for pair in pairs if pair != own]
        wanted += [f" {word[0]}{claim.numeral.text} " for word in before if word in ("week", "quarter")]
        return any(pair in self._phrases for pair in wanted)

    @cached_property
    def _phrases(self) -> str:
        own = (text for r in self.results for text in (*r.data.column_names, *r.texts, *_QUOTED.findall(r.query)))
        return "\n".join(f" {' '.join(phrase(name))} " for name in (*self.names, *own) if re.search(r"\d", name))

    @cached_property
    def _asked(self) -> list[Numeral]:
        return find_numerals(self._question)

    def _is_in_label(self, numeral: Numeral) -> bool:
        spans = (range(one.start, one.end + 1) for one in self._labels if one.sure)
        return any(numeral.start in span and numeral.end - 1 in span for span in spans)

    def _is_date(self, numeral: Numeral) -> bool:
        if numeral.kind in ("date", "year"):
            return True
        if not re.fullmatch(r"(?:19|20)\d\d", numeral.text) or numeral.unit != "plain":
            return False
        in_queries = any(numeral.text in result.query for result in self.results)
        return in_queries or ("year", int(numeral.text)) in self._known | self._asked_tags

    def _traced_dates(self) -> Iterator[tuple[tuple[int, int], str | None]]:
        """A date or a year often only says what period is meant, so it is doubted only if the rows give another."""
        for numeral in self._dates:
            span, periods = (numeral.start, numeral.end), _readings_of(numeral)
            holder = next((result for result in self.results if result.has_period(periods)), None)
            if self._misdates_a_row(numeral, periods) or (not holder and self._should_be_in_rows(numeral)):
                yield span, None
            elif holder:
                yield span, f"{holder.name}: a period in its rows"

    def _misdates_a_row(self, numeral: Numeral, periods: Sequence[Tags]) -> bool:
        """As in "N381AA was built in 1950", where its row gives 1956."""
        label = next((one for one in reversed(self._labels) if one.sure and one.end <= numeral.start), None)
        if not label or not re.fullmatch(r"(?: (?!and |but )[a-z]+){0,3} \(?", self._text[label.end : numeral.start]):
            return False
        verdicts = [result.contradicts(label.tags, periods) for result in self.results if label.tags & result.row_tags]
        return bool(verdicts) and all(verdicts)

    def _should_be_in_rows(self, numeral: Numeral) -> bool:
        dimension = "day" if numeral.kind == "date" else "year"
        if any(day in (1, 30, 31) or (month == 2 and day >= 28) for _, month, day in numeral.days):
            return False  # The start or the end of a span of months.
        quoted = " ".join([self._question, *(result.query for result in self.results)])
        if numeral.text in quoted or any(
            set(numeral.days) & set(one.days) for one in find_numerals(quoted.replace("'", " "))
        ):
            return False
        in_rows = {tag for result in self.results for tag in result.row_tags if tag.dimension == dimension}
        used = any(mention.tags & in_rows for mention in self._periods)
        return bool(in_rows) and not used and all(result.whole for result in self.results)


def _readings_of(numeral: Numeral) -> list[Tags]:
    return [day_tags(day) for day in numeral.days] or [mention.tags for mention in find_periods(numeral.text, ())]


def _same_unit(asked: Numeral, numeral: Numeral) -> bool:
    return (asked.unit == "percent") == (numeral.unit == "percent") or asked.unit == "plain"
