"""Compares a figure with a few values of any type."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property

import pyarrow as pa

from zeus_nb.agent.figures.numerals import Day, Figure, Reading, find_figures

_MOST_ITEMS = 200
_MOST_CHARACTERS = 400
_DIGIT = re.compile(r"\d")


class Cells:
    """Values, sorted on demand into the numbers and days that they hold."""

    def __init__(self, values: Iterable[object]) -> None:
        self._values = list(_leaves(values))

    def hold(self, figure: Figure) -> bool:
        if figure.kind == "date":
            return any(_same_day(wanted, held) for wanted in figure.days for held in self.days)
        return (
            _any_within(self.numbers, figure.readings)
            or _any_within(self._numbers_in_text, figure.readings)
            or (len(figure.text) == 4 and any(figure.text == str(year) for year, _, _ in self.days))
        )

    @cached_property
    def texts(self) -> list[str]:
        return [value[:_MOST_CHARACTERS] for value in self._values if isinstance(value, str)]

    @cached_property
    def days(self) -> set[Day]:
        typed = {(value.year, value.month, value.day) for value in self._values if isinstance(value, date)}
        return {day for figure in self._figures_in_text for day in figure.days} | typed

    @cached_property
    def numbers(self) -> list[Decimal]:
        numbers = (Decimal(str(value)) for value in self._values if type(value) in (int, float, Decimal))
        return sorted(number for number in numbers if number.is_finite())

    @cached_property
    def _figures_in_text(self) -> list[Figure]:
        return [figure for text in set(self.texts) if _DIGIT.search(text) for figure in find_figures(text)]

    @cached_property
    def _numbers_in_text(self) -> list[Decimal]:
        return sorted(reading.value for figure in self._figures_in_text for reading in figure.readings)


def _same_day(one: Day, other: Day) -> bool:
    return one[1:] == other[1:] and (one[0] == other[0] or None in (one[0], other[0]))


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
