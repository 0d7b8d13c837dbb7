import datetime as dt
import json
import re
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from tests.sources.files.workbooks import write_xls, write_xlsb
from zeus_nb.errors import DataError

FRAME = pd.DataFrame({"zip": ["01234", "99999"], "n": [1.5, 2.0]})
ROWS = [["zip", "n"], ["01234", 1.5], ["99999", 2.0]]
SHOP = """
    CREATE TABLE people (ref BIGINT PRIMARY KEY, name TEXT);
    CREATE TABLE sales (buyer BIGINT REFERENCES People, day DATE, total DOUBLE);
    CREATE TABLE unused (n INTEGER, note TEXT);
    CREATE VIEW big AS SELECT * FROM sales WHERE total > 2;
    INSERT INTO people VALUES (1, ' Ann'), (9007199254740993, '007');
    INSERT INTO sales VALUES (1, '2024-01-31', 1.5), (1, NULL, 3);
"""


def run_sqlite(name, script):
    with closing(sqlite3.connect(name)) as connection:
        connection.executescript(script)
    return name


@pytest.mark.parametrize(
    "content",
    [
        *(FRAME.to_json(orient=orient) for orient in ("records", "columns", "split")),
        FRAME.to_json(orient="table", index=False),
        FRAME.to_json(orient="records", lines=True),
        FRAME.to_json(orient="records").encode("utf-16"),
        json.dumps(FRAME.to_dict("list")),
        json.dumps({"ok": True, "data": {"items": FRAME.to_dict("records")}}),
        json.dumps([["zip", "n"], ["01234", 1.5], ["99999", 2]]),
    ],
)
def test_the_shapes_of_json(read, content):
    assert read(content, "t.json") == FRAME.to_dict("list")


def test_records_may_differ_and_nest(read):
    lines = '{"id": 1, "at": {"city": "Oslo"}, "tags": ["a"], "x": 1}\n\n{"id": 9007199254740993, "x": {"k": 1}}'
    assert read(lines, "t.jsonl") == {
        "id": [1, 9007199254740993],
        "at_city": ["Oslo", None],
        "tags": [["a"], None],
        "x": ["1", '{"k":1}'],
    }


def test_keys_that_differ_only_in_case_are_one_column_unless_a_record_has_both(read):
    assert read('{"Amount": 10}\n{"amount": 20}\n{"AMOUNT ": 35}', "t.jsonl") == {"Amount": [10, 20, 35]}
    assert read('{"T": 1, "t": 2}', "t.jsonl") == {"T": [1], "t_2": [2]}


