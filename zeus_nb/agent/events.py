"""What happens during a run: one frozen class for each kind of event, and the log that keeps them in order."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Protocol

from zeus_nb.agent.turn import Stop
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.notices import Caution, Notice, Retrying, Working
from zeus_nb.models.base import Call, Usage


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
    state: JsonObject | None = None
    """What the provider wants back with this reply, such as signed reasoning."""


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
    order: str = ""
    """The same for the same order, if the call asked for one."""


@dataclass(frozen=True, kw_only=True)
class ToolFailed(Event):
    call_id: str
    name: str
    error: str
    seconds: float
    request_ids: tuple[str, ...] = ()
    stored_error: str | None = field(default=None, repr=False)
    """Under `share="schema"`, what the session keeps in place of `error`, which may quote the data."""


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


class EventLog:
    def __init__(self, record: Callable[[Event], None] | None = None) -> None:
        self.record = record
        """Called with each event before any reader sees it."""
        self._events: list[Event] = []
        self._readers: list[tuple[int, Future[Event | None]]] = []
        self._closed = False
        self.lock = threading.RLock()

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple(self._events)

    def emit(self, event: Event) -> Event:
        """Add an event, and give it back with its cursor."""
        with self.lock:
            if self._closed:
                return event
            event = replace(event, cursor=len(self._events) + 1)
            # Recording may fail and warn, which emits an event of its own.
            self._events.append(event)
            if self.record:
                self.record(event)
            self._wake()
            return event

    def hear(self, notice: Notice) -> None:
        """Turn a notice from deeper code into an event."""
        match notice:
            case Working(message):
                self.emit(Progressed(message=message))
            case Retrying(message):
                self.emit(Retried(message=message))
            case Caution(message):
                self.emit(Warned(message=message))

    def after(self, cursor: int) -> Future[Event | None]:
        """The event that follows `cursor`, or None if the run ends without one."""
        following: Future[Event | None] = Future()
        with self.lock:
            self._readers.append((cursor, following))
            self._wake()
        return following

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self._wake()

    def _wake(self) -> None:
        readers, self._readers = self._readers, []
        for cursor, following in readers:
            if cursor < len(self._events) or self._closed:
                with suppress(InvalidStateError):  # The reader has given up.
                    following.set_result(self._events[cursor] if cursor < len(self._events) else None)
            elif not following.cancelled():
                self._readers.append((cursor, following))


class Listeners(Protocol):
    """Whoever follows a run and may be asked things."""

    log: EventLog

    def catch_up(self) -> Awaitable[None]:
        """Wait until callbacks have seen every event, so that one which raises stops the run before its next step."""

    async def approves(self, call: Call) -> bool: ...

    async def answers(self, question: str) -> str | None: ...
