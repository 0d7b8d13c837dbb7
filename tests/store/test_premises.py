"""What a plan rests on: its source, the order of ordered rows, and the literals that the question did not give."""

import json
import os
import random
import shutil
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.model_server import sql

SALES = {
    "name": ["Ann", "Bob", "Cy"],
    "region": ["North", "South", "North"],
    "k": ["2025-01", "2025-02", "2025-03"],
    "day": pd.to_datetime(["2025-01-05", "2025-02-05", "2025-03-05"]),
    "status": ["paid", "paid", "open"],
    "sales": [30, 20, 10],
    "wave": [1, 2, 3],
}


@pytest.fixture
def frames():
    return {"t": pd.DataFrame(SALES)}


@pytest.fixture
def client(frames, llm):
    with zn.connect({"t": lambda: frames["t"]}, model=llm.model()) as connected:
        yield connected


def append(frames, **cells):
    frames["t"] = pd.concat([frames["t"], frames["t"].tail(1).assign(**cells)], ignore_index=True)


def record(client, llm, question, *queries, sentence="The old words."):
    llm.script([*map(sql, queries), sentence])
    assert client.ask(question).ok
    assert client.ask(question).replayed
    llm.script([sql("select count(*) from t"), "New words."])


def age_plans(days):
    for path in Path(".zeus/plans").iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()) | {"made": str(date.today() - timedelta(days))}))


def test_under_order_by_the_order_is_part_of_the_result(client, llm, frames):
    record(client, llm, "Who sells most?", "select name from t order by sales desc limit 3", sentence="Ann sells most.")
    frames["t"]["sales"] = [10, 20, 30]
    answer = client.ask("Who sells most?")
    assert (answer.replayed, list(answer.df.name)) == (True, ["Cy", "Bob", "Ann"])
    assert "sells most" not in answer.text
    assert "changed" in answer.warnings[0]


def test_a_follow_up_is_a_miss_after_the_earlier_rows_change_order(client, llm, frames):
    llm.script([sql("select name from t order by sales desc"), "Ann.", sql("from t where name = 'Ann'"), "North."])
    client.ask("Who sells most?").ask("Where?")
    frames["t"]["sales"] = [30, 20, 40]
    llm.script([sql("from t where name = 'Cy'"), "North."])
    assert not client.ask("Who sells most?").ask("Where?").replayed


@pytest.mark.parametrize(
    ("query", "new"),
    [
        ("select sum(sales) from t where k = '2025-03'", {"k": "2025-04"}),
        (
            "select sum(sales) from t where day between '2025-03-01' and '2025-03-31'",
            {"day": pd.Timestamp("2025-04-01")},
        ),
        ("select sum(sales) from t where month(day) = 3", {"day": pd.Timestamp("2025-04-01")}),
        ("with m as (select k as period, sales from t) from m where period = '2025-03'", {"k": "2025-04"}),
        ("pivot (select region, sales from t) on region in ('North', 'South') using sum(sales)", {"region": "East"}),
        ("pivot (select region, sales from t) on region in (North, South) using sum(sales)", {"region": "East"}),
        ("select sum(case region when 'North' then sales end) from t", {"region": "East"}),
        ("select sum(sales) from t where wave = 3", {"wave": 4}),
        ("select sum(sales) from t where list_contains(['North', 'South'], region)", {"region": "East"}),
        ("select sum(sales) from t join (values ('North'), ('South')) v(r) on r = region", {"region": "East"}),
        ("with p as (select '2025-03' as m) select sum(sales) from t, p where k = m", {"k": "2025-04"}),
        ("select sum(sales) from t where lower(status) like 'pai%'", {"status": "settled"}),
    ],
)
def test_a_literal_that_the_question_does_not_give_ties_the_plan_to_its_column(client, llm, frames, query, new):
    record(client, llm, "Latest figures?", query)
    append(frames, **new)
    answer = client.ask("Latest figures?")
    assert (answer.replayed, answer.text) == (False, "New words.")
    assert f"t.{next(iter(new))}" in answer.warnings[0]


