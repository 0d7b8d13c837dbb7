"""CSV and its kin, read a block at a time. Arrow parses the regular blocks, and Python's csv module the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, pairwise, zip_longest
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from zeus_nb.errors import DataError
from zeus_nb.sources.files import readers
from zeus_nb.sources.files.readers.cells import Cells
from zeus_nb.sources.files.readers.layout import HEAD_ROWS, CellGrid, Layout, find_tables
from zeus_nb.sources.files.readers.patterns import by_chunk, fits, tidy
from zeus_nb.sources.files.snapshot import spilled

_DELIMITERS = "\t;|,"
_NO_DELIMITER = "\x1f"
_EXCEL_HINT = re.compile(r'"?sep=([,;\t|])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^,;\t|\r\n ])"(?:[^"]|"")*"(?![^,;\t|\r\n ])')
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_SNIFFED_LINES = 200
_BLOCK_BYTES = 2 * 2**20
_EASILY_MISTAKEN = re.compile("(?!ascii|utf|.*1252)", re.IGNORECASE)

# The limit is the whole process's, and by default refuses a cell of 128 kB.
csv.field_size_limit(max(csv.field_size_limit(), 2**30))


def read(path: Path, options: readers.ReadOptions) -> dict[str, Cells]:
    with readers.open_utf8(path, options.encoding) as (file, encoding):
        grid, delimiter, lengths = _read_grid(file, path)
    guess = encoding if not options.encoding and _EASILY_MISTAKEN.match(encoding) else ""
    layouts = find_tables(grid, readers.file_table_name(path), path.name, delimiter)
    if not layouts:
        raise DataError(f"{path.name} is empty. Save it again with a header row.")
    return {
        name: replace(each.cells, notes=each.cells.notes + _check_lengths(each, lengths), guessed_encoding=guess)
        for name, each in layouts.items()
    }


def sniff(text: str) -> tuple[str, str | None]:
    """CSV text without any first line such as `sep=;`, and what separates its cells, if anything does."""
    if hint := _EXCEL_HINT.match(text):
        return text[hint.end() :], hint[1]
    lines = [line for line in re.split(r"[\r\n]+", _QUOTED.sub("x", text[:100_000])) if line.strip()]
    lines = ([line for line in lines if line[0] != "#"] if len(lines) > 1 and lines[1][0] == "#" else lines) or lines
    lines = lines[:_SNIFFED_LINES] or [""]
    delimiter = max(_DELIMITERS, key=lambda each: _regularity(lines, each))
    return text, delimiter if _regularity(lines, delimiter)[0] else None


def _regularity(lines: Sequence[str], delimiter: str) -> tuple[float, int]:
    """How well a delimiter splits lines into equal numbers of cells, and then into how many. Zero if it does not."""
    counts = [line.count(delimiter) for line in lines]
    usual, agreeing = max(Counter(filter(None, counts)).items(), key=lambda pair: pair[::-1], default=(0, 0))
    first = counts.index(usual) if usual else 0
    if not counts[0]:  # Its first line is a title, or else it has one column, and some values hold this mark.
        runs_on = any(this and following for this, following in pairwise(counts))
        if not runs_on or 2 * sum(map(bool, counts[first:])) <= len(counts) - first:
            return 0, 0
    # A header has no decimal commas, and no lists such as a;b;c.
    if delimiter == "," and not any("," in _DECIMAL_COMMA.sub("", line) for line in lines):
        return (agreeing - 0.5 if counts[0] else 0), usual
    return agreeing, usual


@dataclass
class _ParsedRows:
    """Some whole rows of a file."""

    grid: CellGrid
    lines: int
    lengths: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 4), np.int64))
    """Unless Arrow found the rows alike, each one's place, line, number of cells, and number up to its last value."""
    unclosed: int | None = None
    """The line of a quotation mark that ended the reading."""


