"""The chooser that asks a language model, and sends its slips back for it to mend."""

import time
from dataclasses import dataclass, field, replace

from zeus_nb.agent.conclusion import gather_evidence, neutral_titles
from zeus_nb.agent.events import EventLog, ModelReplied, ModelRequested, Noted, TextStreamed
from zeus_nb.agent.history import compacted, history_messages
from zeus_nb.agent.prompt import CANNOT_ANSWER, Prompt, build_prompt, is_small, return_tool, tools_now
from zeus_nb.agent.returns import read_outputs, read_return, without_operator_fields
from zeus_nb.agent.turn import Calls, Chooser, Finish, Turn
from zeus_nb.core.json_values import JsonObject
from zeus_nb.errors import ContextFullError
from zeus_nb.models.base import Call, LanguageModel, ModelReply, ModelRequest, UserMessage

RETURN_NAMES = ("return", "return_result")

_CUT_OFF = "The model ran out of output tokens before it finished. Raise its limit, or ask for less."
_FILTERED = "The model's provider withheld the reply."
_LAST_ROUNDS = "You are almost out of rounds. Give your final answer now, from the results that you have."
_LAST_CALL = "You are almost out of rounds, and have no result yet. Make one simple, correct call."
_NO_CALL = (
    f"You have not queried the data. Call a tool now. Only if no query could help, reply '{CANNOT_ANSWER}' and why."
)
_WRONG_FIGURES = (
    "Not found in the results, or given to another row: {}. Correct each, or name its row as the result does, or query "
    "for it, or leave it out. Then give the whole answer again, for a user who has seen neither draft nor note."
)
_REPEATING = "The model began to repeat itself, so it was stopped. Ask again in other words, or use another model."
_ONLY_FAILURES = "No call has succeeded, so there is nothing to answer from. Correct the call and run it again."
_EMPTY = "Your reply was empty. Call a tool, or give your answer."
_TOO_EARLY = "Not accepted: read the results of your other calls first, then answer."


def can_be_helped(turn: Turn) -> bool:
    """Whether a small model's question holds nothing that the planner would overlook, or that it must not show."""
    overlooked = turn.history or turn.steering.text or turn.options.images or turn.glossary.notes
    return is_small(turn) and turn.shares_rows and not (overlooked or turn.tools.definitions)


@dataclass
class _Relay:
    log: EventLog
    round: int

    def sending(self, body: JsonObject) -> None:
        self.log.emit(ModelRequested(round=self.round, body=body))

    def text(self, piece: str) -> None:
        self.log.emit(TextStreamed(text=piece))


