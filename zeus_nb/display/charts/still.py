"""A chart as a still image. It needs no script, so it shows in exports and wherever the notebook is opened."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from zeus_nb.display.charts.canvas import Canvas, Point, measure
from zeus_nb.display.charts.chart import (
    HEAT_INK,
    INK,
    WIDTH,
    Axis,
    Chart,
    Panel,
    Scale,
    Series,
    Values,
    axis_for,
    heat_colour,
    shortened,
)

_PANEL_GAP = 20


@dataclass(frozen=True)
class _Frame:
    """One panel's plot area, and the way from a key and a value to a point in it."""

    left: float
    right: float
    top: float
    bottom: float
    keys: Axis
    values: Axis
    sideways: bool

    def points(self, keys: Values, values: Values) -> list[Point]:
        if self.sideways:
            xs, ys = self.values.place(values, self.left, self.right), self.keys.place(keys, self.top, self.bottom)
        else:
            xs, ys = self.keys.place(keys, self.left, self.right), self.values.place(values, self.bottom, self.top)
        return list(zip(xs.tolist(), ys.tolist(), strict=True))

    def box(self, start: float, end: float, low: float, high: float) -> list[Point]:
        return self.points(np.array([start, end, end, start, start]), np.array([low, low, high, high, low]))


def to_canvas(chart: Chart) -> Canvas:
    canvas = Canvas()
    top = _heading(canvas, chart)
    rows, columns = chart.grid
    keys, values = _key_axis(chart), [value_axis(chart, panel) for panel in chart.panels]
    ups = [keys] if chart.sideways else values
    labels = max(measure(label) for axis in ups for _, label in [*axis.ticks, (0, "")])
    titled = not chart.sideways and chart.kind != "heatmap" and chart.shares_y and bool(chart.panels[0].y.label)
    left = 14 + 1.06 * labels + 22 * titled
    gap = _PANEL_GAP + (0 if chart.shares_y or chart.sideways else labels + 8)
    width = (WIDTH - 24 - left - gap * (columns - 1)) / columns
    angle, foot = _tick_layout(chart, keys, width)
    pitch = chart.panel_height + foot + 26 * bool(chart.panels[0].title)
    for number, panel in enumerate(chart.panels):
        row, column = divmod(number, columns)
        x, bottom = left + column * (width + gap), top + (row + 1) * pitch - foot
        frame = _Frame(x, x + width, bottom - chart.panel_height, bottom, keys, values[number], chart.sideways)
        canvas.text((x, frame.top - 12), shortened([panel.title], int(width / 7))[0], 0, bold=True)
        _grid(canvas, chart, frame, angle, labelled=not column or not (chart.shares_y or chart.sideways))
        _MARKS[chart.kind](canvas, chart, panel, frame)
    bottom, measured = top + rows * pitch, chart.panels[0].y.label * chart.shares_y
    canvas.text(((left + WIDTH - 24) / 2, bottom + 8), measured if chart.sideways else chart.x.label)
    if titled:
        canvas.text((10, (top + bottom - foot) / 2), shortened([measured], 42)[0], angle=90)
    canvas.height = bottom + 22
    return canvas


def _heading(canvas: Canvas, chart: Chart) -> float:
    """Draws the title, the notes and the legend, and gives the height that they take."""
    y = -4.0
    for lines, size, bold in zip(chart.heading, (15, 11.5), (True, False), strict=True):
        for line in lines:
            y += size + 5
            canvas.text((4, y), line, 0, size=size, bold=bold)
    legend, title = chart.legend, chart.legend_title
    entries = [*zip(shortened(list(legend), 30), legend.values(), strict=True)]
    if chart.kind == "heatmap":
        (low, high), scale = chart.heat_range, chart.panels[0].y
        ticks = axis_for(scale, np.array([low, high]), 6, margin=0).ticks
        entries, title = [(label, heat_colour(mark, low, high)) for mark, label in ticks], scale.label
    if entries:
        y += 24
        canvas.text((4, y), title and f"{title}:", 0)
    x = 4 + (1.06 * measure(title) + 14 if title else 0)
    for name, colour in entries:
        if x + 15 + measure(name) > WIDTH:
            x, y = 4, y + 18
        canvas.shape([[(x, y - 5), (x + 10, y - 5), (x + 10, y + 5), (x, y + 5)]], colour)
        canvas.text((x + 15, y), name, 0)
        x += 30 + 1.06 * measure(name)
    return y + (12 if chart.panels[0].title else 22)