def _read_grid(file: IO[bytes], path: Path) -> tuple[CellGrid, str, NDArray[np.int64]]:
    head, skipped = _read_head(file)
    text, sniffed = sniff(head)
    delimiter = sniffed or _NO_DELIMITER
    line, rows = skipped + (text != head), 0
    first = _parse_with_csv(_requoted(text, delimiter), delimiter)
    width = int(first.lengths[len(first.lengths) // 2 :, 2].max(initial=1))
    size = max(_BLOCK_BYTES, min(width, 500) * _BLOCK_BYTES // 64)
    blocks = iter(lambda: _read_rows(file, file.read(size)), b"")
    parse = partial(_parse, delimiter=delimiter, width=width)
    expected = readers.bytes_to_read(path)
    gaps: list[int] = []
    lengths = []

    def tables() -> Iterator[pa.Table]:
        nonlocal line, rows
        for block in chain([first], readers.in_parallel(parse, blocks, f"Reading {path.name}", expected // size)):
            if block.unclosed is not None:
                raise DataError(
                    f"Line {line + block.unclosed} of {path.name} has a quotation mark that is not closed where its "
                    'cell ends. Close it, and write "" for a mark inside a quoted cell.'
                )
            gaps.extend(rows + gap for gap in block.grid.gaps)
            lengths.append(block.lengths + np.array([rows, line, 0, 0]))
            line, rows = line + block.lines, rows + len(block.grid.cells)
            yield block.grid.cells

    parts = spilled(tables()) if expected > readers.SPILL_BYTES else list(tables())
    return CellGrid(pa.concat_tables(parts, promote_options="default"), gaps), delimiter, np.concatenate(lengths)


def _read_head(file: IO[bytes]) -> tuple[str, int]:
    """The first lines, and how many were skipped: of a long run of `# ` comments, only the last can be the header."""
    line, skipped = file.readline(), 0
    following = file.readline()
    while _is_comment(line) and _is_comment(following):
        line, following, skipped = following, file.readline(), skipped + 1
    rest = b"".join(file.readline() for _ in range(2 * HEAD_ROWS))
    return _read_rows(file, line + following + rest).decode(), skipped


def _is_comment(line: bytes) -> bool:
    return bool(re.match(rb"#(?:#|\s|$|\w[\w ]*[:=])", line))


def _read_rows(file: IO[bytes], start: bytes) -> bytes:
    """`start` with the rest of its last row, which may go on for several lines inside quotation marks."""
    lines = [start, file.readline()]
    marks = sum(_count(part, '"') for part in lines)
    room = _BLOCK_BYTES  # A stray mark is never closed.
    while marks % 2 and room > 0 and lines[-1]:
        lines.append(file.readline())
        marks, room = marks + lines[-1].count(b'"'), room - len(lines[-1])
    return b"".join(lines)


def _count(data: bytes, character: str) -> int:
    """Several times as quick as `data.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character))) if ord(character) in data else 0


def _parse(data: bytes, delimiter: str, width: int) -> _ParsedRows:
    if not data.isascii():
        data.decode()  # Arrow's own complaint could not be told from one about the rows.
    quoted = b'"' in data
    if not quoted or _is_well_quoted(data, delimiter):
        names = [str(place) for place in range(width)]
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=quoted, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    check_utf8=False,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            lines = max(len(table), _count(data, "\n")) if quoted else len(table)
            return _ParsedRows(CellGrid.of([by_chunk(column, tidy) for column in table.columns]), lines)
    return _parse_with_csv(_requoted(data.decode(), delimiter), delimiter)


def _parse_with_csv(text: str, delimiter: str) -> _ParsedRows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    rows, lines, unclosed = [], [1], None
    try:
        for row in reader:
            rows.append(row)
            lines.append(reader.line_num + 1)
    except csv.Error:
        unclosed = lines[-1]
    columns = [tidy(pa.array(cells, pa.string())) for cells in list(zip_longest(*rows)) or [("",) * len(rows)]]
    filled = np.zeros(len(rows), np.int64)
    for count, column in enumerate(columns, 1):
        filled[np.asarray(column.is_valid())] = count
    kept = filled > 0
    lengths = np.column_stack([np.cumsum(kept) - 1, lines[:-1], list(map(len, rows)), filled])[kept].astype(np.int64)
    return _ParsedRows(
        CellGrid.of([pa.chunked_array([column]) for column in columns]), reader.line_num, lengths, unclosed
    )


def _is_well_quoted(data: bytes, delimiter: str) -> bool:
    """Whether each cell that starts with a quotation mark ends with one, and doubles those inside it."""
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" {delimiter}\r\n][^{delimiter}\r\n]*)?)'
    return fits(pa.array([data], pa.large_binary()), rf"{cell}(?:[{delimiter}\r\n]{cell})*")


def _requoted(text: str, delimiter: str) -> str:
    r"""The text with cells such as `"a \"big\" one"` and `"Blue" Station` quoted in the standard way."""
    if '"' not in text or _is_well_quoted(text.encode(), delimiter):
        return text
    ends = rf"{delimiter}\r\n"
    # Many programs that write tabs never quote, and leave a quotation mark in the text as it is.
    closed = "" if delimiter in ("\t", _NO_DELIMITER) else rf'[^"{ends}]*"'
    forms = (
        r'"(?P<escaped>(?:[^"\\]|\\[^"])*+\\"(?:[^"\\]|\\.)*+)"',
        r'(?P<standard>"(?:[^"]|"")*+")' if delimiter != "\t" else r'(?P<standard>"(?:[^"\t\r\n]|"")*+")',
        rf'(?P<literal>"{closed}[^{ends}]*)',
    )

    def standard(cell: re.Match[str]) -> str:
        inside = cell["literal"] or re.sub(r'\\(["\\])', r"\1", cell["escaped"] or "")
        return cell["standard"] or '"' + inside.replace('"', '""') + '"'

    return re.sub(rf"(?<![^{ends}]) *(?:{'|'.join(forms)}) *(?![^{ends}])", standard, text)


def _check_lengths(layout: Layout, lengths: NDArray[np.int64]) -> tuple[str, ...]:
    """Refuse a row that is too long, as its values are in the wrong columns. One that is too short gets a note."""
    places, lines, cells, filled = lengths.T
    header, body = places == layout.header_row, (places >= layout.body.start) & (places < layout.body.stop)
    if not header.any():
        return ()
    if (long := lines[body & (filled > cells[header])]).size:
        raise DataError(
            f"Line {long[0]} of {layout.cells.where} has more cells than its header. "
            f"Put quotation marks around any cell that holds {layout.cells.delimiter!r}, or name the other columns."
        )
    short = lines[body & (filled > 1) & (cells < filled[header])][:1]
    return tuple(f"Line {n} of {layout.cells.where} has fewer cells than its header. The rest are null." for n in short)
