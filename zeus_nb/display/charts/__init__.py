"""Charts. `choose` decides what to draw, `build` makes the Chart value, and `interactive` and `still` draw it."""

from base64 import b64encode

from zeus_nb.core.wording import lines
from zeus_nb.display.charts.chart import Chart
from zeus_nb.display.charts.interactive import to_plotly
from zeus_nb.display.charts.still import to_canvas
from zeus_nb.display.page import Bundle


def chart_bundle(chart: Chart) -> Bundle:
    """One output that each reader shows as best it can: live, as an image, in print or as a line of text."""
    canvas = to_canvas(chart)
    return {
        "application/vnd.plotly.v1+json": to_plotly(chart) | {"config": {"displaylogo": False}},
        "image/svg+xml": canvas.svg(chart.title),
        "application/pdf": b64encode(canvas.pdf()).decode(),
        "text/plain": lines([f"[{chart.kind.capitalize()} chart: {chart.title}]"]),
    }
