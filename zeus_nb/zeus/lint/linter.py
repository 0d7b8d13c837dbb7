"""Reads a catalog and runs the checks that the settings choose: on request, or once for the questions that use it."""

from __future__ import annotations

import hashlib
import json
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from zeus_nb.core.json_values import JsonObject, at, compact_json, mapping, parse_json, without_nulls
from zeus_nb.core.rules import Rule
from zeus_nb.core.schema import Schema
from zeus_nb.core.text import read_text
from zeus_nb.errors import ConfigError, DataError, ProtocolError
from zeus_nb.zeus.lint.conflicts import check_against_locked, check_effects, check_predicates
from zeus_nb.zeus.lint.inventory import FindingList, Inventory, take_inventory
from zeus_nb.zeus.lint.prose import check_names, check_prose
from zeus_nb.zeus.lint.report import LintReport
from zeus_nb.zeus.lint.structure import check_entries, check_layout, check_rival_paths, check_structure
from zeus_nb.zeus.protocol.catalog import MAX_CATALOG_BYTES, TOO_LARGE, Catalog, contract_hash, read_stamp

MODES = ("off", "assemble", "debug", "ci")
FAIL_ON = ("none", "hard", "low", "medium", "high")
SWITCHES = ("hard_conflicts", "open_vs_locked", "soft_nl", "include_structural", "include_schema")

_CACHE_SIZE = 64

_cache: dict[str, LintReport] = {}
_cache_lock = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class LintSettings:
    """Which checks run, and when a report counts as a failure."""

    mode: str = "off"
    fail_on: str = "none"
    hard_conflicts: bool = True
    open_vs_locked: bool = True
    soft_nl: bool = True
    include_structural: bool = True
    include_schema: bool = True

    @classmethod
    def resolve(cls, document: JsonObject, **overrides: object) -> LintSettings:
        """Read the environment, then the catalog's `guidance.catalog_lint`, then `overrides`. The later wins."""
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


def lint(
    catalog: str | os.PathLike[str] | Mapping[str, object] | Catalog,
    *,
    hard_conflicts: bool = True,
    open_vs_locked: bool = True,
    soft_nl: bool = True,
    include_structural: bool = True,
    include_schema: bool = True,
) -> LintReport:
    """Find conflicts among the rules of a catalog: a file's path, a dict or `z.catalog`. Nothing is changed or sent.

    The keywords turn layers of checks off; the catalog's own lint settings are not consulted.
    """
    settings = LintSettings(
        mode="assemble",
        hard_conflicts=hard_conflicts,
        open_vs_locked=open_vs_locked,
        soft_nl=soft_nl,
        include_structural=include_structural,
        include_schema=include_schema,
    )
    return run_checks(take_inventory(read_document(catalog)), settings)


def lint_assembled(catalog: Catalog | None, rules: Sequence[Rule] = (), schema: Schema | None = None) -> LintReport:
    """Lint what a question is about to use, under the settings of the environment and the catalog. It never raises.

    `rules` are all that the model will be given. While the mode is `off`, the report is empty and costs nothing.
    """
    document = catalog.document if catalog else {"rules": []}
    settings = LintSettings.resolve(document)
    if settings.mode == "off":
        return LintReport(mode="off")
    try:
        key = _cache_key(document, rules, schema, settings)
        if known := _cache.get(key):
            return replace(known, mode=settings.mode, from_cache=True)
        report = replace(run_checks(take_inventory(document, rules, schema), settings), cache_key=key)
    except Exception as error:  # noqa: BLE001 - advice must not cost the user an answer
        return LintReport(mode=settings.mode, error=f"{type(error).__name__}: {error}")
    with _cache_lock:
        _cache[key] = report
        if len(_cache) > _CACHE_SIZE:
            del _cache[next(iter(_cache))]
    return report


def run_checks(inventory: Inventory, settings: LintSettings) -> LintReport:
    findings = FindingList()
    wanted = {
        check_layout: True,
        check_entries: settings.hard_conflicts,
        check_effects: settings.hard_conflicts,
        check_predicates: settings.hard_conflicts,
        check_against_locked: settings.open_vs_locked,
        check_prose: settings.soft_nl,
        check_rival_paths: settings.soft_nl,
        check_structure: settings.soft_nl and settings.include_structural,
        check_names: settings.soft_nl and settings.include_schema,
    }
    for check in filter(wanted.get, wanted):
        check(inventory, findings)
    return LintReport(
        findings=findings.in_order(),
        tally=dict(findings.tally),
        open_rule_count=inventory.open_rule_count,
        structured_rule_count=sum(rule.is_structured for rule in inventory.rules),
        mode=settings.mode,
    )


def read_document(catalog: object) -> JsonObject:
    """Read a path, a dict or a Catalog. Any JSON object is taken, so that a draft with no prompt can be linted."""
    if isinstance(catalog, Catalog):
        return catalog.document
    if isinstance(catalog, Mapping):
        what, text = "The catalog", _as_json(catalog)
    elif isinstance(catalog, str | os.PathLike):
        what, text = str(catalog), _read_file(catalog)
    else:
        raise ConfigError(f"lint takes the path of a catalog, a dict or z.catalog, not {type(catalog).__name__}.")
    try:
        document = parse_json(text, what)
    except ValueError as error:
        raise ProtocolError(f"{what} is not JSON ({error}). Correct it, or sync it again.") from None
    if not isinstance(document, dict):
        raise ProtocolError(f"{what} is not a JSON object, so it is no catalog. Give a chat_request file.")
    return document


def _as_json(catalog: Mapping[str, object]) -> str:
    """A dict as JSON text, so that it reads as its file would, whatever tuples or number keys it holds."""
    try:
        return compact_json(dict(catalog))
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"The catalog is not JSON data ({error}). Use plain dicts, lists and text.") from None


def _read_file(path: str | os.PathLike[str]) -> str:
    if str(path).lstrip().startswith("{"):
        raise ConfigError("lint takes a path or a dict, and this looks like JSON text. Pass json.loads(text).")
    try:
        return read_text(Path(path).expanduser(), str(path), MAX_CATALOG_BYTES, TOO_LARGE)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Give the path of a catalog's JSON file.") from None


def _cache_key(document: JsonObject, rules: Sequence[Rule], schema: Schema | None, settings: LintSettings) -> str:
    """A key made of all that lint reads. The stamp is not enough: it omits the brief, and catalogs may share one."""
    content = json.dumps([document, rules, schema and schema.tables], default=repr)
    switches = "".join(str(int(getattr(settings, name))) for name in SWITCHES)
    return (
        f"{read_stamp(document) or contract_hash(document)}|{hashlib.sha256(content.encode()).hexdigest()}|{switches}"
    )
