import asyncio
import datetime as dt
import os
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from zeus_nb.core.notices import Working, listening
from zeus_nb.errors import DataError
from zeus_nb.sources.files import readers


def write(**files):
    Path("data").mkdir(exist_ok=True)
    for name, text in files.items():
        Path("data", name.replace("_", ".")).write_text(text)


def test_the_demo(connect):
    demo = connect("demo")
    rows = {table.name: table.rows for table in demo.schema.tables}
    assert rows == {"flights": 336_776, "airlines": 16, "airports": 1458, "planes": 3322}
    assert demo.schema.key("flights", "carrier").total and not demo.schema.key("flights", "dest").total
    assert demo.source.glossary.terms and "CC0" in demo.schema.credit


def test_a_folder_gives_its_data_files_and_names_any_that_fail(connect, cautions):
    write(a_csv="n\n1\n", a_json='[{"n": 2}]', bad_xlsx="x", notes_txt="hello", settings_json='{"debug": true}')
    data = connect("data")
    assert data.tables == ["a", "a_json"]
    assert len(cautions) == 1 and "bad.xlsx" in cautions[0]
    write(b_csv="n\n3\n")
    assert [table.name for table in data.schema.tables] == ["a", "a_json", "b"]


def test_a_glob_gives_a_table_a_file_or_with_a_name_stacks_them(connect):
    write(jan_csv="zip,day\n12345,01/02/2024\n", feb_csv="Day,zip,n\n13/02/2024,01234,5\n")
    assert connect("data/*.csv").tables == ["feb", "jan"]
    assert connect({"sales": "data/*.csv"}).rows("SELECT zip, day, n FROM sales ORDER BY day") == [
        ("12345", dt.date(2024, 2, 1), None),
        ("01234", dt.date(2024, 2, 13), 5),
    ]


def test_no_path_shows_in_the_label_or_the_schema(connect):
    write(a_csv="n\n1\n")
    for given in (Path("data").resolve(), Path("data/a.csv").resolve(), f"{Path.cwd()}/data/*.csv"):
        data = connect(given)
        assert Path.cwd().name not in data.source.label + data.schema.df.to_csv()


