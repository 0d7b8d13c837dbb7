"""Durable sessions: the server's record of each conversation, written without holding up any answer."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.logs import log
from zeus_nb.core.notices import Caution, Retrying, listening, notify
from zeus_nb.errors import ProtocolError, ZeusError
from zeus_nb.zeus.remote.api import ZeusRequest, route
from zeus_nb.zeus.remote.catalogs import LoadedCatalog
from zeus_nb.zeus.remote.failures import StatusError
from zeus_nb.zeus.remote.record import QuestionStart, client_stamp
from zeus_nb.zeus.remote.server import ScopeClient

_REMEMBERED_CONVERSATIONS = 1_000
_REHYDRATED_ROUNDS = 6


@dataclass(kw_only=True, eq=False)
class DurableSession:
    id: str
    round: int
    """The server's last round, as far as we know."""


@dataclass(kw_only=True, eq=False)
class SessionSlot:
    """One conversation in one mode. A change of mode starts a new session."""

    mode: str
    session: DurableSession | None = None
    commit: asyncio.Task[None] | None = field(default=None, repr=False)
    """The last commit that was started. The next one waits for it, so rounds arrive in order."""


class DurableSessions:
    def __init__(self, server: ScopeClient) -> None:
        self._server = server
        self._threads = OrderedDict[str, SessionSlot]()
        self._commits: set[asyncio.Task[None]] = set()
        self._untold: list[str] = []

    def thread(self, opening: QuestionStart) -> SessionSlot:
        """The conversation's state: what this process knows of it, or else what was stored with it."""
        thread = self._threads.pop(opening.conversation_id, None)
        if thread is None or thread.mode != opening.mode:
            thread, link = SessionSlot(mode=opening.mode), opening.link or {}
            if link.get("session_id") and link == self.link(opening.mode, str(link["session_id"])):
                thread.session = DurableSession(id=link["session_id"], round=0)
        self._threads[opening.conversation_id] = thread
        if len(self._threads) > _REMEMBERED_CONVERSATIONS:
            self._threads.popitem(last=False)
        return thread

    def link(self, mode: str, session_id: str) -> JsonObject:
        connection = self._server.connection
        return {"session_id": session_id, "mode": mode, "url": connection.url, "scope": str(connection.scope)}

    async def create(
        self, opening: QuestionStart, loaded: LoadedCatalog, headers: Mapping[str, str]
    ) -> tuple[DurableSession, str | None]:
        """The new session, and the status of its contract."""
        body = {
            **self.contract(loaded, opening),
            **client_stamp(self._server.connection.ip_address),
            "conversation": [{"role": "user", "content": opening.question}],
        }
        try:
            reply = await self.post("the new session", "", body, headers, repeatable=False)
        except StatusError as error:
            if error.status != 500:
                raise
            # Once more, as Koten's client does. At worst, the first try has left an unused session behind.
            notify(Retrying(f"{error} Trying once more."))
            reply = await self.post("the new session", "", body, headers, repeatable=False)
        if not isinstance(session_id := reply.get("session_id"), str) or not session_id:
            raise ProtocolError(
                "Zeus gave no id for the new session. If it keeps none, set ZEUS_CLIENT_DURABLE_SESSIONS to false."
            )
        log("session.created", {"session.id": session_id, "chat.id": opening.conversation_id})
        return DurableSession(id=session_id, round=_round(reply)), contract_status(reply)

    async def rehydrate(self, session: DurableSession, loaded: LoadedCatalog, headers: Mapping[str, str]) -> str:
        """Catch up with the server's round, and work out the status of the contract."""
        path = f"/v2/session/{route(session.id)}?rounds={_REHYDRATED_ROUNDS}"
        request = ZeusRequest(what="the session's history", path=path, headers=headers)
        reply = await self._server.api.fetch_object(request)
        session.round = max(session.round, _round(reply))  # Our own last commit may still be on its way.
        log("session.rehydrated", {"session.id": session.id, "round": session.round})
        if not loaded.contract_id and not reply.get("contract_id"):
            return "none"
        return "match" if reply.get("hash") in (None, "", loaded.hash, loaded.stamp) else "drift"

    async def post(
        self, what: str, path: str, body: JsonObject, headers: Mapping[str, str], *, repeatable: bool
    ) -> JsonObject:
        server = self._server
        body = body | server.place | ({"rewind": True} if server.connection.rewind else {})
        path = f"/v2/session{path}{server.query}"
        request = ZeusRequest(what=what, path=path, body=body, headers=headers, repeatable=repeatable)
        return await server.api.fetch_object(request)

    @staticmethod
    def contract(loaded: LoadedCatalog, opening: QuestionStart) -> JsonObject:
        document = loaded.posted(opening.injected)
        return {"contract_id": loaded.contract_id, "contract_hash": loaded.hash, "chat_request": document}

    def start_commit(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """The question's own listener has gone by the time that a commit ends, so its cautions wait for the next."""
        with listening(lambda notice: self._untold.append(notice.message) if isinstance(notice, Caution) else None):
            task = asyncio.create_task(work)
        self._commits.add(task)
        task.add_done_callback(self._commits.discard)
        return task

    def tell(self) -> None:
        """Pass on what went wrong in the background."""
        untold, self._untold = self._untold, []
        for message in dict.fromkeys(untold):
            notify(Caution(message))

    async def flush(self) -> None:
        """Wait for as long as commits keep ending. A server that hangs must not keep Python from exiting."""
        seconds = self._server.connection.timeout
        while pending := set(self._commits):
            done, _ = await asyncio.wait(pending, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            self._commits -= done or pending
            if not done:
                for task in pending:
                    task.cancel()
                lost = f"{len(pending):,} of the questions asked are not fully recorded on the server"
                self._untold.append(f"{lost}: it did not reply in {seconds:g} s.")
        self.tell()


def report_failure(error: ZeusError, opening: QuestionStart) -> None:
    log("session.failed", {"chat.id": opening.conversation_id, "error": type(error).__name__}, logging.WARNING)


def contract_status(reply: JsonObject) -> str | None:
    status = reply.get("contract_status")
    return "match" if status == "ok" else status if status in ("match", "drift", "none") else None


def _round(reply: JsonObject) -> int:
    return found if type(found := reply.get("round")) is int else 1
