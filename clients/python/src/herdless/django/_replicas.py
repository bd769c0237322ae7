"""The read replicas in `LOCATION`. The primary answers for one that is down."""

import random
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from django.core.cache.backends.redis import RedisCacheClient
from redis import RedisError

from .._server import is_outage, log

_PROBE_INTERVAL = 1.0

# When to ask again after each replica that is down. Django makes a client for each thread.
_down: dict[str, float] = {}


class Client(RedisCacheClient):
    def __init__(self, servers: list[str], **options: Any) -> None:
        super().__init__(servers[:1], **options)
        self._replicas = {url: RedisCacheClient([url], **options) for url in servers[1:]}

    def get(self, key: str, default: Any) -> Any:
        return self._read(lambda client: RedisCacheClient.get(client, key, default))

    def get_many(self, keys: Iterable[str]) -> Any:
        return self._read(lambda client: RedisCacheClient.get_many(client, keys))

    def has_key(self, key: str) -> Any:
        return self._read(lambda client: RedisCacheClient.has_key(client, key))

    def _read(self, command: Callable[[Any], Any]) -> Any:
        if up := [url for url in self._replicas if self._is_up(url)]:
            url = random.choice(up)
            try:
                return command(self._replicas[url])
            except RedisError as error:
                if not is_outage(error):
                    raise
                log.warning("a replica is unreachable, so other servers take its reads: %s", error)
                _down[url] = time.monotonic() + _PROBE_INTERVAL
        return command(self)

    def _is_up(self, url: str) -> bool:
        due = _down.get(url)
        if due is not None and due < time.monotonic():
            _down[url] = time.monotonic() + _PROBE_INTERVAL
            # No caller pays for finding out.
            threading.Thread(target=self._probe, args=[url], name="herdless", daemon=True).start()
        return due is None

    def _probe(self, url: str) -> None:
        try:
            self._replicas[url].has_key("")
        except RedisError as error:
            if is_outage(error):
                return
        _down.pop(url, None)
