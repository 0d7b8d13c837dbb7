"""A catalog (`chat_request`): the system prompt and the verbs that a scope offers in one mode."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from zeus_nb.protocol.jsonish import JsonObject

DEFAULT_MODE = "analytics"

_BRIEF_HEADING = re.compile(r"^## (SCOPE BRIEF|MINI-SCHEMA)", re.MULTILINE)


@dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """A read-only view of the document. The document itself is what is hashed and posted, so it is never edited."""

    document: JsonObject
    mode: str = DEFAULT_MODE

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

    def guidance(self, *path: str) -> Any:
        """The value at a path under `guidance`, or None."""
        value = self.document.get("guidance")
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def __repr__(self) -> str:
        return f"<Catalog: mode {self.mode}, {len(self.verbs)} verbs>"

    @cached_property
    def _parts(self) -> tuple[str, str]:
        text = self.document["messages"][0]["content"]
        heading = _BRIEF_HEADING.search(text)
        return (text[: heading.start()].rstrip(), text[heading.start() :]) if heading else (text, "")
