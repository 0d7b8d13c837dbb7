"""Looks for a figure in the rows that a model is shown, minding which row the sentence gives it to."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property

import pyarrow as pa

from zeus_nb.agent.figures.cells import Cells
from zeus_nb.agent.figures.numerals import Figure
from zeus_nb.core.table import python_rows

# Past one of these, a label and a figure may be about different things.
_BREAK = re.compile(
    r"[,;\n]\s|[.!?\n]\s*[A-Z]|\)|\s[-–—]\s|\n|\b(and|or|but|while|whereas|then|followed|after|before|behind|ahead|above"
    r"|below|than|vs|versus|against|compared|unlike|not|non|except|excluding|others?|rest|next|from .* to|out of)\b"
)
_LONGEST_CLAUSE = 80


class FirstRows:
    def __init__(self, data: pa.Table, text: str, figures: Sequence[Figure]) -> None:
        self._rows = python_rows(data.slice(0, len(data) if len(data) <= 200 else 10))
        self._text = text
        self._figures = figures
        self._unsaid: dict[tuple[tuple[int, ...], tuple[int, ...]], bool] = {}
        self.whole = len(self._rows) == len(data)
        self.cells = Cells(self._rows)

    def hold(self, figure: Figure) -> bool:
        """Whether it is in these rows, and is not one row's figure given to another."""
        if not self.cells.hold(figure):
            return False
        candidates = [row for row, said in self._said.items() if figure in said or not said]
        if not candidates or any(Cells(self._rows[row]).hold(figure) for row in candidates):
            return True
        return not self._displaces(figure, tuple(n for n, column in enumerate(self._columns) if column.hold(figure)))

    def contradict(self, figure: Figure) -> bool:
        """Whether a date or year that is not in the rows stands where one of theirs should."""
        places, used = self._dated[figure.kind]
        return bool(places) and (not used or self._displaces(figure, places))

    def _displaces(self, figure: Figure, places: tuple[int, ...]) -> bool:
        """Whether it is said of rows whose own values in these columns go unsaid."""
        subjects = tuple(row for row, said in self._said.items() if figure in said)
        if (subjects, places) not in self._unsaid:
            own = Cells(self._rows[row][n] for row in subjects for n in places)
            of_others = {other for said in self._said.values() for other in said}
            of_others -= {other for row in subjects for other in self._said[row]}
            stated = any(own.hold(other) for other in self._figures if other not in of_others)
            self._unsaid[subjects, places] = bool(own.numbers or own.days) and not stated
        return self._unsaid[subjects, places]

    @cached_property
    def _columns(self) -> list[Cells]:
        return [Cells(column) for column in zip(*self._rows, strict=True)]

    @cached_property
    def _dated(self) -> dict[str, tuple[tuple[int, ...], bool]]:
        """The columns that give a date, or a year, and whether the sentence uses any of their values."""

        def used(places: tuple[int, ...], figures: Sequence[Figure]) -> bool:
            return any(self._columns[n].hold(figure) and self.hold(figure) for n in places for figure in figures)

        days = tuple(n for n, column in enumerate(self._columns) if column.days)
        years = days + tuple(n for n, column in enumerate(self._columns) if _are_years(column.numbers))
        dates = [figure for figure in self._figures if figure.kind == "date"]
        return {"date": (days, used(days, dates)), "year": (years, used(years, self._figures))}

    @cached_property
    def _said(self) -> dict[int, set[Figure]]:
        """For each row whose label the sentence gives, the figures in the same clause."""
        mentions = {n: [match for cell in row for match in self._mentions(cell)] for n, row in enumerate(self._rows)}
        return {n: {one for label in found for one in self._beside(label)} for n, found in mentions.items() if found}

    def _mentions(self, cell: object) -> list[re.Match[str]]:
        if not isinstance(cell, str) or len(cell) < 2 or cell not in self._text:
            return []
        return list(re.finditer(rf"(?<!\w){re.escape(cell)}(?!\w)", self._text))

    def _beside(self, label: re.Match[str]) -> Iterator[Figure]:
        first = bisect_left(self._figures, label.start() - _LONGEST_CLAUSE, key=lambda figure: figure.end)
        last = bisect_left(self._figures, label.end() + _LONGEST_CLAUSE, key=lambda figure: figure.start)
        for figure in self._figures[first:last]:
            start, end = min(label.end(), figure.end), max(label.start(), figure.start)
            if start <= end and not _BREAK.search(self._text[start:end]):
                yield figure


def _are_years(numbers: Sequence[Decimal]) -> bool:
    return bool(numbers) and all(1900 <= number < 2100 and number % 1 == 0 for number in numbers)
