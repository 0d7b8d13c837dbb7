"""A Zeus server as a source."""

from urllib.parse import urlsplit

from zeus_nb.core import logs
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.schema import Schema
from zeus_nb.core.table import Table
from zeus_nb.sources.base import Check, Hit, InputId, LocalBackend, Source, SourceTools
from zeus_nb.zeus.protocol.catalog import Catalog
from zeus_nb.zeus.remote.api import ZeusApi, ZeusReply
from zeus_nb.zeus.remote.calls import VerbCall
from zeus_nb.zeus.remote.connection import ZeusConnection
from zeus_nb.zeus.remote.diagnosis import diagnose
from zeus_nb.zeus.remote.exchange import ZeusTools
from zeus_nb.zeus.remote.memory import SemanticMemory
from zeus_nb.zeus.remote.server import ScopeClient
from zeus_nb.zeus.remote.sessions import DurableSessions
from zeus_nb.zeus.remote.suggest import RemoteSuggester
from zeus_nb.zeus.remote.sync import sync


class RemoteSource(Source):
    """Nothing is sent until something is asked of it."""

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

        self._sessions.tell()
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
        table = await sync([server.api, *others], connection, server.catalogs.shelf)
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
