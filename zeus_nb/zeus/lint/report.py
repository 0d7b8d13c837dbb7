"""What lint reports, and which parts of a catalog are open or locked. Names and scores follow Koten's linter."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Literal

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.outputs import Shown
from zeus_nb.core.rules import EFFECTS, OPERATORS

if TYPE_CHECKING:
    import pandas as pd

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

Layer = Literal["hard", "open_vs_locked", "soft"]
Level = Literal["high", "medium", "low"]

_POINTS = {"high": 25, "medium": 10, "low": 3}
_LEAST_SCORE = {"high": 50, "medium": 25, "low": 1}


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


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One problem. `a` and `b` are the two rules at odds; a finding about one rule has an empty `b`."""

    check_id: str
    severity: Level
    message: str
    path_a: str
    path_b: str = ""
    rule_a: str
    rule_b: str = ""
    layer: Layer
    confidence: Level
    rule_id_a: str
    rule_id_b: str = ""


@dataclass(frozen=True, kw_only=True, repr=False)
class LintReport(Shown):
    """The conflicts among a catalog's rules. It displays itself, and `df` has one row a finding."""

    findings: tuple[Finding, ...] = ()
    """The gravest first. A check lists only so many: see `unlisted_count`."""
    tally: Mapping[tuple[Layer, Level], int] = field(default_factory=dict)
    """How many findings there are of each layer and severity, listed or not."""
    open_rule_count: int = 0
    structured_rule_count: int = 0
    mode: str = "assemble"
    cache_key: str | None = None
    from_cache: bool = False
    error: str | None = None
    """Why lint could not run during a question. Such a report says nothing about the rules."""

    lint_version = LINT_VERSION
    hash_excluded_roots = HASH_EXCLUDED_ROOTS
    locked_pointers = LOCKED_POINTERS
    locked_paths_note = LOCKED_PATHS_NOTE

    @property
    def finding_count(self) -> int:
        return sum(self.tally.values())

    @property
    def unlisted_count(self) -> int:
        """Findings that are counted and scored, but are not in `findings`."""
        return self.finding_count - len(self.findings)

    @property
    def hard_finding_count(self) -> int:
        return self._count("hard")

    @property
    def open_vs_locked_count(self) -> int:
        return self._count("open_vs_locked")

    @property
    def soft_finding_count(self) -> int:
        return self._count("soft")

    @property
    def conflict_score(self) -> int:
        """From 0 to 100."""
        return min(100, sum(_POINTS[severity] * count for (_, severity), count in self.tally.items()))

    @property
    def severity(self) -> str:
        return next((level for level, least in _LEAST_SCORE.items() if self.conflict_score >= least), "none")

    @property
    def severities(self) -> str:
        """How many findings there are of each severity, such as "1 high, 2 low"."""
        counts = {level: sum(n for (_, own), n in self.tally.items() if own == level) for level in _POINTS}
        return ", ".join(f"{count:,} {level}" for level, count in counts.items() if count)

    @property
    def summary(self) -> str:
        """One line, for a log or a trace."""
        if self.error:
            return f"catalog_lint_failed: {self.error}"
        return (
            f"catalog_lint: version={self.lint_version} score={self.conflict_score} severity={self.severity} "
            f"findings={self.finding_count} hard={self.hard_finding_count} soft={self.soft_finding_count} "
            f"open_vs_locked={self.open_vs_locked_count} open_rules={self.open_rule_count}"
            + (" cached=1" if self.from_cache else "")
        )

    @property
    def belongs_in_trace(self) -> bool:
        """Whether a question's trace should hold the findings, and not only the summary."""
        return self.mode in ("debug", "ci") or self.fails("hard")

    def fails(self, fail_on: str) -> bool:
        """Whether the report fails: `hard` on any finding that is not soft; `low`, `medium`, `high` by its severity."""
        if fail_on == "hard":
            return self.finding_count > self.soft_finding_count
        return fail_on in _LEAST_SCORE and self.conflict_score >= _LEAST_SCORE[fail_on]

    @property
    def df(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(list(map(vars, self.findings)), columns=[column.name for column in fields(Finding)])

    def to_dict(self) -> JsonObject:
        """The report as plain JSON data."""
        names = """conflict_score severity finding_count unlisted_count open_rule_count hard_finding_count
            soft_finding_count open_vs_locked_count structured_rule_count lint_version mode cache_key from_cache
            locked_paths_note"""
        return {name: getattr(self, name) for name in names.split()} | {
            "hash_excluded_roots": list(self.hash_excluded_roots),
            "locked_pointers": list(self.locked_pointers),
            "findings": [dict(vars(finding)) for finding in self.findings],
        }

    def __repr__(self) -> str:
        state = "failed" if self.error else self.severities or "no findings"
        return f"<LintReport: {state}>"

    def _count(self, layer: Layer) -> int:
        return sum(count for (own, _), count in self.tally.items() if own == layer)
