"""Conversations, stored so that magics, Python and the command line share them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from zeus_nb.agent.events import EventLog
from zeus_nb.agent.history import estimated_tokens, history_messages
from zeus_nb.agent.options import Options, check_question
from zeus_nb.client.answer import Answer
from zeus_nb.client.asking import Asking, history_budget
from zeus_nb.client.listeners import RunListeners
from zeus_nb.client.run import Run, wait_with_status
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.notices import Caution, notify
from zeus_nb.errors import SessionError
from zeus_nb.store.database import Database, open_database
from zeus_nb.store.sessions import SessionIndex, SessionRecord
from zeus_nb.store.turns import ResumePoint, Resumption, Turns

if TYPE_CHECKING:
    import pandas as pd

    from zeus_nb.client.client import Client

_LISTED = [
    *("id", "name", "title", "source", "turns", "unfinished", "created", "updated"),
    *("requests", "input_tokens", "output_tokens", "total_tokens", "tags", "zeus_session"),
]
# Resumed without these, a question could go to another model, show rows that a hook had hidden, or lack its values.
_NEEDED_TO_RESUME = ("model", "hooks", "variables")
_UNSTORED = "unstored"


@dataclass(frozen=True, kw_only=True)
class Context:
    """How much of a conversation its next question would carry."""

    tokens: int
    """Estimated. The system prompt and the schema come on top."""
    limit: int
    """Above this, earlier turns are compacted by themselves."""
    whole_turns: int


class Session:
    def __init__(self, client: Client, index: SessionIndex, record: SessionRecord) -> None:
        self.id = record.id
        self.name = record.name
        self.client = client
        self.turns = Turns(index.database, record.id)
        self._index = index

    @property
    def record(self) -> SessionRecord:
        if record := self._index.find(self.id):
            return record
        raise SessionError("This session was deleted. Start a new one.")

    @property
    def title(self) -> str | None:
        """The first question, unless it is set."""
        return self.record.title

    @title.setter
    def title(self, title: str) -> None:
        self._index.retitle(self.id, str(title))

    @property
    def df(self) -> pd.DataFrame:
        """One row for each finished turn."""
        import pandas as pd

        rows = [(past.question, past.text, past.stop) for past in self.turns.recent(limit=-1)]
        return pd.DataFrame(rows, columns=["question", "text", "stop"])

    def ask(self, question: str, **options: Any) -> Answer:
        return wait_with_status(self.submit(question, **options))

    def submit(self, question: str, **options: Any) -> Run:
        """Raises SessionBusyError if another run, in any process, is using the session."""
        return self.start(question, options)

    def resume_point(self) -> ResumePoint | None:
        """Where the last question was cut off, or None if it finished."""
        return self.turns.resume_point()

    def resume(self, **options: Any) -> Answer:
        """Carry on the question that was cut off. Its calls run again; the model's finished rounds do not."""
        return wait_with_status(self.restart(options))

    def compact(self) -> Context:
        """From now on, tell the model only each earlier turn's question, last query and answer."""
        self.turns.compact()
        return self.context()

    def context(self) -> Context:
        history, options = self.turns.recent(), self.client.options
        return Context(
            tokens=estimated_tokens(history_messages(history, options.share == "rows")),
            limit=history_budget(options),
            whole_turns=sum(bool(past.messages) for past in history),
        )

    def start(
        self,
        question: str,
        changes: Mapping[str, Any],
        base: Options | None = None,
        *,
        cell: str | None = None,
        first_result: int = 1,
    ) -> Run:
        """`cell` is the id of the notebook cell that asks, or "" if it has none. Its earlier turn is replaced."""
        question, options = check_question(question), (base or self.client.options).updated(changes)
        own = options.beyond(self.client.options)
        kept = _storable(own) | _storable(changes) | {"tags": options.tags, "metadata": options.metadata}
        kept |= {"share": "schema"} if options.share == "schema" else {}
        kept[_UNSTORED] = [name for name in _NEEDED_TO_RESUME if name in own and name not in kept]
        return self._run(lambda: Asking(question, options, self, self.turns.begin(question, kept, cell), first_result))

    def restart(self, changes: Mapping[str, Any]) -> Run:
        def prepare() -> Asking:
            if not (point := self.resume_point()):
                raise SessionError("There is nothing to resume: this session's last question finished.")
            resumed = Resumption(point, list(point.replies)) if point.replies else None
            options = self._options_to_resume(point, changes)
            return Asking(point.question, options, self, self.turns.reopen(point), resumed=resumed)

        return self._run(prepare)

    def __repr__(self) -> str:
        return f"<Session {self.name or self.id[:8]}>"

    def _options_to_resume(self, point: ResumePoint, changes: Mapping[str, Any]) -> Options:
        turn, held = self.client.unfinished.get(self.id, (None, {}))
        own = {name: value for name, value in held.items() if turn == point.turn and name not in changes}
        stored = {name: value for name, value in point.options.items() if name not in {*own, *changes}}
        if lacking := [name for name in stored.pop(_UNSTORED, ()) if name not in {*own, *changes}]:
            raise SessionError(
                f"This question had its own {' and '.join(lacking)}, which could not be stored. "
                f"Resume it with {lacking[0]}=..., or ask it again."
            )
        return replace(self.client.options, **own).updated(stored).updated(changes)

    def _run(self, prepare: Callable[[], Asking]) -> Run:
        database = self._index.database
        database.claim(self.id)
        try:
            asking = prepare()
        except BaseException:
            database.free(self.id)
            raise
        listeners = RunListeners(EventLog(asking.stored.record), asking.options)
        run = Run(asking.question, self, listeners, lambda: asking.answer(listeners))

        def let_go() -> None:
            self.client.runs.discard(run)
            database.free(self.id)

        self.client.unfinished[self.id] = (asking.stored.id, asking.options.beyond(self.client.options))
        self.client.runs.add(run)
        run.start(let_go)
        return run


