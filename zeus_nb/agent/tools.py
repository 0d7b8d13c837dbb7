"""Runs calls: each is checked, passed through the hooks, timed and given an outcome."""

import asyncio
import copy
import itertools
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.agent.events import ToolFailed, ToolFinished, ToolStarted
from zeus_nb.agent.hooks import invoke, overriding
from zeus_nb.agent.prompt import schema_writer
from zeus_nb.agent.schema_text import fit
from zeus_nb.agent.turn import AbsentValue, NotApprovedError, Outcome, Turn
from zeus_nb.core.json_values import compact_json
from zeus_nb.core.table import Table, is_number
from zeus_nb.errors import CallError
from zeus_nb.models.base import Call
from zeus_nb.sources.files.readers.objects import to_arrow
from zeus_nb.sql import shared_database, to_pandas
from zeus_nb.sql.fingerprint import fingerprint, order_fingerprint

MAX_CALLS_A_ROUND = 32

_OWN_TOOLS = {"sql": "query", "schema": "search"}
_SCHEMA_REPLY_CHARACTERS = 5_000
_READS_A_RESULT = re.compile(r"\br\d+\b")
_ASKS_FOR_ORDER = re.compile(r"\border\s+by\b|\border_by\b|^order |'(order|search)'", re.IGNORECASE)
_LISTS_VALUES = re.compile(r"\bin\s*\(\s*'|'\s*or\b", re.IGNORECASE)


async def prepare_call(turn: Turn, call: Call) -> Call:
    """The call as it would run: changed by the hooks, or with the problem that prevents it."""
    call = await _as_query(turn, call)
    for hook in overriding(turn.options.hooks, "before_call"):
        if not call.problem:
            editable = replace(call, arguments=copy.deepcopy(call.arguments))
            changed = await invoke(hook, editable)
            call = editable if changed is None else replace(call, arguments=dict(changed))
    return replace(call, problem=call.problem or _problem(turn, call))


async def require_approval(turn: Turn, call: Call) -> None:
    """Return if a call may run, having asked where `permission` says so. Raises NotApprovedError."""
    permission = turn.options.permission
    if call.problem or permission == "full" or call.name == "schema":
        return
    if permission == "safe" and (call.name in _OWN_TOOLS or turn.tools.only_reads(call.name, call.arguments)):
        return
    if any(call is refused for refused in turn.refused):
        raise NotApprovedError
    if permission == "deny" or not await turn.listeners.approves(call):
        turn.refused.append(call)
        raise NotApprovedError


async def run_calls(turn: Turn, calls: Sequence[Call], chosen: Sequence[Call]) -> list[Outcome]:
    """Run prepared calls together. Results are named in the order of the calls, whichever ends first."""
    too_many = f"At most {MAX_CALLS_A_ROUND} calls run in one round."
    limited = [*calls[:MAX_CALLS_A_ROUND], *(replace(call, problem=too_many) for call in calls[MAX_CALLS_A_ROUND:])]
    for call in limited:
        await _compute_inputs(turn, call)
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
    if name not in turn.results and (call := turn.earlier_calls.get(name)):
        await require_approval(turn, call)
        await _compute_inputs(turn, call)
        if (outcome := await _run_call(turn, call)).table:
            turn.results[name] = replace(outcome, name=name)
    return turn.results.get(name)


async def _as_query(turn: Turn, call: Call) -> Call:
    """`profile` and `why` each stand for one query. Hooks, permission and the evidence then see that query."""
    if call.name not in ("profile", "why") or call.problem or not turn.source.backend.tables:
        return call
    from zeus_nb.planner.profile import profile_sql
    from zeus_nb.planner.why import why_sql

    try:
        query = await asyncio.to_thread(why_sql if call.name == "why" else profile_sql, turn, call.arguments)
    except CallError as error:
        return replace(call, problem=error.safe)
    # The query may hold values from the data, so a model is only ever reminded of its own call.
    return replace(call, name="sql", arguments={"query": query, "for": f"{call.name} {compact_json(call.arguments)}"})


def _problem(turn: Turn, call: Call) -> str | None:
    offered = {tool["function"]["name"] for tool in turn.tools.definitions}
    if argument := _OWN_TOOLS.get(call.name):
        if not isinstance(call.arguments.get(argument), str):
            return f'{call.name} needs one argument, "{argument}", which is a string.'
    elif call.name not in offered:
        return f"There is no tool {call.name}. The tools are {', '.join(sorted({'sql', 'return', *offered}))}."
    return None


