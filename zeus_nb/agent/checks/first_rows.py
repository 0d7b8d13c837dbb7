"""Looks for a figure in the rows that a model is shown, minding which row the sentence gives it to."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property

import pyarrow as pa

from zeus_nb.agent.checks.cells import Cells
from zeus_nb.agent.checks.numerals import Figure
from zeus_nb.agent.digest import python_rows, rows_shown

# Past one of these, a label and a figure may be about different things.
_BREAK = re.compile(
    r"[,;\n]\s|[.!?\n]\s*[A-Z]|\)|\s[-–—]\s|\n|\b(and|or|but|while|whereas|then|followed|after|before|behind|ahead|above"
    r"|below|than|vs|versus|against|compared|unlike|not|non|except|excluding|others?|rest|next|from .* to|out of)\b"
)
_LONGEST_CLAUSE = 80


class FirstRows:
    def __init__(self, data: pa.Table, text: str, figures: Sequence[Figure]) -> None:
        self._rows = python_rows(data.slice(0, rows_shown(len(data))))
        self._text = text
        self._figures = figures
        self.whole = len(self._rows) == len(data)
        self.cells = Cells(self._rows)

    def hold(self, figure: Figure) -> bool:
        """Whether it is in these rows, and is not one row's figure given to another."""
        if not self.cells.hold(figure):
            return False
        subjects = [row for row, said in self._said.items() if figure in said or not said]
        if not self._said or any(Cells(self._rows[row]).hold(figure) for row in subjects):
            return True
        return not self._displaces(figure, [n for n, column in enumerate(self._columns) if column.hold(figure)])

    def contradict(self, figure: Figure) -> bool:
        """Whether a date or year that is not in the rows stands where one of theirs should."""
        places = [
            n
            for n, column in enumerate(self._columns)
            if column.days or (figure.kind == "year" and _are_years(column.numbers))
        ]
        alike = [other for other in self._figures if figure.kind == "year" or other.kind == "date"]
        used = any(self._columns[n].hold(other) and self.hold(other) for n in places for other in alike)
        return bool(places) and (not used or self._displaces(figure, places))

    def _displaces(self, figure: Figure, places: Sequence[int]) -> bool:
        """Whether it is said of a row whose own values in these columns go unsaid."""
        subjects = [row for row, said in self._said.items() if figure in said]
        own = Cells(self._rows[row][n] for row in subjects for n in places)
        of_others = {other for said in self._said.values() for other in said}
        of_others -= {other for row in subjects for other in self._said[row]}
        return bool(own.numbers or own.days) and not any(own.hold(f) for f in self._figures if f not in of_others)

    @cached_property
    def _columns(self) -> list[Cells]:
        return [Cells(column) for column in zip(*self._rows, strict=True)]

    @cached_property
    def _said(self) -> dict[int, set[Figure]]:
        """For each row whose label the sentence gives, the figures in the same clause."""
        labelled = {n: [span for cell in row for span in self._spans(cell)] for n, row in enumerate(self._rows)}
        return {
            n: {figure for figure in self._figures if any(self._joined(span, figure) for span in spans)}
            for n, spans in labelled.items()
            if spans
        }

    def _spans(self, cell: object) -> list[tuple[int, int]]:
        if not isinstance(cell, str) or len(cell) < 2 or cell not in self._text:
            return []
        return [match.span() for match in re.finditer(rf"(?<!\w){re.escape(cell)}(?!\w)", self._text)]

    def _joined(self, span: tuple[int, int], figure: Figure) -> bool:
        start, end = min(span[1], figure.end), max(span[0], figure.start)
        return 0 <= end - start <= _LONGEST_CLAUSE and not _BREAK.search(self._text[start:end])


def _are_years(numbers: Sequence[Decimal]) -> bool:
    return bool(numbers) and all(1900 <= number < 2100 and number % 1 == 0 for number in numbers)
