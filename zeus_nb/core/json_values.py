"""JSON at the edges: its type, reading it within limits, and looking into it whatever its shape."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from zeus_nb.core.wording import encodable
from zeus_nb.errors import LimitError

JsonObject = dict[str, Any]

MAX_NESTING = 64

_CONTAINERS = (dict, list)


def parse_json(text: str | bytes, what: str) -> Any:
    """Parse JSON from outside. Raises ValueError if it is not JSON, and LimitError if it is nested too deeply."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise _too_deep(what) from None
    if len(text) > 2 * MAX_NESTING:  # Each level takes two brackets.
        check_nesting(value, what)
    return value


def check_nesting(value: object, what: str) -> None:
    """Refuse a value so deep that code which walks it would run out of stack."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, _CONTAINERS)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, _CONTAINERS)
        ]
        if not level:
            return
    raise _too_deep(what)


def compact_json(value: object) -> str:
    """JSON with no padding and no escaped letters: the fewest tokens for a model to read."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)


def as_text(value: object) -> str:
    """Any value as the text of one cell: a list or a dict as JSON."""
    return encodable(compact_json(value) if isinstance(value, list | dict) else str(value))


def mapping(value: object) -> JsonObject:
    """A part that ought to be an object. If it is anything else, it counts as absent."""
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    """The same for a part that ought to be a list."""
    return value if isinstance(value, list) else []


def at(value: object, path: str) -> Any:
    """The value at a dotted path, or None."""
    for key in path.split("."):
        value = mapping(value).get(key)
    return value


def without_nulls(values: Mapping[str, Any]) -> JsonObject:
    return {name: value for name, value in values.items() if value is not None}


def _too_deep(what: str) -> LimitError:
    return LimitError(f"{what} is nested more than {MAX_NESTING} levels deep. Flatten it.")


def digest_of(value: object) -> str:
    """The same short text for equal values, in any process."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_stable).encode()).hexdigest()[:16]


def _stable(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return value.tolist() if hasattr(value, "tolist") else repr(value)