def test_a_changed_file_is_read_again_even_with_the_same_size_and_time(connect):
    write(a_csv="n\n1\n")
    data, before = connect("data/a.csv"), Path("data/a.csv").stat()
    assert data.schema is data.schema
    write(a_csv="m\n2\n")
    os.utime("data/a.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert data.columns() == {"m": [2]}
    assert data.schema.table("a").column("m")
    Path("data/a.csv").unlink()
    with pytest.raises(DataError, match="no longer there"):
        data.columns()


def test_a_slow_read_is_announced(connect, monkeypatch):
    monkeypatch.setattr(readers, "SLOW_BYTES", 1)
    write(a_csv="n\n1\n")
    notices = []
    with listening(notices.append):
        connect("data/a.csv")
    assert notices == [Working("Reading a.csv")]


def test_adding_is_all_or_nothing(connect):
    frame = pd.DataFrame({"n": [1]})
    data = connect({"a": frame})
    with pytest.raises(DataError, match="table named A"):
        data.source.add({"b": frame, "A": frame})
    data.source.add({"c": frame})
    assert data.tables == ["a", "c"]


@pytest.mark.parametrize("given", ["missing.csv", "*.csv", "", 5, {}, [], {"a": 5}, {"a": lambda: 5}, pd.DataFrame()])
def test_what_is_not_data_is_refused(connect, given):
    with pytest.raises(DataError):
        connect(given)


EDITS = {
    "cell": lambda df: df.loc.__setitem__((0, "n"), 9),
    "text": lambda df: df.loc.__setitem__((0, "text"), "new"),
    "object": lambda df: df.loc.__setitem__((0, "thing"), "new"),
    "behind pandas": lambda df: df["n"].array.__setitem__(0, 9),
    "column": lambda df: df.insert(0, "more", 1),
    "name": lambda df: setattr(df, "columns", ["m", "text", "thing"]),
    "rows": lambda df: df.loc.__setitem__(len(df), [5, "a", "b"]),
    "index name": lambda df: setattr(df.index, "name", "row"),
}


@pytest.mark.parametrize("rows", [2, 10_001])
@pytest.mark.parametrize("edit", EDITS)
def test_a_dataframe_edited_in_place_is_never_stale(connect, edit, rows):
    df = pd.DataFrame({"n": np.arange(rows), "text": "a", "thing": pd.Series(["b"] * rows, dtype=object)})
    data = connect({"t": df})
    before = data.source.relations["t"]
    assert data.source.relations["t"] is before
    EDITS[edit](df)
    assert data.source.relations["t"] != before
    assert data.source.relations["t"] == connect({"t": df}).source.relations["t"]


def test_a_list_edited_inside_a_cell_is_never_stale(connect):
    df = pd.DataFrame({"lists": [[1], [2]], "mixed": [[1], "x"]})
    data = connect({"a": df[["lists"]], "b": df[["mixed"]]})
    df["lists"][0].append(5)
    df["mixed"][0].append(5)
    assert (data.rows("FROM a")[0], data.rows("FROM b")[0]) == (([1, 5],), ("[1,5]",))


def test_a_variable_is_looked_up_for_each_query(connect):
    variables = {"df": pd.DataFrame({"n": [1]})}
    data = connect({"df": lambda: variables["df"]})
    variables["df"] = pl.DataFrame({"n": [2]})
    assert data.columns() == {"n": [2]}
    variables["df"][0, "n"] = 3
    assert data.columns() == {"n": [3]}
    del variables["df"]
    with pytest.raises(DataError, match="df is no longer defined"):
        data.columns()


def test_a_duckdb_relation_is_run_again(connect):
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS n")
        data = connect({"t": connection.table("t")})
        connection.execute("UPDATE t SET n = 2")
        assert data.columns() == {"n": [2]}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (pd.DataFrame({"n": [1]}, index=pd.Index(["a"], name="key")), {"key": ["a"], "n": [1]}),
        (pd.DataFrame({"n": pd.Categorical(["a", None])}), {"n": ["a", None]}),
        (pd.DataFrame([[1, 2, 3]], columns=[0, "a", "a"]), {"0": [1], "a": [2], "a_2": [3]}),
        (pd.DataFrame({("n", "sum"): [1]}), {"n_sum": [1]}),
        (pd.DataFrame({"n": [1, "a", None]}), {"n": ["1", "a", None]}),
        (pd.DataFrame({"n": [1.0, np.nan]}), {"n": [1.0, None]}),
        (pd.DataFrame({"n": pd.period_range("2024-01", periods=1, freq="M")}), {"n": ["2024-01"]}),
        (pd.Series([1], name="n"), {"n": [1]}),
        (pl.DataFrame({"n": ["a"]}, schema={"n": pl.Categorical}).lazy(), {"n": ["a"]}),
        (pa.record_batch({"n": [1]}), {"n": [1]}),
    ],
)
def test_every_kind_of_frame(connect, given, expected):
    data = connect(given)
    assert data.columns() == expected
    assert [column.name for column in data.schema.table("df").columns] == list(expected)


@pytest.mark.parametrize("rows", [1, 60_000])
def test_phrases_are_found_among_values_whatever_their_case_and_accents(connect, rows):
    data = connect({"t": pd.DataFrame({"city": ["Oslo"] * rows + ["São Paulo"]})})
    (match,) = asyncio.run(data.source.backend.match_values(["sao paulo", "paulo"]))
    assert (match.phrase, match.table, match.column, match.value) == ("sao paulo", "t", "city", "São Paulo")


