"""Suggests the records whose names match what has been typed so far, from an index of the words in a column."""

from __future__ import annotations

import re
import threading
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zeus_nb.core.notices import Working, notify
from zeus_nb.core.schema import Column, Schema, TableSchema
from zeus_nb.core.text import fold
from zeus_nb.core.wording import clip, first_few
from zeus_nb.errors import VerbError
from zeus_nb.sources.base import Hit
from zeus_nb.sources.files.profile import SCAN_ROWS, is_text, is_whole
from zeus_nb.sources.files.readers.objects import plain_table
from zeus_nb.sources.files.snapshot import Snapshot
from zeus_nb.sql import Workspace

MAX_WORDS = 32
"""The most words that one search may have."""

TYPO, PREFIX, WHOLE = 2, 4, 6
"""How well a typed word matches a word of a row. The row's first word earns one more."""

_ANNOUNCED_ROWS = 100_000
_AFTER_EVERY_LETTER = "\U0010ffff"
# Letters whose stroke is no separate accent, and apostrophes, which people leave out.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "'": "", "’": ""})
# Scripts that are written without spaces are matched a character at a time.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")

_SHORTEST_WITH_A_TYPO = 4
_SUBTITLE_FIELDS = 3
_SUBTITLE_VALUE_LENGTH = 40

# A posting is one word of one row, packed into a number so that the better suggestion is the smaller. From the top:
# a bit that is set unless it is the row's first word, the length of the row's text, and the row.
_LENGTH_SHIFT, _LATER_SHIFT = 32, 40
_ROW_MASK = 2**_LENGTH_SHIFT - 1
_LENGTHS = 2 ** (_LATER_SHIFT - _LENGTH_SHIFT)

WordSpan = tuple[int, int, int]
"""The words from one rank up to another, and how well they match a typed word."""

_building = threading.Lock()


def suggest(
    workspace: Workspace,
    schema: Schema,
    snapshots: Mapping[str, Snapshot],
    text: str,
    entity_type: str | None,
    limit: int,
) -> list[Hit]:
    """The best matches first. Every typed word must start a word of the name; if none does, one typo is forgiven."""
    tables = {table.name: table for table in _searched(schema, entity_type)}
    if not (words := typed_words(text)):
        return []
    for typo in (False, True) if sum(map(len, words)) >= _SHORTEST_WITH_A_TYPO else (False,):
        scores: dict[tuple[str, int], float] = {}
        for name, table in tables.items():
            for field in _name_fields(table):
                for row, score in word_index(workspace, table, snapshots[name], field).best(words, typo, limit):
                    scores[name, row] = max(score, scores.get((name, row), 0))
        if best := sorted(scores, key=lambda place: -scores[place])[:limit]:
            found = dict.fromkeys(name for name, _ in best)
            makers = {name: _HitMaker(workspace, schema, tables[name], snapshots[name]) for name in found}
            return [makers[name].hit(row, scores[name, row]) for name, row in best]
    return []


def key_column(table: TableSchema) -> str | None:
    """The column whose values name the records. Without one, a record is named by its row number."""
    column = table.column(table.id_column or "")
    return column.name if column and (is_text(column) or is_whole(column)) else None


def key_prefix(table: TableSchema) -> str:
    """What comes before the colon in a record's id, which is `table:key` or `table:#row`."""
    return table.name.replace(":", "%3A")


def _searched(schema: Schema, entity_type: str | None) -> list[TableSchema]:
    """The table that was asked for, else those whose records have names, else all of them."""
    if entity_type:
        if chosen := [table for table in schema.tables if table.name == entity_type]:
            return chosen
        names = first_few([table.name for table in schema.tables], 20)
        raise VerbError(f'There is no entity_type "{clip(str(entity_type), 60)}". The types are {names}.')
    tables = [table for table in schema.tables if (table.rows or 0) <= SCAN_ROWS] or list(schema.tables)
    return [table for table in tables if _declared_names(table)] or tables


def _declared_names(table: TableSchema) -> list[str]:
    columns = (table.column(name) for name in (table.name_column, table.id_column) if name)
    return list(dict.fromkeys(column.name for column in columns if column and is_text(column)))


def _name_fields(table: TableSchema) -> list[str]:
    """The fields that a record is known by, the one to show first."""
    declared = _declared_names(table)
    if table.name_column:
        return declared
    texts = [column for column in table.columns if is_text(column) and column.name not in declared]
    most_varied = sorted(texts, key=lambda column: -(column.distinct or 0))[:1]
    return declared + [column.name for column in most_varied]


def _subtitle_fields(schema: Schema, table: TableSchema, name: str) -> list[str]:
    """The fields that best tell two records of one name apart: short text, then whatever else there is."""

    def rank(column: Column) -> int:
        if not is_text(column):
            return 3 if column.name == table.id_column or schema.key(table.name, column.name) else 2
        longest = max(map(len, column.examples), default=0)
        return 0 if column.name == table.id_column or 1 < longest <= _SUBTITLE_VALUE_LENGTH else 4

    others = sorted((c for c in table.columns if c.name != name and c.distinct != 0 and c.examples), key=rank)
    return [column.name for column in others if rank(column) == rank(others[0])][:_SUBTITLE_FIELDS]


