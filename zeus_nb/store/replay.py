"""Records a good answer as a plan, finds the plan for a question, and plays it again on today's data."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from importlib import import_module
from itertools import groupby
from typing import Any

from zeus_nb.agent.conclusion import gather_evidence, neutral_titles
from zeus_nb.agent.result import Result
from zeus_nb.agent.tools import result_named
from zeus_nb.agent.turn import Calls, Finish, Outcome, PlanMiss, Turn
from zeus_nb.core.json_values import digest_of
from zeus_nb.core.notices import listening
from zeus_nb.core.table import is_number, python_rows
from zeus_nb.errors import QueryError
from zeus_nb.models.base import Call
from zeus_nb.store.plans import VERSION, Plan, PlanFiles, PlanStep

_ADVICE = "advice"
_KEPT_FIELDS = ("decomposition", "query_decomposition", "app_output")
_CLOCK = re.compile(
    r"\b(current_(date|(local)?time\w*)|localtime\w*|(now|today|age|get_current_\w+)\s*\()", re.IGNORECASE
)
_REFRESH = "If the question is relative to today, ask again with fresh=True."
_INSTEAD = "These are today's rows, without the recorded words. Ask again with fresh=True for new ones."

# Each part of a plan's context, and what it means when it differs.
_DIFFERENCES = {
    "source": "it was recorded on other data",
    "tables": "the tables or their columns have changed",
    "catalog": "the server's catalog has changed",
    "glossary": "the glossary has changed",
    "steering": "the rules, context or output request have changed",
    "history": "an earlier turn of the conversation now gives other rows",
    "order": "the rows of an earlier turn are now in another order",
    "variables": "it had other variables",
    "images": "it had other images",
    "cheap": "cheap was set differently",
    "first_result": "it was asked among other questions",
}


class Recorder:
    """The plan of one question in one context: all that the model is told but the data."""

    def __init__(self, turn: Turn) -> None:
        catalog, ids = turn.tools.catalog, turn.source.id
        self._files = PlanFiles(turn.question)
        # Plans of version 1 are named after these parts alone, so they must stay as they are.
        self._told = {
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
        more = {
            "source": sorted(one.portable for one in ids),
            "order": [past.order for past in turn.history],
            "questions": [past.question for past in turn.history],
        }
        self._context = {name: digest_of(part) for name, part in (self._told | more).items()}
        self._place = digest_of(sorted(one.exact for one in ids))

    def find(self) -> Plan | None:
        """None if the question has no plan. Raises PlanMiss if it has one that no longer applies."""
        if plan := self._files.read(self._context):
            return plan
        others = [plan for plan in self._files.others() if plan.version == 1 or self._follows_the_same(plan)]
        nearest = min((plan for plan in others if plan.context), key=lambda p: len(self._differences(p)), default=None)
        if nearest and not self._differences(nearest):
            return nearest
        # A plan of version 1 does not know its source, so it serves only until it has been recorded anew.
        superseded = nearest and not self._told.keys() & self._differences(nearest)
        if not superseded and (plan := self._files.read(self._told)):
            return plan
        if nearest:
            raise PlanMiss(" and ".join(_DIFFERENCES[part] for part in self._differences(nearest)))
        if others and not self._told["history"]:
            raise PlanMiss("the columns, the glossary or the rules have changed")
        return None

    async def record(self, turn: Turn, finish: Finish, result: Result, old: Plan | None = None) -> None:
        """Write the plan, if the answer deserves to be given again."""
        if result.stop or result.unverified or turn.unmended:
            return
        try:
            premises = await (await _premises_module()).premises_of(turn)
        except QueryError:  # What it rests on could not be read, so there would be no telling when it is stale.
            return
        steps = [
            (one.round, _step(one, copied)) for one, copied in zip(turn.successes, premises.copied_from, strict=True)
        ]
        rests_on = {
            name: outcome.fingerprint + outcome.order for name, outcome in turn.results.items() if not outcome.round
        }
        plan = Plan(
            question=turn.question,
            model=result.author,
            made=old.made if old else date.today().isoformat(),
            that_day_only=premises.that_day_only and not (old and old.made != date.today().isoformat()),
            rounds=[[step for _, step in group] for _, group in groupby(steps, key=lambda pair: pair[0])],
            outputs=list(finish.outputs),
            sentence=finish.text,
            warnings=list(finish.warnings),
            fields={name: finish.fields[name] for name in _KEPT_FIELDS if name in finish.fields},
            variables=_variable_fingerprints(turn),
            rests_on=rests_on | ({_ADVICE: digest_of(set(turn.advice))} if turn.advice else {}),
            ties=premises.ties,
            context=self._context | {"place": self._place},
        )
        await asyncio.to_thread(self._files.write, plan, self._context)

    async def upgrade(self, plan: Plan, turn: Turn, finish: Finish, result: Result) -> None:
        """Record a plan of version 1 anew, now that it has replayed unchanged. Its own file is left as it is."""
        with listening(lambda notice: None):  # In a folder that cannot be written to, the old plan still serves.
            await self.record(turn, finish, result, plan)

    def _follows_the_same(self, plan: Plan) -> bool:
        """The same words after other questions are another question."""
        return plan.context.get("questions") == self._context["questions"]

    def _differences(self, plan: Plan) -> list[str]:
        """A project that has moved still has the same source, if the files themselves have stayed."""
        same_place = plan.context.get("place") == self._place
        differing = (part for part in _DIFFERENCES if plan.context.get(part) != self._context[part])
        return [part for part in differing if not (part == "source" and same_place)]


def turn_fingerprint(question: str, stop: str | None, results: Iterable[Outcome]) -> str:
    """A follow-up's calls may hold values read from this turn's results, so those are part of it."""
    calls = [(one.name, one.call.name, one.call.arguments, one.fingerprint) for one in results]
    return digest_of([question.strip(), stop, calls])


@dataclass(eq=False)
class Replay:
    """The chooser that plays a plan. It raises PlanMiss as soon as something that the plan rests on has changed."""

    plan: Plan
    name: str = "recorded plan"
    unchanged: bool = False
    """Set at the end, if all was as it had been when the plan was made."""

    async def choose(self, turn: Turn) -> Calls | Finish:
        if turn.round == 1:
            await self._check_premises(turn)
        if failed := next((outcome for outcome in turn.outcomes if outcome.error), None):
            raise PlanMiss(f"one of its calls failed: {failed.error if turn.shares_rows else failed.safe_error}")
        if turn.round > len(self.plan.rounds):
            return await self._finish(turn)
        steps = self.plan.rounds[turn.round - 1]
        self._check_copies([step.copied_from for step in steps], turn)
        return Calls(
            tuple(Call(f"plan_{turn.round}_{n}", step.tool, step.arguments) for n, step in enumerate(steps, 1))
        )

    async def _check_premises(self, turn: Turn) -> None:
        plan = self.plan
        if plan.that_day_only and self._is_old:
            raise PlanMiss(f"it fixes a date that the question does not give, and was made on {plan.made}")
        for name in self._changed_variables(turn):
            if not re.search(rf"\${re.escape(name)}\b", self._queries):
                raise PlanMiss(f"{name} has changed, and its old value may be written into the calls")
        for name in plan.rests_on.keys() - {_ADVICE}:
            earlier = await result_named(turn, name)
            if not earlier or plan.rests_on[name] not in (earlier.fingerprint, earlier.fingerprint + earlier.order):
                raise PlanMiss("the rows that it rests on have changed")
        if plan.ties and (tie := await (await _premises_module()).broken_tie(plan.ties, turn)):
            raise PlanMiss(f"it names values of {tie.table}.{tie.column}, which now has others")

    def _check_copies(self, copied_from: list[list[str]], turn: Turn) -> None:
        changed = {outcome.name for outcome in self._changed(turn)}
        if any(changed.intersection(names) for names in copied_from):
            raise PlanMiss("the data changed, and its later calls may hold values read from the old rows")

    async def _finish(self, turn: Turn) -> Finish:
        plan = self.plan
        if plan.rests_on.get(_ADVICE) != (digest_of(set(turn.advice)) if turn.advice else None):
            raise PlanMiss("the hooks add other messages than when it was made")
        cautions = await self._check_first_version(turn) if plan.version < VERSION else ()
        if absent := [one for outcome in self._changed(turn) for one in outcome.absent if one.misplaced]:
            raise PlanMiss(
                "it looks for a value that is now spelled otherwise" + f": {absent[0].explanation}" * turn.shares_rows
            )
        finish = Finish(
            text=plan.sentence,
            by_model=True,
            outputs=tuple(plan.outputs),
            fields=plan.fields,
            warnings=(*plan.warnings, *cautions),
        )
        doubt = self._doubt(turn)
        evidence = await gather_evidence(replace(finish, text=None) if doubt else finish, turn)
        if evidence.unknown or not (evidence.shown and evidence.from_data):
            raise PlanMiss("its answer rests on no result that its calls give")
        if not doubt and evidence.unverified:
            doubt = "The recorded sentence has figures that are not in the rows."
        self.unchanged = not (doubt or cautions)
        if not doubt:
            return finish
        return replace(
            finish,
            text=None,
            outputs=neutral_titles(finish.outputs, turn),
            fields={name: value for name, value in plan.fields.items() if name != "app_output"},
            warnings=(f"{doubt} {_INSTEAD}" if plan.sentence else doubt,),
        )

    async def _check_first_version(self, turn: Turn) -> tuple[str, ...]:
        """Such a plan did not record what it rests on, so that is worked out now. Gives the doubts that remain."""
        module = await _premises_module()
        premises = await module.premises_of(turn)
        self._check_copies(premises.copied_from, turn)
        latest = await module.picks_the_latest_period(turn)
        if latest is False:
            raise PlanMiss("it names a period that the question does not give, and the data now goes further")
        fixed = f"Its query fixes a date that the question does not give, as of {self.plan.made}. {_REFRESH}"
        return (f"This answer was replayed. {fixed}",) if premises.that_day_only and self._is_old and not latest else ()

    def _doubt(self, turn: Turn) -> str | None:
        """Why the recorded words may not hold for today's rows."""
        plan = self.plan
        if names := self._changed_variables(turn):
            return f"The value of {', '.join(names)} has changed since this plan was made."
        if self._changed(turn):
            return f"The data changed since this plan was made on {plan.made}."
        if plan.version < VERSION and any(_named_out_of_order(plan.sentence or "", one) for one in turn.successes):
            return f"The order of the rows may have changed since this plan was made on {plan.made}."
        if plan.sentence and self._is_old and _CLOCK.search(self._queries):
            return f"This question is relative to the day, and its plan was made on {plan.made}."
        return None

    @property
    def _is_old(self) -> bool:
        return self.plan.made != date.today().isoformat()

    @property
    def _queries(self) -> str:
        return " ".join(str(step.arguments.get("query")) for step in self.plan.steps)

    def _changed_variables(self, turn: Turn) -> list[str]:
        return [name for name, mark in _variable_fingerprints(turn).items() if self.plan.variables.get(name) != mark]

    def _changed(self, turn: Turn) -> list[Outcome]:
        """The results so far whose rows, or whose order, differ from those recorded."""
        return [
            outcome
            for step, outcome in zip(self.plan.steps, turn.outcomes, strict=False)
            if step.fingerprint != outcome.fingerprint or step.order not in ("", outcome.order)
        ]


def _named_out_of_order(sentence: str, outcome: Outcome) -> bool:
    """Whether a sentence names some of a ranking of bare names, and not its first ones in their order."""
    if not (outcome.order and outcome.table) or any(is_number(kind) for kind in outcome.table.data.schema.types):
        return False
    labels = [str(row[0]) for row in python_rows(outcome.table.data.slice(0, 200))]
    named = sorted((label for label in dict.fromkeys(labels) if label in sentence), key=sentence.index)
    return named != list(dict.fromkeys(labels))[: len(named)]


def _step(outcome: Outcome, copied_from: list[str]) -> PlanStep:
    return PlanStep(
        tool=(outcome.chosen or outcome.call).name,
        arguments=(outcome.chosen or outcome.call).arguments,
        fingerprint=outcome.fingerprint,
        order=outcome.order,
        copied_from=copied_from,
    )


def _variable_fingerprints(turn: Turn) -> dict[str, str]:
    return {name: digest_of(value) for name, value in turn.variables.items()}


async def _premises_module() -> Any:
    """Importing sqlglot takes long enough to stall everything else on the loop."""
    return await asyncio.to_thread(import_module, "zeus_nb.store.premises")
