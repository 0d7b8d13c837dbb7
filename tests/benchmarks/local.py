"""The work on local data, beside JupySQL and bare DuckDB."""

import json
import shutil
import subprocess
import sys
from functools import partial
from itertools import cycle
from statistics import median, quantiles

import duckdb
import pandas as pd
import pyarrow as pa

import zeus_nb as zn
from tests.benchmarks import data
from tests.benchmarks.measure import Line, in_turn, medians, milliseconds
from tests.benchmarks.shell import Shell
from tests.support.model_server import ModelServer
from tests.support.shop import honest

BY_CITY = "select city, sum(quantity) as total from orders group by city order by total desc"
QUESTION = "What is the total quantity by city?"
MILLION = 1_000_000

_RANKED_SCAN = """
    select name from people where name ilike '%' || $typed || '%'
    order by name ilike $typed || '%' desc, length(name), name limit 8
"""


def first_query():
    """JupySQL can connect in two ways, and the quicker counts."""
    ours = ["%load_ext zeus_nb", "%zeus connect orders", f"%%zeus sql\n{BY_CITY}"]
    native = ["%load_ext sql", "import duckdb; db = duckdb.connect(); db.from_df(orders).to_view('orders')", "%sql db"]
    by_url = ["%load_ext sql", "%sql duckdb://", "%sql set python_scan_all_frames = true"]
    floor = ["import duckdb", f"duckdb.sql({BY_CITY!r}).df()"]
    top = str(data.orders(1_000).groupby("city").quantity.sum().max())

    def new_kernel(cells):
        command = [sys.executable, "-m", "tests.benchmarks.shell", *cells]
        spent, html = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        assert top in html, cells
        return spent

    kernels = [ours, floor, *([*start, f"%%sql\n{BY_CITY}"] for start in (native, by_url))]
    ours, floor, *theirs = map(median, in_turn(9, *(partial(new_kernel, cells) for cells in kernels)))
    yield Line("Load, connect and show a first query", ours, "JupySQL", min(theirs), times=0.5)
    yield Line("  the same", ours, "bare DuckDB", floor)


def big_result():
    """JupySQL can read the DataFrame where it lies or a copy in a DuckDB table, and the quicker counts."""
    orders, db = data.orders(MILLION), duckdb.connect()
    db.from_df(orders).to_view("orders")
    db.execute("create table stored as from orders")
    shell = _connected(orders, db=db)
    for cell in ("%load_ext sql", "%sql db", "%config SqlMagic.autopandas = True"):
        shell.run(cell)
    sides = [
        lambda: shell.magic("zeus", "sql", "select * from orders"),
        lambda: shell.magic("sql", "", "select * from orders"),
        lambda: shell.magic("sql", "", "select * from stored"),
    ]
    for side in sides:
        _assert_same(side(), orders)
    ours, in_place, stored = medians(7, *sides)
    yield Line("%%zeus sql, 1M rows to a DataFrame", ours, "JupySQL", min(in_place, stored), times=0.15)


def tiny_query():
    for rows, query in ((1_000, BY_CITY), (MILLION, "select * from orders limit 5")):
        orders = data.orders(rows)
        shell, bare = _connected(orders), _bare(orders, query)
        _assert_same(shell.magic("zeus", "sql", query), bare())
        # A query that was run before is not parsed again, so each is made new by a comment.
        edits = (f"{query} -- {number}" for number in range(MILLION))
        ours, theirs = medians(300, lambda shell=shell, edits=edits: shell.magic("zeus", "sql", next(edits)), bare)
        yield Line(f"%%zeus sql, a tiny query on {rows:,} rows", ours, "bare DuckDB", theirs, more=3)


def suggest():
    names, db = data.names(MILLION), duckdb.connect()
    people = pd.DataFrame({"person_id": names.index, "name": names})
    db.from_df(people).create("people")
    # Each name as it is typed: every start of it, from two letters on.
    keystrokes = [name.lower()[:length] for name in names[:25] for length in range(2, len(name) + 1)]

    def scan(typed):
        return [name for (name,) in db.execute(_RANKED_SCAN, {"typed": typed}).fetchall()]

    with zn.connect({"people": people}) as z:
        first = milliseconds(lambda: z.suggest("ba"))
        assert all(z.suggest(name)[0].name == scan(name)[0] == name for name in names[:5])
        mine, other = cycle(keystrokes), cycle(keystrokes)
        sides = (lambda: milliseconds(lambda: z.suggest(next(mine))), lambda: milliseconds(lambda: scan(next(other))))
        ours, theirs = (quantiles(times, n=20)[-1] for times in in_turn(len(keystrokes), *sides))
    yield Line("z.suggest on 1M names, 95th percentile", ours, "a ranked ILIKE scan", theirs, times=0.1)
    yield Line("  the first, which builds the index", first, "a ranked ILIKE scan", theirs)


def displayed_answer():
    for rows in (1_000, MILLION):
        orders = data.orders(rows)
        shell, bare = _connected(orders), _bare(orders, BY_CITY)
        with ModelServer(honest(BY_CITY)) as server:
            for how, model in (("planner's", "none"), ("replayed", f"scripted --base-url {server.url}")):
                shell.run(f"%zeus model {model}")
                ask = partial(shell.run, f"%%zeus ask -a answer\n{QUESTION}")
                ours, theirs = medians(60, ask, bare)
                html, answer = ask(), shell.variables["answer"]
                assert answer.replayed == (how == "replayed") and "<svg" in html
                assert dict(answer.df.to_numpy()) == dict(bare().to_numpy())
                yield Line(f"A {how} answer on {rows:,} rows, with its chart", ours, "its bare query", theirs, more=30)
        shutil.rmtree(".zeus")


def first_in_a_process():
    """The first answer after connecting, asked at once, beside the third."""
    script = f"""
from tests.benchmarks import data, measure, shell
notebook = shell.Shell(orders=data.orders(1_000))
notebook.run("%load_ext zeus_nb\\n%zeus connect orders")
print([measure.milliseconds(lambda: notebook.run("%zeus ask {QUESTION}")) for _ in range(3)])
"""
    (runs,) = in_turn(5, lambda: json.loads(subprocess.check_output([sys.executable, "-c", script])))
    first, _, warm = map(median, zip(*runs, strict=True))
    yield Line("The first answer in a process", first, "a warm one", warm, more=80)


def _connected(orders, **variables):
    shell = Shell(orders=orders, **variables)
    shell.run("%reload_ext zeus_nb")
    shell.run("%zeus connect orders")
    return shell


def _bare(orders, query):
    """DuckDB at its best on the same rows: they are already Arrow, and it checks nothing."""
    db = duckdb.connect()
    db.register("orders", pa.table(orders))
    return lambda: db.sql(query).df()


def _assert_same(one, other):
    pd.testing.assert_frame_equal(one, other, check_dtype=False)
