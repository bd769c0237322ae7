import contextlib

import pytest
import redis
import redis.asyncio
from servers import Servers
from support import OnThreads, Other

from herdless import AsyncCache, Cache

# Leases outlast the tests' patience, so that a lapse never hides a missing release.
FLAGS = ("--lease-time", "300000")


@pytest.fixture(scope="session", params=["single", "cluster"])
def topology(request):
    return request.param


@pytest.fixture(scope="session")
def shared_servers(topology):
    with Servers(*FLAGS, cluster=topology == "cluster") as servers:
        yield servers


@pytest.fixture
def servers(shared_servers):
    shared_servers.everywhere("FLUSHALL")
    return shared_servers


@pytest.fixture
def own_servers(topology):
    with Servers(*FLAGS, cluster=topology == "cluster") as servers:
        yield servers


@pytest.fixture
def other(servers):
    with servers.client(protocol=3, decode_responses=True) as client:
        yield Other(client)


@pytest.fixture(params=["threads", "asyncio"])
def flavour(request):
    return request.param


@pytest.fixture
async def make_cache(servers, flavour):
    async with contextlib.AsyncExitStack() as stack:

        def make(client_options=None, **options):
            if flavour == "threads":
                client = stack.enter_context(servers.client(**client_options or {}))
                cache = OnThreads(Cache(client, **options))
            else:
                client = servers.client(redis.asyncio, **client_options or {})
                stack.push_async_callback(client.aclose)
                cache = AsyncCache(client, **options)
            stack.push_async_callback(cache.aclose)
            make.client = client
            return cache

        yield make


@pytest.fixture
async def cache(make_cache):
    return make_cache()
