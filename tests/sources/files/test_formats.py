import datetime as dt
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from zeus_nb.errors import DataError

FRAME = pd.DataFrame({"zip": ["01234", "99999"], "n": [1.5, 2.0]})
SHOP = """
    CREATE TABLE people (ref BIGINT PRIMARY KEY, name TEXT);
    CREATE TABLE sales (buyer BIGINT REFERENCES People, day DATE, total DOUBLE);
    CREATE TABLE unused (n INTEGER, note TEXT);
    CREATE VIEW big AS SELECT * FROM sales WHERE total > 2;
    INSERT INTO people VALUES (1, ' Ann'), (9007199254740993, '007');
    INSERT INTO sales VALUES (1, '2024-01-31', 1.5), (1, NULL, 3);
"""


def save_workbook(name, merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title.replace("_", " "))
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(name)
    return name


def run_sqlite(name, script):
    with closing(sqlite3.connect(name)) as connection:
        connection.executescript(script)
    return name


def test_each_sheet_with_anything_on_it_is_a_table(connect):
    orders = [["Orders"], [], [None, "id", "zip", "day"], [None, 1, "01234", dt.date(2024, 1, 31)], [None, "2", 99999]]
    data = connect(save_workbook("shop.xlsx", Q1_orders=orders, Blank=[], Sheet1=[["n", "ok"], [1.234, True]]))
    assert data.tables == ["Q1_orders", "shop"]
    assert data.columns("Q1_orders") == {"id": [1, 2], "zip": ["01234", "99999"], "day": [dt.date(2024, 1, 31), None]}
    assert data.columns("shop") == {"n": [1.234], "ok": [True]}


@pytest.mark.parametrize(("merge", "expected"), [("A2:A3", [("N", 1), ("N", 2)]), ("B2:B3", [("N", 1), ("S", None)])])
def test_a_merged_label_fills_its_rows_but_a_merged_number_counts_once(connect, merge, expected):
    assert connect(save_workbook("t.xlsx", merge, t=[["area", "n"], ["N", 1], ["S", 2]])).rows("FROM t") == expected


def test_a_true_number_among_decimal_commas_is_not_taken_for_thousands(connect, cautions):
    assert connect(save_workbook("t.xlsx", t=[["n"], [1.234], ["2,5"]])).columns() == {"n": ["1.234", "2,5"]}
    assert "stays text" in cautions[0]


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


def test_parquet_is_queried_in_place(connect):
    FRAME.to_parquet("t.parquet")
    data = connect("t.parquet")
    assert not isinstance(data.source.relations["t"], pa.Table)
    assert data.columns() == FRAME.to_dict("list")


def test_a_partitioned_folder_is_one_table(connect):
    FRAME.assign(year=[2023, 2024]).to_parquet("sales", partition_cols=["year"])
    assert connect("sales").rows("SELECT year, n FROM sales ORDER BY 1") == [(2023, 1.5), (2024, 2.0)]


def test_numbers_typed_as_text_follow_their_sheet_but_true_numbers_do_not(connect):
    data = connect(save_workbook("t.xlsx", t=[["typed", "comma", "true"], ["1.234", "2,5", 1.234]]))
    assert data.columns() == {"typed": [1234], "comma": [2.5], "true": [1.234]}
