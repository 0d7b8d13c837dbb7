"""Finds the rows of a table that sum up others: totals, subtotals and averages.

Neither a label nor arithmetic is proof alone: a firm may be called Total, and a real row may add up by chance. So a
row is weighed by three things: how plainly it is labelled, whether it adds up, and whether it has details of its own,
such as a country, as records do.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zeus_nb.core.names import words
from zeus_nb.sources.files.readers import numbers
from zeus_nb.sources.files.readers.cells import MISSING, UNSAVED, is_value

Figures = NDArray[np.float64]

_SURE = (
    "grand totals?|sub-? ?tota(?:ls?|le|al)|sous-total|total g[eé]n[eé]ral|total geral|zwischensumme|gesamtsumme"
    "|gesamtergebnis|insgesamt|eindtotaal|yhteensä|összesen|celkem|razem|ogółem|i alt|toplam|jumlah|tổng cộng"
    "|итого?|всего|усього|разом|σύνολο|المجموع|الإجمالي|合计|合計|总计|總計|総計|小计|小計|합계|총계|소계"
    "|总和|總和|共计|^[计計]$"
)
_ALSO_NAMES = "totals?|totale|totaal|totalt|totaux|sum|summe|summa|suma|soma|somme|gesamt|ergebnis"
_ALSO_CATEGORIES = "all|alle|tous|todos|overall|combined|ensemble|world|worldwide|global|ytd"
_ANY = f"{_SURE}|{_ALSO_NAMES}|{_ALSO_CATEGORIES}"
_LABEL = rf"(?i)(?:^|[ -@[-`])(?:{_ANY})(?:[ -@[-`：（]|$)|[合总總総小][计計]$"
_FILLERS = re.compile(r"\b(?:for|of|the|year|ytd|fy\d*|q\d|\d+)\b|[\W_]")
# The names of columns in which Total may well be a firm, and of those in which it could be.
_FIRMS = re.compile("firm|compan|brand|supplier|vendor|operator|issuer|employer|unternehmen|entreprise", re.IGNORECASE)
_NAMES = re.compile(f"{_FIRMS.pattern}|customer|client|store|shop|station|product|name", re.IGNORECASE)

_STATISTICS: dict[str, Callable[[Figures], float]] = {
    "average|avg|mean|durchschnitt|mittelwert|moyenne|promedio|m[eé]dia|gemiddelde|среднее|平均值?|평균": np.mean,
    "median[ae]?": np.median,
    "min(?:imum)?": np.min,
    "max(?:imum)?": np.max,
    "count": len,
}
_KEY_WORDS = frozenset({"id", "no", "nr", "code", "zip", "rank", "year", "quarter"})
_TELLING_DIGITS = 6
"""So many digits do not add up by chance."""
_DETAILS_OF_A_RECORD = 3
_FOOT_ROWS = 8
_EDGE_ROWS, _EDGE_COLUMNS = 1_000, 60
_NESTED_GROUPS = 50


class _Label(Enum):
    SURE = auto()
    """`Grand total`, `合计`, or `North Total` beside North."""
    LIKELY = auto()
    """`Total`, `TOTAL 2024`, or `Total sales` in a table of sales."""
    MENTION = auto()
    """`Total revenue`, but also `Total Wine`; `All`, which may be a category."""
    NONE = auto()
    """It lacks what the other rows are labelled with."""


@dataclass(frozen=True)
class _PossibleTotal:
    label: _Label
    column: int = -1
    family: str = ""
    """Rows with labels of one form are judged together."""


@dataclass(frozen=True)
class Totals:
    rows: frozenset[int] = frozenset()
    doubtful: frozenset[int] = frozenset()
    """Rows that are kept as records, though they may be totals."""


def find_totals(grid: pa.Table, marks: numbers.Marks) -> Totals:
    """The summary rows of a grid of text whose columns have their names."""
    if len(grid) < 2 or grid.num_columns < 2:
        return Totals()
    if len(grid) > 2 * _EDGE_ROWS or grid.num_columns > _EDGE_COLUMNS:
        # A large table that has any shows one near its start or its end.
        left = grid.select(range(min(grid.num_columns, _EDGE_COLUMNS)))
        ends = pa.concat_tables([left[:_EDGE_ROWS], left[max(_EDGE_ROWS, len(left) - _EDGE_ROWS) :]])
        if not _Sheet(ends, marks).may_have_totals():
            return Totals()
    return _Sheet(grid, marks).totals()


class _Sheet:
    """A grid whose columns are sorted into figures and those that describe a row."""

    def __init__(self, grid: pa.Table, marks: numbers.Marks) -> None:
        self._grid, self._marks, self._rows = grid, marks, len(grid)
        self._measures: list[int] = []
        self._details: list[int] = []
        for place, column in enumerate(grid.columns):
            cells = [cell for cell in column[:30].to_pylist() if cell and cell not in MISSING and cell != UNSAVED]
            counts_rows = place == 0 and cells[:3] in (["0", "1", "2"], ["1", "2", "3"]) and grid.num_columns > 2
            is_key = counts_rows or not _KEY_WORDS.isdisjoint(words(grid.field(place).name)[-1:])
            if not is_key and 2 * sum(map(numbers.is_number, cells)) >= len(cells):
                self._measures.append(place)
            elif column.null_count <= 0.4 * len(grid):
                self._details.append(place)
        if not self._details and len(self._measures) > 1:  # The first column must be the label.
            self._details = [self._measures.pop(0)]

    def may_have_totals(self) -> bool:
        ends = (0, self._rows - 1)
        if not self._measures:
            return False
        if not all(self._is_record(row, candidate, adds_up=True) for row, candidate in self._labelled.items()):
            return True
        sums = np.nansum(self._figures, axis=0)
        outsized = ((self._figures[ends, :] > 0.45 * sums) & (sums > 0)).any()
        return bool(outsized or any(map(self._statistic, ends)) or self._unlabelled.keys() & ends)

    def totals(self) -> Totals:
        if not self._measures:
            return Totals()
        statistics = set(self._statistic_rows())
        self._figures[list(statistics)] = np.nan
        last_with_figures = np.flatnonzero(~np.isnan(self._figures).all(axis=1))[-1:]
        edges = {0, self._rows - 1, *last_with_figures.tolist()}
        candidates = {row: each for row, each in (self._unlabelled | self._labelled).items() if row not in statistics}
        adding = self._adding_up(candidates)
        found = set(self._judge(candidates, adding, edges))
        doubtful = {row for row in self._labelled if row in adding or (row in edges and self._is_doubtful(row))}
        for row in () if found else edges - self._labelled.keys():
            digits = self._digits_that_add_up(row)
            if digits >= _TELLING_DIGITS and self._rows > 4:
                found.add(row)
            elif 2 * digits >= _TELLING_DIGITS:
                doubtful.add(row)
        return Totals(frozenset(found | statistics), frozenset(doubtful - found))

    def _judge(self, candidates: dict[int, _PossibleTotal], adding: set[int], edges: set[int]) -> Iterator[int]:
        families = defaultdict(list)
        for row, candidate in candidates.items():
            families[candidate.column, candidate.family].append(row)
        for family in families.values():
            # A lone subtotal is borne out by a grand total that adds up without it.
            regular = 2 * len(adding.intersection(family)) > len(family) and len(adding) > 1
            yield from (at for at in family if self._is_total(at, candidates[at], at in adding, at in edges, regular))

    def _is_total(self, row: int, candidate: _PossibleTotal, adds_up: bool, at_edge: bool, regular: bool) -> bool:
        """`regular` says that most rows with such a label add up."""
        if self._is_record(row, candidate, adds_up):
            return False
        heading = self._grid.field(candidate.column).name
        blanks = any(self._cell(row, place) is None for place in self._details)
        match candidate.label:
            case _Label.SURE:
                return True
            case _Label.LIKELY if adds_up:
                return at_edge or regular or blanks or not _NAMES.search(heading)
            case _Label.LIKELY:
                return regular or (at_edge and (blanks or self._is_stale_total(row, heading)))
            case _Label.MENTION:
                return adds_up and (regular or blanks or (at_edge and not _NAMES.search(heading)))
            case _:
                return adds_up and (regular or at_edge)

    def _is_record(self, row: int, candidate: _PossibleTotal, adds_up: bool) -> bool:
        """Whether a row's own details outweigh its label. A total that adds up may bear the report's date."""
        if adds_up and candidate.label is _Label.SURE:
            return False
        # Among many rows some add up by chance. One that is described in full needs more than a word to be a total.
        cells = [self._cell(row, place) for place in set(self._details) - {candidate.column}]
        described = sum(bool(text) and not re.match(rf"(?i)\W*(?:{_ANY})\b", text or "") for text in cells)
        if candidate.label in (_Label.MENTION, _Label.NONE) and described >= _DETAILS_OF_A_RECORD:
            return True
        return self._has_own_details(row, candidate.column, not adds_up or candidate.label is _Label.MENTION)

    def _is_doubtful(self, row: int) -> bool:
        candidate = self._labelled[row]
        return candidate.label is not _Label.MENTION and not self._has_own_details(row, candidate.column, True)

    def _is_stale_total(self, row: int, heading: str) -> bool:
        """Whether a first or last row called Total is one, though it does not add up. `heading` is over its label."""
        own, others = self._figures[row], np.delete(self._figures, list(self._labelled), axis=0)
        if np.isnan(own).all():
            return True
        sums, greatest = np.nancumsum(others, axis=0), np.nan_to_num(np.abs(others)).max(axis=0, initial=0)
        if not len(sums):
            return False
        near = (np.abs(own - sums[-1]) <= 0.1 * np.abs(sums[-1])).any() or np.isclose(sums[1:], own).any()
        if near or _FIRMS.search(heading):
            return bool(near)
        return bool((np.abs(own) > greatest).any() or (row > 0 and not _NAMES.search(heading)))

    def _adding_up(self, candidates: dict[int, _PossibleTotal]) -> set[int]:
        """The candidates that are the sum of the records above them, or below them, back to another candidate."""
        found: set[int] = set()
        for upwards in (False, True, False) if candidates else ():
            figures = np.nan_to_num(self._figures)
            figures[list(found)] = 0
            running = np.cumsum(figures[::-1] if upwards else figures, axis=0)
            removed = np.zeros(len(self._measures))
            starts = [(-1, removed)]
            for row in sorted(candidates, reverse=upwards):
                step = self._rows - 1 - row if upwards else row
                before = running[step] - figures[row] - removed
                runs = {step - start - 1: before - base for start, base in (starts[0], *starts[-_NESTED_GROUPS:])}
                if row not in found and self._is_sum(row, runs, candidates[row]):
                    found.add(row)
                    removed = removed + figures[row]
                starts.append((step, running[step] - removed))
        return found

    def _is_sum(self, row: int, runs: dict[int, Figures], candidate: _PossibleTotal) -> bool:
        """Whether the row is the sum of one of these runs of rows, which are given by their lengths."""
        lengths, columns = np.array(list(runs)), np.count_nonzero(np.nan_to_num(self._figures[row]))
        agreeing = self._agrees(row, np.array(list(runs.values())), max(runs)).sum(axis=1)
        # A column of rates does not add up. But any two rows may have one figure in common.
        longer = (lengths > 1) & (agreeing >= (columns / 2 if candidate.label is _Label.NONE else 1))
        # Records repeat too, so the copy of one row is a subtotal only under a label of its own.
        plain = candidate.label is not _Label.NONE and not self._is_repeated(row, candidate.column)
        return bool(columns and (longer | ((lengths == 1) & (agreeing == columns) & plain)).any())

    def _is_repeated(self, row: int, place: int) -> bool:
        return any(self._cell(at, place) == self._cell(row, place) for at in (row - 1, row + 1) if 0 <= at < self._rows)

    def _agrees(self, row: int, expected: Figures, terms: int) -> NDArray[np.bool_]:
        """The figures shown are rounded, and their total may have been taken before that."""
        own = self._figures[row]
        decimals = (re.search(r"[.,](\d\d?)\D*$", self._cell(row, place) or "") for place in self._measures)
        steps = np.array([10.0 ** -len(found[1]) if found else 1.0 for found in decimals])
        slack = np.minimum(steps * np.sqrt(terms), np.abs(own) / 100)
        return np.asarray((np.abs(expected - own) <= slack) & (own != 0))

    def _digits_that_add_up(self, row: int) -> int:
        """For a row whose label says nothing: how many digits agree with the sum of the others. Few may by chance."""
        own = self._figures[row]
        exact = np.isclose(np.nansum(self._figures, axis=0) - own, own, rtol=1e-9, atol=0)
        if self._rows < 4 or 2 * exact.sum() < np.count_nonzero(np.nan_to_num(own)):
            return 0
        digits = sum(map(len, {f"{abs(value):.12g}".replace(".", "").strip("0") for value in own[exact]}))
        described = sum(self._cell(row, place) is not None for place in self._details)
        return 0 if described > 1 else digits * (2 if described < len(self._details) else 1)

    def _statistic_rows(self) -> Iterator[int]:
        """Rows at the foot, or the first, that say that they are an average or the like, and are."""
        foot = [0] * (self._rows > 3) + list(range(max(2, self._rows - _FOOT_ROWS), self._rows))
        named = {row: statistic for row in foot if (statistic := self._statistic(row))}
        found: list[int] = []
        for row, statistic in named.items():
            end = row or self._rows
            records = np.delete(self._figures[:end], [at for at in (*self._labelled, *found, row) if at < end], axis=0)
            columns = (column[~np.isnan(column)] for column in records.T)
            expected = np.array([statistic(column) if len(column) else np.nan for column in columns])
            # Max may be a person, and Average a rating.
            in_company = len(named) > 1 or any(at in self._labelled for at in foot)
            at_edge = statistic in (np.mean, np.median) and (not row or np.isnan(self._figures[row + 1 :]).all())
            under_total = row - 1 in self._labelled and self._labelled[row - 1].label is not _Label.MENTION
            follows = row - 1 in found or (under_total and at_edge)
            rounded = np.isclose(np.round(expected), self._figures[row]).any() and self._figures[row].max() >= 10
            if follows or ((in_company or at_edge) and (rounded or self._agrees(row, expected, 1).any())):
                found.append(row)
                yield row

    def _statistic(self, row: int) -> Callable[[Figures], float] | None:
        for place in range(self._grid.num_columns):
            text = self._without_fillers(re.sub(_ALSO_NAMES, "", (self._cell(row, place) or "").lower()))
            for pattern, statistic in _STATISTICS.items() if text else ():
                if re.match(rf"(?:{pattern})\b", text) and not self._has_own_details(row, place, True):
                    return statistic
        return None

    @cached_property
    def _labelled(self) -> dict[int, _PossibleTotal]:
        found: dict[int, _PossibleTotal] = {}
        places = range(self._grid.num_columns)[::-1]
        cells = pa.chunked_array([chunk for place in places for chunk in self._grid.column(place).chunks], pa.string())
        for index in pc.indices_nonzero(pc.match_substring_regex(cells, _LABEL)).to_pylist():
            column, row = divmod(index, self._rows)
            if len(text := cells[index].as_py().lower()) <= 50:
                found[row] = self._candidate(row, places[column], text)
        return found

    def _candidate(self, row: int, place: int, text: str) -> _PossibleTotal:
        sure = re.search(_SURE, text)
        rest = self._without_fillers(re.sub(rf"{_SURE}|\b(?:{_ALSO_NAMES})\b", " ", text))
        if not sure and not re.search(rf"\b(?:{_ALSO_NAMES})\b|[计計]$", text):
            return _PossibleTotal(_Label.MENTION, place, text)
        if not rest:
            return _PossibleTotal(
                _Label.SURE if sure or text.endswith(":") else _Label.LIKELY, place, re.sub(r"\d", "", text)
            )
        beside = (at for at in (row - 1, row + 1) if 0 <= at < self._rows)
        groups = {
            self._without_fillers((self._cell(at, each) or "").lower()) for at in beside for each in self._details
        }
        return _PossibleTotal(_Label.SURE if sure or rest in groups else _Label.MENTION, place)

    @cached_property
    def _unlabelled(self) -> dict[int, _PossibleTotal]:
        """Rows that lack the last detail that the others have, if they are few."""
        rows = pc.indices_nonzero(self._grid.column(self._details[-1]).is_null()).to_pylist() if self._details else []
        return dict.fromkeys(rows if len(rows) <= 20 * _EDGE_ROWS else rows[-1:], _PossibleTotal(_Label.NONE))

    def _has_own_details(self, row: int, label: int, values_too: bool) -> bool:
        """Whether something describes the row that it does not share with its neighbours, as a subtotal would.

        Dates and ids count only with `values_too`.
        """
        neighbours = [at for at in (row - 1, row + 1) if 0 <= at < self._rows]
        for place in set(self._details) - {label}:
            text = self._cell(row, place)
            if not text or text in MISSING or re.match(rf"(?i)\W*(?:{_ANY})\b|\(|\d+ [a-z]+s$", text):
                continue
            if (values_too or not is_value(text)) and all(text != self._cell(at, place) for at in neighbours):
                return True
        return False

    def _without_fillers(self, text: str) -> str:
        """What a label says besides years and the table's own column names."""
        return " ".join(word for word in _FILLERS.sub(" ", text).split() if word.rstrip("s") not in self._own_words)

    @cached_property
    def _own_words(self) -> set[str]:
        return {word.rstrip("s") for name in self._grid.column_names for word in re.findall(r"[^\W_]+", name.lower())}

    @cached_property
    def _figures(self) -> Figures:
        found = np.column_stack([numbers.figures(self._grid.column(place), self._marks) for place in self._measures])
        found[np.abs(found) > 1e100] = np.nan  # Their sums would overflow.
        return found

    def _cell(self, row: int, place: int) -> str | None:
        text: str | None = self._grid.column(place)[row].as_py()
        return text
