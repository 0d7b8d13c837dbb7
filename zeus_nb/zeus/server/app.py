"""The routes of the protocol, behind one gate that checks credentials and turns every failure into an envelope."""

from __future__ import annotations

import asyncio
import json
import logging
import re
import uuid
from collections.abc import Awaitable, Callable
from importlib.metadata import version

import duckdb
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from zeus_nb.core.json_values import JsonObject, parse_json
from zeus_nb.errors import DataError, ZeusError
from zeus_nb.sources.base import DEFAULT_MODE
from zeus_nb.sources.files.source import FileSource
from zeus_nb.zeus.protocol.verbs import MAX_ROWS, VERBS, shown, validate
from zeus_nb.zeus.server.envelopes import reply_body
from zeus_nb.zeus.server.state import AccessControl, HttpRefusal, ServedSessions, bad_request
from zeus_nb.zeus.verbs import LocalVerbs
from zeus_nb.zeus.verbs.catalog import BUCKET, COLLECTION, SCOPE, SCOPE_NAME

MAX_VERB_BYTES = 2**20
MAX_SESSION_BYTES = 16 * 2**20
"""A session's request holds the whole catalog."""
VERB_SECONDS = 60

_OPEN_PATHS = re.compile(r"/healthz|/readyz|/v1/[^/]+/[^/]+/auth/session")
_PLACE = {"bucket": BUCKET, "scope": SCOPE_NAME, "collection": COLLECTION}
_ROUTE_OF_DEPTH = {1: "root", 3: "scope", 4: "collection"}

_Endpoint = Callable[[Request], Awaitable[Response]]

_log = logging.getLogger("zeus_nb")


def make_app(source: FileSource, access: AccessControl) -> ASGIApp:
    """The server as an ASGI application."""
    routes = _Endpoints(source, access).routes()

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            # Before routing, so that a stranger cannot even tell which paths exist.
            if not _OPEN_PATHS.fullmatch(scope["path"]):
                access.admit(request.headers)
            response = await _dispatch(routes, request)
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the client gets an envelope
            refusal = _as_refusal(error)
            response = _reply(refusal.body, refusal.status)
        response.headers["X-Zeus-Req-Id"] = str(uuid.uuid4())
        await response(scope, receive, send)

    return app


async def _dispatch(routes: list[Route], request: Request) -> Response:
    for route in routes:
        match, found = route.matches(request.scope)
        if match is Match.FULL:
            request.scope.update(found)
            response: Response = await route.endpoint(request)
            return response
    raise HttpRefusal(404, "not_found", f"There is no route for {request.method} {shown(request.scope['path'])}.")


def _as_refusal(error: Exception) -> HttpRefusal:
    if isinstance(error, HttpRefusal):
        return error
    if isinstance(error, duckdb.InterruptException):
        return HttpRefusal(500, "internal_error", f"The call was stopped after {VERB_SECONDS} seconds. Narrow it.")
    if isinstance(error, ZeusError | ClientDisconnect) and not isinstance(error, DataError):
        return bad_request(str(error))
    _log.error("A request failed", exc_info=error)
    return HttpRefusal(500, "internal_error", "The server could not answer. Its log says why.")


