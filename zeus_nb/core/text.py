"""Reading and writing text files, and normalising text so that it can be compared."""

import re
import unicodedata
import uuid
from pathlib import Path

from zeus_nb.errors import DataError, LimitError

ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
DELIMITERS = [",", ";", "\t", "|"]

_SNIFFED_CHARACTERS = 20_000
_SNIFFED_LINES = 60
_EXCEL_HINT = re.compile(r'"?sep=([,;\t|])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)


def decode(raw: bytes, what: str) -> str:
    """The text of a file saved as UTF-8, UTF-16 or Windows-1252, with or without a byte order mark."""
    import chardet

    found = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=ENCODINGS, no_match_encoding=None)
    try:
        return raw.decode(found["encoding"] or "utf-8")
    except UnicodeError:
        raise DataError(f"{what} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.") from None


def as_typed(text: str) -> str:
    """Text as a keyboard gives it, so that it matches what is asked: whole accented letters and plain spaces."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def fold(text: str) -> str:
    """Text without its case, accents and extra spaces."""
    if not text.isascii():
        text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(text.casefold().split())


def sniff(text: str) -> tuple[str, str | None]:
    """CSV text without any first line such as `sep=;`, and what separates its cells, if anything does."""
    if hint := _EXCEL_HINT.match(text):
        return text[hint.end() :], hint[1]
    from clevercsv import Detector

    lines = text[:_SNIFFED_CHARACTERS].replace("\0", "").splitlines(keepends=True)
    dialect = Detector().detect("".join(lines[:_SNIFFED_LINES]), delimiters=DELIMITERS)
    return text, (dialect.delimiter or None) if dialect else None


def read_text(path: Path, what: str, most_bytes: int, too_large: str) -> str:
    """Raises DataError if it is not text, and LimitError if it is longer. Messages read "`what` is `too_large`"."""
    with path.open("rb") as file:
        raw = file.read(most_bytes + 1)
    if len(raw) > most_bytes:
        raise LimitError(f"{what} is {too_large}")
    return decode(raw, what)


def write_text(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never a part."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
