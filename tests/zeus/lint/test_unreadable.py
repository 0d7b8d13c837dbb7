"""What lint cannot read is a finding, and a conflict with the locked prompt says enough to be mended."""

import pytest

import zeus_nb as zn
from tests.zeus.lint.catalogs import catalog, effect

RULE = "guidance.injections.business_logic[0]"
NOTEBOOK = {"cells": [{"cell_type": "code", "source": []}], "metadata": {}, "nbformat": 4}
UNREADABLE = {
    "unknown effect": (catalog({"effect": "forbid", "tool": "search"}), RULE, "forbid_tool"),
    "tools for tool": (catalog({"effect": "forbid_tool", "tools": ["search"]}), RULE, 'Write "tool"'),
    "no tool": (catalog({"effect": "forbid_tool", "verb": "search"}), RULE, "no tool"),
    "no effect": (catalog({"rule": "No searching.", "tool": "search"}), RULE, "no effect"),
    "two tools": (catalog(effect("forbid", ["search", "find"])), RULE, "one verb"),
    "misspelled tool": (catalog(effect("forbid", "serach")), RULE, 'Write "search"'),
    "when as text": (catalog(effect("forbid", "search", when="Book")), RULE, "when"),
    "misspelled predicate": (catalog({"rule": "Be long.", "requires": {"pages": 9}}), RULE, 'Write "require"'),
    "unknown keys only": (catalog({"ban": "search"}), RULE, "ban is not read"),
    "a nested list": (catalog(["Be brief."]), RULE, "neither text nor an object"),
    "a named rule": (catalog(rules={"mine": {"effect": "ban", "tool": "get"}}), "guidance.rules.mine", "forbid_tool"),
    "steps for pipeline": (catalog(paths=[{"steps": []}]), "guidance.optimal_paths[0]", 'Write "pipeline"'),
    "a path as text": (catalog(paths=["find, then get"]), "guidance.optimal_paths[0]", "not an object"),
    "rules as text": (catalog(rules="Be brief."), "guidance.rules", "a list"),
    "misplaced rules": (catalog(business_logic=["Be brief."]), "guidance.business_logic", "injections.business_logic"),
    "misspelled section": (catalog(optimal_path=[{}]), "guidance.optimal_path", "guidance.optimal_paths"),
    "a notebook": (NOTEBOOK, "", "no catalog"),
    "an empty object": ({}, "", "no catalog"),
}


@pytest.mark.parametrize(("document", "path", "mend"), UNREADABLE.values(), ids=UNREADABLE)
def test_what_cannot_be_read_is_a_finding(document, path, mend):
    report = zn.lint(document)
    [finding] = report.findings
    assert (finding.path_a, mend in finding.message) == (path, True)
    assert report.fails("hard") and "no conflict" not in str(report)


@pytest.mark.parametrize("place", ["messages[0].content", "instructions.verb_usage_guide"])
def test_a_conflict_with_the_locked_prompt_can_be_judged(place):
    locked = "You answer questions. For exact names, prefer\n`find`.\n- Be brief."
    rule = effect("forbid", "find", when={"entity_type": "Book"})
    in_guide = catalog(rule) | {"instructions": {"verb_usage_guide": locked}}
    document = in_guide if place.startswith("instructions") else catalog(rule, prompt=locked)
    report = zn.lint(document)
    [finding] = report.findings
    assert (finding.path_b, finding.rule_b) == (place, "For exact names, prefer\n`find`.")
    assert 'when entity_type is "Book"' in finding.message
    for view in (str(report), report._repr_mimebundle_()["text/html"]):
        assert "1 finding (1 high)" in view and "medium confidence" in view and "severity medium" not in view