class _HitMaker:
    """Makes hits of one table's rows."""

    def __init__(self, workspace: Workspace, schema: Schema, table: TableSchema, snapshot: Snapshot) -> None:
        self._table, self._name, self._key = table, _name_fields(table)[0], key_column(table)
        self._details = _subtitle_fields(schema, table, self._name)
        fields = dict.fromkeys(filter(None, [self._name, self._key, *self._details]))
        self._columns = snapshot.derive(_columns_in_memory, workspace, *fields)

    def hit(self, row: int, score: float) -> Hit:
        values = {field: column[row].as_py() for field, column in self._columns.items()}
        key = f"{key_prefix(self._table)}:{values[self._key] if self._key else f'#{row}'}"
        details = (_detail(field, values[field]) for field in self._details if values[field] not in (None, ""))
        return Hit(
            id=key,
            name=values[self._name] or key,
            subtitle=" · ".join(details),
            entity_type=self._table.name,
            score=round(score, 4),
        )


def _columns_in_memory(_: Workspace, snapshot: Snapshot, *fields: str) -> dict[str, pa.ChunkedArray]:
    """A keystroke must not wait for a file to be read."""
    relation = snapshot.relation
    data = relation if isinstance(relation, pa.Table) else plain_table(relation.to_table(list(fields)))
    return {field: data[field] for field in fields}


def _detail(field: str, value: object) -> str:
    """One part of a subtitle. Anything but text comes after its field's name."""
    text = " ".join(value.split()) if isinstance(value, str) else f"{field} {value}"
    return clip(text, _SUBTITLE_VALUE_LENGTH)


def split_words(text: str) -> list[str]:
    """The words of a text, without their case and accents."""
    return _WORD.findall(fold(text).translate(_PLAIN))


def typed_words(text: str) -> list[str]:
    words = list(dict.fromkeys(split_words(text)))
    if len(words) > MAX_WORDS:
        raise VerbError(f"A search has at most {MAX_WORDS} words, and this has {len(words):,}. Keep the telling ones.")
    return words


def word_index(workspace: Workspace, table: TableSchema, snapshot: Snapshot, field: str) -> WordIndex:
    """The index of a text column, built when it is first asked for."""
    if (table.rows or 0) > SCAN_ROWS:
        raise VerbError(f"{table.name} has over {SCAN_ROWS:,} rows, too many to search by word. Use sql with ILIKE.")
    with _building:  # Each keystroke would otherwise start a copy of the index that is still being built.
        return snapshot.derive(WordIndex, workspace, field)


