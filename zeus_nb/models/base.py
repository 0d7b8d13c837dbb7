"""What the agent needs from a language model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from zeus_nb.core.json_values import JsonObject, compact_json


@dataclass(frozen=True)
class Usage:
    """What requests cost. Cached tokens are part of the input, and reasoning tokens are part of the output."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


@dataclass(frozen=True)
class Call:
    """A request to run one tool."""

    id: str
    name: str
    arguments: JsonObject
    problem: str | None = None
    """Why the arguments could not be read. Such a call is never run."""


@dataclass(frozen=True)
class UserMessage:
    text: str
    images: tuple[str, ...] = ()
    """As URLs, usually `data:` ones."""


@dataclass(frozen=True)
class AssistantMessage:
    text: str
    calls: tuple[Call, ...] = ()
    state: JsonObject | None = None
    """What the provider wants back with this message, such as signed reasoning. Only its codec looks inside."""


@dataclass(frozen=True)
class ToolMessage:
    call_id: str
    text: str


Message = UserMessage | AssistantMessage | ToolMessage


def as_chat(message: Message) -> JsonObject:
    """A message in the form of Chat Completions, without its state."""
    match message:
        case UserMessage(text, images):
            pictures = [{"type": "image_url", "image_url": {"url": url}} for url in images]
            return {"role": "user", "content": [{"type": "text", "text": text}, *pictures] if images else text}
        case ToolMessage(call_id, text):
            return {"role": "tool", "tool_call_id": call_id, "content": text}
        case AssistantMessage(text, calls) if calls:
            functions = ({"name": call.name, "arguments": compact_json(call.arguments)} for call in calls)
            made = [{"id": c.id, "type": "function", "function": f} for c, f in zip(calls, functions, strict=True)]
            return {"role": "assistant", "content": text or None, "tool_calls": made}
    return {"role": "assistant", "content": message.text}


def tool(name: str, description: str, required: Sequence[str], properties: JsonObject) -> JsonObject:
    """A tool's definition, as an OpenAI-style function."""
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    system: str = ""
    messages: Sequence[Message]
    tools: list[JsonObject]
    unlisted_tools: tuple[JsonObject, ...] = ()
    """Not sent to the model, but recognised if it writes a call to one."""
    conversation_id: str = ""
    reasoning_effort: str | None = None
    parallel_tool_calls: bool | None = None


@dataclass(frozen=True, kw_only=True)
class ModelReply:
    text: str
    """What the model said, without its reasoning or any calls that it wrote as text."""
    calls: tuple[Call, ...]
    finish_reason: str
    """`stop`, `tool_calls`, `length`, `content_filter`, or `repeating` if we stopped it for going in circles."""
    usage: Usage
    state: JsonObject | None = None
    """For the AssistantMessage that repeats this reply. It is stored with the conversation, so it holds no secret."""


class Observer(Protocol):
    def sending(self, body: JsonObject) -> None:
        """This body is about to leave, and any text seen so far is void. Called again for each retry."""

    def text(self, piece: str) -> None:
        """More of the reply has arrived."""


class LanguageModel(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def context_tokens(self) -> int | None:
        """The size of its context, if the user gave it."""

    async def context_size(self) -> int | None:
        """`context_tokens`, else what the endpoint reports, else None. It never raises."""

    async def complete(self, request: ModelRequest, observer: Observer) -> ModelReply:
        """One whole reply. Raises ModelError rather than return part of one, and ContextFullError if it won't fit."""

    async def close(self) -> None:
        """Release connections. The model can still be used afterwards."""
