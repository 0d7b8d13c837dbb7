"""Long and wide tables take shorter ways, which must end where the ordinary ones do."""

import asyncio
import json

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from zeus_nb.core.notices import Working, listening
from zeus_nb.errors import DataError


@pytest.fixture
def small_blocks(monkeypatch):
    """Files of a few thousand rows take the way of huge ones: many blocks, several threads and a temporary file."""
    monkeypatch.setattr("zeus_nb.sources.files.readers.delimited._BLOCK_BYTES", 2_000)
    monkeypatch.setattr("zeus_nb.sources.files.readers.patterns._ROWS_IN_MEMORY", 2_500)
    for module in ("readers", "readers.cells"):
        monkeypatch.setattr(f"zeus_nb.sources.files.{module}.SPILL_BYTES", 1_000)


@pytest.mark.parametrize(
    ("usual", "last", "expected"),
    [
        ("12", "01234", ["12", "01234"]),
        ("12", "1.5", [12, 1.5]),
        ("12", "n/a", [12, None]),
        ("12", "TBC", ["12", "TBC"]),
        ("12", '"1,234"', [12, 1234]),
        ("", "5", [None, 5]),
        ("2024-01-31", "2024-02-30", ["2024-01-31", "2024-02-30"]),
        ('"a\n""b"", c"', " d ", ['a\n"b", c', "d"]),
    ],
)
def test_the_last_value_of_a_large_file_counts_for_its_type(read, small_blocks, usual, last, expected):
    columns = read("k,v\n" + f"a,{usual}\n" * 3_000 + f"b,{last}\n")
    assert columns["v"] == [expected[0]] * 3_000 + expected[1:]


def test_the_last_date_of_a_long_column_settles_the_order_of_them_all(read, small_blocks):
    days = read("k,day\n" + "a,01/02/2024\n" * 11_000 + "b,31/01/2024\n")["day"]
    assert [str(day) for day in days[-2:]] == ["2024-02-01", "2024-01-31"]


@pytest.mark.parametrize(("line", "fault"), [("7,a,b,1", "more cells"), ('7,"a,1', "quotation mark")])
def test_a_bad_row_deep_in_a_large_file_is_refused_by_line(read, small_blocks, line, fault):
    with pytest.raises(DataError, match=f"Line 4502 of t.csv has .*{fault}"):
        read("id,name,n\n" + '1,"a\nb",2\n\n' * 1_500 + line + "\n" + "8,b,3\n" * 1_000)


def test_a_large_file_is_not_held_in_memory_and_shows_its_progress(saved, small_blocks):
    notices, before = [], pa.total_allocated_bytes()
    with listening(notices.append):
        data = saved("name,n\n" + "Ann Smith,12\n" * 30_000)
    assert pa.total_allocated_bytes() - before < 30_000
    assert data.rows("SELECT sum(n), max(name) FROM t") == [(360_000, "Ann Smith")]
    steps = [notice.steps for notice in notices if isinstance(notice, Working) and notice.message == "Reading t.csv"]
    assert len(steps) > 5 and steps == sorted(steps)


@pytest.mark.parametrize(
    "last",
    [
        {},
        {"n": 1.5, "s": " e\u0301 ", "at": {"city": None}},
        {"n": 10**20},
        {"n": "7"},
        {"N": 7, "n": None},
        {"new": "2024-01-31T23:00:00+02:00", "tags": ["2024-01-31"]},
        {"at": {}, "when": "n/a"},
    ],
    ids=str,
)
def test_long_json_lines_are_read_as_short_ones_are(read, monkeypatch, last):
    usual = {
        "n": 2.0,
        "s": "NA",
        "when": "2024-01-31T23:00:00-05:00",
        "at": {"city": "Oslo"},
        "tags": ["a"],
        "ok": True,
    }
    lines = "".join(json.dumps(record) + "\n" for record in [usual] * 200 + [usual | last])
    short = read(lines, "t.jsonl")
    monkeypatch.setattr("zeus_nb.sources.files.readers.records._LONG_BYTES", 1_000)
    assert repr(read(lines, "t.jsonl")) == repr(short)


def test_a_long_file_keeps_its_types_and_the_order_of_its_warnings(read, cautions):
    columns = read("a,b,n,c\n" + "1, 2,3 ,4%\n" * 120_000 + "x,y,5,6%\n")
    assert {name: values[-2:] for name, values in columns.items()} == {
        "a": ["1", "x"],
        "b": ["2", "y"],
        "n": [3, 5],
        "c": [4, 6],
    }
    assert [message[:8] for message in cautions] == ["Column a", "Column b", "Column c"]


def test_json_lines_keep_nulls_vast_integers_and_accents(read):
    lines = '{"n": -7, "big": 1, "s": "e\\u0301"}\r\n{"n": null, "big": 100000000000000000000, "s": " a "}\r\n'
    assert read(lines, "t.jsonl") == {"n": [-7, None], "big": ["1", "100000000000000000000"], "s": ["é", "a"]}


@pytest.mark.parametrize("broken", ['[{"a": 1}\n{"a": 2}]', '{"a": 1}\n{"a": 2}, {"a": 3}'])
def test_json_that_would_parse_only_with_its_lines_joined_is_refused(read, broken):
    with pytest.raises(DataError, match="Line 2"):
        read(broken, "t.jsonl")


@pytest.mark.parametrize("rows", [900, 60_000])
@pytest.mark.parametrize("form", ["table", "file", "filtered"])
def test_a_value_beyond_the_sample_is_listed_and_matched(connect, monkeypatch, form, rows):
    monkeypatch.setattr("zeus_nb.sources.files.profile._COUNTED_CELLS", 2_000)
    table = pa.table({"n": range(rows)} | {name: ["usual"] * (rows - 1) + [f"rare {name}"] for name in "abc"})
    pq.write_table(table, "t.parquet")
    data = {"table": table, "file": "t.parquet", "filtered": ds.dataset("t.parquet").filter(ds.field("n") > 0)}[form]
    connected = connect({"t": data})
    columns = connected.schema.table("t").columns[1:]
    assert [column.examples for column in columns] == [("usual", f"rare {name}") for name in "abc"]
    matches = asyncio.run(connected.source.backend.match_values(["Rare B", "rare c"]))
    assert [(match.column, match.value) for match in matches] == [("b", "rare b"), ("c", "rare c")]
