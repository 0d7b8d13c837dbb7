"""The events of one run, in order, for any number of readers on any thread."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from zeus_nb.agent.events import Event, Progressed, Retried, Warned
from zeus_nb.models.base import Call
from zeus_nb.notices import Caution, Notice, Retrying, Working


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
            if self.record:
                self.record(event)
            self._events.append(event)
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


class Audience(Protocol):
    """Whoever follows a run and may be asked things."""

    log: EventLog

    def catch_up(self) -> Awaitable[None]:
        """Wait until callbacks have seen every event, so that one which raises stops the run before its next step."""

    async def approves(self, call: Call) -> bool: ...

    async def answers(self, question: str) -> str | None: ...
