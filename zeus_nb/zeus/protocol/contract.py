"""A catalog's contract: the stamp that an operator published, and the hash of what the catalog now says."""

import hashlib
import json
import math
from decimal import Decimal

from zeus_nb.core.json_values import JsonObject
from zeus_nb.errors import ProtocolError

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
    """Go reads every number as a float, and writes an exponent only for the very small and the very large."""
    number = float(Decimal(value))
    if not math.isfinite(number):
        raise ProtocolError("The catalog holds a number that JSON cannot: NaN, infinity or one too large. Remove it.")
    if number and not 1e-6 <= abs(number) < 1e21:
        return repr(number).replace("e-0", "e-")
    return f"{Decimal(repr(number)):f}".removesuffix(".0")
