"""Parquet and Arrow files. Parquet is left on disk and queried in place, so it may be larger than memory."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds

from zeus_nb.errors import DataError
from zeus_nb.sources.files.names import file_table_name
from zeus_nb.sources.files.readers import is_parquet
from zeus_nb.sources.files.readers.objects import plain_table
from zeus_nb.sources.files.snapshot import Snapshot


def read(path: Path, _dates: str | None) -> dict[str, Snapshot]:
    return {file_table_name(path): Snapshot.of(open_parquet(path, [path]) if is_parquet(path) else _read_arrow(path))}


def open_parquet(whole: Path, paths: Sequence[Path]) -> ds.Dataset:
    """The files as one table. Folders named like `year=2024` below `whole` become columns."""
    files = [str(path) for path in paths]
    options = {"partitioning": "hive", "partition_base_dir": str(whole)} if whole.is_dir() else {}
    try:
        dataset = ds.dataset(files, format="parquet", **options)
        if len(files) == 1:
            return dataset
        # Left alone, Arrow would take the first file's columns for those of all.
        schemas = [dataset.schema, *(part.physical_schema for part in dataset.get_fragments())]
        return ds.dataset(files, pa.unify_schemas(schemas, promote_options="permissive"), format="parquet", **options)
    except pa.ArrowException as error:
        reason = str(error).rpartition("': ")[2]
        raise DataError(f"{whole.name} cannot be read as Parquet: {reason}") from None


def _read_arrow(path: Path) -> pa.Table:
    try:
        return plain_table(ds.dataset(str(path), format="arrow").to_table())
    except pa.ArrowException:
        raise DataError(f"{path.name} is not an Arrow file, or is damaged. Save it again.") from None
