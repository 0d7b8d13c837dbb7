import asyncio
import dataclasses
import threading

import pytest

import zeus_nb as zn
from tests.support.model_server import Hang, call, finish, sql
from tests.support.scripted_zeus import ScriptedZeus
from tests.support.shop import TOTAL, honest


def kinds(events):
    return [type(event).__name__ for event in events if not isinstance(event, zn.TextStreamed | zn.Progressed)]


def test_events_come_in_order_once_each_however_they_are_read(shop_client, llm):
    llm.script(honest())
    heard = []
    run = shop_client.submit("Total?", on_event=heard.append)
    first = next(iter(run))
    events = [first, *run]

    async def read():
        return [event async for event in run.watch(after=3)], await run

    later, answer = asyncio.run(read())
    asked = ["RoundStarted", "ModelRequested", "ModelReplied"]
    assert kinds(events) == ["RunStarted", *asked, "ToolStarted", "ToolFinished", *asked, "RunFinished"]
    assert [event.cursor for event in events] == list(range(1, len(events) + 1))
    assert events == heard == list(answer.trace.events) == events[:3] + later
    assert answer is run.wait()
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.cursor = 9


def test_a_callback_that_raises_ends_the_run_and_reaches_the_caller(shop_client, llm):
    def fail(event):
        if isinstance(event, zn.ToolFinished):
            raise LookupError("mine")

    llm.script(honest())
    with pytest.raises(LookupError, match="mine"):
        shop_client.ask("Total?", on_event=fail)
    assert len(llm.requests) == 1


@pytest.mark.parametrize("leaving", [SystemExit, KeyboardInterrupt])
def test_a_callback_that_exits_reaches_the_caller_and_the_client_goes_on(shop_client, llm, leaving):
    def leave(event):
        raise leaving

    with pytest.raises(leaving):
        shop_client.submit("Total?", on_event=leave).wait(30)
    assert llm.requests == []
    assert shop_client.sql(TOTAL).total[0] == 2573


def test_a_timeout_carries_the_live_run_and_stop_ends_it(shop_client, llm):
    llm.script([Hang()])
    run = shop_client.submit("Total?")
    next(event for event in run.watch() if isinstance(event, zn.ModelRequested))
    with pytest.raises(zn.RunTimeoutError) as caught:
        run.wait(0.3)
    assert caught.value.run is run
    assert not run.done
    run.stop()
    with pytest.raises(zn.RunStoppedError):
        run.wait()
    assert llm.client_left.wait(10)
    assert run.session.resume_point().question == "Total?"


def test_leaving_a_block_closing_or_cancelling_stops_a_run(shop_client, llm):
    async def give_up(run):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(run, 0.1)

    llm.script(lambda request: Hang())
    with shop_client.submit("One?") as left:
        pass
    cancelled, closed = shop_client.submit("Two?"), shop_client.submit("Three?")
    asyncio.run(give_up(cancelled))
    shop_client.close()
    for run in (left, cancelled, closed):
        with pytest.raises(zn.RunStoppedError):
            run.wait(10)
    with pytest.raises(zn.ConfigError, match="closed"):
        shop_client.sql("select 1")


def test_the_same_key_gives_the_same_run(shop_client, llm):
    llm.script(honest())
    runs = [shop_client.submit("Total?", submission_key=key, replay=False) for key in ("a", "a", "b")]
    assert runs[0] is runs[1] is not runs[2]
    assert all(run.wait().ok for run in runs)
    assert len(llm.requests) == 4


def test_blocking_and_awaited_calls_both_work_under_a_running_loop(shop_client, llm):
    async def use():
        frames = await asyncio.gather(shop_client.aio.sql(TOTAL), shop_client.aio.find("orders", {"city": "Oslo"}))
        return frames, await shop_client.aio.ask("Total?"), shop_client.ask("Total?")

    llm.script(honest())
    (total, found), awaited, blocked = asyncio.run(use())
    assert (total.total[0], len(found), awaited.text, blocked.text) == (2573, 2, "It is 2573.", "It is 2573.")


def test_a_callback_may_use_the_client_but_not_block_the_loop(shop_client, llm):
    async def blocks(event):
        shop_client.sql(TOTAL)

    llm.script(honest())
    assert shop_client.ask("Total?", on_event=lambda event: shop_client.sql(TOTAL)).ok
    with pytest.raises(zn.ConfigError, match=r"z\.aio"):
        shop_client.ask("Total?", on_event=blocks)


def test_deny_shows_the_call_and_runs_nothing(shop_client, llm):
    llm.script(honest())
    answer = shop_client.ask("Total?", permission="deny")
    assert (answer.stop, answer.tools) == ("denied", [])
    assert TOTAL in str(answer)


def test_deny_does_not_compute_an_earlier_result_again_even_if_approved(shop_client, llm):
    llm.script(honest())
    first = shop_client.ask("Total?")
    llm.script(["As before."] * 2)
    answer = first.ask("And now?", permission="deny", on_approval=lambda event: True)
    assert (answer.stop, answer.tools) == ("denied", [])


