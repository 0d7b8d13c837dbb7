"""The kernel's half of the typeahead. The browser's half is in tests/browser."""

import time
from queue import Queue

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.model_server import Hang, Status, finish, sql
from tests.support.results import MARKUP, page, seen

CITIES = pd.DataFrame({"id": [1, 2], "name": ["Denver", "Dover"], "motto": [MARKUP, None], "people": [715522, 39403]})


@pytest.fixture
def client(llm):
    with zn.connect({"cities": CITIES}, model=llm.model()) as z:
        yield z


def suggestions(box, text):
    replies = Queue()
    box.send = replies.put
    box._handle_custom_msg({"kind": "suggest", "request": "first", "text": text}, [])
    return replies.get(timeout=60)


def pick(box, text):
    box._handle_custom_msg({"kind": "pick", "hit": suggestions(box, text)["hits"][0]}, [])


def ask(box, question):
    box._handle_custom_msg({"kind": "ask", "text": question}, [])


def until(condition):
    limit = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.01)


def panel(box):
    until(lambda: "<progress" not in box._panel)
    return {"text/html": box._panel}


def test_suggestions_tolerate_a_typo_and_call_no_model(client, llm):
    reply = suggestions(client.typeahead(), "denvre")
    assert (reply["request"], reply["hits"][0]["name"], reply["error"]) == ("first", "Denver", None)
    assert llm.requests == []


def test_picking_sets_the_traits_and_shows_the_record_as_text(client):
    box, observed = client.typeahead(), Queue()
    box.observe(lambda change: observed.put((change.new, box.selected.name, len(client.get(change.new)))), "value")
    box.observe(lambda change: observed.put(client.sql("select 1 as n").n[0]), "record")
    pick(box, "denv")
    assert {observed.get(timeout=60), observed.get(timeout=60)} == {(box.selected.id, "Denver", 1), 1}
    assert f"motto {MARKUP} people 715,522" in seen(panel(box))
    assert not page(panel(box)).select("img, script")
    pick(box, "dover")
    assert "motto – people 39,403" in seen(panel(box))


def test_a_question_shows_its_answer(client, llm):
    llm.script([sql("select count(*) as n from cities"), finish("There are 2 cities.")])
    box = client.typeahead()
    ask(box, "How many cities?")
    until(lambda: box.answer)
    assert box.answer.df.n[0] == 2
    assert seen(panel(box)).startswith("There are 2 cities.")


def test_a_pick_stops_the_question_before_it(client, llm):
    llm.script([Hang()])
    box = client.typeahead()
    ask(box, "How many cities?")
    until(lambda: llm.requests)
    pick(box, "denv")
    assert llm.client_left.wait(60)
    assert seen(panel(box)).startswith("Denver")


def test_errors_show_in_the_widget(client, llm):
    assert "towns" in suggestions(client.typeahead("towns"), "denv")["error"]
    llm.script([Status(400, "No such model.")])
    box = client.typeahead()
    ask(box, "How many cities?")
    assert "No such model." in page(panel(box)).select_one("[role=alert]").text
    client.close()
    assert "closed" in suggestions(box, "denv")["error"]
