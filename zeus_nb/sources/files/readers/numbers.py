"""Numbers as people write them: 1,234.5, 1.234,5, $20, (3.00). Codes that only look like numbers stay text."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zeus_nb.sources.files.readers.patterns import (
    Typed,
    UnclearError,
    by_chunk,
    cast,
    first_match,
    fits,
    matches,
    name_strays,
    null_where,
    raw_text,
    shapes,
)

_GAPS = " \u00a0\u202f'’"
_UNITS = "$€£¥₹₩₽%"
_UNIT = f"[ \u00a0\u202f]?[{_UNITS}][ \u00a0\u202f]?"
_LOOSE = re.compile(rf"[-+−(]?(?:{_UNIT})?[-−(]?[.,]?[0-9][0-9.,{_GAPS}]*(?:[eE][-+]?\d+)?\)?(?:{_UNIT})?[-)]?")
_DOTTED = re.compile(r"\.\d\d?\.")
"""A date, a version or an address."""
_INFINITY = r"[-+]?(?i:inf|infinity)"
_PLAIN_WHOLE = r"-?(?:0|[1-9]\d*)"

# By decimal mark: a number with or without separators between its thousands. India groups by twos.
_WRITTEN = {
    mark: rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_GAPS}]\d{{3}})+{india})(?:[{mark}]\d*)?|[{mark}]\d+)"
    rf"(?:[eE][-+]?\d+)?|{_INFINITY}"
    for mark, group, india in ((".", ",", r"|[1-9]\d?(?:,\d\d)+,\d{3}"), (",", ".", ""))
}
_EITHER_WAY = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_CODE = r"[-+]?0\d.*|\+\d[\d ]{7,}"
_CODES_IF_ALL = r"\d{3}(?:[ .]\d{3}){2,}|\d+E(?:[0-24578]|\d\d+)"
_PAST_A_FLOAT = r"-?(?:\d{16,}(?:\.\d*)?|[0.]*[1-9](?:\.?\d){17,})"


class Marks:
    """Which of . and , is a file's decimal mark, for a column such as 1,234 that could have either."""

    def __init__(self, delimiter: str, samples: Sequence[pa.ChunkedArray]) -> None:
        self.delimiter = delimiter
        self._samples = samples

    def settle(self, written: str) -> str | None:
        if self.delimiter == ",":
            return "."
        # A workbook's true numbers have points, whatever the country of whoever typed its text.
        proven = self._proven if self.delimiter else self._proven - {"."}
        if len(proven) == 1:
            return next(iter(proven))
        usual = "," if self.delimiter == ";" else "."
        return usual if usual in written else None

    @cached_property
    def _proven(self) -> set[str]:
        fitting = (_fitting(_bare(sample)) for sample in self._samples)
        return {marks[0] for marks in fitting if len(marks) == 1}


def is_number(text: str) -> bool:
    return bool(_LOOSE.fullmatch(text)) and not (text.count(".") > 1 and _DOTTED.search(text))


def parse_plain(column: pa.ChunkedArray, marks: Marks) -> Typed | None:
    """The quick way for a column as programs write it: nothing but digits, points and minus signs."""
    texts = (raw_text(chunk)[1] for chunk in column.chunks)
    if any(text.min(initial=ord("0")) < ord("-") or text.max(initial=0) > ord("9") for text in texts):
        return None
    values = cast(column, pa.int64())
    if values is None and not _may_be_thousands(column, marks):
        values = _fractions(column)
    return None if values is None or any(map(_has_leading_zero, column.chunks)) else Typed(values)


def parse(column: pa.ChunkedArray, marks: Marks) -> Typed | None:
    """The column as numbers, or None if it is text. Raises UnclearError."""
    if plain := parse_plain(column, marks):
        return plain
    forms = shapes(column)
    units = [unit for unit in _UNITS if pc.any(pc.match_substring(forms, unit)).as_py()]
    if len(units) > 1:
        raise UnclearError(f"it mixes {units[0]} and {units[1]}. Put the unit in a column of its own.")
    if first_match(_bare(forms), _CODE) or (not units and fits(column, _CODES_IF_ALL)):
        return None
    if not (mark := _mark(column, _bare(forms), marks)):
        return None
    if units == ["%"] and not fits(forms, ".*%.*|0"):
        raise UnclearError("only some of its numbers are percentages. Write them all in one way.")
    values = _fractions(_digits(column, forms, mark))
    note = "holds percentages, which are read without the sign: 12% is 12." if units == ["%"] else ""
    return None if values is None else Typed(values, note, "".join(units))


