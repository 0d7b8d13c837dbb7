"""Finds the tables on a sheet or in a CSV file: under a title, over a total, one below another.

Blank rows go without a word. A row that was surely no record gets a remark, and any other that is left out a note.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.sources.files.readers import numbers, table_name
from zeus_nb.sources.files.readers.cells import MISSING, UNSAVED, Cells, is_value
from zeus_nb.sources.files.readers.objects import column_names
from zeus_nb.sources.files.readers.patterns import INVISIBLE
from zeus_nb.sources.files.readers.totals import find_totals

Row = Sequence[str | None]

HEAD_ROWS = 60
"""The header is looked for in this many rows."""

_FOOT_ROWS = 12
_MOST_GAPS = 300
_PLACEHOLDER = re.compile(r"tb[acd]|pending|unknown|missing|none|nil|error|absent|closed|[<>].*", re.IGNORECASE)


@dataclass(frozen=True)
class CellGrid:
    """Cells of tidy text, without their blank rows."""

    cells: pa.Table
    gaps: Sequence[int] = ()
    """The rows that came after a blank one."""

    @classmethod
    def of(cls, columns: Sequence[pa.ChunkedArray]) -> "CellGrid":
        cells = pa.table(list(columns), [str(place) for place in range(len(columns))])
        if not all(column.null_count for column in columns):
            return cls(cells)
        blank = reduce(pc.and_, (column.is_null() for column in columns))
        rows = pc.indices_nonzero(blank).to_numpy().astype(int)
        gaps = np.unique(rows - np.arange(len(rows)))[: _MOST_GAPS + 1].tolist()
        return cls(cells.filter(pc.invert(blank)) if gaps else cells, gaps)


def find_tables(grid: CellGrid, name: str, where: str, delimiter: str = "") -> dict[str, "Layout"]:
    """The tables of a grid. The first is called `name`, and the others after it and their titles."""
    starts = [0]
    gaps = sorted({gap for gap in grid.gaps if 0 < gap < len(grid.cells)})
    for gap, end in pairwise([*gaps, len(grid.cells)]) if len(gaps) < _MOST_GAPS else ():
        above = _rows(grid.cells[starts[-1] : min(gap, starts[-1] + HEAD_ROWS)])
        # A title may have a blank row of its own below it.
        end = next((later for later in gaps if later > end), len(grid.cells)) if end - gap <= 2 else end
        if _starts_another_table(above, _rows(grid.cells[gap : min(end, gap + 12)])):
            starts.append(gap)
    layouts = [Layout(grid.cells, start, end, where, delimiter) for start, end in pairwise([*starts, len(grid.cells)])]
    layouts = [layout for layout in layouts if layout.cells.table.num_columns]
    names = [f"{name}_{table_name(each.title)}" if place and each.title else name for place, each in enumerate(layouts)]
    return dict(zip(column_names(names), layouts, strict=True))


class Layout:
    """Some rows of a grid, sorted into header, data and the rest."""

    def __init__(self, grid: pa.Table, start: int, end: int, where: str, delimiter: str) -> None:
        self._where, self._grid = where, grid[start:end]
        self._passed_over: list[Row] = []
        self._notes: list[str] = []
        self._header = self._take_header()
        self.title = next((row[0][:40] for row in self._passed_over if row[0] and not any(row[1:])), "")
        self.header_row = end - len(self._grid) - 1 if self._header else None
        """Its place in the grid."""
        if self._header:
            self._drop_subheadings()
        self.body = range(end - len(self._grid), end - self._drop_foot())
        """The places of the rows between the headings and the notes at the foot."""
        self._drop_interruptions()
        self._name_columns()
        self._drop_totals(delimiter)
        remarks = [f"Passed over in {where}, as a title, a heading or a note: {_quoted(self._passed_over)}."]
        self.cells = Cells(
            self._grid, where, delimiter, tuple(self._notes), tuple(remarks if self._passed_over else ())
        )

    def _take_header(self) -> Row:
        rows = _rows(self._grid[:HEAD_ROWS])
        if not rows:
            return ()
        place = _header_place(rows)
        self._passed_over += rows[:place]
        if _is_data(rows[place], rows[place + 1 :]):
            self._notes.append(f"{self._where} has no header row, so its columns are named column_1 and so on.")
            self._grid = self._grid[place:]
            return ()
        self._grid = self._grid[place + 1 :]
        return _with_groups(rows[place], rows[place - 1]) if place else rows[place]

    def _drop_subheadings(self) -> None:
        """Rows under the header that say more about the columns: their units, or a survey's questions."""
        rows = _rows(self._grid[:20])
        # Qualtrics ends its headings with a row of ids.
        ids = (at for at, row in enumerate(rows[:3], 1) if any("ImportId" in (cell or "")[:12] for cell in row[:1]))
        count = next(ids, 0) or int(bool(rows) and _is_units(rows[0], rows[1:]))
        self._passed_over += rows[:count]
        if (
            rows
            and not count
            and (count := next((n for n in (2, 1) if all(_is_heading(row, rows[n:]) for row in rows[:n])), 0))
        ):
            self._leave_out(rows[:count], "further headings")
        self._grid = self._grid[count:]

    def _drop_foot(self) -> int:
        """Drop the notes at the foot, and say how many there were."""
        rows = _rows(self._grid[max(0, len(self._grid) - HEAD_ROWS) :])
        count = 0
        while len(rows) > 1 and _is_note(rows[-1], rows[-2 * _FOOT_ROWS : -1]):
            self._passed_over.append(rows.pop())
            count += 1
        self._grid = self._grid[: len(self._grid) - count]
        return count

    def _drop_interruptions(self) -> None:
        """Drop comments among the rows, and the header where it comes again, as in files joined end to end."""
        named = [(column, label) for column, label in zip(self._grid.columns, self._header, strict=False) if label]
        if len(named) < 2 or not len(self._grid):
            return
        places = pc.indices_nonzero(pc.equal(*named[0])).to_pylist()
        repeats = [row for row in places if all(column[row].as_py() == label for column, label in named)]
        self._passed_over += [self._header] * len(repeats)
        first, *others = self._grid.columns
        marked = pc.indices_nonzero(pc.starts_with(first, "# ")).to_pylist()
        comments = [row for row in marked if not any(column[row].is_valid for column in others)]
        self._passed_over += [(first[row].as_py(),) for row in comments]
        self._grid = _without(self._grid, sorted(repeats + comments))

    def _name_columns(self) -> None:
        """A column with neither a name nor a value is left out."""
        named = zip(self._header or [None] * self._grid.num_columns, self._grid.columns, strict=True)
        kept = [(label or "", column) for label, column in named if label or column.null_count < len(column)]
        self._grid = pa.table([column for _, column in kept], column_names(clean_name(label) for label, _ in kept))

    def _drop_totals(self, delimiter: str) -> None:
        totals = find_totals(self._grid, numbers.Marks(delimiter, ()))
        rows = sorted(totals.rows)
        if doubtful := [row for at in sorted(totals.doubtful)[:3] for row in _rows(self._grid.slice(at, 1))]:
            self._notes.append(f"In {self._where}, what may be a total counts as data: {_quoted(doubtful)}.")
        if not rows:
            return
        self._leave_out([row for at in rows[:3] for row in _rows(self._grid.slice(at, 1))], "totals", len(rows))
        below = _rows(self._grid[rows[-1] + 1 :][: _FOOT_ROWS + 1])
        if rows[-1] and len(below) <= _FOOT_ROWS and all(map(_is_remark, below)):
            self._passed_over += below
            self._grid = self._grid[: rows[-1] + 1]
        self._grid = _without(self._grid, rows)

    def _leave_out(self, rows: Sequence[Row], kind: str, count: int = 0) -> None:
        count = count or len(rows)
        self._notes.append(f"Left out of {self._where}, {count:,} row{'s' * (count > 1)} of {kind}: {_quoted(rows)}.")


