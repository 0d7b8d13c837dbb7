import asyncio
import random
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import pyarrow as pa
import pytest

from tests.agent.figures import sentences
from zeus_nb.agent.figures.figures import check_figures
from zeus_nb.agent.figures.numerals import find_numerals
from zeus_nb.core.table import Table


def table(**columns):
    return Table(pa.table(columns))


def unverified(text, *tables, **given):
    return list(check_figures(text, tables, **given).unverified)


AIRPORTS = table(origin=["EWR", "JFK", "LGA"], flights=[120_835, 111_279, 104_662], delay=[15.108, 12.112, 10.347])


@pytest.mark.parametrize(
    ("value", "fair", "wrong"),
    [
        (336_776, "336,776", "336,767"),
        (336_776, "336776", "336777"),
        (336_776, "336 776", "336 777"),
        (336_776, "336'776", "336'777"),
        (336_776, "3,36,776", "3,36,777"),
        (336_776, "337,000", "336,000"),
        (336_776, "337k", "338k"),
        (336_776, "over 300,000", "over 340,000"),
        (336_776, "nearly 340,000", "nearly 330,000"),
        (336_776, "330,000+", "400,000+"),
        (342, "about 340", "340"),
        (342, "roughly 340", "about 300"),
        (1_234_567, "1.2 million", "1.3 million"),
        (1_234_567, "$1.23M", "$1.23B"),
        (1_234_567, "1.234.567", "1.234.568"),
        (1_234_567, "1.23e6", "1.23e5"),
        (1_234_567, "USD1,234,567", "USD1,234,568"),
        (2_040_000, "two million", "three million"),
        (510_000, "half a million", "a million"),
        (1234.56, "1.234,56 €", "1.234,65 €"),
        (21.549, "21.5", "21.7"),
        (21.549, "22", "21"),
        (21.549, "21,5", "21,4"),
        (21.549, "21.5min", "25.1min"),
        (21.549, "**21.55**", "_21.45_"),
        (0.2345, "23.4%", "2.3%"),
        (23.45, "23 percent", "32 percent"),
        (0.00042, "0.0004", "0.004"),
        (0.5, ".5", ".6"),
        (-9.93, "-9.9", "9.9"),
        (-9.93, "−9.9", "−9.8"),
        (-9.93, "9.9 minutes early", "9.9 minutes late"),
        (-1200, "-$1,200", "$1,200"),
        (9.93, "9.9", "minus 9.9"),
        (21, "twenty-one", "twenty-two"),
        (205, "two hundred and five", "two hundred and six"),
        (5, "5m", "6m"),
        (1234, "共有1234个", "共有1243个"),
        (2**62 + 1, "4,611,686,018,427,387,905", "4,611,686,018,427,387,904"),
        (Decimal("12345678901234567890.12"), "12345678901234567890.12", "12345678901234567890.13"),
        ("1,234.50", "1234.5", "1234.6"),
        ([1.5, 77.25], "77.3", "77.4"),
        ({"total": 88}, "88", "89"),
        (timedelta(minutes=150), "2 hours 30 minutes", "2 hours 40 minutes"),
        (pa.MonthDayNano([0, 3, 43_200 * 10**9]), "3.5 days", "4.5 days"),
    ],
)
def test_a_value_may_be_written_in_many_ways_but_not_wrongly(value, fair, wrong):
    result = table(value=[value])
    assert unverified(f"The answer is {fair}.", result) == []
    assert len(unverified(f"The answer is {wrong}.", result)) == 1


def test_a_figure_is_not_mistaken_for_a_date_a_name_or_a_list_number():
    assert unverified("42. In May 13 orders took 12.7minutes.", table(n=[5])) == ["42", "13", "12.7"]
    assert unverified("1. Week 12 had 5\n2. The rest", table(week=["2024-W12"], n=[5])) == []


def test_a_point_groups_thousands_only_outside_english():
    assert unverified("Es gab 58.665 Flüge.", table(n=[58_665])) == []
    assert unverified("There were 58.665 flights.", table(n=[58_665])) == ["58.665"]


def test_the_first_end_of_a_range_borrows_the_scale_of_the_second():
    assert unverified("From 1.2 to 1.5 million, or 10-20%.", table(a=[1.2e6, 1.5e6], b=[0.1, 0.2])) == []
    assert unverified("From 1.3 to 1.5 million.", table(a=[1.2e6, 1.5e6])) == ["1.3"]


