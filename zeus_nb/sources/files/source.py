"""The analyst's own files and DataFrames as a source."""

from __future__ import annotations

import threading
from collections.abc import Collection, Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.schema import Key, Schema
from zeus_nb.core.wording import first_few
from zeus_nb.errors import ConfigError
from zeus_nb.sources.base import Hit, LocalBackend, Source, ValueMatch
from zeus_nb.sources.files import demo
from zeus_nb.sources.files.inputs import Input, inputs
from zeus_nb.sources.files.keys import KeyFinder, declared_keys
from zeus_nb.sources.files.profile import profile
from zeus_nb.sources.files.snapshot import Snapshot
from zeus_nb.sources.files.tables import Tables
from zeus_nb.sources.files.values import match_values
from zeus_nb.sql import Relation, Workspace, shared_database

if TYPE_CHECKING:
    from zeus_nb.core.table import Table
    from zeus_nb.zeus.protocol.catalog import Catalog
    from zeus_nb.zeus.verbs import LocalVerbs


class _FileBackend(LocalBackend):
    def __init__(self, tables: Tables) -> None:
        super().__init__(tables)
        self._tables = tables

    async def match_values(self, phrases: Collection[str]) -> list[ValueMatch]:
        return await shared_database().work(lambda workspace: match_values(workspace, self._tables.refresh(), phrases))


class FileSource(Source):
    """Tables held in this process. Whatever is asked of it, a file or a DataFrame that changed is read again first."""

    def __init__(self, data: object, *, keys: Mapping[str, str] | None = None, dates: str | None = None) -> None:
        self._tables = Tables()
        self.backend = _FileBackend(self._tables)
        self._declared: tuple[Key, ...] = ()
        self._key_finder = KeyFinder()
        self._described: tuple[Hashable, Schema] | None = None
        self._describing = threading.Lock()
        self._credit = ""
        self._dates = dates
        self.add(data, keys=keys, dates=dates)

    def add(self, data: object, *, keys: Mapping[str, str] | None = None, dates: str | None = None) -> None:
        """Connect more data: all of it, or none if any is at fault. It blocks while files are read."""
        if dates not in (None, "dmy", "mdy"):
            raise ConfigError(f'dates must be "dmy" (day first) or "mdy" (month first), not {dates!r}.')

        def declare(snapshots: Mapping[str, Snapshot]) -> None:
            if keys:
                with shared_database().workspace() as workspace:
                    self._declared = tuple(dict.fromkeys([*self._declared, *declared_keys(keys, snapshots, workspace)]))

        added = list(inputs(data, dates or self._dates))
        self._tables.add(added, declare)
        self.id = frozenset(each.id for each in self._tables.inputs)
        self.label = first_few([each.label for each in self._tables.inputs], 3)
        if any(isinstance(each, Input) and isinstance(each.origin, demo.DemoOrigin) for each in added):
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
        return await self._verbs.suggest(text, entity_type, limit)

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
