"""Connecting: the catalog, samples, logins, secrets and broken connections."""

import json
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing

import duckdb
import pytest
import sqlalchemy

import zeus_nb as zn
from tests.support.databases import PASSWORD, agent_query, free_port, wait_until
from tests.support.model_server import sql
from zeus_nb.client.doctor import diagnose
from zeus_nb.sources.databases import split_secrets


def test_small_tables_are_described_exactly_and_their_keys_are_found(z):
    orders, customers = z.schema.table("orders"), z.schema.table("customers")
    types = "BIGINT BIGINT VARCHAR VARCHAR DATE TIMESTAMP BIGINT DECIMAL DOUBLE BOOLEAN"
    assert [column.type.partition("(")[0] for column in orders.columns] == types.split()
    assert (orders.rows, orders.sampled, orders.id_column, customers.name_column) == (60, False, "order_id", "name")
    age = customers.column("age")
    assert (age.distinct, age.missing, age.low, age.high) == (5, pytest.approx(1 / 7), 28, 52)
    assert set(customers.column("city").examples) == {"Oslo", "Lima", "Pune"}
    assert z.schema.key("orders", "customer_id").target == "customers"


def test_tables_chooses_among_schemas_and_names_the_others_in_full(server):
    with server.connect("shop", tables=["cust*", "private.*"]) as z:
        assert [table.name for table in z.schema.tables] == ["customers", "private.salaries"]
        assert z.sql("SELECT salaries.amount FROM private.salaries").amount[0] == 90_000
        with pytest.raises(zn.QueryError, match="no table orders among those connected"):
            z.sql("SELECT * FROM orders")
    with pytest.raises(zn.ConfigError, match=r"no table like nope\.\*\. Its schemas are .*shop"):
        server.connect("shop", tables=["nope.*"])


def test_the_doctor_passes_and_verbs_are_refused(z):
    assert diagnose(z).ok
    with pytest.raises(zn.ConfigError, match="does not take Zeus's verbs"):
        z.find("orders")


def test_suggestions_come_from_the_engine(z):
    assert [(hit.id, hit.name) for hit in z.suggest("lee")] == [
        ("customers:1", "Ann Lee"),
        ("customers:3", "Cleo Leeds"),
    ]
    assert z.suggest("%' OR 1=1 --") == []


@pytest.mark.engines("postgres", "sqlalchemy", "duckdb")
def test_declared_keys_and_comments_are_read(server):
    server.run("DROP SCHEMA IF EXISTS keyed CASCADE; CREATE SCHEMA keyed")
    server.run("CREATE TABLE keyed.a (k int PRIMARY KEY); CREATE TABLE keyed.b (up int REFERENCES keyed.a (k), n int)")
    server.run("COMMENT ON TABLE keyed.b IS 'Lines'; COMMENT ON COLUMN keyed.b.n IS 'In cents'")
    with server.connect("keyed", keys={"b.n": "a.k"}) as z:
        lines = z.schema.table("b")
        assert (z.schema.table("a").id_column, lines.comment, lines.column("n").comment) == ("k", "Lines", "In cents")
        assert [(key.column, key.target_column) for key in z.schema.keys] == [("up", "k"), ("n", "k")]


@pytest.mark.engines("trino", "spark")
def test_a_clusters_comments_are_read(server):
    server.run("CREATE SCHEMA IF NOT EXISTS noted")
    server.run("CREATE TABLE IF NOT EXISTS noted.t (n int COMMENT 'In cents') COMMENT 'Lines'")
    with server.connect("noted") as z:
        assert (z.schema.tables[0].comment, z.schema.tables[0].columns[0].comment) == ("Lines", "In cents")


@pytest.mark.engines("postgres")
def test_a_large_table_is_sampled_and_never_scanned(server):
    server.run("CREATE SCHEMA IF NOT EXISTS large; DROP TABLE IF EXISTS large.events")
    server.run(
        "CREATE TABLE large.events AS SELECT n AS id, 'kind ' || n / 100000 AS kind FROM generate_series(0, 499999) n"
    )
    server.run("ANALYZE large.events")
    with server.connect("large") as z:
        table = z.schema.tables[0]
        (found,) = z.start(z.source.backend.match_values(["Kind 4"])).result()
    assert (table.sampled, table.rows, table.id_column, table.column("id").distinct) == (True, 500_000, None, 500_000)
    assert found.value == "kind 4"
    read = "SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'events'"
    assert wait_until(lambda: server.run(read)[0][0]) <= 50_001


@pytest.mark.engines("trino")
def test_a_table_larger_than_its_sample_has_the_engines_statistics(server):
    with zn.connect(f"trino://ann@{server.address}/tpch/sf1", tables="customer") as z:
        table = z.schema.tables[0]
        assert (table.rows, table.sampled, table.id_column) == (150_000, True, None)
        assert len(table.column("mktsegment").examples) == 5


