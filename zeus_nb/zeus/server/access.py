"""Who may use the server: whoever has its bearer token, or has logged in with its user name and password."""

from __future__ import annotations

import hashlib
import secrets
import time
from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from zeus_nb.core.json_values import JsonObject
from zeus_nb.zeus.server.refusal import HttpRefusal

IDLE_SECONDS = 1_800
LIFE_SECONDS = 43_200
MAX_LOGINS = 10_000


@dataclass(frozen=True)
class _IssuedLogin:
    started: float
    used: float


class AccessControl:
    """Only the event loop's thread uses it."""

    def __init__(
        self, token: str = "", username: str = "", password: str = "", clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.token_was_made = not token
        self.token = token or secrets.token_hex(24)
        self.allows_login = bool(username and password)
        self._basic = f"{username}:{password}".encode(errors="surrogateescape")
        self._clock = clock
        self._logins: dict[bytes, _IssuedLogin] = {}

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> AccessControl:
        token, username, password = (environment.get(f"ZEUS_{n}", "") for n in ("BEARER_TOKEN", "USERNAME", "PASSWORD"))
        return cls(token.strip(), username, password)

    def log_in(self, headers: Mapping[str, str]) -> JsonObject:
        """A new login, for Basic credentials. The refusal is the same whichever part is wrong."""
        try:
            given = b64decode(_credential(headers, "basic"))
        except ValueError:
            given = b""
        if not (secrets.compare_digest(_digest(given), _digest(self._basic)) and self.allows_login):
            raise HttpRefusal(401, "bad_credential", "The user name or the password is wrong, or Basic login is off.")
        session_id, now = secrets.token_hex(24), self._clock()
        self._logins[_digest(session_id.encode())] = _IssuedLogin(now, now)
        if len(self._logins) > MAX_LOGINS:
            del self._logins[next(iter(self._logins))]
        return {"session_id": session_id, "expires_in": IDLE_SECONDS, "hard_ttl_s": LIFE_SECONDS}

    def admit(self, headers: Mapping[str, str]) -> None:
        """Refuse a request that has neither the token nor a live login."""
        token = self.token.encode(errors="surrogateescape")
        if secrets.compare_digest(_digest(_credential(headers, "bearer")), _digest(token)):
            return
        key, now = _digest(headers.get("x-zeus-session", "").encode("latin-1")), self._clock()
        login = self._logins.pop(key, None)
        if login is None or now - login.used > IDLE_SECONDS or now - login.started > LIFE_SECONDS:
            raise HttpRefusal(401, "unauthorized", "Send the server's bearer token, or log in.")
        self._logins[key] = _IssuedLogin(login.started, now)  # Put back last, so that the idlest is the first to go.


def _credential(headers: Mapping[str, str], scheme: str) -> bytes:
    given, _, value = headers.get("authorization", "").partition(" ")
    return value.strip().encode("latin-1") if given.lower() == scheme else b""


def _digest(secret: bytes) -> bytes:
    """Digests are compared and looked up in place of secrets, so the time taken says nothing about one."""
    return hashlib.sha256(secret).digest()
