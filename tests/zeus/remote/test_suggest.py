from urllib.parse import parse_qs

import pytest

from tests.support.model_server import Status
from tests.support.scripted_zeus import NODE_IDS, ScriptedZeus, make_catalog
from zeus_nb.errors import ServerError, VerbError, ZeusWarning


def names(hits):
    return [hit.name for hit in hits]


def test_names_of_every_type_come_in_one_request_and_are_cached(zeus):
    z = zeus.connect()
    book, author = z.suggest("tide")
    assert (book.name, book.entity_type, book.subtitle, book.id) == ("Tides", "Book", "open", NODE_IDS["book_7"])
    assert (author.name, author.entity_type, author.subtitle) == ("Ana Tide", "Author", "Chile")
    assert z.suggest(" tide ") == [book, author]
    assert z.suggest("t") == []
    [request] = zeus.seen("verb")
    assert request.headers["x-zeus-trace-class"] == "direct.interactive"


@pytest.mark.parametrize("verbs", [["pipeline"], ["find", "search", "project"]])
def test_full_text_hits_have_names_and_ids_that_get_takes(zeus, verbs):
    zeus.catalog = make_catalog(verbs=verbs)
    z = zeus.connect()
    hits = z.suggest("sea", "Book")
    assert names(hits) == z.get(hits).title.tolist() == ["Volume 3", "Tides"]


def test_names_are_still_found_when_full_text_search_is_broken(zeus):
    zeus.fail("verb", lambda request: Status(500) if "fts" in str(request.body) else None)
    with pytest.warns(ZeusWarning, match="may be missing"):
        assert names(zeus.connect().suggest("Tides", "Book")) == ["Tides"]


def test_a_failure_is_not_an_empty_list(zeus):
    z = zeus.connect()
    with pytest.raises(VerbError, match="no entity type"):
        z.suggest("tide", "Poem")
    zeus.fail("verb", Status(502))
    with pytest.raises(ServerError):
        z.suggest("tide")


def test_records_listed_by_a_server_that_ignores_query_are_not_suggested(zeus):
    zeus.fail("verb", lambda request: [step.pop("query", None) for step in request.body["steps"]] and None)
    assert names(zeus.connect().suggest("Tides")) == ["Tides"]


def test_couchbase_names_the_hits_of_an_old_server(zeus):
    zeus.catalog = make_catalog(verbs=["find", "search", "project"])
    nameless = Status(200, {"result": {"rows": [{"id": "book_3"}, {"id": "book_7"}]}})
    zeus.fail("verb", lambda request: nameless if request.path.endswith("project") else None)
    with ScriptedZeus() as couchbase:
        couchbase.fail("other", Status(200, {"results": [{"doc_key": "book_7", "title": "Tides"}]}))
        z = zeus.connect(collection="a` UNION x", couchbase={"url": couchbase.url, "username": "u", "password": "p"})
        assert names(z.suggest("sea", "Book")) == ["book_3", "Tides"]
    [request] = couchbase.requests
    assert parse_qs(request.body.decode())["statement"] == [
        "SELECT META().id AS doc_key, `title`, `shelf` FROM `library`.`_default`.`a`` UNION x` "
        'USE KEYS ["book_3", "book_7"]'
    ]
    assert "x-zeus-session" not in request.headers
