import asyncio
import time

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest

from zeus_nb.errors import QueryError
from zeus_nb.sql import Engine, Limits, shared_database

TABLES = {"t": pa.table({"a": [1, 2, 3], "b": ["x", "y", "z"]})}
ENDLESS = "SELECT sum(hash(i)) FROM range(1000000000000) r(i)"


def query(sql, tables=TABLES, limits=None, **variables):
    return asyncio.run(Engine(limits).query(sql, tables, variables))


@pytest.mark.parametrize("limits", [None, Limits()])
@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM t",
        "CREATE TABLE u AS SELECT 1",
        "SELECT 1; SELECT 2",
        "WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d",
        "WITH d AS (INSERT INTO t VALUES (4, 'w') RETURNING *) SELECT * FROM d",
        "SELECT (WITH d AS (UPDATE t SET a = 0 RETURNING a) SELECT max(a) FROM d)",
        "EXPLAIN ANALYZE SELECT * FROM t",
        "SET threads = 1",
        "PRAGMA database_list",
        "INSTALL fts",
        "LOAD fts",
        "ATTACH ':memory:' AS other",
        "SELECT * FROM duckdb_views()",
        "SELECT * FROM duckdb_views",
        "SELECT * FROM information_schema.tables",
        "WITH duckdb_views AS (SELECT * FROM duckdb_views) SELECT * FROM duckdb_views",
        "WITH duckdb_views AS (SELECT 1) SELECT * FROM main.duckdb_views",
        "SELECT * FROM (WITH pg_settings AS (SELECT 1) SELECT 1), pg_settings",
        "SELECT current_setting('temp_directory')",
        "SELECT 'temp_directory'.current_setting()",
        "SELECT * FROM query('SELECT 1')",
        "SHOW ALL TABLES",
        "SELECT * FROM TABLES",
        "",
    ],
)
def test_anything_but_reading_connected_tables_is_refused(sql, limits):
    with pytest.raises(QueryError):
        query(sql, limits=limits)


def test_no_file_is_read_or_written(tmp_path):
    path = tmp_path / "t.parquet"
    pyarrow.parquet.write_table(TABLES["t"], path)
    before = path.read_bytes()
    tables = {"t": pyarrow.dataset.dataset(path)}
    for sql in (
        f"SELECT * FROM '{path}'",
        f"SELECT * FROM read_parquet('{path}')",
        f"SELECT * FROM glob('{tmp_path}/*')",
        f"COPY t TO '{path}'",
        f"WITH d AS (COPY (SELECT 1) TO '{path}') SELECT 1",
    ):
        with pytest.raises(QueryError):
            query(sql, tables)
    assert path.read_bytes() == before
    assert len(query("SELECT * FROM t", tables)) == 3


def test_the_database_itself_is_locked_behind_the_guard(tmp_path):
    (tmp_path / "a.csv").write_text("a\n1\n")
    with shared_database().workspace() as workspace:
        for sql in (f"SELECT * FROM '{tmp_path}/a.csv'", "SET enable_external_access = true", "SELECT * FROM TABLES"):
            with pytest.raises(Exception, match=r"Permission|locked|does not exist"):
                workspace.cursor.execute(sql)


def test_a_pivot_without_values_says_how_to_write_it():
    with pytest.raises(QueryError, match=r"PIVOT t ON year IN"):
        query("PIVOT t ON b USING sum(a)")
    assert query("PIVOT t ON b IN ('x', 'y') USING sum(a)").data.to_pylist() == [{"x": 1, "y": 2}]


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("from T;", 3),
        ("SELECT * FROM main.t -- a comment", 3),
        ("WITH t AS (SELECT * FROM t WHERE a > 1) SELECT * FROM t", 2),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT * FROM n", 5),
        ("SELECT 'DELETE FROM t; --' AS text", 1),
        ("SELECT * FROM unnest([1, 2])", 2),
        ("DESCRIBE t", 2),
        ("SUMMARIZE t", 2),
        ("SHOW TABLES", 1),
    ],
)
@pytest.mark.parametrize("limits", [None, Limits()])
def test_ordinary_queries_run(sql, rows, limits):
    assert len(query(sql, limits=limits)) == rows


def test_variables_are_values_and_never_sql():
    assert len(query("SELECT * FROM t WHERE b = $name", name="x' OR '1' = '1", unused=1)) == 0
    with pytest.raises(QueryError, match=r"\$name, which has no value"):
        query("SELECT $name")


def test_an_unknown_table_names_the_known_ones():
    with pytest.raises(QueryError, match=r"no table tt\. The tables are t\."):
        query("SELECT * FROM tt")


def test_a_failed_cast_has_a_form_that_quotes_no_value():
    with pytest.raises(QueryError) as caught:
        query("SELECT b::INT FROM t", limits=Limits())
    assert "'x'" in str(caught.value)
    assert "'x'" not in caught.value.safe
    assert "TRY_CAST" in caught.value.safe


def test_rows_past_the_limit_make_the_result_incomplete():
    cut = query("SELECT * FROM range(11)", limits=Limits(rows=10))
    assert (len(cut), cut.complete) == (10, False)
    assert query("SELECT * FROM range(10)", limits=Limits(rows=10)).complete
    assert query("SELECT count(*) FROM r1", {"r1": cut}, Limits()).cut == cut.cut


def test_time_and_memory_are_limited():
    with pytest.raises(QueryError, match=r"stopped after 0\.2 seconds"):
        query(ENDLESS, limits=Limits(seconds=0.2))
    with pytest.raises(QueryError, match="memory"):
        query("SELECT len(list(i)) FROM range(100000000) r(i)", limits=Limits(memory="50MB"))


def test_cancelling_interrupts_the_database():
    async def cancel():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(Engine().query(ENDLESS, {}), 0.2)

    started = time.monotonic()
    asyncio.run(cancel())  # It joins the worker thread, which would otherwise run for hours.
    assert time.monotonic() - started < 30
