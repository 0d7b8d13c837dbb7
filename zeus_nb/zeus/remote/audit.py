"""The contract audit: seven checks that the catalog in use is the one that was agreed."""

from collections.abc import Iterator
from dataclasses import dataclass

from zeus_nb.sources.base import Check
from zeus_nb.zeus.remote.catalogs import LoadedCatalog
from zeus_nb.zeus.remote.failures import CONTRACT_MEND


@dataclass(kw_only=True)
class SessionStatus:
    """What the server has made of one question's session so far."""

    status: str | None = None
    """`match`, `drift` or `none`; None if the server has not said."""
    refused: bool = False
    failure: str | None = None


def audit_contract(loaded: LoadedCatalog, standing: SessionStatus | None) -> tuple[Check, ...]:
    """With no durable session, there is no `standing`, and only the catalog is checked."""
    stamp, contract = loaded.stamp, loaded.contract_id
    expected = loaded.binding.contract_hash or (loaded.hash if contract else None)
    checks = [
        Check("catalog is stamped", stamp is not None, stamp or "it has no stamp"),
        Check("stamp matches content", stamp == loaded.hash, f"the content hashes to {loaded.hash}"),
        Check("contract is bound", bool(contract), contract or "no contract id in the catalog or the config"),
        Check("binding matches hash sent", expected == loaded.hash, f"{expected or 'nothing'} is bound"),
    ]
    if standing:
        agreed = standing.status == "match" or (standing.status == "none" and not contract)
        drifted = standing.refused or standing.status == "drift"
        checks += [
            Check("server accepts contract", agreed, f"status: {standing.status or 'not given'}"),
            Check("no drift on session", not drifted, "refused (HTTP 409)" if standing.refused else ""),
            Check("session is recorded", standing.failure is None, standing.failure or ""),
        ]
    return tuple(checks)


def contract_warnings(loaded: LoadedCatalog, standing: SessionStatus | None) -> Iterator[str]:
    """The findings that a reader must see. Published stamps are often stale, so that alone is not one."""
    if loaded.binding.contract_hash not in ("", loaded.hash):
        yield (
            f"Contract drift: the config binds {loaded.binding.contract_hash}, but the catalog is {loaded.hash}. "
            "Run %zeus sync, or put the new hash in scope_contracts."
        )
    if standing and standing.status == "drift":
        yield drift_warning(loaded)
    if standing and standing.failure:
        yield f"This question is not recorded on the server. {standing.failure}"


def drift_warning(loaded: LoadedCatalog) -> str:
    return f"Contract drift: the server does not have {loaded.hash} for this catalog. {CONTRACT_MEND}"
