"""Checks of the rules' wording, of repeats, and of the names that they use."""

from collections.abc import Callable

from zeus_nb.zeus.lint import wording
from zeus_nb.zeus.lint.findings import BitIndex, FindingList, LintCheck, after, those
from zeus_nb.zeus.lint.inventory import Inventory, OpenRule

NEGATION = LintCheck("negation_pair", "soft", "high", "low")
RIVAL_PREFERENCES = LintCheck("exclusive_preferred_tools", "soft", "high", "low")
SAME_ID = LintCheck("duplicate_rule_id", "soft", "low", "high")
SAME_TEXT = LintCheck("duplicate_rule_text", "soft", "low", "medium")
UNREADABLE = LintCheck("unreadable_predicate", "soft", "medium", "high")
UNKNOWN_ENTITY = LintCheck("schema_unknown_entity", "soft", "medium", "medium")
UNKNOWN_FIELDS = LintCheck("schema_unknown_fields", "soft", "medium", "medium")


def check_prose(inventory: Inventory, findings: FindingList) -> None:
    rules = inventory.rules
    _negations(rules, findings)
    _preferences(rules, findings)
    _repeats(rules, findings, SAME_ID, "id", lambda one: one.id)
    _repeats(rules, findings, SAME_TEXT, "text", lambda one: " ".join(one.text.lower().split()))
    for one in rules:
        if one.rule.problem:
            findings.add(UNREADABLE, f"No row can be audited against {one.id}: {one.rule.problem}.", one)


def check_names(inventory: Inventory, findings: FindingList) -> None:
    for one in inventory.rules if inventory.schema.tables else ():
        if not (entity_type := one.rule.when.get("entity_type")):
            continue
        table = inventory.schema.table(str(entity_type))
        if table is None:
            findings.add(UNKNOWN_ENTITY, f"{one.id} is about {entity_type}, which is not in the schema.", one)
        elif unknown := [name for name in one.rule.fields if not table.column(name)]:
            findings.add(UNKNOWN_FIELDS, f"{one.id} names {', '.join(unknown)}, which {table.name} lacks.", one)


def _negations(rules: list[OpenRule], findings: FindingList) -> None:
    positive = those(wording.is_positive(one.text) for one in rules)
    negative = those(wording.is_negative(one.text) for one in rules)
    subjects = [{*wording.topics(one.text), *wording.named_verbs(one.text), *_entity(one)} for one in rules]
    by_subject = BitIndex(subjects)

    def describe(a: OpenRule, b: OpenRule) -> str:
        shared = wording.topics(a.text) & wording.topics(b.text) or wording.named_verbs(a.text) & wording.named_verbs(
            b.text
        )
        subject = ", ".join(sorted(shared)[:5]) or a.rule.entity_type
        return f"Of {a.id} and {b.id}, one demands and the other forbids something about: {subject}."

    for n, one in enumerate(rules):
        if opposed := (negative if positive >> n & 1 else 0) | (positive if negative >> n & 1 else 0):
            findings.add_pairs(NEGATION, describe, one, after(n) & opposed & by_subject.any_of(subjects[n]), rules)


def _preferences(rules: list[OpenRule], findings: FindingList) -> None:
    chosen = {one.path: wording.chosen_verbs(one.text) for one in rules}
    choosers = [one for one in rules if chosen[one.path]]
    subjects = [{*wording.long_words(one.text), *_entity(one)} for one in choosers]
    by_subject, by_choice = BitIndex(subjects), BitIndex([chosen[one.path]] for one in choosers)

    def describe(a: OpenRule, b: OpenRule) -> str:
        first, second = (", ".join(sorted(chosen[one.path])) for one in (a, b))
        return f"{a.id} prefers {first} and {b.id} prefers {second}, perhaps for the same questions."

    for n, one in enumerate(choosers):
        rivals = after(n) & ~by_choice[chosen[one.path]] & by_subject.any_of(subjects[n])
        findings.add_pairs(RIVAL_PREFERENCES, describe, one, rivals, choosers)


def _repeats(
    rules: list[OpenRule], findings: FindingList, check: LintCheck, what: str, key: Callable[[OpenRule], str]
) -> None:
    firsts: dict[str, OpenRule] = {}
    for one in rules:
        if key(one) and (first := firsts.setdefault(key(one), one)) is not one:
            findings.add(check, f"Two rules have the same {what}: {first.id} and {one.id}.", first, one)


def _entity(one: OpenRule) -> list[tuple[str]]:
    """In a tuple, so that it is never taken for a word of another rule's text."""
    return [(one.rule.entity_type,)] if one.rule.entity_type else []
