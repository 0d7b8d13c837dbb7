import json
import re
import subprocess
import sys
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import get_args

import pyarrow as pa
import pytest
from bs4 import BeautifulSoup
from nbconvert.filters import clean_html

from tests.support.results import MARKUP, page, result_of, seen, trace_of
from zeus_nb.agent.result import Result
from zeus_nb.agent.turn import Stop
from zeus_nb.core.outputs import ChartSpec, FigureOrigin, Output
from zeus_nb.core.table import Table
from zeus_nb.display import answer_bundle, answer_outputs, answer_text

RANKING = {"airline": ["Frontier", "Mesa", "Delta"], "delay": [20.2156, 19.0, 9.26]}


def cells(columns):
    return [cell.text for cell in page(answer_bundle(result_of(columns))).select(".zn-rows td:not([role])")]


def test_the_card_reads_warnings_sentence_chart_table_and_folds_the_evidence():
    result = result_of(RANKING, "Frontier is latest.", warnings=("A tie was cut.",), code="df = 1", trace=trace_of())
    card = page(answer_bundle(result))
    parts = card.select(".zn-warning, .zn-sentence, .zn-chart, .zn-rows, .zn-evidence")
    assert [part["class"][0] for part in parts] == ["zn-warning", "zn-sentence", "zn-chart", "zn-rows", "zn-evidence"]
    assert card.select_one("details:not([open])").summary.text.startswith("Query, code and trace · built-in planner")
    assert card.details.pre.text == "SELECT * FROM t"


def several(count):
    outputs = tuple(Output(table=Table(pa.table(RANKING)), title=f"Part {n}") for n in range(count))
    return result_of(RANKING, outputs=(*outputs, Output(table=Table(pa.table({"n": [7]})), title="In all")))


def test_in_a_cell_each_chart_is_an_output_between_the_words_and_its_table():
    words, first, table, second, rest = answer_outputs(several(2))
    assert seen(words) == "Here it is."
    assert [chart["text/plain"] for chart in (first, second)] == ["[Bar chart: Part 0]", "[Bar chart: Part 1]"]
    assert set(first) == {"application/vnd.plotly.v1+json", "image/svg+xml", "application/pdf", "text/plain"}
    assert seen(table).startswith("airline delay Frontier 20.22")
    assert "In all n 7 1 row Query" in seen(rest)
    assert [line for line in answer_text(several(2)).splitlines() if "Part" in line] == ["Part 0", "Part 1"]


def test_charts_that_have_no_room_are_named():
    *_, chart, rest = answer_outputs(several(2), most_charts=1)
    assert chart["text/plain"] == "[Bar chart: Part 0]"
    assert ".outputs[1].chart draws these rows" in seen(rest)


def test_a_chart_that_cannot_be_drawn_leaves_the_answer_and_a_note():
    output = Output(table=Table(pa.table(RANKING)), asked=ChartSpec(x="carrier"))
    (card,) = answer_outputs(result_of(RANKING, outputs=(output,)))
    for view in (seen(card), card["text/plain"]):
        assert "No chart. The result has no column carrier. Its columns are airline, delay." in view
        assert "20.22" in view


def test_an_export_keeps_the_words_and_the_rows_and_prints_only_the_folds_tags():
    words = "## Delays\n\n- **Frontier** is latest\n\nMesa\nfollows.\n\n| a |\n|--:|\n| b |"
    result = result_of(RANKING, words, by_model=True, warnings=("A tie was cut.",), code="df = 1", trace=trace_of())
    html = "".join(clean_html(part["text/html"]) for part in answer_outputs(result) if "text/html" in part)
    exported = BeautifulSoup(html, "html.parser")
    assert set(re.findall(r"</?(\w+)", exported.get_text())) == {"details", "summary"}
    assert "px" not in exported.get_text()
    assert [cell.text for cell in exported.select(".zn-rows td")][:4] == ["airline", "delay", "Frontier", "20.22"]


