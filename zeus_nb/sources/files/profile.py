"""What a table holds: each column's type, range and commonest values, and where a question's phrases occur in it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.names import words
from zeus_nb.core.notices import Working, notify
from zeus_nb.core.schema import Column, TableSchema
from zeus_nb.core.table import decoded
from zeus_nb.core.text import fold
from zeus_nb.sources.base import ValueMatch
from zeus_nb.sources.files.snapshot import Snapshot
from zeus_nb.sql import Relation, Workspace, quote_name

SCAN_ROWS = 20_000_000
"""No more of a table is read to learn about it. Nothing is claimed of all the rows of a longer one."""

ID_WORDS = frozenset({"id", "key", "code", "no", "nr", "num", "number", "uid", "uuid", "sku"})

_SAMPLE_CELLS = 8_000_000
_SAMPLE_ROWS = 400_000
_SMALL_ROWS = 50_000
_LISTED = 12
_EXAMPLES = 3
_EXAMPLE_LENGTH = 80
_NAME_WORDS = ("name", "title", "label")


def profile(workspace: Workspace, snapshot: Snapshot, name: str) -> TableSchema:
    relation = snapshot.relation
    rows = snapshot.derive(count_rows, workspace)
    sample_rows = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(relation.schema))
    if rows > sample_rows:
        notify(Working(f"Looking through {name}"))
    sample = relation.slice(0, sample_rows) if isinstance(relation, pa.Table) else relation.head(sample_rows)
    workspace.add("t", sample)
    types = [str(kind) for kind in workspace.cursor.table("t").types]
    columns = list(map(_column, sample.column_names, types, sample.columns))
    if rows > sample_rows:
        columns = _beyond_sample(workspace, relation, rows, columns)
    table = TableSchema(name=name, columns=tuple(columns), rows=rows)
    return replace(table, id_column=_id_column(workspace, snapshot, table), name_column=_name_column(table))


def count_rows(_: Workspace, snapshot: Snapshot) -> int:
    relation = snapshot.relation
    return int(relation.num_rows if isinstance(relation, pa.Table) else relation.count_rows())


def is_unique(workspace: Workspace, snapshot: Snapshot, column: str, nulls: bool) -> bool:
    """Whether no value repeats among the first SCAN_ROWS. With `nulls`, rows may also have none."""
    relation = snapshot.relation
    if is_small(relation) and _is_flat(relation[column].type):
        values = relation[column]
        return bool(pc.count_distinct(values).as_py() == len(values) - (values.null_count if nulls else 0))
    counted = quote_name(column) if nulls else "*"
    for rows in sorted({10_000, max(10_000, min(SCAN_ROWS, snapshot.derive(count_rows, workspace)))}):
        sql = f"SELECT count(DISTINCT {quote_name(column)}) = count({counted}) FROM (FROM t LIMIT {rows})"
        if not workspace.fetch(sql, t=one_column(relation, column))[0][0].as_py():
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


def single_columns(relation: Relation, names: Sequence[str], rows: int) -> Iterator[Relation]:
    """`one_column` of each. Opening a wide file is slow, so as many as fit in a sample are read from it at once."""
    at_once = max(1, _SAMPLE_CELLS // max(rows, 1))
    for start in range(0, len(names), at_once):
        batch = list(names[start : start + at_once])
        held = relation if isinstance(relation, pa.Table) or len(batch) == 1 else relation.to_table(batch)
        yield from (one_column(held, name) for name in batch)


def is_small(relation: Relation) -> bool:
    """Whether Arrow's own functions would be done with it before a query had started."""
    return isinstance(relation, pa.Table) and relation.num_rows <= _SMALL_ROWS


def _is_flat(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string()))


def is_text(column: Column) -> bool:
    return column.type == "VARCHAR"


def is_whole(column: Column) -> bool:
    return column.type.endswith(("INT", "INTEGER"))


def _column(name: str, kind: str, values: pa.ChunkedArray) -> Column:
    values = decoded(values)
    if pa.types.is_nested(values.type) or kind == "BLOB":
        return Column(name=name, type=kind)
    try:
        counts = pc.value_counts(values)
        counts = counts.filter(counts.field("values").is_valid())
        commonest = pc.array_sort_indices(counts.field("counts"), order="descending")
    except pa.ArrowNotImplementedError:
        return Column(name=name, type=kind)
    shown = counts.field("values").take(commonest[: _LISTED if len(counts) <= _LISTED else _EXAMPLES])
    texts = [str(value) for value in shown.to_pylist()]
    # A shortened example would look like a value, and match nothing.
    examples = tuple(text for text in texts if len(text) <= _EXAMPLE_LENGTH)
    return Column(name=name, type=kind, examples=examples, distinct=len(counts))