def figures(column: pa.ChunkedArray, marks: Marks) -> NDArray[np.float64]:
    """Each cell that is a number as a float, and the others as NaN."""
    bare = _bare(column)
    understood = {mark: matches(bare, pattern) for mark, pattern in _WRITTEN.items()}
    usual = marks.settle(".,")
    mark = max(understood, key=lambda mark: (pc.sum(understood[mark], min_count=0).as_py(), mark == usual))
    bare = null_where(bare, pc.invert(understood[mark]))
    return np.asarray(_digits(bare, shapes(bare), mark).cast(pa.float64()))


def _has_leading_zero(chunk: pa.Array) -> bool:
    edges, data = raw_text(chunk)
    if not len(data):
        return False
    starts = edges[:-1] + (data.take(edges[:-1], mode="clip") == ord("-"))
    zeros = starts[(data.take(starts, mode="clip") == ord("0")) & (edges[1:] - starts > 1)]
    return bool((data.take(zeros + 1) != ord(".")).any())


def _may_be_thousands(column: pa.ChunkedArray, marks: Marks) -> bool:
    return marks.delimiter != "," and fits(column, f"{_PLAIN_WHOLE}|{_EITHER_WAY}")


def _bare(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without currency signs, and with each kind of minus written in front."""
    if fits(column, rf"-?[\d.,{_GAPS}]*"):
        return column
    column = pc.replace_substring(pc.replace_substring_regex(column, _UNIT, ""), "−", "-")
    return pc.replace_substring_regex(column, r"^\((.+)\)$|^(.+)-$", r"-\1\2")


def _fitting(bare: pa.ChunkedArray) -> list[str]:
    """The decimal marks with which every value is a number."""
    return [mark for mark, pattern in _WRITTEN.items() if fits(bare, pattern)]


def _mark(column: pa.ChunkedArray, forms: pa.ChunkedArray, marks: Marks) -> str | None:
    """The decimal mark of a column whose values have these bare forms, or None if it is text."""
    fitting = _fitting(forms)
    if not fitting:
        bare = _bare(column)
        understood = max((matches(bare, pattern) for pattern in _WRITTEN.values()), key=lambda ok: pc.sum(ok).as_py())
        name_strays(column, understood, "number")
        if fits(forms, "|".join(_WRITTEN.values())):
            raise UnclearError("it has both decimal points and decimal commas. Write them all in one way.")
        return None
    if len(fitting) == 1 or not (form := first_match(forms, _EITHER_WAY)):
        return fitting[0]
    if mark := marks.settle(form):
        return mark
    written = first_match(_bare(column), _EITHER_WAY) or form
    raise UnclearError(
        f"{written} could be {re.sub('[.,]', '', written)} or have three decimals. "
        "Save it without thousands separators, or with another number of decimals."
    )


def _digits(column: pa.ChunkedArray, forms: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """The numbers as a program would write them. Only the marks that their forms show are looked for."""
    used = set("".join(forms.to_pylist()))
    changes = dict.fromkeys(used & {*_UNITS, *_GAPS, "+", ")", *{".", ","} - {mark}}, "")
    changes |= {old: new for old, new in (("−", "-"), ("(", "-"), (mark, ".")) if old in used and old != new}
    minus_last = first_match(forms, ".+-")

    def plain(chunk: pa.Array) -> pa.Array:
        for old, new in changes.items():
            chunk = pc.replace_substring(chunk, old, new)
        return pc.replace_substring_regex(chunk, "^(.+)-$", r"-\1") if minus_last else chunk

    return by_chunk(column, plain)


def _fractions(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Integers if all are whole, as in 12.0. Else floats, or decimals where a float would lose digits."""
    if fits(column, r"-?\d+(?:\.0*)?"):  # Those too long for an integer are ids.
        return cast(pc.list_element(pc.split_pattern(column, "."), 0), pa.int64())
    if (floats := cast(column, pa.float64())) is None:
        return None
    if pc.max(pc.binary_length(column)).as_py() > 15 and first_match(shapes(column), _PAST_A_FLOAT):
        scale = pc.max(pc.binary_length(pc.replace_substring_regex(shapes(column), r"^[^.]*\.?", ""))).as_py()
        if scale < 38 and first_match(column, _PAST_A_FLOAT):
            return floats if (exact := cast(column, pa.decimal128(38, scale))) is None else exact
    return floats
