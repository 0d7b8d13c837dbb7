"""What happens during a run: one frozen class for each kind of event."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from zeus_nb.agent.turn import Stop
from zeus_nb.models.base import Call, Usage
from zeus_nb.protocol.jsonish import JsonObject


@dataclass(frozen=True, kw_only=True)
class Event:
    cursor: int = 0
    """Its place in the run, from 1. `run.watch(after=cursor)` continues from here."""
    timestamp: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True, kw_only=True)
class RunStarted(Event):
    question: str
    source: str


@dataclass(frozen=True, kw_only=True)
class Progressed(Event):
    """Slow work has begun, such as reading a file."""

    message: str


@dataclass(frozen=True, kw_only=True)
class RoundStarted(Event):
    round: int
    chooser: str
    """The model's name, "built-in planner" or "recorded plan"."""


@dataclass(frozen=True, kw_only=True)
class ModelRequested(Event):
    """A request is leaving for the model. Text streamed before it is void."""

    round: int
    body: JsonObject = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class TextStreamed(Event):
    """A piece of the model's reply. It is unchecked, and may not become the answer."""

    text: str


@dataclass(frozen=True, kw_only=True)
class ModelReplied(Event):
    round: int
    text: str
    calls: tuple[Call, ...] = ()
    finish_reason: str
    usage: Usage
    seconds: float
    reused: bool = False
    """It was paid for before an interruption, and no request was made for it now."""


@dataclass(frozen=True, kw_only=True)
class Retried(Event):
    message: str


@dataclass(frozen=True, kw_only=True)
class ToolStarted(Event):
    call_id: str
    name: str
    arguments: JsonObject


@dataclass(frozen=True, kw_only=True)
class ToolFinished(Event):
    call_id: str
    name: str
    rows: int
    complete: bool
    seconds: float
    request_ids: tuple[str, ...] = ()
    fingerprint: str = ""
    """The same for the same rows."""


@dataclass(frozen=True, kw_only=True)
class ToolFailed(Event):
    call_id: str
    name: str
    error: str
    seconds: float
    request_ids: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ApprovalRequested(Event):
    """A call waits for permission. Unanswered, it is denied."""

    call_id: str
    name: str
    arguments: JsonObject
    _respond: Callable[[bool], None] = field(repr=False, compare=False)

    def approve(self) -> None:
        self._respond(True)

    def deny(self) -> None:
        self._respond(False)


@dataclass(frozen=True, kw_only=True)
class QuestionAsked(Event):
    """The model asks what the user meant. Unanswered, the run stops as `clarify`."""

    question: str
    _respond: Callable[[str | None], None] = field(repr=False, compare=False)

    def reply(self, text: str) -> None:
        self._respond(text)

    def decline(self) -> None:
        self._respond(None)


@dataclass(frozen=True, kw_only=True)
class Audited(Event):
    """A business rule or a part of the contract was checked."""

    check: str
    passed: bool
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class Noted(Event):
    """A remark for the trace."""

    message: str


@dataclass(frozen=True, kw_only=True)
class Warned(Event):
    """Something the reader must know. It becomes one of the Answer's warnings."""

    message: str


@dataclass(frozen=True, kw_only=True)
class RunFinished(Event):
    text: str
    stop: Stop | None
