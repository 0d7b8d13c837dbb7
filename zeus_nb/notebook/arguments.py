"""Typed words and flags as the arguments of the Python API, for the magics and the command line alike."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from zeus_nb.client.connect import is_url
from zeus_nb.core.json_values import parse_json
from zeus_nb.errors import ConfigError, DataError
from zeus_nb.notebook.commands import CHART_FLAGS, COMMANDS
from zeus_nb.notebook.line import Line
from zeus_nb.sources.databases import is_database, split_secrets

_SECRET_NAME = re.compile(r"authorization|key|token|secret|password|cookie", re.IGNORECASE)
_FIRST_WORD = {"find": "entity_type", "search": "entity_type", "traverse": "shape", "set": "op", "analyze": "job"}
_OTHER_WORDS = {"traverse": "from", **dict.fromkeys(("get", "order", "enrich", "project"), "ids")}


def variable(name: str, namespace: Mapping[str, Any]) -> Any:
    if name not in namespace:
        raise ConfigError(f"There is no variable {name}. Run the cell that defines it first.")
    return namespace[name]


def variable_names(flags: Mapping[str, Any]) -> list[str]:
    return [name for written in flags.get("var", ()) for name in written.split(",")]


def options_of(flags: Mapping[str, Any], scope: Mapping[str, Any]) -> dict[str, Any]:
    """The options that some flags stand for. `scope` has the variables that they may name."""
    options = {name: value for name, value in flags.items() if name != "var"}
    if names := variable_names(flags):
        options["variables"] = {name: variable(name, scope) for name in names}
    if "model" in options:
        options["model"] = model_from(options["model"], scope)
    if chart := {flag.option: options.pop(flag.option) for flag in CHART_FLAGS if flag.option in options}:
        options["chart"] = chart | {"y": [name for names in chart.get("y", ()) for name in names]}
    return options


def why_arguments(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `z.why` that its flags stand for."""
    return {**flags, "where": {name: value for pairs in flags.get("where", ()) for name, value in pairs.items()}}


def model_from(name: str, scope: Mapping[str, Any], **flags: Any) -> Any:
    """The model in the variable of that name, or else the one that the name and the flags of `%zeus model` describe."""
    from zeus_nb.models.model import Model
    from zeus_nb.retry import RetryPolicy

    if hasattr(type(scope.get(name)), "complete") and not flags:
        return scope[name]
    if name.lower() == "none":
        return None
    if key := flags.pop("api_key_env", None):
        flags["api_key"] = _from_environment(key, "--api-key-env")
    headers: dict[str, object] = dict(flags.pop("header", ()))
    if secret := next(filter(_SECRET_NAME.search, headers), None):
        raise ConfigError(f"{secret} would be saved in the notebook. Write --header-env {secret}=VARIABLE instead.")
    headers |= {header: _from_environment(held, "--header-env") for header, held in flags.pop("header_env", ())}
    if "retries" in flags:
        flags["retry"] = RetryPolicy(retries=flags.pop("retries"))
    parameters = {key: value for pair in flags.pop("param", ()) for key, value in pair.items()}
    if unsafe := next((key for key in parameters if key in ("api_key", "headers", "extra_headers")), None):
        raise ConfigError(f"{unsafe} would be saved in the notebook. Use --api-key-env or --header-env instead.")
    flags |= {"headers": headers} if headers else {}
    return Model(name, **parameters | flags)


def _from_environment(name: str, flag: str) -> Callable[[], str]:
    """A secret is read only when a request is made, so that recorded plans replay without it."""

    def read() -> str:
        if value := os.environ.get(name):
            return value
        # The flag's value is not repeated: it may be the key itself, typed by mistake.
        raise ConfigError(f"The environment variable that {flag} names is not set. Set it to the key.")

    return read


