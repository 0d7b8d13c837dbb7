"""The cell that is running: its identity, the variables that it binds, and the value that it gives."""

from __future__ import annotations

import keyword
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from zeus_nb.errors import ConfigError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo

T = TypeVar("T")


class RunningCell:
    def __init__(self) -> None:
        self._id: str | None = None
        self._questions = 0
        self._muted: list[object] = []

    def begin(self, info: ExecutionInfo) -> None:
        self._id, self._questions = info.cell_id, 0

    def end(self, result: object = None) -> None:
        for value in self._muted:
            vars(value).pop("_ipython_display_", None)
        self._muted.clear()

    def next_question(self) -> str:
        """What tells a question from the cell's others, and is the same when the cell is run again."""
        self._questions += 1
        return f"{self._id}:{self._questions}" if self._id else ""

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

    def bind(self, name: str | None, value: T) -> T:
        if name and self._owners[name] is self:
            self._namespace[name] = value
        return value

    def clear(self, inputs: Collection[str]) -> None:
        """After a failure, an old value would pass for the new one. The command's own inputs are not its to delete."""
        for name in {self.out, self.answer}.difference(inputs):
            self._namespace.pop(name or "", None)


def names_of(namespace: Mapping[str, Any], words: Collection[str]) -> set[str]:
    """The variables that `%zeus connect` was given, whether as `NAME` or as `TABLE=NAME`."""
    return {name for word in words if (name := word.rstrip(",").rpartition("=")[2]) in namespace}