class WordIndex:
    """Which rows have each word, and which words each row has. A word's rank is its place in the sorted words."""

    def __init__(self, workspace: Workspace, snapshot: Snapshot, field: str) -> None:
        column = _columns_in_memory(workspace, snapshot, field)[field]
        if len(column) > _ANNOUNCED_ROWS:
            notify(Working(f"Indexing the words of {field}"))
        texts = column.cast(pa.large_string()).combine_chunks().fill_null("")
        self.lengths: NDArray[np.uint8] = pc.utf8_length(texts).to_numpy().clip(max=_LENGTHS - 1).astype(np.uint8)
        self._words, rows, self._ranks = _words_by_row(texts)
        self._row_starts = _starts(rows, len(texts))
        postings = (np.diff(rows, prepend=-1) == 0).astype(np.int64) << _LATER_SHIFT
        postings |= self.lengths[rows].astype(np.int64) << _LENGTH_SHIFT | rows
        # In the order of their words, so that the postings for a prefix are one slice.
        self._postings: NDArray[np.int64] = postings[np.argsort(self._ranks, kind="stable")]
        self._word_starts = _starts(self._ranks, len(self._words))

    def grades(self, word: str) -> NDArray[np.uint8]:
        """How well each row of the table matches: 0 if it does not."""
        grades = np.zeros(len(self.lengths), np.uint8)
        for span in self._spans(word, typo=False):
            postings = self._postings_of(span)
            np.maximum.at(grades, postings & _ROW_MASK, (span[2] + 1 - (postings >> _LATER_SHIFT)).astype(np.uint8))
        return grades

    def best(self, words: Sequence[str], typo: bool, limit: int) -> list[tuple[int, float]]:
        """The best rows that match every word, each with a score up to 1.

        Whole words come before prefixes, first words before later ones, and short texts before long.
        """
        spans = [self._spans(word, typo and len(word) > 2) for word in words]
        if not all(spans):
            return []
        rows = self._candidates(spans, limit)
        grades = self._grades_of(rows, spans)
        matching = grades.all(axis=0) & ((grades < PREFIX).sum(axis=0) <= 1)
        rows = rows[matching]
        merit = grades[:, matching].sum(axis=0, dtype=np.int64) * _LENGTHS - self.lengths[rows]
        kept = np.argsort(-merit, kind="stable")[:limit]
        perfect = (WHOLE * len(words) + 1) * _LENGTHS - len(" ".join(words))
        return list(zip(rows[kept].tolist(), np.minimum(merit[kept] / perfect, 1).tolist(), strict=True))

    def _candidates(self, spans: Sequence[list[WordSpan]], limit: int) -> NDArray[np.int64]:
        """A few rows, in order, that include the best: those of the rarest word, or the best of a lone word's."""
        by_word = [list(map(self._postings_of, own)) for own in spans]
        rarest = min(by_word, key=lambda parts: sum(map(len, parts)))
        parts = [_least(part, limit) for part in rarest] if len(spans) == 1 else rarest
        return _distinct_rows(np.concatenate(parts))

    def _grades_of(self, rows: NDArray[np.int64], spans: Sequence[list[WordSpan]]) -> NDArray[np.uint8]:
        """For each typed word, how well each of these rows matches it."""
        counts = self._row_starts[rows + 1] - self._row_starts[rows]
        firsts = counts.cumsum() - counts
        ranks = self._ranks[np.repeat(self._row_starts[rows] - firsts, counts) + np.arange(counts.sum())]
        grades = []
        for own in spans:
            by_rank = np.zeros(len(self._words), np.uint8)
            for low, high, grade in own:
                by_rank[low:high] = grade
            found = by_rank[ranks]
            found[firsts] += found[firsts] > 0
            grades.append(np.maximum.reduceat(found, firsts))
        return np.stack(grades)

    def _spans(self, word: str, typo: bool) -> list[WordSpan]:
        """The words that a typed word matches, the better matches last."""
        first, end = self._starting(word)
        whole = first + (first < end and self._words[first] == word)
        near = [(*self._starting(near), TYPO) for near in set(self._one_edit_from(word))] if typo else []
        return [span for span in [*near, (whole, end, PREFIX), (first, whole, WHOLE)] if span[0] < span[1]]

    def _postings_of(self, span: WordSpan) -> NDArray[np.int64]:
        return self._postings[self._word_starts[span[0]] : self._word_starts[span[1]]]

    def _starting(self, prefix: str) -> tuple[int, int]:
        first = bisect_left(self._words, prefix)
        return first, bisect_left(self._words, prefix + _AFTER_EVERY_LETTER, first)

    def _one_edit_from(self, word: str) -> Iterator[str]:
        """A letter dropped, two swapped, one changed or one added. Only letters that some word has there are tried."""
        for at in range(len(word)):
            head, tail = word[:at], word[at + 1 :]
            place, end = self._starting(head)
            if place == end:
                return
            yield head + tail
            yield head + tail[:1] + word[at] + tail[1:]
            while tail and place < end:
                letter = self._words[place][at : at + 1]
                yield from (head + letter + tail, head + letter + word[at:])
                place = self._starting(head + letter)[1] if letter else place + 1


def _least(postings: NDArray[np.int64], limit: int) -> NDArray[np.int64]:
    """The best postings, enough for `limit` rows. One row may have several."""
    count = 2 * limit
    while count < len(postings):
        least = np.partition(postings, count)[:count]
        if len(_distinct_rows(least)) >= limit:
            return least
        count *= 4
    return postings


def _distinct_rows(postings: NDArray[np.int64]) -> NDArray[np.int64]:
    rows = np.sort(postings & _ROW_MASK)
    return rows.compress(np.append(True, rows[1:] != rows[:-1]))


def _starts(groups: NDArray[np.integer[Any]], count: int) -> NDArray[np.int64]:
    """Where each group would start if the items were sorted by group, and where the last would end."""
    return np.append(0, np.bincount(groups, minlength=count).cumsum())


def _words_by_row(texts: pa.Array) -> tuple[list[str], NDArray[np.int64], NDArray[np.int32]]:
    """The different words in order; and for each word of each row, that row and the word's rank."""
    pieces = pc.ascii_split_whitespace(pc.ascii_lower(texts))
    spellings = pieces.flatten().dictionary_encode()
    # Each spelling is folded once, however many rows have it, and most need no folding.
    folded = [
        [text] if text.isascii() and text.isalnum() else split_words(text) for text in spellings.dictionary.to_pylist()
    ]
    lists = pa.array(folded, pa.large_list(pa.large_string()))
    words = lists.flatten().dictionary_encode()
    order = pc.array_sort_indices(words.dictionary).to_numpy()
    ranks = np.argsort(order).astype(np.int32)[words.indices.to_numpy()]
    found = pa.LargeListArray.from_arrays(lists.offsets, ranks).take(spellings.indices)
    rows = pc.list_parent_indices(pieces).to_numpy()[pc.list_parent_indices(found).to_numpy()]
    return words.dictionary.take(order).to_pylist(), rows, found.flatten().to_numpy()
