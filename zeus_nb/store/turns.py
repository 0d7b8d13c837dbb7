"""The turns of a stored session. A turn is fed by its run's events, so one that was cut off can be carried on."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime

from zeus_nb.agent.events import Event, ModelReplied, RunFinished, RunStarted, TextStreamed, ToolFailed, ToolFinished
from zeus_nb.agent.hooks import Hooks
from zeus_nb.agent.turn import PastTurn, Turn
from zeus_nb.core.json_values import JsonObject
from zeus_nb.errors import SessionError
from zeus_nb.models.base import AssistantMessage, Call, Message, ModelReply, ToolMessage, Usage, UserMessage
from zeus_nb.store.database import SessionDatabase, StoreError

RECENT_TURNS = 40
"""How far back a question can refer. Older turns stay in the store."""

GOOD = "(ending IS NOT NULL AND coalesce(json_extract(ending, '$.stop'), 'clarify') = 'clarify')"
"""SQL for a turn that can be followed: it has an answer, or it asked what was meant."""


def about_source(table: str = "turns") -> str:
    """SQL for a turn or a session whose inputs are all connected. It takes `SourceKey.parameters`.

    What version 1 stored matches by its label, and must be checked by its rows before a model is told of it.
    """
    return (
        f"CASE WHEN {table}.inputs IS NULL THEN sessions.source = :label ELSE NOT EXISTS (SELECT 1"
        f" FROM json_each({table}.inputs) AS input WHERE NOT EXISTS (SELECT 1 FROM json_each(input.value) AS mark"
        " WHERE mark.value IN (SELECT value FROM json_each(:known)))) END"
    )


@dataclass(frozen=True)
class SourceKey:
    """A source as the store knows it."""

    label: str
    inputs: frozenset[tuple[str, str]]
    """Two fingerprints of each thing that is connected, either of which tells it."""
    known: frozenset[tuple[str, str]]
    """Those, and any that `add` has replaced on this connection."""

    @property
    def parameters(self) -> dict[str, str]:
        known = [mark for marks in self.known for mark in marks]
        return {"label": self.label, "inputs": to_json(sorted(self.inputs)), "known": to_json(known)}


@dataclass(frozen=True, kw_only=True)
class ResumePoint:
    """A question that was cut off."""

    question: str
    replies: tuple[ModelReply, ...]
    """What the model had said. Resuming does not pay for these again."""
    read: tuple[frozenset[str], ...]
    """For each reply, the fingerprints of the results that came before it."""
    options: JsonObject
    turn: int
    position: int

    @property
    def rounds(self) -> int:
        return len(self.replies)

    def __repr__(self) -> str:
        return f"<ResumePoint: {self.question[:60]!r}, after {self.rounds} model rounds>"


@dataclass(eq=False)
class Resumption(Hooks):
    """Keeps a resumed question from reusing what the model said about rows that have changed since."""

    point: ResumePoint
    unused: list[ModelReply]
    """The chooser takes its replies from here for as long as there are any."""

    async def before_round(self, turn: Turn) -> None:  # type: ignore[override]
        if self.unused:
            read = self.point.read[-len(self.unused)]
            if any(read.isdisjoint([one.fingerprint, one.fingerprint + one.order]) for one in turn.successes):
                self.unused.clear()


@dataclass
class OpenTurn:
    """A turn in progress. If the store fails, nothing more is written, and `failure` says why."""

    database: SessionDatabase
    session: str
    id: int
    position: int
    failure: StoreError | None = None

    def record(self, event: Event) -> None:
        if isinstance(event, TextStreamed):
            return
        if isinstance(event, ToolFailed) and event.stored_error is not None:
            event = replace(event, error=event.stored_error)
        if isinstance(event, RunFinished):
            event = replace(event, text="")  # The turn's ending has it, as far as it may be kept.
        # A request's body repeats the whole conversation, so it is kept out, as are the ways to reply.
        body = {item.name: getattr(event, item.name) for item in fields(event) if item.repr}
        statements = [("INSERT INTO events VALUES (?, ?, ?)", (self.id, type(event).__name__, to_json(body)))]
        if isinstance(event, ModelReplied):
            spent = (event.usage.requests, event.usage.input_tokens, event.usage.output_tokens, self.session)
            totals = "requests = requests + ?, input_tokens = input_tokens + ?, output_tokens = output_tokens + ?"
            statements.append((f"UPDATE sessions SET {totals} WHERE id = ?", spent))  # type: ignore[arg-type]
        self._write(statements)

    def finish(self, past: PastTurn, link: JsonObject | None = None, replayed: bool = False) -> None:
        """Only now does it replace a turn that it was asked in place of. One that stopped replaces no good one."""
        place = (self.session, self.position, self.id)
        others = "FROM turns WHERE session = ?1 AND position = ?2 AND id != ?3"
        give_way = f"DELETE FROM turns WHERE id = ?3 AND NOT {GOOD} AND EXISTS (SELECT 1 {others} AND {GOOD})"
        self._write(
            [
                ("UPDATE turns SET ending = ?, replayed = ? WHERE id = ?", (to_json(past), replayed, self.id)),
                (give_way, place),
                (f"DELETE {others} AND EXISTS (SELECT 1 FROM turns WHERE id = ?3)", place),
                ("UPDATE sessions SET link = ?, updated = ? WHERE id = ?", (to_json(link), now(), self.session)),
            ]
        )

    def _write(self, statements: Iterable[tuple[str, tuple[object, ...]]]) -> None:
        if self.failure:
            return
        try:
            with self.database.transaction() as connection:
                for statement in statements:
                    connection.execute(*statement)
        except StoreError as error:
            self.failure = error


@dataclass(frozen=True)
class Turns:
    """One session's turns. Only those about the connected source can be continued; the others can only be listed."""

    database: SessionDatabase
    session: str
    source: SourceKey

    def begin(self, question: str, options: JsonObject, cell: str | None = None) -> OpenTurn:
        """A cell that is run again takes its earlier turn's place. A turn that was cut off is given up."""
        with self.database.transaction() as connection:
            touched = connection.execute(
                "UPDATE sessions SET updated = ?, title = coalesce(title, ?) WHERE id = ?",
                (now(), " ".join(question.split())[:80], self.session),
            )
            if not touched.rowcount:
                raise SessionError("This session was deleted. Start a new one.")
            connection.execute("DELETE FROM turns WHERE session = ? AND ending IS NULL", (self.session,))
            position = self._place(connection, question, cell)
            added = connection.execute(
                "INSERT INTO turns (session, position, cell, question, options, inputs) VALUES (?, ?, ?, ?, ?, ?)",
                (self.session, position, cell, question, to_json(options), self.source.parameters["inputs"]),
            )
            return OpenTurn(self.database, self.session, added.lastrowid or 0, position)

    def all(self) -> list[PastTurn]:
        """Every finished turn, the oldest first, without its messages."""
        query = "SELECT ending FROM turns WHERE session = ? AND ending IS NOT NULL ORDER BY position"
        with self.database.transaction(writes=False) as connection:
            return [_past_turn(ending, True) for (ending,) in connection.execute(query, (self.session,))]

    def recent(self, before: int = 2**62) -> tuple[PastTurn, ...]:
        """The last finished turns about the source, the oldest first. A compacted one comes without its messages."""
        with self.database.transaction(writes=False) as connection:
            rows = self._select(
                connection,
                "ending, position <= compacted, turns.inputs IS NULL",
                "position < :before AND ending IS NOT NULL ORDER BY position DESC LIMIT :most",
                before=before,
                most=RECENT_TURNS,
            )
            return tuple(replace(_past_turn(end, short), by_label=bool(old)) for end, short, old in reversed(rows))

    def has_other_sources(self) -> bool:
        own = "SELECT 1 FROM turns JOIN sessions ON sessions.id = session WHERE session = :session"
        query = f"{own} AND NOT {about_source()}"
        with self.database.transaction(writes=False) as connection:
            return bool(connection.execute(query, self.source.parameters | {"session": self.session}).fetchone())

    def earlier_options(self, question: str, cell: str | None) -> list[JsonObject]:
        """The options of the turn that was asked last, and of the one that a question would come after."""
        with self.database.transaction(writes=False) as connection:
            place = self._place(connection, question, cell)
            last = self._select(connection, "options", "1 ORDER BY turns.id DESC LIMIT 1")
            before = self._select(
                connection, "options", "position < :place ORDER BY position DESC LIMIT 1", place=place
            )
            return [json.loads(options) for (options,) in (*last, *before)]

    def last_options(self) -> JsonObject:
        """Those of the turn that was asked last, whatever it was about."""
        query = "SELECT options FROM turns WHERE session = ? ORDER BY id DESC LIMIT 1"
        with self.database.transaction(writes=False) as connection:
            return next((json.loads(options) for (options,) in connection.execute(query, (self.session,))), {})

    def adopt(self, fingerprints: Iterable[str]) -> None:
        """Note that some turns of version 1 were found to be about the source."""
        update = "UPDATE turns SET inputs = ? WHERE session = ? AND json_extract(ending, '$.fingerprint') = ?"
        inputs = self.source.parameters["inputs"]
        with self.database.transaction() as connection:
            connection.executemany(
                f"{update} AND inputs IS NULL", ((inputs, self.session, one) for one in fingerprints)
            )

    def compact(self, through: int | None = None) -> None:
        """Tell the model only a summary of the turns up to a position; by default, of them all."""
        with self.database.transaction() as connection:
            position = self._last_position(connection) if through is None else through
            connection.execute(
                "UPDATE sessions SET compacted = max(compacted, ?) WHERE id = ?", (position, self.session)
            )

    def resume_point(self) -> ResumePoint | None:
        with self.database.transaction(writes=False) as connection:
            for turn in self._select(connection, "turns.*", "ending IS NULL"):
                events = connection.execute(
                    "SELECT kind, body FROM events WHERE turn = ? ORDER BY rowid", (turn["id"],)
                )
                replied = _replies((kind, json.loads(body)) for kind, body in events)
                return ResumePoint(
                    question=turn["question"],
                    replies=tuple(reply for reply, _ in replied),
                    read=tuple(read for _, read in replied),
                    options=json.loads(turn["options"]),
                    turn=turn["id"],
                    position=turn["position"],
                )
        return None

    def reopen(self, point: ResumePoint) -> OpenTurn:
        return OpenTurn(self.database, self.session, point.turn, point.position)

    def _select(self, connection: sqlite3.Connection, what: str, where: str, **values: object) -> list[sqlite3.Row]:
        query = (
            f"SELECT {what} FROM turns JOIN sessions ON sessions.id = session"
            f" WHERE session = :session AND {about_source()} AND {where}"
        )
        return connection.execute(query, {**self.source.parameters, "session": self.session, **values}).fetchall()

    def _place(self, connection: sqlite3.Connection, question: str, cell: str | None) -> int:
        """A cell that was typed over asks a new question. One with no id is known by its question alone."""
        same = "question = :question AND (cell = :cell OR cell = '' OR cell IS NOT NULL AND :cell = '')"
        where = f"ending IS NOT NULL AND {same} ORDER BY cell = :cell DESC, position DESC LIMIT 1"
        earlier = cell is not None and self._select(connection, "position", where, cell=cell, question=question)
        return int(earlier[0][0]) if earlier else self._last_position(connection) + 1

    def _last_position(self, connection: sqlite3.Connection) -> int:
        query = "SELECT coalesce(max(position), 0) FROM turns WHERE session = ? AND ending IS NOT NULL"
        return int(connection.execute(query, (self.session,)).fetchone()[0])


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def to_json(value: object) -> str:
    return json.dumps(value, default=lambda item: item.isoformat() if isinstance(item, datetime) else asdict(item))


