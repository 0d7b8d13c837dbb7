import datetime as dt
from decimal import Decimal

import pytest

from zeus_nb.errors import ConfigError

DAY = dt.date(2024, 1, 31)


@pytest.fixture
def column(read):
    def column(*cells, delimiter=",", **options):
        rows = "".join(f'r{delimiter}"{cell}"\n' for cell in cells)
        return read(f"k{delimiter}v\n{rows}", **options)["v"]

    return column


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "", "NA", "#DIV/0!"], [1, None, None, None]),
        (["9007199254740993", ""], [9007199254740993, None]),
        (["12.0", "7.00"], [12, 7]),
        (["1.5e3", ".5", "+2"], [1500.0, 0.5, 2.0]),
        (["1071e6", "5e3"], [1071e6, 5e3]),
        (["1071E6", "2E9"], [1071e6, 2e9]),
        (["..", "1", "***", ".", ":", "…"], [None, 1, None, None, None, None]),
        (["1.5", "1.50", "1.1", "1.10"], [1.5, 1.5, 1.1, 1.1]),
        (["36:30:00", "1:00:00"], [dt.timedelta(hours=36.5), dt.timedelta(hours=1)]),
        (["１２３４．５", "7"], [1234.5, 7.0]),
        (["1,234", "56"], [1234, 56]),
        (["12,34,567.5", "1"], [1234567.5, 1.0]),
        (["1\u00a0234,5", "2"], [1234.5, 2.0]),
        (["1'234.5", "−2", "3-"], [1234.5, -2.0, -3.0]),
        (["1,5 €", "20 €"], [1.5, 20.0]),
        (["12%", "0.5%"], [12.0, 0.5]),
        (["12345678901234567.89", "1"], [Decimal("12345678901234567.89"), Decimal("1.00")]),
        (["TRUE", "false", ""], [True, False, None]),
        (["09:30:00", "23:59:59"], [dt.time(9, 30), dt.time(23, 59, 59)]),
    ],
)
def test_values_get_their_type_and_keep_every_digit(column, cells, expected):
    assert [(value, type(value)) for value in column(*cells)] == [(value, type(value)) for value in expected]


@pytest.mark.parametrize(
    "cells",
    [
        ["12345", "01234"],
        ["12345"] * 300 + ["01234"],
        ["123456789012345678901234", "5"],
        ["US", "NA", "None", "null"],
        ["NA", "NA"],
        ["+4915112345678", "+33612345678"],
        ["555 123 456", "555 987 654"],
        ["1E5", "23E4"],
        ["1.2.10", "1.3.11"],
        ["10.0.0.1", "192.168.100.200"],
        ["10:30", "2:15"],
        ["5"] * 300 + ["0x1F"] * 100,
        ["1.5", "-01.5"],
        ["2024-01", "2024-02"],
    ],
)
def test_codes_stay_what_they_are(column, cautions, cells):
    assert column(*cells) == cells
    assert not cautions


@pytest.mark.parametrize(
    "written",
    ["2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31-Jan-24", "January 31st, 2024", "Wed, 31 Jan 2024"],
)
def test_other_spellings_of_dates(column, written):
    assert column(written, "n/a") == [DAY, None]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1/31/2024 1:05 PM", "1/31/2024 12:00 AM"], ["2024-01-31T13:05:00", "2024-01-31T00:00:00"]),
        (["2024-01-31", "2024-01-31T10:00:00.5"], ["2024-01-31T00:00:00", "2024-01-31T10:00:00.500000"]),
        (["2024-01-31 23:00:00+05:30"], ["2024-01-31T23:00:00+05:30"]),
        (["2024-01-31T23:00:00Z", "2024-01-31T23:00:00+00:00"], ["2024-01-31T23:00:00+00:00"] * 2),
        *(
            (cells, cells)
            for cells in (
                ["2024-01-31T22:00:00-05:00", "2024-07-01T00:30:00-04:00"],
                ["2024-02-01T00:30:00+01:00", "2024-07-01T00:30:00+02:00"],
            )
        ),
    ],
)
def test_times_and_their_zones(column, cells, expected):
    assert [moment.isoformat() for moment in column(*cells)] == expected


def test_dates_that_read_both_ways_stay_text_until_the_option_settles_them(column, cautions):
    assert column("01/02/2024", "03/04/2024") == ["01/02/2024", "03/04/2024"]
    assert "Column v of t.csv" in cautions[0] and 'dates="dmy"' in cautions[0]
    assert column("01/02/2024", dates="dmy") == [dt.date(2024, 2, 1)]
    assert column("01/02/2024", dates="mdy") == [dt.date(2024, 1, 2)]
    assert column(*["01/02/2024"] * 400, "31/01/2024")[0] == dt.date(2024, 2, 1)
    with pytest.raises(ConfigError, match="dmy"):
        column("01/02/2024", dates="european")


