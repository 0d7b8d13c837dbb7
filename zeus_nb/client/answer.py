"""What a question gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, Unpack

from zeus_nb import display
from zeus_nb.agent.events import ApprovalRequested, QuestionAsked, ToolFailed, ToolStarted
from zeus_nb.agent.options import AskOptions, Options, shows_options
from zeus_nb.agent.trace import Trace
from zeus_nb.client.run import wait_with_status
from zeus_nb.core.outputs import ChartSpec, Output
from zeus_nb.core.wording import clip, counted
from zeus_nb.display.frontend import publish
from zeus_nb.errors import NoAnswerError, SessionError

if TYPE_CHECKING:
    import pandas as pd

    from zeus_nb.agent.result import Result
    from zeus_nb.agent.turn import Stop
    from zeus_nb.client.session import Session
    from zeus_nb.core.json_values import JsonObject
    from zeus_nb.models.base import Usage
    from zeus_nb.notebook.grid import Grid


class Answer:
    """A sentence, its rows and the evidence. Check `ok`: a run that stopped also gives one."""

    def __init__(self, result: Result, session: Session, options: Options) -> None:
        self.result = result
        self._session: Session | None = session
        self._options = options

    @property
    def question(self) -> str:
        return self.result.question

    @property
    def text(self) -> str:
        return self.result.text

    @property
    def stop(self) -> Stop | None:
        """Why there is no answer, or None if there is one."""
        return self.result.stop

    @property
    def complete(self) -> bool:
        """False if any input was cut, so that the figures may describe only part of the data."""
        return self.result.complete

    @property
    def unverified(self) -> list[str]:
        """The figures in `text` that were not found in the rows."""
        return list(self.result.unverified)

    @property
    def warnings(self) -> list[str]:
        return list(self.result.warnings)

    @property
    def choices(self) -> list[str]:
        """With `clarify`: questions that might have been meant."""
        return list(self.result.choices)

    @property
    def code(self) -> str:
        """Python that leaves the same rows in `df`, with no model."""
        return self.result.code

    @property
    def trace(self) -> Trace:
        return self.result.trace

    @property
    def replayed(self) -> bool:
        return self.result.replayed

    @property
    def metadata(self) -> JsonObject:
        return self._options.metadata

    @property
    def tags(self) -> list[str]:
        return list(self._options.tags)

    @property
    def outputs(self) -> tuple[Output, ...]:
        """Each table of the answer, with its `title`, `df` and `chart`."""
        return self.result.outputs

    @property
    def session(self) -> Session:
        if self._session is None:
            raise SessionError("This Answer is a copy, with no connection. Continue it with z.ask(..., session=NAME).")
        return self._session

    @property
    def ok(self) -> bool:
        return self.stop is None

    def raise_for_failure(self) -> Self:
        if self.stop:
            raise NoAnswerError(f"The question stopped as {self.stop}. {self.text}")
        return self

    @property
    def df(self) -> pd.DataFrame:
        """Every row of the first output. Raises NoAnswerError when there is none."""
        if not self.raise_for_failure().outputs:
            raise NoAnswerError("This answer has no rows, since no query was run. Ask for the data itself.")
        return self.outputs[0].df

    @property
    def chart(self) -> Any:
        """The first output's plotly figure, or None where no chart would help."""
        return self.outputs[0].chart if self.outputs else None

    def plot(
        self,
        kind: str | None = None,
        x: str | None = None,
        y: str | Sequence[str] | None = None,
        color: str | None = None,
        facet: str | None = None,
        stack: bool = False,
    ) -> Any:
        """Another plotly figure of the first output's rows. What is left out follows from their shape."""
        asked = ChartSpec.read({"kind": kind, "x": x, "y": y, "color": color, "facet": facet, "stack": stack})
        return display.make_chart(replace(self.raise_for_failure().outputs[0], spec=ChartSpec(), asked=asked))

    def explore(self, output: int = 0) -> Grid:
        """A grid that sorts, filters and searches every row of one of `outputs`. Its `df` has the rows that pass."""
        from zeus_nb.notebook.grid import grid_of_result

        if output not in range(len(self.raise_for_failure().outputs)):
            raise NoAnswerError(f"This answer has {counted(len(self.outputs), 'table')}, and they count from 0.")
        return grid_of_result(self.outputs[output].table, self.outputs[output].title or clip(self.question, 80))

    @property
    def tools(self) -> list[str]:
        """The name of each call, in order."""
        return [event.name for event in self.trace.of(ToolStarted)]

    @property
    def failed_tools(self) -> list[str]:
        return [event.name for event in self.trace.of(ToolFailed)]

    @property
    def usage(self) -> Usage:
        return self.trace.usage

    @property
    def decomposition(self) -> JsonObject | None:
        """How the model said that it read the question, if it did."""
        return self.result.fields.get("decomposition") or self.result.fields.get("query_decomposition")

    @property
    def app_output(self) -> JsonObject | None:
        """The fields that `output_request` asked the model for."""
        return self.result.fields.get("app_output")

    @shows_options
    def ask(self, question: str, **options: Unpack[AskOptions]) -> Answer:
        """Ask a follow-up, with the same model, privacy and other options unless they are given again."""
        inherited = replace(self._options, images=(), chart=None)
        return wait_with_status(self.session.start(question, options, inherited))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps the rows and the evidence. The connection stays behind, and so does the model's key."""
        trace = Trace(
            tuple(
                replace(event, _respond=_too_late) if isinstance(event, ApprovalRequested | QuestionAsked) else event
                for event in self.trace.events
            )
        )
        state = {name: value for name, value in vars(self).items() if name != "_ipython_display_"}
        options = Options(metadata=self.metadata, tags=self._options.tags)
        return state | {
            "_session": None,
            "_options": options,
            "result": replace(self.result, trace=trace),
        }

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, object]:
        return display.answer_bundle(self.result)

    def _ipython_display_(self) -> None:
        publish(display.answer_outputs(self.result))

    def __str__(self) -> str:
        return display.answer_text(self.result)

    def __repr__(self) -> str:
        return f"<Answer{f' ({self.stop})' if self.stop else ''}: {clip(self.text, 79)!r}>"


def _too_late(reply: object) -> None:
    """The run has ended, so a reply changes nothing."""
