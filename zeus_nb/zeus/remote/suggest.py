"""Suggestions from a Zeus server: full-text hits and names, with as few requests as it allows."""

import asyncio
import json
import time
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from zeus_nb.core.http import Service, TransientError, Transport, basic_auth
from zeus_nb.core.json_values import JsonObject, parse_json
from zeus_nb.core.notices import Caution, notify
from zeus_nb.core.schema import Schema, TableSchema
from zeus_nb.core.text import fold
from zeus_nb.errors import ServerError, VerbError, ZeusError
from zeus_nb.sources.base import Hit
from zeus_nb.zeus.protocol.verbs import MAX_ROWS, MAX_STEPS, unknown_type
from zeus_nb.zeus.remote.connection import CouchbaseService, ZeusConnection
from zeus_nb.zeus.remote.replies import doc_key, node_id, read_pipeline, read_result
from zeus_nb.zeus.remote.scope import ScopeClient

_COUCHBASE_SECONDS = 3.0

CACHE_SECONDS = 30.0

_CACHED = 256
_SHORTEST, _LONGEST = 2, 200
_SEARCH_MILLISECONDS = 2_000
_LOOKUPS_A_REQUEST = MAX_STEPS - 2
_CANDIDATES = MAX_ROWS // _LOOKUPS_A_REQUEST  # `find` does not rank, so more are fetched than shown.
_MOST_TYPES = 12
_SUBTITLE_FIELDS = 3


class CouchbaseReader:
    """Reads documents straight from Couchbase, for servers too old to put names to full-text hits."""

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


@dataclass(frozen=True)
class _NameLookup:
    verb: str
    table: TableSchema
    arguments: JsonObject


@dataclass(frozen=True)
class _FoundRow:
    lookup: _NameLookup
    row: JsonObject


class RemoteSuggester:
    """Looks up suggestions on the server, and keeps them for a short while."""

    def __init__(self, server: ScopeClient) -> None:
        self._server = server
        couchbase = server.connection.couchbase
        self._documents = couchbase and CouchbaseReader(couchbase, server.connection)
        self._cache = OrderedDict[tuple[str, str | None, int], tuple[float, list[Hit]]]()

    async def suggest(self, text: str, entity_type: str | None, limit: int) -> list[Hit]:
        text = " ".join(text.split())[:_LONGEST]
        if len(text) < _SHORTEST:
            return []
        key = (text, entity_type, limit)
        expires, hits = self._cache.get(key, (0.0, []))
        if time.monotonic() >= expires:
            hits, problems = await self._look_up(text, entity_type, min(limit, MAX_ROWS))
            for problem in problems[:1]:
                notify(Caution(f"Some suggestions may be missing. {problem}"))
            if not problems:
                self._cache[key] = time.monotonic() + CACHE_SECONDS, hits
            if len(self._cache) > _CACHED:
                self._cache.popitem(last=False)
        return list(hits)

    async def close(self) -> None:
        if self._documents:
            await self._documents.close()

    async def _look_up(self, text: str, entity_type: str | None, limit: int) -> tuple[list[Hit], list[ZeusError]]:
        loaded = await self._server.catalogs.get(self._server.connection.mode)
        lookups = [one for table in _tables(loaded.schema, entity_type) for one in _lookups(table, text, limit)]
        size = _LOOKUPS_A_REQUEST if "pipeline" in loaded.offered else 1
        problems: list[ZeusError] = []
        batches = [lookups[start : start + size] for start in range(0, len(lookups), size)]
        found = [one for batch in await self._each(batches, problems) for one in batch]
        if problems and not found:
            raise problems[0]
        if self._documents:
            found = await self._hydrated(self._documents, found, problems)
        return _ranked(found, text)[:limit], problems

    async def _each(self, batches: Sequence[Sequence[_NameLookup]], problems: list[ZeusError]) -> list[list[_FoundRow]]:
        """Run batches of look-ups together. If a batch fails, its look-ups are sent again one by one."""

        async def run(batch: Sequence[_NameLookup]) -> list[_FoundRow]:
            try:
                return await (self._together(batch) if len(batch) > 1 else self._alone(batch[0]))
            except VerbError as error:
                if len(batch) > 1:
                    return [
                        one for found in await self._each([[lookup] for lookup in batch], problems) for one in found
                    ]
                problems.append(error)
            except ZeusError as error:
                problems.append(error)
            return []

        return await asyncio.gather(*map(run, batches))

    async def _together(self, batch: Sequence[_NameLookup]) -> list[_FoundRow]:
        named = {f"s{place}": lookup for place, lookup in enumerate(batch)}
        fields = list(dict.fromkeys(field for lookup in batch for field in _shown_fields(lookup.table)))
        steps = [
            *({"as": name, "verb": lookup.verb, **lookup.arguments} for name, lookup in named.items()),
            {"as": "all", "verb": "set", "op": "union", "id_kind": "doc_keys"}
            | {"inputs": [f"@{name}.doc_keys" for name in named]},
            {"as": "named", "verb": "project", "ids": "@all.doc_keys", "fields": fields},
        ]
        returned = [*named, "named"]
        body = await self._post("pipeline", {"steps": steps, "return": returned})
        pages = read_pipeline(body, returned, "suggest", self._server.api.redacted).steps
        if "named" not in pages:
            raise VerbError("The server did not return the steps that were asked for.")
        if not pages.keys() & named.keys():
            return [_FoundRow(batch[0], row) for row in pages["named"].rows]
        return [
            found
            for name in named
            if name in pages
            for found in _completed([_FoundRow(named[name], row) for row in pages[name].rows], pages["named"].rows)
        ]

    async def _alone(self, lookup: _NameLookup) -> list[_FoundRow]:
        redact = self._server.api.redacted
        page = read_result(await self._post(lookup.verb, lookup.arguments), lookup.verb, redact)
        found = [_FoundRow(lookup, row) for row in page.rows]
        if keys := [_key(one.row) for one in found if not one.row.get("name")]:
            body = await self._post("project", {"ids": keys, "fields": _shown_fields(lookup.table)})
            return _completed(found, read_result(body, "project", redact).rows)
        return found

    async def _hydrated(
        self, documents: CouchbaseReader, found: list[_FoundRow], problems: list[ZeusError]
    ) -> list[_FoundRow]:
        nameless = [one for one in found if not _shown_name(one)]
        fields = list(dict.fromkeys(field for one in nameless for field in _shown_fields(one.lookup.table)))
        try:
            return _completed(
                found, await documents.read([_key(one.row) for one in nameless], fields) if nameless else []
            )
        except ZeusError as error:
            problems.append(error)
            return found

    async def _post(self, verb: str, arguments: JsonObject) -> object:
        headers = self._server.headers(self._server.connection.mode, "direct.interactive")
        return (await self._server.post_verb(verb, arguments, headers)).body


