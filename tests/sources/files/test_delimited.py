import csv
import datetime as dt
import gzip
import io
import random
import unicodedata

import pytest

from zeus_nb.errors import DataError

CLEAN = 'id,city,amount,day\n1,Köln,1234.5,2024-01-15\n2,"Paris, FR",-3.25,2024-02-03\n3,NA,,2024-03-20\n'
HEADER, BODY = CLEAN.split("\n", 1)
EXPECTED = {
    "id": [1, 2, 3],
    "city": ["Köln", "Paris, FR", "NA"],
    "amount": [1234.5, -3.25, None],
    "day": [dt.date(2024, 1, 15), dt.date(2024, 2, 3), dt.date(2024, 3, 20)],
}
GERMAN = "id;city;amount;day\n1;Köln;1.234,5;15.01.2024\n2;Paris, FR;-3,25;03.02.2024\n3;NA;;20.03.2024\n"

SAVED = {
    "clean": CLEAN,
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "german": GERMAN,
    "tabs": GERMAN.replace(";", "\t"),
    "excel hint": "sep=;\n" + GERMAN,
    "blank rows": "\n" + CLEAN.replace("\n2", "\n\n  \n,,,\n2") + ",,,\n\n",
    "spaces": 'id , city , amount , day\n1, Köln , 1234.5, 2024-01-15\n2, "Paris, FR", -3.25, 2024-02-03\n'
    "3, NA, , 2024-03-20",
    "blank last column": CLEAN.replace("\n", ",\n"),
    "accounts": CLEAN.replace("1234.5", '"$1,234.50"').replace("-3.25", "($3.25)").replace(",,", ",n/a,"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, cautions, form):
    assert read(SAVED[form]) == EXPECTED
    assert not cautions


@pytest.mark.parametrize(
    ("content", "left_out"),
    [
        ("Sales report\n\n" + CLEAN, "Sales report"),
        ("Sales, all regions\n" + CLEAN, "Sales | all regions"),
        ("Exported,2024-05-01,by Ann\n\n" + CLEAN, "Exported"),
        ("Place,,Figures,\n" + CLEAN, "Place | Figures"),
        (f"{HEADER}\n,,EUR,\n{BODY}", "EUR"),
        (CLEAN + "Total,,1231.25,\n", "Total | 1231.25"),
        (CLEAN + "Total,,1231.25,\n\nSource: the ledger\n", "the ledger"),
        (CLEAN.replace("\n3", "\nSubtotal,,1231.25,\n3") + "Grand total,,1231.25,\n", "Subtotal"),
        (CLEAN.replace("\n3", f"\n{HEADER}\n3"), "id | city"),
        (f"```csv\n{CLEAN}```\n", "```csv"),
    ],
)
def test_rows_around_the_table_are_left_out_and_named(read, cautions, content, left_out):
    assert read(content) == EXPECTED
    assert len(cautions) == 1 and left_out in cautions[0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("name\nAnn\nBob\n", {"name": ["Ann", "Bob"]}),
        ("name\nAnn\nTotal\n", {"name": ["Ann", "Total"]}),
        (",n\na,1\nb,2\n", {"column_1": ["a", "b"], "n": [1, 2]}),
        ("a,,c\nx,y,z\nu,v,w\n", {"a": ["x", "u"], "column_2": ["y", "v"], "c": ["z", "w"]}),
        ("a,A,a\n1,2,3\n", {"a": [1], "A_2": [2], "a_3": [3]}),
        ("land,2023,2024\nx,5,7\n", {"land": ["x"], "2023": [5], "2024": [7]}),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", {"id": [1, 2], "tags": ["a;b;c", "d;e;f"]}),
        ("name,n\nAnn,\nBob,2\nCy,\n", {"name": ["Ann", "Bob", "Cy"], "n": [None, 2, None]}),
        ("name,n,m\nAnn,,\nBob,,\n", {"name": ["Ann", "Bob"], "n": [None, None], "m": [None, None]}),
        ('a,b\n"x\ny","say ""hi"""\n', {"a": ["x\ny"], "b": ['say "hi"']}),
        ('a,b\n5" nail,1\n6" nail,2\n', {"a": ['5" nail', '6" nail'], "b": [1, 2]}),
        ('a\tb\n"Al" Y\t1\n"Z\t2\n', {"a": ['"Al" Y', '"Z'], "b": [1, 2]}),
        ("tag,n\n#a,1\n#b,2\n", {"tag": ["#a", "#b"], "n": [1, 2]}),
        ("tag,n\n#a,1\n#b,\n", {"tag": ["#a", "#b"], "n": [1, None]}),
        ("Exported by:,Ann\n\na,b\nx,y\n", {"a": ["x"], "b": ["y"]}),
        ("Name:,Town:\nx,y\n", {"Name:": ["x"], "Town:": ["y"]}),
        ("a,b\n", {"a": [], "b": []}),
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": [1.5, 3.5], "b": [2.5, 4.5]}),
        (
            "a,2023,,2024,\nb,x,y,x,y\nk,1,2,3,4\n",
            {"b": ["k"], "2023 x": [1], "2023 y": [2], "2024 x": [3], "2024 y": [4]},
        ),
    ],
)
def test_rows_and_names_that_only_look_odd_are_kept(read, content, expected):
    assert read(content) == expected


