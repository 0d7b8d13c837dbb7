"""A chart as plotly's JSON. It is plain data, so showing a chart does not import plotly."""

import math
from collections.abc import Sequence
from html import escape
from itertools import pairwise
from typing import Any

import numpy as np

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.wording import printable
from zeus_nb.display.charts.canvas import FONT
from zeus_nb.display.charts.chart import (
    HEAT_INK,
    INK,
    WIDTH,
    Chart,
    Panel,
    Scale,
    Series,
    Values,
    axis_for,
    heat_colour,
    shortened,
    time_step,
)
from zeus_nb.display.charts.still import value_axis

# With no background of its own, a figure suits a light page and a dark one.
_CLEAR, _FAINT = "rgba(0,0,0,0)", "rgba(128,128,128,0.2)"
_PANEL_GAP = 64


def to_plotly(chart: Chart) -> JsonObject:
    """The figure's `data` and `layout`."""
    layout = _layout(chart)
    traces: list[JsonObject] = []
    for number, panel in enumerate(chart.panels):
        suffix = str(number + 1) if number else ""
        layout[f"xaxis{suffix}"], layout[f"yaxis{suffix}"] = _axes(chart, number)
        if panel.title:
            layout["annotations"].append(_panel_title(panel, suffix))
        drawn = [_heatmap(chart, panel)] if chart.kind == "heatmap" else [_trace(chart, panel, s) for s in panel.series]
        for trace in drawn:
            listed = any(other["name"] == trace["name"] for other in traces)
            traces.append(trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}", "showlegend": not listed})
    return {"data": traces, "layout": layout}


def _layout(chart: Chart) -> JsonObject:
    titles, notes = chart.heading
    lines = [f"<b>{_literal(line)}</b>" for line in titles]
    lines += [f'<span style="font-size:11.5px">{_literal(line)}</span>' for line in notes]
    top = 22 + 20 * len(lines) + 22 * bool(chart.panels[0].title)
    rows = chart.grid[0]
    title = {"text": "<br>".join(lines), "font": {"size": 15}, "x": 0.005, "y": 1, "yanchor": "top"}
    layout = {
        "template": {},
        "title": title | {"pad": {"t": 22 if len(lines) > 1 else 10}},
        "width": WIDTH,
        "height": top + rows * chart.panel_height + (rows - 1) * _PANEL_GAP + 56,
        "margin": {"t": top, "r": 24, "b": 56, "l": 56},
        "font": {"family": FONT, "size": 12, "color": INK},
        "paper_bgcolor": _CLEAR,
        "plot_bgcolor": _CLEAR,
        "showlegend": bool(chart.legend) and chart.kind != "heatmap",
        "legend": {"title": {"text": _literal(chart.legend_title), "font": {"size": 12}}, "tracegroupgap": 0},
        "modebar": {"bgcolor": _CLEAR, "color": "rgba(128,128,128,0.6)", "activecolor": INK},
        "hovermode": "closest",
        "barmode": "relative" if chart.stack else "overlay" if chart.kind == "hist" else "group",
        "bargap": 0.28,
        "boxmode": "group" if chart.legend else "overlay",
        "annotations": [],
    }
    if chart.kind == "heatmap":
        low, high = chart.heat_range
        shades = [[step / 16, heat_colour(low + (high - low) * step / 16, low, high)] for step in range(17)]
        bar = {"thickness": 10, "outlinewidth": 0, **_number_ticks(chart.panels[0].y)}
        layout["coloraxis"] = {"colorscale": shades, "cmin": low, "cmax": high, "colorbar": bar}
    return layout


def _panel_title(panel: Panel, suffix: str) -> JsonObject:
    place = {"xref": f"x{suffix} domain", "yref": f"y{suffix} domain", "x": 0, "y": 1}
    text = f"<b>{_literal(shortened([panel.title], 30)[0])}</b>"
    return {"text": text, "showarrow": False, "xanchor": "left", "yanchor": "bottom", **place}


