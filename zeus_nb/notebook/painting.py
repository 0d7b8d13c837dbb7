"""Paints a run into one output of the cell that asked."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from IPython.display import DisplayHandle

from zeus_nb.client.run import wait_with_status
from zeus_nb.display import status_bundle
from zeus_nb.display.frontend import kernel

if TYPE_CHECKING:
    from zeus_nb.client.answer import Answer
    from zeus_nb.client.run import Run


class Output:
    """One output of a cell. It is made when first shown, and then redrawn in place, from any thread."""

    def __init__(self) -> None:
        self.redraws = kernel() is not None
        self.shown = False
        self._handle: Any = DisplayHandle()

    def show(self, bundle: dict[str, Any]) -> None:
        (self._handle.update if self.shown and self.redraws else self._handle.display)(bundle, raw=True)
        self.shown = True


def follow(run: Run, output: Output) -> Answer:
    """Show the run's progress until it ends, and then its answer in the same place."""
    try:
        answer = wait_with_status(run, output.show if output.redraws else None)
    except BaseException:
        run.stop()
        if output.shown and output.redraws:
            output.show(status_bundle("No answer."))
        raise
    output.show(answer._repr_mimebundle_())
    return answer
