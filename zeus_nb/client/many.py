"""Many questions at once, some of which may build on others."""

from __future__ import annotations

import asyncio
import graphlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any

import pandas as pd

from zeus_nb.agent.options import Options, check_question
from zeus_nb.agent.turn import PastTurn
from zeus_nb.client.answer import Answer
from zeus_nb.core.notices import Working, notify
from zeus_nb.errors import ConfigError, ZeusError

if TYPE_CHECKING:
    from zeus_nb.client.client import Client

# A question sees the results of all that it needs, so each question gets its own range of names.
_NAMES_A_QUESTION = 1_000


@dataclass(frozen=True)
class _Item:
    name: str
    question: str
    needs: tuple[str, ...]
    options: Mapping[str, Any]


@dataclass(frozen=True)
class _Row:
    stop: str | None
    answer: Answer | None = None
    error: str | None = None

    def cells(self) -> tuple[object, ...]:
        """A sentence is listed with its warnings, or one made from cut rows would pass for whole."""
        text, warnings = (self.answer.text, self.answer.warnings) if self.answer else (None, [])
        return not self.stop, self.stop, text, warnings, self.error, self.answer


@dataclass(eq=False)
class _Batch:
    client: Client
    items: Mapping[str, _Item]
    """In an order that puts each after those it needs."""
    slots: asyncio.Semaphore
    tasks: dict[str, asyncio.Task[_Row]] = field(default_factory=dict)
    finished: int = 0

    async def run(self) -> dict[str, _Row]:
        linked = any(item.needs for item in self.items.values())
        for place, item in enumerate(self.items.values()):
            self.tasks[item.name] = asyncio.ensure_future(self._counted(item, 1 + place * _NAMES_A_QUESTION * linked))
        self._report()
        try:
            return dict(zip(self.tasks, await asyncio.gather(*self.tasks.values()), strict=True))
        finally:
            for task in self.tasks.values():
                task.cancel()

    async def _counted(self, item: _Item, first_result: int) -> _Row:
        row = await self._row(item, first_result)
        self.finished += 1
        self._report()
        return row

    def _report(self) -> None:
        notify(Working("Answering questions", (self.finished, len(self.items))))

    async def _row(self, item: _Item, first_result: int) -> _Row:
        needed = {name: await self.tasks[name] for name in item.needs}
        if failed := [name for name, row in needed.items() if row.stop]:
            return _Row("dependency_failed", error=f"It needs {', '.join(failed)}, which gave no answer.")
        async with self.slots:
            try:
                session = self.client.sessions.new(title=item.question)
                answers = [row.answer for row in needed.values() if row.answer]
                settings = (answer.session.turns.last_options() for answer in answers)
                strictest = reduce(Options.at_least_as_strict_as, settings, Options())
                for past in _earlier_turns(answers):
                    session.take_over(past, {"share": strictest.share, "permission": strictest.permission})
                answer = await session.start(item.question, item.options, first_result=first_result)
            except ZeusError as error:
                return _Row("error", error=str(error))
        return _Row(answer.stop, answer)


async def ask_many(client: Client, questions: object, concurrency: int, options: Mapping[str, Any]) -> pd.DataFrame:
    if type(concurrency) is not int or concurrency < 1:
        raise ConfigError(f"concurrency must be a whole number from 1, not {concurrency!r}.")
    items = _items(questions, options)
    for item in items.values():
        client.check(item.question, item.options)
    rows = await _Batch(client, _in_order(items), asyncio.Semaphore(concurrency)).run()
    table = [(name, item.question, *rows[name].cells()) for name, item in items.items()]
    return pd.DataFrame(table, columns=["name", "question", "ok", "stop", "text", "warnings", "error", "answer"])


def _earlier_turns(answers: Iterable[Answer]) -> list[PastTurn]:
    turns = (past for answer in answers for past in answer.session.turns.recent())
    return list({past.fingerprint: past for past in turns}.values())


def _items(questions: object, options: Mapping[str, Any]) -> dict[str, _Item]:
    if isinstance(questions, str | pd.DataFrame) or not isinstance(questions, Iterable):
        raise ConfigError("ask_many takes a list of questions, or a mapping of names to them. For one, use ask.")
    entries = questions.items() if isinstance(questions, Mapping) else enumerate(questions)
    items: dict[str, _Item] = {}
    for key, entry in entries:
        given = dict(entry) if isinstance(entry, Mapping) else {"question": entry}
        name, needs = str(given.pop("name", key)), given.pop("needs", None) or ()
        if name in items:
            raise ConfigError(f"Two questions are named {name}. Give each its own name.")
        needs = tuple(map(str, [needs] if isinstance(needs, str | int) else needs))
        items[name] = _Item(name, check_question(given.pop("question", None)), needs, {**options, **given})
    return items


def _in_order(items: Mapping[str, _Item]) -> dict[str, _Item]:
    for item in items.values():
        if unknown := [name for name in item.needs if name not in items]:
            raise ConfigError(f"{item.name} needs {unknown[0]}, but no question has that name.")
    try:
        order = graphlib.TopologicalSorter({name: item.needs for name, item in items.items()}).static_order()
        return {name: items[name] for name in order}
    except graphlib.CycleError as error:
        raise ConfigError(f"These questions form a cycle: {' → '.join(error.args[1])}. Remove one need.") from None
