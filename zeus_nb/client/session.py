"""Conversations, stored so that magics, Python and the command line share them."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from zeus_nb.agent.events import EventLog
from zeus_nb.agent.history import estimated_tokens, history_messages
from zeus_nb.agent.options import AskOptions, Options, check_question, shows_options
from zeus_nb.agent.turn import PastTurn
from zeus_nb.client.answer import Answer
from zeus_nb.client.asking import Asking, history_budget
from zeus_nb.client.listeners import RunListeners
from zeus_nb.client.run import Run, wait_with_status
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.notices import Caution, notify
from zeus_nb.errors import SessionError
from zeus_nb.store.database import SessionDatabase, StoreError, open_database, store_folder
from zeus_nb.store.sessions import CellKey, CellTurn, SessionIndex, SessionRecord
from zeus_nb.store.turns import GOOD, ResumePoint, Resumption, Turns

if TYPE_CHECKING:
    import pandas as pd

    from zeus_nb.agent.turn import Chooser
    from zeus_nb.client.client import Client

T = TypeVar("T")

_LISTED = [
    *("id", "name", "title", "source", "turns", "unfinished", "created", "updated"),
    *("requests", "input_tokens", "output_tokens", "total_tokens", "tags", "zeus_session"),
]
# Resumed without these, a question could go to another model, show rows that a hook had hidden, or lack its values.
_NEEDED_TO_RESUME = ("model", "hooks", "variables")
_UNSTORED = "unstored"
BINDINGS = "bindings"
"""Among a turn's stored options: the names of the variables that its cell was to bind."""
_UNKNOWN_PRIVACY = (
    "The session's own settings could not be read, so the model sees only the schema. "
    'Give share="rows" if it may see rows.'
)


@dataclass(frozen=True, kw_only=True)
class Context:
    """How much of a conversation its next question would carry."""

    tokens: int
    """Estimated. The system prompt and the schema come on top."""
    limit: int
    """Above this, earlier turns are compacted by themselves."""
    whole_turns: int


