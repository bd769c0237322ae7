"""The cache for blocking code."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, Self, TypeVar, Unpack, cast

from ._codec import Codec, JsonCodec
from ._engine import Engine
from ._fetch import fetch
from ._keys import KeySpec, key_maker
from ._links import BlockingClient, BlockingLink
from ._options import Duration, Options, Tuning
from ._runtime import Threads, run_blocking

T = TypeVar("T")
P = ParamSpec("P")


class Cache:
    """Protects loaders from stampedes. Make one for each client, and share it between threads.

    `wait_connections` bounds the extra connections that waits block on; further waits poll.
    `max_refreshes` bounds the background refreshes; further stale keys are refreshed by a later read.
    `on_spared` gets the key for each caller that shared another's wait or load, which the server cannot see.
    """

    def __init__(
        self,
        client: BlockingClient,
        *,
        codec: Codec | None = None,
        wait_connections: int = 16,
        max_refreshes: int = 64,
        on_spared: Callable[[str], object] | None = None,
    ) -> None:
        self._new_engine: Callable[[], Engine] = lambda: Engine(
            BlockingLink(client, wait_connections), Threads(), codec or JsonCodec(), max_refreshes, on_spared
        )
        self._engines = {os.getpid(): self._new_engine()}

    def get_or_load(
        self,
        key: str,
        loader: Callable[[], T],
        ttl: Duration,
        grace: Duration | None = None,
        **tuning: Unpack[Tuning],
    ) -> T:
        """The cached value, or else the loader's. `None` is cached as "not found".

        Shortly before the expiry, and for `grace` after it, the loader runs on a background thread.
        Raises what the loader raises, `OriginFailed` or `WaitTimeout`.
        """
        return self._one(key, loader, Options.of(ttl, grace, tuning))

    def get_or_load_strict(
        self, key: str, loader: Callable[[], T], ttl: Duration, **tuning: Unpack[Tuning]
    ) -> T:
        """Like `get_or_load`, but never returns a stale value and never loads in the background."""
        return self._one(key, loader, Options.of(ttl, None, tuning, strict=True))

    def get_or_load_many(
        self,
        keys: Iterable[str],
        loader: Callable[[list[str]], Mapping[str, T]],
        ttl: Duration,
        grace: Duration | None = None,
        **tuning: Unpack[Tuning],
    ) -> dict[str, T | None]:
        """Every key's value. The loader gets the keys that are this call's to load, maybe in several parts.

        A key that it leaves out is cached as "not found".
        """
        return self._many(keys, loader, Options.of(ttl, grace, tuning))

    def cached(
        self,
        key: KeySpec,
        ttl: Duration,
        grace: Duration | None = None,
        *,
        strict: bool = False,
        **tuning: Unpack[Tuning],
    ) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """Decorates a loader. `key` is a template such as `"user:{id}"`, or a function of the arguments."""
        options = Options.of(ttl, grace, tuning, strict=strict)

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            key_for = key_maker(key, function)

            @functools.wraps(function)
            def call(*args: P.args, **kwargs: P.kwargs) -> T:
                return self._one(key_for(*args, **kwargs), lambda: function(*args, **kwargs), options)

            return call

        return decorate

    def invalidate(self, *keys: str) -> None:
        """Deletes the keys and voids their running loads. Raises if the server cannot be told."""
        run_blocking(self._engine().invalidate(keys))

    def mark_stale(self, *keys: str, grace: Duration | None = None) -> None:
        """Expires the keys now. They are served while they reload, for `grace` or else their own."""
        run_blocking(self._engine().mark_stale(keys, grace))

    def invalidate_tags(self, *tags: str) -> None:
        """`invalidate` for every value, and every running load, that has one of the tags."""
        run_blocking(self._engine().revoke_tags("DEL", tags))

    def mark_tags_stale(self, *tags: str) -> None:
        """`mark_stale` for every value, and every running load, that has one of the tags."""
        run_blocking(self._engine().revoke_tags("STALE", tags))

    def close(self) -> None:
        """Waits for background refreshes and closes the wait connections. The client stays open."""
        run_blocking(self._engine().server.close())
        self._engines.pop(os.getpid(), None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _engine(self) -> Engine:
        # A forked child has its parent's sockets and flights, but not the threads that land them.
        pid = os.getpid()
        return self._engines.get(pid) or self._engines.setdefault(pid, self._new_engine())

    def _one(self, key: str, loader: Callable[[], T], options: Options) -> T:
        return cast(T, self._many([key], lambda _: {key: loader()}, options)[key])

    def _many(
        self, keys: Iterable[str], loader: Callable[[list[str]], Mapping[str, Any]], options: Options
    ) -> dict[str, Any]:
        async def load(keys: list[str]) -> Mapping[str, Any]:
            return loader(keys)

        return run_blocking(fetch(self._engine(), keys, load, options))