@pytest.mark.parametrize(
    "words",
    [
        "on 2013-11-27",
        "on 27 November 2013",
        "on Nov. 27th, 2013",
        "on 11/27/2013 at 5:30 pm",
        "at 2013-11-27T05:30:00Z",
        "during March 3-5",
        "in March 2013",
        "in 2013-03",
        "in Q3 2013",
        "in 2013",
        "in the 2000s, and 2023–24",
        "from 2012 to 2014",
        "for B6, 9E and N725MQ",
        "on the A320-232 and EMB-145XR",
        "in sales_2024 and col_7",
        "with COVID-19 and v1.2.3",
        "at 21st Amendment, the #1 and twenty-third",
        "one of them",
        "near Four Corners",
        "per 1,000 seats",
        "(see https://example.org/42)",
    ],
)
def test_dates_and_the_digits_of_names_raise_no_alarm(words):
    assert unverified(f"There were 77 flights {words}.", table(n=[77])) == []


def test_a_number_that_is_part_of_a_known_name_raises_no_alarm():
    result = Table(pa.table({"model": ["EMB-145"], "over_60": [7]}), query="select ... where road = 'Route 66'")
    text = "On Route 66 in Terminal 4, the EMB 145 had 7 over 60."
    assert unverified(text, result, names=["terminal 4"]) == []
    assert unverified("It had 66 or 145 or 4.", result, names=["terminal 4"]) == ["66", "145", "4"]


def test_a_date_or_year_is_doubted_when_the_rows_give_another():
    busiest = table(day=[date(2013, 11, 27)], n=[1014])
    assert unverified("From 1 January to 31 December 2013, the peak was 1,014 on Nov 27.", busiest) == []
    assert unverified("The peak was 1,014 on 26 November 2013.", busiest) == ["26 November 2013"]
    assert unverified("It was on 27/11/2013.", table(at=[datetime(2013, 11, 27, 5)])) == []
    oldest = table(plane=["N381AA"], built=[1956])
    assert unverified("The oldest flying in 2013 was built in 1956.", oldest) == []
    assert unverified("It was built in 1965.", oldest) == ["1965"]
    assert unverified("There is a total of 2013 flights.", table(n=[2031])) == ["2013"]


@pytest.mark.parametrize(
    "text",
    [
        "EWR had 120,835, JFK 111,279 and LGA 104,662.",
        "EWR, JFK and LGA had 120,835, 111,279 and 104,662 respectively.",
        "EWR and JFK lead with up to 120,835 flights.",
        "EWR leads, and the quietest had 104,662.",
        "LGA is well below the top figure of 120,835.",
        "EWR at 120,835 leads JFK at 111,279.",
        "Newark had 120,835 ahead of JFK.",
        "EWR is the busiest of the 3 airports.",
        "| origin | flights |\n|---|---|\n| EWR | 120,835 |\n| JFK | 111,279 |",
        "1. EWR: 120,835\n2. JFK: 111,279",
        "The top two are EWR (15.1) and JFK (12.1).",
    ],
)
def test_true_statements_about_several_rows_pass(text):
    assert unverified(text, AIRPORTS) == []


def test_a_figure_given_to_the_wrong_row_is_marked():
    assert unverified("LGA had 120,835 flights.", AIRPORTS) == ["120,835"]
    assert unverified("EWR had 111,279 flights and JFK had 120,835.", AIRPORTS) == ["111,279", "120,835"]


def test_row_counts_the_question_and_facts_are_sources_too():
    assert unverified("There are three, not 3.0 or 3%; the top 4.", AIRPORTS) == ["3.0", "3%", "4"]
    checked = check_figures("Of 19 columns, none is over 60.", [], question="Any over sixty?", facts=[19])
    assert (checked.unverified, checked.cites_rows) == ((), False)
    assert check_figures("It is 15.1.", [AIRPORTS]).cites_rows


def test_a_constant_is_no_evidence():
    query = "select 4321 as n, 'all 4321 flights' as said, count(*) as real from t where x > 4321"
    mixed = Table(
        pa.table({"n": [4321], "said": ["all 4321 flights"], "real": [7]}),
        constants=frozenset({"n", "said"}),
        query=query,
    )
    assert unverified("There are 7, and over 4321 flights.", mixed) == ["4321"]
    assert unverified("There is 1.", Table(pa.table({"n": [1]}), constants=frozenset({"n"}))) == ["1"]


