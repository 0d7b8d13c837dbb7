"""Records a good answer as a plan, and plays the plan again on today's data."""

import re
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import groupby

from zeus_nb.agent.evidence import gather_evidence
from zeus_nb.agent.prompt import RELATIVE_TIME
from zeus_nb.agent.result import Result
from zeus_nb.agent.tools import result_named
from zeus_nb.agent.turn import Calls, Finish, OutputChoice, PlanMiss, Turn
from zeus_nb.core.json_values import compact_json
from zeus_nb.models.base import Call
from zeus_nb.store.plans import Plan, PlanFile, Step, digest_of

SCHEMA, ADVICE = "schema", "advice"

_KEPT_FIELDS = ("decomposition", "query_decomposition", "app_output")
_CLOCK = re.compile(r"\b(current_(date|timestamp|localtimestamp)|now\s*\(|today\s*\()", re.IGNORECASE)
_YEAR = re.compile(r"\b(19|20)\d\d")
# These often mean no date at all: "the current price".
_VAGUE_TIME = re.compile(r"now|recent(ly)?|current(ly)?|so far|to.date", re.IGNORECASE)
_NEAR_DAYS = 31


def plan_file(turn: Turn) -> PlanFile:
    """Named after all that the model is told but the data, so that a change to any of it is a miss."""
    catalog = turn.tools.catalog
    context = {
        "tables": sorted((table.name, [(c.name, c.type) for c in table.columns]) for table in turn.schema.tables),
        "catalog": catalog and (catalog.mode, catalog.prompt),
        "glossary": turn.glossary.lines(),
        "steering": (turn.steering.text, turn.steering.return_properties),
        "history": [past.fingerprint for past in turn.history],
        "variables": {name: type(value).__name__ for name, value in turn.variables.items()},
        "images": turn.options.images,
        "cheap": turn.options.cheap,
        "first_result": turn.first_result,
    }
    return PlanFile(turn.question, context)


def turn_fingerprint(turn: Turn, result: Result) -> str:
    """A follow-up's calls may hold values read from this turn's results, so those are part of it."""
    calls = [(one.name, one.call.name, one.call.arguments, one.fingerprint) for one in turn.successes]
    return digest_of([turn.question.strip(), result.stop, calls])


def variable_fingerprints(turn: Turn) -> dict[str, str]:
    return {name: digest_of(value) for name, value in turn.variables.items()}


def schema_fingerprint(turn: Turn) -> str:
    return digest_of(turn.schema.tables)


def advice_fingerprint(turn: Turn) -> str:
    return digest_of(set(turn.advice))


def make_plan(turn: Turn, finish: Finish, result: Result) -> Plan | None:
    """None unless the answer deserves to be given again."""
    if result.stop or result.unverified or turn.unmended:
        return None
    rounds = [
        [
            Step(tool=one.call.name, arguments=(one.chosen or one.call).arguments, fingerprint=one.fingerprint)
            for one in outcomes
        ]
        for _, outcomes in groupby(turn.successes, key=lambda one: one.round)
    ]
    rests_on = {name: outcome.fingerprint for name, outcome in turn.results.items() if not outcome.round}
    if turn.advice:
        rests_on[ADVICE] = advice_fingerprint(turn)
    if not turn.results:
        rests_on[SCHEMA] = schema_fingerprint(turn)
    return Plan(
        question=turn.question,
        model=result.author,
        made=date.today().isoformat(),
        that_day_only=_fixes_a_relative_date(
            turn, compact_json([step.arguments for steps in rounds for step in steps])
        ),
        rounds=rounds,
        result=finish.outputs[0].result if finish.outputs else None,
        sentence=finish.text,
        warnings=list(finish.warnings),
        fields={name: finish.fields[name] for name in _KEPT_FIELDS if name in finish.fields},
        variables=variable_fingerprints(turn),
        rests_on=rests_on,
    )


