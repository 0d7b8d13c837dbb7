"""Keys between tables: declared by the user or a file, or inferred where names and values both agree."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import duckdb

from zeus_nb.core.names import words
from zeus_nb.core.notices import Caution, notify
from zeus_nb.core.schema import Column, Key, TableSchema
from zeus_nb.errors import ConfigError
from zeus_nb.sources.files.profile import (
    ID_WORDS,
    SCAN_ROWS,
    UNREADABLE,
    count_rows,
    is_text,
    is_unique,
    is_whole,
    one_column,
)
from zeus_nb.sources.files.snapshot import Snapshot
from zeus_nb.sql import Workspace, quote_name

# Many tables have a column of such a name, and it says nothing of which table is meant.
_VAGUE = ID_WORDS | {"name", "title", "label", "index", "type", "description"}
_EXAMPLE = '{"flights.carrier": "airlines.carrier"}'


@dataclass(frozen=True)
class Overlap:
    """How a column's values are found in another's."""

    share: float
    total: bool


def declared_keys(keys: object, snapshots: Mapping[str, Snapshot], workspace: Workspace) -> list[Key]:
    """The user's `keys` option, checked against the tables. Raises ConfigError."""
    if not isinstance(keys, Mapping):
        raise ConfigError(f"keys must be a mapping such as {_EXAMPLE}.")
    found = []
    for start, end in keys.items():
        (table, column), (target, target_column) = _place(start, snapshots), _place(end, snapshots)
        if not snapshots[target].derive(is_unique, workspace, target_column, True):
            raise ConfigError(
                f"{end} has repeated values, so {start} cannot name one row by it. "
                "A key points from the table with many rows to the one with one: try it the other way round."
            )
        found.append(Key(table=table, column=column, target=target, target_column=target_column))
    return found


def _place(text: object, snapshots: Mapping[str, Snapshot]) -> tuple[str, str]:
    wanted = str(text).strip().lower()
    places = {
        f"{table}.{column}": (table, column)
        for table, snapshot in snapshots.items()
        if wanted.startswith(f"{table.lower()}.")
        for column in snapshot.relation.schema.names
    }
    for name, place in places.items():
        if name.lower() == wanted:
            return place
    nearest = difflib.get_close_matches(str(text), places or [f"{table}.COLUMN" for table in snapshots], cutoff=0)
    raise ConfigError(f"The key names {text}, which is no table.column. The nearest are {', '.join(nearest)}.")


class KeyFinder:
    """Finds the keys of a set of tables, and remembers what it measured for as long as they are unchanged."""

    def __init__(self) -> None:
        self._overlaps: dict[tuple[int, str, int, str], Overlap | None] = {}

    def find(
        self,
        workspace: Workspace,
        tables: Mapping[str, TableSchema],
        snapshots: Mapping[str, Snapshot],
        declared: Iterable[Key],
    ) -> tuple[Key, ...]:
        """At most one key a column. Of those declared for it, the last wins."""
        live = {snapshot.version for snapshot in snapshots.values()}
        self._overlaps = {pair: kept for pair, kept in self._overlaps.items() if {pair[0], pair[2]} <= live}
        search = _KeySearch(workspace, tables, snapshots, self._overlaps)
        keys = {(key.table, key.column): checked for key in declared if (checked := search.confirm(key))}
        for table in tables.values():
            for column in table.columns:
                if (table.name, column.name) in keys or not (key := search.infer(table, column)):
                    continue
                back = keys.get((key.target, key.target_column))
                if not back or back.target != key.table:
                    keys[table.name, column.name] = key
        return tuple(keys.values())