def test_a_threshold_of_the_query_may_be_quoted_only_as_a_threshold():
    late = Table(pa.table({"n": [70_774]}), query="select count(*) as n from flights where dep_delay > 15")
    assert unverified("70,774 flights were more than 15 minutes late.", late) == []
    assert unverified("The mean delay is 15 minutes.", late) == ["15"]


def test_in_a_long_result_a_hit_by_chance_is_no_evidence():
    ids = range(100_000)
    long = table(id=ids, name=[f"item{n}" for n in ids], stock=[n % 500 for n in ids], price=[n * 977.25 for n in ids])
    assert unverified("The mean stock is 317.", long) == ["317"]
    assert unverified("Stock peaks at 499 over 100,000 items.", long) == []
    assert unverified("There are 317 of item70317.", long) == []
    assert unverified("There are 318 of item70317.", long) == ["318"]
    assert unverified("One costs 48,863,477.25.", long) == []
    assert unverified("Number 70317 has 317 in stock.", table(id=ids, stock=[n % 5000 for n in ids])) == []


def test_odd_columns_and_odd_text_break_nothing():
    rows = 40
    odd = Table(
        pa.table(
            [
                pa.nulls(rows),
                pa.array([float("nan")] * rows),
                pa.array([float("inf"), None] * (rows // 2)),
                pa.array([b"\xff"] * rows),
                pa.array([2**31 - 1] * rows, pa.date32()),
                pa.array([2**64 - 1 - n for n in range(rows)], pa.uint64()),
                pa.array([Decimal(n) / 4 for n in range(rows)]),
                pa.array(["a"] * rows).dictionary_encode(),
                pa.array(["b"] * rows),
                pa.array([True] * rows),
            ],
            names=["same"] * 10,
        )
    )
    assert unverified("It is 7.25, not 7.35 or 1e999 or 555.\ud800 " + "9" * 5000, odd)[:3] == ["7.35", "1e999", "555"]
    assert unverified("It is 5.", Table(pa.table({"n": pa.array([], pa.int64())}))) == ["5"]


def test_any_text_gives_ordered_spans_that_hold_their_figures():
    pieces = [
        *"0123456789" * 3,
        *",.-–/:%$ '_*\n#eEkM",
        " million",
        " and ",
        "two ",
        "March ",
        "about ",
        "half a ",
        "٣",
        "ſ",
    ]
    rng = random.Random(5)
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randrange(1, 16)))
        figures = find_numerals(text)
        assert all(text[figure.start : figure.end] == figure.text for figure in figures), text
        assert all(one.end <= other.start for one, other in pairwise(figures)), text
        traced = check_figures(text, [AIRPORTS]).figures
        assert all(one.start < one.end <= other.start for one, other in pairwise(traced)), text


def test_any_value_is_found_at_any_rounding_and_missed_two_steps_away():
    rng = random.Random(7)
    for _ in range(1500):
        value = rng.choice([-1, 1]) * rng.uniform(1, 10) * 10 ** rng.randrange(-2, 10)
        scale, unit = rng.choice([(1, ""), (1, ""), (0.01, "%"), (1e3, "k"), (1e6, " million"), (1e9, "bn")])
        value = value / 10 ** len(str(int(abs(value)))) if unit == "%" else value
        places, grouping = rng.randrange(1, 4), rng.choice(["", ","])
        result = table(value=[value, None])
        true, false = (f"{value / scale + off * 10**-places:{grouping}.{places}f}{unit}" for off in (0, 2))
        assert unverified(f"The value is {true}.", result) == [], value
        if abs(value / scale) > 2:
            assert unverified(f"The value is {false}.", result) == [false], value


def test_on_generated_sentences_most_altered_figures_are_caught_and_few_true_ones_flagged():
    tally = sentences.measure(asyncio.run(sentences.demo_results()), seed=11, count=1000)
    assert tally.caught["all"] >= 0.95 * tally.altered["all"], tally.mistakes
    assert tally.flagged["all"] <= 0.02 * tally.true["all"], tally.mistakes
