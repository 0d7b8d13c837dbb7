"""How deep code tells whoever is waiting about slow work, a retry or something they must know.

The work runs on other threads than its caller, so the listener travels in a context variable: a question turns
notices into events, and a direct call into a progress line and Python warnings.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from zeus_nb.errors import ZeusError, ZeusWarning


@dataclass(frozen=True)
class Working:
    """Work that may take a while has begun."""

    message: str
    steps: tuple[int, ...] = ()
    """How many steps are done, and of how many, where that is known."""


@dataclass(frozen=True)
class Retrying:
    """A request failed and will be sent again."""

    message: str


@dataclass(frozen=True)
class Caution:
    """The user must be told this, though the work goes on."""

    message: str
    category: type[ZeusWarning] = ZeusWarning


Notice = Working | Retrying | Caution

_listener: ContextVar[Callable[[Notice], None] | None] = ContextVar("zeus_nb_listener", default=None)


_wording: ContextVar[Callable[[str], str]] = ContextVar("zeus_nb_wording", default=str)


def reworded(message: str) -> str:
    """A message in its reader's terms: those of a magic or the command line, if the call came from one."""
    return _wording.get()(message)


@contextmanager
def rewording(reword: Callable[[str], str]) -> Iterator[None]:
    """Reword the errors and warnings of this block, and of the work that it starts."""
    token = _wording.set(reword)
    try:
        yield
    except ZeusError as error:
        error.args = (reword(str(error)),)
        raise
    finally:
        _wording.reset(token)


def notify(notice: Notice) -> None:
    """Pass a notice to the current listener. With none, a caution becomes a Python warning."""
    if listener := _listener.get():
        listener(notice)
    elif isinstance(notice, Caution):
        # With no place in the source, it is shown each time and puts no path into a notebook.
        warnings.warn_explicit(reworded(notice.message), notice.category, "zeus_nb", 0)


@contextmanager
def listening(listener: Callable[[Notice], None] | None) -> Iterator[None]:
    """Send `listener` the notices of this block, and of the tasks and threads it starts. Any thread may call it."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