def test_a_file_without_a_header_keeps_its_first_row(read, cautions):
    assert list(read(BODY).values()) == list(EXPECTED.values())
    assert "no header" in cautions[0]


def test_a_company_called_total_is_data(read, cautions):
    assert read("firm,sales\nShell,5\nBP,4\nTotal,3\n")["sales"] == [5, 4, 3]
    assert "counts as data" in cautions[0]


@pytest.mark.parametrize("rows_before", [2, 500])
@pytest.mark.parametrize(("line", "fault"), [("7,Smith, J,1", "more cells"), ('7,"Smith,1', "quotation mark")])
def test_a_row_that_would_shift_or_swallow_values_is_refused_by_line(read, rows_before, line, fault):
    with pytest.raises(DataError, match=f"Line {rows_before + 2} of t.csv has .*{fault}"):
        read("id,name,n\n" + "1,a,2\n" * rows_before + line + "\n8,b,3\n9,c,4\n")


@pytest.mark.parametrize("rows_before", [2, 500])
def test_a_short_row_is_kept_and_named(read, cautions, rows_before):
    assert read("id,name,n\n" + "1,a,2\n" * rows_before + "7,b\n")["n"][-2:] == [2, None]
    assert f"Line {rows_before + 2} " in cautions[0]


def test_a_single_column_may_have_decimal_commas(read):
    assert read("price\n1,5\n2\n3,25\n") == {"price": [1.5, 2.0, 3.25]}


@pytest.mark.parametrize("content", [b"", b" \n\n", gzip.compress(CLEAN.encode())[:-9], bytes(range(256))])
def test_an_empty_or_damaged_file_is_refused_by_name(read, content):
    with pytest.raises(DataError, match=r"t\.csv"):
        read(content)


@pytest.mark.parametrize("seed", range(24))
def test_whatever_the_csv_module_writes_comes_back(read, seed):
    rng = random.Random(seed)
    pieces = ["a", "é", "x y", ",", ";", '"', "\n", "\r\n", "\t", "|", "'", "\\", "漢"]
    rows = [[n, *(f"<{''.join(rng.choices(pieces, k=3))}>" for _ in "ab")] for n in range(rng.choice([3, 59, 60, 300]))]
    text = io.StringIO()
    csv.writer(text, delimiter=rng.choice(",;\t|")).writerows([["n", "a", "b"], *rows])
    assert [list(row) for row in zip(*read(text.getvalue()).values(), strict=True)] == rows


def test_subtotals_go_with_their_grand_total_and_take_no_other_row(read):
    report = "area,n\na,1\nb,1\nNorth total,2\nc,2\nTotal,2\nGrand total,4\n"
    assert read(report) == {"area": ["a", "b", "c"], "n": [1, 1, 2]}
