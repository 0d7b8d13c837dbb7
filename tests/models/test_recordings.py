"""Real providers' replies, from Pydantic AI's test recordings (MIT). ZEUS_NB_TEST_PROVIDERS names their folder.

Each file is a list of exchanges, with `url`, `request`, `status`, `content_type` and `reply`.
"""

import json
import os
from pathlib import Path

import pytest

from tests.models.asking import QUICK, Watcher, after, complete, made
from tests.support.model_server import Raw
from zeus_nb.errors import ModelError
from zeus_nb.models.base import Usage, UserMessage

FOLDER = Path(os.environ.get("ZEUS_NB_TEST_PROVIDERS", "")).absolute()
pytestmark = pytest.mark.skipif("ZEUS_NB_TEST_PROVIDERS" not in os.environ, reason="ZEUS_NB_TEST_PROVIDERS is not set")


def exchanges(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def playing(llm, name, *numbers):
    """A model whose server gives these recorded replies, and then says "Done."."""
    recorded = [exchanges(name)[number] for number in numbers]
    bodies = (one["reply"] if isinstance(one["reply"], str) else json.dumps(one["reply"]) for one in recorded)
    llm.checks_rules = False  # It cannot check the real providers' signatures.
    llm.script(
        [*(Raw(one["status"], one["content_type"], body) for one, body in zip(recorded, bodies, strict=True)), "Done."]
    )
    return llm.model(api={"anthropic": "messages", "openai": "responses"}.get(name.split("-")[0], "chat"), retry=QUICK)


def echo_of(llm, name):
    """What we send after the first recorded reply."""
    model = playing(llm, name, 0)
    complete(model, messages=[*after(complete(model)), UserMessage("Go on.")])
    return llm.requests[1]


# The recording and exchange; how its text starts; its calls; its tokens in, out, cached and for reasoning.
REPLIES = [
    ("anthropic-model-thinking-part-redacted-stream", 0, "I notice that you've", [], (92, 189, 0, 0)),
    ("anthropic-model-thinking-part-stream", 0, "Here are the basic s", [], (43, 282, 0, 0)),
    (
        "anthropic-multiple-parallel-tool-calls",
        0,
        "I'll help you find o",
        ["retrieve_entity_info", "retrieve_entity_info", "retrieve_entity_info", "retrieve_entity_info"],
        (423, 202, 0, 0),
    ),
    ("anthropic-multiple-parallel-tool-calls", 1, "Based on the retriev", [], (771, 77, 0, 0)),
    ("anthropic-request-stream-fallback-for-high-max-tokens", 0, "2", [], (20, 5, 0, 0)),
    ("anthropic-tool-use-stream", 0, "Let me search for a ", ["get_exchange_rate"], (1591, 175, 0, 0)),
    ("anthropic-tool-use-stream", 1, "The current exchange", [], (1007, 59, 0, 0)),
    ("anthropic-tool-with-thinking", 0, "I'll help you find t", ["get_user_country"], (398, 155, 0, 0)),
    ("anthropic-tool-with-thinking", 1, "Based on the informa", [], (566, 126, 0, 0)),
    ("deepseek-deferred-capability-with-thinking", 0, "Let me load the dice", ["load_capability"], (563, 116, 512, 60)),
    (
        "deepseek-deferred-capability-with-thinking",
        1,
        "Let me get your name",
        ["get_player_name", "roll_dice"],
        (875, 79, 0, 26),
    ),
    ("deepseek-deferred-capability-with-thinking", 2, "🎉 **Congratulations,", [], (976, 61, 896, 25)),
    ("deepseek-model-thinking-stream", 0, "Hello there! 😊 How c", [], (6, 212, 0, 198)),
    ("openai-responses-model-simple-response-with-tool-call", 0, "", ["get_capital"], (40, 18, 0, 0)),
    ("openai-responses-model-simple-response-with-tool-call", 1, "The capital of Potat", [], (67, 11, 0, 0)),
    ("openai-responses-phase-streamed-on-part-start", 0, "I’ll check the capit", ["get_capital"], (63, 69, 0, 26)),
    ("openai-responses-phase-streamed-on-part-start", 1, "The capital of Potat", [], (147, 16, 0, 0)),
    ("openai-responses-stream", 0, "", ["get_capital"], (255, 16, 0, 0)),
    ("openai-responses-stream", 1, "The capital of Franc", [], (278, 9, 0, 0)),
    ("openai-responses-streaming-usage", 0, "", ["final_result"], (53, 469, 0, 448)),
    ("openai-responses-thinking-with-tool-calls", 0, "", ["update_plan"], (124, 1926, 0, 1792)),
    ("openai-responses-thinking-with-tool-calls", 1, "Softly old fountains", [], (2087, 124, 2048, 0)),
    ("openrouter-stream-with-reasoning", 0, "I’m ChatGPT, a large", [], (9, 104, 0, 0)),
    ("openrouter-streaming-reasoning", 0, "2 + 2 = 4", [], (43, 36, 0, 13)),
    ("openrouter-tool-calling", 0, "", ["divide"], (134, 43, 0, 0)),
]


@pytest.mark.parametrize(("name", "number", "start", "calls", "tokens"), REPLIES)
def test_a_recorded_reply_is_read(llm, name, number, start, calls, tokens):
    watcher = Watcher()
    reply = complete(playing(llm, name, number), watcher, tools=[])
    assert reply.text[:20] == start
    assert "".join(watcher.pieces).strip() == reply.text
    assert ([call.name for call in reply.calls], reply.usage) == (calls, Usage(1, *tokens))
    assert not any(call.problem for call in reply.calls)
    assert reply.finish_reason == ("tool_calls" if calls else "stop")


def test_streamed_arguments_are_joined_and_the_providers_own_tools_are_not_ours(llm):
    reply = complete(playing(llm, "anthropic-tool-use-stream", 0))
    assert made(reply) == [("get_exchange_rate", {"from_currency": "USD", "to_currency": "EUR"})]


@pytest.mark.parametrize("name", ["anthropic-tool-with-thinking", "anthropic-multiple-parallel-tool-calls"])
def test_anthropic_is_sent_the_message_that_it_accepted(llm, name):
    assert echo_of(llm, name)["messages"][1] == exchanges(name)[1]["request"]["messages"][1]


@pytest.mark.parametrize(
    "name", ["anthropic-model-thinking-part-stream", "anthropic-model-thinking-part-redacted-stream"]
)
def test_streamed_thinking_goes_back_as_anthropics_sdk_would_join_it(llm, name):
    from anthropic.lib.streaming._messages import accumulate_event

    lines, message = exchanges(name)[0]["reply"].splitlines(), None
    for event in (json.loads(line[5:]) for line in lines if line.startswith("data:") and '"ping"' not in line):
        message = accumulate_event(event=event, current_snapshot=message, json_bufs={})
    assert echo_of(llm, name)["messages"][1]["content"] == [
        one.model_dump(exclude_none=True) for one in message.content
    ]


@pytest.mark.parametrize(
    "name", ["openai-responses-thinking-with-tool-calls", "openai-responses-phase-streamed-on-part-start"]
)
def test_openai_is_sent_the_items_that_it_accepted(llm, name):
    def essentials(item):
        arguments = json.loads(item.get("arguments", "{}"))
        return [*map(item.get, ("type", "id", "call_id", "name", "encrypted_content", "summary", "phase")), arguments]

    accepted = exchanges(name)[1]["request"]["input"][1:-1]
    assert [*map(essentials, echo_of(llm, name)["input"][1:-2])] == [*map(essentials, accepted)]


def test_deepseek_is_sent_the_reasoning_that_it_accepted(llm):
    name = "deepseek-deferred-capability-with-thinking"
    accepted = exchanges(name)[1]["request"]["messages"][3]
    assert echo_of(llm, name)["messages"][1]["reasoning_content"] == accepted["reasoning_content"]


def test_openrouters_signed_reasoning_is_joined_into_one_block(llm):
    (block,) = echo_of(llm, "openrouter-streaming-reasoning")["messages"][1]["reasoning_details"]
    assert block["text"] == "This is a simple arithmetic question. 2+2 equals 4."
    assert (block["signature"][:8], block["format"]) == ("Et0BCkgI", "anthropic-claude-v1")


def test_openrouters_encrypted_reasoning_goes_back(llm):
    (block,) = echo_of(llm, "openrouter-stream-with-reasoning")["messages"][1]["reasoning_details"]
    assert (block["type"], block["data"][:10]) == ("reasoning.encrypted", "gAAAAABpCC")


def test_openrouters_real_error_is_shown(llm):
    with pytest.raises(ModelError, match="temporarily rate-limited upstream"):
        complete(playing(llm, "openrouter-errors-raised", 0, 1, 2, 2))


def test_openrouters_error_after_running_out_of_tokens_is_that(llm):
    assert complete(playing(llm, "openrouter-stream-error", 0)).finish_reason == "length"


def test_anthropics_refusal_of_an_effort_is_adapted_to(llm):
    complete(playing(llm, "anthropic-explicit-effort-xhigh-unsupported-model-errors", 0), reasoning_effort="xhigh")
    assert [body.get("output_config") for body in llm.requests] == [{"effort": "xhigh"}, None]


def test_openais_refusal_of_what_we_did_not_send_is_shown(llm):
    with pytest.raises(ModelError, match="Invalid 'temperature'"):
        complete(playing(llm, "openai-responses-model-http-error", 0))
