import asyncio
import time
from email.utils import formatdate

import pytest

from tests.models.asking import QUESTION, QUICK, Watcher, complete, made, reply_to
from tests.support.model_server import Cut, Events, Hang, ModelServer, Reset, Status, chunk, sql, text
from zeus_nb.core.notices import Caution, Retrying
from zeus_nb.errors import ContextFullError, ModelError
from zeus_nb.models import connection
from zeus_nb.models.base import AssistantMessage, ToolMessage
from zeus_nb.models.model import Model
from zeus_nb.retry import RetryPolicy, retry_after

PAGE = "<html><title>Gateway login</title><script>x</script></html>"
STARTED = chunk({"content": "It is 4"})


def counting(count):
    return " ".join(map(str, range(count)))


PASSING = {
    "409": (Status(409), "HTTP 409"),
    "429": (Status(429, "Rate limit reached. See billing."), "fewer questions"),
    "500": (Status(500), "HTTP 500"),
    "529": (Status(529, "Overloaded"), "Overloaded"),
    "502 page": (Status(502, PAGE), r"502: a web page \(Gateway login\)"),
    "200 page": (Status(200, PAGE), "a web page"),
    "200 error": (Status(200, {"error": {"message": "Upstream died", "code": 502}}), "Upstream died"),
    "no choices": (Status(200, {"choices": []}), "no completion"),
    "other shape": (Status(200, {"choices": ["text"]}), "API's form"),
    "reset": (Reset(), "connection broke"),
    "cut": (Cut(), "connection broke"),
    "cut cleanly": (Cut(cleanly=True), "ended early"),
    "cut call": (Cut(sql("select 1"), cleanly=True), "ended early"),
    "empty stream": (Events(["[DONE]"]), "no completion"),
    "garbled event": (Events([STARTED, '{"choi', chunk({}, "stop"), "[DONE]"]), "not readable"),
    "error event": (Events([STARTED, {"error": {"message": "Worker died"}}, "[DONE]"]), "Worker died"),
    "aborted": (text("It is 4", finish_reason="abort"), "'abort'"),
}
LASTING = {
    "401": (Status(401), "api_key="),
    "403 page": (Status(403, PAGE), "Gateway login"),
    "402": (Status(402), "credit"),
    "quota": (Status(429, {"error": {"message": "No more.", "code": "insufficient_quota"}}), "credit"),
    "404": (Status(404), "ends in /v1"),
    "400": (Status(400, [{"error": {"message": "Bad role"}}]), "Bad role"),
    "redirect": (Status(307, "Moved", {"Location": "/v1/chat/completions"}), "final address"),
    "long wait": (Status(429, headers={"Retry-After": "3600"}), "wait of 3600 s"),
    "cap too high": (Status(400, "max_tokens is too large"), "too large"),
    "endless": (text(counting(200_000)), "1,000,000 characters"),
}


@pytest.mark.parametrize(("fault", "cause"), PASSING.values(), ids=PASSING)
def test_a_passing_fault_is_retried_then_explained(fault, cause):
    watcher = Watcher()
    with ModelServer([fault] * 5 + ["It is 3."]) as server:
        model = server.model(retry=QUICK)
        with pytest.raises(ModelError, match=cause):
            complete(model)
        assert len(server.requests) == 4
        assert complete(model, watcher).text == "".join(watcher.pieces) == "It is 3."
    assert [type(notice) for notice in watcher.notices] == [Retrying]


@pytest.mark.parametrize(("fault", "cause"), LASTING.values(), ids=LASTING)
def test_a_lasting_fault_is_explained_at_once(fault, cause):
    with ModelServer([fault, "It is 3."]) as server:
        model = server.model(max_tokens=10**6)
        with pytest.raises(ModelError, match=cause):
            complete(model)
        assert complete(model).text == "It is 3."


@pytest.mark.parametrize("cleanly", [True, False])
def test_a_plain_body_that_is_cut_raises(cleanly):
    with pytest.raises(ModelError, match="no whole reply"):
        reply_to(*[Cut(cleanly=cleanly)] * 4, stream=False)


@pytest.mark.parametrize("fault", [Hang(), Hang("It is"), text(counting(999), pace=0.05)])
def test_the_timeout_covers_the_whole_reply(fault):
    with ModelServer(lambda body: fault) as server:
        model = server.model(timeout=0.3)
        with pytest.raises(ModelError, match=r"within 0\.3 s"):
            complete(model)
        server.script(["It is 3."])
        model.timeout = 60
        assert complete(model).text == "It is 3."


