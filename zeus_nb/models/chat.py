"""The codec for Chat Completions, which nearly every provider and local server speaks in its own way."""

from zeus_nb.core.json_values import JsonObject, without_nulls
from zeus_nb.models.base import AssistantMessage, Call, Message, ModelRequest, Observer, Usage, as_chat
from zeus_nb.models.codec import Codec, RequestStyle
from zeus_nb.models.endpoint import PATHS, Endpoint
from zeus_nb.models.reply import PartialCall, field_of

# Gemini refuses a call that is quoted without its signature, and takes this for one that it did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
# Endpoints refuse an option of something that is absent.
_NEEDS = {"stream_options": "stream", "tool_choice": "tools", "parallel_tool_calls": "tools"}


class ChatCodec(Codec):
    """Its state is DeepSeek's `reasoning_content`, OpenRouter's `reasoning_details` and Gemini's signatures."""

    def __init__(self, endpoint: Endpoint, request: ModelRequest, style: RequestStyle, observer: Observer) -> None:
        super().__init__(endpoint, request, style, observer)
        self._by_index: dict[int, PartialCall] = {}
        self._signatures: dict[int, object] = {}
        """By the call's position, since its id may be missing."""
        self._reasoning: list[str] = []
        self._details: list[JsonObject] = []

    @property
    def path(self) -> str:
        return self.endpoint.base_path + PATHS["chat"]

    def defaults(self, context_size: int | None) -> JsonObject:
        return {
            # Small models need it to write sound SQL, and current hosted ones refuse it.
            "temperature": 0 if self.endpoint.is_self_hosted else None,
            "stream": True,
            "stream_options": {"include_usage": True},
            "prompt_cache_key": self.request.conversation_id or None if self.endpoint.provider == "openai" else None,
        }

    def body(self, settings: JsonObject) -> JsonObject:
        request = self.request
        system = [{"role": "system", "content": request.system}] if request.system else []
        kept = {name for state in self.states for name in state}
        kept |= {self.style.insists_on, "signatures" if self.endpoint.provider == "gemini" else ""}
        messages = [*system, *(self._message(message, kept) for message in request.messages)]
        body = without_nulls({"model": self.endpoint.model, "messages": messages, "tools": request.tools or None})
        body |= settings
        return {name: value for name, value in body.items() if name not in _NEEDS or body.get(_NEEDS[name])}

    def _message(self, message: Message, kept: set[str]) -> JsonObject:
        """`kept` names the state in this conversation. An endpoint that gives some wants it on every message."""
        encoded = as_chat(message)
        if not isinstance(message, AssistantMessage):
            return encoded
        state = message.state or {}
        if "reasoning_content" in kept:
            encoded["reasoning_content"] = ""
        encoded |= {name: state[name] for name in ("reasoning_content", "reasoning_details") if name in state}
        calls, signatures = encoded.get("tool_calls", []), state.get("signatures", {})
        for call in calls:
            call |= without_nulls({"extra_content": signatures.get(call["id"])})
        if calls and "signatures" in kept:
            calls[0].setdefault("extra_content", _UNSIGNED)  # Of parallel calls, only the first is signed.
        return encoded

    def read(self, event: JsonObject) -> None:
        if usage := field_of(event, "usage", dict):
            self.builder.usage = _usage(usage)
        for choice in field_of(event, "choices", list)[:1]:
            self.builder.begun = True
            self._read_message(field_of(choice, "delta", dict) or field_of(choice, "message", dict))
            if reason := field_of(choice, "finish_reason", str):
                self.builder.finish_reason = reason.lower()

    def _read_message(self, message: JsonObject) -> None:
        self.builder.refused |= bool(message.get("refusal"))
        if reasoning := field_of(message, "reasoning_content", str):
            self._reasoning.append(reasoning)
        if isinstance(thought := reasoning or message.get("reasoning"), str):
            self.builder.add_unshown(thought)
        for detail in field_of(message, "reasoning_details", list):
            self._read_detail(detail)
        if isinstance(parts := message.get("content"), list):
            said = "".join(field_of(part, "text", str) for part in parts if field_of(part, "type", str) == "text")
        else:
            said = field_of(message, "content", str)
        self.builder.add_text(said)
        for part in field_of(message, "tool_calls", list):
            self._read_call(part)

    def _read_detail(self, detail: JsonObject) -> None:
        """A signature covers a block's whole text, so the pieces of a streamed block are joined again."""
        kind, last = field_of(detail, "type", str), self._details[-1] if self._details else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(kind)
        if name and (last.get("type"), last.get("index")) == (kind, detail.get("index")) and not last.get("signature"):
            joined = field_of(last, name, str) + field_of(detail, name, str)
            last |= {key: value for key, value in detail.items() if value} | {name: joined}
        else:
            self._details.append(detail)

    def _read_call(self, part: JsonObject) -> None:
        function, index = field_of(part, "function", dict), field_of(part, "index", int)
        call_id, name, call = field_of(part, "id", str), field_of(function, "name", str), self._by_index.get(index)
        # Some endpoints give every call the index 0, or none. A new call shows by its name and another id.
        if call is None or (name and call.name and (call_id != call.id if call_id else _starts_anew(part, call))):
            call = self._by_index[index] = self.builder.add_call(call_id, name)
        call.id, call.name = call.id or call_id, call.name or name
        self.builder.add_arguments(call, function.get("arguments"))
        if part.get("extra_content"):
            position = next(place for place, one in enumerate(self.builder.calls) if one is call)
            self._signatures[position] = part["extra_content"]

    def state(self, calls: tuple[Call, ...]) -> JsonObject:
        return {
            "reasoning_content": "".join(self._reasoning) or None,
            "reasoning_details": self._details or None,
            "signatures": {calls[position].id: signature for position, signature in self._signatures.items()} or None,
        }


def _starts_anew(part: JsonObject, last: PartialCall) -> bool:
    """Whether a named part with no id is another call: it has no index either, or the last call is complete."""
    return part.get("index") is None or bool(part["function"].get("arguments") and last.read().arguments)


def _usage(usage: JsonObject) -> Usage:
    read, written = field_of(usage, "prompt_tokens", int), field_of(usage, "completion_tokens", int)
    # Gemini and xAI count reasoning in the total only.
    unlisted = max(0, field_of(usage, "total_tokens", int) - read - written)
    cached = field_of(field_of(usage, "prompt_tokens_details", dict), "cached_tokens", int)
    reasoning = field_of(field_of(usage, "completion_tokens_details", dict), "reasoning_tokens", int)
    return Usage(1, read, written + unlisted, cached or field_of(usage, "cached_tokens", int), reasoning or unlisted)
