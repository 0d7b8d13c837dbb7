"""What an endpoint's refusal means: whether to try again, and what to tell the user."""

import re
from contextlib import suppress

from zeus_nb.core.json_values import compact_json, parse_json
from zeus_nb.errors import ContextFullError, LimitError, ModelError
from zeus_nb.models.endpoint import Endpoint
from zeus_nb.retry import TransientError

_READ_CHARACTERS = 20_000
_QUOTED_CHARACTERS = 400

_CONTEXT_FULL = re.compile(
    r"context[ _](length|size|window|limit)|maximum (context|prompt)|(prompt|input) is too long|reduce the length"
    r"|too many (input )?tokens|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(
    r"insufficient[ _]\w*(quota|funds|balance|credit)|billing|credits?\b|spending limit", re.IGNORECASE
)
_PASSING_LIMIT = re.compile(r"rate[ _]limit|per minute|(retry|try again) in", re.IGNORECASE)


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

    @property
    def context_is_full(self) -> bool:
        return self.status == 413 or (self.status != 429 and bool(_CONTEXT_FULL.search(f"{self.code} {self.message}")))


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
    message = error.get("message") or error.get("error") or error.get("detail") or error
    code = error.get("code")
    return RefusedError(
        code if status == 200 and isinstance(code, int) and code >= 400 else status,
        message if isinstance(message, str) else compact_json(message),
        code=f"{code or ''} {error.get('type') or ''}",
        parameter=str(error.get("param") or ""),
        retry_after=retry_after,
    )


def explain(refusal: RefusedError, endpoint: Endpoint) -> ModelError | TransientError:
    """The error for a refusal that no change to the request can mend."""
    status, words = refusal.status, f"{refusal.code} {refusal.message}"
    said = " ".join(endpoint.scrub(refusal.message).split())[:_QUOTED_CHARACTERS].rstrip(".")
    what = "gave no whole reply" if status == 200 else f"answered HTTP {status}"
    cause = f"The model at {endpoint.base_url} {what}{': ' if said else ''}{said}."
    if refusal.context_is_full:
        return ContextFullError(
            f"{cause} The request is too long for it: start a new conversation, or give it a larger context."
        )
    out_of_credit = _NO_CREDIT.search(words) and not (refusal.retry_after or _PASSING_LIMIT.search(words))
    if status == 402 or (400 <= status < 500 and out_of_credit):
        return ModelError(f"{cause} Check the account's credit and quota.")
    if status in (200, 408, 409, 429) or (status >= 500 and status != 501):
        mend = "Wait, or ask fewer questions at once." if status == 429 else "Check the endpoint, or try later."
        return TransientError(ModelError(f"{cause} {mend}"), refusal.retry_after)
    return ModelError(f"{cause} {_mend(status, endpoint)}")


def _mend(status: int, endpoint: Endpoint) -> str:
    if status in (401, 403):
        from_variable = endpoint.key_variables and not endpoint.api_key
        return f"Check {endpoint.key_variables[0]}." if from_variable else "Pass a valid key as api_key=."
    if status in (404, 405, 501):
        return f"Check the name {endpoint.model!r}, and base_url, which usually ends in /v1."
    if 300 <= status < 400:
        return "Redirects are not followed, since the key would go along. Give the final address as base_url."
    return "Check the model's name and options."


def _without_markup(text: str) -> str:
    if not text.lstrip().startswith("<"):
        return text
    title = re.search(r"<(?:title|h1)>([^<]*)<", text[:_READ_CHARACTERS], re.IGNORECASE)
    return f"a web page ({title[1]})" if title else "a web page"
