"""What a table holds: each column's type, range and commonest values, and where a question's phrases occur in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.names import words
from zeus_nb.core.notices import Working, notify
from zeus_nb.core.schema import Column, TableSchema
from zeus_nb.core.table import NOTES, REMARKS, annotation, decoded, is_number, python_values
from zeus_nb.core.text import fold
from zeus_nb.sources.base import ValueMatch
from zeus_nb.sources.files.snapshot import Snapshot, release_pages
from zeus_nb.sql import Relation, Workspace, quote_name

SCAN_ROWS = 20_000_000
"""No more of a table is read to learn about it. Nothing is claimed of all the rows of a longer one."""

ID_WORDS = frozenset({"id", "key", "code", "no", "nr", "num", "number", "uid", "uuid", "sku"})

UNREADABLE = (pa.ArrowException, duckdb.InvalidInputException, duckdb.NotImplementedException, OSError)
"""What reading a damaged or unusual file's rows may raise. It must not stop questions about other tables."""

# Up to this size every value is counted. A larger table's values are counted in a sample.
_COUNTED_ROWS, _COUNTED_CELLS = 400_000, 8_000_000
_SAMPLE_ROWS, _SAMPLE_PIECES = 32_000, 32
_SMALL_ROWS = 50_000
_LISTED = 12
_EXAMPLES = 3
_EXAMPLE_LENGTH = 80
_NAME_WORDS = ("name", "title", "label")
_MATCHED_VALUES = 2_000_000
_MATCHED_AT_ONCE = 250_000


def profile(workspace: Workspace, snapshot: Snapshot, name: str) -> TableSchema:
    schema = snapshot.relation.schema
    workspace.add("t", schema.empty_table())
    columns = [
        Column(name=field.name, type=str(kind), notes=annotation(field, NOTES))
        for field, kind in zip(schema, workspace.cursor.table("t").types, strict=True)
    ]
    rows = snapshot.derive(count_rows, workspace)
    notes = annotation(schema, NOTES) + annotation(schema, REMARKS)
    table = TableSchema(name=name, columns=tuple(columns), rows=rows, sampled=rows > SCAN_ROWS, notes=notes)
    if rows > _COUNTED_ROWS:
        notify(Working(f"Looking through {name}"))
    try:
        columns = [_with_examples(workspace, snapshot, _with_range(workspace, snapshot, each)) for each in columns]
        table = replace(table, columns=tuple(columns))
        table = replace(table, id_column=_id_column(workspace, snapshot, table))
    except UNREADABLE:
        table = replace(table, notes=(*notes, f"Some values of {name} cannot be read. Its file may be damaged."))
    return replace(table, name_column=name_column(table))


def count_rows(_: Workspace, snapshot: Snapshot) -> int:
    relation = snapshot.relation
    return int(relation.num_rows if isinstance(relation, pa.Table) else relation.count_rows())


def is_unique(workspace: Workspace, snapshot: Snapshot, column: str, nulls: bool) -> bool:
    """Whether no value repeats among the first SCAN_ROWS. With `nulls`, rows may also have none."""
    relation = snapshot.relation
    if isinstance(relation, pa.Table) and _is_flat((values := relation[column]).type):
        if values.null_count and not nulls:
            return False
        if len(values) <= _SMALL_ROWS:
            return bool(pc.count_distinct(values).as_py() == len(values) - values.null_count)
        if pa.types.is_integer(values.type) and pc.all(pc.less(values[:-1], values[1:]), skip_nulls=False).as_py():
            return True
    # Sorting the values' hashes takes a fraction of the memory that counting the different values would.
    sql = f"SELECT if(v IS NULL, NULL, hash(v)) FROM (SELECT {quote_name(column)} AS v FROM t LIMIT ?)"
    for rows in (10_000, SCAN_ROWS):
        found = workspace.fetch(sql, [rows], t=one_column(relation, column))[0]
        hashes = np.require((found.drop_null() if found.null_count else found).to_numpy(), requirements="W")
        hashes.sort()
        if (found.null_count and not nulls) or (hashes[1:] == hashes[:-1]).any():
            return False
    return True


