"""Finds the parts of a catalog that lint cannot read. A conflict may hide in them, so they must not look clean."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache

from zeus_nb.core.json_values import JsonObject, as_text, at, listed, mapping
from zeus_nb.core.rules import EFFECTS
from zeus_nb.zeus.lint.findings import FindingList, LintCheck
from zeus_nb.zeus.lint.inventory import HOLDERS, OPTIMAL_PATHS, RULE_LISTS, CatalogPlace, Inventory
from zeus_nb.zeus.lint.policy import rule_schema

UNREADABLE_CATALOG = LintCheck("unreadable_catalog", "hard", "high", "high")
UNREADABLE_RULE = LintCheck("unreadable_rule", "hard", "medium", "high")

_CATALOG_KEYS = ("messages", "verbs", "tools", "instructions", "guidance", "rules", "hints")
_RULE_KEYS = frozenset({*rule_schema()["properties"], "text"})
_RULE_CONTENT = ("rule", "text", "effect", "tool", "deny_when", "require", "fields")
_PATH_KEYS = frozenset({"pipeline", "return", "intent_pattern", "when_to_use", "intent", "description", "notes", "id"})
_HOMES = {"guidance": "guidance", "injections": "guidance.injections"}
_HOMES |= {"business_logic": RULE_LISTS[0], "optimal_paths": OPTIMAL_PATHS}
_SECTIONS = frozenset({*_HOMES, "rules", "hints"})


def check_layout(inventory: Inventory, findings: FindingList) -> None:
    for path, fault in _layout_faults(inventory.document):
        findings.add(UNREADABLE_CATALOG, fault, CatalogPlace(path, "", ""))


def check_entries(inventory: Inventory, findings: FindingList) -> None:
    document, verbs = inventory.document, frozenset(inventory.verbs)
    for path, name, entry in (found for home in RULE_LISTS for found in _entries(document, home, "r")):
        for fault in _rule_faults(entry, verbs):
            findings.add(UNREADABLE_RULE, f"{name} {fault}.", CatalogPlace(path, name, as_text(entry)))
    for path, name, entry in _entries(document, OPTIMAL_PATHS, "op"):
        for fault in _path_faults(entry):
            findings.add(UNREADABLE_RULE, f"{name} {fault}.", CatalogPlace(path, name, as_text(entry)))


def _layout_faults(document: JsonObject) -> Iterator[tuple[str, str]]:
    """Sections that are missing, misshapen, misspelled or misplaced, each after its path."""
    if not any(isinstance(document.get(key), dict | list) for key in _CATALOG_KEYS):
        yield "", "This is no catalog: it has no messages, verbs or guidance. Give a chat_request file."
    shapes = dict.fromkeys(RULE_LISTS, (list, dict)) | {OPTIMAL_PATHS: (list,), "guidance": (dict,)}
    for path, kinds in (shapes | {"guidance.injections": (dict,)}).items():
        if (value := at(document, path)) and not isinstance(value, kinds):
            yield path, f"{path} is not read: it must be {'a list' if list in kinds else 'an object'}."
    for holder in HOLDERS:
        for key, value in mapping(at(document, holder.rstrip(".")) if holder else document).items():
            meant = _likely_meant(key, _SECTIONS)
            if value and meant and key[0] != "_" and (home := _HOMES.get(meant, holder + meant)) != holder + key:
                yield holder + key, f"{holder + key} is not read. Was {home} meant?"


def _entries(document: JsonObject, path: str, prefix: str) -> Iterator[tuple[str, str, object]]:
    """The path, the id and the value of each entry of a list, or of an object of rules by id."""
    entries = at(document, path)
    for n, entry in enumerate(listed(entries)):
        yield f"{path}[{n}]", str(at(entry, "id") or f"{prefix}{n + 1}"), entry
    for name, entry in mapping(entries).items() if path in RULE_LISTS else ():
        if entry:  # A blank one switches a rule off.
            yield f"{path}.{name}", str(at(entry, "id") or name), entry


def _rule_faults(entry: object, verbs: frozenset[str]) -> Iterator[str]:
    if not isinstance(entry, dict):
        yield from () if isinstance(entry, str) else ["is neither text nor an object"]
        return
    misspelled = _misspelled(entry, _RULE_KEYS) | ({"deny_when": "deny"} if "deny" in entry else {})
    yield from (f'has "{key}", which is not read. Write "{meant}"' for meant, key in misspelled.items())
    effect, tool = (str(entry.get(key) or "").strip().lower() for key in ("effect", "tool"))
    if effect and effect not in EFFECTS:
        yield f'has the effect "{effect}", which is not one of {", ".join(EFFECTS)}'
    if bool(effect) != bool(tool) and not misspelled.keys() & {"effect", "tool"}:
        yield "has an effect but no tool" if effect else "has a tool but no effect"
    if tool and not (isinstance(entry["tool"], str) and tool.replace("-", "_").isidentifier()):
        yield "must name one verb in tool. Write a rule for each"
    elif tool and tool not in verbs and (meant := _likely_meant(tool, verbs)):
        yield f'names the tool "{tool}", which the catalog lacks. Write "{meant}"'
    if entry.get("when") and not isinstance(entry["when"], dict):
        yield 'has a when that is no object, such as {"entity_type": "Book"}'
    unknown = sorted(entry.keys() - _RULE_KEYS)
    if unknown and not misspelled and not any(entry.get(key) for key in _RULE_CONTENT):
        yield f"has no rule, effect, require or deny_when, and {', '.join(unknown[:5])} is not read"


def _path_faults(entry: object) -> Iterator[str]:
    if not isinstance(entry, dict):
        yield "is not an object"
        return
    misspelled = _misspelled(entry, _PATH_KEYS) | ({"pipeline": "steps"} if "steps" in entry else {})
    yield from (f'has "{key}", which is not read. Write "{meant}"' for meant, key in misspelled.items())
    if entry.get("pipeline") and not isinstance(entry["pipeline"], list):
        yield "has a pipeline that is no list of steps"


def _misspelled(entry: JsonObject, known: frozenset[str]) -> dict[str, str]:
    """For each known key that is absent, the key that seems to stand for it. Other keys may be people's notes."""
    return {meant: key for key in entry if (meant := _likely_meant(key, known)) and meant not in entry}


@lru_cache(maxsize=1024)
def _likely_meant(name: str, known: frozenset[str]) -> str | None:
    return next(iter(get_close_matches(name[:100].lower(), known, n=1, cutoff=0.81)), None)
