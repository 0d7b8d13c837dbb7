"""Sending a request again: how often, and how long to wait. Shared by the clients of both services."""

from __future__ import annotations

import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from zeus_nb.core.notices import Retrying, notify
from zeus_nb.errors import ZeusError

if TYPE_CHECKING:
    from tenacity import RetryCallState

T = TypeVar("T")


class TransientError(Exception):
    """Raised by an attempt that may succeed if made again. `error` is what the caller gets if none does."""

    def __init__(self, error: ZeusError, retry_after: float | None = None) -> None:
        super().__init__(str(error))
        self.error = error
        self.retry_after = retry_after


@dataclass(frozen=True, kw_only=True)
class RetryPolicy:
    """Times are in seconds."""

    retries: int = 3
    base_delay: float = 0.2
    max_delay: float = 5.0
    jitter: bool = True
    budget: float = 30.0
    """The most that is spent waiting, in all. A service that asks for longer gets no retry, never an early one."""

    def delay(self, failures: int, retry_after: float | None = None) -> float:
        backoff = min(self.max_delay, self.base_delay * 2.0 ** (failures - 1))
        return max(retry_after or 0.0, backoff * (random.uniform(0.5, 1) if self.jitter else 1))


async def with_retries(attempt: Callable[[], Awaitable[T]], policy: RetryPolicy) -> T:
    """Await `attempt()` until it raises no TransientError. Each retry is announced with a `Retrying` notice."""
    try:
        return await attempt()  # Most succeed, and tenacity would add a tenth to the time of a quick request.
    except TransientError as failure:
        unseen = [failure]
    from tenacity import AsyncRetrying, retry_if_exception_type

    retrying = AsyncRetrying(
        retry=retry_if_exception_type(TransientError),
        wait=lambda state: policy.delay(state.attempt_number, _failure(state).retry_after),
        stop=lambda state: (
            state.attempt_number > policy.retries or state.idle_for + state.upcoming_sleep > policy.budget
        ),
        before_sleep=lambda state: notify(Retrying(f"{_failure(state)} Trying again in {state.upcoming_sleep:.1f} s.")),
        reraise=True,
    )

    async def awaited() -> T:
        if unseen:
            raise unseen.pop()
        return await attempt()

    try:
        return await retrying(awaited)
    except TransientError as failure:
        if failure.retry_after:
            failure.error.args = (f"{failure.error} It asks for a wait of {failure.retry_after:.0f} s.",)
        raise failure.error from None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply's Retry-After header asks for, as a number or as a date."""
    from email.utils import parsedate_to_datetime

    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None


def _failure(state: RetryCallState) -> TransientError:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, TransientError)
    return failure