def one_column(relation: Relation, name: str) -> Relation:
    """A query pays for each column of its table, read or not, and a wide table gets a query for each."""
    if isinstance(relation, pa.Table):
        return relation.select([name])
    try:
        narrow = relation.replace_schema(pa.schema([relation.schema.field(name)]))
        narrow.scanner()
    except (pa.ArrowException, KeyError):  # It has a filter on its other columns, or knows this one by another name.
        return relation
    return narrow


def is_text(column: Column) -> bool:
    return column.type == "VARCHAR"


def is_whole(column: Column) -> bool:
    return column.type.endswith(("INT", "INTEGER"))


def _is_flat(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string()))


def _sample(workspace: Workspace, snapshot: Snapshot) -> pa.Table:
    """All of a small table. Of a large one, stretches from all through it or, if it is on disk, its first rows."""
    relation, rows = snapshot.relation, snapshot.derive(count_rows, workspace)
    most = min(_COUNTED_ROWS, _COUNTED_CELLS // len(relation.schema))
    size = rows if rows <= most else min(most, _SAMPLE_ROWS)
    if not isinstance(relation, pa.Table):
        return relation.head(size)
    if size == rows:
        return relation
    starts = range(0, rows, -(-rows // _SAMPLE_PIECES))
    return pa.concat_tables(relation.slice(start, size // _SAMPLE_PIECES + 1) for start in starts)


def _pieces(workspace: Workspace, snapshot: Snapshot, name: str, most: int = SCAN_ROWS) -> Iterator[pa.ChunkedArray]:
    """The first values of a column, a piece at a time, so that a long file's column is never held whole."""
    relation, length = snapshot.relation, snapshot.derive(count_rows, workspace)
    if not isinstance(relation, pa.Table) and length <= _COUNTED_ROWS:
        at_once = _COUNTED_CELLS // max(length, 1) or 1
        start = relation.schema.get_field_index(name) // at_once * at_once
        relation = (
            snapshot.derive(_sample, workspace)
            if at_once >= len(relation.schema)
            else _columns(snapshot, start, at_once)
        )
    if isinstance(relation, pa.Table):
        yield decoded(relation[name].slice(0, most))
        return
    rows = 0
    for batch in relation.to_batches(columns=[name], batch_readahead=2, fragment_readahead=1):
        if workspace.interrupted:
            raise duckdb.InterruptException("Interrupted")
        yield decoded(pa.chunked_array([batch[0]]))
        if (rows := rows + len(batch)) >= most:
            return


@lru_cache(maxsize=1)
def _columns(snapshot: Snapshot, start: int, count: int) -> pa.Table:
    """Opening a wide file is slow, so its columns are read many at a time."""
    return snapshot.relation.to_table(snapshot.relation.schema.names[start : start + count])


def _with_range(workspace: Workspace, snapshot: Snapshot, column: Column) -> Column:
    """The column with its share of missing values and, if it holds numbers or times, its least and greatest."""
    kind = decoded(snapshot.derive(_sample, workspace)[column.name]).type
    ranged = is_number(kind) or (pa.types.is_temporal(kind) and not pa.types.is_interval(kind))
    rows, nulls, ends = 0, 0, []
    if recorded := snapshot.derive(_parquet_statistics, workspace).get(column.name):
        rows, nulls = snapshot.derive(count_rows, workspace), sum(group.null_count for group in recorded)
        with suppress(OverflowError, ValueError):
            ends = [end for group in recorded if ranged and group.has_min_max for end in (group.min, group.max)]
    for piece in () if recorded else _pieces(workspace, snapshot, column.name):
        rows, nulls = rows + len(piece), nulls + piece.null_count
        with suppress(pa.ArrowNotImplementedError):
            ends += python_values(pa.array(pc.min_max(piece).values(), kind)) if ranged else []
    if rows > _COUNTED_ROWS:
        release_pages()
    # Text stands for a date that Python cannot hold, and NaN is unequal to itself.
    ends = [] if any(isinstance(end, str) for end in ends) else [end for end in ends if end == end and end is not None]
    low, high = python_values(pa.array([min(ends), max(ends)], kind)) if ends else (None, None)
    return replace(column, missing=nulls / rows if rows else None, low=low, high=high)


def _parquet_statistics(workspace: Workspace, snapshot: Snapshot) -> dict[str, list[Any]]:
    """What each row group records of a column, where all do. It saves reading a file that the sample does not cover."""
    if len(snapshot.derive(_sample, workspace)) == snapshot.derive(count_rows, workspace):
        return {}
    try:
        files = [file.metadata for file in snapshot.relation.get_fragments()]
    except (AttributeError, ValueError):  # It is not Parquet, or is filtered.
        return {}
    groups = [file.row_group(place) for file in files for place in range(file.num_row_groups)]
    found = defaultdict(list)
    for group in groups:
        for chunk in map(group.column, range(group.num_columns)):
            known = chunk.statistics
            if known and known.has_null_count and (known.has_min_max or known.null_count == group.num_rows):
                found[chunk.path_in_schema].append(known)
    return {name: recorded for name, recorded in found.items() if len(recorded) == len(groups)}


def _with_examples(workspace: Workspace, snapshot: Snapshot, column: Column) -> Column:
    """The column with its commonest values, and how many different ones it has."""
    sample, rows = decoded(snapshot.derive(_sample, workspace)[column.name]), snapshot.derive(count_rows, workspace)
    if pa.types.is_nested(sample.type) or column.type == "BLOB":
        return column
    try:
        counts = _value_counts([sample])
    except pa.ArrowNotImplementedError:
        return column
    distinct: int | None = len(counts)
    if len(sample) < rows and len(counts) > _LISTED:
        # The more of a sample's values occur only once in it, the more there are outside it.
        once = pc.sum(pc.equal(counts["count"], 1)).as_py()
        distinct = len(counts) + round(once * once / (len(sample) - sample.null_count) * (rows / len(sample) - 1))
    elif len(sample) < rows:  # It seems to have few values. Read it all, so that the examples really are all of them.
        counts = snapshot.derive(_all_value_counts, workspace, column.name)
        distinct = None if rows > SCAN_ROWS else len(counts)
    commonest = pc.array_sort_indices(counts["count"].combine_chunks(), order="descending")
    shown = counts["value"].take(commonest[: _LISTED if len(counts) <= _LISTED else _EXAMPLES])
    # A shortened example would look like a value, and match nothing.
    examples = tuple(text for text in map(str, python_values(shown)) if len(text) <= _EXAMPLE_LENGTH)
    return replace(column, examples=examples, distinct=distinct)


def _value_counts(pieces: Iterable[pa.ChunkedArray]) -> pa.Table:
    """Each `value` but null with its `count`, in the order of their first rows."""
    counted = [pc.value_counts(piece) for piece in pieces]
    found = pa.concat_arrays(counted)
    values, counts = found.filter(found.field("values").is_valid()).flatten()
    if len(counted) > 1:
        numbered = values.dictionary_encode()
        values, counts = numbered.dictionary, np.bincount(numbered.indices.to_numpy(), counts.to_numpy())
    return pa.table({"value": values, "count": counts})


def _all_value_counts(workspace: Workspace, snapshot: Snapshot, name: str) -> pa.Table:
    return _value_counts(_pieces(workspace, snapshot, name))


def _id_column(workspace: Workspace, snapshot: Snapshot, table: TableSchema) -> str | None:
    """A column without repeats or nulls that is declared the key, is named like one, or is text and comes first."""
    if not table.rows or table.rows > SCAN_ROWS:
        return snapshot.primary_key
    own = words(table.name)
    ranked = []
    for place, column in enumerate(table.columns):
        name = words(column.name)
        id_like = bool(name) and (name[-1] in ID_WORDS or (place == 0 and name[-1].endswith("id")))
        if column.name == snapshot.primary_key:
            ranked.append((0, place, column.name))
        elif not (is_text(column) or is_whole(column)):
            continue
        elif id_like and name[:-1] in ((), own, own[-1:]):
            ranked.append((1 if name[-1] == "id" else 2, place, column.name))
        elif place == 0 and (id_like or is_text(column)):
            ranked.append((2 if id_like else 3, place, column.name))
    return next((name for *_, name in sorted(ranked) if snapshot.derive(is_unique, workspace, name, False)), None)


def name_column(table: TableSchema) -> str | None:
    """The text column called `name`, `title` or after its table; else the only one whose name ends that way."""
    own = "".join(words(table.name))
    texts = {"".join(words(column.name)): column.name for column in reversed(table.columns) if is_text(column)}
    for wanted in ("name", f"{own}name", "fullname", f"{own}title", "title", own, "label"):
        if wanted in texts:
            return texts[wanted]
    named = [name for joined, name in texts.items() if joined.endswith(_NAME_WORDS)]
    return named[0] if len(named) == 1 and _stands_for(words(named[0]), own) else None


def _stands_for(name: tuple[str, ...], table: str) -> bool:
    """`cat_name` names a category, but `customer_name` does not name an order."""
    return len(name) > 1 and name[-2] in table


def match_values(workspace: Workspace, snapshots: Mapping[str, Snapshot], phrases: Collection[str]) -> list[ValueMatch]:
    """Where these phrases are whole values of a text column, but for case, accents and spacing."""
    asked = {phrase: fold(phrase) for phrase in sorted(phrases) if phrase.strip()}
    matches = []
    for table, snapshot in snapshots.items():
        with suppress(*UNREADABLE):
            found = snapshot.derive(_ValueFinder, workspace).find(set(asked.values()))
            matches += [
                ValueMatch(phrase=phrase, table=table, column=column, value=value)
                for phrase, folded in asked.items()
                for column, value in found[folded]
            ]
    return matches


class _ValueFinder:
    """The text values of a table. Plain ones are scanned for each new phrase, which is quicker than indexing them."""

    def __init__(self, workspace: Workspace, snapshot: Snapshot) -> None:
        sample = snapshot.derive(_sample, workspace)
        self._columns = [field.name for field in sample.schema if _holds_text(field.type)]
        varied = {name for name in self._columns if _is_varied(decoded(sample[name]))}
        share = _MATCHED_VALUES // max(1, len(varied))
        found = [_values(workspace, snapshot, name, name in varied, share) for name in self._columns]
        self._values = pa.chunked_array([chunk for values in found for chunk in values.chunks], pa.string())
        self._ends = np.cumsum([len(values) for values in found])
        self._known: dict[str, dict[tuple[str, str], None]] = {}
        self._accented: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for name, values in zip(self._columns, found, strict=True):
            plain = pc.string_is_ascii(values)
            if len(values) <= _COUNTED_ROWS:
                plain = pc.and_not(plain, pc.match_substring_regex(values, r"^\s|\s$|\s\s|[\t\r\n]"))
            for value in pc.unique(values.filter(pc.invert(plain))).to_pylist():
                self._accented[fold(value)].append((name, value))

    def find(self, phrases: set[str]) -> Mapping[str, Collection[tuple[str, str]]]:
        """For each folded phrase, the columns and values that it matches."""
        new = {phrase: dict.fromkeys(self._accented.get(phrase, ())) for phrase in phrases - self._known.keys()}
        wanted = pa.array([phrase for phrase in new if phrase.isascii()], pa.string())
        for start in range(0, len(self._values) if len(wanted) else 0, _MATCHED_AT_ONCE):
            piece = self._values.slice(start, _MATCHED_AT_ONCE)
            matched = pc.is_in(pc.ascii_lower(piece), wanted)
            places = self._ends.searchsorted(start + pc.indices_nonzero(matched).to_numpy(), "right")
            for place, value in zip(places, piece.filter(matched).to_pylist(), strict=True):
                new[value.lower()][self._columns[place], value] = None
        self._known |= new
        return self._known


def _values(workspace: Workspace, snapshot: Snapshot, name: str, varied: bool, most: int) -> pa.ChunkedArray:
    """A column's different values or, where they hardly repeat, simply its first rows."""
    if not varied:
        return snapshot.derive(_all_value_counts, workspace, name)["value"].slice(0, most).cast(pa.string())
    pieces = _pieces(workspace, snapshot, name, most)
    return pa.chunked_array([chunk for piece in pieces for chunk in piece.cast(pa.string()).chunks], pa.string())


def _is_varied(sample: pa.ChunkedArray) -> bool:
    return bool(2 * len(pc.unique(sample[:_SAMPLE_ROWS])) > min(len(sample), _SAMPLE_ROWS))


def _holds_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())
