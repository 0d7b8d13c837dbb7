"""What the server keeps in memory while it runs: logins and durable sessions."""

from __future__ import annotations

import hashlib
import json
import secrets
import sys
import threading
import time
import uuid
from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from zeus_nb.core.json_values import JsonObject, compact_json, without_nulls
from zeus_nb.zeus.protocol.catalog import contract_hash
from zeus_nb.zeus.protocol.verbs import ANYTHING, COUNT, OBJECT, TEXT, ArgumentShape, check_shapes, list_of
from zeus_nb.zeus.verbs.local import CONTRACT_ID, STAMP

IDLE_SECONDS = 1_800
LIFE_SECONDS = 43_200
MAX_LOGINS = 10_000

MAX_SESSIONS = 10_000
MAX_ROUNDS = 1_000
MAX_STORED_BYTES = 128 * 2**20
"""Past this or MAX_SESSIONS, the sessions that have been idle longest are dropped."""

_STRING = ArgumentShape("a string", lambda value: isinstance(value, str))
_MESSAGES = list_of(OBJECT, "a list of messages")
_SHAPES = {
    "session_id": TEXT,
    "contract_id": _STRING,
    "contract_hash": _STRING,
    "chat_request": OBJECT,
    "conversation": _MESSAGES,
    "new_turns": _MESSAGES,
    "round": COUNT,
}


class HttpRefusal(Exception):
    """Turns a request down. It becomes the protocol's error envelope, with this HTTP status."""

    def __init__(self, status: int, code: str, message: str, **more: str) -> None:
        super().__init__(message)
        self.status = status
        self.body: JsonObject = {"error": code, "message": message, **more}


def bad_request(message: str) -> HttpRefusal:
    return HttpRefusal(400, "bad_request", message)


@dataclass(frozen=True)
class _IssuedLogin:
    started: float
    used: float


class AccessControl:
    """Admits those who have the bearer token or a login. Only the event loop's thread uses it."""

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
    """A secret's hash. Comparing hashes takes a time that says nothing about the secret."""
    return hashlib.sha256(secret).digest()


@dataclass
class _ServedSession:
    contract_id: str
    hash: str
    rounds: list[bytes] = field(default_factory=list)
    """Each round's messages as JSON. Parsed, they could take twenty times the memory that is counted."""
    size: int = 0

    @property
    def contract_status(self) -> str:
        if not self.contract_id:
            return "none"
        return "match" if (self.contract_id, self.hash) == (CONTRACT_ID, STAMP) else "drift"


class ServedSessions:
    """The durable sessions. When they grow past the limits, the idlest are dropped."""

    def __init__(self) -> None:
        self._sessions: dict[str, _ServedSession] = {}
        self._size = 0
        self._lock = threading.Lock()

    def create(self, body: JsonObject) -> JsonObject:
        body = _checked("session", body, "chat_request")
        computed = contract_hash(body["chat_request"])
        _require_hash(body.get("contract_hash") or computed, computed)
        session_id, session = str(uuid.uuid4()), _ServedSession(body.get("contract_id", ""), computed)
        with self._lock:
            self._sessions[session_id] = session
            self._count(session, session.contract_id)
            self._add_round(session, body.get("conversation", []))
        return {**_summary(session_id, session), "contract_status": session.contract_status, "max_rounds": MAX_ROUNDS}

    def read(self, session_id: str, rounds: int) -> JsonObject:
        with self._lock:
            session = self._find(session_id)
            loaded = session.rounds[-rounds:] if rounds else []
            conversation = [message for messages in loaded for message in json.loads(messages)]
            return {**_summary(session_id, session), "conversation": conversation, "rounds_loaded": len(loaded)}

    def add_turn(self, session_id: str, body: JsonObject) -> JsonObject:
        body = _checked("turn", body, "round", "new_turns")
        computed = contract_hash(body["chat_request"]) if "chat_request" in body else None
        with self._lock:
            session = self._find(session_id)
            _require_hash(session.hash, computed or session.hash)
            if body["round"] != len(session.rounds) + 1:
                raise bad_request(f"turn: round must be {len(session.rounds) + 1}, not {body['round']}.")
            if body["round"] > MAX_ROUNDS:
                raise bad_request(f"turn: a session has at most {MAX_ROUNDS:,} rounds. Start a new one.")
            self._add_round(session, body["new_turns"])
            return _summary(session_id, session)

    def trace(self, body: JsonObject) -> JsonObject:
        """Check and acknowledge a trace. It is not kept, as no route of the protocol reads one back."""
        body = _checked("trace", body, "session_id", "round")
        with self._lock:
            return {"contract_status": self._find(body["session_id"]).contract_status}

    def _find(self, session_id: str) -> _ServedSession:
        if session_id not in self._sessions:
            raise HttpRefusal(404, "session_not_found", "There is no such session. Start a new one.")
        self._sessions[session_id] = self._sessions.pop(session_id)
        return self._sessions[session_id]

    def _add_round(self, session: _ServedSession, messages: list[JsonObject]) -> None:
        session.rounds.append(compact_json(messages).encode(errors="surrogatepass"))
        self._count(session, session.rounds[-1])
        while len(self._sessions) > MAX_SESSIONS or self._size > MAX_STORED_BYTES:
            self._size -= self._sessions.pop(next(iter(self._sessions))).size

    def _count(self, session: _ServedSession, kept: str | bytes) -> None:
        session.size += sys.getsizeof(kept)
        self._size += sys.getsizeof(kept)


def _checked(place: str, body: JsonObject, *required: str) -> JsonObject:
    """The body without its nulls, once it is checked. Keys that clients add, such as a version, are let through."""
    given = without_nulls(body)
    check_shapes(place, given, {**dict.fromkeys(given, ANYTHING), **_SHAPES}, required)
    return given


def _require_hash(claimed: str, computed: str) -> None:
    if claimed != computed:
        message = "contract_mismatch: chat_request does not have the hash that goes with it. Fetch the catalog again."
        raise HttpRefusal(409, "contract_mismatch", message, payload_hash=computed)


def _summary(session_id: str, session: _ServedSession) -> JsonObject:
    rounds = len(session.rounds)
    return {"session_id": session_id, "round": rounds, "hash": session.hash, "contract_id": session.contract_id}
