"""Where a model is, and which key may be sent there."""

import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

from zeus_nb.errors import ConfigError


@dataclass(frozen=True)
class Provider:
    url: str
    key_variables: tuple[str, ...] = ()


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", ("OPENAI_API_KEY",)),
    "xai": Provider("https://api.x.ai/v1", ("XAI_API_KEY",)),
    "anthropic": Provider("https://api.anthropic.com/v1", ("ANTHROPIC_API_KEY",)),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta/openai", ("GEMINI_API_KEY", "GOOGLE_API_KEY")),
    "openrouter": Provider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "ollama": Provider("http://localhost:11434/v1"),
}

_PATH = "/chat/completions"
_SECRET_PARAMETER = re.compile(r"(key|token|secret|password|sig|code)=", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    model: str
    """The name that the endpoint knows, without our prefix."""
    base_url: str
    """Without credentials, so it can be shown."""
    query: str = ""
    provider: str | None = None
    """Set only when `base_url` is that provider's own."""
    api_key: str = field(default="", repr=False)
    login: str = field(default="", repr=False)
    """`user:password`, if the URL held them."""

    @property
    def url(self) -> str:
        return self.base_url + _PATH + (f"?{self.query}" if self.query else "")

    @property
    def key_variables(self) -> tuple[str, ...]:
        return PROVIDERS[self.provider].key_variables if self.provider else ()

    def authorization(self) -> dict[str, str]:
        """The header with the credentials, if any. Raises ConfigError when the provider needs a key and has none."""
        if key := self._key():
            if not (key.isascii() and key.isprintable()):
                raise ConfigError("The API key holds a line break or a character that no key has. Copy it again.")
            return {"Authorization": f"Bearer {key}"}
        if self.key_variables:
            raise ConfigError(f"There is no key for {self.provider}. Set {self.key_variables[0]}, or pass api_key=.")
        return {"Authorization": f"Basic {self._encoded_login()}"} if self.login else {}

    def scrub(self, text: str) -> str:
        """Endpoints quote the credentials that they refuse, whole or with the middle starred out."""
        for secret in filter(None, (self._key(), self._encoded_login(), self.login.partition(":")[2])):
            # A placeholder key such as "x" must not eat the letters of other words.
            text = re.sub(re.escape(secret) if len(secret) > 7 else rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        return re.sub(r"[\w-]{0,20}\*{3,}\w{0,8}", "***", text)

    def _key(self) -> str:
        found = (os.environ.get(variable, "").strip() for variable in self.key_variables)
        return self.api_key or next(filter(None, found), "")

    def _encoded_login(self) -> str:
        return b64encode(self.login.encode()).decode()


def resolve(name: str, base_url: str | None, api_key: str | None) -> Endpoint:
    """The endpoint that a name such as `ollama:qwen3:8b`, or any name and a URL, stands for."""
    prefix, colon, rest = name.partition(":")
    prefix = prefix.lower() if colon and prefix.lower() in PROVIDERS else ""
    model = rest.strip() if prefix else name
    if "://" in name:
        raise ConfigError('A model is given by name, with its URL apart: Model("NAME", base_url="http://host/v1").')
    if not model:
        raise ConfigError(f"The model has no name. Write it as {prefix or 'PROVIDER'}:NAME.")
    if not prefix and not base_url:
        prefixes = ", ".join(f"{known}:" for known in PROVIDERS)
        raise ConfigError(f"Say where the model {name!r} is: start its name with one of {prefixes} or pass base_url=.")
    parts = _split(base_url or _provider_url(prefix))
    login, _, host = parts.netloc.rpartition("@")
    base = f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix(_PATH)}"
    if login and api_key:
        raise ConfigError("base_url holds a login and api_key is given too. Only one of them can be sent.")
    return Endpoint(
        model=model,
        base_url=base,
        query=parts.query,
        provider=prefix if prefix and base == PROVIDERS[prefix].url else None,
        api_key=(api_key or "").strip(),
        login=unquote(login),
    )


def _provider_url(prefix: str) -> str:
    host = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/") if prefix == "ollama" else ""
    if not host:
        return PROVIDERS[prefix].url
    if "://" not in host:
        host = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
    return host.removesuffix("/v1") + "/v1"


def _split(url: str) -> SplitResult:
    """No message quotes the URL, which may hold a password."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in parts.netloc.rpartition("@")[2] or not parts.geturl().isprintable():
        raise ConfigError("base_url is not an http or https URL. It looks like http://localhost:8080/v1.")
    if _SECRET_PARAMETER.search(parts.query):
        raise ConfigError("base_url holds a key, and URLs end up in logs. Pass it as api_key= instead.")
    return parts
