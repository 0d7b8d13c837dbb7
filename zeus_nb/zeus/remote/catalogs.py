"""The catalog of each mode: read from disk or fetched, with its brief, its schema and its contract."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar
from urllib.parse import urlencode

from zeus_nb.core.json_values import JsonObject, at, mapping
from zeus_nb.core.logs import log
from zeus_nb.core.notices import Caution, Retrying, notify
from zeus_nb.core.schema import Schema
from zeus_nb.errors import ConfigError, ContractError, ServerError, ZeusError
from zeus_nb.zeus.protocol.brief import parse_brief
from zeus_nb.zeus.protocol.catalog import MAX_CATALOG_BYTES, Catalog
from zeus_nb.zeus.protocol.contract import PLACEHOLDER, contract_hash, read_stamp
from zeus_nb.zeus.remote.api import ZeusApi, ZeusRequest
from zeus_nb.zeus.remote.connection import ContractBinding, ZeusConnection
from zeus_nb.zeus.remote.failures import StatusError
from zeus_nb.zeus.remote.shared import SharedWork
from zeus_nb.zeus.remote.shelf import CatalogFolder

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True, eq=False)
class LoadedCatalog:
    """A catalog that is ready for use."""

    catalog: Catalog
    """With the live brief, if it had none of its own."""
    published: Catalog
    """Exactly as it was found."""
    schema: Schema
    hash: str
    """The hash of the document that is posted. A server works it out again, and the stamp may be stale."""
    binding: ContractBinding
    on_disk: bool
    brief_is_hashed: bool
    """Adding to the prompt would change the hash, as it does when the prompt ends in a line break or has no brief."""

    @cached_property
    def stamp(self) -> str | None:
        return read_stamp(self.published.document)

    @cached_property
    def offered(self) -> dict[str, set[str]]:
        """The verbs, each with the names of its arguments."""
        functions = [verb["function"] for verb in self.catalog.verbs]
        return {one["name"]: set(mapping(at(one, "parameters.properties"))) for one in functions}

    @property
    def contract_id(self) -> str:
        own = str(at(self.published.document, "contract.id") or "")
        return self.binding.contract_id or ("" if PLACEHOLDER in own else own)

    def posted(self, injected: str) -> JsonObject:
        """The catalog for a session's record: with what the client added, where that leaves the hash alone."""
        if self.brief_is_hashed:
            return self.published.document
        return _with_brief(self.catalog, "\n\n".join(filter(None, [self.catalog.brief, injected]))).document


