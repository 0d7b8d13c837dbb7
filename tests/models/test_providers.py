"""What each provider needs that the others do not. The replies and errors are stand-ins, in the providers' forms."""

import asyncio
import json

import pytest

import zeus_nb as zn
from tests.models.asking import QUESTION, TOOLS, Watcher, after, complete
from tests.support.model_server import Events, Status, chunk, sql, together
from zeus_nb.models.base import AssistantMessage, Call, ToolMessage, Usage, UserMessage
from zeus_nb.retry import RetryPolicy, retry_after

THINKS = together(sql("select 1"), reasoning="Hm.")
PLANNED = [QUESTION, AssistantMessage("", (Call("p1", "sql", {}),)), ToolMessage("p1", "1")]
SKIP = {"google": {"thought_signature": "skip_thought_signature_validator"}}


@pytest.fixture
def waits(monkeypatch):
    waited, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: (seconds and waited.append(seconds)) or sleep(0))
    return waited


def kinds(body):
    return [block["type"] for message in body["messages"] for block in message["content"]]


def test_openai_stores_nothing_and_gets_no_temperature(llm):
    llm.script(["One."])
    complete(llm.model("openai:some"), system="Be brief.", reasoning_effort="low")
    body = llm.requests[0]
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert (body["instructions"], body["reasoning"], "temperature" in body) == ("Be brief.", {"effort": "low"}, False)
    assert {tool["strict"] for tool in body["tools"]} == {False}


def test_no_refusal_makes_openai_store_a_conversation(llm):
    llm.script([Status(400, "Unsupported value for store.")])
    with pytest.raises(zn.ModelError, match="store"):
        complete(llm.model("openai:some"))


def test_a_model_with_no_encrypted_reasoning_is_not_asked_for_it_again(llm):
    llm.script([Status(400, {"error": {"message": "Encrypted content is not supported.", "param": "include"}}), "One."])
    complete(llm.model("openai:some"))
    assert ["include" in body for body in llm.requests] == [True, False]


def test_commentary_is_not_part_of_a_final_answer(llm):
    def said(phase, words):
        return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": words}]}

    llm.script([Status(200, {"output": [said("commentary", "Maybe 9."), said("final_answer", "It is 2.")]})])
    assert complete(llm.model(api="responses")).text == "It is 2."


@pytest.mark.parametrize(
    ("url", "zero"),
    [("http://localhost:8080", True), ("http://10.0.0.7", True), ("http://gpu", True), ("https://a.example", False)],
)
def test_only_a_self_hosted_address_counts_for_temperature(url, zero):
    assert zn.Model("m", base_url=url).endpoint.is_self_hosted is zero


@pytest.mark.parametrize(("name", "temperature"), [("m", 0), ("gemini:m", None), ("xai:m", None)])
def test_hosted_models_get_no_temperature(llm, name, temperature):
    llm.script(["One."])
    complete(llm.model(name))
    assert llm.requests[0].get("temperature") == temperature


def test_anthropic_caches_the_system_text_and_the_conversation(llm):
    llm.script([THINKS, "One."])
    model = llm.model("anthropic:some", api_key="k", base_url=llm.url.removesuffix("/v1"))
    reply = complete(model, system="Be brief.")
    complete(model, system="Be brief.", messages=after(reply))
    for body in llm.requests:
        assert body["system"][-1]["cache_control"] == body["messages"][-1]["content"][-1]["cache_control"]
        assert json.dumps(body).count("ephemeral") == 2
    assert (llm.headers[0]["x-api-key"], llm.headers[0]["anthropic-version"]) == ("k", "2023-06-01")


