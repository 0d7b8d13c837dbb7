"""Opens a pool of HTTP connections, in the same way for both services. It blocks while certificates load."""

import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

from zeus_nb.errors import ConfigError

_THIS_MACHINE = re.compile(r"localhost|::1|0\.0\.0\.0|127(\.\d+){3}")


def open_pool(url: str, verify: bool | Path = True, **options: Any) -> httpx.AsyncClient:
    """`verify` may be a file of certificate authorities. `options` are httpx's own."""
    encrypted = url.startswith("https:")
    try:
        trusted = ssl.create_default_context(cafile=verify) if isinstance(verify, Path) else verify
        return httpx.AsyncClient(
            # Loading the certificates is slow, and plain HTTP needs none.
            verify=trusted if encrypted else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # What is meant for this machine must not leave it through a proxy.
            trust_env=encrypted or not _THIS_MACHINE.fullmatch(urlsplit(url).hostname or ""),
            **options,
        )
    except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
        raise ConfigError(
            f"The proxy or certificate settings cannot be used ({type(error).__name__}). "
            f"Check HTTPS_PROXY, ALL_PROXY and {verify if isinstance(verify, Path) else 'SSL_CERT_FILE'}."
        ) from None
