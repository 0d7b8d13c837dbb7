import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zeus_nb as zn
from zeus_nb.notebook.commands import COMMANDS
from zeus_nb.notebook.line import parse

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)
AWKWARD = st.text(alphabet="ab -'\"{}[]$\\=?#é\t")
FLAGS = {
    "-o df": {"out": "df"},
    "--fresh": {"fresh": True},
    "--session='q 3'": {"session": "q 3"},
    "--var x": {"var": ["x"]},
}


@SEEDED
@given(st.lists(st.sampled_from(list(FLAGS)), unique=True), st.sampled_from("W'\"{$5"), AWKWARD)
def test_flags_come_first_and_the_rest_arrives_as_typed(flags, first, rest):
    line = parse(" ".join(["ask", *flags, first + rest]))
    assert (line.text, line.problem) == ((first + rest).strip(), None)
    assert line.options == {name: value for flag in flags for name, value in FLAGS[flag].items()}


@SEEDED
@given(st.sampled_from(list(COMMANDS)), st.lists(AWKWARD | st.sampled_from(["--limit", "--where", "-o", "--key"])))
def test_any_line_is_read_or_has_its_fault_named(name, pieces):
    line = parse(" ".join([name, *pieces]))
    assert line.name == name
    assert line.problem is None or "-" in line.problem


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r"C:\data\new.csv", [r"C:\data\new.csv"]),
        ("o'brien.csv d'arcy.csv", ["o'brien.csv", "d'arcy.csv"]),
        ("\"q3 sales.csv\" old='q2 sales.csv'", ["q3 sales.csv", "old=q2 sales.csv"]),
        ("[12]*.csv", ["[12]*.csv"]),
    ],
)
def test_paths_keep_their_backslashes_and_apostrophes(text, words):
    assert parse(f"connect {text}").words == words


def test_a_question_may_start_with_a_dash():
    assert parse("ask -5 or less?").text == "-5 or less?"
    assert parse("ask --fresh -- --fresh means what?").text == "--fresh means what?"


def test_a_slip_names_the_nearest_word_and_never_a_secret():
    assert "--fresh" in parse("ask --frsh Total?").problem
    assert "canary" not in parse("connect --password canary").problem
    with pytest.raises(zn.ConfigError, match="Did you mean connect"):
        parse("conect demo")
