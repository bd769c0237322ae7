import asyncio
import signal

import pytest
import redis
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.retry import Retry
from support import Origin, herd, settle, start, until

from herdless import OriginFailed

KEY = "b"  # In the first third of the slots.


@pytest.fixture
def servers(own_servers):
    return own_servers


@pytest.fixture
async def cache(make_cache, flavour):
    retry = Retry if flavour == "threads" else AsyncRetry
    cache = make_cache({"retry": retry(NoBackoff(), 1), "socket_timeout": 1})
    await cache.get_or_load("warm", Origin(), 600)
    return cache


async def lose_server(servers, cache):
    servers.nodes[0].stop()
    assert await cache.get_or_load(KEY, Origin("first"), 600) == "first"


async def recovered(cache):
    async with asyncio.timeout(30):
        while True:
            first = await cache.get_or_load(KEY, Origin("one"), 600)
            if await cache.get_or_load(KEY, Origin("two"), 600) == first:
                return
            await asyncio.sleep(0.02)


async def test_callers_share_one_load_until_the_server_is_back(servers, cache):
    await lose_server(servers, cache)
    origin = Origin(held=True)
    calls = herd(20, lambda: cache.get_or_load(KEY, origin, 600))
    await asyncio.sleep(1)
    origin.gate.set()
    assert await calls == ["new"] * 20
    assert len(origin.calls) == 1
    servers.nodes[0].start()
    await recovered(cache)


async def test_a_client_with_its_defaults_gets_through_an_outage(servers, make_cache):
    cache = make_cache()
    await cache.get_or_load("warm", Origin(), 600)
    await lose_server(servers, cache)
    servers.nodes[0].start()
    await recovered(cache)


async def test_an_invalidation_fails_loudly_and_still_separates_loads(servers, cache):
    await lose_server(servers, cache)
    old = Origin("old", held=True)
    before = start(cache.get_or_load(KEY, old, 600))
    await old.called()
    with pytest.raises((redis.RedisError, redis.exceptions.RedisClusterException)):
        await cache.invalidate(KEY)
    assert await cache.get_or_load(KEY, Origin(), 600) == "new"
    old.gate.set()
    assert await before == "old"


async def test_a_strict_read_never_shares_an_earlier_load(servers, cache):
    await lose_server(servers, cache)
    old = Origin("old", held=True)
    before = start(cache.get_or_load_strict(KEY, old, 600))
    await old.called()
    after = start(cache.get_or_load_strict(KEY, Origin(), 600))
    await settle()
    old.gate.set()
    assert [await before, await after] == ["old", "new"]


async def test_followers_share_a_failure(servers, cache):
    await lose_server(servers, cache)
    origin = Origin(OSError("no database"), held=True)
    calls = herd(5, lambda: cache.get_or_load(KEY, origin, 600))
    await asyncio.sleep(1)
    origin.gate.set()
    assert sorted(type(error).__name__ for error in await calls) == ["OSError"] + [OriginFailed.__name__] * 4


async def test_a_server_that_dies_under_a_load_and_a_wait_costs_neither_its_value(servers, cache, other):
    origin = Origin(held=True)
    calls = herd(2, lambda: cache.get_or_load(KEY, origin, 600))
    await other.sees_waiters(KEY, 1)
    servers.nodes[0].stop()
    await until(lambda: len(origin.calls) == 2)
    origin.gate.set()
    assert await calls == ["new", "new"]


async def test_other_nodes_keep_serving_their_keys(servers, cache):
    keys = [f"k{n}" for n in range(30)]
    await cache.get_or_load_many(keys, Origin("old"), 600)
    lost = servers.nodes[0].call("DBSIZE") - servers.nodes[0].call("KEYS", "warm").count(b"warm")
    servers.nodes[0].stop()
    values = await cache.get_or_load_many(keys, Origin(), 600)
    assert sum(value.startswith("new") for value in values.values()) == lost


async def test_a_frozen_server_is_an_outage(servers, cache):
    servers.nodes[0].process.send_signal(signal.SIGSTOP)
    try:
        assert await cache.get_or_load("{b}frozen", Origin(), 600) == "new"
    finally:
        servers.nodes[0].process.send_signal(signal.SIGCONT)
    await recovered(cache)
