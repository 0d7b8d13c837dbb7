"""Rows that sum up others are left out, and records that only resemble them stay. Rows are separated by spaces here."""

import warnings
from pathlib import Path

import pytest

import zeus_nb as zn

BODY = "North,10 South,20 East,35"


def csv(text):
    return text.replace(" ", "\n").replace("_", " ") + "\n"


@pytest.mark.parametrize(
    "label",
    [
        *("Total", "Total_sales", "TOTAL_2024", "Grand_Total", "Total:", "Totals_(USD)", "All_regions", "Overall", ""),
        *("合计", "合計", "总计", "Итого", "Gesamt", "Summe", "Total_général", "Totale", "Yhteensä", "Razem", "합계"),
    ],
)
@pytest.mark.parametrize("form", ["{body} {total}", "{total} {body}", "{body} {total}  Prepared_by_finance"])
def test_a_total_is_left_out_whatever_its_label_and_place(saved, label, form):
    data = saved(csv("region,sales " + form.format(body=BODY, total=f"{label},65")))
    assert data.columns()["sales"] == [10, 20, 35]
    assert "65" in data.notes("SELECT count(*) FROM t")[0]


@pytest.mark.parametrize(
    "text",
    [
        f"region,sales {BODY} Average,21.67",
        f"region,sales {BODY} Mean,22",
        f"region,sales {BODY} Total,65 Average,21.7",
        f"region,sales {BODY} Durchschnitt,21.67 Summe,65",
        f"region,sales {BODY} Total,65 Min,10 Max,35 Count,3",
        f"region,sales {BODY} Total,65 Checked_by,Ann",
        f"region,sales {BODY} Total,30",
        f"region,sales {BODY} Total,100",
        f"region,sales {BODY} Grand_total,12",
        f"region,sales {BODY} Total,",
        f"region,sales {BODY} Total,20",
        f"name,sales {BODY} Total,100",
        f"region,sales {BODY} World,65",
        f"region,sales {BODY} 計,65",
        f"region,sales {BODY} Average_per_shop,21.67",
        f"region,sales Average,21.67 {BODY}",
        f"region,sales {BODY} Total,65 Note:_three_regions,2024",
        "land,sex,sales NO,Total,30 NO,M,10 NO,F,20 SE,Total,35 SE,F,35",
        "region,sales North,10 North,20 North_Total,30 South,35 South_Total,35",
        "region,sales North,10 North,20 North_Total,30 South,35 South_Total,35 Grand_Total,65",
        "region,sales a,10 b,20 North_Total,30 c,35 South_Total,35",
        "region,sales a,10 b,20 Subtotal,30 c,35 Total,65",
        "region,sales Total,65 Total_North,30 a,10 b,20 Total_South,35 c,35",
        "region,sales a,10 b,20 North_total,30 c,35 Total,35 Grand_total,65",
        "region,shop,sales North,a,10 North,b,20 North,Total,30 South,c,35 South,Total,35",
        "region,shop,sales North,a,10 North,b,20 North_Total,,30 South,c,35 South_Total,,35 ,,65",
        "id,day,sales 1,2024-01-01,10 2,2024-01-02,20 3,2024-01-03,35 Total,,65",
        "id,shop,sales 1,a,10 2,b,20 3,c,35 4,Total,65",
        "day,shop,sales 2024-01-01,a,10 2024-01-02,b,20 2024-01-03,c,35 ,,65",
        "year,sales 2021,10 2022,20 2023,35 ,65",
        "year,sales 2021,10 2022,20 2023,35 Total,65",
        "shop,unit,sales a,USD,10 b,USD,20 c,USD,35 Total,USD,65",
        "shop,sales,margin a,10,5% b,20,7% c,35,9% Total,65,8%",
        "shop;sales a;10,00_€ b;20,00_€ c;35,00_€ Summe;65,00_€",
        "shop,sales,cost a,10,1201.5 b,20,77.25 c,35,310 d,0,12.5 Kaikki,65,1601.25",
    ],
)
def test_other_summary_rows(read, text):
    assert [value for value in read(csv(text))["sales"] if value != 0] == [10, 20, 35]


@pytest.mark.parametrize(
    "text",
    [
        "region,sales North,10 South,20 East,30",
        f"region,sales {BODY} West,65",
        f"region,sales West,65 {BODY}",
        f"region,sales {BODY} ,40",
        "region,sales North,10 South,20 ,30 East,5",
        "region,units,sales North,1,10 South,2,20 East,3,30 West,6,60",
        "shop,note,sales a,x,10 b,y,20 c,,30",
        "firm,sales Shell,5 BP,4 Total,3",
        "firm,sales Shell,50 BP,40 Total,60",
        "firm,sales Total,70 Shell,50 BP,40",
        "firm,sales Shell,10 BP,20 Total,30 Eni,5",
        "firm,country,sales Shell,NL,10 BP,UK,20 Total,FR,30",
        "store,sales Aldi,10 Lidl,20 Total_Wine,30",
        "store,sales Aldi,10 Lidl,20 TotalEnergies,30",
        "day,firm,sales 2024-01-01,Total,10 2024-01-02,BP,20 2024-01-03,Total,90",
        "metric,sales Total_revenue,900 Total_orders,12 Average_price,75",
        "rating,sales Good,10 Poor,30 Average,25",
        "rating,sales Good,10 Poor,30 Average,20 Great,7",
        "person,sales Ann,10 Bob,20 Max,20",
        "audience,sales Children,10 Adults,20 All,90",
        "name,sales Shell,5 BP,4 Total,3",
        "id,firm,sales 1,Shell,50 2,BP,40 3,Total,7",
        "year,firm,staff,sales 2023,BP,9,5 2023,Total,9,3 2024,BP,8,6 2024,Total,8,4",
        "sales 10 20 35 65",
    ],
)
def test_a_record_that_resembles_a_total_stays(read, text):
    assert len(read(csv(text))["sales"]) == text.count(" ")


def test_a_row_that_may_be_a_total_is_pointed_out(saved):
    assert "counts as data: 'Total | 3'" in saved(csv("firm,sales Shell,5 BP,4 Total,3")).notes("FROM t")[0]


@pytest.mark.parametrize("last", ["Total,,{}", ",,{}", "Kaikki,,{}"])
def test_a_total_under_many_rows(read, last):
    rows = "".join(f"s{n},2024-01-31,{n}\n" for n in range(5_003))
    assert read(f"shop,day,sales\n{rows}{last.format(sum(range(5_003)))}\n")["sales"] == list(range(5_003))


def test_what_was_left_out_is_told_on_the_answer():
    Path("t.csv").write_text(csv("region,sales North,100 South,200 East,300 West,400 Total,600"))
    with warnings.catch_warnings(action="ignore"), zn.connect("t.csv") as z:
        answer = z.ask("What is the total sales?")
    assert answer.df.iloc[0, 0] == 1_000
    assert any("'Total | 600'" in warning for warning in answer.warnings)


@pytest.mark.parametrize("label", ["Overdose w/All", "Total loss", "Total"])
@pytest.mark.parametrize("details", ["", ",Yes,Force,North"])
def test_records_that_repeat_are_kept_whatever_their_label_mentions(tmp_path, label, details):
    rows = [("Theft", 33), (label, 19), (label, 19), (label, 19), ("Fire", 30), ("Noise", 41)]
    header = "problem,age" + ",called,kind,area" * bool(details)
    (tmp_path / "t.csv").write_text("\n".join([header, *(f"{name},{age}{details}" for name, age in rows)]))
    assert len(zn.connect("t.csv").sql("from t")) == 6
