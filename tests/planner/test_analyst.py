"""Questions as analysts type them, over generated sales. Each expected result is worked out with pandas."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import zeus_nb as zn
from zeus_nb.planner.suggestions import questions


def generated_sales():
    """Three lines an order, over three years."""
    chance, orders = np.random.default_rng(7), 400
    each = pd.DataFrame(
        {
            "Order ID": [f"A-{number}" for number in range(orders)],
            "Order Date": pd.Timestamp("2019-01-01") + pd.to_timedelta(chance.integers(0, 1096, orders), unit="D"),
            "Customer Name": chance.choice(
                [f"Buyer {letter}{n}" for letter in "ABCDEFGHIJKL" for n in range(9)], orders
            ),
            "Region": chance.choice(["North", "South", "East"], orders),
        }
    )
    each["Ship Date"] = each["Order Date"] + pd.to_timedelta(chance.integers(1, 9, orders), unit="D")
    lines = each.loc[each.index.repeat(3)].reset_index(drop=True)
    return lines.assign(
        Category=chance.choice(["Tools", "Seeds", "Pots", "Soil"], len(lines)),
        Sales=chance.gamma(2, 50, len(lines)).round(2),
        Profit=chance.normal(4, 30, len(lines)).round(2),
        Quantity=chance.integers(1, 9, len(lines)),
        Rating=np.where(chance.random(len(lines)) < 0.1, np.nan, chance.uniform(1, 5, len(lines)).round(2)),
        Returned=chance.choice(["Yes", "No"], len(lines), p=[0.2, 0.8]),
    )


S = generated_sales()
YEAR, MONTH = S["Order Date"].dt.year, S["Order Date"].dt.to_period("M")
MONTHLY, YEARLY = S.groupby(MONTH).Sales.sum(), S.groupby(YEAR).Sales.sum()
BY_REGION, BY_CUSTOMER = S.groupby("Region"), S.groupby("Customer Name")
BY_YEAR_AND_REGION = S.pivot_table("Sales", "Region", YEAR, "sum")
IS_RETURNED = S.Returned == "Yes"

RESULTS = {
    # The grain: an order has several lines.
    "number of unique orders": 400,
    "how many rows?": 1200,
    "average order value": S.Sales.sum() / 400,
    "median order value": S.groupby("Order ID").Sales.sum().median(),
    "which customer placed the most orders?": BY_CUSTOMER["Order ID"].nunique().max(),
    # The usual figure, in any word order.
    "revenue by region": BY_REGION.Sales.sum(),
    "by region, what's our total sales?": BY_REGION.Sales.sum(),
    "Could you break down the slaes for each region please": BY_REGION.Sales.sum(),
    "rating by region": BY_REGION.Rating.mean(),
    "which region has the lowest rating?": BY_REGION.Rating.mean().min(),
    "sales by region and category": S.groupby(["Region", "Category"]).Sales.sum(),
    # Time.
    "total sales in 2020": YEARLY[2020],
    "sales last year": YEARLY[2021],
    "sales in Q4 2020": MONTHLY["2020-10":"2020-12"].sum(),
    "sales from March to May 2020": MONTHLY["2020-03":"2020-05"].sum(),
    "monthly sales trend": MONTHLY,
    "average monthly sales": MONTHLY.mean(),
    "sales by day of week": S.groupby(S["Order Date"].dt.dayofweek).Sales.sum(),
    "running total of sales by year": YEARLY.cumsum(),
    "3 month moving average of sales": MONTHLY.rolling(3, min_periods=1).mean(),
    "YoY sales growth": YEARLY.pct_change() * 100,
    "month over month sales growth in 2020": MONTHLY.pct_change()["2020-01":"2020-12"] * 100,
    "monthly sales growth year over year": MONTHLY.pct_change(12) * 100,
    "sales 2021 vs 2020 by region": BY_YEAR_AND_REGION[2021] - BY_YEAR_AND_REGION[2020],
    "which region grew the most from 2019 to 2020?": (BY_YEAR_AND_REGION[2020] - BY_YEAR_AND_REGION[2019]).max(),
    "largest drop in monthly sales": MONTHLY.diff().min(),
    "average days to ship": (S["Ship Date"] - S["Order Date"]).dt.days.mean(),
    # Shares, rates and ratios.
    "share of sales by region": BY_REGION.Sales.sum() / S.Sales.sum() * 100,
    "what % of sales comes from the North in 2020?": BY_YEAR_AND_REGION[2020]["North"] / YEARLY[2020] * 100,
    "return rate by region": IS_RETURNED.groupby(S.Region).mean() * 100,
    "profit margin by region": BY_REGION.Profit.sum() / BY_REGION.Sales.sum() * 100,
    "difference in average rating between North and South": -BY_REGION.Rating.mean().diff()["South"],
    # Ranks and thresholds.
    "top 5 customers by sales": BY_CUSTOMER.Sales.sum().nlargest(5),
    "second highest region by sales": BY_REGION.Sales.sum().nlargest(2).min(),
    "top 2 categories by profit in each region": S.groupby(["Region", "Category"])
    .Profit.sum()
    .groupby("Region")
    .nlargest(2),
    "how many customers have profit below 0": (BY_CUSTOMER.Profit.sum() < 0).sum(),
    "customers with above average sales": BY_CUSTOMER.Sales.sum()[lambda totals: totals > totals.mean()],
    # Spread, cohorts and the state of the data.
    "90th percentile of sales": S.Sales.quantile(0.9),
    "std dev of profit by region": BY_REGION.Profit.std(),
    "correlation between sales and profit": S.Sales.corr(S.Profit),
    "how many repeat customers do we have?": (BY_CUSTOMER["Order ID"].nunique() > 1).sum(),
    "new customers per year": BY_CUSTOMER["Order Date"].min().dt.year.value_counts(),
    "how many customers never bought Soil?": (~(S.Category == "Soil").groupby(S["Customer Name"]).any()).sum(),
    "which columns have missing values?": S.Rating.isna().sum(),
    "are there any duplicate rows?": 0,
    # The glossary's metrics are worked out for each group.
    "unit revenue by region": BY_REGION.Sales.sum() / BY_REGION.Quantity.sum(),
    "which region has the highest takings?": (BY_REGION.Sales.sum() - BY_REGION.Profit.sum()).max(),
}


def has_column(df, figures):
    """Whether some column holds just these figures, in any order."""
    wanted = np.sort(np.atleast_1d(figures).astype(float))
    columns = (np.sort(df[name].to_numpy(float, na_value=np.nan)) for name in df.select_dtypes("number"))
    return len(df) == len(wanted) and any(np.allclose(column, wanted, equal_nan=True) for column in columns)


@pytest.fixture(scope="module")
def z():
    glossary = {"unit revenue": "Sales / Quantity", "takings": "sum(Sales) - sum(Profit)"}
    with zn.connect({"Orders": S}, glossary=glossary, replay=False) as client:
        yield client


@pytest.mark.parametrize("question", RESULTS)
def test_the_figures_are_those_that_pandas_gives(z, question):
    answer = z.ask(question)
    assert answer.ok, answer.text
    assert has_column(answer.df, RESULTS[question]), answer.df


@pytest.mark.parametrize(
    ("question", "kind", "series", "rows"),
    [
        ("plot sales over time, coloured by region", "scatter", 3, S.groupby([MONTH, "Region"]).ngroups),
        ("profit vs sales", "scatter", 1, 1200),
        ("scatter of rating against profit for each region", "scatter", 3, 1200),
        ("stacked bar of quantity by category and region", "bar", 3, 12),
        ("box plot of sales by region", "box", 1, 1200),
    ],
)
def test_a_chart_is_drawn_as_asked(z, question, kind, series, rows):
    answer = z.ask(question)
    assert len(answer.df) == rows
    assert [trace.type.removesuffix("gl") for trace in answer.chart.data] == [kind] * series


def test_a_histogram_counts_every_row_in_bands_of_the_width_asked_for(z):
    df = z.ask("histogram of sales, bin width 100").df
    assert (
        df.to_numpy().tolist() == (S.Sales // 100 * 100).value_counts().sort_index().reset_index().to_numpy().tolist()
    )


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ("total sales in 2020", ["in 2020", "order date"]),
        ("how many rows were returned in the North", ["returned", "North"]),
        ("which month had the highest sales?", [MONTHLY.idxmax().strftime("%B %Y")]),
        ("sales last month", ["December 2021", "where the data ends"]),
        ("why did sales change in December 2021?", ["November 2021"]),
        ("describe the data", ["1,200 rows"]),
    ],
)
def test_the_sentence_has_its_filter_period_and_assumptions(z, question, words):
    text = z.ask(question).text
    assert [each for each in words if each not in text] == [], text


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        ("List orders in the North", "what is the total sales?", BY_REGION.Sales.sum()["North"]),
        ("Top 5 customers by sales", "and by quantity?", BY_CUSTOMER.Quantity.sum().nlargest(5)),
        ("average sales by region", "what about profit?", BY_REGION.Profit.mean()),
    ],
)
def test_a_follow_up_keeps_what_it_does_not_change(z, first, second, result):
    assert has_column(z.ask(first).ask(second).df, result)


def test_every_suggested_question_is_answered(z):
    offered = questions(z.schema)
    assert len(offered) > 5
    assert [text for text in offered if not z.ask(text).ok] == []


def ask(question, table="data", **columns):
    with zn.connect({table: pd.DataFrame(columns)}, replay=False) as z:
        return z.ask(question)


@pytest.mark.parametrize("money", ["Amount USD", "Value", "Net"])
def test_sales_on_a_sheet_of_sales_are_its_money(money):
    answer = ask("Total sales by region", "Sales", region=["N", "N", "S"], **{money: [10, 20, 35]})
    assert answer.df.to_numpy().tolist() == [["S", 35], ["N", 30]]


def test_one_row_for_each_group_is_still_grouped():
    assert len(ask("total amount by shop", shop=["a", "b", "c"], amount=[10, 20, 35]).df) == 3


def test_growth_is_not_taken_across_a_missing_month():
    days = pd.to_datetime(["2020-01-05", "2020-02-05", "2020-04-05"])
    growth = ask("month over month growth in amount", day=days, amount=[10, 20, 35]).df.iloc[:, -1]
    assert growth.isna().tolist() == [True, False, True]


def test_last_month_is_the_calendar_s_while_the_data_is_current():
    first = date.today().replace(day=1)
    assert ask("amount last month", day=[first - timedelta(1), first], amount=[10, 20]).df.iloc[0, 0] == 10


def test_dates_stored_as_numbers_are_dates():
    answer = ask("amount in March 2020", date=[20200229, 20200301, 20200331], amount=[10, 20, 35])
    assert answer.df.iloc[0, 0] == 55


def test_a_plural_is_not_taken_for_a_column_of_its_types():
    answer = ask("how many leaks in total", "SiteWaterLeaks", **{"Type of Leak": ["pipe", "pipe", "roof"]})
    assert answer.df.iloc[0, 0] == 3


def test_a_small_word_that_is_a_value_is_not_dropped():
    answer = ask("average pay of single employees", "employees", status=["Single", "Wed", "Wed"], pay=[10, 20, 35])
    assert answer.df.iloc[0, 0] == 10


def test_a_population_is_not_added_up_over_the_years():
    answer = ask("population by town", town=["a", "a"], year=[2019, 2020], population=[10, 20])
    assert answer.stop == "declined"


def test_dates_that_stayed_text_are_given_as_the_cause(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("day,amount\n01/02/2024,10\n03/04/2024,20\n")
    with pytest.warns(zn.ZeusWarning), zn.connect(path, replay=False) as z:
        answer = z.ask("Total amount by month")
    assert answer.stop == "declined"
    assert "day or the month first" in answer.text


def test_a_number_with_few_values_is_what_each_is_of():
    answer = ask("youngest cook in every heat", "cooks", name=list("abcd"), heat=[1, 1, 2, 2], age=[30, 20, 40, 50])
    assert answer.df["name"].tolist() == ["b", "c"]


def test_each_of_some_values_is_a_group():
    columns = {"name": list("abcd"), "land": ["Peru", "Peru", "Chad", "Mali"], "sales": [10, 20, 35, 40]}
    assert ask("top 1 by sales in each of Peru and Chad", "firms", **columns).df["sales"].tolist() == [35, 20]
