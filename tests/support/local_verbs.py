"""The embedded source's verbs, for tests that block."""

import asyncio

from zeus_nb.sources.files.source import FileSource
from zeus_nb.sql import to_pandas


class Local:
    def __init__(self, data, **options):
        self.source = FileSource(data, **options)

    def table(self, verb, arguments):
        return asyncio.run(self.source.call(verb, arguments, "analytics"))

    def df(self, verb, arguments):
        return to_pandas(self.table(verb, arguments).data)

    def find(self, entity_type, **arguments):
        return self.df("find", {"entity_type": entity_type, **arguments})

    def suggest(self, text, entity_type=None, limit=8):
        return asyncio.run(self.source.suggest(text, entity_type, limit))
