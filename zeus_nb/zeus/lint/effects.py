"""Structured rules about tools, against each other and against the locked prompt."""

from zeus_nb.core.json_values import compact_json
from zeus_nb.zeus.lint.findings import BitIndex, FindingList, LintCheck, after, those
from zeus_nb.zeus.lint.inventory import Inventory, OpenRule
from zeus_nb.zeus.lint.predicates import typed
from zeus_nb.zeus.lint.wording import forbidden_words, preferred_words

EFFECT_CONFLICT = LintCheck("hard_effect_conflict", "hard", "high", "high")
EXCLUSIVE_PREFERENCES = LintCheck("hard_exclusive_prefer_tools", "hard", "medium", "high")
FORBIDS_PREFERRED = LintCheck("open_vs_locked_forbid_vs_prefer", "open_vs_locked", "high", "medium")
PREFERS_FORBIDDEN = LintCheck("open_vs_locked_prefer_vs_forbid", "open_vs_locked", "high", "medium")

_CHOOSING = ("prefer_tool", "require_tool")
_SAYS = {"prefer_tool": "prefers", "forbid_tool": "forbids", "require_tool": "requires", "allow_tool": "allows"}


def check_effects(inventory: Inventory, findings: FindingList) -> None:
    structured = [one for one in inventory.rules if one.is_structured]
    rules = [one.rule for one in structured]
    by_tool = BitIndex([rule.tool] for rule in rules)
    by_condition = BitIndex(rule.when for rule in rules)
    by_value = BitIndex([(key, typed(value)) for key, value in rule.when.items()] for rule in rules)
    forbidding = those(rule.effect == "forbid_tool" for rule in rules)
    choosing = those(rule.effect in _CHOOSING for rule in rules)
    for n, rule in enumerate(rules):
        overlapping = after(n)
        for key, value in rule.when.items():
            overlapping &= ~by_condition[key] | by_value[key, typed(value)]
        opposed = by_tool[rule.tool] & (~forbidding if rule.effect == "forbid_tool" else forbidding)
        findings.add_pairs(EFFECT_CONFLICT, _both_apply, structured[n], overlapping & opposed, structured)
        if rule.effect in _CHOOSING:
            rivals = choosing & ~by_tool[rule.tool]
            findings.add_pairs(EXCLUSIVE_PREFERENCES, _both_apply, structured[n], overlapping & rivals, structured)


def check_against_locked(inventory: Inventory, findings: FindingList) -> None:
    sentences = inventory.locked_sentences[::-1]  # So that a word is left with its first sentence.
    preferred = {word: sentence for sentence in sentences for word in preferred_words(sentence.text)}
    forbidden = {word: sentence for sentence in sentences for word in forbidden_words(sentence.text)}
    for one in inventory.rules:
        tool = one.rule.tool or ""
        if not one.is_structured or (inventory.verbs and tool not in inventory.verbs):
            continue
        forbids = one.rule.effect == "forbid_tool"
        if sentence := (preferred if forbids else forbidden).get(tool):
            check, stance = (FORBIDS_PREFERRED, "prefers") if forbids else (PREFERS_FORBIDDEN, "forbids")
            message = f"{_stance(one)}, but the locked prompt {stance} {tool}. Change the rule, which is open."
            findings.add(check, message, one, sentence)


def _both_apply(a: OpenRule, b: OpenRule) -> str:
    return f"{_stance(a)} and {_stance(b)}, and both can apply at once."


def _stance(one: OpenRule) -> str:
    conditions = " and ".join(f"{name} is {compact_json(value)}" for name, value in one.rule.when.items())
    return f"{one.id} {_SAYS[str(one.rule.effect)]} {one.rule.tool}" + (f" when {conditions}" if conditions else "")