class Session:
    """A conversation. If the store fails it carries on in memory, for as long as its connection lasts."""

    def __init__(self, client: Client, index: SessionIndex, record: SessionRecord) -> None:
        self.id = record.id
        self.name = record.name
        self.client = client
        self.is_new = False
        """It was started just now, for a name that no session had."""
        self._home = index

    @property
    def turns(self) -> Turns:
        return Turns(self._index.database, self.id, self.client.source_key)

    @property
    def failure(self) -> StoreError | None:
        """Why it is no longer stored, if it is not."""
        return self.client.sessions.unstored.get(self.id)

    @property
    def record(self) -> SessionRecord:
        if record := self.surviving(lambda: self._index.find(self.id)):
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

        rows = [(past.question, past.text, past.stop) for past in self.turns.all()]
        return pd.DataFrame(rows, columns=["question", "text", "stop"])

    @shows_options
    def ask(self, question: str, **options: Unpack[AskOptions]) -> Answer:
        return wait_with_status(self.submit(question, **options))

    @shows_options
    def submit(self, question: str, **options: Unpack[AskOptions]) -> Run:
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
        self.surviving(lambda: self.turns.compact())
        return self.context()

    def context(self) -> Context:
        history, options = self.surviving(lambda: self.turns.recent()), self.client.options
        return Context(
            tokens=estimated_tokens(history_messages(history, options.share == "rows")),
            limit=history_budget(options.model.context_tokens if options.model else None),
            whole_turns=sum(bool(past.messages) for past in history),
        )

    def start(
        self,
        question: str,
        changes: Mapping[str, Any],
        base: Options | None = None,
        *,
        cell: str | None = None,
        bindings: Mapping[str, str | None] | None = None,
        first_result: int = 1,
        chooser: Chooser | None = None,
    ) -> Run:
        """`cell` is the id of the notebook cell that asks, or "" if it has none. Its earlier turn is replaced."""
        question, given = check_question(question), {name: v for name, v in changes.items() if v is not None}

        def prepare() -> Asking:
            options = self._with_kept_settings(base or self.client.options, question, cell, given).updated(changes)
            own = options.beyond(self.client.options)
            kept = _storable(own) | _storable(changes) | {"tags": options.tags, "metadata": options.metadata}
            kept |= {"share": options.share, "permission": options.permission, BINDINGS: bindings or {}}
            kept[_UNSTORED] = [name for name in _NEEDED_TO_RESUME if name in own and name not in kept]
            stored = self.surviving(lambda: self.turns.begin(question, kept, cell))
            return Asking(question, options, self, stored, kept, cell, first_result, chooser=chooser)

        return self._run(prepare)

    def restart(self, changes: Mapping[str, Any]) -> Run:
        def prepare() -> Asking:
            if not (point := self.resume_point()):
                raise SessionError("There is nothing to resume: this session's last question finished.")
            options = self._options_to_resume(point, changes)
            # What the model wrote after seeing rows may hold their values.
            reusable = point.replies and options.share in ("rows", point.options.get("share"))
            resumed = Resumption(point, list(point.replies)) if reusable else None
            return Asking(point.question, options, self, self.turns.reopen(point), point.options, resumed=resumed)

        return self._run(prepare)

    def take_over(self, past: PastTurn, options: JsonObject) -> None:
        """Add a turn of another conversation, with the settings that it was asked under."""
        self.surviving(lambda: self.turns.begin(past.question, options)).finish(past)

    def surviving(self, use_the_store: Callable[[], T]) -> T:
        """Do something with the store. If that fails, move the conversation into memory and do it there."""
        try:
            return use_the_store()
        except StoreError as error:
            self.move_to_memory(error)
            return use_the_store()

    def move_to_memory(self, error: StoreError) -> None:
        """Copy what can still be read of the conversation, with its settings."""
        if self.failure:
            return
        options = self.client.sessions.restrictions_of(self.name or self.id, unknown_is_private=bool(self.name))
        history: tuple[PastTurn, ...] = ()
        with suppress(StoreError):
            options, history = self.turns.last_options(), self.turns.recent()
        self.client.sessions.hold(SessionRecord(id=self.id, name=self.name, title=None), error, options)
        for past in (past for past in history if not past.by_label):
            self.turns.begin(past.question, options).finish(past)

    def __repr__(self) -> str:
        return f"<Session {self.name or self.id[:8]}>"

    @property
    def _index(self) -> SessionIndex:
        return self.client.sessions.memory if self.failure else self._home

    def _with_kept_settings(self, base: Options, question: str, cell: str | None, given: Collection[str]) -> Options:
        """A conversation keeps its `share` and `permission` until they are given anew. The stricter one holds."""
        if earlier := self.surviving(lambda: self.turns.earlier_options(question, cell)):
            if base.permission == Options().permission and earlier[0].get("permission") == "full":
                base = replace(base, permission="full")
        else:
            earlier = [
                self.surviving(lambda: self.turns.last_options()),
                self.client.sessions.fallback.get(self.id, {}),
            ]
            unknown = (self.name or self.id) not in self.client.sessions.restrictions
            if unknown and earlier[-1].get("share") == "schema" != base.share and "share" not in given:
                notify(Caution(_UNKNOWN_PRIVACY))
        return reduce(Options.at_least_as_strict_as, earlier, base)

    def _options_to_resume(self, point: ResumePoint, changes: Mapping[str, Any]) -> Options:
        turn, held = self.client.unfinished.get(self.id, (None, {}))
        own = {name: value for name, value in held.items() if turn == point.turn and name not in changes}
        stored = {name: value for name, value in point.options.items() if name not in {*own, *changes, BINDINGS}}
        if lacking := [name for name in stored.pop(_UNSTORED, ()) if name not in {*own, *changes}]:
            raise SessionError(
                f"This question had its own {' and '.join(lacking)}, which could not be stored. "
                f"Resume it with {lacking[0]}=..., or ask it again."
            )
        options = replace(self.client.options, **own).updated(stored)
        return options.at_least_as_strict_as(self.client.options.restrictions).updated(changes)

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
        if self.name or asking.options.restrictions:
            self.client.sessions.restrictions[self.name or self.id] = asking.options.restrictions
        self.client.runs.add(run)
        self.client.last_run = run
        run.start(let_go)
        return run


