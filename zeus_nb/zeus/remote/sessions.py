"""Durable sessions, which are the server's record of each conversation: what is sent, and the audit of the contract."""

import asyncio
import hashlib
import logging
import re
from collections import OrderedDict
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from zeus_nb import __version__
from zeus_nb.core.json_values import JsonObject, without_nulls
from zeus_nb.core.logs import log
from zeus_nb.core.notices import Caution, Retrying, listening, notify
from zeus_nb.errors import ProtocolError, VerbError, ZeusError
from zeus_nb.models.base import Usage
from zeus_nb.sources.base import Check
from zeus_nb.zeus.remote.api import CONTRACT_MEND, StatusError, ZeusReply, ZeusRequest, route
from zeus_nb.zeus.remote.catalogs import LoadedCatalog
from zeus_nb.zeus.remote.scope import ScopeClient

_SNIPPET_BYTES = 2_000
_PREVIEW_CHARACTERS = 400
_LAYER_A = ("confidence", "policy_action", "query_decomposition", "decomposition")

_REMEMBERED_CONVERSATIONS = 1_000
_REHYDRATED_ROUNDS = 6


@dataclass(frozen=True, kw_only=True)
class QuestionStart:
    """A question that is about to be worked on."""

    question: str
    mode: str
    conversation_id: str
    """A UUID shared by the questions of one conversation."""
    link: JsonObject | None = None
    """What the conversation's last question asked to have kept."""
    injected: str = ""
    """The text that the client adds to the system prompt after the brief: context, rules and so on."""


@dataclass(frozen=True, kw_only=True)
class QuestionEnd:
    """A question that has ended."""

    messages: tuple[JsonObject, ...]
    """This question's own messages in OpenAI's form, from the user's on. No system message and no history."""
    summary: str
    ok: bool
    layer_a: JsonObject = field(default_factory=dict)
    ended_by: str = "client_terminate"
    """`return`, `pipeline`, `cheap_final` or `client_terminate`."""
    usage: Usage
    rounds: int = 0


@dataclass(frozen=True, kw_only=True)
class ToolHop:
    """One request for a verb."""

    request_id: str
    verb: str
    status: int
    url: str | None = None
    milliseconds: int | None = None
    snippet: str = ""
    rows: int | None = None
    error: str | None = None

    @property
    def rank(self) -> tuple[bool, ...]:
        """Orders a question's requests. The highest is the "primary" one, which the server shows first."""
        reads = self.verb in ("find", "search", "get", "project")
        return bool(self.error), bool(self.rows), reads, bool(self.snippet), self.verb != "pipeline"

    def facts(self) -> JsonObject:
        facts = {"status": self.status, "url": self.url, "ms": self.milliseconds, "result_size": self.rows}
        return without_nulls(facts | {"snippet": self.snippet or None, "error": self.error})


def hop_of(success: ZeusReply, verb: str) -> ToolHop:
    reply = success.reply
    return ToolHop(
        request_id=success.request_id or "",
        verb=verb,
        status=reply.status,
        url=reply.url,
        milliseconds=reply.milliseconds,
        snippet=reply.content[:_SNIPPET_BYTES].decode(errors="ignore"),
    )


def failed_hops(hops: list[ToolHop], verb: str, error: VerbError) -> list[ToolHop]:
    """A call's hops, the last with its error. A request that was refused outright has no hop yet."""
    if error.request_id and all(hop.request_id != error.request_id for hop in hops):
        hops = [*hops, ToolHop(request_id=error.request_id, verb=verb, status=400)]
    return [*hops[:-1], *(replace(hop, error=str(error)) for hop in hops[-1:])]


def client_stamp(ip_address: str | None) -> JsonObject:
    """Who sent a record, and when."""
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return without_nulls({"user": "zeus_client", "version": __version__, "ts": now, "ip_address": ip_address})


@lru_cache(maxsize=8)
def section_headers(brief: str) -> dict[str, str]:
    """The headers that tell the server which brief the model was given."""
    sections = {
        "X-Zeus-Brief-Sha12": _section(brief, "SCOPE BRIEF"),
        "X-Zeus-Mini-Sha12": _section(brief, "MINI-SCHEMA"),
    }
    return {header: _sha12(text) for header, text in sections.items() if text}


