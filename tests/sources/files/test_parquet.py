import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from zeus_nb.errors import DataError

FRAME = pd.DataFrame({"zip": ["01234", "99999"], "n": [1.5, 2.0]})


def part(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_parquet_is_queried_in_place(connect):
    FRAME.to_parquet("t.parquet")
    data = connect("t.parquet")
    assert not isinstance(data.source.relations["t"], pa.Table)
    assert data.columns() == FRAME.to_dict("list")


def test_a_partitioned_folder_is_one_table(connect):
    FRAME.assign(year=[2023, 2024]).to_parquet("sales", partition_cols=["year"])
    assert connect("sales").rows("SELECT year, n FROM sales ORDER BY 1") == [(2023, 1.5), (2024, 2.0)]


@pytest.mark.parametrize(
    ("folders", "values"),
    [
        (["01234", "1234"], ["01234", "1234"]),
        (["01", "1"], ["01", "1"]),
        (["01", "12"], [1, 12]),
        (["1", "__HIVE_DEFAULT_PARTITION__"], [1, None]),
        (["a%2Fb", "c"], ["a/b", "c"]),
    ],
)
def test_partitions_keep_their_values(connect, folders, values):
    for amount, folder in enumerate(folders):
        part(f"t/key={folder}/part-0.parquet", amount=[amount])
    data = connect("t")
    assert data.columns()["key"] == values
    assert data.rows(f"SELECT amount FROM t WHERE key = {values[0]!r}") == [(0,)]


@pytest.mark.parametrize("name", ["part-1.pq", "part-1.PARQUET", "000001_0"])
@pytest.mark.parametrize("folder", ["t", "t/year=2024"])
def test_a_part_counts_whatever_its_suffix(connect, folder, name):
    part(f"{folder}/part-0.parquet", amount=[10])
    part(f"{folder}/{name}", amount=[20])
    part(f"{folder}/_temporary/part-9.parquet", amount=[99])
    Path("t/README.md").write_text("About")
    assert connect("t").rows("SELECT sum(amount) FROM t") == [(30,)]


def test_a_linked_partition_counts_once(connect):
    part("t/year=2023/part-0.parquet", amount=[10])
    part("elsewhere/part-0.parquet", amount=[20])
    Path("t/year=2024").symlink_to("../elsewhere")
    Path("t/latest").symlink_to("year=2023")
    Path("t/year=2023/loop").symlink_to("..")
    assert connect("t").rows("SELECT year, amount FROM t ORDER BY 1") == [(2023, 10), (2024, 20)]


def test_parts_may_spell_a_name_differently(connect):
    part("t/year=2023/part-0.parquet", Amount=[10])
    part("t/year=2024/part-0.parquet", amount=[20.5], more=["x"])
    assert connect("t").columns() == {"Amount": [10, 20.5], "year": [2023, 2024], "more": [None, "x"]}


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("pattern", ["t/year=*/*.parquet", "t/*/*.parquet", "t/**/*.parquet", "t/year=*", "t/**"])
def test_a_glob_over_partitions_is_one_table_with_their_column(connect, pattern, named):
    part("t/year=2023/part-0.parquet", amount=[10])
    part("t/year=2024/part-0.parquet", amount=[20])
    assert connect({"t": pattern} if named else pattern).columns("t") == {"amount": [10, 20], "year": [2023, 2024]}


def test_csv_files_may_be_partitioned_too(connect):
    for year in (2023, 2024):
        Path(f"t/year={year}").mkdir(parents=True)
        Path(f"t/year={year}/sales.csv").write_text("amount\n10\n")
    assert connect("t").columns() == {"amount": [10, 10], "year": [2023, 2024]}


@pytest.mark.parametrize("given", ["t", "t/**/*.parquet", {"t": "t/**/*.parquet"}])
@pytest.mark.parametrize(
    ("log", "folder", "kind"),
    [
        ("_delta_log/0.json", "t", "Delta"),
        ("metadata/v1.metadata.json", "t/data", "Iceberg"),
        (".hoodie/x", "t", "Hudi"),
    ],
)
def test_a_table_with_a_log_is_refused(connect, given, log, folder, kind):
    part(f"{folder}/part-0.parquet", amount=[10])
    Path("t", log).parent.mkdir()
    Path("t", log).write_text("{}")
    with pytest.raises(DataError, match=f"t is an? {kind} table"):
        connect(given)


def test_half_floats_and_far_dates_are_read(connect):
    halves = pa.array(np.array([1.5, 2], np.float16))
    far = pa.array([{"at": 400_000 * 10**12}] * 2, pa.struct([("at", pa.timestamp("us"))]))
    part("data/half.parquet", n=halves, vector=pa.ListArray.from_arrays([0, 1, 2], halves))
    part("data/far.parquet", inner=far, plain=far.field("at"), day=[dt.date(2024, 1, 31)] * 2)
    data = connect("data")
    assert data.rows("SELECT sum(n), max(vector[1]) FROM half") == [(3.5, 2.0)]
    assert data.schema.table("far").column("day").high == dt.date(2024, 1, 31)
    assert data.rows('SELECT max(year("inner"."at")) FROM far') == [(14645,)]