@pytest.mark.parametrize(
    "change", [{"system": "New."}, {"tools": TOOLS[:1]}, {"before": [UserMessage("Compacted."), QUESTION]}]
)
def test_thinking_is_left_out_once_what_preceded_it_changes_and_later_thinking_is_kept(llm, change):
    llm.script([THINKS, THINKS, "One."])
    model, fields = llm.model(api="messages"), {name: value for name, value in change.items() if name != "before"}
    messages = after(complete(model), change.get("before", [QUESTION]))
    complete(model, messages=after(complete(model, messages=messages, **fields), messages), **fields)
    assert [kinds(body).count("thinking") for body in llm.requests] == [0, 0, 1]
    assert kinds(llm.requests[2])[-3:] == ["thinking", "tool_use", "tool_result"]
    assert llm.refused == []


@pytest.mark.parametrize(("arguments", "sent"), [({"n": 1}, ["a", "b"]), ({}, ["a"])])
def test_thinking_between_calls_is_kept_only_while_those_calls_are(llm, arguments, sent):
    blocks = [
        block
        for name in "ab"
        for block in ({"type": "redacted_thinking", "data": name}, {"type": "tool_use", "id": name, "name": "find"})
    ]
    blocks[1]["input"] = {"n": 1}
    llm.script([Status(200, {"type": "message", "content": blocks, "stop_reason": "tool_use"}), "One."])
    model = llm.model(api="messages")
    reply = complete(model)
    complete(model, messages=after(reply, calls=(Call("a", "find", arguments), reply.calls[1])))
    assert [block["data"] for block in llm.requests[1]["messages"][1]["content"] if "data" in block] == sent


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_state_that_is_refused_after_all_is_left_out_of_that_request_only(llm, api):
    refusal = "Invalid `signature` in `thinking` block" if api == "messages" else "Bad encrypted content."
    llm.script([THINKS, Status(400, refusal), "One.", "Two."])
    model = llm.model(api=api)
    messages = after(complete(model))
    assert [complete(model, messages=messages).text for _ in range(2)] == ["One.", "Two."]
    assert llm.requests[1] == llm.requests[3] != llm.requests[2]


def test_a_cap_above_the_models_own_is_lowered(llm):
    llm.script([Status(400, "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens"), "One."])
    complete(llm.model(api="messages"))
    assert [body["max_tokens"] for body in llm.requests] == [32000, 8192]


def test_deepseek_gets_reasoning_on_every_message_once_it_gave_some(llm):
    llm.script([THINKS, "One."])
    model = llm.model()
    complete(model, messages=after(complete(model, messages=PLANNED), PLANNED))
    said = [message for message in llm.requests[1]["messages"] if message["role"] == "assistant"]
    assert [message["reasoning_content"] for message in said] == ["", "Hm."]


@pytest.mark.parametrize(
    ("refusal", "placeholder"),
    [
        ("The `reasoning_content` in the thinking mode must be passed back to the API.", '"reasoning_content": ""'),
        ("Function call is missing a thought_signature in functionCall parts.", json.dumps(SKIP)),
    ],
)
def test_a_call_that_the_model_did_not_make_gets_the_placeholder_that_it_asks_for(llm, refusal, placeholder):
    llm.script(lambda body: "One." if placeholder in json.dumps(body) else Status(400, refusal))
    assert complete(llm.model(), messages=PLANNED).text == "One."
    assert ("reasoning_content" in json.dumps(llm.requests[1])) != ("extra_content" in json.dumps(llm.requests[1]))


def test_geminis_call_with_no_id_keeps_its_signature(llm):
    signature = {"google": {"thought_signature": "s"}}
    signed = {"id": "", "function": {"name": "sql", "arguments": '{"query":"a"}'}, "extra_content": signature}
    plain = {"id": "", "function": {"name": "sql", "arguments": '{"query":"b"}'}}
    llm.script([Events([chunk({"tool_calls": [signed | {"index": 0}, plain | {"index": 0}]}, "stop")]), "One."])
    model = llm.model("gemini:some")
    complete(model, messages=after(complete(model)))
    assert [call.get("extra_content") for call in llm.requests[1]["messages"][1]["tool_calls"]] == [signature, None]


