import contextvars
import inspect

import pytest
import redis.asyncio

from herdless import AsyncCache, Cache


def test_a_template_names_the_key_however_the_arguments_are_passed(servers, other):
    cache, calls = Cache(servers.client()), []

    class Shop:
        name = "north"

        @cache.cached("{self.name}:{id}:{lang}", ttl=600)
        def title(self, id, lang="en"):
            calls.append(id)
            return f"{id} in {lang}"

    assert {Shop().title(1), Shop().title(id=1, lang="en")} == {"1 in en"}
    assert calls == [1]
    assert other.call("GET", "north:1:en") == '"1 in en"'


def test_a_background_refresh_sees_the_callers_context(servers, other):
    tenant = contextvars.ContextVar("tenant")
    tenant.set("north")
    other.call("SET", "k", '"old"')
    with Cache(servers.client()) as cache:
        cache.mark_stale("k", grace=600)
        assert cache.cached("k", ttl=600)(lambda: tenant.get())() == "old"
    assert other.call("GET", "k") == '"north"'


async def test_a_strict_coroutine_with_a_key_function(servers):
    prices = iter([1, 2])
    async with servers.client(redis.asyncio) as client, AsyncCache(client) as cache:

        @cache.cached(lambda id: f"price:{id}", ttl=600, strict=True)
        async def price(id):
            return next(prices)

        assert inspect.iscoroutinefunction(price)
        assert [await price(7), await price(7)] == [1, 1]
        await cache.mark_stale("price:7", grace=600)
        assert await price(7) == 2


def test_the_wrong_kind_of_client_is_refused():
    with pytest.raises(TypeError, match="use AsyncCache"):
        Cache(redis.asyncio.Redis())
    with pytest.raises(TypeError, match="use Cache"):
        AsyncCache(redis.Redis())
