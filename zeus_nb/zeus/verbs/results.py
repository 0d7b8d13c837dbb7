"""What a verb gives, before it becomes a table or a reply."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zeus_nb.errors import VerbError
from zeus_nb.zeus.protocol.arguments import shown
from zeus_nb.zeus.verbs.entity import EntityTable, Numbers


@dataclass(frozen=True, kw_only=True, eq=False)
class Records:
    """Records in order, of one type or several. No field has been read yet."""

    refs: Numbers
    """Each record's type and place in one number, which only the call's `Graph` understands."""
    asked: tuple[EntityTable, ...] = ()
    """The types that were asked for, whose fields may be read even if no record of theirs was found."""
    fields: tuple[str, ...] | None = None
    """None stands for all of them."""
    scores: NDArray[np.float64] | None = None
    is_sorted: bool = False
    """They are in the order of a sort key, so that the first few are a top N and not a sample."""
    total: int | None = None
    """How many there were before a limit."""
    missing: tuple[str, ...] = ()
    """The ids that name no record."""
    cut: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.refs)

    @property
    def remarks(self) -> tuple[str, ...]:
        """The notes, with one for any ids that name no record."""
        if not self.missing:
            return self.notes
        return (*self.notes, f"{len(self.missing):,} of the ids named no record, such as {shown(self.missing[0])}.")

    def pick(self, which: NDArray[np.int64] | NDArray[np.bool_] | slice) -> Self:
        return replace(self, refs=self.refs[which], scores=None if self.scores is None else self.scores[which])

    def first(self, limit: int | None) -> Self:
        """No more than `limit` of them. If that drops any, the result says so."""
        total = self.total or len(self)
        if limit is None or total <= limit:
            return replace(self, total=total)
        reason = f"Only the first {limit:,} of {total:,} records were kept. Raise the limit, or narrow the call."
        return replace(self.pick(slice(limit)), total=total, cut=(*self.cut, reason))

    def distinct(self) -> Self:
        return self.pick(np.sort(np.unique(self.refs, return_index=True)[1]))


@dataclass(frozen=True, kw_only=True, eq=False)
class PlainRows:
    """Rows that are not records: a count, counts by group, a description or a plan."""

    data: pa.Table
    entity: EntityTable | None = None
    total: int | None = None
    cut: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self.data.num_rows)

    @property
    def remarks(self) -> tuple[str, ...]:
        return self.notes


VerbResult = Records | PlainRows


@dataclass(frozen=True)
class FinishedStep:
    """A step of a pipeline that has run."""

    result: VerbResult
    seconds: float


class PipelineStopped(VerbError):
    """A step failed or, with no `reason`, found nothing and had `abort_if_empty`."""

    def __init__(self, name: str, finished: Mapping[str, FinishedStep], reason: VerbError | None) -> None:
        start = f"The pipeline stopped at step {name}"
        if reason:
            super().__init__(f"{start}. {reason}", safe=f"{start}. {reason.safe}")
        else:
            super().__init__(f"{start}, which found nothing and has abort_if_empty.")
        self.name, self.finished, self.reason = name, finished, reason
