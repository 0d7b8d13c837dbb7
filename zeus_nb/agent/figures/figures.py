"""Looks up each figure of a sentence in the results that it was written from."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

import pyarrow as pa

from zeus_nb.agent.figures.all_rows import AllRows
from zeus_nb.agent.figures.cells import Cells
from zeus_nb.agent.figures.first_rows import FirstRows
from zeus_nb.agent.figures.numerals import Figure, find_figures
from zeus_nb.core.outputs import FigureOrigin
from zeus_nb.core.table import Table

# Each search of a long result reads all of it. Figures that would take it past this many cells stay unverified.
_MOST_CELLS_SEARCHED = 1_000_000_000
_MOST_FIGURES_SEARCHED = 500

_SAYS_NEGATIVE = re.compile(
    r"\b(earl(y|ier)|ahead|before|sooner|faster|below|under\w*|beneath|less|fewer|lower|smaller|short\w*|behind|down"
    r"|f[ae]ll\w*|drop\w*|declin\w*|decreas\w*|reduc\w*|shr[aiu]nk\w*|dip\w*|sl[iu]\w+|s[au]nk|plung\w*|contract\w*"
    r"|cut|los[seti]\w*|deficit|negative|minus|ow(e[sd]?|ing)|debt|overdra\w+|refund\w*|discount\w*|spen[dt]\w*"
    r"|outflows?|withdr\w+|sav(ed|ing)s?|ma[dk]e up|gain\w*|cheaper|colder|differ\w*|gap|west|south)\b|°\s?[WS]\b",
    re.IGNORECASE,
)
_THRESHOLD = re.compile(r"(?:(?<!<)>=?|<=?|\bbetween|\binterval)\s*'?(-?\d+(?:\.\d+)?)", re.IGNORECASE)
_QUOTED = re.compile(r"'((?:[^']|'')*)'")
_WORD = re.compile(r"[^\W\d_]+|\d+")


@dataclass(frozen=True)
class Checked:
    unverified: tuple[str, ...]
    """The figures that were found nowhere, as they are written."""
    figures: tuple[FigureOrigin, ...]
    """Every figure of the text, in order, with where it came from."""
    cites_rows: bool
    """Whether the text has a figure or a label that is in the rows."""
    cautions: tuple[str, ...] = ()
    """Sentences for the answer's warnings."""


def check_figures(
    text: str,
    tables: Mapping[str, Table] | Sequence[Table],
    *,
    question: str = "",
    facts: Iterable[float] = (),
    names: Iterable[str] = (),
    dialect: str = "duckdb",
) -> Checked:
    """`facts` are numbers known without a query, and `names` those of tables and columns, which may hold digits."""
    figures = _widened(find_figures(text), text)
    listed = tables.values() if isinstance(tables, Mapping) else tables
    results = [read for table in listed if (read := _without_constants(table)).data.num_columns]
    shown = [FirstRows(table.data, text, figures) for table in results]
    missing = [f for f in figures if not (any(rows.hold(f) for rows in shown) or _counts_rows(f, results))]
    given = _Given(text, question, Cells(facts), names, results, shown)
    unexplained = [figure for figure in missing if not given.explains(figure)]
    long = [table.data for table, rows in zip(results, shown, strict=True) if not rows.whole]
    deep = _in_long_results(unexplained, long, text, figures)
    unverified = [f.text for f in unexplained if f not in deep and not _sets_the_scene(f, shown)]
    origins = [
        FigureOrigin(start=f.start, end=f.end, origin=None if f.text in unverified else "found") for f in figures
    ]
    labelled = any(label in text for rows in shown for label in rows.cells.texts if len(label) > 1)
    cites_rows = len(missing) < len(figures) or bool(deep) or labelled
    return Checked(tuple(dict.fromkeys(unverified)), tuple(origins), cites_rows)


def _widened(figures: Sequence[Figure], text: str) -> list[Figure]:
    """Add what else each may stand for in a cell: 25% for 0.25, and "5 minutes early" for -5."""
    says_negative = bool(figures and _SAYS_NEGATIVE.search(text))
    widened = []
    for figure in figures:
        readings = list(figure.readings)
        if figure.percent:
            readings += [reading.times(Decimal("0.01")) for reading in readings]
        if says_negative:
            readings += [reading.times(-1) for reading in readings if reading.value > 0]
        widened.append(replace(figure, readings=tuple(readings)))
    return widened


