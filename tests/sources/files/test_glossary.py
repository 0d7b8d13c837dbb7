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
