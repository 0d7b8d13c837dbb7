"""Reads documents straight from Couchbase, for servers too old to put names to full-text hits."""

import json
from collections.abc import Sequence
from urllib.parse import urlencode

from zeus_nb.core.http import Service, TransientError, Transport, basic_auth
from zeus_nb.core.json_values import JsonObject, parse_json
from zeus_nb.errors import ServerError
from zeus_nb.zeus.remote.connection import CouchbaseService, ZeusConnection

_COUCHBASE_SECONDS = 3.0


class CouchbaseReader:
    def __init__(self, couchbase: CouchbaseService, connection: ZeusConnection) -> None:
        self._transport = Transport(couchbase.url, Service(name="Couchbase"), connection.verify, _COUCHBASE_SECONDS)
        self._keyspace = ".".join(map(_quoted, (connection.scope.bucket, connection.scope.name, connection.collection)))
        self._headers = {"Content-Type": "application/x-www-form-urlencoded"}
        if couchbase.username:
            self._headers["Authorization"] = basic_auth(couchbase.username, couchbase.password)

    async def read(self, keys: Sequence[str], fields: Sequence[str]) -> list[JsonObject]:
        columns = ", ".join(["META().id AS doc_key", *(_quoted(field) for field in fields if field != "doc_key")])
        statement = f"SELECT {columns} FROM {self._keyspace} USE KEYS {json.dumps(list(keys))}"
        form = urlencode({"statement": statement, "readonly": "true"}).encode()
        try:
            reply = await self._transport.send("POST", "/query/service", self._headers, form)
            found = parse_json(reply.content, "Couchbase's reply")["results"] if reply.status == 200 else None
        except TransientError as failure:
            raise failure.error from None
        except (ValueError, LookupError, TypeError):
            found = None
        if not isinstance(found, list):
            raise ServerError(f"Couchbase gave no documents (HTTP {reply.status}). Check its URL, user and password.")
        return [document for document in found if isinstance(document, dict)]

    async def close(self) -> None:
        await self._transport.close()


def _quoted(identifier: str) -> str:
    return "`" + identifier.replace("\\", "\\\\").replace("`", "``") + "`"
