"""The names of tables and columns: made usable in SQL."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from zeus_nb.sql.quoting import unique_names


def table_name(text: str) -> str:
    """A file's or a sheet's name as one that SQL takes without quotes: `Sales 2024` becomes `Sales_2024`."""
    spaced = "".join(c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return unicodedata.normalize("NFC", "_".join(spaced.split())) or "data"


def file_table_name(path: Path) -> str:
    return table_name(path.name if path.is_dir() else Path(re.sub(r"(?i)\.gz$", "", path.name)).stem)


def column_names(labels: Iterable[str]) -> list[str]:
    """Names that SQL can tell apart: a blank one is named for its place, and a repeat is numbered."""
    return unique_names([label or f"column_{place}" for place, label in enumerate(labels, 1)], 2)
