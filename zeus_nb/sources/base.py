"""What the agent and the client need from a source, whichever kind it is.

Every coroutine runs on the one background loop, so none may block it. Cancelling one cancels its work.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from zeus_nb.core.glossary import Glossary
from zeus_nb.core.json_values import JsonObject
from zeus_nb.errors import CallError, ConfigError
from zeus_nb.sql import Engine, Limits, Relation, readable_name

if TYPE_CHECKING:
    from zeus_nb.agent.result import Result
    from zeus_nb.agent.turn import Turn
    from zeus_nb.core.rules import Rule
    from zeus_nb.core.schema import Schema
    from zeus_nb.core.table import Table
    from zeus_nb.zeus.protocol.catalog import Catalog

DEFAULT_MODE = "analytics"


@dataclass(frozen=True, kw_only=True)
class Hit:
    """One suggestion. `get` accepts its id."""

    id: str
    name: str
    subtitle: str
    entity_type: str
    score: float


@dataclass(frozen=True, kw_only=True)
class ValueMatch:
    """A phrase of a question that is a whole value of a text column, but for case and accents."""

    phrase: str
    table: str
    column: str
    value: str


@dataclass(frozen=True)
class Check:
    """One line of an audit, or of the doctor's report."""

    name: str
    passed: bool
    detail: str = ""


@dataclass(frozen=True)
class InputId:
    """What one connected thing is: a file, a folder, a DataFrame, a database or a server's scope. It has no secret."""

    exact: str
    """Such as a resolved path. Earlier turns are told to a model only if they were about the same things."""
    portable: str
    """The same in a colleague's copy of the project, such as a path from the working folder. Plans go by it too."""
    content: str = ""
    """For data with no address: what it holds. The same content is the same thing, wherever it is connected."""


class Backend(ABC):
    """Runs SQL on a source's tables."""

    dialect = "duckdb"
    """As sqlglot names it."""
    engine_name = "DuckDB"
    pitfalls = ""
    """What a model is told of the ways in which the dialect gives surprising results."""
    inlines_results = False
    """Whether a result's `query` holds the earlier results that it read, and so runs by itself."""

    @property
    @abstractmethod
    def tables(self) -> Collection[str]:
        """The names that SQL may read. Listing them never blocks."""

    @abstractmethod
    async def query(
        self,
        sql: str,
        results: Mapping[str, Table] | None = None,
        variables: Mapping[str, object] | None = None,
        limits: Limits | None = None,
    ) -> Table:
        """Run one read-only query. Raises QueryError.

        It may also read `results` by their names, and `variables` as `$name`. With `limits` it is the agent's query,
        which is bounded and gets a repeatable order. Without, it is the user's or our own, and runs as written.
        """

    def table_sql(self, name: str) -> str:
        """A table's name as a person would write it in this dialect."""
        return readable_name(name)

    def column_sql(self, name: str) -> str:
        return readable_name(name)

    async def match_values(self, phrases: Collection[str]) -> list[ValueMatch]:
        """Where these phrases occur as values, as far as can be told cheaply."""
        return []


class LocalBackend(Backend):
    """The locked-down DuckDB of this process. Looking up one of `relations` gives its current rows, and may block."""

    def __init__(self, relations: Mapping[str, Relation]) -> None:
        self.relations = relations

    @property
    def tables(self) -> Collection[str]:
        return self.relations.keys()

    async def query(
        self,
        sql: str,
        results: Mapping[str, Table] | None = None,
        variables: Mapping[str, object] | None = None,
        limits: Limits | None = None,
    ) -> Table:
        return await Engine(limits).query(sql, ChainMap(dict(results or {}), self.relations), variables)  # type: ignore[arg-type]


class SourceTools:
    """What a source offers one question besides SQL. Files and databases offer nothing, so they use this as it is."""

    definitions: Sequence[JsonObject] = ()
    """Its tools, as OpenAI-style functions. A source that has some is read through them, and SQL sees their results."""
    introduction = ""
    guidance = ""
    """What a model is told before the schema and after it, in place of our own instructions."""
    brief = ""
    """The schema in the source's own words, which may hold values."""
    rules: Sequence[Rule] = ()
    catalog: Catalog | None = None

    def write_schema(self, schema: Schema, examples: bool) -> str | None:
        """A schema in the form that goes with the tools, or None for SQL's."""
        return None

    def only_reads(self, name: str, arguments: JsonObject) -> bool:
        """Whether a call can run without approval under the default permission."""
        return False

    def narrow(self, table: Table, schema: Schema) -> Table:
        """An answer's rows, less the fields that the source keeps out of answers."""
        return table

    def begin(self, turn: Turn) -> None:
        """The question starts. Nothing may be waited for."""

    async def recall(self) -> tuple[str, ...]:
        """Remembered notes that bear on the question."""
        return ()

    async def call(self, name: str, arguments: JsonObject, call_id: str) -> Table:
        raise CallError(f"There is no tool {name}.")

    async def finish(self, turn: Turn, result: Result) -> JsonObject | None:
        """The question has ended. What is returned is stored, and is the next question's `turn.link`."""
        return None

    def abandon(self) -> None:
        """The question was stopped or failed: cancel what is in flight and send nothing more."""


class Source(ABC):
    label: str
    """A few words that name the source to a person. No secret and no absolute path."""

    id: frozenset[InputId]
    """What it is, as against what it is called."""

    backend: Backend

    default_mode = DEFAULT_MODE

    glossary: Glossary = Glossary()
    """The glossary that came with the data."""

    @property
    def saved_catalog_only(self) -> bool:
        """Whether its schema came from a copy on disk, and the source itself has not been reached."""
        return False

    @abstractmethod
    async def schema(self, mode: str) -> Schema:
        """The schema as it is now. The same object is returned for as long as nothing has changed."""

    @abstractmethod
    async def suggest(self, text: str, entity_type: str | None, limit: int) -> list[Hit]:
        """Records whose names match what has been typed so far, the best first."""

    async def record(self, hit: Hit, mode: str) -> Table:
        """The record that a suggestion stands for. It has no row if that is gone."""
        return await self.call("get", {"ids": [hit.id]}, mode)

    async def focus(self, text: str) -> None:  # noqa: B027 - only a source with many tables needs it
        """Have the next schema describe in full the tables that a question, or any text, names."""

    async def tools(self, mode: str) -> SourceTools:
        return SourceTools()

    async def catalog(self, mode: str) -> Catalog:
        raise ConfigError(f"{self.label} has no Zeus catalog. Its tables are in z.schema and %zeus schema.")

    async def call(self, verb: str, arguments: JsonObject, mode: str) -> Table:
        """Run one of Zeus's verbs. Raises VerbError if the call is at fault, and ServerError if the server is."""
        raise ConfigError(f"{self.label} does not take Zeus's verbs, such as {verb}. Use SQL, or ask a question.")

    async def diagnose(self) -> list[Check]:
        """The doctor's checks of this source, up to the first that fails. It may also raise a ZeusError."""
        tables = len((await self.schema(self.default_mode)).tables)
        return [Check("data", True, f"{self.label}: {tables:,} table{'s' * (tables != 1)}.")]

    async def flush(self) -> None:  # noqa: B027 - only a source with background work overrides it
        """Wait until every finished question is recorded."""

    async def close(self) -> None:
        await self.flush()
