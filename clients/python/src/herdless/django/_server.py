"""What a process's backends share. Django makes a backend for each thread or request."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar, cast

from .._cache import Cache
from .._engine import Engine
from .._options import Command, Duration, Options, Tuning, milliseconds
from .._runtime import run_blocking
from .._server import is_outage
from ._claim import Claim

T = TypeVar("T")

_HAND_OVER_TIME = 2.0
_UNCACHEABLE_FOR = 10.0
_MOST_UNCACHEABLE = 10_000
# What an outage remembers. Lost writes cannot take the invalidations' room.
_MOST_LOST_WRITES = 10_000
_MOST_INVALIDATIONS = 100_000


class _Bytes:
    """Django's serializer has done the work."""

    def dumps(self, value: bytes, /) -> bytes:
        return value

    def loads(self, data: bytes, /) -> bytes:
        return data


class Server:
    def __init__(
        self,
        client: Any,
        *,
        grace: Duration | None = None,
        wait_connections: int = 16,
        wait_timeout: Duration = 30,
        lease: Duration | None = None,
        on_spared: Callable[[str], object] | None = None,
    ) -> None:
        tuning: Tuning = {"policy": "none", "timeout": wait_timeout}
        if lease is not None:
            tuning["lease"] = lease
        # Each fill brings its own lifetime.
        self.options = Options.of(1, grace, tuning)
        self._grace = math.ceil(milliseconds("grace", grace or 0) / 1000)
        self._client = client
        self._cache = Cache(client, codec=_Bytes(), wait_connections=wait_connections, on_spared=on_spared)
        self._uncacheable: OrderedDict[str, float] = OrderedDict()
        self._lock = threading.Lock()

    @property
    def engine(self) -> Engine:
        return self._cache._engine()

    def encode(self, value: object) -> bytes:
        """What redis-py would send for a serializer's number or text."""
        return bytes(self._client.get_encoder().encode(value))

    def decode(self, data: bytes) -> bytes | str:
        """What redis-py would give a serializer, which is text under `decode_responses`."""
        return cast(bytes | str, self._client.get_encoder().decode(data))

    def with_grace(self, seconds: int | None) -> int | None:
        return seconds and seconds + self._grace

    def look(self, key: str) -> bytes | None:
        return cast(bytes | None, self.attempt(lambda: self._send(key, ("GET", key)), None))

    def put(self, key: str, data: bytes, seconds: int | None) -> None:
        lifetime = () if seconds is None else ("EX", seconds)
        self.write([key], lambda: self._send(key, ("SET", key, data, *lifetime)), None)

    def claim_render(self, key: str, *, wait: bool, strict: bool = False) -> Claim:
        """A claim that is never renewed, since nothing says whether the render still runs."""
        wait = wait and self._uncacheable.get(key, 0) < time.monotonic()
        options = replace(self.options, strict=strict, renew_for=0)
        claim = Claim(self.engine, key, options if wait else replace(options, timeout=0))
        if claim.data is not None:
            self.note(key, cacheable=True)
        elif wait and claim.timed_out:
            self.note(key, cacheable=False)
        return claim

    def claim_to_store(self, key: str, *, wait: bool) -> Claim:
        """For a value that is ready. An overtaken render wakes the next before it has let go of this key."""
        options = replace(self.options, strict=True, renew_for=0, timeout=_HAND_OVER_TIME if wait else 0)
        return Claim(self.engine, key, options)

    def note(self, key: str, *, cacheable: bool) -> None:
        """Requests do not wait for a render that, the last time, had nothing to share."""
        with self._lock:
            self._uncacheable.pop(key, None)
            if not cacheable:
                self._uncacheable[key] = time.monotonic() + _UNCACHEABLE_FOR
                if len(self._uncacheable) > _MOST_UNCACHEABLE:
                    self._uncacheable.popitem(last=False)

    def attempt(self, command: Callable[[], T], otherwise: T, overwritten: Iterable[str] = ()) -> T:
        """Runs a plain command. In an outage it gives `otherwise`, and later deletes `overwritten`."""
        server = self.engine.server
        outage = server.outage("")
        if outage is None:
            try:
                return command()
            except Exception as error:
                if not is_outage(error):
                    raise
                outage = server.begin_outage("", error)
        for key in overwritten:
            server.owe(outage, ("DEL", key), _MOST_LOST_WRITES)
        return otherwise

    def write(self, keys: list[str], command: Callable[[], T], otherwise: T) -> T:
        """Like `attempt`. The keys of a write that is lost must not keep their old values."""
        for key in keys:
            self.engine.server.forget_loads(key)
        return self.attempt(command, otherwise, keys)

    def invalidate(self, command: Callable[[], T], owed: Iterable[Command]) -> T:
        """Runs `command` even in an outage. If that fails it raises, and `owed` is sent afterwards."""
        server = self.engine.server
        try:
            return command()
        except Exception as error:
            if is_outage(error):
                outage = server.begin_outage("", error)
                for invalidation in owed:
                    server.owe(outage, invalidation, _MOST_LOST_WRITES + _MOST_INVALIDATIONS)
            raise

    def delete(self, keys: list[str], command: Callable[[], T]) -> T:
        """Like `invalidate`, for a command that deletes these keys."""
        for key in keys:
            self.engine.server.forget_loads(key)
        return self.invalidate(command, (("DEL", key) for key in keys))

    def _send(self, key: str, command: Command) -> Any:
        """All threads share the client, so they take turns at its pool."""
        reply = run_blocking(self.engine.server.tell({key: command}))[key]
        if isinstance(reply, Exception):
            raise reply
        return reply
