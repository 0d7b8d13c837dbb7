"""The tables of one call as records with ids and keys between them, and the results that verbs give."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zeus_nb.core.schema import Key, Schema
from zeus_nb.core.table import stack
from zeus_nb.errors import VerbError
from zeus_nb.sources.files.snapshot import Snapshot
from zeus_nb.sql import Workspace
from zeus_nb.zeus.protocol.verbs import nearest, shown
from zeus_nb.zeus.verbs.entity import NOWHERE, EntityTable, Numbers, comparable

_PLACE_BITS = 44
_NODE_ID = re.compile(r"n_[0-9a-f]{14}")
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


@dataclass(frozen=True, kw_only=True, eq=False)
class Records:
    """Records in order, of one type or several. No field has been read yet."""

    refs: Numbers
    """Each record's type and place in one number, which only the call's `Graph` understands."""
    asked: tuple[EntityTable, ...] = ()
    """The types that were asked for, whose fields may be read even if no record of theirs was found."""
    fields: tuple[str, ...] | None = None
    """None stands for all of them."""
    scores: NDArray[np.float64] | None = None
    is_sorted: bool = False
    """They are in the order of a sort key, so that the first few are a top N and not a sample."""
    total: int | None = None
    """How many there were before a limit."""
    missing: tuple[str, ...] = ()
    """The ids that name no record."""
    cut: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.refs)

    @property
    def remarks(self) -> tuple[str, ...]:
        """The notes, with one for any ids that name no record."""
        if not self.missing:
            return self.notes
        return (*self.notes, f"{len(self.missing):,} of the ids named no record, such as {shown(self.missing[0])}.")

    def pick(self, which: NDArray[np.int64] | NDArray[np.bool_] | slice) -> Self:
        return replace(self, refs=self.refs[which], scores=None if self.scores is None else self.scores[which])

    def first(self, limit: int | None) -> Self:
        """No more than `limit` of them. If that drops any, the result says so."""
        total = self.total or len(self)
        if limit is None or total <= limit:
            return replace(self, total=total)
        reason = f"Only the first {limit:,} of {total:,} records were kept. Raise the limit, or narrow the call."
        return replace(self.pick(slice(limit)), total=total, cut=(*self.cut, reason))

    def distinct(self) -> Self:
        return self.pick(np.sort(np.unique(self.refs, return_index=True)[1]))


@dataclass(frozen=True, kw_only=True, eq=False)
class PlainRows:
    """Rows that are not records: a count, counts by group, a description or a plan."""

    data: pa.Table
    entity: EntityTable | None = None
    total: int | None = None
    cut: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self.data.num_rows)

    @property
    def remarks(self) -> tuple[str, ...]:
        return self.notes


VerbResult = Records | PlainRows


@dataclass(frozen=True)
class FinishedStep:
    """A step of a pipeline that has run."""

    result: VerbResult
    seconds: float


class PipelineStopped(VerbError):
    """A step failed or, with no `reason`, found nothing and had `abort_if_empty`."""

    def __init__(self, name: str, finished: Mapping[str, FinishedStep], reason: VerbError | None) -> None:
        start = f"The pipeline stopped at step {name}"
        if reason:
            super().__init__(f"{start}. {reason}", safe=f"{start}. {reason.safe}")
        else:
            super().__init__(f"{start}, which found nothing and has abort_if_empty.")
        self.name, self.finished, self.reason = name, finished, reason


class RecordGraph:
    """The tables as they are during one call. `cap` is the most that a list may hold; in process there is none."""

    def __init__(
        self, workspace: Workspace, schema: Schema, snapshots: Mapping[str, Snapshot], cap: int | None = None
    ) -> None:
        self.workspace, self.schema, self.cap = workspace, schema, cap
        self.entities = [EntityTable(table, snapshots[table.name], workspace) for table in schema.tables]
        self._numbers = {entity.name: number for number, entity in enumerate(self.entities)}

    def entity(self, name: str) -> EntityTable:
        if name not in self._numbers:
            raise VerbError(f"There is no entity_type {shown(name)}. The types are {nearest(name, self._numbers)}.")
        return self.entities[self._numbers[name]]

    def limit(self, asked: int | None) -> int | None:
        return min(filter(None, [asked, self.cap]), default=None)

    def refs(self, entity: EntityTable, places: Numbers) -> Numbers:
        return places | self._numbers[entity.name] << _PLACE_BITS

    def records(self, entity: EntityTable, places: Numbers) -> Records:
        return Records(refs=self.refs(entity, places), asked=(entity,))

    def places(self, entity: EntityTable, refs: Numbers) -> Numbers:
        """The places of those that are of one type."""
        places: Numbers = refs[refs >> _PLACE_BITS == self._numbers[entity.name]] & (2**_PLACE_BITS - 1)
        return places

    def types(self, records: Records) -> list[EntityTable]:
        present = [self.entities[number] for number in np.flatnonzero(np.bincount(records.refs >> _PLACE_BITS))]
        return present or list(records.asked[:1])

    def resolve(self, ids: Records | Sequence[object]) -> Records:
        """The records that node ids or doc keys name, in order. An earlier step's records are taken as they are."""
        if isinstance(ids, Records):
            return Records(refs=ids.refs, asked=ids.asked, scores=ids.scores, is_sorted=ids.is_sorted)
        texts = [_id_text(each) for each in ids]
        refs = np.full(len(texts), NOWHERE)
        for entity, slots, places in self._candidates(texts):
            refs[slots[places != NOWHERE]] = self.refs(entity, places[places != NOWHERE])
        missing = tuple(texts[slot] for slot in np.flatnonzero(refs == NOWHERE))
        return Records(refs=refs[refs != NOWHERE], missing=missing)

    def parents(self, key: Key, places: Numbers) -> Numbers:
        """For each row, the place of the row that its key names."""
        return self.entity(key.target).locate(key.target_column, self.entity(key.table).column(places, key.column))

    def children(self, key: Key, places: Numbers) -> Numbers:
        """The places of the rows whose key names one of these."""
        child, values = self.entity(key.table), self.entity(key.target).column(places, key.target_column)
        return child.matching({key.column: comparable(values, child.kind(key.column))})

    def selecting(self, records: Records, fields: Sequence[str]) -> Records:
        """The same records, to be read with these fields. Each must be a field of some type among them."""
        types = [*self.types(records), *records.asked]
        for field in fields:
            if types and field != "*" and not any(self._source(entity, field) for entity in types):
                types[0].field(field)
        return replace(records, fields=tuple(fields))

    def read(self, records: Records) -> pa.Table:
        """The records' fields. With records of several types, a field is null for those that lack it."""
        data = pa.table({})
        if self.types(records):
            data = self._gather(records, lambda entity, places: self._read(entity, places, records.fields))
        for field in records.fields or ():
            if field != "*" and data.schema.get_field_index(field) < 0:
                data = data.append_column(field, pa.nulls(len(records), pa.large_string()))
        return data

    def identities(self, records: Records) -> pa.Table:
        """Each record's node_id, doc_key and entity_type."""

        def identify(entity: EntityTable, places: Numbers) -> pa.Table:
            node_ids, doc_keys = _node_ids(entity.node_numbers(places)), entity.doc_keys(places)
            names = pa.repeat(pa.scalar(entity.name, pa.large_string()), len(places))
            return pa.table({"node_id": node_ids, "doc_key": doc_keys, "entity_type": names})

        if not len(records):
            return pa.table(dict.fromkeys(["node_id", "doc_key", "entity_type"], pa.array([], pa.large_string())))
        return self._gather(records, identify)

    def _gather(self, records: Records, read: Callable[[EntityTable, Numbers], pa.Table]) -> pa.Table:
        parts = [read(entity, self.places(entity, records.refs)) for entity in self.types(records)]
        if len(parts) == 1:
            return parts[0]
        by_type = np.argsort(records.refs >> _PLACE_BITS, kind="stable")
        return stack(parts).take(np.argsort(by_type))

    def _read(self, entity: EntityTable, places: Numbers, fields: Sequence[str] | None) -> pa.Table:
        spelled = (entity.fields if field == "*" else [field] for field in (["*"] if fields is None else fields))
        sources = {name: source for names in spelled for name in names if (source := self._source(entity, name))}
        own = [name for name, (key, _) in sources.items() if key is None]
        columns = dict(zip(own, entity.take(places, own).columns, strict=True)) if own else {}
        parents = {key: self.parents(key, places) for key in {key for key, _ in sources.values() if key}}
        for name, (key, field) in sources.items():
            if key:
                columns[name] = self.entity(key.target).column(parents[key], field)
        # Selecting no column of a table keeps its length.
        return pa.table({name: columns[name] for name in sources}) if sources else pa.table({"": places}).select([])

    def _source(self, entity: EntityTable, name: str) -> tuple[Key | None, str] | None:
        """Where a field is read from: the record itself or, for `key.field`, its parent."""
        if entity.table.column(name):
            return None, name
        for dot in re.finditer(r"\.", name):
            if key := self.schema.key(entity.name, name[: dot.start()]):
                return key, self.entity(key.target).field(name[dot.end() :])
        return None

    def _candidates(self, texts: Sequence[str]) -> Iterator[tuple[EntityTable, Numbers, Numbers]]:
        """For each type, which of the ids might be its own, and where they lead."""
        nodes: list[int] = []
        keyed: dict[str, list[int]] = defaultdict(list)
        for slot, text in enumerate(texts):
            (nodes if _NODE_ID.fullmatch(text) else keyed[text.partition(":")[0]]).append(slot)
        numbers = np.array([int(texts[slot][2:], 16) for slot in nodes], np.int64)
        for entity in self.entities if nodes else ():
            yield entity, np.array(nodes), entity.locate_nodes(numbers)
        for prefix, slots in keyed.items():
            if owner := self._by_prefix.get(prefix):
                yield owner, np.array(slots), owner.locate_keys([texts[slot].partition(":")[2] for slot in slots])

    @cached_property
    def _by_prefix(self) -> dict[str, EntityTable]:
        return {entity.prefix: entity for entity in self.entities}


def _id_text(given: object) -> str:
    """An id, which may come as a scored id or a search hit."""
    if isinstance(given, dict):
        return _id_text(next((given[key] for key in ("node_id", "doc_key", "node", "id") if key in given), ""))
    return str(given)


def _node_ids(numbers: Numbers) -> pa.Array:
    letters = np.empty((len(numbers), 16), np.uint8)
    letters[:, :2] = list(b"n_")
    for digit in range(14):
        letters[:, 15 - digit] = _HEX_DIGITS[numbers >> 4 * digit & 15]
    offsets = pa.py_buffer(np.arange(len(numbers) + 1, dtype=np.int64) * 16)
    return pa.Array.from_buffers(pa.large_string(), len(numbers), [None, offsets, pa.py_buffer(letters)])
