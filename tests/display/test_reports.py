import warnings
from dataclasses import replace

import zeus_nb as zn
from tests.support.results import MARKUP, page, seen, trace_of
from zeus_nb.agent.trace import Trace
from zeus_nb.client.doctor import Checkup
from zeus_nb.core.schema import Column, Key, Schema, TableSchema
from zeus_nb.display import bundle
from zeus_nb.sources.base import Check
from zeus_nb.zeus.lint.report import LintReport

CONFLICT = ["Always use find before search.", "Never use find."]


def lint_of(rules):
    return zn.lint({"guidance": {"injections": {"business_logic": rules}}})


def schema_of(tables, columns, name="t"):
    held = tuple(Column(name=f"{name}{n}", type="VARCHAR", examples=(name,), distinct=9) for n in range(columns))
    return Schema(tables=tuple(TableSchema(name=f"{name}{n}", columns=held, rows=1200) for n in range(tables)))


def test_the_trace_tells_each_step_in_html_and_in_text():
    trace = trace_of()
    for view in (seen(bundle(trace)), " ".join(str(trace).split())):
        assert view.startswith(("Trace Which airline is latest?", "Trace: Which airline is latest?"))
        assert "2 model rounds · 2 calls · 2,400 tokens in, 80 out · 2.4 s" in view
        assert "round 1 1.2 s 1,200 tokens in, 40 out" in view
        assert "retry The model is busy (429)" in view
        assert 'find 100 ms failed · request req-7 {"entity_type": "airline"} No table called airline.' in view
        assert "sql 250 ms 200 rows, incomplete SELECT name FROM airlines" in view
        assert "audit rule 1 FAIL 2 rows break it" in view
    assert page(bundle(trace)).select(".zn-track div")[3]["style"].startswith("margin-left:54.2%;width:33.3%")


def test_the_trace_shows_once_each_thing_that_was_sent():
    first, second = ([pre.text for pre in fold.select("pre")] for fold in page(bundle(trace_of())).select("details"))
    assert first == ["You answer from tables.", "Which airline is latest?", '{"model":"m"}']
    assert second == ["No table called airline."]
    assert "Nothing was sent to a model." in seen(bundle(Trace(())))


def test_lint_counts_by_layer_and_sets_the_two_rules_side_by_side():
    report = lint_of(CONFLICT)
    finding = report.findings[0]
    rules = page(bundle(report)).select_one(".zn-rules")
    assert [side.get_text("|") for side in rules.children if side.name] == [
        f"{finding.path_a}|{CONFLICT[0]}",
        f"{finding.path_b}|{CONFLICT[1]}",
    ]
    assert f"{report.hard_finding_count} hard 0 open against locked {report.soft_finding_count} soft" in seen(
        bundle(report)
    )
    assert f"  {finding.path_b}: {CONFLICT[1]}" in str(report)


def test_a_lint_that_failed_does_not_look_clean():
    assert "no conflict found in 1 open rule" in seen(bundle(lint_of(CONFLICT[:1])))
    failed = LintReport(error="too deep")
    assert seen(bundle(failed)) == str(failed) == "Lint could not run: too deep"


def test_a_long_lint_report_says_what_it_leaves_out():
    report = lint_of(CONFLICT)
    shown = bundle(replace(report, findings=report.findings[:1] * 500, tally={("soft", "high"): 900}))
    assert len(page(shown).select(".zn-finding")) == 100
    assert "900 findings" in seen(shown)
    assert "The first 100 are shown. The report's .df lists 500." in seen(shown)


def test_the_schema_shows_types_keys_and_examples():
    plain = schema_of(2, 2)
    key = Key(table="t1", column="t1", target="t0", target_column="t0")
    schema = Schema(tables=(replace(plain.tables[0], id_column="t0"), plain.tables[1]), keys=(key,), credit="From X.")
    for view in (seen(bundle(schema)), " ".join(str(schema).split())):
        assert "1,200 rows, 2 columns" in view
        assert "t0 VARCHAR id t, …" in view
        assert "t1 VARCHAR → t0.t0 t, …" in view
        assert view.endswith("From X.")


def test_part_of_a_schema_shows_the_keys_that_it_counts():
    keys = [Key(table=table, column="t1", target=target, target_column="t0") for table, target in ("ab", "ac")]
    schema = Schema(tables=(replace(schema_of(1, 2).tables[0], name="b"),), keys=tuple(keys))
    assert "1 table · 1 key" in str(schema)
    assert "t0 VARCHAR ← a.t1" in seen(bundle(schema))


def test_the_schema_says_what_was_passed_over_in_a_file(tmp_path):
    (tmp_path / "sales.csv").write_text("Quarterly report\n\nshop,sales\na,10\nb,20\nc,35\nTotal,65\n")
    with warnings.catch_warnings(action="ignore"), zn.connect(tmp_path / "sales.csv") as z:
        (table,) = z.schema.tables
        assert table.notes
        assert all(note in str(z.schema) for note in table.notes)


def test_a_large_schema_is_folded_and_says_what_it_leaves_out():
    shown = bundle(schema_of(300, 1000))
    assert len(shown["text/html"]) < 300_000
    assert len(page(shown).select("details:not([open])")) == 300
    assert "995 more columns" in seen(shown)


def test_markup_shows_as_text_in_every_report():
    reports = [
        trace_of(MARKUP, MARKUP, MARKUP),
        replace(schema_of(1, 1, MARKUP), credit=MARKUP),
        lint_of([f"{rule} {MARKUP}" for rule in CONFLICT]),
        Checkup((Check(MARKUP, False, MARKUP),)),
    ]
    for shown in map(bundle, reports):
        assert not page(shown).select("script, img, style")
        assert seen(shown).count(MARKUP) >= 2
