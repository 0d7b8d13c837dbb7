"""Lets a script that calls `asyncio.run(...)` be pasted into a notebook, whose kernel already runs a loop."""

import asyncio
import sys
from collections import deque


def allow_asyncio_run() -> None:
    """Make `asyncio.run(...)` work in this kernel. zeus_nb itself never needs it, and it cannot be undone."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return
    if needs_the_fork():
        import nest_asyncio2

        nest_asyncio2.apply(loop)
    else:
        import nest_asyncio

        nest_asyncio.apply(loop)
    _outlast_this_pass(loop)


def needs_the_fork() -> bool:
    """nest-asyncio stalls Run All on ipykernel 7, and breaks async httpx on Python 3.14."""
    kernel = sys.modules.get("ipykernel")
    return sys.version_info >= (3, 14) or (kernel is not None and kernel.version_info >= (7,))


class _Callbacks(deque[asyncio.Handle]):
    def popleft(self) -> asyncio.Handle:
        return super().popleft() if self else asyncio.Handle(lambda: None, (), asyncio.get_running_loop())


def _outlast_this_pass(loop: asyncio.AbstractEventLoop) -> None:
    """The loop's current pass began unpatched, and has counted the callbacks that it will pop.

    If a nested run takes them first, as under Run All, that pass would pop an empty queue and kill the kernel.
    """
    state = vars(loop)
    if isinstance(state["_ready"], _Callbacks):
        return
    waiting, state["_ready"] = state["_ready"], _Callbacks()
    while waiting:
        state["_ready"].appendleft(waiting.pop())
