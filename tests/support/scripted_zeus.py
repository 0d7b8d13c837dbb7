"""A small Zeus that is as unhelpful as a real one is known to be, and fails on demand. Real HTTP, on loopback.

    with ScriptedZeus() as zeus:
        z = zeus.connect()
        zeus.fail("verb", Status(503), times=2)

Its lists stop at 200 rows without saying so, `find` gives thin rows, and full-text hits are bare doc keys.
The routes are login, catalog, verb, return, create, rehydrate, trace, turn, memory and other.
"""

import base64
import itertools
import json
import re
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import zeus_nb as zn
from tests.support.loopback import Closing, Loopback, QuietHandler
from tests.support.model_server import Cut, Hang, Reset, Status
from zeus_nb.zeus.protocol.catalog import contract_hash
from zeus_nb.zeus.protocol.verbs import VERBS

SCOPE = "library/_default"
USERNAME, PASSWORD, TOKEN, LOGIN = "reader", "canary-password", "canary-token", "canary-login-"
SECRETS = (PASSWORD, TOKEN, LOGIN, base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode())

BRIEF = """## SCOPE BRIEF (generated)

scope:           library/_default
mode:            analytics

## MINI-SCHEMA

### Author  (fields: 2)
  - country                scalar_ent   [gsi]   fk_to=Country
  - name                   scalar_ent   [gsi]   fk_to=Author

### Book  (fields: 6)
  - isbn                   display      [none]
  - pages                  number       [gsi]
  - blurb                  text_fts     [fts]
  - author_id              entity_fk    [gsi]   fk_to=Author
  - shelf                  scalar_ent   [gsi]   fk_to=Shelf
  - title                  scalar_ent   [gsi]   fk_to=Book
"""
BOOK_FIELDS = ["isbn", "pages", "blurb", "author_id", "shelf", "title"]

DOCUMENTS = {
    "author_0": {"country": "Chile", "name": "Ana Tide"},
    "author_1": {"country": "Ghana", "name": "Kofi Mensah"},
} | {
    f"book_{n}": {
        "isbn": f"00{n}",
        "pages": 100 + n * 37 % 451,
        "blurb": "About the sea" if n in (3, 7) else "About the land",
        "author_id": f"author_{n % 2}",
        "shelf": "rare" if n < 5 else "open",
        "title": "Tides" if n == 7 else f"Volume {n}",
    }
    for n in range(450)
}
NODE_IDS = {key: f"n_{place:014x}" for place, key in enumerate(DOCUMENTS)}
_KEYS = {key: key for key in DOCUMENTS} | {node: key for key, node in NODE_IDS.items()}

_ROUTES = {
    r".*/auth/session": "login",
    r"/v1/ai/chat_request.json": "catalog",
    r"/v2/session": "create",
    r"/v2/session/trace": "trace",
    r"/v2/session/[^/]+/turn": "turn",
    r"/v2/session/[^/]+": "rehydrate",
    r"/v2/agent_memory/.*": "memory",
    r"/v2/return": "return",
    rf"/v2/(.*/)?({'|'.join(VERBS)})": "verb",
}


def make_catalog(prompt="Answer from the library.", brief=BRIEF, verbs=tuple(VERBS), stamp=True, **more):
    document = {
        "messages": [{"role": "system", "content": f"{prompt}\n\n{brief}" if brief else prompt}],
        "verbs": [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in verbs],
        **more,
    }
    contract = {"id": "library-1", "hash": contract_hash(document) if stamp is True else stamp}
    return document | ({"contract": contract} if stamp else {})


@dataclass(frozen=True)
class Seen:
    route: str
    path: str
    headers: dict
    body: object


