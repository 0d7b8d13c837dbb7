"""Starts the server, and says how to reach it."""

from __future__ import annotations

import os
import socket
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address
from typing import TYPE_CHECKING

from zeus_nb.errors import ConfigError
from zeus_nb.sources.files.source import FileSource
from zeus_nb.sql import shared_database
from zeus_nb.zeus.server.state import AccessControl
from zeus_nb.zeus.verbs.local import SCOPE

if TYPE_CHECKING:
    import uvicorn

_KEEP_ALIVE_SECONDS = 75
_SHUTDOWN_SECONDS = 3


def serve(source: object, host: str = "127.0.0.1", port: int = 8080) -> None:
    """Serve an FileSource, or any local data that `connect` takes, until interrupted. Port 0 picks a free one."""
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise ConfigError('The server needs two more packages. Install them with: pip install "zeus-nb[serve]"')
    access = AccessControl.from_environment(os.environ)
    source = source if isinstance(source, FileSource) else FileSource(source)
    with listen(host, port) as listener:
        with shared_database().workspace() as workspace:  # Data that is at fault stops the start, not a request.
            source.current(workspace)
        server = make_server(source, access)
        print(_greeting(source, listener, access), flush=True)
        with suppress(KeyboardInterrupt):
            server.run([listener])


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Cannot listen on {host}, port {port}: {error}. Choose another host or port.") from None
    # Connections inherit this. Without it, each reply's body would wait 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(source: FileSource, access: AccessControl) -> uvicorn.Server:
    import uvicorn

    from zeus_nb.zeus.server.app import make_app

    config = uvicorn.Config(
        make_app(source, access),
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def _greeting(source: FileSource, listener: socket.socket, access: AccessControl) -> str:
    lines = [
        f"Serving {source.label} at {address(listener)}",
        f"Scope: {SCOPE}",
        f"Token: {access.token}" if access.token_was_made else "Token: the one in ZEUS_BEARER_TOKEN",
        "Basic login: " + ("on" if access.allows_login else "off (it needs both ZEUS_USERNAME and ZEUS_PASSWORD)"),
    ]
    if not ip_address(listener.getsockname()[0]).is_loopback:
        lines.append("Other machines can reach this address, and the traffic is not encrypted. Put TLS in front of it.")
    return "\n".join([*lines, "Press Ctrl+C to stop."])
