"""A model behind any OpenAI-compatible endpoint."""

from __future__ import annotations

import asyncio
import json
from importlib import import_module
from typing import TYPE_CHECKING

from zeus_nb.errors import ConfigError
from zeus_nb.models.base import ModelReply, ModelRequest, Observer
from zeus_nb.models.endpoint import resolve
from zeus_nb.retry import RetryPolicy

if TYPE_CHECKING:
    from zeus_nb.models.connection import Chat

DEFAULT_TIMEOUT = 300.0

_OURS = {"model", "messages", "tools", "n"}
_MISTAKEN = {"key", "apikey", "token", "password", "secret", "headers", "url", "baseurl", "api_base", "endpoint"}


class Model:
    """A language model: `Model("ollama:NAME")`, or `Model("any-name", base_url="http://host/v1", api_key=...)`.

    The prefixes `openai:`, `xai:`, `anthropic:`, `gemini:`, `openrouter:` and `ollama:` fill in the URL and the usual
    key variable. `timeout` is the seconds allowed for one reply, retries included. `context_tokens` is the size of the
    model's context, so that a long conversation is compacted in time. Any other keyword goes into the request's body;
    None leaves a parameter out.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        context_tokens: int | None = None,
        retry: RetryPolicy | None = None,
        **extra: object,
    ) -> None:
        if not (isinstance(name, str) and isinstance(base_url, str | None) and isinstance(api_key, str | None)):
            raise ConfigError('A model\'s name, base_url and api_key are strings, as in Model("ollama:NAME").')
        if not (isinstance(timeout, int | float) and timeout > 0):
            raise ConfigError(f"A model's timeout is a number of seconds above 0, not {timeout!r}.")
        if context_tokens is not None and not (isinstance(context_tokens, int) and context_tokens > 0):
            raise ConfigError(f"context_tokens is a whole number above 0, not {context_tokens!r}.")
        _check_extra(extra)
        self.name = name.strip()
        self.endpoint = resolve(self.name, base_url, api_key)
        self.timeout = timeout
        self.context_tokens = context_tokens
        self._retry = retry or RetryPolicy()
        self._extra = extra
        self._chat: Chat | None = None

    @property
    def base_url(self) -> str:
        return self.endpoint.base_url

    def __repr__(self) -> str:
        return f"Model({self.name!r}, base_url={self.base_url!r})"

    async def complete(self, request: ModelRequest, observer: Observer) -> ModelReply:
        """One whole reply. Raises ModelError rather than return part of one, and ContextFullError if it won't fit."""
        if self._chat is None:
            # Importing httpx takes long enough to stall everything else on the loop.
            chat = await asyncio.to_thread(import_module, "zeus_nb.models.connection")
            self._chat = self._chat or chat.Chat(self.endpoint, self._extra, self._retry)
        return await self._chat.complete(request, observer, self.timeout)

    async def close(self) -> None:
        """Release connections, once any requests under way have ended. The model can still be used afterwards."""
        if self._chat:
            await self._chat.close()


def _check_extra(extra: dict[str, object]) -> None:
    for name, value in extra.items():
        if name in _OURS:
            raise ConfigError(f"{name}= is set for each request and cannot be given to Model. Leave it out.")
        if name.lower() in _MISTAKEN:
            raise ConfigError(f"Model has no {name}=. The address is base_url= and the key is api_key=.")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise ConfigError(f"{name}= goes into the request's body, so it must be plain JSON data.") from None
