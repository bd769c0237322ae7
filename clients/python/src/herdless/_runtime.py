"""Threads and asyncio behind one interface, so that the decisions are written once.

The decisions are coroutines. Over `Threads` nothing that they await ever suspends, since it
blocks instead, so `run_blocking` runs them to their end without an event loop.
"""

import asyncio
import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar, cast

T = TypeVar("T")
Job = Coroutine[Any, Any, T]


class Event(Protocol):
    def set(self) -> None: ...

    async def wait(self, seconds: float) -> bool:
        """Whether it was set in time."""


class Runtime(Protocol):
    def event(self) -> Event: ...

    async def sleep(self, seconds: float) -> None: ...

    def spawn(self, job: Job[object], *, daemon: bool = False) -> None:
        """Runs `job` in the background. `drain` waits for it, unless it is a daemon."""

    async def shield(self, job: Job[T], orphaned: Callable[[T], None] | None = None) -> T:
        """Runs `job` to its end. If the caller is cancelled first, the result goes to `orphaned`."""

    async def drain(self) -> None: ...


def run_blocking(job: Job[T]) -> T:
    try:
        job.send(None)
    except StopIteration as finished:
        return cast(T, finished.value)
    raise AssertionError("a blocking call suspended")


class _ThreadEvent:
    def __init__(self) -> None:
        self._event = threading.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, seconds: float) -> bool:
        return self._event.wait(min(seconds, threading.TIMEOUT_MAX))


class Threads:
    def __init__(self) -> None:
        self._running = 0
        self._changed = threading.Condition()

    def event(self) -> Event:
        return _ThreadEvent()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    def spawn(self, job: Job[object], *, daemon: bool = False) -> None:
        weight = 0 if daemon else 1
        context = contextvars.copy_context()

        def run() -> None:
            try:
                context.run(run_blocking, job)
            finally:
                with self._changed:
                    self._running -= weight
                    self._changed.notify_all()

        with self._changed:
            threading.Thread(target=run, name="herdless", daemon=daemon).start()
            self._running += weight

    async def shield(self, job: Job[T], orphaned: Callable[[T], None] | None = None) -> T:
        return await job

    async def drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._running == 0)


class _TaskEvent:
    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()
        return self._event.is_set()


class Tasks:
    def __init__(self) -> None:
        # The event loop keeps only weak references to its tasks.
        self._tasks: set[asyncio.Task[Any]] = set()
        self._daemons: set[asyncio.Task[Any]] = set()

    def event(self) -> Event:
        return _TaskEvent()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def spawn(self, job: Job[object], *, daemon: bool = False) -> None:
        self._start(job, self._daemons if daemon else self._tasks)

    async def shield(self, job: Job[T], orphaned: Callable[[T], None] | None = None) -> T:
        task = self._start(job, self._tasks)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if orphaned is not None:
                self.spawn(self._adopt(task, orphaned))
            raise

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
        for daemon in self._daemons:
            daemon.cancel()
        await asyncio.gather(*self._daemons, return_exceptions=True)

    @staticmethod
    async def _adopt(task: asyncio.Task[T], orphaned: Callable[[T], None]) -> None:
        orphaned(await task)

    @staticmethod
    def _start(job: Job[T], group: set[asyncio.Task[Any]]) -> asyncio.Task[T]:
        task = asyncio.create_task(job)
        group.add(task)
        task.add_done_callback(group.discard)
        return task
