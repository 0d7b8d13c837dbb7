"""The catalogs on disk, in the folder and the layout that Koten's client uses. Everything here blocks."""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from zeus_nb.core.json_values import JsonObject, parse_json
from zeus_nb.core.text import read_text, write_text
from zeus_nb.errors import ConfigError, DataError, LimitError, ProtocolError
from zeus_nb.zeus.protocol.catalog import MAX_CATALOG_BYTES, Catalog
from zeus_nb.zeus.protocol.contract import contract_hash, read_stamp
from zeus_nb.zeus.remote.connection import ZeusScope

Saved = Literal["synced", "unchanged", "kept"]

_LOCK_SECONDS = 10
_TOO_LARGE = f"larger than the limit of {MAX_CATALOG_BYTES // 2**20} MB for a catalog. Remove it."


@dataclass(frozen=True)
class CatalogFolder:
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
        """Its entries. It is only a record, so a damaged one counts as empty."""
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
    """The first is the one that `save` writes."""
    for option, name in (("mode", mode), ("base_id", base_id)):
        if name is not None and not re.fullmatch(r"\w[\w.-]{0,99}", name):
            raise ConfigError(f"{option} must be a name of letters, digits, dots and dashes, not {name!r}.")
    if base_id:
        return [f"chat_request_{mode}_{base_id}.json"]
    if mode == "default":
        return ["chat_request_v2.json", "chat_request.json"]
    return [f"chat_request_{mode}_v2.json", f"chat_request_{mode}.json", f"{mode}.json"]


def _trust(document: JsonObject) -> int:
    """A stamp beats none, and a true stamp beats a stale one."""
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
