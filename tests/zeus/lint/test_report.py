import argparse
import copy
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zeus_nb
from tests.zeus.lint.catalogs import BRIEF, catalog, effect, found, step
from zeus_nb.core.rules import read_rule
from zeus_nb.errors import LimitError, ZeusError
from zeus_nb.zeus.lint import command, lint, lint_assembled, lint_policy
from zeus_nb.zeus.protocol.catalog import Catalog, contract_hash

HARD = [effect("forbid", "get"), effect("allow", "get")]
REPEAT = ["Café prices are in €.", "café prices are in €."]
MIXED = catalog(*REPEAT, 7, *HARD, paths=[{"pipeline": [step("")]}], prompt="Prefer get.")


def test_the_report_is_ordered_counted_and_leaves_its_input_alone():
    document = copy.deepcopy(MIXED)
    report = zeus_nb.lint(document)
    assert document == MIXED
    assert report.df[["check_id", "path_a"]].values.tolist() == [
        ["hard_effect_conflict", "guidance.injections.business_logic[3]"],
        ["unreadable_rule", "guidance.injections.business_logic[2]"],
        ["open_vs_locked_forbid_vs_prefer", "guidance.injections.business_logic[3]"],
        ["optimal_path_missing_as", "guidance.optimal_paths[0].pipeline[0]"],
        ["duplicate_rule_text", "guidance.injections.business_logic[0]"],
    ]
    assert (report.findings[2].rule_id_a, report.findings[2].rule_b) == ("r4", "Prefer get.")
    assert report.structured_rule_count == 2
    assert report.summary == (
        "catalog_lint: version=v2 score=73 severity=high findings=5 hard=2 soft=2 open_vs_locked=1 open_rules=5"
    )
    assert list(lint({}).df.columns) == list(report.df.columns)


def test_switches_turn_layers_off():
    assert found(MIXED, hard_conflicts=False, open_vs_locked=False, include_structural=False) == ["duplicate_rule_text"]
    assert found(catalog({"entity_type": "Film"}), include_schema=False) == []


def test_the_policy_agrees_with_the_hash():
    policy, before = lint_policy(), contract_hash(MIXED)
    for root in policy["hash_excluded_roots"]:
        assert contract_hash(MIXED | {root: {"changed": 1}}) == before
    for pointer in policy["locked_pointers"]:
        assert contract_hash(MIXED | {pointer.split("/")[1]: {"changed": 1}}) != before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(encoding):
    Path("c.json").write_text(json.dumps(MIXED, indent=1, ensure_ascii=False), encoding=encoding, newline="\r\n")
    assert lint("c.json").findings == lint(MIXED).findings


@pytest.mark.parametrize(("given", "cause"), [([], "not list"), ("{}", "json.loads"), (".", "Cannot read")])
def test_what_is_no_catalog_never_looks_clean(given, cause):
    with pytest.raises(ZeusError, match=cause):
        lint(given)


def test_too_many_rules_are_refused():
    with pytest.raises(LimitError, match="50,000"):
        lint(catalog(*["x"] * 50_001))


KEYS = """id rule effect tool when entity_type fields require deny_when in > != pipeline as verb params where return
    intent_pattern target_entity_types output"""
