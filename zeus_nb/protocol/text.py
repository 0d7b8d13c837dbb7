"""Turning the bytes of a user's file into text."""

from charset_normalizer import from_bytes

from zeus_nb.errors import DataError

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def decode(raw: bytes, what: str) -> str:
    """The text of a file saved as UTF-8, UTF-16 or Windows-1252, with or without a byte order mark."""
    match = from_bytes(raw, cp_isolation=ENCODINGS, threshold=1.0).best()
    if match is None:
        raise DataError(f"{what} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(match)
