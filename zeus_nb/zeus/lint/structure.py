"""The checks of a catalog's form: parts that lint cannot read, and the example pipelines ("optimal paths")."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache

from zeus_nb.core.json_values import JsonObject, as_text, at, listed, mapping
from zeus_nb.core.rules import EFFECTS
from zeus_nb.core.schema import Schema
from zeus_nb.zeus.lint.inventory import (
    HOLDERS,
    OPTIMAL_PATHS,
    RULE_LISTS,
    BitIndex,
    CatalogPlace,
    FindingList,
    Inventory,
    LintCheck,
    OptimalPath,
    after,
    strings,
    those,
    verb_of,
)
from zeus_nb.zeus.lint.prose import affirmed_verbs, topics
from zeus_nb.zeus.lint.report import rule_schema
from zeus_nb.zeus.protocol.verbs import MAX_STEPS

UNREADABLE_CATALOG = LintCheck("unreadable_catalog", "hard", "high", "high")
UNREADABLE_RULE = LintCheck("unreadable_rule", "hard", "medium", "high")

_CATALOG_KEYS = ("messages", "verbs", "tools", "instructions", "guidance", "rules", "hints")
_RULE_KEYS = frozenset({*rule_schema()["properties"], "text"})
_RULE_CONTENT = ("rule", "text", "effect", "tool", "deny_when", "require", "fields")
_PATH_KEYS = frozenset({"pipeline", "return", "intent_pattern", "when_to_use", "intent", "description", "notes", "id"})
_HOMES = {"guidance": "guidance", "injections": "guidance.injections"}
_HOMES |= {"business_logic": RULE_LISTS[0], "optimal_paths": OPTIMAL_PATHS}
_SECTIONS = frozenset({*_HOMES, "rules", "hints"})

RIVAL_PATHS = LintCheck("exclusive_preferred_tools", "soft", "medium", "medium")
TOO_MANY_STEPS = LintCheck("optimal_path_too_many_steps", "soft", "medium", "medium")
MISSING_NAME = LintCheck("optimal_path_missing_as", "soft", "medium", "medium")
REPEATED_NAME = LintCheck("optimal_path_duplicate_as", "soft", "medium", "high")
UNKNOWN_VERB = LintCheck("optimal_path_unknown_verb", "soft", "medium", "medium")
UNKNOWN_REFERENCE = LintCheck("optimal_path_unknown_reference", "soft", "medium", "medium")
INVALID_WHERE = LintCheck("optimal_path_invalid_where", "soft", "medium", "medium")
RETURNS_A_VERB = LintCheck("optimal_path_return_is_verb", "soft", "medium", "medium")
UNKNOWN_RETURN = LintCheck("optimal_path_unknown_return", "soft", "medium", "medium")

_REFERENCE = re.compile(r"@([\w-]+)(?:\.\S+)?")
_FIELD = re.compile(r"[\w.]+")
"""A real name, as opposed to a placeholder such as `<field>`."""


def check_layout(inventory: Inventory, findings: FindingList) -> None:
    """Find sections that cannot be read, and a file that is no catalog. Either would otherwise look clean."""
    for path, fault in _layout_faults(inventory.document):
        findings.add(UNREADABLE_CATALOG, fault, CatalogPlace(path, "", ""))


def check_entries(inventory: Inventory, findings: FindingList) -> None:
    """Find rules and paths that cannot be read, in which a conflict may hide."""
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


def check_rival_paths(inventory: Inventory, findings: FindingList) -> None:
    """Find optimal paths that serve the same intent with different verbs."""
    verbs = {path.path: _verbs(path) for path in inventory.paths}
    paths = [path for path in inventory.paths if verbs[path.path]]
    outputs = [str(at(path.entry, "intent_pattern.output") or "") for path in paths]
    targets = [set(map(str, listed(at(path.entry, "intent_pattern.target_entity_types")))) for path in paths]
    subjects = [topics(str(path.entry.get("when_to_use") or path.entry.get("intent") or "")) for path in paths]
    by_verbs, by_output = BitIndex([verbs[path.path]] for path in paths), BitIndex([output] for output in outputs)
    by_target, by_topic, targeted = BitIndex(targets), BitIndex(subjects), those(targets)

    def describe(a: OptimalPath, b: OptimalPath) -> str:
        first, second = (", ".join(sorted(verbs[path.path])) for path in (a, b))
        return f"{a.id} and {b.id} serve the same intent, one with {first} and the other with {second}."

    for n, path in enumerate(paths):
        alike = by_topic.any_of(subjects[n])
        if targets[n]:
            alike = (targeted if "*" in targets[n] else by_target.any_of([*targets[n], "*"])) | (alike & ~targeted)
        if outputs[n]:
            alike &= by_output.any_of([outputs[n], ""])
        findings.add_pairs(RIVAL_PATHS, describe, path, after(n) & alike & ~by_verbs[verbs[path.path]], paths)


def check_structure(inventory: Inventory, findings: FindingList) -> None:
    """Find optimal paths that a server would refuse, or answer with no rows."""
    for path in inventory.paths:
        steps = path.steps
        if len(steps) > MAX_STEPS:
            findings.add(TOO_MANY_STEPS, f"{path.id} has {len(steps)} steps, and a pipeline takes {MAX_STEPS}.", path)
        names: set[str] = set()
        for n, step in enumerate(steps):
            for check, fault in _step_faults(step, names, inventory):
                findings.add(check, f"Step {n + 1} of {path.id} {fault}.", _within(path, f"pipeline[{n}]"))
            names |= {_name(step)} - {""}
        returned = path.entry.get("return")
        for name in map(str, [returned] if isinstance(returned, str) else listed(returned)):
            if name not in names and name.lower() in inventory.verbs:
                findings.add(
                    RETURNS_A_VERB,
                    f"{path.id} returns {name}, a verb. Name a step by its `as`.",
                    _within(path, "return"),
                )
            elif name not in names and names:
                findings.add(
                    UNKNOWN_RETURN, f"{path.id} returns {name}, which no step is called.", _within(path, "return")
                )


def _step_faults(step: JsonObject, earlier: set[str], inventory: Inventory) -> Iterator[tuple[LintCheck, str]]:
    name, verb = _name(step), verb_of(step)
    if not name:
        yield MISSING_NAME, "has no `as`"
    elif name in earlier:
        yield REPEATED_NAME, f"is called {name}, as an earlier one is"
    if verb and inventory.verbs and verb not in inventory.verbs:
        yield UNKNOWN_VERB, f"uses {verb}, which is not a verb of this catalog"
    references = {found[1] for _, text in strings(step) if (found := _REFERENCE.fullmatch(text))}
    for missing in sorted(references - earlier):
        yield UNKNOWN_REFERENCE, f"refers to @{missing}, which no earlier step is called"
    arguments = step["params"] if isinstance(step.get("params"), dict) else step
    for holder in (arguments, at(arguments, "walk_path.from")):
        yield from ((INVALID_WHERE, fault) for fault in _where_faults(holder, inventory.schema))


def _where_faults(holder: object, schema: Schema) -> Iterator[str]:
    where, table = at(holder, "where"), schema.table(str(at(holder, "entity_type")))
    for name, value in where.items() if isinstance(where, dict) else ():
        if isinstance(value, dict) or name.startswith("$"):
            yield f"uses an operator on {name}, and `where` tests equality only"
        elif table and table.columns and _FIELD.fullmatch(name):
            column = table.column(name)
            if column is None:
                yield f"filters on {name}, which {table.name} lacks"
            elif not column.filterable:
                yield f"filters on {name}, which has no index for `where`"


def _verbs(path: OptimalPath) -> frozenset[str]:
    return affirmed_verbs(path.text) | {verb_of(step) for step in path.steps[:1]} - {""}


def _name(step: JsonObject) -> str:
    return str(step.get("as") or "").strip()


def _within(path: OptimalPath, part: str) -> CatalogPlace:
    return CatalogPlace(f"{path.path}.{part}", path.id, path.text)
