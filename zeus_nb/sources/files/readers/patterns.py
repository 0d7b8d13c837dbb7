"""Testing a whole column of text at once."""

import pyarrow as pa
import pyarrow.compute as pc

_STRAY_SHARE = 0.05


class UnclearError(Exception):
    """A column nearly has a type, or could be read in two ways. The message says why, and what to do."""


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
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def name_strays(column: pa.ChunkedArray, understood: pa.ChunkedArray, kind: str) -> None:
    """Raise UnclearError if a few values keep a column from its type. With many, it is simply text."""
    strays = column.filter(pc.invert(understood))
    if 0 < len(strays) <= max(1, _STRAY_SHARE * (len(column) - column.null_count)):
        others = f", nor are {len(strays) - 1:,} more" if len(strays) > 1 else ""
        raise UnclearError(f"{strays[0].as_py()[:60]!r} is not a {kind}{others}. Correct or clear such cells.")
