"""Results and traces made by hand, and what a reader would see of a view."""

import re
import time
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pyarrow as pa
from bs4 import BeautifulSoup

from zeus_nb.agent import events
from zeus_nb.agent.result import Result
from zeus_nb.agent.trace import Trace
from zeus_nb.agent.turn import Outcome
from zeus_nb.core.outputs import Output
from zeus_nb.core.table import Table
from zeus_nb.models.base import Call, Usage

MARKUP = "<img src=x onerror=alert(1)></style><script>alert(2)</script>"


def result_of(columns, text="Here it is.", cut=(), query="SELECT * FROM t", **fields):
    table = Table(pa.table(columns), cut=cut, query=query)
    evidence = (Outcome(call=Call("c1", "sql", {"query": query}), table=table, name="r1"),)
    defaults = {
        "outputs": (Output(table=table),),
        "question": "What?",
        "evidence": evidence,
        "complete": not cut,
        "author": "built-in planner",
    }
    return Result(text=text, **defaults | fields)


def trace_of(question="Which airline is latest?", query="SELECT name FROM airlines", error="No table called airline."):
    began = datetime(2024, 1, 1, tzinfo=UTC)

    def at(seconds):
        return {"timestamp": began + timedelta(seconds=seconds)}

    first = [{"role": "system", "content": "You answer from tables."}, {"role": "user", "content": question}]
    second = [*first, {"role": "tool", "content": error}]
    replied = {"finish_reason": "tool_calls", "text": "", "usage": Usage(1, 1200, 40)}
    return Trace(
        (
            events.RunStarted(question=question, source="demo", **at(0)),
            events.ModelRequested(round=1, body={"model": "m", "messages": first}, **at(0)),
            events.Retried(message="The model is busy (429); trying again.", **at(0.3)),
            events.ModelReplied(round=1, seconds=1.2, **replied, **at(1.2)),
            events.ToolStarted(call_id="a", name="find", arguments={"entity_type": "airline"}, **at(1.2)),
            events.ToolFailed(call_id="a", name="find", error=error, seconds=0.1, request_ids=("req-7",), **at(1.3)),
            events.ModelRequested(round=2, body={"model": "m", "messages": second}, **at(1.3)),
            events.ModelReplied(round=2, seconds=0.8, **replied, **at(2.1)),
            events.ToolStarted(call_id="b", name="sql", arguments={"query": query}, **at(2.1)),
            events.ToolFinished(call_id="b", name="sql", rows=200, complete=False, seconds=0.25, **at(2.35)),
            events.Audited(check="rule 1", passed=False, detail="2 rows break it", **at(2.4)),
        )
    )


def until(condition):
    """Wait for what a widget does on another thread."""
    limit = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.005)


def page(bundle):
    """The view's elements."""
    return BeautifulSoup(bundle["text/html"], "html.parser")


def seen(bundle):
    return re.sub(r"\s+", " ", page(bundle).get_text(" ")).strip()


def chart_words(bundle):
    """The texts in a chart's still image."""
    assert not re.search(r'[M "]-?(nan|inf)[ "M]', re.sub(r">[^<]*<", "><", bundle["image/svg+xml"]))
    return [element.text for element in ElementTree.fromstring(bundle["image/svg+xml"]) if element.tag.endswith("text")]
