"""Time zones, ordered categories, durations and notes, through a query."""

import asyncio
from datetime import date, timedelta

import pandas as pd
import pyarrow as pa
import pytest

from zeus_nb.core.table import NOTES, ORDER, annotated, python_rows
from zeus_nb.sql import Engine, Limits, to_pandas

MOMENT = pd.Timestamp("2024-01-31 22:00", tz="UTC")
ZONED = pa.table(pd.DataFrame({"created": [MOMENT], "created_local": [MOMENT.tz_convert("Asia/Tokyo")]}))
LEVELS = ["low", "medium", "high"]
RANKED = pa.table([["high", "low", "medium"]], pa.schema([annotated(pa.field("p", pa.string()), ORDER, LEVELS)]))
NOTED = pa.table(
    [["a"], ["TBC"]],
    annotated(
        pa.schema([("k", pa.string()), annotated(pa.field("N", pa.string()), NOTES, ["text"])]), NOTES, ["total"]
    ),
)


def query(sql, variables=None, **tables):
    return asyncio.run(Engine(Limits()).query(sql, tables, variables))


@pytest.mark.parametrize(
    ("sql", "row"),
    [
        ("SELECT hour(created_local) FROM t", (7,)),
        ("SELECT hour(created), hour(created_local) FROM t", (22, 7)),
        ("SELECT extract(month FROM t.created_local), month(created) FROM t GROUP BY 1, month(created)", (2, 1)),
        ("SELECT created::DATE, created_local::DATE FROM t", (date(2024, 1, 31), date(2024, 2, 1))),
        ("SELECT 'é', strftime(created_local, '%d'), strftime(created, '%d') FROM t", ("é", "01", "31")),
        ("SELECT count(*) FROM t WHERE created < '2024-02-01' AND created_local >= DATE '2024-02-01'", (1,)),
        ("SELECT created = '2024-01-31 22:00:00+00', created_local = '2024-01-31 22:00:00+00' FROM t", (True, True)),
        ("SELECT created = created_local, created_local - created FROM t", (True, timedelta())),
        ("SELECT hour(a), hour(b) FROM (SELECT max(created) AS a, created_local AS b FROM t GROUP BY 2)", (22, 7)),
        ("SELECT hour(created AT TIME ZONE 'UTC'), hour(created_local AT TIME ZONE 'UTC') FROM t", (22, 22)),
        ("SELECT hour(a.created), hour(u.created) FROM t a, u", (22, 3)),
    ],
)
def test_each_column_is_read_in_its_own_zone(sql, row):
    tables = {"t": ZONED, "u": pa.table({"created": pa.array([MOMENT], pa.timestamp("us", "+05:30"))})}
    result = query(sql, **tables)
    assert python_rows(result.data) == [row]
    assert python_rows(query(result.query, **tables).data) == [row]


def test_an_edited_query_keeps_its_column_names():
    assert "timezone" not in str(query("SELECT hour(created), hour(created_local) FROM t", t=ZONED).data.column_names)


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("SELECT max(p) FROM t", ["high"]),
        ("SELECT p FROM t GROUP BY p", LEVELS),
        ("SELECT p FROM t WHERE p >= 'medium' ORDER BY p", ["medium", "high"]),
        ("SELECT p FROM t WHERE $level > p", ["low"]),
        ("SELECT q FROM (SELECT p AS q FROM t) WHERE q BETWEEN 'medium' AND 'high' ORDER BY 1", ["medium", "high"]),
        ("SELECT max(p) FROM t HAVING max(p) > 'low'", ["high"]),
        ("SELECT upper(p) FROM t WHERE p LIKE 'h%' OR p = 'unheard of'", ["HIGH"]),
        ("SELECT p FROM t WHERE p > 'high'", []),
    ],
)
def test_ordered_categories_compare_in_their_order(sql, values):
    assert query(sql, {"level": "medium"}, t=RANKED).data[0].to_pylist() == values


def test_a_result_keeps_the_order_of_its_categories():
    assert python_rows(query("SELECT max(p) FROM r1", r1=query("FROM t", t=RANKED)).data) == [("high",)]


@pytest.mark.parametrize(
    ("sql", "notes"),
    [
        ("SELECT count(*), max(k) FROM t", ("total",)),
        ("SELECT k FROM (FROM t)", ("total",)),
        ("SELECT k FROM t ORDER BY n", ("total", "text")),
        ("FROM t", ("total", "text")),
        ("SELECT max(#2) AS top FROM t", ("total", "text")),
        ("SELECT count(*) FROM t JOIN t u USING (n)", ("total", "text")),
        ("SELECT p AS n FROM other", ()),
    ],
)
def test_a_result_has_the_notes_of_what_it_reads(sql, notes):
    assert query(sql, t=NOTED, other=RANKED).notes == notes


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("TIMESTAMP '2024-01-02 12:00' - TIMESTAMP '2024-01-01'", timedelta(hours=36)),
        ("[INTERVAL 90 MINUTES]", [timedelta(minutes=90)]),
        ("age(DATE '2024-03-04', DATE '2023-01-01')", "1 year 2 months 3 days"),
    ],
)
def test_an_interval_is_a_duration(sql, value):
    assert python_rows(query(f"SELECT {sql}").data) == [(value,)]


def test_a_date_past_9999_inside_a_record_is_text():
    data = query("SELECT {'at': [TIMESTAMP '12000-01-01'], 'n': 1} AS v").data
    assert python_rows(data) == [({"at": ["12000-01-01 00:00:00.000000"], "n": 1},)]
    assert to_pandas(data).v[0]["n"] == 1
