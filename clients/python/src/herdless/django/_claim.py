"""A load that Django runs itself, between a `get` and a `set`.

It is an ordinary `Fetch` whose loader suspends it, so waits, outages and tags work as for any other.
"""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Generator
from dataclasses import replace
from typing import Any

from .._engine import Engine
from .._errors import OriginFailed, WaitTimeout
from .._fetch import Fetch
from .._options import Options
from .._tags import Scope, current_scope


class _Unfilled(Exception):
    """The load ended with nothing to store."""


class _Suspend:
    def __await__(self) -> Generator[None, bytes | None, bytes | None]:
        return (yield)


def on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class Claim:
    """Reads `key`. Then there is `data`, or the claim is `held` and must be answered, or neither."""

    def __init__(self, engine: Engine, key: str, options: Options) -> None:
        self.key = key
        self.data: bytes | None = None
        self.scope: Scope | None = None
        """Collects the value's tags, while the claim is held."""
        self.timed_out = False
        self._answering = threading.Lock()
        self._context = contextvars.copy_context()
        self._fetch = Fetch(engine, self._load, replace(options, answers=_Unfilled), background=False)
        self._job = self._fetch.run([key])
        self._resume(self._job.send, None)

    @property
    def held(self) -> bool:
        return self.scope is not None

    def collect_tags(self) -> None:
        """Has the caller's `add_tags` and cached loads tag this value."""
        if self.scope:
            self.scope.enter()

    def fill(self, data: bytes, seconds: float | None) -> bool:
        """Whether the value was stored. It is not if it was invalidated meanwhile."""
        if seconds == 0:
            self.release()
        return self._fill(data, self._fetch.options.lasting(seconds))

    def move(self) -> bool:
        """Sends those who wait to look for another key. Whether a fill would have been stored."""
        return self._fill(None, self._fetch.options.fleeting())

    def release(self) -> None:
        """There is nothing to store, so all who wait go ahead at once."""
        if self._take():
            with contextlib.suppress(_Unfilled):
                self._resume(self._job.throw, _Unfilled())

    def hand_over(self) -> None:
        """This caller will not load, so the next one does."""
        if self._take():
            self._context.run(self._job.close)

    def fail(self, error: Exception) -> None:
        """Keeps a stale value in service, if there is one, and makes it `data`."""
        if self._fetch.refreshing and self._take():
            with contextlib.suppress(type(error)):
                self._resume(self._job.throw, error)
        self.release()

    def _fill(self, data: bytes | None, options: Options) -> bool:
        if not self._take():
            return False
        self._fetch.options = options
        self._resume(self._job.send, data)
        return not self._fetch.refused

    async def _load(self, _: list[str]) -> dict[str, bytes | None]:
        self.scope = current_scope()
        return {self.key: await _Suspend()}

    def _take(self) -> bool:
        """Whether the claim was held. Only one answer gets it."""
        with self._answering:
            held, self.scope = self.held, None
        return held

    def _resume(self, step: Any, argument: object) -> None:
        try:
            self._context.run(step, argument)
        except StopIteration as finished:
            self.data = finished.value[self.key].data
        except WaitTimeout:
            self.timed_out = True
        except OriginFailed:
            # Django's callers know no such error. They try the origin themselves.
            pass
