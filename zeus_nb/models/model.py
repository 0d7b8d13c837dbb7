"""`Model`: a language model's address and settings, checked when they are given."""

from __future__ import annotations

import asyncio
import json
import os
import re
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from zeus_nb.errors import ConfigError
from zeus_nb.models.base import ModelReply, ModelRequest, Observer
from zeus_nb.models.endpoint import PATHS, ApiName, Secret, resolve
from zeus_nb.retry import RetryPolicy

if TYPE_CHECKING:
    from zeus_nb.models.connection import ModelConnection

DEFAULT_TIMEOUT = 300.0

_SET_BY_US = {"model", "messages", "input", "system", "instructions", "tools", "n"}
# Other clients' options. In a request's body they would do nothing, and might carry a secret into the trace.
_MISTAKEN = {
    r"\w*(api|subscription)_?key|key|(\w*(auth|access|api|ad|bearer)_)?token(_provider)?|password|secret": (
        "The key is api_key=."
    ),
    r"\w*headers?|authorization|organization|project|workspace_id": "Headers go in headers=.",
    r"url|baseurl|api_base|(azure_)?endpoint|host|\w+_query|api_version": "The address, with any query, is base_url=.",
    r"extra_body|model_kwargs": "Give each of its parameters as a keyword.",
    r"ssl_verify|verify_ssl|ca_bundle": "Certificates go in verify=.",
    r"(max|num)_retries": "Pass retry= a zeus_nb.retry.RetryPolicy.",
}
_HEADER_NAME = re.compile(r"(?!(content-length|transfer-encoding)$)[\w!#$%&'*+.^`|~-]+", re.ASCII | re.IGNORECASE)


class Model:
    """A language model: `Model("ollama:NAME")`, or `Model("any-name", base_url="http://host/v1", api_key=...)`.

    The prefixes `openai:`, `anthropic:`, `gemini:`, `xai:`, `openrouter:` and `ollama:` fill in the URL, the API and
    the usual key variable. `api` is "chat", "responses", "messages" or "ollama". `api_key` and each of `headers` may be
    a function, which is called for each request. `verify` is False, or a file of certificate authorities. `timeout` is
    the seconds allowed for one reply, retries included. `context_tokens` is the size of the model's context. Any other
    keyword goes into the request's body; None leaves a parameter out.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api: ApiName | None = None,
        api_key: Secret | None = None,
        headers: Mapping[str, Secret] | None = None,
        verify: bool | str | os.PathLike[str] = True,
        timeout: float = DEFAULT_TIMEOUT,
        context_tokens: int | None = None,
        retry: RetryPolicy | None = None,
        **settings: object,
    ) -> None:
        if not (isinstance(name, str) and isinstance(base_url, str | None)):
            raise ConfigError('A model\'s name and base_url are strings, as in Model("ollama:NAME").')
        if api not in (None, *PATHS):
            raise ConfigError(f"api= is one of {', '.join(PATHS)}, not {api!r}.")
        if not (isinstance(timeout, int | float) and timeout > 0):
            raise ConfigError(f"A model's timeout is a number of seconds above 0, not {timeout!r}.")
        if context_tokens is not None and not (isinstance(context_tokens, int) and context_tokens > 0):
            raise ConfigError(f"context_tokens is a whole number above 0, not {context_tokens!r}.")
        if not isinstance(retry, RetryPolicy | None):
            raise ConfigError("retry= takes a zeus_nb.retry.RetryPolicy, such as RetryPolicy(retries=5).")
        _check_secrets(api_key, headers)
        _check_settings(settings)
        self.name = name.strip()
        self.endpoint = resolve(self.name, base_url, api, api_key, headers or {})
        self.timeout = timeout
        self.context_tokens = context_tokens
        self._verify = _authorities(verify)
        self._retry = retry
        self._settings = settings
        self._connection: ModelConnection | None = None

    @property
    def base_url(self) -> str:
        return self.endpoint.base_url

    @property
    def api(self) -> ApiName:
        """The API in use. Unless `api=` was given, a refusal may have switched it."""
        return self._connection.api if self._connection else self.endpoint.api

    def __repr__(self) -> str:
        return f"Model({self.name!r}, base_url={self.base_url!r})"

    async def context_size(self) -> int | None:
        """`context_tokens`, else what the endpoint reports, else None. It asks once, briefly, and never raises."""
        return self.context_tokens or await (await self._connected()).context_size()

    async def complete(self, request: ModelRequest, observer: Observer) -> ModelReply:
        """One whole reply. Raises ModelError rather than return part of one, and ContextFullError if it won't fit."""
        return await (await self._connected()).complete(request, observer, self.timeout, self.context_tokens)

    async def close(self) -> None:
        """Release connections, once any requests under way have ended. The model can still be used afterwards."""
        if self._connection:
            await self._connection.close()

    async def _connected(self) -> ModelConnection:
        if self._connection is None:
            # A replayed answer needs none of the codecs, so they are imported here, off the loop.
            module = await asyncio.to_thread(import_module, "zeus_nb.models.connection")
            made = module.ModelConnection(self.endpoint, self._settings, self._verify, self._retry)
            self._connection = self._connection or made
        return self._connection


def _check_secrets(api_key: object, headers: object) -> None:
    """No message quotes what was given."""
    if not (isinstance(api_key, str | None) or callable(api_key)):
        raise ConfigError("api_key= is a string, or a function that returns one.")
    if not isinstance(headers, Mapping | None):
        raise ConfigError('headers= is a dict, such as {"api-key": key}.')
    for name, value in (headers or {}).items():
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise ConfigError('headers= holds a name that cannot be sent. A name looks like "api-key", with no colon.')
        if not (isinstance(value, str) or callable(value)):
            raise ConfigError(f"The value of the header {name} is a string, or a function that returns one.")


def _check_settings(settings: dict[str, object]) -> None:
    for name, value in settings.items():
        if name in _SET_BY_US:
            raise ConfigError(f"{name}= is set for each request and cannot be given to Model. Leave it out.")
        for pattern, mend in _MISTAKEN.items():
            if re.fullmatch(pattern, name, re.IGNORECASE):
                raise ConfigError(f"Model has no {name}=. {mend}")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise ConfigError(f"{name}= goes into the request's body, so it must be plain JSON data.") from None


def _authorities(verify: object) -> bool | Path:
    """The file is opened at the first request, so that plans replay on a machine that lacks it."""
    if isinstance(verify, bool):
        return verify
    if not isinstance(verify, str | os.PathLike):
        raise ConfigError("verify= is True, False, or the path of a file of certificate authorities.")
    return Path(verify).expanduser().absolute()
