"""The doctor's report."""

from __future__ import annotations

from typing import TYPE_CHECKING

from zeus_nb.core.wording import aligned, counted, lines
from zeus_nb.display.page import render, wrap

if TYPE_CHECKING:
    from zeus_nb.client.doctor import Checkup


def html(checkup: Checkup) -> str:
    return wrap(render("checkup", checks=checkup.checks, summary=_summary(checkup)), "report", "verdicts")


def text(checkup: Checkup) -> str:
    rows = [("ok" if check.passed else "FAIL", check.name, check.detail) for check in checkup.checks]
    return lines([f"Doctor: {_summary(checkup)}", *(f"  {row}" for row in aligned(rows))])


def _summary(checkup: Checkup) -> str:
    problems = sum(not check.passed for check in checkup.checks)
    return f"{counted(problems, 'problem')} to mend" if problems else "no problem found"
