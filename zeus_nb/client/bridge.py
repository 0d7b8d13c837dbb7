"""The one event loop that all work runs on, and the ways to reach it from blocking and from async code.

It has its own thread, so it never collides with the loop that a kernel is already running."""

import asyncio
import concurrent.futures
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from zeus_nb.core.notices import Caution, Notice, listening, notify
from zeus_nb.display.frontend import Progress
from zeus_nb.errors import ConfigError, show_briefly

T = TypeVar("T")
P = ParamSpec("P")

# Blocking waits wake this often, to repaint and because Windows delivers Ctrl-C only between them.
TICK_SECONDS = 0.1

# Users' hooks may block a thread each while they use the client, which needs threads too.
_THREADS = 128
_THREAD_NAME = "zeus_nb loop"
_starting = threading.Lock()


class _Threads(ThreadPoolExecutor):
    """Python stops every pool before its exit handlers run, and a last flush may still have a host to look up."""

    def submit(self, job: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        try:
            return super().submit(job, *args, **kwargs)
        except RuntimeError:
            done: Future[T] = Future()
            done.set_result(job(*args, **kwargs))
            return done


def background_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_of_process(os.getpid())


@cache
def _loop_of_process(pid: int) -> asyncio.AbstractEventLoop:
    """A forked child has no copy of the thread, so it starts its own."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_Threads(_THREADS, "zeus_nb"))
    threading.Thread(target=_run_forever, args=(loop,), name=_THREAD_NAME, daemon=True).start()
    return loop


def _run_forever(loop: asyncio.AbstractEventLoop) -> None:
    """A hook that calls `sys.exit()` stops an event loop. Its task passes that to the caller, and the loop goes on."""
    while True:
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def on_background_loop() -> bool:
    return threading.current_thread().name == _THREAD_NAME


def refuse_to_block_the_loop() -> None:
    if on_background_loop():
        raise ConfigError("An async hook or callback cannot make a blocking call. Await the same method of z.aio.")


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, background_loop())


def wait(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Block until the work is done, showing its progress. Ctrl-C cancels it."""
    refuse_to_block_the_loop()
    progress = Progress()
    with _started(work()) as (future, notices):
        try:
            while not concurrent.futures.wait([future], TICK_SECONDS).done:
                latest = next((notice for notice in reversed(notices) if not isinstance(notice, Caution)), None)
                progress.show(latest.message if latest else "Working", *getattr(latest, "steps", ()))
            return future.result()
        except KeyboardInterrupt as interrupt:
            show_briefly(interrupt)
            raise
        finally:
            progress.close()


@contextmanager
def _started(work: Coroutine[Any, Any, T]) -> Iterator[tuple[Future[T], list[Notice]]]:
    """The work lasts no longer than the block, and its cautions are told on the caller's thread."""
    notices: list[Notice] = []
    with listening(notices.append):
        future = start(work)
    try:
        yield future, notices
    finally:
        future.cancel()
        for notice in dict.fromkeys(notices):
            notify(notice)


def bridged(method: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Let a coroutine that must run on the background loop be awaited from any loop."""

    @wraps(method)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if on_background_loop():
            return await method(*args, **kwargs)
        with _started(method(*args, **kwargs)) as (future, _):
            return await asyncio.wrap_future(future)

    return call


def blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    """The blocking form of a method of `self.aio`."""

    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return wait(lambda: method(self.aio, *args, **kwargs))

    return call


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
