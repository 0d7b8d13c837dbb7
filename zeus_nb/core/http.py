"""HTTP for every service: checking a URL, sending requests within limits, and keeping secrets out of messages.

This is the only module that uses httpx, and it imports it at the first request.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
import ssl
import time
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlsplit

from zeus_nb.errors import ConfigError, LimitError, ServerError, ServiceError, ZeusError

if TYPE_CHECKING:
    import httpx

MAX_REPLY_BYTES = 64_000_000
REDACTED = "[REDACTED]"

_CONNECT_SECONDS = 10.0
_DEFAULT_PORTS = {"http": 80, "https": 443}
_THIS_MACHINE = re.compile(r"localhost|::1|0\.0\.0\.0|127(\.\d+){3}")
_STARRED_OUT = re.compile(r"(?<![\w*-])([\w-]{0,40})\*{3,}+(\w{0,12})")


class TransientError(Exception):
    """Raised by an attempt that may succeed if made again. `error` is what the caller gets if none does."""

    def __init__(self, error: ZeusError, retry_after: float | None = None) -> None:
        super().__init__(str(error))
        self.error = error
        self.retry_after = retry_after


class UnsentError(TransientError):
    """The request never left, so even one that changes something can be sent again."""


@dataclass(frozen=True)
class ParsedUrl:
    base: str
    """Scheme, host, port and path, with no login, default port or final slash. It can be shown and compared."""
    query: str = field(repr=False)
    username: str = field(repr=False)
    password: str = field(repr=False)


def parse_url(url: str, if_wrong: str) -> ParsedUrl:
    """Split an http or https URL, or raise ConfigError(if_wrong). No error quotes the URL: it may hold a password."""
    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise ConfigError(if_wrong) from None
    well_formed = re.fullmatch(r"[\w.:%-]+", host) and port != 0 and url.strip().isprintable()
    if parts.scheme not in _DEFAULT_PORTS or parts.fragment or not well_formed:
        raise ConfigError(if_wrong)
    origin = f"{parts.scheme}://[{host}]" if ":" in host else f"{parts.scheme}://{host}"
    if port not in (None, _DEFAULT_PORTS[parts.scheme]):
        origin += f":{port}"
    login = unquote(parts.username or ""), unquote(parts.password or "")
    return ParsedUrl(origin + parts.path.rstrip("/"), parts.query, *login)


def basic_auth(username: str, password: str) -> str:
    """The value of an Authorization header."""
    return "Basic " + b64encode(f"{username}:{password}".encode()).decode()


def scrub(text: str, secrets: Iterable[str]) -> str:
    """A service's text without these secrets. Services quote what they refuse: whole, escaped or partly starred out."""
    known = [secret for secret in secrets if secret]
    forms = {form for one in known for form in (one, json.dumps(one)[1:-1], quote(one, safe="", errors="replace"))}
    longest_first = sorted(forms, key=len, reverse=True)
    # A placeholder key such as "x" must not eat the letters of other words.
    patterns = [re.escape(form) if len(form) > 7 else rf"(?<!\w){re.escape(form)}(?!\w)" for form in longest_first]
    if patterns:
        text = re.sub("|".join(patterns), REDACTED, text)

    def without_ends(starred: re.Match[str]) -> str:
        start, end = starred.groups()
        quotes_one = any((start and one.startswith(start)) or (end and one.endswith(end)) for one in known)
        return REDACTED if quotes_one else starred[0]

    return _STARRED_OUT.sub(without_ends, text) if "***" in text else text


@dataclass(frozen=True, kw_only=True, repr=False)
class HttpReply:
    """A reply that was read whole."""

    status: int
    headers: Mapping[str, str]
    """Looked up in any case."""
    content: bytes
    url: str
    milliseconds: int = field(compare=False)

    @property
    def is_html(self) -> bool:
        return self.content[:200].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


@dataclass(frozen=True, repr=False)
class HttpStream:
    """A reply whose body is still arriving."""

    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks])

    async def lines(self) -> AsyncGenerator[str]:
        """Each line as it is completed. httpx's own would also split at U+2028, which JSON strings may hold."""
        unfinished = bytearray()
        async for chunk in self.chunks:
            unfinished += chunk
            if b"\n" in chunk:
                *whole, unfinished = unfinished.split(b"\n")
                for line in whole:
                    yield line.decode(errors="replace").removesuffix("\r")
        if unfinished:
            yield unfinished.decode(errors="replace")


@dataclass(frozen=True, kw_only=True)
class Service:
    """What is at the other end of a transport, for its error messages."""

    name: str
    """It starts a sentence, as "Zeus" or "The model" do."""
    error: type[ServiceError] = ServerError
    if_down: str = "Check the URL, and that the server is running."
    if_too_large: str = "Ask for fewer rows or fields."


