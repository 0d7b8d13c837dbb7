"""Works out what a plan's calls rest on, from the literals in them that the question did not give.

A model takes such a literal from the schema's examples, from an earlier result, or from today's date. The plan then
holds only while that stays the same. Importing this loads sqlglot.
"""

import calendar
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from zeus_nb.agent.literals import Literal, SourceColumn, UnreadableQueryError, column_query, literals_of
from zeus_nb.agent.turn import Outcome, Turn
from zeus_nb.core.json_values import digest_of
from zeus_nb.core.names import words
from zeus_nb.core.table import python_rows
from zeus_nb.core.text import fold
from zeus_nb.errors import QueryError
from zeus_nb.sources.base import LocalBackend
from zeus_nb.store.plans import ColumnTie

_VALUES_COMPARED = 1_000
_ROWS_READ = 200
_PLAIN_NUMBERS = {0, 1, 100}
"""These scale a figure or guard a division, unless they pick out rows."""

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_DATE = re.compile(r"(?<![\d.])((?:19|20)\d\d)(?:[-/. ]?[QWMH]?(\d\d?)(?:[-/.]?(\d\d?))?)?(?!\d)", re.IGNORECASE)
_PERIOD_NAMES = {"year", "yr", "fy", "quarter", "qtr", "month", "week", "period", "date", "day", "season"}
_MONTHS = {name.lower(): n for names in (calendar.month_abbr, calendar.month_name) for n, name in enumerate(names) if n}
_PART_OF_A_YEAR = re.compile(
    r"\b([qh][1-4]|\d\d?(st|nd|rd|th))\b|\d[-/.]\d|\b(first|second|third|fourth) (quarter|half)"
)


@dataclass(frozen=True)
class Premises:
    that_day_only: bool
    ties: list[ColumnTie]
    copied_from: list[list[str]]
    """For each of the turn's results, the earlier ones that its call may have copied from."""


async def premises_of(turn: Turn) -> Premises:
    asked, dated, copied = _UsersWords(turn), False, []
    columns: dict[tuple[str, str], SourceColumn] = {}
    for outcome in turn.successes:
        earlier = [one for one in turn.successes if one.round < outcome.round]
        try:
            literals = [one for one in literals_of(outcome.chosen or outcome.call, turn) if not asked.gives(one)]
        except UnreadableQueryError:
            literals = _any_literal(outcome, turn)
        dated |= any(map(_is_date, literals))
        columns |= {(one.table.name, one.column.name): one for one in _tied_columns(literals)}
        copied.append([str(one.name) for one in earlier if any(_may_copy(literal, one) for literal in literals)])
    ties = [
        ColumnTie(table=table, column=column, values=await _values_fingerprint(place, turn))
        for (table, column), place in columns.items()
    ]
    return Premises(dated, ties, copied)


async def broken_tie(ties: Iterable[ColumnTie], turn: Turn) -> ColumnTie | None:
    """The first column whose values are no longer those that the plan was made for."""
    for tie in ties:
        table = turn.schema.table(tie.table)
        column = table and table.column(tie.column)
        with suppress(QueryError):
            if table and column and await _values_fingerprint(SourceColumn(table, column), turn) == tie.values:
                continue
        return tie
    return None


async def picks_the_latest_period(turn: Turn) -> bool | None:
    """Whether the periods that the calls pick, unasked, reach the end of their column. None if they pick none."""
    asked, reached = _UsersWords(turn), []
    for outcome in turn.successes:
        with suppress(UnreadableQueryError):
            periods = [one for one in literals_of(outcome.call, turn) if one.picks and _DATE.match(one.text)]
            periods = [one for one in periods if not asked.gives(one)]
            for place in (place for place in _tied_columns(periods) if _can_be_listed(place, turn)):
                latest = max(one.text for one in periods)
                reached += [str(value)[: len(latest)] <= latest for value in (await _greatest_values(place, turn))[:1]]
    return all(reached) if reached else None


async def _values_fingerprint(place: SourceColumn, turn: Turn) -> str:
    """Of a column's greatest different values or, where they cannot be listed cheaply, of what is known of them."""
    column = place.column
    if not _can_be_listed(place, turn):
        return digest_of([sorted(column.examples), column.distinct, column.low, column.high])
    return digest_of(list(map(str, await _greatest_values(place, turn))))


