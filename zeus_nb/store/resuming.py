"""Keeps a resumed question from reusing what the model said about rows that have changed since."""

from dataclasses import dataclass

from zeus_nb.agent.hooks import Hooks
from zeus_nb.agent.turn import Turn
from zeus_nb.models.base import Reply
from zeus_nb.store.turns import ResumePoint


@dataclass(eq=False)
class Resumption(Hooks):
    point: ResumePoint
    unused: list[Reply]
    """The chooser takes its replies from here for as long as there are any."""

    async def before_round(self, turn: Turn) -> None:  # type: ignore[override]
        if self.unused:
            read = self.point.read[-len(self.unused)]
            if any(outcome.fingerprint not in read for outcome in turn.successes):
                self.unused.clear()
