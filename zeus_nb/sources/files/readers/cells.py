"""A table as the text of its cells, and the type that each column turns out to have."""

import datetime as dt
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.json_values import as_text
from zeus_nb.core.names import words
from zeus_nb.core.table import NOTES, REMARKS, annotated, is_number
from zeus_nb.errors import DataError
from zeus_nb.sources.files.readers import SPILL_BYTES, dates, in_parallel, numbers
from zeus_nb.sources.files.readers.objects import column_names, to_array
from zeus_nb.sources.files.readers.patterns import Typed, UnclearError, by_chunk, first_match, fits, null_where, tidy
from zeus_nb.sources.files.snapshot import release_pages, spilled

_NULL_WORDS = {"NA", "N/A", "n/a", "N.A.", "n.a.", "NaN", "nan", "NaT", "<NA>", "NULL", "Null", "null", "(null)"}
_NULL_WORDS |= {"None", "\\N", "#N/A", "#NV", "?"}
MISSING = frozenset(
    _NULL_WORDS
    | {"na", "n.d.", "N/D", "k.A.", "…", ":", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
    | {mark * times for mark in "-–—.*?" for times in range(1, 6)}
)
"""What people write for no value. Among text, only a word that the table's other columns use in that way is null."""

UNSAVED = "#UNSAVED!"
"""Stands for a formula that was saved without its value, until its column has been given a note."""

_MISSING = pa.array(sorted(MISSING))
_SAMPLE = 200
_TRUE_NUMBER = "0e+0"
"""Follows a true 1.234 until its column has a type, as the same typed in as text might mean 1234."""
_MARKED = rf"^(-?\d+\.\d{{3}}){re.escape(_TRUE_NUMBER)}$"
_BEYOND_WESTERN = r"(?s).*[^\x00-\xff–-™].*"
_FULL_WIDTH = re.compile("[0-9.,/０-９．，／－-]+")
_DATE_WORDS = frozenset({"date", "day", "datetime", "timestamp", "at"})
_NUMBERING = re.compile(r"(?:^| )(?:version|ver|release|build|firmware|section|chapter|clause|wbs)(?: no| number)?$")
_QUANTITY = re.compile("price|amount|cost|sale|rate|value|total|weight|score|revenue|fee|ratio|size|length")
_PLACES = re.compile("countr|region|continent|market|territor|geo|zone|area|iso")


@dataclass(frozen=True)
class Cells:
    """Named columns, of which the text ones have yet to be given a type."""

    table: pa.Table
    where: str
    """The file or sheet, for messages."""
    delimiter: str = ""
    notes: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    guessed_encoding: str = ""
    """The file's encoding, if it is one that is easily mistaken for another."""

    def typed(self, order: str | None) -> pa.Table:
        """The table in its types, with its notes. `order` settles dates that could be day first or month first."""
        return _assemble(self, self.typed_columns(order))

    def typed_columns(self, order: str | None) -> list[Typed]:
        """Every value is checked. The columns of a large CSV file are shared among the cores, and kept on disk."""
        names, large = self.table.column_names, bool(self.delimiter) and self.table.nbytes > SPILL_BYTES
        null_words: set[str] = set()

        def with_type(place: int) -> Typed:
            found = self._typed_column(place, order, null_words)
            if large:
                release_pages()
            return found

        if large:
            found = _on_disk(
                in_parallel(with_type, range(len(names)), f"Checking the columns of {self.where}", len(names))
            )
        else:
            found = list(map(with_type, range(len(names))))
        return [self._finished(name, each, null_words) for name, each in zip(names, found, strict=True)]

    def _typed_column(self, place: int, order: str | None, null_words: set[str]) -> Typed:
        """One column in its type. The words that it uses for no value are added to `null_words`."""
        column, name = self.table.column(place), self.table.field(place).name
        if not _is_text(column):
            return Typed(column)
        unsaved = pc.equal(column, UNSAVED) if not self.delimiter else pa.array([False])
        found = _typed(null_where(column, unsaved), name, self._marks, order, null_words)
        if count := pc.sum(unsaved).as_py():
            mend = "Open the file in a spreadsheet program and save it."
            note = f"has formulas that were saved without a value, which are null: {count:,} of them. {mend}"
            return replace(found, note=note)
        return found

    def typed_together(self, place: int, pieces: Sequence[Typed], order: str | None) -> Typed:
        """A column of stacked files that disagree on its type. One's dates may settle how to read another's."""
        found = self._typed_column(place, order, set())
        unclear = next((piece.note for piece in pieces if _is_text(piece.values) and piece.note), "")
        if unclear and is_number(found.values.type) and not self.delimiter:  # Each kind of file has its own marks.
            found = Typed(self.table[place], unclear)
        return self._finished(self.table.field(place).name, found, set())

    @cached_property
    def _marks(self) -> numbers.Marks:
        texts = (column for column in self.table.columns if _is_text(column))
        return numbers.Marks(self.delimiter, [_known(column.slice(0, _SAMPLE)) for column in texts])

    def _finished(self, name: str, found: Typed, null_words: set[str]) -> Typed:
        """What can be settled only once every column has its type."""
        values = found.values
        if _holds_day_numbers(name, values):
            mend = "If so, format them as dates and save the file again."
            return replace(found, note=f"holds numbers that may be a spreadsheet's dates. {mend}")
        if not _is_text(values):
            return found
        if not self.delimiter and pc.any(pc.ends_with(values, _TRUE_NUMBER)).as_py():
            values = pc.replace_substring_regex(values, _MARKED, r"\1")
        if "NA" in null_words and (_PLACES.search(name.lower()) or fits(values[:_SAMPLE], "[A-Z]{2,5}")):
            null_words = null_words - {"NA"}  # It is Namibia, or North America.
        if null_words:
            values = _without_words(values, pa.array(null_words))
        if self.guessed_encoding and not found.note and first_match(values, _BEYOND_WESTERN):
            mend = 'If its letters look wrong, name the encoding, as in encoding="cp1252".'
            return Typed(values, f"was read as {self.guessed_encoding}, which is a guess. {mend}")
        return replace(found, values=values)


def stack(parts: Sequence[Cells], where: str, order: str | None) -> pa.Table:
    """Several files' rows as one table. Each is read as it would be alone, unless that gives a column two types."""
    spelled = {name.lower(): name for part in reversed(parts) for name in part.table.column_names}
    tables = [part.table.rename_columns([spelled[name.lower()] for name in part.table.column_names]) for part in parts]
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"The files of {where} cannot make one table: {error}.") from None
    alike = len({part.delimiter for part in parts}) == 1
    notes = tuple(note for part in parts for note in part.notes)
    remarks = tuple(remark for part in parts for remark in part.remarks)
    whole = Cells(table, where, parts[0].delimiter if alike else "", notes, remarks)
    alone = [
        dict(zip(own.column_names, part.typed_columns(order), strict=True))
        for own, part in zip(tables, parts, strict=True)
    ]
    absent = [Typed(pa.chunked_array([pa.nulls(len(own))])) for own in tables]
    columns = []
    for place, name in enumerate(table.column_names):
        pieces = [found.get(name, nulls) for found, nulls in zip(alone, absent, strict=True)]
        columns.append(_joined(pieces) or whole.typed_together(place, pieces, order))
    return _assemble(whole, columns)


