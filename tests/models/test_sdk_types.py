"""Our requests, against the request types of the providers' own SDKs."""

import collections.abc
import types
import typing

import pytest
from typing_extensions import get_type_hints, is_typeddict

from tests.models.asking import QUESTION, after, complete
from tests.support.model_server import sql, together
from zeus_nb.models.base import AssistantMessage, UserMessage

PICTURE = "data:image/png;base64,aGk="


def misfit(value, kind):
    """Why a value is not of a type, or None. Unlike pydantic, it refuses unknown keys and reads Iterables at once."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return misfit(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        reasons = [misfit(value, option) for option in arguments]
        return max(reasons, key=len) if all(reasons) else None
    if is_typeddict(kind) and isinstance(value, dict):
        fields = get_type_hints(kind, include_extras=True)
        required = {name for name, field in fields.items() if typing.get_origin(field) is typing.Required}
        if wrong := (value.keys() - fields.keys()) | (required - value.keys()):
            return f"{kind.__name__}: {wrong}"
        return next((f"{name}: {why}" for name in value if (why := misfit(value[name], fields[name]))), None)
    if isinstance(value, list) and origin and (origin in (list, collections.abc.Iterable) or "Sequence" in str(origin)):
        return next(filter(None, (misfit(one, arguments[0]) for one in value)), None)
    if origin is typing.Literal:
        return None if value in arguments else f"not {kind}"
    return None if _is_plain(value, origin or kind) else "wrong type"


def _is_plain(value, kind):
    return kind in (object, str, int, bool, dict, type(None), float) and isinstance(
        value, (int, float) if kind is float else kind
    )


def bodies(llm, name, reasoning="Hm.", **settings):
    """The requests of a conversation with an image, two calls at once, a hint and a follow-up."""
    llm.script([together("Looking.", sql("select 1"), sql("select 2"), reasoning=reasoning), "Two.", "Three."])
    model = llm.model(name, max_tokens=500, **settings)
    fields = {"system": "Be brief.", "conversation_id": "c", "reasoning_effort": "low", "parallel_tool_calls": False}
    messages = [UserMessage("What is this?", (PICTURE,))]
    messages = [*after(complete(model, messages=messages, **fields), messages), UserMessage("Answer now.")]
    complete(model, messages=messages, **fields)
    complete(model, messages=[*messages, AssistantMessage("Two."), QUESTION], **fields)
    assert (len(llm.requests), llm.refused) == (3, [])
    return llm.requests


def test_chat_completions(llm):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params

    assert [misfit(body, Params) for body in bodies(llm, "openai:m", reasoning="", api="chat")] == [None] * 3


@pytest.mark.parametrize("reasoning", ["", "Hm."])
def test_responses(llm, reasoning):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Params

    assert [misfit(body, Params) for body in bodies(llm, "openai:m", reasoning)] == [None] * 3


def test_messages(llm):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params

    sent = bodies(llm, "anthropic:m", stop="END")
    assert [misfit(body, Params) for body in sent] == [None] * 3
    assert "temperature" in misfit(sent[0] | {"temperature": 0}, Params)
    assert misfit(sent[0] | {"messages": [{"role": "user", "content": [{"type": "text"}]}]}, Params)


def test_ollama(llm):
    from ollama import Message, Options
    from ollama._types import ChatRequest

    for body in bodies(llm, "ollama:m", seed=1):
        ChatRequest.model_validate(body | {"messages": []})
        # Its server has these two, but its Python client does not.
        assert body.keys() - ChatRequest.model_fields.keys() == {"truncate", "shift"}
        assert Options(**body["options"]).model_dump(exclude_none=True) == body["options"]
        for message in body["messages"]:
            images = [{"value": image} for image in message.get("images", [])]
            Message.model_validate(message | {"images": images})
            assert message.keys() - Message.model_fields.keys() <= {"tool_call_id"}
