"""One question from start to end: who chooses its calls, and what is recorded of it."""

from __future__ import annotations

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from zeus_nb.agent.conclusion import conclude
from zeus_nb.agent.events import EventLog, Listeners, Noted, RunFinished, RunStarted, Warned
from zeus_nb.agent.history import compacted, estimated_tokens, history_messages, is_private, turn_messages
from zeus_nb.agent.hooks import overriding
from zeus_nb.agent.loop import Loop
from zeus_nb.agent.model_chooser import ModelChooser, can_be_helped
from zeus_nb.agent.options import Options
from zeus_nb.agent.result import Result
from zeus_nb.agent.rule_checks import screen
from zeus_nb.agent.steering import Steering
from zeus_nb.agent.tools import result_named
from zeus_nb.agent.trace import Trace
from zeus_nb.agent.turn import Chooser, Finish, NotApprovedError, PastTurn, PlanMiss, Turn
from zeus_nb.client.aio import deadline
from zeus_nb.client.answer import Answer
from zeus_nb.client.listeners import RunListeners
from zeus_nb.core.json_values import JsonObject, digest_of
from zeus_nb.core.notices import reworded
from zeus_nb.core.schema import Schema
from zeus_nb.core.wording import one_line
from zeus_nb.errors import ConfigError
from zeus_nb.store.database import StoreError
from zeus_nb.store.plans import VERSION
from zeus_nb.store.replay import Recorder, Replay, turn_fingerprint
from zeus_nb.store.turns import OpenTurn, Resumption
from zeus_nb.zeus.protocol.catalog import Catalog

if TYPE_CHECKING:
    from zeus_nb.client.session import Session

_HISTORY_TOKENS = 6_000
_LAST_TURN_TOKENS = 24_000
_TURNS_KEPT_WHOLE = (2, 1, 0)
_FINDINGS_IN_TRACE = 20
_UNHOOKED = "\n# These are the rows as they were before your after_call hooks saw them."
_MISS = "The recorded plan no longer applies, and was not used: {}. {}"
_INSTEAD = ("The built-in planner answered instead, and may read the question differently.", "The model was asked.")
_OTHER_DATA = "Earlier turns of {} were about other data, so the model is not told of them."


def history_budget(context_tokens: int | None) -> int:
    """How many tokens of earlier turns a question may carry."""
    return context_tokens // 3 if context_tokens else _HISTORY_TOKENS


