"""The codec for OpenAI's Responses API. Nothing is stored at OpenAI, so encrypted reasoning travels with us."""

from collections.abc import Mapping
from itertools import pairwise
from typing import ClassVar

from zeus_nb.core.json_values import JsonObject, compact_json, without_nulls
from zeus_nb.models.base import AssistantMessage, Call, Message, ModelRequest, Observer, ToolMessage, Usage, UserMessage
from zeus_nb.models.codec import Codec, RequestStyle, identifier, take_token_cap
from zeus_nb.models.endpoint import PATHS, Endpoint
from zeus_nb.models.refusal import refusal_in
from zeus_nb.models.reply import field_of

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_UNSHOWN_DELTAS = ("response.reasoning_text.delta", "response.function_call_arguments.delta")
# The fields of each kind of output item that are sent back.
_ECHOED = {
    "reasoning": ("type", "id", "summary", "encrypted_content"),
    "message": ("type", "id", "role", "status", "content", "phase"),
    "function_call": ("type", "id", "call_id"),
}


class ResponsesCodec(Codec):
    """Its state is the reply's output items, since a reasoning item must be followed by the item that followed it."""

    aliases: ClassVar[Mapping[str, str]] = {"effort": "reasoning_effort", "reasoning": "reasoning_effort"}

    def __init__(self, endpoint: Endpoint, request: ModelRequest, style: RequestStyle, observer: Observer) -> None:
        super().__init__(endpoint, request, style, observer)
        self._items: list[JsonObject] = []

    @property
    def path(self) -> str:
        return self.endpoint.base_path + PATHS["responses"]

    def defaults(self, context_size: int | None) -> JsonObject:
        return {
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": self.request.conversation_id or None if self.endpoint.provider == "openai" else None,
        }

    def body(self, settings: JsonObject) -> JsonObject:
        request = self.request
        items = [item for message in request.messages for item in _input_items(message)]
        if any("phase" in item for item in items):  # A model that labels its messages expects it of them all.
            for item, following in pairwise(items):
                if item.get("role") == "assistant":
                    item.setdefault("phase", "commentary" if "call_id" in following else "final_answer")
        if effort := settings.pop("reasoning_effort", None):
            settings["reasoning"] = field_of(settings, "reasoning", dict) | {"effort": effort}
        body = {
            "model": self.endpoint.model,
            "instructions": request.system or None,
            "input": items,
            # Strict mode, the default here, would make every optional argument required.
            "tools": [{"type": "function", **tool["function"], "strict": False} for tool in request.tools] or None,
            "max_output_tokens": take_token_cap(settings),
        }
        return without_nulls(body | settings)

    def read(self, event: JsonObject) -> None:
        kind = field_of(event, "type", str)
        if kind == "response.output_text.delta":
            self.builder.add_text(field_of(event, "delta", str))
        elif kind in _UNSHOWN_DELTAS:
            self.builder.add_unshown(field_of(event, "delta", str))
        elif kind == "response.output_item.done":
            self._items.append(field_of(event, "item", dict))
        elif kind in _LAST_EVENTS:
            self._read_response({"status": kind.removeprefix("response.")} | field_of(event, "response", dict))
        elif "output" in event:
            self._read_response(event)
        self.builder.begun |= kind.startswith("response.")

    def _read_response(self, response: JsonObject) -> None:
        if response.get("error"):
            raise refusal_in(200, response)
        builder = self.builder
        builder.begun = builder.ended = True
        why_incomplete = field_of(field_of(response, "incomplete_details", dict), "reason", str)
        builder.finish_reason = why_incomplete or field_of(response, "status", str)
        builder.usage = _usage(field_of(response, "usage", dict))
        self._items = self._items or field_of(response, "output", list)
        messages = [item for item in self._items if field_of(item, "type", str) == "message"]
        parts = [part for item in messages for part in field_of(item, "content", list)]
        builder.refused = any(field_of(part, "type", str) == "refusal" for part in parts)
        if not builder.text.pieces:
            builder.add_text(_text_of(messages))
        elif messages:
            builder.text.pieces = [_text_of(messages)]
        for item in self._items:
            if item.get("type") == "function_call":
                builder.add_call(field_of(item, "call_id", str), field_of(item, "name", str), item.get("arguments"))

    def state(self, calls: tuple[Call, ...]) -> JsonObject:
        known = [item for item in self._items if item.get("type") in _ECHOED]
        reasoning = [item for item in known if item["type"] == "reasoning"]
        # Reasoning that is not encrypted could only be sent back by an id, and nothing was stored under it.
        is_usable = all(item.get("encrypted_content") for item in reasoning)
        if not (is_usable and (reasoning or any(item.get("phase") for item in known))):
            return {}
        return {"items": [without_nulls({name: item.get(name) for name in _ECHOED[item["type"]]}) for item in known]}


def _input_items(message: Message) -> list[JsonObject]:
    match message:
        case UserMessage(text, images):
            pictures = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in images]
            content = [{"type": "input_text", "text": text}, *pictures] if images else text
            return [{"role": "user", "content": content}]
        case ToolMessage(call_id, text):
            return [{"type": "function_call_output", "call_id": call_id, "output": text}]
    return _assistant_items(message)


def _assistant_items(message: AssistantMessage) -> list[JsonObject]:
    """The items as they came, with today's arguments. If the text or the calls were changed, plain ones instead."""
    calls = {call.id: _call_item(call) for call in message.calls}
    kept: list[JsonObject] = (message.state or {}).get("items", [])
    same_calls = [item.get("call_id") for item in kept if item["type"] == "function_call"] == list(calls)
    same_text = _text_of([item for item in kept if item["type"] == "message"]) == message.text
    if kept and kept[-1]["type"] != "reasoning" and same_calls and same_text:
        return [item | calls.get(item.get("call_id", ""), {}) for item in kept]
    said = [{"type": "message", "role": "assistant", "content": message.text}] if message.text else []
    return [*said, *calls.values()]


def _call_item(call: Call) -> JsonObject:
    arguments = compact_json(call.arguments)
    return {"type": "function_call", "call_id": call.id, "name": identifier(call.name), "arguments": arguments}


def _text_of(messages: list[JsonObject]) -> str:
    """The final answer if one is marked, without the commentary that led up to it."""
    chosen = [item for item in messages if item.get("phase") == "final_answer"] or messages
    texts = ("".join(field_of(part, "text", str) for part in field_of(item, "content", list)) for item in chosen)
    return "\n\n".join(texts).strip()


def _usage(usage: JsonObject) -> Usage:
    return Usage(
        requests=1,
        input_tokens=field_of(usage, "input_tokens", int),
        output_tokens=field_of(usage, "output_tokens", int),
        cached_tokens=field_of(field_of(usage, "input_tokens_details", dict), "cached_tokens", int),
        reasoning_tokens=field_of(field_of(usage, "output_tokens_details", dict), "reasoning_tokens", int),
    )
