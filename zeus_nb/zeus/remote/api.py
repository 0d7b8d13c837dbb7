"""Requests to one scope of a Zeus server: one shared login, retries, and errors that name the cause and the mend."""

import asyncio
import json
import logging
import re
import time
from collections import deque
from collections.abc import Callable, Coroutine, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from zeus_nb import __version__
from zeus_nb.core.http import MAX_REPLY_BYTES, HttpReply, TransientError, Transport, UnsentError, basic_auth, scrub
from zeus_nb.core.json_values import JsonObject, parse_json
from zeus_nb.core.logs import log
from zeus_nb.core.notices import Retrying, notify
from zeus_nb.errors import AuthError, ContractError, ProtocolError, ServerError, ZeusError
from zeus_nb.retry import RetryPolicy, retry_after, with_retries
from zeus_nb.zeus.remote.connection import ZeusScope
from zeus_nb.zeus.remote.replies import ErrorReply, read_complaint

T = TypeVar("T")

CONTRACT_MEND = "Run %zeus sync. If it persists, ask the operator to stamp the catalog again, or mend scope_contracts."

_LOGIN_MENDS = {
    "none": 'It needs a login: pass username= (the password is asked for), or set ZEUS_BEARER_TOKEN and auth="bearer".',
    "basic": "It did not accept a fresh login. Ask the operator whether this user may read the scope.",
    "bearer": "The token is wrong or has expired. Connect again with a new one, such as in ZEUS_BEARER_TOKEN.",
    "session": "The session id is wrong or has expired. Connect again with a new ZEUS_SESSION_ID, or with username=.",
}

RETRIES = RetryPolicy()
NO_RETRIES = RetryPolicy(retries=0)

_HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "gzip",
    "Content-Type": "application/json",
    "User-Agent": f"zeus-nb/{__version__}",
    # No other value is known to be accepted.
    "X-Zeus-Client": "zeus_client",
    "X-Zeus-Client-Version": __version__,
}
_IDLE_SECONDS, _LIFE_SECONDS, _MARGIN_SECONDS = 1800, 43200, 30
_MOST_LOGINS_A_REQUEST = 20


class SharedWork(Generic[T]):
    """Runs a task once for all who ask for it while it is under way. A caller that is cancelled leaves it running."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[T]] = {}

    async def run(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        task = self._tasks.get(key)
        if task is None or task.done():
            task = self._tasks[key] = asyncio.create_task(work())
            task.add_done_callback(lambda done: self._forget(key, done))
        return await asyncio.shield(task)

    def cancel(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    def _forget(self, key: Hashable, task: asyncio.Task[T]) -> None:
        if self._tasks.get(key) is task:
            del self._tasks[key]
        if not task.cancelled():
            task.exception()  # With no caller left, asyncio would print it.


class StatusError(ServerError):
    """The server answered with an error status, which a caller may know more about."""

    def __init__(self, message: str, reply: HttpReply | None = None, complaint: ErrorReply | None = None) -> None:
        super().__init__(message)
        self.status = reply.status if reply else 0
        self.request_id = request_id(reply) if reply else None
        self.complaint = complaint
        """None if the body was not an error of Zeus's own."""


def request_id(reply: HttpReply) -> str | None:
    return reply.headers.get("x-zeus-req-id")


def is_proxy_gate(reply: HttpReply) -> bool:
    """Whether a refusal came from a proxy in front of Zeus, and not from Zeus."""
    challenge = reply.headers.get("www-authenticate", "").lower().startswith("basic")
    nginx = reply.headers.get("server", "").lower().startswith("nginx")
    return reply.status == 407 or (reply.status == 401 and (reply.is_html or (nginx and challenge)))


def refusal(reply: HttpReply, complaint: ErrorReply | None, what: str, scope: ZeusScope) -> ServerError:
    """The error for a reply that is no success. `what` names the request, such as "the login"."""
    status = reply.status
    details = [f"HTTP {status}", str(complaint or ""), request_id(reply) and f"request {request_id(reply)}"]
    said = f"({', '.join(filter(None, details))})"
    if is_proxy_gate(reply):
        return AuthError(
            f"A proxy in front of Zeus refused {what} {said}. Its user and password must be the same as Zeus's, "
            "and it must let X-Zeus-Session through; or use the server's own address."
        )
    if status == 401:
        return AuthError(f"Zeus refused {what} {said}. {_LOGIN_MENDS[scope.credentials.mode]}")
    if status == 403:
        return AuthError(f"Zeus refused {what} {said}. A login belongs to one scope: check that it is for {scope}.")
    if status == 409:
        return ContractError(f"Zeus refused the contract for {what} {said}. {CONTRACT_MEND}")
    if 300 <= status < 400:
        return ProtocolError(f"{reply.url} redirects elsewhere {said}. Use the API's own URL, perhaps with https://.")
    if status == 404 and complaint:
        mend = f"Check that the scope {scope} and its collection are spelled right and enabled on this server."
    elif status in (404, 405, 501) and not complaint:
        mend = f"{reply.url} is not served: check the scope, and that the port is the Zeus API's (usually 8080)."
    elif complaint and complaint.is_spent_login:
        mend = "This login has used up its calls. Connect with username= so that it can be renewed."
    elif status == 429:
        mend = "It is limiting requests: wait, then try again."
    else:
        mend = "Try again; if it persists, tell the operator." if status >= 500 else "Check the call's arguments."
    return StatusError(f"Zeus {'failed on' if status >= 500 else 'refused'} {what} {said}. {mend}", reply, complaint)


