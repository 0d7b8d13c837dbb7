"""Holds a finishing move against the rows, and makes the Result. This keeps a failure from looking like an answer."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from zeus_nb.agent.code import write_code
from zeus_nb.agent.events import Audited, ModelRequested, Noted, ToolFinished
from zeus_nb.agent.output_schema import apply_output_schema
from zeus_nb.agent.result import Result
from zeus_nb.agent.rule_checks import audit_rules, unaudited
from zeus_nb.agent.summary import summarise
from zeus_nb.agent.tools import is_nothing, result_named
from zeus_nb.agent.turn import Finish, NotApprovedError, Outcome, OutputChoice, Turn
from zeus_nb.core.names import words
from zeus_nb.core.outputs import FigureOrigin, Output
from zeus_nb.core.table import Table, is_number, python_rows
from zeus_nb.core.text import fold
from zeus_nb.core.wording import clip

if TYPE_CHECKING:
    from zeus_nb.agent.figures.figures import Checked

_NO_OUTPUT = "No model filled in the fields of output_request, so app_output is None."
_NO_NEW_QUERY = "No new query was run: this answer rests on the rows of the one before it."
_TITLE_ROWS = 200
_FINDING = re.compile(r"r[io]se|fa?[el]l|grew|up|down|lead|led|drove|drive|drop(ped)?|(in|de)creased?|declined?|beat")


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What the rows say about a finishing move."""

    shown: tuple[tuple[OutputChoice, Outcome], ...]
    """The results that the answer presents."""
    unknown: tuple[str, ...] = ()
    """Names that it asked to present, and that no result has."""
    from_data: bool
    """Whether the words rest on rows that were read from the data, and not typed into a query."""
    unverified: tuple[str, ...] = ()
    figures: tuple[FigureOrigin, ...] = ()
    cautions: tuple[str, ...] = ()


async def gather_evidence(finish: Finish, turn: Turn) -> Evidence:
    """Raises NotApprovedError if a result to show is of an earlier turn, and may not be computed again."""
    wanted = finish.outputs or _default_output(turn)
    found = [(choice, await result_named(turn, choice.result)) for choice in wanted]
    evidence = Evidence(
        shown=tuple((choice, outcome) for choice, outcome in found if outcome),
        unknown=tuple(choice.result for choice, outcome in found if not outcome),
        from_data=any(_is_read(outcome.table) for outcome in turn.results.values() if outcome.table),
    )
    if not finish.text or not finish.by_model:
        return evidence
    checked = await _checked(finish.text, turn)
    if checked.unverified and (earlier := [name for name in _last_turns_results(turn) if name not in turn.results]):
        with suppress(NotApprovedError):  # A follow-up may quote the answer before it.
            for name in reversed(earlier):
                await result_named(turn, name)
        checked = await _checked(finish.text, turn)
    return replace(
        evidence,
        # With no query of its own, a follow-up has evidence only if it quotes the earlier rows.
        from_data=evidence.from_data and bool(turn.successes or checked.cites_rows),
        unverified=checked.unverified,
        figures=checked.figures,
        cautions=checked.cautions,
    )


async def conclude(finish: Finish, turn: Turn, connection_code: str) -> Result:
    """`connection_code` is Python that binds `z` to the source."""
    try:
        evidence = None if finish.stop else await gather_evidence(finish, turn)
    except NotApprovedError:
        finish, evidence = replace(finish, stop="denied"), None
    if evidence is None:
        return _stopped(finish, turn)
    if lack := _lack_of_evidence(evidence, turn):
        return replace(_stopped(replace(finish, text=lack, stop="no_evidence"), turn), unverified=evidence.unverified)
    tables = [outcome.table for outcome in turn.results.values() if outcome.table]
    # The sentence, or a later call, may rest on any result that the model has read.
    cut = tuple(dict.fromkeys(reason for table in tables for reason in table.cut))
    outputs = [await _output(choice, outcome, cut, turn, finish.by_model) for choice, outcome in evidence.shown]
    if turn.options.chart:
        outputs[0] = replace(outputs[0], asked=turn.options.chart)
    shown = [outcome for _, outcome in evidence.shown]
    return Result(
        question=turn.question,
        text=finish.text or summarise(outputs),
        by_model=finish.by_model and finish.text is not None,
        outputs=tuple(outputs),
        evidence=tuple(dict.fromkeys([*(one for one in turn.results.values() if not one.round), *turn.outcomes])),
        complete=not cut,
        unverified=evidence.unverified,
        figures=evidence.figures,
        warnings=(
            *(f"Incomplete: {reason}" for reason in cut),
            *(note for output in outputs for note in output.table.notes),
            *(one.explanation for outcome in shown for one in outcome.absent),
            *_doubts(evidence, turn),
            *await _broken_rules(shown, turn),
            *([_NO_OUTPUT] if turn.steering.outputs and "app_output" not in finish.fields else []),
            *finish.warnings,
        ),
        reading=finish.reading,
        code=write_code(list(zip(shown, outputs, strict=True)), turn, connection_code),
        fields=finish.fields,
        ended_by=finish.ended_by,
    )


def neutral_titles(outputs: Sequence[OutputChoice], turn: Turn) -> tuple[OutputChoice, ...]:
    """The outputs, less any title that may state a finding. For rows that the titles' author has not seen."""

    def is_neutral(choice: OutputChoice) -> bool:
        outcome = turn.results.get(choice.result)
        if not (outcome and outcome.table):
            return True
        known = set(words(f"{turn.subject} {outcome.query}"))
        rows = python_rows(outcome.table.data.slice(0, _TITLE_ROWS))
        labels = {word for row in rows for cell in row if isinstance(cell, str) for word in words(cell) if word[2:]}
        added = set(words(choice.title)) - known
        return not any(word in labels or re.search(r"\d", word) or _FINDING.fullmatch(word) for word in added)

    return tuple(choice if is_neutral(choice) else replace(choice, title="") for choice in outputs)


