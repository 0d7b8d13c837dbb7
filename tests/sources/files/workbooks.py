"""Writers for Excel's binary formats, which pandas no longer writes. Each saves one sheet of text and numbers."""

import struct
import zipfile

import xlwt

_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def write_xls(name, rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet1")
    for row, cells in enumerate(rows):
        for column, value in enumerate(cells):
            sheet.write(row, column, value)
    book.save(name)


def write_xlsb(name, rows):
    """The fewest records of [MS-XLSB] that make a workbook."""
    sheet = _record(129) + _record(148, struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]) - 1)) + _record(145)
    for row, cells in enumerate(rows):
        sheet += _record(0, struct.pack("<I13x", row))
        for column, value in enumerate(cells):
            place = struct.pack("<I4x", column)
            is_text = isinstance(value, str)
            sheet += _record(6, place + _text(value)) if is_text else _record(5, place + struct.pack("<d", value))
    listed = _record(156, struct.pack("<II", 0, 1) + _text("rId1") + _text("Sheet1"))
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
        archive.writestr("_rels/.rels", _relationship("officeDocument", "xl/workbook.bin"))
        archive.writestr("xl/_rels/workbook.bin.rels", _relationship("worksheet", "worksheets/sheet1.bin"))
        archive.writestr("xl/workbook.bin", _record(131) + _record(143) + listed + _record(144) + _record(132))
        archive.writestr("xl/worksheets/sheet1.bin", sheet + _record(146) + _record(130))


def _record(kind, body=b""):
    return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(body)]) + body


def _text(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def _relationship(kind, target):
    return f'<Relationships><Relationship Id="rId1" Type="{_RELATIONSHIPS}/{kind}" Target="{target}"/></Relationships>'
