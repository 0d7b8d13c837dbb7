"""The analyst's own files and DataFrames as a source."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.schema import Key, Schema
from zeus_nb.core.wording import first_few
from zeus_nb.errors import DataError
from zeus_nb.sources.base import Hit, LocalBackend, Source, ValueMatch
from zeus_nb.sources.files import demo
from zeus_nb.sources.files.inputs import DemoOrigin, Found, Input, Listing, inputs
from zeus_nb.sources.files.keys import KeyFinder, declared_keys
from zeus_nb.sources.files.profile import match_values, profile
from zeus_nb.sources.files.readers import ReadOptions
from zeus_nb.sources.files.snapshot import Snapshot
from zeus_nb.sql import Relation, Workspace, shared_database

if TYPE_CHECKING:
    from zeus_nb.core.table import Table
    from zeus_nb.zeus.protocol.catalog import Catalog
    from zeus_nb.zeus.verbs import LocalVerbs


class Tables(Mapping[str, Relation]):
    """Listing the names never blocks. Looking one up reads its file again if that has changed."""

    def __init__(self) -> None:
        self.inputs: tuple[Input | Listing, ...] = ()
        self._found: Found = {}
        self._changing = threading.Lock()

    def __getitem__(self, name: str) -> Relation:
        return self.snapshot(name).relation

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def __contains__(self, name: object) -> bool:
        return name in self._found

    def snapshot(self, name: str) -> Snapshot:
        origin, own_name = self._found[name]
        if (snapshot := origin.current().get(own_name)) is None:
            raise DataError(f"{origin.label} no longer has the table {own_name}. Connect again to see what it has.")
        return snapshot

    def add(self, added: Sequence[Input | Listing], check: Callable[[Mapping[str, Snapshot]], None]) -> None:
        """Connect all of `added`, or none if one cannot be read or `check` raises."""
        with self._changing:
            replaced = {each.identity for each in added}
            inputs = (*(each for each in self.inputs if each.identity not in replaced), *added)
            found = _merge([each.find() for each in inputs])
            check(_snapshots(found))
            self.inputs, self._found = inputs, found

    def refresh(self) -> dict[str, Snapshot]:
        """Every table as it is now, with any that a folder or a file has gained."""
        with self._changing:
            self._found = _merge([each.find() for each in self.inputs])
            return _snapshots(self._found)

    def as_read(self) -> dict[str, Snapshot]:
        """Every table as it was last read."""
        return _snapshots(self._found)

    def file_keys(self) -> list[Key]:
        """The keys that the files declare, by the names that their tables have here."""
        found = self._found
        names = {place: name for name, place in found.items()}
        return [
            replace(key, table=name, target=names[origin, key.target])
            for name, (origin, own_name) in found.items()
            if own_name in origin.tables
            for key in origin.tables[own_name].keys
            if (origin, key.target) in names
        ]


def _snapshots(found: Found) -> dict[str, Snapshot]:
    return {name: origin.tables[own] for name, (origin, own) in found.items() if own in origin.tables}


def _merge(parts: Sequence[Found]) -> Found:
    merged: Found = {}
    labels: dict[str, str] = {}
    for part in parts:
        for name, (origin, own_name) in part.items():
            if name.lower() in labels:
                raise DataError(
                    f"Both {labels[name.lower()]} and {origin.label} give a table named {name}. "
                    f'Name one of them yourself, as in {{"other_{name}": ...}}.'
                )
            labels[name.lower()] = origin.label
            merged[name] = (origin, own_name)
    return merged


class _FileBackend(LocalBackend):
    def __init__(self, tables: Tables) -> None:
        super().__init__(tables)
        self._tables = tables

    async def match_values(self, phrases: Collection[str]) -> list[ValueMatch]:
        """Among the rows that the schema last described, which saves comparing a DataFrame with its copy again."""
        return await shared_database().work(lambda workspace: match_values(workspace, self._tables.as_read(), phrases))


class FileSource(Source):
    """Tables held in this process. Whatever is asked of it, a file or a DataFrame that changed is read again first."""

    def __init__(
        self,
        data: object,
        *,
        keys: Mapping[str, str] | None = None,
        dates: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self._tables = Tables()
        self.backend = _FileBackend(self._tables)
        self._declared: tuple[Key, ...] = ()
        self._key_finder = KeyFinder()
        self._described: tuple[Hashable, Schema] | None = None
        self._describing = threading.Lock()
        self._credit = ""
        self._options = ReadOptions(dates, encoding)
        self.add(data, keys=keys)

    def add(
        self,
        data: object,
        *,
        keys: Mapping[str, str] | None = None,
        dates: str | None = None,
        encoding: str | None = None,
    ) -> None:
        """Connect more data: all of it, or none if any is at fault. It blocks while files are read."""
        options = ReadOptions(dates or self._options.dates, encoding or self._options.encoding)

        def declare(snapshots: Mapping[str, Snapshot]) -> None:
            if keys:
                with shared_database().workspace() as workspace:
                    self._declared = tuple(dict.fromkeys([*self._declared, *declared_keys(keys, snapshots, workspace)]))

        added = list(inputs(data, options))
        self._tables.add(added, declare)
        self.id = frozenset(each.id for each in self._tables.inputs)
        self.label = first_few([each.label for each in self._tables.inputs], 3)
        if any(isinstance(each, Input) and isinstance(each.origin, DemoOrigin) for each in added):
            self.glossary, self._credit = demo.glossary(), demo.CREDIT

    @property
    def relations(self) -> Mapping[str, Relation]:
        return self._tables

    async def schema(self, mode: str = "") -> Schema:
        return (await shared_database().work(self.current))[0]

    async def catalog(self, mode: str) -> Catalog:
        return await self._verbs.catalog(mode)

    async def call(self, verb: str, arguments: JsonObject, mode: str) -> Table:
        return await self._verbs.call(verb, arguments)

    async def suggest(self, text: str, entity_type: str | None, limit: int) -> list[Hit]:
        from zeus_nb.sources.files.suggest import suggest

        return await shared_database().work(
            lambda workspace: suggest(workspace, *self.current(workspace), text, entity_type, limit)
        )

    @cached_property
    def _verbs(self) -> LocalVerbs:
        from zeus_nb.zeus.verbs import LocalVerbs

        return LocalVerbs(self)

    def current(self, workspace: Workspace) -> tuple[Schema, dict[str, Snapshot]]:
        """The schema, and the very snapshots that it describes. It may block."""
        with self._describing:
            snapshots = self._tables.refresh()
            state = (tuple((name, snapshot.version) for name, snapshot in snapshots.items()), self._declared)
            if self._described is None or self._described[0] != state:
                tables = {name: snapshot.derive(profile, workspace, name) for name, snapshot in snapshots.items()}
                keys = self._key_finder.find(workspace, tables, snapshots, [*self._tables.file_keys(), *self._declared])
                self._described = state, Schema(tables=tuple(tables.values()), keys=keys, credit=self._credit)
            return self._described[1], snapshots