def login_refusal(reply: HttpReply, complaint: ErrorReply | None, scope: ZeusScope) -> ServerError:
    """The error for a failed login: a lockout, a wrong password or any other refusal."""
    user = scope.credentials.username
    locked = "lock" in str(complaint or "").lower()
    if (locked and reply.status in (401, 403, 423, 429)) or (
        reply.status == 429 and "retry-after" not in reply.headers
    ):
        return AuthError(f"Zeus has locked {user} out (HTTP {reply.status}). Wait, or ask the operator to unlock it.")
    if reply.status == 401 and not is_proxy_gate(reply):
        return AuthError(
            f"Zeus did not accept the password of {user} for {scope} (HTTP 401). "
            "Check the user name and the password; each scope has its own users."
        )
    return refusal(reply, complaint, "the login", scope)


def page_instead_of_json(reply: HttpReply) -> ProtocolError:
    return ProtocolError(
        f"{reply.url} answered with a web page (HTML), not JSON. That is a proxy, a sign-in page or the wrong port: "
        "use the Zeus API's port, usually 8080."
    )


@dataclass(frozen=True, kw_only=True)
class ZeusRequest:
    """One request, before it is signed and sent."""

    what: str
    """How a message names it, such as "the catalog request"."""
    path: str
    body: JsonObject | None = None
    """With a body it is a POST, and without one a GET."""
    headers: Mapping[str, str] = field(default_factory=dict)
    repeatable: bool = True
    """False if doing it twice would do harm. It is then sent again only when it cannot have been done."""
    retries: RetryPolicy | None = None
    limit: int = MAX_REPLY_BYTES
    spends_login: bool = False


@dataclass(frozen=True, repr=False)
class ZeusReply:
    """A successful reply, with its body parsed."""

    body: Any
    """None if the reply was empty."""
    reply: HttpReply

    @property
    def request_id(self) -> str | None:
        return request_id(self.reply)


@dataclass(eq=False, repr=False)
class _Login:
    """A login id, and when it will expire."""

    id: str
    idle_seconds: float
    ends: float
    last_used: float
    calls_served: int = 0

    @property
    def is_live(self) -> bool:
        # The wall clock, since a monotonic one stops while a laptop sleeps.
        return time.time() < min(self.ends, self.last_used + self.idle_seconds)


