"""Reading a small text file within a limit, and writing one whole or not at all. Both block, and raise OSError."""

import uuid
from pathlib import Path

from zeus_nb.errors import LimitError
from zeus_nb.protocol.text import decode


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
