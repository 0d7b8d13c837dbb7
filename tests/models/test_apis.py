"""What holds in all four APIs."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import zeus_nb as zn
from tests.models.asking import QUESTION, QUICK, Watcher, after, complete, made
from tests.support.model_apis import APIS
from tests.support.model_server import Cut, Events, ModelServer, Status, call, chunk, sql, text, together
from zeus_nb.core.notices import Caution
from zeus_nb.models.base import AssistantMessage, Call, ToolMessage, Usage, UserMessage

each_api = pytest.mark.parametrize("api", APIS)
KEY = "sk-test-0123456789abcdef"
THOUGHT = "First the rows."
COUNT, TOTAL = "select count(*) as count from t", "select sum(n) as total from t"
RESUME = """
import sys, pandas as pd, zeus_nb as zn
z = zn.connect({"t": pd.DataFrame({"n": [3, 4]})}, model=zn.Model("scripted", base_url=sys.argv[1], api=sys.argv[2]))
answer = z.sessions.open("s").resume(replay=False)
print(answer.ok, answer.text)
"""


def connect(model, **options):
    return zn.connect({"t": pd.DataFrame({"n": [3, 4]})}, model=model, **options)


def thinking(*replies):
    return together(*replies, reasoning=THOUGHT)


def reasoning_in(body):
    """How many replies' reasoning a request sends back."""
    sent = json.dumps(body)
    return sent.count(THOUGHT) + sent.count("sealed-")


@each_api
@pytest.mark.parametrize("stream", [True, False])
def test_text_calls_and_usage_arrive_whole(llm, api, stream):
    watcher = Watcher()
    llm.script([thinking("Één\u2028moment.", sql("select 'é'"), call("find"))])
    reply = complete(llm.model(api=api, stream=stream), watcher)
    assert reply.text == "".join(watcher.pieces) == "Één\u2028moment."
    assert made(reply) == [("sql", {"query": "select 'é'"}), ("find", {})]
    assert (reply.finish_reason, reply.usage) == ("tool_calls", Usage(1, 100, 10, 0 if api == "ollama" else 40))
    assert watcher.bodies == llm.requests


@each_api
def test_two_rounds_a_follow_up_and_a_resume_in_a_new_process(llm, api):
    z = connect(llm.model(api=api, api_key=KEY), replay=False)
    llm.script([thinking("Let me look.", sql(COUNT)), thinking(sql(TOTAL)), thinking("The total is 7.")])
    first = z.ask("What is the total?", session="s")
    assert (first.ok, first.text, first.df["total"].tolist()) == (True, "The total is 7.", [7])
    assert list(first.trace.sent) == llm.requests
    assert [reasoning_in(body) for body in llm.requests] == [0, 1, 2]

    llm.script([thinking(sql("select max(n) as most from t")), "The most is 4."])
    assert z.ask("And the most?", session="s").text == "The most is 4."
    assert "The total is 7." in json.dumps(llm.requests[-1])

    llm.script([thinking(sql("select min(n) as least from t")), Status(403)])
    with pytest.raises(zn.ModelError):
        z.ask("And the least?", session="s")
    refused = llm.requests[-1]
    llm.script(["The least is 3."])
    command = [sys.executable, "-c", RESUME, llm.url, api]
    assert subprocess.check_output(command, text=True).strip() == "True The least is 3."
    assert reasoning_in(llm.requests[-1]) == reasoning_in(refused) > 0
    assert (len(llm.requests), llm.refused) == (8, [])
    assert not any(KEY.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())


@pytest.mark.parametrize("first", APIS)
@pytest.mark.parametrize(("second", "name"), [*((api, "scripted") for api in APIS), (None, "other")])
def test_state_goes_back_only_to_the_api_and_model_that_gave_it(llm, first, second, name):
    llm.script([thinking(sql(COUNT)), "Two."])
    reply = complete(llm.model(api=first))
    complete(llm.model(name, api=second or first), messages=after(reply))
    assert (reasoning_in(llm.requests[1]), llm.refused) == (int(first == second), [])


@each_api
def test_rewritten_arguments_are_sent_and_the_originals_are_kept_nowhere(llm, api):
    llm.script([thinking(call("find", hidden="for the operator")), "Two."])
    model = llm.model(api=api)
    reply = complete(model)
    rewritten = Call(reply.calls[0].id, "find", {"shown": "for anyone"})
    complete(model, messages=after(reply, calls=(rewritten,)))
    assert "for anyone" in json.dumps(llm.requests[1])
    assert "operator" not in json.dumps([reply.state, llm.requests[1]])
    assert (reasoning_in(llm.requests[1]), llm.refused) == (1, [])


@each_api
@pytest.mark.parametrize("said", ["", "```sql\nselect 1\n```"])
def test_a_reply_that_was_only_reasoning_or_a_written_call_can_be_quoted(llm, api, said):
    llm.script([thinking(said), "Two."])
    model = llm.model(api=api)
    assert complete(model, messages=[*after(complete(model)), UserMessage("Go on.")]).text == "Two."
    assert llm.refused == []


@each_api
def test_a_history_from_elsewhere_makes_a_valid_request(llm, api):
    turn = [AssistantMessage(" ", (Call("functions.sql:0", "sql", {}),)), ToolMessage("functions.sql:0", "1")]
    llm.script(["Two."])
    messages = [QUESTION, *turn, AssistantMessage(""), QUESTION, QUESTION, *turn, UserMessage("Answer now.")]
    assert complete(llm.model(api=api), messages=messages).text == "Two."
    assert llm.refused == []


