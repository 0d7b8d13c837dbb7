"""The client of one scope: it posts verbs, and reads and writes the user's notes (Zeus's "semantic memory")."""

import asyncio
import os
import re
from collections.abc import Mapping

from zeus_nb.core.http import Service, Transport
from zeus_nb.core.json_values import JsonObject, at, listed
from zeus_nb.core.notices import Caution, notify
from zeus_nb.errors import ConfigError, LimitError, ServerError, VerbError, ZeusError
from zeus_nb.zeus.protocol.verbs import READ_VERBS, VERBS
from zeus_nb.zeus.remote.api import NO_RETRIES, StatusError, ZeusApi, ZeusReply, ZeusRequest, header_text, route
from zeus_nb.zeus.remote.catalogs import CatalogCache
from zeus_nb.zeus.remote.connection import ZeusConnection

_FAULTS_OF_THE_CALL = (400, 413, 422)

RECALL_SECONDS = 0.5

_PATH = "/v2/agent_memory"
_KINDS = ("conversational", "profile", "semantic")
_SHORTEST_QUESTION, _MOST_NOTES, _MOST_RECALLED_CHARACTERS = 12, 5, 4_000
_LONGEST_NOTE = 2_000
_NOT_OFFERED = "This server has no semantic memory: it needs Zeus 0.7.6 or later, with the feature switched on."
_CREDENTIAL = re.compile(
    r"\b(sk-|xai-|zeus_pat_|Bearer )[\w.-]{16,}|\b(password|api[_ ]key|secret)\s*[:=]", re.IGNORECASE
)


class ScopeClient:
    """One scope of a server: its connections, its login, its catalogs and its verbs."""

    def __init__(self, connection: ZeusConnection) -> None:
        self.connection = connection
        self.transport = Transport(connection.url, Service(name="Zeus"), connection.verify, connection.timeout)
        self.api = ZeusApi(self.transport, connection.scope, connection.retries)
        self.catalogs = CatalogCache(self.api, connection)
        self.query = "?rewind=true" if connection.rewind else ""
        """What follows the path of a verb or a session's POST."""

    @property
    def place(self) -> JsonObject:
        """The scope, as the bodies of session and memory requests name it."""
        return {"bucket": self.connection.scope.bucket, "scope": self.connection.scope.name}

    def headers(self, mode: str, trace_class: str) -> dict[str, str]:
        forced = {"X-Zeus-Trace": "1"} if self.connection.force_trace else {}
        return {"X-Zeus-Mode": header_text(mode), "X-Zeus-Trace-Class": trace_class, **forced}

    async def post_verb(self, verb: str, arguments: JsonObject, headers: Mapping[str, str]) -> ZeusReply:
        """Send a verb. One that only reads is retried, unless it is for a suggestion, which cannot wait."""
        scope = self.connection.scope
        depth = {"root": 0, "scope": 2, "collection": 3}[VERBS[verb].route]
        segments = (scope.bucket, scope.name, self.connection.collection)[:depth]
        request = ZeusRequest(
            what=f"the {verb} call",
            path=f"/v2/{route(*segments, verb)}{self.query}",
            body=arguments,
            headers={**headers, "X-Zeus-Scope": route(*segments[:2])} if depth else headers,
            repeatable=verb in READ_VERBS,
            retries=NO_RETRIES if headers["X-Zeus-Trace-Class"] == "direct.interactive" else None,
            spends_login=True,
        )
        try:
            return await self.api.send(request)
        except StatusError as error:
            # A search that times out, or has no index, is a 500 too. Another verb may well succeed.
            searches = "search" in (verb, *(at(step, "verb") for step in listed(arguments.get("steps"))))
            if error.status in _FAULTS_OF_THE_CALL or (error.status == 500 and searches and error.complaint):
                safe = f"the server refused {verb} (HTTP {error.status})."
                raise VerbError(str(error), safe=safe, request_id=error.request_id) from None
            raise

    async def close(self) -> None:
        self.catalogs.close()
        self.api.close()
        await self.transport.close()


