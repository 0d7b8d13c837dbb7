"""Turns a finishing move into the Result. This is where a failure is kept from looking like an answer."""

import asyncio
from dataclasses import replace

from zeus_nb.agent.code import write_code
from zeus_nb.agent.events import Audited, Noted
from zeus_nb.agent.evidence import Evidence, gather_evidence, needs_rows
from zeus_nb.agent.output_schema import apply_output_schema
from zeus_nb.agent.result import Result
from zeus_nb.agent.rule_checks import audit_rules, unaudited
from zeus_nb.agent.summary import describe
from zeus_nb.agent.turn import Finish, OutputChoice, Turn
from zeus_nb.core.outputs import Output
from zeus_nb.core.table import Table
from zeus_nb.core.wording import clip

_NO_QUERY = "No query was run: this answer rests on the schema alone."
_NO_OUTPUT = "No model filled in the fields of output_request, so app_output is None."
_NO_NEW_QUERY = "No new query was run: this answer rests on the rows of the one before it."
_NO_DATA = "The query read no data: its values were typed into it."


async def conclude(finish: Finish, turn: Turn, connection_code: str) -> Result:
    stopped = Result(
        question=turn.question, text="", evidence=tuple(turn.outcomes), fields=finish.fields, ended_by=finish.ended_by
    )
    if finish.stop:
        text = finish.text or "The model gave no answer."
        return replace(stopped, text=text, stop=finish.stop, reading=finish.reading, choices=finish.choices)
    evidence = await gather_evidence(finish, turn)
    if lack := _lack_of_evidence(finish, evidence, turn):
        return replace(stopped, text=lack, stop="no_evidence", unverified=evidence.unverified)
    result = replace(
        stopped,
        text=finish.text or "",
        by_model=finish.text is not None,
        reading=finish.reading,
        unverified=evidence.unverified,
        evidence=tuple(dict.fromkeys([*(found for found in turn.results.values() if not found.round), *turn.outcomes])),
    )
    if not evidence.shown or not evidence.shown.table:
        return replace(result, warnings=(_NO_QUERY,))
    shown, choice = evidence.shown.table, finish.outputs[0] if finish.outputs else OutputChoice(result="")
    table = apply_output_schema(shown, turn.options.output_schema) or turn.tools.narrow(shown, turn.schema)
    # The sentence, or a later call, may rest on any result that the model has read.
    cut = tuple(dict.fromkeys(reason for read in evidence.tables for reason in read.cut))
    code = write_code(evidence.shown, turn.results, turn.variables, table.data.column_names, connection_code)
    return replace(
        result,
        text=finish.text or describe(table),
        outputs=(Output(table=replace(table, cut=cut), title=choice.title, spec=turn.options.chart or choice.chart),),
        complete=not cut,
        warnings=(
            *(f"Incomplete: {reason}" for reason in cut),
            *table.notes,
            *_doubts(evidence, turn),
            *await _violations(evidence.shown.table, turn),
            *([_NO_OUTPUT] if turn.steering.outputs and "app_output" not in finish.fields else []),
        ),
        code=code,
    )


def _lack_of_evidence(finish: Finish, evidence: Evidence, turn: Turn) -> str | None:
    failures = [outcome for outcome in turn.outcomes if outcome.error]
    if failures and not turn.successes:
        return f"No answer: every call failed. The last error was: {clip(failures[-1].error or '', 400)}"
    if not evidence.from_data and evidence.unverified:
        return "No answer: the model gave figures without reading them from the data."
    if (finish.text is None or needs_rows(turn)) and not (evidence.shown and evidence.from_data):
        return "No answer: nothing was read from the data."
    return None


def _doubts(evidence: Evidence, turn: Turn) -> list[str]:
    doubts = [] if evidence.from_data else [_NO_DATA]
    if not turn.successes:
        doubts.append(_NO_NEW_QUERY)
    if evidence.unverified:
        doubts.append(f"Not found in the rows: {', '.join(evidence.unverified)}.")
    if unmended := turn.unmended:
        doubts.append(
            f"A call failed, so the answer may lack part of what was asked: {clip(unmended[-1].error or '', 200)}"
        )
    return doubts


async def _violations(table: Table, turn: Turn) -> list[str]:
    rules = turn.steering.rules
    checks = await asyncio.to_thread(audit_rules, rules, table) if rules else []
    for check in checks:
        turn.emit(Audited(check=check.name, passed=check.passed, detail=check.detail))
    for note in unaudited(rules, table):
        turn.emit(Noted(message=note))
    return [f"The rows break {check.name}: {check.detail}" for check in checks if not check.passed]