JUNK = st.recursive(
    st.sampled_from([None, True, 1, 2.5, "", "find", "Book", "forbid_tool", "@a.ids"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(JUNK)
def test_any_shape_gives_a_report(junk):
    rule = dict.fromkeys(KEYS.split(), junk) | {"require": {"a": junk}, "deny_when": {"a": {">": junk}}}
    path = dict.fromkeys(KEYS.split(), junk) | {"pipeline": [junk, rule]}
    assert lint(catalog(junk, rule, paths=[junk, path, path], hints=junk)).open_rule_count >= 3
    assert set(found(dict.fromkeys(["messages", "verbs", "guidance", "instructions"], junk))) <= {"unreadable_catalog"}


def assembled(document, *rules):
    return lint_assembled(Catalog(document), rules)


@pytest.mark.parametrize(
    ("variable", "guidance", "mode"),
    [
        ("", {}, "off"),
        ("ci", {}, "ci"),
        ("bogus", {}, "off"),
        ("ci", {"debug": "yes"}, "debug"),
        ("ci", {"debug": True, "catalog_lint": {"mode": "assemble"}}, "assemble"),
        ("ci", {"catalog_lint": {"mode": "bogus"}}, "off"),
    ],
)
def test_the_catalog_beats_the_environment(variable, guidance, mode, monkeypatch):
    monkeypatch.setenv("ZEUS_CATALOG_LINT_MODE", variable)
    report = assembled(catalog(*REPEAT, **guidance))
    assert (report.mode, report.finding_count) == (mode, mode != "off")
    assert report.belongs_in_trace == (mode in ("ci", "debug"))


def test_the_cache_tells_apart_catalogs_that_share_a_stamp():
    books = catalog({"entity_type": "Book"}, debug=True) | {"_hash": "md5:same"}
    films = catalog({"entity_type": "Book"}, debug=True, brief=BRIEF.replace("Book", "Film")) | {"_hash": "md5:same"}
    reports = [assembled(document) for document in (books, films, books)]
    assert [(report.finding_count, report.from_cache) for report in reports] == [(0, False), (1, False), (0, True)]
    assert reports[2].summary.endswith(" cached=1")
    for n in range(64):
        assembled(catalog(str(n), debug=True))
    assert not assembled(books).from_cache


def test_the_users_rules_are_linted_with_the_catalogs_and_replace_them_by_id():
    document, own = catalog("Always show prices.", debug=True), read_rule("Always show prices.", "r1")
    (finding,) = assembled(document, own, read_rule("Never show prices.", "mine")).findings
    assert (finding.path_a, finding.path_b) == ("guidance.injections.business_logic[0]", "rules.mine")
    assert assembled(document, read_rule("Never show prices.", "r1")).findings == ()


def test_a_failure_during_a_question_is_only_a_note():
    assert assembled(catalog(debug=True) | {"masq": float("nan")}).summary.startswith("catalog_lint_failed: ")


def run(*arguments, document=None):
    if document is not None:
        Path("c.json").write_text(document if isinstance(document, str) else json.dumps(document))
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    return command.run(parser.parse_args([*arguments, *(["c.json"] if document is not None else [])]))


@pytest.mark.parametrize(
    ("document", "flags", "code"),
    [
        (catalog(*HARD), "", 0),
        (catalog(*HARD), "--fail-on hard --mode off", 1),
        (catalog(*HARD), "--fail-on hard --no-hard", 0),
        (catalog(*HARD), "--fail-on medium", 1),
        (catalog(*HARD), "--fail-on high", 0),
        (MIXED, "--fail-on hard --no-hard", 1),
        (MIXED, "--fail-on hard --no-hard --no-open-vs-locked", 0),
        (catalog(*REPEAT, catalog_lint={"fail_on": "low"}), "", 1),
        (catalog(*REPEAT, catalog_lint={"fail_on": "low"}), "--fail-on none", 0),
        (catalog(*REPEAT, catalog_lint={"fail_on": "low"}), "--no-soft", 0),
        (catalog(*REPEAT, catalog_lint={"fail_on": "low", "soft_nl": "no"}), "", 0),
    ],
)
def test_exit_codes(document, flags, code, capsys):
    assert run("--json", *flags.split(), document=document) == code
    assert json.loads(capsys.readouterr().out)["lint_version"] == "v2"


@pytest.mark.parametrize(("document", "cause"), [("{,}", "not JSON"), ("[]", "not a JSON object"), ("", "not JSON")])
def test_an_unusable_file_is_told_on_stderr(document, cause, capsys):
    assert run(document=document) == 1
    printed = capsys.readouterr()
    assert (printed.out, cause in printed.err) == ("", True)


def test_usage(capsys):
    assert (run(), run("missing.json"), run("--policy")) == (2, 1, 0)
    assert json.loads(capsys.readouterr().out) == lint_policy()
    assert run("--schema") == 0
    assert "forbid_tool" in json.loads(capsys.readouterr().out)["properties"]["effect"]["enum"]


def test_the_text_report_shows_each_finding_with_its_rules(capsys):
    assert run(document=MIXED) == 0
    printed = capsys.readouterr().out
    for finding in lint(MIXED).findings:
        assert all(part in printed for part in (finding.check_id, finding.path_a, finding.rule_a, finding.rule_b))
