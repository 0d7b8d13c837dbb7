"""Sending a request again: how often, and how long to wait."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from zeus_nb.core.http import TransientError
from zeus_nb.core.notices import Retrying, notify

T = TypeVar("T")


class BusyError(TransientError):
    """The service is overloaded or limits our rate, which takes longer to pass than other faults do."""


@dataclass(frozen=True, kw_only=True)
class RetryPolicy:
    """Times are in seconds. Each wait is twice the one before, or what the service asks for if that is longer."""

    retries: int = 3
    base_delay: float = 0.2
    max_delay: float = 5.0
    jitter: bool = True
    budget: float = 30.0
    """The most that is spent waiting, in all. A service that asks for longer gets no retry, never an early one."""

    def delay(self, failures: int, retry_after: float | None = None) -> float:
        backoff = min(self.max_delay, self.base_delay * 2.0 ** (failures - 1))
        return max(retry_after or 0.0, backoff * (random.uniform(0.5, 1) if self.jitter else 1))


async def with_retries(
    attempt: Callable[[], Awaitable[T]], policy: RetryPolicy, if_busy: RetryPolicy | None = None
) -> T:
    """Await `attempt()` until it raises no TransientError. Each retry is announced with a `Retrying` notice."""
    failures, waited = 0, 0.0
    while True:
        try:
            return await attempt()
        except TransientError as failure:
            failures += 1
            rule = if_busy if if_busy and isinstance(failure, BusyError) else policy
            wait = rule.delay(failures, failure.retry_after)
            waited += wait
            if failures > rule.retries or waited > rule.budget:
                if failure.retry_after:
                    failure.error.args = (f"{failure.error} It asks for a wait of {failure.retry_after:.0f} s.",)
                raise failure.error from None
            notify(Retrying(f"{failure} Trying again in {wait:.1f} s."))
        await asyncio.sleep(wait)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply's headers ask for: Retry-After as a number or a date, or OpenAI's retry-after-ms."""
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