@each_api
def test_running_out_of_tokens_makes_no_call(llm, api):
    llm.script([together("It is", sql(COUNT), finish_reason="length")])
    reply = complete(llm.model(api=api))
    assert (reply.finish_reason, reply.calls, reply.state) == ("length", (), None)


@each_api
@pytest.mark.parametrize("cleanly", [True, False])
def test_a_stream_that_is_cut_is_sent_again(llm, api, cleanly):
    llm.script([Cut("It is 4", cleanly), "It is 42."])
    assert complete(llm.model(api=api, retry=QUICK)).text == "It is 42."


def test_a_stream_that_is_done_with_no_reason_is_never_an_answer_nor_recorded(llm):
    stopped = Events([chunk({"content": "The total is 7, but"}), "[DONE]"])
    llm.script([sql(TOTAL), *[stopped] * 4, sql(TOTAL), "The total is 7."])
    z = connect(llm.model(retry=QUICK))
    with pytest.raises(zn.ModelError, match="no reason for stopping"):
        z.ask("What is the total?")
    again = z.ask("What is the total?")
    assert (again.text, again.replayed, len(llm.requests)) == ("The total is 7.", False, 7)


@pytest.mark.parametrize(
    ("api", "event"),
    [
        ("responses", {"type": "error", "code": "server_error", "message": "Worker died"}),
        ("responses", {"type": "response.failed", "response": {"error": {"message": "Worker died"}}}),
        ("messages", {"type": "error", "error": {"type": "api_error", "message": "Worker died"}}),
        ("ollama", {"error": "Worker died"}),
    ],
)
def test_an_error_inside_a_stream_is_told(llm, api, event):
    llm.script([Events([event])] * 4)
    with pytest.raises(zn.ModelError, match="Worker died"):
        complete(llm.model(api=api, retry=QUICK))


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("responses", {"output": ["text"]}),
        ("responses", {"output": [{"type": "message", "content": [1]}]}),
        ("messages", {"type": "message", "content": "text"}),
        ("messages", {"type": "message", "content": [{"type": "text", "text": 1}]}),
        ("ollama", {"message": {"tool_calls": [1]}}),
        *((api, {"status": "fine"}) for api in APIS),
    ],
)
def test_a_reply_of_another_shape_is_our_error(llm, api, body):
    llm.script([Status(200, body)] * 4)
    with pytest.raises(zn.ModelError, match="no whole reply"):
        complete(llm.model(api=api, retry=QUICK))


@each_api
def test_a_model_that_takes_no_tools_gets_them_as_text(llm, api):
    llm.script([Status(400, "small does not support tools"), text("<sql>select 1</sql>")])
    assert made(complete(llm.model(api=api))) == [("sql", {"query": "select 1"})]
    assert "tools" not in llm.requests[1]
    assert "<tool_call>" in json.dumps(llm.requests[1])


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("responses", "Unsupported parameter: 'reasoning.effort' is not supported with this model."),
        ("messages", "This model does not support the effort parameter."),
        ("ollama", '"small" does not support thinking'),
    ],
)
def test_a_refused_effort_is_known_under_each_apis_name(llm, api, message):
    watcher = Watcher()
    llm.script([Status(400, message), "Two."])
    complete(llm.model(api=api), watcher, reasoning_effort="high")
    assert ["high" in json.dumps(body) for body in llm.requests] == [True, False]
    assert watcher.notices[-1] == Caution("The model refused reasoning_effort, so it is left out.")


USE_RESPONSES = Status(
    400,
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
)


@pytest.mark.parametrize("refusal", [USE_RESPONSES, Status(404, "This model is only supported in v1/responses.")])
def test_a_refusal_that_names_responses_switches_to_it(llm, refusal):
    llm.script([refusal, "One.", "Two."])
    model = llm.model(max_tokens=50)
    assert [complete(model).text, complete(model).text, model.api] == ["One.", "Two.", "responses"]
    assert llm.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    assert (llm.requests[1]["max_output_tokens"], "reasoning" in llm.requests[1]) == (50, False)


def test_where_responses_is_absent_reasoning_is_turned_off_with_a_warning():
    watcher = Watcher()
    with ModelServer([USE_RESPONSES, USE_RESPONSES, "One."], apis=["chat"]) as server:
        assert complete(server.model(), watcher).text == "One."
    assert server.requests[-1]["reasoning_effort"] == "none"
    assert watcher.notices[-1] == Caution(
        "The model takes tools only with reasoning off, so it is sent reasoning_effort=none."
    )


def test_an_api_that_the_user_named_is_kept(llm):
    llm.script([Status(400, "Use the Responses API for this model.")])
    with pytest.raises(zn.ModelError, match='Pass api="responses"'):
        complete(llm.model(api="chat"))


@pytest.mark.parametrize("prefix", ["openai", "anthropic", "ollama"])
def test_a_prefix_with_a_server_that_has_only_chat_completions_falls_back_to_it(prefix):
    with ModelServer(["One."], apis=["chat"]) as server:
        model = server.model(f"{prefix}:some")
        assert (complete(model).text, model.api, asyncio.run(model.context_size())) == ("One.", "chat", None)


@each_api
def test_a_pasted_url_chooses_its_api(llm, api):
    llm.script(["One."])
    model = zn.Model("m", base_url=llm.url.removesuffix("/v1") + APIS[api].path)
    assert (complete(model).text, model.api) == ("One.", api)
