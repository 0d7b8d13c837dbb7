"""Looks up each figure of a sentence in the results that it was written from."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa

from zeus_nb.agent.checks.cells import Cells, LongResult
from zeus_nb.agent.checks.numerals import Figure, Reading, find_figures
from zeus_nb.agent.digest import python_rows, rows_shown
from zeus_nb.protocol.table import Table

__all__ = ["Checked", "Figure", "check_figures", "find_figures"]

# Each search of a long result reads all of it. Figures that would take it past this many cells stay unverified.
_MOST_CELLS_SEARCHED = 1_000_000_000

_SAYS_NEGATIVE = re.compile(
    r"\b(earl(y|ier)|ahead|before|sooner|faster|below|under\w*|beneath|less|fewer|lower|smaller|short\w*|behind|down"
    r"|f[ae]ll\w*|drop\w*|declin\w*|decreas\w*|reduc\w*|shr[aiu]nk\w*|dip\w*|sl[iu]\w+|s[au]nk|plung\w*|contract\w*"
    r"|cut|los[seti]\w*|deficit|negative|minus|ow(e[sd]?|ing)|debt|overdra\w+|refund\w*|discount\w*|spen[dt]\w*"
    r"|outflows?|withdr\w+|sav(ed|ing)s?|ma[dk]e up|gain\w*|cheaper|colder|differ\w*|gap|west|south)\b|°\s?[WS]\b",
    re.IGNORECASE,
)
_YEAR_COLUMN = re.compile(r"year|(?<![a-z])yr(?![a-z])", re.IGNORECASE)
_THRESHOLD = re.compile(r"(?:(?<!<)>=?|<=?|\bbetween|\binterval)\s*'?(-?\d+(?:\.\d+)?)", re.IGNORECASE)
_QUOTED = re.compile(r"'((?:[^']|'')*)'")
_WORD = re.compile(r"[^\W\d_]+|\d+")


@dataclass(frozen=True)
class Checked:
    unverified: tuple[str, ...]
    """The figures that were found nowhere, as they are written."""
    from_data: bool
    """Whether any figure was found in the results, rather than in the question or the facts."""


def check_figures(
    text: str, tables: Sequence[Table], *, question: str = "", facts: Iterable[float] = (), names: Iterable[str] = ()
) -> Checked:
    """`facts` are numbers known without a query, and `names` those of tables and columns, which may hold digits."""
    search = _Search(text, tables)
    missing = [figure for figure in search.figures if not search.in_rows(figure)]
    from_data = len(missing) < len(search.figures)
    if missing:
        given = _Given(text, question, Cells(facts), names, search.results)
        missing = [figure for figure in missing if not given.explains(figure)]
    deep = search.in_long_results(missing)
    missing = [figure for figure in missing if figure not in deep]
    unverified = [figure.text for figure in missing if not search.may_be_background(figure)]
    return Checked(tuple(dict.fromkeys(unverified)), from_data or bool(deep))


class _Search:
    """One sentence and the results behind it."""

    def __init__(self, text: str, tables: Sequence[Table]) -> None:
        self.figures = find_figures(text)
        self._text = text
        self._says_negative = bool(_SAYS_NEGATIVE.search(text))
        read = [(table, _without_constants(table)) for table in tables] if self.figures else []
        self.results = [table for table, data in read if data.num_columns]
        self._data = [data for _, data in read if data.num_columns]
        self._shown = Cells(python_rows(data.slice(0, rows_shown(len(data)))) for data in self._data)
        self._counts = Cells(map(len, self.results))

    def in_rows(self, figure: Figure) -> bool:
        """Whether it is in the rows that a model is shown, or counts rows."""
        if figure.kind == "selection" and any(r.value <= len(t) for r in figure.readings for t in self.results):
            return True
        return self._in(self._shown, figure) or (not figure.percent and self._counts.hold(figure.readings))

    def in_long_results(self, figures: Sequence[Figure]) -> set[Figure]:
        long = [data for data in self._data if rows_shown(len(data)) < len(data)]
        affordable = _MOST_CELLS_SEARCHED // max(sum(len(data) * data.num_columns for data in long), 1)
        results = [LongResult(data) for data in long]
        return {
            figure
            for figure in figures[: max(affordable, 3)]
            if figure.readings
            and any(result.holds(self._readings(figure), partial(self._describes, figure)) for result in results)
        }

    def may_be_background(self, figure: Figure) -> bool:
        """Dates and years often only set the scene. They are doubted when the rows give some and the text none."""
        if figure.kind not in ("date", "year"):
            return False
        whole = all(rows_shown(len(data)) == len(data) for data in self._data)
        offered = self._shown.days or (figure.kind == "year" and self._has_year_column)
        return not (whole and offered) or figure.kind in self._kinds_in_rows

    @cached_property
    def _kinds_in_rows(self) -> set[str]:
        kinds: set[str] = {figure.kind for figure in self.figures if self._in(self._shown, figure)}
        return kinds | {"year"} if "date" in kinds else kinds

    @cached_property
    def _has_year_column(self) -> bool:
        return any(_YEAR_COLUMN.search(name) for data in self._data for name in data.column_names)

    def _in(self, cells: Cells, figure: Figure) -> bool:
        if figure.kind == "date":
            return cells.hold_day(figure)
        return cells.hold(self._readings(figure)) or (
            figure.text.isdigit() and len(figure.text) == 4 and any(int(figure.text) == day[0] for day in cells.days)
        )

    def _readings(self, figure: Figure) -> list[Reading]:
        readings = list(figure.readings)
        if figure.percent:
            readings += [Reading(r.value / 100, r.low / 100, r.high / 100) for r in readings]
        if self._says_negative:
            readings += [reading.times(-1) for reading in readings if reading.value > 0]
        return readings

    def _describes(self, figure: Figure, row: Cells) -> bool:
        """Whether the sentence gives something else from the row in which `figure` was found."""
        return any(len(text) > 1 and _phrase(text) in self._words for text in row.texts) or any(
            self._in(row, other) for other in self.figures if other.text != figure.text and other.kind != "year"
        )

    @cached_property
    def _words(self) -> str:
        return _phrase(self._text)


@dataclass
class _Given:
    """What may be repeated without being in a cell: the question, facts, names, and the conditions of a query."""

    text: str
    question: str
    facts: Cells
    names: Iterable[str]
    results: Sequence[Table]

    def explains(self, figure: Figure) -> bool:
        if figure.kind == "date":
            return Cells([self.question, *self._quoted]).hold_day(figure)
        return (
            any(abs(reading.value) in self._asked for reading in figure.readings)
            or (not figure.percent and self.facts.hold(figure.readings))
            or (figure.bound and any(float(reading.value) in self._thresholds for reading in figure.readings))
            or (figure.kind == "year" and any(figure.text in query for query in self._queries))
            or self._is_part_of_name(figure)
        )

    def _is_part_of_name(self, figure: Figure) -> bool:
        before = _WORD.findall(self.text[max(figure.start - 40, 0) : figure.start])[-1:]
        after = _WORD.findall(self.text[figure.end : figure.end + 40])[:1]
        pairs = [*(f"{word} {figure.text}" for word in before), *(f"{figure.text} {word}" for word in after)]
        return any(_phrase(pair) in self._names for pair in pairs) or f"\n{_phrase(figure.text)}\n" in self._names

    @cached_property
    def _asked(self) -> set[object]:
        told = [self.question, *(sentence for table in self.results for sentence in table.cut)]
        figures = find_figures("\n".join(told))
        years = {day[0] for figure in figures for day in figure.days} | set(
            map(int, re.findall(r"(?<!\d)(?:19|20)\d\d(?!\d)", self.question))
        )
        return {abs(reading.value) for figure in figures for reading in figure.readings} | years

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
        read = [_without_constants(table) for table in self.results]
        columns = [name for data in read for name in data.column_names]
        labels = Cells(python_rows(data.slice(0, rows_shown(len(data)))) for data in read).texts
        names = [*self.names, *columns, *labels, *self._quoted, self.question]
        return "\n" + "\n".join(_phrase(name) for name in names if re.search(r"\d", name)) + "\n"


def _phrase(text: str) -> str:
    """Words between spaces, so that `in` matches whole ones and "EMB 145" is "emb-145"."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def _without_constants(table: Table) -> pa.Table:
    return table.data.select([n for n, name in enumerate(table.data.column_names) if name not in table.constants])
