"""How a user's own code takes part in a turn."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from zeus_nb.agent.events import Event
    from zeus_nb.agent.turn import Turn
    from zeus_nb.core.json_values import JsonObject
    from zeus_nb.models.base import Call


@dataclass(frozen=True, kw_only=True)
class Steer:
    """What `Hooks.before_round` may ask for."""

    stop: str | None = None
    """End the turn as `declined`, with this text."""
    refuse: str | None = None
    """End the turn as `refused`, with this text."""
    messages: Sequence[str] = ()
    """Say these to the model."""
    max_rounds: int | None = None
    """Lower the limit on rounds."""


class Hooks:
    """Override what you need, with plain or async methods. An exception ends the run and reaches its caller.

    Hooks apply whether a model, the planner or a recorded plan chooses the calls.
    """

    def on_event(self, event: Event) -> None:
        """Observe each event, in order."""

    def before_call(self, call: Call) -> JsonObject | None:
        """Return other arguments for the call, or None to keep them."""

    def after_call(self, call: Call, df: pd.DataFrame) -> pd.DataFrame | None:
        """Return other rows, which the model and the user then see, or None to keep them."""

    def before_round(self, turn: Turn) -> Steer | None:
        """Steer the turn. `turn` has `question`, `round`, `outcomes` and `screen_score`."""


def overriding(hooks: Sequence[Hooks], name: str) -> list[Callable[..., Any]]:
    """The methods called `name` that do something. Skipping the rest saves a thread hop, or a copy of the rows."""
    methods = (getattr(hook, name) for hook in hooks)
    return [method for method in methods if getattr(method, "__func__", None) is not getattr(Hooks, name)]


async def invoke(callback: Callable[..., Any], *arguments: object) -> Any:
    """Call a user's function. A plain one runs on a thread, where it may block or use the client."""
    if inspect.iscoroutinefunction(callback):
        return await callback(*arguments)
    result = await asyncio.to_thread(callback, *arguments)
    return await result if inspect.isawaitable(result) else result
