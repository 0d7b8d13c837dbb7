"""Which conversation a cell continues, however the cells are run."""

import json
import os
import random
import re
import time

import pytest

import zeus_nb as zn
from tests.support.model_server import Hang, ModelServer, Status, sql
from tests.support.shop import BY_CITY, TOTAL, honest
from zeus_nb.store.database import SessionDatabase, StoreError


def history(llm):
    """The questions in the last request."""
    return [one["content"].split("\n")[0] for one in llm.requests[-1]["messages"] if one["role"] == "user"]


def restart(shell):
    """Forget all that the magics remember, as a new kernel would."""
    del shell.magics_manager.magics["line"]["zeus"]
    zn.load_ipython_extension(shell)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_follow_up_that_is_run_again_follows_the_same_cell_and_says_so(connected, llm, has_ids):
    llm.script(honest(BY_CITY))
    cells = {"a": "--share schema A?", "b": "--fresh --follow B?", "c": "C?"}
    for cell in "abcb":
        answer = connected.run(f"%zeus ask {cells[cell]}", cell if has_ids else None)
    assert history(llm) == ["A?", "B?"]
    assert "Oslo" not in json.dumps(llm.requests[-1])
    assert "Follows: A?" in str(answer)


def test_it_follows_the_latest_run_of_that_cell(connected, llm):
    for cell, line in [("a", "A?"), ("b", "--follow B?"), ("a", "Changed?"), ("c", "C?"), ("b", "--follow B?")]:
        connected.run(f"%zeus ask {line}", cell)
    assert history(llm) == ["Changed?", "B?"]


def test_the_same_words_in_another_cell_follow_their_own_question(connected, llm):
    for cell, line in enumerate(["A?", "--follow By month?", "C?", "--follow By month?"]):
        connected.run(f"%zeus ask {line}", str(cell))
    assert history(llm) == ["C?", "By month?"]


def test_in_a_new_kernel_it_follows_the_same_cell_unless_the_cells_run_from_the_top(connected, llm):
    setup = f"%zeus model scripted --base-url {llm.url}\n%zeus connect orders --no-replay"
    for cell, line in [("a", "--share schema A?"), ("b", "--follow B?"), ("c", "C?")]:
        connected.run(f"%zeus ask {line}", cell)
    restart(connected)
    connected.run(setup)
    connected.run("%zeus ask --follow B?", "b")
    assert history(llm) == ["A?", "B?"]
    restart(connected)
    connected.run(setup)
    connected.run("%zeus ask In place of A?", "x")
    connected.run("%zeus ask --follow B?", "b")
    assert history(llm)[-1] == "B?"
    assert "In place of A?" in json.dumps(llm.requests[-1])
    assert "2573" not in json.dumps(llm.requests[-1])


@pytest.mark.parametrize("failure", [[Status(403)], ["Cannot answer: no."]])
def test_a_follow_up_passes_over_a_question_that_failed(connected, llm, failure):
    connected.run("%zeus ask A?", "a")
    llm.script(failure)
    with pytest.raises(zn.ZeusError):
        connected.run("%zeus ask Unrelated?", "c")
    llm.script(honest())
    connected.run("%zeus ask --follow B?", "b")
    assert history(llm) == ["A?", "B?"]


def test_a_follow_up_is_private_if_its_cell_was_last_asked_so_and_failed(connected, llm):
    connected.run("%zeus ask A?", "a")
    connected.run("%zeus ask --follow B?", "b")
    llm.script([Status(403)])
    with pytest.raises(zn.ModelError):
        connected.run("%zeus ask --share schema Changed?", "a")
    llm.script(honest(BY_CITY))
    connected.run("%zeus ask --fresh --follow B?", "b")
    assert "Oslo" not in json.dumps(llm.requests[-1])


@pytest.mark.filterwarnings("ignore::zeus_nb.ZeusWarning")
def test_follow_ups_and_settings_outlast_a_store_that_is_lost(connected, llm, monkeypatch):
    def lost(*_, **__):
        raise StoreError("The session store failed.")

    llm.script(honest(BY_CITY))
    with pytest.raises(zn.NoAnswerError):
        connected.run("%zeus ask --session s --permission deny D?", "d")
    connected.run("%zeus ask --share schema A?", "a")
    connected.run("%zeus ask --follow B?", "b")
    working = SessionDatabase.transaction
    monkeypatch.setattr(SessionDatabase, "transaction", lambda db, **how: lost() if db.folder else working(db, **how))
    connected.run("%zeus ask --follow New?", "n")
    connected.run("%zeus ask C?", "c")
    assert connected.run("%zeus ask --fresh --follow B?", "b").ok
    assert "Oslo" not in json.dumps(llm.requests[-1])
    with pytest.raises(zn.NoAnswerError, match="denied"):
        connected.run("%zeus ask --session s E?", "e")


def test_a_session_cell_that_is_typed_over_keeps_its_earlier_turn(connected, llm):
    connected.run("%zeus ask --session s A?", "a")
    answer = connected.run("%zeus ask --session s And by month?", "a")
    assert history(llm) == list(answer.session.df.question) == ["A?", "And by month?"]


