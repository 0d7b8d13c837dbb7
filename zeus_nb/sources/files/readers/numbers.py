"""Numbers as people write them: 1,234.5, 1.234,5, $20, (3.00). Codes that only look like numbers stay text."""

import re
from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.notices import Caution, notify
from zeus_nb.sources.files.readers.patterns import UnclearError, cast, first_match, fits, matches, name_strays

_GAPS = " \u00a0\u202f'’"
_UNITS = "$€£¥₹₩₽%"
_UNIT = f"[ \u00a0\u202f]?[{_UNITS}][ \u00a0\u202f]?"
_LOOSE = re.compile(rf"[-+−(]?(?:{_UNIT})?[-−(]?[.,]?[0-9][0-9.,{_GAPS}]*(?:[eE][-+]?\d+)?\)?(?:{_UNIT})?[-)]?")
_INFINITY = r"[-+]?(?i:inf|infinity)"
_PLAIN_WHOLE = r"-?(?:0|[1-9]\d*)"
_PLAIN = rf"{_PLAIN_WHOLE}(?:\.\d+)?"

# By decimal mark: a number with or without separators between its thousands. India groups by twos.
_WRITTEN = {
    mark: rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_GAPS}]\d{{3}})+{india})(?:[{mark}]\d*)?|[{mark}]\d+)"
    rf"(?:[eE][-+]?\d+)?|{_INFINITY}"
    for mark, group, india in ((".", ",", r"|[1-9]\d?(?:,\d\d)+,\d{3}"), (",", ".", ""))
}
_EITHER_WAY = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_CODE = r"[-+]?0\d.*|\+\d[\d ]{7,}"
_CODES_IF_ALL = r"\d{3}(?:[ .]\d{3}){2,}|\d+[eE]\d+"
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
    return bool(_LOOSE.fullmatch(text)) and not re.search(r"\.\d\d?\.", text)  # A date, a version or an address.


def parse(column: pa.ChunkedArray, marks: Marks, what: str) -> pa.ChunkedArray | None:
    """The column as numbers, or None if it is text. Raises UnclearError."""
    if fits(column, _PLAIN_WHOLE):
        return cast(column, pa.int64())  # Longer ones are ids.
    if fits(column, _PLAIN) and not _may_be_thousands(column, marks):
        return _fractions(column)
    units = [unit for unit in _UNITS if pc.any(pc.match_substring(column, unit)).as_py()]
    bare = _bare(column)
    if len(units) > 1:
        raise UnclearError(f"it mixes {units[0]} and {units[1]}. Put the unit in a column of its own.")
    if first_match(bare, _CODE) or (not units and fits(column, _CODES_IF_ALL)):
        return None
    if not (mark := _mark(column, bare, marks)):
        return None
    if units == ["%"]:
        if not fits(column, ".*%.*|0"):
            raise UnclearError("only some of its numbers are percentages. Write them all in one way.")
        notify(Caution(f"{what} holds percentages, which are read without the sign: 12% is 12."))
    digits = pc.replace_substring_regex(bare, rf"^\+|[{_GAPS}{',' if mark == '.' else '.'}]", "")
    return _fractions(pc.replace_substring(digits, ",", "."))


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


def _mark(column: pa.ChunkedArray, bare: pa.ChunkedArray, marks: Marks) -> str | None:
    fitting = _fitting(bare)
    if not fitting:
        understood = max((matches(bare, pattern) for pattern in _WRITTEN.values()), key=lambda ok: pc.sum(ok).as_py())
        name_strays(column, understood, "number")
        if fits(bare, "|".join(_WRITTEN.values())):
            raise UnclearError("it has both decimal points and decimal commas. Write them all in one way.")
        return None
    if len(fitting) == 1 or not (written := first_match(bare, _EITHER_WAY)):
        return fitting[0]
    if mark := marks.settle(written):
        return mark
    raise UnclearError(
        f"{written} could be {re.sub('[.,]', '', written)} or have three decimals. "
        "Save it without thousands separators, or with another number of decimals."
    )


def _fractions(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Integers if all are whole, as in 12.0. Else floats, or decimals where a float would lose digits."""
    if fits(column, r"-?\d+(?:\.0*)?"):
        return cast(pc.replace_substring_regex(column, r"\.0*$", ""), pa.int64())
    if pc.max(pc.binary_length(column)).as_py() > 15 and first_match(column, _PAST_A_FLOAT):
        scale = pc.max(pc.binary_length(pc.replace_substring_regex(column, r"^[^.]*\.?", ""))).as_py()
        if scale < 38 and (exact := cast(column, pa.decimal128(38, scale))) is not None:
            return exact
    return cast(column, pa.float64())
