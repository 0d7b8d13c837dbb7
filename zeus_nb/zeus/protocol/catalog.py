"""A catalog (`chat_request`): the prompt and verbs that a scope offers in one mode, with its stamp and its hash."""

from __future__ import annotations

import hashlib
import json
import math
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from zeus_nb.core.json_values import JsonObject, at, check_nesting, compact_json, parse_json
from zeus_nb.errors import LimitError, ProtocolError
from zeus_nb.sources.base import DEFAULT_MODE

MAX_CATALOG_BYTES = 16 * 2**20
MAX_VERBS = 256
TOO_LARGE = f"larger than the limit of {MAX_CATALOG_BYTES // 2**20} MB. Use a smaller scope."

_BRIEF_HEADING = re.compile(r"^## (SCOPE BRIEF|MINI-SCHEMA)", re.MULTILINE)

UNHASHED_KEYS = frozenset(
    {"guidance", "contract", "metadata", "targets", "model", "tool_choice", "temperature", "top_p", "max_tokens"}
)
"""Left out of the hash at every depth, as is any key that starts with an underscore."""

BRIEF_MARKERS = ("\n\n## SCOPE BRIEF", "\n\n## MINI-SCHEMA")
"""A text is hashed only up to the first of these that it holds."""

PLACEHOLDER = "TO_BE_FILLED"
"""What a template has where an id or a hash is yet to be written."""

_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "&<>\u2028\u2029"}
_GO_ESCAPES |= dict.fromkeys(range(0xD800, 0xE000), "\ufffd")


@dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """A read-only view of the document. The document itself is what is hashed and posted, so it is never edited."""

    document: JsonObject
    mode: str = DEFAULT_MODE

    @classmethod
    def parse(cls, source: object, mode: str = DEFAULT_MODE, what: str = "The catalog") -> Catalog:
        """A catalog from outside, as JSON text or already parsed. Raises ProtocolError or LimitError."""
        document = _read(source, what)
        if not isinstance(document, dict):
            raise ProtocolError(f"{what} is not a JSON object, so it is no chat_request. Sync it again.")
        messages = document.get("messages")
        first = messages[0] if isinstance(messages, list) and messages else None
        if not (isinstance(first, dict) and isinstance(first.get("content"), str)):
            raise ProtocolError(f"{what} has no system prompt at messages[0].content. Sync it again.")
        _check_verbs(document, what)
        return cls(document, mode)

    @property
    def prompt(self) -> str:
        """The system prompt, up to the brief."""
        return self._parts[0]

    @property
    def brief(self) -> str:
        """The scope brief, the mini-schema and what follows them; empty if there are none."""
        return self._parts[1]

    @property
    def verbs(self) -> list[JsonObject]:
        """The verbs, as OpenAI-style tools."""
        return list(self.document.get("tools") or self.document.get("verbs") or [])

    @property
    def scope(self) -> str | None:
        """The scope that the brief says it describes."""
        found = re.search(r"^scope:\s*(\S+)", self.brief, re.MULTILINE)
        return found[1] if found else None

    def guidance(self, *path: str) -> Any:
        """The value at a path under `guidance`, or None."""
        return at(self.document, ".".join(["guidance", *path]))

    def __repr__(self) -> str:
        return f"<Catalog: mode {self.mode}, {len(self.verbs)} verbs>"

    @cached_property
    def _parts(self) -> tuple[str, str]:
        text = self.document["messages"][0]["content"]
        if heading := _BRIEF_HEADING.search(text):
            return text[: heading.start()].rstrip(), text[heading.start() :]
        # Older catalogs hold a second copy of the prompt, and may have the brief only there.
        instructions = self.document.get("instructions")
        copy = str(instructions.get("system_prompt")) if isinstance(instructions, dict) else ""
        heading = _BRIEF_HEADING.search(copy)
        return text, copy[heading.start() :] if heading else ""


def _read(source: object, what: str) -> object:
    if not isinstance(source, str | bytes):
        check_nesting(source, what)
    text = source if isinstance(source, str | bytes) else compact_json(source)
    if len(text) > MAX_CATALOG_BYTES:
        raise LimitError(f"{what} is {TOO_LARGE}")
    try:
        return parse_json(text, what) if text is source else source
    except ValueError as error:
        raise ProtocolError(f"{what} is not JSON ({error}). Sync it again.") from None


def _check_verbs(document: JsonObject, what: str) -> None:
    key = "tools" if document.get("tools") else "verbs"
    verbs = document.get(key) or []
    if not isinstance(verbs, list):
        raise ProtocolError(f"{what} has no list under {key}. Sync it again.")
    if len(verbs) > MAX_VERBS:
        raise LimitError(f"{what} has {len(verbs):,} verbs, and the limit is {MAX_VERBS}. Remove some.")
    for place, verb in enumerate(verbs):
        function = verb.get("function") if isinstance(verb, dict) else None
        if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
            raise ProtocolError(f"{what} has no name at {key}[{place}].function.name. Sync it again.")


def contract_hash(document: JsonObject) -> str:
    """The hash as a Zeus server computes it. The server is written in Go, so numbers are spelled as Go spells them."""
    canonical = _canonical(document).translate(_GO_ESCAPES)
    return "md5:" + hashlib.md5(canonical.encode(), usedforsecurity=False).hexdigest()


def read_stamp(document: JsonObject) -> str | None:
    """The hash that the document claims to have, if it claims one. It may be stale."""
    for holder in (document, document.get("stamped_chat_request"), document.get("stamped")):
        if not isinstance(holder, dict):
            continue
        contract = holder.get("contract")
        for stamp in (isinstance(contract, dict) and contract.get("hash"), holder.get("_hash"), holder.get("hash")):
            if isinstance(stamp, str) and stamp.strip() and PLACEHOLDER not in stamp:
                return stamp.strip()
    return None


def _canonical(value: object) -> str:
    if isinstance(value, dict):
        kept = {key: child for key, child in value.items() if not (key.startswith("_") or key in UNHASHED_KEYS)}
        if kept.get("role") == "system" and isinstance(kept.get("content"), str):
            kept["content"] = _before_brief(kept["content"])  # So it is cut twice, as the protocol says.
        pairs = (f"{json.dumps(key, ensure_ascii=False)}:{_canonical(kept[key])}" for key in sorted(kept))
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_canonical, value)) + "]"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _go_number(value)
    return json.dumps(_before_brief(value) if isinstance(value, str) else value, ensure_ascii=False)


def _before_brief(text: str) -> str:
    for marker in BRIEF_MARKERS:
        if marker in text:
            return text.partition(marker)[0].rstrip(" \t\r\n")
    return text


def _go_number(value: float) -> str:
    """A number as Go writes it: as a float, with an exponent only if very small or very large."""
    number = float(Decimal(value))
    if not math.isfinite(number):
        raise ProtocolError("The catalog holds a number that JSON cannot: NaN, infinity or one too large. Remove it.")
    if number and not 1e-6 <= abs(number) < 1e21:
        return repr(number).replace("e-0", "e-")
    return f"{Decimal(repr(number)):f}".removesuffix(".0")
