"""What an endpoint's refusal means: how to adapt the request, whether to try again, and what to tell the user."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from zeus_nb.core.http import TransientError, scrub
from zeus_nb.core.json_values import JsonObject, at, compact_json, listed, parse_json
from zeus_nb.errors import ContextFullError, LimitError, ModelError
from zeus_nb.models.endpoint import ApiName, Endpoint
from zeus_nb.retry import BusyError

_READ_CHARACTERS = 20_000
_QUOTED_CHARACTERS = 400

_CONTEXT_FULL = re.compile(
    r"(?i)context[ _](length|size|window|limit)|maximum (context|prompt)|(prompt|input) is too long|reduce the length"
    r"|too many (input )?tokens|exceeds the maximum number of tokens"
)
_NO_CREDIT = re.compile(r"(?i)insufficient[ _]\w*(quota|funds|balance|credit)|billing|credits?\b|spending limit")
_BUSY = re.compile(r"(?i)rate[ _-]limit|per minute|(retry|try again) in|overloaded")
_BAD_KEY = re.compile(r"(?i)api[ _-]?key[ _](not valid|invalid|expired)|(valid|incorrect) (x-)?api[ _-]?key")
_UNKNOWN = re.compile(r"(?i)unsupported|not supported|unrecogni[sz]ed|unknown|not permitted|unexpected")
_NO_TOOLS = re.compile(
    r"(?i)support (tools|tool use|(tool|function) call)|(tools|(tool|function) call\w+) (is |are )?(not |un)supported"
    r"|requires --jinja|--enable-auto-tool-choice"
)
_NAMES_RESPONSES = re.compile(r"(?i)/responses\b|\bresponses (api|endpoint)")
_STATE_MISSING = re.compile(
    r"(?i)missing.{0,20}(thought.signature|reasoning_content)|reasoning_content.*(back|missing)"
)
_STATE_REFUSED = re.compile(
    r"(?i)signature|thinking`? blocks?|encrypted.content|reasoning_(content|details)|reasoning'? item|item.{0,20}\brs_"
)
_CAP_TOO_HIGH = re.compile(r"max_tokens: \d+ > (\d+)")
_OTHER_CAP = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
# These guard the user's money or data, so no refusal removes them.
_NEVER_DROPPED = {*_OTHER_CAP, "max_output_tokens", "num_predict", "store", "truncate", "shift", "num_ctx", "provider"}


class RefusedError(Exception):
    """The endpoint gave no reply. With a status of 200, it broke off or sent something else, as `message` says."""

    def __init__(
        self, status: int, message: str, *, code: str = "", parameter: str = "", retry_after: float | None = None
    ) -> None:
        super().__init__(status)
        self.status = status
        self.message = message[:_READ_CHARACTERS]
        self.code = code
        self.parameter = parameter
        self.retry_after = retry_after

    def says(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(f"{self.code} {self.message}"))

    @property
    def context_is_full(self) -> bool:
        return self.status == 413 or (self.status != 429 and self.says(_CONTEXT_FULL))

    @property
    def is_about_key(self) -> bool:
        return self.status in (401, 403) or (self.status == 400 and self.says(_BAD_KEY))  # Gemini's and xAI's way.


def refusal_in(status: int, body: object, retry_after: float | None = None) -> RefusedError:
    """Read an error's body, as text or already parsed, in any of the shapes that endpoints give it."""
    if isinstance(body, str):
        with suppress(ValueError, LimitError):
            body = parse_json(body, "The error")
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict):
        error = error["error"] if isinstance(error.get("error"), dict) else error
    if not isinstance(error, dict):
        return RefusedError(status, _without_markup(str(error)), retry_after=retry_after)
    said = error.get("message") or error.get("error") or error.get("detail") or error
    message, code = said if isinstance(said, str) else compact_json(said), error.get("code")
    if upstream := at(error, "metadata.raw"):  # OpenRouter's own message is only "Provider returned error".
        message += f": {refusal_in(status, upstream).message}"
    return RefusedError(
        code if status == 200 and isinstance(code, int) and code >= 400 else status,
        message,
        code=f"{code or ''} {error.get('type') or ''}",
        parameter=str(error.get("param") or ""),
        retry_after=retry_after or _retry_delay(error),
    )


