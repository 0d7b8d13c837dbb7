from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import duckdb
import numpy as np
import plotly.graph_objects as go
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.results import MARKUP, chart_words, page, result_of, seen
from zeus_nb import display
from zeus_nb.core.outputs import ChartSpec, Output
from zeus_nb.errors import ConfigError

CHART_KINDS = ("bar", "line", "scatter", "hist", "none")


def make_chart(result, kind):
    return replace(result.outputs[0], spec=ChartSpec.read(kind)).chart


def answer_bundle(result, kind=None):
    return display.answer_bundle(replace(result, outputs=(replace(result.outputs[0], spec=ChartSpec.read(kind)),)))


DAYS = [date(2024, 1, day) for day in (1, 2, 3)]
WAVE = [float(n * 7 % 11) for n in range(100)]


def described(columns, kind=None):
    image = page(answer_bundle(result_of(columns), kind)).select_one(".zn-chart")
    assert (make_chart(result_of(columns), kind) is None) == (image is None)
    return image and image["alt"]


@pytest.mark.parametrize(
    ("columns", "description"),
    [
        ({"name": list("abc"), "n": [9, 5, 1]}, "Bar chart of n by name"),
        ({"name": list("abc"), "n": [1, 9, 5], "delay": [3.0, 2.0, 1.0]}, "Bar chart of delay by name"),
        ({"code": ["F9", "YV"], "name": ["Frontier", "Mesa"], "n": [2, 1]}, "Bar chart of n by name"),
        ({"origin": list("aab"), "dest": list("xyx"), "n": [3, 2, 1]}, "Bar chart of n by origin / dest"),
        ({"customer_id": [7, 3, 5], "spent": [9.0, 5.0, 1.0]}, "Bar chart of spent by customer_id"),
        ({"name": list("abc"), "n": [9, 5, 1], "rank": [1, 2, 3], "all": [15] * 3}, "Bar chart of n by name"),
        ({"engines": [1, 2, 4], "number_of_planes": [5, 90, 2]}, "Bar chart of number_of_planes by engines"),
        ({"month": [7, 12, 6], "delay": [9.0, 5.0, 1.0]}, "Bar chart of delay by month"),
        ({"month": [1, 2, 3], "delay": [9.0, 5.0, 1.0]}, "Line chart of delay by month"),
        ({"on": DAYS, "n": [1, 9, 5]}, "Line chart of n by on"),
        ({"period": ["2024-01", "2024-02", "2024-03"], "n": [1, 9, 5]}, "Line chart of n by period"),
        ({"year": [2023, 2023, 2024], "month": [11, 12, 1], "n": [1, 9, 5]}, "Line chart of n by year, month"),
        ({"year": [2023, 2023, 2024], "quarter": [3, 4, 1], "n": [1, 9, 5]}, "Bar chart of n by quarter"),
        ({"weight": [1.5, 2.5, 2.0], "price": [1, 9, 5]}, "Scatter chart of price by weight"),
        ({"delay": WAVE}, "Histogram of delay"),
        ({"n": [42]}, None),
        ({"name": ["a"], "n": [42]}, None),
        ({"name": list("abc")}, None),
        ({"name": list("abc"), "id": [1, 2, 3]}, None),
        ({"name": list("aab"), "n": [1, 9, 5]}, None),
        ({"name": list("ab"), "n": pa.array([None, None], pa.int64())}, None),
        ({"name": list("ab"), **{f"c{n}": [2, 1] for n in range(6)}}, None),
    ],
)
def test_the_chart_follows_the_shape_of_the_rows(columns, description):
    assert described(columns) == description


@pytest.mark.parametrize(
    ("kind", "start"), [("bar", "Bar"), ("line", "Line"), ("scatter", "Scatter"), ("hist", "Histogram")]
)
def test_a_kind_can_be_asked_for(kind, start):
    assert described({"name": list("abc"), "n": [9, 5, 1], "m": [1, 3, 2]}, kind).startswith(start)


def test_a_kind_that_does_not_fit_is_explained_and_an_unknown_one_refused():
    result = result_of({"name": list("ab"), "n": [2, 1]})
    assert "No chart: a scatter plot needs two columns of numbers." in seen(answer_bundle(result, "scatter"))
    assert chart_words(answer_bundle(result, "none")) is None
    with pytest.raises(ConfigError, match="bar, line, area, scatter, hist, box, heatmap, none"):
        make_chart(result, "pie")


def test_bars_keep_the_querys_order_and_label_their_axes():
    result = result_of({"name": ["10", "2", "10"], "n": [9, 5, -1]})
    figure = make_chart(result, None)
    assert isinstance(figure, go.Figure)
    assert (figure.data[0].y, figure.data[0].x) == (("10", "2", "10 (row 3)"), (9, 5, -1))
    assert (figure.layout.xaxis.title.text, figure.layout.yaxis.title.text) == ("n", "name")
    assert (figure.layout.yaxis.type, figure.layout.yaxis.autorange) == ("category", "reversed")
    assert chart_words(answer_bundle(result))[-8:] == ["10", "9", "2", "5", "10", "-1", "n", "name"]


def test_a_group_gets_a_line_of_its_own():
    figure = make_chart(result_of({"on": DAYS * 2, "origin": list("aaabbb"), "n": [1, 9, 5, 2, 8, 4]}), None)
    assert {line.name: line.y for line in figure.data} == {"a": (1, 9, 5), "b": (2, 8, 4)}


def test_a_line_over_names_keeps_them_in_order():
    result = result_of({"name": ["Mon", "Tue", "Fri"], "n": [1, 9, 5]})
    assert make_chart(result, "line").layout.xaxis.ticktext == ("Mon", "Tue", "Fri")
    assert chart_words(answer_bundle(result, "line"))[-5:] == ["Mon", "Tue", "Fri", "name", "n"]


