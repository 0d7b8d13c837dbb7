"""The evidence of a run, built from the same events that its watchers saw."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import TYPE_CHECKING, Literal, TypeVar

from zeus_nb.agent.events import (
    Audited,
    Event,
    ModelReplied,
    ModelRequested,
    Noted,
    Retried,
    ToolFailed,
    ToolFinished,
    ToolStarted,
    Warned,
)
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.outputs import Shown
from zeus_nb.models.base import Usage

if TYPE_CHECKING:
    import pandas as pd

E = TypeVar("E", bound=Event)


@dataclass(frozen=True, kw_only=True)
class Span:
    """One line of the timeline."""

    kind: Literal["model", "tool", "retry", "audit", "note", "warning"]
    name: str = ""
    start: float
    """Seconds since the run began."""
    seconds: float = 0.0
    ok: bool = True
    arguments: JsonObject | None = None
    rows: int | None = None
    complete: bool | None = None
    request_id: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    detail: str = ""


@dataclass(frozen=True, repr=False, eq=False)
class Trace(Shown):
    """It displays itself as a timeline, and `df` has one row a step."""

    events: tuple[Event, ...]

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def sent(self) -> list[JsonObject]:
        """The body of each request to the model, exactly as it left."""
        return [event.body for event in self.of(ModelRequested)]

    @property
    def usage(self) -> Usage:
        return sum((event.usage for event in self.of(ModelReplied)), Usage())

    @property
    def seconds(self) -> float:
        return self._offset(self.events[-1].timestamp) if self.events else 0.0

    @property
    def spans(self) -> list[Span]:
        arguments: dict[str, JsonObject] = {}
        spans = []
        for event in self.events:
            if isinstance(event, ToolStarted):
                arguments[event.call_id] = event.arguments
            elif span := self._span(event, arguments):
                spans.append(span)
        return sorted(spans, key=lambda span: span.start)

    @property
    def df(self) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(map(asdict, self.spans), columns=[field.name for field in fields(Span)])
        return frame.astype({"rows": "Int64", "input_tokens": "Int64", "output_tokens": "Int64", "complete": "boolean"})

    def __repr__(self) -> str:
        return f"<Trace: {len(self.of(ModelReplied))} model rounds, {len(self.of(ToolStarted))} calls>"

    def _offset(self, moment: datetime) -> float:
        return (moment - self.events[0].timestamp).total_seconds()

    def _span(self, event: Event, arguments: dict[str, JsonObject]) -> Span | None:
        now = self._offset(event.timestamp)
        match event:
            case ModelReplied():
                return Span(
                    kind="model",
                    name=f"round {event.round}",
                    start=max(0.0, now - event.seconds),
                    seconds=event.seconds,
                    ok=event.finish_reason not in ("length", "repeating", "content_filter"),
                    input_tokens=event.usage.input_tokens,
                    output_tokens=event.usage.output_tokens,
                    detail=event.text,
                )
            case ToolFinished() | ToolFailed():
                return _tool_span(event, now, arguments.get(event.call_id))
            case Audited():
                detail = f"{'PASS' if event.passed else 'FAIL'} {event.detail}".strip()
                return Span(kind="audit", name=event.check, start=now, ok=event.passed, detail=detail)
            case Retried():
                return Span(kind="retry", start=now, detail=event.message)
            case Noted():
                return Span(kind="note", start=now, detail=event.message)
            case Warned():
                return Span(kind="warning", start=now, detail=event.message)
        return None


def _tool_span(event: ToolFinished | ToolFailed, ended: float, arguments: JsonObject | None) -> Span:
    finished = event if isinstance(event, ToolFinished) else None
    return Span(
        kind="tool",
        name=event.name,
        start=max(0.0, ended - event.seconds),
        seconds=event.seconds,
        ok=finished is not None,
        arguments=arguments,
        rows=finished.rows if finished else None,
        complete=finished.complete if finished else None,
        request_id=", ".join(event.request_ids) or None,
        detail=event.error if isinstance(event, ToolFailed) else "",
    )