class _KeySearch:
    def __init__(
        self,
        workspace: Workspace,
        tables: Mapping[str, TableSchema],
        snapshots: Mapping[str, Snapshot],
        overlaps: dict[tuple[int, str, int, str], Overlap | None],
    ) -> None:
        self._workspace, self._tables, self._snapshots, self._overlaps = workspace, tables, snapshots, overlaps
        self._targets: dict[str, list[tuple[int, TableSchema, Column]]] = defaultdict(list)
        for table in tables.values():
            for spelling, rank, column in _spellings(table):
                self._targets[spelling].append((rank, table, column))

    def confirm(self, key: Key) -> Key | None:
        """A declared key, if its columns exist and its target has no repeats."""
        ends = ((key.table, key.column), (key.target, key.target_column))
        if not all(table in self._tables and self._tables[table].column(column) for table, column in ends):
            return None
        if not self._snapshots[key.target].derive(is_unique, self._workspace, key.target_column, True):
            target = f"{key.target}.{key.target_column}"
            notify(Caution(f"{target} has repeated values, so the key to it from {key.table} is not used."))
            return None
        overlap = self._overlap(key)
        return replace(key, total=overlap.total) if overlap else None

    def infer(self, table: TableSchema, column: Column) -> Key | None:
        """The best-named target that holds most of the column's values, unless another is as good."""
        name = words(column.name)
        candidates: dict[tuple[int, int, bool], set[Key]] = defaultdict(set)
        for skipped in range(len(name)):  # `home_team_id` is a `team_id`.
            for rank, target, end in self._targets.get("".join(name[skipped:]), ()):
                if _may_point(table, column, target, end, rank, skipped):
                    key = Key(table=table.name, column=column.name, target=target.name, target_column=end.name)
                    # A table whose rows have names is likelier to be the one meant than a table of links.
                    candidates[skipped, rank, not target.name_column].add(key)
        for _, keys in sorted(candidates.items()):
            agreed = [(key, overlap) for key in keys if (overlap := self._overlap(key)) and overlap.share > 0.5]
            if agreed:
                return replace(agreed[0][0], total=agreed[0][1].total) if len(agreed) == 1 else None
        return None

    def _overlap(self, key: Key) -> Overlap | None:
        """None if the target has repeats, or the two columns cannot be compared."""
        start, end = self._snapshots[key.table], self._snapshots[key.target]
        pair = (start.version, key.column, end.version, key.target_column)
        if pair not in self._overlaps:
            try:
                unique = end.derive(is_unique, self._workspace, key.target_column, True)
                self._overlaps[pair] = self._measure(key, start, end) if unique else None
            except (duckdb.ConversionException, duckdb.BinderException, *UNREADABLE):
                self._overlaps[pair] = None
        return self._overlaps[pair]

    def _measure(self, key: Key, start: Snapshot, end: Snapshot) -> Overlap:
        sql = f"""
            SELECT count(found) / greatest(count(value), 1) AS share, count(found) = count(*) AS total
            FROM (SELECT DISTINCT {quote_name(key.column)} AS value FROM (FROM a LIMIT {SCAN_ROWS}))
            LEFT JOIN (SELECT {quote_name(key.target_column)} AS found FROM b LIMIT {SCAN_ROWS}) ON value = found
        """
        a, b = one_column(start.relation, key.column), one_column(end.relation, key.target_column)
        (row,) = self._workspace.fetch(sql, a=a, b=b).to_pylist()
        return Overlap(row["share"], row["total"] and start.derive(count_rows, self._workspace) <= SCAN_ROWS)


_AFTER_TABLE, _SAME_NAME, _SHORTENED = range(3)


def _spellings(table: TableSchema) -> Iterator[tuple[str, int, Column]]:
    """What a column that points to this table might be called, how telling that is, and where it would point."""
    own = words(table.name)
    if not own or (table.rows or 0) > SCAN_ROWS:
        return
    whole = "".join(own)
    for column in table.columns:
        name = words(column.name)
        joined = "".join(name)
        is_id = column.name == table.id_column
        if is_id or column.name == table.name_column or joined in ID_WORDS or joined.removeprefix(whole) in ID_WORDS:
            yield whole, _AFTER_TABLE if is_id else _SAME_NAME, column
            yield whole + joined.removeprefix(whole), _AFTER_TABLE, column
        if is_id and joined == f"{whole[0]}id":  # `users.uid`
            yield f"{whole}id", _AFTER_TABLE, column
        if is_id and joined in ID_WORDS:
            for short in {own[-1], *(whole[:length] for length in range(3, len(whole)))} - {whole}:
                yield short + joined, _SHORTENED, column
        elif is_id and joined not in _VAGUE:
            yield joined, _SAME_NAME, column
            if len(name) > 2 and name[-1] in ID_WORDS:
                yield "".join(name[-2:]), _SHORTENED, column


def _may_point(table: TableSchema, column: Column, target: TableSchema, end: Column, rank: int, skipped: int) -> bool:
    id_like = words(column.name)[-1] in ID_WORDS or words(column.name) == words(end.name)
    if not (is_text(column) and is_text(end)):
        # pandas turns ids with gaps into floats. A count such as `num_orders` or `orders` is no id, whatever it holds.
        numbers = (is_whole(column) or (column.type == "DOUBLE" and id_like)) and is_whole(end)
        if not numbers or not (id_like or (not skipped and not column.name.lower().endswith("s"))):
            return False
    if target is table:
        return column is not end and skipped > 0 and id_like and column.name != table.id_column
    # Of two tables with the same id, the one that it is not named for points to the other.
    joined, own = "".join(words(column.name)), "".join(words(table.name))
    named_for_own = joined.startswith(own) or (joined == f"{own[:1]}id" and bool(table.name_column))
    return column.name != table.id_column or rank == _AFTER_TABLE or not (named_for_own or skipped)
