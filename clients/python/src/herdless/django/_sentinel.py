"""Connections to whichever server Sentinel names as the primary. `RedisCache` has no such option."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured
from redis.connection import parse_url
from redis.sentinel import Sentinel, SentinelConnectionPool

_pools: dict[str, SentinelConnectionPool] = {}


class PrimaryPools:
    """Stands in for `pool_class`. A process's backends share a pool, so one failure moves them all."""

    def __init__(self, sentinels: Iterable[tuple[str, int]], options: Mapping[str, Any]) -> None:
        self._sentinels = list(sentinels)
        if not self._sentinels or any(isinstance(pair, str) or len(pair) != 2 for pair in self._sentinels):
            raise ImproperlyConfigured(f"sentinels must be a list of (host, port) pairs, not {sentinels!r}")
        self._options = options

    def __repr__(self) -> str:
        return repr((self._sentinels, self._options))

    def from_url(self, url: str, **options: Any) -> SentinelConnectionPool:
        """The URL's host is the name under which Sentinel knows the primary."""
        name = repr((self, url, options))
        if name not in _pools:
            _pools.setdefault(name, self._new_pool(url, options))
        return _pools[name]

    def _new_pool(self, url: str, options: dict[str, Any]) -> SentinelConnectionPool:
        parts = urlsplit(url)
        # `hostname` would be in lower case.
        service = parts.netloc.rpartition("@")[2].partition(":")[0]
        limits = {name: value for name, value in options.items() if name.startswith("socket_")}
        manager = Sentinel(self._sentinels, sentinel_kwargs={**limits, **self._options})
        # Django has a pool for each thread, and so no limit.
        options = {**options, **parse_url(url), "max_connections": 2**31}
        for unused in ("host", "port", "connection_class"):
            options.pop(unused, None)
        return SentinelConnectionPool(service, manager, ssl=parts.scheme == "rediss", **options)
