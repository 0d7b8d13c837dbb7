"""Recorded plans: one readable JSON file a question. They hold no rows, and are read as untrusted input."""

import json
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path

from zeus_nb.agent.turn import OutputChoice
from zeus_nb.core.json_values import JsonObject, digest_of, parse_json
from zeus_nb.core.notices import Caution, notify
from zeus_nb.core.text import read_text, write_text
from zeus_nb.errors import DataError, LimitError

VERSION = 2
MAX_PLAN_BYTES = 2 * 2**20

_FOLDER = Path(".zeus", "plans")
_MOST_NEIGHBOURS = 50
_NO_SMALL_FILE = f"not a file of at most {MAX_PLAN_BYTES // 2**20} MB"
_IGNORE = "# A plan's sentence holds figures from your data. Delete this file to share the plans through git.\n*\n"
_UNREADABLE = (OSError, ValueError, DataError, LimitError)


@dataclass(frozen=True, kw_only=True)
class PlanStep:
    tool: str
    arguments: JsonObject
    fingerprint: str
    """Of the rows that it gave."""
    order: str = ""
    """Of their order, if the call asked for one."""
    copied_from: list[str] = field(default_factory=list)
    """Results of earlier rounds whose values may be written into it."""


@dataclass(frozen=True, kw_only=True)
class ColumnTie:
    """A column that a call compares with a value that the model took from the data, not from the question."""

    table: str
    column: str
    values: str
    """A fingerprint of the column's different values."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    version: int = VERSION
    question: str
    model: str
    made: str
    """The day, as YYYY-MM-DD."""
    that_day_only: bool
    """Its calls fix a date that the question does not give, which may have been relative to that day."""
    rounds: list[list[PlanStep]]
    outputs: list[OutputChoice]
    sentence: str | None
    warnings: list[str]
    fields: JsonObject
    variables: dict[str, str]
    """Fingerprints of the variables' values."""
    rests_on: dict[str, str]
    """Fingerprints of what else the model had read: earlier turns' results, and hooks' advice."""
    ties: list[ColumnTie] = field(default_factory=list)
    context: dict[str, str] = field(default_factory=dict)
    """Fingerprints of the source and of each part of what the model was told, so that a miss can be explained."""

    @property
    def steps(self) -> list[PlanStep]:
        return [step for steps in self.rounds for step in steps]


class PlanFiles:
    """The plans of one question, each in a file that is named after its context."""

    def __init__(self, question: str) -> None:
        self._question = question.strip()
        self._words = "-".join(re.findall(r"[a-z0-9]+", question.lower()))[:60].strip("-") or "question"

    def read(self, context: object) -> Plan | None:
        """The plan for a context. A damaged file is none, with a warning."""
        path = self._path(context)
        try:
            return self._read(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except _UNREADABLE as error:
            reason = str(getattr(error, "strerror", None) or error).rstrip(".")
            reason = f"it is not JSON ({reason})" if isinstance(error, json.JSONDecodeError) else reason
            notify(Caution(f"The recorded plan {path} was not used: {reason}. A good answer will replace it."))
            return None

    def others(self) -> Iterator[Plan]:
        """The question's plans for any context, the latest first."""
        with suppress(OSError):
            paths = sorted(_FOLDER.glob(f"{self._words}-{'?' * 16}.json"), key=lambda path: -path.lstat().st_mtime)
            for path in paths[:_MOST_NEIGHBOURS]:
                with suppress(*_UNREADABLE):
                    yield self._read(path)

    def write(self, plan: Plan, context: object) -> None:
        root = _FOLDER.parent
        try:
            # Only a new folder gets the file: its absence from an old one is the user's choice to share.
            if not _FOLDER.exists():
                root.mkdir(exist_ok=True)
                if not (root / ".gitignore").exists():
                    write_text(root / ".gitignore", _IGNORE)
                _FOLDER.mkdir(exist_ok=True)
            write_text(self._path(context), json.dumps(asdict(plan), indent=2, ensure_ascii=False) + "\n")
        except OSError as error:
            mend = "Work in a folder that you can write to, or pass replay=False."
            notify(Caution(f"The plan could not be recorded in {root}: {error.strerror}. {mend}"))

    def _path(self, context: object) -> Path:
        return _FOLDER / f"{self._words}-{digest_of([self._question, context])}.json"

    def _read(self, path: Path) -> Plan:
        if not stat.S_ISREG(path.stat().st_mode):  # Reading a pipe would never end.
            raise ValueError(f"it is {_NO_SMALL_FILE}")
        plan = _parse(parse_json(read_text(path, "it", MAX_PLAN_BYTES, _NO_SMALL_FILE), "it"))
        if plan.question.split() != self._question.split():
            raise ValueError("it is for another question")
        return plan


def _parse(document: object) -> Plan:
    import msgspec

    if not isinstance(document, dict) or document.get("version") not in (1, VERSION):
        raise ValueError("it is in a format that this release does not know; upgrade zeus-nb")
    if document["version"] == 1:
        document["outputs"] = [{"result": document["result"]}] if document.get("result") else []
    try:
        plan = msgspec.convert(document, Plan)
    except msgspec.ValidationError as error:
        raise ValueError(f"it is damaged ({error})") from None
    if not all(plan.rounds):
        raise ValueError("one of its rounds has no calls")
    try:
        date.fromisoformat(plan.made)
    except ValueError:
        raise ValueError('its "made" is not a date such as 2025-03-31') from None
    return plan
