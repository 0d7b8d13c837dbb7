import itertools
import operator
import random

import pytest

from tests.zeus.lint.catalogs import catalog, effect, found, pairs, step
from zeus_nb.zeus.lint import lint

CLASH = "structured_predicate_clash"


def path(*steps, **fields):
    return {"pipeline": list(steps), **fields}


def one_path(*steps, **fields):
    return catalog(paths=[path(*steps, **fields)])


def rivals(first, second):
    return catalog(paths=[path(step("a"), **first), path(step("a", "search"), **second)])


def intent(*targets, output=None):
    return {"intent_pattern": {"target_entity_types": list(targets), "output": output}}


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (catalog(effect("forbid", "search"), effect(" ALLOW", "Search ")), "hard_effect_conflict hard high high"),
        (catalog(effect("prefer", "find"), effect("require", "get")), "hard_exclusive_prefer_tools hard medium high"),
        (catalog({"deny_when": {"a": 1}}, {"require": {"a": 1}}), f"{CLASH} hard high high"),
        (
            catalog(effect("forbid", "find"), prompt="Always use the `find` verb."),
            "open_vs_locked_forbid_vs_prefer open_vs_locked high medium",
        ),
        (
            catalog(effect("allow", "search"), prompt="Don’t use search."),
            "open_vs_locked_prefer_vs_forbid open_vs_locked high medium",
        ),
        (catalog("Always show prices.", "Never show prices."), "negation_pair soft high low"),
        (catalog("Prefer find for books.", "Use search for books."), "exclusive_preferred_tools soft high low"),
        (rivals(intent("Book"), intent("*")), "exclusive_preferred_tools soft medium medium"),
        (rivals({"intent": "long books"}, {"when_to_use": "books"}), "exclusive_preferred_tools soft medium medium"),
        (catalog("Be brief.", {"id": "r1", "rule": "Be kind."}), "duplicate_rule_id soft low high"),
        (catalog("Be  brief.", " be brief."), "duplicate_rule_text soft low medium"),
        (catalog({"require": {"a": {"~": 1}}}), "unreadable_predicate soft medium high"),
        (one_path(*map(step, "abcdefghi")), "optimal_path_too_many_steps soft medium medium"),
        (one_path(step("")), "optimal_path_missing_as soft medium medium"),
        (one_path(step("a"), step("a")), "optimal_path_duplicate_as soft medium high"),
        (one_path(step("a", "fetch")), "optimal_path_unknown_verb soft medium medium"),
        (one_path(step("a"), **{"return": ["find"]}), "optimal_path_return_is_verb soft medium medium"),
        (one_path(step("a"), **{"return": ["b"]}), "optimal_path_unknown_return soft medium medium"),
        (one_path(step("a", ids="@b.ids"), step("b")), "optimal_path_unknown_reference soft medium medium"),
        (one_path(step("a", where={"pages": {">": 1}})), "optimal_path_invalid_where soft medium medium"),
        (
            one_path(step("a", entity_type="Book", where={"blurb": "x"})),
            "optimal_path_invalid_where soft medium medium",
        ),
        (one_path(step("a", entity_type="Book", where={"isbn": "x"})), "optimal_path_invalid_where soft medium medium"),
        (catalog({"rule": "x", "when": {"entity_type": "Film"}}), "schema_unknown_entity soft medium medium"),
        (catalog({"entity_type": "Book", "fields": ["name", "a", "b"]}), "schema_unknown_fields soft medium medium"),
    ],
)
def test_each_check_fires_alone(document, expected):
    assert [f"{one.check_id} {one.layer} {one.severity} {one.confidence}" for one in lint(document).findings] == [
        expected
    ]


CONSISTENT = {
    "no rules": catalog(),
    "different conditions": catalog(
        effect("forbid", "get", entity_type="Book"), effect("allow", "get", entity_type="Genre")
    ),
    "a rule with notes": catalog({"rule": "Be brief.", "owner": "Ana", "ticket": {"id": 7}}),
    "two cities denied": catalog({"deny_when": {"city": "Oslo"}}, {"deny_when": {"city": "Rome"}}),
    "the bound itself passes": catalog({"require": {"a": {">=": 7}}}, {"deny_when": {"a": {">": 7}}}),
    "part of a denial": catalog({"require": {"a": 1}}, {"deny_when": {"a": 1, "b": 2}}),
    "true is not 1": catalog({"require": {"a": 1}}, {"deny_when": {"a": True}}),
    "other types": catalog(
        {"require": {"a": 1}, "entity_type": "Book"}, {"deny_when": {"a": 1}, "entity_type": "Genre"}
    ),
    "agreeing with a locked ban": catalog(effect("forbid", "search"), prompt="You must never use search."),
    "the brief is not locked": catalog(effect("prefer", "traverse")),
    "not a verb": catalog(effect("forbid", "care"), prompt="Use care."),
    "two bans": catalog("You must not show prices.", "Prices must never be shown.", "Always avoid prices."),
    "a ban is no preference": catalog("Do not use search for books.", "Use find for books."),
    "unrelated": catalog("Always show prices.", "Never guess."),
    "no mini-schema": catalog({"entity_type": "Film", "fields": ["a"]}, brief=""),
    "other outputs": rivals(intent("Book", output="rows"), intent("Book", output="count")),
    "other targets": rivals(intent("Book") | {"intent": "books"}, intent("Genre") | {"intent": "books"}),
    "a sound path": one_path(
        step("find", entity_type="Book", where={"pages": 1, "<field>": "a@b.org"}),
        step("b", "GET", ids="@find.ids"),
        **{"return": ["find", "b"]},
    ),
}


