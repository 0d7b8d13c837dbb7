"""Looks for a figure in the cells of a result."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.agent.checks.numerals import Day, Figure, Reading, find_figures
from zeus_nb.agent.digest import python_rows

_MOST_ITEMS = 200
_MOST_CHARACTERS = 2_000
_FEW_ROWS = 25

# A hit is put down to chance when more than two of the 40 figures next to it would have been found as well.
_NEIGHBOURS = 20
_MOST_NEIGHBOURS_FOUND = 2

_DIGIT = re.compile(r"\d")


class Cells:
    """A few values of any type, sorted into what a figure can be compared with."""

    def __init__(self, values: Iterable[object]) -> None:
        self._values = list(_leaves(values))

    def hold(self, readings: Sequence[Reading]) -> bool:
        return _any_within(self._numbers, readings) or _any_within(self._numbers_in_text, readings)

    def hold_day(self, figure: Figure) -> bool:
        return any(
            wanted[1:] == held[1:] and (wanted[0] == held[0] or None in (wanted[0], held[0]))
            for wanted in figure.days
            for held in self.days
        )

    @cached_property
    def texts(self) -> list[str]:
        return [value[:_MOST_CHARACTERS] for value in self._values if isinstance(value, str)]

    @cached_property
    def days(self) -> set[Day]:
        typed = {(value.year, value.month, value.day) for value in self._values if isinstance(value, date)}
        return {day for figure in self._figures_in_text for day in figure.days} | typed

    @cached_property
    def _numbers(self) -> list[Decimal]:
        numbers = (Decimal(str(value)) for value in self._values if type(value) in (int, float, Decimal))
        return sorted(number for number in numbers if number.is_finite())

    @cached_property
    def _figures_in_text(self) -> list[Figure]:
        return [figure for text in set(self.texts) if _DIGIT.search(text) for figure in find_figures(text)]

    @cached_property
    def _numbers_in_text(self) -> list[Decimal]:
        return sorted(reading.value for figure in self._figures_in_text for reading in figure.readings)


class LongResult:
    """All the rows of a result that is too long for a model to have read.

    Among enough rows nearly any figure occurs somewhere, so a hit counts only if it is unlikely to be chance.
    """

    def __init__(self, data: pa.Table) -> None:
        self._data = data

    def holds(self, readings: Sequence[Reading], is_described: Callable[[Cells], bool]) -> bool:
        """Whether it is a column's least or greatest value, stands apart from the rest, or is in a described row."""
        if Cells(end for _, *ends in self._columns for end in ends).hold(readings):
            return True
        return any(
            self._holds(column, reading, is_described)
            for reading in readings
            for column, least, greatest in self._columns
            if reading.high >= least and reading.low <= greatest
        )

    def _holds(self, column: pa.ChunkedArray, reading: Reading, is_described: Callable[[Cells], bool]) -> bool:
        low, high = float(reading.low), float(reading.high)
        hits = pc.indices_nonzero(_between(column, low, high))
        if not len(hits):
            return False
        rows = [python_rows(self._data.slice(index, 1))[0] for index in hits[:_FEW_ROWS].to_pylist()]
        if not Cells(rows).hold([reading]):  # Floats cannot tell large integers apart.
            return False
        if len(hits) <= _FEW_ROWS and any(is_described(Cells(row)) for row in rows):
            return True
        width = (high - low) or 1.0
        near = pc.unique(column.filter(_between(column, low - _NEIGHBOURS * width, high + _NEIGHBOURS * width)))
        places = pc.floor(pc.divide(pc.subtract(near.cast(pa.float64(), safe=False), low), width))
        return len(pc.unique(places)) - 1 <= _MOST_NEIGHBOURS_FOUND

    @cached_property
    def _columns(self) -> list[tuple[pa.ChunkedArray, float, float]]:
        """Each column of numbers, with its least and greatest."""
        spans = [(column, pc.min_max(column).as_py()) for column in self._data.columns if is_number(column.type)]
        # NaN, the least of a column that holds nothing else, is not equal to itself.
        return [(column, s["min"], s["max"]) for column, s in spans if s["min"] is not None and s["min"] == s["min"]]


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _between(column: pa.ChunkedArray, low: float, high: float) -> pa.ChunkedArray:
    values = column.cast(pa.float64(), safe=False)
    return pc.and_(pc.greater_equal(values, low), pc.less_equal(values, high))


def _any_within(ordered: Sequence[Decimal], readings: Sequence[Reading]) -> bool:
    places = ((bisect_left(ordered, reading.low), reading) for reading in readings)
    return any(place < len(ordered) and ordered[place] <= reading.high for place, reading in places)


def _leaves(values: Iterable[object]) -> Iterator[object]:
    for value in values:
        if isinstance(value, pa.MonthDayNano):
            yield from (value.months, *divmod(value.months, 12)) if value.months else ()
            yield from _durations(value.days * 86_400 + value.nanoseconds / 1e9)
        elif isinstance(value, timedelta):
            yield from _durations(value.total_seconds())
        elif isinstance(value, dict):
            yield from _leaves(value.values())
        elif isinstance(value, list):
            yield from _leaves(value[:_MOST_ITEMS])
        elif isinstance(value, tuple):
            yield from _leaves(value)
        else:
            yield value


def _durations(seconds: float) -> list[float]:
    """A length of time in each unit, and in parts as in "2 hours 30 minutes"."""
    parts = [seconds // 86_400, seconds % 86_400 // 3_600, seconds % 3_600 // 60, seconds % 60]
    return [seconds, seconds / 60, seconds / 3_600, seconds / 86_400, *filter(None, parts)]
