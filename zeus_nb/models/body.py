"""The body of a request, and how it changes when an endpoint refuses part of it. No model is known by name."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from zeus_nb.core.json_values import JsonObject, compact_json, without_nulls
from zeus_nb.models.base import ModelRequest, as_chat
from zeus_nb.models.endpoint import Endpoint
from zeus_nb.models.refusal import RefusedError
from zeus_nb.models.tool_schema import portable

_ESSENTIAL = {"model", "messages", "tools"}
_TOKEN_CAPS = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_UNKNOWN = re.compile(r"unsupported|not supported|unrecogni[sz]ed|unknown|not permitted|unexpected", re.IGNORECASE)
_NO_TOOLS = re.compile(
    r"support (tools|tool use|(tool|function) call)|(tools|(tool|function) call\w+) (is |are )?(not |un)supported"
    r"|requires --jinja|--enable-auto-tool-choice",
    re.IGNORECASE,
)
_HOW_TO_CALL = 'To call a tool, reply with only <tool_call>{"name": ..., "arguments": {...}}</tool_call>. The tools:'


@dataclass(frozen=True)
class Adaptation:
    """Where a body has `name` set to `value` (None if absent), it gets `instead`."""

    name: str
    value: object = None
    instead: JsonObject = field(default_factory=dict)

    @property
    def loses_setting(self) -> bool:
        return self.name not in _TOKEN_CAPS

    def __str__(self) -> str:
        if self.name == "tools":
            return "The model does not take tools, so they are described in its prompt."
        settings = ", ".join(f"{name}={value}" for name, value in self.instead.items())
        change = f"it is sent {settings}" if settings else "it is left out"
        return f"The model refused {self.name}, so {change}."


def request_body(
    request: ModelRequest, endpoint: Endpoint, extra: JsonObject, signatures: Mapping[str, object]
) -> JsonObject:
    body: JsonObject = {
        "model": endpoint.model,
        "messages": [
            *([{"role": "system", "content": request.system}] if request.system else []),
            *(_signed(as_chat(message), signatures) for message in request.messages),
        ],
        "tools": [portable(tool) for tool in request.tools] or None,
        "temperature": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
        "prompt_cache_key": request.conversation_id or None if endpoint.provider == "openai" else None,
    }
    asked = {"reasoning_effort": request.reasoning_effort, "parallel_tool_calls": request.parallel_tool_calls}
    return without_nulls(body | extra | without_nulls(asked))


def adapted(wanted: JsonObject, adaptations: Iterable[Adaptation]) -> JsonObject:
    body = dict(wanted)
    for adaptation in adaptations:
        if adaptation.name == "tools" and "tools" in body:
            body["messages"] = _tools_as_text(body["messages"], body.pop("tools"))
        elif body.get(adaptation.name) == adaptation.value:
            body.pop(adaptation.name, None)
            body |= adaptation.instead
    # Endpoints refuse an option of something that is absent.
    needs = {"stream_options": "stream", "tool_choice": "tools", "parallel_tool_calls": "tools"}
    return {name: value for name, value in body.items() if name not in needs or body.get(needs[name])}


def adaptation_for(refusal: RefusedError, body: JsonObject) -> Adaptation | None:
    """What to change, if the refusal names something that a request can do without."""
    message = refusal.message
    if refusal.status not in (400, 404, 422, 500) or refusal.context_is_full:
        return None
    if "tools" in body and re.search(r"reasoning_effort.{0,20}\bnone\b", message) and "tool" in message:
        return Adaptation("reasoning_effort", body.get("reasoning_effort"), {"reasoning_effort": "none"})
    name = _named(refusal, body.keys() - _ESSENTIAL) if refusal.status in (400, 422) else None
    if name in _TOKEN_CAPS:
        # A cap guards the user's money, so it is renamed but never dropped.
        return Adaptation(name, body[name], {_TOKEN_CAPS[name]: body[name]}) if _UNKNOWN.search(message) else None
    if name:
        return Adaptation(name, body[name])
    return Adaptation("tools") if "tools" in body and _NO_TOOLS.search(message) else None


def _named(refusal: RefusedError, names: set[str]) -> str | None:
    """The first of `names` that the refusal mentions, however it is spelled: `top_p`, `topP` or `top-p`."""
    by_letters = {name.replace("_", ""): name for name in names}
    words = re.findall(r"[\w-]+", f"{refusal.parameter} {refusal.message}".lower())
    return next(filter(None, (by_letters.get(re.sub("[_-]", "", word)) for word in words)), None)


def _signed(message: JsonObject, signatures: Mapping[str, object]) -> JsonObject:
    """Gemini signs each call that it makes, and refuses a conversation that quotes the call without its signature."""
    if not (signatures and message.get("tool_calls")):
        return message
    calls = [call | without_nulls({"extra_content": signatures.get(call["id"])}) for call in message["tool_calls"]]
    return message | {"tool_calls": calls}


def _tools_as_text(messages: list[JsonObject], tools: list[JsonObject]) -> list[JsonObject]:
    manual = "\n".join([_HOW_TO_CALL, *(compact_json(tool["function"]) for tool in tools)])
    plain = [{"role": "system", "content": manual}, *map(_as_text, messages)]
    # The chat templates of such models insist that roles alternate.
    merged = []
    for role, run in groupby(plain, key=lambda message: message["role"]):
        contents = [message["content"] for message in run]
        joinable = all(isinstance(content, str) for content in contents)
        merged += [{"role": role, "content": one} for one in (["\n\n".join(contents)] if joinable else contents)]
    return merged


def _as_text(message: JsonObject) -> JsonObject:
    if message["role"] == "tool":
        return {"role": "user", "content": f"<tool_response>{message['content']}</tool_response>"}
    calls = "".join(
        f'<tool_call>{{"name":{compact_json(function["name"])},"arguments":{function["arguments"]}}}</tool_call>'
        for function in (call["function"] for call in message.get("tool_calls", ()))
    )
    return {"role": message["role"], "content": (message["content"] or "") + calls} if calls else message
