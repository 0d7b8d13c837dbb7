"""One question from start to end: who chooses its calls, and what is recorded of it."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from zeus_nb.agent.conclusion import conclude
from zeus_nb.agent.events import Listeners, Noted, RunFinished, RunStarted, Warned
from zeus_nb.agent.history import estimated_tokens, history_messages, is_private, turn_messages
from zeus_nb.agent.hooks import overriding
from zeus_nb.agent.loop import Loop
from zeus_nb.agent.model_chooser import ModelChooser
from zeus_nb.agent.options import Options
from zeus_nb.agent.result import Result
from zeus_nb.agent.rule_checks import screen
from zeus_nb.agent.steering import Steering
from zeus_nb.agent.trace import Trace
from zeus_nb.agent.turn import Chooser, Finish, PastTurn, PlanMiss, Turn
from zeus_nb.client.aio import deadline
from zeus_nb.client.answer import Answer
from zeus_nb.core.schema import Schema
from zeus_nb.errors import ConfigError
from zeus_nb.store.plans import PlanFile
from zeus_nb.store.replay import Replay, make_plan, plan_file, turn_fingerprint
from zeus_nb.store.turns import OpenTurn, Resumption
from zeus_nb.zeus.protocol.catalog import Catalog

if TYPE_CHECKING:
    from zeus_nb.client.session import Session

_HISTORY_TOKENS = 6_000
_TURNS_KEPT_WHOLE = (2, 0)
_FINDINGS_IN_TRACE = 20
_UNHOOKED = "\n# These are the rows as they were before your after_call hooks saw them."


def history_budget(options: Options) -> int:
    context = getattr(options.model, "context_tokens", None)
    return context // 3 if context else _HISTORY_TOKENS


@dataclass(frozen=True, eq=False)
class Asking:
    question: str
    options: Options
    session: Session
    stored: OpenTurn
    first_result: int = 1
    resumed: Resumption | None = None

    async def answer(self, listeners: Listeners) -> Answer:
        async with deadline(self.options.timeout, "The question"):
            turn = await self._prepare(listeners)
            turn.tools.begin(turn)
            try:
                turn, result = await self._work(turn)
                link = await turn.tools.finish(turn, result)
            except BaseException:
                turn.tools.abandon()
                raise
        log = listeners.log
        self.stored.finish(as_past(turn, result), link)
        self.session.client.unfinished.pop(self.session.id, None)
        warnings = dict.fromkeys([*result.warnings, *(event.message for event in Trace(log.events).of(Warned))])
        log.emit(RunFinished(text=result.text, stop=result.stop))
        return Answer(replace(result, warnings=tuple(warnings), trace=Trace(log.events)), self.session, self.options)

    async def _prepare(self, listeners: Listeners) -> Turn:
        options, source, record = self.options, self.session.client.source, self.session.record
        emit = listeners.log.emit
        emit(RunStarted(question=self.question, source=source.label))
        mode = options.mode or source.default_mode
        tools = await source.tools(mode)
        schema = await source.schema(mode)
        steering = Steering.build(
            company_context=options.company_context,
            rules=options.rules,
            tenant_rules=options.tenant_rules,
            output_request=options.output_request,
            session_settings=options.session_settings,
            source_rules=tools.rules,
            schema=schema,
        )
        if tools.catalog or steering.rules:
            await _lint(tools.catalog, steering, schema, listeners)
        screened = screen(self.question)
        if screened.reason:
            emit(Noted(message=f"The question screen scored {screened.score:.2f}: {screened.reason}"))
        same_source = source.label.startswith(record.source)
        if not same_source:
            emit(Warned(message=f"This session began on {record.source}, and its earlier turns were about that."))
        return Turn(
            question=self.question,
            options=replace(options, hooks=(*options.hooks, self.resumed)) if self.resumed else options,
            source=source,
            tools=tools,
            schema=schema,
            steering=steering,
            listeners=listeners,
            conversation=record.id,
            link=record.link if same_source else None,
            history=self._history(listeners),
            max_rounds=options.max_rounds,
            first_result=self.first_result,
            screen_score=screened.score,
        )

    def _history(self, listeners: Listeners) -> tuple[PastTurn, ...]:
        """The earlier turns, compacted as far as it takes to fit."""
        turns, position = self.session.turns, self.stored.position
        history = turns.recent(position) if position > 1 else ()
        for kept in _TURNS_KEPT_WHOLE:
            tokens = estimated_tokens(history_messages(history, self.options.share == "rows"))
            if tokens <= history_budget(self.options) or not history[-1].messages:
                break
            turns.compact(position - 1 - kept)
            history = turns.recent(position)
            listeners.log.emit(Noted(message=f"Earlier turns of about {tokens:,} tokens were compacted."))
        return history

    async def _work(self, turn: Turn) -> tuple[Turn, Result]:
        """A recorded plan if it still holds; else the model; else the planner."""
        file = plan_file(turn) if self.options.replay else None
        if file and not (self.options.fresh or self.resumed) and (replayed := await self._replay(file, replace(turn))):
            return replayed
        chooser = self._chooser()
        finish = await Loop(turn, chooser).run()
        result = replace(await self._conclude(finish, turn), author=chooser.name)
        # What the user replied is no part of the question, so it might not hold the next time.
        repeatable = isinstance(chooser, ModelChooser) and not chooser.consulted_user
        if file and repeatable and (plan := make_plan(turn, finish, result)):
            await asyncio.to_thread(file.write, plan)
        return turn, result

    async def _replay(self, file: PlanFile, turn: Turn) -> tuple[Turn, Result] | None:
        if not (plan := file.read()):
            return None
        try:
            finish = await Loop(turn, Replay(plan)).run()
        except PlanMiss as reason:
            told = Noted if self.options.model and not any(outcome.error for outcome in turn.outcomes) else Warned
            turn.emit(told(message=f"The recorded plan was not used: {str(reason).rstrip('.')}."))
            return None
        return turn, replace(await self._conclude(finish, turn), author=plan.model, replayed=True)

    async def _conclude(self, finish: Finish, turn: Turn) -> Result:
        code = f"z = {self.session.client.code}" + _UNHOOKED * bool(overriding(self.options.hooks, "after_call"))
        result = await conclude(finish, turn, code)
        return replace(result, warnings=(*result.warnings, *finish.warnings))

    def _chooser(self) -> Chooser:
        if self.options.model:
            return ModelChooser(self.options.model, self.resumed.unused if self.resumed else [])
        from zeus_nb.planner import Planner

        if self.options.images:
            raise ConfigError("The built-in planner cannot read images. Set a model that can.")
        return Planner()


async def _lint(catalog: Catalog | None, steering: Steering, schema: Schema, listeners: Listeners) -> None:
    from zeus_nb.zeus.lint import lint_assembled

    report = await asyncio.to_thread(lint_assembled, catalog, steering.rules, schema)
    if report.mode == "off":
        return
    listeners.log.emit(Noted(message=f"Lint: {report.summary}"))
    for finding in report.findings[:_FINDINGS_IN_TRACE] if report.belongs_in_trace else ():
        listeners.log.emit(Noted(message=f"Lint ({finding.severity}, {finding.check_id}): {finding.message}"))


def as_past(turn: Turn, result: Result) -> PastTurn:
    return PastTurn(
        question=turn.question,
        text=result.text,
        stop=result.stop,
        results={outcome.name: outcome.call for outcome in turn.successes if outcome.name},
        messages=turn_messages(turn, result),
        shared_rows=not is_private(turn, result),
        fingerprint=turn_fingerprint(turn, result),
    )