def _tables(schema: Schema, entity_type: str | None) -> list[TableSchema]:
    if entity_type is None:
        searchable = [table for table in schema.tables if table.name_column or _has_full_text(table)]
        if len(searchable) > _MOST_TYPES:
            raise VerbError(
                f"This scope has {len(searchable)} types, too many to search at each key. Name the one to search."
            )
        return searchable
    if table := schema.table(entity_type):
        return [table]
    raise unknown_type(entity_type, [table.name for table in schema.tables])


def _lookups(table: TableSchema, text: str, limit: int) -> list[_NameLookup]:
    common = {"entity_type": table.name, "limit": limit}
    search = {"strategy": "fts", "query_text": text, "timeout_ms": _SEARCH_MILLISECONDS}
    return [
        *([_NameLookup("search", table, common | search)] if _has_full_text(table) else []),
        *([_NameLookup("find", table, common | {"where": {table.name_column: text}})] if table.name_column else []),
        _NameLookup("find", table, common | {"query": text, "limit": max(limit, _CANDIDATES)}),
    ]


def _has_full_text(table: TableSchema) -> bool:
    return any(column.type == "text_fts" for column in table.columns)


def _shown_fields(table: TableSchema) -> list[str]:
    """The name, then a few short fields that tell records of the same name apart."""
    telling = [
        column.name
        for column in table.columns
        if column.type in ("scalar_ent", "string") and column.name != table.name_column and "[" not in column.name
    ]
    return [*filter(None, [table.name_column]), *telling[:_SUBTITLE_FIELDS]] or [table.columns[0].name]


def _key(row: JsonObject) -> str:
    return str(doc_key(row) or node_id(row))


def _shown_name(found: _FoundRow) -> str:
    return str(found.row.get(found.lookup.table.name_column or "") or found.row.get("name") or "")


def _completed(found: list[_FoundRow], records: list[JsonObject]) -> list[_FoundRow]:
    by_key = {_key(record): record for record in records}
    return [_FoundRow(one.lookup, one.row | by_key.get(_key(one.row), {})) for one in found]


def _ranked(found: list[_FoundRow], text: str) -> list[Hit]:
    """Whole names first, then names that start with the text, then the rest as they came: full text before names."""
    typed = fold(text)
    hits: dict[str, Hit] = {}
    for one in found:
        table, key, name = one.lookup.table, _key(one.row), fold(_shown_name(one))
        details = [str(one.row.get(field) or "") for field in _shown_fields(table) if field != table.name_column]
        # A server that does not know `query` drops it, and lists any records at all.
        if "query" in one.lookup.arguments and not any(
            word in fold(" ".join([name, *details])) for word in typed.split()
        ):
            continue
        score = 1.0 if name == typed else 0.75 if name.startswith(typed) else 0.5 if typed in name else 0.25
        hit = Hit(
            id=str(node_id(one.row) or key),
            name=_shown_name(one) or key,
            subtitle=" · ".join(filter(None, details)),
            entity_type=table.name,
            score=score,
        )
        hits.setdefault(key, hit)
    return sorted(hits.values(), key=lambda hit: -hit.score)
