"""A catalog (`chat_request`): the system prompt and the verbs that a scope offers in one mode."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from zeus_nb.core.json_values import JsonObject, at, check_nesting, compact_json, parse_json
from zeus_nb.errors import LimitError, ProtocolError
from zeus_nb.sources.base import DEFAULT_MODE

MAX_CATALOG_BYTES = 16 * 2**20
MAX_VERBS = 256
TOO_LARGE = f"larger than the limit of {MAX_CATALOG_BYTES // 2**20} MB. Use a smaller scope."

_BRIEF_HEADING = re.compile(r"^## (SCOPE BRIEF|MINI-SCHEMA)", re.MULTILINE)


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
