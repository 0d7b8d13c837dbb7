"""The index of stored sessions."""

import json
import uuid
from dataclasses import dataclass
from typing import Any

from zeus_nb.core.json_values import JsonObject
from zeus_nb.errors import SessionError
from zeus_nb.store.database import Database
from zeus_nb.store.turns import now

_SHORTEST_ID = 8


@dataclass(frozen=True, kw_only=True)
class SessionRecord:
    id: str
    name: str | None
    title: str | None
    source: str
    link: JsonObject | None
    """What a Zeus server needs to continue its durable session."""


@dataclass(frozen=True)
class SessionIndex:
    database: Database

    def create(self, source: str, name: str | None = None, title: str | None = None) -> SessionRecord | None:
        """None if the name is taken."""
        session = str(uuid.uuid4())
        with self.database.transaction() as connection:
            added = connection.execute(
                "INSERT OR IGNORE INTO sessions (id, name, title, source, created, updated) VALUES (?, ?, ?, ?, ?, ?)",
                (session, name, title, source, now(), now()),
            )
        return SessionRecord(id=session, name=name, title=title, source=source, link=None) if added.rowcount else None

    def find(self, name_or_id: str) -> SessionRecord | None:
        """By name, by id, or by the first eight or more characters of an id."""
        found = self._records("WHERE name = ?1 OR id = ?1", name_or_id)
        if not found and len(name_or_id) >= _SHORTEST_ID:
            found = self._records("WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2", name_or_id)
        if len(found) > 1:
            raise SessionError(f"Several sessions match {name_or_id}. Give the whole id.")
        return found[0] if found else None

    def latest(self, source: str, unfinished: bool = False) -> SessionRecord | None:
        cut_off = "AND EXISTS (SELECT 1 FROM turns WHERE session = sessions.id AND ending IS NULL)" * unfinished
        return next(iter(self._records(f"WHERE source = ? {cut_off} ORDER BY updated DESC LIMIT 1", source)), None)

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

    def summaries(self) -> list[dict[str, Any]]:
        """One for each session, the last used first."""
        with self.database.transaction() as connection:
            rows = connection.execute(
                """
                SELECT sessions.*, count(ending) AS turns, count(turns.id) > count(ending) AS unfinished,
                       json_group_array(json_extract(options, '$.tags')) AS tags
                FROM sessions LEFT JOIN turns ON session = sessions.id GROUP BY sessions.id ORDER BY updated DESC
                """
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

    def _records(self, condition: str, value: str) -> list[SessionRecord]:
        with self.database.transaction() as connection:
            rows = connection.execute(f"SELECT id, name, title, source, link FROM sessions {condition}", (value,))
            return [SessionRecord(**dict(row) | {"link": json.loads(row["link"] or "null")}) for row in rows]