def _fixes_a_relative_date(turn: Turn, calls: str) -> bool:
    asked = turn.subject
    relative = [found[0] for found in RELATIVE_TIME.finditer(asked)]
    if relative and _YEAR.search(calls):
        return True
    if any(not _VAGUE_TIME.fullmatch(phrase) for phrase in relative) and not _CLOCK.search(calls):
        return True
    # The question may be relative in words, or in a language, that we do not know.
    near = [(date.today() + timedelta(days)).isoformat() for days in range(-_NEAR_DAYS, _NEAR_DAYS + 1)]
    return any(day in calls and day[:4] not in asked for day in near)


_INSTEAD = "These are today's rows, without the recorded sentence. Ask again with --fresh (fresh=True) for a new one."


@dataclass(eq=False)
class Replay:
    plan: Plan
    name: str = "recorded plan"

    async def choose(self, turn: Turn) -> Calls | Finish:
        if turn.round == 1:
            await self._check_premises(turn)
        if failed := next((outcome for outcome in turn.outcomes if outcome.error), None):
            raise PlanMiss(f"one of its calls failed: {failed.error}")
        if turn.round > len(self.plan.rounds):
            return await self._finish(turn)
        if self._rows_changed(turn):
            raise PlanMiss("the data changed, and its later calls may hold values read from the old rows")
        steps = enumerate(self.plan.rounds[turn.round - 1], 1)
        return Calls(tuple(Call(f"plan_{turn.round}_{place}", step.tool, step.arguments) for place, step in steps))

    async def _check_premises(self, turn: Turn) -> None:
        if self.plan.that_day_only and self._is_old():
            raise PlanMiss(f"it fixed a date that was relative to {self.plan.made}")
        queries = " ".join(str(step.arguments.get("query")) for steps in self.plan.rounds for step in steps)
        for name in self._changed_variables(turn):
            if not re.search(rf"\${re.escape(name)}\b", queries):
                raise PlanMiss(f"{name} has changed, and its old value may be written into the calls")
        for name, recorded in self.plan.rests_on.items():
            if name == SCHEMA and recorded != schema_fingerprint(turn):
                raise PlanMiss("the data changed")
            if name not in (SCHEMA, ADVICE):
                earlier = await result_named(turn, name)
                if not earlier or earlier.fingerprint != recorded:
                    raise PlanMiss("the rows of an earlier turn changed")

    async def _finish(self, turn: Turn) -> Finish:
        plan = self.plan
        if plan.rests_on.get(ADVICE) != (advice_fingerprint(turn) if turn.advice else None):
            raise PlanMiss("the hooks add other messages than when it was made")
        if plan.result and not await result_named(turn, plan.result):
            raise PlanMiss(f"it shows a result {plan.result} that none of its calls gives")
        finish = Finish(
            text=plan.sentence,
            outputs=(OutputChoice(result=plan.result),) if plan.result else (),
            fields=plan.fields,
            warnings=tuple(plan.warnings),
        )
        doubt = self._change(turn)
        if not doubt and (await gather_evidence(finish, turn)).unverified:
            doubt = "The recorded sentence has figures that are not in the rows."
        if not doubt:
            return finish
        if not turn.results:
            raise PlanMiss("its sentence may no longer hold")
        fields = {name: value for name, value in plan.fields.items() if name != "app_output"}
        return replace(finish, text=None, fields=fields, warnings=(f"{doubt} {_INSTEAD}" if plan.sentence else doubt,))

    def _change(self, turn: Turn) -> str | None:
        if names := self._changed_variables(turn):
            return f"The value of {', '.join(names)} has changed since this plan was made."
        if self._rows_changed(turn):
            return f"The data changed since this plan was made on {self.plan.made}."
        if self.plan.sentence and self._is_old() and RELATIVE_TIME.search(turn.question):
            return f"This question is relative to the day, and its plan was made on {self.plan.made}."
        return None

    def _is_old(self) -> bool:
        return self.plan.made != date.today().isoformat()

    def _changed_variables(self, turn: Turn) -> list[str]:
        return [name for name, mark in variable_fingerprints(turn).items() if self.plan.variables.get(name) != mark]

    def _rows_changed(self, turn: Turn) -> bool:
        steps = (step for steps in self.plan.rounds for step in steps)
        return any(step.fingerprint != outcome.fingerprint for step, outcome in zip(steps, turn.outcomes, strict=False))
