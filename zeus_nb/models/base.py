"""What the agent needs from a language model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from zeus_nb.core.json_values import JsonObject


@dataclass(frozen=True)
class Usage:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
        )


@dataclass(frozen=True)
class Call:
    """A request to run one tool."""

    id: str
    name: str
    arguments: JsonObject
    problem: str | None = None
    """Why the arguments could not be read. Such a call is never run."""


@dataclass(frozen=True, kw_only=True)
class Request:
    messages: list[JsonObject]
    tools: list[JsonObject]
    unlisted_tools: tuple[JsonObject, ...] = ()
    """Not sent to the model, but recognised if it writes a call to one."""
    conversation_id: str = ""
    reasoning_effort: str | None = None
    parallel_tool_calls: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str
    """What the model said, without its reasoning or any calls that it wrote as text."""
    calls: tuple[Call, ...]
    finish_reason: str
    """`stop`, `tool_calls`, `length` or `content_filter`."""
    usage: Usage


class Observer(Protocol):
    def sending(self, body: JsonObject) -> None:
        """This body is about to leave, and any text seen so far is void. Called again for each retry."""

    def text(self, piece: str) -> None:
        """More of the reply has arrived."""


class LanguageModel(Protocol):
    @property
    def name(self) -> str: ...

    async def complete(self, request: Request, observer: Observer) -> Reply:
        """One whole reply. Raises ModelError rather than return part of one, and ContextFullError if it won't fit."""

    async def close(self) -> None:
        """Release connections. The model can still be used afterwards."""
