"""The planner, the profile and `why` give the same rows on every engine as on the same tables held locally."""

import datetime
from decimal import Decimal

import pytest

import zeus_nb as zn
from tests.support.databases import shop
from tests.support.model_server import call

# Those that reach an engine by another route run the same SQL.
pytestmark = pytest.mark.engines("duckdb", "postgres", "trino", "spark")

GLOSSARY = "margin: sum(profit) / sum(sales)"
QUESTIONS = [
    # Counts and totals, with nulls
    "how many different customers ordered",
    "min, max and average quantity",
    "median sales by product",
    "90th percentile of profit",
    "standard deviation of quantity by region",
    "correlation between quantity and profit",
    "how many orders have no region",
    "missing values in each column of orders",
    # Division
    "average quantity per order by region",
    "percentage of orders returned by product",
    "share of quantity by region",
    "margin by region",
    "sales per quantity by product",
    # Filters and lists
    "total sales in North or East where quantity is between 2 and 5",
    "how many orders are not in North",
    "list customers whose name contains 'lee'",
    "names of customers that start with 'b'",
    "orders with profit above the average profit",
    "total profit for Bob O'Neil",
    # Dates
    "sales by week",
    "number of orders by quarter",
    "profit by year and region",
    "number of orders by day of week",
    "sales in March 2024",
    "how many orders on Mondays",
    "number of orders by hour of shipped at",
    "average days between order date and shipped at",
    # Steps over a result
    "month over month growth in sales",
    "running total of profit by month",
    "3 month moving average of quantity",
    "compare sales in 2023 and 2024 by product",
    "average number of orders per month",
    "which products have total profit above 40",
    "distribution of profit",
    # Ranks and ties
    "top 2 customers by age",
    "which region has the most orders",
    "top 2 products by sales in each region",
    "second highest quantity",
    "rank products by profit",
    # Joins
    "sales by city",
    "number of orders for each customer",
    "which customers have no orders",
]


@pytest.fixture(scope="module")
def local():
    with zn.connect(shop(), replay=False) as client:
        yield client


def rows(frame):
    """Trino has only lower-case names, and an engine may give a decimal where another gives a float."""

    def plain(value):
        if isinstance(value, int | float | Decimal):
            return float(value)
        return str(value).lower() if isinstance(value, str | datetime.date) else value

    return [[plain(value) for value in row] for row in frame.astype(object).where(frame.notna(), None).values]


def close_to(frame):
    return [
        [pytest.approx(cell, abs=1e-9, rel=1e-6) if type(cell) is float else cell for cell in row]
        for row in rows(frame)
    ]


def assert_same(ours, expected):
    assert expected.ok, expected.text
    assert ours.ok, ours.text
    assert [name.lower() for name in ours.df] == [name.lower() for name in expected.df]
    assert rows(ours.df) == close_to(expected.df)
    assert [one.lower() for one in ours.warnings] == [one.lower() for one in expected.warnings]


@pytest.mark.engines("duckdb", "postgres", "trino", "spark", "sqlite")
@pytest.mark.parametrize("question", QUESTIONS)
def test_a_planners_question(z, local, question):
    assert_same(*(one.ask(question, glossary=GLOSSARY) for one in (z, local)))


def test_the_profile(z, local):
    ours, expected = z.profile("orders"), local.profile("orders")
    assert rows(ours.df) == close_to(expected.df)
    assert [one.lower() for one in ours.findings] == [one.lower() for one in expected.findings]


@pytest.mark.parametrize("measure", ["sales", "margin", "customers", "returned"])
def test_why(z, local, measure):
    ours, expected = (one.why(measure, period="2024-Q3", against="2024-Q2", glossary=GLOSSARY) for one in (z, local))
    assert_same(ours, expected)


@pytest.mark.parametrize("move", [call("profile", table="orders"), call("why", measure="sales", period="2024-06")])
def test_a_models_tools(z, local, llm, move):
    llm.script([move, "Here it is."] * 2)
    assert_same(*(one.ask("Look into the orders", model=llm.model()) for one in (z, local)))


@pytest.mark.engines("sqlite")
def test_sqlite_which_has_no_booleans_or_decimals_gives_the_same_figures(z, local):
    figures = ["column", "missing", "distinct", "min", "median", "max", "earliest", "outliers"]
    assert rows(z.profile("orders").df[figures]) == close_to(local.profile("orders").df[figures])
    ours, expected = (one.why("sales", period="2024-Q3", against="2024-Q2").df[["change"]] for one in (z, local))
    assert rows(ours) == close_to(expected)
