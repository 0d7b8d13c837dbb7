"""The options of `connect`, and of one question, checked as they arrive."""

from __future__ import annotations

import base64
import datetime
import decimal
import inspect
import json
import mimetypes
import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar

from zeus_nb.core.glossary import Glossary
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.outputs import ChartSpec
from zeus_nb.core.wording import did_you_mean, encodable
from zeus_nb.errors import ConfigError, LimitError
from zeus_nb.sql import Limits

if TYPE_CHECKING:
    from zeus_nb.agent.events import ApprovalRequested, Event, QuestionAsked
    from zeus_nb.agent.hooks import Hooks
    from zeus_nb.models.base import LanguageModel

_SCALARS = (str, bytes, int, float, decimal.Decimal, uuid.UUID, datetime.date, datetime.time, datetime.timedelta)


def plain_variables(variables: object) -> dict[str, object]:
    if not isinstance(variables, Mapping) or not all(isinstance(name, str) for name in variables):
        raise ConfigError('variables must be a mapping of names to values, such as {"city": "Oslo"}.')
    return {name: _plain(name, value) for name, value in variables.items()}


def _plain(name: str, value: Any) -> object:
    if type(value).__module__.startswith(("numpy", "pandas")) and not isinstance(value, Iterable):
        value = _python_scalar(value)
    if isinstance(value, datetime.datetime) and (offset := value.utcoffset()) is not None:
        return value.replace(tzinfo=datetime.timezone(offset))
    if isinstance(value, str):
        return str.__str__(value)  # The text itself, even of numpy's str_ or of an enum.
    if value is None or isinstance(value, _SCALARS):
        return value
    if isinstance(value, Mapping):
        return {key: _plain(name, item) for key, item in value.items()}
    if hasattr(value, "columns"):
        raise ConfigError(f"{name} is a table, not a value. Connect it: %zeus connect --add {name}, or z.add(...).")
    if isinstance(value, Set):
        return sorted((_plain(name, item) for item in value), key=repr)
    if isinstance(value, Iterable) and hasattr(value, "__len__"):
        return [_plain(name, item) for item in value]
    raise ConfigError(f"{name} is of type {type(value).__name__}. Pass text, a number, a date or a list of them.")


def _python_scalar(value: Any) -> object:
    import numpy as np
    import pandas as pd

    if isinstance(value, np.datetime64 | np.timedelta64):  # With nanoseconds, `item` would give an integer.
        value = pd.Timestamp(value) if isinstance(value, np.datetime64) else pd.Timedelta(value)
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, pd.Timestamp):
        return value.to_pydatetime(warn=False)
    if isinstance(value, pd.Timedelta):
        return value.to_pytimedelta()
    return value.item() if isinstance(value, np.generic) else value


MAX_QUESTION_CHARACTERS = 20_000
MAX_IMAGE_BYTES = 20 * 2**20

F = TypeVar("F", bound=Callable[..., Any])
Share = Literal["rows", "schema"]
Permission = Literal["deny", "ask", "safe", "full"]
SHARES: tuple[Share, ...] = ("schema", "rows")
PERMISSIONS: tuple[Permission, ...] = ("deny", "ask", "safe", "full")
"""Both run from the strictest to the loosest."""


