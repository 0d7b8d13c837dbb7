"""Those who follow a run: its callbacks, and whoever may answer when it asks something."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from zeus_nb.agent.events import ApprovalRequested, Event, EventLog, QuestionAsked
from zeus_nb.agent.hooks import invoke, overriding
from zeus_nb.agent.options import Options
from zeus_nb.core.json_values import compact_json
from zeus_nb.core.wording import printable
from zeus_nb.display.frontend import can_ask
from zeus_nb.models.base import Call

# How long a request waits for someone to start reading the run.
_PATIENCE_SECONDS = 5.0


def _settle(future: Future[Any], value: object = None) -> None:
    with suppress(InvalidStateError):  # The first reply stands.
        future.set_result(value)


@dataclass
class _PendingReply:
    reply: Future[Any] = field(default_factory=Future)
    offered: Future[None] = field(default_factory=Future)
    """Done once the callbacks have had their chance."""
    readers: int = 0

    def refuse(self) -> None:
        self.offered.add_done_callback(lambda _: _settle(self.reply))


class RunListeners:
    def __init__(self, log: EventLog, options: Options) -> None:
        self.log = log
        self._options = options
        self._observers = [*overriding(options.hooks, "on_event"), *filter(None, [options.on_event])]
        self._observed = 0
        self._observing = asyncio.Lock()
        self._failure: BaseException | None = None
        self._request = _PendingReply()
        self._requested_at = 0

    async def observe(self) -> None:
        """Feed the callbacks until cancelled. If one raises, so does this."""
        while self._observers and await asyncio.wrap_future(self.log.after(self._observed)) is not None:
            await self.catch_up()

    async def catch_up(self) -> None:
        if not self._observers:
            return
        async with self._observing:
            if self._failure:
                raise self._failure
            for event in self.log.events[self._observed :]:
                self._observed = event.cursor
                try:
                    for observer in self._observers:
                        await invoke(observer, event)
                except (Exception, SystemExit, KeyboardInterrupt) as error:
                    self._failure = error
                    raise

    async def approves(self, call: Call) -> bool:
        event = partial(ApprovalRequested, call_id=call.id, name=call.name, arguments=call.arguments)
        return await self._ask(event, self._options.on_approval) is True

    async def answers(self, question: str) -> str | None:
        reply = await self._ask(partial(QuestionAsked, question=question), self._options.on_question)
        return reply.strip() if isinstance(reply, str) else None

    @contextmanager
    def reading(self, event: Event, refusing: bool) -> Iterator[None]:
        """A request waits for as long as a reader has it in hand. One who is `refusing` says no by moving on."""
        request = self._request if event.cursor == self._requested_at else _PendingReply()
        request.readers += 1
        try:
            yield
            if refusing:
                request.refuse()
        finally:
            request.readers -= 1

    def prompt(self, event: Event) -> None:
        """Put a request to the person at the keyboard, unless a callback answers it."""
        request = self._request
        if event.cursor != self._requested_at or not can_ask():
            return
        request.offered.result()
        with suppress(EOFError):
            if isinstance(event, ApprovalRequested) and not request.reply.done():
                what = event.arguments.get("query") if event.name == "sql" else compact_json(event.arguments)
                typed = input(printable(f"Run {event.name}: {what} ? [y/N] "))
                _settle(request.reply, typed.strip().lower() in ("y", "yes"))
            elif isinstance(event, QuestionAsked) and not request.reply.done():
                _settle(request.reply, input(printable(f"{event.question} ")))

    async def _ask(self, make_event: Callable[..., Event], handler: Callable[[Any], object] | None) -> object:
        request = self._request = _PendingReply()
        with self.log.lock:
            self._requested_at = len(self.log.events) + 1
            event = self.log.emit(make_event(_respond=partial(_settle, request.reply)))
        try:
            await self.catch_up()
            if handler and not request.reply.done():
                _settle(request.reply, await invoke(handler, event))
        finally:
            _settle(request.offered)
        reply = asyncio.wrap_future(request.reply)
        while not (await asyncio.wait([reply], timeout=_PATIENCE_SECONDS))[0]:
            if not request.readers:
                request.refuse()
        return reply.result()
