"""The answer card: warnings and words, then each output's chart and rows, with the evidence folded beneath."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from html import escape
from itertools import groupby
from typing import TYPE_CHECKING

from zeus_nb.agent.result import Result
from zeus_nb.agent.turn import Outcome, Stop
from zeus_nb.core.json_values import compact_json
from zeus_nb.core.outputs import ChartSpec, FigureOrigin, Output
from zeus_nb.core.wording import clip, counted, duration, lines, one_line
from zeus_nb.display.cells import preview
from zeus_nb.display.charts import chart_bundle
from zeus_nb.display.charts.chart import Chart
from zeus_nb.display.charts.choose import choose_chart
from zeus_nb.display.charts.still import to_canvas
from zeus_nb.display.page import Bundle, message_html, mime_bundle, render, warning_html, wrap
from zeus_nb.display.trace import arguments_text, timeline
from zeus_nb.errors import ConfigError

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_MAX_BYTES = 55_000
"""What a card may weigh in a saved notebook, its charts aside."""

_STOPS: dict[Stop, str] = {
    "clarify": "the question needs clarifying",
    "declined": "the question was declined",
    "refused": "the request was refused",
    "max_output": "the model's reply was cut off",
    "max_rounds": "the model ran out of rounds",
    "no_evidence": "nothing in the data supports one",
    "denied": "the calls were not permitted",
}
# Stand-ins for the ends of a figure. They pass through Markdown and escaping untouched, and no real text holds them.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
# What Markdown makes, as tags that an export keeps.
_KEPT_TAGS = {
    "<p>": '<div class="zn-paragraph">',
    "</p>": "</div>",
    "<h[1-6]>": '<div class="zn-paragraph"><strong>',
    "</h[1-6]>": "</strong></div>",
    "<table>": '<table class="zn-table dataframe">',
    r"<th\b([^>]*)>": r'<td\1 role="columnheader"><strong>',
    "</th>": "</strong></td>",
    "</?t(head|body)>|<[bh]r />": "",
}


@dataclass(frozen=True)
class _Room:
    """How much of each part a card shows."""

    rows: int
    """A result with more shows only its first rows, under half as many."""
    columns: int
    cell_chars: int
    text_chars: int
    items: int


# The first room that fits is used. The last one fits whatever the result holds.
_ROOMS = (
    _Room(120, 30, 80, 8000, 30),
    _Room(120, 12, 40, 4000, 10),
    _Room(120, 6, 24, 2000, 8),
    _Room(24, 8, 24, 1000, 5),
    _Room(5, 3, 6, 200, 2),
)
_TEXT_ROWS = 48


@dataclass(frozen=True)
class _Block:
    html: str
    text: str


@dataclass(frozen=True)
class _Query:
    title: str
    text: str
    error: str


def cell_outputs(result: Result, most_charts: int | None = None) -> list[Bundle]:
    """The card as a cell's outputs. Each chart is one of its own, as only then is it live and kept by an export."""
    shown: list[Bundle] = []
    for is_chart, run in groupby(_fitted(result, most_charts), lambda part: isinstance(part, Chart)):
        parts = list(run)
        charts = [chart_bundle(part) for part in parts if isinstance(part, Chart)]
        shown += charts if is_chart else [_joined(parts)]
    return shown


def card(result: Result) -> Bundle:
    """The whole card as one piece of HTML, with its charts as images."""
    return _joined(_fitted(result, None))


def text(result: Result) -> str:
    """For a terminal. The words and the warnings are whole, and there are no charts."""
    room = _ROOMS[1]
    opening = _opening_text(result, _without_heading(result.text, result), list(result.warnings), room)
    tables = [_rows(result, output, room, titled=True).text for output in result.outputs]
    return lines([opening, *tables, _evidence_text(result)])


def _fitted(result: Result, most_charts: int | None) -> list[_Block | Chart]:
    charts = [chart_or_note(output) for output in result.outputs]
    drawn = [place for place, chart in enumerate(charts) if isinstance(chart, Chart)]
    for place in drawn[len(drawn) if most_charts is None else most_charts :]:
        charts[place] = f"The Answer's .outputs[{place}].chart draws these rows."
    for room in _ROOMS:
        parts = list(_parts(result, charts, room))
        blocks = _joined([part for part in parts if isinstance(part, _Block)])
        if len(compact_json(blocks).encode("ascii", "backslashreplace")) <= _MAX_BYTES:
            break
    return parts


