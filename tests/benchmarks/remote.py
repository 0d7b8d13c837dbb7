"""The work over Zeus's protocol, beside Koten's client and bare httpx."""

import asyncio
import tempfile
import time
import warnings
from contextlib import AsyncExitStack, contextmanager
from statistics import median

import httpx
import pandas as pd

import zeus_nb as zn
from tests.benchmarks.measure import Line, in_turn, medians, milliseconds
from tests.benchmarks.services import ANSWER, FIND, services
from tests.support.koten import koten_client
from tests.support.scripted_zeus import PASSWORD, SCOPE, TOKEN, USERNAME

QUESTION = "Which books are on the rare shelf?"
KOTEN = "Koten's client"


def zeus_question():
    for calls, target in ((1, 0.6), (4, 0.3)):
        with services(zeus_ms=30, calls=calls) as running, _ours(running) as z, _koten(running) as ask:

            def ours():
                started = time.perf_counter()
                answered = milliseconds(lambda: _ask(z))
                z.flush()
                return answered, (time.perf_counter() - started) * 1000

            for side in (ours, ask):
                side()
                routes, _ = running.received()
                assert routes.count("verb") == calls and {"create", "trace", "turn"} <= set(routes), routes
            pairs, theirs = in_turn(25, ours, lambda: milliseconds(ask))
        answered, committed = map(median, zip(*pairs, strict=True))
        work = f"A question over Zeus at 30 ms, {calls} call{'s' * (calls > 1)}"
        yield Line(work, answered, KOTEN, median(theirs), times=target)
        yield Line("  until it is committed", committed, KOTEN, median(theirs))


def one_find():
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with services() as running, _ours(running) as z, httpx.Client(base_url=running.zeus_url, headers=headers) as http:

        def bare():
            return http.post(f"/v2/{SCOPE}/_default/find", json=FIND).json()["result"]["items"]

        assert z.find(**FIND).title.tolist() == [item["title"] for item in bare()]
        ours, theirs, framed = medians(500, lambda: z.find(**FIND), bare, lambda: pd.DataFrame(bare()))
    yield Line("One find over HTTP, as a DataFrame", ours, "bare httpx", theirs, more=1)
    yield Line("  the same", ours, "httpx and a DataFrame", framed)


def bytes_sent():
    with services(rows=50_000) as running, _ours(running) as z, _koten(running) as ask:
        with warnings.catch_warnings(action="ignore", category=zn.IncompleteWarning):
            assert len(_ask(z).df) == 50_000
        first, ours = (size / 1000 for size in running.received()[1])
        ask()
        theirs = running.received()[1][-1] / 1000
    yield Line("Sent to the model after a 50,000-row result", ours, "the first request", first, more=8, unit="kB")
    yield Line("  the same", ours, KOTEN, theirs, unit="kB")


def _ours(running):
    model = zn.Model("scripted", base_url=running.model_url)
    return zn.connect(running.zeus_url, scope=SCOPE, username=USERNAME, password=PASSWORD, model=model, replay=False)


def _ask(z):
    answer = z.ask(QUESTION)
    assert answer.ok and answer.text == ANSWER and not answer.failed_tools, answer
    return answer


@contextmanager
def _koten(running):
    """Gives a function that asks the question."""
    login = {"auth": "basic", "username": USERNAME, "password": PASSWORD, "token": TOKEN}
    with asyncio.Runner() as runner, tempfile.TemporaryDirectory() as folder:
        stack = AsyncExitStack()
        client = koten_client(running.zeus_url, running.model_url, folder, bucket=SCOPE.split("/")[0], **login)
        peer = runner.run(stack.enter_async_context(client))
        assert runner.run(peer.catalog.sync()).synced

        def ask():
            assert runner.run(peer.agent.run_turn(QUESTION)).answer == ANSWER

        try:
            yield ask
        finally:
            runner.run(stack.aclose())