def _default_output(turn: Turn) -> tuple[OutputChoice, ...]:
    """The last result or, for a follow-up that made no call, that of the turn before."""
    names = [str(outcome.name) for outcome in turn.successes] if turn.outcomes else _last_turns_results(turn)
    return tuple(OutputChoice(result=name) for name in names[-1:])


def _last_turns_results(turn: Turn) -> list[str]:
    return [name for past in turn.history[-1:] if not past.stop for name in past.results]


def _is_read(table: Table) -> bool:
    return not table.constants or len(table.constants) < table.data.num_columns


async def _checked(text: str, turn: Turn) -> Checked:
    from zeus_nb.agent.figures.figures import (
        check_figures,  # The planner's answers do without it, and it is slow to load.
    )

    tables = turn.schema.tables
    asked = [turn.question, *(past.question for past in turn.history), *map(str, turn.variables.values())]
    return await asyncio.to_thread(
        check_figures,
        text,
        {name: outcome.table for name, outcome in turn.results.items() if outcome.table},
        question="\n".join(asked),
        names=[name for table in tables for name in (table.name, *(column.name for column in table.columns))],
        dialect=turn.source.backend.dialect,
    )


async def _output(choice: OutputChoice, outcome: Outcome, cut: tuple[str, ...], turn: Turn, by_model: bool) -> Output:
    assert outcome.table  # Only a call that gave rows has a name.
    table = apply_output_schema(outcome.table, turn.options.output_schema) or turn.tools.narrow(
        outcome.table, turn.schema
    )
    untrue = by_model and re.search(r"\d", choice.title) and (await _checked(choice.title, turn)).unverified
    return Output(
        table=replace(table, cut=cut), title="" if untrue else choice.title, spec=choice.chart, question=turn.question
    )


def _stopped(finish: Finish, turn: Turn) -> Result:
    ran = _what_ran(turn)
    if finish.stop == "denied":
        reason = 'permission is "deny"' if turn.options.permission == "deny" else "the call was not approved"
        text = f"{ran} The next call was not run: {reason}." if ran else f"Nothing was run: {reason}."
        # A refused call of an earlier turn is none of this turn's outcomes.
        planned = [Outcome(call=call) for call in turn.refused if all(one.call is not call for one in turn.outcomes)]
    else:
        text, planned = finish.text or "The model gave no answer.", []
    return Result(
        question=turn.question,
        text=text,
        stop=finish.stop,
        evidence=(*turn.outcomes, *planned),
        warnings=(ran,) if ran and finish.stop not in ("denied", "clarify") and turn.options.model else (),
        reading=finish.reading,
        choices=finish.choices,
        fields=finish.fields,
        ended_by=finish.ended_by,
    )


def _what_ran(turn: Turn) -> str:
    """Which results were computed before the turn stopped, and what a model was sent of them."""
    if not turn.results:
        return ""
    events = turn.listeners.log.events
    asked = max((event.cursor for event in events if isinstance(event, ModelRequested)), default=0)
    before = {event.call_id for event in events if isinstance(event, ToolFinished) and event.cursor < asked}
    sent = [name for name, outcome in turn.results.items() if outcome.round and outcome.call.id in before]
    ran = f"{', '.join(turn.results)} ran"
    if not sent:
        return f"{ran}, and no rows were sent to a model."
    return (
        f"{ran}, and the {'rows' if turn.shares_rows else 'column names'} of {', '.join(sent)} were sent to the model."
    )


def _lack_of_evidence(evidence: Evidence, turn: Turn) -> str | None:
    failures = [outcome for outcome in turn.outcomes if outcome.error]
    if failures and not turn.successes:
        return f"No answer: every call failed. The last error was: {clip(failures[-1].error or '', 400)}"
    if not evidence.from_data and evidence.unverified:
        return "No answer: the model gave figures without reading them from the data."
    if not (evidence.shown and evidence.from_data):
        return "No answer: nothing was read from the data."
    first = evidence.shown[0][1]
    # "There are none" is an answer only about a value that the user asked for, and that the data has nowhere.
    asked = set(words(fold(turn.subject)))
    guessed = [one for one in first.absent if one.misplaced or not asked.issuperset(words(fold(one.value)))]
    if guessed and first.table and _found_nothing(first.table):
        return f"No answer: the query looked for a value that is not there. {guessed[0].explanation}"
    return None


def _found_nothing(table: Table) -> bool:
    figures = [column for column in table.data.columns if is_number(column.type)]
    return not len(table) or (len(table) == 1 and all(map(is_nothing, figures or table.data.columns)))


def _doubts(evidence: Evidence, turn: Turn) -> list[str]:
    doubts = [*evidence.cautions, *([] if turn.successes else [_NO_NEW_QUERY])]
    if evidence.unverified:
        doubts.append(f"Not found in the rows: {', '.join(evidence.unverified)}.")
    if unmended := turn.unmended:
        doubts.append(
            f"A call failed, so the answer may lack part of what was asked: {clip(unmended[-1].error or '', 200)}"
        )
    return doubts


async def _broken_rules(shown: Sequence[Outcome], turn: Turn) -> list[str]:
    rules, broken = turn.steering.rules, []
    for table in (outcome.table for outcome in shown if outcome.table and rules):
        for check in await asyncio.to_thread(audit_rules, rules, table):
            turn.emit(Audited(check=check.name, passed=check.passed, detail=check.detail))
            broken += [] if check.passed else [f"The rows break {check.name}: {check.detail}"]
        for note in unaudited(rules, table):
            turn.emit(Noted(message=note))
    return broken
