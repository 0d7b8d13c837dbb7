"""A scripted model, over real HTTP on loopback. It speaks Chat Completions, Responses, Messages and Ollama's API.

    with ModelServer([sql("select 1 as n"), finish("It is 1.")]) as server:
        model = Model("any", base_url=server.url)       # or server.model(), or server.model(api="messages")

A script is a list of replies, used in order, or a function from the request's body to a reply. A reply is a string,
a `Says`, a list of them joined into one reply, or a fault: `Status`, `Hang`, `Reset`, `Cut` or `Events`.
"""

import itertools
import json
import select
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from tests.support.loopback import Closing, Loopback, QuietHandler
from tests.support.model_apis import APIS
from tests.support.model_apis import USAGE as USAGE
from tests.support.model_apis import chunk as chunk


@dataclass(frozen=True)
class Says:
    """One reply. `calls` holds pairs of a name and arguments; arguments given as a string are sent as they are."""

    text: str = ""
    calls: tuple = ()
    finish_reason: str | None = None
    reasoning: str = ""
    delay: float = 0
    """Seconds before the reply starts."""
    pace: float = 0
    """Seconds between the pieces of a streamed reply."""


def text(words, **options):
    return Says(text=words, **options)


def call(name, /, **arguments):
    return Says(calls=((name, arguments),))


def sql(query):
    return call("sql", query=query)


def finish(summary, **arguments):
    return call("return", summary=summary, **arguments)


def together(*replies, **options):
    """Several calls, and any text, in one reply."""
    parts = [_as_reply(reply) for reply in replies]
    return Says("".join(part.text for part in parts), tuple(one for part in parts for one in part.calls), **options)


@dataclass(frozen=True)
class Status:
    """Any status and body. A dict is sent as JSON, text that starts with `<` as HTML, other text as an error object."""

    code: int
    body: object = "Scripted failure."
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Raw:
    """Exactly this body, such as a recorded one."""

    code: int
    content_type: str
    body: str


@dataclass(frozen=True)
class Hang:
    """Say nothing, or only the start of `after`, until the client leaves."""

    after: object = None


@dataclass(frozen=True)
class Reset:
    """Reset the connection without a reply."""


@dataclass(frozen=True)
class Cut:
    """Send the start of a reply, then drop the connection. If `cleanly`, the HTTP body is ended properly."""

    reply: object = "The answer is 42, and there is more to say."
    cleanly: bool = False


@dataclass(frozen=True)
class Events:
    """A stream of exactly these events: dicts as JSON, strings as they are."""

    events: list


def _as_reply(reply):
    if isinstance(reply, str):
        return Says(reply)
    return together(*reply) if isinstance(reply, list | tuple) else reply


class ModelServer(Closing):
    """Serves from the moment it is made. `requests` holds the bodies received and `headers` their headers.

    `apis` limits the APIs that it speaks. `pages` maps other paths to JSON, and `paths` lists every path asked for.
    """

    def __init__(self, script=(), *, delay=0.0, stream=True, apis=None, pages=None):
        self.apis = {api.path: api for name, api in APIS.items() if apis is None or name in apis}
        self.pages = {"/v1/models": {"data": [{"id": "scripted"}]}} | (pages or {})
        self.paths = []
        self.checks_rules = True
        self.refused = []
        """Why requests were refused for breaking their API's rules. They use up no reply of the script."""
        self.delay = delay
        self.stream = stream
        self.requests = []
        self.headers = []
        self.connections = 0
        self.most_at_once = 0
        self.client_left = threading.Event()
        self._active = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._ids = itertools.count(1)
        self.script(script)
        self._http = Loopback(_Handler, self)
        self.url = f"{self._http.url}/v1"

    def script(self, script):
        """Replace what is left of the script."""
        self._script = script if callable(script) else list(script)

    def model(self, name="scripted", **options):
        from zeus_nb.models.model import Model
        from zeus_nb.retry import RetryPolicy

        return Model(name, **{"base_url": self.url, "retry": RetryPolicy()} | options)

    def close(self):
        self._closing.set()
        self._http.stop()

    def _next(self, body, headers):
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            if not callable(self._script):
                return self._script.pop(0) if self._script else Status(418, "The test's script has no more replies.")
        return self._script(body)

    def _count(self, change):
        with self._lock:
            self._active += change
            self.most_at_once = max(self.most_at_once, self._active)