@dataclass(eq=False)
class ModelChooser:
    model: LanguageModel
    paid_for: list[ModelReply] = field(default_factory=list)
    """Replies from before an interruption. They are used up before the model is asked again."""
    helper: Chooser | None = None
    """The planner, which makes a small model's first calls if it can read the question."""
    consulted_user: bool = False
    _helped: Finish | None = None
    _helped_until: int = 0
    _prompt: Prompt | None = None
    _corrected: set[str] = field(default_factory=set)
    _terminating: Call | None = None

    @property
    def name(self) -> str:
        return self.model.name

    async def choose(self, turn: Turn) -> Calls | Finish:
        if helped := await self._helpers_calls(turn):
            return helped
        if move := await self._finish_terminating_pipeline(turn):
            return move
        if turn.round > turn.max_rounds:
            return Calls(())
        if turn.round > 1 and turn.max_rounds - turn.round <= 1:
            turn.messages.append(UserMessage(_LAST_ROUNDS if turn.successes else _LAST_CALL))
        reply = await self._reply(turn)
        move = await self._move(turn, reply)
        if isinstance(move, Calls):
            return replace(move, state=reply.state)
        if self._helped and not (move.outputs or move.stop):
            return replace(move, outputs=self._helped.outputs, reading=self._helped.reading)
        return move

    async def _helpers_calls(self, turn: Turn) -> Calls | None:
        """The model then sees them as its own, with their results. Its words get the planner's chart and reading."""
        if self.helper is None:
            if self._helped and turn.successes[-1].round > self._helped_until:
                self._helped = None  # The model has queried for itself.
            return None
        move = await self.helper.choose(turn)
        if isinstance(move, Calls):
            return move
        self.helper, self._helped, self._helped_until = None, None if move.stop else move, turn.round - 1
        return None

    async def _move(self, turn: Turn, reply: ModelReply) -> Calls | Finish:
        if reply.finish_reason == "length":
            return Finish(text=_CUT_OFF, stop="max_output")
        if reply.finish_reason == "repeating":
            return Finish(text=_REPEATING, stop="max_output")
        if reply.finish_reason == "content_filter":
            return Finish(text=_FILTERED, stop="refused")
        if not reply.calls:
            return await self._plain_text(turn, reply.text.strip())
        if all(call.name in RETURN_NAMES for call in reply.calls):
            return await self._returned(turn, reply.calls[0], reply.text)
        calls = [replace(call, problem=_TOO_EARLY) if call.name in RETURN_NAMES else call for call in reply.calls]
        self._terminating = next((c for c in calls if c.name == "pipeline" and c.arguments.get("summary")), None)
        public = (replace(call, arguments=without_operator_fields(call.arguments)) for call in calls)
        return Calls(tuple(public), reply.text)

    async def _reply(self, turn: Turn) -> ModelReply:
        log, started = turn.listeners.log, time.perf_counter()
        reused = bool(self.paid_for)
        reply = self.paid_for.pop(0) if reused else await self._complete(turn)
        log.emit(
            ModelReplied(
                round=turn.round,
                text=reply.text,
                calls=reply.calls,
                finish_reason=reply.finish_reason,
                usage=reply.usage,
                seconds=time.perf_counter() - started,
                reused=reused,
                state=reply.state,
            )
        )
        return reply

    async def _complete(self, turn: Turn) -> ModelReply:
        self._prompt = self._prompt or await build_prompt(turn)
        relay = _Relay(turn.listeners.log, turn.round)
        try:
            return await self.model.complete(self._request(turn, self._prompt), relay)
        except ContextFullError:
            if not turn.history:
                raise
        relay.log.emit(Noted(message="The model's context was full, so earlier turns were compacted."))
        turn.history = compacted(turn.history[-5:])
        return await self.model.complete(self._request(turn, self._prompt), relay)

    def _request(self, turn: Turn, prompt: Prompt) -> ModelRequest:
        return ModelRequest(
            system=prompt.system,
            messages=[
                *history_messages(turn.history, turn.shares_rows),
                UserMessage(prompt.question, turn.options.images),
                *turn.messages,
            ],
            tools=tools_now(prompt, turn),
            unlisted_tools=(return_tool(turn),),
            conversation_id=turn.conversation,
            reasoning_effort=turn.options.reasoning_effort,
            parallel_tool_calls=turn.options.parallel_tool_calls,
        )

    async def _finish_terminating_pipeline(self, turn: Turn) -> Calls | Finish | None:
        """Its sentence was written before its rows existed, so it is checked like any other."""
        call, self._terminating = self._terminating, None
        if call is None or not any(outcome.call.id == call.id for outcome in turn.successes):
            return None
        finish = self._finish_of(turn, call.arguments)
        if isinstance(finish, str):
            return None
        if objection := await self._objection(turn, finish):
            turn.messages.append(UserMessage(objection))
            return None
        return replace(finish, ended_by="pipeline")

    async def _plain_text(self, turn: Turn, text: str) -> Calls | Finish:
        if not text:
            again = self._first_time(turn, "empty")
            return Calls((), correction=_EMPTY) if again else Finish(stop=None if turn.successes else "no_evidence")
        if text.lower().startswith(CANNOT_ANSWER.lower()):
            return Finish(text=text[len(CANNOT_ANSWER) :].strip(), stop="declined")
        asks = text.endswith("?") and not turn.successes
        finish = Finish(text=text, by_model=True, stop="clarify" if asks else None)
        if objection := await self._objection(turn, finish):
            return Calls((), text, objection)
        return self._private(turn, finish)

    async def _returned(self, turn: Turn, call: Call, text: str) -> Calls | Finish:
        finish = call.problem or self._finish_of(turn, call.arguments)
        if isinstance(finish, str):
            return Calls((replace(call, problem=finish),), text)
        if objection := await self._objection(turn, finish):
            return Calls((replace(call, problem=objection),), text)
        return self._private(turn, finish)

    def _finish_of(self, turn: Turn, arguments: JsonObject) -> Finish | str:
        """The finish that a call's Layer A asks for, or what is wrong with it."""
        returned = read_return(arguments, turn.steering, turn.screen_score, has_rows=bool(turn.successes))
        if returned.problem:
            return returned.problem
        for note in returned.notes:
            turn.emit(Noted(message=note))
        return Finish(
            text=returned.summary,
            stop=returned.stop,
            by_model=True,
            outputs=read_outputs(arguments),
            fields=returned.fields,
            warnings=tuple(returned.warnings),
            ended_by="return",
        )

    def _private(self, turn: Turn, finish: Finish) -> Finish:
        """A model that saw no rows cannot describe them."""
        has_rows = turn.results or any(past.results for past in turn.history)
        if turn.shares_rows or finish.stop or not has_rows:
            return finish
        return replace(finish, text=None, outputs=neutral_titles(finish.outputs, turn))

    async def _objection(self, turn: Turn, finish: Finish) -> str | None:
        """What the model must hear before its turn can end, if anything. Each slip is sent back once."""
        if finish.stop == "clarify" and turn.round < turn.max_rounds:
            answer = await turn.listeners.answers(finish.text or "")
            if answer:
                self.consulted_user = True
                self.paid_for.clear()
            return f"The user replies: {answer}" if answer else None
        if finish.stop:
            return None
        evidence = await gather_evidence(self._private(turn, finish), turn)
        if evidence.unknown and finish.outputs:
            return f"There is no result {evidence.unknown[0]}. The results are: {', '.join(turn.results) or 'none'}."
        if not evidence.from_data and self._first_time(turn, "evidence"):
            return _ONLY_FAILURES if turn.outcomes and not turn.successes else _NO_CALL
        if evidence.from_data and evidence.unverified and self._first_time(turn, "figures"):
            return _WRONG_FIGURES.format(", ".join(evidence.unverified))
        return None

    def _first_time(self, turn: Turn, slip: str) -> bool:
        fresh = slip not in self._corrected and turn.round < turn.max_rounds
        self._corrected.add(slip)
        return fresh
