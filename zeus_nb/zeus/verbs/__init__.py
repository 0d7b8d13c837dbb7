"""Zeus's verbs, answered from local tables."""

from zeus_nb.zeus.verbs.local import LocalVerbs

__all__ = ["LocalVerbs"]
