"""Catalogs as Koten publishes them: stale stamps, the recipes that they teach, and the calls that its client makes."""

import copy
import json

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.model_server import USAGE, Status, call, finish
from tests.support.scripted_zeus import DOCUMENTS, ScriptedZeus, make_catalog
from tests.support.verb_cases import books, library
from tests.support.zeus_server import SCOPE, TOKEN, ZeusServer

pytestmark = pytest.mark.filterwarnings("ignore::zeus_nb.errors.ZeusWarning")

QUESTION = "Who are the authors?"
SCRIPT = [call("find", entity_type="Author"), finish("There are 2 authors.", confidence="high")]


@pytest.fixture
def zeus():
    with ScriptedZeus() as server:
        yield server


@pytest.fixture(scope="module")
def server():
    with ZeusServer(library()) as running:
        yield running


@pytest.fixture(params=["in process", "served"])
def z(request, server):
    local = request.param == "in process"
    with zn.connect(library()) if local else zn.connect(server.url, scope=SCOPE, token=TOKEN) as client:
        yield client


def asked(zeus, llm, script=SCRIPT, **options):
    llm.script(script)
    z = zeus.connect(model=llm.model(), **options)
    answer = z.ask(QUESTION)
    z.flush()
    return answer


def failed_checks(answer):
    return [event.check for event in answer.trace.of(zn.Audited) if not event.passed]


def test_a_stale_stamp_is_not_sent_as_the_hash(zeus, llm):
    true_hash = zeus.catalog["contract"]["hash"]
    zeus.catalog = make_catalog(stamp="md5:stale")
    answer = asked(zeus, llm, company_context="We lend books.")
    assert {request.body["contract_hash"] for request in zeus.seen("create") + zeus.seen("trace")} == {true_hash}
    assert (answer.warnings, failed_checks(answer)) == ([], ["stamp matches content"])
    assert [session["round"] for session in zeus.sessions.values()] == [2]


def test_our_own_server_takes_a_saved_catalog_with_a_stale_stamp(server, llm, tmp_path):
    catalog = server.http.get("/v1/ai/chat_request.json").json()
    catalog["contract"]["hash"] = catalog["_hash"] = "md5:stale"
    (folder := tmp_path / ".config/chat_requests").mkdir(parents=True)
    (folder / "analytics.json").write_text(json.dumps(catalog))
    llm.script([call("find", entity_type="authors"), finish("These are the authors.")])
    with zn.connect(server.url, scope=SCOPE, token=TOKEN, model=llm.model()) as z:
        answer = z.ask(QUESTION)
    assert (answer.warnings, failed_checks(answer)) == ([], ["stamp matches content"])


def recipe(find, reader, by):
    """The published way to a top 3."""
    return [
        {"as": "some", "verb": "find", **find},
        {"as": "sorted", "verb": "order", "ids": "@some.ids", "by": f"field:{by}", "asc": False},
        {"as": "top", "ids": "@sorted.ids", "limit": 3, **reader},
    ]


READERS = [{"verb": "project", "fields": ["pages"]}, {"verb": "get"}, {"verb": "enrich", "with": ["pages"]}]


@pytest.mark.parametrize("reader", READERS, ids=lambda reader: reader["verb"])
def test_a_limit_on_a_reader_gives_the_top_of_a_whole_list(z, reader):
    df = z.pipeline(recipe({"entity_type": "books", "where": {"genre": "poetry"}}, reader, "pages"))
    assert list(df.pages) == list(books[books.genre == "poetry"].pages.nlargest(3))
    assert df.attrs["zeus"]["complete"]


@pytest.mark.parametrize("reader", READERS, ids=lambda reader: reader["verb"])
def test_a_limit_on_a_reader_keeps_the_mark_of_a_cut_list(z, reader):
    df = z.pipeline(recipe({"entity_type": "books", "limit": 100}, reader, "pages"))
    assert list(df.pages) == list(books.pages[:100].nlargest(3))
    assert not df.attrs["zeus"]["complete"]
    [reason] = df.attrs["zeus"]["reasons"]
    assert "100 of 450" in reason


