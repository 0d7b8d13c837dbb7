"""Copies the server's catalogs to disk."""

import asyncio
from collections.abc import Sequence

import pyarrow as pa

from zeus_nb.core.notices import Caution, notify
from zeus_nb.core.table import Table
from zeus_nb.errors import ConfigError, ZeusError
from zeus_nb.zeus.protocol.contract import contract_hash
from zeus_nb.zeus.remote.api import ZeusApi
from zeus_nb.zeus.remote.catalogs import fetch
from zeus_nb.zeus.remote.connection import ANY_MODE, ZeusConnection, ZeusScope
from zeus_nb.zeus.remote.shelf import CatalogFolder

_COLUMNS = pa.schema([(name, pa.string()) for name in ("scope", "mode", "status", "hash", "path", "detail")])
_KEPT = "The file has a sound stamp and the server's catalog has not. Delete the file to take the server's."


async def sync(apis: Sequence[ZeusApi], connection: ZeusConnection, shelf: CatalogFolder) -> Table:
    """One row for each scope and mode. One failure does not stop the rest; if all fail, the first is raised."""
    jobs = [(api, mode) for api in apis for mode in _modes(connection, api.scope)]
    outcomes = await asyncio.gather(*(_sync_one(api, mode, connection.base_id, shelf) for api, mode in jobs))
    errors = [outcome for outcome in outcomes if isinstance(outcome, ZeusError)]
    if len(errors) == len(jobs):
        raise errors[0]
    rows = []
    for (api, mode), outcome in zip(jobs, outcomes, strict=True):
        if isinstance(outcome, ZeusError):
            notify(Caution(f"The catalog of {api.scope} in mode {mode} was not synced. {outcome}"))
            outcome = {"status": "failed", "detail": str(outcome)}
        rows.append({"scope": str(api.scope), "mode": mode, **outcome})
    return Table(pa.Table.from_pylist(rows, _COLUMNS))


def _modes(connection: ZeusConnection, scope: ZeusScope) -> Sequence[str]:
    bound = (mode for mode in scope.bindings if mode != ANY_MODE)
    return connection.sync_modes or list(dict.fromkeys([connection.mode, "default", *bound]))


async def _sync_one(api: ZeusApi, mode: str, base_id: str | None, shelf: CatalogFolder) -> dict[str, str] | ZeusError:
    credentials = api.scope.credentials
    if credentials.mode != "none" and not credentials.secret:
        return ConfigError(f"There is no password for {api.scope}. Add it to zeus.scope_credentials.")
    try:
        catalog = await fetch(api, mode, base_id)
        status, path = await asyncio.to_thread(shelf.save, api.scope, catalog, base_id)
    except ZeusError as error:
        return error
    except OSError as error:
        reason = error.strerror or "another sync holds its lock"
        return ConfigError(f"Cannot write to {shelf.root}: {reason}. Set ZEUS_CHAT_REQUESTS_DIR to a folder of yours.")
    return {
        "status": status,
        "hash": contract_hash(catalog.document),
        "path": path.relative_to(shelf.root).as_posix(),
        "detail": _KEPT if status == "kept" else "",
    }
