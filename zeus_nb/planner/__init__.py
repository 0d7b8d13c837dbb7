"""Question to typed query to SQL or verbs, with no language model."""