def test_geminis_call_read_from_text_is_marked_as_unsigned(llm):
    llm.script(["<sql>select 1</sql>", "One."])
    model = llm.model("gemini:some")
    complete(model, messages=after(complete(model)))
    assert llm.requests[1]["messages"][1]["tool_calls"][0]["extra_content"] == SKIP


def test_geminis_malformed_call_is_sent_back_to_be_made_again(llm, shop):
    malformed = Events([chunk({}, "function_call_filter: MALFORMED_FUNCTION_CALL"), "[DONE]"])
    llm.script([malformed, sql("select count(*) as n from orders"), f"There are {len(shop)} orders."])
    assert zn.connect({"orders": shop}, model=llm.model("gemini:some")).ask("How many orders?").ok
    assert "could not be read" in json.dumps(llm.requests[1])


def test_geminis_thinking_tokens_are_found_in_the_total(llm):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 310}
    llm.script([Events([chunk({"content": "One."}, "stop") | {"usage": usage}])])
    assert complete(llm.model()).usage == Usage(1, 100, 210, 0, 200)


@pytest.mark.parametrize("said", ["API key not valid. Please pass a valid API key.", "Incorrect API key provided"])
def test_a_bad_key_that_is_a_400_is_told_as_a_bad_key(llm, said):
    llm.script([Status(400, [{"error": {"code": 400, "message": said, "status": "INVALID_ARGUMENT"}}])])
    with pytest.raises(zn.ModelError, match="Pass a valid key as api_key="):
        complete(llm.model("gemini:some"))


def test_geminis_wait_is_read_from_the_body(llm, waits):
    error = {"message": "Check your plan and billing details.", "details": [{}, {"retryDelay": "41s"}]}
    llm.script([Status(429, [{"error": error}]), "One."])
    assert (complete(llm.model(retry=None)).text, waits) == ("One.", [41])


def test_openais_wait_in_milliseconds_comes_first():
    assert retry_after({"retry-after-ms": "1500", "retry-after": "2"}) == 1.5


@pytest.mark.parametrize(
    "busy", [Status(529), Status(503), Status(429), Events([{"type": "error", "error": {"type": "overloaded_error"}}])]
)
def test_a_busy_provider_is_given_at_least_fifteen_seconds(llm, waits, busy):
    llm.script([*[busy] * 4, "One."])
    assert complete(llm.model(api="messages", retry=None)).text == "One."
    assert 15 <= sum(waits) <= 30


def test_the_users_policy_holds_for_a_busy_provider_too(llm):
    llm.script([Status(529), "One."])
    with pytest.raises(zn.ModelError, match="529"):
        complete(llm.model(retry=RetryPolicy(retries=0)))


def test_a_wait_past_the_timeout_is_not_begun(llm):
    llm.script([Status(429, headers={"Retry-After": "25"})])
    with pytest.raises(zn.ModelError, match="wait of 25 s"):
        complete(llm.model(timeout=20))


def test_ollama_gets_its_context_and_may_cut_nothing(llm):
    llm.script(["One."])
    model = llm.model("ollama:some", max_tokens=50, stop="x", keep_alive="1h", options={"top_k": 5})
    complete(model, Watcher(), reasoning_effort="none")
    body = llm.requests[0]
    assert (body["truncate"], body["shift"], body["think"], body["keep_alive"]) == (False, False, False, "1h")
    assert body["options"] == {"num_ctx": 16384, "temperature": 0, "num_predict": 50, "stop": ["x"], "top_k": 5}


def test_ollamas_missing_model_names_the_command(llm):
    llm.script([Status(404, {"error": "model 'qwen3:8b' not found"})])
    with pytest.raises(zn.ModelError, match="ollama pull qwen3:8b"):
        complete(llm.model("ollama:qwen3:8b"))


def test_ollama_is_not_sent_an_images_url(llm):
    with pytest.raises(zn.ConfigError, match="pass its path"):
        complete(llm.model("ollama:some"), messages=[UserMessage("What?", ("https://a.example/x.png",))])
