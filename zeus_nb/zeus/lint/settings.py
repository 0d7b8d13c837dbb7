"""Which checks run, and when a report counts as a failure."""

from __future__ import annotations

import os
from dataclasses import dataclass

from zeus_nb.core.json_values import JsonObject, at, mapping, without_nulls

MODES = ("off", "assemble", "debug", "ci")
FAIL_ON = ("none", "hard", "low", "medium", "high")
SWITCHES = ("hard_conflicts", "open_vs_locked", "soft_nl", "include_structural", "include_schema")


@dataclass(frozen=True, kw_only=True)
class LintSettings:
    mode: str = "off"
    fail_on: str = "none"
    hard_conflicts: bool = True
    open_vs_locked: bool = True
    soft_nl: bool = True
    include_structural: bool = True
    include_schema: bool = True

    @classmethod
    def resolve(cls, document: JsonObject, **overrides: object) -> LintSettings:
        """The later wins: the environment, the catalog's `guidance.catalog_lint`, then overrides that are not None."""
        environment = {name: os.environ.get(f"ZEUS_CATALOG_LINT_{name.upper()}") for name in ("mode", "fail_on")}
        debugging = {"mode": "debug"} if _is_true(at(document, "guidance.debug")) else {}
        own = mapping(at(document, "guidance.catalog_lint"))
        given = without_nulls(environment) | debugging | without_nulls(own) | without_nulls(overrides)
        mode = _word(given.get("mode"))
        switches = {name: _is_true(given.get(name, True)) for name in SWITCHES}
        return cls(mode=mode if mode in MODES else "off", fail_on=_word(given.get("fail_on")), **switches)


def _word(value: object) -> str:
    return str(value).strip().lower()


def _is_true(value: object) -> bool:
    return _word(value) in ("1", "true", "yes", "on") if isinstance(value, str) else bool(value)