class Sessions:
    """`z.sessions`."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def list(self) -> pd.DataFrame:
        """Every stored session, whatever its source, the last used first."""
        return list_sessions(self._index)

    def new(self, name: str | None = None, *, title: str | None = None) -> Session:
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise SessionError(f"A session's name must be some text, not {name!r}.")
        if record := self._index.create(self._client.source.label, name, title):
            return self._session(record)
        raise SessionError(f"There is already a session {name}. Open it, delete it or choose another name.")

    def open(self, name_or_id: str) -> Session:
        if record := self._index.find(str(name_or_id)):
            return self._session(record)
        raise SessionError(f"There is no session {name_or_id}. z.sessions.list() and %zeus sessions show them all.")

    def latest(self, *, unfinished: bool = False) -> Session:
        """The last one used on this source; with `unfinished`, the last that has a question to resume."""
        label = self._client.source.label
        if record := self._index.latest(label, unfinished):
            return self._session(record)
        lacking = "question to resume" if unfinished else "conversation to continue"
        raise SessionError(f"There is no {lacking} on {label}. Ask a question first.")

    def delete(self, session: Session | str) -> None:
        self._index.delete((session if isinstance(session, Session) else self.open(session)).id)

    def continuing(self, session: Session | str | None) -> Session:
        """The session that a question belongs to: the one given, or one of that name, or else a new one."""
        if isinstance(session, Session):
            return self.open(session.id)
        if session is None:
            return self.new()
        if not self._index.find(str(session)):
            with suppress(SessionError):  # Another process has just made it.
                return self.new(session)
        return self.open(session)

    @cached_property
    def _index(self) -> SessionIndex:
        try:
            return SessionIndex(open_database())
        except SessionError as error:
            notify(Caution(f"{error} Until then, conversations last only as long as this connection."))
            return SessionIndex(Database(None))

    def _session(self, record: SessionRecord) -> Session:
        return Session(self._client, self._index, record)


def list_sessions(index: SessionIndex | None = None) -> pd.DataFrame:
    import pandas as pd

    frame = pd.DataFrame((index or SessionIndex(open_database())).summaries(), columns=_LISTED)
    return frame.assign(**{name: pd.to_datetime(frame[name], utc=True) for name in ("created", "updated")})


def _storable(changes: Mapping[str, Any]) -> JsonObject:
    """The options that resuming can restore: those that JSON holds exactly. A Model, with its key, is not one."""
    kept = {}
    for name, value in changes.items():
        with suppress(TypeError, ValueError):
            if json.loads(json.dumps(value, allow_nan=False)) == value:
                kept[name] = value
    return kept
