import json

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.model_server import call, finish, sql, together
from tests.support.zeus_server import SCOPE, TOKEN, ZeusServer

ROWS = 137
MARKERS = ["zqtext", "zqkind", "zqlist", "zqid", "918273", "5647.38", "1987-06-05", str(ROWS)]


@pytest.fixture
def people():
    return pd.DataFrame(
        {
            "id": [f"zqid{n}" for n in range(ROWS)],
            "name": [f"zqtext{n % 3}" for n in range(ROWS)],
            "kind": pd.Categorical(["zqkind"] * ROWS),
            "pay": [918273] * ROWS,
            "rate": [5647.38] * ROWS,
            "born": pd.to_datetime(["1987-06-05"] * ROWS),
            "notes": [["zqlist"]] * ROWS,
        }
    )


PRYING = [
    "select * from people",
    "select count(*) from people",
    "select name::int from people",
    "select kind::int from people",
    "select pay::tinyint from people",
    "select error(name || pay || born) from people",
    "select strptime(name, '%Y') from people",
    "select regexp_matches('a', '(' || name) from people",
    "pivot people on name using count(*)",
    "summarize people",
    "describe people",
    "select typeof(kind) from people",
    "select kind + 1 from people",
]


def leaked(llm):
    sent = json.dumps([request["messages"] for request in llm.requests])
    return [marker for marker in MARKERS if marker in sent]


def test_the_markers_would_be_seen_if_rows_were_shared(llm, people):
    llm.script([together(*map(sql, PRYING)), "Done."])
    zn.connect({"people": people}, model=llm.model()).ask("Tell me all.")
    assert leaked(llm) == MARKERS


def test_no_value_reaches_the_model_by_any_route(llm, people):
    llm.script([together(*map(sql, PRYING)), call("schema", search="people"), sql(PRYING[1]), "There are 12."])
    client = zn.connect({"people": people}, model=llm.model(), share="schema")
    answer = client.ask("Tell me all.", variables={"wanted": "zqtext1"})
    assert answer.text == f"Count: {ROWS}."
    assert len(answer.failed_tools) >= 6
    llm.script([sql("select name::int from r1"), "Sorry.", "Sorry.", sql("select max(name) from people"), "Done."])
    failed = answer.ask("And as numbers?")
    assert "zqtext" in failed.text
    answer.session.compact()
    assert "zqtext2" in failed.ask("And the last name?").text
    assert leaked(llm) == []
    assert answer.trace.sent == llm.requests[:4]


def test_a_column_that_a_hook_masks_in_place_is_not_sent(llm, people):
    class Mask(zn.Hooks):
        def after_call(self, call, df):
            df["pay"] = None

    llm.script([sql("select pay from people"), "Done."])
    answer = zn.connect({"people": people}, model=llm.model(), hooks=Mask()).ask("Pay?")
    assert answer.df.pay.isna().all()
    assert "918273" not in leaked(llm)


def test_a_question_is_not_matched_against_private_values(llm, people):
    llm.script([sql(PRYING[1]), "Done."])
    zn.connect({"people": people}, model=llm.model(), share="schema").ask("How many are ZQTEXT1?")
    assert leaked(llm) == []


def test_turns_that_shared_rows_are_not_repeated_in_a_private_one(llm, people):
    llm.script([sql("select * from people"), sql("select pay from people where name = 'zqtext1'"), "It is 918273."])
    answer = zn.connect({"people": people}, model=llm.model()).ask("Pay?")
    llm.requests.clear()
    llm.script([sql("select max(pay) from r2"), "Done."] * 2)
    assert answer.ask("The most?", share="schema").ask("Again?").df.iloc[0, 0] == 918273
    assert leaked(llm) == []


def test_a_servers_brief_counts_and_errors_stay_private(llm, people):
    calls = together(
        call("find", entity_type="people"),
        call("find", entity_type="people", **{"return": "count"}),
        call("describe"),
        call("project", ids=["nobody"], fields=["nope"]),
    )
    llm.script([calls, sql("select name::int from r1"), finish("Done.", result="r2")])
    with (
        ZeusServer({"people": people}) as server,
        zn.connect(server.url, scope=SCOPE, token=TOKEN, model=llm.model(), share="schema") as client,
    ):
        assert client.ask("Tell me all.").df["count"][0] == ROWS
    assert leaked(llm) == []
