"""What a finished turn amounts to, as a plain value."""

from dataclasses import dataclass, field

from zeus_nb.agent.trace import Trace
from zeus_nb.agent.turn import Outcome, Stop
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.outputs import FigureOrigin, Output
from zeus_nb.core.table import Table


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    question: str
    text: str
    stop: Stop | None = None
    outputs: tuple[Output, ...] = ()
    """The tables to show. A turn that stopped has none."""
    evidence: tuple[Outcome, ...] = ()
    """The calls behind the answer, in order. With `denied`, the calls that were planned and not run."""
    complete: bool = True
    unverified: tuple[str, ...] = ()
    """Figures, as written in `text`, that were not found in the rows."""
    figures: tuple[FigureOrigin, ...] = ()
    """Each figure of `text`, with where it came from."""
    warnings: tuple[str, ...] = ()
    reading: str | None = None
    choices: tuple[str, ...] = ()
    author: str = ""
    """The model that chose the calls, or "built-in planner"."""
    by_model: bool = False
    """Whether a model wrote `text`, which may then hold Markdown. Our own sentences are plain text."""
    replayed: bool = False
    conversation: str = ""
    """A quiet line on where the question stands, such as the question that it follows."""
    ended_by: str = "client_terminate"
    """For a Zeus server's records: `return`, `pipeline`, `cheap_final` or `client_terminate`."""
    code: str = ""
    fields: JsonObject = field(default_factory=dict)
    """Layer A. Some of it is for operators only, so none of it is displayed."""
    trace: Trace = field(default_factory=lambda: Trace(()))

    @property
    def table(self) -> Table | None:
        """The rows of the first output."""
        return self.outputs[0].table if self.outputs else None
