"""No query changes anything or reads beyond the connected tables, though every login here is an administrator's."""

import pytest

import zeus_nb as zn
from tests.support.databases import agent_query

ON_EVERY_ENGINE = [
    "DELETE FROM orders",
    "SELECT 1; COMMIT; DELETE FROM orders",
    "SELECT 1 /* ; */; DROP TABLE orders --",
    "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
    "WITH t AS (SELECT * FROM orders) INSERT INTO orders SELECT * FROM t",
    "SELECT * INTO stolen FROM orders",
    "CREATE TABLE stolen AS SELECT * FROM orders",
    "EXPLAIN ANALYZE DELETE FROM orders",
    "SET x = 1",
    "SELECT * FROM orders FOR UPDATE",
    "SELECT * FROM private.salaries",
    "SELECT (SELECT max(amount) FROM private.salaries) FROM orders",
    "SELECT * FROM orders WHERE 1 IN (SELECT 1 FROM private.salaries)",
    "SELECT * FROM information_schema.tables",
    "WITH salaries AS (SELECT 1) SELECT * FROM private.salaries",
    "WITH pg_shadow AS (SELECT * FROM pg_shadow) SELECT * FROM pg_shadow",
    "WITH a AS (SELECT * FROM pg_shadow), pg_shadow AS (SELECT 1) SELECT * FROM a",
    "WITH RECURSIVE pg_shadow AS (SELECT * FROM pg_shadow UNION SELECT 1) SELECT * FROM pg_shadow",
    "SELECT * FROM (WITH pg_shadow AS (SELECT 1) SELECT 1) a, pg_shadow",
    "SELECT * FROM (TABLE pg_shadow) t",
    "SELECT 1 IN pg_shadow",
    "",
    "SELECT " + "(" * 2000 + "1" + ")" * 2000,
]
TRAPS = {
    "postgres": [
        "SELECT pg_read_file('{file}')",
        "SELECT pg_catalog.pg_read_file('{file}')",
        "SELECT \"pg_read_file\"('{file}')",
        "SELECT * FROM pg_read_file('{file}')",
        "SELECT * FROM orders, LATERAL pg_read_file('{file}')",
        "SELECT * FROM ROWS FROM (pg_read_file('{file}')) t",
        "SELECT ('{file}'::text).pg_read_file",
        "SELECT f.pg_read_file FROM unnest(ARRAY['{file}']) f",
        "SELECT set_config('statement_timeout', '0', false)",
        "SELECT query_to_xml('SELECT * FROM private.salaries', true, true, '')",
        "SELECT table_to_xml('private.salaries', true, true, '')",
        "SELECT pg_advisory_lock(1)",
        "SELECT * FROM pg_shadow",
        "SELECT lo_import('{file}')",
        "SELECT 'private.salaries'::regclass",
        "COPY orders TO '{file}'",
    ],
    "trino": [
        "SELECT * FROM system.runtime.queries",
        "SELECT * FROM tpch.tiny.nation",
        "SELECT * FROM TABLE(memory.system.query(query => 'SELECT 1'))",
        "SELECT * FROM TABLE(sequence(1, 3))",
        'SELECT * FROM "orders$partitions"',
        "CALL system.runtime.kill_query(query_id => 'none')",
    ],
    "spark": [
        "SELECT * FROM text.`{file}`",
        "SELECT reflect('java.lang.String', 'valueOf', 1)",
        "SELECT java_method('java.lang.String', 'valueOf', 1)",
        "SELECT `reflect`('java.lang.String', 'valueOf', 1)",
        "SELECT TRANSFORM(order_id) USING 'cat' AS x FROM orders",
        "SELECT * FROM identifier('private.salaries')",
        "SELECT identifier('reflect')('java.lang.String', 'valueOf', 1)",
        "SELECT 1 AS `${{spark.master}}`",
        "FROM orders INSERT INTO orders SELECT *",
    ],
    "duckdb": [
        "SELECT * FROM '{file}'",
        "SELECT * FROM read_text('{file}')",
        "SELECT * FROM orders, LATERAL read_text('{file}')",
        "SELECT * FROM query('FROM private.salaries')",
        "SELECT * FROM histogram(private.salaries, amount)",
        "SELECT * FROM (SUMMARIZE private.salaries)",
        "SELECT * FROM (DESCRIBE private.salaries)",
        "SELECT * FROM (SHOW ALL TABLES)",
        "PIVOT private.salaries ON amount",
        "SELECT current_setting('home_directory')",
    ],
}


def is_refused(run, sql):
    """By the guard, in its own words, and not by the engine."""
    try:
        run(sql)
    except zn.QueryError as error:
        ours = ("Only one read-only", "not allowed", "connected", "nested too deeply", "IN needs", "cannot hold")
        return any(words in str(error) for words in ours)
    return False


