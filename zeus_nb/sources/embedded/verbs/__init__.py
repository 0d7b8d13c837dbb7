"""Zeus's verbs, answered from local tables."""

from zeus_nb.sources.embedded.verbs.local import LocalVerbs

__all__ = ["LocalVerbs"]