def test_endless_reasoning_meets_the_size_limit(monkeypatch):
    monkeypatch.setattr(connection, "MAX_REPLY_BYTES", 1_000_000)
    with pytest.raises(ModelError, match="limit of 1 MB"):
        reply_to(text("It is 3.", reasoning=counting(400_000)))


def test_a_server_that_is_down_is_named():
    with ModelServer() as server:
        pass
    with pytest.raises(ModelError, match=f"The model at {server.url.removesuffix('/v1')} cannot be reached"):
        complete(Model("m", base_url=server.url, retry=QUICK))


@pytest.mark.parametrize(
    "fault",
    [
        Status(400, "This model's maximum context length is 8192 tokens. Lower max_tokens or temperature."),
        Status(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        Status(500, {"error": {"message": "Too much.", "type": "exceed_context_size_error"}}),
        Status(413, PAGE),
        Events([{"error": {"message": "No.", "code": "context_length_exceeded"}}]),
    ],
)
def test_a_full_context_has_its_own_error(fault):
    with pytest.raises(ContextFullError):
        reply_to(fault)


def test_retry_after_is_waited_out_in_full(monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    assert reply_to(Status(429, headers={"Retry-After": "20"}), "It is 3.").text == "It is 3."
    assert max(waits) == 20


def test_waits():
    assert retry_after({"retry-after": formatdate(time.time() + 600, usegmt=True)}) == pytest.approx(600, abs=30)
    assert [retry_after({"retry-after": value}) for value in ("1.5", "-1", "soon", "")] == [1.5, 0, None, None]
    assert [RetryPolicy(jitter=False).delay(n) for n in (1, 2, 9)] == [0.2, 0.4, 5]


def refusing(name, message):
    return lambda body: Status(400, message) if name in body else "Fine."


@pytest.mark.parametrize(
    ("name", "message", "gains"),
    [
        ("temperature", "Unsupported value: 'temperature' does not support 0 with this model.", set()),
        ("temperature", {"error": {"message": "Not for this model.", "param": "temperature"}}, set()),
        ("stream_options", {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs"}]}, set()),
        ("max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.", {"max_completion_tokens"}),
    ],
)
def test_a_refused_parameter_is_adapted_once_and_remembered(name, message, gains):
    watcher = Watcher()
    with ModelServer(refusing(name, message)) as server:
        model = server.model(max_tokens=50)
        assert complete(model, watcher).text == complete(model, watcher).text == "Fine."
    first, second, third = server.requests
    assert second == third
    assert set(second) == set(first) - {name} | gains
    assert [type(notice) for notice in watcher.notices] == [Retrying]


def test_dropping_a_setting_of_the_users_is_told_and_applies_to_that_value_only():
    watcher = Watcher()
    with ModelServer([Status(400, "Model does not support parameter reasoningEffort."), "a", "b"]) as server:
        model = server.model()
        complete(model, watcher, reasoning_effort="extreme")
        complete(model, reasoning_effort="low")
    assert watcher.notices[-1] == Caution("The model refused reasoning_effort, so it is left out.")
    assert [body.get("reasoning_effort") for body in server.requests] == ["extreme", None, "low"]


def test_reasoning_is_turned_off_when_tools_need_that():
    refusal = Status(400, "Function tools with reasoning are not supported. Set reasoning_effort to 'none'.")
    with ModelServer([refusal, "Fine."]) as server:
        complete(server.model())
    assert server.requests[1]["reasoning_effort"] == "none"


def test_a_change_that_did_not_help_is_not_remembered():
    with ModelServer([Status(400, "Bad temperature")] * 2 + ["Fine."]) as server:
        model = server.model()
        with pytest.raises(ModelError, match="Bad temperature"):
            complete(model)
        complete(model)
    assert ["temperature" in body for body in server.requests] == [True, False, True]


def test_a_model_without_tools_is_told_of_them_in_text():
    written = '<tool_call>{"name":"sql","arguments":{"query":"select 1"}}</tool_call>'
    with ModelServer([Status(400, "library/small does not support tools"), written, "It is 1."]) as server:
        model = server.model()
        reply = complete(model)
        complete(model, messages=[QUESTION, AssistantMessage("", reply.calls), ToolMessage(reply.calls[0].id, "1")])
    assert made(reply) == [("sql", {"query": "select 1"})]
    system, _, said, result = server.requests[2]["messages"]
    assert "tools" not in server.requests[2]
    assert '"name":"pipeline"' in system["content"]
    assert (said, result["role"]) == ({"role": "assistant", "content": written}, "user")
