"""A conversation belongs to its source, and keeps its own privacy and permission."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.model_server import ModelServer, Status, sql
from tests.support.shop import BY_CITY, TOTAL, honest, tool_replies

NAMES = "select name from data"


def project(folder, name):
    """A folder with a `data.csv` that holds one name, as the working folder."""
    folder.mkdir(exist_ok=True)
    (folder / "data.csv").write_text(f"name,n\n{name},1\n")
    os.chdir(folder)


def sent(server):
    return json.dumps(server.requests)


def test_a_session_of_the_same_name_carries_nothing_to_another_file_of_the_same_name(llm, tmp_path):
    project(tmp_path / "hr", "zqsalary")
    llm.script(honest(NAMES))
    zn.connect("data.csv", model=llm.model()).ask("Who is zqasked?", session="s")
    project(tmp_path / "shop", "kite")
    with ModelServer(honest(NAMES)) as other:
        shop = zn.connect("data.csv", model=other.model())
        with pytest.raises(zn.SessionError, match="no conversation"):
            shop.sessions.latest()
        answer = shop.ask("And here?", session="s")
    assert "zq" not in sent(other)
    assert "other data" in answer.warnings[0]
    os.chdir(tmp_path / "hr")
    zn.connect("data.csv", model=llm.model()).ask("And again?", session="s")
    assert "zqasked" in json.dumps(llm.requests[-1])
    assert "kite" not in sent(llm)


def test_two_dataframes_of_one_name_are_two_sources(llm):
    llm.script(honest(NAMES))
    zn.connect({"data": pd.DataFrame({"name": ["zqsalary"]})}, model=llm.model()).ask("Who?", session="s")
    llm.requests.clear()
    zn.connect({"data": pd.DataFrame({"name": ["kite"]})}, model=llm.model()).ask("And here?", session="s")
    assert "zq" not in sent(llm)


def test_a_dataframe_that_has_grown_is_the_same_source(llm, shop):
    llm.script(honest())
    zn.connect({"orders": shop}, model=llm.model()).ask("First question?", session="s")
    answer = zn.connect({"orders": pd.concat([shop, shop])}, model=llm.model()).ask("Second?", session="s")
    assert "First question?" in json.dumps(llm.requests[-1])
    assert answer.warnings == []


def test_a_question_that_was_cut_off_is_not_resumed_on_other_data(llm, tmp_path):
    project(tmp_path / "hr", "zqsalary")
    llm.script([sql(NAMES), Status(403)])
    with pytest.raises(zn.ModelError):
        zn.connect("data.csv", model=llm.model()).ask("Who?", session="s")
    project(tmp_path / "shop", "kite")
    with pytest.raises(zn.SessionError, match="nothing to resume"):
        zn.connect("data.csv", model=llm.model()).sessions.open("s").resume()


def test_adding_data_does_not_end_a_conversation(shop_client, llm, shop):
    llm.script(honest())
    first = shop_client.ask("First question?")
    shop_client.add({"archive": shop.head(2)})
    assert shop_client.sessions.latest().id == first.session.id
    assert first.ask("Second?").warnings == []
    assert "First question?" in json.dumps(llm.requests[-1])


def test_a_session_keeps_its_privacy_across_connections_until_it_is_given_anew(llm, shop):
    def ask(question, **options):
        llm.requests.clear()
        zn.connect({"orders": shop}, model=llm.model()).ask(question, session="s", **options)
        return "Oslo" in sent(llm)

    llm.script(honest(BY_CITY))
    assert [ask("One?", share="schema"), ask("Two?"), ask("Three?", share="rows"), ask("Four?")] == [0, 0, 1, 1]


def test_a_session_keeps_asking_for_approval(llm, shop):
    llm.script(honest())
    zn.connect({"orders": shop}, model=llm.model()).ask(
        "One?", session="s", permission="ask", on_approval=lambda _: True
    )
    assert zn.connect({"orders": shop}, model=llm.model()).ask("Two?", session="s").stop == "denied"


def test_a_stricter_connection_holds_when_a_question_is_resumed(llm, shop):
    llm.script([sql(BY_CITY), sql(f"{TOTAL} where city = 'Oslo'"), Status(403)])
    for name in ("denied", "private"):
        with pytest.raises(zn.ModelError):
            zn.connect({"orders": shop}, model=llm.model()).ask("Total?", session=name)
        llm.script([sql(BY_CITY), sql(f"{TOTAL} where city = 'Oslo'"), Status(403)])
    llm.script(honest())
    llm.requests.clear()
    assert zn.connect({"orders": shop}, model=llm.model(), permission="deny").sessions.open("denied").resume().stop
    assert zn.connect({"orders": shop}, model=llm.model(), share="schema").sessions.open("private").resume().ok
    assert "Oslo" not in sent(llm)


def test_a_private_follow_up_is_not_told_the_queries_of_why(llm):
    days = pd.to_datetime(["1990-11-05", "1990-12-05"] * 2)
    frame = pd.DataFrame({"day": days, "shop": list("aabb"), "amount": [1, 2, 3, 9]})
    llm.script(honest())
    assert zn.connect({"orders": frame}, model=llm.model(), share="schema").why("amount").ask("And in all?").ok
    assert "1990" not in sent(llm)


def test_a_private_follow_up_is_not_told_values_in_the_names_of_earlier_columns(shop_client, llm):
    llm.script(honest("select sum(amount) filter (city = 'Oslo') from orders"))
    first = shop_client.ask("The leader's total?")
    llm.script([sql("select nope from r1"), sql("from r1"), "Done."])
    llm.requests.clear()
    assert first.ask("Again?", share="schema").ok
    assert "Oslo" not in sent(llm)


def test_a_question_that_needs_a_private_one_is_private(shop_client, llm):
    llm.script(honest(BY_CITY))
    shop_client.ask_many({"a": {"question": "One?", "share": "schema"}, "b": {"question": "Two?", "needs": "a"}})
    assert "Oslo" not in sent(llm)


def test_the_code_of_an_unnamed_dataframe_reads_its_own_data_or_fails(llm):
    llm.script(honest("select sum(n) as n from df"))
    first = zn.connect(pd.DataFrame({"n": [1]}), model=llm.model())
    code = first.ask("Total?").code
    second = zn.connect(pd.DataFrame({"n": [50]}))
    exec(code, names := {})
    assert list(names["df"].n) == [1]
    first.close()
    with pytest.raises(zn.ConfigError, match="no open connection"):
        exec(code, {})
    second.close()


@pytest.mark.parametrize(
    "query",
    [
        "pivot orders on city in ($x) using sum(amount)",
        "select columns($x) from orders",
        "select orders[$x] from orders",
        "select orders[upper($x)] from orders",
    ],
)
def test_a_variables_value_does_not_come_back_as_a_name_or_an_error(shop_client, llm, query):
    llm.script([sql(query), sql("from r1"), sql("select nope from r1"), "Done.", "Done."])
    shop_client.ask("Show it?", share="schema", variables={"x": "zqsecret"})
    assert "zqsecret" not in sent(llm).lower()


def test_the_store_holds_no_value_from_an_error_when_rows_are_private(llm, tmp_path):
    llm.script([sql("select cast(name as int) from data"), "Done.", "Done."])
    client = zn.connect({"data": pd.DataFrame({"name": ["zqsecret"]})}, model=llm.model(), share="schema")
    assert "zqsecret" in client.ask("Numbers?").text
    assert not any(b"zqsecret" in path.read_bytes() for path in Path(tmp_path, ".home").glob("sessions*"))


@pytest.mark.parametrize("question", ["Tell me our biggest customer", "Which field has the highest yield?", "Hello"])
def test_words_with_no_query_are_no_answer_whatever_the_question(shop_client, llm, question):
    llm.script(["Walmart."] * 2)
    assert shop_client.ask(question).stop == "no_evidence"
    assert not Path(".zeus").exists()


def test_a_follow_up_with_no_query_must_quote_the_earlier_rows(shop_client, llm):
    llm.script([sql(BY_CITY), "Oslo leads.", *["Walmart."] * 2])
    assert shop_client.ask("Who leads?").ask("And second?").stop == "no_evidence"
    llm.script(["Pune, with 910."])
    assert shop_client.ask("Who leads?").ask("And second?").ok


def test_a_refusal_in_the_second_round_says_what_had_run_and_been_sent(shop_client, llm):
    replies = iter([True, False])
    llm.script([sql(BY_CITY), sql(TOTAL)])
    answer = shop_client.ask("Total?", permission="ask", on_approval=lambda _: next(replies))
    assert answer.stop == "denied"
    assert answer.text.startswith("r1 ran, and the rows of r1 were sent to the model. The next call was not run")


def test_refusing_to_compute_an_earlier_result_again_is_asked_once_and_denied(shop_client, llm):
    llm.script([sql(BY_CITY), "Oslo leads."])
    first, asked = shop_client.ask("Who leads?"), []
    llm.script(lambda request: sql("select max(total) from r1"))
    answer = first.ask(
        "By how much?", permission="ask", on_approval=lambda e: asked.append(e) or "r1" in str(e.arguments)
    )
    assert (answer.stop, len(asked)) == ("denied", 2)


@pytest.mark.parametrize("query", ["select count(*) from orders where city = 'oslo'", "from orders where city = 'NO'"])
def test_a_filter_on_a_value_that_the_column_lacks_is_no_plain_zero(shop_client, llm, query):
    llm.script([sql(query), "There are none."])
    answer = shop_client.ask("How many orders in the Norwegian capital?")
    assert answer.stop == "no_evidence"
    assert "'Oslo'" in answer.text
    assert "'Oslo'" in tool_replies(llm.requests[1])[0]["next"]


def test_none_for_a_value_that_was_asked_for_says_what_the_column_holds(shop_client, llm):
    llm.script([sql("select count(*) from orders where city = 'Paris'"), "There are none."])
    answer = shop_client.ask("How many orders in Paris?")
    assert answer.ok
    assert answer.warnings[0].startswith("No row of orders has city 'Paris'. Its values are")


def test_a_list_that_is_short_of_a_value_says_so(shop_client, llm):
    llm.script([sql(f"{TOTAL} where city in ('Oslo', 'Lime')"), "It is 1,275."])
    assert "'Lime'" in shop_client.ask("Total in Oslo and Lima?").warnings[0]
