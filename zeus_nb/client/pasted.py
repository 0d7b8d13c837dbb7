"""Lets a script that calls `asyncio.run(...)` be pasted into a notebook, whose kernel already runs a loop."""

import asyncio
import sys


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


def needs_the_fork() -> bool:
    """nest-asyncio stalls Run All on ipykernel 7, and breaks async httpx on Python 3.14."""
    kernel = sys.modules.get("ipykernel")
    return sys.version_info >= (3, 14) or (kernel is not None and kernel.version_info >= (7,))
