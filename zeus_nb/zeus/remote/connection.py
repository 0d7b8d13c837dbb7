"""Everything needed to reach one scope of one Zeus server."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from zeus_nb.core.logs import Telemetry
from zeus_nb.retry import RetryPolicy
from zeus_nb.sources.base import DEFAULT_MODE

AuthMode = Literal["none", "basic", "bearer", "session"]

ANY_MODE = ""


@dataclass(frozen=True)
class ZeusCredentials:
    """How to log in to a scope."""

    mode: AuthMode = "none"
    username: str = ""
    secret: str = field(default="", repr=False)
    """The password, the token or the session id."""


@dataclass(frozen=True)
class ContractBinding:
    """The contract that a config file expects of a scope."""

    contract_id: str = ""
    contract_hash: str = ""


@dataclass(frozen=True, kw_only=True)
class ZeusScope:
    """One scope of a server, with its login and the contracts that are expected of it."""

    bucket: str
    name: str = "_default"
    credentials: ZeusCredentials = ZeusCredentials()
    bindings: Mapping[str, ContractBinding] = field(default_factory=dict)
    """By mode, or under `ANY_MODE`."""

    def binding(self, mode: str) -> ContractBinding:
        return self.bindings.get(mode) or self.bindings.get(ANY_MODE) or ContractBinding()

    def __str__(self) -> str:
        return f"{self.bucket}/{self.name}"


@dataclass(frozen=True, kw_only=True)
class CouchbaseService:
    """A query service that can put names to full-text hits."""

    url: str
    username: str = ""
    password: str = field(default="", repr=False)


@dataclass(frozen=True, kw_only=True)
class ZeusConnection:
    """The address and the settings of one connection."""

    url: str
    """With no login in it and no slash at its end."""
    scope: ZeusScope
    catalog_folder: Path
    collection: str = "_default"
    mode: str = DEFAULT_MODE
    base_id: str | None = None
    durable: bool = True
    memory: bool = False
    verify: bool | Path = True
    """Whether to check the server's certificate, or the file of authorities to check it against."""
    timeout: float = 30.0
    """Seconds for one request and its reply."""
    retries: RetryPolicy | None = None
    force_trace: bool = False
    rewind: bool = False
    ip_address: str | None = None
    sync_scopes: tuple[ZeusScope, ...] = ()
    """Other scopes whose catalogs `sync` fetches."""
    sync_modes: tuple[str, ...] = ()
    """The modes that `sync` fetches. With none, it works them out."""
    couchbase: CouchbaseService | None = None
    telemetry: Telemetry | None = None
