"""The routes of the protocol, behind one check of credentials, and the replies in the form that Zeus gives them."""

from __future__ import annotations

import asyncio
import json
import logging
import math
import re
import uuid
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from importlib.metadata import version

import duckdb
import pyarrow as pa
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from zeus_nb.core.json_values import JsonObject, parse_json
from zeus_nb.core.table import is_string
from zeus_nb.errors import DataError, ZeusError
from zeus_nb.sources.base import DEFAULT_MODE
from zeus_nb.sources.files.source import FileSource
from zeus_nb.zeus.protocol.verbs import (
    LAYER_A,
    MAX_ROWS,
    VERBS,
    PipelineStep,
    read_steps,
    returned_steps,
    shown,
    validate,
)
from zeus_nb.zeus.server.state import AccessControl, HttpRefusal, ServedSessions, bad_request
from zeus_nb.zeus.verbs import LocalVerbs
from zeus_nb.zeus.verbs.graph import FinishedStep, PipelineStopped, PlainRows, RecordGraph, Records, VerbResult
from zeus_nb.zeus.verbs.local import BUCKET, COLLECTION, SCOPE, SCOPE_NAME, run_steps, run_verb
from zeus_nb.zeus.verbs.traverse import edge_name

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


def reply_body(graph: RecordGraph, verb: str, arguments: JsonObject) -> JsonObject:
    """The body of the reply to a validated call. Raises VerbError, though not for a step of a pipeline."""
    if verb == "return":
        return {"result": arguments, "turn_complete": True}
    if verb != "pipeline":
        return {"result": _result(graph, verb, arguments, run_verb(graph, verb, arguments))}
    steps = read_steps(arguments)
    try:
        finished = run_steps(graph, steps)
    except PipelineStopped as stop:
        return _stopped(graph, steps, stop)
    wanted = returned_steps(arguments, steps)
    results = _results(graph, [step for step in steps if step.name in wanted], finished)
    reply = {"status": "ok", **results, "meta": _meta(finished)}
    if "summary" not in arguments:
        return reply
    return {
        **{name: arguments[name] for name in sorted(LAYER_A & arguments.keys())},
        "turn_complete": True,
        "data": reply,
    }


def _stopped(graph: RecordGraph, steps: Sequence[PipelineStep], stop: PipelineStopped) -> JsonObject:
    so_far = {"results_so_far": _results(graph, steps[: len(stop.finished)], stop.finished)}
    if stop.reason is None:
        return {"status": "aborted", "reason": "abort_if_empty", **so_far}
    error = {
        "code": "STEP_FAILED",
        "category": "validation",
        "at_step": stop.name,
        "at_step_index": len(stop.finished),
        "at_step_verb": steps[len(stop.finished)].verb,
        "message": str(stop.reason),
    }
    return {"status": "failed", **so_far, "error": error}


def _results(graph: RecordGraph, steps: Sequence[PipelineStep], finished: Mapping[str, FinishedStep]) -> JsonObject:
    return {step.name: _result(graph, step.verb, step.arguments, finished[step.name].result) for step in steps}


def _meta(finished: Mapping[str, FinishedStep]) -> JsonObject:
    costs = [
        {"as": name, "status": "ok", "result_size": len(step.result), "ms": round(step.seconds * 1000)}
        for name, step in finished.items()
    ]
    elapsed = round(sum(step.seconds for step in finished.values()) * 1000)
    return {"elapsed_ms": elapsed, "steps_executed": len(finished), "step_costs": costs}


def _result(graph: RecordGraph, verb: str, arguments: JsonObject, result: VerbResult) -> JsonObject:
    if isinstance(result, PlainRows):
        return _figures(graph, verb, result)
    ids = graph.identities(result).to_pydict()
    is_hits = verb == "search"
    reply: JsonObject = {
        **_listed(graph, verb, arguments, result, ids),
        "node_ids": [] if is_hits else ids["node_id"],
        "doc_keys": ids["doc_key"],
        # Not in the protocol. A row cannot say its own type, as a table may have a field of any name.
        "row_types": ids["entity_type"],
        "returned_count": len(result),
        "total_count": result.total,
        "truncated": bool(result.cut),
    }
    if is_hits:
        reply["src_keys"] = ids["doc_key"]
    if result.missing:
        reply["missing_node_ids"] = list(result.missing)
    return reply


