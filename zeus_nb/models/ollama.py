"""The codec for Ollama's own API, the only one through which its context can be set and kept from being cut."""

import os
import re
from collections.abc import Mapping
from typing import ClassVar

from zeus_nb.core.json_values import JsonObject, mapping, without_nulls
from zeus_nb.errors import ConfigError
from zeus_nb.models.base import AssistantMessage, Call, Message, ModelRequest, Observer, ToolMessage, Usage, UserMessage
from zeus_nb.models.codec import Codec, RequestStyle, take_token_cap
from zeus_nb.models.endpoint import PATHS, Endpoint
from zeus_nb.models.reply import field_of

DEFAULT_CONTEXT = 16_384
"""Ollama sets memory aside for all of it, so a model's full context is too much for most laptops."""

# Every other setting belongs in `options`.
_TOP_LEVEL = ("stream", "think", "format", "keep_alive", "truncate", "shift", "logprobs", "top_logprobs")


class OllamaCodec(Codec):
    """Its state is the reply's thinking, which chat templates expect to see again within a turn."""

    aliases: ClassVar[Mapping[str, str]] = {"think": "reasoning_effort", "thinking": "reasoning_effort"}

    def __init__(self, endpoint: Endpoint, request: ModelRequest, style: RequestStyle, observer: Observer) -> None:
        super().__init__(endpoint, request, style, observer)
        self._thinking: list[str] = []

    @property
    def path(self) -> str:
        return ollama_root(self.endpoint) + PATHS["ollama"]

    def defaults(self, context_size: int | None) -> JsonObject:
        # Left to itself, Ollama drops the messages and tokens that do not fit, and says nothing.
        return {"stream": True, "truncate": False, "shift": False, "num_ctx": context_size, "temperature": 0}

    def body(self, settings: JsonObject) -> JsonObject:
        request = self.request
        settings.pop("parallel_tool_calls", None)
        if effort := settings.pop("reasoning_effort", None):
            settings["think"] = effort != "none" and effort
        top_level = {name: settings.pop(name) for name in _TOP_LEVEL if name in settings}
        given, cap = mapping(settings.pop("options", None)), take_token_cap(settings)
        options = without_nulls({"num_predict": cap} | settings | given)
        if isinstance(options.get("stop"), str):
            options["stop"] = [options["stop"]]
        messages = [{"role": "system", "content": request.system}] if request.system else []
        names: dict[str, str] = {}
        messages += [_message(message, names) for message in request.messages]
        body = {"model": self.endpoint.model, "messages": messages, "tools": request.tools or None, "options": options}
        return without_nulls(body | top_level)

    def read(self, event: JsonObject) -> None:
        builder, message = self.builder, field_of(event, "message", dict)
        builder.begun |= bool(message)
        self._thinking.append(field_of(message, "thinking", str))
        builder.add_unshown(self._thinking[-1])
        builder.add_text(field_of(message, "content", str))
        for call in field_of(message, "tool_calls", list):
            function = field_of(call, "function", dict)
            builder.add_call(field_of(call, "id", str), field_of(function, "name", str), function.get("arguments"))
        if event.get("done"):
            builder.ended = True
            builder.finish_reason = field_of(event, "done_reason", str)
            builder.usage = Usage(1, field_of(event, "prompt_eval_count", int), field_of(event, "eval_count", int))

    def state(self, calls: tuple[Call, ...]) -> JsonObject:
        return {"thinking": "".join(self._thinking) or None}


def ollama_root(endpoint: Endpoint) -> str:
    """The path that Ollama's own routes start from."""
    return endpoint.base_path.removesuffix("/v1").removesuffix("/api")


def ollama_context(settings: JsonObject, shown: object) -> int:
    """The context to ask for, given the user's settings and the reply to /api/show, if there was one."""
    given = mapping(settings.get("options")).get("num_ctx") or settings.get("num_ctx")
    if isinstance(given, int):
        return given
    in_modelfile = re.search(r"^num_ctx\s+(\d+)", str(mapping(shown).get("parameters")), re.MULTILINE)
    chosen = in_modelfile[1] if in_modelfile else os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
    info = mapping(mapping(shown).get("model_info"))
    trained = info.get(f"{info.get('general.architecture')}.context_length")
    wanted = (chosen.isdecimal() and int(chosen)) or DEFAULT_CONTEXT
    return min(wanted, trained) if isinstance(trained, int) and trained > 0 else wanted


def _message(message: Message, names: dict[str, str]) -> JsonObject:
    """`names` gathers each call's tool by the call's id, since Ollama pairs a result with its call by name."""
    match message:
        case UserMessage(text, images):
            return without_nulls({"role": "user", "content": text, "images": [*map(_image, images)] or None})
        case ToolMessage(call_id, text):
            return {"role": "tool", "content": text, "tool_name": names.get(call_id, ""), "tool_call_id": call_id}
        case AssistantMessage(text, calls, state):
            names |= {call.id: call.name for call in calls}
            made = [{"id": call.id, "function": {"name": call.name, "arguments": call.arguments}} for call in calls]
            thinking = (state or {}).get("thinking")
            return without_nulls(
                {"role": "assistant", "content": text, "thinking": thinking, "tool_calls": made or None}
            )


def _image(url: str) -> str:
    if not url.startswith("data:"):
        raise ConfigError("Ollama does not fetch an image from a URL. Save the image, and pass its path.")
    return url.partition(",")[2]
