"""Real servers, with any model that can call a tool.

ZEUS_NB_TEST_MODEL_URL is a llama.cpp server's URL, ending in /v1. ZEUS_NB_TEST_OLLAMA_MODEL is a model at OLLAMA_HOST.
"""

import asyncio
import os

import pytest

import zeus_nb as zn
from tests.models.asking import TOOLS, Watcher, complete
from zeus_nb.models.base import AssistantMessage, ToolMessage, UserMessage

pytestmark = pytest.mark.timeout(900)

SYSTEM = "/no_think You answer from the table t(n). Run a query with the sql tool, then answer in one sentence."
ASKED = UserMessage("Call the sql tool with SELECT sum(n) FROM t, and tell me its result.")


def setting(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


@pytest.fixture(params=["chat", "responses", "messages", "ollama"])
def model(request):
    if request.param == "ollama":
        return zn.Model(f"ollama:{setting('ZEUS_NB_TEST_OLLAMA_MODEL')}", api="ollama", max_tokens=120, num_ctx=2048)
    url = setting("ZEUS_NB_TEST_MODEL_URL")
    return zn.Model("local", base_url=url, api=request.param, max_tokens=120, temperature=0)


def test_a_call_is_made_and_its_result_is_read(model):
    first = complete(model, system=SYSTEM, messages=[ASKED], tools=TOOLS[:1])
    (call,) = first.calls
    assert (call.name, "sum" in call.arguments["query"].lower()) == ("sql", True)
    watcher, result = Watcher(), ToolMessage(call.id, '{"sum":731}')
    messages = [ASKED, AssistantMessage(first.text, first.calls, first.state), result, UserMessage("Answer now.")]
    second = complete(model, watcher, system=SYSTEM, messages=messages, tools=TOOLS[:1])
    assert (second.finish_reason, "731" in second.text, watcher.notices) == ("stop", True, [])
    assert second.usage.input_tokens > first.usage.input_tokens > first.usage.output_tokens > 0


def test_a_request_longer_than_the_context_is_refused_and_not_cut(model):
    async def size():
        try:
            return await model.context_size()
        finally:
            await model.close()

    tokens = asyncio.run(size())
    with pytest.raises(zn.ContextFullError):
        complete(model, messages=[UserMessage("so " * 2 * tokens), AssistantMessage("Yes."), ASKED], tools=[])