def _joined(pieces: Sequence[Typed]) -> Typed | None:
    """The pieces of a column end to end, if they agree on its type and its unit."""
    filled = [piece for piece in pieces if piece.values.null_count < len(piece.values)]
    kinds, units = {piece.values.type for piece in filled}, {piece.unit for piece in filled}
    if kinds == {pa.int64(), pa.float64()}:
        kinds = {pa.float64()}
    mixed_units = len(units - {""}) > 1 or {"", "%"} <= units
    if len(kinds) != 1 or mixed_units or any(piece.instants is not None for piece in filled):
        return None
    (kind,) = kinds
    chunks = [
        pa.nulls(len(chunk), kind) if chunk.null_count == len(chunk) else chunk.cast(kind, safe=False)
        for piece in pieces
        for chunk in piece.values.chunks
    ]
    return Typed(pa.chunked_array(chunks, kind), next((piece.note for piece in pieces if piece.note), ""))


def _assemble(cells: Cells, columns: Sequence[Typed]) -> pa.Table:
    named = [(re.sub(_MARKED, r"\1", name), each) for name, each in zip(cells.table.column_names, columns, strict=True)]
    named += [(f"{name}_utc", Typed(each.instants)) for name, each in named if each.instants is not None]
    names = column_names(name for name, _ in named)
    fields = [as_field(name, each, cells.where) for name, (_, each) in zip(names, named, strict=True)]
    schema = annotated(annotated(pa.schema(fields), NOTES, cells.notes), REMARKS, cells.remarks)
    return pa.table([each.values for _, each in named], schema)


