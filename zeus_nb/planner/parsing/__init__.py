"""From text to clauses: tokens, then items, then the grammar."""
