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
        """The highest is the one that the server shows first."""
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
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return without_nulls({"user": "zeus_client", "version": __version__, "ts": now, "ip_address": ip_address})


@lru_cache(maxsize=8)
def section_headers(brief: str) -> dict[str, str]:
    """These tell the server which brief the model was given."""
    sections = {
        "X-Zeus-Brief-Sha12": _section(brief, "SCOPE BRIEF"),
        "X-Zeus-Mini-Sha12": _section(brief, "MINI-SCHEMA"),
    }
    return {header: _sha12(text) for header, text in sections.items() if text}


def trace_of(
    hops: Sequence[ToolHop], primary: ToolHop, closing: QuestionEnd, loaded: LoadedCatalog, stamp: JsonObject
) -> JsonObject:
    """One aggregate for the whole question, since the server keeps one trace a round."""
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
        "layer_a": {"ok": closing.ok, "summary": closing.summary, "via": closing.ended_by}
        | {"synthetic": not closing.layer_a}
        | without_nulls({name: closing.layer_a.get(name) for name in _LAYER_A}),
        "inject": _prompt_facts(loaded),
        "tokens": _token_facts(closing),
        "catalog": _catalog_facts(loaded),
        "terminate": {
            "has_terminate": closing.ended_by in ("return", "pipeline"),
            "terminate_via": closing.ended_by,
            "cheap_final": closing.ended_by == "cheap_final",
            "ai_process_result": closing.ended_by != "cheap_final",
        },
    }
    return {
        "turns": [{"role": "tool", "content": line} for line in lines],
        "zeus_response": without_nulls(response),
        "outcome": "error" if any(hop.error for hop in hops) else "ok",
    }


def _token_facts(closing: QuestionEnd) -> JsonObject | None:
    usage = closing.usage
    total = usage.input_tokens + usage.output_tokens
    used = {"prompt": usage.input_tokens, "completion": usage.output_tokens, "total": total}
    used |= {"cached": usage.cached_tokens} if usage.cached_tokens else {}
    return used | {"rounds": closing.rounds, "ok": True} if total else None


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
class SessionStatus:
    """What the server has made of one question's session so far."""

    status: str | None = None
    """`match`, `drift` or `none`; None if the server has not said."""
    refused: bool = False
    failure: str | None = None


def audit_contract(loaded: LoadedCatalog, standing: SessionStatus | None) -> tuple[Check, ...]:
    """With no durable session, there is no `standing`, and only the catalog is checked."""
    stamp, contract = loaded.stamp, loaded.contract_id
    expected = loaded.binding.contract_hash or (loaded.hash if contract else None)
    checks = [
        Check("catalog is stamped", stamp is not None, stamp or "it has no stamp"),
        Check("stamp matches content", stamp == loaded.hash, f"the content hashes to {loaded.hash}"),
        Check("contract is bound", bool(contract), contract or "no contract id in the catalog or the config"),
        Check("binding matches hash sent", expected == loaded.hash, f"{expected or 'nothing'} is bound"),
    ]
    if standing:
        agreed = standing.status == "match" or (standing.status == "none" and not contract)
        drifted = standing.refused or standing.status == "drift"
        checks += [
            Check("server accepts contract", agreed, f"status: {standing.status or 'not given'}"),
            Check("no drift on session", not drifted, "refused (HTTP 409)" if standing.refused else ""),
            Check("session is recorded", standing.failure is None, standing.failure or ""),
        ]
    return tuple(checks)


def contract_warnings(loaded: LoadedCatalog, standing: SessionStatus | None) -> Iterator[str]:
    """The findings that a reader must see. Published stamps are often stale, so that alone is not one."""
    if loaded.binding.contract_hash not in ("", loaded.hash):
        yield (
            f"Contract drift: the config binds {loaded.binding.contract_hash}, but the catalog is {loaded.hash}. "
            "Run %zeus sync, or put the new hash in scope_contracts."
        )
    if standing and standing.status == "drift":
        yield drift_warning(loaded)
    if standing and standing.failure:
        yield f"This question is not recorded on the server. {standing.failure}"


def drift_warning(loaded: LoadedCatalog) -> str:
    return f"Contract drift: the server does not have {loaded.hash} for this catalog. {CONTRACT_MEND}"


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
