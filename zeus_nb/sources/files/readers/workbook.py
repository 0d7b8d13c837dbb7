"""Excel and OpenDocument workbooks. Each sheet that holds anything gives its tables.

Calamine reads the values. What it does not tell, such as a postcode's leading zeros, is read from the file's XML.
"""

import datetime as dt
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, PasswordError, SheetTypeEnum

from zeus_nb.core.notices import Working, notify
from zeus_nb.errors import DataError
from zeus_nb.sources.files import readers
from zeus_nb.sources.files.readers.cells import UNSAVED, Cells, text_column
from zeus_nb.sources.files.readers.layout import CellGrid, find_tables
from zeus_nb.sources.files.readers.objects import column_names

Rows = list[list[Any]]

_UNNAMED = re.compile(r"(?:sheet|tabelle|feuille?|hoja|foglio|blad|planilha|ark|лист) ?\d+", re.IGNORECASE)
_PADDED = re.compile(r"0[0\- ]*0")
_NO_VALUE = re.compile(rb"(?:</(?:\w+:)?f>|<(?:\w+:)?f\b[^>]*/>)\s*(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v></|</)")
_ODS_EXTRAS = re.compile(rb'rows-spanned="(?!1")|time-value=|:formula=|:p>0\d')
_ODS_SPAN = re.compile(r"(-?)PT(\d+)H(\d+)M([\d.]+)S")


def read(path: Path, _: readers.ReadOptions) -> dict[str, Cells]:
    sheets = {}
    for title, rows in read_sheets(path).items():
        grid = CellGrid.of([text_column(column) for column in zip(*rows, strict=True)])
        if len(grid.cells):
            sheets[title] = grid
    if not sheets:
        raise DataError(f"{path.name} has no sheet with anything on it.")
    # The file's name says more than Sheet1 does.
    unnamed = list(filter(_UNNAMED.fullmatch, sheets))
    labels = [readers.file_table_name(path) if unnamed == [title] else readers.table_name(title) for title in sheets]
    found = [
        (name, layout.cells)
        for label, (title, grid) in zip(labels, sheets.items(), strict=True)
        for name, layout in find_tables(grid, label, f"sheet {title} of {path.name}").items()
    ]
    return dict(zip(column_names(name for name, _ in found), (cells for _, cells in found), strict=True))


def read_sheets(path: Path) -> dict[str, Rows]:
    """The rows of each sheet, by its title. Raises DataError."""
    with readers.open_bytes(path) as file:
        raw = file.read()
    try:
        parts = _unzip(raw, path.name) if raw.startswith(b"PK") else {}
        with CalamineWorkbook.from_filelike(_zip(parts) if parts else io.BytesIO(raw)) as book:
            titles = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            sheets = {}
            for done, title in enumerate(titles):
                if done and readers.bytes_to_read(path) > readers.SLOW_BYTES:
                    notify(Working(f"Reading {path.name}", (done, len(titles))))
                sheets[title] = _rows(book, title)
        if "content.xml" in parts:
            _mend_ods(sheets, parts["content.xml"])
        elif "xl/workbook.xml" in parts:
            _mend_xlsx(sheets, parts)
    except PasswordError:
        raise DataError(f"{path.name} has a password. Save a copy without one.") from None
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise DataError(f"{path.name} cannot be read as a workbook: {error}. Save it again as .xlsx.") from None
    return {title: rows for title, rows in sheets.items() if rows and rows[0]}


def _unzip(raw: bytes, name: str) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        if not {"[Content_Types].xml", "content.xml", "xl/workbook.xml"} & set(archive.namelist()):
            raise DataError(f"{name} is a zip archive, whatever its name says. Unpack it, and connect what it holds.")
        try:
            return {part: archive.read(part) for part in archive.namelist() if "/media/" not in part}
        except RuntimeError:
            raise PasswordError from None


