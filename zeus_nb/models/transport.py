"""The HTTP side of a completion: one request, read into a draft as it arrives."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

import httpx
from httpx_sse import EventSource

from zeus_nb.core.http import open_pool
from zeus_nb.core.json_values import JsonObject, compact_json
from zeus_nb.errors import ModelError
from zeus_nb.models.endpoint import Endpoint
from zeus_nb.models.refusal import RefusedError, refusal_in
from zeus_nb.models.reply import Draft
from zeus_nb.retry import TransientError, retry_after

MAX_REPLY_BYTES = 32_000_000
"""On the wire, where a stream spends some 250 bytes on each token."""

_CONNECT_SECONDS = 10
_DRAIN_SECONDS = 0.1
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": "zeus-nb"}


class Transport:
    """Keeps connections open between requests."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._client: httpx.AsyncClient | None = None
        self._opening = asyncio.Lock()
        self._under_way = 0
        self._closing = False

    async def send(self, body: JsonObject, headers: dict[str, str], draft: Draft) -> None:
        """Raises RefusedError if the endpoint refuses or breaks off. Cancelling closes the connection."""
        content = compact_json(body).encode(errors="replace")
        self._under_way += 1
        try:
            async with self._opening:
                client = self._client = self._client or await asyncio.to_thread(self._open)
            async with client.stream("POST", self._endpoint.url, content=content, headers=headers) as response:
                await _read(response, draft)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise self._unreachable(error) from None
        except httpx.HTTPError:
            raise RefusedError(200, "the connection broke") from None
        finally:
            self._under_way -= 1
            if self._closing:
                await self.close()

    async def close(self) -> None:
        """Several clients may share a model, so the last request under way does the closing."""
        self._closing = self._under_way > 0
        if self._client and not self._closing:
            client, self._client = self._client, None
            await client.aclose()

    def _open(self) -> httpx.AsyncClient:
        return open_pool(
            self._endpoint.url,
            headers=_HEADERS,
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
        )

    def _unreachable(self, error: httpx.HTTPError) -> ModelError | TransientError:
        cause = f"Cannot reach the model at {self._endpoint.base_url}: {str(error) or 'no connection was made'}."
        if "CERTIFICATE" in str(error):
            return ModelError(f"{cause} If its certificate is your own, name the authority's file in SSL_CERT_FILE.")
        mend = (
            "Start it with `ollama serve`."
            if self._endpoint.provider == "ollama"
            else "Check base_url and that it is running."
        )
        return TransientError(ModelError(f"{cause} {mend}"))


class _Capped(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                raise ModelError(f"The model's reply is over {MAX_REPLY_BYTES // 10**6} MB. Pass max_tokens= to Model.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _read(response: httpx.Response, draft: Draft) -> None:
    assert isinstance(response.stream, httpx.AsyncByteStream)
    response.stream = _Capped(response.stream)
    if response.is_success and "text/event-stream" in response.headers.get("content-type", ""):
        await _read_events(response, draft)
        return
    await response.aread()
    if not response.is_success:
        raise refusal_in(response.status_code, response.text, retry_after(response.headers))
    draft.add(response.text)
    draft.ended = True


async def _read_events(response: httpx.Response, draft: Draft) -> None:
    async with aclosing(EventSource(response).aiter_sse()) as events:
        async for event in events:
            if event.event == "error":
                raise refusal_in(200, event.data)
            if event.data.strip() == "[DONE]":
                draft.ended = True
                break
            if event.data.strip() and event.event != "ping":
                draft.add(event.data)
        # A connection is used again only if it was read to its end, but some servers never end it.
        with suppress(TimeoutError, httpx.HTTPError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                async for _ in events:
                    pass
