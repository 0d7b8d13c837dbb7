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
from decimal import Decimal

from zeus_nb.agent.literals import Literal, SourceColumn, UnreadableQueryError, column_query, literals_of
from zeus_nb.agent.turn import Outcome, Turn
from zeus_nb.core.json_values import digest_of
from zeus_nb.core.names import split, words
from zeus_nb.core.table import python_rows
from zeus_nb.core.text import fold
from zeus_nb.errors import QueryError
from zeus_nb.sources.base import LocalBackend
from zeus_nb.store.plans import ColumnTie

_VALUES_COMPARED = 1_000
_ROWS_READ = 200
_PLAIN_NUMBERS = {0, 1, 100}
"""These scale a figure or guard a division, unless they pick out rows."""
_FACTORS = {0.5, 2, 4, 7, 10, 12, 24, 30, 52, 60, 365, 365.25, 3600, 86400, 1e3, 1e6, 1e9}
"""These convert units, unless something is compared with them."""

_YEAR = re.compile(r"(?<!\d)((?:19|20)\d\d)(?!\d)|(?:\bfy ?|['’])(\d\d)\b")
_DATE = re.compile(r"(?<![\d.])((?:19|20)\d\d)(?:[-/. ]?([QWMH]?)(\d\d?)(?:[-/.]?(\d\d?))?)?(?!\d)", re.IGNORECASE)
_PERIOD_NAMES = {"year", "yr", "fy", "quarter", "qtr", "month", "week", "period", "season"}
_MONTHS = {name.lower(): n for names in (calendar.month_abbr, calendar.month_name) for n, name in enumerate(names) if n}
_PARTS_OF_A_YEAR = {"q": 3, "h": 6}


@dataclass(frozen=True)
class Premises:
    that_day_only: bool
    ties: list[ColumnTie]
    copied_from: list[list[str]]
    """For each of the turn's results, the earlier ones that its call may have copied from."""


async def premises_of(turn: Turn) -> Premises:
    said, dated, copied = _UsersWords(turn), False, []
    columns: dict[tuple[str, str], SourceColumn] = {}
    for outcome in turn.successes:
        earlier = [one for one in turn.successes if one.round < outcome.round]
        try:
            literals = literals_of(outcome.chosen or outcome.call, turn)
            literals = [one for one in literals if not said.gives(one, outcome.query)]
        except UnreadableQueryError:
            literals = _any_literal(outcome, turn)
        dated |= any(_is_date(one) and not said.names_its_past_year(one) for one in literals)
        places = [*_tied_columns(literals), *await _holding_columns(literals, outcome, turn)]
        columns |= {(one.table.name, one.column.name): one for one in places}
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
        numerals = re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", self._text)
        self._numbers = [float(found.replace(",", "")) for found in numerals]
        # A year in the glossary or the rules says nothing about the period of this question.
        question = fold(" ".join([turn.question, *(past.question for past in turn.history[-3:])]))
        self._years = {int(whole or f"20{short}") for whole, short in _YEAR.findall(question)}
        self._months = set(_months_named(question))

    def gives(self, literal: Literal, query: str = "") -> bool:
        if (found := _DATE.search(literal.text)) and _is_date(literal):
            return self._gives_date(found) or (len(literal.text) > 4 and fold(literal.text) in self._text)
        if not literal.is_number and not literal.text.isdigit():
            return set(words(fold(literal.text))) <= self._words
        number, spare = _number(literal), list(self._numbers)
        # The 3 of "top 3" has been spent on the LIMIT.
        for limit in re.findall(r"\blimit\s+(\d+)", query, re.IGNORECASE):
            with suppress(ValueError):
                spare.remove(float(limit))
        if _is_date(literal):
            return number in self._months or number in spare
        return any(number in (said, said / 100, said * 1e3, said * 1e6) for said in spare)

    def names_its_past_year(self, literal: Literal) -> bool:
        """A date in a past year that was asked for is not relative to today, though it may be to the data."""
        found = _DATE.search(literal.text)
        return bool(found and int(found[1]) in self._years and int(found[1]) < date.today().year)

    def _gives_date(self, found: re.Match[str]) -> bool:
        """A period that was asked for gives its own bounds, and those of a period long past to compare it with."""
        year, number, day = (int(part or 0) for part in found.group(1, 3, 4))
        if not self._years or (year, number, day) == date.today().timetuple()[:3]:
            return False
        if (number, day) in ((1, 0), (1, 1)) and year - 1 in self._years:
            return True
        first, last = min(self._years), max(self._years)
        if not (first <= year <= last or year == first - 1 < date.today().year - 1):
            return False
        month = number * _PARTS_OF_A_YEAR.get((found[2] or "").lower(), 1)
        if (month, day) in ((0, 0), (1, 1), (12, 31)) or ((month, day) == (1, 0) and not self._months):
            return True
        named = {month, month % 12 + 1, *([month - 1] if day == 1 else [])} & self._months
        return bool(named) and (day in (0, 1, *self._numbers) or day == calendar.monthrange(year, min(month, 12))[1])