class _Handler(QuietHandler):
    def handle(self):
        self.owner = self.server.owner
        self.owner.connections += 1
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.owner.paths.append(self.path)
        page = self.owner.pages.get(self.path.partition("?")[0])
        self._play(Status(200, page) if isinstance(page, dict) else page or Status(404, "No such path."), False)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.owner._closing.is_set():
            return self._play(Reset(), False)
        if not (api := self.owner.apis.get(self.path.partition("?")[0])):
            return self.do_GET()
        self.owner.paths.append(self.path)
        self.api = api(body, self.owner._ids)
        if fault := self.owner.checks_rules and self.api.fault():
            self.owner.refused.append(fault)
            return self._status(Status(400, fault))
        self.owner._count(+1)
        try:
            reply = _as_reply(self.owner._next(body, {name.lower(): value for name, value in self.headers.items()}))
            self._wait(self.owner.delay + getattr(reply, "delay", 0))
            return self._play(reply, self.owner.stream and body.get("stream"))
        except ConnectionError:
            self.owner.client_left.set()
            raise
        finally:
            self.owner._count(-1)

    def _play(self, reply, streaming):
        match reply:
            case Status():
                self._status(reply)
            case Raw():
                self._head(reply.code, {"Content-Type": reply.content_type, "Content-Length": len(reply.body.encode())})
                self.wfile.write(reply.body.encode())
            case Events():
                self._stream(reply.events)
            case Reset():
                self.reset_connection()
            case Hang():
                if reply.after:
                    self._start_of(_as_reply(reply.after), streaming, cleanly=False)
                self._wait(3600)
            case Cut():
                self._start_of(_as_reply(reply.reply), streaming, reply.cleanly)
                # After a whole body the client may reuse the connection, and closing it would swallow that request.
                self.close_connection = not reply.cleanly
            case _ if streaming:
                self._stream([*self.api.events(reply), *self.api.ending(reply)], reply.pace)
            case _:
                self._status(Status(200, self.api.whole(reply)))

    def _wait(self, seconds):
        """Sleep, but notice a client that leaves."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if self.owner._closing.is_set() or select.select([self.connection], [], [], min(left, 0.05))[0]:
                raise ConnectionAbortedError

    def _start_of(self, reply, streaming, cleanly):
        if streaming:
            self._stream(self.api.events(reply), end=cleanly)
        else:
            whole = json.dumps(self.api.whole(reply)).encode()
            half = whole[: len(whole) // 2]
            self._head(200, {"Content-Type": "application/json", "Content-Length": len(half if cleanly else whole)})
            self.wfile.write(half)

    def _head(self, code, headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _status(self, status):
        page = isinstance(status.body, str) and status.body.startswith("<")
        value = {"error": {"message": status.body}} if isinstance(status.body, str) else status.body
        data = (status.body if page else json.dumps(value)).encode()
        kind = "text/html" if page else "application/json"
        self._head(status.code, {"Content-Type": kind, "Content-Length": len(data)} | status.headers)
        self.wfile.write(data)

    def _stream(self, events, pace=0, end=True):
        self._head(200, {"Content-Type": self.api.stream_type, "Transfer-Encoding": "chunked"})
        lines = [self.api.line(event).encode() for event in events]
        chunks = [b"%x\r\n%s\r\n" % (len(line), line) for line in lines] + [b"0\r\n\r\n"] * end
        for piece in chunks if pace else [b"".join(chunks)]:
            self.wfile.write(piece)
            self._wait(pace if piece is not chunks[-1] else 0)
