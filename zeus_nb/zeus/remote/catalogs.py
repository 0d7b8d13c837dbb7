"""Each mode's catalog: read from the folder that Koten's client uses or fetched, and saved there by `sync`."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar
from urllib.parse import urlencode

import pyarrow as pa

from zeus_nb.core.json_values import JsonObject, at, mapping, parse_json
from zeus_nb.core.logs import log
from zeus_nb.core.notices import Caution, Retrying, notify
from zeus_nb.core.schema import Schema
from zeus_nb.core.table import Table
from zeus_nb.core.text import read_text, write_text
from zeus_nb.errors import ConfigError, ContractError, DataError, LimitError, ProtocolError, ServerError, ZeusError
from zeus_nb.zeus.protocol.brief import parse_brief
from zeus_nb.zeus.protocol.catalog import MAX_CATALOG_BYTES, PLACEHOLDER, Catalog, contract_hash, read_stamp
from zeus_nb.zeus.remote.api import SharedWork, StatusError, ZeusApi, ZeusRequest
from zeus_nb.zeus.remote.connection import ANY_MODE, ContractBinding, ZeusConnection, ZeusScope

Saved = Literal["synced", "unchanged", "kept"]

_LOCK_SECONDS = 10
_TOO_LARGE = f"larger than the limit of {MAX_CATALOG_BYTES // 2**20} MB for a catalog. Remove it."

T = TypeVar("T")

_COLUMNS = pa.schema([(name, pa.string()) for name in ("scope", "mode", "status", "hash", "path", "detail")])
_KEPT = "The file has a sound stamp and the server's catalog has not. Delete the file to take the server's."


@dataclass(frozen=True)
class CatalogFolder:
    """The catalogs on disk, in the layout that Koten's client uses. Its methods block."""

    root: Path
    url: str
    """The server in use. The layout knows only scopes, so the manifest remembers where each file came from."""

    def find(self, scope: ZeusScope, mode: str, base_id: str | None) -> Catalog | None:
        """The first file that fits, never from another scope's folder or another server."""
        own = self.root / _folder_name(scope)
        folders = (own, own / "min", self.root, self.root / "min")
        paths = [folder / name for folder in folders for name in _file_names(mode, base_id)]
        try:
            found = [path for path in paths if path.is_file()]
        except OSError:
            return None
        path = next((path for path in found if not self._is_foreign(path)), None)
        return _read_catalog(path, mode) if path else None

    def save(self, scope: ZeusScope, catalog: Catalog, base_id: str | None) -> tuple[Saved, Path]:
        """Write a catalog that differs from its file in any way, and enter it in the manifest."""
        from filelock import FileLock

        path = self.root / _folder_name(scope) / _file_names(catalog.mode, base_id)[0]
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / ".manifest.lock", timeout=_LOCK_SECONDS):
            local = None
            if path.is_file() and not self._is_foreign(path):
                with suppress(ConfigError, LimitError):  # Syncing is the mend for a damaged file.
                    local = _read_catalog(path, catalog.mode).document
            if local and _trust(local) > _trust(catalog.document):
                return "kept", path
            changed = local != catalog.document
            if changed:
                _write_json(path, catalog.document)
            self._enter(scope, catalog, base_id, path)
        return "synced" if changed else "unchanged", path

    def _enter(self, scope: ZeusScope, catalog: Catalog, base_id: str | None, path: Path) -> None:
        now = time.time()
        entry = {
            "scope": str(scope),
            "mode": catalog.mode,
            "path": path.relative_to(self.root).as_posix(),
            "hash": contract_hash(catalog.document),
            "synced_at": now,
            "url": self.url,
        }
        files = self._manifest() | {"/".join(filter(None, [str(scope), catalog.mode, base_id])): entry}
        _write_json(self.root / "manifest.json", {"version": 1, "synced_at": now, "files": files})

    def _manifest(self) -> dict[str, JsonObject]:
        """The manifest's entries. It is only a record, so a damaged one counts as empty."""
        try:
            files = _read_json(self.root / "manifest.json")["files"]
            return {key: entry for key, entry in files.items() if isinstance(entry, dict)}
        except (OSError, ValueError, DataError, LimitError, LookupError, TypeError, AttributeError):
            return {}

    def _is_foreign(self, path: Path) -> bool:
        name = path.relative_to(self.root).as_posix()
        return any(
            one.get("path") == name and one.get("url", self.url) != self.url for one in self._manifest().values()
        )


