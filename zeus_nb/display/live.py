"""A run as it goes: the steps so far, what it waits for, and the model's words as they arrive."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from html import escape
from time import monotonic
from typing import TYPE_CHECKING

from zeus_nb.core.wording import counted, duration, lines, one_line
from zeus_nb.display.page import Bundle, mime_bundle, progress_html, wrap

if TYPE_CHECKING:
    from zeus_nb.agent.events import Event

_SECONDS_BETWEEN_PAINTS = 0.2
# Only the end of a run is shown, so that a repaint costs the same however long the run gets.
_STEPS = 6
_DRAFT_CHARS = 1200


class LiveView:
    """Give it each event, and repaint whenever it is `due`."""

    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self._clock = clock
        self._painted_at = clock()
        self._changed = self._waiting = False
        self._activity = "Working"
        self._chooser = "the model"
        self._steps: deque[str] = deque(maxlen=_STEPS)
        self._draft = ""

    def add(self, event: Event) -> None:
        from zeus_nb.agent import events

        match event:
            case events.RoundStarted():
                self._chooser = event.chooser
            case events.ModelRequested():
                self._draft = ""
                self._wait_for(f"Asking {self._chooser}")
            case events.TextStreamed():
                draft = self._draft + event.text
                self._draft = draft if len(draft) <= _DRAFT_CHARS else "…" + draft[-_DRAFT_CHARS:]
                self._changed = True
            case events.Progressed() | events.Retried():
                self._wait_for(event.message)
            case events.ToolStarted():
                self._wait_for(f"Running {event.name}")
            case events.ApprovalRequested():
                self._wait_for(f"Waiting for permission to run {event.name}")
            case events.ToolFinished():
                rows = counted(event.rows, "row") + ("" if event.complete else " (incomplete)")
                self._step(f"{event.name}: {rows} in {duration(event.seconds)}")
            case events.ToolFailed():
                self._step(f"{event.name} failed: {event.error}")

    def due(self) -> bool:
        """Whether to repaint now. A wait is shown at once, since no later event may come to show it."""
        now = self._clock()
        if not (self._waiting or (self._changed and now - self._painted_at >= _SECONDS_BETWEEN_PAINTS)):
            return False
        self._painted_at = now
        self._changed = self._waiting = False
        return True

    def bundle(self) -> Bundle:
        steps = "".join(f'<div class="zn-status">{escape(step)}</div>' for step in self._steps)
        draft = self._draft.strip()
        words = f'<div class="zn-draft"><em>Draft, not yet checked</em>\n{escape(draft)}</div>' if draft else ""
        return mime_bundle(wrap(steps + progress_html(self.line()) + words), lines([*self._steps, self.line()]))

    def line(self) -> str:
        """What is happening, for a terminal's status line."""
        return lines([f"{self._activity.rstrip('.…')}…"])

    def _wait_for(self, activity: str) -> None:
        activity = one_line(activity, 160)
        self._waiting |= activity != self._activity
        self._activity = activity
        self._changed = True

    def _step(self, text: str) -> None:
        self._steps.append(one_line(text, 160))
        self._changed = True
