import json
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.model_server import sql
from tests.support.shop import BY_CITY, TOTAL, honest


def plan_path():
    (path,) = Path(".zeus/plans").iterdir()
    return path


def edit_plan(**changes):
    plan_path().write_text(json.dumps(json.loads(plan_path().read_text()) | changes))


@pytest.fixture
def recorded(shop_client, llm):
    llm.script(honest(BY_CITY))
    answer = shop_client.ask("Who leads?")
    llm.requests.clear()
    return answer


def test_a_colleague_with_no_model_gets_the_same_answer(recorded, shop, llm):
    again = zn.connect({"orders": shop.iloc[::-1].reset_index(drop=True)}).ask("Who leads?")
    assert (again.replayed, again.text, again.warnings, again.usage.requests) == (True, "It is Oslo, 1275.", [], 0)
    pd.testing.assert_frame_equal(again.df, recorded.df)
    assert "scripted" in str(again)
    assert llm.requests == []


def test_a_plan_holds_no_rows_and_keeps_out_of_git(recorded, tmp_path):
    text = plan_path().read_text()
    assert BY_CITY in text
    assert not any(word in text for word in ("Pune", "910", str(tmp_path)))
    assert Path(".zeus/.gitignore").read_text().endswith("\n*\n")


def test_changed_data_gives_new_rows_and_never_the_old_sentence(recorded, shop_client, shop, llm):
    shop.loc[0, "amount"] = 2000
    again = shop_client.ask("Who leads?")
    assert (again.replayed, again.df.total[0], llm.requests) == (True, 2075, [])
    assert "2,075" in again.text
    assert "data changed" in again.warnings[0]
    assert not any(old in json.dumps(again._repr_mimebundle_()["text/html"]) for old in ("1275", "1,275"))


@pytest.mark.parametrize(
    "options",
    [{"fresh": True}, {"replay": False}, {"glossary": {"leads": "sells most"}}, {"rules": ["Leave out refunds."]}],
)
def test_another_setting_asks_the_model(recorded, shop_client, options):
    assert not shop_client.ask("Who leads?", **options).replayed


def test_another_schema_asks_the_model(recorded, shop_client, shop):
    shop["refunded"] = False
    assert not shop_client.ask("Who leads?").replayed


def test_a_follow_up_is_replayed_only_after_the_same_turns(recorded, shop_client, shop):
    recorded.ask("And then?")
    assert shop_client.ask("Who leads?").ask("And then?").replayed
    assert not shop_client.ask("Who is first?").ask("And then?").replayed
    shop.loc[0, "amount"] = 1
    assert not shop_client.ask("Who leads?").ask("And then?").replayed


def test_a_changed_earlier_step_is_a_miss(shop_client, llm, shop):
    llm.script([sql(BY_CITY + " limit 1"), sql("select count(*) from orders where city = 'Oslo'"), "It has 2."])
    shop_client.ask("Orders of the top city?")
    assert shop_client.ask("Orders of the top city?").replayed
    shop.loc[3, "amount"] = 9000
    llm.script([sql("select count(*) from orders where city = 'Pune'"), "It has 1."])
    again = shop_client.ask("Orders of the top city?")
    assert (again.replayed, again.text) == (False, "It has 1.")


@pytest.mark.parametrize(
    ("question", "condition", "replays"),
    [
        ("Total last week?", f"date '{date.today()}' is not null", False),
        ("Summe von gestern?", f"date '{date.today()}' is not null", False),
        ("Total this month?", "1 = 1", True),
        ("Total last week?", "current_date is not null", True),
        ("Total in 2013?", "date '2013-01-01' is not null", True),
    ],
)
def test_a_new_day_is_a_miss_for_a_fixed_relative_date(shop_client, llm, question, condition, replays):
    llm.script(honest(f"{TOTAL} where {condition}"))
    shop_client.ask(question)
    assert shop_client.ask(question).replayed
    edit_plan(made=str(date.today() - timedelta(1)))
    assert shop_client.ask(question).replayed == replays


@pytest.mark.parametrize(("written", "replays"), [("$least", True), ("100", False)])
def test_a_new_value_is_replayed_only_as_a_parameter(shop_client, llm, written, replays):
    llm.script(honest(f"{TOTAL} where amount > {written}"))
    shop_client.ask("Total of the large?", variables={"least": 100})
    again = shop_client.ask("Total of the large?", variables={"least": 1000})
    assert again.replayed == replays
    assert not replays or again.text == "Total: 1,200."


def test_a_tie_at_the_limit_is_broken_the_same_way_and_pointed_out(llm):
    llm.script(honest("select name, score from t order by score desc limit 1"))
    frame = pd.DataFrame({"name": ["b", "a", "c"], "score": [7, 7, 1]})
    first = zn.connect({"t": frame}, model=llm.model()).ask("Best?")
    again = zn.connect({"t": frame.iloc[::-1].reset_index(drop=True)}).ask("Best?")
    assert (again.text, again.warnings) == (first.text, first.warnings)
    assert "tie" in again.warnings[0]


@pytest.mark.parametrize(
    "damage",
    [b"", b"{", b"[]", b"\xff\xfe\x00", b"[" * 100_000, b" " * 3_000_000, b'{"version": 99}', b'{"version": 1}'],
    ids=range(8),
)
def test_a_damaged_plan_is_a_miss_with_a_warning_and_is_replaced(recorded, shop_client, damage):
    plan_path().write_bytes(damage)
    again = shop_client.ask("Who leads?")
    assert (again.ok, again.replayed) == (True, False)
    assert "was not used" in again.warnings[0]
    assert shop_client.ask("Who leads?").replayed


@pytest.mark.parametrize(
    ("written", "edited", "cause"), [("{", "// mine\n{", "is not JSON"), ('"made": "', '"made": "on ', "is not a date")]
)
def test_a_slip_in_an_edited_plan_is_named(recorded, shop_client, written, edited, cause):
    plan_path().write_text(plan_path().read_text().replace(written, edited, 1))
    assert cause in shop_client.ask("Who leads?").warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_saved_by_another_editor_still_replays(recorded, shop_client, encoding):
    plan_path().write_text(plan_path().read_text(), encoding=encoding, newline="\r\n")
    assert shop_client.ask("Who leads?").replayed


def test_an_edited_plan_meets_the_same_checks_as_a_model(recorded, shop_client, tmp_path):
    edit_plan(sentence="It is Oslo, 999.")
    assert "999" not in shop_client.ask("Who leads?").text
    edit_plan(rounds=[[{"tool": "sql", "arguments": {"query": "copy orders to 'out.csv'"}, "fingerprint": ""}]])
    again = shop_client.ask("Who leads?")
    assert not again.replayed
    assert "calls failed" in again.warnings[0]
    assert not (tmp_path / "out.csv").exists()
    assert shop_client.ask("Who leads?", permission="deny").stop == "denied"


def test_a_folder_that_cannot_be_written_costs_a_warning(shop_client, llm):
    Path(".zeus").touch()
    llm.script(honest())
    answer = shop_client.ask("Total?")
    assert answer.ok
    assert "could not be recorded" in answer.warnings[0]


def test_without_replay_nothing_is_written(shop_client, llm):
    llm.script(honest())
    assert shop_client.ask("Total?", replay=False).ok
    assert not Path(".zeus").exists()