class AskOptions(TypedDict, total=False):
    """The options of `connect` and of a question, as a caller gives them."""

    model: str | LanguageModel | None
    share: Literal["rows", "schema"]
    replay: bool
    fresh: bool
    glossary: str | Path | Mapping[str, str] | None
    company_context: str | None
    rules: str | Sequence[Any] | Mapping[str, Any] | None
    tenant_rules: str | Sequence[Any] | Mapping[str, Any] | None
    output_request: str | Mapping[str, Any] | None
    session_settings: Mapping[str, Any] | None
    output_schema: Sequence[str] | Mapping[str, Any] | None
    hooks: Hooks | Sequence[Hooks] | None
    cheap: bool
    permission: Literal["deny", "ask", "safe", "full"]
    mode: str | None
    max_rounds: int
    timeout: float | None
    limits: Limits | None
    chart: str | Mapping[str, Any] | None
    variables: Mapping[str, Any] | None
    reasoning_effort: str | None
    parallel_tool_calls: bool | None
    images: str | Path | Sequence[str | Path] | None
    metadata: Mapping[str, Any] | None
    tags: str | Sequence[str] | None
    on_event: Callable[[Event], object] | None
    on_approval: Callable[[ApprovalRequested], object] | None
    on_question: Callable[[QuestionAsked], object] | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Options:
    """The same options, once they have been checked."""

    model: LanguageModel | None = None
    share: Share = "rows"
    replay: bool = True
    fresh: bool = False
    glossary: Glossary = field(default_factory=Glossary)
    company_context: Any = None
    rules: Any = None
    tenant_rules: Any = None
    output_request: Any = None
    session_settings: Any = None
    output_schema: Any = None
    hooks: tuple[Hooks, ...] = ()
    cheap: bool = False
    permission: Permission = "safe"
    mode: str | None = None
    max_rounds: int = 8
    timeout: float | None = None
    limits: Limits = field(default_factory=Limits)
    chart: ChartSpec | None = None
    variables: Mapping[str, object] = field(default_factory=dict)
    reasoning_effort: str | None = None
    parallel_tool_calls: bool | None = None
    images: tuple[str, ...] = ()
    metadata: JsonObject = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    on_event: Callable[[Event], object] | None = None
    on_approval: Callable[[ApprovalRequested], object] | None = None
    on_question: Callable[[QuestionAsked], object] | None = None

    def updated(self, changes: Mapping[str, Any]) -> Options:
        """None leaves an option as it is, but for `model`. A glossary and hooks add to those already set."""
        names = [option.name for option in fields(self)]
        checked = {}
        for name, value in changes.items():
            if name not in names:
                mend = did_you_mean(name, names) or f" The options are {', '.join(names)}."
                raise ConfigError(f"There is no option {name}.{mend}")
            if value is not None or name == "model":
                value = _READERS[name](name, value) if name in _READERS else value
                checked[name] = getattr(self, name) + value if name in ("glossary", "hooks") else value
        return replace(self, **checked)

    @property
    def restrictions(self) -> dict[str, Any]:
        """Its `share` and `permission`, where they are stricter than by default."""
        share = {"share": self.share} if self.share == "schema" else {}
        return share | ({"permission": self.permission} if self.permission in ("deny", "ask") else {})

    def at_least_as_strict_as(self, others: Mapping[str, Any]) -> Options:
        """These options, with any `share` or `permission` among the others that is stricter."""
        share = min(self.share, others.get("share", self.share), key=SHARES.index)
        permission = min(self.permission, others.get("permission", self.permission), key=PERMISSIONS.index)
        return replace(self, share=share, permission=permission)

    def beyond(self, base: Options) -> dict[str, Any]:
        """The options that were set on top of `base`."""
        values = {option.name: getattr(self, option.name) for option in fields(self)}
        return {name: value for name, value in values.items() if value is not getattr(base, name)}


def shows_options(function: F) -> F:
    """Have Shift-Tab and `help` list each option with its type and default, in place of `**options`."""
    signature, defaults = inspect.signature(function), vars(Options())
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    listed = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=defaults[name] if isinstance(defaults[name], str | int) else None,
            annotation=kind.__forward_arg__,
        )
        for name, kind in AskOptions.__annotations__.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *listed])
    return function


def check_question(question: object) -> str:
    if not isinstance(question, str) or not question.strip():
        raise ConfigError("The question is empty, or is not text. Write what you want to know.")
    if len(question) > MAX_QUESTION_CHARACTERS:
        raise LimitError(f"The question is over {MAX_QUESTION_CHARACTERS:,} characters. Connect long text as data.")
    return encodable(question.strip())


