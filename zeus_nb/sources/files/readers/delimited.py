"""CSV and its kin."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from zeus_nb.core.notices import Caution, notify
from zeus_nb.core.text import sniff
from zeus_nb.errors import DataError
from zeus_nb.sources.files.names import file_table_name
from zeus_nb.sources.files.readers import read_text, suffix
from zeus_nb.sources.files.readers.cells import Cells, each_column, trim
from zeus_nb.sources.files.readers.layout import HEAD_ROWS, Layout, Row
from zeus_nb.sources.files.readers.patterns import fits

_ONE_COLUMN_OF_NUMBERS = re.compile(r"[^,;\t|\r\n]+(?:[\r\n]+-?[\d.]+(?:,\d+)?)+[\r\n-]*")
_BY_SUFFIX = {".tsv": "\t", ".tab": "\t", ".psv": "|"}
_BLOCK_BYTES = 8 * 2**20
_BATCH_ROWS = 50_000

# The limit is the whole process's, and by default refuses a cell of 128 kB.
csv.field_size_limit(max(csv.field_size_limit(), 2**30))


def read(path: Path) -> dict[str, Cells]:
    file = _File(path)
    layout = Layout(file.columns(), path.name, file.delimiter)
    table = layout.table()
    if not table.num_columns:
        raise DataError(f"{path.name} is empty. Save it again with a header row.")
    file.check_lengths(layout.header)
    return {file_table_name(path): Cells(table, path.name, file.delimiter)}


class _File:
    def __init__(self, path: Path) -> None:
        self._name = path.name
        text, sniffed = sniff(read_text(path))
        if _ONE_COLUMN_OF_NUMBERS.fullmatch(text[:2000].rstrip(",")) and sniffed == ",":
            sniffed = ";"  # Its header has no comma, so those below are decimal commas.
        self.delimiter = sniffed or _BY_SUFFIX.get(suffix(path), ",")
        self._data = text.encode()
        cell = rf'(?:"(?:[^"]|"")*"|[^"{self.delimiter}\r\n]*)'
        self._quotes_pair_up = b'"' not in self._data or fits(
            pa.array([self._data], pa.large_binary()), rf"{cell}(?:[{self.delimiter}\r\n]{cell})*"
        )
        self._line = 0
        self._head: list[tuple[int, list[str]]] = []
        self._lengths: dict[tuple[int, int], int] = {}
        """By how many cells a line has, with and without blanks at its end: the last such line."""

    def columns(self) -> list[pa.ChunkedArray]:
        """Every cell, trimmed. Arrow, which is quicker but stricter, reads all but the first rows if it can."""
        rows = self._rows()
        self._head = [(self._line, row) for row in islice(rows, HEAD_ROWS)]
        head = [row for _, row in self._head]
        parts = [_grid(head)]
        width = max(map(len, head), default=0)
        if len(head) == HEAD_ROWS and self._quotes_pair_up and (rest := self._read_rest(width)) is not None:
            parts.append(rest)
        else:
            parts += map(_grid, iter(lambda: list(islice(rows, _BATCH_ROWS)), []))
        self._data = b""  # It has all been read, and trimming needs the room.
        grid = pa.concat_tables(parts, promote_options="default")
        return each_column(lambda place: trim(grid.column(place)), grid)

    def check_lengths(self, header: Row) -> None:
        """A row that is too long has its values in the wrong columns, and one that is too short may have."""
        named = _filled(header)
        header_line, written = next(((line, len(row)) for line, row in self._head if _filled(row) == named), (0, 0))
        if not named or not written:
            return
        if line := max((line for (_, filled), line in self._lengths.items() if filled > written), default=0):
            raise DataError(
                f"Line {line} of {self._name} has more cells than its header. "
                f"Put quotation marks around any cell that holds {self.delimiter!r}, or name the other columns."
            )
        short = [line for (length, filled), line in self._lengths.items() if filled > 1 and length < named]
        if short and max(short) > header_line:
            notify(Caution(f"Line {max(short)} of {self._name} has fewer cells than its header. The rest are null."))

    def _rows(self) -> Iterator[list[str]]:
        # Many programs that write tabs never quote, and leave a quotation mark in the text as it is.
        literal = self.delimiter == "\t" and not self._quotes_pair_up
        reader = csv.reader(
            self._lines(),
            delimiter=self.delimiter,
            quotechar=None if literal else '"',
            skipinitialspace=True,
            strict=True,
        )
        try:
            for row in reader:
                self._lengths[len(row), _filled(row)] = self._line + 1
                self._line = reader.line_num
                yield row
        except csv.Error:
            raise DataError(
                f"Line {self._line + 1} of {self._name} has a quotation mark that is not closed where its cell ends. "
                'Close it, and write "" for a mark inside a quoted cell.'
            ) from None

    def _read_rest(self, width: int) -> pa.Table | None:
        start = sum(len(line.encode()) for line in islice(self._lines(), self._line))
        names = [str(place) for place in range(width)]
        with suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(
                pa.py_buffer(self._data)[start:],
                pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=b'"' in self._data),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
            )
        return None

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self._data), "utf-8", newline="")


def _filled(row: Row) -> int:
    """How many cells a row has without the blank ones at its end."""
    length = len(row)
    while length and not (row[length - 1] or "").strip():
        length -= 1
    return length


def _grid(rows: list[list[str]]) -> pa.Table:
    columns = list(zip_longest(*rows)) or [()]
    return pa.table({str(place): pa.array(cells, pa.large_string()) for place, cells in enumerate(columns)})