def test_a_cell_that_stops_when_it_is_run_again_keeps_its_good_turn(connected, llm):
    session = connected.run("%zeus ask --fresh --session s A?", "a").session
    llm.script(["Cannot answer: no."])
    with pytest.raises(zn.NoAnswerError):
        connected.run("%zeus ask --fresh --session s A?", "a")
    assert list(session.df.text) == ["It is 2573."]


def test_a_new_named_conversation_says_so(connected):
    assert "New conversation: q3" in str(connected.run("%zeus ask --session q3 A?"))
    assert "Did you mean q3?" in connected.run("%zeus ask --session Q3 B?").warnings[0]


def test_plans_replay_without_the_key(shell, llm, monkeypatch):
    llm.script(honest())
    cell = f"%zeus model m --base-url {llm.url} --api-key-env MY_KEY\n%zeus connect orders\n%zeus ask Total?"
    monkeypatch.setenv("MY_KEY", "sk-canary")
    shell.run(cell)
    monkeypatch.delenv("MY_KEY")
    assert shell.run(cell).replayed
    with pytest.raises(zn.ConfigError, match="not set"):
        shell.run("%zeus ask Something new?")


def test_the_session_list_shows_every_named_one_and_no_replays(connected, capsys):
    connected.run("%zeus ask --session first A?")
    for number in range(70):
        connected.run(f"%zeus ask Question {number // 2}?")
        if number == 35:
            connected.run("%zeus ask --session middle A?")
    capsys.readouterr()
    assert len(connected.run("%zeus sessions")) == 37
    shown = capsys.readouterr().out
    assert re.findall("^(first|middle)", shown, re.MULTILINE) == ["middle", "first"]
    assert len(connected.run("%zeus sessions --all")) == 72


def test_resume_binds_the_variable_after_other_questions_and_in_a_new_kernel(connected, llm):
    llm.script([sql(TOTAL), Status(403)])
    with pytest.raises(zn.ModelError):
        connected.run("%zeus ask -o s Total?")
    restart(connected)
    llm.script(honest())
    connected.run(f"%zeus model scripted --base-url {llm.url}\n%zeus connect orders\n%zeus ask Other?\n%zeus resume")
    assert connected.user_ns["s"].total[0] == 2573


def test_a_background_question_can_be_stopped_and_resumed(connected, llm):
    connected.run("%zeus ask A?")
    llm.script([Hang()])
    run = connected.run("%zeus ask --background --follow -o s B?")
    until(lambda: len(llm.requests) == 3)
    connected.run("%zeus stop")
    until(lambda: run.done)
    llm.script(honest())
    connected.run("%zeus resume")
    assert (history(llm), connected.user_ns["s"].total[0]) == (["A?", "B?"], 2573)


def cell_for(rng, number, asked):
    """A new cell, or an earlier one to run again: its id, its flags and its question."""
    if asked and rng.random() < 0.35:
        return rng.choice(asked)
    flags = rng.choice(["", "--follow", "--follow", "--session s", "--session t"]) + " --share schema" * (
        rng.random() < 0.3
    )
    asked.append((f"cell{number}", flags, f"Question {number}?"))
    return asked[-1]


@pytest.mark.parametrize("seed", range(6))
def test_no_value_reaches_a_request_that_should_not_hold_it_in_any_order_of_cells(shell, tmp_path, seed):
    """Both folders have the same files and cells. A value may reach only its own folder's model, and no conversation
    in which any question was private, since no cell here ever asks for rows."""
    rng, asked, private_questions, checked = random.Random(seed), [], set(), 0
    with ModelServer(honest("select name from data")) as hr, ModelServer(honest("select name from data")) as shop:
        models = {"hr": hr, "shop": shop}
        for number in range(45):
            if number == 0 or rng.random() < 0.2:
                folder = rng.choice(list(models))
                (tmp_path / folder).mkdir(exist_ok=True)
                os.chdir(tmp_path / folder)
                (tmp_path / folder / "data.csv").write_text(f"name,n\nzq{folder},1\n")
                restart(shell)
                shell.run(f"%zeus model m --base-url {models[folder].url}\n%zeus connect data.csv --no-replay")
            cell, flags, question = cell_for(rng, number, asked)
            models[folder].requests.clear()
            try:
                answer = shell.run(f"%zeus ask {flags} {question}", cell)
            except zn.SessionError:  # There is nothing to follow in this folder yet.
                continue
            requests = json.dumps(models[folder].requests)
            earlier = {(folder, one) for one in re.findall(r"Question \d+\?", requests)}
            if "schema" in flags or earlier & private_questions:
                assert "zq" not in requests, (flags, answer.session.df)
                checked += 1
            if "schema" in flags or ("zq" not in requests and "--follow" in flags):
                private_questions.add((folder, question))
            assert set(re.findall(r"zq[a-z]+", requests)) <= {f"zq{folder}"}
    assert checked
