"""Testing, cleaning and converting a whole column of text at once."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zeus_nb.core.text import as_typed
from zeus_nb.sources.files.snapshot import release_pages, spilled

INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff\u00ad\u202a\u202c"

_SPACES = " \t\r\n\0\u00a0\u202f" + INVISIBLE
_STRAY_SHARE = 0.05
_ROWS_IN_MEMORY = 3_000_000


class UnclearError(Exception):
    """A column nearly has a type, or could be read in two ways. The message says why, and what to do."""


@dataclass(frozen=True)
class Typed:
    """A column of text in the type that it turned out to have."""

    values: pa.ChunkedArray
    note: str = ""
    """What a reader must know, as the rest of a sentence that starts with the column's name."""
    unit: str = ""
    """The currency or percent sign that was taken off its numbers."""
    instants: pa.ChunkedArray | None = None
    """The same times in UTC, if `values` has them as written, without their differing offsets."""


def matches(column: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(column, rf"\A(?:{pattern})\z")


def fits(column: pa.ChunkedArray, pattern: str) -> bool:
    """Whether every value matches. Most columns that don't are found out by their first rows."""
    return all(pc.all(matches(part, pattern), min_count=0).as_py() for part in (column.slice(0, 200), column[200:]))


def first_match(column: pa.ChunkedArray, pattern: str) -> str | None:
    place = pc.index(matches(column, pattern), True).as_py()
    return None if place < 0 else str(column[place].as_py())


def cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        column.slice(0, 200).cast(kind)  # A cast that fails still goes through every row.
        return by_chunk(column, lambda chunk: chunk.cast(kind))
    except pa.ArrowInvalid:
        return None


def name_strays(column: pa.ChunkedArray, understood: pa.ChunkedArray, kind: str) -> None:
    """Raise UnclearError if a few values keep a column from its type. With many, it is simply text."""
    strays = column.filter(pc.invert(understood))
    if 0 < len(strays) <= max(1, _STRAY_SHARE * (len(column) - column.null_count)):
        others = f", nor are {len(strays) - 1:,} more" if len(strays) > 1 else ""
        raise UnclearError(f"{strays[0].as_py()[:60]!r} is not a {kind}{others}. Correct or clear such cells.")


def by_chunk(column: pa.ChunkedArray, work: Callable[[pa.Array], pa.Array]) -> pa.ChunkedArray:
    """`work` on each chunk in turn, so that no step copies the whole column. A very long result goes to disk."""
    done = map(work, column.chunks or [column.combine_chunks()])
    if len(column) <= _ROWS_IN_MEMORY:
        return pa.chunked_array(list(done))
    found = pa.concat_tables(spilled(pa.table([chunk], [""]) for chunk in done))[0]
    release_pages()
    return found


def raw_text(chunk: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Where each value starts and the last one ends, and the bytes of them all. Looking at those beats any pattern."""
    _, offsets, data = chunk.buffers()
    edges = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset) if len(chunk) else np.zeros(1, np.int32)
    return edges - edges[0], np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]


def shapes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The different forms that the values have, with 9 for each digit but a leading zero: `$9,999.09`.

    A pattern that does not tell those digits apart fits the column if it fits these few.
    """

    def of(chunk: pa.Array) -> pa.Array:
        edges, data = raw_text(chunk)
        digits = data - np.uint8(ord("0")) < 10
        inner = np.concatenate([[False], digits])
        inner[edges] = False
        shaped = np.where(digits & (inner[:-1] | (data != ord("0"))), np.uint8(ord("9")), data)
        return pc.unique(pa.StringArray.from_buffers(len(chunk), pa.py_buffer(edges), pa.py_buffer(shaped)))

    found = pc.unique(by_chunk(column, of))
    return pa.chunked_array([found.filter(pc.not_equal(found, ""))])


def tidy(chunk: pa.Array) -> pa.Array:
    """Text as it would be typed, without the spaces around it. A blank becomes null."""
    edges, data = raw_text(chunk)
    if data.max(initial=0) > 127:
        whole = data.tobytes().decode(errors="replace")
        if "\u00a0" in whole or not unicodedata.is_normalized("NFC", whole):
            chunk = pa.array([text and as_typed(text) for text in chunk.to_pylist()], pa.string())
        chunk = pc.utf8_trim(chunk, _SPACES)
    elif (edges[1:] == edges[:-1]).sum() == chunk.null_count and not _has_padding(edges, data):
        return chunk
    else:
        chunk = pc.ascii_trim(chunk, _SPACES[:5])
    return null_where(chunk, pc.equal(chunk, ""))


def _has_padding(edges: NDArray[np.int32], data: NDArray[np.uint8]) -> bool:
    if data.min(initial=255) > ord(" "):
        return False
    return any(data.take(ends, mode="clip").min() <= ord(" ") for ends in (edges[:-1], edges[1:] - 1))


def null_where(column: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(rows).as_py():
        return column
    # Not `if_else` on the text itself: in older releases of Arrow it garbles a column that has been sliced.
    return column.filter(pc.if_else(rows, pa.scalar(None, pa.bool_()), True), null_selection_behavior="emit_null")
