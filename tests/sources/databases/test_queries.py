"""What a query gives: its order, ties, limits, types and errors, and how it is stopped."""

import datetime
import json
from collections import defaultdict
from concurrent.futures import CancelledError
from dataclasses import replace
from decimal import Decimal

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.databases import agent_query, wait_until
from zeus_nb.sql.query import TIE_NOTE

# Hours of work. Spark can stop a task only between the rows that it reads, so it gets many rows and no join.
_JOINED = f"SELECT sum({' + '.join(f't{n}.profit' for n in range(8))}) AS slow_sum FROM " + " CROSS JOIN ".join(
    f"orders t{n}" for n in range(8)
)
SLOW = defaultdict(lambda: _JOINED, spark="SELECT sum(sqrt(id)) AS slow_sum FROM range(100000000000000)")


def rows(table):
    return [tuple(row.values()) for row in table.data.to_pylist()]


@pytest.mark.parametrize(
    ("sql", "expected", "tied"),
    [
        ("SELECT name, age FROM customers WHERE age > 0 ORDER BY age DESC LIMIT 2", ["Finn Berg", "Bob O'Neil"], True),
        ("SELECT name, age FROM customers WHERE age > 0 ORDER BY age DESC LIMIT 1", ["Finn Berg"], False),
        ("SELECT name FROM customers WHERE age > 0 ORDER BY age DESC LIMIT 2", ["Finn Berg", "Bob O'Neil"], True),
        ("SELECT name FROM (SELECT * FROM customers WHERE age = 45 ORDER BY age LIMIT 1) t", ["Bob O'Neil"], True),
        ("SELECT city, count(*) FROM customers GROUP BY city", ["Lima", "Oslo", "Pune", None], False),
    ],
)
def test_rows_have_one_order_and_a_tie_at_the_limit_is_told(z, sql, expected, tied):
    table = agent_query(z, sql)
    assert [row[0] for row in rows(table)] == expected
    assert table.notes == (TIE_NOTE,) * tied
    assert z.sql(table.query).iloc[:, 0].dropna().tolist() == list(filter(None, expected))


def test_a_column_that_cannot_be_sorted_does_not_stop_the_others_from_breaking_ties(server, z):
    odd = {
        "postgres": "to_json(age)",
        "spark": "map('a', age)",
        "trino": "MAP(ARRAY['a'], ARRAY[age])",
        "duckdb": "[age]",
    }
    table = agent_query(z, f"SELECT {odd[server.dialect]} AS odd, name FROM customers WHERE age = 45 ORDER BY age")
    assert sorted(table.data["name"].to_pylist()) == ["Bob O'Neil", "Dev Rao"]


def test_typed_in_columns_are_known_through_subqueries_and_results(z):
    first = agent_query(z, "WITH t AS (SELECT 42 AS made, age FROM customers) SELECT made + 1 AS a, age FROM t")
    second = agent_query(z, "SELECT max(a) AS a, max(age) AS age, count(*) AS n FROM r1", {"r1": first})
    assert (first.constants, second.constants) == ({"a"}, {"a"})
    assert (first.inputs, second.inputs, rows(second)) == (("customers",), ("r1",), [(43, 52, 7)])


def test_an_earlier_result_is_computed_again_in_the_engine_and_keeps_its_order(z):
    first = agent_query(z, "SELECT order_id FROM orders ORDER BY order_id DESC", rows=5)
    assert (len(first), first.cut) == (5, ("The query was cut at its limit of 5 rows.",))
    assert rows(agent_query(z, "SELECT * FROM R1 LIMIT 2", {"r1": first})) == [(60,), (59,)]
    whole = agent_query(z, "SELECT count(*) FROM r1", {"r1": first})
    assert (rows(whole), whole.complete) == ([(60,)], True)


def test_results_that_share_steps_are_read_together(z):
    first = agent_query(z, "WITH step AS (SELECT max(age) AS n FROM customers) SELECT n FROM step")
    second = agent_query(z, "WITH step AS (SELECT n + 1 AS n FROM r1) SELECT n FROM step", {"r1": first})
    sql = "WITH step AS (SELECT 0 AS n) SELECT r1.n, r2.n, step.n FROM r1, r2, step"
    assert rows(agent_query(z, sql, {"r1": first, "r2": second})) == [(52, 53, 0)]


def test_rows_that_a_hook_changed_are_sent_as_they_now_are(z):
    first = agent_query(z, "SELECT name, age FROM customers ORDER BY name")
    masked = replace(first, data=first.data.slice(0, 2), query=None)
    assert rows(agent_query(z, "SELECT sum(age) FROM r1", {"r1": masked})) == [(76,)]


def test_a_small_dataframe_joins_the_tables_and_a_large_one_is_refused(z):
    targets = pd.DataFrame({"city": ["Oslo", "Lima"], "goal": [1.5, None]})
    found = z.sql("SELECT sum(goal) AS n FROM customers JOIN t ON t.city = customers.city", tables={"t": targets})
    assert found.n[0] == 3
    with pytest.raises(zn.QueryError, match="t is not in the database, and at most 20,000 cells"):
        z.sql("SELECT * FROM t", tables={"t": pd.DataFrame({"n": range(20_001)})})


def test_variables_of_each_type_are_compared_rightly(z):
    variables = {"ids": [1, 2, 3, 4], "none": [], "after": datetime.datetime(2023, 11, 27, 0, 30, 0, 1), "most": 0.5}
    sql = "SELECT order_id FROM orders WHERE order_id IN $ids AND order_id NOT IN ($none) AND shipped_at >= $after"
    assert z.sql(f"{sql} AND profit > $most ORDER BY 1", variables).order_id.tolist() == [2, 3]
    with pytest.raises(zn.QueryError, match=r"uses \$ids, which has no value"):
        z.sql(sql.partition(" AND")[0])