@pytest.mark.parametrize(
    ("first", "second", "amounts"),
    [
        ("k;amount;tax\na;1.234;0,5\n", "k,amount\nb,3.5\n", [1234, 3.5]),
        ("k;amount\na;1,234\n", 'k,amount\nb,"1,234"\n', [1.234, 1234]),
        ("k;amount;tax\na;1.234;0,5\n", "k;amount\nb;3.5\n", [1234, 3.5]),
        ("k;amount\na;1.234\n", "k,amount\nb,3.5\n", ["1.234", "3.5"]),
        ("k,amount\na,$1\n", "k,amount\nb,€2\n", ["$1", "€2"]),
        ("k,amount\na,\n", "k,amount\nb,2\n", [None, 2]),
    ],
)
def test_each_stacked_file_is_read_as_it_would_be_alone(connect, first, second, amounts):
    write(a_csv=first, b_csv=second)
    data = connect({"t": "data/*.csv"})
    assert data.columns()["amount"] == amounts
    assert bool(data.notes("SELECT amount FROM t")) == isinstance(amounts[0], str)


LEVELS = ["low", "medium", "high"]
ROWS = ["high", "low", "medium"]


def ranked(form):
    frame = pd.DataFrame({"p": pd.Categorical(ROWS, LEVELS, ordered=True)})
    create = f"CREATE TABLE t (p ENUM{tuple(LEVELS)}); INSERT INTO t SELECT unnest({ROWS})"
    match form:
        case "pandas":
            return frame
        case "polars":
            return pl.DataFrame({"p": ROWS}, schema={"p": pl.Enum(LEVELS)})
        case "relation":
            return duckdb.connect().execute(create).table("t")
        case "t.duckdb":
            duckdb.connect(form).execute(create).close()
        case "t.parquet":
            frame.to_parquet(form)
        case "t.feather":
            frame.to_feather(form)
    return form


@pytest.mark.parametrize("form", ["pandas", "polars", "relation", "t.duckdb", "t.parquet", "t.feather"])
def test_ordered_categories_keep_their_order(connect, form):
    data = connect({"t": ranked(form)})
    assert data.rows("SELECT max(p), count(*) FILTER (p >= 'medium') FROM t") == [("high", 2)]
    assert data.schema.table("t").column("p").type == "VARCHAR"


def test_bins_are_in_the_order_of_their_edges_and_plain_categories_in_that_of_the_alphabet(connect):
    frame = pd.DataFrame({"bin": pd.cut([1, 7, 50], [0, 5, 10, 100]), "plain": pd.Categorical(ROWS, LEVELS)})
    assert connect({"t": frame}).rows("SELECT max(bin), max(plain) FROM t") == [("(10, 100]", "medium")]


NOON = dt.datetime(2024, 1, 2, 12)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([dt.date(2024, 1, 1), NOON, None], [dt.datetime(2024, 1, 1), NOON, None]),
        ([NOON, dt.date(2024, 1, 1)], [NOON, dt.datetime(2024, 1, 1)]),
        ([NOON, 5], ["2024-01-02 12:00:00", "5"]),
        ([dt.date(2024, 1, 1), 5], ["2024-01-01", "5"]),
        ([dt.timedelta(hours=1), 5], ["1:00:00", "5"]),
        ([NOON, NOON.replace(tzinfo=dt.UTC)], ["2024-01-02 12:00:00", "2024-01-02 12:00:00+00:00"]),
        ([1.5, True], ["1.5", "True"]),
        ([1, 2.5, None], [1.0, 2.5, None]),
        ([True, np.False_, None], [True, False, None]),
    ],
)
def test_no_object_changes_its_value(connect, objects, expected):
    assert connect(pd.DataFrame({"v": pd.Series(objects, dtype=object)})).columns() == {"v": expected}


def test_sparse_numbers_are_numbers(connect):
    assert connect(pd.DataFrame({"v": pd.arrays.SparseArray([1.5, np.nan])})).columns() == {"v": [1.5, None]}


def test_times_with_different_offsets_keep_their_days(connect):
    written = ["2024-01-31T22:00:00-05:00", "2024-07-01T00:30:00-04:00"]
    data = connect(pd.DataFrame({"v": pd.Series(map(dt.datetime.fromisoformat, written), dtype=object)}))
    assert [moment.isoformat() for moment in data.columns()["v"]] == written
