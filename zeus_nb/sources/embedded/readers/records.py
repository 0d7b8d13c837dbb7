"""JSON and JSON Lines."""

import json

import pyarrow as pa

from zeus_nb.sources.embedded.names import file_table_name
from zeus_nb.sources.embedded.readers import NotTabularError
from zeus_nb.sources.embedded.snapshot import Snapshot


def read(path, dates):
    value = json.loads(path.read_bytes())
    if not isinstance(value, list):
        raise NotTabularError(f"{path.name} holds no list of records.")
    return {file_table_name(path): Snapshot.of(pa.Table.from_pylist(value))}