class Sessions:
    """`z.sessions`."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.unstored: dict[str, StoreError] = {}
        """By id, the sessions that are held in memory, and why."""
        self.fallback: dict[str, JsonObject] = {}
        """The settings that each of those has until its first turn."""
        self.restrictions: dict[str, JsonObject] = {}
        """By a session's name or id, those that it last had on this connection, in case the store is lost."""

    def list(self, *, replays: bool = False) -> pd.DataFrame:
        """The stored sessions of every source, the last used first. `replays` adds those that were only replayed."""
        return list_sessions(replays, self._indexes())

    def new(self, name: str | None = None, *, title: str | None = None) -> Session:
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise SessionError(f"A session's name must be some text, not {name!r}.")
        record = SessionRecord(id=str(uuid.uuid4()), name=name, title=title)
        try:
            index = SessionIndex(open_database())
            created = not self._held(name) and index.create(self._client.source_key, record)
        except StoreError as error:
            index, created = self.memory, self.hold(record, error, {})
        if not created:
            raise SessionError(f"There is already a session {name}. Open it, delete it or choose another name.")
        return Session(self._client, index, record)

    def open(self, name_or_id: str) -> Session:
        if session := self._find(str(name_or_id)):
            return session
        raise SessionError(f"There is no session {name_or_id}. z.sessions.list() and %zeus sessions show them all.")

    def latest(self, *, unfinished: bool = False) -> Session:
        """The last one used on this source; with `unfinished`, the last that has a question to resume."""
        if session := self._latest("ending IS NULL" if unfinished else None):
            return session
        lacking = "question to resume" if unfinished else "conversation to continue"
        raise SessionError(f"There is no {lacking} on {self._client.source.label}. Ask a question first.")

    def to_follow(self) -> Session:
        """The last one on this source that has an answer to follow up."""
        return self._latest(GOOD) or self.latest()

    def turn_of(self, cell: CellKey, *, good: bool = False) -> CellTurn | None:
        """The last turn that a notebook's cell asked about this source."""
        with suppress(StoreError):
            turns = (index.turn_of(cell, self._client.source_key, good=good) for index in self._indexes())
            return next(filter(None, turns), None)
        return None

    def names(self) -> Sequence[str]:
        with suppress(StoreError):
            return [name for index in self._indexes() for name in index.names()]
        return []

    def delete(self, session: Session | str) -> None:
        session_id = (session if isinstance(session, Session) else self.open(session)).id
        for index in self._indexes():
            index.delete(session_id)

    def continuing(self, session: Session | str | None) -> Session:
        """The session that a question belongs to: the one given, or one of that name, or else a new one."""
        if isinstance(session, Session):
            return session if session.client is self._client else self.open(session.id)
        if session is None:
            return self.new()
        try:
            if found := self._find(str(session)):
                return found
        except StoreError as error:
            # The store may hold this session, and with it a wish for privacy.
            private = os.path.isfile(store_folder() / "sessions.sqlite")  # noqa: PTH113 - it never raises
            record = SessionRecord(id=str(uuid.uuid4()), name=str(session), title=None)
            self.hold(record, error, self.restrictions_of(str(session), unknown_is_private=private))
            return Session(self._client, self.memory, record)
        with suppress(SessionError):  # Another process has just made it.
            created = self.new(session)
            created.is_new = True
            return created
        return self.open(session)

    @cached_property
    def memory(self) -> SessionIndex:
        return SessionIndex(SessionDatabase(None))

    def hold(self, record: SessionRecord, error: StoreError, options: JsonObject) -> bool:
        """Keep a session in memory, since the store has failed. False if its name is taken there."""
        if not self.unstored:
            notify(Caution(f"{error} Until then, conversations last only as long as this connection."))
        self.unstored[record.id], self.fallback[record.id] = error, options
        return self.memory.create(self._client.source_key, record)

    def restrictions_of(self, name_or_id: str, *, unknown_is_private: bool) -> JsonObject:
        return self.restrictions.get(name_or_id, {"share": "schema"} if unknown_is_private else {})

    def _held(self, name_or_id: str | None) -> SessionRecord | None:
        return self.memory.find(name_or_id) if self.unstored and name_or_id else None

    def _find(self, name_or_id: str) -> Session | None:
        if record := self._held(name_or_id):
            return Session(self._client, self.memory, record)
        index = SessionIndex(open_database())
        return Session(self._client, index, record) if (record := index.find(name_or_id)) else None

    def _latest(self, condition: str | None) -> Session | None:
        for index in self._indexes():
            if record := index.latest(self._client.source_key, condition):
                return Session(self._client, index, record)
        return None

    def _indexes(self) -> Iterator[SessionIndex]:
        """Memory, if any session has had to move there, and then the store."""
        if self.unstored:
            yield self.memory
        try:
            yield SessionIndex(open_database())
        except StoreError:
            if not self.unstored:
                raise


def list_sessions(replays: bool = False, indexes: Iterable[SessionIndex] | None = None) -> pd.DataFrame:
    import pandas as pd

    rows = [row for index in indexes or [SessionIndex(open_database())] for row in index.summaries(replays)]
    frame = pd.DataFrame(rows, columns=_LISTED).drop_duplicates("id", ignore_index=True)
    return frame.assign(**{name: pd.to_datetime(frame[name], utc=True) for name in ("created", "updated")})


def _storable(changes: Mapping[str, Any]) -> JsonObject:
    """The options that resuming can restore: those that JSON holds exactly. A Model, with its key, is not one."""
    kept = {}
    for name, value in changes.items():
        with suppress(TypeError, ValueError):
            if json.loads(json.dumps(value, allow_nan=False)) == value:
                kept[name] = value
    return kept
