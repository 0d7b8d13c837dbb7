"""What `%zeus connect` shows: the tables at once, and then some questions to start from."""

import threading
from contextlib import suppress
from html import escape
from importlib import import_module

from IPython.display import DisplayHandle

from zeus_nb.client.client import Client
from zeus_nb.core.notices import listening
from zeus_nb.core.wording import lines
from zeus_nb.display import Bundle, status_bundle
from zeus_nb.display.frontend import kernel
from zeus_nb.display.page import mime_bundle, wrap
from zeus_nb.errors import ZeusError

_SHOWN = 5
_PAUSE_SECONDS = 0.3
"""Under Run All the next cell starts at once, and should not have to share the interpreter."""
_FOR_A_FIRST_ANSWER = ("client.session", "notebook.asking", "planner.chooser", "display.answer", "display.charts.still")


def greet(client: Client, greeting: str, *, at_once: bool) -> None:
    """The questions take the schema and the planner, so a live notebook gets them in the background."""
    handle = DisplayHandle()
    handle.display(_with_questions(client, greeting) if at_once else status_bundle(greeting), raw=True)
    if not at_once and kernel():
        later = threading.Timer(_PAUSE_SECONDS, _get_ready, (client, greeting, handle))
        later.daemon = True
        later.start()


def _get_ready(client: Client, greeting: str, handle: DisplayHandle) -> None:
    """While the first question is being typed, also load what it will need."""
    with listening(lambda notice: None):  # A question that any of them affects will tell it.
        handle.update(_with_questions(client, greeting), raw=True)
    for module in _FOR_A_FIRST_ANSWER:
        import_module(f"zeus_nb.{module}")


def _with_questions(client: Client, greeting: str) -> Bundle:
    questions: list[str] = []
    with suppress(ZeusError):
        questions = client.questions()[:_SHOWN]
    if not questions:
        return status_bundle(greeting)
    lead = f"{greeting} Try %zeus ask with:"
    items = "".join(f"<li>{escape(question)}</li>" for question in questions)
    html = wrap(f'<div class="zn-status">{escape(lead)}<ul>{items}</ul></div>')
    return mime_bundle(html, lines([lead, *(f"  - {question}" for question in questions)]))