def chart_or_note(output: Output) -> Chart | str:
    """An output's chart, or why the one that the user asked for cannot be drawn, or "" if none would help."""
    try:
        chart = choose_chart(output)
    except ConfigError as error:
        return f"No chart. {error}"
    asked = output.asked != ChartSpec() and output.asked.kind != "none"
    return chart or ("No chart. There are no rows to draw." if asked else "")


def _parts(result: Result, charts: list[Chart | str], room: _Room) -> Iterator[_Block | Chart]:
    yield _opening(result, room)
    for output, chart in list(zip(result.outputs, charts, strict=True))[: max(room.items, 6)]:
        if isinstance(chart, Chart):
            yield chart
        elif chart:
            yield _Block(warning_html(clip(chart, 1000)), f"Warning: {clip(chart, 1000)}")
        yield _rows(result, output, room, titled=not isinstance(chart, Chart))
    if (more := len(result.outputs) - max(room.items, 6)) > 0:
        note = f"{counted(more, 'more table')} in the Answer's .outputs."
        yield _Block(f'<div class="zn-note">{note}</div>', note)
    yield _Block(_evidence_html(result, room), _evidence_text(result))


def _joined(parts: list[_Block | Chart]) -> Bundle:
    html = "".join(part.html if isinstance(part, _Block) else _image(part) for part in parts)
    return mime_bundle(wrap(html), lines(part.text for part in parts if isinstance(part, _Block)))


def _image(chart: Chart) -> str:
    source = b64encode(to_canvas(chart).svg(chart.title).encode()).decode()
    return f'<img class="zn-chart" alt="{escape(chart.title)}" src="data:image/svg+xml;base64,{source}">'


