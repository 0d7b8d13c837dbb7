"""A short text that changes when a result does, but not with float noise."""

import hashlib

import numpy as np
import pyarrow as pa

from zeus_nb.sql.database import Workspace

# Parallel sums differ in their last bits. About nine digits are kept, and the odd offset moves the rounding
# boundaries away from round numbers, where real values gather.
_NOISE_BITS = 20
_OFFSET = 0x9E377

# MD5 is the same in every DuckDB release, so a shared plan still matches; `hash` is far quicker on many rows.
_PORTABLE_CELLS = 10_000
_ORDERED_ROWS = 10_000


def fingerprint(workspace: Workspace, data: pa.Table) -> str:
    total = 0
    if data.num_rows and data.num_columns:
        rows = pa.table({f"c{index}": _without_noise(column) for index, column in enumerate(data.columns)})
        row_hash = "md5_number_lower(t::VARCHAR)" if data.num_rows * data.num_columns <= _PORTABLE_CELLS else "hash(t)"
        total = workspace.fetch(f"SELECT sum({row_hash}) FROM zeus_rows t", zeus_rows=rows)[0][0].as_py()
    return hashlib.sha256(repr((data.column_names, data.num_rows, int(total))).encode()).hexdigest()[:32]


def order_fingerprint(workspace: Workspace, data: pa.Table) -> str:
    """The same only for the same rows in the same order. A sentence speaks of the ends, so a long middle is skipped."""
    ends = _ORDERED_ROWS // 2
    if data.num_rows > _ORDERED_ROWS:
        data = pa.concat_tables([data.slice(0, ends), data.slice(data.num_rows - ends)])
    return fingerprint(workspace, data.append_column("place", pa.array(np.arange(data.num_rows))))


def _without_noise(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.int64())  # Its text would depend on the machine's zone.
    if pa.types.is_decimal256(column.type):
        return column.cast(pa.string())  # DuckDB has no decimal so wide.
    if not pa.types.is_floating(column.type):
        return column
    values = column.cast(pa.float64()).to_numpy() + 0.0
    bits = values.view(np.int64)
    # A whole number has no noise, and a large one needs every digit.
    exact = (values == np.trunc(values)) & (np.abs(values) >= 2**31) & (np.abs(values) < 2**53)
    return pa.array(np.where(exact, bits, (bits + _OFFSET) >> _NOISE_BITS), mask=np.isnan(values))