def as_field(name: str, column: Typed, where: str) -> pa.Field:
    notes = [f"Column {name} of {where} {column.note}"] if column.note else []
    return annotated(pa.field(name, column.values.type), NOTES, notes)


def _on_disk(columns: Iterable[Typed]) -> list[Typed]:
    """The columns with those that were converted moved to disk, each as soon as it is ready."""
    kept: list[Typed] = []

    def converted() -> Iterator[pa.Table]:
        for column in columns:
            moved = not _is_text(column.values)
            kept.append(replace(column, values=None) if moved else column)
            if moved:
                yield pa.table([column.values], [""])

    tables = iter(spilled(converted()))
    return [replace(column, values=next(tables)[0]) if column.values is None else column for column in kept]


def text_column(values: Sequence[Any]) -> pa.ChunkedArray:
    """Values from a workbook, JSON or SQLite, as they would stand in a clean CSV file."""
    kinds = set(map(type, values)) - {type(None)}
    # Arrow writes these as `_cell_text` would, and far sooner.
    if kinds not in ({int}, {str}) or (texts := to_array(values)) is None:
        texts = pa.array(map(_cell_text, values), pa.string(), size=len(values))
    return by_chunk(pa.chunked_array(texts if isinstance(texts, pa.ChunkedArray) else [texts]).cast(pa.string()), tidy)


def _cell_text(value: Any) -> str:
    kind = type(value)
    if kind is float:
        text = str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)
        return text + _TRUE_NUMBER if text[-4:-3] == "." and "e" not in text else text
    if kind is bool:
        return "true" if value else "false"
    if kind is dt.timedelta:  # The sign tells it from a time of day.
        minutes, seconds = divmod(round(abs(value.total_seconds()), 3), 60)
        return f"{'-' if value.days < 0 else '+'}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(
            ".000"
        )
    return "" if value is None else value if kind is str and value.isascii() else as_text(value)


def is_value(text: str) -> bool:
    """Whether a cell is a number or a date, rather than a label."""
    return numbers.is_number(text) or dates.is_date(text)


def as_dates(column: pa.ChunkedArray, name: str, order: str | None) -> Typed:
    """A database's text column as dates, if that is all it holds. SQLite has no type for them."""
    trimmed = by_chunk(column, tidy)
    if not any(map(dates.is_date, _first_values(trimmed)[:1])):
        return Typed(column)
    found = _typed(trimmed, name, numbers.Marks("", ()), order, set())
    if found.instants is not None:
        return Typed(found.instants, "has times in several zones, which are read in UTC.")
    return replace(found, values=column) if _is_text(found.values) else found


