"""The trace report: a timeline of a run, and what it sent to the model."""

import json
from dataclasses import dataclass

from zeus_nb.agent.events import RunStarted
from zeus_nb.agent.trace import Span, Trace
from zeus_nb.core.json_values import JsonObject, compact_json
from zeus_nb.core.wording import aligned, clip, counted, duration, lines, one_line
from zeus_nb.display.page import render, wrap

_STEPS = 200
_STEP_CHARS = 2000
_MESSAGE_CHARS = 20_000
_SENT_CHARS = 150_000
_COLOURS = {"model": "#4285d6", "tool": "#2c9c5e", "audit": "#2c9c5e"}


@dataclass(frozen=True, kw_only=True)
class Step:
    kind: str
    name: str
    colour: str
    took: str
    facts: str
    arguments: str
    detail: str
    left: float
    """Where its bar begins, in percent of the run."""
    width: float


@dataclass(frozen=True)
class Timeline:
    summary: str
    steps: list[Step]
    omitted: int


@dataclass(frozen=True)
class _Request:
    title: str
    parts: list[tuple[str, str]]
    """A heading and a text for each part that the request before it did not hold."""


def html(trace: Trace) -> str:
    return wrap(render("trace", question=_question(trace), timeline=timeline(trace), requests=_requests(trace.sent)))


def text(trace: Trace) -> str:
    line = timeline(trace)
    heads = aligned([(step.kind, step.name, step.took, step.facts) for step in line.steps], right={2})
    parts = [f"Trace: {_question(trace)}", line.summary]
    for head, step in zip(heads, line.steps, strict=True):
        parts += [f"  {head}", *(f"      {one_line(more, 300)}" for more in (step.arguments, step.detail) if more)]
    if line.omitted:
        parts.append(f"  {counted(line.omitted, 'more step')} in the trace's .df")
    return lines([*parts, *(f"Sent: {request.title}" for request in _requests(trace.sent))])


def timeline(trace: Trace, steps: int = _STEPS, chars: int = _STEP_CHARS, queries: bool = True) -> Timeline:
    """Without `queries`, as beneath an answer that lists them, only a call that failed shows its arguments."""
    spans = trace.spans
    seconds = max([trace.seconds, 1e-9, *(span.start + span.seconds for span in spans)])
    shown = [_step(span, seconds, chars, queries or not span.ok) for span in spans[:steps]]
    return Timeline(_summary(trace, spans), shown, len(spans) - len(shown))


def arguments_text(arguments: JsonObject) -> str:
    query = arguments.get("query")
    if isinstance(query, str) and len(arguments) == 1:
        return query
    return json.dumps(arguments, ensure_ascii=False, default=str)


def _question(trace: Trace) -> str:
    return next((one_line(event.question, 300) for event in trace.of(RunStarted)), "")


def _summary(trace: Trace, spans: list[Span]) -> str:
    kinds = [span.kind for span in spans]
    rounds, usage = kinds.count("model"), trace.usage
    facts = [counted(rounds, "model round") if rounds else "no model round", counted(kinds.count("tool"), "call")]
    if usage.total_tokens:
        facts.append(_tokens(usage.input_tokens, usage.output_tokens))
    return " · ".join([*facts, duration(trace.seconds)])


def _tokens(sent: int, received: int) -> str:
    return f"{sent:,} tokens in, {received:,} out"


def _step(span: Span, seconds: float, chars: int, arguments: bool) -> Step:
    facts = [] if span.ok or span.kind == "audit" else ["cut off" if span.kind == "model" else "failed"]
    if span.rows is not None:
        facts.append(counted(span.rows, "row") + ("" if span.complete else ", incomplete"))
    if span.input_tokens or span.output_tokens:
        facts.append(_tokens(span.input_tokens or 0, span.output_tokens or 0))
    if span.request_id:
        facts.append(f"request {one_line(span.request_id, max(chars, 40))}")
    return Step(
        kind=span.kind,
        name=one_line(span.name, 60),
        colour=_COLOURS.get(span.kind, "#d99100") if span.ok else "#e0483e",
        took=duration(span.seconds) if span.kind in ("model", "tool") else "",
        facts=" · ".join(facts),
        arguments=clip(arguments_text(span.arguments), chars) if arguments and span.arguments else "",
        detail=clip(span.detail, chars),
        left=round(100 * span.start / seconds, 1),
        width=round(100 * span.seconds / seconds, 1),
    )


def _requests(bodies: list[JsonObject]) -> list[_Request]:
    """Each request repeats the one before it, so only what is new in it is shown."""
    requests = []
    earlier: set[tuple[str, str]] = set()
    room = _SENT_CHARS
    for number, body in enumerate(bodies, 1):
        parts = _parts(body)
        new = []
        for heading, content in (part for part in parts if part not in earlier):
            new.append((heading, clip(content, max(min(room, _MESSAGE_CHARS), 80))))
            room -= len(new[-1][1])
        size = len(compact_json(body).encode(errors="replace"))
        title = f"request {number}, {counted(len(body.get('messages', ())), 'message')}, {counted(size, 'byte')}"
        requests.append(_Request(title, new))
        earlier = set(parts)
    return requests


def _parts(body: JsonObject) -> list[tuple[str, str]]:
    messages = [(str(message.get("role")), _content(message)) for message in body.get("messages", ())]
    settings = {name: value for name, value in body.items() if name != "messages"}
    return [*messages, ("tools and settings", compact_json(settings))]


def _content(message: JsonObject) -> str:
    pieces = (message.get("content"), message.get("tool_calls"))
    return "\n".join(piece if isinstance(piece, str) else compact_json(piece) for piece in pieces if piece)
