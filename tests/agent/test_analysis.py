"""What a model with room is told and shown, and the several outputs that it may return."""

import inspect
import json
from dataclasses import fields
from datetime import date

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.model_server import ModelServer, call, finish, sql, together
from tests.support.shop import honest, tool_replies

BY_MONTH = "select date_trunc('month', day) as month, sum(sales) as sales from orders group by 1 order by 1"
BY_REGION = "select region, sum(sales) as sales from orders group by 1 order by 2 desc"
OUTPUTS = [
    {"result": "r2", "title": "Sales by region", "chart": {"kind": "bar", "x": "region", "y": "sales"}},
    {"result": "r1", "title": "Monthly sales", "chart": {"kind": "area"}},
]


@pytest.fixture
def orders():
    days = pd.date_range("2021-01-01", periods=48, freq="MS").repeat(2)
    return pd.DataFrame(
        {
            "order_id": [f"A{n // 2}" for n in range(96)],
            "day": days,
            "region": ["West", "East"] * 48,
            "sales": [30, 10] * 48,
        }
    )


@pytest.fixture
def client(orders, llm):
    with zn.connect({"orders": orders}, model=llm.model()) as connected:
        yield connected


def review(client, llm, outputs=OUTPUTS, **options):
    llm.script([together(sql(BY_MONTH), sql(BY_REGION)), finish("West sold **1,440**.", outputs=outputs)])
    return client.ask("Review the sales", **options)


def test_the_model_is_told_the_size_grain_range_and_date(client, llm):
    review(client, llm)
    system = llm.requests[0]["messages"][0]["content"]
    for fact in ("96 rows", "several for each order_id", "2021-01-01 to 2024-12-01", str(date.today()), "is checked"):
        assert fact in system


def test_none_of_that_is_told_when_rows_are_private(client, llm):
    review(client, llm, share="schema")
    assert not any(fact in json.dumps(llm.requests) for fact in ("96 rows", "2021-01", "2024-12", "East"))


def test_a_private_turn_is_summarised_by_the_models_own_call_and_not_by_its_query(orders, llm):
    client = zn.connect({"orders": orders.assign(late=["yES", "no"] * 48)}, model=llm.model(), share="schema")
    llm.script([call("why", measure="late", period="2024"), "Done.", sql(BY_REGION), "Done."])
    first = client.ask("Why later?")
    first.session.compact()
    first.ask("And by region?")
    assert "yES" in first.code
    assert "why {" in llm.requests[-1]["messages"][1]["content"]


def test_the_system_text_and_the_tools_stay_the_same_through_a_turn(client, llm):
    review(client, llm)
    assert len({json.dumps([request["messages"][0], request["tools"]]) for request in llm.requests}) == 1


@pytest.mark.parametrize(
    ("reported", "given", "short"), [(8192, None, 1), (None, 8192, 1), (131072, None, 0), (None, None, 0)]
)
def test_the_short_form_goes_by_the_size_of_the_context(orders, reported, given, short):
    pages = {"/v1/models": {"data": [{"id": "scripted", "max_model_len": reported}]}}
    with ModelServer(honest(BY_REGION), pages=pages) as server:
        zn.connect({"orders": orders}, model=server.model(context_tokens=given)).ask("Sales by region?")
    assert ("one query that answers it" in server.requests[0]["messages"][0]["content"]) == short


@pytest.mark.parametrize(
    ("question", "options", "helped"),
    [
        ("Monthly sales trend", {}, True),
        ("Which region feels happiest?", {}, False),
        ("Monthly sales trend", {"share": "schema"}, False),
        ("Monthly sales trend", {"rules": "Leave out the West."}, False),
    ],
)
def test_a_small_model_starts_from_the_planners_result_where_that_is_safe(orders, llm, question, options, helped):
    llm.script(lambda request: "Here it is." if tool_replies(request) else sql(BY_REGION))
    client = zn.connect({"orders": orders}, model=llm.model(context_tokens=8192), **options)
    answer = client.ask(question)
    assert (len(answer.df), answer.usage.requests) == ((48, 1) if helped else (2, 2))
    assert client.ask(question).replayed