def _folder_name(scope: ZeusScope) -> str:
    return f"{scope.bucket}__{scope.name.removeprefix('_')}"


def _file_names(mode: str, base_id: str | None) -> list[str]:
    """The names that a mode's file may have, in the order tried. `save` writes the first."""
    for option, name in (("mode", mode), ("base_id", base_id)):
        if name is not None and not re.fullmatch(r"\w[\w.-]{0,99}", name):
            raise ConfigError(f"{option} must be a name of letters, digits, dots and dashes, not {name!r}.")
    if base_id:
        return [f"chat_request_{mode}_{base_id}.json"]
    if mode == "default":
        return ["chat_request_v2.json", "chat_request.json"]
    return [f"chat_request_{mode}_v2.json", f"chat_request_{mode}.json", f"{mode}.json"]


def _trust(document: JsonObject) -> int:
    """How far a catalog's stamp can be trusted: 0 if it has none, 1 if it is stale, 2 if it is right."""
    stamp = read_stamp(document)
    return 0 if stamp is None else 2 if stamp == contract_hash(document) else 1


def _read_catalog(path: Path, mode: str) -> Catalog:
    try:
        return Catalog.parse(_read_json(path), mode, f"The catalog {path}")
    except OSError as error:
        raise ConfigError(f"Cannot read the catalog {path}: {error.strerror}. Check its permissions.") from None
    except (DataError, ProtocolError) as error:
        raise ConfigError(str(error)) from None
    except ValueError as error:
        raise ConfigError(f"The catalog {path} is not valid JSON: {error}. Mend it, or run %zeus sync.") from None


def _read_json(path: Path) -> JsonObject:
    document: JsonObject = parse_json(read_text(path, str(path), MAX_CATALOG_BYTES, _TOO_LARGE), str(path))
    return document


def _write_json(path: Path, document: JsonObject) -> None:
    write_text(path, json.dumps(document, indent=2) + "\n")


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
    """Loads each mode's catalog once for a connection, and again if the server refuses its contract."""

    def __init__(self, api: ZeusApi, connection: ZeusConnection) -> None:
        self._api = api
        self._connection = connection
        self.folder = CatalogFolder(connection.catalog_folder, connection.url)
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
        filed = await asyncio.to_thread(self.folder.find, self._api.scope, mode, base_id)
        if filed is None:
            live = await fetch(self._api, mode, base_id)
            return await self._keep(live, live, on_disk=False)
        _check_lineage(filed, base_id, "The catalog on disk")
        # A file outside the scope's own folder may carry the brief of some other scope.
        if filed.brief and filed.scope in (None, str(self._api.scope)):
            return await self._keep(filed, filed, on_disk=True)
        return await self._keep(_with_brief(filed, await self._live_brief(mode)), filed, on_disk=True)

    async def _live_brief(self, mode: str) -> str:
        """The server's brief for a mode. For a mode that the server does not know, the default mode's."""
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


async def sync(apis: Sequence[ZeusApi], connection: ZeusConnection, folder: CatalogFolder) -> Table:
    """Fetch and save the catalogs, giving a row for each scope and mode. It raises only if all of them fail."""
    jobs = [(api, mode) for api in apis for mode in _modes(connection, api.scope)]
    outcomes = await asyncio.gather(*(_sync_one(api, mode, connection.base_id, folder) for api, mode in jobs))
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


async def _sync_one(api: ZeusApi, mode: str, base_id: str | None, folder: CatalogFolder) -> dict[str, str] | ZeusError:
    credentials = api.scope.credentials
    if credentials.mode != "none" and not credentials.secret:
        return ConfigError(f"There is no password for {api.scope}. Add it to zeus.scope_credentials.")
    try:
        catalog = await fetch(api, mode, base_id)
        status, path = await asyncio.to_thread(folder.save, api.scope, catalog, base_id)
    except ZeusError as error:
        return error
    except OSError as error:
        reason = error.strerror or "another sync holds its lock"
        return ConfigError(f"Cannot write to {folder.root}: {reason}. Set ZEUS_CHAT_REQUESTS_DIR to a folder of yours.")
    return {
        "status": status,
        "hash": contract_hash(catalog.document),
        "path": path.relative_to(folder.root).as_posix(),
        "detail": _KEPT if status == "kept" else "",
    }