def test_years_can_be_charted_on_request():
    assert described({"year": [1999, 2004, 2004]}) is None
    assert described({"year": [1999, 2004, 2004]}, "hist") == "Histogram of year"


def test_a_year_and_a_month_make_one_axis():
    figure = make_chart(result_of({"year": [2023, 2024], "month": [12, 1], "n": [1, 2]}), None)
    assert figure.data[0].x == (datetime(2023, 12, 1), datetime(2024, 1, 1))


def test_times_are_drawn_in_their_own_zone():
    moments = [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (12, 13)]
    result = result_of({"at": pa.array(moments, pa.timestamp("us", "America/New_York")), "n": [1, 2]})
    assert make_chart(result, None).data[0].x == (datetime(2024, 1, 1, 7), datetime(2024, 1, 1, 8))


def test_a_long_line_keeps_its_spikes_and_says_that_it_was_reduced():
    values = np.zeros(200_000)
    values[[12_345, 154_321]] = 99, -7
    result = result_of({"at": np.datetime64("2024-01-01", "s") + np.arange(200_000, dtype="m8[s]"), "n": values})
    (line,) = make_chart(result, None).data
    assert len(line.y) < 1300
    assert (max(line.y), min(line.y)) == (99, -7)
    assert line.x[line.y.index(99)] == datetime(2024, 1, 1) + timedelta(seconds=12_345)
    assert "200,000 rows, reduced to the highs and lows of each stretch" in chart_words(answer_bundle(result))


def test_a_large_scatter_is_sampled_with_its_extremes():
    heights = np.random.default_rng(1).normal(size=50_000)
    figure = make_chart(result_of({"x": np.arange(50_000.0), "y": heights}), None)
    assert len(figure.data[0].y) <= 2000
    assert (min(figure.data[0].y), max(figure.data[0].y)) == (heights.min(), heights.max())
    assert "of 50,000 points" in figure.layout.title.text


def test_a_histogram_counts_every_row():
    figure = make_chart(result_of({"n": [*range(10_000), None]}), None)
    assert sum(figure.data[0].y) == 10_000
    assert figure.layout.title.text == "1 row with no value left out"


def test_a_chart_of_part_of_the_data_says_so():
    result = result_of({"name": list(map(str, range(200))), "n": range(200)}, cut=("Capped.",))
    assert chart_words(answer_bundle(result))[-2:] == ["Drawn from incomplete data", "The first 20 of 200 rows"]


def test_a_verbs_records_get_no_chart_unless_one_is_asked_for():
    result = result_of({"name": list("ab"), "n": [2, 1]})
    records = replace(result, outputs=(Output(table=replace(result.table, entity_type="beer")),))
    assert make_chart(records, None) is None
    assert make_chart(records, "bar") is not None


def test_plotly_reads_no_markup_in_labels():
    drawn = make_chart(result_of({MARKUP: [MARKUP, "$x$"], "<b>": [2, 1]}), None)
    labels = [*drawn.data[0].y, drawn.data[0].name, drawn.layout.xaxis.title.text, drawn.layout.yaxis.title.text]
    assert not set("<$") & set("".join(labels))


@pytest.mark.parametrize(
    "expression",
    [
        "i::HUGEINT * 10000000000000000000000000",
        "(i / 3)::DECIMAL(38, 20)",
        "i::UBIGINT + 18446744073709551000",
        "i::FLOAT",
        "i > 1",
        "NULL",
        "[i, i]",
        "{'a': i}",
        "MAP {'a': i}",
        "to_days(i::INT)",
        "to_months(i::INT)",
        "'a'::BLOB",
        "uuid()",
        "TIME '10:00' + to_hours(i)",
        "(['a', 'b'][i % 2 + 1])::ENUM('a', 'b')",
        "CASE WHEN i = 0 THEN 'infinity'::DATE ELSE DATE '2024-01-01' + i::INT END",
        "'infinity'::TIMESTAMPTZ",
        "make_timestamp_ns(1700000000000000001 + i)",
        "CASE WHEN i = 0 THEN '2024-01' WHEN i = 1 THEN '2024-77' END",
        "CASE WHEN i < 2 THEN '2024-0' || (i + 1) END",
    ],
)
def test_every_type_of_column_can_be_shown(expression):
    rows = duckdb.sql(f"SELECT {expression} AS v, i % 2 + 1 AS n, i // 2 AS day FROM range(4) t(i)").to_arrow_table()
    for data in (rows, rows.select([0, 1])):
        for kind in (None, *CHART_KINDS):
            card = answer_bundle(result_of(data), kind)
            assert len(page(card).select(".zn-rows tbody tr")) == 4
            assert chart_words(card) is None or "n" in chart_words(card) or "v" in chart_words(card)


COLUMNS = {
    "x": st.floats(),
    "n": st.integers(-(2**63), 2**63 - 1),
    "year": st.integers(0, 3),
    "at": st.datetimes(),
    "name": st.text(max_size=3),
}


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.data(), st.lists(st.sampled_from(list(COLUMNS)), min_size=1, unique=True), st.integers(0, 5))
def test_any_values_give_a_well_formed_image_or_none(data, names, rows):
    columns = {name: data.draw(st.lists(st.none() | COLUMNS[name], min_size=rows, max_size=rows)) for name in names}
    for kind in (None, *CHART_KINDS):
        words = chart_words(answer_bundle(result_of(columns), kind))
        assert words is None or any(name in (word or "") for word in words for name in names)