def _opening(result: Result, room: _Room) -> _Block:
    words = _without_heading(_shortened(result.text, room.text_chars, "text"), result)
    warnings = [clip(warning, room.text_chars // 4) for warning in result.warnings[: room.items]]
    if more := len(result.warnings) - len(warnings):
        warnings.append(f"{counted(more, 'more warning')} in the Answer's .warnings.")
    html = "".join(map(warning_html, warnings))
    if result.stop:
        choices = "".join(f"<li>{escape(choice)}</li>" for choice in _choices(result, room))
        body = _words_html(words, result) + (choices and f"<ul>{choices}</ul>")
        html += f'<div class="zn-stop"><strong>No answer: {_STOPS[result.stop]}.</strong>{body}</div>'
    else:
        html += f'<div class="zn-sentence">{_words_html(words, result)}</div>'
    html += "".join(f'<div class="zn-note">{escape(note)}</div>' for note in _notes(result, room))
    return _Block(html, _opening_text(result, words, warnings, room))


def _opening_text(result: Result, words: str, warnings: list[str], room: _Room) -> str:
    parts = [f"Warning: {warning}" for warning in warnings]
    if result.stop:
        parts.append(f"No answer: {_STOPS[result.stop]}.")
    parts.append(_marked(words, result, lambda figure, text: text if figure.origin else f"{text}[?]"))
    parts += [f"  - {choice}" for choice in _choices(result, room)]
    if result.stop == "denied":
        parts += [f"{query.title}\n{query.text}" for query in _queries(result, room)]
    return "\n".join([*parts, *_notes(result, room)])


def _notes(result: Result, room: _Room) -> list[str]:
    notes = [result.conversation, result.reading and f"Read as: {result.reading}"]
    return [clip(note, room.text_chars // 4) for note in notes if note]


def _choices(result: Result, room: _Room) -> list[str]:
    return [clip(choice, room.text_chars // 4) for choice in result.choices[: room.items]]


def _without_heading(words: str, result: Result) -> str:
    """A stopped card is already headed "No answer"."""
    rest = words.removeprefix("No answer: ") if result.stop else words
    return rest if rest == words else rest[:1].upper() + rest[1:]


def _shortened(words: str, limit: int, attribute: str) -> str:
    if len(words) <= limit:
        return words
    # Ending on a whole word keeps a figure from being cut into another.
    return f"{words[:limit].rsplit(' ', 1)[0]} …\n(Shortened. The Answer's .{attribute} has all of it.)"


def _marked(words: str, result: Result, mark: Callable[[FigureOrigin, str], str]) -> str:
    """The words, with each of the result's figures that they still hold written by `mark`."""
    held = [figure for figure in result.figures if words[: figure.end] == result.text[: figure.end]]
    pieces, done, words = [], 0, re.sub(f"[{_OPEN}{_CLOSE}]", " ", words)
    for figure in sorted(held, key=lambda figure: figure.start):
        if figure.start >= done:
            pieces += [words[done : figure.start], mark(figure, words[figure.start : figure.end])]
            done = figure.end
    return "".join(pieces) + words[done:]


def _words_html(words: str, result: Result) -> str:
    """Each figure tells on hover where it came from, or is highlighted if it was not found in the rows."""
    origins: list[str | None] = []

    def fenced(figure: FigureOrigin, text: str) -> str:
        origins.append(figure.origin)
        return f"{_OPEN}{len(origins) - 1} {text}{_CLOSE}"

    def tagged(found: re.Match[str]) -> str:
        if origin := origins[int(found[1])]:
            return f'<abbr class="zn-found" title="{escape(one_line(origin, 200))}">{found[2]}</abbr>'
        return f'<mark><abbr class="zn-unfound" title="Not found in the rows">{found[2]}</abbr></mark>'

    marked = _marked(words, result, fenced)
    html = _markdown().render(marked) if result.by_model else f"<p>{message_html(marked)}</p>"
    for tag, kept in _KEPT_TAGS.items():
        html = re.sub(tag, kept, html)
    return re.sub(rf"{_OPEN}(\d+) (.*?){_CLOSE}", tagged, html, flags=re.DOTALL)


@cache
def _markdown() -> MarkdownIt:
    from markdown_it import MarkdownIt

    # Data can talk a model into writing an address that carries other data away, so nothing becomes a link. Entities
    # stay as typed too, or they could spell a figure that the check never saw.
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    return parser.disable(["image", "link", "autolink", "reference", "entity"])


def _rows(result: Result, output: Output, room: _Room, titled: bool) -> _Block:
    """An output's table. It is `titled` unless a chart above it already is."""
    data = output.table.data
    title = one_line(output.title, 200) if titled and len(result.outputs) > 1 else ""
    wide, narrow = (
        preview(data, most if data.num_rows <= most else most * 5 // 12, room.columns, room.cell_chars)
        for most in (room.rows, min(room.rows, _TEXT_ROWS))
    )
    note = wide.extent(data) + ("" if output.table.complete else " · incomplete")
    if len(wide.rows) < data.num_rows or len(wide.headings) < data.num_columns:
        place = result.outputs.index(output)
        note += f" · see the rest with the Answer's `.explore({place or ''})`" + " or `%zeus explore`" * (not place)
    heading = f'<div class="zn-output"><strong>{escape(title)}</strong></div>' if title else ""
    html = f'{heading}<div class="zn-rows">{wide.html()}<div class="zn-note">{message_html(note)}</div></div>'
    listed = ["", *filter(None, [title]), *narrow.lines(), f"({narrow.extent(data)})"]
    return _Block(html if data.num_columns else "", "\n".join(listed) if data.num_rows else "")


def _evidence_html(result: Result, room: _Room) -> str:
    line = timeline(result.trace, steps=room.items, chars=room.text_chars // 20, queries=False)
    queries, code = _queries(result, room), _shortened(result.code, room.text_chars, "code")
    held = ["query" if len(queries) == 1 else "queries"] * bool(queries) + ["code"] * bool(code)
    held += ["trace"] * bool(line.steps)
    summary = " and ".join(filter(None, [", ".join(held[:-1]), *held[-1:]])).capitalize()
    denied = result.stop == "denied"
    return render(
        "evidence",
        summary="Planned, not run" if denied and queries else summary,
        unfolded=denied,
        queries=queries,
        calls=len(result.evidence),
        code=code,
        timeline=line,
        origin=_evidence_text(result),
    )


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


def _evidence_text(result: Result) -> str:
    """Who answered, and at what cost."""
    author = clip(result.author, 80)
    if result.replayed:
        author = f"Replayed with no model call · first answered by {author}" if author else "Replayed"
    tokens, seconds = result.trace.usage.total_tokens, result.trace.seconds
    facts = [author, counted(tokens, "token") if tokens else "", duration(seconds) if seconds else ""]
    return " · ".join(filter(None, facts))
