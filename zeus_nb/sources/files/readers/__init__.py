"""Files as tables: which reader a file needs, and what the readers share. Each is imported only when it is used."""

from __future__ import annotations

import codecs
import gzip
import io
import os
import re
import tempfile
import unicodedata
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote

import pyarrow as pa

from zeus_nb.core.notices import Caution, Working, notify
from zeus_nb.core.table import NOTES, annotation
from zeus_nb.core.text import detect_encoding
from zeus_nb.errors import ConfigError, DataError
from zeus_nb.sources.files.snapshot import Snapshot

if TYPE_CHECKING:
    from zeus_nb.sources.files.readers.cells import Cells

T = TypeVar("T")
R = TypeVar("R")

SLOW_BYTES = 10 * 2**20
"""Reading more than this is announced."""
SPILL_BYTES = 16 * 2**20
"""More text than this is held in a temporary file."""
FORMATS = "The formats are CSV, TSV, Parquet, Excel, OpenDocument, JSON, JSON Lines, SQLite, DuckDB and Arrow."

_READERS = {
    suffix: module
    for module, suffixes in {
        "delimited": ".csv .tsv .tab .psv .txt",
        "columnar": ".parquet .pq .arrow .feather",
        "workbook": ".xlsx .xlsm .xlsb .xls .ods",
        "records": ".json .jsonl .ndjson",
        "databases": ".sqlite .sqlite3 .db .db3 .duckdb .ddb",
    }.items()
    for suffix in suffixes.split()
}
_UNTYPED = ("delimited", "workbook", "records")
"""The readers that give the text of cells, whose types are then worked out."""
_SIGNATURES = {
    b"PK\3\4": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"PAR1\x15": "columnar",
    b"SQLite f": "databases",
}
_MARKUP = re.compile(rb"(?i)\W*(?:<(?:!doctype|\?xml|html|table|meta|head|body|div|style)|mime-version:)")
_ENCODING_SAMPLE = 2**16
_MOST_THREADS = 4


class NotTabularError(DataError):
    """A sound file that holds something other than a table. In a folder it is passed over."""


@dataclass(frozen=True)
class ReadOptions:
    """The user's word on what a file cannot say for itself."""

    dates: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.dates not in (None, "dmy", "mdy"):
            raise ConfigError(f'dates must be "dmy" (day first) or "mdy" (month first), not {self.dates!r}.')
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError, ValueError):
            raise ConfigError(f'There is no encoding {self.encoding!r}. Name one as in encoding="cp1252".') from None


def suffix(path: Path) -> str:
    return "." + path.name.lower().removesuffix(".gz").rpartition(".")[2]


def is_parquet(path: Path) -> bool:
    """Hive gives its parts no suffix."""
    return suffix(path) in (".parquet", ".pq") or ("." not in path.name and _start(path)[:4] == b"PAR1")


def is_data(path: Path, *, asked: bool) -> bool:
    return (suffix(path) in _READERS and (asked or suffix(path) != ".txt")) or is_parquet(path)


def table_name(text: str) -> str:
    """A file's or a sheet's name as one that SQL takes without quotes: `Sales 2024` becomes `Sales_2024`."""
    spaced = "".join(c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return unicodedata.normalize("NFC", "_".join(spaced.split())) or "data"


def file_table_name(path: Path) -> str:
    return table_name(path.name if path.is_dir() else Path(re.sub(r"(?i)\.gz$", "", path.name)).stem)


def partition(path: Path, root: Path) -> dict[str, str | None]:
    """The values that folders such as `year=2024` below `root` give a file's rows."""
    folders = path.parent.relative_to(root).parts if path.parent.is_relative_to(root) else ()
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder[1:])
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def bytes_to_read(path: Path) -> int:
    """About how much is read on connecting to a file. Of Parquet and databases, that is only their description."""
    if is_parquet(path) or _READERS.get(suffix(path)) == "databases":
        return 0
    packed = path.suffix.lower() == ".gz" or _READERS.get(suffix(path)) == "workbook"
    return path.stat().st_size * (5 if packed else 1)


def journals(path: Path) -> list[Path]:
    """Files beside a database that hold its newest rows."""
    if _READERS.get(suffix(path)) != "databases":
        return []
    beside = [Path(f"{path.resolve()}{ending}") for ending in ("-wal", ".wal")]
    return [journal for journal in beside if journal.exists() and journal.stat().st_size]


def read_file(path: Path, options: ReadOptions) -> dict[str, Snapshot]:
    """The tables of a file, by name. Raises DataError."""
    tables = _read(path, kind := _reader_name(path), options)
    return {name: _warned(cells.typed(options.dates)) for name, cells in tables.items()} if kind in _UNTYPED else tables


