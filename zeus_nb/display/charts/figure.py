"""A chart as a plotly figure, for those who want to explore it or change it."""

from html import escape

import numpy as np
import plotly.graph_objects as go

from zeus_nb.display.charts.chart import COLOURS, INK, Chart, Series

# With no background of its own, a figure suits a light page and a dark one.
_CLEAR, _FAINT = "rgba(0,0,0,0)", "rgba(128,128,128,0.25)"


def to_figure(chart: Chart) -> go.Figure:
    figure = go.Figure([_trace(chart, series) for series in chart.series])
    across, up = (chart.y_label, chart.x_label) if chart.kind == "bar" else (chart.x_label, chart.y_label)
    figure.update_layout(
        xaxis_title_text=_literal(across),
        yaxis_title_text=_literal(up),
        title={"text": ". ".join(chart.notes), "font_size": 13},
        colorway=COLOURS,
        font_color=INK,
        paper_bgcolor=_CLEAR,
        plot_bgcolor=_CLEAR,
        showlegend=len(chart.series) > 1,
        margin={"t": 40 if chart.notes else 20, "r": 20},
    )
    for update in (figure.update_xaxes, figure.update_yaxes):
        update(gridcolor=_FAINT, zerolinecolor=_FAINT)
    if chart.x_names:
        figure.update_xaxes(tickvals=list(range(len(chart.x_names))), ticktext=list(map(_literal, chart.x_names)))
    if chart.kind == "bar":
        figure.update_yaxes(type="category", autorange="reversed", automargin=True, dtick=1, ticksuffix=" ")
        figure.update_layout(height=max(260, 120 + 24 * len(chart.series[0].x)))
    return figure


def _trace(chart: Chart, series: Series) -> go.Bar | go.Scatter:
    name = _literal(series.name)
    if chart.kind == "bar":
        return go.Bar(name=name, x=series.y.tolist(), y=_told_apart(series.x.tolist()), orientation="h")
    if chart.kind == "hist":
        middles = (series.x[:-1] + series.x[1:]) / 2
        return go.Bar(name=name, x=middles.tolist(), y=series.y.tolist(), width=np.diff(series.x).tolist())
    mode = "markers" if chart.kind == "scatter" else "lines+markers" if len(series.x) <= 40 else "lines"
    return go.Scatter(name=name, x=series.x.tolist(), y=series.y.tolist(), mode=mode)


def _told_apart(names: list[str]) -> list[str]:
    """plotly would stack bars that share a name, so a repeat gets its row's number."""
    return [_literal(name if name not in names[:row] else f"{name} (row {row + 1})") for row, name in enumerate(names)]


def _literal(text: str) -> str:
    """plotly reads tags, links and TeX in its labels."""
    return escape(text, quote=False).replace("$", "&#36;")
