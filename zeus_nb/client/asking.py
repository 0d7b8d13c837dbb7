"""One question from start to end: who chooses its calls, and what is recorded of it."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from zeus_nb.agent.conclusion import conclude
from zeus_nb.agent.events import Audience, Audited, Noted, RunFinished, RunStarted, Warned
from zeus_nb.agent.history import assistant, estimated_tokens, history_messages, user
from zeus_nb.agent.hooks import overriding
from zeus_nb.agent.loop import Loop
from zeus_nb.agent.model_chooser import ModelChooser, ModelOptions
from zeus_nb.agent.result import Result
from zeus_nb.agent.rule_checks import screen
from zeus_nb.agent.setting import Setting
from zeus_nb.agent.steering import Steering
from zeus_nb.agent.tools import Toolbox
from zeus_nb.agent.trace import Trace
from zeus_nb.agent.turn import Chooser, Finish, GiveWay, PastTurn, Turn
from zeus_nb.client.aio import deadline
from zeus_nb.client.answer import Answer
from zeus_nb.client.options import Options
from zeus_nb.core.schema import Schema
from zeus_nb.errors import ConfigError
from zeus_nb.sources.base import Closing, Opening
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

    async def answer(self, audience: Audience) -> Answer:
        async with deadline(self.options.timeout, "The question"):
            turn, setting = await self._prepare(audience)
            try:
                loop, finish, result = await self._work(turn, setting)
                settlement = await setting.exchange.settle()
            except BaseException:
                setting.exchange.abandon()
                raise
        log = audience.log
        for check in settlement.checks:
            log.emit(Audited(check=check.name, passed=check.passed, detail=check.detail))
        past = _as_past(loop, result)
        trace = Trace(log.events)
        setting.exchange.commit(_closing(past, finish, result, trace, loop.turn.round))
        self.stored.finish(past, settlement.link)
        self.session.client.unfinished.pop(self.session.id, None)
        warnings = dict.fromkeys(
            [*result.warnings, *finish.warnings, *(e.message for e in Trace(log.events).of(Warned))]
        )
        log.emit(RunFinished(text=result.text, stop=result.stop))
        return Answer(replace(result, warnings=tuple(warnings), trace=Trace(log.events)), self.session, self.options)

    async def _prepare(self, audience: Audience) -> tuple[Turn, Setting]:
        options, client, record = self.options, self.session.client, self.session.record
        source, emit = client.source, audience.log.emit
        emit(RunStarted(question=self.question, source=source.label))
        mode = options.mode or source.default_mode
        catalog = None if source.local else await source.catalog(mode)
        schema = await source.schema(mode)
        steering = Steering.build(
            company_context=options.company_context,
            rules=options.rules,
            tenant_rules=options.tenant_rules,
            output_request=options.output_request,
            session_settings=options.session_settings,
            catalog=catalog,
            schema=schema,
        )
        if catalog or steering.rules:
            await _lint(catalog, steering, schema, audience)
        screened = screen(self.question)
        if screened.reason:
            emit(Noted(message=f"The question screen scored {screened.score:.2f}: {screened.reason}"))
        same_source = source.label.startswith(record.source)
        if not same_source:
            emit(Warned(message=f"This session began on {record.source}, and its earlier turns were about that."))
        turn = Turn(
            question=self.question,
            source=source,
            schema=schema,
            glossary=source.glossary + options.glossary,
            variables=options.variables,
            history=self._history(audience),
            max_rounds=options.max_rounds,
            first_result=self.first_result,
            screen_score=screened.score,
        )
        link = record.link if same_source else None
        opening = Opening(
            question=self.question, mode=mode, conversation_id=record.id, link=link, injected=steering.text
        )
        return turn, Setting(
            audience=audience,
            exchange=source.begin(opening),
            catalog=catalog,
            steering=steering,
            share=options.share,
            permission=options.permission,
            cheap=options.cheap,
            hooks=(*options.hooks, self.resumed) if self.resumed else options.hooks,
            limits=options.limits,
            output_schema=options.output_schema,
            connection_code=f"z = {client.code}" + _UNHOOKED * bool(overriding(options.hooks, "after_call")),
        )

    def _history(self, audience: Audience) -> tuple[PastTurn, ...]:
        """The earlier turns, compacted as far as it takes to fit."""
        turns, position = self.session.turns, self.stored.position
        history = turns.recent(position) if position > 1 else ()
        for kept in _TURNS_KEPT_WHOLE:
            tokens = estimated_tokens(history_messages(history, self.options.share == "rows"))
            if tokens <= history_budget(self.options) or not history[-1].messages:
                break
            turns.compact(position - 1 - kept)
            history = turns.recent(position)
            audience.log.emit(Noted(message=f"Earlier turns of about {tokens:,} tokens were compacted."))
        return history

    async def _work(self, turn: Turn, setting: Setting) -> tuple[Loop, Finish, Result]:
        """A recorded plan if it still holds; else the model; else the planner."""
        file = plan_file(turn, setting, self.options.images) if self.options.replay else None
        if (
            file
            and not self.options.fresh
            and not self.resumed
            and (replayed := await self._replay(file, turn, setting))
        ):
            return replayed
        toolbox = Toolbox(turn, setting)
        chooser = self._chooser(setting, toolbox)
        loop = Loop(turn, setting, toolbox, chooser)
        finish = await loop.run()
        result = replace(await conclude(finish, turn, setting, toolbox), author=chooser.name)
        # What the user replied is no part of the question, so it might not hold the next time.
        repeatable = isinstance(chooser, ModelChooser) and not chooser.consulted_user
        if file and repeatable and (plan := make_plan(turn, finish, result, toolbox)):
            await asyncio.to_thread(file.write, plan)
        return loop, finish, result

    async def _replay(self, file: PlanFile, turn: Turn, setting: Setting) -> tuple[Loop, Finish, Result] | None:
        if not (plan := file.read()):
            return None
        turn = replace(turn, outcomes=[], messages=[], advice=[])
        toolbox = Toolbox(turn, setting)
        loop = Loop(turn, setting, toolbox, Replay(plan, toolbox))
        try:
            finish = await loop.run()
        except GiveWay as reason:
            told = Noted if self.options.model and not any(outcome.error for outcome in turn.outcomes) else Warned
            setting.audience.log.emit(told(message=f"The recorded plan was not used: {str(reason).rstrip('.')}."))
            return None
        return loop, finish, replace(await conclude(finish, turn, setting, toolbox), author=plan.model, replayed=True)

    def _chooser(self, setting: Setting, toolbox: Toolbox) -> Chooser:
        options = self.options
        if options.model is None:
            from zeus_nb.planner import Planner

            if options.images:
                raise ConfigError("The built-in planner cannot read images. Set a model that can.")
            return Planner()
        wishes = ModelOptions(
            reasoning_effort=options.reasoning_effort,
            parallel_tool_calls=options.parallel_tool_calls,
            images=options.images,
        )
        return ModelChooser(options.model, wishes, setting, toolbox, self.resumed.unused if self.resumed else [])


async def _lint(catalog: Catalog | None, steering: Steering, schema: Schema, audience: Audience) -> None:
    from zeus_nb.zeus.lint import lint_assembled

    report = await asyncio.to_thread(lint_assembled, catalog, steering.rules, schema)
    if report.mode == "off":
        return
    audience.log.emit(Noted(message=f"Lint: {report.summary}"))
    for finding in report.findings[:_FINDINGS_IN_TRACE] if report.belongs_in_trace else ():
        audience.log.emit(Noted(message=f"Lint ({finding.severity}, {finding.check_id}): {finding.message}"))


def _as_past(loop: Loop, result: Result) -> PastTurn:
    turn = loop.turn
    # The planner and a plan may have put values from the data into their calls, whatever `share` says.
    private = not loop.setting.shares_rows and isinstance(loop.chooser, ModelChooser)
    said = result.text if not private or result.stop == "clarify" else "Done."
    return PastTurn(
        question=turn.question,
        text=result.text,
        stop=result.stop,
        results={outcome.name: outcome.call for outcome in turn.successes if outcome.name},
        messages=(user(turn.question), *turn.messages, assistant(said)),
        shared_rows=not private,
        fingerprint=turn_fingerprint(turn, result),
    )


def _closing(past: PastTurn, finish: Finish, result: Result, trace: Trace, rounds: int) -> Closing:
    return Closing(
        messages=past.messages,
        summary=result.text,
        ok=result.stop is None,
        layer_a=finish.fields,
        ended_by=finish.ended_by,
        input_tokens=trace.usage.input_tokens,
        output_tokens=trace.usage.output_tokens,
        rounds=rounds,
    )
