"""One completion: the request is sent, sent again after a passing fault, and adapted to what the endpoint refuses."""

import asyncio
from collections import OrderedDict
from functools import partial

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.notices import Caution, Retrying, notify
from zeus_nb.errors import ModelError
from zeus_nb.models.base import ModelReply, ModelRequest, Observer
from zeus_nb.models.body import Adaptation, adaptation_for, adapted, request_body
from zeus_nb.models.endpoint import Endpoint
from zeus_nb.models.refusal import RefusedError, explain
from zeus_nb.models.reply import Draft
from zeus_nb.models.transport import Transport
from zeus_nb.retry import RetryPolicy, with_retries

_REMEMBERED_SIGNATURES = 1_000


class Chat:
    def __init__(self, endpoint: Endpoint, extra: JsonObject, retry: RetryPolicy) -> None:
        self._endpoint = endpoint
        self._extra = extra
        self._retry = retry
        self._transport = Transport(endpoint)
        self._learned: list[Adaptation] = []
        self._signatures: OrderedDict[str, object] = OrderedDict()

    async def complete(self, request: ModelRequest, observer: Observer, timeout: float) -> ModelReply:
        try:
            async with asyncio.timeout(timeout) as deadline:
                return await with_retries(partial(self._attempt, request, observer), self._retry)
        except TimeoutError:
            if not deadline.expired():
                raise
            raise ModelError(
                f"The model at {self._endpoint.base_url} did not finish its reply within {timeout:g} s. "
                "Check that it is running, or pass a longer timeout= to Model."
            ) from None

    async def close(self) -> None:
        await self._transport.close()

    async def _attempt(self, request: ModelRequest, observer: Observer) -> ModelReply:
        wanted = request_body(request, self._endpoint, self._extra, self._signatures)
        headers = self._endpoint.authorization()
        if self._endpoint.provider == "xai" and request.conversation_id:
            headers["x-grok-conv-id"] = request.conversation_id
        adaptations = list(self._learned)
        while True:
            body, draft = adapted(wanted, adaptations), Draft(observer)
            observer.sending(body)
            try:
                await self._transport.send(body, headers, draft)
                reply = draft.reply(request)
            except RefusedError as refusal:
                adaptation = adaptation_for(refusal, body)
                if adaptation is None or adaptation in adaptations:
                    raise explain(refusal, self._endpoint) from None
                adaptations.append(adaptation)
                notify(Retrying(f"{adaptation} Trying again."))
            else:
                self._remember(adaptations, request, draft)
                return reply

    def _remember(self, adaptations: list[Adaptation], request: ModelRequest, draft: Draft) -> None:
        """Only what led to a reply is learned: a refusal may name a parameter that was not its cause."""
        chosen = {*self._extra, *(["reasoning_effort"] if request.reasoning_effort else [])}
        for adaptation in adaptations:
            if adaptation not in self._learned:
                self._learned.append(adaptation)
                if adaptation.name in chosen and adaptation.loses_setting:
                    notify(Caution(str(adaptation)))
        self._signatures.update(draft.signatures)
        while len(self._signatures) > _REMEMBERED_SIGNATURES:
            self._signatures.popitem(last=False)
