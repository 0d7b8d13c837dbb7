"""The one loop: a chooser picks calls, they run, and their outcomes go back to it until it finishes."""

from dataclasses import dataclass

from zeus_nb.agent.events import RoundStarted
from zeus_nb.agent.history import tool_reply
from zeus_nb.agent.hooks import Steer, invoke, overriding
from zeus_nb.agent.model_chooser import RETURN_NAMES, ModelChooser
from zeus_nb.agent.prompt import next_step
from zeus_nb.agent.tool_replies import error_hint, tool_reply_body
from zeus_nb.agent.tools import prepare_call, require_approval, run_calls
from zeus_nb.agent.turn import Calls, Chooser, Finish, NotApprovedError, Outcome, OutputChoice, Turn
from zeus_nb.core.json_values import JsonObject
from zeus_nb.models.base import AssistantMessage, UserMessage

_GIVE_NO_ROWS = ("describe", "explain")
_TRAIL_LENGTH = 16
_SAME_ERROR_ROUNDS = 3
_MEND = "Reply with only the corrected call."
_MEND_OR_TELL = "Call again with the value that was meant. If there is none, say that the data has no such value."


@dataclass(eq=False)
class Loop:
    turn: Turn
    chooser: Chooser

    async def run(self) -> Finish:
        """A chooser may finish after the last round, if that costs no request; it may not call again."""
        try:
            return await self._rounds()
        except NotApprovedError:
            return Finish(stop="denied")

    async def _rounds(self) -> Finish:
        turn = self.turn
        while True:
            turn.round += 1
            if finish := await self._steer():
                return finish
            if turn.round <= turn.max_rounds:
                turn.emit(RoundStarted(round=turn.round, chooser=self.chooser.name))
            await turn.listeners.catch_up()
            move = await self.chooser.choose(turn)
            if isinstance(move, Finish):
                return move
            if turn.round > turn.max_rounds:
                text = f"It had {turn.max_rounds} rounds. Ask a simpler question, or raise max_rounds."
                return Finish(text=text, stop="max_rounds")
            await self._play(move)
            if finish := self._cheap_finish() or self._stuck():
                return finish

    async def _steer(self) -> Finish | None:
        for hook in overriding(self.turn.options.hooks, "before_round"):
            steer: Steer = await invoke(hook, self.turn) or Steer()
            if steer.refuse or steer.stop:
                return Finish(text=steer.refuse or steer.stop, stop="refused" if steer.refuse else "declined")
            messages = [steer.messages] if isinstance(steer.messages, str) else steer.messages
            self.turn.advice += messages
            self.turn.messages += map(UserMessage, messages)
            self.turn.max_rounds = min(self.turn.max_rounds, steer.max_rounds or self.turn.max_rounds)
        return None

    async def _play(self, move: Calls) -> None:
        turn = self.turn
        chosen = [call for call in move.calls if call.name not in RETURN_NAMES]
        calls = [await prepare_call(turn, call) for call in chosen]
        try:
            for call in calls:
                await require_approval(turn, call)
            outcomes = await run_calls(turn, calls, chosen)
        except NotApprovedError:
            turn.outcomes += [Outcome(call=call, round=turn.round) for call in calls]
            raise
        turn.outcomes += outcomes
        self._reply(move, outcomes)

    def _reply(self, move: Calls, outcomes: list[Outcome]) -> None:
        """Every call gets a reply, or the conversation would be invalid."""
        bodies = iter(tool_reply_body(outcome, self.turn) | self._hint(outcome) for outcome in outcomes)
        replies = [{"error": call.problem} if call.name in RETURN_NAMES else next(bodies) for call in move.calls]
        if outcomes:
            replies[-1] = {**replies[-1], "next": replies[-1].get("next") or next_step(self.turn), **self._trail()}
        if move.text or move.calls:
            self.turn.messages.append(AssistantMessage(move.text, move.calls, move.state))
        self.turn.messages += map(tool_reply, move.calls, replies)
        if move.correction:
            self.turn.messages.append(UserMessage(move.correction))

    def _hint(self, outcome: Outcome) -> JsonObject:
        """What we know, and the engine does not say, about why a call failed or found nothing."""
        if outcome.info:
            return {"next": "Go on."}
        if outcome.table is None:
            return {"next": f"{error_hint(outcome.query, outcome.safe_error or '', self.turn.schema)} {_MEND}".strip()}
        if outcome.absent and self.turn.shares_rows:
            mend = _MEND if any(one.misplaced for one in outcome.absent) else _MEND_OR_TELL
            return {"next": " ".join([*(one.explanation for one in outcome.absent), mend])}
        return {}

    def _trail(self) -> JsonObject:
        """The turn's calls so far, told once it is going in circles. It comes last, so the cached prefix holds."""
        outcomes = self.turn.outcomes
        last = outcomes[-1]
        repeated = any(
            (one.call.name, one.call.arguments) == (last.call.name, last.call.arguments) for one in outcomes[:-1]
        )
        if not repeated and not (last.error and len(outcomes) > 1):
            return {}
        steps = [
            f"{one.call.name} {'failed' if one.error else 'gave ' + (one.name or 'the schema')}" for one in outcomes
        ]
        advice = "Do not repeat a call that failed: change it." if last.error else "You already had this. Answer now."
        return {"trail": f"{', '.join(steps[-_TRAIL_LENGTH:])}. {advice}"}

    def _stuck(self) -> Finish | None:
        """More rounds would only cost more. With no rows to show, this ends as `no_evidence`."""
        outcomes = self.turn.outcomes
        rounds = {one.round for one in outcomes if one.error and one.error == outcomes[-1].error}
        return Finish() if len(rounds) >= _SAME_ERROR_ROUNDS and not self.turn.successes else None

    def _cheap_finish(self) -> Finish | None:
        if not (self.turn.options.cheap and isinstance(self.chooser, ModelChooser)):
            return None
        found = [
            one for one in self.turn.successes if one.table and len(one.table) and one.call.name not in _GIVE_NO_ROWS
        ]
        return Finish(outputs=(OutputChoice(result=found[-1].name or ""),), ended_by="cheap_final") if found else None