def test_among_many_tables_only_those_that_a_question_names_are_sampled():
    connection = duckdb.connect()
    for name in ["parcels", *(f"other_{n}" for n in range(40))]:
        connection.execute(f"CREATE TABLE {name} AS SELECT 'Oslo' AS depot_of_{name}")
    with zn.connect(connection) as z:
        assert z.ask("how many parcels in Oslo").df.iloc[0, 0] == 1
        assert [table.name for table in z.schema.tables if not table.sampled] == ["parcels"]


@pytest.mark.engines("spark", "spark_connect")
def test_a_temporary_view_is_a_table(server):
    server.session.range(5).createOrReplaceTempView("mine")
    try:
        with server.connect("shop", tables="mine") as z:
            assert z.sql("SELECT sum(id) AS n FROM mine").n[0] == 10
    finally:
        server.session.catalog.dropTempView("mine")


@pytest.mark.engines("spark")
def test_spark_connect_is_reached_by_its_url(server):
    with zn.connect(server.url, tables="shop.customers") as z:
        assert z.sql("SELECT max(age) AS n FROM shop.customers").n[0] == 52
    assert server.run("SELECT 1") == [(1,)]
    with pytest.raises(zn.ServiceError, match=r"cannot be reached: .*Connection refused"):
        zn.connect(f"sc://127.0.0.1:{free_port()}")


# Logins and broken connections


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("postgresql://ann:p@ss/w:rd@host:5432/db", "postgresql://ann@host:5432/db"),
        ("postgresql://ann@host:5432/db?password=a@b&sslmode=require", "postgresql://ann@host:5432/db?sslmode=require"),
        ("postgresql://host:5432/db?user=ann@corp", "postgresql://host:5432/db?user=ann@corp"),
        ("sc://host:15002/;token=abc;user_id=ann", "sc://host:15002/;user_id=ann"),
        ("trino://ann@host/hive?access_token=abc", "trino://ann@host/hive"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, public):
    assert split_secrets(url)[0] == public


@pytest.mark.engines("postgres")
def test_the_password_is_in_nothing_that_is_shown_or_stored(server, llm, tmp_path):
    llm.script([sql("SELECT count(*) AS n FROM shop.orders"), "There are 60.", "OK"])
    with zn.connect(server.url, tables="shop.*", model=llm.model()) as z:
        answer = z.ask("How many orders?", session="kept")
        texts = [
            repr(z),
            repr(z.source.id),
            answer.code,
            repr(answer.trace.events),
            str(diagnose(z)),
            json.dumps(llm.requests),
        ]
    stored = [path.read_bytes().decode(errors="ignore") for path in tmp_path.rglob("*") if path.is_file()]
    assert answer.ok and any("How many orders" in text for text in stored)
    assert not any(PASSWORD in text for text in [*texts, *stored])


@pytest.mark.engines("postgres")
def test_the_password_may_come_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with zn.connect(server.url.replace(f":{PASSWORD}", ""), tables="shop.*") as z:
        assert z.code == f"zn.connect('postgresql://ann@127.0.0.1:{server.port}/postgres', tables='shop.*')"


@pytest.mark.engines("postgres")
@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg"])
def test_a_wrong_password_is_told_and_not_repeated(server, scheme):
    wrong = "not-" + "the-one"
    with pytest.raises(zn.AuthError, match=r'did not accept the login: .*failed for user "ann"') as error:
        zn.connect(server.url.replace(PASSWORD, wrong).replace("postgresql", scheme, 1))
    assert wrong not in "".join(traceback.format_exception(error.value))


@pytest.mark.engines("trino")
def test_trino_logs_in_over_tls(server, monkeypatch):
    if not server.secure_url:
        pytest.skip("This Trino was started elsewhere, and has no login.")
    with pytest.raises(zn.AuthError, match="did not accept the login") as error:
        zn.connect(server.secure_url.replace("ann@", "ann:not%2Fit@"))
    assert "not/it" not in str(error.value) and "not%2Fit" not in str(error.value)
    monkeypatch.setenv("TRINO_PASSWORD", PASSWORD)
    with pytest.raises(zn.ServiceError, match="certificate verify failed"):
        zn.connect(server.secure_url.partition("?")[0])
    with zn.connect(server.secure_url) as z:
        assert z.sql("SELECT count(*) AS n FROM orders").n[0] == 60


@pytest.mark.parametrize("url", ["postgresql://ann@127.0.0.1:{}/db", "trino://ann@127.0.0.1:{}/memory/shop"])
def test_a_server_that_is_down_is_told_briefly(url):
    with pytest.raises(zn.ServiceError, match=r"cannot be reached: .*Connection refused") as error:
        zn.connect(url.format(free_port()))
    assert len(str(error.value)) < 300


