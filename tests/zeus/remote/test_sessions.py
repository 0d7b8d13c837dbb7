"""Durable sessions, the contract and its audit, and memory."""

import subprocess
import sys
import threading

import pytest

from tests.support.model_server import Hang, Status, call, finish, together
from tests.support.scripted_zeus import SCOPE, TOKEN, make_catalog
from tests.zeus.remote.test_catalogs import OWN, shelve
from zeus_nb.agent.events import Audited
from zeus_nb.errors import ConfigError, ContractError, ZeusWarning
from zeus_nb.zeus.protocol.catalog import contract_hash
from zeus_nb.zeus.remote import exchange

pytestmark = pytest.mark.filterwarnings("error::zeus_nb.errors.ZeusWarning")

QUESTION = "Who are the authors?"
FIND = call("find", entity_type="Author")


def find_then_answer(request):
    return FIND if request["messages"][-1]["role"] == "user" else finish("There are 2 authors.")


@pytest.fixture
def connect(zeus, llm):
    llm.script(find_then_answer)
    return lambda **options: zeus.connect(model=llm.model(), **options)


def failed_checks(answer):
    return [event.check for event in answer.trace.of(Audited) if not event.passed]


def test_a_conversation_is_recorded_round_by_round(zeus, connect):
    z = connect(company_context="We lend books.")
    first = z.ask(QUESTION)
    second = first.ask("And again?")
    z.flush()
    assert not first.warnings + second.warnings
    assert (len(first.trace.of(Audited)), failed_checks(first), failed_checks(second)) == (7, [], [])
    [create] = zeus.seen("create")
    assert (create.body["contract_id"], create.body["contract_hash"]) == ("library-1", zeus.catalog["contract"]["hash"])
    assert "We lend books." in create.body["chat_request"]["messages"][0]["content"]
    assert [request.body["round"] for request in zeus.seen("trace")] == [1, 3]
    assert [request.body["round"] for request in zeus.seen("turn")] == [2, 3]
    [(session_id, session)] = zeus.sessions.items()
    assert [message["role"] for message in session["conversation"]] == ["user", "assistant", "tool", "assistant"] * 2
    one, two = (request.headers for request in zeus.seen("verb"))
    assert one["x-zeus-chat-id"] == two["x-zeus-chat-id"]
    assert one["x-zeus-turn-id"] != two["x-zeus-turn-id"]
    assert (two["x-zeus-chat-session-id"], two["x-zeus-trace-class"]) == (session_id, "agent")
    assert len(two["x-zeus-mini-sha12"]) == 12


def test_create_overlaps_the_model_and_the_answer_does_not_wait_for_the_commit(zeus, llm, connect):
    verb_arrived, answered = threading.Event(), threading.Event()
    zeus.fail("create", lambda _: None if verb_arrived.wait(10) else Status(400))
    zeus.fail("verb", lambda _: verb_arrived.set())
    zeus.fail("trace", lambda _: None if answered.wait(10) else Status(400))
    z = connect()
    assert not z.ask(QUESTION).warnings
    assert not zeus.seen("turn")
    answered.set()
    z.close()
    assert len(zeus.seen("turn")) == 1


def test_the_failed_hop_is_the_primary_and_goes_last(zeus, llm, connect):
    llm.script([together(FIND, call("find", entity_type="Poem"), FIND), finish("There are 2 authors.")])
    z = connect()
    z.ask(QUESTION)
    z.flush()
    traces = [request.body for request in zeus.seen("trace")]
    hops = traces[-1]["zeus_response"]["tool_hops"]
    assert {trace["req_id"] for trace in traces} == {hop["req_id"] for hop in hops}
    assert [hop["req_id"] for hop in hops if "error" in hop] == [traces[-1]["req_id"]]
    assert (len(traces), traces[-1]["outcome"]) == (3, "error")


def test_a_new_session_follows_a_change_of_mode_or_a_lost_one(zeus, connect):
    z = connect()
    answer = z.ask(QUESTION).ask("And now?", mode="fraud")
    z.flush()
    assert len(zeus.sessions) == 2
    zeus.sessions.clear()
    assert answer.ask("And now?", mode="fraud").ok
    z.flush()
    assert [session["round"] for session in zeus.sessions.values()] == [2]


def test_durable_false_sends_no_session(zeus, connect):
    z = connect(durable=False)
    assert len(z.ask(QUESTION).trace.of(Audited)) == 4
    z.flush()
    assert {request.route for request in zeus.requests} == {"login", "catalog", "verb"}


def test_an_unstamped_catalog_gets_a_computed_hash(zeus, connect):
    zeus.catalog = make_catalog(stamp=None)
    answer = connect().ask(QUESTION)
    assert zeus.seen("create")[0].body["contract_hash"] == contract_hash(zeus.catalog)
    assert "catalog is stamped" in failed_checks(answer)
    assert not answer.warnings