def _zip(parts: dict[str, bytes]) -> io.BytesIO:
    """A new archive for Calamine, which refuses one whose time stamps disagree, though Excel does not."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for part, content in parts.items():
            archive.writestr(part, content)
    packed.seek(0)
    return packed


def _rows(book: CalamineWorkbook, title: str) -> Rows:
    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
    rows = sheet.to_python(skip_empty_area=False)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        _fill_down(rows, first, last, column)
    return rows


def _fill_down(rows: Rows, first: int, last: int, column: int) -> None:
    """A label merged down several rows belongs to each. A merged number must still count once."""
    if first < len(rows) and column < len(rows[0]) and not isinstance(label := rows[first][column], int | float):
        for row in rows[first : last + 1]:
            row[column] = label


def _put(rows: Rows, row: int, column: int, value: object) -> None:
    """Set a cell, which may lie beyond those that have values."""
    width = len(rows[0]) if rows else 0
    for each in rows if column >= width else ():
        each.extend([""] * (column + 1 - width))
    rows.extend([""] * max(width, column + 1) for _ in range(row + 1 - len(rows)))
    rows[row][column] = value


def _mend_xlsx(sheets: dict[str, Rows], parts: dict[str, bytes]) -> None:
    """Mark the formulas that have no value, and write numbers with a format such as 00000 as they are shown."""

    def elements(part: str, path: str) -> list[ElementTree.Element]:
        return ElementTree.fromstring(parts.get(part, b"<none/>")).findall(path)

    formats = {
        each.get("numFmtId"): re.sub(r'[\\"]|;.*', "", each.get("formatCode", ""))
        for each in elements("xl/styles.xml", "{*}numFmts/*")
    }
    styles = (formats.get(each.get("numFmtId"), "") for each in elements("xl/styles.xml", "{*}cellXfs/*"))
    padded = {str(number): form for number, form in enumerate(styles) if _PADDED.fullmatch(form)}
    targets = {each.get("Id"): each.get("Target", "") for each in elements("xl/_rels/workbook.xml.rels", "*")}
    for entry in map(_attributes, elements("xl/workbook.xml", "{*}sheets/*")):
        xml = parts.get("xl/" + targets.get(entry.get("id"), "").removeprefix("/xl/"), b"")
        if xml and entry["name"] in sheets and (padded or (b"f>" in xml and _NO_VALUE.search(xml))):
            rows = sheets[entry["name"]]
            for row, column, cell in _xlsx_cells(xml):
                saved, form = cell.findtext("{*}v", ""), padded.get(cell.get("s", ""))
                if cell.find("{*}f") is not None and not saved and cell.get("t", "n") == "n":
                    _put(rows, row, column, UNSAVED)
                elif form and cell.get("t", "n") == "n" and (digits := saved.removesuffix(".0")).isdigit():
                    _put(rows, row, column, _as_shown(digits, form))


def _xlsx_cells(xml: bytes) -> Iterator[tuple[int, int, ElementTree.Element]]:
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}c") and (address := re.fullmatch(r"([A-Z]+)(\d+)", element.get("r", ""))):
            column = sum((ord(letter) - ord("@")) * 26**power for power, letter in enumerate(reversed(address[1])))
            yield int(address[2]) - 1, column - 1, element
        elif element.tag.endswith("}row"):
            element.clear()


def _as_shown(digits: str, form: str) -> str:
    """`2494` under `000-00` is `024-94`."""
    places = form.count("0")
    return form.replace("0", "{}").format(*digits.zfill(places)) if len(digits) <= places else digits


def _mend_ods(sheets: dict[str, Rows], xml: bytes) -> None:
    """The same for OpenDocument, where Calamine also leaves out merged cells and takes durations for times of day."""
    if not _ODS_EXTRAS.search(xml):
        return
    root = ElementTree.fromstring(xml)
    spans = {
        _attributes(style).get("name")
        for style in root.iterfind(".//{*}time-style")
        if _attributes(style).get("truncate-on-overflow") == "false"
    }
    lasting = {
        known.get("name")
        for known in map(_attributes, root.iterfind(".//{*}style"))
        if known.get("data-style-name", "") in spans
    }
    for table in root.iterfind(".//{*}table"):
        rows = sheets.get(_attributes(table).get("name", ""), [])
        for row, column, cell in _ods_cells(table):
            known, shown = _attributes(cell), "".join(cell.itertext()).strip()
            if "formula" in known and "value-type" not in known and not len(cell):
                _put(rows, row, column, UNSAVED)
            elif known.get("value-type") == "float" and re.fullmatch(r"0\d[\d\- ]*", shown):
                _put(rows, row, column, shown)
            elif (span := _ODS_SPAN.fullmatch(known.get("time-value", ""))) and (
                span[1] or int(span[2]) > 23 or known.get("style-name", "") in lasting
            ):
                length = dt.timedelta(hours=int(span[2]), minutes=int(span[3]), seconds=float(span[4]))
                _put(rows, row, column, -length if span[1] else length)
            _fill_down(rows, row, row + int(known.get("number-rows-spanned", 1)) - 1, column)


def _ods_cells(table: ElementTree.Element) -> Iterator[tuple[int, int, ElementTree.Element]]:
    """The cells that hold anything. One element may stand for many equal rows or cells."""
    top = 0
    for row in table.iterfind(".//{*}table-row"):
        height, left = int(_attributes(row).get("number-rows-repeated", 1)), 0
        for cell in row:
            known = _attributes(cell)
            width = int(known.get("number-columns-repeated", 1))
            if "value-type" in known or "formula" in known:
                yield from ((top + down, left + across, cell) for down in range(height) for across in range(width))
            left += width
        top += height


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    """An element's attributes, without their namespaces."""
    return {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
