"""The chooser that plays a recorded plan on today's data."""

import re
from dataclasses import dataclass, replace
from datetime import date

from zeus_nb.agent.evidence import weigh
from zeus_nb.agent.prompt import RELATIVE_TIME
from zeus_nb.agent.tools import Toolbox
from zeus_nb.agent.turn import Calls, Finish, GiveWay, Turn
from zeus_nb.models.base import Call
from zeus_nb.store.plans import Plan
from zeus_nb.store.recording import ADVICE, SCHEMA, advice_fingerprint, schema_fingerprint, variable_fingerprints

_INSTEAD = "These are today's rows, without the recorded sentence. Ask again with --fresh (fresh=True) for a new one."


@dataclass(eq=False)
class Replay:
    plan: Plan
    toolbox: Toolbox
    name: str = "recorded plan"

    async def choose(self, turn: Turn) -> Calls | Finish:
        if turn.round == 1:
            await self._check_premises(turn)
        if failed := next((outcome for outcome in turn.outcomes if outcome.error), None):
            raise GiveWay(f"one of its calls failed: {failed.error}")
        if turn.round > len(self.plan.rounds):
            return await self._finish(turn)
        if self._rows_changed(turn):
            raise GiveWay("the data changed, and its later calls may hold values read from the old rows")
        steps = enumerate(self.plan.rounds[turn.round - 1], 1)
        return Calls(tuple(Call(f"plan_{turn.round}_{place}", step.tool, step.arguments) for place, step in steps))

    async def _check_premises(self, turn: Turn) -> None:
        if self.plan.that_day_only and self._is_old():
            raise GiveWay(f"it fixed a date that was relative to {self.plan.made}")
        queries = " ".join(str(step.arguments.get("query")) for steps in self.plan.rounds for step in steps)
        for name in self._changed_variables(turn):
            if not re.search(rf"\${re.escape(name)}\b", queries):
                raise GiveWay(f"{name} has changed, and its old value may be written into the calls")
        for name, recorded in self.plan.rests_on.items():
            if name == SCHEMA and recorded != schema_fingerprint(turn):
                raise GiveWay("the data changed")
            if name not in (SCHEMA, ADVICE):
                earlier = await self.toolbox.result(name)
                if not earlier or earlier.fingerprint != recorded:
                    raise GiveWay("the rows of an earlier turn changed")

    async def _finish(self, turn: Turn) -> Finish:
        plan = self.plan
        if plan.rests_on.get(ADVICE) != (advice_fingerprint(turn) if turn.advice else None):
            raise GiveWay("the hooks add other messages than when it was made")
        if plan.result and not await self.toolbox.result(plan.result):
            raise GiveWay(f"it shows a result {plan.result} that none of its calls gives")
        finish = Finish(text=plan.sentence, result=plan.result, fields=plan.fields, warnings=tuple(plan.warnings))
        doubt = self._change(turn)
        if not doubt and (await weigh(finish, turn, self.toolbox)).unverified:
            doubt = "The recorded sentence has figures that are not in the rows."
        if not doubt:
            return finish
        if not self.toolbox.results:
            raise GiveWay("its sentence may no longer hold")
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