def _next_name(turn: Turn) -> str:
    numbers = [int(name[1:]) for name in (*turn.earlier_calls, *turn.results)]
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
        safe = _private_error(turn, call, error)
        failed = ToolFailed(call_id=call.id, name=call.name, error=str(error), seconds=seconds, request_ids=ids)
        turn.emit(failed if turn.shares_rows else replace(failed, stored_error=safe))
        return Outcome(call=call, error=str(error), safe_error=safe)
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
            order=outcome.order,
        )
    )
    return outcome


async def _perform(turn: Turn, call: Call) -> Outcome:
    if call.problem:
        raise CallError(call.problem)
    if call.name == "schema":
        found = fit(turn.schema, schema_writer(turn), call.arguments["search"], _SCHEMA_REPLY_CHARACTERS)
        return Outcome(call=call, info=found.text)
    absent: tuple[AbsentValue, ...] = ()
    if call.name == "sql":
        results = {name: outcome.table for name, outcome in turn.results.items() if outcome.table}
        table = await turn.source.backend.query(call.arguments["query"], results, turn.variables, turn.options.limits)
        absent = await _absent(turn, call.arguments["query"], table)
    else:
        table = await turn.tools.call(call.name, call.arguments, call.id)
    table = await _after_hooks(turn, call, table)
    ordered = len(table) > 1 and _is_ordered(turn, call, table)
    mark, order = await shared_database().work(
        lambda workspace: (
            fingerprint(workspace, table.data),
            order_fingerprint(workspace, table.data) if ordered else "",
        )
    )
    return Outcome(call=call, table=table, fingerprint=mark + " cut" * bool(table.cut), order=order, absent=absent)


async def _compute_inputs(turn: Turn, call: Call) -> None:
    """Compute again the results of earlier turns that a query names."""
    if call.name != "sql" or call.problem or not (earlier := turn.earlier_calls):
        return
    # An earlier query can have read only what came before it, which also rules out a circle.
    before = list(itertools.takewhile(lambda name: earlier[name] is not call, earlier))
    for name in dict.fromkeys(_READS_A_RESULT.findall(call.arguments["query"].lower())):
        if name in before:
            await result_named(turn, name)


def _is_ordered(turn: Turn, call: Call, table: Table) -> bool:
    inputs = (turn.results.get(name) for name in table.inputs)
    asks = call.name == "search" or _ASKS_FOR_ORDER.search(f"{call.name} {call.arguments.get('query', call.arguments)}")
    return bool(asks) or any(one and one.order for one in inputs)


async def _absent(turn: Turn, sql: str, table: Table) -> tuple[AbsentValue, ...]:
    """A value that its column lacks leaves no rows, a column of nothing, or a list that is short of an item."""
    if "'" not in sql or not (_LISTS_VALUES.search(sql) or any(map(is_nothing, table.data.columns))):
        return ()
    literals = await asyncio.to_thread(import_module, "zeus_nb.agent.literals")
    found: tuple[AbsentValue, ...] = await literals.absent_values(sql, turn)
    return found


def is_nothing(column: pa.ChunkedArray) -> bool:
    """Whether a column has no value but null and zero, as a count or a sum over no rows has."""
    return column.null_count == len(column) or (is_number(column.type) and not any(pc.min_max(column).as_py().values()))


def _private_error(turn: Turn, call: Call, error: CallError) -> str:
    """An error less all that may quote the data. SQL can turn a variable into a name, which an error then repeats."""
    query = str(call.arguments.get("query", ""))
    if call.problem or not (turn.names_may_hold_values or (turn.variables and "$" in query)):
        return error.safe
    missing = re.match(r'.{0,40}Referenced column "(\w+)"', error.safe)
    if missing and missing[1] in query:
        return f'Referenced column "{missing[1]}" not found.'
    return "The query failed. The details are private, as they may quote a value."


async def _after_hooks(turn: Turn, call: Call, table: Table) -> Table:
    for hook in overriding(turn.options.hooks, "after_call"):
        df = await asyncio.to_thread(to_pandas, table.data)
        handed = df.copy()
        changed = await invoke(hook, call, handed)
        # A hook that masks a column in place means it, whatever it returns.
        if changed is not None or not handed.equals(df):
            table = replace(table, data=to_arrow(handed if changed is None else changed), query=None)
    return table