class SemanticMemory:
    """Notes that a user keeps on the server, which are recalled into the prompt. It is no cache of answers."""

    def __init__(self, server: ScopeClient) -> None:
        self._server = server
        self._offered: bool | None = None

    async def recall(self, question: str, headers: Mapping[str, str]) -> tuple[str, ...]:
        """The notes that bear on a question, the best first. Without them the question still goes ahead."""
        if not self._server.connection.memory or self._offered is False or len(question) < _SHORTEST_QUESTION:
            return ()
        try:
            async with asyncio.timeout(RECALL_SECONDS):
                return _best(await self._blocks(question, headers))
        except (TimeoutError, ZeusError) as error:
            notify(Caution(f"No remembered notes were used. {str(error) or 'The server took too long to recall.'}"))
            return ()

    async def write(self, text: str, kind: str, summary: str | None, ttl_seconds: int | None) -> str:
        """Store a note, and give its id."""
        if not isinstance(text, str) or not text.strip() or not isinstance(summary, str | None):
            raise ConfigError("remember needs some text.")
        if kind not in _KINDS:
            raise ConfigError(f"kind must be one of {', '.join(_KINDS)}.")
        if ttl_seconds is not None and (type(ttl_seconds) is not int or ttl_seconds < 1):
            raise ConfigError("ttl_seconds must be a whole number from 1.")
        if max(len(text), len(summary or "")) > _LONGEST_NOTE:
            raise LimitError(f"A note has at most {_LONGEST_NOTE:,} characters. Split it into several.")
        whole = f"{text} {summary or ''}"
        if _CREDENTIAL.search(whole) or self._server.api.redacted(whole) != whole:
            raise ConfigError("The note seems to hold a password or a key, which would reach the model. Remove it.")
        optional = {"summary": summary, "ttl_seconds": ttl_seconds}
        body = {"text": text, "type": kind, **{name: value for name, value in optional.items() if value}}
        request = ZeusRequest(what="the note", path=f"{_PATH}/blocks", body=body | self._owner, repeatable=False)
        return str((await self._send(request)).get("block_id", ""))

    @property
    def _owner(self) -> JsonObject:
        """Whose notes these are: the scope and, if there is no login to say so, the user."""
        anonymous = self._server.connection.scope.credentials.mode == "none"
        user = os.environ.get("USER") or os.environ.get("USERNAME") or "zeus_nb"
        return self._server.place | ({"user_id": user} if anonymous else {})

    async def _blocks(self, question: str, headers: Mapping[str, str]) -> object:
        if self._offered is None:
            status = await self._send(
                ZeusRequest(what="the memory's status", path=f"{_PATH}/status", retries=NO_RETRIES)
            )
            self._offered = status.get("enabled") is not False
            if not self._offered:
                raise ServerError(_NOT_OFFERED)
        body = {"query": question, "top_k": _MOST_NOTES, "min_score": 0, **self._owner}
        request = ZeusRequest(what="the recall", path=f"{_PATH}/recall", body=body, headers=headers, retries=NO_RETRIES)
        return (await self._send(request)).get("blocks")

    async def _send(self, request: ZeusRequest) -> JsonObject:
        try:
            return await self._server.api.fetch_object(request)
        except StatusError as error:
            if error.status != 404:
                raise
        self._offered = False
        raise ServerError(_NOT_OFFERED)


def _best(blocks: object) -> tuple[str, ...]:
    def score(block: JsonObject) -> float:
        return value if isinstance(value := block.get("score"), int | float) else 0

    usable = [block for block in listed(blocks) if isinstance(block, dict)]
    notes, room = [], _MOST_RECALLED_CHARACTERS
    for block in sorted(usable, key=score, reverse=True)[:_MOST_NOTES]:
        notes.append(str(block.get("summary") or block.get("text") or "")[:room])
        room -= len(notes[-1])
    return tuple(filter(None, notes))
