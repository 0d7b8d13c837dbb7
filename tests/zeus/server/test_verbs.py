"""Verbs over real HTTP, read as the protocol describes them and with none of our client."""

import math
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import httpx
import pandas as pd
import pyarrow as pa
import pytest

from tests.support.verb_cases import CASES, REFUSALS, books, loans
from tests.support.zeus_server import ZeusServer, verb_path

FIND = {"as": "a", "verb": "find", "entity_type": "authors"}


def check(case, response):
    assert response.status_code == 200, response.text
    result = response.json()[case.arguments["steps"][-1]["as"] if case.verb == "pipeline" else "result"]
    if case.arguments.get("return") == "count":
        assert result["total_count"] == case.expected["count"][0]
        return
    assert result["truncated"] is not case.complete
    # A list of items is thin, and says only which records they are.
    columns = list(case.expected.columns) if "rows" in result else ["doc_key"]
    df = pd.DataFrame(result.get("rows", []), columns=[name for name in columns if name != "doc_key"])
    case.check_rows(df.assign(doc_key=result.get("doc_keys")), columns)


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_case(server, case):
    check(case, server.post(case.verb, case.arguments))


@pytest.mark.parametrize(("verb", "arguments", "words"), REFUSALS)
def test_bad_arguments_get_a_400_that_names_them(server, verb, arguments, words):
    response = server.post(verb, arguments)
    assert (response.status_code, response.json()["error"]) == (400, "bad_request")
    assert words in response.json()["message"]


def test_fifty_clients_each_get_their_own_answers(server):
    def work(number):
        with httpx.Client(base_url=server.url, headers=server.http.headers, verify=False, timeout=60) as client:
            cases = [CASES[(number + step * 11) % len(CASES)] for step in range(3)]
            return [(case, client.post(verb_path(case.verb), json=case.arguments)) for case in cases]

    with ThreadPoolExecutor(50) as pool:
        replies = [reply for replies in pool.map(work, range(50)) for reply in replies]
    for case, response in replies:
        check(case, response)
    assert len({response.headers["X-Zeus-Req-Id"] for _, response in replies}) == 150


@pytest.mark.parametrize(
    ("verb", "arguments"),
    [
        ("find", {"entity_type": "books"}),
        ("find", {"entity_type": "books", "limit": 300, "order_by": "field:pages"}),
        ("search", {"strategy": "fts", "entity_type": "books", "query_text": "the", "limit": 500}),
        ("project", {"ids": list(books.doc_key), "fields": ["title"]}),
        ("order", {"ids": list(books.doc_key), "by": "id"}),
        ("set", {"op": "union", "inputs": [list(books.doc_key), []], "id_kind": "doc_keys"}),
        ("traverse", {"shape": "bfs", "from": ["authors:AM", "authors:ZO"]}),
    ],
)
def test_every_list_stops_at_200_and_says_so(server, verb, arguments):
    result = server.post(verb, arguments).json()["result"]
    assert len(result.get("items") or result["rows"]) == len(result["doc_keys"]) == 200
    assert result["truncated"] and result["total_count"] > 200


def test_find_is_thin_and_its_ids_lead_to_the_body(server):
    (item,) = server.post("find", {"entity_type": "authors", "where": {"code": "AM"}}).json()["result"]["items"]
    assert item == {"id": item["id"], "doc_key": "authors:AM", "name": "Ama Mensah", "type": "authors"}
    assert re.fullmatch("n_[0-9a-f]{14}", item["id"])
    got = server.post("get", {"ids": [item["id"], "n_00000000000000", "loans:#5"], "include": ["body"]}).json()[
        "result"
    ]
    assert [each["body"] for each in got["items"]] == [
        {"code": "AM", "name": "Ama Mensah", "country": "Ghana", "born": 1975},
        loans.drop(columns="doc_key").iloc[5].to_dict(),
    ]
    assert got["missing_node_ids"] == ["n_00000000000000"]


@pytest.mark.parametrize("count", [0, 51])
def test_get_takes_1_to_50_ids(server, count):
    assert server.post("get", {"ids": list(books.doc_key[:count])}).status_code == 400


def test_a_hit_is_a_doc_key_and_a_score(server):
    result = server.post("search", {"strategy": "fts", "entity_type": "authors", "query_text": "zoe"}).json()["result"]
    assert result["items"] == [{"node": {"doc_key": "authors:ZO"}, "score": result["items"][0]["score"]}]
    assert (result["src_keys"], result["node_ids"]) == (["authors:ZO"], [])


def test_a_failed_step_is_a_200_that_says_failed(server):
    response = server.post(
        "pipeline", {"steps": [FIND, {"as": "b", "verb": "project", "ids": "@a.ids", "fields": ["x"]}]}
    )
    reply = response.json()
    assert (response.status_code, reply["status"], list(reply["results_so_far"])) == (200, "failed", ["a"])
    assert [reply["error"][key] for key in ("at_step", "at_step_index", "at_step_verb")] == ["b", 1, "project"]


def test_abort_if_empty(server):
    steps = [FIND | {"where": {"born": 1}, "abort_if_empty": True}, FIND | {"as": "b"}]
    reply = server.post("pipeline", {"steps": steps}).json()
    assert (reply["status"], reply["reason"], list(reply["results_so_far"])) == ("aborted", "abort_if_empty", ["a"])


def test_a_terminating_pipeline_echoes_its_summary(server):
    reply = server.post("pipeline", {"steps": [FIND], "summary": "Here.", "confidence": "high"}).json()
    assert (reply["summary"], reply["turn_complete"], "status" in reply) == ("Here.", True, False)
    assert reply["data"]["a"]["returned_count"] == reply["data"]["meta"]["step_costs"][0]["result_size"] == 7


def test_describe_plan_and_return(server):
    described = server.post("describe", {}).json()["result"]
    assert {"name": "loans", "count": 900, "fields": ["book_id", "branch", "days"]} in described["entity_types"]
    assert {"name": "loans.book_id", "from": "loans", "to": "books"} in described["edge_types"]
    plan = server.http.post(verb_path("pipeline") + "/plan", json={"steps": [FIND]}).json()["result"]["rows"]
    assert [(step["step"], step["verb"]) for step in plan] == [("a", "find")]
    assert server.post("return", {"summary": "Done."}).json()["turn_complete"]


def test_values_that_json_has_no_form_for():
    columns = {
        "ratio": [math.nan, math.inf],
        "amount": [Decimal("1.10"), Decimal("12345678901234567890.25")],
        "day": [date(2024, 2, 29), None],
        "blob": [b"\xff", None],
        "tags": [[math.nan], []],
    }
    with ZeusServer({"odd": pa.table(columns)}) as server:
        rows = server.post("project", {"ids": ["odd:#0", "odd:#1"]}).json()["result"]["rows"]
    assert [[row[name] for name in columns] for row in rows] == [
        [None, 1.1, "2024-02-29", "/w==", [None]],
        ["inf", "12345678901234567890.25", None, None, []],
    ]