def _key_axis(chart: Chart) -> Axis:
    scale = chart.x
    if scale.names:
        scale = Scale(label="", names=tuple(shortened(scale.names, 32 if chart.sideways else 18)))
    xs = np.concatenate([series.x for panel in chart.panels for series in panel.series])
    return axis_for(scale, xs, chart.x_ticks, margin=0 if chart.kind == "area" else 0.03)


def value_axis(chart: Chart, own: Panel) -> Axis:
    """The axis that a panel's values are read from."""
    if chart.kind == "heatmap":
        names = shortened(chart.heat_rows, 28)
        return Axis(len(names) - 0.5, -0.5, list(enumerate(names)))
    panels = chart.panels if chart.shares_y else (own,)
    ends = [end.ravel() for panel in panels for span in _spans(chart, panel) for end in span[1:]]
    ends += [far for panel in panels for series in panel.series for far in series.outliers]
    margin = 0.05
    if chart.kind == "bar" and not chart.stack:
        # The figures at the bars' ends need room too.
        margin = 0.16 * chart.grid[1] if chart.sideways else 0.09
    ticks = chart.x_ticks if chart.sideways else 7 if chart.grid[0] == 1 else 4
    return axis_for(own.y, np.concatenate(ends), ticks, zero=chart.kind in ("bar", "area", "hist"), margin=margin)


def _spans(chart: Chart, panel: Panel) -> list[tuple[Values, Values]]:
    """Where each series' marks start and end. Stacked bars go up from zero if positive, and down if negative."""
    if not chart.stack:
        return [(np.zeros(len(series.y)), series.y) for series in panel.series]
    spans, reached = [], np.zeros((2, max(len(chart.x.names), len(panel.series[0].y))))
    for series in panel.series:
        places = series.x.astype(int) if chart.kind == "bar" else np.arange(len(series.y))
        side = ((series.y < 0) & (chart.kind == "bar")).astype(int)
        starts = reached[side, places]
        reached[side, places] += np.nan_to_num(series.y)
        spans.append((starts, starts + series.y))
    return spans


def _tick_layout(chart: Chart, keys: Axis, width: float) -> tuple[int, float]:
    """The angle of the labels under a panel, and the height that they take. Periods are thinned rather than turned."""
    widest = max(measure(label) for _, label in [*keys.ticks, (0, "")])
    if chart.sideways or not chart.x.names or chart.x.ordered or (widest + 6) * len(keys.ticks) <= width:
        return 0, 28
    return 45, 26 + 0.72 * widest


def _grid(canvas: Canvas, chart: Chart, frame: _Frame, angle: int, labelled: bool) -> None:
    across, up = (frame.values, frame.keys) if chart.sideways else (frame.keys, frame.values)
    for mark, label in up.ticks:
        y = float(up.place(mark, *((frame.top, frame.bottom) if chart.sideways else (frame.bottom, frame.top))))
        if not chart.sideways and chart.kind != "heatmap":
            canvas.shape([[(frame.left, y), (frame.right, y)]], INK, 1, 0.2 if mark else 0.55)
        canvas.text((frame.left - 8, y), label * labelled, 1)
    widest = 12 if angle else 8 + max(measure(label) for _, label in [*across.ticks, (0, "")])
    for mark, label in across.ticks[:: math.ceil(widest * len(across.ticks) / (frame.right - frame.left + 20)) or 1]:
        x = float(across.place(mark, frame.left, frame.right))
        if chart.sideways or chart.kind == "scatter":
            canvas.shape([[(x, frame.top), (x, frame.bottom)]], INK, 1, 0.2 if mark else 0.55)
        elif not chart.x.names:
            canvas.shape([[(x, frame.bottom), (x, frame.bottom + 4)]], INK, 1, 0.55)
        canvas.text((x, frame.bottom + (10 if angle else 14)), label, 1 if angle else 0.5, angle=angle)


def _slot(chart: Chart, series: Series) -> tuple[float, float]:
    """Where a series' bar or box starts, from the middle of its category, and how wide it is."""
    abreast = [series.name] if chart.stack or not chart.legend else list(chart.legend)
    width = (0.72 if len(chart.x.names) > 2 or len(abreast) > 1 else 0.4) / len(abreast)
    return (abreast.index(series.name) - len(abreast) / 2) * width, width


def _bars(canvas: Canvas, chart: Chart, panel: Panel, frame: _Frame) -> None:
    for series, (starts, ends) in zip(panel.series, _spans(chart, panel), strict=True):
        offset, width = _slot(chart, series)
        bars = [bar for bar in zip(series.x + offset, starts, ends, strict=True) if not math.isnan(bar[2])]
        canvas.shape((frame.box(x, x + width, start, end) for x, start, end in bars), series.colour)
        tips = frame.points(series.x + offset + width / 2, ends)
        for (x, y), end, label in zip(tips, ends, chart.mark_labels(panel, series), strict=True):
            if chart.sideways:
                canvas.text((x + (-5 if end < 0 else 5), y), label, int(end < 0), size=11)
            else:
                canvas.text((x, y + (9 if end < 0 else -9)), label, size=11)