@dataclass(frozen=True, eq=False)
class Asking:
    question: str
    options: Options
    session: Session
    stored: OpenTurn
    stored_options: JsonObject
    cell: str | None = None
    first_result: int = 1
    resumed: Resumption | None = None
    chooser: Chooser | None = None
    """What answers in place of a plan, the model and the planner."""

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
        self._store(turn, result, link)
        self.session.client.unfinished.pop(self.session.id, None)
        warnings = dict.fromkeys(
            map(reworded, [*result.warnings, *(one.message for one in Trace(log.events).of(Warned))])
        )
        log.emit(RunFinished(text=result.text, stop=result.stop))
        result = replace(
            result,
            text=reworded(result.text) if result.stop and not result.by_model else result.text,
            warnings=tuple(warnings),
            conversation=self._standing(turn),
            trace=Trace(log.events),
        )
        return Answer(result, self.session, self.options)

    def _store(self, turn: Turn, result: Result, link: JsonObject | None) -> None:
        """Keep the finished turn: in the store or, if that has failed, in memory."""
        past, session, stored = as_past(turn, result), self.session, self.stored
        stored.finish(past, link, result.replayed)
        if stored.failure:
            session.move_to_memory(stored.failure)
        if session.failure and stored.database.folder:
            session.turns.begin(past.question, self.stored_options, self.cell).finish(past, link)
        if session.failure:
            turn.emit(Warned(message=f"This turn was not stored. {session.failure}"))

    def _standing(self, turn: Turn) -> str:
        if turn.history:
            return f"Follows: {one_line(turn.history[-1].question, 200)}"
        return f"New conversation: {self.session.name}" if self.session.name else ""

    async def _prepare(self, listeners: Listeners) -> Turn:
        options, source, record = self.options, self.session.client.source, self.session.record
        emit, position = listeners.log.emit, self.stored.position
        emit(RunStarted(question=self.question, source=source.label))
        mode = options.mode or source.default_mode
        tools = await source.tools(mode)
        await source.focus(self.question)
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
        turn = Turn(
            question=self.question,
            options=replace(options, hooks=(*options.hooks, self.resumed)) if self.resumed else options,
            source=source,
            tools=tools,
            schema=schema,
            steering=steering,
            listeners=listeners,
            conversation=record.id,
            link=record.link,
            history=self.session.surviving(lambda: self.session.turns.recent(position)) if position > 1 else (),
            max_rounds=options.max_rounds,
            first_result=self.first_result,
            screen_score=screened.score,
        )
        await self._keep_to_the_source(turn)
        return turn

    async def _keep_to_the_source(self, turn: Turn) -> None:
        """Tell of earlier turns that the model will not hear of, because they were about other data."""
        session, name = self.session, self.session.name or "this conversation"
        unproven = await self._drop_unproven_turns(turn)
        afresh = self.stored.position > 1 and not turn.history
        if unproven or (afresh and session.surviving(lambda: session.turns.has_other_sources())):
            turn.link = None
            turn.emit(Warned(message=_OTHER_DATA.format(name)))
        elif session.is_new and (near := [one for one in session.client.sessions.names() if _is_alike(one, name)]):
            turn.emit(Warned(message=f"There was no session {name}, so a new one was started. Did you mean {near[0]}?"))

    async def _drop_unproven_turns(self, turn: Turn) -> bool:
        """A turn that was stored with only a label is about this source if its calls still give the same rows."""
        if not any(past.by_label for past in turn.history):
            return False
        probe, proven = replace(turn, listeners=RunListeners(EventLog(), self.options)), set()
        for past in (past for past in turn.history if past.by_label):
            with suppress(NotApprovedError):
                found = [] if turn.tools.catalog else [await result_named(probe, name) for name in past.results]
                # A server's label is its address and scope, and so tells what it is.
                if turn.tools.catalog or past.fingerprint == turn_fingerprint(
                    past.question, past.stop, filter(None, found)
                ):
                    proven.add(past.fingerprint)
        # A turn with no results matches any data, so it stands only beside one whose rows were compared.
        if not (turn.tools.catalog or any(past.results for past in turn.history if past.fingerprint in proven)):
            proven.clear()
        with suppress(StoreError):
            self.session.turns.adopt(proven)
        kept = tuple(past for past in turn.history if not past.by_label or past.fingerprint in proven)
        dropped, turn.history = len(kept) < len(turn.history), kept
        return dropped

    def _compact_to_fit(self, turn: Turn) -> None:
        """Compact the earlier turns as far as it takes for the model's context."""
        budget = history_budget(turn.context_tokens)
        for kept in _TURNS_KEPT_WHOLE:
            tokens = estimated_tokens(history_messages(turn.history, turn.shares_rows))
            # The last turn alone may be longer, where there is room: a follow-up is mostly about that one.
            room = budget if kept or turn.context_tokens else _LAST_TURN_TOKENS
            if tokens <= room or not turn.history[-1].messages:
                return
            older = max(0, len(turn.history) - kept)
            turn.history = (*compacted(turn.history[:older]), *turn.history[older:])
            with suppress(StoreError):
                self.session.turns.compact(self.stored.position - 1 - kept)
            turn.emit(Noted(message=f"Earlier turns of about {tokens:,} tokens were compacted."))

    async def _work(self, turn: Turn) -> tuple[Turn, Result]:
        """A recorded plan if it still holds; else the model; else the planner."""
        recorder = Recorder(turn) if self.options.replay and not self.chooser else None
        if recorder and not (self.options.fresh or self.resumed):
            try:
                if replayed := await self._replay(recorder, replace(turn)):
                    return replayed
            except PlanMiss as reason:
                turn.emit(Warned(message=_MISS.format(str(reason).rstrip("."), _INSTEAD[bool(self.options.model)])))
        chooser = self.chooser or await self._chooser(turn)
        finish = await Loop(turn, chooser).run()
        result = replace(await self._conclude(finish, turn), author=chooser.name)
        # What the user replied is no part of the question, so it might not hold the next time.
        if recorder and isinstance(chooser, ModelChooser) and not chooser.consulted_user:
            await recorder.record(turn, finish, result)
        return turn, result

    async def _replay(self, recorder: Recorder, turn: Turn) -> tuple[Turn, Result] | None:
        """Raises PlanMiss."""
        if not (plan := recorder.find()):
            return None
        replay = Replay(plan)
        finish = await Loop(turn, replay).run()
        result = replace(await self._conclude(finish, turn), author=plan.model, replayed=True)
        if plan.version < VERSION and replay.unchanged:
            await recorder.upgrade(plan, turn, finish, result)
        return turn, result

    async def _conclude(self, finish: Finish, turn: Turn) -> Result:
        code = f"z = {self.session.client.code}" + _UNHOOKED * bool(overriding(self.options.hooks, "after_call"))
        return await conclude(finish, turn, code)

    async def _chooser(self, turn: Turn) -> Chooser:
        if self.options.model:
            turn.context_tokens = await self.options.model.context_size()
            self._compact_to_fit(turn)
            helper = _planner() if can_be_helped(turn) else None
            return ModelChooser(self.options.model, self.resumed.unused if self.resumed else [], helper)
        if self.options.images:
            raise ConfigError("The built-in planner cannot read images. Set a model that can.")
        return _planner()


def _planner() -> Chooser:
    from zeus_nb.planner.chooser import Planner

    return Planner()


async def _lint(catalog: Catalog | None, steering: Steering, schema: Schema, listeners: Listeners) -> None:
    from zeus_nb.zeus.lint import lint_assembled

    report = await asyncio.to_thread(lint_assembled, catalog, steering.rules, schema)
    if report.mode == "off":
        return
    listeners.log.emit(Noted(message=f"Lint: {report.summary}"))
    for finding in report.findings[:_FINDINGS_IN_TRACE] if report.belongs_in_trace else ():
        listeners.log.emit(Noted(message=f"Lint ({finding.severity}, {finding.check_id}): {finding.message}"))


def _is_alike(name: str, other: str) -> bool:
    """Whether two names differ only in their capitals, spaces and punctuation."""
    return name != other and re.sub(r"[\W_]", "", name.casefold()) == re.sub(r"[\W_]", "", other.casefold())


def as_past(turn: Turn, result: Result) -> PastTurn:
    # These stops quote an error or a column's values, which are not stored when rows are private.
    withheld = result.stop == "no_evidence" and not turn.shares_rows
    return PastTurn(
        question=turn.question,
        text="No answer." if withheld else result.text,
        stop=result.stop,
        results={outcome.name: outcome.call for outcome in turn.successes if outcome.name},
        messages=turn_messages(turn, result),
        shared_rows=not is_private(turn, result),
        fingerprint=turn_fingerprint(turn.question, result.stop, turn.successes),
        order=digest_of([outcome.order for outcome in turn.successes]),
    )
