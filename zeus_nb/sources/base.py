"""What the agent and the client need from a source, whichever kind it is.

Every coroutine runs on the one background loop, so none may block it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from zeus_nb.core.glossary import Glossary
from zeus_nb.core.json_values import JsonObject

if TYPE_CHECKING:
    from zeus_nb.core.schema import Schema
    from zeus_nb.core.table import Table
    from zeus_nb.sql import Relation
    from zeus_nb.zeus.protocol.catalog import Catalog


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


@dataclass(frozen=True, kw_only=True)
class Opening:
    """A question that is about to be worked on."""

    question: str
    mode: str
    conversation_id: str
    """A UUID shared by the questions of one conversation."""
    link: JsonObject | None = None
    """What the conversation's last `Settlement` asked to have kept."""
    injected: str = ""
    """The text that the client adds to the system prompt after the brief: context, rules and so on."""


@dataclass(frozen=True, kw_only=True)
class Settlement:
    """How the source saw a question."""

    checks: tuple[Check, ...] = ()
    link: JsonObject | None = None
    """Stored with the conversation and handed back with its next question. It must hold no secret."""


@dataclass(frozen=True, kw_only=True)
class Closing:
    """A question that has ended."""

    messages: tuple[JsonObject, ...]
    """This question's own messages in OpenAI's form, from the user's on. No system message and no history."""
    summary: str
    ok: bool
    layer_a: JsonObject = field(default_factory=dict)
    ended_by: str = "client_terminate"
    """`return`, `pipeline`, `cheap_final` or `client_terminate`."""
    input_tokens: int = 0
    output_tokens: int = 0
    rounds: int = 0


class Exchange:
    """One question's dealings with a source. This plain one keeps no record of them."""

    def __init__(self, source: Source, opening: Opening) -> None:
        self.source = source
        self.opening = opening

    async def recall(self) -> tuple[str, ...]:
        """Remembered notes that bear on the question."""
        return ()

    async def call(self, verb: str, arguments: JsonObject, call_id: str) -> Table:
        return await self.source.call(verb, arguments, self.opening.mode)

    async def settle(self) -> Settlement:
        """Wait for whatever `begin` started. Trouble is told with a `Caution`, and never stops the answer."""
        return Settlement()

    def commit(self, closing: Closing) -> None:
        """Start recording the finished question. `Source.flush` waits for it."""

    def abandon(self) -> None:
        """The question was stopped or failed: cancel what is in flight and send nothing more."""


class Source(ABC):
    label: str
    """A few words that name the source to a person. No secret and no absolute path."""

    default_mode: str

    local: bool
    """Whether SQL can read the tables themselves. If not, it sees only the results of verbs."""

    glossary: Glossary = Glossary()
    """The glossary that came with the data."""

    @property
    def relations(self) -> Mapping[str, Relation]:
        """The tables that SQL may read. Looking one up gives its current rows and may block; listing them does not."""
        return {}

    @abstractmethod
    async def schema(self, mode: str) -> Schema:
        """The schema as it is now. The same object is returned for as long as nothing has changed."""

    @abstractmethod
    async def catalog(self, mode: str) -> Catalog: ...

    @abstractmethod
    async def call(self, verb: str, arguments: JsonObject, mode: str) -> Table:
        """Run one verb. Raises VerbError if the call is at fault, and ServerError if the server is."""

    @abstractmethod
    async def suggest(self, text: str, entity_type: str | None, limit: int) -> list[Hit]:
        """Records whose names match what has been typed so far, the best first."""

    async def match_values(self, phrases: Collection[str]) -> list[ValueMatch]:
        """Where these phrases occur as values, as far as the source can tell cheaply."""
        return []

    def begin(self, opening: Opening) -> Exchange:
        """Start on a question, without waiting for anything."""
        return Exchange(self, opening)

    async def flush(self) -> None:  # noqa: B027 - only a source with background work overrides it
        """Wait until every finished question is recorded."""

    async def close(self) -> None:
        await self.flush()
