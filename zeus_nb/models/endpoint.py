"""Where a model is, which API it speaks, and which credentials may be sent there."""

import asyncio
import ipaddress
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from zeus_nb.core.http import basic_auth, parse_url
from zeus_nb.errors import ConfigError, ZeusError

ApiName = Literal["chat", "responses", "messages", "ollama"]
Secret = str | Callable[[], str | Awaitable[str]]
"""A key or a header's value, or a function that gives it when a request is made."""


@dataclass(frozen=True)
class Provider:
    url: str
    api: ApiName
    key_variables: tuple[str, ...] = ()


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "responses", ("OPENAI_API_KEY",)),
    "xai": Provider("https://api.x.ai/v1", "chat", ("XAI_API_KEY",)),
    "anthropic": Provider("https://api.anthropic.com/v1", "messages", ("ANTHROPIC_API_KEY",)),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai", "chat", ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    ),
    "openrouter": Provider("https://openrouter.ai/api/v1", "chat", ("OPENROUTER_API_KEY",)),
    "ollama": Provider("http://localhost:11434/v1", "ollama"),
}
PATHS: dict[ApiName, str] = {
    "chat": "/chat/completions",
    "responses": "/responses",
    "messages": "/messages",
    "ollama": "/api/chat",
}

_ANTHROPIC_VERSION = "2023-06-01"
_KEY_HEADERS = {"authorization", "x-api-key", "api-key", "x-goog-api-key"}
_SECRET_PARAMETER = re.compile(r"(key|token|secret|password|sig|code)=", re.IGNORECASE)
_NOT_A_URL = "base_url is not an http or https URL. It looks like http://localhost:8080/v1."


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    model: str
    """The name that the endpoint knows, without our prefix."""
    base_url: str
    """Without credentials, so it can be shown."""
    query: str
    api: ApiName
    """The API that is tried first."""
    api_is_fixed: bool
    """The user named the API, so no refusal switches it."""
    provider: str | None
    """From the prefix, or else from the URL."""
    key_variables: tuple[str, ...]
    """Empty unless a prefix was given and `base_url` is that provider's own."""
    api_key: Secret = field(repr=False)
    headers: Mapping[str, Secret] = field(repr=False)
    login: tuple[str, str] | None = field(repr=False)

    @property
    def base_path(self) -> str:
        return urlsplit(self.base_url).path

    @property
    def origin(self) -> str:
        return self.base_url.removesuffix(self.base_path)

    @property
    def is_hosted(self) -> bool:
        """Whether it is one of the known providers' models, directly or through a gateway."""
        return self.provider not in (None, "ollama")

    @property
    def is_self_hosted(self) -> bool:
        """Whether it is on this machine or a private network, going by its address."""
        host = urlsplit(self.base_url).hostname or ""
        try:
            private = not ipaddress.ip_address(host).is_global
        except ValueError:
            private = "." not in host or host.endswith((".local", ".internal", ".lan", ".localhost"))
        return private and not self.is_hosted

    async def request_headers(self, api: ApiName) -> dict[str, str]:
        """The credentials and the user's headers. Raises ConfigError if a key is needed and there is none."""
        own = {name.lower(): await _value(value, f"The header {name}") for name, value in self.headers.items()}
        found = (os.environ.get(variable, "").strip() for variable in self.key_variables)
        headers = {"anthropic-version": _ANTHROPIC_VERSION} if api == "messages" else {}
        if key := await _value(self.api_key or next(filter(None, found), ""), "The API key"):
            # Anthropic takes either header, but gateways that speak its API often take only one.
            headers |= {"authorization": f"Bearer {key}"} | ({"x-api-key": key} if api == "messages" else {})
        elif self.login:
            headers["authorization"] = basic_auth(*self.login)
        elif self.key_variables and not own.keys() & _KEY_HEADERS:
            raise ConfigError(f"There is no key for {self.provider}. Set {self.key_variables[0]}, or pass api_key=.")
        return headers | own

    def secrets_in(self, headers: Mapping[str, str]) -> list[str]:
        """What no message may show, given the result of `request_headers`. Any header of the user's may be a key."""
        values = [value for name, value in headers.items() if name != "anthropic-version"]
        return [*values, *(value.rpartition(" ")[2] for value in values), self.login[1] if self.login else ""]


def resolve(
    name: str, base_url: str | None, api: ApiName | None, api_key: Secret | None, headers: Mapping[str, Secret]
) -> Endpoint:
    """The endpoint that a name such as `ollama:qwen3:8b`, or any name and a URL, stands for."""
    prefix, model = _split_name(name)
    if not prefix and not base_url:
        prefixes = ", ".join(f"{known}:" for known in PROVIDERS)
        raise ConfigError(f"Say where the model {name!r} is: start its name with one of {prefixes} or pass base_url=.")
    url = parse_url(base_url or _provider_url(prefix), _NOT_A_URL)
    if _SECRET_PARAMETER.search(url.query):
        raise ConfigError("base_url holds a key, and URLs end up in logs. Pass it as api_key= instead.")
    login = (url.username, url.password) if url.username or url.password else None
    if login and api_key:
        raise ConfigError("base_url holds a login and api_key is given too. Only one of them can be sent.")
    pasted = next((one for one, path in PATHS.items() if urlsplit(url.base).path.endswith(path)), None)
    base = url.base.removesuffix(PATHS[pasted]) if pasted else url.base
    owner = next((known for known, provider in PROVIDERS.items() if provider.url == base), None)
    return Endpoint(
        model=model,
        base_url=base,
        query=url.query,
        api=api or pasted or (PROVIDERS[prefix].api if prefix else "chat"),
        api_is_fixed=api is not None,
        provider=prefix or owner,
        key_variables=PROVIDERS[prefix].key_variables if prefix == owner else (),
        api_key=api_key or "",
        headers=dict(headers),
        login=login,
    )


def _split_name(name: str) -> tuple[str, str]:
    """The provider's prefix, which may be empty, and the model's own name."""
    prefix, colon, rest = name.partition(":")
    prefix = prefix.lower() if colon and prefix.lower() in PROVIDERS else ""
    model = rest.strip() if prefix else name
    if "://" in name:
        raise ConfigError('A model is given by name, with its URL apart: Model("NAME", base_url="http://host/v1").')
    if not model:
        raise ConfigError(f"The model has no name. Write it as {prefix or 'PROVIDER'}:NAME.")
    return prefix, model


def _provider_url(prefix: str) -> str:
    host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/") if prefix == "ollama" else ""
    if not host:
        return PROVIDERS[prefix].url
    if "://" not in host:
        host = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
    return host.removesuffix("/v1") + "/v1"


async def _value(secret: Secret, what: str) -> str:
    value = secret if isinstance(secret, str) else await _called(secret, what)
    if not (value.strip().isascii() and value.strip().isprintable()):
        raise ConfigError(f"{what} holds a line break or a character that no header can carry. Copy it again.")
    return value.strip()


async def _called(function: Callable[[], object], what: str) -> str:
    try:
        value = await asyncio.to_thread(function)  # It may fetch a token over the network.
        value = await value if isinstance(value, Awaitable) else value
    except ZeusError:
        raise
    except Exception as error:
        mend = "Call the function yourself to see why."  # Its message may quote a secret.
        raise ConfigError(f"{what} comes from a function, which raised {type(error).__name__}. {mend}") from error
    if not (isinstance(value, str) and value.strip()):
        raise ConfigError(f"{what} comes from a function, which returned no text. Make it return a string.")
    return value