def test_a_refused_catalog_is_fetched_again(zeus, connect, tmp_path):
    shelve(tmp_path / ".config/chat_requests" / OWN, make_catalog("Out of date."))
    answer = connect().ask(QUESTION)
    assert zeus.seen("create")[-1].body["contract_hash"] == zeus.catalog["contract"]["hash"]
    assert (len(zeus.seen("create")), failed_checks(answer)) == (2, [])
    assert "%zeus sync" in answer.warnings[0]


def test_a_refusal_that_stands_is_a_warning(zeus, connect):
    zeus.fail("create", Status(409, {"error": "contract_mismatch"}))
    answer = connect().ask(QUESTION)
    assert len(zeus.seen("create")) == 2
    assert answer.ok
    assert "contract_mismatch" in answer.warnings[0]
    assert {"no drift on session", "session is recorded"} <= set(failed_checks(answer))


def test_a_verb_refused_for_its_contract(zeus, connect):
    z = connect()
    zeus.fail("verb", Status(409), times=1)
    assert len(z.find("Author")) == 2
    zeus.fail("verb", Status(409))
    with pytest.raises(ContractError, match="%zeus sync"):
        z.find("Author")
    assert (len(zeus.seen("verb")), len(zeus.seen("catalog"))) == (4, 3)


def test_a_prompt_that_ends_in_a_line_break_keeps_its_stamp(zeus, connect, tmp_path):
    filed = make_catalog("Mine.\n", brief="")
    shelve(tmp_path / ".config/chat_requests" / OWN, filed)
    connect().ask(QUESTION)
    assert contract_hash(zeus.seen("create")[0].body["chat_request"]) == filed["contract"]["hash"]


def test_drift_is_visible_wherever_it_is_found(zeus, connect):
    bound = {"zeus": {"scope_contracts": {SCOPE: {"contract_id": "mine", "contract_hash": "md5:other"}}}}
    assert "config binds md5:other" in connect(config=bound).ask(QUESTION).warnings[0]
    assert zeus.seen("create")[0].body["contract_id"] == "mine"
    z = connect()
    first = z.ask(QUESTION)
    z.flush()
    for session in zeus.sessions.values():
        session["hash"] = "md5:other"
    assert "drift" in first.ask("Again?").warnings[0]
    z.flush()
    zeus.fail("trace", Status(201, {"contract_status": "drift"}))
    z.ask(QUESTION)
    with pytest.warns(ZeusWarning, match="drift"):
        z.flush()
    zeus.fail("create", Status(201, {"session_id": "s", "round": 1, "contract_status": "drift"}))
    zeus.sessions["s"] = {"round": 1, "conversation": []}
    assert "drift" in z.ask(QUESTION).warnings[0]


def test_a_slow_session_does_not_hold_up_the_answer(zeus, connect, monkeypatch):
    monkeypatch.setattr(exchange, "SETTLE_SECONDS", 0.01)
    zeus.fail("create", Hang())
    z = connect()
    assert "slow" in z.ask(QUESTION).warnings[0]
    zeus.closing.set()
    with pytest.warns(ZeusWarning, match="not fully recorded"):
        z.flush()


def test_a_script_that_just_ends_still_commits(zeus, llm, connect):
    """Each reply closes its connection, so the commit has to look the host up again while Python exits."""
    zeus.fail("trace", lambda _: threading.Event().wait(0.3) or Status(200, {}, {"Connection": "close"}))
    url = zeus.url.replace("127.0.0.1", "localhost")
    code = f"""
import zeus_nb as zn
zn.connect({url!r}, scope={SCOPE!r}, token={TOKEN!r}, model=zn.Model("m", base_url={llm.url!r})).ask({QUESTION!r})
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr, len(zeus.seen("turn"))) == (0, "", 1)


def test_memory_is_opt_in_and_written_only_when_asked(zeus, llm, connect):
    connect().ask(QUESTION)
    assert not zeus.seen("memory")
    z = connect(memory=True)
    z.remember("I only care about living authors.", kind="profile")
    z.ask(QUESTION)
    assert "living authors" in llm.requests[-1]["messages"][0]["content"]
    assert [(note["type"], note["bucket"]) for note in zeus.notes] == [("profile", "library")]
    with pytest.raises(ConfigError, match="password or a key"):
        z.remember("my password: hunter2, do not forget")


@pytest.mark.parametrize("fault", [Status(404), Status(500), Hang()])
def test_recall_fails_open(zeus, connect, fault):
    zeus.fail("memory", fault)
    answer = connect(memory=True).ask(QUESTION)
    assert answer.ok
    assert "No remembered notes" in answer.warnings[0]