class CatalogCache:
    def __init__(self, api: ZeusApi, connection: ZeusConnection) -> None:
        self._api = api
        self._connection = connection
        self.shelf = CatalogFolder(connection.catalog_folder, connection.url)
        self._loaded: dict[str, LoadedCatalog] = {}
        self._loading = SharedWork[LoadedCatalog]()

    @property
    def any_on_disk(self) -> bool:
        return any(loaded.on_disk for loaded in self._loaded.values())

    async def get(self, mode: str) -> LoadedCatalog:
        return self._loaded.get(mode) or await self._loading.run(mode, lambda: self._load(mode))

    async def under_contract(self, mode: str, attempt: Callable[[LoadedCatalog], Awaitable[T]]) -> T:
        """Make a request with the catalog and, if the server refuses its contract, once more with the server's own."""
        loaded = await self.get(mode)
        try:
            return await attempt(loaded)
        except ContractError as refusal:
            notify(Retrying("Zeus refused the contract. Fetching its catalog again."))
            try:
                fresh = await self._refreshed(loaded)
            except ZeusError:
                raise refusal from None
        outcome = await attempt(fresh)
        if loaded.on_disk and fresh.hash != loaded.hash:
            notify(Caution("Zeus refused the catalog on disk, so its own is in use. Run %zeus sync to save that one."))
        return outcome

    async def _refreshed(self, refused: LoadedCatalog) -> LoadedCatalog:
        mode = refused.catalog.mode
        if (current := self._loaded.get(mode, refused)) is not refused:
            return current

        async def again() -> LoadedCatalog:
            live = await fetch(self._api, mode, self._connection.base_id)
            return await self._keep(live, live, on_disk=False)

        return await self._loading.run(mode, again)

    def forget(self) -> None:
        self._loaded.clear()

    def close(self) -> None:
        self._loading.cancel()

    async def _load(self, mode: str) -> LoadedCatalog:
        base_id = self._connection.base_id
        filed = await asyncio.to_thread(self.shelf.find, self._api.scope, mode, base_id)
        if filed is None:
            live = await fetch(self._api, mode, base_id)
            return await self._keep(live, live, on_disk=False)
        _check_lineage(filed, base_id, "The catalog on disk")
        # A file outside the scope's own folder may carry the brief of some other scope.
        if filed.brief and filed.scope in (None, str(self._api.scope)):
            return await self._keep(filed, filed, on_disk=True)
        return await self._keep(_with_brief(filed, await self._live_brief(mode)), filed, on_disk=True)

    async def _live_brief(self, mode: str) -> str:
        """A mode of the user's own making is unknown to the server, but the scope's brief serves it too."""
        try:
            return (await fetch(self._api, mode)).brief
        except StatusError as error:
            if error.status not in (400, 404) or mode == "default":
                raise
        return await self._live_brief("default")

    async def _keep(self, catalog: Catalog, published: Catalog, on_disk: bool) -> LoadedCatalog:
        def prepared() -> LoadedCatalog:
            computed = contract_hash(published.document)
            extended = _with_brief(catalog, catalog.brief + "\n\nmore")
            return LoadedCatalog(
                catalog=catalog,
                published=published,
                schema=parse_brief(catalog.brief),
                hash=computed,
                binding=self._api.scope.binding(catalog.mode),
                on_disk=on_disk,
                brief_is_hashed=contract_hash(extended.document) != computed,
            )

        loaded = self._loaded[catalog.mode] = await asyncio.to_thread(prepared)
        log("catalog.loaded", {"scope": str(self._api.scope), "mode": catalog.mode, "on_disk": on_disk})
        if not loaded.schema.tables:
            lack = f"The catalog of {self._api.scope} lists no entity types, so its fields are unknown."
            notify(Caution(f"{lack} Check the scope's name, or ask the operator to map it."))
        return loaded


async def fetch(api: ZeusApi, mode: str, base_id: str | None = None) -> Catalog:
    """The server's current catalog."""
    query = urlencode({"scope": str(api.scope)} | ({} if mode == "default" else {"mode": mode}))
    what = f"the catalog of {api.scope} in mode {mode}"
    success = await api.send(ZeusRequest(what=what, path=f"/v1/ai/chat_request.json?{query}", limit=MAX_CATALOG_BYTES))
    catalog = Catalog.parse(success.body, mode, "The server's catalog")
    if not catalog.verbs:
        raise ServerError(f"Zeus offers no verbs in {what}. Check the mode, or ask the operator to enable the scope.")
    _check_lineage(catalog, base_id, "The server's catalog")
    return catalog


def _check_lineage(catalog: Catalog, base_id: str | None, what: str) -> None:
    found = at(catalog.document, "_lineage.base_id")
    if base_id and found != base_id:
        raise ConfigError(
            f"{what} is of {found or 'no named base'}, not {base_id}. Leave out base_id=, or put that base's "
            f"chat_request_{catalog.mode}_{base_id}.json in the catalog folder."
        )


def _with_brief(catalog: Catalog, brief: str) -> Catalog:
    first, *rest = catalog.document["messages"]
    content = f"{catalog.prompt.rstrip()}\n\n{brief}" if brief else catalog.prompt
    return Catalog(catalog.document | {"messages": [first | {"content": content}, *rest]}, catalog.mode)