def test_a_models_averages_are_floats_and_its_sums_of_integers_are_integers(z):
    sql = "SELECT avg(CAST(order_id AS DECIMAL(9, 0))), avg(order_id), sum(order_id), sum(sales) FROM orders"
    (found,) = rows(agent_query(z, f"{sql} WHERE order_id < 3"))
    assert found == (1.5, 1.5, 3, Decimal("39.11"))
    assert list(map(type, found)) == [float, float, int, Decimal]


@pytest.mark.engines("postgres", "trino")
def test_a_sum_of_reals_keeps_its_digits(server):
    server.run("CREATE SCHEMA IF NOT EXISTS reals")
    server.run("CREATE TABLE IF NOT EXISTS reals.t AS SELECT CAST(n AS REAL) AS n FROM (VALUES (16777216), (1)) v(n)")
    with server.connect("reals") as z:
        assert rows(agent_query(z, "SELECT sum(n) FROM t")) == [(16_777_217,)]


def test_a_model_may_leave_a_mixed_case_name_unquoted(z):
    assert rows(agent_query(z, "SELECT Orders.Region FROM Orders WHERE order_id = 1 ORDER BY region")) == [("North",)]


def test_decimals_big_integers_instants_arrays_and_json_arrive_exactly(server, z):
    array = "ARRAY[ARRAY[1, 2], ARRAY[3, NULL]]" if server.dialect != "spark" else "array(array(1, 2), array(3, NULL))"
    instant = "TIMESTAMP WITH TIME ZONE" if server.dialect in ("postgres", "duckdb") else "TIMESTAMP"
    document = """{"a": 12345678901234567890123}"""
    kind = {"spark": "", "trino": "JSON "}.get(server.dialect, "JSON ")
    found = z.sql(
        "SELECT CAST('12345678901234567890.123456789' AS DECIMAL(38, 9)) AS d, 9007199254740993 AS i,"
        f" CAST('{10**30 + 1}' AS DECIMAL(38, 0)) AS wide, {instant} '2024-03-31 02:30:00.123456+05:30' AS t,"
        f" {array} AS a, {kind}'{document}' AS j"
    ).iloc[0]
    assert (found.d, found.i, found.wide) == (Decimal("12345678901234567890.123456789"), 2**53 + 1, 10**30 + 1)
    assert found.t == pd.Timestamp("2024-03-30 21:00:00.123456Z")
    assert (found.a, json.loads(found.j)) == ([[1, 2], [3, None]], json.loads(document))


@pytest.mark.engines("postgres")
def test_what_adbc_would_spoil_arrives_rightly(z):
    (found,) = rows(
        agent_query(
            z,
            "SELECT 1.5::money, '10.0.0.1/32'::inet, ARRAY[1.25, NULL], 'NaN'::numeric, 1e50::numeric + 0.5, c,"
            " 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid FROM customers c WHERE age = 31",
        )
    )
    assert found[:3] == (Decimal("1.50"), "10.0.0.1/32", [Decimal("1.25"), None])
    assert (str(found[3]), str(found[4])) == ("nan", f"{10**50}.5")
    assert found[5:] == ('(1,"Ann Lee",Oslo,31)', "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
    assert agent_query(z, "SELECT 'infinity'::date AS d").data["d"].cast("int32").to_pylist() == [2**31 - 1]


@pytest.mark.engines("postgres")
def test_a_month_starts_on_its_first_in_the_sessions_zone(server):
    with zn.connect(f"{server.url}?options=-cTimeZone%3DEurope/Oslo", tables="shop.*") as z:
        assert str(z.sql("SELECT date_trunc('month', DATE '2024-03-15') AS m").m[0]) == "2024-03-01 00:00:00+01:00"


def test_no_rows_still_have_their_columns(z):
    assert list(z.sql("SELECT name, sales, sales FROM orders, customers WHERE age < 0")) == ["name", "sales", "sales_1"]


def test_an_error_about_names_is_safe_and_one_about_rows_is_private(z, capfd):
    with pytest.raises(zn.QueryError) as unknown:
        agent_query(z, "SELECT nope FROM customers")
    assert "nope" in unknown.value.safe and len(str(unknown.value)) < 300
    with pytest.raises(zn.QueryError) as cast:
        agent_query(z, "SELECT CAST(name AS INTEGER) FROM customers WHERE age = 31")
    assert "Ann Lee" in str(cast.value) and "Ann" not in cast.value.safe
    assert "nope" not in capfd.readouterr().err


def test_the_structure_is_told_from_the_catalog(z):
    assert z.sql("SHOW TABLES").name.tolist() == ["customers", "orders"]
    assert z.sql("describe customers;").values.tolist()[:2] == [["customer_id", "BIGINT"], ["name", "VARCHAR"]]


def test_the_time_limit_stops_the_query_in_the_engine(server, z):
    with pytest.raises(zn.QueryError, match="stopped after 1 seconds"):
        agent_query(z, SLOW[server.dialect], seconds=1)
    wait_until(lambda: not server.running())
    assert z.sql("SELECT 1 AS n").n[0] == 1


@pytest.mark.engines("postgres", "sqlalchemy", "trino", "spark", "spark_connect")
def test_cancelling_stops_the_query_in_the_engine(server, z):
    work = z.start(z.aio.sql(SLOW[server.dialect]))
    wait_until(server.running)
    work.cancel()
    wait_until(lambda: not server.running())
    with pytest.raises(CancelledError):
        work.result()
    assert z.sql("SELECT 1 AS n").n[0] == 1
