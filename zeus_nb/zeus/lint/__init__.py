"""Finds conflicts among a catalog's rules: `zn.lint(path_or_dict)` gives a LintReport."""

from zeus_nb.zeus.lint.linter import lint, lint_assembled
from zeus_nb.zeus.lint.report import Finding, LintReport, lint_policy

__all__ = ["Finding", "LintReport", "lint", "lint_assembled", "lint_policy"]
