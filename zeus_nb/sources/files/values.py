"""Finds the phrases of a question among the values of a table's text columns."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.notices import Working, notify
from zeus_nb.core.text import fold
from zeus_nb.sources.base import ValueMatch
from zeus_nb.sources.files.profile import SCAN_ROWS, count_rows, is_small, single_columns
from zeus_nb.sources.files.snapshot import Snapshot
from zeus_nb.sql import Relation, Workspace, quote_name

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
