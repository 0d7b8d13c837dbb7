import random

import pytest

from zeus_nb.planner.lexicon import KEYWORDS, SMALL

# Each could be given a plausible, wrong answer. The value is what the message must name.
DECLINED = {
    "How many happy members are there?": "happy",
    "How many members are in Rome?": "Rome",
    "What is the meaning of life?": "meaning",
    "How many regular members are there?": "glossary",
    "How many loans on 30 February 2024?": "no such date",
    "How many loans on 3/4/2024?": "/",
    "How many loans may be overdue?": "may",
    "Are there members in Oslo?": "Are",
    "How many members are not?": "not",
    "How many loans were paid in 2024?": "paid",
    "How many books are still out?": "out",
    "How many books are used?": "used",
    "Which members have only Crime books?": "only",
    "Which members have all books?": "all",
    "Which members have every genre?": "members",
    "Which members have loans in 2023 and 2024?": "several rows",
    "Which genres are not in Bergen?": "some or all",
    "How many members are in Oslo and older than 40 or younger than 30?": '"or"',
    "How many members in Oslo have an age above the average?": "which rows",
    "Total age by genre": "counted once for each row",
    "Total pages of loans": "counted once for each row",
    "Total age for Crime books": "cannot be split",
    "Number of loans and number of overdue loans by city": "one figure or for all",
    "How many loans do members with loans in 2023 have?": "rows that are measured",
    "What is the average age of the 2 oldest members?": "separate questions",
    "What is the name and the highest age?": "for each",
    "What is the average member id?": "average",
    "The 2 cheapest books by pages": "sorted by",
    "How many members and loans are there?": "separate questions",
    "What is the number of the book Ash?": "number of",
    "Which genres have more than 300 pages?": "their total",
    "Which books are in each genre?": "ask for the number",
    "How many books have a price above the average in each genre?": "which rows",
    "and by city?": "no earlier question",
    "What are their names?": "no earlier question",
    "How many members are older than $least?": "--var least",
    "How many members " + "and members " * 50: "500 characters",
}


@pytest.mark.parametrize("question", DECLINED)
def test_it_declines_and_says_what_it_could_not_place(z, question):
    answer = z.ask(question)
    assert answer.stop == "declined", answer.text
    assert DECLINED[question] in answer.text
    assert "%zeus model" in answer.text
    assert not answer.tools


@pytest.mark.parametrize("question", ["average happiness by genre", "How many unicorns per city?", "What is love?"])
def test_a_refusal_offers_questions_that_can_be_answered(z, question):
    answer = z.ask(question)
    assert answer.stop == "declined"
    assert answer.choices
    assert all(z.ask(choice).ok for choice in answer.choices)


def test_part_of_a_name_is_met_with_the_whole(z):
    answer = z.ask("How many loans does Dee have?")
    assert answer.stop == "declined"
    assert "“Dee O'Hara”" in answer.text


@pytest.mark.parametrize(
    ("question", "figures"),
    [
        ("How many loans in Lima?", {3, 1}),
        ("Which branch has the most loans?", {3}),
        ("days by genre", {69, 17.25}),
        ("What is the number of pages per genre?", {715, 357.5}),
        ("Which genre has the highest number of pages?", {715, 357.5}),
    ],
)
def test_a_tie_offers_readings_that_can_be_asked(z, question, figures):
    answer = z.ask(question)
    assert answer.stop == "clarify"
    assert len(answer.choices) == 2
    assert {z.ask(choice).df.iloc[0, -1] for choice in answer.choices} == figures


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Top 2 books by pages", "What is their average price?"),
        ("Top 2 books by pages", "What is the total price of those books?"),
        ("How many books are in Bergen?", "and Poetry?"),
        ("How many books are in Bergen?", "and members?"),
    ],
)
def test_an_unclear_follow_up_is_declined(z, first, second):
    assert z.ask(first).ask(second).stop == "declined"


def test_a_jumble_of_known_words_is_answered_or_declined(z):
    """It never raises, and never writes SQL that fails."""
    starts = ["how many", "which", "list", "total", "average", "top 2"]
    common = "members,loans,books,city,age,fee,genre,name,branch,Oslo,Crime,North,2,2024,March,overdue,month,by,with,of"
    words = [*common.split(",") * 80, *KEYWORDS, *SMALL]
    chance = random.Random(1)
    questions = [" ".join([chance.choice(starts), *chance.choices(words, k=chance.randint(1, 5))]) for _ in range(200)]
    assert {z.ask(question).stop for question in questions} - {"clarify"} == {None, "declined"}
