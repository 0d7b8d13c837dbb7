"""The lint report: counts by layer, then each finding with its rules side by side."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from zeus_nb.core.wording import counted, lines, one_line
from zeus_nb.display.page import render, wrap

if TYPE_CHECKING:
    from zeus_nb.zeus.lint.report import Finding, LintReport

_FINDINGS = 100
_RULE_CHARS = 600
_LAYERS = {"hard": "hard", "open_vs_locked": "open against locked", "soft": "soft"}


@dataclass(frozen=True)
class _ShownFinding:
    finding: Finding
    about: str
    """Its layer, its check and how sure that is."""
    message: str
    rules: list[tuple[str, str]]
    """The path and the text of each rule."""


def html(report: LintReport) -> str:
    parts = {"summary": _summary(report), "counts": _counts(report), "entries": _entries(report), "rest": _rest(report)}
    return wrap(render("lint", error=report.error, **parts))


def text(report: LintReport) -> str:
    if report.error:
        return lines([f"Lint could not run: {report.error}"])
    parts = [f"Lint: {_summary(report)}", " · ".join(f"{count:,} {layer}" for layer, count in _counts(report))]
    for entry in _entries(report):
        parts += ["", f"[{entry.finding.severity}] {entry.message} ({entry.about})"]
        parts += [f"  {path}: {rule}" for path, rule in entry.rules]
    return lines([*parts, "", _rest(report)])


def _summary(report: LintReport) -> str:
    rules = counted(report.open_rule_count, "open rule")
    if not report.finding_count:
        return f"no conflict found in {rules}"
    found = counted(report.finding_count, "finding")
    return f"{found} ({report.severities}) in {rules} · score {report.conflict_score} of 100"


def _counts(report: LintReport) -> list[tuple[str, int]]:
    counts = (report.hard_finding_count, report.open_vs_locked_count, report.soft_finding_count)
    return list(zip(_LAYERS.values(), counts, strict=True))


def _entries(report: LintReport) -> list[_ShownFinding]:
    return [
        _ShownFinding(finding, _about(finding), one_line(finding.message, _RULE_CHARS), _rules(finding))
        for finding in report.findings[:_FINDINGS]
    ]


def _about(finding: Finding) -> str:
    return f"{_LAYERS[finding.layer]} · {finding.check_id} · {finding.confidence} confidence"


def _rules(finding: Finding) -> list[tuple[str, str]]:
    pairs = ((finding.path_a, finding.rule_a), (finding.path_b, finding.rule_b))
    return [(one_line(path, 200), one_line(rule, _RULE_CHARS)) for path, rule in pairs if path or rule]


def _rest(report: LintReport) -> str:
    if report.finding_count <= _FINDINGS:
        return ""
    return f"The first {_FINDINGS} are shown. The report's .df lists {len(report.findings):,}."
