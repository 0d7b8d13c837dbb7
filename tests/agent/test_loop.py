import json

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.model_server import Cut, Says, call, finish, sql, text, together
from tests.support.shop import BY_CITY, TOTAL, honest, tool_replies


def test_an_answer_has_a_sentence_every_row_and_its_evidence(shop_client, llm):
    llm.script([sql(BY_CITY), "Oslo leads with 1,275."])
    answer = shop_client.ask("Total by city?")
    assert (answer.ok, answer.text, answer.warnings, answer.complete) == (True, "Oslo leads with 1,275.", [], True)
    assert answer.df.to_dict("list") == {"city": ["Oslo", "Pune", "Lima"], "total": [1275, 910, 388]}
    assert (answer.tools, answer.failed_tools, answer.usage.total_tokens) == (["sql"], [], 220)
    assert answer.trace.sent == llm.requests


@pytest.mark.parametrize(
    ("slip", "told"),
    [
        (sql("select nope from orders"), "nope"),
        (sql("delete from orders"), "read"),
        (call("sql", q=TOTAL), '"query"'),
        (call("python", code="print(1)"), "no tool python"),
        (Says(calls=(("sql", '{"query": '),)), "JSON"),
    ],
)
def test_a_slip_goes_back_to_the_model_to_mend(shop_client, llm, slip, told):
    llm.script([slip, sql(TOTAL), "The total is 2,573."])
    answer = shop_client.ask("Total?")
    assert told in tool_replies(llm.requests[1])[0]["error"]
    assert (answer.ok, answer.warnings, len(answer.failed_tools)) == (True, [], 1)


@pytest.mark.parametrize(
    ("query", "hint"),
    [
        ("select top 1 city from orders", "LIMIT"),
        ("select town from orders", "orders has order_id, city, amount"),
        ("select count(*) from orders where city = 'oslo'", "orders.city = 'Oslo'"),
        ("select * from orders where city = 'Oslo' and amount < 0", "or answer"),
    ],
)
def test_the_model_is_told_what_would_mend_its_query(shop_client, llm, query, hint):
    llm.script([sql(query), sql(TOTAL), "Done."])
    shop_client.ask("Total?")
    assert hint in tool_replies(llm.requests[1])[0]["next"]


def test_each_call_of_a_round_gets_its_reply_and_return_names_the_result(shop_client, llm):
    llm.script([together(sql(TOTAL), sql("select nope"), sql(BY_CITY)), finish("It is 2573.", result="r1")])
    answer = shop_client.ask("Total?")
    assert [reply.get("result") for reply in tool_replies(llm.requests[1])] == ["r1", None, "r2"]
    assert answer.df.to_dict("list") == {"total": [2573]}
    assert "A call failed" in answer.warnings[0]


@pytest.mark.parametrize(
    ("script", "stop"),
    [
        ([sql(TOTAL), text("The total is 2,5", finish_reason="length")], "max_output"),
        ([Says(calls=(("sql", {"query": TOTAL}),), finish_reason="length")], "max_output"),
        ([text("", finish_reason="content_filter")], "refused"),
        ([sql("select nope"), "The total is 2,573.", "The total is 2,573."], "no_evidence"),
        (["The total is 9,999."] * 2, "no_evidence"),
        ([sql("select 9999 as total"), "The total is 9,999.", "The total is 9,999."], "no_evidence"),
        ([sql("select 9999 as total from orders limit 1"), *["It is 9,999."] * 2], "no_evidence"),
        (["Oslo has the most."] * 2, "no_evidence"),
        (["", ""], "no_evidence"),
        (["I have no such data.", "Cannot answer: there are no prices."], "declined"),
        (["Which total do you mean?"], "clarify"),
        ([finish("I won't.", policy_action="refuse")], "refused"),
        (lambda request: sql(TOTAL), "max_rounds"),
    ],
)
def test_a_failure_never_looks_like_an_answer(shop_client, llm, tmp_path, script, stop):
    llm.script(script)
    answer = shop_client.ask("Total?", max_rounds=3)
    assert (answer.ok, answer.stop) == (False, stop)
    assert "No answer" in str(answer)
    for use in (lambda: answer.df, answer.raise_for_failure):
        with pytest.raises(zn.NoAnswerError, match=stop):
            use()
    assert not (tmp_path / ".zeus").exists()


def test_a_question_about_the_structure_is_answered_from_a_query_too(shop_client, llm):
    llm.script(["There is 1 table.", sql("show tables"), "There is one table, orders."])
    answer = shop_client.ask("What tables are there?")
    assert (answer.ok, answer.unverified, list(answer.df.name)) == (True, [], ["orders"])


def test_a_model_that_keeps_making_one_mistake_is_not_paid_for_every_round(shop_client, llm):
    llm.script(lambda request: sql("select nope"))
    answer = shop_client.ask("Total?")
    assert (answer.stop, len(llm.requests)) == ("no_evidence", 3)
    assert "nope" in answer.text


def test_a_broken_stream_raises(shop_client, llm):
    llm.script(lambda request: Cut("The total is 2,573.", cleanly=True) if tool_replies(request) else sql(TOTAL))
    with pytest.raises(zn.ModelError):
        shop_client.ask("Total?")


