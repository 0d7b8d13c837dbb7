"""Waiting for a run while showing what it is doing."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from zeus_nb.client.frontend import Progress
from zeus_nb.display import Bundle, LiveView

if TYPE_CHECKING:
    from zeus_nb.agent.events import Event
    from zeus_nb.client.answer import Answer
    from zeus_nb.client.run import Run

# A quick answer is shown without a flicker of progress before it.
_QUIET_SECONDS = 0.15


def wait_with_status(run: Run, redraw: Callable[[Bundle], None] | None = None) -> Answer:
    """`redraw` is given the whole live view. Without it, a slow run gets a status line."""
    view = LiveView()
    status = Progress(_QUIET_SECONDS) if redraw else Progress()

    def paint(event: Event | None) -> None:
        if event:
            view.add(event)
        if run.done:
            return
        if not redraw:
            status.show(view.line())
        elif status.due and view.due():
            redraw(view.bundle())

    try:
        return run.wait(paint=paint)
    finally:
        status.close()
