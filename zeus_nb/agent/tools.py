"""Runs calls: each is checked, passed through the hooks, timed and given an outcome."""

import asyncio
import copy
import itertools
import re
import time
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace

from zeus_nb.agent.events import ToolFailed, ToolFinished, ToolStarted
from zeus_nb.agent.hooks import invoke, overriding
from zeus_nb.agent.prompt import schema_writer
from zeus_nb.agent.schema_text import fit
from zeus_nb.agent.setting import Setting
from zeus_nb.agent.turn import Outcome, Turn
from zeus_nb.core.json_values import compact_json
from zeus_nb.core.table import Table
from zeus_nb.errors import CallError
from zeus_nb.models.base import Call
from zeus_nb.sources.files.readers.objects import to_arrow
from zeus_nb.sql import Engine, shared_database, to_pandas
from zeus_nb.sql.fingerprint import fingerprint
from zeus_nb.sql.guard import check
from zeus_nb.zeus.protocol.verbs import VERBS

MAX_CALLS_A_ROUND = 32

_OWN_TOOLS = {"sql": "query", "schema": "search"}
_JOB_STEP = re.compile(r'"(verb|tool)":"analyze"')
_SCHEMA_REPLY_CHARACTERS = 5_000


class Toolbox:
    """The tools of one turn, and the results that its SQL can read as r1, r2..."""

    def __init__(self, turn: Turn, setting: Setting) -> None:
        self._turn = turn
        self._setting = setting
        self._engine = Engine(setting.limits)
        self._earlier = {name: call for past in turn.history for name, call in past.results.items()}
        self.results: dict[str, Outcome] = {}
        catalog = setting.catalog
        self._verbs = {verb["function"]["name"] for verb in catalog.verbs} if catalog else set(VERBS)

    async def prepare(self, call: Call) -> Call:
        """The call as it would run: changed by the hooks, or with the problem that prevents it."""
        for hook in overriding(self._setting.hooks, "before_call"):
            if not call.problem:
                editable = replace(call, arguments=copy.deepcopy(call.arguments))
                changed = await invoke(hook, editable)
                call = editable if changed is None else replace(call, arguments=dict(changed))
        return replace(call, problem=call.problem or self._problem(call))

    async def permitted(self, call: Call) -> bool:
        if not self._needs_approval(call):
            return True
        return self._setting.permission != "deny" and await self._setting.audience.approves(call)

    async def run(self, calls: Sequence[Call], chosen: Sequence[Call]) -> list[Outcome]:
        """Run prepared calls together. Results are named in the order of the calls, whichever ends first."""
        too_many = f"At most {MAX_CALLS_A_ROUND} calls run in one round."
        limited = [*calls[:MAX_CALLS_A_ROUND], *(replace(call, problem=too_many) for call in calls[MAX_CALLS_A_ROUND:])]
        tasks = [asyncio.ensure_future(self._outcome(call)) for call in limited]
        try:
            finished = await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
        outcomes = []
        for outcome, original in zip(finished, chosen, strict=True):
            name = self._next_name() if outcome.table else None
            outcomes.append(replace(outcome, name=name, chosen=original, round=self._turn.round))
            if name:
                self.results[name] = outcomes[-1]
        return outcomes

    async def result(self, name: str) -> Outcome | None:
        """A result by its name. One of an earlier turn is computed again, so it is never stale and nothing is kept."""
        if name not in self.results and (call := self._earlier.pop(name, None)):
            outcome = await self._outcome(call) if await self.permitted(call) else None
            self._earlier[name] = call
            if outcome and outcome.table:
                self.results[name] = replace(outcome, name=name)
        return self.results.get(name)

    def _needs_approval(self, call: Call) -> bool:
        permission = self._setting.permission
        if call.problem or permission == "full" or call.name == "schema":
            return False
        is_job = call.name == "analyze" or (call.name == "pipeline" and _JOB_STEP.search(compact_json(call.arguments)))
        return permission != "safe" or bool(is_job) or call.name not in {*VERBS, "sql"}

    def _problem(self, call: Call) -> str | None:
        if argument := _OWN_TOOLS.get(call.name):
            if not isinstance(call.arguments.get(argument), str):
                return f'{call.name} needs one argument, "{argument}", which is a string.'
        elif call.name not in self._verbs:
            offered = sorted({"sql", "return", *(self._verbs if self._setting.catalog else ())})
            return f"There is no tool {call.name}. The tools are {', '.join(offered)}."
        return None

    def _next_name(self) -> str:
        numbers = [int(name[1:]) for name in (*self._earlier, *self.results)]
        tables = {name.lower() for name in self._turn.source.relations}
        return next(
            f"r{n}" for n in itertools.count(max([self._turn.first_result - 1, *numbers]) + 1) if f"r{n}" not in tables
        )

    async def _outcome(self, call: Call) -> Outcome:
        emit = self._setting.audience.log.emit
        emit(ToolStarted(call_id=call.id, name=call.name, arguments=call.arguments))
        await self._setting.audience.catch_up()
        started = time.perf_counter()
        try:
            outcome = await self._perform(call)
        except CallError as error:
            ids, seconds = (error.request_id,) if error.request_id else (), time.perf_counter() - started
            emit(ToolFailed(call_id=call.id, name=call.name, error=str(error), seconds=seconds, request_ids=ids))
            return Outcome(call=call, error=str(error), safe_error=error.safe)
        table = outcome.table
        emit(
            ToolFinished(
                call_id=call.id,
                name=call.name,
                rows=len(table) if table else 0,
                complete=table.complete if table else True,
                seconds=time.perf_counter() - started,
                request_ids=table.request_ids if table else (),
                fingerprint=outcome.fingerprint,
            )
        )
        return outcome

    async def _perform(self, call: Call) -> Outcome:
        if call.problem:
            raise CallError(call.problem)
        if call.name == "schema":
            write = schema_writer(self._setting)
            found = fit(self._turn.schema, write, call.arguments["search"], _SCHEMA_REPLY_CHARACTERS)
            return Outcome(call=call, info=found.text)
        if call.name == "sql":
            table = await self._query(call.arguments["query"])
        else:
            table = await self._setting.exchange.call(call.name, call.arguments, call.id)
        for hook in overriding(self._setting.hooks, "after_call"):
            df = await asyncio.to_thread(to_pandas, table.data)
            handed = df.copy()
            changed = await invoke(hook, call, handed)
            # A hook that masks a column in place means it, whatever it returns.
            if changed is not None or not handed.equals(df):
                table = replace(table, data=to_arrow(handed if changed is None else changed))
        mark = await shared_database().work(lambda workspace: fingerprint(workspace, table.data))
        return Outcome(call=call, table=table, fingerprint=mark + ("" if table.complete else " cut"))

    async def _query(self, sql: str) -> Table:
        if self._earlier:
            for name in (await asyncio.to_thread(check, sql)).tables:
                await self.result(name.lower())
        results = {name: outcome.table for name, outcome in self.results.items()}
        tables = ChainMap(results, self._turn.source.relations)  # type: ignore[arg-type]
        return await self._engine.query(sql, tables, self._turn.variables)
