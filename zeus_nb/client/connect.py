"""`connect`: decides what kind of source was named, and wires a client to it."""

from __future__ import annotations

import asyncio
import atexit
import os
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Unpack

from zeus_nb.agent.options import AskOptions, Options, shows_options
from zeus_nb.client import bridge
from zeus_nb.client.client import Client
from zeus_nb.display.frontend import show_warnings_as_notices
from zeus_nb.errors import ConfigError
from zeus_nb.sources.databases import is_database, open_database, split_secrets

_clients: list[weakref.ref[Client]] = []
_ids: set[str] = set()
"""Those of every connection that this process has made."""


@shows_options
def connect(
    data: object = None,
    *,
    keys: Mapping[str, str] | None = None,
    dates: Literal["dmy", "mdy"] | None = None,
    encoding: str | None = None,
    tables: Sequence[str] | str | None = None,
    scope: str | None = None,
    collection: str | None = None,
    auth: str | None = None,
    username: str | None = None,
    password: str | None = None,
    token: str | None = None,
    config: str | Path | Mapping[str, Any] | None = None,
    base_id: str | None = None,
    durable: bool | None = None,
    memory: bool | None = None,
    verify: bool | str | Path | None = None,
    couchbase: Mapping[str, str] | None = None,
    **options: Unpack[AskOptions],
) -> Client:
    """Connect to `"demo"`, files, DataFrames, a database or a Zeus server. With nothing, to the Zeus in your config.

    `keys` declares joins. For files, `dates` says how to read 03/04/2024, and `encoding` overrules the one detected.
    A database is a URL, a SparkSession, a DuckDB connection or an engine of SQLAlchemy's, and `tables` chooses among
    its tables, as in `["sales.*"]`. The options from `scope` to `couchbase` are a Zeus server's. The rest, such as
    `model`, `share` and `glossary`, are the defaults of each question.
    """
    show_warnings_as_notices()
    login = {"auth": auth, "username": username, "password": password, "token": token}
    place = {"scope": scope, "collection": collection, "config": config, "base_id": base_id}
    extras = {"durable": durable, "memory": memory, "verify": verify, "couchbase": couchbase}
    reading = {"dates": dates, "encoding": encoding}
    given = [name for name, value in reading.items() if value]
    server = {name: value for name, value in {**login, **place, **extras}.items() if value is not None}
    if is_database(data):
        client = _database(data, {"tables": tables, "keys": keys}, options, [*server, *given])
    elif tables is not None:
        raise ConfigError("tables is an option for a database. Leave it out when connecting to anything else.")
    elif data is None or is_url(data):
        if keys or given:
            raise ConfigError("keys, dates and encoding are for files. Leave them out when connecting to a server.")
        client = _remote(data, server, options)
    elif named := sorted(server):
        raise ConfigError(
            f"{named[0]} is an option for a Zeus server. Give its URL, starting with http:// or https://."
        )
    else:
        client = _local(data, {"keys": keys, **reading}, options)
    _clients[:] = [*(alive for alive in _clients if alive()), weakref.ref(client)]
    _ids.add(client.id)
    return client


def current(label: str | None = None, *, id: str | None = None) -> Client:
    """The latest open connection, whether `%zeus connect` or `connect` made it; with `label`, the latest to that.

    `answer.code` also gives its connection's `id`, so that it never reads other data of the same name.
    """
    clients = [client for alive in reversed(_clients) if (client := alive()) and not client.closed]
    named = [client for client in clients if label in (None, client.source.label)]
    if id:
        same_data = [client for client in clients if client.id.partition("-")[0] == id.partition("-")[0]]
        # Code that was pasted from another process goes by the name, as long as that leaves no doubt.
        named = (
            [client for client in clients if client.id == id] or same_data or named * (id not in _ids and not named[1:])
        )
    if named:
        return named[0]
    what = f" to the {label} that this code was written for" if id else f" to {label}" if label else ""
    raise ConfigError(f"There is no open connection{what}. Connect first.")


def is_url(data: object) -> bool:
    return isinstance(data, str) and data.strip().lower().startswith(("http://", "https://"))


def _local(data: object, reading: dict[str, Any], options: Mapping[str, Any]) -> Client:
    from zeus_nb.sources.files.source import FileSource

    checked = Options().updated(options)
    source = bridge.wait(lambda: asyncio.to_thread(FileSource, data, **reading))
    return Client(source, checked, _recipe(data, reading))


def _database(data: object, choice: dict[str, Any], options: Mapping[str, Any], misplaced: Sequence[str]) -> Client:
    if misplaced:
        raise ConfigError(f"{misplaced[0]} is no option for a database. Its login goes in its URL or the environment.")
    checked = Options().updated(options)
    source = bridge.wait(lambda: open_database(data, **choice))
    public, secrets = split_secrets(data) if isinstance(data, str) else (None, [])
    # Without its password the URL would not connect, so an answer's code takes this connection instead.
    return Client(source, checked, None if secrets else _recipe(public, choice))


def _recipe(data: object, reading: Mapping[str, object]) -> str | None:
    paths = data if isinstance(data, list | tuple) else [data]
    names = [os.fspath(path) for path in paths if isinstance(path, str | os.PathLike)]
    if len(names) < len(paths):
        return None
    settings = [f"{name}={value!r}" for name, value in reading.items() if value]
    return f"zn.connect({', '.join([repr(names if len(names) > 1 else names[0]), *settings])})"


def _remote(url: Any, server: Mapping[str, Any], options: Mapping[str, Any]) -> Client:
    from zeus_nb.models.model import Model
    from zeus_nb.zeus.config import load_settings
    from zeus_nb.zeus.remote.source import RemoteSource

    settings = load_settings(url=url, mode=options.get("mode"), **server)
    checked = Options().updated(settings.options).updated(options)
    if settings.llm and "model" not in options:
        model = Model(settings.llm.name, base_url=settings.llm.base_url, api_key=settings.llm.api_key)
        checked = checked.updated({"model": model})
    source = RemoteSource(replace(settings.connection, timeout=checked.timeout or settings.connection.timeout))
    # Questions are recorded on the server in the background, which must not be lost when a script ends.
    atexit.register(bridge.wait, source.flush)
    return Client(source, checked)