def _listed(graph: RecordGraph, verb: str, arguments: JsonObject, records: Records, ids: JsonObject) -> JsonObject:
    """The items or rows of a reply. Only project, enrich, a walk and a `get` of the body carry fields."""
    scores = [{}] * len(records) if records.scores is None else [{"score": s} for s in records.scores.tolist()]
    items = [{"id": node, "doc_key": key} for node, key in zip(ids["node_id"], ids["doc_key"], strict=True)]
    if verb == "search":
        return {
            "items": [{"node": {"doc_key": key}} | score for key, score in zip(ids["doc_key"], scores, strict=True)]
        }
    if arguments.get("shape") == "walk_path":
        return {"rows": _rows(graph.read(records))}
    if verb in ("project", "enrich"):
        parts = zip(items, scores, _own_fields(graph, records), strict=True)
        return {"rows": [item | {"node_id": item["id"]} | score | fields for item, score, fields in parts]}
    if verb == "find" and arguments.get("return") == "ids":
        return {"items": items}
    for item, kind, name in zip(items, ids["entity_type"], _names(graph, records), strict=True):
        item |= {"name": name or item["doc_key"], "entity_type" if verb == "get" else "type": kind}
    if "body" in arguments.get("include", ()):
        items = [item | {"body": body} for item, body in zip(items, _own_fields(graph, records), strict=True)]
    return {"items": items}


def _own_fields(graph: RecordGraph, records: Records) -> list[JsonObject]:
    """Each record's fields, without those that only records of another type have."""
    rows: dict[int, JsonObject] = {}
    for entity in graph.types(records):
        own = graph.records(entity, graph.places(entity, records.refs))
        rows.update(zip(own.refs.tolist(), _rows(graph.read(replace(own, fields=records.fields))), strict=True))
    return [rows[ref] for ref in records.refs.tolist()]


def _names(graph: RecordGraph, records: Records) -> list[str | None]:
    names: dict[int, str | None] = {}
    for entity in graph.types(records):
        if field := entity.table.name_column:
            places = graph.places(entity, records.refs)
            names.update(
                zip(graph.refs(entity, places).tolist(), entity.column(places, field).to_pylist(), strict=True)
            )
    return [names.get(ref) for ref in records.refs.tolist()]


def _figures(graph: RecordGraph, verb: str, figures: PlainRows) -> JsonObject:
    rows = _rows(figures.data)
    if verb == "find":
        return {"total_count": rows[0].pop("count"), "approximate": False, **rows[0]}
    if verb == "describe":
        keys = graph.schema.keys
        return {
            "entity_types": [{"name": row.pop("entity_type"), **row} for row in rows],
            "edge_types": [{"name": edge_name(key), "from": key.table, "to": key.target} for key in keys],
            "stats": {"nodes_total": sum(entity.size for entity in graph.entities)},
        }
    return {"rows": rows, "returned_count": len(rows), "total_count": figures.total, "truncated": bool(figures.cut)}


def _rows(data: pa.Table) -> list[JsonObject]:
    rows: list[JsonObject] = [{} for _ in range(len(data))]
    for name, column in zip(data.column_names, data.columns, strict=True):
        plain = is_string(column.type) or pa.types.is_integer(column.type)
        for row, value in zip(rows, column.to_pylist(), strict=True):
            row[name] = value if plain else _for_json(value)
    return rows


def _for_json(value: object) -> object:
    """A value for JSON. What JSON has no form for becomes text, so that no digit is lost, and NaN becomes null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {name: _for_json(child) for name, child in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(child) for child in value]
    if isinstance(value, Decimal):
        return (
            float(value) if Decimal(repr(float(value))) == value else int(value) if value == int(value) else str(value)
        )
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return value.isoformat() if isinstance(value, date | time) else str(value)
