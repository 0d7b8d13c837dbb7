"""The subcommands that ask questions, and what a kernel remembers of them so that `--follow` finds its conversation."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

from zeus_nb.agent.events import RunFinished
from zeus_nb.agent.options import Options
from zeus_nb.client.session import BINDINGS
from zeus_nb.core.wording import counted
from zeus_nb.display import status_bundle
from zeus_nb.errors import ConfigError, SessionError, ZeusError
from zeus_nb.notebook.arguments import options_of, variable_names, why_arguments
from zeus_nb.notebook.cell import Bindings, Invocation, RunningCell, StoppedError, say
from zeus_nb.notebook.commands import FOLLOW_OR_SESSION, OPTION_FLAGS, in_flag_terms
from zeus_nb.notebook.painting import CellPainter, follow
from zeus_nb.store.sessions import CellKey

if TYPE_CHECKING:
    from zeus_nb.client.answer import Answer
    from zeus_nb.client.client import Client
    from zeus_nb.client.run import Run
    from zeus_nb.client.session import Session

# The conversation itself keeps `share` and `permission`.
_PASSED_TO_FOLLOW_UPS = {"var", *(flag.option for flag in OPTION_FLAGS)} - {"share", "permission"}


@dataclass(frozen=True)
class _Asked:
    cell: CellKey
    run: Run
    settings: Mapping[str, Any]
    """Its `share` and `permission`."""

    @property
    def failed(self) -> bool:
        endings = [event.stop for event in self.run.events[-1:] if isinstance(event, RunFinished)]
        return self.run.done and endings not in ([None], ["clarify"])


@dataclass(frozen=True)
class _Followed:
    """What a `--follow` question continues."""

    session: Session
    cell: CellKey | None
    settings: Sequence[Mapping[str, Any]]
    """Those of other questions that it might have been meant to follow. It is no less strict than any of them."""


class Questions:
    def __init__(self, cell: RunningCell) -> None:
        self._cell = cell
        self._recent: list[_Asked] = []
        """The last question that can be followed, and any that have failed since."""
        self._flags: dict[CellKey, dict[str, Any]] = {}
        """For each cell that has asked in this kernel, the flags that hold for its follow-ups too."""
        self._continued: dict[CellKey, _Followed] = {}

    def ask(self, client: Client, call: Invocation, inputs: set[str]) -> Answer | Run:
        """`inputs` are the variables that must not be deleted while the answer is awaited."""
        call.check_question()
        flags = dict(call.line.options)
        background, named, following = (flags.pop(name, None) for name in ("background", "session", "follow"))
        if named and following:
            raise ConfigError(FOLLOW_OR_SESSION)
        cell = CellKey.of(self._cell.next_question(), call.text)
        followed = self._followed(client, cell) if following else None
        if followed and followed.cell in self._flags:
            earlier = self._flags[followed.cell]
            flags = earlier | flags | {"var": [*variable_names(earlier), *variable_names(flags)]}
        options = options_of(flags, call.scope)
        client.check(call.text, options)
        session = followed.session if followed else client.sessions.continuing(named)
        base = reduce(Options.at_least_as_strict_as, followed.settings if followed else (), client.options)
        run = session.start(call.text, options, base, cell=cell.id, bindings=call.bindings.names)
        self._remember(_Asked(cell, run, {name: options[name] for name in ("share", "permission") if name in options}))
        self._flags[cell] = {name: value for name, value in flags.items() if name in _PASSED_TO_FOLLOW_UPS}
        if followed:
            self._continued[cell] = followed
        if not background:
            return self._cell.already_shown(_finish(run, CellPainter(), call.bindings))
        output = CellPainter()
        output.show(status_bundle("Working in the background. %zeus stop ends it."))
        output.reserve()
        call.bindings.clear(inputs | set(options.get("variables", ())))
        threading.Thread(target=_finish_in_background, args=(run, output, call.bindings), daemon=True).start()
        return self._cell.already_shown(run)

    def why(self, client: Client, call: Invocation) -> Answer:
        run = client.submit_why(" ".join(call.line.words), **why_arguments(call.line.options))
        self._remember(_Asked(CellKey.of("", run.question), run, {}))
        return self._cell.already_shown(_finish(run, CellPainter(), call.bindings))

    def resume(self, client: Client, call: Invocation) -> Answer:
        options = options_of(call.line.options, call.scope)
        named = options.pop("session", None)
        session = client.sessions.open(named) if named else client.sessions.latest(unfinished=True)
        point = session.resume_point()
        run = session.restart(options)
        last = self._recent[-1] if self._recent else None
        if last and last.run.session.id == session.id:
            self._remember(_Asked(last.cell, run, last.settings))
        else:
            self._remember(_Asked(CellKey.of("", run.question), run, {}))
            say(f"Resuming: {run.question}")
        bindings = call.bindings.or_else(point.options.get(BINDINGS, {}) if point else {})
        return self._cell.already_shown(_finish(run, CellPainter(), bindings))

    def stop(self, client: Client) -> None:
        runs = {*client.runs, *(asked.run for asked in self._recent if not asked.run.done)}
        for run in runs:
            run.stop()
        stopped = f"Stopped {counted(len(runs), 'question')}. %zeus resume carries the last one on."
        say(stopped if runs else "No question is running.")

    def last_session(self, client: Client) -> Session:
        """That of the last question that can be followed: in this kernel, or else on this source."""
        return self._last(client).session

    def _followed(self, client: Client, cell: CellKey) -> _Followed:
        """A cell that is run again follows the same cell as before. Run for the first time, it follows the last."""
        earlier = client.sessions.turn_of(cell) if cell.id or self._cell.can_run_again() else None
        if not earlier and (before := self._continued.get(cell)) and before.session.client is client and cell.id:
            with suppress(SessionError):  # The store has lost the cell's turn. Its session may have been deleted too.
                if before.session.record:
                    return before
        if not earlier or not earlier.follows:
            return self._last(client)
        parent = earlier.parent
        # In a new kernel the cells run from the top, and the notebook may have been rearranged.
        in_order = cell not in self._flags and self._own(client)
        if in_order or (parent and self._cell.was_deleted(parent.id)):
            last = self._last(client)
            return (
                last if last.cell == parent else _Followed(last.session, last.cell, [*last.settings, earlier.options])
            )
        latest = client.sessions.turn_of(parent, good=True) if parent else None
        attempt = client.sessions.turn_of(parent) if parent else None
        failed = [attempt.options] if attempt and attempt != latest else []
        return _Followed(client.sessions.open((latest or earlier).session), parent or cell, failed)

    def _last(self, client: Client) -> _Followed:
        failed = []
        for asked in reversed(self._own(client)):
            if asked.failed:
                failed.append(asked.settings)
                continue
            with suppress(SessionError):  # It has been deleted.
                if asked.run.session.record:
                    return _Followed(asked.run.session, asked.cell, failed)
        return _Followed(client.sessions.to_follow(), None, failed)

    def _own(self, client: Client) -> list[_Asked]:
        return [asked for asked in self._recent if asked.run.session.client is client]

    def _remember(self, asked: _Asked) -> None:
        """What came before a question that has been answered is of no more use, unless it is still running."""
        answered = [place for place, one in enumerate(self._recent) if one.run.done and not one.failed]
        start = max(answered, default=0)
        running = [one for one in self._recent[:start] if not one.run.done]
        self._recent = [*running, *self._recent[start:], asked]


def _finish(run: Run, output: CellPainter, bindings: Bindings) -> Answer:
    answer = bindings.bind(bindings.answer, follow(run, output))
    if not answer.ok:
        raise StoppedError(answer)
    if bindings.out:
        bindings.bind(bindings.out, answer.df)
    return answer


def _finish_in_background(run: Run, output: CellPainter, bindings: Bindings) -> None:
    try:
        _finish(run, output, bindings)
    except StoppedError:
        pass  # Its card says why.
    except Exception as error:  # noqa: BLE001 - a hook's error has no caller here, so the cell shows it
        told = in_flag_terms(str(error)) if isinstance(error, ZeusError) else repr(error)
        output.show(status_bundle("No answer.", [told]))
