"""Requests to one model: sent, read as they arrive, adapted to what is refused, and sent again after a fault."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from zeus_nb.core.http import HttpStream, Service, TransientError, Transport, UnsentError
from zeus_nb.core.json_values import JsonObject, at, compact_json, listed, parse_json, without_nulls
from zeus_nb.core.notices import Caution, Retrying, notify
from zeus_nb.errors import ConfigError, LimitError, ModelError, ZeusError
from zeus_nb.models.base import ModelReply, ModelRequest, Observer
from zeus_nb.models.chat import ChatCodec
from zeus_nb.models.codec import Codec, RequestStyle
from zeus_nb.models.endpoint import ApiName, Endpoint
from zeus_nb.models.messages import MessagesCodec
from zeus_nb.models.ollama import OllamaCodec, ollama_context, ollama_root
from zeus_nb.models.refusal import Adaptation, RefusedError, adaptations, api_switches, explain, refusal_in
from zeus_nb.models.reply import RepeatingError
from zeus_nb.models.responses import ResponsesCodec
from zeus_nb.retry import BusyError, RetryPolicy, retry_after, with_retries

MAX_REPLY_BYTES = 32_000_000
"""On the wire, where a stream spends some 250 bytes on each token."""
AFTER_FAULT = RetryPolicy(base_delay=0.5, budget=60)
WHEN_BUSY = RetryPolicy(retries=4, base_delay=2, max_delay=16, budget=60)

_CODECS: dict[ApiName, type[Codec]] = {
    "chat": ChatCodec,
    "responses": ResponsesCodec,
    "messages": MessagesCodec,
    "ollama": OllamaCodec,
}
_HEADERS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "zeus-nb"}
_DRAIN_SECONDS = 0.1
_LOOKUP_SECONDS = 2.0
# Where a list of models gives the context's size: llama.cpp, vLLM, LM Studio, then various gateways.
_SIZE_FIELDS = ("meta.n_ctx", "max_model_len", "loaded_context_length", "context_length", "context_window")


class ModelConnection:
    """Keeps a model's connections, and what was learned about its endpoint."""

    def __init__(
        self, endpoint: Endpoint, settings: JsonObject, verify: bool | Path, retry: RetryPolicy | None
    ) -> None:
        self._endpoint = endpoint
        self._settings = settings
        self._policies = (retry, retry) if retry else (AFTER_FAULT, WHEN_BUSY)
        start = (
            "Start it with `ollama serve`." if endpoint.api == "ollama" else "Check base_url and that it is running."
        )
        service = Service(name="The model", error=ModelError, if_down=start, if_too_large="Pass max_tokens= to Model.")
        self._transport = Transport(endpoint.origin, service, verify)
        self._learned: list[Adaptation] = []
        self._size: int | None = None
        self._size_was_asked = endpoint.is_hosted
        self._asking_size = asyncio.Lock()

    @property
    def api(self) -> ApiName:
        return self._style(self._learned).api

    async def complete(
        self, request: ModelRequest, observer: Observer, timeout: float, context_tokens: int | None
    ) -> ModelReply:
        # A wait that would outlast the timeout is not begun, so the error is the endpoint's own.
        policies = [replace(policy, budget=min(policy.budget, timeout)) for policy in self._policies]
        try:
            async with asyncio.timeout(timeout) as deadline:
                return await with_retries(partial(self._attempt, request, observer, context_tokens), *policies)
        except TimeoutError:
            if not deadline.expired():
                raise
            raise ModelError(
                f"The model at {self._endpoint.base_url} did not finish its reply within {timeout:g} s. "
                "Check that it is running, or pass a longer timeout= to Model."
            ) from None

    async def close(self) -> None:
        await self._transport.release()

    async def _attempt(self, request: ModelRequest, observer: Observer, context_tokens: int | None) -> ModelReply:
        """Send the request, and adapt it for as long as each refusal suggests something new."""
        endpoint, changes = self._endpoint, list(self._learned)
        size = context_tokens or (await self.context_size() if self.api == "ollama" else self._size)
        asked = {"reasoning_effort": request.reasoning_effort, "parallel_tool_calls": request.parallel_tool_calls}
        chosen = self._settings | without_nulls(asked)
        while True:
            style = self._style(changes)
            codec = _CODECS[style.api](endpoint, request, style, observer)
            settings = without_nulls(codec.defaults(size) | chosen)
            for change in changes:
                settings = change.applied_to(settings)
            headers, body = await endpoint.request_headers(style.api), codec.body(dict(settings))
            observer.sending(body)
            try:
                reply = await self._exchange(codec, body, headers)
            except RefusedError as refusal:
                smaller_changes = adaptations(refusal, settings, codec.aliases, bool(codec.states))
                ideas = chain(api_switches(refusal, endpoint, style.api), smaller_changes)
                if not (untried := next((idea for idea in ideas if idea not in changes), None)):
                    raise explain(refusal, endpoint, endpoint.secrets_in(headers)) from None
                changes.append(untried)
                notify(Retrying(f"{untried.note} Trying again."))
            else:
                self._remember(changes, chosen)
                return reply

    def _style(self, changes: Sequence[Adaptation]) -> RequestStyle:
        style = RequestStyle(api=self._endpoint.api)
        for change in changes:
            style = replace(style, **change.style)
        return style

    def _remember(self, changes: Sequence[Adaptation], chosen: JsonObject) -> None:
        """Only what led to a reply is learned: a refusal may name a parameter that was not its cause."""
        for change in changes:
            if change.lasting and change not in self._learned:
                self._learned.append(change)
                if (change.setting in chosen and not change.instead) or "reasoning_effort" in change.instead:
                    notify(Caution(change.note))

    async def _exchange(self, codec: Codec, body: JsonObject, headers: dict[str, str]) -> ModelReply:
        """One request and its reply. Cancelling, or a reply that repeats itself, closes the connection."""
        if self._endpoint.provider == "xai" and codec.request.conversation_id:
            headers = headers | {"x-grok-conv-id": codec.request.conversation_id}
        path, content = self._with_query(codec.path), compact_json(body).encode(errors="replace")
        try:
            with suppress(RepeatingError):
                async with self._transport.stream("POST", path, _HEADERS | headers, content, MAX_REPLY_BYTES) as reply:
                    await _read_reply(reply, codec)
        except LimitError as error:
            raise ModelError(str(error)) from None
        except UnsentError:
            raise
        except TransientError:
            if not codec.builder.ended:
                raise RefusedError(200, "the connection broke") from None
        return codec.reply()

    def _with_query(self, path: str) -> str:
        return f"{path}?{self._endpoint.query}" if self._endpoint.query else path

    async def context_size(self) -> int | None:
        """What the endpoint reports. It is asked again only if it was not running yet, or there was no key."""
        async with self._asking_size:
            try:
                if not self._size_was_asked:
                    async with asyncio.timeout(_LOOKUP_SECONDS):
                        self._size = await (self._ollama_size() if self.api == "ollama" else self._listed_size())
                self._size_was_asked = True
            except (TimeoutError, TransientError, ZeusError) as error:
                self._size_was_asked = not isinstance(error, UnsentError | BusyError | ConfigError)
        return self._size or (ollama_context(self._settings, None) if self.api == "ollama" else None)

    async def _ollama_size(self) -> int | None:
        shown = await self._look_up(ollama_root(self._endpoint) + "/api/show", {"model": self._endpoint.model})
        return ollama_context(self._settings, shown) if shown else None

    async def _listed_size(self) -> int | None:
        root = self._endpoint.base_path.removesuffix("/v1")
        entry = self._entry_in(await self._look_up(self._endpoint.base_path + "/models"))
        if size := _size_in(entry):
            return size
        if at(entry, "owned_by") == "llamacpp":
            return _size_in({"meta": at(await self._look_up(root + "/props"), "default_generation_settings")})
        if at(entry, "owned_by") == "organization_owner":  # LM Studio.
            return _size_in(self._entry_in(await self._look_up(root + "/api/v0/models")))
        return None

    def _entry_in(self, listing: object) -> object:
        """This model's entry in a list of models. A server that has only one takes any name for it."""
        entries = listed(at(listing, "data"))
        named = (entry for entry in entries if at(entry, "id") == self._endpoint.model)
        return next(named, entries[0] if len(entries) == 1 else None)

    async def _look_up(self, path: str, body: JsonObject | None = None) -> Any:
        headers = _HEADERS | await self._endpoint.request_headers(self.api)
        method, content = ("POST", compact_json(body).encode(errors="replace")) if body else ("GET", None)
        reply = await self._transport.send(method, self._with_query(path), headers, content, MAX_REPLY_BYTES)
        if reply.status == 503:
            raise BusyError(ModelError("The model is still loading."))
        try:
            return parse_json(reply.content, "The reply") if reply.status == 200 else None
        except ValueError:
            return None