def _counts_rows(figure: Figure, results: Sequence[Table]) -> bool:
    if figure.kind == "selection":
        return any(figure.readings[0].value <= len(table) for table in results)
    measured = figure.percent or re.search(r"\.\d+$", figure.text)
    return not measured and Cells(map(len, results)).hold(figure)


def _in_long_results(
    wanted: Sequence[Figure], long: Sequence[pa.Table], text: str, figures: Sequence[Figure]
) -> set[Figure]:
    affordable = _MOST_CELLS_SEARCHED // max(sum(len(data) * data.num_columns for data in long), 1)
    results = [AllRows(data, text, figures) for data in long]
    numbers = [figure for figure in wanted if figure.kind == "number"][
        : min(max(affordable, 3), _MOST_FIGURES_SEARCHED)
    ]
    return {figure for figure in numbers if any(rows.hold(figure) for rows in results)}


def _sets_the_scene(figure: Figure, shown: Sequence[FirstRows]) -> bool:
    """A date or a year often only says what period is meant, so it is doubted only if the rows give another."""
    if figure.kind not in ("date", "year"):
        return False
    bounds_a_month = any(day in (1, 30, 31) or (month == 2 and day >= 28) for _, month, day in figure.days)
    return bounds_a_month or not (all(rows.whole for rows in shown) and any(rows.contradict(figure) for rows in shown))


@dataclass
class _Given:
    """What may be repeated without being in a cell: the question, facts, names, and the conditions of a query."""

    text: str
    question: str
    facts: Cells
    names: Iterable[str]
    results: Sequence[Table]
    shown: Sequence[FirstRows]

    def explains(self, figure: Figure) -> bool:
        if figure.kind == "date":
            return Cells([self.question, *self._quoted]).hold(figure)
        return (
            any(reading.value in self._asked for reading in figure.readings)
            or (not figure.percent and self.facts.hold(figure))
            or (figure.bound and any(float(reading.value) in self._thresholds for reading in figure.readings))
            or (figure.kind == "year" and any(figure.text in query for query in self._queries))
            or self._is_part_of_name(figure)
        )

    def _is_part_of_name(self, figure: Figure) -> bool:
        before = _WORD.findall(self.text[max(figure.start - 40, 0) : figure.start])[-1:]
        after = _WORD.findall(self.text[figure.end : figure.end + 40])[:1]
        before += [word[0] for word in before if word.casefold() in ("week", "quarter")]  # As in W12 and Q3.
        pairs = [*(f"{word} {figure.text}" for word in before), *(f"{figure.text} {word}" for word in after)]
        return any(_phrase(pair) in self._names for pair in pairs) or f"\n{_phrase(figure.text)}\n" in self._names

    @cached_property
    def _asked(self) -> set[object]:
        told = [self.question, *(sentence for table in self.results for sentence in table.cut)]
        figures = find_figures("\n".join(told))
        years = {day[0] for figure in figures for day in figure.days} | set(
            map(int, re.findall(r"(?<!\d)(?:19|20)\d\d(?!\d)", self.question))
        )
        return {reading.value for figure in _widened(figures, self.question) for reading in figure.readings} | years

    @cached_property
    def _queries(self) -> list[str]:
        # A query that selects a constant could vouch for whatever was typed into it.
        return [table.query for table in self.results if table.query and not table.constants]

    @cached_property
    def _thresholds(self) -> set[float]:
        return {float(number) for query in self._queries for number in _THRESHOLD.findall(query)}

    @cached_property
    def _quoted(self) -> list[str]:
        return [text for query in self._queries for text in _QUOTED.findall(query)]

    @cached_property
    def _names(self) -> str:
        columns = [name for table in self.results for name in table.data.column_names]
        labels = [label for rows in self.shown for label in rows.cells.texts]
        names = [*self.names, *columns, *labels, *self._quoted, self.question]
        return "\n" + "\n".join(_phrase(name) for name in names if re.search(r"\d", name)) + "\n"


def _phrase(text: str) -> str:
    """Words between spaces, so that `in` matches whole ones and "EMB 145" is "emb-145"."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def _without_constants(table: Table) -> Table:
    read = [n for n, name in enumerate(table.data.column_names) if name not in table.constants]
    return replace(table, data=table.data.select(read)) if table.constants else table