@pytest.mark.parametrize(
    ("cells", "delimiter", "cause"),
    [
        (["1", "2", "about 3"], ",", "'about 3' is not a number"),
        (["1"] * 900 + ["x"], ",", "'x' is not a number"),
        (["2024-01-31", "2024-01-30", "2024-02-30"], ",", "'2024-02-30' is not a date"),
        (["2024-01-31 10:00", "2024-01-31 25:00"], ",", "25:00' is not a date"),
        (["31/01/2024", "01/31/2024"] * 3, ",", "some the month"),
        (["24-01-15", "24-02-16"], ",", "its year"),
        (["2024-01-31 10:00Z", "2024-01-31 10:00"], ",", "time zone"),
        (["1.234", "5.678"], ";", "could be 1234"),
        (["1,234", "5,678"], "\t", "could be 1234"),
        (["1.5", "2,5"] * 3, ";", "both decimal points and decimal commas"),
        (["$1", "€2"], ",", "mixes"),
        (["5%", "0.2"], ",", "percentages"),
    ],
)
def test_a_column_in_doubt_stays_text_and_the_cause_is_named(column, cautions, cells, delimiter, cause):
    assert column(*cells, delimiter=delimiter) == cells
    assert cause in cautions[0]


def test_another_column_settles_the_decimal_mark(read):
    assert read("a;b\n1.234;2,5\n")["a"] == [1234]
    assert read("a;b\n1.234;2.5\n")["a"] == [1.234]


def test_days_and_months_are_those_that_were_written(saved):
    data = saved("at,sales\n2024-01-31T22:00:00-05:00,10\n2024-07-01T00:00:00-04:00,20\n")
    assert data.rows('SELECT month("at"), sales FROM t') == [(1, 10), (7, 20)]


def test_times_from_several_zones_keep_both_their_clocks_and_their_order(saved):
    data = saved("seen,n\n2024-01-31T23:00-0800,1\n2024-02-01 01:00 +09:00,2\n")
    assert data.rows("SELECT month(seen), hour(seen), n FROM t ORDER BY seen_utc") == [(2, 1, 2), (1, 23, 1)]
    assert "_utc" in data.notes("SELECT max(seen) FROM t")[0]


@pytest.mark.parametrize(
    ("name", "ahead", "years"), [("born", 28, -72), ("DOB", 3, -97), ("v", 28, -72), ("v", 3, 3), ("maturity", 28, 28)]
)
def test_a_two_digit_year_lies_far_ahead_only_if_the_column_looks_ahead(read, name, ahead, years):
    now = dt.date.today().year
    assert read(f"k,{name}\na,14/03/{(now + ahead) % 100:02}\n")[name] == [dt.date(now + years, 3, 14)]


@pytest.mark.parametrize(
    ("name", "cells"),
    [("version", ["1.9", "1.10"]), ("App Version", ["1.1", "1.10", "2.0"]), ("v", ["1.1", "1.10", "1.2"])],
)
def test_versions_are_not_merged(read, name, cells):
    assert read(f"k,{name}\n" + "".join(f"a,{cell}\n" for cell in cells))[name] == cells


def test_a_price_may_be_written_in_two_ways(read):
    assert read("k,price\na,1.1\nb,1.10\n")["price"] == [1.1, 1.1]


@pytest.mark.parametrize("word", ["NULL", "N/A", "\\N", "NA", "None"])
def test_a_word_is_null_among_text_if_other_columns_use_it_so(read, word):
    assert read(f"stage,n\nSeed,{word}\n{word},2\n")["stage"] == ["Seed", None]
    assert read(f"stage,n\nSeed,\n{word},2\n")["stage"] == ["Seed", word]


@pytest.mark.parametrize(("name", "other"), [("code", "US"), ("region", "Europe")])
def test_na_stays_a_place_even_where_numbers_use_it_for_none(read, name, other):
    assert read(f"{name},n\n{other},NA\nNA,2\n")[name] == [other, "NA"]


def test_a_column_that_stayed_text_says_so_on_the_results_that_read_it(saved):
    data = saved("region,amount\nNorth,10\nSouth,TBC\nEast,35\n")
    (note,) = data.notes("SELECT region FROM t ORDER BY amount")
    assert "'TBC' is not a number" in note and data.schema.table("t").column("amount").notes == (note,)
    assert not data.notes("SELECT region FROM t")
