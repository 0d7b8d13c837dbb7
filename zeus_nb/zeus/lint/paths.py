"""Checks of the optimal paths: pipelines that a catalog offers the model as worked examples."""

import re
from collections.abc import Iterator

from zeus_nb.core.json_values import JsonObject, at, listed
from zeus_nb.core.schema import Schema
from zeus_nb.zeus.lint import wording
from zeus_nb.zeus.lint.findings import BitIndex, FindingList, LintCheck, after, those
from zeus_nb.zeus.lint.inventory import CatalogPlace, Inventory, OptimalPath, strings, verb_of
from zeus_nb.zeus.protocol.verbs import MAX_STEPS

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


def check_rival_paths(inventory: Inventory, findings: FindingList) -> None:
    verbs = {path.path: _verbs(path) for path in inventory.paths}
    paths = [path for path in inventory.paths if verbs[path.path]]
    outputs = [str(at(path.entry, "intent_pattern.output") or "") for path in paths]
    targets = [set(map(str, listed(at(path.entry, "intent_pattern.target_entity_types")))) for path in paths]
    topics = [wording.topics(str(path.entry.get("when_to_use") or path.entry.get("intent") or "")) for path in paths]
    by_verbs, by_output = BitIndex([verbs[path.path]] for path in paths), BitIndex([output] for output in outputs)
    by_target, by_topic, targeted = BitIndex(targets), BitIndex(topics), those(targets)

    def describe(a: OptimalPath, b: OptimalPath) -> str:
        first, second = (", ".join(sorted(verbs[path.path])) for path in (a, b))
        return f"{a.id} and {b.id} serve the same intent, one with {first} and the other with {second}."

    for n, path in enumerate(paths):
        alike = by_topic.any_of(topics[n])
        if targets[n]:
            alike = (targeted if "*" in targets[n] else by_target.any_of([*targets[n], "*"])) | (alike & ~targeted)
        if outputs[n]:
            alike &= by_output.any_of([outputs[n], ""])
        findings.add_pairs(RIVAL_PATHS, describe, path, after(n) & alike & ~by_verbs[verbs[path.path]], paths)


def check_structure(inventory: Inventory, findings: FindingList) -> None:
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
    return wording.affirmed_verbs(path.text) | {verb_of(step) for step in path.steps[:1]} - {""}


def _name(step: JsonObject) -> str:
    return str(step.get("as") or "").strip()


def _within(path: OptimalPath, part: str) -> CatalogPlace:
    return CatalogPlace(f"{path.path}.{part}", path.id, path.text)
