import asyncio
import ssl
import time

import pytest
import trustme

from tests.support.loopback import Loopback, QuietHandler
from zeus_nb.core.http import Service, TransientError, Transport, UnsentError, parse_url, scrub
from zeus_nb.errors import ConfigError, LimitError, ServerError

KEY = "sk-test-0123456789abcdef"
BODY = "one\u2028line\r\n\nlast".encode()
SHOP = Service(name="The shop")


class Handler(QuietHandler):
    def do_GET(self):
        if self.path == "/reset":
            return self.reset_connection()
        if self.path == "/slow":
            return time.sleep(1)
        self.send_response(307 if self.path == "/moved" else 200)
        self.send_header("Location", "/")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        return self.wfile.write(b"".join(b"1\r\n%c\r\n" % byte for byte in BODY) + b"0\r\n\r\n")


@pytest.fixture
def url():
    server = Loopback(Handler, None)
    yield server.url
    server.stop()


@pytest.fixture
def private(tmp_path, monkeypatch):
    """The URL of a server whose certificate comes from a private authority, and that authority's file."""
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = Loopback(Handler, None, context)
    yield server.url, tmp_path / "ca.pem"
    server.stop()


def get(transport, path="/", **options):
    async def once():
        try:
            return await transport.send("GET", path, {}, None, **options)
        finally:
            await transport.release()

    return asyncio.run(once())


@pytest.mark.parametrize(
    ("given", "parts"),
    [
        (" HTTPS://Host:443/v1/ ", ("https://host/v1", "", "", "")),
        ("http://ann:p%40ss@[::1]:8080?v=1", ("http://[::1]:8080", "v=1", "ann", "p@ss")),
    ],
)
def test_a_url_is_split_from_its_login(given, parts):
    assert tuple(vars(parse_url(given, "")).values()) == parts


@pytest.mark.parametrize(
    "given",
    ["host:80", "ftp://host", "http://", "http://a b", "http://h:0", "http://h:x", "http://a:1#2@h", "http://h/\na"],
)
def test_a_wrong_url_is_refused_unquoted(given):
    with pytest.raises(ConfigError, match=r"^Wrong\.$"):
        parse_url(given, "Wrong.")


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (f"Bad key={KEY}x", "Bad key=[REDACTED]x"),
        ("Bad sk-te****cdef.", "Bad [REDACTED]."),
        ('"pa\\"ss word" or pa%22ss%20word', '"[REDACTED]" or [REDACTED]'),
        ("x is not an extra ***key***", "[REDACTED] is not an extra ***key***"),
    ],
)
def test_secrets_are_scrubbed_in_each_form(said, shown):
    assert scrub(said, [KEY, 'pa"ss word', "x", ""]) == shown


def test_a_released_transport_serves_again_and_a_closed_one_does_not(url):
    transport = Transport(url, SHOP)
    assert get(transport).content == get(transport).content == BODY
    asyncio.run(transport.close())
    with pytest.raises(ServerError, match="was closed"):
        get(transport)


def test_lines_are_whole_however_the_bytes_arrive(url):
    async def read(transport):
        async with transport.stream("GET", "/", {}, None) as reply:
            await transport.release()
            return [line async for line in reply.lines()]

    assert asyncio.run(read(Transport(url, SHOP))) == ["one\u2028line", "", "last"]


def test_a_redirect_is_not_followed(url):
    assert get(Transport(url, SHOP), "/moved").status == 307


def test_a_reply_over_the_limit_is_refused(url):
    with pytest.raises(LimitError, match="over the limit"):
        get(Transport(url, SHOP), limit=len(BODY) - 1)


def test_a_slow_reply_times_out(url):
    with pytest.raises(ServerError, match=r"did not reply in 0\.2 s"):
        get(Transport(url, SHOP, timeout=0.2), "/slow")


def test_a_reset_may_pass_but_the_request_may_have_arrived(url):
    with pytest.raises(TransientError, match="broke off") as caught:
        get(Transport(url, SHOP), "/reset")
    assert not isinstance(caught.value, UnsentError)


def test_a_server_that_is_down_got_nothing():
    server = Loopback(Handler, None)
    server.stop()
    with pytest.raises(UnsentError, match=f"The shop at {server.url} cannot be reached"):
        get(Transport(server.url, SHOP))


def test_an_unknown_authority_is_not_trusted(private):
    with pytest.raises(ServerError, match=r"not trusted.*verify="):
        get(Transport(private[0], SHOP))


@pytest.mark.parametrize("way", ["file", "variable", "off"])
def test_a_private_authority_can_be_trusted(private, way, monkeypatch):
    url, file = private
    if way == "variable":
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
    assert get(Transport(url, SHOP, {"file": file, "variable": True, "off": False}[way])).content == BODY


def test_the_systems_store_is_asked(private, monkeypatch):
    url, file = private

    def system_context(protocol):
        return ssl.create_default_context(cafile=file)

    monkeypatch.setattr("truststore.SSLContext", system_context)
    assert get(Transport(url, SHOP)).content == BODY