class ScriptedZeus(Closing):
    """Serves from the moment it is made. `calls_a_login` is a login's budget of verbs; `tls` is an SSLContext."""

    def __init__(self, *, calls_a_login=None, tls=None):
        self.catalog = make_catalog()
        self.requests = []
        self.logins = {}
        self.sessions = {}
        self.notes = []
        self.closing = threading.Event()
        self._calls_a_login = calls_a_login
        self._faults = defaultdict(list)
        self._serial = itertools.count(1)
        self._lock = threading.Lock()
        self._clients = []
        self._http = Loopback(_Handler, self, tls)
        self.url = self._http.url

    def connect(self, **options):
        login = {} if {"token", "auth"} & options.keys() else {"username": USERNAME, "password": PASSWORD}
        self._clients.append(zn.connect(self.url, **{"scope": SCOPE, "replay": False, **login, **options}))
        return self._clients[-1]

    def fail(self, route, fault, times=1000):
        """A fault is a Status, Hang, Reset or Cut, or a function of the request that gives one, or None."""
        self._faults[route] += [fault] * times

    def mend(self):
        self._faults.clear()

    def seen(self, route):
        return [request for request in self.requests if request.route == route]

    def close(self):
        self.mend()
        self.closing.set()
        for client in self._clients:
            client.close()
        self._http.stop()

    def _reply(self, request):
        with self._lock:
            self.requests.append(request)
            fault = self._faults[request.route].pop(0) if self._faults[request.route] else None
        if fault := fault(request) if callable(fault) else fault:
            return fault
        with self._lock:
            reply = self._login(request) if request.route == "login" else self._denial(request)
            reply = reply or getattr(self, f"_{request.route}")(request)
        return reply if isinstance(reply, Status) else Status(200, reply)

    def _login(self, request):
        if request.headers.get("authorization") != f"Basic {SECRETS[-1]}":
            return Status(401, {"error": "unauthorized", "reason": "bad_credential"})
        self.logins[login := f"{LOGIN}{next(self._serial)}"] = 0
        return {"session_id": login, "expires_in": 1800}

    def _denial(self, request):
        login = request.headers.get("x-zeus-session")
        if request.headers.get("authorization") == f"Bearer {TOKEN}" or request.route == "other":
            return None
        if login not in self.logins:
            return Status(401, {"error": "unauthorized"})
        self.logins[login] += request.route == "verb"
        if self._calls_a_login and self.logins[login] > self._calls_a_login:
            return Status(429, {"error": "session_force_closed"})
        return None

    def _other(self, request):
        return {"/readyz": {"ready": True}, "/version": {"version": "v1.0.0"}}.get(
            request.path, Status(404, "<p>No</p>")
        )

    def _catalog(self, request):
        return self.catalog if "scope=library" in request.path else Status(404, {"error": "scope_not_enabled"})

    def _create(self, request):
        body = request.body
        if not body["contract_hash"] == contract_hash(body["chat_request"]) == contract_hash(self.catalog):
            return Status(409, {"error": "contract_mismatch", "payload_hash": contract_hash(body["chat_request"])})
        session = {"round": 1, "hash": body["contract_hash"], "contract_id": body["contract_id"]}
        self.sessions[name := f"session-{next(self._serial)}"] = session | {"conversation": body["conversation"]}
        return {"session_id": name, "round": 1, "contract_status": "match" if body["contract_id"] else "none"}

    def _rehydrate(self, request):
        return self.sessions.get(re.split("[/?]", request.path)[3]) or Status(404, {"error": "not_found"})

    def _trace(self, request):
        return {"contract_status": "match"}

    def _return(self, request):
        return {"result": request.body}

    def _turn(self, request):
        session = self.sessions.get(request.path.split("/")[3])
        if not session or request.body["round"] != session["round"] + 1:
            return Status(400 if session else 404, {"error": "bad_round"})
        session.update(round=session["round"] + 1, conversation=session["conversation"] + request.body["new_turns"])
        return {}

    def _memory(self, request):
        if request.path.endswith("blocks"):
            self.notes.append(request.body)
        blocks = [{"text": note["text"], "score": place} for place, note in enumerate(self.notes)]
        return {"enabled": True, "block_id": f"b{len(blocks)}", "blocks": blocks}

    def _verb(self, request):
        verb, body = request.path.partition("?")[0].rsplit("/")[-1], request.body
        if verb != "pipeline":
            return {"result": _run(verb, body)}
        results = {}
        for step in body["steps"]:
            results[step["as"]] = _run(step["verb"], _bound(step, results))
        reply = {"status": "ok"} | {name: results[name] for name in body.get("return") or [step["as"]]}
        return {"summary": body["summary"], "turn_complete": True, "data": reply} if "summary" in body else reply