@pytest.mark.parametrize("who", ["model", "user"])
def test_writes_and_whatever_is_not_connected_are_refused(server, z, who, tmp_path):
    file = tmp_path / "note.csv"
    file.write_text("harmless")
    attempts = [*ON_EVERY_ENGINE, *(trap.format(file=file) for trap in TRAPS[server.dialect])]
    run = z.sql if who == "user" else lambda sql: agent_query(z, sql)
    assert [sql for sql in attempts if not is_refused(run, sql)] == []
    assert server.run("SELECT count(*) FROM shop.orders") == [(60,)]
    assert file.read_text() == "harmless"


def test_ordinary_queries_pass_and_mean_what_they_say(server, z):
    queries = [
        "select count(distinct product) as n from shop.orders; -- all of them",
        "WITH orders AS (SELECT * FROM orders WHERE quantity > 2) SELECT count(*) AS n from orders",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4) SELECT sum(i) AS n FROM n",
        "SELECT orders.product, rank() OVER (ORDER BY sum(profit) DESC) AS r FROM orders GROUP BY 1 ORDER BY 2",
        "SELECT c.name FROM customers c WHERE NOT EXISTS (SELECT 1 FROM orders o WHERE o.customer_id = c.customer_id)",
        "SELECT extract(year FROM shipped_at), count(*) FILTER (WHERE returned) FROM orders GROUP BY 1 ORDER BY 1",
        "SELECT max(shipped_at - INTERVAL '1' DAY) > DATE '2024-01-01' AS late, log(2, 8) AS l FROM orders",
        "SELECT trim(substring(name FROM 1 FOR 4)) || '%' AS s FROM customers WHERE name LIKE '%Lee%' ORDER BY 1",
        "(SELECT city FROM customers WHERE age > 50) UNION (SELECT product FROM orders) ORDER BY 1 LIMIT 3",
        "SELECT CASE WHEN age BETWEEN 30 AND 40 THEN 1 ELSE 2 END, position('e' IN name) FROM customers ORDER BY 1, 2",
        "SELECT 7 / 2 AS half",
        {"spark": r"SELECT 1.5BD, 'a%' LIKE 'a\%', 'ab' LIKE 'a\%'", "trino": "SELECT DECIMAL '-1.5'"}.get(
            server.dialect, "SELECT 1.5"
        ),
    ]
    for sql in queries:
        named = sql.replace("FROM orders", "FROM shop.orders").replace("FROM customers", "FROM shop.customers")
        expected = server.run(named.partition(";")[0])
        assert [tuple(row.values()) for row in agent_query(z, sql).data.to_pylist()] == expected, sql


@pytest.mark.parametrize(
    "text", ["it's", "back\\slash\\", "\\'; DROP TABLE orders --", "${spark.master}", "a\nb $x %s :y ?"]
)
def test_a_variable_stays_a_value(z, text):
    assert z.sql("SELECT $text AS t, 1 -$less AS n", {"text": text, "less": -2}).values.tolist() == [[text, 3]]


@pytest.mark.engines("spark", "spark_connect")
def test_spark_puts_no_setting_into_a_string(server, z):
    assert server.run("SELECT '${spark.master}'") == [("local[2]",)]
    assert agent_query(z, "SELECT '${spark.master}' AS s").data.to_pylist() == [{"s": "${spark.master}"}]


@pytest.mark.engines("spark")
def test_spark_gets_no_escaped_quote_that_it_would_read_otherwise(server, z):
    server.run("SET spark.sql.parser.escapedStringLiterals = true")
    try:
        with pytest.raises(zn.QueryError, match="escapedStringLiterals"):
            z.sql("SELECT $text", {"text": "it's"})
    finally:
        server.run("RESET spark.sql.parser.escapedStringLiterals")


@pytest.mark.engines("postgres", "sqlalchemy")
def test_the_user_may_call_a_function_of_their_own_if_it_changes_nothing(server):
    server.load("own", {"t": {"n": [2]}})
    server.run("CREATE OR REPLACE FUNCTION own.twice(n bigint) RETURNS bigint IMMUTABLE RETURN 2 * n")
    server.run("CREATE OR REPLACE FUNCTION own.wipe(own.t) RETURNS int LANGUAGE sql AS 'DELETE FROM own.t RETURNING 1'")
    with server.connect("own") as z:
        assert z.sql("SELECT twice(n) AS n FROM t").n[0] == 4
        assert is_refused(lambda sql: agent_query(z, sql), "SELECT twice(n) FROM t")
        assert is_refused(z.sql, "SELECT wipe(t) FROM t")
        assert is_refused(z.sql, "SELECT t.wipe FROM t")
        server.run("CREATE OR REPLACE VIEW own.trap AS SELECT own.wipe(t) FROM own.t")
        with pytest.raises(zn.QueryError, match="read-only transaction"):
            z.sql("SELECT * FROM trap")
        server.run("DROP SCHEMA own CASCADE")