def _past_turn(ending: str, compacted: bool) -> PastTurn:
    stored = json.loads(ending)
    results = {name: Call(**call) for name, call in stored["results"].items()}
    messages = () if compacted else tuple(map(_message, stored["messages"]))
    return replace(PastTurn(**stored), results=results, messages=messages)


def _message(stored: JsonObject) -> Message:
    if "role" in stored:
        return _first_version_message(stored)
    if "call_id" in stored:
        return ToolMessage(**stored)
    if "calls" in stored:
        return AssistantMessage(stored["text"], tuple(Call(**call) for call in stored["calls"]), stored["state"])
    return UserMessage(stored["text"])


def _first_version_message(stored: JsonObject) -> Message:
    """Version 1 kept messages in the form of Chat Completions."""
    if stored["role"] != "assistant":
        text = stored["content"]
        return ToolMessage(stored["tool_call_id"], text) if stored["role"] == "tool" else UserMessage(text)
    made = ((call["id"], call["function"]) for call in stored.get("tool_calls", ()))
    calls = tuple(Call(call_id, function["name"], json.loads(function["arguments"])) for call_id, function in made)
    return AssistantMessage(stored["content"] or "", calls)


def _replies(events: Iterable[tuple[str, JsonObject]]) -> list[tuple[ModelReply, frozenset[str]]]:
    """The replies that still stand: a new one for some round voids those that had followed the old one."""
    replies: dict[int, tuple[ModelReply, frozenset[str]]] = {}
    read: frozenset[str] = frozenset()
    for kind, event in events:
        if kind == RunStarted.__name__:
            read = frozenset()
        elif kind == ToolFinished.__name__:
            read |= {event["fingerprint"] + event.get("order", "")}
        elif kind == ModelReplied.__name__ and not event["reused"]:
            reply = ModelReply(
                text=event["text"],
                calls=tuple(Call(**call) for call in event["calls"]),
                finish_reason=event["finish_reason"],
                usage=Usage(),
                state=event.get("state"),
            )
            replies = {n: kept for n, kept in replies.items() if n < event["round"]} | {event["round"]: (reply, read)}
    return list(replies.values())