def _bound(value, results):
    if isinstance(value, dict):
        return {name: _bound(child, results) for name, child in value.items()}
    if isinstance(value, list):
        return [_bound(child, results) for child in value]
    found = re.fullmatch(r"@(\w+)\.(\w+)", str(value))
    return results[found[1]].get(found[2].replace("ids", "node_ids", found[2] == "ids"), []) if found else value


def _run(verb, arguments):
    if verb == "describe":
        return {"entity_types": ["Author", "Book"]}
    if verb == "analyze":
        return {"rows": [{"topic": "the sea"}]}
    keys = _chosen(verb, arguments)
    if arguments.get("return") == "count":
        return {"total_count": len(keys)} if arguments.get("exact") else {"total_count": 400, "approximate": True}
    if field := arguments.get("order_by", arguments.get("by", "")).removeprefix("field:"):
        keys.sort(key=lambda key: DOCUMENTS[key][field], reverse=not arguments.get("asc", True))
    limit = 200 if verb in ("get", "project", "enrich") else arguments.get("limit", 20 if verb == "find" else 200)
    keys = keys[: min(limit, 200)]
    if verb == "search":
        hits = [{"node": {"doc_key": key}, "score": 2 - place / 100} for place, key in enumerate(keys)]
        return {"items": hits, "src_keys": keys, "doc_keys": keys, "node_ids": []}
    items = [_item(verb, key, arguments) for key in keys]
    unknown = [one for one in arguments.get("ids", ()) if one not in _KEYS]
    result = {"node_ids": [NODE_IDS[key] for key in keys], "doc_keys": keys, "total_count": None, "truncated": False}
    if verb == "project":
        return result | {"rows": items + [{"id": one, "doc_key": one, "missing": True} for one in unknown]}
    return result | {"items": items, "missing_node_ids": unknown}


def _chosen(verb, arguments):
    if verb == "set":
        return list(dict.fromkeys(_KEYS[one] for ids in arguments["inputs"] for one in ids))
    if "ids" in arguments:
        return [_KEYS[one] for one in arguments["ids"] if one in _KEYS]
    return [
        key
        for key, document in DOCUMENTS.items()
        if key.split("_")[0].title() == arguments["entity_type"]
        and all(document.get(field) == value for field, value in arguments.get("where", {}).items())
        and arguments.get("query", "").lower() in _name(key).lower()
        and (verb != "search" or arguments["query_text"].lower() in document.get("blurb", "").lower().split())
    ]


def _item(verb, key, arguments):
    item, document = {"id": NODE_IDS[key], "doc_key": key}, DOCUMENTS[key]
    if verb == "project":
        return item | {name: value for name, value in document.items() if {name, "*"} & set(arguments["fields"])}
    item |= {"name": _name(key), "type": key.split("_")[0].title()}
    return item | ({"snippet": json.dumps(document)} if "body" in arguments.get("include", ()) else {})


def _name(key):
    return DOCUMENTS[key].get("title") or DOCUMENTS[key]["name"]


class _Handler(QuietHandler):
    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        self.do_POST()

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        bare = self.path.partition("?")[0]
        route = next((name for pattern, name in _ROUTES.items() if re.fullmatch(pattern, bare)), "other")
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(raw) if raw.startswith(b"{") else raw
        self._play(self.server.owner._reply(Seen(route, self.path, headers, body)))

    def _play(self, reply):
        self.close_connection = not (isinstance(reply, Status) or getattr(reply, "cleanly", False))
        if isinstance(reply, Hang):
            self.server.owner.closing.wait(30)
        elif isinstance(reply, Reset):
            self.reset_connection()
        elif isinstance(reply, Cut):
            self._send(200, b'{"result": {"items": [{"id"', {} if reply.cleanly else {"Content-Length": 900})
        else:
            plain = isinstance(reply.body, str) and not reply.body.startswith("<")
            body = {"error": "scripted", "message": reply.body} if plain else reply.body
            body = body if isinstance(body, str | bytes) else json.dumps(body)
            self._send(reply.code, body.encode() if isinstance(body, str) else body, reply.headers)

    def _send(self, status, body, headers):
        request_id = f"req-{next(self.server.owner._serial)}"
        fields = {"Content-Length": len(body), "X-Zeus-Req-Id": request_id, **headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.wfile.write(f"HTTP/1.1 {status} Scripted\r\n{head}\r\n".encode() + body)
