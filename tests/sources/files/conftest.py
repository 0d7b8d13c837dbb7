import asyncio
from pathlib import Path

import pytest

from zeus_nb.core.notices import Caution, listening
from zeus_nb.sources.files.source import FileSource
from zeus_nb.sql import Engine


class Connected:
    """An embedded source, used without an event loop."""

    def __init__(self, data, **options):
        self.source = FileSource(data, **options)

    @property
    def tables(self):
        return list(self.source.relations)

    @property
    def schema(self):
        return asyncio.run(self.source.schema())

    @property
    def keys(self):
        return {f"{key.table}.{key.column}": f"{key.target}.{key.target_column}" for key in self.schema.keys}

    def columns(self, table=None):
        (name,) = [table] if table else self.tables
        return asyncio.run(Engine().query(f'FROM "{name}"', self.source.relations)).data.to_pydict()

    def rows(self, sql):
        data = asyncio.run(Engine().query(sql, self.source.relations)).data
        return [tuple(row.values()) for row in data.to_pylist()]


@pytest.fixture
def connect():
    return Connected


@pytest.fixture
def read():
    """The columns of a file with this content."""

    def read(content, name="t.csv", **options):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Connected(name, **options).columns()

    return read


@pytest.fixture(autouse=True)
def cautions():
    """What the user has been told so far."""
    told = []
    with listening(lambda notice: told.append(notice.message) if isinstance(notice, Caution) else None):
        yield told
