"""What the shared suite leaves out: no cap, stable ids, every kind of column, and edges."""

import asyncio
from datetime import date, time
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from tests.support.local_verbs import Local
from tests.support.verb_cases import books, loans
from zeus_nb.errors import VerbError
from zeus_nb.zeus.protocol.brief import parse_brief


def test_in_process_there_is_no_cap(local):
    table = local.table("find", {"entity_type": "loans"})
    assert (len(table), table.complete, table.entity_type) == (900, True, "loans")
    assert list(local.df("get", {"ids": table.data["node_id"].to_pylist()})["days"]) == list(loans.days)


def test_a_node_id_follows_its_record_and_belongs_to_one_table():
    before = Local({"a": pd.DataFrame({"id": [1, 2], "v": ["x", "y"]})}).find("a")
    after = Local({"a": pd.DataFrame({"id": [3, 2], "v": ["z", "Y"]})[::-1], "b": pd.DataFrame({"id": [1, 2]})})
    table = after.table("get", {"ids": list(before.node_id)})
    assert table.data["v"].to_pylist() == ["Y"]
    assert "1 of the ids named no record" in table.notes[0]


@pytest.mark.parametrize(
    ("values", "wanted", "places"),
    [
        (pa.array([2**62, 2**62 + 1]), 2**62 + 1, [1]),
        (pa.array([2, 3], pa.int8()), 2.5, []),
        (pa.array([2, 3], pa.int8()), 2**70, []),
        (pa.array([2, 3], pa.uint8()), "3", [1]),
        (pa.array([0.1, 0.2], pa.float32()), 0.1, [0]),
        (pa.array([0.0, -0.0]), 0, [0, 1]),
        (pa.array([Decimal("1.10"), Decimal("1.11")]), 1.1, [0]),
        (pa.array([Decimal("1.10"), Decimal("1.11")]), 1.105, []),
        (pa.array(["007", "7"]), 7, [1]),
        (pa.array(["US", "us", "Us"]), "us", [1]),
        (pa.array(["US", "Us"]).dictionary_encode(), "us", [0, 1]),
        (pa.array([True, False]), "false", [1]),
        (pa.array([date(2024, 1, 1), date(2024, 1, 2)]), pd.Timestamp("2024-01-02"), [1]),
        (pa.array([time(9), time(10)]), "10:00", [1]),
        (
            pa.array(pd.to_datetime(["2024-01-01 09:00", "2024-01-01 10:00"]).tz_localize("Europe/Oslo")),
            "2024-01-01T09:00",
            [0],
        ),
        (
            pa.array(pd.to_datetime(["2024-01-01 09:00", "2024-01-01 10:00"]).tz_localize("Europe/Oslo")),
            "2024-01-01T09:00Z",
            [1],
        ),
    ],
)
def test_where_compares_in_the_columns_own_type(values, wanted, places):
    local = Local({"t": pa.table({"place": range(len(values)), "v": values})})
    assert list(local.find("t", where={"v": wanted})["place"]) == places


def test_a_field_keeps_its_name_when_it_is_one_of_ours():
    local = Local({"t": pd.DataFrame({"name": ["Oslo"], "score": [9], "node_id": [4]})})
    hits = local.df("search", {"entity_type": "t", "query_text": "oslo"})
    assert hits.to_dict("records") == [{"name": "Oslo", "score": 9, "node_id": 4, "doc_key": "t:Oslo"}]


def test_a_tie_at_the_limit_is_noted(local):
    tied, clear = (
        local.table("find", {"entity_type": kind, "order_by": f"field:{field}", "limit": 2})
        for kind, field in [("loans", "days"), ("books", "pages")]
    )
    assert "tie" in tied.notes[0] and tied.complete and not clear.notes


def test_find_with_a_query_needs_every_word(local):
    found = local.find("books", query="salt har", where={"in_print": True})
    assert list(found["id"]) == list(books[(books.title == "Salt of the Harbour") & books.in_print].id)


def test_edges(local):
    loan = loans[loans.book_id.isin(books[books.author_code == "AM"].id)].iloc[0]
    chain = [loan.doc_key, f"books:{loan.book_id}", "authors:AM"]

    def reached(shape, **more):
        return list(local.df("traverse", {"shape": shape, "from": chain[:1], **more}).doc_key)

    assert reached("path", to=chain[2:]) == reached("subgraph", direction="out") == chain
    assert reached("bfs", direction="out") == chain[1:]
    assert reached("path", to=chain[2:], depth=1) == reached("hop", direction="in") == []
    siblings = set(loans[loans.book_id == loan.book_id].doc_key) - {loan.doc_key}
    assert set(reached("bfs", via="loans.book_id")) == {chain[1], *siblings}


def test_records_of_several_types_share_one_table():
    local = Local({"a": pd.DataFrame({"id": [1], "v": [5]}), "b": pd.DataFrame({"id": [1], "v": ["five"]})})
    df = local.df("get", {"ids": ["b:1", "a:1"]})
    assert df[["v", "entity_type"]].to_numpy().tolist() == [["five", "b"], ["5", "a"]]


def test_several_returned_steps_are_told_apart(local):
    count = {"verb": "find", "return": "count"}
    steps = [{"as": name, "entity_type": name, **count} for name in ("books", "loans")]
    df = local.df("pipeline", {"steps": steps, "return": ["books", "loans"]})
    assert df.to_numpy().tolist() == [[450, "books"], [900, "loans"]]


def test_an_aborted_pipeline_is_an_error(local):
    step = {"as": "a", "verb": "find", "entity_type": "books", "where": {"pages": 1}, "abort_if_empty": True}
    with pytest.raises(VerbError, match="stopped at step a"):
        local.table("pipeline", {"steps": [step]})


def test_describe_and_explain(local):
    assert list(local.df("describe", {})["count"]) == [7, 450, 900]
    assert list(local.df("explain", {"verb": "find", "entity_type": "books"})["cost"]) == ["cheap"]
    with pytest.raises(VerbError, match="no field"):
        local.df("explain", {"verb": "find", "entity_type": "books", "where": {"x": 1}})


def test_the_catalog_is_kept_until_the_data_changes():
    local = Local({"a": pd.DataFrame({"v": [1]})})
    first = asyncio.run(local.source.catalog("analytics"))
    assert asyncio.run(local.source.catalog("analytics")) is first
    local.source.add({"b": pd.DataFrame({"v": [1]})})
    assert [table.name for table in parse_brief(asyncio.run(local.source.catalog("analytics")).brief).tables] == [
        "a",
        "b",
    ]


def test_a_field_of_a_type_that_matched_nothing_is_null(local):
    steps = [{"as": kind, "verb": "find", "entity_type": kind, "query": "nunez"} for kind in ("books", "authors")]
    steps.append({"as": "both", "verb": "set", "op": "union", "inputs": ["@books.ids", "@authors.ids"]})
    steps.append({"as": "named", "verb": "project", "ids": "@both.ids", "fields": ["name", "title"]})
    named = local.table("pipeline", {"steps": steps}).data.select(["name", "title"])
    assert named.to_pylist() == [{"name": "José Núñez", "title": None}]
