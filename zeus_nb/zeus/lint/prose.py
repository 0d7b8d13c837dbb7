"""The checks of rules' prose, which is judged by English word lists, and of repeats and unknown names."""

import re
from collections.abc import Callable

from zeus_nb.zeus.lint.inventory import BitIndex, FindingList, Inventory, LintCheck, OpenRule, after, those
from zeus_nb.zeus.protocol.verbs import VERBS

_POSITIVE = "always|must|only|prefer|preferred|require|required|insist"
_PREFERENCE = "prefer|preferred|use|favou?r|choose"
_FORBIDDING = r"never|(?:must|do|should)\s+not|(?:must|do|should)n['’]t|forbid|avoid"
_NEGATIVE = rf"{_FORBIDDING}|forbidden|prohibit|prohibited|disallow|no\s+longer"
_OBJECT = r"\s+(?:the\s+)?[`*\"']*(\w+)"
_GOVERNED = rf"(?:\s+(?:ever|be|using|call|calling|{_POSITIVE}|{_PREFERENCE})\b)*"

# A negation takes in the words around it: "must never use search" holds no "must", no "use" and no "search".
_NEGATION = re.compile(rf"\b(?:(?:must|always)\s+)?(?:{_NEGATIVE})\b{_GOVERNED}(?:{_OBJECT})?")
_FORBIDDEN = re.compile(rf"\b(?:{_FORBIDDING})\b(?={_GOVERNED}{_OBJECT})")
_PREFERRED = re.compile(rf"\b(?:{_PREFERENCE})(?={_OBJECT})")
_IS_POSITIVE = re.compile(rf"\b(?:{_POSITIVE})\b")
_IS_PREFERENCE = re.compile(rf"\b(?:{_POSITIVE}|{_PREFERENCE})\b")
_NOT_TOPICS = re.compile(
    "always|never|must|should|prefer|preferred|avoid|using|with|from|that|this|when|then|only|dont|entity|type|rule"
    "|rules|data|query|rows|please|will|shall"
)

NEGATION = LintCheck("negation_pair", "soft", "high", "low")
RIVAL_PREFERENCES = LintCheck("exclusive_preferred_tools", "soft", "high", "low")
SAME_ID = LintCheck("duplicate_rule_id", "soft", "low", "high")
SAME_TEXT = LintCheck("duplicate_rule_text", "soft", "low", "medium")
UNREADABLE = LintCheck("unreadable_predicate", "soft", "medium", "high")
UNKNOWN_ENTITY = LintCheck("schema_unknown_entity", "soft", "medium", "medium")
UNKNOWN_FIELDS = LintCheck("schema_unknown_fields", "soft", "medium", "medium")


def forbidden_words(text: str) -> set[str]:
    return set(_FORBIDDEN.findall(text.lower()))


def preferred_words(text: str) -> set[str]:
    return set(_PREFERRED.findall(_affirmed(text)))


def is_negative(text: str) -> bool:
    return bool(_NEGATION.search(text.lower()))


def is_positive(text: str) -> bool:
    return bool(_IS_POSITIVE.search(_affirmed(text)))


def chosen_verbs(text: str) -> frozenset[str]:
    """The verbs that the text names with approval, if it states a preference at all."""
    return affirmed_verbs(text) if _IS_PREFERENCE.search(_affirmed(text)) else frozenset()


def affirmed_verbs(text: str) -> frozenset[str]:
    return named_verbs(_affirmed(text))


def named_verbs(text: str) -> frozenset[str]:
    return frozenset(VERBS.keys() & re.findall(r"\w+", text.lower()))


def long_words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


def topics(text: str) -> set[str]:
    return {word for word in long_words(text) if not _NOT_TOPICS.fullmatch(word)}


def _affirmed(text: str) -> str:
    return _NEGATION.sub(".", text.lower())


def check_prose(inventory: Inventory, findings: FindingList) -> None:
    """Find rules whose words seem to disagree, repeated rules, and predicates that cannot be evaluated."""
    rules = inventory.rules
    _negations(rules, findings)
    _preferences(rules, findings)
    _repeats(rules, findings, SAME_ID, "id", lambda one: one.id)
    _repeats(rules, findings, SAME_TEXT, "text", lambda one: " ".join(one.text.lower().split()))
    for one in rules:
        if one.rule.problem:
            findings.add(UNREADABLE, f"No row can be audited against {one.id}: {one.rule.problem}.", one)


def check_names(inventory: Inventory, findings: FindingList) -> None:
    """Find rules about a type or a field that the mini-schema lacks."""
    for one in inventory.rules if inventory.schema.tables else ():
        if not (entity_type := one.rule.when.get("entity_type")):
            continue
        table = inventory.schema.table(str(entity_type))
        if table is None:
            findings.add(UNKNOWN_ENTITY, f"{one.id} is about {entity_type}, which is not in the schema.", one)
        elif unknown := [name for name in one.rule.fields if not table.column(name)]:
            findings.add(UNKNOWN_FIELDS, f"{one.id} names {', '.join(unknown)}, which {table.name} lacks.", one)


def _negations(rules: list[OpenRule], findings: FindingList) -> None:
    positive = those(is_positive(one.text) for one in rules)
    negative = those(is_negative(one.text) for one in rules)
    subjects = [{*topics(one.text), *named_verbs(one.text), *_entity(one)} for one in rules]
    by_subject = BitIndex(subjects)

    def describe(a: OpenRule, b: OpenRule) -> str:
        shared = topics(a.text) & topics(b.text) or named_verbs(a.text) & named_verbs(b.text)
        subject = ", ".join(sorted(shared)[:5]) or a.rule.entity_type
        return f"Of {a.id} and {b.id}, one demands and the other forbids something about: {subject}."

    for n, one in enumerate(rules):
        if opposed := (negative if positive >> n & 1 else 0) | (positive if negative >> n & 1 else 0):
            findings.add_pairs(NEGATION, describe, one, after(n) & opposed & by_subject.any_of(subjects[n]), rules)


def _preferences(rules: list[OpenRule], findings: FindingList) -> None:
    chosen = {one.path: chosen_verbs(one.text) for one in rules}
    choosers = [one for one in rules if chosen[one.path]]
    subjects = [{*long_words(one.text), *_entity(one)} for one in choosers]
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
    """The rule's entity type, if any. It is wrapped in a tuple, so that it never equals a word of the prose."""
    return [(one.rule.entity_type,)] if one.rule.entity_type else []
