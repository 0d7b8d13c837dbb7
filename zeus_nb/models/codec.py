"""What the codecs of all four APIs share: their interface, provider state, and tool schemas that every API takes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from zeus_nb.core.json_values import JsonObject, without_nulls
from zeus_nb.models.base import AssistantMessage, Call, Message, ModelReply, ModelRequest, Observer
from zeus_nb.models.endpoint import ApiName, Endpoint
from zeus_nb.models.reply import ReplyBuilder
from zeus_nb.models.text_calls import with_tools_as_text

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", dict: "object", type(None): "null"}
_KEYWORDS = {
    "object": ("properties", "additionalProperties", "required"),
    "array": ("items", "minItems", "maxItems"),
    "number": ("minimum", "maximum"),
    "string": ("pattern", "format", "minLength", "maxLength"),
}
_CHOICES = ("anyOf", "oneOf", "allOf")

_OBJECT: JsonObject = {"type": "object"}
_ITEM: JsonObject = {"anyOf": [{"type": "string"}, _OBJECT]}
_ANY: JsonObject = {
    "anyOf": [
        *({"type": name} for name in ("string", "number", "boolean", "object")),
        {"type": "array", "items": _ITEM},
    ]
}
_IDS: JsonObject = {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "string"}]}


@dataclass(frozen=True, kw_only=True)
class RequestStyle:
    """How a request is put to an endpoint. It starts from the user's choices, and refusals adapt it."""

    api: ApiName
    tools_as_text: bool = False
    sends_state: bool = True
    insists_on: str = ""
    """State that the endpoint wants on every message, so that one which lacks it gets a placeholder."""


class Codec(ABC):
    """Writes one request in an API's form, and reads its reply into `builder`."""

    aliases: ClassVar[Mapping[str, str]] = {}
    """Words by which this API's refusals name one of our settings."""

    def __init__(self, endpoint: Endpoint, request: ModelRequest, style: RequestStyle, observer: Observer) -> None:
        self.endpoint = endpoint
        self.style = style
        self.builder = ReplyBuilder(request, observer)
        self._author = f"{style.api} {endpoint.model}"
        messages = [self._without_foreign_state(message) for message in request.messages]
        request = replace(request, messages=messages, tools=[portable(tool) for tool in request.tools])
        self.request = with_tools_as_text(request) if style.tools_as_text and request.tools else request

    @property
    def states(self) -> list[JsonObject]:
        """The state that this request may send back."""
        return [one.state for one in self.request.messages if isinstance(one, AssistantMessage) and one.state]

    @property
    @abstractmethod
    def path(self) -> str:
        """Where the request goes, from the endpoint's origin."""

    @abstractmethod
    def defaults(self, context_size: int | None) -> JsonObject:
        """The settings that are sent unless the user gives others, or the endpoint refuses them."""

    @abstractmethod
    def body(self, settings: JsonObject) -> JsonObject:
        """The request's body. `settings` is this codec's own copy, with the names of Chat Completions."""

    @abstractmethod
    def read(self, event: JsonObject) -> None:
        """Take in one event of a stream, or the whole of a plain reply."""

    @abstractmethod
    def state(self, calls: tuple[Call, ...]) -> JsonObject:
        """What must be sent back with this reply. It holds no call's arguments, since the agent may rewrite them."""

    def reply(self) -> ModelReply:
        """Raises RefusedError unless the reply is whole."""
        reply = self.builder.build()
        state = without_nulls(self.state(reply.calls)) if reply.finish_reason in ("stop", "tool_calls") else None
        return replace(reply, state=state | {"author": self._author}) if state else reply

    def _without_foreign_state(self, message: Message) -> Message:
        if not (isinstance(message, AssistantMessage) and message.state):
            return message
        ours = self.style.sends_state and message.state.get("author") == self._author
        return message if ours else replace(message, state=None)


def take_token_cap(settings: JsonObject) -> object:
    """Remove and return the cap on a reply's tokens, under either name that Chat Completions has for it."""
    return settings.pop("max_completion_tokens", settings.pop("max_tokens", None))


def identifier(text: str) -> str:
    """A call's id or name in the characters that strict APIs allow. Another model may have chosen it."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", text)[:64]


def portable(tool: JsonObject) -> JsonObject:
    """A copy of the tool in which every node has a type and every array its items. Zeus's stock verbs lack some."""
    function = tool["function"]
    return tool | {"function": function | {"parameters": _typed(function.get("parameters") or {}, _OBJECT)}}


def _typed(node: object, default: JsonObject) -> object:
    if not isinstance(node, dict):
        return node
    mended = dict(node)
    if not node.keys() & {"type", "$ref", *_CHOICES}:
        mended |= _inferred(node) or default
    for group in ("properties", "$defs", "definitions"):
        if isinstance(node.get(group), dict):
            mended[group] = {name: _typed(child, _guess(name)) for name, child in node[group].items()}
    for choice in _CHOICES:
        if isinstance(node.get(choice), list):
            mended[choice] = [_typed(child, {}) for child in node[choice]]
    if "additionalProperties" in node:
        mended["additionalProperties"] = _typed(node["additionalProperties"], _ANY)
    if "array" in str(mended.get("type")):
        mended["items"] = _typed(node.get("items", {}), _ITEM)
    return mended


def _inferred(node: JsonObject) -> JsonObject | None:
    values = [node["const"]] if "const" in node else node.get("enum")
    names = [name for name, keywords in _KEYWORDS.items() if node.keys() & keywords]
    if isinstance(values, list):
        names = sorted({_TYPES.get(type(value), "array") for value in values})
    if len(names) > 1:
        return {"anyOf": [_typed({"type": name}, {}) for name in names]}
    return {"type": names[0]} if names else None


def _guess(name: str) -> JsonObject:
    return _IDS if name.endswith("ids") else _ANY