@pytest.mark.parametrize(
    ("question", "condition"),
    [
        ("Sales in March 2025?", "k = '2025-03'"),
        ("Sales in March 2025?", "day >= date '2025-03-01' and day < date '2025-04-01'"),
        ("Sales in 2025?", "day >= '2025-01-01' and day < '2026-01-01'"),
        ("Sales in March?", "month(day) = 3"),
        ("Sales in Q1?", "month(day) between 1 and 3"),
        ("Sales in Q1 2025?", "day between '2025-01-01' and '2025-03-31'"),
        ("Sales in FY25?", "year(day) = 2025"),
        ("Small sales?", "sales < 2000"),
        ("Weekday sales?", "dayofweek(day) in (1, 2, 3, 4, 5)"),
        ("Early sales?", "date_diff('day', (select min(day) from t), day) <= 7"),
        ("Sales in the north?", "region = 'North' and sales > 0"),
        ("Sales in the latest month?", "k = (select max(k) from t)"),
    ],
)
def test_a_literal_that_the_question_gives_ties_nothing(client, llm, frames, question, condition):
    record(client, llm, question, f"select round(sum(sales) * 100.0 / 100, 2) from t where {condition} limit 5")
    append(frames, k="2026-04", day=pd.Timestamp("2026-04-01"), region="East")
    age_plans(400)
    assert client.ask(question).replayed


@pytest.mark.parametrize(
    ("question", "condition"),
    [
        ("Sales since January 2025?", "day between '2025-01-01' and '2025-03-05'"),
        ("The latest month against January 2025?", "k in ('2025-03', '2025-01')"),
        ("May I see this month of 2025?", "k = '2025-03'"),
        ("Top 3 in the latest month?", "month(day) = 3 limit 3"),
    ],
)
def test_a_question_that_gives_one_period_does_not_give_another(client, llm, frames, question, condition):
    record(client, llm, question, f"select sum(sales) from t where {condition}")
    append(frames, k="2025-04", day=pd.Timestamp("2025-04-01"))
    assert not client.ask(question).replayed


def test_a_month_of_a_past_year_is_not_relative_to_today_in_any_language(client, llm):
    record(client, llm, "Umsatz im März 2025?", "select sum(sales) from t where k = '2025-03'")
    age_plans(30)
    assert client.ask("Umsatz im März 2025?").replayed


@pytest.mark.parametrize(
    ("question", "condition"),
    [
        ("Trailing 12 months?", "day >= date '2024-04-01'"),
        ("Sales this FY?", "day between '2024-04-01' and '2025-03-31'"),
        ("Umsatz dieses Jahr?", "year(day) = 2025"),
        ("Sales since 2024?", f"day between '2024-01-01' and '{date.today()}'"),
    ],
)
def test_a_date_that_the_question_does_not_give_holds_for_that_day_only(client, llm, question, condition):
    record(client, llm, question, f"select sum(sales) from t where {condition}")
    assert str(date.today()) in llm.requests[0]["messages"][0]["content"]
    age_plans(365)
    answer = client.ask(question)
    assert not answer.replayed
    assert "fixes a date" in answer.warnings[0]


def test_a_plan_does_not_run_on_another_file_of_the_same_name_but_on_a_colleagues_copy(llm, tmp_path):
    for folder, status in (("a", "paid"), ("b", "PAID")):
        (tmp_path / "mine" / folder).mkdir(parents=True)
        (tmp_path / "mine" / folder / "orders.csv").write_text(f"status,amount\n{status},5\nopen,7\n")
    os.chdir(tmp_path / "mine")
    llm.script([sql("select count(*) from orders where status = 'paid'"), "One."])
    zn.connect("a/orders.csv", model=llm.model()).ask("How many are paid?")
    other = zn.connect("b/orders.csv").ask("How many are paid?")
    assert not other.replayed
    assert "other data" in other.warnings[0]
    os.chdir(shutil.copytree(tmp_path / "mine", tmp_path / "colleague"))
    assert zn.connect(Path("a/orders.csv").absolute()).ask("How many are paid?").text == "One."


