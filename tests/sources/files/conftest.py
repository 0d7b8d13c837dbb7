import asyncio
from pathlib import Path

import pytest

from zeus_nb.core.notices import Caution, listening
from zeus_nb.core.table import python_rows, python_values
from zeus_nb.sources.files.source import FileSource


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
        data = self._query(f'FROM "{name}"').data
        return dict(zip(data.column_names, map(python_values, data.columns), strict=True))

    def rows(self, sql):
        return python_rows(self._query(sql).data)

    def notes(self, sql):
        return self._query(sql).notes

    def _query(self, sql):
        return asyncio.run(self.source.backend.query(sql))


@pytest.fixture
def connect():
    return Connected


@pytest.fixture
def saved():
    """A connection to a file with this content."""

    def saved(content, name="t.csv", **options):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Connected(name, **options)

    return saved


@pytest.fixture
def read(saved):
    """The columns of a file with this content."""
    return lambda *arguments, **options: saved(*arguments, **options).columns()


@pytest.fixture(autouse=True)
def cautions():
    """What the user has been told so far."""
    told = []
    with listening(lambda notice: told.append(notice.message) if isinstance(notice, Caution) else None):
        yield told