@pytest.mark.engines("postgres")
def test_a_denied_table_is_told_and_the_others_still_answer(server):
    server.run(
        "CREATE ROLE bob LOGIN PASSWORD 'b'; GRANT USAGE ON SCHEMA shop TO bob; GRANT SELECT ON shop.orders TO bob"
    )
    with zn.connect(server.url.replace(f"ann:{PASSWORD}", "bob:b"), tables="shop.*") as z:
        with pytest.raises(zn.QueryError, match=r"^permission denied for table customers$"):
            z.sql("SELECT * FROM shop.customers")
        assert z.ask("how many orders").df.iloc[0, 0] == 60


@pytest.mark.engines("postgres", "sqlalchemy")
def test_a_dropped_connection_is_told_and_the_next_query_works(server, z):
    work = z.start(z.aio.sql("SELECT sum(n) AS slow_sum FROM (SELECT generate_series(1, 1e12::bigint) n) t"))
    wait_until(server.running)
    server.run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'ann' AND pid <> pg_backend_pid()"
    )
    with pytest.raises(zn.ServiceError, match="was lost during the query"):
        work.result()
    assert z.sql("SELECT count(*) AS n FROM orders").n[0] == 60


@pytest.mark.engines("postgres", "sqlalchemy")
def test_a_restart_goes_unnoticed_and_no_transaction_is_left_open(server, z, start):
    z.sql("SELECT 1")
    start("postgres").control("stop")
    try:
        with pytest.raises(zn.ServiceError, match="cannot be reached"):
            z.sql("SELECT 1")
    finally:
        start("postgres").control("start")
    z.sql("SELECT 1")
    start("postgres").control("restart")
    assert not agent_query(z, "SELECT * FROM orders", result_bytes=1).complete
    with pytest.raises(zn.QueryError, match="division by zero"):
        z.sql("SELECT 1 / quantity FROM orders")
    assert server.run("SELECT query FROM pg_stat_activity WHERE state LIKE 'idle in%'") == []


def test_a_missing_driver_names_its_extra_and_none_is_imported_before_it_is_needed():
    code = """if True:
        import sys, zeus_nb as zn
        zn.connect("demo")
        assert not {"adbc_driver_postgresql", "trino", "pyspark", "sqlalchemy"} & set(sys.modules)
        sys.modules["trino"] = None
        zn.connect("trino://ann@127.0.0.1/memory")
    """
    assert (
        "needs the extra zeus-nb[trino]"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


# What the user opened


def test_a_duckdb_connection_is_left_as_it_was():
    connection = duckdb.connect()
    connection.execute("CREATE TABLE t AS SELECT 1 AS n; BEGIN; INSERT INTO t VALUES (2)")
    with zn.connect(connection) as z, pytest.raises(zn.QueryError):
        z.sql("SELECT CAST('x' AS INT) FROM t")
    assert connection.execute("COMMIT; SELECT sum(n) FROM t").fetchall() == [(3,)]


def test_sqlite_answers_through_sqlalchemy_and_stays_writable(tmp_path):
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.executescript("""
            CREATE TABLE shops (id INTEGER PRIMARY KEY, city TEXT);
            CREATE TABLE sales (at INTEGER REFERENCES shops (id), amount INTEGER);
            INSERT INTO shops VALUES (1, 'Oslo'), (2, 'Lima'); INSERT INTO sales VALUES (1, 1), (1, 2), (2, 7);
        """)
    engine = sqlalchemy.create_engine("sqlite:///shop.db")
    with zn.connect(engine) as z:
        assert dict(z.ask("average amount by city").df.values) == {"Oslo": 1.5, "Lima": 7}
        with pytest.raises(zn.QueryError, match="not allowed"):
            z.sql("SELECT sqlite_version()")
    with engine.begin() as connection:
        assert connection.exec_driver_sql("DELETE FROM sales").rowcount == 3
    engine.dispose()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("sqlite://", "gives each thread a database of its own"),
        ("sqlite:///missing.db", "There is no database file missing.db"),
        ("nope+driver://ann:hidden@127.0.0.1/db", r"no driver for nope\+driver://ann@127.0.0.1/db"),
        ("otherdb://ann:hidden@127.0.0.1/db", "no driver for otherdb://ann@127.0.0.1/db"),
        ("trino://127.0.0.1", "needs a user, a host and a catalog"),
        ("postgresql://ann:a@b@127.0.0.1/db", "@ is written %40"),
    ],
)
def test_a_url_that_cannot_work_is_refused(url, message):
    with pytest.raises(zn.ConfigError, match=message):
        zn.connect(url)
