"""Columns as real tables name and fill them: prefixes, flags as text, years named for an event, ranks."""

import pandas as pd
import pytest

import zeus_nb as zn
from tests.questions.score import holds


@pytest.fixture(scope="module")
def z():
    bakers = pd.DataFrame(
        [
            (1, "Ann", "Roy", None, 100, 1, "Y", "no"),
            (2, "Bob", "Sen", 1, 50, 3, "N", "yes"),
            (3, "Cai", "Tan", 2, 20, 2, "Y", "yes"),
        ],
        columns=["id", "bkr_fname", "bkr_lname", "boss", "wage", "rank", "trained_yn", "non_smoker"],
    ).astype({"boss": "Int64"})
    ovens = pd.DataFrame(
        [(71, "Big", "Acme", 1990), (72, "Hot", "Acme", 1990), (73, "New", "Bolt", 2015)],
        columns=["Oven No", "oname", "maker", "built"],
    )
    with zn.connect({"bakers": bakers, "ovens": ovens}, keys={"bakers.boss": "bakers.id"}, replay=False) as client:
        yield client


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("What are the first and last names of bakers with a wage above 60?", [["Ann", "Roy"]]),
        ("What are the names of ovens built before 2000?", [["Big"], ["Hot"]]),
        ("How many ovens were built in 2015?", [[1]]),
        ("How many bakers are trained?", [[2]]),
        ("Which bakers are not trained?", [["Bob"]]),
        ("Show the makers that have built more than 1 oven", [["Acme"]]),
        ("Total wage by trained", [["Y", 120], ["N", 50]]),
    ],
)
def test_it_answers(z, question, rows):
    answer = z.ask(question)
    assert answer.ok, answer.text
    assert holds(answer.df, rows), answer.df


@pytest.mark.parametrize(
    "question",
    [
        "Which maker has the most ovens built?",
        "How many ovens were built in March?",
        "What is the wage of the boss of Bob?",
        "Find the last name of each baker and the last name of their boss",
        "How many bakers are smokers?",
        "Which bakers are not bosses?",
    ],
)
def test_it_declines(z, question):
    assert z.ask(question).stop == "declined"


def test_the_highest_rank_may_be_the_first_or_the_last(z):
    answer = z.ask("Which baker has the highest rank?")
    assert [z.ask(choice).df.iloc[0, 0] for choice in answer.choices] == ["Ann", "Bob"]


def test_a_number_on_a_sheet_names_its_things():
    sheet = pd.DataFrame({"Invoice No": [7, 7, 8], "amount": [1, 2, 4]})
    with zn.connect({"sheet": sheet}, replay=False) as z:
        assert z.ask("How many invoices are there?").df.iloc[0, 0] == 2


def test_the_latest_is_by_the_main_date_and_says_so():
    dates = {"start_date": ["2020-01-01", "2021-01-01"], "end_date": ["2024-01-01", "2022-01-01"]}
    leases = pd.DataFrame({"name": ["long", "short"], "lease_type_code": "A", **dates})
    with zn.connect({"leases": leases}, replay=False) as z:
        answer = z.ask("What is the name of the latest lease?")
        assert answer.df.iloc[0, 0] == "short"
        assert "start date" in answer.text
        assert holds(z.ask("Number of leases by lease type").df, [["A", 2]])