class Transport:
    """A pool of connections to one service. Redirects are not followed and cookies are not sent.

    `verify` may be a file of certificate authorities. `timeout` is the seconds allowed for a request and all its reply.
    """

    def __init__(self, url: str, service: Service, verify: bool | Path = True, timeout: float | None = None) -> None:
        self._url = url
        self._service = service
        self._name = f"{service.name} at {url}"
        self._verify = verify
        self._timeout = timeout
        self._extensions = {"timeout": {"connect": min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS)}}
        self._pool: httpx.AsyncClient | None = None
        self._opening = asyncio.Lock()
        self._under_way = 0
        self._releasing = False
        self._closed = False

    async def send(
        self, method: str, path: str, headers: Mapping[str, str], content: bytes | None, limit: int = MAX_REPLY_BYTES
    ) -> HttpReply:
        """Any status is a reply. Raises TransientError if another try may get one, and a ZeusError if not."""
        started = time.perf_counter()
        async with self.stream(method, path, headers, content, limit) as reply:
            body = await reply.read()
        spent = round((time.perf_counter() - started) * 1000)
        url = self._url + path
        return HttpReply(status=reply.status, headers=reply.headers, content=body, url=url, milliseconds=spent)

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, headers: Mapping[str, str], content: bytes | None, limit: int = MAX_REPLY_BYTES
    ) -> AsyncIterator[HttpStream]:
        """As `send`, but the block reads the body. Leaving before its end closes the connection."""
        if self._closed:
            raise self._service.error(f"{self._name} is no longer connected: the connection was closed. Connect again.")
        self._under_way += 1
        try:
            pool = self._pool or await self._opened()
            async with self._within_limits():
                response = await pool.send(self._request(method, path, headers, content), stream=True)
                chunks = self._chunks(response, limit)
                try:
                    yield HttpStream(response.status_code, response.headers, chunks)
                finally:
                    await response.aclose()
        finally:
            self._under_way -= 1
            if self._releasing or self._closed:
                await self.release()

    async def release(self) -> None:
        """Close the connections once no request is under way. A later request opens new ones."""
        self._releasing = self._under_way > 0
        if self._pool and not self._releasing:
            pool, self._pool, self._opening = self._pool, None, asyncio.Lock()
            await pool.aclose()

    async def close(self) -> None:
        """Close the connections now, and refuse later requests."""
        self._closed = True
        if self._pool:
            await self._pool.aclose()

    async def _opened(self) -> httpx.AsyncClient:
        async with self._opening:
            # Importing httpx and loading certificates would stall everything else on the loop.
            self._pool = self._pool or await asyncio.to_thread(_open_pool, self._url, self._verify)
            return self._pool

    def _request(self, method: str, path: str, headers: Mapping[str, str], content: bytes | None) -> httpx.Request:
        import httpx

        url = _httpx_url(self._url + path)
        return httpx.Request(method, url, headers=headers, content=content, extensions=self._extensions)

    async def _chunks(self, response: httpx.Response, limit: int) -> AsyncIterator[bytes]:
        declared, size = response.headers.get("content-length", ""), 0
        if not declared.isdigit() or int(declared) <= limit:
            async for chunk in response.aiter_bytes():
                if (size := size + len(chunk)) > limit:
                    break
                yield chunk
            else:
                return
        mend = self._service.if_too_large
        raise LimitError(f"{self._name} sent a reply over the limit of {limit // 1_000_000} MB. {mend}")

    @asynccontextmanager
    async def _within_limits(self) -> AsyncIterator[None]:
        """Apply the timeout, and turn httpx's errors into ours."""
        import httpx

        try:
            async with asyncio.timeout(self._timeout) as deadline:
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
            raise self._error(f"did not reply in {self._timeout:g} s. Try again, or raise timeout=.") from None
        except httpx.InvalidURL:
            raise ConfigError(f"{self._name} cannot be asked: that is not a valid URL. Check its host.") from None
        except httpx.ConnectTimeout:
            raise self._error("cannot be reached: connecting timed out. Check the URL, the VPN or firewall.") from None
        except httpx.ProxyError:
            raise self._error("cannot be reached: the proxy refused. Check HTTPS_PROXY and NO_PROXY.") from None
        except httpx.ConnectError as error:
            raise self._not_connected(str(error)) from None
        except (httpx.HTTPError, ssl.SSLError):  # Their messages may quote a header, so they are not passed on.
            raise TransientError(self._error("broke off its reply. Check the server, and the URL's port.")) from None

    def _not_connected(self, cause: str) -> Exception:
        if "certificate" in cause.lower():
            mend = "Name its authority's file in SSL_CERT_FILE, or pass it as verify=."
            return self._error(f"has a certificate that is not trusted: {cause}. {mend}")
        if "SSL" in cause:
            return self._error("does not speak TLS on that port. Check the port, and https:// against http://.")
        return UnsentError(self._error(f"cannot be reached. {self._service.if_down}"))

    def _error(self, what_happened: str) -> ServiceError:
        return self._service.error(f"{self._name} {what_happened}")


@lru_cache(maxsize=256)
def _httpx_url(url: str) -> httpx.URL:
    import httpx

    return httpx.URL(url)


def _open_pool(url: str, verify: bool | Path) -> httpx.AsyncClient:
    import httpx

    encrypted = url.startswith("https:")
    try:
        return httpx.AsyncClient(
            # Loading the certificates is slow, and plain HTTP needs none.
            verify=_trusted(verify) if encrypted else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # What is meant for this machine must not leave it through a proxy.
            trust_env=encrypted or not _THIS_MACHINE.fullmatch(urlsplit(url).hostname or ""),
            limits=httpx.Limits(max_connections=64, keepalive_expiry=60),
        )
    except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
        raise ConfigError(
            f"The proxy or certificate settings cannot be used ({type(error).__name__}). "
            f"Check HTTPS_PROXY, ALL_PROXY and {verify if isinstance(verify, Path) else 'SSL_CERT_FILE'}."
        ) from None


def _trusted(verify: bool | Path) -> ssl.SSLContext | bool:
    """The authorities in the given file, else in SSL_CERT_FILE or SSL_CERT_DIR, else in the system's store."""
    if isinstance(verify, Path):
        return ssl.create_default_context(cafile=verify)
    if not verify or os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return verify  # httpx reads both variables.
    import certifi
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certifi.where())  # A slim container has no store of its own.
    return context
