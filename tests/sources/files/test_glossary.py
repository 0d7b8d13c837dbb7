import json
from pathlib import Path

import pandas as pd
import pytest

from zeus_nb.errors import ConfigError
from zeus_nb.sources.glossary import load_glossary

TERMS = {"café": "shops.kind = 'cafe'", "net revenue": "sum(price - cost)"}
LINES = [f"{term}: {meaning}" for term, meaning in TERMS.items()]


def rows(form):
    return "".join(form.format(*pair) + "\r\n" for pair in TERMS.items())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.txt", rows("{}: {}")),
        ("g.txt", rows(" {} = {} \n")),
        ("g.md", "```\n# Words\n" + rows("- **{}**: `{}`") + "```"),
        ("g.md", "| Term | Meaning |\n|---|---|\n" + rows("| {} | {} |")),
        ("g.yaml", "---\nglossary:\n" + rows('  {}: "{}"')),
        ("g.csv", rows("{},{}")),
        ("g.csv", "Our words;\n\nTerm;Definition\n" + rows("{};{}")),
        ("g.csv", "sep=;\nmeaning;owner;term\n" + rows("{1};Ann;{0}")),
        ("g.json", json.dumps(TERMS, ensure_ascii=False)),
        ("g.json", json.dumps({"terms": [{"term": term, "meaning": meaning} for term, meaning in TERMS.items()]})),
    ],
)
def test_a_glossary_file_as_people_save_it(name, text, encoding):
    Path(name).write_bytes(text.encode(encoding))
    assert load_glossary(name).lines() == LINES


def test_text_that_defines_no_term_is_kept_as_a_note():
    glossary = load_glossary("late: delay > 15\nThe day starts at 04:00 in every depot.")
    assert [term.name for term in glossary.terms] == ["late"]
    assert glossary.notes == ("The day starts at 04:00 in every depot.",)


@pytest.mark.parametrize(("given", "cause"), [("missing.txt", "missing.txt"), ({"a": None}, "'a'"), (5, "int")])
def test_a_bad_glossary_is_refused(given, cause):
    with pytest.raises(ConfigError, match=cause):
        load_glossary(given)


def test_a_glossary_in_a_workbook():
    pd.DataFrame(TERMS.items(), columns=["Term", "Definition"]).to_excel("g.xlsx")
    assert load_glossary("g.xlsx").lines() == LINES


@pytest.mark.parametrize(
    "text",
    [
        "café: shops.kind = 'cafe'  # a comment\nnet revenue: >\n  sum(price\n  - cost)\n",
        "places:\n  café: shops.kind = 'cafe'\nmoney:\n  yearly:\n    net revenue: sum(price - cost)\n",
        "café:\n  meaning: shops.kind = 'cafe'\n  owner: Ann\nnet revenue: {sql: sum(price - cost)}\n",
        "terms:\n- term: café\n  meaning: shops.kind = 'cafe'\n- net revenue: sum(price - cost)\n",
    ],
)
def test_yaml_may_have_comments_and_nest(text):
    Path("g.yml").write_text(text, "utf-8")
    assert load_glossary("g.yml").lines() == LINES


def test_yaml_keeps_words_as_they_were_typed():
    Path("g.yaml").write_text("no: 010\nnordics: [NO, SE]\nnotes:\n- Delays are in minutes.\n")
    assert load_glossary("g.yaml").lines() == ["no: 010", "nordics: NO, SE", "Delays are in minutes."]


def test_bad_yaml_is_refused_by_line():
    Path("g.yaml").write_text("a: b\nlate: see: the manual\n")
    with pytest.raises(ConfigError, match="line 2"):
        load_glossary("g.yaml")
