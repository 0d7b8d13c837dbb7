"""Excel and OpenDocument workbooks. Each sheet that holds anything is a table."""

import io
import re
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from zeus_nb.errors import DataError
from zeus_nb.sources.files.names import column_names, file_table_name, table_name
from zeus_nb.sources.files.readers import read_bytes
from zeus_nb.sources.files.readers.cells import Cells, text_column
from zeus_nb.sources.files.readers.layout import Layout

_UNNAMED = re.compile(r"(?:sheet|tabelle|feuille?|hoja|foglio|blad|planilha|ark|лист) ?\d+", re.IGNORECASE)


def read(path: Path) -> dict[str, Cells]:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(path))) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            found = {name: _cells(book.get_sheet_by_name(name, load_merged_cells=True), path) for name in names}
    except CalamineError as error:
        raise DataError(
            f"{path.name} cannot be read as a workbook: {error}. Save it again as .xlsx, without a password."
        ) from None
    sheets = {name: cells for name, cells in found.items() if cells}
    if not sheets:
        raise DataError(f"{path.name} has no sheet with anything on it.")
    # The file's name says more than Sheet1 does.
    unnamed = list(filter(_UNNAMED.fullmatch, sheets))
    labels = [file_table_name(path) if unnamed == [name] else table_name(name) for name in sheets]
    return dict(zip(column_names(labels), sheets.values(), strict=True))


def _cells(sheet: CalamineSheet, path: Path) -> Cells | None:
    rows = sheet.to_python()
    if not rows or sheet.start is None:
        return None
    top, left = sheet.start
    # A label merged down several rows belongs to each. A merged number must still count once.
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        inside = 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0])
        if inside and not isinstance(label := rows[first - top][column - left], int | float):
            for row in rows[first - top : last - top + 1]:
                row[column - left] = label
    where = f"sheet {sheet.name} of {path.name}"
    table = Layout([text_column(column) for column in zip(*rows, strict=True)], where).table()
    return Cells(table, where) if table.num_columns else None
