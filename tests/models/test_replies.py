import asyncio

import pytest

from tests.models.asking import QUESTION, Watcher, complete, made, reply_to, request
from tests.support.model_server import Events, Hang, ModelServer, call, chunk, finish, sql, text, together
from zeus_nb.models.base import AssistantMessage, Usage, UserMessage
from zeus_nb.models.codec import portable

both_ways = pytest.mark.parametrize("stream", [True, False])


def part(name=None, arguments=None, **fields):
    return chunk({"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]})


@both_ways
def test_text_calls_and_usage_arrive_whole(stream):
    watcher = Watcher()
    reply = reply_to(
        together("Één moment\u2028 a < b.", sql("select 'é'"), finish("x")), stream=stream, watcher=watcher
    )
    assert reply.text == "".join(watcher.pieces) == "Één moment\u2028 a < b."
    assert made(reply) == [("sql", {"query": "select 'é'"}), ("return", {"summary": "x"})]
    assert (reply.finish_reason, reply.usage) == ("tool_calls", Usage(1, 100, 10, 40))


def test_the_body_holds_extras_and_only_what_applies():
    watcher = Watcher()
    with ModelServer(["a", "b"]) as server:
        model = server.model(seed=7, temperature=None, reasoning_effort="low")
        complete(model, watcher, reasoning_effort="high", parallel_tool_calls=False)
        complete(model, watcher, tools=[], parallel_tool_calls=False)
    first, second = server.requests
    assert watcher.bodies == server.requests
    assert (first["seed"], first["reasoning_effort"], first["parallel_tool_calls"]) == (7, "high", False)
    assert set(second) == {"model", "messages", "stream", "stream_options", "seed", "reasoning_effort"}


@pytest.mark.parametrize(
    "reply",
    [
        text("It is 3.", reasoning="Perhaps 99."),
        text("<think>\nPerhaps 99, or ```sql\nselect 99\n```</think>\n\nIt is 3."),
        text("\n<thinking></thinking>It is 3.<think>99"),
    ],
)
def test_reasoning_is_neither_shown_nor_kept(reply):
    watcher = Watcher()
    got = reply_to(reply, watcher=watcher)
    assert (got.text, "".join(watcher.pieces), got.calls) == ("It is 3.", "It is 3.", ())


def test_reasoning_opened_by_the_template_is_not_kept():
    assert reply_to("Perhaps 99.</think>It is 3.").text == "It is 3."


@both_ways
@pytest.mark.parametrize(
    ("given", "reason"), [("length", "length"), ("MAX_TOKENS", "length"), ("content_filter", "content_filter")]
)
def test_a_reply_that_was_cut_off_says_so_and_makes_no_call(given, reason, stream):
    reply = reply_to(together("```sql\nselect 1", sql("select 2"), finish_reason=given), stream=stream)
    assert (reply.finish_reason, reply.calls) == (reason, ())


def test_a_refusal_is_no_answer():
    assert reply_to(Events([chunk({"refusal": "No."}, "stop")])).finish_reason == "content_filter"


@pytest.mark.parametrize("arguments", ['{"query": "sel', "[1]", '{"a":' * 100 + "1" + "}" * 100, "[" * 1_900])
def test_unreadable_arguments_go_back_as_a_problem(arguments):
    (one,) = reply_to(Events([part("sql", arguments, id="a"), "[DONE]"])).calls
    assert (one.name, one.arguments) == ("sql", {})
    assert "JSON" in one.problem


@pytest.mark.parametrize(
    "parts",
    [
        [part("sql", '{"query":"a"}', id="x", index=0), part("sql", '{"query":"b"}', id="y", index=0)],
        [part("sql", {"query": "a"}), part("sql", '"{\\"query\\":\\"b\\"}"')],
        [part("sql", '{"query":', id="x", index=0), part("sql", '{"query":"b"}', id="x", index=1), part(None, '"a"}')],
        [
            part("sql", '{"query":', id="x", index=0),
            part("sql", '"a"}', id="x", index=0),
            part("sql", '{"query":"b"}', index=1),
        ],
    ],
)
def test_the_dialects_of_streamed_calls(parts):
    reply = reply_to(Events([*parts, chunk({}, "stop")]))
    assert made(reply) == [("sql", {"query": "a"}), ("sql", {"query": "b"})]
    assert len({one.id for one in reply.calls} - {""}) == 2


def test_a_signed_call_is_quoted_with_its_signature_and_its_id_is_not_used_again():
    signed = Events([part("sql", "{}", id="x", extra_content={"google": {"thought_signature": "s"}}), "[DONE]"])
    with ModelServer([signed, signed]) as server:
        model = server.model()
        first = complete(model)
        second = complete(model, messages=[QUESTION, AssistantMessage("", first.calls, first.state)])
    assert server.requests[1]["messages"][1]["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "s"}}
    assert second.calls[0].id != "x"


def test_schemas_get_the_types_that_they_lack():
    given = {"order": {"enum": ["asc"]}, "steps": {"type": "array"}, "where": {"additionalProperties": {}}, "ids": {}}
    tool = {"type": "function", "function": {"name": "f", "parameters": {"properties": given}}}
    mended = portable(tool)["function"]["parameters"]
    order, steps, where, ids = mended["properties"].values()
    assert (mended["type"], order["type"], where["type"]) == ("object", "string", "object")
    assert steps["items"] == {"anyOf": [{"type": "string"}, {"type": "object"}]}
    assert {"type": "number"} in where["additionalProperties"]["anyOf"]
    assert {"type": "array", "items": {"type": "string"}} in ids["anyOf"]
    assert given["steps"] == {"type": "array"}


def test_requests_overlap_share_connections_and_outlive_a_close():
    async def crowd(model):
        def ask(n):
            return model.complete(request(messages=[UserMessage(str(n))]), Watcher())

        await asyncio.gather(*map(ask, range(20)))
        again = asyncio.gather(*map(ask, range(20)))
        await asyncio.sleep(0.05)
        await model.close()
        return await again

    with ModelServer(lambda body: call("find", n=body["messages"][0]["content"]), delay=0.5) as server:
        replies = asyncio.run(crowd(server.model()))
    assert [reply.calls[0].arguments["n"] for reply in replies] == [str(n) for n in range(20)]
    assert (server.most_at_once, server.connections) == (20, 20)


@pytest.mark.parametrize("started", ["", "It is going well"])
def test_text_streams_and_cancelling_closes_the_connection(started):
    async def cancel_then_ask(server):
        model, watcher = server.model(), Watcher()
        task = asyncio.create_task(model.complete(request(), watcher))
        while not server.requests or "".join(watcher.pieces) != started:
            await asyncio.sleep(0.01)
        task.cancel()
        assert await asyncio.to_thread(server.client_left.wait, 10)
        reply = await model.complete(request(), watcher)
        await model.close()
        return reply

    with ModelServer([Hang(started), "Again."]) as server:
        assert asyncio.run(cancel_then_ask(server)).text == "Again."
    assert len(server.requests) == 2
