"""Finds the table on a sheet or in a CSV file: under a title, over a total, between blank rows.

Blank rows go without a word. Of any other row that is left out, the user is told.
"""

import math
import re
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.notices import Caution, notify
from zeus_nb.sources.files.names import column_names
from zeus_nb.sources.files.readers import numbers
from zeus_nb.sources.files.readers.cells import MISSING, is_value
from zeus_nb.sources.files.readers.patterns import UnclearError, matches

Row = Sequence[str | None]

HEAD_ROWS = 60
"""The header is looked for in this many rows."""

_FOOT_ROWS = 12
_TOTAL = r"(?i:(?:grand |sub-? ?)?totals?|totale|totaal|sum|summe|gesamt(?:summe)?|suma|somme) ?:?"


class Layout:
    """The rows of a grid of trimmed text, sorted into header, data and the rest."""

    def __init__(self, columns: Sequence[pa.ChunkedArray], where: str, delimiter: str = "") -> None:
        self._where, self._delimiter = where, delimiter
        grid = pa.table(list(columns), [str(place) for place in range(len(columns))])
        self._grid = _without(grid, reduce(pc.and_, (column.is_null() for column in columns)))
        self._left_out: list[Row] = []
        self.header: Row = self._take_header()
        """Empty if there is none."""

    def table(self) -> pa.Table:
        """The data under its names. A column with neither a name nor a value is left out."""
        if self.header:
            self._drop_units()
            self._drop_repeated_headers()
        self._drop_foot()
        if self._left_out:
            shown = "; ".join(repr(" | ".join(filter(None, row))[:60]) for row in self._left_out[:3])
            rows = "1 row that is" if len(self._left_out) == 1 else f"{len(self._left_out):,} rows that are"
            notify(Caution(f"Left out of {self._where}, {rows} a title, a heading, a total or a note: {shown}."))
        named = zip(self.header or [None] * self._grid.num_columns, self._grid.columns, strict=True)
        kept = [(label or "", column) for label, column in named if label or column.null_count < len(column)]
        return pa.table([column for _, column in kept], column_names(" ".join(label.split()) for label, _ in kept))

    def _take_header(self) -> Row:
        rows = _rows(self._grid.slice(0, HEAD_ROWS))
        if not rows:
            return ()
        place = _header_place(rows)
        self._left_out += rows[:place]
        if _is_data(rows[place], rows[place + 1 :]):
            notify(Caution(f"{self._where} has no header row, so its columns are named column_1 and so on."))
            self._grid = self._grid.slice(place)
            return ()
        self._grid = self._grid.slice(place + 1)
        return _with_groups(rows[place], rows[place - 1]) if place else rows[place]

    def _drop_units(self) -> None:
        """A first row that has nothing but short words over columns of numbers."""
        first, *below = _rows(self._grid.slice(0, 20)) or [()]
        filled = [(place, cell) for place, cell in enumerate(first) if cell and cell not in MISSING]
        units = all(len(cell) <= 12 and not re.search(r"^\d| \d", cell) for _, cell in filled)
        if (
            len(first) > 1
            and filled
            and units
            and all(not is_value(cell) and _holds_values(below, at) for at, cell in filled)
        ):
            self._left_out.append(first)
            self._grid = self._grid.slice(1)

    def _drop_repeated_headers(self) -> None:
        """Files that were joined end to end, and printed reports, have the header again further down."""
        named = [(column, label) for column, label in zip(self._grid.columns, self.header, strict=True) if label]
        if len(named) > 1 and pc.any(pc.equal(*named[0])).as_py():
            repeats = reduce(pc.and_, (pc.equal(column, label) for column, label in named)).fill_null(False)
            self._left_out += [self.header] * pc.sum(repeats).as_py()
            self._grid = _without(self._grid, repeats)

    def _drop_foot(self) -> None:
        for _ in range(_FOOT_ROWS):
            *above, last = _rows(self._grid.slice(max(0, self._grid.num_rows - 2 * _FOOT_ROWS))) or [()]
            if not above or not (_is_note(last, above) or self._drop_totals(last)):
                return
            self._left_out.append(last)
            self._grid = self._grid.slice(0, self._grid.num_rows - 1)

    def _drop_totals(self, last: Row) -> bool:
        """Whether the last row says that it is a total, and adds up. If so, any subtotals above it are dropped."""
        place, label = next((place, cell) for place, cell in enumerate(last) if cell)
        if not re.fullmatch(_TOTAL, label):
            return False
        labels = self._grid.column(place)
        subtotals = matches(labels, f"(?:.* )?{_TOTAL}(?: .*)?").fill_null(False)
        subtotals = pa.chunked_array([*subtotals[:-1].chunks, pa.array([False])])
        if self._adds_up(self._grid):
            return True
        if pc.any(subtotals).as_py() and self._adds_up(rest := _without(self._grid, subtotals)):
            self._left_out += _rows(self._grid.filter(subtotals))
            self._grid = rest
            return True
        notify(
            Caution(f"The last row of {self._where} says {label!r}, but is no sum of the others. It counts as data.")
        )
        return False

    def _adds_up(self, grid: pa.Table) -> bool:
        return any(_ends_with_sum(column, numbers.Marks(self._delimiter, ())) for column in grid.columns)


