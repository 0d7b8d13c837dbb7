import gc
import json
import os
import signal
import sqlite3
import stat
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pytest

import zeus_nb as zn
from tests.support.model_server import Hang, Status, sql
from tests.support.shop import TOTAL, honest

ROOT = Path(__file__).parents[2]


def asker(llm, session, questions, fatal_cursor=0):
    command = [sys.executable, "-m", "tests.store.asker", llm.url, session, str(questions), str(fatal_cursor)]
    return subprocess.Popen(command, cwd=ROOT)


def until(condition):
    while not condition():
        time.sleep(0.01)


def test_sessions_are_listed_opened_and_deleted(shop_client, llm, shop):
    llm.script(honest())
    session = shop_client.sessions.new("q3", title="Third quarter")
    session.ask("Total?", tags="audit", metadata={"ticket": 7})
    session.ask("Again?")
    sessions = zn.connect({"orders": shop}).sessions
    row = sessions.list().iloc[0]
    assert (row["name"], row.title, row.turns, row.total_tokens, row.tags) == ("q3", "Third quarter", 2, 440, ["audit"])
    assert sessions.latest().id == sessions.open(session.id[:8]).id == session.id
    assert list(sessions.open("q3").df.question) == ["Total?", "Again?"]
    with pytest.raises(zn.SessionError, match="already"):
        sessions.new("q3")
    sessions.delete("q3")
    assert sessions.list().empty
    with pytest.raises(zn.SessionError, match="deleted"):
        session.ask("Still there?")


def test_the_store_is_private_and_holds_no_key(llm, shop, tmp_path):
    llm.script(honest())
    zn.connect({"orders": shop}).ask("Total?", model=llm.model(api_key="canary-key"))
    files = [path for folder in (".home", ".zeus") for path in (tmp_path / folder).rglob("*") if path.is_file()]
    assert not any(b"canary-key" in path.read_bytes() for path in files)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / ".home").glob("sessions*")} == {0o600}


@pytest.mark.parametrize("fault", ["damaged", "newer"])
def test_a_store_that_cannot_be_used_costs_a_warning_and_is_left_alone(shop_client, llm, tmp_path, fault):
    path = tmp_path / ".home" / "sessions.sqlite"
    path.parent.mkdir()
    if fault == "damaged":
        path.write_bytes(b"not a database" * 100)
    else:
        sqlite3.connect(path).executescript("PRAGMA journal_mode = WAL; PRAGMA user_version = 99").connection.close()
    before = path.read_bytes()
    llm.script(honest())
    with pytest.warns(zn.ZeusWarning, match="ZEUS_NB_HOME"):
        assert shop_client.ask("Total?").ask("Again?").ok
    assert path.read_bytes() == before


def test_a_busy_session_refuses_a_second_run_in_any_process(shop_client, llm):
    llm.script([Hang()])
    other = asker(llm, "shared", 1)
    until(lambda: llm.requests or other.poll() is not None)
    with pytest.raises(zn.SessionBusyError):
        shop_client.ask("Total?", session="shared")
    other.kill()
    other.wait()
    llm.script([Hang()])
    with shop_client.submit("Total?", session="shared") as run:
        for use in (lambda: run.session.ask("Total?"), lambda: shop_client.sessions.delete("shared")):
            with pytest.raises(zn.SessionBusyError):
                use()


def test_a_process_killed_at_each_step_loses_no_turn_and_resumes(shop_client, llm):
    llm.script(honest())
    steps = [event.cursor for event in shop_client.ask("Question 0?", replay=False).trace.events]
    processes = {cursor: asker(llm, f"killed-{cursor}", 2, cursor) for cursor in steps}
    assert [process.wait() for process in processes.values()] == [-signal.SIGKILL] * len(steps)
    saved_rounds = set()
    for cursor in steps:
        session = shop_client.sessions.open(f"killed-{cursor}")
        if point := session.resume_point():
            assert list(session.df.question) == ["Question 1?"]
            llm.requests.clear()
            answer = session.resume(replay=False)
            assert (answer.text, len(llm.requests)) == ("It is 2573.", 2 - point.rounds)
            saved_rounds.add(point.rounds)
        assert list(session.df.text) == ["It is 2573."] * 2
    assert saved_rounds >= {0, 1}


def test_two_processes_on_one_store_lose_nothing(shop_client, llm):
    llm.script(honest())
    assert [process.wait() for process in [asker(llm, name, 25) for name in "ab"]] == [0, 0]
    listed = shop_client.sessions.list().sort_values("name")
    assert (list(listed.turns), list(listed.requests)) == ([25, 25], [50, 50])


def test_a_failed_question_resumes_as_private_as_it_began(shop_client, llm):
    llm.script([sql(TOTAL), Status(403), "Done."])
    with pytest.raises(zn.ModelError):
        shop_client.ask("Total?", share="schema")
    session = shop_client.sessions.latest(unfinished=True)
    assert session.resume().df.total[0] == 2573
    assert "2573" not in json.dumps(llm.requests)
    with pytest.raises(zn.SessionError, match="nothing to resume"):
        session.resume()


def test_compacting_shortens_the_prompt_and_keeps_results(shop_client, llm):
    llm.script(honest("from orders, range(4)"))
    session = shop_client.ask("First?").ask("Second?").session
    before, after = session.context(), session.compact()
    assert (before.whole_turns, after.whole_turns) == (2, 0)
    assert after.tokens < before.tokens / 2
    llm.script(honest("select count(*) from r1"))
    assert session.ask("Third?").text == "It is 20."


def test_the_prompt_and_memory_stay_bounded_over_300_turns(shop_client, llm):
    sizes, answer = [], honest("from orders")

    def script(request):
        sizes.append(len(json.dumps(request)))
        llm.requests.clear()
        llm.headers.clear()
        return answer(request)

    llm.script(script)
    session = shop_client.sessions.new()
    for number in range(300):
        if number == 250:
            tracemalloc.start()
        assert session.ask(f"Question {number}?", replay=False).ok
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert max(sizes) < 30_000
    assert kept < 500_000
    assert len(session.df) == 300
    assert os.listdir(Path(os.environ["ZEUS_NB_HOME"], "locks")) == ["opening"]  # noqa: PTH208
