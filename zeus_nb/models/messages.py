"""The codec for Anthropic's Messages API, with prompt caching and signed thinking."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from typing import ClassVar

from zeus_nb.core.json_values import JsonObject, compact_json, without_nulls
from zeus_nb.models.base import AssistantMessage, Call, Message, ModelRequest, Observer, ToolMessage, Usage, UserMessage
from zeus_nb.models.codec import Codec, RequestStyle, identifier, take_token_cap
from zeus_nb.models.endpoint import PATHS, Endpoint
from zeus_nb.models.reply import PartialCall, field_of

DEFAULT_MAX_TOKENS = 32_000
"""This API needs a cap, and thinking counts towards it."""

_CACHED = {"cache_control": {"type": "ephemeral"}}
_THINKING = ("thinking", "redacted_thinking")
_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)


class MessagesCodec(Codec):
    """Its state is the reply's blocks, with a digest of all that was sent before them.

    A thinking block's signature binds it to the system text, tools and messages that preceded it. If any has changed
    since, the API would refuse the block, so it is left out.
    """

    aliases: ClassVar[Mapping[str, str]] = {
        "effort": "reasoning_effort",
        "output_config": "reasoning_effort",
        "thinking": "reasoning_effort",
        "stop_sequences": "stop",
    }

    def __init__(self, endpoint: Endpoint, request: ModelRequest, style: RequestStyle, observer: Observer) -> None:
        super().__init__(endpoint, request, style, observer)
        self._sent = ""
        self._blocks: dict[int, JsonObject] = {}
        self._calls: dict[int, PartialCall] = {}
        self._usage: JsonObject = {}

    @property
    def path(self) -> str:
        """Anthropic's SDK takes a base URL without /v1, so gateways publish theirs that way."""
        return self.endpoint.base_path.removesuffix("/v1") + "/v1" + PATHS["messages"]

    def defaults(self, context_size: int | None) -> JsonObject:
        fitting = context_size // 4 if context_size else DEFAULT_MAX_TOKENS
        return {"max_tokens": min(fitting, DEFAULT_MAX_TOKENS), "stream": True}

    def body(self, settings: JsonObject) -> JsonObject:
        system, tools = _text_blocks(self.request.system), [_tool(tool["function"]) for tool in self.request.tools]
        conversation = _Conversation([system, tools])
        for message in self.request.messages:
            conversation.add(message)
        self._sent = conversation.digest()
        # The cache is written up to each mark: the first serves other questions, and the second the next round.
        for blocks in (system, *(message["content"] for message in conversation.messages[-1:])):
            if blocks:
                blocks[-1] = blocks[-1] | _CACHED
        body = {
            "model": self.endpoint.model,
            "max_tokens": take_token_cap(settings) or DEFAULT_MAX_TOKENS,
            "system": system or None,
            "tools": tools or None,
            "messages": conversation.messages,
        }
        return without_nulls(body | _translated(settings, has_tools=bool(tools)))

    def read(self, event: JsonObject) -> None:
        match field_of(event, "type", str):
            case "message":
                self._read_message(event)
            case "message_start":
                self._read_message(field_of(event, "message", dict))
            case "content_block_start":
                self._start_block(field_of(event, "index", int), field_of(event, "content_block", dict))
            case "content_block_delta":
                self._extend_block(field_of(event, "index", int), field_of(event, "delta", dict))
            case "message_delta":
                self._read_message(field_of(event, "delta", dict) | {"usage": event.get("usage")})
            case "message_stop":
                self.builder.ended = True

    def _read_message(self, message: JsonObject) -> None:
        self.builder.begun = True
        self.builder.finish_reason = field_of(message, "stop_reason", str) or self.builder.finish_reason
        self._usage |= without_nulls(field_of(message, "usage", dict))
        self.builder.usage = _usage(self._usage)
        for index, block in enumerate(field_of(message, "content", list)):
            self._start_block(index, block)

    def _start_block(self, index: int, block: JsonObject) -> None:
        kind = field_of(block, "type", str)
        if kind == "tool_use":
            call_id, name = field_of(block, "id", str), field_of(block, "name", str)
            self._calls[index] = self.builder.add_call(call_id, name, block.get("input") or None)
            self._blocks[index] = {"type": kind}
        elif kind == "text":
            # Text on either side of another block is two paragraphs.
            apart = self.builder.text.pieces and self._blocks.get(index - 1, {}).get("type") != "text"
            self._blocks[index] = {"type": kind, "text": field_of(block, "text", str)}
            self.builder.add_text(("\n\n" if apart else "") + self._blocks[index]["text"])
        elif kind in _THINKING:
            self._blocks[index] = block

    def _extend_block(self, index: int, delta: JsonObject) -> None:
        if index in self._calls:
            self.builder.add_arguments(self._calls[index], field_of(delta, "partial_json", str))
        elif block := self._blocks.get(index):
            for name in delta.keys() & {"text", "thinking", "signature"}:
                block[name] = field_of(block, name, str) + field_of(delta, name, str)
            self.builder.add_unshown(field_of(delta, "thinking", str))
            self.builder.add_text(field_of(delta, "text", str))

    def state(self, calls: tuple[Call, ...]) -> JsonObject:
        blocks = [block for block in self._blocks.values() if block["type"] != "text" or block["text"].strip()]
        if not any(block["type"] in _THINKING for block in blocks):
            return {}
        said = _digest_of_reply(self.builder.text.whole(), [call.read() for call in self.builder.calls])
        return {"blocks": blocks, "before": self._sent, "said": said}