def _retry_delay(error: JsonObject) -> float | None:
    """The wait that Gemini asks for, as in `"details": [{"retryDelay": "12s"}]`."""
    delays = (re.fullmatch(r"(\d+(?:\.\d+)?)s", str(at(one, "retryDelay"))) for one in listed(error.get("details")))
    return next((float(delay[1]) for delay in delays if delay), None)


def _without_markup(text: str) -> str:
    if not text.lstrip().startswith("<"):
        return text
    title = re.search(r"<(?:title|h1)>([^<]*)<", text[:_READ_CHARACTERS], re.IGNORECASE)
    return f"a web page ({title[1]})" if title else "a web page"


@dataclass(frozen=True)
class Adaptation:
    """A change to requests: to their `style`, or to `setting` where it has `value` (None if it is absent)."""

    note: str = field(compare=False)
    style: Mapping[str, Any] = field(default_factory=dict)
    setting: str = ""
    value: object = None
    instead: JsonObject = field(default_factory=dict)
    lasting: bool = True
    """False if the cause lies in one conversation, so that it is not applied to later requests."""

    def applied_to(self, settings: JsonObject) -> JsonObject:
        if not self.setting or settings.get(self.setting) != self.value:
            return settings
        return {name: value for name, value in settings.items() if name != self.setting} | self.instead


def api_switches(refusal: RefusedError, endpoint: Endpoint, api: ApiName) -> Iterator[Adaptation]:
    """The other API to try, if the refusal calls for one and the user did not name theirs."""
    if endpoint.api_is_fixed or refusal.status not in (400, 404, 405, 422, 501):
        return
    names_the_model = re.search(rf"(?<![\w/]){re.escape(endpoint.model)}(?!\w)", refusal.message)
    if api == "chat" and refusal.says(_NAMES_RESPONSES):
        yield Adaptation("The model asks for the Responses API, so that is used.", {"api": "responses"})
    elif api != "chat" and refusal.status in (404, 405, 501) and not (endpoint.key_variables or names_the_model):
        yield Adaptation(f"The endpoint has no {api} API, so Chat Completions is used.", {"api": "chat"})


def adaptations(
    refusal: RefusedError, settings: JsonObject, aliases: Mapping[str, str], sent_state: bool
) -> Iterator[Adaptation]:
    """The changes that might get past a refusal, best first. No model is known by name."""
    if refusal.status not in (400, 404, 422, 500) or refusal.context_is_full or refusal.is_about_key:
        return
    if refusal.status != 500:
        yield from _state_changes(refusal, sent_state)
    if re.search(r"reasoning_effort.{0,20}\bnone\b", refusal.message) and "tool" in refusal.message:
        note = "The model takes tools only with reasoning off, so it is sent reasoning_effort=none."
        yield Adaptation(note, {}, "reasoning_effort", settings.get("reasoning_effort"), {"reasoning_effort": "none"})
    if refusal.status in (400, 422) and (name := _setting_named(refusal, settings, aliases)):
        yield from _setting_changes(refusal, name, settings[name])
    if refusal.says(_NO_TOOLS) and not refusal.says(_NAMES_RESPONSES):
        yield Adaptation("The model takes no tools, so they are described in its prompt.", {"tools_as_text": True})


def _state_changes(refusal: RefusedError, sent_state: bool) -> Iterator[Adaptation]:
    if refusal.says(_STATE_MISSING):
        missing = "reasoning_content" if "reasoning_content" in refusal.message else "signatures"
        yield Adaptation(
            f"The model wants {missing} with each call, so a placeholder is sent.", {"insists_on": missing}
        )
    elif sent_state and refusal.says(_STATE_REFUSED):
        note = "The model refused its earlier reasoning, so that is left out."
        yield Adaptation(note, {"sends_state": False}, lasting=refusal.says(_UNKNOWN))


