import datetime as dt
import struct
import zipfile
from pathlib import Path

import openpyxl
import pytest
from odf import number, style, table, text
from odf.opendocument import OpenDocumentSpreadsheet


def save_workbook(name, merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title.replace("_", " "))
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(name)
    return name


def test_each_sheet_with_anything_on_it_is_a_table(connect):
    orders = [["Orders"], [], [None, "id", "zip", "day"], [None, 1, "01234", dt.date(2024, 1, 31)], [None, "2", 99999]]
    data = connect(save_workbook("shop.xlsx", Q1_orders=orders, Blank=[], Sheet1=[["n", "ok"], [1.234, True]]))
    assert data.tables == ["Q1_orders", "shop"]
    assert data.columns("Q1_orders") == {"id": [1, 2], "zip": ["01234", "99999"], "day": [dt.date(2024, 1, 31), None]}
    assert data.columns("shop") == {"n": [1.234], "ok": [True]}


@pytest.mark.parametrize(("merge", "expected"), [("A2:A3", [("N", 1), ("N", 2)]), ("B2:B3", [("N", 1), ("S", None)])])
def test_a_merged_label_fills_its_rows_but_a_merged_number_counts_once(connect, merge, expected):
    assert connect(save_workbook("t.xlsx", merge, t=[["area", "n"], ["N", 1], ["S", 2]])).rows("FROM t") == expected


def test_a_true_number_among_decimal_commas_is_not_taken_for_thousands(connect, cautions):
    assert connect(save_workbook("t.xlsx", t=[["n"], [1.234], ["2,5"]])).columns() == {"n": ["1.234", "2,5"]}
    assert "stays text" in cautions[0]


def test_numbers_typed_as_text_follow_their_sheet_but_true_numbers_do_not(connect):
    data = connect(save_workbook("t.xlsx", t=[["typed", "comma", "true"], ["1.234", "2,5", 1.234]]))
    assert data.columns() == {"typed": [1234], "comma": [2.5], "true": [1.234]}


def save_formatted(values, number_format="General"):
    book = openpyxl.Workbook()
    book.active.title = "t"
    book.active.append(["k", "v"])
    for row, value in enumerate(values, 2):
        book.active.append([f"r{row}", value])
        book.active.cell(row, 2).number_format = number_format
    book.save("t.xlsx")
    return "t.xlsx"


@pytest.mark.parametrize(
    ("values", "number_format", "expected"),
    [
        ([2494, 90210], "00000", ["02494", "90210"]),
        ([24941234], r"00000\-0000", ["02494-1234"]),
        ([12345, 90210], "00000", [12345, 90210]),
        ([2494], "0.00", [2494]),
        ([0.0625, 0.25], "[h]:mm", [dt.timedelta(hours=1.5), dt.timedelta(hours=6)]),
        ([0.0625, 1.5], "[h]:mm:ss", [dt.timedelta(hours=1.5), dt.timedelta(hours=36)]),
        ([0.0625], "h:mm", [dt.time(1, 30)]),
    ],
)
def test_a_cells_format_says_what_it_holds(connect, values, number_format, expected):
    assert connect(save_formatted(values, number_format)).columns()["v"] == expected


@pytest.mark.parametrize(("values", "expected"), [([1, "=B2*2", 3], [1, None, 3]), (["=1+1", "=2+2"], [None, None])])
def test_formulas_without_a_saved_value_are_told_of(connect, values, expected):
    data = connect(save_formatted(values))
    assert data.columns()["v"] == expected
    assert "formulas that were saved without a value" in data.notes("SELECT v FROM t")[0]
    assert not data.notes("SELECT k FROM t")


def test_a_total_whose_formula_has_no_value_is_no_record(connect):
    rows = [["region", "sales"], ["North", 10], ["South", 20], ["Total", "=SUM(B2:B3)"]]
    assert connect(save_workbook("t.xlsx", t=rows)).rows("FROM t") == [("North", 10), ("South", 20)]


def test_a_sheet_may_hold_several_tables(connect):
    rows = [["region", "sales"], ["North", 10], ["South", 20], [], ["Stock"], ["product", "units"], ["x", 3]]
    assert connect(save_workbook("t.xlsx", t=rows)).rows("FROM t_Stock") == [("x", 3)]


def test_a_workbook_whose_zip_records_disagree_on_the_time(connect):
    raw = bytearray(Path(save_formatted([1])).read_bytes())
    for entry in zipfile.ZipFile("t.xlsx").infolist():
        struct.pack_into("<HH", raw, entry.header_offset + 10, 1, 33)
    Path("t.xlsx").write_bytes(raw)
    assert connect("t.xlsx").columns()["v"] == [1]


def ods_cell(shown=None, **attributes):
    cell = table.TableCell(**attributes or {"valuetype": "string"})
    if shown:
        cell.addElement(text.P(text=shown))
    return cell


def test_opendocument_has_merged_labels_padded_codes_durations_and_unsaved_formulas(connect):
    book, sheet = OpenDocumentSpreadsheet(), table.Table(name="t")
    book.automaticstyles.addElement(number.TimeStyle(name="hours", truncateonoverflow="false"))
    book.automaticstyles.addElement(style.Style(name="span", family="table-cell", datastylename="hours"))
    north = ods_cell("North", valuetype="string", numberrowsspanned=2)
    for cells in (
        [ods_cell(name) for name in ("area", "zip", "took", "n")],
        [
            north,
            ods_cell("02494", valuetype="float", value=2494),
            ods_cell("1:30", valuetype="time", timevalue="PT01H30M00S", stylename="span"),
            ods_cell("1", valuetype="float", value=1),
        ],
        [
            table.CoveredTableCell(),
            ods_cell("90210", valuetype="float", value=90210),
            ods_cell("2:00", valuetype="time", timevalue="PT02H00M00S", stylename="span"),
            ods_cell(formula="of:=1+1"),
        ],
    ):
        sheet.addElement(row := table.TableRow())
        for cell in cells:
            row.addElement(cell)
    book.spreadsheet.addElement(sheet)
    book.save("t.ods")
    data = connect("t.ods")
    assert data.rows("FROM t") == [
        ("North", "02494", dt.timedelta(hours=1.5), 1),
        ("North", "90210", dt.timedelta(hours=2), None),
    ]
    assert "formulas" in data.notes("SELECT n FROM t")[0]