def _axes(chart: Chart, number: int) -> tuple[JsonObject, JsonObject]:
    """The axes of one panel: across the page, and up it."""
    (rows, columns), panel = chart.grid, chart.panels[number]
    row, column = divmod(number, columns)
    keys, values = _axis(chart.x, _x_ticks(chart)), _axis(panel.y, _number_ticks(panel.y))
    keys["showgrid"] = keys["zeroline"] = chart.kind == "scatter"
    if chart.kind == "heatmap":
        values = _axis(Scale(label=chart.legend_title), _name_ticks(chart.heat_rows, 28)) | {"showgrid": False}
    if chart.kind == "bar":
        # plotly leaves no room for the figures at the bars' ends.
        ends = value_axis(chart, panel)
        values["autorangeoptions"] = {"include": [ends.low, ends.high]}
    across, up = (values, keys) if chart.sideways else (keys, values)
    if chart.sideways or chart.kind == "heatmap":
        up |= {"autorange": "reversed", "title": {"text": ""}}
    if number:
        keys["matches"] = "y" if chart.sideways else "x"
        if chart.shares_y:
            values["matches"] = "x" if chart.sideways else "y"
    if column and "matches" in up:
        up["showticklabels"] = False
    if column or (not chart.shares_y and up is values):
        up["title"] = {"text": ""}
    if number + columns < len(chart.panels):
        across["title"] = {"text": ""}
    suffix = str(number + 1) if number else ""
    gap = _PANEL_GAP / (rows * chart.panel_height + (rows - 1) * _PANEL_GAP)
    across |= {"anchor": f"y{suffix}", "domain": _domain(column, columns, 0.04 if chart.shares_y else 0.1)}
    return across, up | {"anchor": f"x{suffix}", "domain": _domain(rows - 1 - row, rows, gap)}


def _domain(place: int, count: int, gap: float) -> list[float]:
    size = (1 - gap * (count - 1)) / count
    return [round(place * (size + gap), 4), round(place * (size + gap) + size, 4)]


def _axis(scale: Scale, ticks: JsonObject) -> JsonObject:
    title = {"text": _literal(scale.label), "font": {"size": 12}, "standoff": 10}
    lines = {"gridcolor": _FAINT, "zerolinecolor": "rgba(128,128,128,0.5)", "ticks": "outside", "tickcolor": _CLEAR}
    return {"title": title, "automargin": True, **lines, **ticks}


def _x_ticks(chart: Chart) -> JsonObject:
    scale, ticks = chart.x, chart.x_ticks
    if scale.names:
        named = _name_ticks(scale.names, 32 if chart.sideways else 18)
        crowded = scale.ordered and len(scale.names) * max(map(len, scale.names)) > 80 / chart.grid[1]
        return named | {"tickmode": "auto", "nticks": ticks + 1} if crowded and not chart.sideways else named
    xs = np.concatenate([series.x for panel in chart.panels for series in panel.series])
    if not scale.grain:
        # Left to itself, plotly puts a tick at 2019.5.
        marks = axis_for(scale, xs, ticks).ticks
        whole = len(marks) > 1 and marks[1][0] - marks[0][0] == 1
        return _number_ticks(scale) | ({"dtick": 1} if whole else {})
    dated = {"type": "date", "hoverformat": scale.grain.format, "tickcolor": _FAINT, "tickangle": 0}
    step = time_step(xs.min(), xs.max(), scale.grain, ticks)
    if scale.grain.unit in "YM":
        return dated | {"dtick": f"M{step.step * (12 if step.unit == 'Y' else 1)}", "tickformat": step.format}
    return dated | ({"dtick": 86_400_000} if (scale.grain.unit, step.unit, step.step) == ("D", "D", 1) else {})


def _name_ticks(names: Sequence[str], letters: int) -> JsonObject:
    whole, short = list(map(_literal, names)), list(map(_literal, shortened(names, letters)))
    ticks = {"type": "category", "categoryorder": "array", "categoryarray": whole, "tickmode": "array"}
    return ticks | {"tickvals": whole, "ticktext": short}


def _number_ticks(scale: Scale) -> JsonObject:
    numbers = scale.numbers
    if numbers.fraction:
        return {"tickformat": ".2~%"}
    if not numbers.commas:
        return {"tickformat": "d"} if not numbers.decimals else {}
    return {"tickprefix": _literal(numbers.currency), "ticksuffix": "%" * numbers.percent, "separatethousands": True}


def _trace(chart: Chart, panel: Panel, series: Series) -> JsonObject:
    name = _literal(series.name)
    trace: JsonObject = {"name": name, "legendgroup": name, "marker": {"color": series.colour}}
    keys, values = ("y", "x") if chart.sideways else ("x", "y")
    if chart.kind == "hist":
        return trace | _bins(chart, series)
    trace[keys] = _places(chart.x, series.x)
    if chart.kind == "box":
        marks = dict(zip(("lowerfence", "q1", "median", "q3", "upperfence"), series.y.T.tolist(), strict=True))
        outliers = {values: [far.tolist() for far in series.outliers], "boxpoints": "outliers"}
        look = {"marker": {"color": series.colour, "size": 4}, "line": {"width": 1.5}, "offsetgroup": name}
        return trace | marks | outliers | look | {"type": "box", "orientation": "h" if chart.sideways else "v"}
    trace[values] = _numbers(series.y)
    key = f"%{{{keys}}}" if chart.x.names or chart.x.grain else _hover_number(chart.x, keys)
    if chart.x.names and shortened(chart.x.names, 18) != list(chart.x.names):
        trace["hovertext"], key = trace[keys], "%{hovertext}"
    measure = f"{_literal(panel.y.label or series.name)}: {_hover_number(panel.y, values)}"
    extra = "%{fullData.name}" if chart.legend and panel.y.label else ""
    trace["hovertemplate"] = f"{_literal(chart.x.label)}: {key}<br>{measure}<extra>{extra}</extra>"
    return trace | (_bars(chart, panel, series) if chart.kind == "bar" else _points(chart, series))


