"""The turns of a stored session. A turn is fed by its run's events, so one that was cut off can be carried on."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime

from zeus_nb.agent.events import Event, ModelReplied, RunStarted, TextStreamed, ToolFinished
from zeus_nb.agent.hooks import Hooks
from zeus_nb.agent.turn import PastTurn, Turn
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.notices import Caution, notify
from zeus_nb.errors import SessionError
from zeus_nb.models.base import AssistantMessage, Call, Message, ModelReply, ToolMessage, Usage, UserMessage
from zeus_nb.store.database import Database

RECENT_TURNS = 40
"""How far back a question can refer. Older turns stay in the store."""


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


@dataclass
class OpenTurn:
    """A turn in progress. If the store fails, the question is still answered, with a warning."""

    database: Database
    session: str
    id: int
    position: int
    _failed: bool = False

    def record(self, event: Event) -> None:
        if isinstance(event, TextStreamed):
            return
        # A request's body repeats the whole conversation, so it is kept out, as are the ways to reply.
        body = {item.name: getattr(event, item.name) for item in fields(event) if item.repr}
        statements = [("INSERT INTO events VALUES (?, ?, ?)", (self.id, type(event).__name__, to_json(body)))]
        if isinstance(event, ModelReplied):
            spent = (event.usage.requests, event.usage.input_tokens, event.usage.output_tokens, self.session)
            totals = "requests = requests + ?, input_tokens = input_tokens + ?, output_tokens = output_tokens + ?"
            statements.append((f"UPDATE sessions SET {totals} WHERE id = ?", spent))  # type: ignore[arg-type]
        self._write(statements)

    def finish(self, past: PastTurn, link: JsonObject | None) -> None:
        """Only now does it replace a turn that it was asked in place of."""
        place = (self.session, self.position, self.id)
        self._write(
            [
                ("DELETE FROM turns WHERE session = ? AND position = ? AND id != ?", place),
                ("UPDATE turns SET ending = ? WHERE id = ?", (to_json(past), self.id)),
                ("UPDATE sessions SET link = ?, updated = ? WHERE id = ?", (to_json(link), now(), self.session)),
            ]
        )

    def _write(self, statements: Iterable[tuple[str, tuple[object, ...]]]) -> None:
        if self._failed:
            return
        try:
            with self.database.transaction() as connection:
                for statement in statements:
                    connection.execute(*statement)
        except SessionError as error:
            self._failed = True
            notify(Caution(f"This turn was not stored. {error}"))


@dataclass(frozen=True)
class Turns:
    database: Database
    session: str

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
                "INSERT INTO turns (session, position, cell, question, options) VALUES (?, ?, ?, ?, ?)",
                (self.session, position, cell, question, to_json(options)),
            )
            return OpenTurn(self.database, self.session, added.lastrowid or 0, position)

    def recent(self, before: int = 2**62, limit: int = RECENT_TURNS) -> tuple[PastTurn, ...]:
        """Finished turns, the oldest first. A compacted one comes without its messages."""
        with self.database.transaction() as connection:
            rows = connection.execute(
                "SELECT ending, position <= compacted FROM turns JOIN sessions ON sessions.id = session"
                " WHERE session = ? AND position < ? AND ending IS NOT NULL ORDER BY position DESC LIMIT ?",
                (self.session, before, limit),
            ).fetchall()
        return tuple(_past_turn(json.loads(ending), compacted) for ending, compacted in reversed(rows))

    def compact(self, through: int | None = None) -> None:
        """Tell the model only a summary of the turns up to a position; by default, of them all."""
        with self.database.transaction() as connection:
            position = self._last_position(connection) if through is None else through
            connection.execute(
                "UPDATE sessions SET compacted = max(compacted, ?) WHERE id = ?", (position, self.session)
            )

    def resume_point(self) -> ResumePoint | None:
        with self.database.transaction() as connection:
            turn = connection.execute(
                "SELECT * FROM turns WHERE session = ? AND ending IS NULL", (self.session,)
            ).fetchone()
            if turn is None:
                return None
            events = connection.execute("SELECT kind, body FROM events WHERE turn = ? ORDER BY rowid", (turn["id"],))
            replied = _replies((kind, json.loads(body)) for kind, body in events)
        return ResumePoint(
            question=turn["question"],
            replies=tuple(reply for reply, _ in replied),
            read=tuple(read for _, read in replied),
            options=json.loads(turn["options"]),
            turn=turn["id"],
            position=turn["position"],
        )

    def reopen(self, point: ResumePoint) -> OpenTurn:
        return OpenTurn(self.database, self.session, point.turn, point.position)

    def _place(self, connection: sqlite3.Connection, question: str, cell: str | None) -> int:
        # Cells have no lasting ids outside JupyterLab, so a magic's turn is also known by its question.
        earlier = cell is not None and (
            connection.execute(
                "SELECT position FROM turns WHERE session = :session AND (cell = :cell AND cell != ''"
                " OR question = :question AND (cell = '' OR cell IS NOT NULL AND :cell = ''))"
                " ORDER BY cell = :cell DESC, position DESC LIMIT 1",
                {"session": self.session, "cell": cell, "question": question},
            ).fetchone()
        )
        return int(earlier[0]) if earlier else self._last_position(connection) + 1

    def _last_position(self, connection: sqlite3.Connection) -> int:
        query = "SELECT coalesce(max(position), 0) FROM turns WHERE session = ? AND ending IS NOT NULL"
        return int(connection.execute(query, (self.session,)).fetchone()[0])


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def to_json(value: object) -> str:
    return json.dumps(value, default=lambda item: item.isoformat() if isinstance(item, datetime) else asdict(item))


def _past_turn(stored: JsonObject, compacted: bool) -> PastTurn:
    results = {name: Call(**call) for name, call in stored["results"].items()}
    return replace(
        PastTurn(**stored), results=results, messages=() if compacted else tuple(map(_message, stored["messages"]))
    )


def _message(stored: JsonObject) -> Message:
    if "call_id" in stored:
        return ToolMessage(**stored)
    if "calls" in stored:
        return AssistantMessage(stored["text"], tuple(Call(**call) for call in stored["calls"]), stored["state"])
    return UserMessage(stored["text"])


def _replies(events: Iterable[tuple[str, JsonObject]]) -> list[tuple[ModelReply, frozenset[str]]]:
    """The replies that still stand: a new one for some round voids those that had followed the old one."""
    replies: list[tuple[ModelReply, frozenset[str]]] = []
    read: frozenset[str] = frozenset()
    for kind, event in events:
        if kind == RunStarted.__name__:
            read = frozenset()
        elif kind == ToolFinished.__name__:
            read |= {event["fingerprint"]}
        elif kind == ModelReplied.__name__ and not event["reused"]:
            calls = tuple(Call(**call) for call in event["calls"])
            reply = ModelReply(
                text=event["text"],
                calls=calls,
                finish_reason=event["finish_reason"],
                usage=Usage(),
                state=event.get("state"),
            )
            replies[event["round"] - 1 :] = [(reply, read)]
    return replies


@dataclass(eq=False)
class Resumption(Hooks):
    point: ResumePoint
    unused: list[ModelReply]
    """The chooser takes its replies from here for as long as there are any."""

    async def before_round(self, turn: Turn) -> None:  # type: ignore[override]
        if self.unused:
            read = self.point.read[-len(self.unused)]
            if any(outcome.fingerprint not in read for outcome in turn.successes):
                self.unused.clear()
