"""A question being worked on: something to iterate, await, wait for or stop."""

from __future__ import annotations

import asyncio
import concurrent.futures
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from zeus_nb.agent.events import Event, Noted
from zeus_nb.agent.trace import Trace
from zeus_nb.client import bridge
from zeus_nb.client.listeners import RunListeners
from zeus_nb.core.notices import listening
from zeus_nb.display import Bundle, LiveView
from zeus_nb.display.frontend import Progress
from zeus_nb.errors import RunStoppedError, RunTimeoutError, ZeusError, show_briefly

if TYPE_CHECKING:
    from zeus_nb.agent.events import Event
    from zeus_nb.client.answer import Answer
    from zeus_nb.client.session import Session

# `stop` waits this long for the run to let go of its session.
_STOPPING_SECONDS = 0.4


class Watch:
    """A run's events from some cursor on, in order and once each, for `for` and for `async for`."""

    def __init__(self, listeners: RunListeners, after: int, refusing: bool = False) -> None:
        self.cursor = after
        """That of the last event delivered."""
        self._listeners = listeners
        self._refusing = refusing

    def __iter__(self) -> Iterator[Event]:
        return filter(None, self.ticking())

    def ticking(self) -> Iterator[Event | None]:
        """The events, with a None whenever a moment passes without one."""
        bridge.refuse_to_block_the_loop()
        while True:
            following = self._listeners.log.after(self.cursor)
            while not concurrent.futures.wait([following], bridge.TICK_SECONDS).done:
                yield None
            if not (event := following.result()):
                return
            with self._delivering(event):
                yield event

    async def __aiter__(self) -> AsyncIterator[Event]:
        while event := await asyncio.wrap_future(self._listeners.log.after(self.cursor)):
            with self._delivering(event):
                yield event

    @contextmanager
    def _delivering(self, event: Event) -> Iterator[None]:
        self.cursor = event.cursor
        with self._listeners.reading(event, self._refusing):
            yield


class Run:
    """Iterating gives its events, then raises its error if it had one. Awaiting or `wait` gives its Answer."""

    def __init__(
        self, question: str, session: Session, listeners: RunListeners, work: Callable[[], Awaitable[Answer]]
    ) -> None:
        self.question = question
        self.session = session
        self._listeners = listeners
        self._work = work
        self._iteration = Watch(listeners, 0, refusing=True)
        self._outcome: Future[Answer] = Future()
        self._task: asyncio.Task[Answer] | None = None

    def start(self, on_end: Callable[[], None]) -> None:
        """`on_end` is called before anyone learns of the end, however it comes."""

        def begin() -> None:
            self._task = asyncio.ensure_future(self._main())
            self._task.add_done_callback(lambda task: self._end(task, on_end))

        with listening(self._listeners.log.hear):
            bridge.background_loop().call_soon_threadsafe(begin)

    @property
    def done(self) -> bool:
        return self._outcome.done()

    @property
    def events(self) -> tuple[Event, ...]:
        """Those so far."""
        return self._listeners.log.events

    @property
    def trace(self) -> Trace:
        """The evidence so far. A run that failed or was stopped has one too."""
        return Trace(self.events)

    def watch(self, after: int = 0) -> Watch:
        """Follow the run from a cursor. Watching never changes it."""
        if type(after) is not int or after < 0:
            raise ValueError(f"after must be an event's cursor, or 0, not {after!r}.")
        return Watch(self._listeners, after)

    def wait(self, timeout: float | None = None, *, paint: Callable[[Event | None], None] | None = None) -> Answer:
        """Block until the Answer, putting the run's requests to `input()` where someone is there.

        After `timeout` seconds it raises RunTimeoutError and the run goes on. Ctrl-C stops the run.
        `paint` is called on this thread with each event, and with None as time passes.
        """
        limit = time.monotonic() + timeout if timeout is not None else None
        with self._stopping_on(KeyboardInterrupt):
            for event in Watch(self._listeners, 0, refusing=True).ticking():
                if paint:
                    paint(event)
                if event:
                    self._listeners.prompt(event)
                if limit is not None and time.monotonic() >= limit and not self.done:
                    raise RunTimeoutError(f"No answer within {timeout:g} seconds. Wait again, or stop the run.", self)
            return self._outcome.result()

    def stop(self) -> None:
        """End the run, with no further request. `session.resume()` can carry it on."""
        bridge.background_loop().call_soon_threadsafe(lambda: self._task and self._task.cancel())
        if not bridge.on_background_loop():
            concurrent.futures.wait([self._outcome], _STOPPING_SECONDS)

    async def stopped(self) -> None:
        """Stop the run, and wait until it has ended."""
        self.stop()
        async for _ in self.watch(len(self.events)):
            pass

    def __iter__(self) -> Iterator[Event]:
        with self._stopping_on(KeyboardInterrupt):
            yield from self._iteration
        self._raise_its_error()

    async def __aiter__(self) -> AsyncIterator[Event]:
        async for event in self._iteration:
            yield event
        self._raise_its_error()

    def __await__(self) -> Generator[Any, None, Answer]:
        return self._answer().__await__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.stopped()

    def __repr__(self) -> str:
        return f"<Run: {self.question[:60]!r}, {'done' if self.done else 'running'}>"

    async def _answer(self) -> Answer:
        with self._stopping_on(asyncio.CancelledError):
            async for _ in Watch(self._listeners, 0, refusing=True):
                pass
        return self._outcome.result()

    async def _main(self) -> Answer:
        work, observing = asyncio.ensure_future(self._work()), asyncio.ensure_future(self._listeners.observe())
        try:
            for first in asyncio.as_completed([work, observing]):
                await first
                if work.done():
                    break
            await self._listeners.catch_up()
            return work.result()
        except ZeusError as error:
            self._listeners.log.emit(Noted(message=f"The run failed: {error}"))
            raise
        finally:
            work.cancel()
            observing.cancel()
            await asyncio.gather(work, observing, return_exceptions=True)

    def _end(self, task: asyncio.Task[Answer], on_end: Callable[[], None]) -> None:
        try:
            on_end()
        finally:
            if task.cancelled():
                self._outcome.set_exception(RunStoppedError("The run was stopped. session.resume() carries it on."))
            elif error := task.exception():
                self._outcome.set_exception(error)
            else:
                self._outcome.set_result(task.result())
            self._listeners.log.close()

    def _raise_its_error(self) -> None:
        if not isinstance(self._outcome.exception(), RunStoppedError):
            self._outcome.result()

    @contextmanager
    def _stopping_on(self, interruption: type[BaseException]) -> Iterator[None]:
        try:
            yield
        except interruption as error:
            self.stop()
            if isinstance(error, KeyboardInterrupt):
                show_briefly(error, "z.sessions.latest().resume() carries the question on.")
            raise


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