def test_a_limit_that_drops_unsorted_rows_is_marked(z):
    ids = z.find("authors")
    few, every = (z.project(ids, ["name"], limit=limit) for limit in (2, 100))
    pd.testing.assert_frame_equal(few, every[:2])
    assert (few.attrs["zeus"]["complete"], every.attrs["zeus"]["complete"]) == (False, True)


def test_later_steps_read_only_the_limited_rows(z):
    steps = recipe({"entity_type": "books", "where": {"genre": "poetry"}}, READERS[0], "pages")
    df = z.pipeline([*steps, {"as": "up", "verb": "order", "ids": "@top.node_ids", "by": "field:pages"}])
    assert list(df.pages) == sorted(books[books.genre == "poetry"].pages.nlargest(3))


def test_a_limit_is_applied_for_a_server_that_ignores_it(zeus):
    df = zeus.connect().pipeline(recipe({"entity_type": "Book", "limit": 100}, READERS[0], "pages"))
    assert list(df.pages) == sorted((DOCUMENTS[f"book_{n}"]["pages"] for n in range(100)), reverse=True)[:3]
    assert not df.attrs["zeus"]["complete"]


def test_a_limit_that_cannot_hold_on_the_server_is_refused(zeus):
    limited = {"as": "a", "verb": "project", "ids": ["book_1", "book_2"], "fields": ["pages"], "limit": 1}
    with pytest.raises(zn.VerbError, match="Put the limit on the step that lists the ids"):
        zeus.connect().pipeline([limited, {"as": "b", "verb": "get", "ids": "@a.node_ids"}])


def test_the_model_is_offered_what_our_guidance_asks_for(zeus, llm):
    own = {"entity_type": {"type": "string"}, "return": {"type": "string", "enum": ["rows"]}}
    [find] = (verb["function"] for verb in zeus.catalog["verbs"] if verb["function"]["name"] == "find")
    find["parameters"] |= {"properties": own, "additionalProperties": False}
    published = copy.deepcopy(zeus.catalog["verbs"])
    asked(zeus, llm)
    [sent] = (tool["function"] for tool in llm.requests[0]["tools"] if tool["function"]["name"] == "find")
    assert {"order_by", "asc", "limit", "exact"} <= sent["parameters"]["properties"].keys()
    assert sent["parameters"]["properties"]["return"]["enum"] == ["rows", "count"]
    assert zeus.seen("create")[0].body["chat_request"]["verbs"] == published


def test_our_guidance_overrides_the_catalogs(zeus, llm):
    asked(zeus, llm)
    ours = llm.requests[0]["messages"][0]["content"].partition("## Working with results")[2]
    assert all(words in ours for words in ("follow this section", "plain text", "from the brief"))


def returns(zeus):
    return [request for request in zeus.requests if request.path == "/v2/return"]


def test_the_final_return_is_posted(zeus, llm):
    asked(zeus, llm)
    [posted] = returns(zeus)
    assert posted.body == {"summary": "There are 2 authors.", "confidence": "high"}
    assert posted.headers["x-zeus-turn-id"] == zeus.seen("trace")[0].body["turn_id"]
    asked(zeus, llm, [SCRIPT[0], "There are 2 authors."])
    asked(zeus, llm, durable=False)
    assert len(returns(zeus)) == 1


def test_a_refused_return_does_not_stop_the_record(zeus, llm):
    zeus.fail("return", Status(404))
    assert asked(zeus, llm).warnings == []
    assert (len(returns(zeus)), len(zeus.seen("turn"))) == (1, 1)


@pytest.mark.parametrize(("failures", "sessions"), [(1, 1), (5, 0)])
def test_creating_a_session_is_tried_once_more_after_a_500(zeus, llm, failures, sessions):
    zeus.fail("create", Status(500), times=failures)
    answer = asked(zeus, llm)
    assert (len(zeus.seen("create")), len(zeus.sessions), bool(answer.warnings)) == (2, sessions, not sessions)


def test_cached_tokens_are_reported(zeus, llm):

    asked(zeus, llm)
    assert (
        zeus.seen("trace")[0].body["zeus_response"]["tokens"]["cached"]
        == 2 * USAGE["prompt_tokens_details"]["cached_tokens"]
    )