def trace_of(
    hops: Sequence[ToolHop], primary: ToolHop, end: QuestionEnd, loaded: LoadedCatalog, stamp: JsonObject
) -> JsonObject:
    """The body of a question's trace. It covers all its requests, since the server keeps one trace a round."""
    lines = (f"{hop.verb}: {hop.error or f'HTTP {hop.status}, {hop.rows or 0} rows'}" for hop in hops)
    response = {
        **stamp,
        **primary.facts(),
        "aggregate": True,
        "primary_req_id": primary.request_id,
        "req_ids": [hop.request_id for hop in hops],
        "hop_count": len(hops),
        "tool_hops": [
            {"req_id": hop.request_id, "name": hop.verb, "primary": hop is primary, **hop.facts()} for hop in hops
        ],
        "layer_a": {"ok": end.ok, "summary": end.summary, "via": end.ended_by}
        | {"synthetic": not end.layer_a}
        | without_nulls({name: end.layer_a.get(name) for name in _LAYER_A}),
        "inject": _prompt_facts(loaded),
        "tokens": _token_facts(end),
        "catalog": _catalog_facts(loaded),
        "terminate": {
            "has_terminate": end.ended_by in ("return", "pipeline"),
            "terminate_via": end.ended_by,
            "cheap_final": end.ended_by == "cheap_final",
            "ai_process_result": end.ended_by != "cheap_final",
        },
    }
    return {
        "turns": [{"role": "tool", "content": line} for line in lines],
        "zeus_response": without_nulls(response),
        "outcome": "error" if any(hop.error for hop in hops) else "ok",
    }


def _token_facts(end: QuestionEnd) -> JsonObject | None:
    usage = end.usage
    total = usage.input_tokens + usage.output_tokens
    used = {"prompt": usage.input_tokens, "completion": usage.output_tokens, "total": total}
    used |= {"cached": usage.cached_tokens} if usage.cached_tokens else {}
    return used | {"rounds": end.rounds, "ok": True} if total else None


def _catalog_facts(loaded: LoadedCatalog) -> JsonObject:
    names = loaded.offered
    return {
        "tool_count": len(names),
        "tool_names": sorted(names),
        "has_return_verb": "return" in names,
        "has_pipeline_verb": "pipeline" in names,
        "contract_id": loaded.contract_id,
        "contract_hash": loaded.hash,
    }


def _prompt_facts(loaded: LoadedCatalog) -> JsonObject:
    def summary(heading: str) -> JsonObject:
        text = _section(loaded.catalog.brief, heading)
        size = len(text.encode(errors="replace"))
        return {"present": bool(text), "chars": size, "sha12": _sha12(text), "preview": text[:_PREVIEW_CHARACTERS]}

    return {
        "source": "client_llm",
        "system_chars": len(loaded.catalog.prompt) + len(loaded.catalog.brief),
        "scope_brief": summary("SCOPE BRIEF"),
        "mini_schema": summary("MINI-SCHEMA") | {"entity_types": [table.name for table in loaded.schema.tables]},
    }


def _section(brief: str, heading: str) -> str:
    found = re.search(rf"^## {heading}.*?(?=^## |\Z)", brief, re.MULTILINE | re.DOTALL)
    return found[0].strip() if found else ""


