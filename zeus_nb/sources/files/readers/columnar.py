"""Parquet and Arrow files. Parquet is left on disk and queried in place, so it may be larger than memory."""

import operator
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem
from pyarrow.parquet import ParquetFile

from zeus_nb.core.table import ORDER, annotated
from zeus_nb.errors import DataError
from zeus_nb.sources.files import readers
from zeus_nb.sources.files.readers.objects import category_order, plain_table
from zeus_nb.sources.files.snapshot import Snapshot, spilled
from zeus_nb.sql import Relation

# Types that DuckDB cannot scan.
_FOREIGN = re.compile("halffloat|decimal256")


def read(path: Path, _: readers.ReadOptions) -> dict[str, Snapshot]:
    arrow = readers.suffix(path) in (".arrow", ".feather")
    relation = _read_arrow(path) if arrow else open_parquet(path.name, path.parent, [path])
    return {readers.file_table_name(path): Snapshot.of(relation)}


def open_parquet(name: str, root: Path, paths: Sequence[Path]) -> Relation:
    """The files as one table. Folders named like `year=2024` below `root` become columns."""
    try:
        parts = list(ds.dataset([str(path) for path in paths], format="parquet").get_fragments())
        schemas = [part.physical_schema for part in parts]
        keys = _partition_columns([readers.partition(path, root) for path in paths])
        if _needs_converting([*schemas, keys.schema]):
            return pa.concat_tables(spilled(_converted(parts, keys)), promote_options="permissive")
        # Left alone, Arrow would take the first file's columns for those of all.
        stored = pa.unify_schemas(schemas, promote_options="permissive")
        keys = keys.drop_columns([key for key in keys.column_names if all(key in each.names for each in schemas)])
        schema = pa.unify_schemas([stored, keys.schema], promote_options="permissive")
        return ds.FileSystemDataset.from_paths(
            [str(path) for path in paths],
            pa.schema([_with_order(field, parts) for field in schema]),
            ds.ParquetFileFormat(),
            LocalFileSystem(),
            [_condition(keys, place) for place in range(len(paths))],
        )
    except pa.ArrowException as error:
        reason = str(error).rpartition("': ")[2]
        raise DataError(f"{name} cannot be read as Parquet: {reason}") from None


def _needs_converting(schemas: Sequence[pa.Schema]) -> bool:
    """Whether the files cannot be queried in place, for a type, or for names that SQL cannot tell apart."""
    names = {name for schema in schemas for name in schema.names}
    kinds = {kind for schema in schemas for kind in schema.types}
    repeated = any(len(set(schema.names)) < len(schema) for schema in schemas)
    return repeated or len(names) > len(set(map(str.lower, names))) or any(_FOREIGN.search(str(kind)) for kind in kinds)


def _partition_columns(partitions: Sequence[dict[str, str | None]]) -> pa.Table:
    """A row for each file. A key's values are integers only if that loses nothing, as it would of 01234."""
    columns = {}
    for key in dict.fromkeys(key for partition in partitions for key in partition):
        values = [partition.get(key) for partition in partitions]
        whole = all(
            value is None or (re.fullmatch(r"-?\d{1,10}", value) and abs(int(value)) < 2**31) for value in values
        )
        # The month 01 is a number all the same.
        padded = any(re.match(r"-?0\d", value or "") for value in values) and not all(
            len(value or "00") == 2 for value in values
        )
        columns[key] = pa.array(values, pa.string()).cast(pa.int32() if whole and not padded else pa.string())
    return pa.table(columns)


def _condition(keys: pa.Table, place: int) -> ds.Expression:
    """What is true of every row of one file."""
    values = {key: keys[key][place] for key in keys.column_names}
    tests = [ds.field(key) == value if value.is_valid else ds.field(key).is_null() for key, value in values.items()]
    return reduce(operator.and_, tests) if tests else ds.scalar(True)


def _with_order(field: pa.Field, parts: Sequence[ds.Fragment]) -> pa.Field:
    """An ordered categorical's order, which each file's first row carries in its dictionary."""
    if not (pa.types.is_dictionary(field.type) and field.type.ordered):
        return field
    firsts = (part.head(1, columns=[field.name])[0] for part in parts if field.name in part.physical_schema.names)
    return annotated(field, ORDER, list(dict.fromkeys(value for first in firsts for value in category_order(first))))


def _converted(parts: Sequence[ds.Fragment], keys: pa.Table) -> Iterator[pa.Table]:
    """The files' rows in types that DuckDB takes, with one spelling for names such as `Amount` and `amount`."""
    spelled: dict[str, str] = {}
    for place, part in enumerate(parts):
        with ParquetFile(part.path) as file:
            for group in range(max(1, file.num_row_groups)):
                table = plain_table(file.read_row_group(group) if file.num_row_groups else file.read())
                for key in keys.column_names:
                    if key.lower() not in map(str.lower, table.column_names):
                        table = table.append_column(key, pa.repeat(keys[key][place], len(table)))
                yield table.rename_columns([spelled.setdefault(name.lower(), name) for name in table.column_names])


def _read_arrow(path: Path) -> pa.Table:
    try:
        with pa.OSFile(str(path)) as file:
            is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            return plain_table((pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file).read_all())
    except (pa.ArrowException, OSError):
        raise DataError(f"{path.name} is not an Arrow file, or is damaged. Save it again.") from None
