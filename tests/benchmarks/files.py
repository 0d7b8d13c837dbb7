"""The files that the cases read, written into the working folder, and the way from a file to a first answer."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tests.benchmarks import data
from tests.benchmarks.measure import Line, in_turn
from tests.zeus.lint.catalogs import catalog, effect
from zeus_nb.zeus.protocol.verbs import VERBS

_ROWS_AT_ONCE = 1_000_000

# A whole process. It prints its milliseconds, its peak megabytes above the imports, its totals and its processor time.
_PROCESS = """
import json, re, time
started = time.perf_counter()
{imports}
def megabytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6
before = megabytes("VmRSS")
totals = {totals}
elapsed = (time.perf_counter() - started) * 1000
print(json.dumps([elapsed, megabytes("VmHWM") - before, totals, time.process_time() * 1000]))
"""
_OURS = "dict(zn.connect({name!r}, replay=False{more}).ask('What is the total quantity by city?').df.values.tolist())"


def parquet(rows):
    block = data.orders(min(rows, _ROWS_AT_ONCE))
    with pq.ParquetWriter("orders.parquet", pa.table(block).schema) as writer:
        for first in range(0, rows, len(block)):
            writer.write_table(pa.table(block.assign(order_id=block.order_id + first)), 250_000)


def csv(rows):
    parquet(rows)
    duckdb.connect().execute("set enable_progress_bar = false; copy (from 'orders.parquet') to 'orders.csv'")


def json_lines(rows):
    data.orders(rows).to_json("orders.jsonl", orient="records", lines=True, date_format="iso")


def workbook(rows):
    data.orders(rows).to_excel("orders.xlsx", index=False)


def sqlite(rows):
    with closing(sqlite3.connect("orders.sqlite")) as connection:
        data.orders(rows).to_sql("orders", connection, index=False)


def folder(tables):
    """`orders`, and a chain of other tables, each with a key to the one before."""
    Path("shop").mkdir()
    data.orders(1_000).to_csv("shop/orders.csv", index=False)
    kinds = [name.lower().replace(" ", "") for name in data.names(tables - 1)]
    for seed, (kind, parent) in enumerate(zip(kinds, ["order", *kinds], strict=False), 1):
        columns = {f"{kind}_id": range(1_000), "name": data.names(1_000, seed), f"{parent}_id": np.arange(1_000) // 3}
        pd.DataFrame(columns).to_csv(f"shop/{kind}.csv", index=False)


def wide(columns):
    orders = data.orders(5_000)
    labels = data.names(columns - orders.shape[1]).str.lower().str.replace(" ", "_")
    kinds = [orders.amount, orders.order_id % 97, orders.customer.str[:3], orders.placed]
    others = {label: np.roll(kinds[place % len(kinds)], place) for place, label in enumerate(labels)}
    pd.concat([orders, pd.DataFrame(others)], axis=1).to_csv("orders.csv", index=False)


def lint_rules(rules):
    """Half in prose and half with effects, some of which clash."""
    tools, written = list(VERBS), []
    for place, name in enumerate(data.names(rules)):
        tool, clashes = tools[place % len(tools)], place % 50 == 0
        written.append(
            f"{'Never' if clashes else 'Always'} use {tool} when the question is about {name}."
            if place % 2
            else effect("forbid" if clashes else "require", tool, when={"intent": f"topic_{place % 100}"})
        )
    Path("catalog.json").write_text(json.dumps(catalog(*written)))


def first_answer():
    """From a file to the planner's answer in a new process, beside pandas reading and grouping it. Linux only."""
    orders = data.orders(2_000_000)
    orders.to_csv("orders.csv", index=False)
    yield from _beside_pandas("CSV, 2M rows", "orders.csv", "read_csv('orders.csv')", times=1.5, memory=2)
    as_shown = {"amount": (orders.amount * 7).map("${:,.2f}".format), "placed": orders.placed.dt.strftime("%m/%d/%Y")}
    orders.assign(order_id="ORD-" + orders.order_id.astype(str), **as_shown).to_csv("orders.csv", index=False)
    yield from _beside_pandas("With $1,234.50 and 1/31/2024", "orders.csv", "read_csv('orders.csv')", memory=2)
    json_lines(500_000)
    read = "read_json('orders.jsonl', lines=True)"
    yield from _beside_pandas("JSON lines, 500,000 rows", "orders.jsonl", read, times=0.4)


def larger_than_memory():
    csv(20_000_000)
    _, peak, totals, _ = _ours("orders.csv", ", limits=zn.Limits(memory='200MB')")
    assert totals == dict(duckdb.sql("select city, sum(quantity) from 'orders.parquet' group by city").fetchall())
    size = Path("orders.csv").stat().st_size / 1e6
    yield Line("CSV, 20M rows, a limit of 200 MB: peak memory", peak, "the file's size", size, times=1, unit="MB")


def _beside_pandas(work, name, read, times=None, memory=None):
    theirs = partial(_in_new_process, "import pandas", f"pandas.{read}.groupby('city').quantity.sum().to_dict()")
    ours, theirs = (list(zip(*runs, strict=True)) for runs in in_turn(5, partial(_ours, name), theirs))
    assert ours[2] == theirs[2]
    yield Line(f"{work}: a first answer", median(ours[0]), "pandas", median(theirs[0]), times=times)
    yield Line("  its processor time", median(ours[3]), "pandas", median(theirs[3]))
    size = Path(name).stat().st_size / 1e6
    yield Line("  its peak memory above the imports", median(ours[1]), "the file's size", size, times=memory, unit="MB")


def _ours(name, more=""):
    return _in_new_process("import duckdb, pandas, pyarrow, zeus_nb as zn", _OURS.format(name=name, more=more))


def _in_new_process(imports, totals):
    command = [sys.executable, "-c", _PROCESS.format(imports=imports, totals=totals)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