def _sha12(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


@dataclass(kw_only=True)
class SessionState:
    """What the server has made of one question's session so far."""

    status: str | None = None
    """`match`, `drift` or `none`; None if the server has not said."""
    refused: bool = False
    failure: str | None = None


def audit_contract(loaded: LoadedCatalog, state: SessionState | None) -> tuple[Check, ...]:
    """Seven checks that the catalog in use is the one agreed. With no durable session, the first four."""
    stamp, contract = loaded.stamp, loaded.contract_id
    expected = loaded.binding.contract_hash or (loaded.hash if contract else None)
    checks = [
        Check("catalog is stamped", stamp is not None, stamp or "it has no stamp"),
        Check("stamp matches content", stamp == loaded.hash, f"the content hashes to {loaded.hash}"),
        Check("contract is bound", bool(contract), contract or "no contract id in the catalog or the config"),
        Check("binding matches hash sent", expected == loaded.hash, f"{expected or 'nothing'} is bound"),
    ]
    if state:
        agreed = state.status == "match" or (state.status == "none" and not contract)
        drifted = state.refused or state.status == "drift"
        checks += [
            Check("server accepts contract", agreed, f"status: {state.status or 'not given'}"),
            Check("no drift on session", not drifted, "refused (HTTP 409)" if state.refused else ""),
            Check("session is recorded", state.failure is None, state.failure or ""),
        ]
    return tuple(checks)


def contract_warnings(loaded: LoadedCatalog, state: SessionState | None) -> Iterator[str]:
    """What the user must be told of the audit. Published stamps are often stale, so that alone is not told."""
    if loaded.binding.contract_hash not in ("", loaded.hash):
        yield (
            f"Contract drift: the config binds {loaded.binding.contract_hash}, but the catalog is {loaded.hash}. "
            "Run %zeus sync, or put the new hash in scope_contracts."
        )
    if state and state.status == "drift":
        yield drift_warning(loaded)
    if state and state.failure:
        yield f"This question is not recorded on the server. {state.failure}"


def drift_warning(loaded: LoadedCatalog) -> str:
    return f"Contract drift: the server does not have {loaded.hash} for this catalog. {CONTRACT_MEND}"


@dataclass(kw_only=True, eq=False)
class DurableSession:
    """A session on the server."""

    id: str
    round: int
    """The server's last round, as far as we know."""


@dataclass(kw_only=True, eq=False)
class SessionSlot:
    """Holds the session of one conversation in one mode. A change of mode starts a new session."""

    mode: str
    session: DurableSession | None = None
    commit: asyncio.Task[None] | None = field(default=None, repr=False)
    """The last commit that was started. The next one waits for it, so rounds arrive in order."""


class DurableSessions:
    """Creates and finds a connection's sessions, and writes to them in the background."""

    def __init__(self, server: ScopeClient) -> None:
        self._server = server
        self._slots = OrderedDict[str, SessionSlot]()
        self._commits: set[asyncio.Task[None]] = set()
        self._pending_warnings: list[str] = []

    def slot(self, start: QuestionStart) -> SessionSlot:
        """The conversation's state: what this process knows of it, or else what was stored with it."""
        slot = self._slots.pop(start.conversation_id, None)
        if slot is None or slot.mode != start.mode:
            slot, link = SessionSlot(mode=start.mode), start.link or {}
            if link.get("session_id") and link == self.link(start.mode, str(link["session_id"])):
                slot.session = DurableSession(id=link["session_id"], round=0)
        self._slots[start.conversation_id] = slot
        if len(self._slots) > _REMEMBERED_CONVERSATIONS:
            self._slots.popitem(last=False)
        return slot

    def link(self, mode: str, session_id: str) -> JsonObject:
        connection = self._server.connection
        return {"session_id": session_id, "mode": mode, "url": connection.url, "scope": str(connection.scope)}

    async def create(
        self, start: QuestionStart, loaded: LoadedCatalog, headers: Mapping[str, str]
    ) -> tuple[DurableSession, str | None]:
        """Create a session. Gives it, and the status of its contract."""
        body = {
            **self.contract(loaded, start),
            **client_stamp(self._server.connection.ip_address),
            "conversation": [{"role": "user", "content": start.question}],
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
        log("session.created", {"session.id": session_id, "chat.id": start.conversation_id})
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
    def contract(loaded: LoadedCatalog, start: QuestionStart) -> JsonObject:
        document = loaded.posted(start.injected)
        return {"contract_id": loaded.contract_id, "contract_hash": loaded.hash, "chat_request": document}

    def start_commit(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Write in the background. Warnings are kept for `send_warnings`, as their question has ended."""
        with listening(
            lambda notice: self._pending_warnings.append(notice.message) if isinstance(notice, Caution) else None
        ):
            task = asyncio.create_task(work)
        self._commits.add(task)
        task.add_done_callback(self._commits.discard)
        return task

    def send_warnings(self) -> None:
        """Pass on what went wrong in the background."""
        messages, self._pending_warnings = self._pending_warnings, []
        for message in dict.fromkeys(messages):
            notify(Caution(message))

    async def flush(self) -> None:
        """Wait for the background writes, but give up once none has ended within the timeout."""
        seconds = self._server.connection.timeout
        while pending := set(self._commits):
            done, _ = await asyncio.wait(pending, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            self._commits -= done or pending
            if not done:
                for task in pending:
                    task.cancel()
                lost = f"{len(pending):,} of the questions asked are not fully recorded on the server"
                self._pending_warnings.append(f"{lost}: it did not reply in {seconds:g} s.")
        self.send_warnings()


def report_failure(error: ZeusError, start: QuestionStart) -> None:
    log("session.failed", {"chat.id": start.conversation_id, "error": type(error).__name__}, logging.WARNING)


def contract_status(reply: JsonObject) -> str | None:
    """`match`, `drift` or `none`, if the reply says."""
    status = reply.get("contract_status")
    return "match" if status == "ok" else status if status in ("match", "drift", "none") else None


def _round(reply: JsonObject) -> int:
    return found if type(found := reply.get("round")) is int else 1