@pytest.mark.parametrize(
    ("handlers", "stop"),
    [
        ({}, "denied"),
        ({"on_approval": lambda event: event.approve()}, None),
        ({"on_approval": lambda event: True}, None),
        ({"on_approval": lambda event: "no"}, "denied"),
        ({"on_approval": lambda event: None}, "denied"),
        ({"on_event": lambda event: isinstance(event, zn.ApprovalRequested) and event.approve()}, None),
    ],
)
def test_ask_waits_for_a_handler_and_is_denied_without_one(shop_client, llm, handlers, stop):
    llm.script(honest())
    assert shop_client.ask("Total?", permission="ask", **handlers).stop == stop


@pytest.mark.parametrize(("approving", "stop"), [(True, None), (False, "denied")])
def test_a_loop_over_the_run_approves_or_moves_on(shop_client, llm, approving, stop):
    llm.script(honest())
    run = shop_client.submit("Total?", permission="ask")
    for event in run:
        if approving and isinstance(event, zn.ApprovalRequested):
            event.approve()
    assert run.wait().stop == stop


def test_a_request_that_nobody_reads_is_denied(shop_client, llm, monkeypatch):
    monkeypatch.setattr("zeus_nb.client.listeners._PATIENCE_SECONDS", 0.05)
    llm.script(honest())
    assert list(shop_client.submit("Total?", permission="ask").watch())[-1].stop == "denied"


@pytest.mark.parametrize(("permission", "asked"), [("safe", 1), ("full", 0)])
def test_safe_asks_only_before_a_job(llm, permission, asked):
    llm.script([call("find", entity_type="book"), call("analyze", job="topics"), "Done."])
    with ScriptedZeus() as zeus, zeus.connect(model=llm.model()) as client:
        answer = client.ask("Topics?", permission=permission)
    assert len(answer.trace.of(zn.ApprovalRequested)) == asked


def test_the_model_can_ask_the_user(shop_client, llm, monkeypatch):
    monkeypatch.setattr("zeus_nb.client.listeners.can_ask", lambda: True)
    monkeypatch.setattr("builtins.input", lambda prompt: f"all of them ({prompt.strip()})")
    for handlers, reply in (({}, "all of them (Which orders?)"), ({"on_question": lambda e: e.reply("any")}, "any")):
        llm.script([finish("Which orders?", policy_action="clarify"), sql(TOTAL), "It is 2,573."])
        assert shop_client.ask("Total?", **handlers).ok
        assert reply in str(llm.requests[-1]["messages"])


def test_options_of_one_question_reach_its_request(shop_client, llm, tmp_path):
    (tmp_path / "sketch.png").write_bytes(b"\x89PNG")
    llm.script([sql(TOTAL), "Done."])
    answer = shop_client.ask(
        "Total?", model=llm.model("other"), reasoning_effort="low", parallel_tool_calls=False, images="sketch.png"
    )
    sent = answer.trace.sent[0]
    assert (sent["model"], sent["reasoning_effort"], sent["parallel_tool_calls"]) == ("other", "low", False)
    assert sent["messages"][1]["content"][1]["image_url"]["url"] == "data:image/png;base64,iVBORw=="


def test_many_questions_run_together_under_their_limit(shop_client, llm):
    together, answer = threading.Barrier(5), honest()

    def script(request):
        together.wait(30)
        return answer(request)

    llm.script(script)
    table = shop_client.ask_many([f"Question {n}?" for n in range(10)], concurrency=5)
    assert list(table.question) == [f"Question {n}?" for n in range(10)]
    assert all(one.df.total[0] == 2573 for one in table.answer)
    assert llm.most_at_once == 5


def test_a_question_builds_on_those_it_needs_and_a_failure_spoils_only_them(shop_client, llm):
    def script(request):
        question = next(m["content"] for m in reversed(request["messages"]) if m["role"] == "user")
        if question == "Broken?":
            return finish("No.", policy_action="refuse")
        seen = [m["content"].split('"')[3] for m in request["messages"] if m["role"] == "tool"]
        queries = {"Sum?": TOTAL, "Count?": "select count(*) as n from orders"}
        return honest(queries.get(question, f"select total / n from {', '.join(seen)}"))(request)

    llm.script(script)
    table = shop_client.ask_many(
        {
            "mean": {"question": "Mean?", "needs": ["sum", "count"]},
            "sum": "Sum?",
            "count": "Count?",
            "broken": "Broken?",
            "spoilt": {"question": "Spoilt?", "needs": "broken"},
        }
    ).set_index("name")
    assert table.text["mean"] == "It is 514.6."
    assert table.stop.dropna().to_dict() == {"broken": "refused", "spoilt": "dependency_failed"}


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ({"a": {"question": "A?", "needs": "b"}, "b": {"question": "B?", "needs": "a"}, "c": "C?"}, "cycle"),
        ({"a": {"question": "A?", "needs": "z"}}, "no question has that name"),
        (["A?", ""], "empty"),
        ("A?", "list"),
    ],
)
def test_a_bad_batch_is_refused_before_anything_is_spent(shop_client, llm, questions, message):
    with pytest.raises(zn.ConfigError, match=message):
        shop_client.ask_many(questions)
    assert llm.requests == []
