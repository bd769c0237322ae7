"""The cache for asyncio."""

import functools
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import ParamSpec, Self, TypeVar, Unpack, cast

from ._codec import Codec, JsonCodec
from ._engine import Engine
from ._fetch import fetch
from ._keys import KeySpec, key_maker
from ._links import AsyncClient, AsyncLink
from ._options import Duration, Options, Tuning
from ._runtime import Job, Tasks

T = TypeVar("T")
P = ParamSpec("P")


class AsyncCache:
    """`Cache` for a client from `redis.asyncio`, with the same arguments and methods.

    A cancelled call cancels its loader and releases its lease; another caller takes over.
    """

    def __init__(
        self,
        client: AsyncClient,
        *,
        codec: Codec | None = None,
        wait_connections: int = 16,
        max_refreshes: int = 64,
        on_spared: Callable[[str], object] | None = None,
    ) -> None:
        self._new_engine: Callable[[], Engine] = lambda: Engine(
            AsyncLink(client, wait_connections), Tasks(), codec or JsonCodec(), max_refreshes, on_spared
        )
        self._engine = self._new_engine()

    async def get_or_load(
        self,
        key: str,
        loader: Callable[[], Awaitable[T]],
        ttl: Duration,
        grace: Duration | None = None,
        **tuning: Unpack[Tuning],
    ) -> T:
        """See `Cache.get_or_load`. Refreshes run as background tasks."""
        return await self._one(key, loader, Options.of(ttl, grace, tuning))

    async def get_or_load_strict(
        self, key: str, loader: Callable[[], Awaitable[T]], ttl: Duration, **tuning: Unpack[Tuning]
    ) -> T:
        """See `Cache.get_or_load_strict`."""
        return await self._one(key, loader, Options.of(ttl, None, tuning, strict=True))

    async def get_or_load_many(
        self,
        keys: Iterable[str],
        loader: Callable[[list[str]], Awaitable[Mapping[str, T]]],
        ttl: Duration,
        grace: Duration | None = None,
        **tuning: Unpack[Tuning],
    ) -> dict[str, T | None]:
        """See `Cache.get_or_load_many`."""
        return await fetch(self._engine, keys, loader, Options.of(ttl, grace, tuning))

    def cached(
        self,
        key: KeySpec,
        ttl: Duration,
        grace: Duration | None = None,
        *,
        strict: bool = False,
        **tuning: Unpack[Tuning],
    ) -> Callable[[Callable[P, Awaitable[T]]], Callable[P, Job[T]]]:
        """See `Cache.cached`."""
        options = Options.of(ttl, grace, tuning, strict=strict)

        def decorate(function: Callable[P, Awaitable[T]]) -> Callable[P, Job[T]]:
            key_for = key_maker(key, function)

            @functools.wraps(function)
            async def call(*args: P.args, **kwargs: P.kwargs) -> T:
                return await self._one(key_for(*args, **kwargs), lambda: function(*args, **kwargs), options)

            return call

        return decorate

    async def invalidate(self, *keys: str) -> None:
        """See `Cache.invalidate`."""
        await self._engine.invalidate(keys)

    async def mark_stale(self, *keys: str, grace: Duration | None = None) -> None:
        """See `Cache.mark_stale`."""
        await self._engine.mark_stale(keys, grace)

    async def invalidate_tags(self, *tags: str) -> None:
        """See `Cache.invalidate_tags`."""
        await self._engine.revoke_tags("DEL", tags)

    async def mark_tags_stale(self, *tags: str) -> None:
        """See `Cache.mark_tags_stale`."""
        await self._engine.revoke_tags("STALE", tags)

    async def aclose(self) -> None:
        """See `Cache.close`."""
        await self._engine.server.close()
        self._engine = self._new_engine()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _one(self, key: str, loader: Callable[[], Awaitable[T]], options: Options) -> T:
        async def load(_: list[str]) -> dict[str, T]:
            return {key: await loader()}

        return cast(T, (await fetch(self._engine, [key], load, options))[key])