def _header_place(rows: Sequence[Row]) -> int:
    """The first row that is about as full as the data, or a fuller row of labels just below it."""
    counts = [0 if _is_detail(row) else sum(map(bool, row)) for row in rows]
    usual = sorted(counts[len(counts) // 2 :])[len(counts) // 4]
    # The corner above a column of row labels is often blank.
    full = (at for at, row in enumerate(rows) if 2 * (counts[at] + _blank_corner(row, rows[at + 1 :])) > usual)
    first = next(full, 0) if usual else 0
    for place in range(first + 1, len(rows) - 1):
        if counts[place] > counts[first] and counts[place] > max(counts[first:place]):
            labels = not any(is_value(cell) or cell in MISSING for cell in rows[place] if cell)
            over_values = any(cell and _holds_values(rows[place + 1 :], at) for at, cell in enumerate(rows[place]))
            return place if labels and (over_values or any(is_value(cell) for cell in rows[first] if cell)) else first
    return first


def _is_detail(row: Row) -> bool:
    """A line such as `Exported: | 1 May`."""
    cells = [cell for cell in row if cell]
    return len(cells) <= 2 and cells[0].endswith(":") and not any(cell.endswith(":") for cell in cells[1:])


def _blank_corner(row: Row, below: Sequence[Row]) -> bool:
    return not row[0] and all(row[1:]) and bool(below and below[0][0])


def _holds_values(rows: Sequence[Row], place: int) -> bool:
    cells = [cell for row in rows[:10] if (cell := row[place]) and cell not in MISSING]
    return bool(cells) and 4 * sum(map(is_value, cells)) >= 3 * len(cells)


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a first row is like those under it. Years, and numbers counting up, are names of columns."""
    values = [cell for cell in row if cell and is_value(cell)]
    if not values or not below or all(re.fullmatch(r"(?:19|20)\d\d", cell) for cell in values):
        return False
    whole = [int(cell) for cell in values if re.fullmatch("[0-9]{1,3}", cell)]
    if len(whole) == len(values) > 1 and whole[0] <= 1 and all(b == a + 1 for a, b in pairwise(whole)):
        return False
    pairs = [(cell, under) for cell, under in zip(row, below[0], strict=True) if cell and under]
    return all(_kind(cell) == _kind(under) for cell, under in pairs if not {cell, under} & MISSING)


def _kind(cell: str) -> tuple[bool, bool]:
    return is_value(cell), numbers.is_number(cell)


def _with_groups(header: Row, above: Row) -> Row:
    """Under a row of groups, a name that repeats takes its group's: `2023 sales`, `2024 sales`."""
    if sum(map(bool, above)) < 2:
        return header
    names, group = [], None
    for name, over in zip(header, above, strict=True):
        group = over or group
        names.append(f"{group} {name}" if name and group and header.count(name) > 1 else name or over)
    return names


def _is_note(row: Row, above: Sequence[Row]) -> bool:
    """A lone cell at the foot that is marked as a remark, or is words under a column of numbers."""
    if len(row) < 2 or not row[0] or any(row[1:]) or re.fullmatch(_TOTAL, row[0]):
        return False
    marked = re.match(r"```|[#*©]+ |\(\d+ rows?\b|(?i:sources?|notes?|quelle) ?:", row[0])
    return bool(marked) or (not is_value(row[0]) and _holds_values([each for each in above if any(each[1:])], 0))


def _ends_with_sum(column: pa.ChunkedArray, marks: numbers.Marks) -> bool:
    last = column[-1].as_py()
    if not last or not numbers.is_number(last) or "%" in last:
        return False
    try:
        found = numbers.parse(column.filter(matches(column, r"[^\pL%#]*\d[^\pL%]*")), marks, "")
    except UnclearError:
        return False
    if found is None or len(found) < 2:
        return False
    found = found.cast(pa.float64(), safe=False)
    # The figures shown are rounded, and their total may have been taken before that.
    decimals = len(match[1]) if (match := re.search(r"[.,](\d\d?)\D*$", last)) else 0
    slack = min(10**-decimals * math.sqrt(len(found)), abs(found[-1].as_py()) / 100)
    return math.isclose(pc.sum(found[:-1]).as_py(), found[-1].as_py(), abs_tol=slack)


def _rows(grid: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in grid.columns), strict=True))


def _without(grid: pa.Table, rows: pa.ChunkedArray) -> pa.Table:
    return grid.filter(pc.invert(rows)) if pc.any(rows).as_py() else grid