def _typed(column: pa.ChunkedArray, name: str, marks: numbers.Marks, order: str | None, null_words: set[str]) -> Typed:
    sample = _first_values(column)
    if sample and all(map(_FULL_WIDTH.fullmatch, sample)) and not "".join(sample).isascii():
        narrow = _typed(pc.utf8_normalize(column, "NFKC"), name, marks, order, null_words)
        return replace(narrow, values=column) if _is_text(narrow.values) else narrow
    parse: Callable[[pa.ChunkedArray], Typed | None]
    found = None
    if sample and sample[0].lower() in ("true", "false"):
        parse = _booleans
    elif _mostly(sample, numbers.is_number):
        if versions := _versions(column, name, sample):
            return versions
        found, parse = numbers.parse_plain(column, marks), lambda known: numbers.parse(known, marks)
    elif _mostly(sample, dates.is_date):
        found, parse = dates.parse_plain(column), lambda known: dates.parse(known, order, name)
    elif sample and ":" in sample[0]:
        parse = dates.parse_times
    else:
        return Typed(column)
    try:
        if not found and (found := parse(_known(column))) and found.values.null_count > column.null_count:
            null_words |= _NULL_WORDS.intersection(pc.unique(column.filter(found.values.is_null())).to_pylist())
    except UnclearError as unclear:
        return Typed(column, f"stays text: {unclear}")
    return found or Typed(column)


def _booleans(column: pa.ChunkedArray) -> Typed | None:
    lower = pc.ascii_lower(column)
    return Typed(pc.equal(lower, "true")) if fits(pc.unique(lower), "true|false") else None


def _versions(column: pa.ChunkedArray, name: str, sample: Sequence[str]) -> Typed | None:
    """Version 1.10 is not 1.1, though a price of 1.10 is. The name tells which, or else that both forms occur."""
    if _NUMBERING.search(" ".join(words(name))):
        return Typed(column) if first_match(column, r"\d+\.\d*[1-9]0+") else None
    # Amounts have 1.05 and 1.50 as often as 1.10.
    version = r"\d\d?(?:\.(?:\d|[1-3]\d))?"
    if (
        _QUANTITY.search(name.lower())
        or "." not in "".join(sample)
        or not all(re.fullmatch(version, text) for text in sample)
    ):
        return None
    different = pc.unique(column).drop_null()
    texts = set(different.to_pylist()) if fits(different, version) else set()
    twin = min((text for text in texts if "." in text and f"{text}0" in texts), default=None)
    mend = "If they are numbers, write them in one way."
    return Typed(column, f"stays text: it has both {twin} and {twin}0, as versions do. {mend}") if twin else None


def _first_values(column: pa.ChunkedArray) -> list[str]:
    found: list[str] = []
    for piece in (*column[:_SAMPLE].chunks, *column[_SAMPLE:].chunks):
        found += _known(pa.chunked_array([piece])).drop_null()[: _SAMPLE - len(found)].to_pylist()
        if len(found) == _SAMPLE:
            break
    return found


def _mostly(sample: Sequence[str], test: Callable[[str], bool]) -> bool:
    """Whether most of the values pass. It gives up if none of the first few does."""
    return any(map(test, sample[:12])) and any(islice(filter(None, map(test, sample)), len(sample) // 2, None))


def _known(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return _without_words(column, _MISSING)


def _without_words(column: pa.ChunkedArray, null_words: pa.Array) -> pa.ChunkedArray:
    if not pc.any(pc.is_in(column, null_words)).as_py():
        return column
    return by_chunk(column, lambda chunk: null_where(chunk, pc.is_in(chunk, null_words)))


def _is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type))


def _holds_day_numbers(name: str, column: pa.ChunkedArray) -> bool:
    if column.type not in (pa.int64(), pa.float64()) or not _DATE_WORDS.intersection(words(name)[-1:]):
        return False
    return all(20_000 < (end or 0) < 60_000 for end in pc.min_max(column).as_py().values())
