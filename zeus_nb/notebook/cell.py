"""The cell that is running: its identity, its command, the variables that it binds, and the value that it gives."""

from __future__ import annotations

import keyword
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from IPython import get_ipython
from IPython.display import display

from zeus_nb.display import status_bundle
from zeus_nb.display.frontend import can_ask, kernel
from zeus_nb.errors import ConfigError, NoAnswerError
from zeus_nb.notebook.commands import COMMANDS, VERB_COMMANDS
from zeus_nb.notebook.line import Line, parse

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo

    from zeus_nb.client.answer import Answer

T = TypeVar("T")

_READ_A_BODY = {"connect", "ask", "sql", *VERB_COMMANDS}
_PLACEHOLDER = re.compile(r"\{(\w+)\}|\$(\w+)")


class RunningCell:
    def __init__(self) -> None:
        self._id: str | None = None
        self._questions = 0
        self._muted: list[object] = []
        self._deleted: set[str] = set()

    def begin(self, info: ExecutionInfo) -> None:
        self._id, self._questions = info.cell_id, 0
        if running := kernel():
            self._deleted.update(running.get_parent().get("metadata", {}).get("deletedCells") or ())

    def end(self, result: object = None) -> None:
        for value in self._muted:
            vars(value).pop("_ipython_display_", None)
        self._muted.clear()

    def next_question(self) -> str:
        """What tells a question from the cell's others, and is the same when the cell is run again."""
        self._questions += 1
        return f"{self._id}:{self._questions}" if self._id else ""

    def was_deleted(self, question_id: str) -> bool:
        """Whether JupyterLab has said that a question's cell was removed from the notebook."""
        return question_id.rpartition(":")[0] in self._deleted

    @staticmethod
    def can_run_again() -> bool:
        """Not under nbconvert or papermill, which run each cell once, nor in a terminal, which has no cells."""
        return can_ask() if kernel() else not hasattr(get_ipython(), "pt_app")

    def already_shown(self, value: T) -> T:
        """The cell may give `value`, but IPython will not show it a second time."""
        vars(value)["_ipython_display_"] = self.end
        self._muted.append(value)
        return value


class Bindings:
    """The variables that -o and -a name."""

    def __init__(
        self, namespace: dict[str, Any], owners: dict[str, Bindings], out: str | None, answer: str | None
    ) -> None:
        """`owners` has the latest command to name each variable, so that a slow, older one cannot overwrite it."""
        for name in filter(None, (out, answer)):
            if not name.isidentifier() or keyword.iskeyword(name):
                raise ConfigError(f"{name!r} cannot be the name of a variable. Use letters, digits and underscores.")
            owners[name] = self
        self._namespace = namespace
        self._owners = owners
        self.out = out
        self.answer = answer

    @property
    def names(self) -> dict[str, str | None]:
        return {"out": self.out, "answer": self.answer}

    def or_else(self, names: Mapping[str, str | None]) -> Bindings:
        """These bindings, with other `names` where they have none."""
        return Bindings(self._namespace, self._owners, self.out or names.get("out"), self.answer or names.get("answer"))

    def bind(self, name: str | None, value: T) -> T:
        if name and self._owners[name] is self:
            self._namespace[name] = value
        return value

    def clear(self, inputs: Collection[str]) -> None:
        """After a failure, an old value would pass for the new one. The command's own inputs are not its to delete."""
        for name in {self.out, self.answer}.difference(inputs):
            self._namespace.pop(name or "", None)


@dataclass(frozen=True)
class Invocation:
    """One use of the magic."""

    line: Line
    body: str
    bindings: Bindings
    scope: Mapping[str, Any]
    """The variables in sight: inside a function, its own come first."""

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.line.text, self.body]))

    def check(self) -> None:
        line = self.line
        if line.problem:
            raise ConfigError(line.problem)
        if line.words and not COMMANDS[line.name].usage and line.name not in VERB_COMMANDS:
            raise ConfigError(f"%zeus {line.name} takes no {line.words[0]!r}. See %zeus help {line.name}.")
        if self.body.strip() and line.name not in _READ_A_BODY:
            raise ConfigError("This cell's body would be ignored. For a question, make the first line %%zeus ask.")

    def check_question(self) -> None:
        """Two slips that a model would be paid to answer, as if they were meant."""
        below = parse("ask " + self.body.strip().partition("\n")[0])
        if below.options and not (below.text or self.line.text):
            raise ConfigError("Flags go on the first line, after %%zeus ask.")
        found = _PLACEHOLDER.fullmatch(self.text.strip())
        if found and (name := found[1] or found[2]) in self.scope and "var" not in self.line.options:
            raise ConfigError(f"A question arrives as typed. To ask the text in {name}, use zn.current().ask({name}).")


class StoppedError(NoAnswerError):
    """A question ended with an Answer that is not ok."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(f"The question stopped as {answer.stop}.")
        self.answer = answer


def say(message: str) -> None:
    display(status_bundle(message), raw=True)


def names_of(namespace: Mapping[str, Any], words: Collection[str]) -> set[str]:
    """The variables that `%zeus connect` was given, whether as `NAME` or as `TABLE=NAME`."""
    return {name for word in words if (name := word.rstrip(",").rpartition("=")[2]) in namespace}