def _setting_changes(refusal: RefusedError, name: str, value: object) -> Iterator[Adaptation]:
    if name in _OTHER_CAP and (most := _CAP_TOO_HIGH.search(refusal.message)):
        yield Adaptation(f"The model allows only {name}={most[1]}.", {}, name, value, {name: int(most[1])})
    elif name in _OTHER_CAP and refusal.says(_UNKNOWN):
        other = _OTHER_CAP[name]
        yield Adaptation(f"The model refused {name}, so it is sent {other}.", {}, name, value, {other: value})
    elif name not in _NEVER_DROPPED:
        note = f"The model refused {name}, so it is left out."
        yield Adaptation(note, {}, name, value, lasting=name != "thinking" or not refusal.says(_STATE_REFUSED))


def _setting_named(refusal: RefusedError, settings: JsonObject, aliases: Mapping[str, str]) -> str | None:
    """The first setting that the refusal mentions, however it is spelled: `top_p`, `topP` or `top-p`."""
    names = {word: name for word, name in aliases.items() if name in settings} | {name: name for name in settings}
    by_letters = {word.replace("_", ""): name for word, name in names.items()}
    words = re.findall(r"[\w-]+", f"{refusal.parameter} {refusal.message}".lower())
    return next(filter(None, (by_letters.get(re.sub("[_-]", "", word)) for word in words)), None)


def explain(refusal: RefusedError, endpoint: Endpoint, secrets: Iterable[str]) -> ModelError | TransientError:
    """The error for a refusal that no change to the request can mend."""
    status = refusal.status
    said = " ".join(scrub(refusal.message, secrets).split())[:_QUOTED_CHARACTERS].rstrip(".")
    what = "gave no whole reply" if status == 200 else f"answered HTTP {status}"
    cause = f"The model at {endpoint.base_url} {what}{': ' if said else ''}{said}."
    if refusal.context_is_full:
        larger = "raise context_tokens=" if endpoint.api == "ollama" else "give it a larger context"
        return ContextFullError(f"{cause} The request is too long for it: start a new conversation, or {larger}.")
    out_of_credit = refusal.says(_NO_CREDIT) and not (refusal.retry_after or refusal.says(_BUSY))
    if status == 402 or (status < 500 and out_of_credit):
        return ModelError(f"{cause} Check the account's credit and quota.")
    if status not in (200, 408, 409, 429) and (status < 500 or status == 501):
        return ModelError(f"{cause} {_mend(refusal, endpoint)}")
    mend = "Wait, or ask fewer questions at once." if status == 429 else "Check the endpoint, or try later."
    kind = BusyError if status in (429, 503, 529) or refusal.says(_BUSY) else TransientError
    return kind(ModelError(f"{cause} {mend}"), refusal.retry_after)


def _mend(refusal: RefusedError, endpoint: Endpoint) -> str:
    if refusal.is_about_key:
        if endpoint.key_variables and not endpoint.api_key:
            return f"Check {endpoint.key_variables[0]}."
        return "Check the key in api_key= or headers=." if endpoint.headers else "Pass a valid key as api_key=."
    if endpoint.api_is_fixed and endpoint.api == "chat" and refusal.says(_NAMES_RESPONSES):
        return 'Pass api="responses".'
    if refusal.status == 404 and endpoint.api == "ollama":
        return f"Check base_url, and get the model with `ollama pull {endpoint.model}`."
    if refusal.status in (404, 405, 501):
        return f"Check the name {endpoint.model!r}, and base_url, which usually ends in /v1."
    if 300 <= refusal.status < 400:
        return "Redirects are not followed, since the key would go along. Give the final address as base_url."
    return "Check the model's name and options."
