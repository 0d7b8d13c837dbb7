"""Looks for a figure in a result that is too long for a model to have read.

Among enough rows nearly any figure occurs somewhere, so a hit counts only if it is unlikely to be chance.
"""

import re
from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.agent.figures.cells import Cells
from zeus_nb.agent.figures.numerals import Figure, Reading
from zeus_nb.core.table import is_number, is_string, python_rows
from zeus_nb.core.wording import encodable

_FEW_ROWS = 25
_NEAR_CHARACTERS = 100
_MOST_NAMED_ROWS = 2_000
_LONGEST_LABEL_WORDS = 8

# A hit is put down to chance when more than two of the 40 figures next to it would have been found as well.
_NEIGHBOURS = 20
_MOST_NEIGHBOURS_FOUND = 2


class AllRows:
    def __init__(self, data: pa.Table, text: str, figures: Sequence[Figure]) -> None:
        self._data = data
        self._text = text
        self._figures = figures

    def hold(self, figure: Figure) -> bool:
        """Whether it is a column's extreme, stands apart from its other values, or is in a row that the text picks."""
        if Cells(ends for _, *ends in self._columns).hold(figure):
            return True
        hits = [
            (column, reading, found)
            for reading in figure.readings
            for column, least, greatest in self._columns
            if reading.high >= least and reading.low <= greatest
            if len(found := pc.indices_nonzero(_between(column, float(reading.low), float(reading.high))))
        ]
        return any(self._is_telling(figure, *hit) for hit in hits) or self._named_rows.hold(figure)

    def _is_telling(self, figure: Figure, column: pa.ChunkedArray, reading: Reading, hits: pa.Array) -> bool:
        # Floats cannot tell large integers apart, so the rows are compared again, exactly.
        rows = [row for row in map(Cells, self._rows(hits[:_FEW_ROWS])) if row.hold(figure)]
        near = (other for other in self._figures if abs(other.start - figure.start) < _NEAR_CHARACTERS)
        others = [other for other in near if other.text != figure.text and other.kind != "year"]
        if len(hits) <= _FEW_ROWS and any(row.hold(other) for row in rows for other in others):
            return True
        return bool(rows) and _stands_apart(column, float(reading.low), float(reading.high))

    @cached_property
    def _columns(self) -> list[tuple[pa.ChunkedArray, float, float]]:
        """Each column of numbers, with its least and greatest."""
        spans = [(column, pc.min_max(column).as_py()) for column in self._data.columns if is_number(column.type)]
        # NaN, the least of a column that holds nothing else, is not equal to itself.
        return [(column, s["min"], s["max"]) for column, s in spans if s["min"] is not None and s["min"] == s["min"]]

    @cached_property
    def _named_rows(self) -> Cells:
        """The rows whose label the sentence gives, unless they are so many that the label picks out nothing."""
        phrases = pa.array(_phrases(self._text), pa.string())
        most = min(max(_FEW_ROWS, len(self._data) // 100), _MOST_NAMED_ROWS)
        labels = (column for column in self._data.columns if is_string(column.type))
        named = (pc.indices_nonzero(pc.is_in(column, phrases)) for column in labels)
        return Cells(self._rows(indices) for indices in named if len(indices) <= most)

    def _rows(self, indices: pa.Array) -> tuple[tuple[object, ...], ...]:
        # `take` would first join the chunks of every column.
        slices = [self._data.slice(index, 1) for index in indices.to_pylist()]
        return tuple(python_rows(pa.concat_tables(slices))) if slices else ()


def _stands_apart(column: pa.ChunkedArray, low: float, high: float) -> bool:
    width = (high - low) or 1.0
    near = column.filter(_between(column, low - _NEIGHBOURS * width, high + _NEIGHBOURS * width))
    places = pc.floor(pc.divide(pc.subtract(near.cast(pa.float64(), safe=False), low), width))
    return len(pc.unique(places)) - 1 <= _MOST_NEIGHBOURS_FOUND


def _between(column: pa.ChunkedArray, low: float, high: float) -> pa.ChunkedArray:
    values = column.cast(pa.float64(), safe=False)
    return pc.and_(pc.greater_equal(values, low), pc.less_equal(values, high))


def _phrases(text: str) -> list[str]:
    """Every run of a few words, with and without the mark that follows it, as in "Delta Inc."."""
    words = [word.span() for word in re.finditer(r"\w+", text)]
    return [
        encodable(text[start : end + mark])
        for n, (start, _) in enumerate(words)
        for _, end in words[n : n + _LONGEST_LABEL_WORDS]
        for mark in (0, 1)
    ]
