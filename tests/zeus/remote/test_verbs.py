"""The verbs against a server that caps silently and gives thin rows."""

import pandas as pd
import pytest

from tests.support.model_server import Status
from tests.support.scripted_zeus import BOOK_FIELDS, DOCUMENTS, NODE_IDS, make_catalog
from zeus_nb.errors import IncompleteWarning, ProtocolError, VerbError, ZeusWarning

pytestmark = pytest.mark.filterwarnings("error::zeus_nb.errors.ZeusWarning")

RARE = {"shelf": "rare"}
MOST_PAGES = sorted((book["pages"] for book in DOCUMENTS.values() if "pages" in book), reverse=True)


def find(name, **arguments):
    return {"as": name, "verb": "find", "entity_type": "Book", **arguments}


def test_find_gives_real_columns_in_one_request(zeus):
    df = zeus.connect().find("Book", RARE)
    assert list(df.columns) == [*BOOK_FIELDS, "node_id", "doc_key"]
    assert df[BOOK_FIELDS].to_dict("records") == [DOCUMENTS[f"book_{n}"] for n in range(5)]
    assert df.attrs["zeus"]["complete"]
    [request] = zeus.seen("verb")
    assert request.path == "/v2/library/_default/_default/pipeline"
    assert request.headers["x-zeus-scope"] == "library/_default"
    assert request.headers["x-zeus-mode"] == "analytics"
    assert "authorization" not in request.headers


def test_a_server_without_pipelines_gives_the_same_frame(zeus):
    expected = zeus.connect().find("Book", RARE)
    zeus.catalog = make_catalog(verbs=["find", "project"])
    pd.testing.assert_frame_equal(zeus.connect().find("Book", RARE), expected)
    assert [request.path.rsplit("/")[-1] for request in zeus.seen("verb")] == ["pipeline", "find", "project"]


def test_no_rows_still_have_columns(zeus):
    df = zeus.connect().find("Book", {"shelf": "none"})
    assert df.empty
    assert list(df.columns) == [*BOOK_FIELDS, "node_id", "doc_key"]


@pytest.mark.parametrize(
    ("arguments", "rows"),
    [({}, 200), ({"limit": 500}, 200), ({"limit": 10}, 10), ({"order_by": "field:pages"}, 200)],
)
def test_a_full_page_is_incomplete(zeus, arguments, rows):
    with pytest.warns(IncompleteWarning, match=f"stopped at {rows} rows"):
        df = zeus.connect().find("Book", **arguments)
    assert len(df) == rows
    assert not df.attrs["zeus"]["complete"]


def test_a_top_n_and_a_count_are_exact(zeus):
    z = zeus.connect()
    assert z.find("Book", order_by="field:pages", asc=False, limit=3).pages.tolist() == MOST_PAGES[:3]
    assert z.find("Book", return_="count").to_dict("list") == {"count": [450]}


def test_an_estimate_is_not_a_count(zeus):
    with pytest.warns(IncompleteWarning, match="estimate"):
        zeus.connect().find("Book", return_="count", exact=False)


def test_a_server_that_ignores_order_by_is_found_out(zeus):
    zeus.fail("verb", lambda request: request.body["steps"][0].pop("order_by") and None)
    with pytest.warns(IncompleteWarning, match="did not sort by pages"):
        zeus.connect().find("Book", order_by="field:pages", asc=False, limit=3)


def test_a_cut_early_step_makes_the_last_one_incomplete(zeus):
    rank = {"as": "top", "verb": "order", "ids": "@all.node_ids", "by": "field:pages", "asc": False, "limit": 3}
    z = zeus.connect()
    with pytest.warns(IncompleteWarning, match=r"Step all \(find\) stopped at 100"):
        assert len(z.pipeline([find("all", limit=100), rank])) == 3
    assert z.pipeline([find("all", where=RARE), rank]).pages.tolist() == [248, 211, 174]


def test_a_cut_step_that_the_result_does_not_read_is_harmless(zeus):
    assert len(zeus.connect().pipeline([find("all"), find("rare", where=RARE)])) == 5


def test_a_step_of_unknown_size_is_not_assumed_whole(zeus):
    rank = {"as": "top", "verb": "order", "ids": "@all.node_ids", "by": "field:pages", "limit": 3}
    zeus.fail("verb", lambda request: request.body["return"].remove("all"))
    with pytest.warns(IncompleteWarning, match="did not say"):
        zeus.connect().pipeline([find("all"), rank])


def test_several_counts_in_one_pipeline(zeus):
    steps = [find(shelf, where={"shelf": shelf}, **{"return": "count"}) for shelf in ("rare", "open")]
    df = zeus.connect().pipeline(steps, return_=["rare", "open"])
    assert df.to_dict("list") == {"count": [5, 445], "step": ["rare", "open"]}


def test_a_terminating_pipeline_gives_its_rows(zeus):
    assert len(zeus.connect().pipeline([find("rare", where=RARE)], summary="Five.")) == 5


def test_full_text_hits_get_their_fields(zeus):
    df = zeus.connect().search("Book", "sea")
    assert list(df.columns) == [*BOOK_FIELDS, "node_id", "doc_key", "score"]
    assert df[["title", "score"]].to_numpy().tolist() == [["Volume 3", 2.0], ["Tides", 1.99]]


