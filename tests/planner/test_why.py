from datetime import date

import numpy as np
import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.planted import GLOSSARY, trial

PRICES = {"Tools": 100.0, "Toys": 40.0, "Books": 20.0}


@pytest.fixture
def orders():
    """The same 18 lines on each day of 2019 and 2020: two orders a region, each with a line for every category."""
    days = pd.date_range("2019-01-01", "2020-12-31")
    levels = {"date": days, "region": ["East", "North", "West"], "channel": ["Web", "Shop"], "category": list(PRICES)}
    frame = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    sales = frame.category.map(PRICES)
    return frame.assign(order_id=frame.index // 3, sales=sales, profit=sales * np.where(sales == 100, 0.1, 0.5))


def december(orders):
    return orders.date >= "2020-12-01"


def why(orders, *arguments, **more):
    with zn.connect({"orders": orders}, glossary=GLOSSARY) as z:
        return z.why(*arguments, **more)


def first(answer):
    return tuple(answer.df.loc[0, ["dimension", "value"]])


@pytest.fixture
def west_fell(orders):
    orders.loc[december(orders) & (orders.region == "West"), "profit"] *= 0.5
    return orders


def test_the_cause_comes_first_with_its_exact_change_and_a_chart(west_fell):
    answer = why(west_fell, "profit", period="2020-12", against="2019-12")
    assert list(answer.df.iloc[0, :5]) == ["region", "West", -1240, 2480, 1240]
    assert list(answer.df.columns[:3]) == ["dimension", "value", "change"]
    assert answer.df.groupby("dimension").change.sum().tolist() == pytest.approx([-1240] * 3)
    assert answer.text == (
        "Profit fell by 1,240 (16.7%), from 7,440 in December 2019 to 6,200 in December 2020. Region “West” "
        "accounts for 100% of the fall, where its size would give 33%: it went from 2,480 to 1,240."
    )
    assert "region: West" in answer.chart.to_json()
    assert answer.warnings == []


def test_its_code_gives_the_same_rows(west_fell):
    with zn.connect({"orders": west_fell}) as z:
        answer, scope = z.why("profit"), {}
        exec(answer.code, scope)
    pd.testing.assert_frame_equal(scope["df"], answer.df)


def test_the_largest_segment_is_no_cause_of_an_even_change(orders):
    orders.loc[december(orders), "sales"] *= 0.7
    answer = why(orders, "sales", "2020-12", "2019-12")
    assert "The fall is spread evenly" in answer.text
    assert "Tools" not in answer.text
    assert not answer.df.stands_out.any()


def test_no_change_is_called_no_change(orders):
    assert why(orders, "sales", "2020-12", "2019-12").text.startswith("Sales did not change: it was 29,760 in both")


def test_a_segment_that_goes_against_the_change_is_not_said_to_account_for_it(west_fell):
    west_fell.loc[december(west_fell), "profit"] *= 1.5
    assert "Region “West” went against the rise" in why(west_fell, "profit", "2020-12", "2019-12").text


@pytest.mark.parametrize("name", ["Online", None])
def test_a_new_or_missing_value_is_a_segment(orders, name):
    added = orders[december(orders) & (orders.channel == "Web")].assign(channel=name)
    added["order_id"] += 100_000
    row = why(pd.concat([orders, added]), "sales", "2020-12", "2019-12").df.iloc[0]
    assert (row.segment, row.change, row.before) == (f"channel: {name or '(missing)'}", 14880, 0)


def test_a_ratio_that_moves_within_a_segment_is_rate(west_fell):
    answer = why(west_fell, "margin", "2020-12", "2019-12")
    row = answer.df.iloc[0]
    assert first(answer) == ("region", "West")
    assert [row.before, row.after, row.mix, row.rate] == pytest.approx([0.25, 0.125, 0, -0.125 / 3])
    assert "0.0 points is mix" in answer.text
    assert "-4.2 points is rate" in answer.text


def test_a_ratio_that_moves_with_the_segments_sizes_is_mix(orders):
    more = orders[december(orders) & (orders.category == "Tools")]
    answer = why(pd.concat([orders, more.assign(order_id=more.order_id + 100_000)]), "margin")
    row = answer.df.iloc[0]
    assert first(answer) == ("category", "Tools")
    assert [row.dimension_mix, row.dimension_rate] == pytest.approx([50 / 260 - 0.25, 0])
    assert "its share of the whole went from 62.5% to 76.9%" in answer.text


@pytest.mark.parametrize(
    ("measure", "figure"),
    [
        ("rows", len),
        ("orders", lambda rows: rows.order_id.nunique()),
        ("number of orders", lambda rows: rows.order_id.nunique()),
        ("order lines", len),
        ("revenue", lambda rows: rows.sales.sum()),
        ("average sales", lambda rows: rows.sales.mean()),
        ("rating", lambda rows: rows.rating.mean()),
        ("total rating", lambda rows: rows.rating.sum()),
        ("returned", lambda rows: rows.returned.mean()),
        ("late rate", lambda rows: (rows.late.dropna() == "Yes").mean()),
        ("returned count", lambda rows: rows.returned.sum()),
        ("sales > 50", lambda rows: (rows.sales > 50).mean()),
        ("sum(sales) - sum(rating)", lambda rows: rows.sales.sum() - rows.rating.sum()),
        (
            "round(100 * (1 - sum(profit) / sum(sales)), 9)",
            lambda rows: 100 - 100 * rows.profit.sum() / rows.sales.sum(),
        ),
        ("sum(sales) / count(distinct order_id)", lambda rows: rows.sales.sum() / rows.order_id.nunique()),
        (
            "count(*) filter (where sales > 50) / count(rating)",
            lambda rows: (rows.sales > 50).sum() / rows.rating.count(),
        ),
    ],
)
def test_each_kind_of_measure_has_the_figures_that_pandas_gives(orders, measure, figure):
    random = np.random.default_rng(0)
    orders = orders.sample(frac=0.7, random_state=0)
    orders["rating"] = random.choice([1, 2.5, 5, np.nan], len(orders))
    orders["returned"] = random.random(len(orders)) < 0.2
    orders["late"] = random.choice(["Yes", "No", None], len(orders))
    found = why(orders, measure, 2020, by="region").df.set_index("value")
    early, late = (orders[orders.date.dt.year == year] for year in (2019, 2020))
    expected = [figure(rows) for rows in (early, late, late[late.region == "West"])]
    assert [*found.loc["West", ["total_before", "total_after", "after"]]] == pytest.approx(expected)
    assert found.change.sum() == pytest.approx(figure(late) - figure(early))


def test_an_entity_that_spans_segments_is_counted_once_in_the_whole(orders):
    answer = why(orders, "orders")
    assert "from 180 in November 2020 to 186 in December 2020" in answer.text
    assert "several segments of category" in answer.warnings[0]
    assert "category" not in set(why(orders, "sum(sales) / count(distinct order_id)").df.dimension)


def test_dates_and_dimensions_are_found_across_keys(orders):
    orders.loc[december(orders) & (orders.region == "West"), "sales"] *= 2
    stores = pd.DataFrame({"store_id": range(6), "region": ["East", "East", "North", "North", "West", "West"]})
    heads = orders.drop_duplicates("order_id")[["order_id", "date"]].assign(store_id=lambda rows: rows.order_id % 6)
    tables = {"order_lines": orders[["order_id", "category", "sales"]], "orders": heads, "stores": stores}
    with zn.connect(tables) as z:
        answer = z.why("sales", "2020-12", "2019-12")
    assert (*first(answer), answer.df.change[0]) == ("region", "West", 9920)


def test_where_narrows_the_rows_and_is_said(west_fell):
    answer = why(west_fell, "profit", "2020-12", "2019-12", where={"region": "West", "category": ["Toys", "O'Hara"]})
    assert answer.text.startswith("Profit where region is West and category is Toys or O'Hara fell by 620 ")
    assert "region" not in set(answer.df.dimension)


@pytest.mark.parametrize(
    ("period", "against", "said", "days"),
    [
        (None, None, "November 2020 to {} in December 2020", 31),
        (2020, None, "2019 to {} in 2020", 366),
        ("2020-Q1", None, "Q4 2019 to {} in Q1 2020", 91),
        ("q1 2020", "a year earlier", "Q1 2019 to {} in Q1 2020", 91),
        ("Mar 2020", "previous month", "February 2020 to {} in March 2020", 31),
        ("March", "November", "November 2019 to {} in March 2020", 31),
        (pd.Period("2020-02"), "01/2020", "January 2020 to {} in February 2020", 29),
        ("2020-W10", "2020-03-01", "1 March 2020 to {} in the week of 2 March 2020", 7),
        ("week of March 4th, 2020", "2020", None, 0),
        (date(2020, 2, 29), "2019-Q1", "Q1 2019 to {} in 29 February 2020", 1),
        ("last week", "2019", "2019 to {} in the week of 21 December 2020", 7),
    ],
)
def test_periods_are_read_as_people_write_them(orders, period, against, said, days):
    answer = why(orders, "rows", period, against)
    assert (said.format(f"{18 * days:,}") if said else "overlap") in answer.text


def test_periods_that_were_not_given_are_said(orders):
    assert "December 2020 (the last in the data) against November 2020 (the month before)" in str(why(orders, "sales"))


def test_an_unfinished_period_is_noted(orders):
    answer = why(orders[orders.date <= "2020-12-12"], "sales")
    assert answer.text.endswith("December 2020 is unfinished: the data ends on 12 December 2020.")


def test_one_date_a_month_is_a_finished_month(orders):
    answer = why(orders[orders.date.dt.day == 1], "sales", against="2019-01")
    assert answer.text == "Sales did not change: it was 960 in both January 2019 and December 2020."


@pytest.mark.parametrize(
    "columns",
    [
        lambda days: {"month": days.dt.strftime("%Y-%m")},
        lambda days: {"year": days.dt.year, "month": days.dt.month},
        lambda days: {"date": days.dt.strftime("%Y%m%d").astype(int)},
        lambda days: {"time": days.dt.tz_localize("Asia/Tokyo")},
    ],
)
def test_other_ways_to_hold_the_month_give_the_same_answer(west_fell, columns):
    expected = why(west_fell, "profit").text
    assert why(west_fell.drop(columns="date").assign(**columns(west_fell.date)), "profit").text == expected


def test_a_numbered_store_is_a_segment(orders):
    orders["store"] = orders.order_id % 20
    orders.loc[december(orders) & (orders.store == 7), "sales"] *= 3
    assert first(why(orders, "sales")) == ("store", "7")


def test_the_name_of_a_table_means_its_rows_and_not_a_column_like_it(orders):
    with zn.connect({"flights": orders[["date", "region"]].assign(flight=orders.order_id)}) as z:
        assert z.why("flights").text.startswith("The number of flights rose by 18 ")


def test_a_year_column_compares_years_only(west_fell):
    yearly = west_fell.assign(year=west_fell.pop("date").dt.year)
    assert "from 87,600 in 2019 to 86,600 in 2020" in why(yearly, "profit").text
    assert "dated only by year" in why(yearly, "profit", "2020-12").text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"measure": "proffit"}, "Did you mean profit?"),
        ({"measure": "region"}, "no number, flag, count or glossary metric"),
        ({"measure": "median(sales)"}, "cannot share out"),
        ({"period": "2020-13"}, "not a period"),
        ({"period": "2031-01"}, "no data for sales in December 2030 or January 2031"),
        ({"period": "2019"}, "no data for sales in 2018. The dates run from 1 January 2019"),
        ({"by": ["regon"]}, "Did you mean region?"),
        ({"time": "region"}, "no date or year column region"),
        ({"table": "order_book"}, "no table order_book"),
    ],
)
def test_what_cannot_be_answered_is_declined_with_its_cause(orders, arguments, cause):
    answer = why(orders, **{"measure": "sales"} | arguments)
    assert answer.stop == "declined"
    assert cause in answer.text


@pytest.mark.parametrize("arguments", [{"measure": None}, {"where": "region = 'West'"}, {"by": [1]}, {"perod": 2020}])
def test_arguments_of_the_wrong_kind_raise(orders, arguments):
    with pytest.raises(zn.ZeusError):
        why(orders, **{"measure": "sales"} | arguments)


def test_infinity_is_no_answer(orders):
    orders.loc[len(orders) - 1, "sales"] = np.inf
    assert not why(orders, "sales").ok


def test_permission_applies_and_cheap_does_not_cut_it_short(orders):
    assert why(orders, "sales", permission="deny").stop == "denied"
    assert "change" in why(orders, "sales", cheap=True).df


def test_a_planted_cause_is_named_first_in_95_percent_of_trials():
    trials = [trial(seed) for seed in range(120)]
    assert sum(first(why(one.orders, one.measure)) == one.cause for one in trials) >= 0.95 * len(trials)


def test_chance_alone_rarely_makes_a_segment_stand_out():
    trials = [trial(seed, planted=False) for seed in range(20)]
    assert sum("spread evenly" in why(one.orders, one.measure).text for one in trials) >= 0.95 * len(trials)
