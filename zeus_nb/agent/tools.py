"""Runs calls: each is checked, passed through the hooks, timed and given an outcome."""

import asyncio
import copy
import itertools
import re
import time
from collections.abc import Sequence
from dataclasses import replace

from zeus_nb.agent.events import ToolFailed, ToolFinished, ToolStarted
from zeus_nb.agent.hooks import invoke, overriding
from zeus_nb.agent.prompt import schema_writer
from zeus_nb.agent.schema_text import fit
from zeus_nb.agent.turn import Outcome, Turn
from zeus_nb.core.table import Table
from zeus_nb.errors import CallError
from zeus_nb.models.base import Call
from zeus_nb.sources.files.readers.objects import to_arrow
from zeus_nb.sql import shared_database, to_pandas
from zeus_nb.sql.fingerprint import fingerprint

MAX_CALLS_A_ROUND = 32

_OWN_TOOLS = {"sql": "query", "schema": "search"}
_SCHEMA_REPLY_CHARACTERS = 5_000


async def prepare_call(turn: Turn, call: Call) -> Call:
    """The call as it would run: changed by the hooks, or with the problem that prevents it."""
    for hook in overriding(turn.options.hooks, "before_call"):
        if not call.problem:
            editable = replace(call, arguments=copy.deepcopy(call.arguments))
            changed = await invoke(hook, editable)
            call = editable if changed is None else replace(call, arguments=dict(changed))
    return replace(call, problem=call.problem or _problem(turn, call))


async def is_permitted(turn: Turn, call: Call) -> bool:
    permission = turn.options.permission
    if call.problem or permission == "full" or call.name == "schema":
        return True
    if permission == "safe" and (call.name in _OWN_TOOLS or turn.tools.only_reads(call.name, call.arguments)):
        return True
    return permission != "deny" and await turn.listeners.approves(call)


async def run_calls(turn: Turn, calls: Sequence[Call], chosen: Sequence[Call]) -> list[Outcome]:
    """Run prepared calls together. Results are named in the order of the calls, whichever ends first."""
    too_many = f"At most {MAX_CALLS_A_ROUND} calls run in one round."
    limited = [*calls[:MAX_CALLS_A_ROUND], *(replace(call, problem=too_many) for call in calls[MAX_CALLS_A_ROUND:])]
    tasks = [asyncio.ensure_future(_run_call(turn, call)) for call in limited]
    try:
        finished = await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
    outcomes = []
    for outcome, original in zip(finished, chosen, strict=True):
        name = _next_name(turn) if outcome.table else None
        outcomes.append(replace(outcome, name=name, chosen=original, round=turn.round))
        if name:
            turn.results[name] = outcomes[-1]
    return outcomes


async def result_named(turn: Turn, name: str) -> Outcome | None:
    """A result by its name. One of an earlier turn is computed again, so it is never stale and nothing is kept."""
    if name not in turn.results and (call := _earlier_calls(turn).get(name)):
        outcome = await _run_call(turn, call) if await is_permitted(turn, call) else None
        if outcome and outcome.table:
            turn.results[name] = replace(outcome, name=name)
    return turn.results.get(name)


def _earlier_calls(turn: Turn) -> dict[str, Call]:
    return {name: call for past in turn.history for name, call in past.results.items()}


def _problem(turn: Turn, call: Call) -> str | None:
    offered = {tool["function"]["name"] for tool in turn.tools.definitions}
    if argument := _OWN_TOOLS.get(call.name):
        if not isinstance(call.arguments.get(argument), str):
            return f'{call.name} needs one argument, "{argument}", which is a string.'
    elif call.name not in offered:
        return f"There is no tool {call.name}. The tools are {', '.join(sorted({'sql', 'return', *offered}))}."
    return None


def _next_name(turn: Turn) -> str:
    numbers = [int(name[1:]) for name in (*_earlier_calls(turn), *turn.results)]
    tables = {name.lower() for name in turn.source.backend.tables}
    return next(f"r{n}" for n in itertools.count(max([turn.first_result - 1, *numbers]) + 1) if f"r{n}" not in tables)


async def _run_call(turn: Turn, call: Call) -> Outcome:
    turn.emit(ToolStarted(call_id=call.id, name=call.name, arguments=call.arguments))
    await turn.listeners.catch_up()
    started = time.perf_counter()
    try:
        outcome = await _perform(turn, call)
    except CallError as error:
        ids, seconds = (error.request_id,) if error.request_id else (), time.perf_counter() - started
        turn.emit(ToolFailed(call_id=call.id, name=call.name, error=str(error), seconds=seconds, request_ids=ids))
        return Outcome(call=call, error=str(error), safe_error=error.safe)
    table = outcome.table
    turn.emit(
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


async def _perform(turn: Turn, call: Call) -> Outcome:
    if call.problem:
        raise CallError(call.problem)
    if call.name == "schema":
        found = fit(turn.schema, schema_writer(turn), call.arguments["search"], _SCHEMA_REPLY_CHARACTERS)
        return Outcome(call=call, info=found.text)
    if call.name == "sql":
        sql = call.arguments["query"]
        table = await turn.source.backend.query(sql, await _inputs(turn, call), turn.variables, turn.options.limits)
    else:
        table = await turn.tools.call(call.name, call.arguments, call.id)
    table = await _after_hooks(turn, call, table)
    mark = await shared_database().work(lambda workspace: fingerprint(workspace, table.data))
    return Outcome(call=call, table=table, fingerprint=mark + ("" if table.complete else " cut"))


async def _inputs(turn: Turn, call: Call) -> dict[str, Table]:
    """The results that a query can read, once those of earlier turns that it names have been computed again."""
    earlier = _earlier_calls(turn)
    # An earlier query can have read only what came before it, which also rules out a circle.
    before = list(itertools.takewhile(lambda name: earlier[name] is not call, earlier))
    for name in dict.fromkeys(re.findall(r"\br\d+\b", call.arguments["query"].lower())):
        if name in before:
            await result_named(turn, name)
    return {name: outcome.table for name, outcome in turn.results.items() if outcome.table}


async def _after_hooks(turn: Turn, call: Call, table: Table) -> Table:
    for hook in overriding(turn.options.hooks, "after_call"):
        df = await asyncio.to_thread(to_pandas, table.data)
        handed = df.copy()
        changed = await invoke(hook, call, handed)
        # A hook that masks a column in place means it, whatever it returns.
        if changed is not None or not handed.equals(df):
            table = replace(table, data=to_arrow(handed if changed is None else changed))
    return table