def test_a_value_that_is_now_spelled_otherwise_is_a_miss(client, llm, frames):
    record(client, llm, "How many are paid?", "select count(*) from t where status = 'paid'")
    frames["t"]["status"] = ["PAID", "PAID", "open"]
    assert not client.ask("How many are paid?").replayed


def test_a_miss_with_no_model_says_why(client, llm, frames):
    record(client, llm, "Total sales by region", "select region, sum(sales) from t where sales > 15 group by 1")
    frames["t"]["note"] = "new"
    answer = client.ask("Total sales by region", model=None)
    assert (answer.ok, answer.replayed) == (True, False)
    assert "no longer applies" in answer.warnings[0]
    assert "columns have changed" in answer.warnings[0]


@pytest.mark.parametrize(
    ("later", "replays"),
    [
        ("select region, round(avg(sales), 1) from t where sales > 0 group by 1 order by 2 limit 5", True),
        ("select sum(total) / 1000 from r1", True),
        ("select count(*) from t where status = 'paid'", True),
        ("select count(*) from t where region = 'North'", False),
        ("select count(*) from t where sales > 19.5", False),
    ],
)
def test_a_changed_earlier_round_matters_only_if_a_later_one_copied_from_it(client, llm, frames, later, replays):
    record(client, llm, "Look into it?", "select region, sum(sales) as total from t group by 1", later)
    frames["t"].loc[0, "sales"] = 31
    assert client.ask("Look into it?").replayed == replays


QUESTIONS = {
    "Who sells most?": ["select name from t order by sales desc limit 3"],
    "Total by region?": ["select region, sum(sales) as total from t group by 1"],
    "Latest month?": ["select sum(sales) as total from t where k = '{latest}'"],
    "Regions side by side?": ["pivot (select region, sales from t) on region in ({regions}) using sum(sales)"],
    "Names in the best region?": [
        "select region from t group by 1 order by sum(sales) desc, 1 limit 1",
        "select distinct name from t where region = '{best}' order by 1",
    ],
    "First rows?": ["select name, sales from t limit 2"],
}


def queries_today(question, frame):
    """What a model would write now, having seen today's values."""
    totals = frame.groupby("region").sales.sum().sort_index()
    regions = ", ".join(f"'{region}'" for region in totals.index)
    return [query.format(latest=frame.k.max(), regions=regions, best=totals.idxmax()) for query in QUESTIONS[question]]


def edit(frames, rng, step):
    frame = frames["t"]
    match rng.choice(["append", "reorder", "category", "month", "value", "nothing"]):
        case "append":
            frames["t"] = pd.concat([frame, frame.sample(1, random_state=step)], ignore_index=True)
        case "reorder":
            frames["t"] = frame.sample(frac=1, random_state=step).reset_index(drop=True)
        case "category":
            append(frames, region=f"Area{'X' * step}", sales=rng.randrange(1, 90))
        case "month":
            append(frames, k=str(pd.Period(frame.k.max()) + 1), sales=rng.randrange(1, 90))
        case "value":
            frames["t"] = frame.assign(sales=rng.sample(list(frame.sales), len(frame)))


@pytest.mark.parametrize("seed", range(6))
def test_no_old_sentence_stands_over_rows_that_differ_after_any_edits(client, llm, frames, seed):
    rng, said, replays = random.Random(seed), {}, 0
    for step in range(7):
        for question in QUESTIONS:
            queries = queries_today(question, frames["t"])
            llm.script([*map(sql, queries), "Fresh words."])
            fresh = client.ask(question, replay=False).df
            llm.script([*map(sql, queries), sentence := f"Words of step {'i' * (step + 1)}."])
            answer = client.ask(question)
            pd.testing.assert_frame_equal(answer.df, fresh)
            if not answer.replayed:
                said[question] = (sentence, fresh)
                assert not step or "no longer applies" in answer.warnings[0]
            elif answer.text == said[question][0]:
                pd.testing.assert_frame_equal(said[question][1], fresh)
            else:
                assert any("changed" in warning for warning in answer.warnings)
            replays += answer.replayed
        edit(frames, rng, step)
    assert replays > 20
