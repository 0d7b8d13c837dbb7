"""Values as HTML, text and charts. Importing this costs almost nothing: each view loads what it needs."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from zeus_nb.display.live import LiveView
from zeus_nb.display.page import Bundle, mime_bundle, progress_bundle, status_bundle

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from zeus_nb.agent.result import Result
    from zeus_nb.core.outputs import Output, Shown

__all__ = [
    "Bundle",
    "LiveView",
    "answer_bundle",
    "answer_outputs",
    "answer_text",
    "bundle",
    "make_chart",
    "plain_text",
    "progress_bundle",
    "status_bundle",
]


# The module that draws each kind of value, with its `html` and `text`. Names spare us importing every kind.
_VIEWS = {"Checkup": "reports", "LintReport": "lint", "Profile": "profile", "Schema": "reports", "Trace": "trace"}


def bundle(value: Shown) -> Bundle:
    view = _view(value)
    return mime_bundle(view.html(value), view.text(value))


def plain_text(value: Shown) -> str:
    return str(_view(value).text(value))


def answer_bundle(result: Result) -> Bundle:
    """The answer card, all in one piece."""
    from zeus_nb.display import answer

    return answer.card(result)


def answer_outputs(result: Result, most_charts: int | None = None) -> list[Bundle]:
    """The answer card as a cell's outputs: its words, and then each chart and table."""
    from zeus_nb.display import answer

    return answer.cell_outputs(result, most_charts)


def answer_text(result: Result) -> str:
    from zeus_nb.display import answer

    return answer.text(result)


def make_chart(output: Output) -> Figure | None:
    """The output's chart as a plotly figure, if it has one. Raises ConfigError if the user's cannot be drawn."""
    from zeus_nb.display.charts.choose import choose_chart
    from zeus_nb.display.charts.interactive import to_plotly

    chosen = choose_chart(output)
    if chosen is None:
        return None
    from plotly.graph_objects import Figure

    return Figure(to_plotly(chosen))


def _view(value: Shown) -> ModuleType:
    return import_module(f"{__name__}.{_VIEWS[type(value).__name__]}")
