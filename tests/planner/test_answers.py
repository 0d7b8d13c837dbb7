"""Each expected row was worked out from the tables in conftest.py."""

import pandas as pd
import pytest

import zeus_nb as zn
from tests.questions.score import holds

FIGURES = {
    "How many members are there?": 5,
    "how many loans": 6,
    "How many different cities are there?": 2,
    "What is the total amount?": 315,
    "What is the median age of members?": 45,
    "What is the highest floor quantity?": 5,
    "How many pages does the book Ash have?": 410,
    # Comparisons and lists.
    "How many members are older than 45?": 2,
    "How many members are aged 45 or more?": 3,
    "How many members have an age between 22 and 34?": 2,
    "How many members have an age above 30 and below 50?": 2,
    "How many members are older than 60 or younger than 30?": 2,
    "How many books have more than three hundred pages?": 2,
    "How many books have a price of no more than $11?": 2,
    "How many books have a price above the average?": 2,
    "How many poetry or travel books are there?": 2,
    "How many books have a title containing 'AS'?": 1,
    'How many members have the city "Rome"?': 0,
    "How many members are called Dee O'Hara?": 1,
    # Negation keeps rows with a missing value, but a missing number is neither above nor below.
    "How many members are not in Oslo?": 3,
    "How many books are neither Crime nor Poetry?": 1,
    "How many members aren't active?": 2,
    "How many members have no city?": 1,
    "How many loans have a fee that is not above 2?": 3,
    "How many members have no loans?": 2,
    "How many members do not have a loan in 2023?": 3,
    "How many books were never loaned?": 1,
    # A period has all of its last day.
    "How many loans in March 2023?": 1,
    "How many loans in March?": 3,
    "How many loans in 2024?": 3,
    "How many loans on 31 March 2023?": 1,
    "How many loans after 2023-03-31?": 5,
    "How many loans since April 2023?": 5,
    "How many loans between March and April 2023?": 2,
    "How many loans in Q4 2024?": 1,
    "How many loans on Tuesdays?": 3,
    # Joins count nothing twice.
    "How many members have loans?": 3,
    "How many member loans are there?": 6,
    "How many members have a loan in 2024 but no loan in 2023?": 1,
    "How many members have Crime books?": 3,
    "What is the total age of members with loans?": 107,
    "What is the total amount of loans of members in Lima?": 280,
    "How many members have more than one loan?": 2,
    "How many members have fewer than 2 loans?": 3,
    "How many genres have more than 1 book?": 1,
    "What is the average number of loans per member?": 1.2,
    "How many loans from North to South?": 2,
    "How many loans to IN?": 1,
    "How many loans go into branches with a floor quantity above 1?": 4,
    # The glossary.
    "What are the total takings?": 220,
    "How many overdue loans are there?": 3,
    "How many members have the home town Oslo?": 2,
    "What percentage of loans are overdue?": 50,
    "What percentage of loans in 2024 were overdue?": 100 / 3,
}

ROWS = {
    "Show the titles and prices of Crime books": [["Ash", 14], ["Yesterday", 11]],
    "Which genres have a price below 15?": [["Poetry"], ["Crime"]],
    "What are the genres of books with a price below 15?": [["Poetry"], ["Crime"], ["Crime"]],
    "Who is the oldest member?": [["Dee O'Hara"]],
    "What is the city of the youngest member?": [["Lima"]],
    "What is the most common genre?": [["Crime", 2]],
    "Which of the genres has the most books?": [["Crime", 2]],
    "For each member, list their name and how many loans they have": [["Ann", 3], ["Bob", 1], ["Ann", 2]],
    "Show the book whose price is the highest": [["Salt"]],
    "What are the lowest and highest age?": [[22, 67]],
    "Number of members by city": [["Oslo", 2], ["Lima", 2], [None, 1]],
    "How many loans does each member have?": [["Ann", 3], ["Bob", 1], ["Ann", 2]],
    "How many loans per book?": [[10, "Tides", 1], [11, "Ash", 3], [12, "Yesterday", 1], [99, None, 1]],
    "amount by genre": [["Poetry", 5], ["Crime", 230], [None, 80]],
    "How many members per genre?": [["Poetry", 1], ["Crime", 3], [None, 1]],
    "yearly amount": [[2023, 175], [2024, 140]],
    "amount by quarter for 2023": [["2023-01-01", 5], ["2023-04-01", 10], ["2023-07-01", 160]],
    "Which month in 2024 has the most loans?": [["2024-03-01", 2]],
    "loan count by genre for Crime and Poetry": [["Crime", 4], ["Poetry", 1]],
    "Which city has the highest amount?": [["Lima", 280]],
    "Which book has the fewest loans?": [["Salt", 0]],
    "Which genre has the most overdue loans?": [["Crime", 3]],
    "Which members have an average fee above 2.5?": [["Bob", 4], ["Ann", 3]],
    "What are the names of the members with the lowest age?": [["Ann"]],
    "What are the most common cities?": [["Oslo", 2], ["Lima", 2]],
    "Which members have the fewest loans?": [["Dee O'Hara"], ["Eli"]],
    "Which genre of books is the most common?": [["Crime", 2]],
    "List the genres of books in descending order of frequency": [["Crime", 2], ["Poetry", 1], ["Travel", 1]],
    "In which cities do members live?": [["Oslo"], ["Lima"], [None]],
    "How many loans for each member name?": [["Ann", 5], ["Bob", 1]],
    "Which genre has the highest fees?": [["Crime", 11]],
    "Top genres by amount": [["Crime", 230], ["Poetry", 5]],
    "List the name and active of members in Oslo": [["Ann", True], ["Eli", False]],
    "Which book has the highest price in each genre?": [["Tides"], ["Ash"], ["Salt"]],
}