class _Endpoints:
    """One method for each route."""

    def __init__(self, source: FileSource, access: AccessControl) -> None:
        self._verbs, self._access, self._sessions = LocalVerbs(source), access, ServedSessions()

    def routes(self) -> list[Route]:
        gets: dict[str, _Endpoint] = {
            "/healthz": self.health,
            "/readyz": self.health,
            "/version": self.version,
            "/v1/ai/chat_request.json": self.catalog,
            "/v1/ai/bootstrap/scope/{bucket}/{scope}": self.bootstrap,
            "/v2/ai/bootstrap/scope/{bucket}/{scope}": self.bootstrap,
            "/v2/session/{id}": self.read_session,
        }
        posts: dict[str, _Endpoint] = {
            "/v2/{bucket}/{scope}/{collection}/{verb}": self.verb,
            "/v2/{bucket}/{scope}/{collection}/pipeline/plan": self.plan,
            "/v1/{bucket}/{scope}/auth/session": self.log_in,
            "/v2/session": self.create_session,
            "/v2/session/trace": self.trace,
            "/v2/session/{id}/turn": self.add_turn,
            "/v2/{bucket}/{scope}/{verb}": self.verb,
            "/v2/{verb}": self.verb,
        }
        by_method = {"POST": posts, "GET": gets}
        return [Route(path, end, methods=[method]) for method, ends in by_method.items() for path, end in ends.items()]

    async def health(self, _: Request) -> Response:
        return _reply({"status": "ok"})

    async def version(self, _: Request) -> Response:
        return _reply({"version": version("zeus-nb"), "server": "zeus-nb"})

    async def log_in(self, request: Request) -> Response:
        login = self._access.log_in(request.headers)
        _require_scope(request)
        return _reply(login)

    async def bootstrap(self, request: Request) -> Response:
        _require_scope(request)
        place = {"bucket": BUCKET, "scope": SCOPE_NAME, "scope_url": f"/v2/{SCOPE}"}
        return _reply({**place, "verbs": list(VERBS), "modes": [DEFAULT_MODE]})

    async def catalog(self, request: Request) -> Response:
        """The catalog. Every mode gets the same prompt and verbs."""
        query = request.query_params
        if "/".join(filter(None, [query.get("bucket"), query.get("scope")])) not in (SCOPE, ""):
            raise _unknown_scope()
        if not re.fullmatch(r"[\w.-]{1,64}", mode := query.get("mode") or DEFAULT_MODE):
            raise bad_request(f"mode must be a short name such as {DEFAULT_MODE}, not {shown(mode)}.")
        return _reply((await self._verbs.catalog(mode)).document)

    async def verb(self, request: Request) -> Response:
        _require_scope(request)
        verb = request.path_params["verb"]
        if verb not in VERBS:
            raise HttpRefusal(404, "not_found", f"There is no verb {shown(verb)}. The verbs are {', '.join(VERBS)}.")
        if VERBS[verb].route != _ROUTE_OF_DEPTH[len(request.path_params)]:
            raise HttpRefusal(404, "not_found", f"{verb} is posted to the {VERBS[verb].route} route, not to this one.")
        return await self._run(request, verb, verb)

    async def plan(self, request: Request) -> Response:
        _require_scope(request)
        return await self._run(request, "explain", checked_as="pipeline")

    async def create_session(self, request: Request) -> Response:
        return await _session_call(request, self._sessions.create, 201)

    async def trace(self, request: Request) -> Response:
        return await _session_call(request, self._sessions.trace, 201)

    async def add_turn(self, request: Request) -> Response:
        return await _session_call(request, lambda body: self._sessions.add_turn(request.path_params["id"], body), 200)

    async def read_session(self, request: Request) -> Response:
        if not re.fullmatch(r"[0-9]{1,9}", rounds := request.query_params.get("rounds", "6")):
            raise bad_request(f"rounds must be a whole number, not {shown(rounds)}.")
        return await asyncio.to_thread(lambda: _reply(self._sessions.read(request.path_params["id"], int(rounds))))

    async def _run(self, request: Request, verb: str, checked_as: str) -> Response:
        raw = await _read_body(request, MAX_VERB_BYTES)
        return await self._verbs.work(
            lambda graph: _reply(reply_body(graph, verb, validate(checked_as, _parse(raw)))), MAX_ROWS, VERB_SECONDS
        )


async def _session_call(request: Request, handle: Callable[[JsonObject], JsonObject], status: int) -> Response:
    raw = await _read_body(request, MAX_SESSION_BYTES)
    return await asyncio.to_thread(lambda: _reply(handle(_parse(raw)), status))


async def _read_body(request: Request, limit: int) -> bytes:
    too_large = HttpRefusal(413, "request_too_large", f"The body is larger than the limit of {limit // 2**20} MB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


def _parse(raw: bytes) -> JsonObject:
    try:
        body = parse_json(raw or b"{}", "The body")
    except ValueError as error:
        raise bad_request(f"The body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise bad_request(f"The body must be a JSON object, not {shown(body)}.")
    return body


def _reply(body: JsonObject, status: int = 200) -> Response:
    return Response(json.dumps(body, separators=(",", ":")), status, media_type="application/json")


def _require_scope(request: Request) -> None:
    if any(request.path_params.get(part, name) != name for part, name in _PLACE.items()):
        raise _unknown_scope()


def _unknown_scope() -> HttpRefusal:
    return HttpRefusal(
        404, "scope_not_found", f"This server has one scope, {SCOPE}, with one collection, {COLLECTION}."
    )
