"""SQLite and DuckDB files, with their keys. They are opened read-only, and closed as soon as a table is read."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from zeus_nb.engine import quote_name
from zeus_nb.errors import DataError
from zeus_nb.protocol.schema import Key
from zeus_nb.sources.embedded.readers.objects import as_text, plain_table, to_array
from zeus_nb.sources.embedded.snapshot import Snapshot


def read(path, dates):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
        names = [n for (n,) in db.execute("SELECT name FROM sqlite_master WHERE type='table' AND name NOT LIKE 'sqlite_%'")]
        low = {n.lower(): n for n in names}
        info = {n: db.execute("SELECT name, pk FROM pragma_table_info(?)", [n]).fetchall() for n in names}
        col = lambda t, c: next(x for x, pk in info[t] if (x.lower() == c.lower() if c else pk))
        out = {}
        for n in names:
            rows = db.execute(f"SELECT * FROM {quote_name(n)}").fetchall()
            cols = list(zip(*rows)) or [()] * len(info[n])
            arrays = [a if (a := to_array(list(c))) is not None else pa.array([None if v is None else as_text(v) for v in c]) for c in cols]
            fks = db.execute('SELECT "from", "table", "to" FROM pragma_foreign_key_list(?) GROUP BY id HAVING count(*)=1', [n])
            keys = tuple(Key(table=n, column=col(n, a), target=low[t.lower()], target_column=col(low[t.lower()], b)) for a, t, b in fks if t.lower() in low)
            pk = [c for c, p in info[n] if p]
            out[n] = Snapshot(partial(plain_table, pa.table(arrays, [c for c, _ in info[n]])), primary_key=pk[0] if len(pk) == 1 else None, keys=keys)
        return out
