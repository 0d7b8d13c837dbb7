"""Fills the gaps in a tool's schema. Zeus's stock verbs have nodes with no type, which OpenAI refuses."""

from zeus_nb.core.json_values import JsonObject

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", dict: "object", type(None): "null"}
_KEYWORDS = {
    "object": ("properties", "additionalProperties", "required"),
    "array": ("items", "minItems", "maxItems"),
    "number": ("minimum", "maximum"),
    "string": ("pattern", "format", "minLength", "maxLength"),
}
_CHOICES = ("anyOf", "oneOf", "allOf")

_OBJECT: JsonObject = {"type": "object"}
_ITEM: JsonObject = {"anyOf": [{"type": "string"}, _OBJECT]}
_ANY: JsonObject = {
    "anyOf": [
        *({"type": name} for name in ("string", "number", "boolean", "object")),
        {"type": "array", "items": _ITEM},
    ]
}
_IDS: JsonObject = {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "string"}]}


def portable(tool: JsonObject) -> JsonObject:
    """A copy of the tool in which every node has a type, and every array its items."""
    function = tool["function"]
    return tool | {"function": function | {"parameters": _typed(function.get("parameters") or {}, _OBJECT)}}


def _typed(node: object, default: JsonObject) -> object:
    if not isinstance(node, dict):
        return node
    mended = dict(node)
    if not node.keys() & {"type", "$ref", *_CHOICES}:
        mended |= _inferred(node) or default
    for group in ("properties", "$defs", "definitions"):
        if isinstance(node.get(group), dict):
            mended[group] = {name: _typed(child, _guess(name)) for name, child in node[group].items()}
    for choice in _CHOICES:
        if isinstance(node.get(choice), list):
            mended[choice] = [_typed(child, {}) for child in node[choice]]
    if "additionalProperties" in node:
        mended["additionalProperties"] = _typed(node["additionalProperties"], _ANY)
    if "array" in str(mended.get("type")):
        mended["items"] = _typed(node.get("items", {}), _ITEM)
    return mended


def _inferred(node: JsonObject) -> JsonObject | None:
    values = [node["const"]] if "const" in node else node.get("enum")
    names = [name for name, keywords in _KEYWORDS.items() if node.keys() & keywords]
    if isinstance(values, list):
        names = sorted({_TYPES.get(type(value), "array") for value in values})
    if len(names) > 1:
        return {"anyOf": [_typed({"type": name}, {}) for name in names]}
    return {"type": names[0]} if names else None


def _guess(name: str) -> JsonObject:
    return _IDS if name.endswith("ids") else _ANY