def _size_in(entry: object) -> int | None:
    return next((size for name in _SIZE_FIELDS if type(size := at(entry, name)) is int and size > 0), None)


async def _read_reply(reply: HttpStream, codec: Codec) -> None:
    kind, succeeded = reply.headers.get("content-type", ""), 200 <= reply.status < 300
    if succeeded and ("event-stream" in kind or "ndjson" in kind):
        await _read_stream(_server_sent_events(reply) if "event-stream" in kind else reply.lines(), codec)
        return
    text = (await reply.read()).decode(errors="replace")
    if not succeeded:
        raise refusal_in(reply.status, text, retry_after(reply.headers))
    _read_event(text, codec)
    codec.builder.finish_reason = codec.builder.finish_reason or ""  # JSON that parses was not cut short.


async def _read_stream(events: AsyncGenerator[str], codec: Codec) -> None:
    async with aclosing(events):
        async for data in events:
            if data.strip() == "[DONE]":
                codec.builder.ended = True
            elif data.strip():
                _read_event(data, codec)
            if codec.builder.ended:
                break
        # A connection is used again only if it was read to its end, but some servers never end it.
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                async for _ in events:
                    pass


async def _server_sent_events(reply: HttpStream) -> AsyncGenerator[str]:
    """The data of each event. Every API repeats an event's name in its data, but for some servers' errors."""
    name, data = "", list[str]()
    async with aclosing(reply.lines()) as lines:
        async for line in lines:
            label, _, value = line.partition(":")
            if label == "event":
                name = value.strip()
            elif label == "data":
                data.append(value.removeprefix(" "))
            elif not line:
                if name == "error":
                    raise refusal_in(200, "\n".join(data))
                if name != "ping":
                    yield "\n".join(data)
                name, data = "", []


def _read_event(data: str, codec: Codec) -> None:
    try:
        event = parse_json(data, "The model's reply")
    except (ValueError, LimitError):
        raise refusal_in(200, data if data.lstrip().startswith("<") else "what it sent is not readable JSON") from None
    if isinstance(event, dict) and not event.get("error") and "error" not in (event.get("object"), event.get("type")):
        codec.read(event)
    elif codec.builder.finish_reason != "length":  # OpenRouter follows that reason with an error that repeats it.
        raise refusal_in(200, event)