def test_node_ids_of_full_text_hits_are_mended_or_refused(zeus):
    hits = {"as": "hits", "verb": "search", "strategy": "fts", "entity_type": "Book", "query_text": "sea"}
    z = zeus.connect()
    df = z.pipeline([hits, {"as": "rows", "verb": "project", "ids": "@hits.ids", "fields": ["title"]}])
    assert df.title.tolist() == ["Volume 3", "Tides"]
    with pytest.raises(VerbError, match="full-text hits have no node ids"):
        z.pipeline([hits, {"as": "rows", "verb": "get", "ids": "@hits.ids"}])


def test_get_opens_a_snippet(zeus):
    df = zeus.connect().get(NODE_IDS["book_7"])
    assert df.to_dict("records") == [DOCUMENTS["book_7"] | {"node_id": NODE_IDS["book_7"], "doc_key": "book_7"}]


def test_missing_stubs_are_not_rows(zeus):
    with pytest.warns(ZeusWarning, match="no record was found for 1 of the ids"):
        df = zeus.connect().project(["book_7", "nobody"], ["title"])
    assert df.title.tolist() == ["Tides"]


def test_more_ids_than_a_server_lists(zeus):
    with pytest.warns(IncompleteWarning, match="only 200 of its 300 ids"):
        zeus.connect().project([f"book_{n}" for n in range(300)], ["title"])


@pytest.mark.parametrize(
    ("verb", "arguments", "message"),
    [
        ("find", {"entity_type": "book"}, 'no entity type "book".*Book'),
        ("find", {"entity_type": "Books", "return": "count"}, "no entity type"),
        ("find", {"entity_type": "Book", "where": {"page": 1}}, 'no field "page".*pages'),
        ("find", {"entity_type": "Book", "where": {"blurb": "sea"}}, "Use search"),
        ("find", {"entity_type": "Book", "where": {"pages": {"$gt": 1}}}, "equals"),
        ("find", {"entity_type": "Book", "order_by": "field:price"}, 'no field "price"'),
        ("project", {"ids": ["book_1"], "fields": ["titel"]}, 'no field "titel".*title'),
        ("../session", {}, "no verb"),
    ],
)
def test_what_a_server_would_answer_with_nothing_is_an_error(zeus, verb, arguments, message):
    with pytest.raises(VerbError, match=message):
        zeus.connect().call(verb, arguments)


def test_an_argument_that_the_catalog_offers_passes(zeus):
    zeus.catalog["verbs"] = [{"function": {"name": "find", "parameters": {"properties": {"as_of": {}}}}}]
    zeus.connect().find("Book", return_="count", as_of="2020")
    assert zeus.seen("verb")[0].body["as_of"] == "2020"


FAILED = {
    "status": "failed",
    "results_so_far": {},
    "error": {"code": "STEP_FAILED", "at_step": "a", "message": "Tides"},
}


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (FAILED, VerbError),
        ({"summary": "Fine.", "turn_complete": True, "data": FAILED}, VerbError),
        ({"status": "aborted", "reason": "abort_if_empty", "results_so_far": {"a": {"items": []}}}, VerbError),
        ({"status": "ok", "a": {"items": []}, "meta": {"step_costs": [{"as": "b", "status": "failed"}]}}, VerbError),
        ({"error": "bad_request", "message": "Tides"}, VerbError),
        ({"status": "ok", "a": {"status": "pending"}}, VerbError),
        ({"status": "ok"}, ProtocolError),
        ({"status": "ok", "a": {"greeting": "hello"}}, ProtocolError),
        ({"status": "ok", "a": {"items": [1, 2]}}, ProtocolError),
        ({"status": "ok", "a": None}, ProtocolError),
        ([], ProtocolError),
        (b"", ProtocolError),
    ],
)
def test_a_200_that_is_no_result_is_a_failure(zeus, body, error):
    zeus.fail("verb", Status(200, body))
    with pytest.raises(error) as raised:
        zeus.connect().pipeline([find("a")])
    assert "Tides" not in getattr(raised.value, "safe", "")


@pytest.mark.parametrize(
    "flag", [{"truncated": True}, {"total_count": 9}, {"status": "partial"}, {"returned_count": 9}]
)
def test_every_sign_of_a_cut_is_heeded(zeus, flag):
    zeus.fail("verb", Status(200, {"result": {"items": [{"id": "n_1"}], **flag}}))
    with pytest.warns(IncompleteWarning):
        zeus.connect().find("Book", return_="ids")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, None, 2**62 + 1], [1, pd.NA, 2**62 + 1]),
        ([1, 2.5], [1.0, 2.5]),
        ([1, 10**30 + 1], [1, 10**30 + 1]),
        ([1, "many", [2]], ["1", "many", "[2]"]),
        ([1, True], ["1", "true"]),
        ([1.5, True], ["1.5", "true"]),
        (["007", "\ud800"], ["007", "?"]),
        ([{}, {}], ["{}", "{}"]),
    ],
)
def test_documents_of_mixed_types_lose_nothing(zeus, values, expected):
    zeus.fail("verb", Status(200, {"result": {"rows": [{"id": "n_1", "pages": value} for value in values]}}))
    assert zeus.connect().project(["n_1"], ["pages"]).pages.tolist() == expected
