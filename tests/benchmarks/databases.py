"""The work on real database engines. A case whose engine is not installed says so, and is left out."""

import threading
from contextlib import contextmanager
from functools import wraps

import pandas as pd
import psutil

import zeus_nb as zn
from tests.benchmarks.measure import Line, medians, milliseconds
from tests.benchmarks.shell import Shell
from tests.support import databases

QUESTION = "What is the total quantity by city?"

_ORDERS = """
CREATE TABLE orders AS SELECT n AS order_id, 'Customer ' || n * 7919 % 50000 AS customer, 'City ' || n % 12 AS city,
  TIMESTAMP '2020-01-01' + n % 1500 * INTERVAL '1 day' AS placed, n % 19 + 1 AS quantity,
  (n * 37 % 99900 / 100.0 + 1)::float8 AS amount
FROM generate_series(1::bigint, {rows}) n; ANALYZE orders
"""
_TABLES = """
DO $$ BEGIN FOR n IN 1..1999 LOOP
  EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY, name text, made date, price numeric, code_%1$s text,'
                 ' size_%1$s int, note_%1$s text, done bool)', n);
  COMMIT;
END LOOP; END $$
"""


def on(start):
    def decorate(case):
        @wraps(case)
        def run():
            try:
                with start() as server:
                    yield from case(server)
            except databases.Absent as absent:
                print(f"{case.__name__}: {absent}")

        return run

    return decorate


@on(databases.start_postgres)
def postgres_result(server):
    server.run(_ORDERS.format(rows=1_000_000))
    shell = Shell(url=server.url)
    for_sqlalchemy = server.url.replace("postgresql", "postgresql+psycopg", 1)
    for cell in ("%load_ext zeus_nb", "%zeus connect url", "%load_ext sql", f"%sql {for_sqlalchemy}"):
        shell.run(cell)
    shell.run("%config SqlMagic.autopandas = True")
    sides = [
        lambda: shell.magic("zeus", "sql", "select * from orders"),
        lambda: shell.magic("sql", "", "select * from orders"),
    ]
    pd.testing.assert_frame_equal(sides[0](), sides[1](), check_dtype=False)
    ours, theirs = medians(5, *sides)
    yield Line("%%zeus sql, 1M rows from PostgreSQL", ours, "JupySQL", theirs, times=0.4)


@on(databases.start_postgres)
def postgres_question(server):
    import psycopg

    server.run(_ORDERS.format(rows=100_000))
    with zn.connect(server.url) as z, psycopg.connect(server.url, autocommit=True) as connection:
        answer = z.ask(QUESTION)
        query = answer.outputs[0].table.query
        assert [tuple(row) for row in answer.df.values] == connection.execute(query).fetchall()
        ours, bare = medians(40, lambda: z.ask(QUESTION).df, lambda: connection.execute(query).fetchall())
    yield Line("A warm planner answer, 100,000 rows in PostgreSQL", ours, "its bare query", bare, more=30)


@on(databases.start_postgres)
def postgres_catalog(server):
    server.run(_ORDERS.format(rows=100_000))
    server.run(_TABLES)

    def first_answer():
        with zn.connect(server.url) as z:
            assert len(z.ask(QUESTION).df) == 12

    yield Line(
        "Connect to 2,000 tables and get a first answer", milliseconds(first_answer), "the limit", 3_000, times=1
    )


@on(databases.start_spark)
def cluster_memory(server):
    """The most memory that this process holds during a question over 100M rows, and during one over 100,000."""
    peaks = []
    for rows in (100_000, 100_000_000):
        columns = ["id AS order_id", "concat('City ', id % 12) AS city", "id % 19 + 1 AS quantity"]
        server.session.range(rows).selectExpr(*columns).createOrReplaceTempView("orders")
        with _memory_seen() as seen, zn.connect(server.session) as z:
            assert z.ask(QUESTION).df.iloc[:, -1].sum() == rows // 19 * 190 + sum(range(rows % 19 + 1))
        peaks.append(max(seen) / 2**20)
    yield Line("The kernel's memory, 100M rows on Spark", peaks[1], "100,000 rows", peaks[0], more=20, unit="MB")


@contextmanager
def _memory_seen():
    seen, done = [], threading.Event()

    def watch():
        while not done.wait(0.01):
            seen.append(psutil.Process().memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield seen
    finally:
        done.set()