def _can_be_listed(place: SourceColumn, turn: Turn) -> bool:
    backend = turn.source.backend
    return place.table.name in backend.tables and (isinstance(backend, LocalBackend) or not place.table.sampled)


async def _greatest_values(place: SourceColumn, turn: Turn) -> list[object]:
    backend = turn.source.backend
    query = column_query(place).distinct().order_by("1 DESC NULLS LAST").limit(_VALUES_COMPARED)
    table = await backend.query(query.sql(backend.dialect), limits=turn.options.limits)
    return [value for (value,) in python_rows(table.data) if value is not None]


class _UsersWords:
    """All that the user said: the question, those before it, the glossary and the rules."""

    def __init__(self, turn: Turn) -> None:
        parts = [turn.subject, turn.steering.text, *turn.glossary.lines(), *turn.advice]
        self._text = fold(" ".join([*parts, *map(str, turn.variables.values())]))
        self._words = set(words(self._text))
        self._numbers = {float(found.replace(",", "")) for found in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", self._text)}
        # A year in the glossary or the rules says nothing about the period of this question.
        question = fold(" ".join([turn.question, *(past.question for past in turn.history[-3:])]))
        self._years = {int(year) for year in _YEAR.findall(question)}
        self._months = {_MONTHS[word] for word in re.findall(r"[a-z]+", question) if word in _MONTHS}
        self._names_a_part = bool(self._months or _PART_OF_A_YEAR.search(question))

    def gives(self, literal: Literal) -> bool:
        if found := _DATE.search(literal.text):
            return self._gives_date(*(int(part or 0) for part in found.groups())) or (
                len(literal.text) > 4 and fold(literal.text) in self._text
            )
        if not literal.is_number and not literal.text.isdigit():
            return set(words(fold(literal.text))) <= self._words
        number = _number(literal)
        if _is_date(literal) and number in self._months:
            return True
        return any(number in (said, said / 100, said * 1e3, said * 1e6) for said in self._numbers)

    def _gives_date(self, year: int, month: int, day: int) -> bool:
        """A year that was asked for gives its own bounds, and those of a year long past to compare it with."""
        if not self._years:
            return False
        if (month, day) not in ((0, 0), (1, 0), (1, 1), (12, 31)) and not self._names_a_part:
            return False
        if (year, month, day) == date.today().timetuple()[:3]:
            return False
        compared = year == min(self._years) - 1 < date.today().year - 1
        return min(self._years) <= year <= max(self._years) or compared or (year - 1 in self._years and month == 1)


def _number(literal: Literal) -> float | None:
    try:
        return float(literal.text)
    except ValueError:
        return None


def _is_date(literal: Literal) -> bool:
    """Whether it names a time: by its own form, or by picking from a column of times."""
    columns = [one.column for one in literal.columns]
    periods = any(c.type.startswith(("DATE", "TIMESTAMP")) or _PERIOD_NAMES & set(words(c.name)) for c in columns)
    return bool(_DATE.search(literal.text)) or (periods and (literal.picks or _number(literal) not in _PLAIN_NUMBERS))


def _tied_columns(literals: Iterable[Literal]) -> Iterator[SourceColumn]:
    """A threshold on an amount ties nothing: the model is never shown a number's values."""
    for literal in literals:
        if not literal.is_number or _is_date(literal):
            yield from literal.columns


def _may_copy(literal: Literal, earlier: Outcome) -> bool:
    number = _number(literal) if literal.is_number else None
    if _is_date(literal) or (number is not None and number not in _PLAIN_NUMBERS):
        return True  # It may have been rounded, or worked out from several values.
    assert earlier.table
    data = earlier.table.data
    rows = [*python_rows(data.slice(0, _ROWS_READ)), *python_rows(data.slice(max(0, len(data) - _ROWS_READ)))]
    if number is not None:
        return literal.picks and any(number in row for row in rows)
    text = fold(literal.text.strip("%"))
    return bool(words(text)) and any(text in fold(str(cell)) for row in rows for cell in row)


def _any_literal(outcome: Outcome, turn: Turn) -> list[Literal]:
    """For a query that cannot be taken apart: a date, compared with every column that the query names."""
    named = outcome.query.lower()
    columns = [SourceColumn(t, c) for t in turn.schema.tables for c in t.columns if c.name.lower() in named]
    return [Literal(text="2000", is_number=False, columns=tuple(columns))] if re.search(r"['\d]", named) else []
