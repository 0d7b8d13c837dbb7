"""The answer card: warnings, sentence, chart and rows, with the evidence folded beneath."""

from base64 import b64encode
from dataclasses import dataclass

from zeus_nb.agent.result import Result
from zeus_nb.agent.turn import Outcome, Stop
from zeus_nb.core.json_values import compact_json
from zeus_nb.core.wording import clip, counted, duration, lines
from zeus_nb.display.cells import MISSING, preview
from zeus_nb.display.charts.choose import choose_chart
from zeus_nb.display.charts.still import to_canvas
from zeus_nb.display.page import Bundle, mime_bundle, render, wrap
from zeus_nb.display.sentence import marked, sentence_html
from zeus_nb.display.trace import arguments_text, timeline
from zeus_nb.errors import ConfigError

MAX_BYTES = 55_000
"""What a card may weigh in a saved notebook, its chart aside."""

_STOPS: dict[Stop, str] = {
    "clarify": "the question needs clarifying",
    "declined": "the question was declined",
    "refused": "the request was refused",
    "max_output": "the model's reply was cut off",
    "max_rounds": "the model ran out of rounds",
    "no_evidence": "nothing in the data supports one",
    "denied": "the calls were not permitted",
}


@dataclass(frozen=True)
class _Room:
    """How much of each part a card shows."""

    columns: int
    cell_chars: int
    text_chars: int
    items: int


# The first room that fits is used. The last one fits whatever the result holds.
_ROOMS = (_Room(30, 80, 8000, 30), _Room(12, 40, 3000, 10), _Room(8, 24, 1000, 5), _Room(3, 12, 300, 2))


@dataclass(frozen=True)
class _Query:
    title: str
    text: str
    error: str


def card(result: Result) -> Bundle:
    try:
        chart, no_chart = choose_chart(result.outputs[0]) if result.outputs else None, ""
    except ConfigError as error:
        chart, no_chart = None, f"No chart. {error}"
    image = b64encode(to_canvas(chart).svg(chart.title).encode()).decode() if chart else ""
    for room in _ROOMS:
        body = render("answer", chart=chart, image=image, no_chart=no_chart, **_parts(result, room))
        made = mime_bundle(wrap(body, "report", "answer", "trace"), text(result, room))
        if len(compact_json(made).encode("ascii", "backslashreplace")) - len(image) <= MAX_BYTES:
            break
    return made


def text(result: Result, room: _Room | None = None) -> str:
    """With no `room`, as for a terminal, the sentence and the warnings are whole."""
    words = _shortened(result.text, room.text_chars, "text") if room else result.text
    parts = [f"Warning: {warning}" for warning in (_warnings(result, room) if room else result.warnings)]
    room = room or _ROOMS[1]
    if result.stop:
        parts.append(f"No answer: {_STOPS[result.stop]}.")
    parts.append(marked(_without_heading(words, result), result.unverified, "", "[?]"))
    parts += [f"  - {choice}" for choice in _choices(result, room)]
    if result.stop == "denied":
        parts += [f"{query.title}\n{query.text}" for query in _queries(result, room)]
    if result.table and len(result.table):
        parts += ["", *preview(result.table.data, room.columns, room.cell_chars).lines()]
    if result.reading:
        parts += ["", f"Read as: {clip(result.reading, room.text_chars // 4)}"]
    return lines([*parts, _origin(result)])


def _parts(result: Result, room: _Room) -> dict[str, object]:
    words = _without_heading(_shortened(result.text, room.text_chars, "text"), result)
    return {
        "stop": result.stop and _STOPS[result.stop],
        "denied": result.stop == "denied",
        "warnings": _warnings(result, room),
        "sentence": sentence_html(words, result.unverified, result.by_model),
        "choices": _choices(result, room),
        "reading": clip(result.reading or "", room.text_chars // 4),
        "table": result.table and preview(result.table.data, room.columns, room.cell_chars),
        "missing": MISSING,
        "complete": result.complete,
        "queries": _queries(result, room),
        "calls": len(result.evidence),
        "code": _shortened(result.code, room.text_chars, "code"),
        "timeline": timeline(result.trace, steps=room.items, chars=room.text_chars // 20),
        "origin": _origin(result),
    }


def _without_heading(words: str, result: Result) -> str:
    """A stopped card is already headed "No answer"."""
    rest = words.removeprefix("No answer: ") if result.stop else words
    return rest if rest == words else rest[:1].upper() + rest[1:]


def _shortened(words: str, limit: int, attribute: str) -> str:
    if len(words) <= limit:
        return words
    # Ending on a whole word keeps a figure from being cut into another.
    return f"{words[:limit].rsplit(' ', 1)[0]} …\n(Shortened. The Answer's .{attribute} has all of it.)"


def _warnings(result: Result, room: _Room) -> list[str]:
    shown = [clip(warning, room.text_chars // 4) for warning in result.warnings[: room.items]]
    more = len(result.warnings) - len(shown)
    return [*shown, f"{counted(more, 'more warning')} in the Answer's .warnings."] if more else shown


def _choices(result: Result, room: _Room) -> list[str]:
    return [clip(choice, room.text_chars // 4) for choice in result.choices[: room.items]]


def _queries(result: Result, room: _Room) -> list[_Query]:
    return [_query(outcome, room.text_chars) for outcome in result.evidence[-room.items :]]


def _query(outcome: Outcome, chars: int) -> _Query:
    table, call = outcome.table, outcome.call
    facts = [f"{outcome.name} = {call.name}" if outcome.name else call.name]
    if outcome.error:
        facts.append("failed")
    if table:
        facts.append(counted(len(table), "row") + ("" if table.complete else ", incomplete"))
    return _Query(
        title=clip(" · ".join(facts), 80),
        text=clip(table.query if table and table.query else arguments_text(call.arguments), chars),
        error=clip(outcome.error or "", chars // 10),
    )


def _origin(result: Result) -> str:
    author = clip(result.author, 80)
    if result.replayed:
        author = f"Replayed with no model call · first answered by {author}" if author else "Replayed"
    tokens = result.trace.usage.total_tokens
    seconds = result.trace.seconds
    facts = [author, counted(tokens, "token") if tokens else "", duration(seconds) if seconds else ""]
    return " · ".join(filter(None, facts))