def test_each_list_of_records_in_a_json_file_is_a_table(connect):
    Path("t.json").write_text('{"users": [{"id": 1}], "orders": [{"user_id": 1}]}')
    assert connect("t.json").keys == {"orders.user_id": "users.id"}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.jsonl", '{"a": 1}\n{"a": \n', "Line 3 of t.jsonl"),
        ("t.json", '[{"a": 1}, 5]', "Item 2"),
        ("t.json", '{"debug": true}', "holds no table"),
        ("t.json", "[" * 100_000, "nested"),
        ("t.xlsx", "a,b", "cannot be read as a workbook"),
        ("t.xls", "<html><table><tr><td>a</td></tr></table>", "an HTML or XML page"),
        ("t.xls", '<?xml version="1.0"?>\n<Workbook/>', "an HTML or XML page"),
        ("t.parquet", "a,b", "cannot be read as Parquet"),
        ("t.arrow", "a,b", "not an Arrow file"),
        ("t.db", "a,b\n" * 9000, "cannot be read as a SQLite or DuckDB"),
        ("t.sqlite", "", "no tables"),
        ("t.docx", "a,b", "not known"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_cause_and_no_path(read, name, content, cause):
    with pytest.raises(DataError, match=cause) as raised:
        read(content, name)
    assert str(Path.cwd()) not in str(raised.value)


@pytest.mark.parametrize("name", ["shop #1.sqlite", "shop.duckdb", "duck.db"])
def test_a_database_gives_its_tables_views_and_keys_and_is_left_as_it_was(connect, name):
    if "duck" in name:
        with duckdb.connect(name) as connection:
            connection.execute(SHOP)
    else:
        run_sqlite(name, SHOP)
    before = Path(name).read_bytes()
    data = connect(name)
    assert sorted(data.tables) == ["big", "people", "sales", "unused"]
    assert data.rows("FROM people") == [(1, " Ann"), (9007199254740993, "007")]
    assert data.rows("SELECT max(day), sum(total) FROM sales") == [(dt.date(2024, 1, 31), 4.5)]
    assert data.rows("SELECT sum(n) FROM unused") == [(None,)]
    assert data.keys == {"sales.buyer": "people.ref"}
    assert Path(name).read_bytes() == before


def test_sqlite_columns_of_mixed_types(connect):
    rows = "INSERT INTO t VALUES (1, 1, 'May 1, 2020', x'00ff'), ('', 'x', 'May 2, 2020', NULL), (2.5, 'y', '', NULL)"
    data = connect(run_sqlite("t.db", f"CREATE TABLE t (n NUMERIC, anything, words TEXT, raw BLOB); {rows}"))
    assert data.columns() == {
        "n": [1.0, None, 2.5],
        "anything": ["1", "x", "y"],
        "words": ["May 1, 2020", "May 2, 2020", ""],
        "raw": [b"\0\xff", None, None],
    }


def test_rows_still_in_a_sqlite_journal_are_seen(connect):
    with closing(sqlite3.connect("t.db", isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n INT); INSERT INTO t VALUES (1)")
        data = connect("t.db")
        assert data.columns() == {"n": [1]}
        writer.execute("INSERT INTO t VALUES (2)")
        assert data.columns() == {"n": [1, 2]}


def test_a_duckdb_view_cannot_read_another_file(connect, cautions):
    Path("other.csv").write_text("a\n1\n")
    with duckdb.connect("t.duckdb") as connection:
        connection.execute("CREATE TABLE t (n INT); CREATE VIEW v AS FROM 'other.csv'")
        with pytest.raises(DataError, match="open elsewhere"):
            connect("t.duckdb")
    assert connect("t.duckdb").tables == ["t"]
    assert "view v" in cautions[0]


def write_sqlite(name):
    with closing(sqlite3.connect(name)) as connection:
        FRAME.to_sql("t", connection, index=False)


WRITERS = {
    ".csv .txt .csv.gz": lambda name: FRAME.to_csv(name, index=False),
    ".tsv .tab": lambda name: FRAME.to_csv(name, sep="\t", index=False),
    ".psv": lambda name: FRAME.to_csv(name, sep="|", index=False),
    ".xlsx .xlsm": lambda name: FRAME.to_excel(name, index=False, engine="openpyxl"),
    ".ods": lambda name: FRAME.to_excel(name, index=False, engine="odf"),
    ".xls": lambda name: write_xls(name, ROWS),
    ".xlsb": lambda name: write_xlsb(name, ROWS),
    ".json .json.gz": lambda name: FRAME.to_json(name, orient="records"),
    ".jsonl .ndjson .jsonl.gz": lambda name: FRAME.to_json(name, orient="records", lines=True),
    ".sqlite .sqlite3 .db .db3": write_sqlite,
    ".duckdb .ddb": lambda name: duckdb.connect(name).execute("CREATE TABLE t AS FROM FRAME").close(),
    ".parquet .pq": FRAME.to_parquet,
    ".arrow .feather": FRAME.to_feather,
}
WRITER_OF = {suffix: write for suffixes, write in WRITERS.items() for suffix in suffixes.split()}


@pytest.mark.parametrize("suffix", WRITER_OF)
def test_every_format(connect, suffix):
    WRITER_OF[suffix](f"t{suffix}")
    assert connect(f"t{suffix}").columns("t") == FRAME.to_dict("list")


def test_the_manual_lists_no_format_that_is_not_tested():
    manual = (Path(__file__).parents[3] / "docs/files.md").read_text()
    section = manual.partition("## Formats")[2].partition("\n## ")[0]
    assert {".ods", ".csv.gz"} <= set(re.findall(r"`(\.[\w.]+)`", section)) <= set(WRITER_OF)


@pytest.mark.parametrize(
    ("real", "named"), [(".xlsx", ".csv"), (".xls", ".csv"), (".csv", ".xls"), (".tsv", ".xlsx"), (".parquet", ".csv")]
)
def test_a_file_is_read_as_what_it_is_whatever_it_is_named(connect, real, named):
    WRITER_OF[real](f"t{real}")
    assert connect(Path(f"t{real}").rename(f"t{named}")).columns("t") == FRAME.to_dict("list")


def test_a_zip_archive_is_called_one(connect):
    with zipfile.ZipFile("t.csv", "w") as archive:
        archive.writestr("inner.csv", "a\n1\n")
    with pytest.raises(DataError, match="is a zip archive"):
        connect("t.csv")
