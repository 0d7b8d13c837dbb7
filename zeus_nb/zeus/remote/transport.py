"""One HTTP request and its reply, within limits of time and size. The only module here that knows httpx."""

import asyncio
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import httpx

from zeus_nb.core.http import open_pool
from zeus_nb.errors import LimitError, ServerError
from zeus_nb.retry import TransientError

MAX_REPLY_BYTES = 64_000_000

_CONNECT_SECONDS = 10.0

_parsed = lru_cache(maxsize=256)(httpx.URL)


@dataclass(frozen=True, kw_only=True, repr=False)
class Reply:
    status: int
    headers: Mapping[str, str]
    """Looked up in any case."""
    content: bytes
    url: str
    milliseconds: int = field(compare=False)

    @property
    def request_id(self) -> str | None:
        return self.headers.get("x-zeus-req-id")

    @property
    def is_html(self) -> bool:
        return self.content[:200].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


class UnsentError(TransientError):
    """The request never left, so even one that changes something can be sent again."""


class Transport:
    """A pool of connections to one server."""

    def __init__(self, url: str, name: str, verify: bool | Path, timeout: float) -> None:
        self._url = url
        self._name = f"{name} at {url}"
        self._timeout = timeout
        self._extensions = {"timeout": httpx.Timeout(None, connect=min(timeout, _CONNECT_SECONDS)).as_dict()}
        self._client = open_pool(url, verify, limits=httpx.Limits(max_connections=64, keepalive_expiry=60))

    async def send(
        self, method: str, path: str, headers: Mapping[str, str], content: bytes | None, limit: int = MAX_REPLY_BYTES
    ) -> Reply:
        """Any status is a reply. Raises TransientError if another try may get one, and a ZeusError if not."""
        if self._client.is_closed:
            raise ServerError(f"The connection to {self._name} was closed. Connect again.")
        url, started = self._url + path, time.perf_counter()
        request = httpx.Request(method, _parsed(url), headers=headers, content=content, extensions=self._extensions)
        try:
            async with asyncio.timeout(self._timeout):
                response = await self._client.send(request, stream=True)
                try:
                    body = await self._read(response, limit)
                finally:
                    await response.aclose()
        except (TimeoutError, httpx.HTTPError, ssl.SSLError) as error:
            raise self._translated(error) from None
        elapsed = round((time.perf_counter() - started) * 1000)
        return Reply(status=response.status_code, headers=response.headers, content=body, url=url, milliseconds=elapsed)

    async def close(self) -> None:
        await self._client.aclose()

    async def _read(self, response: httpx.Response, limit: int) -> bytes:
        declared = response.headers.get("content-length", "")
        chunks, size = [], 0
        if not declared.isdigit() or int(declared) <= limit:
            async for chunk in response.aiter_bytes():
                chunks.append(chunk)
                if (size := size + len(chunk)) > limit:
                    break
            else:
                return b"".join(chunks)
        raise LimitError(
            f"{self._name} sent a reply over the limit of {limit // 1_000_000} MB. Ask for fewer rows or fields."
        )

    def _translated(self, error: Exception) -> Exception:
        """httpx's own messages may quote a header, so only those about connecting are passed on."""
        name = self._name
        if isinstance(error, httpx.ConnectTimeout):
            return ServerError(f"{name} cannot be reached: connecting timed out. Check the URL, the VPN or firewall.")
        if isinstance(error, TimeoutError):
            return ServerError(f"{name} did not reply in {self._timeout:g} s. Try again, or raise timeout.")
        if isinstance(error, httpx.ProxyError):
            return ServerError(f"The proxy refused to reach {name}. Check HTTPS_PROXY and NO_PROXY.")
        if not isinstance(error, httpx.ConnectError):
            return TransientError(ServerError(f"{name} broke off its reply. Check the server, and the URL's port."))
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return ServerError(
                f"The certificate of {name} is not trusted: {error}. Pass verify= the file of its authority."
            )
        if "SSL" in str(error):
            return ServerError(f"{name} does not speak TLS on that port. Check the port, and https:// against http://.")
        return UnsentError(ServerError(f"{name} cannot be reached. Check the URL, and that the server is running."))
