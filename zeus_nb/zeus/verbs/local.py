"""What the embedded source hands its catalog, verbs and suggestions to."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.table import Table, stack
from zeus_nb.sql import shared_database
from zeus_nb.zeus.protocol.catalog import Catalog
from zeus_nb.zeus.protocol.verbs import read_steps, validate
from zeus_nb.zeus.verbs.catalog import build_catalog
from zeus_nb.zeus.verbs.graph import RecordGraph
from zeus_nb.zeus.verbs.results import PlainRows, VerbResult
from zeus_nb.zeus.verbs.run import run_steps, run_verb
from zeus_nb.zeus.verbs.suggest import suggest

if TYPE_CHECKING:
    from zeus_nb.core.schema import Schema
    from zeus_nb.sources.base import Hit
    from zeus_nb.sources.files.source import FileSource

T = TypeVar("T")


class LocalVerbs:
    def __init__(self, source: FileSource) -> None:
        self._source = source
        self._catalog: tuple[Schema, Catalog] | None = None

    async def catalog(self, mode: str) -> Catalog:
        """The same object for as long as the schema and the mode are the same."""
        schema, kept = await self._source.schema(), self._catalog
        if kept is None or kept[0] is not schema or kept[1].mode != mode:
            kept = self._catalog = schema, await asyncio.to_thread(build_catalog, schema, mode)
        return kept[1]

    async def call(self, verb: str, arguments: JsonObject) -> Table:
        """Run one verb, with no cap on its rows. Raises VerbError."""
        return await self.work(lambda graph: _answer(graph, verb, validate(verb, arguments)))

    async def suggest(self, text: str, entity_type: str | None, limit: int) -> list[Hit]:
        return await self.work(lambda graph: suggest(graph, text, entity_type, limit))

    async def work(self, job: Callable[[RecordGraph], T], cap: int | None = None, seconds: float | None = None) -> T:
        """Run a job on the tables as they are now, off the event loop."""
        return await shared_database().work(
            lambda workspace: job(RecordGraph(workspace, *self._source.current(workspace), cap)), seconds
        )


def _answer(graph: RecordGraph, verb: str, arguments: JsonObject) -> Table:
    if verb != "pipeline":
        return _table(graph, run_verb(graph, verb, arguments))
    steps = read_steps(arguments)
    finished = run_steps(graph, steps)
    tables = {name: _table(graph, finished[name].result) for name in arguments.get("return") or [steps[-1].name]}
    if len(tables) == 1:
        return next(iter(tables.values()))
    parts = [_with_column(table.data, "step", pa.repeat(name, len(table))) for name, table in tables.items()]
    return Table(
        stack(parts),
        cut=tuple(dict.fromkeys(reason for table in tables.values() for reason in table.cut)),
        notes=tuple(dict.fromkeys(note for table in tables.values() for note in table.notes)),
    )


def _table(graph: RecordGraph, result: VerbResult) -> Table:
    """A record's own fields come first, then what identifies and ranks it."""
    if isinstance(result, PlainRows):
        return Table(
            result.data, cut=result.cut, notes=result.remarks, entity_type=result.entity.name if result.entity else None
        )
    data, identities, types = graph.read(result), graph.identities(result), graph.types(result)
    for name in ["entity_type"] * (len(types) > 1) + ["node_id", "doc_key"]:
        data = _with_column(data, name, identities[name])
    if result.scores is not None:
        data = _with_column(data, "score", pa.array(result.scores))
    return Table(data, cut=result.cut, notes=result.remarks, entity_type=types[0].name if len(types) == 1 else None)


def _with_column(data: pa.Table, name: str, values: pa.Array | pa.ChunkedArray) -> pa.Table:
    """A field that the data itself has under this name keeps it."""
    taken = any(name == own.lower() for own in data.column_names)
    return data if taken else data.append_column(name, values)
