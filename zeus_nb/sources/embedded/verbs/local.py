"""What the embedded source hands its catalog, verbs and suggestions to."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from zeus_nb.protocol.catalog import Catalog
from zeus_nb.sources.embedded.verbs.catalog import build_catalog

if TYPE_CHECKING:
    from zeus_nb.protocol.schema import Schema
    from zeus_nb.sources.embedded.source import EmbeddedSource


class LocalVerbs:
    def __init__(self, source: EmbeddedSource) -> None:
        self._source = source
        self._catalog: tuple[Schema, Catalog] | None = None

    async def catalog(self, mode: str) -> Catalog:
        """The same object for as long as the schema and the mode are the same."""
        schema, kept = await self._source.schema(), self._catalog
        if kept is None or kept[0] is not schema or kept[1].mode != mode:
            kept = self._catalog = schema, await asyncio.to_thread(build_catalog, schema, mode)
        return kept[1]