class ZeusApi:
    """Sends requests to one scope. It logs in when it must, and retries what is safe to repeat."""

    def __init__(self, transport: Transport, scope: ZeusScope, retries: RetryPolicy | None) -> None:
        self.scope = scope
        self.has_answered = False
        """Whether any request has succeeded."""
        self._retries = retries or RETRIES
        self._transport = transport
        self._login: _Login | None = None
        self._logging_in = SharedWork[_Login]()
        credentials = scope.credentials
        self._basic = basic_auth(credentials.username, credentials.secret)
        self._session_ids = deque[str](maxlen=_MOST_LOGINS_A_REQUEST)
        self._headers = _HEADERS | {
            "bearer": {"Authorization": f"Bearer {credentials.secret}"},
            "session": {"X-Zeus-Session": credentials.secret},
        }.get(credentials.mode, {})

    async def send(self, request: ZeusRequest) -> ZeusReply:
        """Raises a ServerError unless the reply is a success."""
        content = (
            None if request.body is None else json.dumps(request.body, separators=(",", ":"), default=str).encode()
        )
        try:
            return await with_retries(lambda: self._attempt(request, content), request.retries or self._retries)
        except ZeusError as error:
            attributes = {"request": request.what, "scope": str(self.scope), "error": type(error).__name__}
            log("zeus.dispatch_failed", {**attributes}, logging.WARNING)
            raise

    async def fetch_object(self, request: ZeusRequest) -> JsonObject:
        """Send a request whose reply is an object. An object that holds an error is a failure, whatever its status."""
        body, what = (await self.send(request)).body, request.what
        if not isinstance(body, dict | None):
            raise ProtocolError(f"Zeus's reply to {what} is not a JSON object. Check that the URL is a Zeus server's.")
        if complaint := read_complaint(body, self.redacted):
            raise ServerError(f"Zeus failed on {what} ({complaint}). Try again.")
        return body or {}

    async def log_in(self) -> None:
        """Log in now, if the credentials are a password."""
        await self._current_login()

    def redacted(self, text: str) -> str:
        """The server's text without any credential that it has echoed."""
        secrets = (self._basic.removeprefix("Basic "), self.scope.credentials.secret, *self._session_ids)
        return scrub(text, (secret for secret in secrets if len(secret) > 3))

    def close(self) -> None:
        self._logging_in.cancel()

    async def _attempt(self, request: ZeusRequest, content: bytes | None) -> ZeusReply:
        try:
            reply = await self._signed(request, content)
            if 200 <= reply.status < 300:
                success, self.has_answered = ZeusReply(self._parsed(reply, request.what), reply), True
                return success
        except TransientError as failure:
            if request.repeatable or isinstance(failure, UnsentError):
                raise
            raise failure.error from None
        complaint = self._complaint(reply)
        error = refusal(reply, complaint, request.what, self.scope)
        if _may_pass(reply, request.repeatable) and not (complaint and complaint.is_spent_login):
            raise TransientError(error, retry_after(reply.headers))
        raise error

    async def _signed(self, request: ZeusRequest, content: bytes | None) -> HttpReply:
        """Send under the current login, and once more under a new one if that has ended.

        A burst of calls can use up the new login too. While logins do serve calls, another is worth having.
        """
        method = "GET" if content is None else "POST"
        for resends in range(_MOST_LOGINS_A_REQUEST):
            login = await self._current_login()
            headers = {**self._headers, **request.headers, **({"X-Zeus-Session": login.id} if login else {})}
            reply = await self._transport.send(method, request.path, headers, content, request.limit)
            self._log(request.what, reply, headers)
            if login is None:
                break
            spent = reply.status == 429 and bool((complaint := self._complaint(reply)) and complaint.is_spent_login)
            if not spent and (reply.status != 401 or is_proxy_gate(reply)):
                login.last_used = time.time()
                login.calls_served += request.spends_login and reply.status == 200
                break
            if resends and spent and not login.calls_served:
                await asyncio.sleep(0.1)  # A refusal can overtake the calls that used the login up.
            if resends and not (spent and login.calls_served):
                break
            if self._login is login:
                self._login = None
                notify(Retrying("The Zeus login has ended. Logging in again."))
        return reply

    async def _current_login(self) -> _Login | None:
        if self.scope.credentials.mode != "basic":
            return None
        if self._login and self._login.is_live:
            return self._login
        return await self._logging_in.run(None, lambda: with_retries(self._new_login, self._retries))

    async def _new_login(self) -> _Login:
        path = f"/v1/{route(self.scope.bucket, self.scope.name)}/auth/session"
        reply = await self._transport.send("POST", path, _HEADERS | {"Authorization": self._basic}, None)
        self._log("the login", reply, {})
        if reply.status not in (200, 201):
            error = login_refusal(reply, self._complaint(reply), self.scope)
            if _may_pass(reply, repeatable=True) and not isinstance(error, AuthError):
                raise TransientError(error, retry_after(reply.headers))
            raise error
        body = self._parsed(reply, "the login")
        session_id = body.get("session_id") if isinstance(body, dict) else None
        if not isinstance(session_id, str) or not re.fullmatch(r"[!-~]+", session_id):
            raise ProtocolError(f"{reply.url} gave no session id for the login. Check that it is a Zeus server.")
        self._session_ids.append(session_id)
        idle, life = _seconds(body.get("expires_in"), _IDLE_SECONDS), _seconds(body.get("hard_ttl_s"), _LIFE_SECONDS)
        now = time.time()
        self._login = _Login(session_id, max(idle - _MARGIN_SECONDS, idle / 2), now + life, now)
        return self._login

    def _parsed(self, reply: HttpReply, what: str) -> Any:
        if reply.is_html:
            raise page_instead_of_json(reply)
        try:
            return parse_json(reply.content, f"The reply to {what}") if reply.content else None
        except ValueError:
            error = ProtocolError(f"Zeus's reply to {what} is cut off or is not JSON. Check the server and the URL.")
            raise TransientError(error) from None

    def _complaint(self, reply: HttpReply) -> ErrorReply | None:
        try:
            return read_complaint(parse_json(reply.content, "An error reply"), self.redacted)
        except ValueError:
            return None

    def _log(self, what: str, reply: HttpReply, headers: Mapping[str, str]) -> None:
        log(
            "zeus.req",
            {
                "request": what,
                "scope": str(self.scope),
                "http.status_code": reply.status,
                "duration_ms": reply.milliseconds,
                "req_id": request_id(reply),
                "chat.id": headers.get("X-Zeus-Chat-Id"),
                "turn.id": headers.get("X-Zeus-Turn-Id"),
            },
        )


@cache
def route(*segments: str) -> str:
    """A URL path from its segments, each escaped."""
    return "/".join(header_text(segment, safe="") for segment in segments)


def header_text(text: str, safe: str = "/:") -> str:
    """A name that a user or a model chose, made fit for a header or a path."""
    return quote(text, safe=safe, errors="replace")


def _may_pass(reply: HttpReply, repeatable: bool) -> bool:
    return reply.status in (429, 503) or (repeatable and reply.status >= 500 and reply.status != 501)


def _seconds(value: object, default: float) -> float:
    return value if isinstance(value, int | float) and value > 0 else default
