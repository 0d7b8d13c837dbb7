"""What the check makes of a text's arithmetic, direction, scale, names and extremes."""

import re
import subprocess
import sys
from datetime import date

import pyarrow as pa
import pytest

from zeus_nb.agent.figures.figures import check_figures
from zeus_nb.core.table import Table


def table(query=None, inputs=(), **columns):
    return Table(pa.table(columns), query=query, inputs=inputs)


def unverified(text, *tables, **given):
    return list(check_figures(text, tables, **given).unverified)


def copies(text):
    """The true text of "{true|false}" marks, and for each mark a copy with its false words and their span."""
    mark = re.compile(r"\{([^|{}]*)\|([^{}]*)\}")
    altered = []
    for one in mark.finditer(text):
        head = mark.sub(r"\1", text[: one.start()])
        altered.append((head + one[2] + mark.sub(r"\1", text[one.end() :]), len(head), len(head) + len(one[2])))
    return mark.sub(r"\1", text), altered


def assert_tells_apart(text, *tables, **given):
    true, altered = copies(text)
    assert unverified(true, *tables, **given) == []
    for copy, start, end in altered:
        figures = check_figures(copy, tables, **given).figures
        assert any(one.origin is None and one.start < end and start < one.end for one in figures), copy[start:end]


YEARS = table(year=[2019, 2020], profit=[17_885.31, 8_483.35])
REGIONS = table(
    region=["North", "East", "South", "West"],
    sales=[61_240.0, 48_310.0, 30_975.0, 12_460.0],
    profit=[9_120.0, 5_315.0, 1_870.0, -500.0],
    orders=[412, 388, 251, 97],
)
MONTHS = table(
    month=[date(2023 + n // 12, n % 12 + 1, 1) for n in range(24)],
    sales=[round(20_000 + 613.7 * n + 3_170.3 * (n * 7 % 5), 2) for n in range(24)],
)


@pytest.mark.parametrize(
    "text",
    [
        "Profit fell {52.6%|56.2%}, from $17,885 to $8,483, a drop of {$9,402|$9,204}.",
        "Profit {fell 52.6%|rose 52.6%} in 2020.",
        "In 2020 profit was {$9,402 lower|$9,402 higher} than in 2019.",
        "2019 was {2.1|2.4} times as profitable as 2020.",
        "The two years made {$26,369|$26,963} together, or {$13,184|$13,481} a year on average.",
        "Profit was {47%|57%} of the 2019 level.",
        "Profit in 2020 was {$8,483|$17,885}.",
        "Profit {fell from $17,885|rose from $17,885} to $8,483.",
    ],
)
def test_arithmetic_between_periods(text):
    assert_tells_apart(text, YEARS)


def test_a_rise_is_marked_if_the_rows_have_it_the_other_way_round():
    assert unverified("Profit rose from $8,483 to $17,885.", YEARS) == ["8,483", "17,885"]


@pytest.mark.parametrize(
    "text",
    [
        "Sales total {$152,985|$152,895}.",
        "The median of sales is {$39,643|$38,643}.",
        "The North makes up {40%|32%} of sales.",
        "North and East together account for {71.6%|60.3%} of sales.",
        "The top three regions bring in {$140,525|$109,550}.",
        "The other regions sold {$91,745|$104,675} between them, against the North's $61,240.",
        "North sold {$12,930 more|$12,930 less} than East.",
        "North sold {27%|21%} more than East.",
        "The East has a margin of {11.0%|14.9%}.",
        "The North's margin is {3.9 points|3.9%} above the East's.",
        "An order in the South averages {$123|$149}.",
        "The West region {lost $500|made a profit of $500}.",
        "The South made a {profit of $1,870|loss of $1,870}.",
        "East had sales of {$48,310|$5,315}.",
        "East had {388|412} orders.",
        "Of the four regions, {three|five} made money.",
        "The North has {about two-fifths|about two-thirds} of all sales.",
        "| Region | Sales | Profit |\n|---|---|---|\n| East | {48,310|5,315} | 5,315 |\n| West | 12,460 | {-500|500} |",
    ],
)
def test_arithmetic_between_rows_and_columns(text):
    assert_tells_apart(text, REGIONS)


@pytest.mark.parametrize(
    "text",
    [
        "Sales in March 2024 were {$38,103|$33,909}.",
        "March 2024 was up {22.3%|12.4%} on February.",
        "March 2024 was {12.4%|21.4%} above March 2023.",
        "Sales in 2024 came to {$448.1K|$350.3K}.",
        "Q1 2023 brought in {$80,863|$80,046}.",
    ],
)
def test_arithmetic_over_months(text):
    assert_tells_apart(text, MONTHS)


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (table(change=[200]), "Sales {rose by 200|fell by 200}."),
        (table(change=[200]), "Sales rose by {200|200%}."),
        (table(change=[-200]), "Sales {fell by 200|rose by 200}."),
        (table(month=["Jan", "Feb"], n=[1200, 900]), "It {fell from 1,200|rose from 1,200} to 900."),
        (table(churn_pct=[0.4]), "Churn is {0.4%|40%}."),
        (table(churn_rate=[0.4]), "Churn is {40%|0.4%}."),
        (table("select a / b as churn_pct from t", churn_pct=[0.4]), "Churn is {40%|0.4%}."),
        (table("select 100 * a / b as share from t", share=[0.4]), "The share is {0.4%|40%}."),
        (table(year=[2022, 2023], rate=[0.021, 0.026]), "It rose from 2.1% to 2.6%, up {50|5} basis points."),
        (table(year=[2017, 2020], sales=[484_247, 733_215]), "Sales grew {14.8%|17.1%} a year from 2017 to 2020."),
        (table(hour=[3, 8, 17], rides=[11, 477, 525]), "Hour 8 has {477|525}."),
        (table(sales_k=[12.5]), "Sales were {$12.5k|$12.5M}."),
        (table(avg_days=[5.02]), "Shipping takes {5.0 days|5.0 weeks}."),
    ],
)
def test_direction_scale_and_unit(result, text):
    assert_tells_apart(text, result)


