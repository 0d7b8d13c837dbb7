import asyncio
from datetime import timedelta, timezone
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from zeus_nb.sql import Engine, Limits, shared_database, to_pandas
from zeus_nb.sql.fingerprint import fingerprint

SCORES = pa.table({"name": ["d", "c", "b", "a"], "team": ["x", "x", "y", "y"], "score": [9, 5, 5, 1]})


def agent_query(sql, **tables):
    return asyncio.run(Engine(Limits()).query(sql, tables or {"t": SCORES}))


def frame(sql, **tables):
    return to_pandas(asyncio.run(Engine().query(sql, tables)).data)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ("(1::TINYINT)", "int64", [1]),
        ("(9007199254740993), (NULL)", "Int64", [9007199254740993, pd.NA]),
        ("(9007199254740993::HUGEINT)", "int64", [9007199254740993]),
        ("(18446744073709551615::UBIGINT)", "uint64", [2**64 - 1]),
        (f"({2**100}::HUGEINT), (NULL)", "object", [2**100, None]),
        (f"('{2**128 - 1}'::UHUGEINT)", "object", [2**128 - 1]),
        ("(19.99::DECIMAL(38, 2)), (0.07)", "float64", [19.99, 0.07]),
        ("(12345678901234567.89::DECIMAL(38, 2))", "object", [Decimal("12345678901234567.89")]),
        ("(true), (NULL)", "boolean", [True, pd.NA]),
        ("(DATE '2024-02-29')", "datetime64[ms]", [pd.Timestamp("2024-02-29")]),
        ("(INTERVAL 36 HOURS)", "timedelta64[us]", [pd.Timedelta(hours=36)]),
        ("([9007199254740993, NULL])", "object", [[9007199254740993, None]]),
        ("('b'::ENUM('a', 'b'))", "category", ["b"]),
    ],
)
def test_values_reach_the_dataframe_exactly(values, dtype, expected):
    column = frame(f"SELECT * FROM (VALUES {values}) v(x)")["x"]
    assert (str(column.dtype), column.tolist()) == (dtype, expected)


def test_text_has_the_string_type_and_the_frame_can_be_edited():
    df = frame("SELECT *, score / 2 AS half, name, DATE '2024-01-01' AS day FROM t", t=SCORES)
    assert isinstance(df["name"].dtype, pd.StringDtype)
    assert list(df.columns) == ["name", "team", "score", "half", "name_1", "day"]
    df.iloc[0] = ["e", "z", 0, 0.5, "e", pd.Timestamp("2020-01-01")]
    assert df.loc[0, "score"] == 0


@pytest.mark.parametrize("zone", ["Asia/Tokyo", timezone(timedelta(hours=-3)), timezone(timedelta(hours=5.5))])
def test_time_zones_are_kept_and_hours_are_taken_in_them(zone):
    moment = pd.Timestamp("2024-03-01 00:10", tz=zone)
    df = frame("SELECT seen, hour(seen) AS h, seen AS other FROM t", t=pa.table(pd.DataFrame({"seen": [moment]})))
    assert df["seen"][0].isoformat() == df["other"][0].isoformat() == moment.isoformat()
    assert df["h"][0] == 0


@pytest.mark.parametrize(
    ("sql", "names", "tied"),
    [
        ("SELECT name, score FROM t ORDER BY score DESC LIMIT 2", "db", True),
        ("SELECT name, score FROM t ORDER BY 2 DESC -- best\nLIMIT 3;", "dbc", False),
        ("SELECT name FROM t ORDER BY score DESC LIMIT 2", "db", True),
        ("SELECT name FROM t ORDER BY score DESC LIMIT 1", "d", False),
        ("SELECT * FROM t WHERE team <> 'é' ORDER BY score DESC LIMIT 1 OFFSET 1", "b", True),
        ("SELECT name FROM (SELECT * FROM t ORDER BY score DESC LIMIT 2) ORDER BY name", "bd", True),
        ("SELECT name, sum(score) FROM t GROUP BY name ORDER BY sum(score) DESC LIMIT 2", "db", True),
        ("SELECT name, count(*) FROM t GROUP BY name", "abcd", False),
        ("SELECT name FROM t LIMIT 2", "dc", False),
        ("(SELECT name FROM t ORDER BY name)", "abcd", False),
    ],
)
def test_an_agents_rows_have_one_order_and_ties_are_pointed_out(sql, names, tied):
    table = agent_query(sql)
    assert ("".join(table.data["name"].to_pylist()), bool(table.notes)) == (names, tied)
    assert frame(table.query, t=SCORES)["name"].tolist() == list(names)


@pytest.mark.parametrize(
    ("sql", "constants"),
    [
        ("SELECT 42 AS n", {"n"}),
        ("SELECT count(*) AS n FROM range(42)", {"n"}),
        ("SELECT 42 AS n, count(*) AS c, max(7) AS m, sum(1) AS s FROM t", {"n", "m"}),
        ("SELECT *, 6 * 7 AS n FROM t", {"n"}),
        ("WITH k AS (SELECT 42 AS n) SELECT n AS m, score FROM k, t", {"m"}),
        ("SELECT n, score FROM (VALUES (42)) v(n), t", {"n"}),
        ("SELECT (SELECT count(*) FROM t) AS c, (SELECT 42) AS n", {"n"}),
        ("SELECT score AS score, score + 1 AS more FROM t", set()),
    ],
)
def test_typed_constants_are_told_from_data(sql, constants):
    assert agent_query(sql).constants == constants


def test_a_constant_stays_one_in_later_queries():
    first = agent_query("SELECT 42 AS n, score FROM t")
    assert agent_query("SELECT max(n) AS top, max(score) AS best FROM r1", r1=first).constants == {"top"}


def test_fingerprints_ignore_row_order_and_float_noise_only():
    def of(**columns):
        with shared_database().workspace() as workspace:
            return fingerprint(workspace, pa.table(columns))

    base = of(k=["a", "b"], v=[0.3, 2.0])
    assert of(k=["b", "a"], v=[2.0, 0.1 + 0.2]) == base
    assert of(k=["a", "b"], v=[0.3, 2.00001]) != base
    assert of(k=["b", "a"], v=[0.3, 2.0]) != base
    assert of(k=["a", "b"], v=[0.3, None]) != base
