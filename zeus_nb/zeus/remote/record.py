"""The bodies that report a finished question to a Zeus server."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache

from zeus_nb import __version__
from zeus_nb.core.json_values import JsonObject, without_nulls
from zeus_nb.errors import VerbError
from zeus_nb.models.base import Usage
from zeus_nb.zeus.remote.api import ZeusReply
from zeus_nb.zeus.remote.catalogs import LoadedCatalog

_SNIPPET_BYTES = 2_000
_PREVIEW_CHARACTERS = 400
_LAYER_A = ("confidence", "policy_action", "query_decomposition", "decomposition")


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
