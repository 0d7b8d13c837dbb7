"""A reply as it arrives, whole or in pieces, and the ModelReply that it amounts to."""

import re
import uuid
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from zeus_nb.core.json_values import JsonObject, compact_json, parse_json
from zeus_nb.errors import LimitError, ModelError
from zeus_nb.models.base import Call, ModelReply, ModelRequest, Observer, Usage
from zeus_nb.models.refusal import RefusedError, refusal_in
from zeus_nb.models.speech import Speech
from zeus_nb.models.text_calls import read_call, written_calls

T = TypeVar("T")

MAX_REPLY_CHARACTERS = 1_000_000

_COMPLETE = re.compile(r"|stop\w*|tool_calls?|tool_use|function_call|end_turn|eos\w*|complete")
_CUT_OFF = re.compile(r"\w*length|max_\w*tokens|model_context_window_exceeded")
_WITHHELD = re.compile(r"content_filter.*|safety|refusal|recitation|prohibited_content")


@dataclass
class _CallDraft:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class Draft:
    def __init__(self, observer: Observer) -> None:
        self.ended = False
        """The endpoint marked the end of its reply."""
        self.signatures: dict[str, object] = {}
        self._speech = Speech(observer)
        self._calls: list[_CallDraft] = []
        self._by_index: dict[int, _CallDraft] = {}
        self._begun = False
        self._refused = False
        self._finish_reason = ""
        self._usage = Usage(requests=1)
        self._characters = 0

    def add(self, data: str) -> None:
        """Take in one event of a stream, or the whole of a plain reply."""
        try:
            event = parse_json(data, "The model's reply")
        except (ValueError, LimitError):
            page = data.lstrip().startswith("<")
            raise refusal_in(200, data if page else "what it sent is not readable JSON") from None
        if not isinstance(event, dict) or event.get("error") or event.get("object") == "error":
            raise refusal_in(200, event)
        if usage := _field(event, "usage", dict):
            self._usage = _usage(usage)
        for choice in _field(event, "choices", list)[:1]:
            self._begun = True
            self._add_message(_field(choice, "message", dict) or _field(choice, "delta", dict))
            self._finish_reason = _field(choice, "finish_reason", str).lower() or self._finish_reason

    def reply(self, request: ModelRequest) -> ModelReply:
        """Raises RefusedError unless the reply is whole."""
        reason, text = self._reason(), self._speech.text()
        calls = [read_call(one.name, "".join(one.arguments), one.id) for one in self._calls]
        if reason != "stop":
            return ModelReply(text=text, calls=(), finish_reason=reason, usage=self._usage)
        if not calls:
            text, calls = written_calls(text, request)
        self._speech.finish(text)
        reason = "tool_calls" if calls else "stop"
        return ModelReply(text=text, calls=_with_unique_ids(calls, request), finish_reason=reason, usage=self._usage)

    def _reason(self) -> str:
        if not self._begun:
            raise RefusedError(200, "what it sent holds no completion")
        if not (self.ended or self._finish_reason):
            raise RefusedError(200, "its stream ended early")
        if self._refused or _WITHHELD.fullmatch(self._finish_reason):
            return "content_filter"
        if _CUT_OFF.fullmatch(self._finish_reason):
            return "length"
        if not _COMPLETE.fullmatch(self._finish_reason):
            raise RefusedError(200, f"it stopped with the reason {self._finish_reason!r}")
        return "stop"

    def _add_message(self, message: JsonObject) -> None:
        self._refused |= bool(message.get("refusal"))
        if isinstance(message.get("content"), list):
            said = "".join(
                _field(part, "text", str) for part in message["content"] if _field(part, "type", str) == "text"
            )
        else:
            said = _field(message, "content", str)
        self._speech.add(self._counted(said))
        for part in _field(message, "tool_calls", list):
            self._add_call(part)

    def _add_call(self, part: JsonObject) -> None:
        function, index, id_ = _field(part, "function", dict), _field(part, "index", int), _field(part, "id", str)
        name, call = _field(function, "name", str), self._by_index.get(index)
        # Some endpoints give every call the index 0, or none. A new call shows by its name and another id.
        if call is None or (name and call.name and (id_ != call.id if id_ else part.get("index") is None)):
            call = self._by_index[index] = _CallDraft()
            self._calls.append(call)
        call.id, call.name = call.id or id_, call.name or self._counted(name)
        if (arguments := function.get("arguments")) is not None:
            call.arguments.append(self._counted(arguments if isinstance(arguments, str) else compact_json(arguments)))
        if part.get("extra_content"):
            self.signatures[call.id] = part["extra_content"]

    def _counted(self, text: str) -> str:
        self._characters += len(text)
        if self._characters > MAX_REPLY_CHARACTERS:
            raise ModelError(
                f"The model's reply is over {MAX_REPLY_CHARACTERS:,} characters, so it is probably stuck in a loop. "
                "Ask again, or pass max_tokens= to Model."
            )
        return text


def _field(parent: Any, name: str, kind: type[T]) -> T:
    """A field of the expected type, or that type's empty value if it is missing or null."""
    if isinstance(parent, dict):
        value = parent.get(name)
        if value is None or isinstance(value, kind):
            return kind() if value is None else value
    raise RefusedError(200, f"its {name!r} is not in OpenAI's form")


def _usage(usage: JsonObject) -> Usage:
    cached = _field(_field(usage, "prompt_tokens_details", dict), "cached_tokens", int)
    return Usage(
        requests=1,
        input_tokens=_field(usage, "prompt_tokens", int),
        output_tokens=_field(usage, "completion_tokens", int),
        cached_tokens=cached or _field(usage, "cached_tokens", int),
    )


def _with_unique_ids(calls: list[Call], request: ModelRequest) -> tuple[Call, ...]:
    """Replies are paired with calls by id, and some endpoints give none or the same one each time."""
    taken = {"", *(call.id for message in request.messages for call in getattr(message, "calls", ()))}
    unique = []
    for call in calls:
        # Nine letters and digits is the one form that every provider accepts.
        unique.append(replace(call, id=uuid.uuid4().hex[:9]) if call.id in taken else call)
        taken.add(call.id)
    return tuple(unique)
