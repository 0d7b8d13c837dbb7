"""Long and wide tables take shorter ways, which must end where the ordinary ones do."""

import asyncio

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from zeus_nb.errors import DataError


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
