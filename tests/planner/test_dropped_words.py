"""A word that could change the result is never dropped, and rows are never counted in place of a figure."""

import pandas as pd
import pytest

import zeus_nb as zn

N = pd.RangeIndex(40)
TABLES = {
    "harvests": pd.DataFrame({"corn_eu": N + 0.5, "corn_us": N + 10.5, "corn_world": N + 20.5}),
    "orders": pd.DataFrame({"country": ["UK", "US", "France", "Peru"] * 10, "method": ["card", "cash"] * 20, "tax": N}),
    "deliveries": pd.DataFrame({"time_to_door": 60.5 - N, "distance": N + 0.5}),
    "trips": pd.DataFrame({"minutes": 60.5 - N, "distance": N + 0.5}),
    "survey_wages": pd.DataFrame(
        {"gender": ["Male", "Female", "Female", "Female"] * 10, "rinc": (N * 9.5).where(N > 2), "age": N.where(N < 35)}
    ),
}


def ask(table, question):
    with zn.connect({table: TABLES[table]}, replay=False) as z:
        return z.ask(question)


@pytest.mark.parametrize(
    ("table", "question", "word"),
    [
        ("harvests", "compare avg eu, us and world corn", "us"),
        ("harvests", "average us and eu corn", "us"),
        ("orders", "total tax for France and us", "us"),
        ("deliveries", "whats the longest a delivery ever took", "longest"),
        ("deliveries", "which delivery takes the shortest", "shortest"),
        ("survey_wages", "whats the pay gap between men and women", "pay"),
        ("survey_wages", "the travel gap between men and women", "gap"),
        ("survey_wages", "pay by gender", "pay"),
        ("survey_wages", "income by gender", "income"),
        ("survey_wages", "how many rows are missing income", "income"),
        ("survey_wages", "how many rows are missing wages", "wages"),
        ("survey_wages", "which rows are missing pay", "pay"),
    ],
)
def test_it_declines_and_names_the_word(table, question, word):
    answer = ask(table, question)
    assert answer.stop == "declined", answer.text
    assert f"“{word}”" in answer.text


@pytest.mark.parametrize(
    ("table", "question", "figures"),
    [
        ("harvests", "show us avg corn eu, corn us and corn world", {20, 30, 40}),
        ("orders", "total tax for France and US", {390}),
        ("orders", "how many orders pay by card", {20}),
        ("deliveries", "the longest delivery", {39.5}),
        ("trips", "which trip took the longest", {60.5}),
        ("survey_wages", "ratio of women to men", {3}),
        ("survey_wages", "how many rows are missing rinc", {3}),
        ("survey_wages", "how many rows have missing values", {8}),
    ],
)
def test_a_plain_question_like_it_is_answered(table, question, figures):
    answer = ask(table, question)
    assert answer.ok, answer.text
    assert figures <= set(answer.df.iloc[0])
