"""An index of the words in one text column, for search and suggestions. It is built when first asked for."""

from __future__ import annotations

import re
import threading
from bisect import bisect_left
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zeus_nb.core.notices import Working, notify
from zeus_nb.core.text import fold
from zeus_nb.errors import VerbError
from zeus_nb.sources.files.profile import SCAN_ROWS
from zeus_nb.sources.files.snapshot import Snapshot
from zeus_nb.sql import Workspace
from zeus_nb.zeus.verbs.entity import EntityTable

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

_building = threading.Lock()


def split_words(text: str) -> list[str]:
    """The words of a text, without their case and accents."""
    return _WORD.findall(fold(text).translate(_PLAIN))


def typed_words(text: str) -> list[str]:
    words = list(dict.fromkeys(split_words(text)))
    if len(words) > MAX_WORDS:
        raise VerbError(f"A search has at most {MAX_WORDS} words, and this has {len(words):,}. Keep the telling ones.")
    return words


def word_index(entity: EntityTable, field: str) -> WordIndex:
    if entity.size > SCAN_ROWS:
        raise VerbError(f"{entity.name} has over {SCAN_ROWS:,} rows, too many to search by word. Use sql with ILIKE.")
    with _building:  # Each keystroke would otherwise start a copy of the index that is still being built.
        return entity.snapshot.derive(WordIndex, entity.workspace, field)


class WordIndex:
    """The words in order, each followed by its rows, so the rows for a prefix are one slice."""

    def __init__(self, _: Workspace, snapshot: Snapshot, field: str) -> None:
        relation = snapshot.relation
        column = (relation if isinstance(relation, pa.Table) else relation.to_table([field]))[field]
        if len(column) > _ANNOUNCED_ROWS:
            notify(Working(f"Indexing the words of {field}"))
        texts = column.cast(pa.large_string()).combine_chunks().fill_null("")
        self.lengths: NDArray[np.uint8] = pc.utf8_length(texts).to_numpy().clip(max=255).astype(np.uint8)
        self._words, rows, ranks = _postings(texts)
        order = np.argsort(ranks, kind="stable")
        self._rows = rows[order].astype(np.int32)
        self._is_first = (np.diff(rows, prepend=-1) != 0)[order].view(np.uint8)
        self._starts = np.concatenate([[0], np.bincount(ranks, minlength=len(self._words)).cumsum()])

    def grades(self, word: str, *, typo: bool = False) -> NDArray[np.uint8]:
        """How well each row matches: 0 if it does not."""
        grades = np.zeros(len(self.lengths), np.uint8)
        first, end = self._span(word)
        whole = first + (first < end and self._words[first] == word)
        spans = [(*self._span(near), TYPO) for near in set(self._one_edit_from(word))] if typo else []
        for low, high, grade in [*spans, (whole, end, PREFIX), (first, whole, WHOLE)]:
            if low < high:
                found = slice(self._starts[low], self._starts[high])
                np.maximum.at(grades, self._rows[found], self._is_first[found] + np.uint8(grade))
        return grades

    def _span(self, prefix: str) -> tuple[int, int]:
        first = bisect_left(self._words, prefix)
        return first, bisect_left(self._words, prefix + _AFTER_EVERY_LETTER, first)

    def _one_edit_from(self, word: str) -> Iterator[str]:
        """A letter dropped, two swapped, one changed or one added. Only letters that some word has there are tried."""
        for at in range(len(word)):
            head, tail = word[:at], word[at + 1 :]
            place, end = self._span(head)
            if place == end:
                return
            yield head + tail
            yield head + tail[:1] + word[at] + tail[1:]
            while tail and place < end:
                letter = self._words[place][at : at + 1]
                yield from (head + letter + tail, head + letter + word[at:])
                place = self._span(head + letter)[1] if letter else place + 1


def _postings(texts: pa.Array) -> tuple[list[str], NDArray[np.int64], NDArray[np.int32]]:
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
