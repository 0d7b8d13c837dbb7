"""Plans and sessions that release 0.1.0 wrote still open, whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.shop import honest
from zeus_nb.store.replay import turn_fingerprint

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(autouse=True)
def as_it_was_left(isolated, tmp_path):
    shutil.copy(RELEASED / "orders.csv", tmp_path)
    shutil.copytree(RELEASED / "plans", tmp_path / ".zeus" / "plans")
    (tmp_path / ".home").mkdir()
    with closing(sqlite3.connect(tmp_path / ".home" / "sessions.sqlite")) as store:
        store.executescript((RELEASED / "sessions.sql").read_text())


def change(**columns):
    pd.read_csv("orders.csv").assign(**columns).to_csv("orders.csv", index=False)


@pytest.mark.parametrize(
    ("question", "options", "text"),
    [
        ("Which city leads?", {}, "Oslo leads with 1,275."),
        ("Who sells the most?", {}, "Ann sells the most."),
        ("How many orders has the top city?", {}, "It has 2 orders."),
        (
            "Total of the large orders?",
            {"variables": {"least": 500}, "glossary": {"large": "over the least"}},
            "It is 2,110.",
        ),
        ("How much was settled?", {}, "It is 2,498."),
        ("Sales in the latest month?", {}, "It is 958."),
        ("What is the total?", {"share": "schema"}, "Total: 2,573."),
    ],
)
def test_a_plan_replays_on_unchanged_data_and_its_file_is_kept(question, options, text):
    for _ in range(2):
        answer = zn.connect("orders.csv").ask(question, **options)
        assert (answer.replayed, answer.text, answer.warnings) == (True, text, [])
    assert all(
        path.read_bytes() == Path(".zeus/plans", path.name).read_bytes() for path in (RELEASED / "plans").iterdir()
    )


def test_a_follow_ups_plan_and_the_demos_replay():
    assert (
        zn.connect("orders.csv").ask("Which city leads?").ask("And the runner-up?").text == "Pune is second with 910."
    )
    assert zn.connect("demo").ask("How many airlines?").text == "There are 16."


@pytest.mark.parametrize("replayed_before", [False, True])
def test_its_sentence_does_not_stand_over_another_order(replayed_before):
    if replayed_before:
        zn.connect("orders.csv").ask("Who sells the most?")
    change(amount=[340, 910, 75, 1200, 48])
    answer = zn.connect("orders.csv").ask("Who sells the most?")
    assert (answer.replayed, list(answer.df.seller)) == (True, ["Di", "Bob", "Ann"])
    assert "sells the most" not in answer.text


def test_its_latest_month_is_not_replayed_after_a_later_one():
    change(month=["2025-01", "2025-04", "2025-02", "2025-03", "2025-03"])
    answer = zn.connect("orders.csv").ask("Sales in the latest month?")
    assert not answer.replayed
    assert "no longer applies" in answer.warnings[0]


def test_the_sessions_are_listed_and_opened_whole():
    sessions = zn.connect("orders.csv").sessions
    listed = sessions.list()
    review = listed.set_index("name").loc["review"]
    assert (len(listed), review.title, review.turns, review.tags) == (9, "Quarterly review", 2, ["audit"])
    assert list(sessions.open("review").df.text) == ["Oslo leads with 1,275.", "Pune is second with 910."]


def test_a_session_is_continued_with_its_messages_and_results(llm):
    llm.script(honest("select count(*) from r1"))
    answer = zn.connect("orders.csv", model=llm.model()).ask("How many cities?", session="review")
    assert (answer.text, answer.warnings) == ("It is 3.", [])
    roles = [message["role"] for message in llm.requests[0]["messages"]]
    assert roles == ["system", *["user", "assistant", "tool", "assistant"] * 2, "user"]
    change(amount=1)
    zn.connect("orders.csv", model=llm.model()).ask("And now?", session="review")
    assert "Which city leads?" in json.dumps(llm.requests[-1])


def test_a_session_is_not_told_to_a_model_about_another_file_of_that_name(llm):
    change(city="Rome", amount=1)
    llm.script(honest())
    answer = zn.connect("orders.csv", model=llm.model()).ask("Total?", session="review")
    assert "Oslo" not in json.dumps(llm.requests)
    assert "other data" in answer.warnings[0]


def test_a_turn_with_no_results_is_not_taken_for_this_files_by_its_label(llm):
    ending = {"question": "Is zqsecret paid more?", "text": "No.", "stop": "declined", "results": {}, "messages": []}
    ending["fingerprint"] = turn_fingerprint(ending["question"], "declined", [])
    with closing(sqlite3.connect(".home/sessions.sqlite")) as store, store:
        private = "SELECT id FROM sessions WHERE name = 'private'"
        store.execute(f"UPDATE turns SET ending = ? WHERE session = ({private})", [json.dumps(ending)])
    llm.script(honest())
    assert zn.connect("orders.csv", model=llm.model()).ask("Total?", session="private").ok
    assert "zqsecret" not in json.dumps(llm.requests)


def test_a_private_session_stays_private(llm):
    llm.script(honest())
    zn.connect("orders.csv", model=llm.model()).ask("Again?", session="private")
    assert "2573" not in json.dumps(llm.requests)


def test_a_question_that_was_cut_off_is_resumed(llm):
    llm.script(["It is 514.6."])
    assert zn.connect("orders.csv", model=llm.model()).sessions.open("cut").resume().text == "It is 514.6."