def test_the_total_of_a_pivots_row_and_a_count_times_an_average():
    pivot = table(segment=["Home", "Trade"], desks=[39_104.0, 22_902.0], lamps=[16_395.0, 23_067.0])
    assert_tells_apart("Home totals {$55,499|$45,969}, and lamps make up {50.2%|52.0%} of Trade's spending.", pivot)
    freight = table(carrier=["Swift", "Union"], orders=[249, 326], avg_freight=[65.0, 86.64])
    assert_tells_apart("Union's freight comes to {$28,245|$16,185}.", freight)


def test_a_cell_of_four_digits_passes_under_a_paraphrase_but_not_under_another_rows_name():
    bands = table(
        band=["none", "light", "deep"], profit=[12_374.0, 3_309.0, -7_199.0], vs_nov=[-4_479.0, -307.0, 3_579.0]
    )
    assert_tells_apart(
        "Deep discounts eased. The decline came from full-price lines, which fell {$4,479|$4,749}.", bands
    )
    assert unverified("The deep band had a profit of $3,309.", bands) == ["3,309"]


BOOKINGS = table(channel=["online_agent", "direct", "offline_agent", "group"], bookings=[6_742, 3_076, 2_895, 1_789])
MAKES = table(make=["Ford", "Tesla"], revenue=[233_500, 184_500], cost=[225_000, 164_000], cars=[5, 4])


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (BOOKINGS, "Agents together bring {9,637|9,367} bookings."),
        (MAKES, "Tesla made {$5,125|$5,215} of gross profit per car."),
        (table(year=[2014, 2015], wins=[70, 86], losses=[92, 76]), "In 2015 they won {53.1%|35.1%} of their games."),
        (table(area=["CollgCr", "OldTown"], price=[200_150, 119_900]), "College Creek: {$200,150|$119,900}"),
        (table(avg_income=[306.0]), "Income is $306 a month, or {$3,672|$3,762} a year."),
        (table(avg_pay=[2_787], median_pay=[2_670]), "The average pay is {$2,787|$2,670}."),
        (YEARS, "Profit was $8,483, {down from $17,885|up from $17,885}."),
        (REGIONS, "North sold {27%|127%} more than East."),
    ],
)
def test_what_a_table_implies_but_does_not_hold(result, text):
    assert_tells_apart(text, result)


