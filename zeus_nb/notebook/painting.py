"""Paints a run into the cell that asked: first its progress, and then its answer in the same place."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from IPython.display import DisplayHandle

from zeus_nb.client.run import wait_with_status
from zeus_nb.core.outputs import ChartSpec, Output
from zeus_nb.display import Bundle, answer_outputs, status_bundle
from zeus_nb.display.frontend import kernel, publish

if TYPE_CHECKING:
    import pandas as pd

    from zeus_nb.client.answer import Answer
    from zeus_nb.client.run import Run

_BACKGROUND_CHARTS = 3


class CellPainter:
    """A run's place in a cell. It is made when first shown, and then redrawn, from any thread."""

    def __init__(self) -> None:
        self.redraws = kernel() is not None
        self.shown = False
        self._handle: Any = DisplayHandle()
        self._reserved: list[Any] = []

    def show(self, bundle: Bundle) -> None:
        (self._handle.update if self.shown and self.redraws else self._handle.display)(bundle, raw=True)
        self.shown = True

    def reserve(self) -> None:
        """Keep empty outputs for the charts and tables. A cell that has finished can be redrawn, but not added to."""
        self._reserved = [DisplayHandle() for _ in range(2 * _BACKGROUND_CHARTS * self.redraws)]
        for handle in self._reserved:
            handle.display({}, raw=True)

    def clear(self) -> None:
        for handle in (self._handle, *self._reserved) if self.redraws else ():
            handle.update({}, raw=True)

    def show_answer(self, answer: Answer) -> None:
        first, *rest = answer_outputs(answer.result, _BACKGROUND_CHARTS if self._reserved else None)
        self.show(first)
        for handle, bundle in zip(self._reserved, rest, strict=False):
            handle.update(bundle, raw=True)
        if rest and not self._reserved:
            publish(rest)


def show_chart(frame: pd.DataFrame, spec: ChartSpec) -> None:
    """Draw the rows of `%zeus sql` as its flags ask, or say why they cannot be."""
    import pyarrow as pa

    from zeus_nb.core.table import Table
    from zeus_nb.display.answer import chart_or_note
    from zeus_nb.display.charts import chart_bundle
    from zeus_nb.zeus.arguments import reasons_incomplete

    table = Table(pa.Table.from_pandas(frame, preserve_index=False), cut=reasons_incomplete(frame))
    if chart := chart_or_note(Output(table=table, asked=spec)):
        publish([status_bundle("", [chart]) if isinstance(chart, str) else chart_bundle(chart)])


def follow(run: Run, painter: CellPainter) -> Answer:
    """Show the run's progress until it ends, and then its answer."""
    try:
        answer = wait_with_status(run, painter.show if painter.redraws else None)
    except BaseException:
        run.stop()
        if painter.shown and painter.redraws:
            painter.show(status_bundle("No answer."))
        raise
    painter.show_answer(answer)
    return answer
