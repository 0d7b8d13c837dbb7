"""Checks a connection one step at a time, so that the first failure names its own cause."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

from zeus_nb.core.http import TransientError
from zeus_nb.errors import ZeusError
from zeus_nb.sources.base import Check
from zeus_nb.zeus.remote import audit, failures
from zeus_nb.zeus.remote.catalogs import fetch
from zeus_nb.zeus.remote.server import ScopeClient

_PROBE_BYTES = 1_000_000


async def diagnose(server: ScopeClient) -> list[Check]:
    steps: dict[str, Callable[[ScopeClient], Awaitable[str]]] = {
        "server": _check_server,
        "login": _check_login,
        "catalog": _check_catalog,
    }
    checks = []
    for name, step in steps.items():
        try:
            checks.append(Check(name, True, await step(server)))
        except (ZeusError, TransientError) as error:
            return [*checks, Check(name, False, str(error))]
    return checks


async def _check_server(server: ScopeClient) -> str:
    """The probes may be missing or behind the login, which the later steps will show."""
    ready = await server.transport.send("GET", "/readyz", {}, None, _PROBE_BYTES)
    if failures.is_proxy_gate(ready) and server.connection.scope.credentials.mode == "none":
        raise failures.refusal(ready, None, "the readiness probe", server.connection.scope)
    if ready.status >= 500 or 300 <= ready.status < 400:
        raise failures.refusal(ready, None, "the readiness probe", server.connection.scope)
    if ready.status == 200 and ready.is_html:
        raise failures.page_instead_of_json(ready)
    about = await server.transport.send("GET", "/version", {}, None, _PROBE_BYTES)
    version = re.search(rb"\d+\.\d+[\w.+-]{0,30}", about.content[:500]) if about.status == 200 else None
    return f"{server.connection.url} answers" + (f", version {version[0].decode()}" if version else "")


async def _check_login(server: ScopeClient) -> str:
    """Only a password has a call of its own. Any other credential is proved by using it."""
    credentials = server.connection.scope.credentials
    if credentials.mode == "basic":
        await server.api.log_in()
        return f"{credentials.username} is logged in to {server.connection.scope}"
    with suppress(failures.StatusError):  # That is about the catalog, which comes next.
        await fetch(server.api, server.connection.mode)
    return "none is needed" if credentials.mode == "none" else "the token is accepted"


async def _check_catalog(server: ScopeClient) -> str:
    mode = server.connection.mode
    loaded = await server.catalogs.get(mode)
    if problem := next(audit.contract_warnings(loaded, None), None):
        raise ZeusError(problem)
    if loaded.on_disk and not server.connection.base_id:
        live = await fetch(server.api, mode)
        if (live.prompt.rstrip(), live.verbs) != (loaded.catalog.prompt.rstrip(), loaded.catalog.verbs):
            raise ZeusError("The catalog on disk is not the server's current one. Run %zeus sync.")
    origin = "on disk" if loaded.on_disk else "from the server"
    return f"mode {mode}, {origin}: {len(loaded.offered)} verbs, {len(loaded.schema.tables)} types"