def test_the_conversation_is_named_beneath_the_words():
    card = answer_bundle(result_of(RANKING, conversation="Follows: Which airline?"))
    assert "Here it is. Follows: Which airline?" in seen(card)
    assert "Here it is.\nFollows: Which airline?" in card["text/plain"]


def test_a_lone_cell_is_not_cut_short():
    assert cells({"review": ["word " * 400 + "\nend"]}) == ["word " * 400 + "\nend"]


def test_a_refusal_sets_what_to_type_as_code():
    card = answer_bundle(Result(question="?", text="Try `%zeus model NAME`.", stop="declined"))
    assert page(card).code.text == "%zeus model NAME"
    assert "`" not in seen(card)


def test_the_plain_text_has_the_same_content():
    assert answer_text(result_of(RANKING, "Frontier is latest.", warnings=("A tie was cut.",))).splitlines() == [
        "Warning: A tie was cut.",
        "Frontier is latest.",
        "",
        "airline   delay",
        "Frontier  20.22",
        "Mesa      19.00",
        "Delta      9.26",
        "(3 rows)",
        "built-in planner",
    ]


@pytest.mark.parametrize(
    ("name", "values", "written"),
    [
        ("flights", [336776, 12, None], ["336,776", "12", "–"]),
        ("order_id", [9007199254740993], ["9007199254740993"]),
        ("CustomerId", [1234567.0], ["1234567"]),
        ("big", [2**63 - 1], ["9,223,372,036,854,775,807"]),
        ("built", [2013, 1998], ["2013", "1998"]),
        ("total", [Decimal("12345678901234567890.12")], ["12,345,678,901,234,567,890.12"]),
        ("weight", [0.012345, 0.0045], ["0.0123", "0.0045"]),
        ("mixed", [1234.5678, 0.00004], ["1,234.57", "4e-05"]),
        ("odd", [float("nan"), float("inf"), 2.0], ["nan", "inf", "2"]),
        ("lat", [39.861656], ["39.861656"]),
        ("day", [datetime(2013, 1, 2)], ["2013-01-02"]),
        ("at", [datetime(2013, 1, 2), datetime(2013, 1, 2, 5)], ["2013-01-02 00:00:00", "2013-01-02 05:00:00"]),
        ("nested", [{"on": [date(2013, 1, 2)]}], ['{"on":["2013-01-02"]}']),
        ("flag", [True, None], ["True", "–"]),
    ],
)
def test_values_are_written_for_a_reader(name, values, written):
    assert cells({name: values}) == written


def test_a_preview_says_how_much_it_shows():
    assert "50 of 33,000 rows · see the rest with the Answer's .explore()" in seen(
        answer_bundle(result_of({"n": range(33_000)}))
    )
    assert len(cells({f"column {n}": [123_456.78] * 100 for n in range(10)})) == 1000
    assert "(18 rows)" in answer_text(result_of({"month": range(18)}))
    assert "1 row, 30 of 1,000 columns" in seen(answer_bundle(result_of({f"c{n}": [n] for n in range(1000)})))
    assert "2 rows · incomplete" in seen(answer_bundle(result_of({"n": [1, 2]}, cut=("Capped.",))))


@pytest.mark.parametrize("letter", ["x", '"', "😀"])
def test_a_card_stays_under_60_kb_whatever_it_holds(letter):
    long = letter * 20_000
    result = result_of({f"{long}{n}": [long] * 16 for n in range(40)}, long, query=long, by_model=True)
    trace = trace_of(long, long, long)
    result = replace(
        result,
        warnings=(long,) * 100,
        code=long,
        reading=long,
        author=long,
        evidence=result.evidence * 100,
        trace=replace(trace, events=trace.events * 50),
    )
    card = answer_bundle(result)
    assert len(json.dumps(card)) < 60_000
    assert "Shortened" in seen(card)
    assert "more warnings" in seen(card)


