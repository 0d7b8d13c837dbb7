import pandas as pd
import pytest

import zeus_nb as zn
from zeus_nb.core.glossary import Glossary, Term
from zeus_nb.core.names import plural, singular
from zeus_nb.core.roles import Role, roles_of

COLUMNS = {
    "Order ID": (["A", "A", "B"], Role.ID),
    "Ship Date": (pd.to_datetime(["2020-01-03"] * 3), Role.TIME),
    "Order Date": (pd.to_datetime(["2020-01-01"] * 3), Role.TIME),
    "Customer Name": (["Ann", "Ann", "Bob"], Role.DIMENSION),
    "Postal Code": ([10, 10, 20], Role.ID),
    "Net Sales": ([1.5, 2, 3], Role.AMOUNT),
    "qty": ([1, 2, 3], Role.AMOUNT),
    "discount_amount": ([1, 2, 3], Role.AMOUNT),
    "unit_cost": ([1, 2, 3], Role.LEVEL),
    "salary_usd": ([1, 2, 3], Role.LEVEL),
    "YearsAtCompany": ([1, 2, 3], Role.LEVEL),
    "widgets": ([1, 2, 3], Role.NUMBER),
    "model_year": ([1999, 2000, 2001], Role.CALENDAR),
    "returned": (["Yes", "No", "No"], Role.FLAG),
    "gift": ([0, 1, 1], Role.FLAG),
}


@pytest.fixture(scope="module")
def schema():
    with zn.connect({"orders": pd.DataFrame({name: values for name, (values, _) in COLUMNS.items()})}) as z:
        return z.schema


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_has_its_role(schema, name):
    assert roles_of(schema).tables["orders"].columns[name].role is COLUMNS[name][1]


def test_a_table_has_a_grain_a_main_date_and_a_main_amount(schema):
    orders = roles_of(schema).tables["orders"]
    assert (orders.noun, orders.main_time.name, orders.main_amount.name) == ("order line", "Order Date", "Net Sales")
    assert [entity.noun for entity in orders.entities] == ["order", "customer"]


@pytest.mark.parametrize(
    ("meaning", "grouped"),
    [
        ("Net Sales / qty", "SUM(Net Sales) / SUM(qty)"),
        ("100 * (net sales / QTY)", "100 * (SUM(Net Sales) / SUM(qty))"),
        ("qty * unit_cost", "SUM(qty * unit_cost)"),
        ("salary_usd / 12", "AVG(salary_usd / 12)"),
        ("max(orders.qty)", "MAX(qty)"),
    ],
)
def test_a_formula_is_worked_out_for_a_group(schema, meaning, grouped):
    (metric,) = roles_of(schema, Glossary((Term("it", meaning),))).metrics
    assert metric.grouped.sql().replace('"orders".', "").replace('"', "") == grouped


@pytest.mark.parametrize("meaning", ["a big order", "qty of things", "(select 1 from orders) + qty", "qty; drop", "'"])
def test_prose_is_no_metric(schema, meaning):
    assert roles_of(schema, Glossary((Term("it", meaning),))).metrics == ()


@pytest.mark.parametrize(("one", "many"), [("city", "cities"), ("movie", "movies"), ("status", "statuses")])
def test_singular_and_plural(one, many):
    assert (singular(many), singular(one), plural(one), plural(many)) == (one, one, many, many)
