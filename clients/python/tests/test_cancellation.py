import asyncio

import pytest
from support import Origin, settle, start

from herdless import Cache


@pytest.fixture
def flavour():
    return "asyncio"


async def test_a_cancelled_loader_hands_over_without_a_failure(cache, other):
    origin = Origin(held=True)
    first = start(cache.get_or_load("k", origin, 600))
    await origin.called()
    second = start(cache.get_or_load("k", Origin("second"), 600))
    await other.sees_waiters("k", 1)
    first.cancel()
    assert await second == "second"


async def test_followers_outlive_the_cancelled_leader_of_their_wait(cache, other):
    token = other.lease("k")
    leader = start(cache.get_or_load("k", Origin(), 600))
    await other.sees_waiters("k", 1)
    follower = start(cache.get_or_load("k", Origin("follower"), 600))
    await settle()
    leader.cancel()
    await settle()
    other.call("XRELEASE", "k", token)
    assert await follower == "follower"


async def test_a_lease_granted_to_an_abandoned_wait_is_released(cache, other):
    token, origin = other.lease("k"), Origin()
    call = start(cache.get_or_load("k", origin, 600))
    await other.sees_waiters("k", 1)
    # The event loop does not run between these, so the grant is on its way when the caller leaves.
    other.call("XRELEASE", "k", token)
    call.cancel()
    await other.sees_no_lease("k")
    assert not origin.calls


async def test_an_abandoned_wait_leaves_its_connection_in_step(make_cache, other):
    cache = make_cache(wait_connections=1)
    other.lease("{t}a")
    abandoned = start(cache.get_or_load("{t}a", Origin(), 600))
    await other.sees_waiters("{t}a", 1)
    abandoned.cancel()
    await other.sees_waiters("{t}a", 0)
    token = other.lease("{t}b")
    call = start(cache.get_or_load("{t}b", Origin(), 600))
    await other.sees_waiters("{t}b", 1)
    other.fill("{t}b", token, '"theirs"')
    assert await call == "theirs"


async def test_cancellation_at_any_step_strands_no_lease(cache, other):
    await cache.get_or_load("warm", Origin(), 600)
    for steps in range(40):
        call = start(cache.get_or_load_many([f"a{steps}", f"b{steps}"], Origin(), 600))
        for _ in range(steps):
            await asyncio.sleep(0)
        call.cancel()
        await asyncio.gather(call, return_exceptions=True)
    await cache.aclose()
    leased = [key for n in range(40) for key in (f"a{n}", f"b{n}") if other.call("LEASE", key)[1] == "wait"]
    assert leased == []


def test_an_interrupted_thread_releases_without_a_failure(servers, other):
    def interrupted():
        raise KeyboardInterrupt

    with servers.client() as client, Cache(client) as cache, pytest.raises(KeyboardInterrupt):
        cache.get_or_load("k", interrupted, 600)
    assert other.inspect("k", "failures") == 0
    assert other.call("LEASE", "k")[1] == "refresh"