def clean_name(label: str) -> str:
    return " ".join(re.sub(f"[{INVISIBLE}]", "", label).split())


def _starts_another_table(above: Sequence[Row], below: Sequence[Row]) -> bool:
    """Whether the rows after a blank one have a header of their own, and those before it are a table already."""
    header, *records = above[_header_place(above) :]
    titles = next((at for at, row in enumerate(below[:3]) if _width(row) > 1), None)
    if titles is None or not records or _width(header) < 2 or not _is_labels(header):
        return False
    first, *rest = below[titles:]
    if not rest or not _is_labels(first) or (first == header and not titles):
        return False
    # Pairs such as `Account | Main` and `From | 1 May` only introduce the table below them.
    amounts = all(any(cell and numbers.is_number(cell) for cell in row) for row in records[:10])
    if (_width(header) == 2 or len(records) < 2) and not amounts:
        return False
    if any(cell and _holds_values(rest, at) for at, cell in enumerate(first)):
        return (
            not any(cell and cell in (row[at] for row in records) for at, cell in enumerate(first)) or first == header
        )
    return _width(first) != _width(header) and all(_width(row) == _width(first) for row in rest) and len(rest) > 1


def _is_labels(row: Row) -> bool:
    """Whether a row could be a header. Years are names of columns."""
    cells = [cell for cell in row if cell]
    values = (is_value(cell) and not re.fullmatch(r"(?:19|20)\d\d", cell) for cell in cells)
    return not any(values) and not any(cell in MISSING or _PLACEHOLDER.fullmatch(cell) for cell in cells)


def _is_units(row: Row, below: Sequence[Row]) -> bool:
    """A row that has nothing but short words over columns of numbers."""
    filled = [(place, cell) for place, cell in enumerate(row) if cell and cell not in MISSING and cell != UNSAVED]
    short = all(len(cell) <= 12 and not re.search(r"^\d| \d", cell) for _, cell in filled)
    over_values = all(not is_value(cell) and _holds_values(below, at) for at, cell in filled)
    return len(row) > 1 and bool(filled) and short and over_values