def test_a_small_model_may_still_query_for_itself(orders, llm):
    llm.script([sql(BY_REGION), "West leads."])
    answer = zn.connect({"orders": orders}, model=llm.model(context_tokens=8192)).ask("Monthly sales trend")
    assert list(answer.df.region) == ["West", "East"]


def test_every_suggested_question_is_answered_with_no_model(orders):
    client = zn.connect({"orders": orders})
    assert len(client.questions()) >= 5
    assert all(client.ask(question).ok for question in client.questions())


def test_a_result_of_up_to_200_rows_is_seen_whole(client, llm):
    llm.script(honest("select i, i * 1.5 as half from range(200) t(i), (from orders limit 1)"))
    client.ask("All?")
    assert tool_replies(llm.requests[-1])[0]["rows"][-1] == [199, 298.5]


def test_of_a_longer_one_both_ends_and_the_ranges_are_seen(client, llm):
    llm.script(honest("select i, abs(i - 500) as gap from range(1000) t(i), (from orders limit 1) order by i"))
    client.ask("All?")
    (reply,) = tool_replies(llm.requests[-1])
    assert (reply["rows"][0], reply["last_rows"][-1], reply["row_count"]) == ([0, 500], [999, 499], 1000)
    assert reply["ranges"] == {"i": [0, 999], "gap": [0, 500]}


def test_several_outputs_have_their_titles_rows_and_charts(client, llm):
    answer = review(client, llm)
    first, second = answer.outputs
    assert (answer.warnings, first.title, second.title, len(second.df)) == ([], "Sales by region", "Monthly sales", 48)
    assert (answer.df is first.df, answer.chart is first.chart) == (True, True)
    assert (first.chart.data[0].type, second.chart.data[0].type) == ("bar", "scatter")


def test_the_code_gives_every_output(client, llm):
    answer = review(client, llm, [*OUTPUTS[:1], {"result": "r1", "title": "Months\nraise SystemExit"}])
    exec(answer.code, names := {})
    for name, output in zip(("df", "df2"), answer.outputs, strict=True):
        pd.testing.assert_frame_equal(names[name], output.df)


def test_a_replay_has_every_output_and_on_changed_data_a_summary_of_each(client, llm, orders):
    first = review(client, llm, [OUTPUTS[0] | {"title": "West leads"}, OUTPUTS[1]])
    again = client.ask("Review the sales")
    assert (again.replayed, again.text) == (True, first.text)
    assert [(one.title, one.spec) for one in again.outputs] == [(one.title, one.spec) for one in first.outputs]
    orders.loc[1, "sales"] = 5010
    changed = client.ask("Review the sales")
    assert [output.title for output in changed.outputs] == ["", "Monthly sales"]
    assert "East (5,480), West (1,440)" in changed.text
    assert "48 rows, from 5,040 (2021-01-01)" in changed.text


def test_an_unknown_result_is_sent_back_and_a_bad_chart_is_left_to_the_rows(client, llm):
    bad = [{"result": "r1", "chart": {"kind": "donut"}}, {"result": "r9"}]
    llm.script([sql(BY_REGION), finish("West leads.", outputs=bad), finish("West leads.", outputs=bad[:1])])
    assert client.ask("Who leads?").chart.data[0].type == "bar"
    assert "no result r9" in tool_replies(llm.requests[-1])[-1]["error"]


def test_a_title_with_a_figure_that_is_not_in_the_rows_is_dropped(client, llm):
    assert review(client, llm, [{"result": "r2", "title": "West sold 9,876"}]).outputs[0].title == ""


@pytest.mark.parametrize("function", [zn.connect, zn.Client.ask, zn.Answer.ask, zn.Session.ask])
def test_shift_tab_lists_every_option_with_its_type(function, client):
    listed = inspect.signature(function).parameters
    assert {option.name for option in fields(client.options)} <= set(listed)
    assert str(listed["max_rounds"]) == "max_rounds: 'int' = 8"
