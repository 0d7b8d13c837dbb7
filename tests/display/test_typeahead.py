"""The kernel's half of the search box and of the ask box. The browser's half is in tests/browser."""

from queue import Queue

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.model_server import Hang, Status, finish, sql
from tests.support.results import MARKUP, page, seen, until
from zeus_nb.notebook.typeahead import AskBox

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


def test_a_wrong_type_is_told_at_once(client):
    with pytest.raises(zn.VerbError, match=r"no citys to search\. Did you mean cities\?"):
        client.typeahead("citys")


def test_the_ask_box_completes_tables_columns_metrics_and_values():
    towns = pd.DataFrame({"home_state": [f"New State {n}" for n in range(40)] * 2, "people": 1})
    with zn.connect({"towns": towns}, glossary={"population": "sum(people)"}) as z:
        box = AskBox(z, {})
        offered = {typed: suggestions(box, typed)["hits"] for typed in ("all to", "by home s", "po", "In new state 3")}
    assert [(hit["id"], hit["entity_type"]) for hits in offered.values() for hit in hits[:1]] == [
        ("all towns", "table"),
        ("by home state", "column of towns"),
        ("population", "glossary"),
        ("In New State 30", "home state"),
    ]


def test_the_ask_box_starts_with_questions_that_can_be_answered():
    with zn.connect({"sales": pd.DataFrame({"region": list("NSNS"), "amount": [1, 3, 5, 7]})}) as z:
        offered = AskBox(z, {})._offers
        assert offered
        assert all(z.ask(question).ok for question in offered)


def test_a_choice_of_a_clarify_is_offered_and_asked():
    trips = pd.DataFrame({"departure_delay": [1, 3], "arrival_delay": [5, 7]})
    with zn.connect({"trips": trips}) as z:
        box = AskBox(z, {})
        ask(box, "average delay")
        until(lambda: box.answer)
        assert (box.answer.stop, len(box._offers)) == ("clarify", 2)
        ask(box, next(choice for choice in box._offers if "arrival" in choice))
        until(lambda: box.answer)
        assert (box.answer.df.iloc[0, 0], box._offers) == (6, [])


def test_errors_show_in_the_widget(client, llm):
    llm.script([Status(400, "No such model.")])
    box = client.typeahead()
    ask(box, "How many cities?")
    assert "No such model." in page(panel(box)).select_one("[role=alert]").text
    client.close()
    assert "closed" in suggestions(box, "denv")["error"]
