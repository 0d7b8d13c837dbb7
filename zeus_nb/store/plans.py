"""Recorded plans: one readable JSON file a question. They hold no rows, and are read as untrusted input."""

import hashlib
import json
import re
import stat
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from zeus_nb.core.json_values import JsonObject, parse_json
from zeus_nb.core.notices import Caution, notify
from zeus_nb.core.text import read_text, write_text
from zeus_nb.errors import DataError, LimitError

VERSION = 1
MAX_PLAN_BYTES = 2 * 2**20

_NO_SMALL_FILE = f"not a file of at most {MAX_PLAN_BYTES // 2**20} MB"
_IGNORE = "# A plan's sentence holds figures from your data. Delete this file to share the plans through git.\n*\n"


@dataclass(frozen=True, kw_only=True)
class Step:
    tool: str
    arguments: JsonObject
    fingerprint: str
    """Of the rows that it gave."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    question: str
    model: str
    made: str
    """The day, as YYYY-MM-DD."""
    that_day_only: bool
    """Its calls fix a date that was relative to the day."""
    rounds: list[list[Step]]
    result: str | None
    sentence: str | None
    warnings: list[str] = field(default_factory=list)
    fields: JsonObject = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """Fingerprints of the variables' values."""
    rests_on: dict[str, str] = field(default_factory=dict)
    """Fingerprints of what else the model had read: earlier turns' results, hooks' advice, the schema's facts."""


def digest_of(value: object) -> str:
    """The same short text for equal values, in any process."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_stable).encode()).hexdigest()[:16]


def _stable(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return value.tolist() if hasattr(value, "tolist") else repr(value)


class PlanFile:
    """Where the plan for one question, in one setting, is or would be."""

    def __init__(self, question: str, setting: object) -> None:
        self._question = " ".join(question.split())
        words = "-".join(re.findall(r"[a-z0-9]+", self._question.lower()))[:60].strip("-") or "question"
        self._path = Path(".zeus", "plans", f"{words}-{digest_of([question.strip(), setting])}.json")

    def read(self) -> Plan | None:
        try:
            if not stat.S_ISREG(self._path.stat().st_mode):  # Reading a pipe would never end.
                raise ValueError(f"it is {_NO_SMALL_FILE}")
            plan = _parse(parse_json(read_text(self._path, "it", MAX_PLAN_BYTES, _NO_SMALL_FILE), "it"))
            if " ".join(plan.question.split()) != self._question:
                raise ValueError("it is for another question")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, DataError, LimitError) as error:
            reason = str(getattr(error, "strerror", None) or error).rstrip(".")
            reason = f"it is not JSON ({reason})" if isinstance(error, json.JSONDecodeError) else reason
            notify(Caution(f"The recorded plan {self._path} was not used: {reason}. A good answer will replace it."))
            return None
        return plan

    def write(self, plan: Plan) -> None:
        root = self._path.parent.parent
        try:
            # Only a new folder gets the file: its absence from an old one is the user's choice to share.
            is_new = not self._path.parent.exists()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if is_new and not (root / ".gitignore").exists():
                (root / ".gitignore").write_text(_IGNORE, encoding="utf-8")
            text = json.dumps({"version": VERSION, **asdict(plan)}, indent=2, ensure_ascii=False)
            write_text(self._path, text + "\n")
        except OSError as error:
            mend = "Work in a folder that you can write to, or pass replay=False."
            notify(Caution(f"The plan could not be recorded in {root}: {error.strerror}. {mend}"))


def _parse(document: object) -> Plan:
    if _field(document, "version", int) != VERSION:
        raise ValueError("it is in a format that this release does not know; upgrade zeus-nb")
    return Plan(
        question=_field(document, "question", str),
        model=_field(document, "model", str),
        made=_day(_field(document, "made", str)),
        that_day_only=_field(document, "that_day_only", bool),
        rounds=[_steps(steps) for steps in _field(document, "rounds", list)],
        result=_field(document, "result", str | None),
        sentence=_field(document, "sentence", str | None),
        warnings=list(map(str, _field(document, "warnings", list))),
        fields=_field(document, "fields", dict),
        variables=_field(document, "variables", dict),
        rests_on=_field(document, "rests_on", dict),
    )


def _day(text: str) -> str:
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        raise ValueError('its "made" is not a date such as 2025-03-31') from None


def _steps(steps: object) -> list[Step]:
    if not isinstance(steps, list) or not steps:
        raise ValueError("one of its rounds is not a list of calls")
    return [
        Step(
            tool=_field(step, "tool", str),
            arguments=_field(step, "arguments", dict),
            fingerprint=_field(step, "fingerprint", str),
        )
        for step in steps
    ]


def _field(document: object, name: str, kind: Any) -> Any:
    if not isinstance(document, dict) or name not in document or not isinstance(document[name], kind):
        raise ValueError(f'its "{name}" is missing or damaged')
    return document[name]