@pytest.mark.parametrize("question", FIGURES)
def test_figures(z, question):
    answer = z.ask(question)
    assert answer.ok, answer.text
    assert answer.df.iloc[:, -1].tolist() == pytest.approx([FIGURES[question]])


@pytest.mark.parametrize("question", ROWS)
def test_rows(z, question):
    answer = z.ask(question)
    assert answer.ok, answer.text
    assert holds(answer.df, ROWS[question]), answer.df


@pytest.mark.parametrize(
    ("question", "titles"),
    [
        ("List the titles of books sorted by pages", ["Tides", "Salt", "Yesterday", "Ash"]),
        ("Titles of books in descending order of price", ["Salt", "Ash", "Yesterday", "Tides"]),
        ("Sort the books by price", ["Tides", "Yesterday", "Ash", "Salt"]),
        ("Top 2 books by pages", ["Ash", "Yesterday"]),
        ("What are the three cheapest books?", ["Tides", "Yesterday", "Ash"]),
    ],
)
def test_order(z, question, titles):
    assert list(z.ask(question).df["title"]) == titles


@pytest.mark.parametrize(
    ("questions", "rows"),
    [
        (["How many members are in Oslo?", "what about Lima?", "only active"], [[1]]),
        (["How many loans in March 2023?", "and April?"], [[1]]),
        (["How many loans in March 2023?", "and 2024?"], [[2]]),
        (["How many loans from North?", "and South?"], [[2]]),
        (["Total amount in 2024", "and by city?"], [["Oslo", 20], ["Lima", 120]]),
        (["How many members are in Oslo?", "What is their average age?"], [[39.5]]),
        (["How many members are in Oslo?", "How many of them are active?"], [[1]]),
        (["Top 2 books by pages", "what about price?"], [["Salt"], ["Ash"]]),
        (["How many members are in Oslo?", "How many books are there?"], [[4]]),
    ],
)
def test_follow_ups(z, questions, rows):
    answer = z
    for question in questions:
        answer = answer.ask(question)
    assert holds(answer.df, rows), answer.df


def test_a_variable_stays_a_parameter(z):
    answer = z.ask("How many members in $town are older than $least?", variables={"town": "Lima", "least": 30})
    assert answer.df.iloc[0, 0] == 1
    assert "city = $town AND age > $least" in answer.code


def test_names_and_values_stay_text():
    df = pd.DataFrame({'Select "x"': ["a'; --", "b", "a'; --"], "Net Revenue (€)": [1, 2, 4], "Zip": ["007", "7", "8"]})
    with zn.connect({"order": df}, replay=False) as z:
        assert z.ask('Total net revenue for "a\'; --"').df.iloc[0, 0] == 5
        assert z.ask("Total net revenue with zip 007").df.iloc[0, 0] == 1


def test_numbers_stored_as_text_are_compared_as_numbers():
    with zn.connect({"rooms": pd.DataFrame({"name": ["a", "b"], "size": ["9", "100"]})}, replay=False) as z:
        assert list(z.ask("Which room has the largest size?").df["name"]) == ["b"]


def test_a_cell_that_is_no_number_fails_a_total_but_not_a_list():
    sizes = ["1.10", "2", "3"] * 2 + [str(n) for n in range(4, 20)] + ["large"]
    with zn.connect({"rooms": pd.DataFrame({"size": sizes})}, replay=False) as z:
        assert list(z.ask("List the sizes of the rooms").df["size"]) == sizes
        answer = z.ask("What is the average size?")
    assert answer.stop == "no_evidence"
    assert "'large'" in answer.text


def test_names_are_found_without_their_units_and_housekeeping():
    df = pd.DataFrame({"budget_millions": [2, 7], "date_of_sale": pd.to_datetime(["2020-01-01", "2021-01-01"])})
    with zn.connect({"dim_house": df}, replay=False) as z:
        assert z.ask("How many houses have a budget over 5?").df.iloc[0, 0] == 1
        assert z.ask("How many houses were sold in 2020?").df.iloc[0, 0] == 1
        assert z.ask("How many houses have a budget over 5 million?").df.iloc[0, 0] == 1
        assert z.ask("How many houses were built in 2020?").stop == "declined"


def test_a_changed_table_gets_a_new_lexicon(z, tables):
    assert z.ask("What is the total weight?").stop == "declined"
    tables["books"]["weight"] = [1, 2, 3, 4]
    assert z.ask("What is the total weight?").df.iloc[0, 0] == 10


def test_the_demo_keeps_flights_to_airports_that_it_does_not_list():
    with zn.connect("demo", replay=False) as z:
        assert z.ask("Number of flights by destination").df.iloc[:, -1].sum() == 336_776
        answer = z.ask("Which 5 airlines have the highest average departure delay?")
        expected = z.sql(
            "from flights join airlines using (carrier) select name, avg(dep_delay) group by 1 order by 2 desc"
        )
    assert holds(answer.df, expected.head(5).to_numpy().tolist())
    assert "Read as: average departure delay in flights, for each airline name" in str(answer._repr_mimebundle_())