def _is_heading(row: Row, below: Sequence[Row]) -> bool:
    """A row with different words over each of several columns of values."""
    if len(below) < 2 or not _is_labels(row):
        return False
    cells = [cell for at, cell in enumerate(row) if _holds_values(below, at)]
    return len(set(cells)) == len(cells) > 1 and all(cell and not is_value(cell) for cell in cells)


def _is_remark(row: Row) -> bool:
    """Words under a total, such as `Prepared by | Ann`."""
    cells = [cell for cell in row if cell]
    return len(cells) <= 2 and not any(map(numbers.is_number, cells))


def _width(row: Row) -> int:
    return sum(map(bool, row))


def _quoted(rows: Sequence[Row]) -> str:
    return "; ".join(repr(" | ".join(cell for cell in row if cell and cell != UNSAVED)[:60]) for row in rows[:3])


def _header_place(rows: Sequence[Row]) -> int:
    """The first row that is about as full as the data, or a fuller row of labels just below it."""
    if len(rows) > 1 and _is_comment(rows[0], rows[1:]):
        return 1 + _header_place(rows[1:])
    counts = [0 if _is_detail(row) else _width(row) for row in rows]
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


def _is_comment(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row that starts with # is a comment, rather than a header such as `# | name` or `# id | name`."""
    if not (row[0] or "").startswith("#") or (row[0] == "#" and _width(row) > 1):
        return False
    if (below[0][0] or "").startswith("#"):
        return (row[0] or "").startswith("# ")
    over_values = any(cell and _holds_values(below[1:], at) for at, cell in enumerate(below[0]))
    return _is_labels(below[0]) and (over_values or _width(row) != _width(below[0]) or " " in (row[0] or "")[:2])


def _is_detail(row: Row) -> bool:
    """A line such as `Exported: | 1 May`."""
    cells = [cell for cell in row if cell]
    return len(cells) <= 2 and cells[0].endswith(":") and not any(cell.endswith(":") for cell in cells[1:])


def _blank_corner(row: Row, below: Sequence[Row]) -> bool:
    return not row[0] and all(row[1:]) and bool(below and below[0][0])


def _holds_values(rows: Sequence[Row], place: int) -> bool:
    cells = [cell for row in rows[:10] if (cell := row[place]) and cell not in MISSING and cell != UNSAVED]
    return bool(cells) and 4 * sum(map(is_value, cells)) >= 3 * len(cells)


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a first row is like those under it. Years, and numbers counting up, are names of columns."""
    values = [cell for cell in row if cell and is_value(cell)]
    if not values or all(re.fullmatch(r"(?:19|20)\d\d", cell) for cell in values):
        return False
    whole = [int(cell) for cell in values if re.fullmatch("[0-9]{1,3}", cell)]
    if below and len(whole) == len(values) > 1 and whole[0] <= 1 and all(b == a + 1 for a, b in pairwise(whole)):
        return False
    pairs = [(cell, under) for cell, under in zip(row, below[0] if below else row, strict=True) if cell and under]
    return all(_kind(cell) == _kind(under) for cell, under in pairs if not {cell, under} & MISSING)


def _kind(cell: str) -> tuple[bool, bool]:
    return is_value(cell), numbers.is_number(cell)


def _with_groups(header: Row, above: Row) -> Row:
    """Under a row of groups, a name that repeats takes its group's: `2023 sales`, `2024 sales`."""
    if _width(above) < 2:
        return header
    names, group = [], None
    for name, over in zip(header, above, strict=True):
        group = over or group
        names.append(f"{group} {name}" if name and group and header.count(name) > 1 else name or over)
    return names


def _is_note(row: Row, above: Sequence[Row]) -> bool:
    """A row at the foot that is marked as a remark, or is a lone cell of words under a column of numbers."""
    if len(row) < 2 or not row[0]:
        return False
    if re.match(r"(?i)(?:sources?|notes?|quelle) ?:", row[0]):
        return True
    if re.match(r"[#*©]+ \D", row[0]) and not any(cell and is_value(cell) for cell in row):
        return True
    if any(row[1:]):
        return False
    marked = re.match(r"```|[#*©]+ |\(\d+ rows?\b", row[0])
    return bool(marked) or (not is_value(row[0]) and _holds_values([each for each in above if any(each[1:])], 0))


def _rows(grid: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in grid.columns), strict=True))


def _without(grid: pa.Table, rows: Collection[int]) -> pa.Table:
    """The grid less these rows, which are in order. Around a few, it is sliced rather than copied."""
    if len(rows) <= _FOOT_ROWS:
        return pa.concat_tables(grid[before + 1 : after] for before, after in pairwise([-1, *rows, len(grid)]))
    return grid.filter(~np.isin(np.arange(len(grid)), list(rows)))