def _beyond_sample(workspace: Workspace, relation: Relation, rows: int, sampled: list[Column]) -> list[Column]:
    """A column that seemed to have few values is read in full, so that its examples really are all of them."""
    few = [column for column in sampled if column.distinct is not None and column.distinct <= _LISTED]
    if rows > SCAN_ROWS:
        mended = [replace(column, distinct=None) for column in few]
    else:
        wholes = single_columns(relation, [column.name for column in few], rows)
        mended = [_in_full(workspace, whole, column) for whole, column in zip(wholes, few, strict=True)]
    return list({column.name: column for column in (*sampled, *mended)}.values())


def _in_full(workspace: Workspace, relation: Relation, column: Column) -> Column:
    if not is_small(relation):
        sql = f"SELECT {quote_name(column.name)} FROM t WHERE {quote_name(column.name)} IS NOT NULL GROUP BY 1"
        relation = workspace.fetch(f"{sql} ORDER BY count(*) DESC, 1 LIMIT 10000", t=relation)
    return _column(column.name, column.type, relation[0])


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


def _name_column(table: TableSchema) -> str | None:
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


_LONGEST_VALUE = 100
_VALUES_A_TABLE = 1_000_000


def match_values(workspace: Workspace, snapshots: Mapping[str, Snapshot], phrases: Collection[str]) -> list[ValueMatch]:
    asked = sorted({phrase for phrase in phrases if phrase.strip()})
    hashes = _hashes(asked)
    return [
        ValueMatch(phrase=asked[place], table=table, column=column, value=value)
        for table, snapshot in snapshots.items()
        for place, column, value in snapshot.derive(_Index, workspace).find(hashes)
        if fold(value) == fold(asked[place])
    ]


class _Index:
    """The different values of a table, in the order of their hashes: a few bytes each, and quick to search."""

    def __init__(self, workspace: Workspace, snapshot: Snapshot) -> None:
        self._columns = [field.name for field in snapshot.relation.schema if _is_text(field.type)]
        rows = snapshot.derive(count_rows, workspace)
        if self._columns and rows > _VALUES_A_TABLE:
            notify(Working("Listing the values in the data"))
        share = _VALUES_A_TABLE // max(1, len(self._columns))
        singles = zip(single_columns(snapshot.relation, self._columns, rows), self._columns, strict=True)
        found = [_distinct(workspace, relation, column, rows, share) for relation, column in singles]
        self._values = pa.concat_arrays(found or [pa.array([], pa.large_string())])
        self._ends = np.cumsum([len(values) for values in found])
        hashes = _hashes(self._values.to_pylist())
        self._order = np.argsort(hashes, kind="stable")
        self._hashes = hashes[self._order]

    def find(self, hashes: np.typing.NDArray[np.int64]) -> Iterator[tuple[int, str, str]]:
        """For each value with one of these hashes: which hash, its column and the value."""
        starts, ends = self._hashes.searchsorted(hashes, "left"), self._hashes.searchsorted(hashes, "right")
        for place in np.flatnonzero(ends > starts):
            for row in self._order[starts[place] : ends[place]]:
                yield int(place), self._columns[self._ends.searchsorted(row, "right")], self._values[row].as_py()


def _distinct(workspace: Workspace, relation: Relation, column: str, length: int, share: int) -> pa.Array:
    """A column's values or, if it has more than its share, the commonest."""
    if is_small(relation) and len(values := pc.unique(relation[column].cast(pa.large_string()))) <= share:
        return values.filter(pc.less_equal(pc.utf8_length(values), _LONGEST_VALUE))
    # If the first rows fill its share, counting the values of all the others would take much memory for little.
    for rows in (2 * share, SCAN_ROWS):
        sql = f"""
            SELECT value FROM (SELECT {quote_name(column)} AS value FROM t LIMIT {rows})
            WHERE length(value) <= {_LONGEST_VALUE} GROUP BY value ORDER BY count(*) DESC, value LIMIT {share}
        """
        values = workspace.fetch(sql, t=relation)[0]
        if len(values) == share or length <= rows:
            break
    return values.cast(pa.large_string()).combine_chunks()


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _hashes(texts: list[str]) -> np.typing.NDArray[np.int64]:
    return np.fromiter((hash(fold(text)) for text in texts), np.int64, len(texts))
