"""A chart as a small still image. It needs no script, so it shows wherever the notebook is opened."""

from html import escape

import numpy as np

from zeus_nb.agent.summary import is_label
from zeus_nb.core.wording import clip, printable, text_width
from zeus_nb.display.cells import written
from zeus_nb.display.charts.axes import Axis, axis_for, named_axis
from zeus_nb.display.charts.chart import COLOURS, INK, Chart, Series, Values

_WIDTH = 540
_PLOT_HEIGHT = 210
_LINE_HEIGHT = 16
# An image cannot measure its text, so room is left by the width of a broad letter.
_LETTER = 6.6
_DOTTED_POINTS = 40


class _Canvas:
    """Shapes around a plot area. `left`, `right`, `top` and `bottom` are the edges of that area."""

    def __init__(self, left: float, right: float, top: float, height: float) -> None:
        self.left, self.right, self.top, self.bottom = left, right, top, top + height
        self.shapes: list[str] = []

    def text(self, x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> None:
        self.shapes.append(f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}" {style}>{escape(words)}</text>')

    def rule(self, x: float, y: float, to_x: float, to_y: float, strong: bool = False) -> None:
        opacity = 0.7 if strong else 0.2
        self.shapes.append(f'<path d="M{x:.1f} {y:.1f}L{to_x:.1f} {to_y:.1f}" stroke="{INK}" opacity="{opacity}"/>')

    def box(self, x: float, y: float, width: float, height: float, colour: str = COLOURS[0]) -> None:
        size = f'width="{width:.1f}" height="{height:.1f}"'
        self.shapes.append(f'<rect x="{x:.1f}" y="{y:.1f}" {size} rx="1.5" fill="{colour}"/>')

    def stroke(self, path: str, colour: str, width: float, opacity: float = 1) -> None:
        look = f'stroke="{colour}" stroke-width="{width}" opacity="{opacity}"'
        self.shapes.append(f'<path d="{path}" {look} fill="none" stroke-linecap="round" stroke-linejoin="round"/>')

    def finish(self, below: str, beside: str, notes: tuple[str, ...]) -> str:
        """The whole image, with a title for each axis and the notes beneath."""
        self.text((self.left + self.right) / 2, self.bottom + 30, clip(below, 56), style='font-weight="600"')
        middle, room = (self.top + self.bottom) / 2, int((self.bottom + self.top) / _LETTER)
        turned = f'font-weight="600" transform="rotate(-90 8 {middle:.1f})"'
        self.text(8, middle, clip(beside, max(room, 6)), style=turned)
        for number, note in enumerate(notes):
            self.text(2, self.bottom + 48 + number * _LINE_HEIGHT, note, "start", 'font-style="italic"')
        height = round(self.bottom + 40 + len(notes) * _LINE_HEIGHT)
        size = f'width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
        font = f'font-family="system-ui,Helvetica,Arial,sans-serif" font-size="11.5" fill="{INK}"'
        return printable(f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{"".join(self.shapes)}</svg>')


def to_svg(chart: Chart) -> str:
    return _bars(chart) if chart.kind == "bar" else _plot(chart)


def _bars(chart: Chart) -> str:
    (series,) = chart.series
    names = [clip(name, 14 if text_width(name) > len(name) else 28) for name in series.x]
    figures = written("", [None if np.isnan(value) else value for value in series.y.tolist()])
    pitch = 28 if len(names) <= 6 else 22 if len(names) <= 16 else 17
    canvas = _Canvas(36 + _room(names), _WIDTH - 10 - _room(figures), 14, pitch * len(names))
    axis = axis_for(series.y, zero=True)
    for mark, label in axis.ticks[:: 1 if _room([label for _, label in axis.ticks]) < 40 else 2]:
        x = float(axis.place(mark, canvas.left, canvas.right))
        canvas.rule(x, canvas.top, x, canvas.bottom, strong=mark == 0)
        canvas.text(x, canvas.bottom + 11, label)
    zero = float(axis.place(0, canvas.left, canvas.right))
    ends = axis.place(np.nan_to_num(series.y), canvas.left, canvas.right)
    for row, (name, figure, end) in enumerate(zip(names, figures, ends, strict=True)):
        y = canvas.top + (row + 0.5) * pitch
        canvas.text(canvas.left - 7, y, name, "end")
        canvas.box(min(zero, end), y - pitch * 0.34, abs(end - zero), pitch * 0.68)
        canvas.text(max(zero, end) + 5, y, figure, "start")
    return canvas.finish(chart.y_label, chart.x_label, chart.notes)


def _plot(chart: Chart) -> str:
    xs = np.concatenate([series.x for series in chart.series])
    across = axis_for(xs, padded=chart.kind == "scatter", plain=is_label(chart.x_label))
    if chart.x_names:
        across = named_axis([clip(name, 10) for name in chart.x_names])
    ys = np.concatenate([series.y for series in chart.series])
    up = axis_for(ys, zero=chart.kind == "hist", padded=True)
    left = 36 + _room([label for _, label in up.ticks])
    legend = _legend(chart.series, left)
    canvas = _Canvas(left, _WIDTH - 30, 10 + (legend[-1][1] + 6 if legend else 0), _PLOT_HEIGHT)
    for (x, y, name), colour in zip(legend, COLOURS, strict=False):
        canvas.box(x, y - 4, 9, 9, colour)
        canvas.text(x + 13, y, name, "start")
    _grid(canvas, across, up)
    for series, colour in zip(chart.series, COLOURS, strict=False):
        points = across.place(series.x, canvas.left, canvas.right), up.place(series.y, canvas.bottom, canvas.top)
        {"line": _line, "scatter": _dots, "hist": _bins}[chart.kind](canvas, *points, colour)
    return canvas.finish(chart.x_label, chart.y_label, chart.notes)


def _legend(lines: tuple[Series, ...], left: float) -> list[tuple[float, float, str]]:
    entries, x, y = [], left, 8.0
    for name in [clip(line.name, 28) for line in lines if len(lines) > 1]:
        if x + 13 + _room([name]) > _WIDTH:
            x, y = left, y + _LINE_HEIGHT
        entries.append((x, y, name))
        x += 28 + _room([name])
    return entries


def _grid(canvas: _Canvas, across: Axis, up: Axis) -> None:
    for mark, label in up.ticks:
        y = float(up.place(mark, canvas.bottom, canvas.top))
        canvas.rule(canvas.left, y, canvas.right, y, strong=mark == 0)
        canvas.text(canvas.left - 7, y, label, "end")
    for mark, label in across.ticks[:: 1 if _room([label for _, label in across.ticks]) < 70 else 2]:
        x = float(across.place(mark, canvas.left, canvas.right))
        canvas.rule(x, canvas.bottom, x, canvas.bottom + 4, strong=True)
        canvas.text(x, canvas.bottom + 13, label)


def _line(canvas: _Canvas, xs: Values, ys: Values, colour: str) -> None:
    """A missing value breaks the line. A point with no neighbour is drawn as a dot, or it would not be seen."""
    known = ~np.isnan(ys)
    joined, continued = np.append(False, known[:-1]), np.append(known[1:], False)
    points = zip(joined[known].tolist(), xs[known].tolist(), ys[known].tolist(), strict=True)
    path = "".join(f"{'L' if join else 'M'}{x:.1f} {y:.1f}" for join, x, y in points)
    few = len(xs) <= _DOTTED_POINTS
    canvas.stroke(path, colour, 2 if few else 1.2)
    dotted = known if few else known & ~joined & ~continued
    _dots(canvas, xs[dotted], ys[dotted], colour)


def _dots(canvas: _Canvas, xs: Values, ys: Values, colour: str) -> None:
    few = len(xs) <= 5 * _DOTTED_POINTS
    dots = [f"M{x:.1f} {y:.1f}h.01" for x, y in zip(xs.tolist(), ys.tolist(), strict=True)]
    # One path is one coat of paint. Several thin coats let a crowd of points look darker than a few.
    coats = 1 if few else 8
    for coat in range(coats):
        canvas.stroke("".join(dots[coat::coats]), colour, 6 if few else 4, 1 if few else 0.45)


def _bins(canvas: _Canvas, edges: Values, tops: Values, colour: str) -> None:
    for start, end, top in zip(edges[:-1], edges[1:], tops, strict=True):
        # A bin with a single row in a million still gets a sliver.
        if height := canvas.bottom - top:
            canvas.box(start + 0.5, canvas.bottom - max(height, 1), end - start - 1, max(height, 1), colour)


def _room(texts: list[str]) -> float:
    return _LETTER * max(map(text_width, texts), default=0)