def data_named(words: Sequence[str], namespace: Mapping[str, Any]) -> object:
    """Files, a URL, a database, `NAME=FILE`, or DataFrames by name, which are looked up again at each use."""
    if not words:
        return None
    if any(is_database(word) or is_database(namespace.get(word)) for word in words):
        return _database_named(words, namespace)
    if len(words) > 1 and os.path.exists(" ".join(words)):  # noqa: PTH110 - it says no to a name that is too long
        return " ".join(words)
    if len(words) > 1 and any(map(is_url, words)):
        raise ConfigError("A Zeus server is connected by itself. Give its URL alone, and its scope with --scope.")
    items = [_item(word.rstrip(",") or word, namespace) for word in words]
    return items if len(items) > 1 else items[0]


def _database_named(words: Sequence[str], namespace: Mapping[str, Any]) -> object:
    """A URL, or a variable that holds one, a SparkSession, an engine or a connection."""
    if split_secrets(" ".join(words))[1]:
        raise ConfigError(
            "A password typed here would be saved in the notebook or the shell's history. Delete it, and set "
            "PGPASSWORD or TRINO_PASSWORD, or name a variable that holds the URL."
        )
    if len(words) > 1:
        raise ConfigError("A database is connected by itself. Choose its tables with --table.")
    return namespace.get(words[0], words[0])


def _item(word: str, namespace: Mapping[str, Any]) -> object:
    from zeus_nb.sources.files.readers.objects import is_table

    if is_table(namespace.get(word)):
        return {word: _lookup(word, namespace)}
    if word == "demo" or is_url(word) or os.path.exists(word):  # noqa: PTH110
        return word
    name, equals, rest = word.partition("=")
    if equals and name.isidentifier():
        return {name: _lookup(rest, namespace) if is_table(namespace.get(rest)) else rest}
    if word.isidentifier() and namespace and word not in namespace:
        raise DataError(f"There is no DataFrame, file or folder named {word}. Define it first, or check its spelling.")
    return namespace.get(word, word)


def _lookup(name: str, namespace: Mapping[str, Any]) -> Callable[[], object]:
    def look_up() -> object:
        if name not in namespace:
            raise DataError(f"The connected DataFrame {name} no longer exists. Define it again, or connect again.")
        return namespace[name]

    return look_up


def with_keys(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: dict(value) if name == "keys" else value for name, value in options.items()}


def verb_arguments(line: Line, body: str, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """From a JSON body, the flags and the words, which may name variables that hold ids."""
    words, options = list(line.words), dict(line.options)
    if words and words[-1].startswith(("{", "[")) and not body.strip():
        body = words.pop()
    if "where" in options:
        options["where"] = {name: value for conditions in options["where"] for name, value in conditions.items()}
    if words and line.name in _FIRST_WORD:
        options[_FIRST_WORD[line.name]] = words.pop(0)
    if words and line.name == "search":
        options["query_text"] = " ".join(words)
    elif words and line.name == "set":
        options["inputs"] = [variable(word, namespace) for word in words]
    elif words and line.name in _OTHER_WORDS:
        options[_OTHER_WORDS[line.name]] = namespace.get(words[0], words) if len(words) == 1 else words
    elif words:
        usage = f"%zeus {line.name} {COMMANDS[line.name].usage}".strip()
        raise ConfigError(f"{words[0]!r} is one word too many for {usage}. Put a value with spaces in quotes.")
    return _json_body(line.name, body) | options


def verb_inputs(line: Line) -> list[str]:
    """The words of a verb that may name variables."""
    takes_ids = line.name == "set" or line.name in _OTHER_WORDS
    return line.words[line.name in _FIRST_WORD :] if takes_ids else []


def _json_body(verb: str, body: str) -> dict[str, Any]:
    try:
        value = parse_json(body.strip() or "{}", "The cell")
    except ValueError as error:
        raise ConfigError(f"The arguments of {verb} must be JSON, with double quotes: {error}.") from None
    if verb == "pipeline" and isinstance(value, list):
        return {"steps": value}
    if not isinstance(value, dict):
        raise ConfigError(f'The arguments of {verb} must be a JSON object, such as {{"limit": 10}}.')
    return value
