"""How long the user waits: for many questions, after Ctrl-C, and for the command line."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from statistics import median

import zeus_nb as zn
from tests.benchmarks import data
from tests.benchmarks.local import BY_CITY, QUESTION
from tests.benchmarks.measure import Line, medians
from tests.support.model_server import Hang, ModelServer, sql
from tests.support.scripted_zeus import ScriptedZeus
from tests.support.shop import honest

_ENDLESS = "select max(hash(range)) from range(1000000000000)"
_PRESSED_AFTER_SECONDS = 0.3


def ask_many():
    questions = [f"{QUESTION} ({number})" for number in range(20)]
    with ModelServer(honest(BY_CITY), delay=0.2) as server, _connect(server) as z:

        def together():
            assert z.ask_many(questions).ok.all()

        def one_by_one():
            assert all(z.ask(question).ok for question in questions)

        ours, serial = medians(1, together, one_by_one)
    yield Line("ask_many, 20 questions at 200 ms a call", ours, "one by one", serial, times=0.2)


def interrupt():
    with ModelServer() as server, _connect(server) as z, ScriptedZeus() as zeus:
        zeus.fail("verb", Hang())

        def ask(reply):
            server.script([reply])
            z.ask(QUESTION)

        for during, work in {
            "the user's query": partial(z.sql, _ENDLESS),
            "a model's query": partial(ask, sql(_ENDLESS)),
            "a model's reply": partial(ask, Hang()),
            "a verb on Zeus": partial(zeus.connect().find, "Book"),
        }.items():
            waited = median(_after_ctrl_c(work) for _ in range(5))
            yield Line(f"Ctrl-C during {during}", waited, "at once", 0, more=500)


def command_line():
    def python(*arguments):
        return partial(subprocess.run, [sys.executable, *arguments], capture_output=True, check=True)

    data.orders(1_000).to_csv("orders.csv", index=False)
    command = ("-c", "import sys; from zeus_nb.cli import main; sys.exit(main())")
    script = python("-c", f"import duckdb; orders = duckdb.read_csv('orders.csv'); print(duckdb.sql({BY_CITY!r}).df())")
    for words, peer, bare in (
        (["--version"], "Python's start", python("-c", "")),
        (["sql", "--data", "orders.csv", BY_CITY], "a DuckDB script", script),
        (["ask", "--data", "orders.csv", QUESTION], "a DuckDB script", script),
    ):
        ours, theirs = medians(5, python(*command, *words), bare)
        yield Line(f"zeus-nb {words[0]}", ours, peer, theirs)


def _connect(server):
    return zn.connect({"orders": data.orders(1_000)}, model=server.model(), replay=False)


def _after_ctrl_c(work):
    due = time.perf_counter() + _PRESSED_AFTER_SECONDS
    threading.Timer(_PRESSED_AFTER_SECONDS, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        work()
    except KeyboardInterrupt:
        return (time.perf_counter() - due) * 1000
    raise AssertionError("The work ended before Ctrl-C was pressed.")
