"""Which parts of a catalog an operator may change without breaking its contract, and how a rule is written."""

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.rules import EFFECTS, OPERATORS

LINT_VERSION = "v2"
LAYERS = ("hard", "open_vs_locked", "soft")
HASH_EXCLUDED_ROOTS = ("guidance", "contract", "metadata", "_*")
LOCKED_POINTERS = (
    "/instructions/system_prompt",
    "/instructions/verb_usage_guide",
    "/instructions/verb_order",
    "/instructions/response_expectations",
    "/masq",
    "/verbs",
    "/messages/*/content",
)
LOCKED_PATHS_NOTE = "Editing a locked path changes the contract's hash. Mend a conflict in the open rules if you can."


def lint_policy() -> JsonObject:
    """What is open and what is locked by the contract's hash, and the layers that lint checks."""
    return {
        "lint_version": LINT_VERSION,
        "hash_excluded_roots": list(HASH_EXCLUDED_ROOTS),
        "locked_pointers": list(LOCKED_POINTERS),
        "structured_effects": list(EFFECTS),
        "layers": list(LAYERS),
        "note": [
            "Open: the excluded roots, and a prompt's text from ## SCOPE BRIEF or ## MINI-SCHEMA onward.",
            LOCKED_PATHS_NOTE,
        ],
    }


def rule_schema() -> JsonObject:
    """The JSON Schema of one structured rule."""

    def of(kind: str, description: str, **more: object) -> JsonObject:
        return {"type": kind, "description": description, **more}

    predicate = (
        f"{{field: value}} or {{field: {{operator: value}}}}, all of which hold. Operators: {' '.join(OPERATORS)}"
    )
    return {
        "title": "An entry of guidance.injections.business_logic",
        "type": "object",
        "properties": {
            "id": of("string", "A stable name."),
            "effect": of("string", "What the rule says of the tool.", enum=list(EFFECTS)),
            "tool": of("string", "A verb's name."),
            "when": of("object", "Values under which the effect applies, such as entity_type. Absent means always."),
            "entity_type": of("string", "The type that the rule is about. It overrides when.entity_type."),
            "priority": of("integer", "For people to read. It settles no conflict."),
            "source": of("string", "Who added it: plugin, operator, workbench, import or other."),
            "kind": of("string", "policy, routing, safety, style, path or other."),
            "provenance": of("object", "May hold source, kind, plugin, plugin_id and author."),
            "rule": of("string", "Prose for the model."),
            "fields": of("array", "Fields that must be in the mini-schema.", items={"type": "string"}),
            "deny_when": of("object", f"A row that matches breaks the rule. {predicate}"),
            "require": of("object", f"A row that does not match breaks the rule. {predicate}"),
        },
    }