def _months_named(question: str) -> Iterator[int]:
    """By their names, as a quarter or a half, or in a date."""
    for word in re.findall(r"[a-z]+", re.sub(r"\bmay (i|we|you|be|have)\b", "", question)):
        if word in _MONTHS:
            yield _MONTHS[word]
    for part, number in re.findall(r"\b([qh])([1-4])\b", question):
        length = _PARTS_OF_A_YEAR[part]
        yield from range((int(number) - 1) * length + 1, int(number) * length + 1)
    for written in re.findall(r"\d+(?:[-/.]\d+)+", question):
        yield from (int(part) for part in re.findall(r"\d+", written) if int(part) <= 12)


def _number(literal: Literal) -> float | None:
    try:
        return float(literal.text)
    except ValueError:
        return None


def _is_date(literal: Literal) -> bool:
    """Whether it names a time: by what it is compared with, or by its own form."""
    columns = [one.column for one in literal.columns]
    number = _number(literal) if literal.is_number else None
    if literal.calendar or any(_PERIOD_NAMES.intersection(split(column.name)[-1:]) for column in columns):
        return literal.picks or number not in _PLAIN_NUMBERS
    if literal.picks and number == date.today().year % 100:
        return True
    # 2000 is an amount, unless its column holds nothing but years.
    amounts = [c for c in columns if isinstance(c.low, int | float | Decimal) and not _DATE.fullmatch(str(c.low))]
    return bool(_DATE.search(literal.text)) and not (literal.is_number and amounts)


def _tied_columns(literals: Iterable[Literal]) -> Iterator[SourceColumn]:
    """A threshold on an amount ties nothing, and nor does a weekday or an hour."""
    for literal in literals:
        if _is_date(literal):
            yield from literal.columns
        elif not literal.is_number or (literal.picks and _number(literal) not in _PLAIN_NUMBERS):
            yield from (one for one in literal.columns if not one.column.type.startswith(("DATE", "TIMESTAMP")))


async def _holding_columns(literals: Iterable[Literal], outcome: Outcome, turn: Turn) -> list[SourceColumn]:
    """For a text in a list, a pattern or a WITH clause: the query's columns that hold it, or that hold dates."""
    loose = [one for one in literals if not (one.columns or one.is_number) and words(one.text)]
    found = await turn.source.backend.match_values([one.text.strip("^$%") for one in loose]) if loose else []
    holding, dated = {(one.table, one.column) for one in found}, any(map(_is_date, loose))
    return [
        one
        for one in _named_columns(outcome, turn)
        if (one.table.name, one.column.name) in holding or (dated and one.column.type.startswith(("DATE", "TIMESTAMP")))
    ]


def _named_columns(outcome: Outcome, turn: Turn) -> list[SourceColumn]:
    query = outcome.query.lower()
    tables = (table for table in turn.schema.tables if outcome.table and table.name in outcome.table.inputs)
    return [SourceColumn(table, column) for table in tables for column in table.columns if column.name.lower() in query]


def _may_copy(literal: Literal, earlier: Outcome) -> bool:
    number = _number(literal) if literal.is_number else None
    plain = number in _PLAIN_NUMBERS or (number in _FACTORS and not literal.compared)
    if _is_date(literal) or (number is not None and not plain):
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
    literal = Literal(text="2000", is_number=False, columns=tuple(_named_columns(outcome, turn)))
    return [literal] if re.search(r"['\d]", outcome.query) else []
