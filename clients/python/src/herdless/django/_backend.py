"""Django's `RedisCache`, with claims where Django loads and a way on when the server is down."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, Literal

from asgiref.sync import sync_to_async
from django.core.cache.backends.base import DEFAULT_TIMEOUT
from django.core.cache.backends.redis import RedisCache
from django.core.exceptions import ObjectDoesNotExist, PermissionDenied
from django.http import Http404
from django.utils.cache import get_cache_key

from .._errors import Unsupported
from .._flights import Value
from .._runtime import run_blocking
from .._server import has_too_many_tags, is_unknown, log
from .._tags import Tags, checked, current_scope
from . import _fragments, _pages
from ._claim import Claim, on_event_loop
from ._replicas import Client
from ._sentinel import PrimaryPools
from ._server import Server

_OWN_OPTIONS = ("grace", "lease", "wait_timeout", "wait_connections", "on_spared")
# Without limits, a server that hangs would take the site with it.
_TIME_LIMITS = {"socket_connect_timeout": 2, "socket_timeout": 5}
_ANSWERS = (Http404, PermissionDenied, ObjectDoesNotExist)
_SESSIONS = "django.contrib.sessions."

_servers: dict[str, Server] = {}
# The claims of the `get_or_set` calls whose loaders are running here, with their primary's URL.
_loading: ContextVar[tuple[tuple[str, Claim], ...]] = ContextVar("herdless_loading", default=())


class HerdlessCache(RedisCache):
    """Takes `RedisCache`'s options, and its own for grace, waits and Sentinel."""

    def __init__(self, server: str | list[str], params: dict[str, Any]) -> None:
        options = params.get("OPTIONS", {})
        self._own_options = {name: options[name] for name in _OWN_OPTIONS if name in options}
        others = {name: value for name, value in options.items() if name not in _OWN_OPTIONS}
        if "sentinels" in others:
            others["pool_class"] = PrimaryPools(others.pop("sentinels"), others.pop("sentinel_kwargs", {}))
        super().__init__(server, params | {"OPTIONS": _TIME_LIMITS | others})

    def get(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        if (page := self._page_key(key, version)) and (request := _pages.fetching_request()):
            data = _pages.get(self._server, page, request, partial(self._find_again, page, request))
        elif _has_prefix(key, _fragments.PREFIX) and _fragments.is_tag_calling(key, to_set=False):
            data = _fragments.get(self._server, self._key(key, version))
        else:
            return self._server.attempt(partial(super().get, key, default, version), default)
        return default if data is None else self._loads(data)

    def set(
        self,
        key: Any,
        value: Any,
        timeout: Any = DEFAULT_TIMEOUT,
        version: int | None = None,
        *,
        tags: Iterable[str] = (),
    ) -> None:
        full, seconds, names = self._key(key, version), self.get_backend_timeout(timeout), checked(tags)
        page = self._page_key(key, version)
        if page and _pages.store(self._server, page, self._dumps(value), seconds):
            return
        if _has_prefix(key, _fragments.PREFIX) and _fragments.is_tag_calling(key, to_set=True):
            _fragments.store(self._server, full, self._dumps(value), seconds)
        elif names and seconds != 0:
            self._server.write([full], partial(self._set_tagged, full, value, seconds, names), None)
        else:
            self._write([full], timeout, partial(super().set, key, value, timeout, version), None)

    def get_or_set(
        self,
        key: Any,
        default: Any,
        timeout: Any = DEFAULT_TIMEOUT,
        version: int | None = None,
        *,
        tags: Iterable[str] = (),
    ) -> Any:
        """Calls `default` once across processes. `tags` and those that it adds go to the value."""
        names = checked(tags)
        if not self._is_load(default, timeout, names):
            return super().get_or_set(key, default, timeout, version)
        if claim := self._enclosing_claim(key, version, names):
            return self._settle(claim, _result(default), timeout)
        claim = self._claim(key, version, names, wait=not on_event_loop(), load=callable(default))
        if claim.data is not None:
            return self._loads(claim.data)
        with self._holding(claim):
            try:
                return self._settle(claim, _result(default), timeout)
            except Exception as error:
                return self._recover(claim, error)

    async def aget_or_set(
        self,
        key: Any,
        default: Any,
        timeout: Any = DEFAULT_TIMEOUT,
        version: int | None = None,
        *,
        tags: Iterable[str] = (),
    ) -> Any:
        """`default` may also be a coroutine function."""
        names = checked(tags)
        if not self._is_load(default, timeout, names):
            value = await self.aget(key, self._missing_key, version)
            if value is not self._missing_key:
                return value
            value = await _awaited_result(default)
            await self.aadd(key, value, timeout, version)
            return await self.aget(key, value, version)
        if claim := self._enclosing_claim(key, version, names):
            return await sync_to_async(self._settle)(claim, await _awaited_result(default), timeout)
        read = partial(self._claim, key, version, names, load=callable(default))
        claim = await _claim_in_thread(partial(read, wait=False), None)
        if claim.timed_out:
            # A wait in a shared pool could keep out the very load that it waits for.
            own_thread = ThreadPoolExecutor(1, "herdless")
            try:
                claim = await _claim_in_thread(partial(read, wait=True), own_thread)
            finally:
                own_thread.shutdown(wait=False)
        if claim.data is not None:
            return self._loads(claim.data)
        with self._holding(claim):
            try:
                return await sync_to_async(self._settle)(claim, await _awaited_result(default), timeout)
            except Exception as error:
                return await sync_to_async(self._recover)(claim, error)

    async def aset(
        self,
        key: Any,
        value: Any,
        timeout: Any = DEFAULT_TIMEOUT,
        version: int | None = None,
        *,
        tags: Iterable[str] = (),
    ) -> None:
        await sync_to_async(self.set)(key, value, timeout, version, tags=tags)

    def invalidate_tags(self, *tags: str) -> None:
        """Deletes every value, page and fragment that has one of the tags, and voids such loads."""
        self._revoke("DEL", tags)

    def mark_tags_stale(self, *tags: str) -> None:
        """Like `invalidate_tags`, but the old values are served for `grace` while they reload."""
        self._revoke("STALE", tags)

    async def ainvalidate_tags(self, *tags: str) -> None:
        await sync_to_async(self.invalidate_tags)(*tags)

    async def amark_tags_stale(self, *tags: str) -> None:
        await sync_to_async(self.mark_tags_stale)(*tags)

    def add(self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> Any:
        # With the server down no lock is taken, but a new session must get its key.
        add = partial(super().add, key, value, timeout, version)
        return self._server.attempt(add, _has_prefix(key, _SESSIONS))

    def touch(self, key: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> Any:
        return self._write(
            [self._key(key, version)], timeout, partial(super().touch, key, timeout, version), False
        )

    def delete(self, key: Any, version: int | None = None) -> Any:
        return self._delete([key], version, partial(super().delete, key, version))

    def has_key(self, key: Any, version: int | None = None) -> Any:
        return self._server.attempt(partial(super().has_key, key, version), False)

    def incr(self, key: Any, delta: int = 1, version: int | None = None) -> Any:
        count = self._server.attempt(partial(super().incr, key, delta, version), None)
        if count is None:
            raise ValueError(f"Key '{key}' not found, since the cache is unreachable.")
        return count

    async def aincr(self, key: Any, delta: int = 1, version: int | None = None) -> Any:
        # Django's own is a get and a set, which loses counts and tags.
        return await sync_to_async(self.incr)(key, delta, version)

    def get_many(self, keys: Iterable[Any], version: int | None = None) -> Any:
        return self._server.attempt(partial(super().get_many, keys, version), {})

    def set_many(
        self, data: Mapping[Any, Any], timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> Any:
        keys = [self._key(key, version) for key in data]
        return self._write(keys, timeout, partial(super().set_many, data, timeout, version), list(data))

    def delete_many(self, keys: Iterable[Any], version: int | None = None) -> None:
        keys = list(keys)
        self._delete(keys, version, partial(super().delete_many, keys, version))

    async def adelete_many(self, keys: Iterable[Any], version: int | None = None) -> None:
        # Django's own deletes one by one, so it would forget all but the first in an outage.
        await sync_to_async(self.delete_many)(keys, version)

    @cached_property
    def _cache(self) -> Client:
        return Client(self._servers, **self._options)

    @cached_property
    def _server(self) -> Server:
        # A method's repr shows its object's, which may change.
        hook = {"on_spared": id(self._own_options.get("on_spared"))}
        name = repr((self._servers, self._options, self._own_options | hook))
        if name not in _servers:
            client = self._class(self._servers, **self._options).get_client(write=True)
            _servers.setdefault(name, Server(client, **self._own_options))
        return _servers[name]

    def _key(self, key: Any, version: int | None) -> str:
        return str(self.make_key(key, version))

    def _page_key(self, key: Any, version: int | None) -> _pages.Key | None:
        if not _has_prefix(key, _pages.PREFIX):
            return None
        return _pages.Key.parse(key, partial(self._key, version=version))

    def _find_again(self, page: _pages.Key, request: Any) -> _pages.Key | None:
        # Through `self`, a missing header list would be claimed.
        unclaimed = SimpleNamespace(get=lambda key: self._look(self._key(key, None), None))
        return self._page_key(get_cache_key(request, page.prefix, page.method, unclaimed), None)

    def _look(self, key: str, default: Any) -> Any:
        data = self._server.look(key)
        return default if data is None else self._loads(data)

    def _write(self, keys: list[str], timeout: Any, command: Callable[[], Any], otherwise: Any) -> Any:
        # To Django, a lifetime of 0 is a way to delete.
        if self.get_backend_timeout(timeout) == 0:
            return self._server.delete(keys, command)
        return self._server.write(keys, command, otherwise)

    def _delete(self, keys: list[Any], version: int | None, command: Callable[[], Any]) -> Any:
        # While a URL has no header list, its render holds the claim on that, not on the page.
        pages = [page for key in keys if (page := self._page_key(key, version)) and page.method]
        headers = [page.header for page in pages if self._server.look(page.header) is None]

        def delete() -> Any:
            if headers:
                self._cache.delete_many(headers)
            return command()

        return self._server.delete([*headers, *(self._key(key, version) for key in keys)], delete)

    def _dumps(self, value: Any) -> bytes:
        data = self._cache._serializer.dumps(value)
        return data if isinstance(data, bytes) else self._server.encode(data)

    def _loads(self, data: bytes) -> Any:
        return self._cache._serializer.loads(self._server.decode(data))

    def _is_load(self, default: Any, timeout: Any, tags: Tags) -> bool:
        # A constant takes no time to load, and often starts a counter, which must not be stale.
        return bool(callable(default) or tags) and self.get_backend_timeout(timeout) != 0

    def _claim(self, key: Any, version: int | None, tags: Tags, *, wait: bool, load: bool) -> Claim:
        options = replace(self._server.options, tags=tags, strict=not load, joins_earlier_loads=load)
        full = self.make_and_validate_key(key, version)
        return Claim(self._server.engine, full, options if wait else replace(options, timeout=0))

    @contextmanager
    def _holding(self, claim: Claim) -> Iterator[None]:
        outer = _loading.get()
        _loading.set((*outer, (self._servers[0], claim)))
        claim.collect_tags()
        try:
            yield
        finally:
            _loading.set(outer)
            claim.hand_over()

    def _enclosing_claim(self, key: Any, version: int | None, tags: Tags) -> Claim | None:
        """A loader that asks for its own key must not wait for itself. As in Django, the inner value wins."""
        for url, claim in _loading.get():
            if claim.held and (url, claim.key) == (self._servers[0], self._key(key, version)):
                if scope := current_scope():
                    scope.add(tags)
                return claim
        return None

    def _settle(self, claim: Claim, value: Any, timeout: Any) -> Any:
        if claim.fill(self._dumps(value), self.get_backend_timeout(timeout)):
            return value
        # As in Django, a value that another caller has stored meanwhile wins.
        return self._look(claim.key, value)

    def _recover(self, claim: Claim, error: Exception) -> Any:
        if isinstance(error, _ANSWERS):
            claim.release()
        else:
            claim.fail(error)
        if claim.data is None:
            raise error
        return self._loads(claim.data)

    def _set_tagged(self, key: str, value: Any, seconds: int | None, tags: Tags) -> None:
        command = self._server.options.lasting(seconds).fill(key, None, Value(self._dumps(value), tags))
        reply = run_blocking(self._server.engine.server.tell({key: command}))[key]
        if has_too_many_tags(reply):
            log.warning("cannot store %r: %s", key, reply)
            self._cache.delete(key)
        elif isinstance(reply, Exception):
            raise Unsupported() if is_unknown(reply) else reply

    def _revoke(self, how: Literal["DEL", "STALE"], tags: Iterable[str]) -> None:
        engine, owed = self._server.engine, [("XTAG", how, tag) for tag in checked(tags)]
        self._server.invalidate(lambda: run_blocking(engine.revoke_tags(how, tags)), owed)


def _has_prefix(key: object, prefix: str) -> bool:
    return isinstance(key, str) and key.startswith(prefix)


def _result(default: Any) -> Any:
    return default() if callable(default) else default


async def _awaited_result(default: Any) -> Any:
    value = _result(default)
    return await value if inspect.isawaitable(value) else value


async def _claim_in_thread(read: Callable[[], Claim], executor: ThreadPoolExecutor | None) -> Claim:
    """A claim that comes after its caller was cancelled is handed over."""
    reading = asyncio.ensure_future(
        sync_to_async(read, thread_sensitive=executor is None, executor=executor)()
    )
    try:
        return await asyncio.shield(reading)
    except asyncio.CancelledError:
        reading.add_done_callback(_hand_over)
        raise


def _hand_over(reading: asyncio.Future[Claim]) -> None:
    if not reading.cancelled() and reading.exception() is None:
        reading.result().hand_over()