def read_parts(name: str, root: Path, paths: Sequence[Path], options: ReadOptions) -> dict[str, Snapshot]:
    """Several files below `root` as one table, with their columns matched by name."""
    if not paths:
        raise DataError(f"{name} has no data files. {FORMATS}")
    if all(map(is_parquet, paths)):
        from zeus_nb.sources.files.readers.columnar import open_parquet

        return {table_name(name): Snapshot.of(open_parquet(name, root, paths))}
    if len(paths) == 1 and not partition(paths[0], root):
        return read_file(paths[0], options)
    from zeus_nb.sources.files.readers.cells import stack

    return {
        table_name(name): _warned(stack([_read_part(name, root, path, options) for path in paths], name, options.dates))
    }


def _read_part(name: str, root: Path, path: Path, options: ReadOptions) -> Cells:
    if (kind := _reader_name(path)) not in _UNTYPED:
        raise DataError(f"The files of {name} cannot make one table. Give only Parquet, or CSV, Excel and JSON.")
    tables: dict[str, Cells] = _read(path, kind, options)
    cells, *others = tables.values()
    if others:
        raise DataError(f"The files of {name} cannot make one table, as {path.name} holds several. Connect it alone.")
    table = cells.table
    for key, value in partition(path, root).items():
        if key.lower() not in map(str.lower, table.column_names):
            table = table.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(table)))
    return replace(cells, table=table)


def _read(path: Path, reader: str, options: ReadOptions) -> dict[str, Any]:
    tables: dict[str, Any] = import_module(f"{__name__}.{reader}").read(path, options)
    return tables


def _warned(table: pa.Table) -> Snapshot:
    for part in (table.schema, *table.schema):
        for note in annotation(part, NOTES):
            notify(Caution(note))
    return Snapshot.of(table)


def _reader_name(path: Path) -> str:
    """Exports are often named for a format that they do not have, so a file's first bytes count before its name."""
    named = "columnar" if is_parquet(path) else _READERS.get(suffix(path))
    if not named:
        raise DataError(f"The format of {path.name} is not known from its name. {FORMATS}")
    if named not in _UNTYPED:
        return named
    start = _start(path)
    if _MARKUP.match(start.replace(b"\0", b"").lstrip(b"\xff\xfe\xef\xbb\xbf")):
        raise DataError(
            f"{path.name} is an HTML or XML page, whatever its name says. Open it in a spreadsheet program and save "
            "it as .xlsx, or connect what pandas.read_html gives."
        )
    signed = (reader for signature, reader in _SIGNATURES.items() if start.startswith(signature))
    return next(signed, "delimited" if named == "workbook" and re.search(rb"[\r\n]", start) else named)


def _start(path: Path) -> bytes:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return b""
    with open_bytes(path) as file:
        return file.read(4096)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A file's bytes, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # type: ignore[misc]
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise DataError(f"{path.name} is cut short or damaged. Copy or compress it again.") from None


@contextmanager
def open_utf8(path: Path, encoding: str | None) -> Iterator[tuple[IO[bytes], str]]:
    """A file's text as UTF-8 whose lines end in line feeds, and the encoding that it was saved in.

    That shows in the first stretch that is not ASCII. Decoding what is read may raise UnicodeError, which is explained.
    """
    with open_bytes(path) as file:
        start = file.read(_ENCODING_SAMPLE)
        file.seek(0)
        if not encoding:
            stretches = iter(lambda: file.read(_ENCODING_SAMPLE) + file.readline(), b"")
            telling = start if b"\0" in start else next((each for each in stretches if not each.isascii()), start)
            encoding = detect_encoding(telling)
        file.seek(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
        try:
            if codecs.lookup(encoding).name.startswith("utf-8") and b"\n" in start:
                yield file, encoding
                return
            text = io.TextIOWrapper(file, encoding, newline="" if b"\n" in start else None)
            with tempfile.SpooledTemporaryFile(SPILL_BYTES) as recoded:
                for stretch in iter(lambda: text.read(_ENCODING_SAMPLE), ""):
                    recoded.write(stretch.encode())
                recoded.seek(0)
                yield recoded, encoding
        except UnicodeError:
            mend = 'Name its encoding, as in encoding="cp1252", or save it as UTF-8.'
            raise DataError(f"{path.name} is not text in {encoding}. {mend}") from None


def in_parallel(work: Callable[[T], R], items: Iterable[T], message: str, count: int) -> Iterator[R]:
    """`work` on each of about `count` items, in order, with only a few in hand at a time. It shows its progress."""
    threads = min(pa.cpu_count(), _MOST_THREADS)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for started, item in enumerate(items):
            pending.append(pool.submit(work, item))
            if 0 < started < count and started % (count // 20 + 1) == 0:
                notify(Working(message, (started, count)))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
