"""The planner, the profile and `why` give the same rows on every engine as on the same tables held locally."""

import datetime
import math
from decimal import Decimal

import pytest

import zeus_nb as zn
from tests.support.databases import shop
from tests.support.model_server import call

# Those that reach an engine by another route run the same SQL.
pytestmark = pytest.mark.engines("duckdb", "postgres", "trino", "spark")

GLOSSARY = "margin: sum(profit) / sum(sales)"


@pytest.fixture(scope="module")
def local():
    with zn.connect(shop(), replay=False) as client:
        yield client


def cells(frame):
    """Trino has only lower-case names, and an engine may give a decimal where another gives a float."""

    def plain(value):
        if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
            return None if math.isnan(value) else pytest.approx(float(value), rel=1e-6, abs=1e-9)
        return value.lower() if isinstance(value, str) else str(value) if isinstance(value, datetime.date) else value

    return [[plain(value) for value in row] for row in frame.astype(object).where(frame.notna(), None).values]


def assert_same(ours, expected):
    assert expected.ok, expected.text
    assert ours.ok, ours.text
    assert [name.lower() for name in ours.df] == [name.lower() for name in expected.df]
    assert [[getattr(cell, "expected", cell) for cell in row] for row in cells(ours.df)] == cells(expected.df)
    assert [one.lower() for one in ours.warnings] == [one.lower() for one in expected.warnings]


def test_the_profile(z, local):
    ours, expected = z.profile("orders"), local.profile("orders")
    assert [[getattr(cell, "expected", cell) for cell in row] for row in cells(ours.df)] == cells(expected.df)
    assert [one.lower() for one in ours.findings] == [one.lower() for one in expected.findings]


@pytest.mark.parametrize("measure", ["sales", "margin", "customers", "returned"])
def test_why(z, local, measure):
    ours, expected = (one.why(measure, period="2024-Q3", against="2024-Q2", glossary=GLOSSARY) for one in (z, local))
    assert_same(ours, expected)


@pytest.mark.parametrize("move", [call("profile", table="orders"), call("why", measure="sales", period="2024-06")])
def test_a_models_tools(z, local, llm, move):
    llm.script([move, "Here it is."] * 2)
    assert_same(*(one.ask("Look into the orders", model=llm.model()) for one in (z, local)))
