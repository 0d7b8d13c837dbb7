import asyncio
import datetime as dt
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

DAY = dt.date(2024, 1, 31)


def held_or_on_disk(table, form):
    pq.write_table(table, "t.parquet")
    return {"t": table if form == "table" else "t.parquet"}


@pytest.mark.parametrize("rows", [10, 450_000])
@pytest.mark.parametrize("form", ["table", "file"])
def test_ranges_and_missing_shares_are_those_of_the_whole_table(connect, form, rows):
    days = pa.array(np.r_[np.zeros(rows - 2), -1, 400].astype("i4") + (DAY - dt.date(1970, 1, 1)).days, pa.date32())
    numbers = pa.array(np.arange(rows), mask=np.arange(rows) >= rows * 0.8)
    table = connect(
        held_or_on_disk(pa.table({"id": np.arange(rows)[::-1], "day": days, "n": numbers}), form)
    ).schema.tables[0]
    key, day, n = table.columns
    assert (day.low, day.high, day.distinct) == (DAY - dt.timedelta(1), DAY + dt.timedelta(400), 3)
    assert (n.low, n.high, n.missing) == (0, rows * 0.8 - 1, 0.2)
    assert (table.id_column, table.sampled) == ("id", False)
    assert key.distinct == pytest.approx(rows, rel=0.01)


def test_a_table_too_long_to_scan_says_that_it_was_sampled(connect, monkeypatch):
    monkeypatch.setattr("zeus_nb.sources.files.profile.SCAN_ROWS", 5)
    assert connect({"t": pa.table({"n": range(10)})}).schema.tables[0].sampled


def test_an_id_that_repeats_only_at_the_end_is_no_id(connect):
    ids = pa.array(np.r_[np.arange(60_000), 5]).cast(pa.string())
    assert connect({"t": pa.table({"id": ids})}).schema.tables[0].id_column is None


def test_a_file_with_damaged_pages_does_not_stop_its_neighbours(connect):
    pq.write_table(pa.table({"id": range(5_000), "name": ["x"] * 5_000}), "bad.parquet")
    whole = Path("bad.parquet").read_bytes()
    Path("bad.parquet").write_bytes(whole[:4] + b"\xff" * 2_000 + whole[2_004:])
    data = connect(["bad.parquet", {"good": pa.table({"bad_id": [1], "city": ["Oslo"]})}])
    assert "cannot be read" in data.schema.table("bad").notes[0]
    assert [match.table for match in asyncio.run(data.source.backend.match_values(["oslo"]))] == ["good"]
