"""Features at a size. Each case gives its steps in order, by name, and each step checks its own result."""

import asyncio
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import pandas as pd

import zeus_nb as zn
from tests.benchmarks import files
from tests.benchmarks.local import BY_CITY, QUESTION
from tests.benchmarks.shell import Shell
from tests.support.model_server import ModelServer
from tests.support.shop import honest
from tests.support.zeus_server import SCOPE, TOKEN, ZeusServer
from zeus_nb.cli import main

_MODEL_MEMORY_MB = 200
_EVERY_ROW = "select * from orders"


@dataclass(frozen=True)
class Case:
    usual: int
    unit: str
    write: Callable
    steps: Callable


def _step(name, work, holds):
    def checked():
        value = work()
        assert holds(value), f"{name}: {value}"

    return name, checked


def _features(source, shell=None, **options):
    """What an analyst does with any source that has the table `orders`."""
    shell = shell or Shell()
    shell.run("%load_ext zeus_nb")

    def cell(name, text, shown):
        return _step(name, partial(shell.run, text), lambda html: shown in html)

    yield cell("%zeus connect", f"%zeus connect {source}", "Connected")
    z = zn.current()
    z.options = z.options.updated(options)
    yield cell("%%zeus sql", f"%%zeus sql\n{BY_CITY}", "Oslo")
    yield cell("%zeus schema", "%zeus schema", "<table")
    yield cell("%%zeus ask, the planner", f"%%zeus ask\n{QUESTION}", "<svg")
    with ModelServer(honest(BY_CITY)) as server:
        z.model = server.model()
        yield cell("%%zeus ask, a model", f"%%zeus ask\n{QUESTION}", "<svg")
    yield _step("z.ask, replayed", lambda: z.ask(QUESTION), lambda answer: answer.replayed)
    find = partial(z.find, "orders", {"city": "Oslo"}, order_by="amount", limit=10)
    yield _step("z.find", find, lambda found: len(found) == 10)


def _searching():
    z = zn.current()
    name = z.sql("select customer from orders limit 1").customer[0]
    yield _step("z.suggest, the first", lambda: z.suggest(name, "orders"), lambda hits: hits[0].name == name)
    yield _step("z.search", lambda: z.search("orders", name), lambda found: found.customer[0] == name)


def _command(name, source, *words):
    return _step(f"zeus-nb {name}", lambda: main([name, "--data", source, *words]), lambda status: status == 0)


def frame(rows):
    yield from _features("orders", Shell(orders=pd.read_parquet("orders.parquet")))
    z = zn.current()
    yield _step("z.sql, every row", lambda: z.sql(_EVERY_ROW), lambda found: len(found) == rows)
    with ModelServer(honest(_EVERY_ROW)) as server:
        ask = partial(z.ask, "List the orders.", model=server.model(), limits=zn.Limits(rows=rows))
        yield _step("z.ask, every row", ask, lambda answer: len(answer.df) == rows and answer._repr_mimebundle_())
    yield from _searching()


def parquet(rows):
    assert rows < 10_000_000 or Path("orders.parquet").stat().st_size > 2 * _MODEL_MEMORY_MB * 10**6
    yield from _features("orders.parquet", limits=zn.Limits(memory=f"{_MODEL_MEMORY_MB}MB"))
    yield _command("sql", "orders.parquet", BY_CITY)


def file(name, rows):
    def read():
        with zn.connect(name) as z:
            return z.sql("select count(*), typeof(min(amount)), typeof(min(placed)) from orders").iloc[0].tolist()

    yield _step("zn.connect and a query", read, lambda row: row[0] == rows and "VARCHAR" not in row)
    if name.endswith((".csv", ".jsonl")):
        yield _step("bare DuckDB reads it", lambda: duckdb.sql(f"from '{name}'").to_arrow_table(), len)


def many(source, _):
    yield from _features(source)
    yield _step("z.catalog", lambda: zn.current().catalog, lambda catalog: "orders" in catalog.brief)
    yield from _searching()
    yield _command("ask", source, QUESTION)


def lint(_):
    shell = Shell()
    shell.run("%load_ext zeus_nb")
    yield _step("zn.lint", lambda: zn.lint("catalog.json"), lambda report: report.findings)
    yield _step("%zeus lint", lambda: shell.run("%zeus lint catalog.json"), lambda html: "finding" in html)
    yield _step("zeus-nb lint", lambda: main(["lint", "catalog.json"]), lambda status: status in (0, 1))


def clients(count):
    def visit(url):
        with zn.connect(url, scope=SCOPE, token=TOKEN, replay=False) as z:
            found = [len(z.find("orders", {"quantity": quantity}, limit=20)) for quantity in range(1, 11)]
            return found == [20] * 10 and z.ask("How many orders are there?").df.iloc[0, 0] == 100_000

    warnings.simplefilter("ignore", zn.IncompleteWarning)
    with ZeusServer("orders.parquet") as server, ThreadPoolExecutor(count) as threads:
        assert visit(server.url)
        yield _step("ten finds and a question each", lambda: list(threads.map(visit, [server.url] * count)), all)


def questions(count):
    asked = [f"What is the total quantity of orders with amount over {number}?" for number in range(count)]
    with ModelServer(honest(BY_CITY)) as server, zn.connect("orders.parquet", model=server.model()) as z:
        yield _step("z.ask_many", lambda: z.ask_many(asked), lambda table: table.ok.all())
        yield _step("z.aio.ask_many, replayed", lambda: asyncio.run(z.aio.ask_many(asked)), lambda t: t.ok.all())
        yield _step("one conversation", lambda: [z.ask(question, session="long").ok for question in asked], all)
        yield _step("z.sessions.list", z.sessions.list, lambda table: len(table) > count)


CASES = {
    "frame": Case(1_000_000, "rows in a DataFrame", files.parquet, frame),
    "parquet": Case(3_000_000, f"rows of Parquet, with a limit of {_MODEL_MEMORY_MB} MB", files.parquet, parquet),
    "csv": Case(1_000_000, "rows of CSV", files.csv, partial(file, "orders.csv")),
    "json_lines": Case(100_000, "JSON lines", files.json_lines, partial(file, "orders.jsonl")),
    "workbook": Case(10_000, "rows in Excel", files.workbook, partial(file, "orders.xlsx")),
    "sqlite": Case(100_000, "rows in SQLite", files.sqlite, partial(file, "orders.sqlite")),
    "tables": Case(30, "tables in a folder", files.folder, partial(many, "shop")),
    "columns": Case(100, "columns", files.wide, partial(many, "orders.csv")),
    "lint": Case(200, "lint rules", files.lint_rules, lint),
    "clients": Case(5, "clients of the server at once", lambda _: files.parquet(100_000), clients),
    "questions": Case(20, "questions", lambda _: files.parquet(1_000), questions),
}
