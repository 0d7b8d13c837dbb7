import json
import re
from base64 import b64decode
from datetime import UTC, date, datetime
from itertools import product

import duckdb
import numpy as np
import plotly.graph_objects as go
import pyarrow as pa
import pypdfium2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.results import MARKUP, chart_words
from zeus_nb.core.outputs import CHART_KINDS, ChartSpec, Output
from zeus_nb.core.table import Table
from zeus_nb.display import make_chart
from zeus_nb.display.charts import chart_bundle
from zeus_nb.display.charts.choose import choose_chart
from zeus_nb.errors import ConfigError

DAYS = [date(2024, 1, day) for day in (1, 2, 3)]
WAVE = [float(n * 7 % 11) for n in range(100)]
SALES = {"region": ["East", "East", "West", "West"], "segment": list("abab"), "sales": [4, 1, 2, 3]}


def output(columns, asked=None, spec=None, question="", **table):
    specs = {"asked": ChartSpec.read(asked), "spec": ChartSpec.read(spec)}
    return Output(table=Table(pa.table(columns), **table), question=question, **specs)


def figure(columns, **asked):
    return output(columns, asked).chart


def words(columns, **asked):
    return chart_words(chart_bundle(choose_chart(output(columns, asked))))


def described(*given, **more):
    chart = choose_chart(output(*given, **more))
    return chart and f"{chart.kind}: {chart.title}"


def grid(**keys):
    rows = list(product(*keys.values()))
    return dict(zip(keys, zip(*rows, strict=True), strict=True)) | {"n": [n * 7 % 11 for n in range(len(rows))]}