def test_periods_are_read_from_the_names_of_columns_and_from_filters():
    wide = table(line=["Desks", "Lamps"], profit_2019=[7_170.0, 990.0], profit_2020=[-2_690.0, 2_541.0])
    assert_tells_apart("Lamps earned {$2,541|$990} in 2020, up {157%|61%}.", wide)
    years = [
        table(f"select sum(profit) as profit from t where year = {y}", profit=[p]) for y, p in ((2019, 71), (2020, 34))
    ]
    assert_tells_apart("Profit in 2020 was {34|71}.", *years)


REVIEW = {
    "r1": YEARS,
    "r2": table(
        line=["Binders", "Lamps", "Chairs", "Copiers"],
        profit_2019=[9_170.35, 4_434.36, 3_290.62, 989.98],
        profit_2020=[-689.63, 3_270.08, 3_361.94, 2_540.96],
    ),
    "r3": table(
        region=["East", "East", "North", "North"],
        year=[2019, 2020, 2019, 2020],
        sales=[52_980.5, 38_967.5, 44_018.5, 44_861.8],
        profit=[12_809.14, 1_986.72, 5_076.17, 6_496.63],
    ),
    "r4": table(month=["2020-09", "2020-10", "2020-11", "2020-12"], growth=[0.178, -0.156, 0.045, -0.125]),
    "r5": table(orders=[224]),
    "r6": table(channel=["Shop", "Web"], returns=[95, 41]),
}


def test_a_review_over_six_results():
    text = """## Summary
**Profit was {$8,483|$17,885} in 2020**, down {52.6%|56.2%} ({$9,402|$9,204}).

- Binders swung from a $9,170 profit to a {$690 loss|$690 profit}, which is {105%|85%} of the decline.
- Copiers gained {$1,551|$1,164}.
- In December, growth was {-12.5%|-15.6%}.

The East's margin fell from {24.2%|21.4%} to 5.1%, or {19.1|17.1} points, while profit in the North rose {28%|38%}."""
    true, altered = copies(text)
    assert check_figures(true, REVIEW).unverified == ()
    assert [copy[start:end] for copy, start, end in altered if not check_figures(copy, REVIEW).unverified] == []


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("West: 95", ["West", "95"]),
        ("- Shop: 95\n- Walmart: 41", ["Walmart", "41"]),
        ("The top one is Walmart.", ["Walmart"]),
        ("Walmart has the most returns.", ["Walmart"]),
        ("The top one is Shop.", []),
        ("Highest: 95. Total: 136. Returns: 136.", []),
    ],
)
def test_a_name_given_as_the_finding_must_be_in_a_row(text, marked):
    assert list(check_figures(text, REVIEW).unverified) == marked


def test_a_name_is_marked_when_there_are_no_rows_at_all():
    empty = Table(pa.table({"customer": pa.array([], pa.string())}), query="select customer from t")
    checked = check_figures("The top one is Walmart.", [empty])
    assert (checked.unverified, checked.cites_rows) == (("Walmart",), False)


def test_a_code_may_be_spelled_out():
    assert unverified("Newark is the busiest, and Newark had 120.", table(origin=["EWR", "JFK"], n=[120, 111])) == []


