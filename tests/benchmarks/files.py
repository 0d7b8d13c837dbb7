"""The files that the cases read, written into the working folder."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tests.benchmarks import data
from tests.zeus.lint.catalogs import catalog, effect
from zeus_nb.zeus.protocol.verbs import VERBS

_ROWS_AT_ONCE = 1_000_000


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
