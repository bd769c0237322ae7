"""What a cache's calls share: the server, the open waits, and loads under a lease."""

import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

from ._codec import Codec
from ._errors import Unsupported
from ._flights import Flights, Value
from ._links import Link
from ._options import Command, Duration, Options, milliseconds
from ._replies import Reply
from ._runtime import Event, Runtime
from ._server import Server, has_too_many_tags, is_unknown, log
from ._tags import Scope, checked

Loader = Callable[[list[str]], Awaitable[Mapping[str, Any]]]
Encoded = dict[str, Value]

# Answers all waiters at once, drops the old value, and is over before the next caller comes.
NOTHING_TO_SHARE = ("BYPASS", "1")


def distinct(keys: Iterable[str]) -> list[str]:
    if isinstance(keys, str | bytes):
        raise TypeError("keys must be a collection of strings, not one string")
    unique = list(dict.fromkeys(keys))
    for key in unique:
        if not isinstance(key, str):
            raise TypeError(f"a key must be a string, not {key!r}")
    return unique


class Engine:
    def __init__(
        self,
        link: Link,
        runtime: Runtime,
        codec: Codec,
        max_refreshes: int,
        on_spared: Callable[[str], object] | None,
    ) -> None:
        if max_refreshes < 1:
            raise ValueError(f"max_refreshes must be 1 or more, not {max_refreshes!r}")
        self.runtime = runtime
        self.codec = codec
        self.server = Server(link, runtime)
        self.waits = Flights(runtime)
        self._refresh_places = threading.Semaphore(max_refreshes)
        self._on_spared = on_spared

    def report_spared(self, key: str) -> None:
        try:
            if self._on_spared:
                self._on_spared(key)
        except Exception:
            log.warning("on_spared failed", exc_info=True)

    async def load(
        self,
        keys: list[str],
        loader: Loader,
        leases: Mapping[str, Reply],
        options: Options,
        outer: Scope | None,
    ) -> Encoded:
        """Runs the loader and keeps `leases` open meanwhile. Its tags also go to `outer`."""
        scope = Scope(outer)
        scope.add(options.tags)
        scope.enter()
        try:
            with self._renewing(leases, options):
                values = await loader(list(keys))
        finally:
            scope.close()
        if not isinstance(values, Mapping):
            raise TypeError(f"a batch loader must return a mapping, not {type(values).__name__}")
        if values and not any(key in values for key in keys):
            # Most likely keyed by ids. Caching "not found" for the whole batch would hide that.
            raise ValueError("a batch loader must return a mapping from the keys that it was given")
        return {
            key: Value(None if values.get(key) is None else self.codec.dumps(values[key]), scope.tags_of(key))
            for key in keys
        }

    async def fill(self, leases: Mapping[str, Reply], loaded: Encoded, options: Options) -> bool:
        """Whether the server took them all."""
        return await self.runtime.shield(self._fill(leases, loaded, options))

    async def fill_plainly(self, keys: list[str], loaded: Encoded, options: Options) -> None:
        if any(loaded[key].tags for key in keys):
            raise Unsupported
        fills = {key: options.plain_fill(key, loaded[key]) for key in keys}
        for key, reply in (await self.server.tell(fills)).items():
            if isinstance(reply, Exception):
                log.warning("cannot store %r: %s", key, reply)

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

    async def revoke_tags(self, how: Literal["DEL", "STALE"], tags: Iterable[str]) -> None:
        if names := checked(tags):
            # A running load's tags are not known before it ends.
            self.server.forget_loads(None)
            reply = (await self.server.tell({"": ("XTAG", how, *names)}))[""]
            if isinstance(reply, Exception):
                raise Unsupported() if is_unknown(reply) else reply

    async def _revoke(self, commands: Mapping[str, Command]) -> None:
        for key in commands:
            self.server.forget_loads(key)
        replies = await self.server.tell(commands)
        # Where nothing can be stale, it is deleted.
        replies |= await self.server.tell({key: ("DEL", key) for key in replies if is_unknown(replies[key])})
        for reply in replies.values():
            if isinstance(reply, Exception):
                raise reply

    async def _fill(self, leases: Mapping[str, Reply], loaded: Encoded, options: Options) -> bool:
        fills = {key: options.fill(key, lease.token, loaded[key]) for key, lease in leases.items()}
        # A 0 needs nothing from here: the key was invalidated, and the server has ended the lease.
        replies = await self.server.tell(fills)
        errors = {key: reply for key, reply in replies.items() if isinstance(reply, Exception)}
        # No other caller's value would fit either.
        unfit = {key: leases[key] for key in errors if has_too_many_tags(errors[key])}
        if unfit:
            await self.server.release(unfit, *NOTHING_TO_SHARE)
        self.server.release_soon({key: leases[key] for key in errors if key not in unfit})
        for key, error in errors.items():
            log.warning("cannot store %r: %s", key, error)
        return all(reply == 1 for reply in replies.values())

    async def _refresh(self, leases: dict[str, Reply], loader: Loader, options: Options) -> None:
        try:
            loaded = await self.load(list(leases), loader, leases, options, None)
            await self.fill(leases, loaded, options)
        except options.answers:
            await self.server.release(leases, *NOTHING_TO_SHARE)
        except Exception:
            log.warning("refreshing %r failed", list(leases), exc_info=True)
            await self.server.release(leases, "FAILED")
        except BaseException:
            await self.server.release(leases)
            raise
        finally:
            self._refresh_places.release()

    @contextmanager
    def _renewing(self, leases: Mapping[str, Reply], options: Options) -> Iterator[None]:
        done = self.runtime.event()
        if leases and options.renew_for:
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
