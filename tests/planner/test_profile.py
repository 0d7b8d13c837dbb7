import re
from datetime import date
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import zeus_nb as zn


def profile(data):
    with zn.connect({"people": data}) as z:
        return z.profile()


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": range(400),
            "city": random.choice(["New York", "Malmö", "Lima"], 400),
            "age": random.integers(20, 60, 400).astype(float),
            "joined": pd.date_range("2020-01-01", periods=400),
            "active": random.random(400) < 0.5,
        }
    )


def test_clean_data_has_no_findings(people):
    report = profile(people)
    assert report.findings == ()
    assert "400 rows, 5 columns, no duplicate rows\n\n- Nothing unusual" in str(report)


def test_the_figures_are_those_of_pandas(people):
    people = people.mask(np.random.default_rng(1).random(people.shape) < 0.1).convert_dtypes()
    report = profile(people)
    found = report.df.set_index("column")
    assert found.missing.to_dict() == people.isna().sum().to_dict()
    assert found.distinct.to_dict() == people.nunique().to_dict()
    figures = ["min", "median", "mean", "max"]
    assert list(found.loc["age", figures]) == pytest.approx(list(people.age.agg(figures)))
    assert found.loc["joined", "latest"] == people.joined.max().date()
    assert sum(report.columns[2].histogram) == people.age.count()
    assert report.columns[1].values == people.city.value_counts().to_dict()


@pytest.mark.parametrize(
    ("column", "value", "finding"),
    [
        ("id", 5, "id has 1 duplicate id: 399 different in 400 rows."),
        ("city", "new-york ", "city has spelling variants: “New York” / “new-york ”."),
        ("city", "Malmo", "city has spelling variants: “Malmö” / “Malmo”."),
        ("city", "Unknown", "Text that may mean missing: city “Unknown” (1)."),
        ("city", None, "Missing values: city 1 (<1%)."),
        ("age", 999, "age has outliers: 1 above 120, as far as 999."),
        ("age", np.inf, "NaN or infinite values: age (1)."),
    ],
)
def test_one_bad_value_is_the_one_finding(people, column, value, finding):
    people.loc[0, column] = value
    assert profile(people).findings == (finding,)


def test_zeros_that_may_stand_for_unknown_are_pointed_out(people):
    people.loc[:119, "age"] = 0
    assert profile(people).findings == ("Often 0, which may mean missing: age (30%).",)


def test_a_date_far_from_the_rest_is_an_outlier(people):
    people.loc[0, "joined"] = pd.Timestamp("1900-01-01")
    assert re.fullmatch(r"joined has outliers: 1 before 2018-.*, as far as 1900-01-01\.", *profile(people).findings)


def test_values_that_differ_in_meaning_are_no_variants():
    grades = pd.DataFrame({"grade": ["A", "A-", "A+", "C", "C++", "C#", "v1.5", "v15", "-1x", "1x"]})
    assert profile(grades).findings == ()


@pytest.mark.parametrize("columns", [["id", "city", "age"], ["city", "active"]])
def test_duplicate_rows_are_counted_as_pandas_counts_them(people, columns):
    people.loc[:3, "id"] = None
    doubled = pd.concat([people, people[:7], people[:2]])[columns]
    assert profile(doubled).duplicate_rows == doubled.duplicated().sum()


def test_a_large_table_has_exact_counts_and_says_what_is_from_a_sample():
    random = np.random.default_rng(0)
    amounts = random.random(250_000).round(6)
    amounts[:3] = 50
    data = pd.DataFrame({"amount": amounts, "code": random.integers(0, 10**6, 250_000).astype(str)})
    report = profile(data.assign(code="c" + data.code))
    assert report.df.distinct.tolist() == data.nunique().tolist()
    assert report.df.outliers[0] == 3
    assert "random sample" in str(report)


def test_every_type_and_any_name_can_be_profiled():
    columns = {
        'a "b".c': pa.array([Decimal("1.5"), Decimal("2.5"), None]),
        "select": pa.array([[1], [1], None]),
        "n": pa.array([{"x": 1}, {"x": 2}, None]),
        "v": pa.array([b"\xff", b"a", None]),
        "huge": pa.array([2**62, 2**62 + 1, None]),
        "tiny": pa.array([1e-30, 2e-30, None]),
        "day": pa.array([date(1, 1, 1), date(9999, 12, 31), None]),
        "wait": pa.array([1, 2, None], pa.duration("s")),
        "nothing": pa.array([None] * 3, pa.float64()),
    }
    report = profile(pa.table(columns))
    assert report.df.distinct.tolist() == [2, 1, 2, 2, 2, 2, 2, 2, 0]
    assert report.df.missing.tolist() == [1] * 8 + [3]
    assert "Always empty: nothing." in str(report)


def test_a_database_gives_the_same_report_as_data_in_memory(people):
    people.loc[:9, ["city", "age"]] = None
    with duckdb.connect() as connection:
        connection.from_df(people).create("people")
        with zn.connect(connection) as z:
            pd.testing.assert_frame_equal(z.profile().df.drop(columns="type"), profile(people).df.drop(columns="type"))


def test_a_table_with_no_rows_says_so(people):
    assert profile(people[:0]).findings == ("The table has no rows.",)


def test_with_no_name_it_takes_the_main_table_and_names_the_others(people):
    with zn.connect({"cities": people[["city"]].drop_duplicates(), "people": people}) as z:
        assert "profiled by name: cities" in str(z.profile())
        assert z.profile("Cities").rows == 3
        with pytest.raises(zn.ZeusError, match="Did you mean people"):
            z.profile("peeple")


def test_the_report_keeps_data_as_text_and_to_tags_that_an_export_shows():
    data = pd.DataFrame({"<b>": ["<script>x</script>", "<SCRIPT>x</script>"], "n": [1, 2]})
    html = profile(data)._repr_mimebundle_()["text/html"]
    assert set(re.findall(r"<(\w+)", html)) == {"div", "span", "strong", "ul", "li", "table", "tr", "td"}
    assert "&lt;script&gt;" in html
