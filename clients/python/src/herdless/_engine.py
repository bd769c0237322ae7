"""What a cache's calls share: the server, the open waits, and loads under a lease."""

import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ._codec import Codec
from ._flights import Flights
from ._links import Link
from ._options import Command, Duration, Options, milliseconds
from ._runtime import Event, Runtime
from ._server import Reply, Server, log

Loader = Callable[[list[str]], Awaitable[Mapping[str, Any]]]
Encoded = dict[str, bytes | None]


def distinct(keys: Iterable[str]) -> list[str]:
    if isinstance(keys, str | bytes):
        raise TypeError("keys must be a collection of strings, not one string")
    unique = list(dict.fromkeys(keys))
    for key in unique:
        if not isinstance(key, str):
            raise TypeError(f"a key must be a string, not {key!r}")
    return unique


class Engine:
    def __init__(self, link: Link, runtime: Runtime, codec: Codec, max_refreshes: int) -> None:
        if max_refreshes < 1:
            raise ValueError(f"max_refreshes must be 1 or more, not {max_refreshes!r}")
        self.runtime = runtime
        self.codec = codec
        self.server = Server(link, runtime)
        self.waits = Flights(runtime)
        self._refresh_places = threading.Semaphore(max_refreshes)

    async def load(
        self, keys: list[str], loader: Loader, leases: Mapping[str, Reply], options: Options
    ) -> Encoded:
        """Runs the loader and keeps `leases` open meanwhile."""
        with self._renewing(leases, options):
            values = await loader(list(keys))
        if not isinstance(values, Mapping):
            raise TypeError(f"a batch loader must return a mapping, not {type(values).__name__}")
        if values and not any(key in values for key in keys):
            # Most likely keyed by ids. Caching "not found" for the whole batch would hide that.
            raise ValueError("a batch loader must return a mapping from the keys that it was given")
        return {key: None if values.get(key) is None else self.codec.dumps(values[key]) for key in keys}

    async def fill(self, leases: Mapping[str, Reply], loaded: Encoded, options: Options) -> None:
        await self.runtime.shield(self._fill(leases, loaded, options))

    def refresh(self, leases: dict[str, Reply], loader: Loader, options: Options) -> None:
        """Reloads in the background values that callers can use meanwhile."""
        if self._refresh_places.acquire(blocking=False):
            self.runtime.spawn(self._refresh(leases, loader, options))
        else:
            self.server.release_soon(leases)

    async def invalidate(self, keys: Iterable[str]) -> None:
        await self._revoke({key: ("DEL", key) for key in distinct(keys)})

    async def mark_stale(self, keys: Iterable[str], grace: Duration | None) -> None:
        window: Command = () if grace is None else ("GRACE", milliseconds("grace", grace))
        await self._revoke({key: ("XSTALE", key, *window) for key in distinct(keys)})

    async def _revoke(self, commands: Mapping[str, Command]) -> None:
        for key in commands:
            self.server.forget_loads(key)
        for reply in (await self.server.tell(commands)).values():
            if isinstance(reply, Exception):
                raise reply

    async def _fill(self, leases: Mapping[str, Reply], loaded: Encoded, options: Options) -> None:
        fills = {key: options.fill(key, lease.token or b"", loaded[key]) for key, lease in leases.items()}
        unanswered = {}
        # A 0 needs nothing from here: the key was invalidated, and the server has ended the lease.
        for key, reply in (await self.server.tell(fills)).items():
            if isinstance(reply, Exception):
                log.warning("cannot store %r: %s", key, reply)
                unanswered[key] = leases[key]
        self.server.release_soon(unanswered)

    async def _refresh(self, leases: dict[str, Reply], loader: Loader, options: Options) -> None:
        try:
            loaded = await self.load(list(leases), loader, leases, options)
        except Exception:
            log.warning("refreshing %r failed", list(leases), exc_info=True)
            await self.server.release(leases, "FAILED")
        except BaseException:
            await self.server.release(leases)
            raise
        else:
            await self.fill(leases, loaded, options)
        finally:
            self._refresh_places.release()

    @contextmanager
    def _renewing(self, leases: Mapping[str, Reply], options: Options) -> Iterator[None]:
        done = self.runtime.event()
        if leases:
            self.runtime.spawn(self._renew(leases, options, done), daemon=True)
        try:
            yield
        finally:
            done.set()

    async def _renew(self, leases: Mapping[str, Reply], options: Options, done: Event) -> None:
        interval = min(lease.seconds for lease in leases.values()) / 3
        deadline = time.monotonic() + options.renew_for
        while not await done.wait(interval) and time.monotonic() < deadline:
            await self.server.tell(
                {key: ("XRENEW", key, lease.token or b"") for key, lease in leases.items()}
            )
