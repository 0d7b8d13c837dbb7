"""The client's methods, written once as coroutines. `Client` has the blocking form of each."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Unpack

from zeus_nb.agent.options import AskOptions, plain_variables, shows_options
from zeus_nb.client.bridge import bridged
from zeus_nb.core.names import plural, spoken
from zeus_nb.core.notices import Caution, notify
from zeus_nb.core.table import Table
from zeus_nb.errors import ConfigError, DeadlineError, IncompleteWarning, QueryError, VerbError
from zeus_nb.sources.base import Hit, Source
from zeus_nb.sql.frames import to_frame
from zeus_nb.zeus.arguments import protocol_arguments, reasons_incomplete

if TYPE_CHECKING:
    import pandas as pd

    from zeus_nb.client.answer import Answer
    from zeus_nb.client.client import Client
    from zeus_nb.client.session import Session
    from zeus_nb.core.schema import Schema
    from zeus_nb.planner.profile import Profile
    from zeus_nb.zeus.protocol.catalog import Catalog

# Below this, converting takes less time than handing it to a thread.
_SMALL_CELLS = 20_000
_CURLY_QUOTES = frozenset("‘’“”")


@asynccontextmanager
async def deadline(seconds: float | None, what: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds) as limit:
            yield
    except TimeoutError:
        if not limit.expired():
            raise
        raise DeadlineError(f"{what} was stopped after {seconds:g} seconds. Raise timeout, or ask for less.") from None


class AsyncClient:
    """`z.aio`: await these from any event loop."""

    def __init__(self, client: Client) -> None:
        self._client = client

    @shows_options
    async def ask(
        self,
        question: str,
        *,
        session: Session | str | None = None,
        submission_key: str | None = None,
        **options: Unpack[AskOptions],
    ) -> Answer:
        """Answer a question. Cancelling stops the run."""
        return await self._client.submit(question, session=session, submission_key=submission_key, **options)

    @bridged
    async def ask_many(self, /, questions: object, *, concurrency: int = 10, **options: Any) -> pd.DataFrame:
        """Ask questions concurrently, and give one row for each.

        `questions` is a list of texts, or maps names to texts or to `{"question": ..., "needs": [names]}`.
        A question is asked after those it needs, as their follow-up.
        """
        from zeus_nb.client.many import ask_many

        return await ask_many(self._client, questions, concurrency, options)

    @bridged
    async def sql(
        self, query: str, variables: Mapping[str, object] | None = None, *, tables: Mapping[str, object] | None = None
    ) -> pd.DataFrame:
        """Run one read-only query, with `variables` bound as `$name` and more DataFrames as `tables`."""
        if not isinstance(query, str):
            raise QueryError(f"A query is text, not a {type(query).__name__}.")
        if not self._source.backend.tables and not tables:
            raise QueryError(
                "A Zeus server runs no SQL. Fetch rows with a verb, then query them: z.sql(query, tables={'t': df})."
            )
        given = await asyncio.to_thread(as_tables, tables) if tables else {}
        values = None if variables is None else plain_variables(variables)
        try:
            return await self._frame(self._source.backend.query(query, given, values), "The query")
        except QueryError as error:
            if _CURLY_QUOTES.isdisjoint(str(error)):
                raise
            raise QueryError(f"{error}\nSQL needs straight quotes: ' round text and \" round names.") from None

    @bridged
    async def questions(self) -> list[str]:
        """Some questions to start from, each of which the built-in planner can answer on this data."""
        schema, glossary = await self.schema(), self._source.glossary + self._client.options.glossary
        if not self._source.backend.tables:
            return [f"How many {plural(spoken(table.name))} are there?" for table in schema.tables[:3]]

        def suggested() -> list[str]:
            from zeus_nb.planner.suggestions import questions

            return questions(schema, glossary)

        return await asyncio.to_thread(suggested)

    @bridged
    async def profile(self, table: str | None = None) -> Profile:
        """A report on a table, by default the main one: distributions, missing values, duplicates and outliers."""
        from zeus_nb.core.roles import roles_of
        from zeus_nb.planner.profile import chosen_table, profile_table

        self._client.require_tables("profile")
        async with deadline(self._client.options.timeout, "The profile"):
            name = chosen_table(roles_of(await self.schema()), table).name
            await self._source.focus(name)
            return await profile_table(self._source.backend, roles_of(await self.schema()), table and name)

    async def why(self, measure: str, period: object = None, against: object = None, **more: Any) -> Answer:
        """Which segments account for a measure's change between two periods. Cancelling stops the run."""
        return await self._client.submit_why(measure, period, against, **more)

    @bridged
    async def call(self, verb: str, arguments: Mapping[str, object] | None = None) -> pd.DataFrame:
        """Run any verb with the protocol's own arguments. A result that may be incomplete warns."""
        return await self._frame(self._source.call(verb, protocol_arguments(verb, arguments or {}), self._mode), verb)

    async def describe(self, /, **arguments: Any) -> pd.DataFrame:
        """What the source holds."""
        return await self._verb("describe", **arguments)

    async def explain(self, /, **arguments: Any) -> pd.DataFrame:
        """How a request would be run, without touching the data."""
        return await self._verb("explain", **arguments)

    async def get(self, /, ids: object, **arguments: Any) -> pd.DataFrame:
        """Records by id. Wherever ids are taken, a hit or a verb's DataFrame will do."""
        return await self._verb("get", ids=ids, **arguments)

    async def find(
        self, /, entity_type: str, where: Mapping[str, object] | None = None, **arguments: Any
    ) -> pd.DataFrame:
        """Records whose fields equal the values in `where`. Also `limit`, `order_by`, `asc`, `return_="count"`."""
        return await self._verb("find", entity_type=entity_type, where=where, **arguments)

    async def search(self, /, entity_type: str, query_text: str | None = None, **arguments: Any) -> pd.DataFrame:
        """Records that match some words, the best first."""
        return await self._verb("search", entity_type=entity_type, query_text=query_text, **arguments)

    async def traverse(self, /, shape: str, **arguments: Any) -> pd.DataFrame:
        """Follow keys: `hop`, `bfs`, `path` or `subgraph` with `from_`, or `walk_path`."""
        return await self._verb("traverse", shape=shape, **arguments)

    async def set(self, /, op: str, inputs: Sequence[object], **arguments: Any) -> pd.DataFrame:
        """The `union`, `intersect`, `difference` or `xor` of lists of ids."""
        return await self._verb("set", op=op, inputs=inputs, **arguments)

    async def order(self, /, ids: object, by: str, **arguments: Any) -> pd.DataFrame:
        """Sort records by one field. Also `asc` and `limit`."""
        return await self._verb("order", ids=ids, by=by, **arguments)

    async def enrich(self, /, ids: object, with_: Sequence[str] | None = None, **arguments: Any) -> pd.DataFrame:
        """Records with more fields, such as `carrier.name` from across a key."""
        return await self._verb("enrich", ids=ids, with_=with_, **arguments)

    async def project(self, /, ids: object, fields: Sequence[str], **arguments: Any) -> pd.DataFrame:
        """The chosen fields of records."""
        return await self._verb("project", ids=ids, fields=fields, **arguments)

    async def analyze(self, /, job: str, **arguments: Any) -> pd.DataFrame:
        """Run one of a Zeus server's graph jobs."""
        return await self._verb("analyze", job=job, **arguments)

    async def pipeline(self, /, steps: Sequence[Mapping[str, object]], **arguments: Any) -> pd.DataFrame:
        """Run up to eight verbs in one request. A step reads an earlier one as `@name.node_ids`."""
        return await self._verb("pipeline", steps=steps, **arguments)

    @bridged
    async def suggest(self, text: str, entity_type: str | None = None, *, limit: int = 8) -> list[Hit]:
        """Records whose names match what has been typed so far, the best first. No model is called."""
        if not isinstance(text, str) or type(limit) is not int or limit < 1:
            raise VerbError("suggest takes some text, and a limit that is a whole number from 1.")
        async with deadline(self._client.options.timeout, "suggest"):
            return await self._source.suggest(text, entity_type, limit)

    @bridged
    async def record(self, hit: Hit) -> pd.DataFrame:
        """The record that a suggestion stands for, on any source."""
        return await self._frame(self._source.record(hit, self._mode), "get")

    @bridged
    async def schema(self) -> Schema:
        return await self._source.schema(self._mode)

    @bridged
    async def catalog(self) -> Catalog:
        return await self._source.catalog(self._mode)

    @bridged
    async def add(
        self,
        data: object,
        *,
        keys: Mapping[str, str] | None = None,
        dates: str | None = None,
        encoding: str | None = None,
    ) -> None:
        """Connect more files or DataFrames beside those already there."""
        add = self._ability("add", "Files cannot be added to a database or a Zeus server. Connect them separately.")
        await asyncio.to_thread(add, data, keys=keys, dates=dates, encoding=encoding)
        self._client.recipe = None

    @bridged
    async def sync(self) -> pd.DataFrame:
        """Save the server's catalogs where Koten's client also finds them. One row a mode."""
        sync = self._ability("sync", "Files and databases have no catalogs to sync. Connect to a Zeus server first.")
        return await self._frame(sync(), "sync")

    @bridged
    async def remember(self, /, text: str, **details: Any) -> None:
        """Write a note to the server's semantic memory."""
        await self._ability("remember", "Only a Zeus server has a memory. For local data, use a glossary.")(
            text, **details
        )

    @bridged
    async def flush(self) -> None:
        """Wait until the Zeus server has recorded every finished question."""
        await self._source.flush()

    @bridged
    async def close(self) -> None:
        """Stop the runs in progress, flush, and release connections."""
        source = self._client.release()
        await asyncio.gather(*(run.stopped() for run in tuple(self._client.runs)))
        await source.close()
        if self._client.model:
            await self._client.model.close()

    @property
    def _source(self) -> Source:
        return self._client.source

    @property
    def _mode(self) -> str:
        return self._client.options.mode or self._source.default_mode

    def _ability(self, name: str, refusal: str) -> Any:
        if not hasattr(self._source, name):
            raise ConfigError(refusal)
        return getattr(self._source, name)

    async def _verb(self, verb: str, /, **arguments: Any) -> pd.DataFrame:
        """Python's keywords are spelled with a trailing underscore: `return_`, `from_`, `with_`."""
        return await self.call(
            verb, {name.rstrip("_"): value for name, value in arguments.items() if value is not None}
        )

    async def _frame(self, work: Awaitable[Table], what: str) -> pd.DataFrame:
        async with deadline(self._client.options.timeout, what):
            table = await work
        if table.cut:
            notify(Caution("This result is incomplete. " + " ".join(table.cut), IncompleteWarning))
        for note in table.notes:
            notify(Caution(note))
        small = len(table) * table.data.num_columns < _SMALL_CELLS
        return to_frame(table) if small else await asyncio.to_thread(to_frame, table)


def as_tables(frames: Mapping[str, Any]) -> dict[str, Table]:
    """A DataFrame that a verb gave passes on its incompleteness."""
    from zeus_nb.sources.files.readers.objects import Copy

    return {name: Table(Copy(name, frame).relation, cut=reasons_incomplete(frame)) for name, frame in frames.items()}