@pytest.mark.parametrize("document", CONSISTENT.values(), ids=CONSISTENT)
def test_consistent_rules_are_clean(document):
    assert found(document) == []


def test_a_rule_can_clash_with_itself_and_the_denier_comes_first():
    both = {"id": "both", "require": {"a": {">": 9}}, "deny_when": {"a": {">=": "9"}}}
    assert pairs(catalog({"require": {"a": 10}}, both), CLASH) == {("both", "r1"), ("both", "both")}


def test_the_rules_object_and_hints_are_linted():
    document = catalog("Always show prices.", hints={"tips": ["Avoid prices.", "never"]})
    report = lint(document | {"rules": {"quiet": "Never show prices."}})
    assert [one.path_b for one in report.findings] == ["guidance.hints.tips[0]", "rules.quiet"]
    assert report.open_rule_count == 3


OPERATORS = {"==": operator.eq, "!=": operator.ne, ">": operator.gt, ">=": operator.ge, "<": operator.lt}
OPERATORS |= {"<=": operator.le, "in": lambda value, choices: value in choices}
ROWS = [{"a": a / 2, "b": b / 2} for a in range(-1, 8) for b in range(-1, 8)]


def matching(predicate):
    tests = [(name, OPERATORS[sign], value) for name, test in predicate.items() for sign, value in test.items()]
    return {n for n, row in enumerate(ROWS) if all(holds(row[name], value) for name, holds, value in tests)}


@pytest.mark.parametrize("seed", range(5))
def test_clashes_agree_with_trying_every_row(seed):
    rng = random.Random(seed)

    def predicate():
        signs = {name: rng.sample(list(OPERATORS), rng.randint(1, 2)) for name in rng.sample("ab", rng.randint(1, 2))}
        return {
            name: {sign: rng.sample(range(4), 2) if sign == "in" else rng.randrange(4) for sign in signs[name]}
            for name in signs
        }

    rules = [{"id": f"p{n}", rng.choice(["require", "deny_when"]): predicate()} for n in range(200)]
    denied, passing = (
        {one["id"]: matching(one[key]) for one in rules if key in one} for key in ("deny_when", "require")
    )
    expected = {(a, b) for a in denied for b in passing if passing[b] and passing[b] <= denied[a]}
    assert len(expected) > 50
    assert {(a, b) for a, b in pairs(catalog(*rules), CLASH) if passing[b]} == expected


def test_effect_conflicts_agree_with_visiting_every_pair():
    rng = random.Random(0)
    rules = [
        effect(rng.choice(["prefer", "forbid", "require", "allow"]), rng.choice(["find", "get"]), id=f"e{n}")
        | {"when": {key: rng.randrange(3) for key in rng.sample("xyz", rng.randint(0, 3))}}
        for n in range(80)
    ]
    opposed, exclusive = set(), set()
    for a, b in itertools.combinations(rules, 2):
        if all(b["when"].get(key, value) == value for key, value in a["when"].items()):
            effects = [a["effect"], b["effect"]]
            if a["tool"] == b["tool"] and effects.count("forbid_tool") == 1:
                opposed.add((a["id"], b["id"]))
            if a["tool"] != b["tool"] and set(effects) <= {"prefer_tool", "require_tool"}:
                exclusive.add((a["id"], b["id"]))
    assert opposed and pairs(catalog(*rules), "hard_effect_conflict") == opposed
    assert exclusive and pairs(catalog(*rules), "hard_exclusive_prefer_tools") == exclusive


def test_a_million_conflicts_are_all_counted_and_some_listed():
    report = lint(catalog(*[effect("forbid", "get"), effect("allow", "get")] * 1_000), soft_nl=False)
    assert (report.hard_finding_count, len(report.findings), report.unlisted_count) == (1_000_000, 5_000, 995_000)
