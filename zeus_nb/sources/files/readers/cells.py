"""A table as the text of its cells, and the type that each column turns out to have."""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.json_values import as_text
from zeus_nb.core.names import words
from zeus_nb.core.notices import Caution, Notice, listening, notify
from zeus_nb.core.text import as_typed
from zeus_nb.errors import DataError
from zeus_nb.sources.files.readers import dates, numbers
from zeus_nb.sources.files.readers.objects import to_array
from zeus_nb.sources.files.readers.patterns import UnclearError, fits

MISSING = frozenset(
    {"NA", "N/A", "n/a", "na", "N.A.", "n.a.", "NaN", "nan", "NaT", "<NA>", "NULL", "null", "None", "\\N"}
    | {"-", "--", "–", "—", "?", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
"""What people write for no value. In a column of text these stay as they are: NA is also Namibia."""

_MISSING = pa.array(sorted(MISSING))
_SPACES = " \t\r\n\0\u00a0\u202f\ufeff"
_SAMPLE = 200
_LONG_ROWS = 100_000
_TRUE_NUMBER = "0e+0"
"""Follows a true 1.234 until its column has a type, as the same typed in as text might mean 1234."""
_MARKED = rf"^(-?\d+\.\d{{3}}){re.escape(_TRUE_NUMBER)}$"
_DATE_WORDS = frozenset({"date", "day", "datetime", "timestamp", "at"})


@dataclass(frozen=True)
class Cells:
    """Named columns, of which the text ones have yet to be given a type."""

    table: pa.Table
    where: str
    """The file or sheet, for messages."""
    delimiter: str = ""

    def typed(self, order: str | None) -> pa.Table:
        """`order` is the user's word on dates that could be day first or month first."""
        names, texts = self.table.column_names, self.table.columns
        marks = numbers.Marks(self.delimiter, [_known(each.slice(0, _SAMPLE)) for each in texts if _is_text(each)])

        def with_type(place: int) -> pa.ChunkedArray:
            column = texts[place]
            return (
                _typed(column, f"Column {names[place]} of {self.where}", marks, order) if _is_text(column) else column
            )

        columns = each_column(with_type, self.table)
        table = pa.table(columns, names)
        if not self.delimiter:
            columns = [pc.replace_substring_regex(each, _MARKED, r"\1") if _is_text(each) else each for each in columns]
            table = pa.table(columns, [re.sub(_MARKED, r"\1", name) for name in table.column_names])
        for name in filter(lambda name: _holds_day_numbers(name, table[name]), table.column_names):
            mend = "If so, format them as dates and save the file again."
            notify(Caution(f"Column {name} of {self.where} holds numbers that may be a spreadsheet's dates. {mend}"))
        return table


def stack(parts: Sequence[Cells], where: str) -> Cells:
    """Several files' rows as one table, so that each column has one type and one reading of its dates."""
    spelled = {name.lower(): name for part in reversed(parts) for name in part.table.column_names}
    tables = [part.table.rename_columns([spelled[name.lower()] for name in part.table.column_names]) for part in parts]
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"The files of {where} cannot make one table: {error}.") from None
    return Cells(table, where, parts[0].delimiter if len({part.delimiter for part in parts}) == 1 else "")


def _cell_text(value: Any) -> str:
    """A value from a workbook, JSON or SQLite, as it would stand in a clean CSV file."""
    kind = type(value)
    if kind is str:
        return str(value) if value.isascii() else as_typed(as_text(value))
    if kind is float:
        text = str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)
        return text + _TRUE_NUMBER if text[-4:-3] == "." and "e" not in text else text
    if kind is bool:
        return "true" if value else "false"
    if kind is dt.timedelta:
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return "" if value is None else as_text(value)


def text_column(values: Sequence[Any]) -> pa.ChunkedArray:
    kinds = set(map(type, values)) - {type(None)}
    plain = kinds == {int} or (kinds == {str} and all(map(str.isascii, filter(None, values))))
    # Arrow writes these as `_cell_text` would, and far sooner.
    if not plain or (texts := to_array(values)) is None:
        texts = pa.array(map(_cell_text, values), pa.large_string(), size=len(values))
    return trim(pa.chunked_array([texts.cast(pa.large_string())]))


def each_column(work: Callable[[int], pa.ChunkedArray], table: pa.Table) -> list[pa.ChunkedArray]:
    """`work` for the place of each column. A long table is shared among the cores, with its notices kept in order."""

    def heard(place: int) -> tuple[pa.ChunkedArray, list[Notice]]:
        notices: list[Notice] = []
        with listening(notices.append):
            return work(place), notices

    if table.num_rows < _LONG_ROWS:
        return list(map(work, range(table.num_columns)))
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        done = list(threads.map(heard, range(table.num_columns)))
    for notice in chain.from_iterable(notices for _, notices in done):
        notify(notice)
    return [column for column, _ in done]


def trim(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without the spaces around it. A blank becomes null."""
    trimmed = pc.utf8_trim(column, _SPACES)
    trimmed = column if trimmed.equals(column) else trimmed  # So that a clean file is not held twice.
    return _null_where(trimmed, pc.equal(trimmed, ""))


def is_value(text: str) -> bool:
    """Whether a cell is a number or a date, rather than a label."""
    return numbers.is_number(text) or dates.is_date(text)


def as_dates(column: pa.ChunkedArray, what: str, order: str | None) -> pa.ChunkedArray:
    """A database's text column as dates, if that is all it holds. SQLite has no type for them."""
    first = next(iter(_known(trim(column.slice(0, _SAMPLE))).drop_null().to_pylist()), "")
    return _typed(column, what, None, order) if dates.is_date(first) else column


def _typed(column: pa.ChunkedArray, what: str, marks: numbers.Marks | None, order: str | None) -> pa.ChunkedArray:
    known = _known(column if marks else trim(column))
    sample = (known.drop_null() if known.null_count else known).slice(0, _SAMPLE).to_pylist()
    try:
        if sample and sample[0].lower() in ("true", "false") and fits(known, "(?i)true|false"):
            return pc.equal(pc.ascii_lower(known), "true")
        if marks and _mostly(sample, numbers.is_number):
            found = numbers.parse(known, marks, what)
        elif _mostly(sample, dates.is_date):
            found = dates.parse(known, order)
        else:
            found = dates.parse_times(known) if sample and sample[0][:1].isdigit() else None
    except UnclearError as unclear:
        notify(Caution(f"{what} stays text: {unclear}"))
        return column
    return column if found is None else found


def _mostly(sample: Sequence[str], test: Callable[[str], bool]) -> bool:
    """Whether most of the values pass. It gives up if none of the first few does."""
    return any(map(test, sample[:12])) and any(islice(filter(None, map(test, sample)), len(sample) // 2, None))


def _known(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return _null_where(column, pc.is_in(column, _MISSING))


def _null_where(column: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(rows).as_py():
        return column
    # Not `if_else` on the text itself: in older releases of Arrow it garbles a column that has been sliced.
    return column.filter(pc.if_else(rows, pa.scalar(None, pa.bool_()), True), null_selection_behavior="emit_null")


def _is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_large_string(column.type))


def _holds_day_numbers(name: str, column: pa.ChunkedArray) -> bool:
    if column.type not in (pa.int64(), pa.float64()) or not _DATE_WORDS.intersection(words(name)[-1:]):
        return False
    return all(20_000 < (end or 0) < 60_000 for end in pc.min_max(column).as_py().values())
