import csv
import datetime as dt
import gzip
import io
import random
import unicodedata

import pytest

from zeus_nb.errors import ConfigError, DataError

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
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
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
        (CLEAN + "\nSource: the ledger, a, b, c, d\n", "the ledger"),
        ("# exported\n" * 54 + "# by Ann, Bob, Cy, Di\n" + CLEAN, "by Ann"),
        ("# one, two, three, four\n" + '# 5" nails\n' * 200 + "#end\n" + CLEAN, "#end"),
        (CLEAN.replace("\n3", "\n# checked\n3"), "# checked"),
        ("#one,two,three,four\n" + CLEAN, "#one"),
        (CLEAN.replace("\n3", f"\n{HEADER}\n3"), "id | city"),
        (f"```csv\n{CLEAN}```\n", "```csv"),
    ],
)
def test_rows_around_the_table_are_passed_over_quietly_and_named_in_the_schema(saved, cautions, content, left_out):
    data = saved(content)
    assert data.columns() == EXPECTED
    assert left_out in data.schema.table("t").notes[0]
    assert not cautions and not data.notes("FROM t")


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
        ("#,name\n1,Ann\n", {"#": [1], "name": ["Ann"]}),
        ("# made\n# id,name\n1,Ann\n", {"# id": [1], "name": ["Ann"]}),
        ("\u200bna\u200bme\u2060,n\n\u200bAnn,1\n", {"name": ["Ann"], "n": [1]}),
        ("name\nAnn\nBob; Jr\nCy\n", {"name": ["Ann", "Bob; Jr", "Cy"]}),
        ("name\nAnn;x\nBob\n", {"name": ["Ann;x", "Bob"]}),
        ("name\nAnn\nSmith, J\n", {"name": ["Ann", "Smith, J"]}),
        ('name\n"Li, A"\n"Smith, J"\n', {"name": ["Li, A", "Smith, J"]}),
        (
            "name,a,b\nAnn,TBC,TBD\nBob,1,2\nCy,3,4\n",
            {"name": ["Ann", "Bob", "Cy"], "a": ["TBC", "1", "3"], "b": ["TBD", "2", "4"]},
        ),
        ("k,n\na,1\nb,2\n\nc,3\nd,4\n", {"k": list("abcd"), "n": [1, 2, 3, 4]}),
        ("k,n\na,1\nb,2\n\nc,TBC\nd,4\n", {"k": list("abcd"), "n": ["1", "2", "TBC", "4"]}),
        ("k,n\na,1\nb,2\n\nk,n\nc,3\n", {"k": list("abc"), "n": [1, 2, 3]}),
        ("Account,Main\nFrom,2024-01-01\nTo,2024-02-01\n\na,b,c\nx,1,2\n", {"a": ["x"], "b": [1], "c": [2]}),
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


def test_a_header_alone_needs_no_note(saved):
    assert not saved("a,b\n").notes("FROM t")


def test_a_file_of_one_row_without_a_header_has_that_row(read):
    assert read("1,Ann,3.5\n") == {"column_1": [1], "column_2": ["Ann"], "column_3": [3.5]}


@pytest.mark.parametrize("ids", [True, False])
def test_a_surveys_further_headings_are_no_responses(read, ids):
    head = "StartDate,Q1,Q2\nStart Date,How happy are you?,Why?\n"
    head += ",".join(f'"{{""ImportId"":""{name}""}}"' for name in ("startDate", "QID1", "QID2")) + "\n" if ids else ""
    columns = read(head + "2024-01-31 10:00:00,4,Because\n" * 20)
    assert columns["Q1"] == [4] * 20


@pytest.mark.parametrize("rows_before", [0, 500])
@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r'"a \"big\" one"', 'a "big" one'),
        (r'"say \"hi\", then go"', 'say "hi", then go'),
        (r'"5\""', '5"'),
        ('"Blue" Station', '"Blue" Station'),
        (r'"C:\dir\"', "C:\\dir\\"),
        ('"a, b" ', "a, b"),
    ],
)
def test_quotation_marks_as_other_programs_write_them(read, written, value, rows_before):
    columns = read("id,name,n\n" + "1,a,2\n" * rows_before + f'7,{written},1\n8,"b, c",3\n')
    assert (columns["name"][-2:], columns["n"][-2:]) == ([value, "b, c"], [1, 3])


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("cp1250", ["Plzeň", "Brno"]),
        ("cp1250", ["Łódź", "Gdańsk"]),
        ("cp1251", ["Москва", "Казань"]),
        ("cp1252", ["São Paulo", "Málaga"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("cp932", ["東京", "大阪"]),
        ("gbk", ["北京", "上海"]),
    ],
)
def test_the_encodings_of_windows(read, encoding, cities):
    assert read(f"city,sales\n{cities[0]},10\n{cities[1]},20\n".encode(encoding))["city"] == cities


def test_an_accent_far_into_a_file_decides_its_encoding(read):
    assert read(("city,sales\n" + "Oslo,1\n" * 40_000 + "Malmö,2\n").encode("cp1252"))["city"][-1] == "Malmö"


def test_a_guessed_encoding_is_told_and_can_be_overruled(saved):
    content = "city,sales\nPlzeň,10\nBrno,20\n".encode("cp1250")
    assert "encoding=" in saved(content).notes("SELECT city FROM t")[0]
    assert not saved(content).notes("SELECT sales FROM t") and not saved(content, encoding="cp1250").notes("FROM t")
    assert saved(content, encoding="latin-1").columns()["city"][0] == "Plzeò"
    with pytest.raises(DataError, match="not text in utf-8"):
        saved(content, encoding="utf-8")
    with pytest.raises(ConfigError, match="no encoding 'czech'"):
        saved(content, encoding="czech")


@pytest.mark.parametrize(
    ("second", "name", "columns"),
    [
        ("product,units\nx,3\ny,4\n", "t_2", {"product": ["x", "y"], "units": [3, 4]}),
        ("Stock\n\nproduct,units,price\nx,3,1.5\n", "t_Stock", {"product": ["x"], "units": [3], "price": [1.5]}),
        ("Last year\nregion,sales\nNorth,7\n", "t_Last_year", {"region": ["North"], "sales": [7]}),
        (
            "who,role,town\nAnn,cook,Oslo\nBob,host,Lima\n",
            "t_2",
            {"who": ["Ann", "Bob"], "role": ["cook", "host"], "town": ["Oslo", "Lima"]},
        ),
    ],
)
def test_several_tables_in_one_export(saved, second, name, columns):
    data = saved(f"Sales\nregion,sales\nNorth,10\nSouth,20\nTotal,30\n\n{second}")
    assert data.tables == ["t", name]
    assert (data.columns("t")["sales"], data.columns(name)) == ([10, 20], columns)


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


@pytest.mark.parametrize("content", [b"", b" \n\n", gzip.compress(CLEAN.encode(), mtime=0)[:-9], bytes(range(256))])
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