def _lines(canvas: Canvas, chart: Chart, panel: Panel, frame: _Frame) -> None:
    """A missing value breaks a line. A point with no neighbour is drawn as a dot, or it would not be seen."""
    for series, (starts, ends) in zip(panel.series, _spans(chart, panel), strict=True):
        points, floor = frame.points(series.x, ends), frame.points(series.x, starts)
        breaks = [-1, *np.flatnonzero(np.isnan(ends)).tolist(), len(points)]
        stretches = [slice(before + 1, after) for before, after in pairwise(breaks)]
        if chart.kind == "area":
            areas = (points[part] + floor[part][::-1] for part in stretches)
            canvas.shape(areas, series.colour, opacity=0.6 if chart.stack else 0.25)
        canvas.shape((points[part] for part in stretches), series.colour, 2 if len(points) <= 120 else 1.2)
        every_point = chart.kind == "line" and len(points) <= 40
        dotted = [points[part] for part in stretches if every_point or len(points[part]) == 1]
        canvas.shape(([point] for run in dotted for point in run), series.colour, 6)


def _dots(canvas: Canvas, chart: Chart, panel: Panel, frame: _Frame) -> None:
    clouds = [frame.points(series.x, series.y) for series in panel.series]
    # One shape is one coat of paint. Several thin coats let a crowd look darker than a few, and no colour hide another.
    coats = 4
    for coat in range(coats):
        for series, points in zip(panel.series, clouds, strict=True):
            spots = dict.fromkeys((round(x), round(y)) for x, y in points[coat::coats])
            canvas.shape(([spot] for spot in spots), series.colour, *chart.dots)


def _bins(canvas: Canvas, chart: Chart, panel: Panel, frame: _Frame) -> None:
    # A bin with a single row in a million still gets a sliver.
    sliver = (frame.values.high - frame.values.low) / (frame.bottom - frame.top)
    for series, (starts, ends) in zip(panel.series, _spans(chart, panel), strict=True):
        gap = 0.03 * (series.x[1] - series.x[0])
        bins = zip(series.x[:-1] + gap, series.x[1:] - gap, starts, ends, strict=True)
        boxes = (frame.box(x, to, low, max(high, low + sliver)) for x, to, low, high in bins if high > low)
        canvas.shape(boxes, series.colour, opacity=0.6 if chart.legend and not chart.stack else 1)


def _boxes(canvas: Canvas, chart: Chart, panel: Panel, frame: _Frame) -> None:
    for series in panel.series:
        offset, width = _slot(chart, series)
        for x, (low, lower, median, upper, high), far in zip(series.x, series.y, series.outliers, strict=True):
            start, middle, end = (x + offset + width * share for share in (0.12, 0.5, 0.88))
            whiskers = [frame.box(middle, middle, *ends)[1:3] for ends in ((low, lower), (upper, high))]
            box = frame.box(start, end, lower, upper)
            canvas.shape([box], series.colour, opacity=0.4)
            canvas.shape([box, *whiskers, frame.box(start, end, median, median)[:2]], series.colour, 1.5)
            canvas.shape(([point] for point in frame.points(np.full(len(far), middle), far)), series.colour, 4, 0.7)


def _cells(canvas: Canvas, chart: Chart, panel: Panel, frame: _Frame) -> None:
    (low, high), rows = chart.heat_range, chart.heat_rows
    half_x = 0.5 - 0.75 * len(chart.x.names) / (frame.right - frame.left)
    half_y = 0.5 - 0.75 * len(rows) / (frame.bottom - frame.top)
    shades: dict[str, list[list[Point]]] = {}
    for series in panel.series:
        row = rows.index(series.name)
        middles = frame.points(series.x, np.full(len(series.x), row))
        for x, value, middle, label in zip(series.x, series.y, middles, chart.mark_labels(panel, series), strict=True):
            if not math.isnan(value):
                cell = frame.box(x - half_x, x + half_x, row - half_y, row + half_y)[:4]
                shades.setdefault(heat_colour(value, low, high), []).append(cell)
                canvas.text(middle, label, size=11, colour=HEAT_INK)
    for colour, cells in shades.items():
        canvas.shape(cells, colour)


_MARKS = {
    "bar": _bars,
    "line": _lines,
    "area": _lines,
    "scatter": _dots,
    "hist": _bins,
    "box": _boxes,
    "heatmap": _cells,
}