@pytest.mark.parametrize("rows", [100, 100_000])
def test_a_highest_is_held_against_all_the_rows(rows):
    scores = [1_094 - n % 90 for n in range(rows)]
    scores[rows // 2 + 7] = 1_100
    result = table(name=[f"item{n}" for n in range(rows)], score=scores)
    assert_tells_apart("The highest is {1,100|1,094}.", result)
    assert unverified("item0 has the highest score.", result) == ["item0"]
    assert unverified("The second highest is 1,094, for item0.", result) == []


@pytest.mark.parametrize(
    "text",
    [
        "{North|East} has the highest sales.",
        "{West|South} has the fewest orders.",
        "The lowest profit is {-500|1,870}.",
        "The West has the biggest loss, at $500.",
        "The North is the largest region, with a profit of $9,120.",
    ],
)
def test_extremes_of_a_short_result(text):
    assert_tells_apart(text, REGIONS)


def test_each_figure_says_where_it_came_from():
    text = "Profit fell by $9,402 to $8,483 over 7 stores."
    figures = check_figures(text, {"r2": YEARS}).figures
    assert [(text[one.start : one.end], one.origin) for one in figures] == [
        ("9,402", "r2: profit for 2020 less profit for 2019"),
        ("8,483", "r2: profit for 2020"),
        ("7", None),
    ]


def test_the_same_number_may_be_right_in_one_place_and_wrong_in_another():
    figures = check_figures("North had 412 orders. East had 412 orders.", [REGIONS]).figures
    assert [one.origin for one in figures] == ["r1: orders for North", None]


@pytest.mark.parametrize(
    ("text", "cites"), [("North leads.", True), ("It is 412.", True), ("Business is fine.", False), ("It is 7.", False)]
)
def test_whether_a_text_cites_the_rows(text, cites):
    assert check_figures(text, [REGIONS]).cites_rows is cites


def test_counting_the_parts_of_the_text_is_no_figure():
    assert unverified("Seven things stand out. There are seven stores.", REGIONS) == ["seven"]


@pytest.mark.parametrize(
    ("query", "dialect", "covers"),
    [
        ("select sum(x) as total from (select x from t limit 10)", "duckdb", "only 10 rows"),
        ("with s as (select x from t order by x limit 10) select max(x) as total from s", "duckdb", "only 10 rows"),
        ("select sum(x) as total from t using sample 10%", "duckdb", "a sample"),
        ("select sum(x) as total from t tablesample bernoulli (10)", "trino", "a sample"),
        ("select sum(x) as total from (select x from t fetch first 10 rows only) s", "postgres", "only 10 rows"),
        ("select (select sum(x) from (from t limit 10)) as total", "duckdb", "only 10 rows"),
        ("select sum(x) as total from t limit 10", "duckdb", None),
        ("select sum(x) as total from t where day = (select day from t order by day desc limit 1)", "duckdb", None),
        ("select sum(x) as total from t where note = 'over the limit'", "duckdb", None),
    ],
)
def test_a_total_over_a_limited_or_sampled_input_says_so(query, dialect, covers):
    checked = check_figures("The total is 4,321.", [table(query, total=[4321])], dialect=dialect)
    assert checked.unverified == ()
    assert [covers in caution for caution in checked.cautions] == ([True] if covers else [])


TOP = table(
    "select shop, sales from t order by sales desc limit 3", shop=["Oslo", "Rome", "Lima"], sales=[910, 640, 275]
)
SUM_OF_TOP = {"r1": TOP, "r2": table("select sum(sales) as total from r1", ("r1",), total=[1825])}


@pytest.mark.parametrize(
    ("text", "question", "tables", "cautioned"),
    [
        ("The total is 1,825.", "Total sales?", SUM_OF_TOP, True),
        ("The total is 1,825.", "Total sales of the top 3 shops?", SUM_OF_TOP, False),
        ("The top three sold 1,825 in total.", "Total sales?", SUM_OF_TOP, False),
        ("The total is 1,825.", "Total sales?", [TOP], True),
        ("Lima has the lowest sales.", "", [TOP], True),
        ("The highest is 910.", "", [table("select sales from t order by sales limit 2", sales=[640, 910])], True),
        ("Oslo has the highest sales, at 910.", "", [TOP], False),
        ("The highest is 910.", "", [table("select sales from t limit 3", sales=[640, 910, 275])], True),
        ("The highest is 910.", "", [table("select sales from t limit 9", sales=[640, 910, 275])], False),
    ],
)
def test_a_total_or_an_extreme_of_a_limited_result_says_so(text, question, tables, cautioned):
    checked = check_figures(text, tables, question=question)
    assert (checked.unverified, bool(checked.cautions)) == ((), cautioned)


def test_a_plain_query_is_not_parsed():
    code = f"from {__name__} import *; check_figures('Oslo sold 910.', [TOP]); print('sqlglot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