def _bars(chart: Chart, panel: Panel, series: Series) -> JsonObject:
    bars = {"type": "bar", "orientation": "h" if chart.sideways else "v"}
    if not any(labels := chart.mark_labels(panel, series)):
        return bars
    look = {"textposition": "outside", "cliponaxis": False, "constraintext": "none", "textfont": {"size": 11}}
    return bars | look | {"text": list(map(_literal, labels))}


def _points(chart: Chart, series: Series) -> JsonObject:
    if chart.kind == "scatter":
        size, opacity = chart.dots
        marker = {"color": series.colour, "size": size, "opacity": opacity}
        return {"type": "scatter", "mode": "markers", "marker": marker}
    dotted = len(series.x) <= (40 if chart.kind == "line" else 1)
    line = {"color": series.colour, "width": 2 if len(series.x) <= 120 else 1.2}
    trace = {"type": "scatter", "mode": "lines+markers" if dotted else "lines", "line": line}
    if chart.kind == "area":
        trace["fillcolor"] = _rgba(series.colour, 0.6 if chart.stack else 0.25)
        trace |= {"stackgroup": "all"} if chart.stack else {"fill": "tozeroy"}
    return trace


def _bins(chart: Chart, series: Series) -> JsonObject:
    edges = series.x.tolist()
    return {
        "type": "bar",
        "x": _numbers((series.x[:-1] + series.x[1:]) / 2),
        "y": _numbers(series.y),
        "width": 0.94 * (edges[1] - edges[0]),
        "opacity": 0.6 if chart.legend and not chart.stack else 1,
        "hovertext": [f"{low:,.10g} to {high:,.10g}" for low, high in pairwise(edges)],
        "hovertemplate": f"{_literal(chart.x.label)}: %{{hovertext}}<br>rows: %{{y:,}}<extra></extra>",
    }


def _heatmap(chart: Chart, panel: Panel) -> JsonObject:
    cells = np.full((len(panel.series), len(chart.x.names)), np.nan)
    texts = np.full(cells.shape, "", dtype=object)
    for row, series in enumerate(panel.series):
        cells[row, series.x.astype(int)] = series.y
        texts[row, series.x.astype(int)] = list(map(_literal, chart.mark_labels(panel, series)))
    trace = {
        "type": "heatmap",
        "name": _literal(panel.title or panel.y.label),
        "x": list(map(_literal, chart.x.names)),
        "y": [_literal(series.name) for series in panel.series],
        "z": list(map(_numbers, cells)),
        "coloraxis": "coloraxis",
        "xgap": 2,
        "ygap": 2,
        "hoverongaps": False,
        "hovertemplate": f"%{{y}}, %{{x}}<br>{_literal(panel.y.label)}: {_hover_number(panel.y, 'z')}<extra></extra>",
    }
    figures = {"text": texts.tolist(), "texttemplate": "%{text}", "textfont": {"size": 11, "color": HEAT_INK}}
    return trace | figures if texts.any() else trace


def _hover_number(scale: Scale, variable: str) -> str:
    numbers = scale.numbers
    digits = ".12~g" if numbers.decimals is None else f".{numbers.decimals}{'%' if numbers.fraction else 'f'}"
    percent = "%" * (numbers.percent and not numbers.fraction)
    return f"{_literal(numbers.currency)}%{{{variable}:{',' * numbers.commas}{digits}}}{percent}"


def _places(scale: Scale, xs: Values) -> list[Any]:
    if scale.names:
        return [_literal(scale.names[int(place)]) for place in xs]
    if scale.grain:
        return list(np.datetime_as_string(xs, "auto" if scale.grain.unit == "s" else "D").tolist())
    return _numbers(xs)


def _numbers(values: Values) -> list[float | None]:
    """JSON has no NaN, and a whole number is shorter without its ".0"."""
    return [None if math.isnan(x) else int(x) if abs(x) < 1e15 and x.is_integer() else x for x in values.tolist()]


def _rgba(colour: str, opacity: float) -> str:
    return "rgba({},{},{},{:.2f})".format(*bytes.fromhex(colour[1:]), opacity)


def _literal(text: str) -> str:
    """plotly reads tags, links, TeX and its own templates in labels."""
    return escape(printable(text), quote=False).replace("$", "&#36;").replace("%{", "%&#123;")
