"""The index of stored sessions."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from zeus_nb.core.json_values import JsonObject
from zeus_nb.errors import SessionError
from zeus_nb.store.database import SessionDatabase
from zeus_nb.store.turns import GOOD, SourceKey, about_source, now

_SHORTEST_ID = 8


@dataclass(frozen=True, kw_only=True)
class SessionRecord:
    id: str
    name: str | None
    title: str | None
    link: JsonObject | None = None
    """What a Zeus server needs to continue its durable session."""


@dataclass(frozen=True)
class CellKey:
    """A question in a notebook: known by its cell's id or, where the front end sends none, by its words."""

    id: str
    question: str

    @classmethod
    def of(cls, cell_id: str, question: str) -> "CellKey":
        return cls(cell_id, "" if cell_id else question.strip())


@dataclass(frozen=True, kw_only=True)
class CellTurn:
    """The last turn that a cell asked."""

    session: str
    options: JsonObject
    follows: bool
    """Whether an earlier turn came before it."""
    parent: CellKey | None
    """The cell that asked the nearest of those, if another cell did."""


@dataclass(frozen=True)
class SessionIndex:
    database: SessionDatabase

    def create(self, source: SourceKey, record: SessionRecord) -> bool:
        """False if the name is taken."""
        with self.database.transaction() as connection:
            added = connection.execute(
                "INSERT OR IGNORE INTO sessions (id, name, title, source, inputs, created, updated)"
                " VALUES (:id, :name, :title, :label, :inputs, :now, :now)",
                source.parameters | {"id": record.id, "name": record.name, "title": record.title, "now": now()},
            )
        return bool(added.rowcount)

    def find(self, name_or_id: str) -> SessionRecord | None:
        """By name, by id, or by the first eight or more characters of an id."""
        found = self._records("WHERE name = ?1 OR id = ?1", [name_or_id])
        if not found and len(name_or_id) >= _SHORTEST_ID:
            found = self._records("WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2", [name_or_id])
        if len(found) > 1:
            raise SessionError(f"Several sessions match {name_or_id}. Give the whole id.")
        return found[0] if found else None

    def latest(self, source: SourceKey, condition: str | None = None) -> SessionRecord | None:
        """The last used with a turn about the source that meets a condition. Without one, it may have no turn yet."""
        own = "SELECT 1 FROM turns WHERE session = sessions.id"
        unused = f" OR NOT EXISTS ({own}) AND {about_source('sessions')}" * (condition is None)
        where = f"WHERE EXISTS ({own} AND {about_source()} AND {condition or 1}){unused} ORDER BY updated DESC LIMIT 1"
        return next(iter(self._records(where, source.parameters)), None)

    def names(self) -> list[str]:
        return [record.name for record in self._records("WHERE name IS NOT NULL", ()) if record.name]

    def turn_of(self, cell: CellKey, source: SourceKey, *, good: bool = False) -> CellTurn | None:
        """The cell's last turn about the source; with `good`, the last that can be followed."""
        about = f"FROM turns JOIN sessions ON sessions.id = session WHERE {about_source()}"
        values = source.parameters | {"cell": cell.id, "question": cell.question}
        same = "cell IS :cell AND (cell != '' OR question = :question)"
        with self.database.transaction(writes=False) as connection:
            query = f"SELECT turns.* {about} AND {same} AND {GOOD if good else 1} ORDER BY turns.id DESC LIMIT 1"
            if not (turn := connection.execute(query, values).fetchone()):
                return None
            query = (
                f"SELECT cell, question {about} AND session = :session AND position < :position ORDER BY position DESC"
            )
            earlier = connection.execute(
                query, values | {"session": turn["session"], "position": turn["position"]}
            ).fetchall()
            keys = (None if row["cell"] is None else CellKey.of(*row) for row in earlier)
            parent = next((key for key in keys if key != cell), None)
            options = json.loads(turn["options"])
        return CellTurn(session=turn["session"], options=options, follows=bool(earlier), parent=parent)

    def retitle(self, session: str, title: str) -> None:
        with self.database.transaction() as connection:
            connection.execute("UPDATE sessions SET title = ? WHERE id = ?", (title, session))

    def delete(self, session: str) -> None:
        self.database.claim(session)
        try:
            with self.database.transaction() as connection:
                connection.execute("DELETE FROM sessions WHERE id = ?", (session,))
        finally:
            self.database.free(session)

    def summaries(self, replays: bool) -> list[dict[str, Any]]:
        """One for each session, the last used first. Without `replays`, none that is unnamed and was only replayed."""
        with self.database.transaction(writes=False) as connection:
            rows = connection.execute(
                """
                SELECT sessions.*, count(ending) AS turns, count(turns.id) > count(ending) AS unfinished,
                       json_group_array(json_extract(options, '$.tags')) AS tags
                FROM sessions LEFT JOIN turns ON session = sessions.id GROUP BY sessions.id
                HAVING ? OR name IS NOT NULL OR min(replayed) IS NOT 1 ORDER BY updated DESC
                """,
                (replays,),
            ).fetchall()
        return [
            dict(row)
            | {
                "unfinished": bool(row["unfinished"]),
                "total_tokens": row["input_tokens"] + row["output_tokens"],
                "tags": sorted({tag for tags in json.loads(row["tags"]) for tag in tags or ()}),
                "zeus_session": (json.loads(row["link"] or "null") or {}).get("session_id"),
            }
            for row in rows
        ]

    def _records(self, condition: str, values: Sequence[str] | Mapping[str, str]) -> list[SessionRecord]:
        with self.database.transaction(writes=False) as connection:
            rows = connection.execute(f"SELECT id, name, title, link FROM sessions {condition}", values)
            return [SessionRecord(**dict(row) | {"link": json.loads(row["link"] or "null")}) for row in rows]
