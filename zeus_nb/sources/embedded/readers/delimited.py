"""CSV and its kin."""

from pathlib import Path

import duckdb

from zeus_nb.sources.embedded.names import file_table_name
from zeus_nb.sources.embedded.snapshot import Snapshot


def read(path: Path, _dates: str | None) -> dict[str, Snapshot]:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        table = connection.read_csv(str(path), sample_size=-1).to_arrow_table()
    return {file_table_name(path): Snapshot.of(table)}
