"""One scope of a Zeus server: its routes, its headers and its catalogs."""

from collections.abc import Mapping

from zeus_nb.core.http import Service, Transport
from zeus_nb.core.json_values import JsonObject, at, listed
from zeus_nb.errors import VerbError
from zeus_nb.zeus.protocol.verbs import READ_VERBS, VERBS
from zeus_nb.zeus.remote.api import NO_RETRIES, ZeusApi, ZeusReply, ZeusRequest, header_text, route
from zeus_nb.zeus.remote.catalogs import CatalogCache
from zeus_nb.zeus.remote.connection import ZeusConnection
from zeus_nb.zeus.remote.failures import StatusError

_FAULTS_OF_THE_CALL = (400, 413, 422)


class ScopeClient:
    def __init__(self, connection: ZeusConnection) -> None:
        self.connection = connection
        self.transport = Transport(connection.url, Service(name="Zeus"), connection.verify, connection.timeout)
        self.api = ZeusApi(self.transport, connection.scope, connection.retries)
        self.catalogs = CatalogCache(self.api, connection)
        self.query = "?rewind=true" if connection.rewind else ""
        """What follows the path of a verb or a session's POST."""

    @property
    def place(self) -> JsonObject:
        """The scope, as the bodies of session and memory requests name it."""
        return {"bucket": self.connection.scope.bucket, "scope": self.connection.scope.name}

    def headers(self, mode: str, trace_class: str) -> dict[str, str]:
        forced = {"X-Zeus-Trace": "1"} if self.connection.force_trace else {}
        return {"X-Zeus-Mode": header_text(mode), "X-Zeus-Trace-Class": trace_class, **forced}

    async def post_verb(self, verb: str, arguments: JsonObject, headers: Mapping[str, str]) -> ZeusReply:
        """Send a verb. One that only reads is retried, unless it is for a suggestion, which cannot wait."""
        scope = self.connection.scope
        depth = {"root": 0, "scope": 2, "collection": 3}[VERBS[verb].route]
        segments = (scope.bucket, scope.name, self.connection.collection)[:depth]
        request = ZeusRequest(
            what=f"the {verb} call",
            path=f"/v2/{route(*segments, verb)}{self.query}",
            body=arguments,
            headers={**headers, "X-Zeus-Scope": route(*segments[:2])} if depth else headers,
            repeatable=verb in READ_VERBS,
            retries=NO_RETRIES if headers["X-Zeus-Trace-Class"] == "direct.interactive" else None,
            spends_login=True,
        )
        try:
            return await self.api.send(request)
        except StatusError as error:
            # A search that times out, or has no index, is a 500 too. Another verb may well succeed.
            searches = "search" in (verb, *(at(step, "verb") for step in listed(arguments.get("steps"))))
            if error.status in _FAULTS_OF_THE_CALL or (error.status == 500 and searches and error.complaint):
                safe = f"the server refused {verb} (HTTP {error.status})."
                raise VerbError(str(error), safe=safe, request_id=error.request_id) from None
            raise

    async def close(self) -> None:
        self.catalogs.close()
        self.api.close()
        await self.transport.close()