@pytest.mark.parametrize("by_model", [True, False])
def test_only_figures_that_were_not_found_are_marked(by_model):
    figures = (FigureOrigin(start=8, end=10, origin=None), FigureOrigin(start=33, end=35, origin=f"r1: {MARKUP}"))
    card = answer_bundle(result_of(RANKING, "It is **20** minutes, not 120 or 20.", figures=figures, by_model=by_model))
    assert [(found.text, found["title"]) for found in page(card).select(".zn-found")] == [("20", f"r1: {MARKUP}")]
    assert [mark.text for mark in page(card).select("mark")] == ["20"]
    assert bool(page(card).select("strong mark")) == by_model
    assert "It is **20[?]** minutes, not 120 or 20." in card["text/plain"]


@pytest.mark.parametrize("stop", get_args(Stop))
def test_a_stopped_result_does_not_look_like_an_answer(stop):
    card = answer_bundle(Result(question="?", text="Which delay?", stop=stop, choices=("Departure delay",)))
    assert seen(card).startswith("No answer: ")
    assert card["text/plain"].startswith("No answer: ")
    assert "Departure delay" in seen(card)
    assert not page(card).select(".zn-sentence, .zn-rows, img")


def test_a_denied_result_shows_what_was_planned():
    result = replace(result_of(RANKING, query="SELECT 1"), outputs=(), stop="denied")
    assert page(answer_bundle(result)).select_one("details[open] pre").text == "SELECT 1"
    assert "SELECT 1" in answer_text(result)


def test_a_replayed_answer_says_so_and_names_its_author():
    card = answer_bundle(result_of(RANKING, replayed=True, author="qwen3"))
    for view in (seen(card), card["text/plain"]):
        assert "Replayed with no model call · first answered by qwen3" in view


def test_the_fields_for_operators_are_not_shown():
    assert "for operators" not in str(answer_bundle(result_of(RANKING, fields={"note": "for operators"})))


@pytest.mark.parametrize("by_model", [True, False])
def test_markup_anywhere_shows_as_text(by_model):
    fields = dict.fromkeys(("query", "code", "reading", "author"), MARKUP)
    result = result_of(
        {MARKUP: [MARKUP, "b"], f"{MARKUP}2": [2, 1]},
        MARKUP,
        warnings=(MARKUP,),
        trace=trace_of(MARKUP, MARKUP, MARKUP),
        by_model=by_model,
        **fields,
    )
    for card in map(answer_bundle, (result, replace(result, stop="clarify", choices=(MARKUP,), outputs=()))):
        assert not page(card).select("script, style, [onerror], img:not(.zn-chart)")
        assert seen(card).count(MARKUP) >= 8


def test_a_models_reply_cannot_link_or_fetch():
    reply = "![a](http://x.test/a) [b](http://x.test/b) <http://x.test/c> [d][e] &#57;\n\n[e]: http://x.test/e"
    card = answer_bundle(result_of({"n": [1]}, reply, by_model=True))
    assert not page(card).select("[href], [src]")
    assert "![a](http://x.test/a)" in seen(card)
    assert "&#57;" in seen(card)


def test_control_codes_never_reach_a_terminal():
    text = answer_text(result_of({"\x1b[2J": ["\x1b]0;title\x07", "a\nb"]}, "Done\x1b[1A\r\u202e"))
    assert all(line.isprintable() for line in text.split("\n"))
    assert "a b" in text


def test_heavy_libraries_load_only_when_needed():
    script = """
import sys
from zeus_nb import display
loaded = lambda: sorted({"jinja2", "markdown_it", "plotly", "pyarrow"} & set(sys.modules))
display.status_bundle("Connected"), display.progress_bundle("Reading"), display.LiveView().bundle()
print(loaded())
import pyarrow
from zeus_nb.agent.result import Output, Result, Table
rows = (Output(table=Table(pyarrow.table({"name": ["a", "b"], "n": [2, 1]}))),)
assert "image/svg+xml" in display.answer_outputs(Result(question="?", text="a", outputs=rows))[1]
print(loaded())
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == ["[]", "['jinja2', 'pyarrow']"]