def test_the_model_is_pressed_as_the_rounds_run_out(shop_client, llm):
    llm.script(lambda request: sql(TOTAL))
    shop_client.ask("Total?", max_rounds=4)
    assert ["out of rounds" in str(request["messages"][-1]) for request in llm.requests] == [False, False, True, True]


def test_a_wrong_figure_gets_one_chance_and_is_then_marked(shop_client, llm):
    llm.script([sql(TOTAL), "It is 2,753.", "It is 2,573."])
    assert shop_client.ask("Total?", replay=False).unverified == []
    assert "2,753" in llm.requests[2]["messages"][-1]["content"]
    llm.script([sql(TOTAL), "It is 2,753.", "It is 2,753."])
    answer = shop_client.ask("Total?", replay=False)
    assert answer.unverified == ["2,753"]
    assert "2,753[?]" in str(answer)


@pytest.mark.parametrize(
    "query",
    [
        "select i, repeat('é', 5000) as long from range(50000) t(i), orders where order_id = 1",
        "select " + ", ".join(f"repeat(city, 99) as c{n}" for n in range(40)) + " from orders, range(10000)",
    ],
)
def test_the_model_gets_a_digest_and_the_user_every_row(shop_client, llm, query):
    llm.script([sql(query), "Here they are."])
    answer = shop_client.ask("Everything?")
    first, second = (len(json.dumps(request)) for request in llm.requests)
    assert len(answer.df) == 50_000
    assert second - first < 8_000
    assert "Cut for length" in tool_replies(llm.requests[1])[0]["note"]


def test_a_result_cut_at_its_limit_makes_what_follows_incomplete(shop_client, llm):
    llm.script([sql("from orders"), sql("select count(*) as n from r1"), "There are 3."])
    answer = shop_client.ask("How many?", limits=zn.Limits(rows=3))
    assert (answer.complete, answer.df.attrs["zeus"]["complete"]) == (False, False)
    assert answer.warnings[0].startswith("Incomplete")
    assert all("incomplete" in reply for reply in tool_replies(llm.requests[-1]))


def test_the_prompt_is_short_and_the_same_for_every_question(shop_client, llm):
    llm.script(honest())
    shop_client.ask("Total?")
    shop_client.ask("What was sold in Oslo?")
    first, other = llm.requests[0], llm.requests[2]
    assert (first["messages"][0], first["tools"]) == (other["messages"][0], other["tools"])
    assert len(json.dumps(first)) < 5_000
    assert "orders.city = 'Oslo'" in other["messages"][1]["content"]


def test_a_tables_own_name_is_not_offered_as_a_value(shop_client, llm, shop):
    shop.loc[0, "city"] = "Order"
    llm.script(honest())
    shop_client.ask("Which is the largest order?")
    assert llm.requests[0]["messages"][1]["content"] == "Which is the largest order?"


def test_a_large_schema_is_narrowed_and_the_rest_can_be_asked_for(llm):
    frame = pd.DataFrame({f"measure_{n}": [1] for n in range(12)})
    tables = {f"ledger_{n}": frame for n in range(200)} | {"walruses": frame, "zebras": frame.add_prefix("stripe_")}
    llm.script([call("schema", search="zebra"), sql("select count(*) from walruses"), "One."])
    assert zn.connect(tables, model=llm.model()).ask("How many walruses?").ok
    system = llm.requests[0]["messages"][0]["content"]
    assert len(system) < 12_000
    assert "CREATE TABLE walruses" in system
    assert "stripe_measure_1" not in system
    assert "stripe_measure_1" in tool_replies(llm.requests[1])[0]["schema"]


def test_a_follow_up_reads_the_earlier_result_as_it_is_today(shop_client, llm, shop):
    llm.script([sql(BY_CITY), "Oslo leads.", sql("select max(total) as top from r1"), "It is 5,075."])
    first = shop_client.ask("Total by city?")
    shop.loc[0, "amount"] = 5000
    second = first.ask("And the largest?")
    assert (second.df.top[0], second.unverified) == (5075, [])
    assert "Oslo leads." in str(llm.requests[2]["messages"])


def test_results_are_private_to_their_conversation(shop_client, llm):
    llm.script([sql(TOTAL), "Done.", sql("from r1"), "Sorry.", "Sorry."])
    shop_client.ask("Total?")
    assert "no table r1" in shop_client.ask("Again?").text


def test_the_code_gives_the_same_rows(shop_client, llm):
    steps = [
        sql('select * from orders where amount > $least and city != \'"""\\\''),
        sql("select city from r1 limit 2"),
    ]
    llm.script([*steps, "Two cities."])
    answer = shop_client.ask("Cities?", variables={"least": 100})
    exec(answer.code, names := {})
    pd.testing.assert_frame_equal(names["df"], answer.df)


def test_a_question_that_takes_too_long_is_stopped(shop_client, llm):
    llm.script([sql("select sum(hash(i)) from range(100000000000) t(i)"), sql(TOTAL), "Done."])
    with pytest.raises(zn.DeadlineError, match="timeout"):
        shop_client.ask("Slow?", timeout=1)
    assert shop_client.ask("Quick?").ok
