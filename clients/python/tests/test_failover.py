"""Sentinel's failovers, and servers that take no writes."""

import asyncio
import contextlib

import pytest
import redis
import redis.asyncio
from servers import PATIENCE, Servers, Watched
from support import OnThreads, Origin, Other, start, until

from herdless import AsyncCache, Cache


@pytest.fixture(scope="session")
def topology():
    return "single"


@pytest.fixture
def servers(own_servers):
    return own_servers


@pytest.fixture
def watched():
    with Watched("--lease-time", "300000") as watched:
        yield watched


@pytest.fixture
async def following(watched, flavour):
    module = redis if flavour == "threads" else redis.asyncio
    client = module.Sentinel(watched.sentinels).master_for(watched.NAME)
    cache = OnThreads(Cache(client)) if flavour == "threads" else AsyncCache(client)
    yield cache
    await cache.aclose()
    client.close() if flavour == "threads" else await client.aclose()


@contextlib.asynccontextmanager
async def waiting(cache, node, key):
    """A call that waits at `node` for another process's load."""
    with redis.Redis("127.0.0.1", node.port, protocol=3, decode_responses=True) as client:
        other = Other(client)
        token = other.lease(key)
        call = start(cache.get_or_load(key, Origin("own"), 600))
        await until(lambda: call.done() or other.inspect(key, "waiters") == 1)
        yield call, lambda: other.fill(key, token, '"theirs"')


async def waits_at(cache, node, key):
    async with waiting(cache, node, key) as (call, fill):
        fill()
        assert await call == "theirs"


async def arrives_at(cache, node):
    node.call("SET", "witness", '"here"')
    async with asyncio.timeout(PATIENCE):
        while await cache.get_or_load("witness", Origin("elsewhere"), 600) != "here":
            await asyncio.sleep(0.02)


async def test_it_follows_when_the_primary_dies(watched, following):
    async with waiting(following, watched.old, "before") as (call, _):
        watched.old.stop()
        assert await call == "own"
    watched.fail_over()
    await arrives_at(following, watched.new)
    await waits_at(following, watched.new, "after")
    await following.invalidate("after")
    assert not watched.new.call("EXISTS", "after")


async def test_no_wait_stays_with_a_deposed_primary(watched, following):
    await waits_at(following, watched.old, "before")
    watched.fail_over()
    with redis.Redis("127.0.0.1", watched.old.port) as old:
        with pytest.raises(redis.ResponseError, match=r"NOREPLICAS|read only"):
            old.set("after", '"outdated"')
        for client in old.client_list():
            if client["cmd"] not in ("lease", "client|list"):
                old.client_kill_filter(_id=client["id"])
    await arrives_at(following, watched.new)
    await waits_at(following, watched.new, "after")


async def test_a_replica_is_one_outage_until_it_is_promoted(servers, cache, caplog):
    [node] = servers.nodes
    with Servers() as primary:
        node.call("REPLICAOF", "127.0.0.1", primary.port)
        for value in ("one", "two", "three"):
            assert await cache.get_or_load("k", Origin(value), 600) == value
            await asyncio.sleep(0.15)
        with pytest.raises(redis.ReadOnlyError):
            await cache.invalidate("k")
        node.call("REPLICAOF", "NO", "ONE")
    await arrives_at(cache, node)
    assert caplog.text.count("unreachable") == 1


@pytest.mark.parametrize("setting", ["min-replicas-to-write", "write-acks"])
async def test_without_replicas_reads_go_on_and_an_invalidation_fails(servers, cache, setting):
    servers.everywhere("CONFIG", "SET", setting, 1)
    assert await cache.get_or_load("k", Origin(), 600) == "new"
    with pytest.raises(redis.ResponseError, match="NOREPLICAS"):
        await cache.invalidate("k")
