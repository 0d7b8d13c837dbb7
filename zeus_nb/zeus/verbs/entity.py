"""One table as an entity type: its rows by their place, by their values, and by their doc keys and node ids."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import accumulate
from typing import Any
from uuid import UUID

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zeus_nb.core.schema import TableSchema
from zeus_nb.core.table import is_number, is_string
from zeus_nb.errors import VerbError
from zeus_nb.sources.files.readers.objects import plain_table
from zeus_nb.sources.files.snapshot import Snapshot
from zeus_nb.sources.files.suggest import key_column, key_prefix
from zeus_nb.sql import Workspace
from zeus_nb.zeus.protocol.verbs import nearest, shown

Numbers = NDArray[np.int64]

NOWHERE = -1
"""The place of a row that was looked for and not found."""

_ID_BITS, _KEY_BITS = 56, 48
_GOLDEN_RATIO = 0x9E3779B97F4A7C15

_TRUTH = {"true": True, "false": False, "1": True, "0": False}


@dataclass(frozen=True, eq=False)
class EntityTable:
    """Reads one table's records. A "place" is a row number.

    A doc key is `table:key`, or `table:#place` in a table with no id column. A node id is derived from the doc key.
    """

    table: TableSchema
    snapshot: Snapshot
    workspace: Workspace

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def size(self) -> int:
        return self.table.rows or 0

    @property
    def fields(self) -> list[str]:
        return [column.name for column in self.table.columns]

    @property
    def prefix(self) -> str:
        return key_prefix(self.table)

    def field(self, name: str) -> str:
        """The name, if this type has such a field."""
        if not self.table.column(name):
            raise VerbError(f"{self.name} has no field {shown(name)}. Its fields are {nearest(name, self.fields)}.")
        return name

    def kind(self, field: str) -> pa.DataType:
        return self.take(np.empty(0, np.int64), [field]).schema.types[0]

    def scan(self, fields: Sequence[str], needed: Numbers | None = None) -> Iterator[tuple[int, pa.Table]]:
        """The rows in order, a part at a time, each with its first place. A Parquet file is never held whole.

        Parts that hold none of the `needed` places, which are sorted, may be skipped.
        """
        relation = self.snapshot.relation
        held = isinstance(relation, pa.Table)
        groups = [] if held or needed is None else self.snapshot.derive(_row_groups, self.workspace)
        runs: Iterable[tuple[int, Iterable[pa.RecordBatch]]]
        if groups and needed is not None:
            runs = (
                (start, group.to_batches(schema=relation.schema, columns=list(fields)))
                for start, end, group in groups
                if needed.searchsorted(start) < needed.searchsorted(end)
            )
        else:
            runs = [(0, relation.select(fields).to_batches() if held else relation.to_batches(columns=list(fields)))]
        for start, batches in runs:
            for batch in batches:
                if self.workspace.interrupted:
                    raise duckdb.InterruptException("Interrupted")
                part = pa.Table.from_batches([batch])
                yield start, part if held else plain_table(part)
                start += batch.num_rows

    def take(self, places: Numbers, fields: Sequence[str]) -> pa.Table:
        """The rows at these places, in this order; nulls for NOWHERE. Arrow's own take would first copy every row."""
        relation = self.snapshot.relation
        in_order = bool((places[1:] >= places[:-1]).all())
        order = np.arange(len(places)) if in_order else np.argsort(places)
        wanted = places[order]
        done = int(wanted.searchsorted(0))
        nothing = pa.schema([relation.schema.field(name) for name in fields])
        parts = [plain_table(pa.table([pa.nulls(done, kind) for kind in nothing.types], nothing))] if done else []
        for start, part in self.scan(fields, wanted) if done < len(wanted) else ():
            end = int(wanted.searchsorted(start + len(part)))
            if end > done:
                parts.append(part.take(wanted[done:end] - start))
            if (done := end) == len(wanted):
                break
        rows = pa.concat_tables(parts) if parts else plain_table(nothing.empty_table())
        return rows if in_order else rows.take(np.argsort(order))

    def column(self, places: Numbers, field: str) -> pa.Array:
        return self.take(places, [field]).column(0).combine_chunks()

    def matching(self, tests: Mapping[str, pa.Array], ignore_case: Sequence[str] = ()) -> Numbers:
        """The places of the rows in which each field has one of its values."""
        found = [np.empty(0, np.int64)]
        for start, part in self.scan(list(tests)):
            keep = np.ones(len(part), bool)
            for field, values in tests.items():
                column = part[field].chunk(0)
                column = column.storage if isinstance(column, pa.ExtensionArray) else column
                if field in ignore_case:
                    column, values = pc.utf8_lower(column), pc.utf8_lower(values)
                equal = pc.equal(column, values[0]) if len(values) == 1 else pc.is_in(column, values, skip_nulls=True)
                keep &= equal.fill_null(False).to_numpy(zero_copy_only=False)
            found.append(np.flatnonzero(keep) + start)
        return np.concatenate(found)

    def locate(self, field: str, values: pa.Array) -> Numbers:
        """For each value, the place of the row that has it in a field without repeats."""
        values = comparable(values, self.kind(field))
        places = self.matching({field: values})
        among = pc.index_in(values, self.column(places, field), skip_nulls=True).fill_null(len(places))
        found: Numbers = np.append(places, NOWHERE)[among.to_numpy()]
        return found

    def doc_keys(self, places: Numbers) -> pa.Array:
        keys = self.column(places, self._key) if self._key else pa.array(places)
        start = f"{self.prefix}:{'' if self._key else '#'}"
        return pc.utf8_replace_slice(keys.cast(pa.large_string()), 0, 0, start)

    def node_numbers(self, places: Numbers) -> Numbers:
        """The node ids of these rows, as numbers. With an id column, they do not change when a record moves."""
        if not self._key:
            numbers: Numbers = (places + self._salt) % 2**_ID_BITS
            return numbers
        return _hashed(self.workspace, self.column(places, self._key), self._salt)

    def locate_keys(self, keys: Sequence[str]) -> Numbers:
        """The places for doc keys, given without their prefix."""
        if self._key:
            return self.locate(self._key, pa.array(keys, pa.large_string()))
        places = np.array([int(key[1:]) if re.fullmatch(r"#[0-9]{1,18}", key) else NOWHERE for key in keys], np.int64)
        return np.where(places < self.size, places, NOWHERE)

    def locate_nodes(self, numbers: Numbers) -> Numbers:
        if not self._key:
            places = (numbers - self._salt) % 2**_ID_BITS
            return np.where(places < self.size, places, NOWHERE)
        if not (self.size and (numbers >> _KEY_BITS == self._salt >> _KEY_BITS).any()):
            return np.full(len(numbers), NOWHERE)
        known, places = self.snapshot.derive(_node_index, self.workspace, self.table)
        first, end = known.searchsorted(numbers), known.searchsorted(numbers, "right")
        if (end - first > 1).any():
            raise VerbError(f"Two records of {self.name} share one of these node ids. Use their doc keys.")
        return np.where(end > first, places[np.minimum(first, len(places) - 1)], NOWHERE)

    @cached_property
    def _key(self) -> str | None:
        return key_column(self.table)

    @cached_property
    def _salt(self) -> int:
        return int.from_bytes(hashlib.sha256(self.name.encode(errors="replace")).digest()[: _ID_BITS // 8])


def _row_groups(_: Workspace, snapshot: Snapshot) -> list[tuple[int, int, Any]]:
    """Each Parquet row group with its first place and its end. A filtered dataset, or another kind, has none."""
    try:
        groups = [group for file in snapshot.relation.get_fragments() for group in file.split_by_row_group()]
    except (AttributeError, ValueError):
        return []
    edges = list(accumulate((group.row_groups[0].num_rows for group in groups), initial=0))
    return list(zip(edges, edges[1:], groups, strict=False))


def _hashed(workspace: Workspace, keys: pa.Array, salt: int) -> Numbers:
    """Node numbers from keys. Their first bits are the table's own, so that a look-up can skip other tables."""
    hashes: Numbers
    if pa.types.is_integer(keys.type):
        mixed = keys.fill_null(0).to_numpy().astype(np.uint64) * np.uint64(_GOLDEN_RATIO)
        hashes = (mixed >> np.uint64(64 - _KEY_BITS)).astype(np.int64)
    else:
        sql = f"SELECT (md5_number_lower(key::VARCHAR) % {2**_KEY_BITS})::BIGINT FROM keys"
        hashes = workspace.fetch(sql, keys=pa.table({"key": keys}))[0].fill_null(0).to_numpy()
    return hashes ^ salt


def _node_index(workspace: Workspace, snapshot: Snapshot, table: TableSchema) -> tuple[Numbers, Numbers]:
    numbers = EntityTable(table, snapshot, workspace).node_numbers(np.arange(table.rows or 0))
    order = np.argsort(numbers)
    return numbers[order], order


def typed(value: object, kind: pa.DataType) -> pa.Array:
    """A JSON value as an array of one, or of none if no value of this type equals it, as no integer equals 2.5.

    Raises ValueError, saying what was wanted, if it is another kind of thing altogether.
    """
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if is_string(kind):
        return pa.array([text], kind)
    if pa.types.is_boolean(kind):
        if text.lower() not in _TRUTH:
            raise ValueError("true or false")
        return pa.array([_TRUTH[text.lower()]])
    if is_number(kind):
        return _number(text, kind)
    try:
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            return _moment(text, kind)
        if pa.types.is_time(kind):
            return pa.array([time.fromisoformat(text)], kind)
    except ValueError:
        raise ValueError("a date or a time in ISO form, such as 2024-01-31 or 2024-01-31T09:30:00") from None
    if getattr(kind, "extension_name", "") == "arrow.uuid":
        with suppress(ValueError):
            return pa.array([UUID(text).bytes], kind.storage_type)
    raise ValueError("something that where cannot test")


def comparable(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """The values in another column's type, with a null for each that the type cannot hold."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return values.cast(kind)
    converted = []
    for value in values.to_pylist():
        found = pa.array([], kind)
        with suppress(ValueError):
            found = found if value is None else typed(value, kind)
        converted.append(found[0].as_py() if len(found) else None)
    return pa.array(converted, kind)


def _number(text: str, kind: pa.DataType) -> pa.Array:
    try:
        number = Decimal(text)
    except InvalidOperation:
        number = Decimal("NaN")
    if not number.is_finite():
        raise ValueError("a number")
    if pa.types.is_floating(kind):
        return pa.array([float(number)] if number else [0.0, -0.0], kind)
    if abs(number.adjusted()) < 80 and (pa.types.is_decimal(kind) or number == int(number)):
        with suppress(pa.ArrowInvalid, OverflowError):
            return pa.array([number if pa.types.is_decimal(kind) else int(number)], kind)
    return pa.array([], kind)


def _moment(text: str, kind: pa.DataType) -> pa.Array:
    """ISO text as a date or a timestamp. A time with no zone is taken to be in the column's own."""
    moment = datetime.fromisoformat(text)
    if pa.types.is_date(kind):
        days: list[date] = [moment.date()] if moment.time() == time() else []
        return pa.array(days, kind)
    if moment.tzinfo and not kind.tz:
        raise ValueError(text)
    values = pa.array([moment])
    if kind.tz and not moment.tzinfo:
        values = pc.assume_timezone(values, kind.tz, ambiguous="earliest", nonexistent="earliest")
    with suppress(pa.ArrowInvalid):
        return values.cast(kind)
    return pa.array([], kind)