def _expect(wanted: str, accepts: Callable[[Any], bool]) -> Callable[[str, Any], Any]:
    def read(name: str, value: Any) -> Any:
        if not accepts(value):
            given = repr(value) if isinstance(value, str | int | float) else f"of type {type(value).__name__}"
            raise ConfigError(f"{name} must be {wanted}, not {given}.")
        return value

    return read


def _one_of(choices: Iterable[str]) -> Callable[[str, Any], Any]:
    return _expect("one of " + ", ".join(choices), lambda value: isinstance(value, str) and value in choices)


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple | set) else (value,)


def _model(name: str, value: Any) -> LanguageModel | None:
    if isinstance(value, str):
        from zeus_nb.models.model import Model

        return Model(value)
    if value is not None and not hasattr(value, "complete"):
        raise ConfigError(f'{name} must be a name such as "ollama:NAME", or a zn.Model, not a {type(value).__name__}.')
    return value  # type: ignore[no-any-return]


def _glossary(name: str, value: object) -> Glossary:
    from zeus_nb.sources.glossary import load_glossary

    return load_glossary(value)


def _hooks(name: str, value: object) -> tuple[Hooks, ...]:
    from zeus_nb.agent.hooks import Hooks

    read = _expect("instances of a subclass of zn.Hooks", lambda hook: isinstance(hook, Hooks))
    return tuple(read(name, hook) for hook in _several(value))


def _output_schema(name: str, value: object) -> object:
    from zeus_nb.agent.output_schema import check_output_schema

    check_output_schema(value)
    return value


def _metadata(name: str, value: Any) -> object:
    try:
        return json.loads(json.dumps(dict(value)), parse_constant=lambda _: None)  # JSON has no NaN.
    except (TypeError, ValueError):
        raise ConfigError(f"{name} must be a mapping of values that JSON can hold.") from None


def _image_url(image: object) -> str:
    """A URL is passed on for the model's endpoint to fetch; a file travels in the request."""
    if isinstance(image, str) and image.startswith(("https://", "http://", "data:image/")):
        return image
    if not isinstance(image, str | os.PathLike):
        raise ConfigError(f"An image is a file's path or a URL, not a {type(image).__name__}.")
    path = Path(image).expanduser()
    kind = mimetypes.guess_type(path.name)[0] or ""
    if not kind.startswith("image/") or not path.is_file():
        raise ConfigError(f"{path.name} is not an image file. Give the path of a PNG, JPEG, GIF or WebP file.")
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise LimitError(f"{path.name} is over {MAX_IMAGE_BYTES // 2**20} MB. Make it smaller.")
    return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


_switch = _expect("True or False", lambda value: isinstance(value, bool))
_text = _expect("some text", lambda value: isinstance(value, str) and bool(value))
_function = _expect("a function of one event", callable)

_READERS: dict[str, Callable[[str, Any], Any]] = {
    "model": _model,
    "share": _one_of(SHARES[::-1]),
    "permission": _one_of(PERMISSIONS),
    "glossary": _glossary,
    "hooks": _hooks,
    "output_schema": _output_schema,
    "chart": lambda name, value: ChartSpec.read(value),
    "metadata": _metadata,
    "max_rounds": _expect("a whole number from 1", lambda value: type(value) is int and value >= 1),
    "timeout": _expect("a number of seconds above 0", lambda value: isinstance(value, int | float) and value > 0),
    "limits": _expect("a zn.Limits", lambda value: isinstance(value, Limits)),
    "variables": lambda name, value: plain_variables(value),
    "images": lambda name, value: tuple(map(_image_url, _several(value))),
    "tags": lambda name, value: tuple(_text(name, tag) for tag in _several(value)),
    **dict.fromkeys(("replay", "fresh", "cheap", "parallel_tool_calls"), _switch),
    **dict.fromkeys(("mode", "reasoning_effort"), _text),
    **dict.fromkeys(("on_event", "on_approval", "on_question"), _function),
}
