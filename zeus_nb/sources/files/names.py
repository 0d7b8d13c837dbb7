"""The names of tables and columns: made usable, and read as words."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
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


@lru_cache(maxsize=16_384)
def words(name: str) -> tuple[str, ...]:
    """The words of a name in lower case and the singular: `OrderLines` and `order_line` have the same."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return tuple(_singular(word) for word in re.findall(r"[^\W_]+", spaced.lower()))


def _singular(word: str) -> str:
    """Not always a word, but the same for both forms: `movie` and `movies` are both `movy`."""
    if len(word) <= 3:
        return word
    word = re.sub(r"ies?$", "y", word)
    return re.sub(r"(?:(?<=ss)|(?<=[cs]h)|(?<=x)|(?<=tus))es$|(?<![su])s$", "", word)
