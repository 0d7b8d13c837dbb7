"""A Zeus server as a source, and the doctor's checks of it."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

from zeus_nb.core import logs
from zeus_nb.core.http import TransientError
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.schema import Schema
from zeus_nb.core.table import Table
from zeus_nb.errors import ZeusError
from zeus_nb.sources.base import Check, Hit, InputId, LocalBackend, Source, SourceTools
from zeus_nb.zeus.protocol.catalog import Catalog
from zeus_nb.zeus.remote.api import StatusError, ZeusApi, ZeusReply, is_proxy_gate, page_instead_of_json, refusal
from zeus_nb.zeus.remote.calls import VerbCall
from zeus_nb.zeus.remote.catalogs import fetch, sync
from zeus_nb.zeus.remote.connection import ZeusConnection
from zeus_nb.zeus.remote.exchange import ZeusTools
from zeus_nb.zeus.remote.scope import ScopeClient, SemanticMemory
from zeus_nb.zeus.remote.sessions import DurableSessions, contract_warnings
from zeus_nb.zeus.remote.suggest import RemoteSuggester

_PROBE_BYTES = 1_000_000


class RemoteSource(Source):
    """One scope of a Zeus server. Nothing is sent until something is asked of it."""

    def __init__(self, connection: ZeusConnection) -> None:
        if connection.telemetry:
            logs.export(connection.telemetry)
        self.connection = connection
        self.label = f"{connection.scope} at {urlsplit(connection.url).netloc}"
        place = f"{connection.url} {connection.scope}"
        self.id = frozenset({InputId(place, place)})
        self.backend = LocalBackend({})
        self.default_mode = connection.mode
        self._server = ScopeClient(connection)
        self._sessions = DurableSessions(self._server)
        self._memory = SemanticMemory(self._server)
        self._suggester = RemoteSuggester(self._server)

    @property
    def saved_catalog_only(self) -> bool:
        """Whether all that has been read is a catalog on disk, so that neither the server nor the login is proved."""
        return self._server.catalogs.any_on_disk and not self._server.api.has_answered

    async def schema(self, mode: str) -> Schema:
        return (await self._server.catalogs.get(mode)).schema

    async def catalog(self, mode: str) -> Catalog:
        return (await self._server.catalogs.get(mode)).catalog

    async def call(self, verb: str, arguments: JsonObject, mode: str) -> Table:
        server = self._server

        async def post(sent_verb: str, body: JsonObject) -> ZeusReply:
            return await server.post_verb(sent_verb, body, server.headers(mode, "direct.read"))

        self._sessions.send_warnings()
        return await server.catalogs.under_contract(
            mode, lambda loaded: VerbCall(post, loaded, server.api.redacted).run(verb, arguments)
        )

    async def suggest(self, text: str, entity_type: str | None, limit: int) -> list[Hit]:
        return await self._suggester.suggest(text, entity_type, limit)

    async def tools(self, mode: str) -> SourceTools:
        return ZeusTools(await self.catalog(mode), self._server, self._sessions, self._memory)

    async def sync(self) -> Table:
        """Save the server's catalogs to disk, and use them from now on. One row for each scope and mode."""
        server, connection = self._server, self.connection
        others = [ZeusApi(server.transport, scope, connection.retries) for scope in connection.sync_scopes]
        table = await sync([server.api, *others], connection, server.catalogs.folder)
        server.catalogs.forget()
        return table

    async def remember(
        self, text: str, *, kind: str = "conversational", summary: str | None = None, ttl_seconds: int | None = None
    ) -> str:
        """Write a note to the server's memory, and give its id. Nothing is ever written otherwise."""
        return await self._memory.write(text, kind, summary, ttl_seconds)

    async def diagnose(self) -> list[Check]:
        """The server, the login and the catalog, up to the first that fails."""
        settings = f"{self.label}, login by {self.connection.scope.credentials.mode}"
        return [Check("config", True, settings.replace("login by none", "no login")), *await diagnose(self._server)]

    async def flush(self) -> None:
        await self._sessions.flush()

    async def close(self) -> None:
        try:
            await self.flush()
        finally:
            await self._suggester.close()
            await self._server.close()


async def diagnose(server: ScopeClient) -> list[Check]:
    """Check the server, the login and the catalog in turn, so that the first failure names its own cause."""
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
    """Check that a Zeus server answers. A probe that is missing or behind the login is no failure."""
    ready = await server.transport.send("GET", "/readyz", {}, None, _PROBE_BYTES)
    if is_proxy_gate(ready) and server.connection.scope.credentials.mode == "none":
        raise refusal(ready, None, "the readiness probe", server.connection.scope)
    if ready.status >= 500 or 300 <= ready.status < 400:
        raise refusal(ready, None, "the readiness probe", server.connection.scope)
    if ready.status == 200 and ready.is_html:
        raise page_instead_of_json(ready)
    about = await server.transport.send("GET", "/version", {}, None, _PROBE_BYTES)
    version = re.search(rb"\d+\.\d+[\w.+-]{0,30}", about.content[:500]) if about.status == 200 else None
    return f"{server.connection.url} answers" + (f", version {version[0].decode()}" if version else "")


async def _check_login(server: ScopeClient) -> str:
    """Check the credentials: a password by logging in, and any other by fetching the catalog."""
    credentials = server.connection.scope.credentials
    if credentials.mode == "basic":
        await server.api.log_in()
        return f"{credentials.username} is logged in to {server.connection.scope}"
    with suppress(StatusError):  # That is about the catalog, which comes next.
        await fetch(server.api, server.connection.mode)
    return "none is needed" if credentials.mode == "none" else "the token is accepted"


async def _check_catalog(server: ScopeClient) -> str:
    mode = server.connection.mode
    loaded = await server.catalogs.get(mode)
    if problem := next(contract_warnings(loaded, None), None):
        raise ZeusError(problem)
    if loaded.on_disk and not server.connection.base_id:
        live = await fetch(server.api, mode)
        if (live.prompt.rstrip(), live.verbs) != (loaded.catalog.prompt.rstrip(), loaded.catalog.verbs):
            raise ZeusError("The catalog on disk is not the server's current one. Run %zeus sync.")
    origin = "on disk" if loaded.on_disk else "from the server"
    return f"mode {mode}, {origin}: {len(loaded.offered)} verbs, {len(loaded.schema.tables)} types"