@pytest.mark.parametrize(
    ("columns", "description"),
    [
        ({"name": list("abc"), "n": [9, 5, 1]}, "bar: N by name"),
        ({"name": list("abc"), "n": [1, 9, 5], "delay": [3.0, 2.0, 1.0]}, "bar: Delay by name"),
        ({"code": ["F9", "YV"], "name": ["Frontier", "Mesa"], "n": [2, 1]}, "bar: N by name"),
        ({"origin": list("aab"), "dest": list("xyx"), "n": [3, 2, 1]}, "bar: N by origin / dest"),
        ({"customer_id": [7, 3, 5], "spent": [9.0, 5.0, 1.0]}, "bar: Spent by customer id"),
        ({"name": list("abc"), "n": [9, 5, 1], "rank": [1, 2, 3], "all": [15] * 3}, "bar: N by name"),
        ({"engines": [1, 2, 4], "number_of_planes": [5, 90, 2]}, "bar: Number of planes by engines"),
        ({"month": [7, 12, 6], "delay": [9.0, 5.0, 1.0]}, "bar: Delay by month"),
        ({"name": list("ab"), "sales_2019": [1, 5], "sales_2020": [9, 2]}, "bar: Sales 2019 and sales 2020 by name"),
        ({"name": list("ab"), "last_year": [1, 5], "this_year": [9, 2]}, "bar: Last year and this year by name"),
        ({"name": list("abc"), "East": [3, 2, 1], "West": [2, 4, 3]}, "bar: East and West by name"),
        (grid(shop="abc", year=[2019, 2020]), "bar: N by shop and year"),
        (SALES, "bar: Sales by region and segment"),
        ({"month": [1, 2, 3], "delay": [9.0, 5.0, 1.0]}, "line: Delay by month"),
        ({"on": DAYS, "n": [1, 9, 5]}, "line: N by on"),
        ({"period": ["2024-01", "2024-02", "2024-03"], "n": [1, 9, 5]}, "line: N by period"),
        ({"year": [2023, 2023, 2024], "month": [11, 12, 1], "n": [1, 9, 5]}, "line: N by month"),
        ({"year": [2023, 2023, 2024], "quarter": [3, 4, 1], "n": [1, 9, 5]}, "line: N by quarter"),
        ({"on": [*DAYS, DAYS[0]], "shop": list("aaab"), "n": [1, 9, 5, 2]}, "line: N by on and shop"),
        (grid(on=DAYS, shop="abcdefghijkl"), "heatmap: N by on and shop"),
        (grid(item="abcdefghijklm", shop="abcdefghijkl"), "heatmap: N by shop and item"),
        (grid(on=DAYS, shop="abc", size="xy"), "line: N by on, shop and size"),
        ({"weight": [1.5, 2.5, 2.0], "price": [1, 9, 5]}, "scatter: Price against weight"),
        ({"x": WAVE, "y": WAVE[::-1], "sort": list("ab") * 50}, "scatter: Y against x by sort"),
        ({"delay": WAVE}, "hist: Distribution of delay"),
        ({"sort": list("ab") * 50, "delay": WAVE}, "box: Distribution of delay by sort"),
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
    ("kind", "traces"),
    [("bar", "bar"), ("line", "scatter"), ("area", "scatter"), ("hist", "bar"), ("box", "box"), ("heatmap", "heatmap")],
)
def test_a_kind_can_be_asked_for(kind, traces):
    assert described(SALES, kind).startswith(kind)
    assert {trace.type for trace in figure(SALES, kind=kind).data} == {traces}


def test_the_users_spec_comes_before_the_models_which_comes_before_the_shape():
    suggested = {"kind": "line", "x": "segment", "color": "region"}
    assert described(SALES, None, suggested) == "line: Sales by segment and region"
    assert described(SALES, "bar", suggested) == "bar: Sales by segment and region"
    assert described(SALES, {"x": "region"}, suggested) == "line: Sales by region and segment"
    assert described(SALES, "hist", suggested | {"y": "sales"}) == "hist: Distribution of sales"
    assert described(SALES, "none", suggested) is described(SALES, None, "none") is None
    assert described(SALES, "bar", "none") == "bar: Sales by region and segment"


@pytest.mark.parametrize("spec", [{"x": "country"}, {"kind": "scatter"}, {"y": "region"}])
def test_a_spec_that_does_not_fit_is_an_error_from_a_user_and_ignored_from_a_model(spec):
    assert described(SALES, None, spec) == described(SALES)
    with pytest.raises(ConfigError):
        make_chart(output(SALES, spec))


def test_a_kind_that_does_not_fit_gives_no_chart():
    assert figure(SALES, kind="scatter") is None


def test_a_missing_column_is_named_with_those_that_there_are():
    with pytest.raises(ConfigError, match=r"no column regin\. Did you mean region\? .* region, segment, sales"):
        figure(SALES, x="regin")


def test_an_unknown_kind_is_refused():
    with pytest.raises(ConfigError, match="bar, line, area, scatter, hist, box, heatmap, none"):
        figure(SALES, kind="pie")


def test_the_questions_words_choose_the_measure_and_the_kind():
    growth = {"on": DAYS, "sales": [100, 150, 120], "growth_pct": [None, 50.0, -20.0]}
    assert described(growth, question="Daily sales growth") == "line: Growth pct by on"
    assert described(growth, question="Bar chart of sales") == "bar: Sales by on"
    assert output(SALES, question="Sales by region, stacked").chart.layout.barmode == "relative"


def test_each_colour_and_each_facet_is_a_trace():
    coloured, faceted = figure(SALES, x="region", color="segment"), figure(SALES, x="segment", facet="region")
    assert isinstance(coloured, go.Figure)
    assert {bars.name: (bars.x, bars.y) for bars in coloured.data} == {
        "a": (("East", "West"), (4, 2)),
        "b": (("East", "West"), (1, 3)),
    }
    assert [(bars.xaxis, bars.y) for bars in faceted.data] == [("x", (4, 1)), ("x2", (2, 3))]
    assert [title.text for title in faceted.layout.annotations] == ["<b>East</b>", "<b>West</b>"]


def test_stacked_bars_reach_their_sum():
    assert "200" in words(SALES | {"sales": [100, 100, 100, 100]}, stack=True)
    assert "200" not in words(SALES | {"sales": [100, 100, 100, 100]}, kind="bar")


def test_measures_in_different_units_get_an_axis_each():
    drawn = figure({"on": DAYS, "sales_usd": [1, 9, 5], "margin": [0.1, 0.2, 0.3]}, y=["sales_usd", "margin"])
    assert [line.yaxis for line in drawn.data] == ["y", "y2"]
    assert (drawn.layout.yaxis.tickprefix, drawn.layout.yaxis2.tickformat) == ("&#36;", ".2~%")


def test_money_and_percentages_are_written_as_such():
    assert {"$1,200", "$300"} <= set(words({"name": list("ab"), "amount_($)": [1200, 300]}))
    assert {"75%", "25%"} <= set(words({"name": list("ab"), "share": [0.75, 0.25]}))


@pytest.mark.parametrize(("name", "heights", "how"), [("sales", (4, 9), "added up"), ("price", (2, 9), "averaged")])
def test_rows_that_share_an_x_are_combined_and_the_chart_says_how(name, heights, how):
    drawn = figure({"shop": list("aba"), name: [1, 9, 3]}, kind="bar", x="shop")
    assert drawn.data[0].y == heights
    assert f"Rows with the same shop are {how}" in drawn.layout.title.text


def test_a_ranking_keeps_the_querys_order_and_its_namesakes():
    (bars,) = figure({"name": ["10", "2", "10"], "n": [9, 5, -1]}).data
    assert (bars.x, bars.y) == (("10", "2", "10 (2)"), (9, 5, -1))


def test_long_names_lie_on_their_side_and_stay_apart():
    names = [f"Department of Administrative Affairs, regional office {place}" for place in ("North", "South")]
    drawn = figure({"name": names, "n": [2, 1]})
    assert (drawn.data[0].orientation, drawn.data[0].y) == ("h", tuple(names))
    assert [word[-5:] for word in words({"name": names, "n": [2, 1]}) if "…" in word] == ["North", "South"]


def test_a_long_title_is_wrapped():
    title = "Sales " * 25 + "in all"
    assert (
        " ".join(chart_words(chart_bundle(choose_chart(Output(table=Table(pa.table(SALES)), title=title))))[:3])
        == title
    )


@pytest.mark.parametrize(
    ("name", "given", "drawn"),
    [
        ("m", ["March", "January", "February"], ("January", "February", "March")),
        ("m", ["Nov", "Dec", "Jan"], ("Nov", "Dec", "Jan")),
        ("d", ["Fri", "Mon", "Tue"], ("Mon", "Tue", "Fri")),
        ("month", [3, 1, 2], ("Jan", "Feb", "Mar")),
        ("m", ["Jan 2024", "Nov 2023", "Dec 2023"], ("2023-11-01", "2023-12-01", "2024-01-01")),
        ("q", ["Q1 2024", "Q3 2023", "Q4 2023"], ("2023-07-01", "2023-10-01", "2024-01-01")),
        ("week", ["2024-W10", "2024-W9", "2023-W52"], ("2023-W52", "2024-W9", "2024-W10")),
        ("size", pa.DictionaryArray.from_arrays([2, 0, 1], ["S", "M", "L"], ordered=True), ("S", "M", "L")),
    ],
)
def test_a_line_runs_in_time_order_however_the_rows_are_ranked(name, given, drawn):
    assert figure({name: given, "n": [9, 5, 1]}, kind="line").data[0].x == drawn


def test_three_months_get_three_ticks():
    months = {"month": [date(2024, month, 1) for month in (1, 2, 3)], "n": [1, 9, 5]}
    assert [word for word in words(months) if "2024" in word] == ["Jan 2024", "Feb 2024", "Mar 2024"]
    assert figure(months).layout.xaxis.dtick == "M1"


def test_durations_are_measured_in_a_unit_that_is_named():
    rows = duckdb.sql("select unnest(['air', 'sea']) as mode, to_hours(unnest([36, 240])) as took").to_arrow_table()
    assert (described(rows), figure(rows).data[0].y) == ("bar: Took (days) by mode", (1.5, 10))


def test_one_row_of_figures_gives_a_bar_for_each():
    assert [(bar.name, bar.y) for bar in figure({"sales": [9], "cost": [4]}, kind="bar").data] == [
        ("sales", (9,)),
        ("cost", (4,)),
    ]


def test_a_histogram_takes_rows_that_are_bins_already_as_they_are():
    assert figure({"age": ["20-29", "30-39"], "n": [4, 9]}, kind="hist").data[0].y == (4, 9)
    assert described({"name": ["Ann", "Bob"], "n": [4, 9]}, "hist") == "hist: Distribution of n"


def test_a_lone_point_can_be_drawn():
    assert figure({"on": DAYS[:1], "n": [4]}, kind="line").data[0].mode == "lines+markers"


def test_years_can_be_charted_on_request():
    assert described({"year": [1999, 2004, 2004]}) is None
    assert described({"year": [1999, 2004, 2004]}, "hist") == "hist: Distribution of year"


def test_a_year_and_a_month_make_one_axis_unless_the_year_is_the_colour():
    columns = {"year": [2023, 2024], "month": ["December", "January"], "n": [1, 2]}
    assert figure(columns).data[0].x == ("2023-12-01", "2024-01-01")
    assert [line.name for line in figure(columns, x="month", color="year").data] == ["2023", "2024"]


def test_times_are_drawn_in_their_own_zone():
    moments = [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (12, 13)]
    drawn = figure({"at": pa.array(moments, pa.timestamp("us", "America/New_York")), "n": [1, 2]})
    assert drawn.data[0].x == ("2024-01-01T07:00", "2024-01-01T08:00")


def test_a_box_has_the_quartiles_and_the_outliers():
    (box,) = figure({"n": [1, 2, 3, 4, 5, 6, 7, 8, 100]}, kind="box").data
    assert (box.lowerfence, box.q1, box.median, box.q3, box.upperfence) == ((1,), (3,), (5,), (7,), (8,))
    assert list(box.y[0]) == [100]


@pytest.mark.parametrize(
    "spec", [{"color": "segment", "y": "sales"}, {"y": "segment", "color": "sales"}, {"y": "segment"}]
)
def test_a_heatmaps_columns_can_be_named_either_way(spec):
    (cells,) = figure(SALES, kind="heatmap", x="region", **spec).data
    assert (cells.x, cells.y, list(map(list, cells.z))) == (("East", "West"), ("a", "b"), [[4, 2], [1, 3]])


def test_a_long_line_keeps_its_spikes_and_says_that_it_was_reduced():
    values = np.zeros(200_000)
    values[[12_345, 154_321]] = 99, -7
    columns = {"at": np.datetime64("2024-01-01", "s") + np.arange(200_000, dtype="m8[s]"), "n": values}
    (line,) = figure(columns).data
    assert (max(line.y), min(line.y)) == (99, -7)
    assert line.x[line.y.index(99)] == "2024-01-01T03:25:45"
    assert "200,000 rows, reduced to the highs and lows of each stretch" in words(columns)


def test_a_scatter_has_every_point_or_says_that_it_is_a_sample_with_the_extremes():
    heights = np.random.default_rng(1).normal(size=50_000)
    assert len(figure({"x": np.arange(10_000.0), "y": heights[:10_000]}).data[0].y) == 10_000
    drawn = figure({"x": np.arange(50_000.0), "y": heights})
    assert (min(drawn.data[0].y), max(drawn.data[0].y)) == (heights.min(), heights.max())
    assert f"{len(drawn.data[0].y):,} of 50,000 points" in drawn.layout.title.text


@pytest.mark.parametrize("kind", CHART_KINDS[:-1])
def test_a_chart_of_a_million_rows_stays_small(kind):
    random = np.random.default_rng(1)
    columns = {"x": random.integers(0, 50_000, 10**6), "y": random.normal(size=10**6), "c": np.arange(10**6) % 3}
    asked = {"kind": kind, "x": "y" if kind == "hist" else "x", "y": () if kind == "hist" else "y", "color": "c"}
    assert len(json.dumps(chart_bundle(choose_chart(output(columns, asked))))) < 200_000


def test_a_histogram_counts_every_row():
    drawn = figure({"n": [*range(10_000), None]})
    assert sum(drawn.data[0].y) == 10_000
    assert "1 row with no value left out" in drawn.layout.title.text


def test_a_chart_of_part_of_the_data_says_so():
    chart = choose_chart(output({"name": list(map(str, range(200))), "n": range(200)}, cut=("Capped.",)))
    assert "Drawn from incomplete data · The first 30 of 200 values of name" in chart_words(chart_bundle(chart))


def test_a_verbs_records_get_no_chart_unless_one_is_asked_for():
    records = {"name": list("ab"), "n": [2, 1]}
    assert described(records, entity_type="beer") is None
    assert described(records, "bar", entity_type="beer") == "bar: N by name"


def test_plotly_reads_no_markup_in_labels():
    drawn = figure({MARKUP: [MARKUP, "$x$"], "<i>%{x}": [2, 1]}).to_plotly_json()
    assert not re.search(r"<img|<script|<i>|\$|i&gt;%\{", str(drawn))


def test_the_pdf_opens_and_holds_the_charts_words():
    bundle = chart_bundle(choose_chart(output({"town": ["Plzeň (west)", "Köln"], "sales": [2, 1]})))
    (sheet,) = pypdfium2.PdfDocument(b64decode(bundle["application/pdf"]))
    text = sheet.get_textpage().get_text_range()
    assert all(part in text for part in ("Sales by town", "Plzen (west)", "Köln"))
    assert (sheet.render().to_numpy()[..., :3] == (0xD6, 0x85, 0x42)).all(axis=2).mean() > 0.05


def drawn_or_refused(columns, **spec):
    """The words of each kind of chart that these rows allow. Any other must be refused in our own terms."""
    for kind in (None, *CHART_KINDS):
        try:
            chart = choose_chart(output(columns, {"kind": kind, **spec}))
        except ConfigError:
            continue
        if chart:
            json.dumps(bundle := chart_bundle(chart), allow_nan=False)
            go.Figure(bundle["application/vnd.plotly.v1+json"]["data"])
            yield chart_words(bundle)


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
def test_every_type_of_column_can_be_drawn_beside(expression):
    rows = duckdb.sql(f"SELECT {expression} AS v, i % 2 + 1 AS n, i // 2 AS day FROM range(4) t(i)").to_arrow_table()
    for data in (rows, rows.select([0, 1])):
        assert len(list(drawn_or_refused(data))) >= 3


COLUMNS = {
    "x": st.floats(),
    "n": st.integers(-(2**63), 2**63 - 1),
    "year": st.integers(0, 3),
    "at": st.datetimes(),
    "name": st.text(max_size=3),
}


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.data(), st.lists(st.sampled_from(list(COLUMNS)), min_size=1, unique=True), st.integers(0, 5))
def test_any_values_give_a_well_formed_chart_or_none(data, names, rows):
    columns = {name: data.draw(st.lists(st.none() | COLUMNS[name], min_size=rows, max_size=rows)) for name in names}
    column = st.none() | st.sampled_from(names)
    parts = {"x": column, "y": st.lists(st.sampled_from(names), max_size=2), "color": column, "facet": column}
    spec = data.draw(st.just({}) | st.fixed_dictionaries(parts | {"stack": st.booleans()}))
    for title, *_ in drawn_or_refused(columns, **spec):
        assert any(name in title.lower() for name in names)
