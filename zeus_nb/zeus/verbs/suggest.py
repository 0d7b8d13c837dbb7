"""Records whose names match what has been typed so far."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from zeus_nb.core.schema import Column
from zeus_nb.core.wording import clip
from zeus_nb.sources.base import Hit
from zeus_nb.sources.files.profile import SCAN_ROWS, is_text
from zeus_nb.zeus.verbs.entity import EntityTable
from zeus_nb.zeus.verbs.graph import RecordGraph
from zeus_nb.zeus.verbs.words import PREFIX, WHOLE, WordIndex, typed_words, word_index

_SHORTEST_WITH_A_TYPO = 4
_SUBTITLE_FIELDS = 3
_SUBTITLE_VALUE_LENGTH = 40
_LENGTHS = 256

Match = tuple[float, EntityTable, int]
"""A score from 0 to 1, and the record's type and place."""


def suggest(graph: RecordGraph, text: str, entity_type: str | None, limit: int) -> list[Hit]:
    """Every typed word must start a word of the name. If no name passes, one typo is forgiven."""
    entities = [graph.entity(entity_type)] if entity_type else _searched(graph)
    if not (words := typed_words(text)):
        return []
    for typo in (False, True) if sum(map(len, words)) >= _SHORTEST_WITH_A_TYPO else (False,):
        scores: dict[tuple[EntityTable, int], float] = {}
        for entity in entities:
            for field in _names(entity):
                for place, score in _best(word_index(entity, field), words, typo, limit):
                    scores[entity, place] = max(score, scores.get((entity, place), 0))
        if scores:
            best = sorted(scores.items(), key=lambda item: -item[1])[:limit]
            return _hits(graph, [(score, entity, place) for (entity, place), score in best])
    return []


def _searched(graph: RecordGraph) -> list[EntityTable]:
    """The types whose records have names. Only if there are none will any text do."""
    entities = [entity for entity in graph.entities if entity.size <= SCAN_ROWS] or graph.entities
    return [entity for entity in entities if _declared_names(entity)] or entities


def _declared_names(entity: EntityTable) -> list[str]:
    columns = (entity.table.column(name) for name in (entity.table.name_column, entity.table.id_column) if name)
    return list(dict.fromkeys(column.name for column in columns if column and is_text(column)))


def _names(entity: EntityTable) -> list[str]:
    """The fields that a record is known by, the one to show first."""
    declared = _declared_names(entity)
    if entity.table.name_column:
        return declared
    texts = [column for column in entity.table.columns if is_text(column) and column.name not in declared]
    most_varied = sorted(texts, key=lambda column: -(column.distinct or 0))[:1]
    return declared + [column.name for column in most_varied]


def _best(index: WordIndex, words: Sequence[str], typo: bool, limit: int) -> list[tuple[int, float]]:
    """The places and scores of the best rows: whole words before prefixes, first words before later, short first."""
    grades = [index.grades(word, typo=typo and len(word) > 2) for word in words]
    places = np.flatnonzero(reduce(np.minimum, grades) > 0)
    if typo:
        places = places[sum(each[places] < PREFIX for each in grades) <= 1]
    points = reduce(np.add, (each.take(places) for each in grades))
    merit = points.astype(np.int32) * _LENGTHS - index.lengths.take(places)
    if len(places) > limit:
        least = np.partition(merit, -limit)[-limit]
        kept = np.concatenate([np.flatnonzero(merit > least), np.flatnonzero(merit == least)[:limit]])[:limit]
        places, merit = places[kept], merit[kept]
    perfect = (WHOLE * len(words) + 1) * _LENGTHS - len(" ".join(words))
    return list(zip(places.tolist(), np.minimum(merit / perfect, 1).tolist(), strict=True))


def _hits(graph: RecordGraph, matches: Sequence[Match]) -> list[Hit]:
    hits = {}
    for entity in dict.fromkeys(entity for _, entity, _ in matches):
        scores = {place: score for score, owner, place in matches if owner is entity}
        places = np.array(list(scores))
        name, details = _names(entity)[0], _details(graph, entity)
        shown = entity.held([name, *details])
        rows = shown.take(places, [name, *details]).to_pylist()
        for place, row, key in zip(scores, rows, shown.doc_keys(places).to_pylist(), strict=True):
            values = (_detail(field, row[field]) for field in details if row[field] not in (None, ""))
            hits[entity, place] = Hit(
                id=key,
                name=row[name] or key,
                subtitle=" · ".join(values),
                entity_type=entity.name,
                score=round(scores[place], 4),
            )
    return [hits[entity, place] for _, entity, place in matches]


def _details(graph: RecordGraph, entity: EntityTable) -> list[str]:
    """The fields that best tell two records of one name apart: short text, then whatever else there is."""

    def rank(column: Column) -> int:
        if not is_text(column):
            return 3 if column.name == entity.table.id_column or graph.schema.key(entity.name, column.name) else 2
        longest = max(map(len, column.examples), default=0)
        return 0 if column.name == entity.table.id_column or 1 < longest <= _SUBTITLE_VALUE_LENGTH else 4

    name = _names(entity)[0]
    others = sorted((c for c in entity.table.columns if c.name != name and c.distinct != 0 and c.examples), key=rank)
    return [column.name for column in others if rank(column) == rank(others[0])][:_SUBTITLE_FIELDS]


def _detail(field: str, value: object) -> str:
    """Text speaks for itself; a number needs its field's name."""
    text = " ".join(value.split()) if isinstance(value, str) else f"{field} {value}"
    return clip(text, _SUBTITLE_VALUE_LENGTH)
