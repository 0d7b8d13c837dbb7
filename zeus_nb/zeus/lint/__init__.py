"""Finds conflicts among a catalog's rules: `zn.lint(path_or_dict)` gives a LintReport."""

import sys
from types import ModuleType

from zeus_nb.zeus.lint.linter import lint, lint_assembled
from zeus_nb.zeus.lint.policy import lint_policy
from zeus_nb.zeus.lint.report import Finding, LintReport

__all__ = ["Finding", "LintReport", "lint", "lint_assembled", "lint_policy"]


class _CallableModule(ModuleType):
    """Importing this package binds `zeus_nb.zeus.lint` to it, in place of the function of that name."""

    __call__ = staticmethod(lint)


sys.modules[__name__].__class__ = _CallableModule
