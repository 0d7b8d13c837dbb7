"""Reading and writing text files, and normalising text so that it can be compared."""

import unicodedata
import uuid
from pathlib import Path

from zeus_nb.errors import DataError, LimitError

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_WINDOWS = ("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "gb18030", "cp949", "big5")


def detect_encoding(raw: bytes) -> str:
    """The likeliest of Unicode's encodings and those that Windows saves text in."""
    if raw.isascii() and b"\0" not in raw:  # There is nothing to detect, and loading the detector takes 0.1 s.
        return "utf-8"
    import chardet

    found = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_UNICODE + _WINDOWS, no_match_encoding=None)
    return found["encoding"] or "utf-8"


def decode(raw: bytes, what: str) -> str:
    try:
        return raw.decode(detect_encoding(raw))
    except UnicodeError:
        raise DataError(f"{what} is not text in any usual encoding. Save it as UTF-8.") from None


def as_typed(text: str) -> str:
    """Text as a keyboard gives it, so that it matches what is asked: whole accented letters and plain spaces."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def fold(text: str) -> str:
    """Text without its case, accents and extra spaces."""
    if not text.isascii():
        text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(text.casefold().split())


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
