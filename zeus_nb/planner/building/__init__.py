"""From clauses to a typed query: each mention is tied to a column, and the parts are checked and joined."""
