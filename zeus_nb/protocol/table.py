"""The one table type inside zeus_nb."""

from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True, eq=False)
class Table:
    """The rows that a call gave, and what a reader must know about them."""

    data: pa.Table
    cut: tuple[str, ...] = ()
    """Sentences that say why rows may be missing. Whatever is computed from this table inherits them."""
    notes: tuple[str, ...] = ()
    """Other things the reader must know, such as a tie at a LIMIT."""
    constants: frozenset[str] = frozenset()
    """Columns that were typed into the query rather than read from the data, and so are no evidence."""
    entity_type: str | None = None
    """The table or Zeus type that a verb's rows belong to, if they belong to one."""
    query: str | None = None
    """The SQL as it ran, tie-breakers included."""
    inputs: tuple[str, ...] = ()
    """The tables and earlier results that the SQL read."""
    request_ids: tuple[str, ...] = ()
    """The ids under which a Zeus server logged the requests."""

    @property
    def complete(self) -> bool:
        return not self.cut

    def __len__(self) -> int:
        return int(self.data.num_rows)

    def __bool__(self) -> bool:
        # A result with no rows is still a result.
        return True
