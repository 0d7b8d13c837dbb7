"""A verb's arguments as analysts have them at hand, turned into the protocol's."""

from collections.abc import Mapping
from typing import Any

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.notices import Caution, notify
from zeus_nb.errors import IncompleteWarning, VerbError
from zeus_nb.sources.base import Hit

_RESERVED_SORT_KEYS = ("id", "created_at")
_DEFAULTS = {"search": {"strategy": "fts"}, "set": {"id_kind": "node_ids"}}


def protocol_arguments(verb: str, given: object) -> JsonObject:
    """Fill in defaults, write sort keys as `field:NAME`, and take ids from DataFrames and suggestions."""
    if not isinstance(given, Mapping):
        raise VerbError(f"A verb's arguments are a mapping, not a {type(given).__name__}.")
    arguments = {**_DEFAULTS.get(verb, {}), **given}
    if verb == "find" and arguments.get("return") == "count":
        arguments.setdefault("exact", True)
    for name in {"order_by", "by"} & set(arguments):
        key = arguments[name]
        if isinstance(key, str) and key not in _RESERVED_SORT_KEYS and not key.startswith("field:"):
            arguments[name] = f"field:{key}"
    for name in {"ids", "from", "to"} & set(arguments):
        arguments[name] = _ids(arguments[name], "node_id")
    if verb == "set" and isinstance(arguments.get("inputs"), list | tuple):
        column = "doc_key" if arguments["id_kind"] == "doc_keys" else "node_id"
        arguments["inputs"] = [_ids(ids, column) for ids in arguments["inputs"]]
    return arguments


def reasons_incomplete(frame: object) -> tuple[str, ...]:
    """Why rows may be missing from a DataFrame that we gave."""
    return tuple(getattr(frame, "attrs", {}).get("zeus", {}).get("reasons", ()))


def _ids(value: Any, column: str) -> object:
    if reasons := reasons_incomplete(value):
        notify(Caution("These ids come from an incomplete result. " + " ".join(reasons), IncompleteWarning))
    if hasattr(value, "columns"):
        if column not in value.columns:
            raise VerbError(f"The DataFrame has no {column} column. Pass the result of a verb, or a list of ids.")
        return value[column]
    items = [value] if isinstance(value, str | Hit) else value
    return [item.id if isinstance(item, Hit) else item for item in items] if isinstance(items, list) else items