class _Conversation:
    """Messages in the API's form: roles alternate, no block is empty, and each call has an id of its own."""

    def __init__(self, opening: object) -> None:
        self.messages: list[JsonObject] = []
        self._hash = hashlib.sha256(_encoded(opening))
        self._ids: dict[str, str] = {}
        self._taken: set[str] = set()

    def digest(self) -> str:
        return self._hash.hexdigest()

    def add(self, message: Message) -> None:
        match message:
            case UserMessage(text, images):
                self._append("user", [*map(_image, images), *_text_blocks(text)])
            case ToolMessage(call_id, text):
                used_id = self._ids.get(call_id, call_id)
                self._append("user", [{"type": "tool_result", "tool_use_id": used_id, "content": text}])
            case AssistantMessage():
                self._append("assistant", self._assistant_blocks(message))

    def _append(self, role: str, blocks: list[JsonObject]) -> None:
        for block in blocks:
            if not self.messages or self.messages[-1]["role"] != role:
                self.messages.append({"role": role, "content": []})
            self.messages[-1]["content"].append(block)
            self._hash.update(_encoded([role, block]))

    def _assistant_blocks(self, message: AssistantMessage) -> list[JsonObject]:
        state, calls = message.state or {}, [self._tool_use(call) for call in message.calls]
        plain = [*_text_blocks(message.text), *calls]
        if not plain or state.get("before") != self.digest():
            return plain
        if state["said"] == _digest_of_reply(message.text, message.calls):
            return [calls.pop(0) if block["type"] == "tool_use" else block for block in state["blocks"]]
        # The reply was rewritten, so only the thinking that came before all of it still fits.
        return [*takewhile(lambda block: block["type"] in _THINKING, state["blocks"]), *plain]

    def _tool_use(self, call: Call) -> JsonObject:
        choices = (identifier(call.id) + (f"_{number}" if number else "") for number in count())
        self._ids[call.id] = next(choice for choice in choices if choice and choice not in self._taken)
        self._taken.add(self._ids[call.id])
        return {"type": "tool_use", "id": self._ids[call.id], "name": identifier(call.name), "input": call.arguments}


def _translated(settings: JsonObject, has_tools: bool) -> JsonObject:
    """The settings, with those that have a name from Chat Completions under this API's names."""
    effort, stop = settings.pop("reasoning_effort", None), settings.pop("stop", None)
    if effort == "none":
        settings["thinking"] = {"type": "disabled"}
    elif effort:
        level = "low" if effort == "minimal" else effort
        settings["output_config"] = field_of(settings, "output_config", dict) | {"effort": level}
    if settings.pop("parallel_tool_calls", True) is False and has_tools:
        settings.setdefault("tool_choice", {"type": "auto", "disable_parallel_tool_use": True})
    return {"stop_sequences": [stop] if isinstance(stop, str) else stop} | settings


def _tool(function: JsonObject) -> JsonObject:
    described = {"name": function["name"], "description": function.get("description")}
    return without_nulls(described) | {"input_schema": function["parameters"]}


def _text_blocks(text: str) -> list[JsonObject]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _image(url: str) -> JsonObject:
    if inline := _DATA_URL.fullmatch(url):
        return {"type": "image", "source": {"type": "base64", "media_type": inline[1], "data": inline[2]}}
    return {"type": "image", "source": {"type": "url", "url": url}}


def _digest_of_reply(text: str, calls: Sequence[Call]) -> str:
    return hashlib.sha256(_encoded([text, [(call.id, call.name, call.arguments) for call in calls]])).hexdigest()


def _encoded(value: object) -> bytes:
    return compact_json(value).encode(errors="replace")


def _usage(usage: JsonObject) -> Usage:
    """This API's `input_tokens` leaves out what was read from the cache or written to it."""
    cached = field_of(usage, "cache_read_input_tokens", int)
    return Usage(
        requests=1,
        input_tokens=field_of(usage, "input_tokens", int)
        + field_of(usage, "cache_creation_input_tokens", int)
        + cached,
        output_tokens=field_of(usage, "output_tokens", int),
        cached_tokens=cached,
        reasoning_tokens=field_of(field_of(usage, "output_tokens_details", dict), "thinking_tokens", int),
    )
