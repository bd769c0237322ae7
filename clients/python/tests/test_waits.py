"""Many callers: shared waits, invalidations during a load, and batches."""

import asyncio
import random

import pytest
from support import Origin, herd, settle, start, until

from herdless import OriginFailed, WaitTimeout


async def test_a_herd_larger_than_the_clients_pool_loads_once_and_shares_a_wait(make_cache, other):
    cache, origin = make_cache({"max_connections": 8}), Origin(["new"], held=True)
    calls = herd(150, lambda: cache.get_or_load("k", origin, 600))
    await other.sees_waiters("k", 1)
    await settle()
    assert other.inspect("k", "waiters") <= 1
    origin.gate.set()
    values = await calls
    assert values == [["new"]] * 150
    assert len({id(value) for value in values}) == 150
    assert len(origin.calls) == 1


async def test_the_hook_hears_of_the_callers_that_the_server_does_not_see(make_cache, other):
    spared = []

    def on_spared(key):
        spared.append(key)
        raise RuntimeError("this must fail no call")

    cache, token = make_cache(on_spared=on_spared), other.lease("k")
    calls = herd(20, lambda: cache.get_or_load("k", Origin(), 600))
    await other.sees_waiters("k", 1)
    await settle()
    other.fill("k", token, '"filled"')
    assert await calls == ["filled"] * 20
    # One waited at the server. A caller that starts late is a plain hit.
    assert set(spared) == {"k"}
    assert len(spared) <= 19
    spared.clear()
    await cache.get_or_load("k", Origin(), 600)
    await cache.get_or_load("alone", Origin(), 600)
    assert spared == []


@pytest.mark.parametrize("form", ["get_or_load", "get_or_load_strict"])
async def test_a_caller_after_a_delete_does_not_share_the_wait_from_before_it(cache, other, form):
    token, read = other.lease("k"), getattr(cache, form)
    before = start(read("k", Origin(), 600))
    await other.sees_waiters("k", 1)
    other.call("DEL", "k")
    after = start(read("k", Origin(), 600))
    await settle()
    assert other.fill("k", token, '"old"') == 0
    assert await before == "old"
    assert await after == "new"


@pytest.mark.parametrize("command", ["DEL", "XSTALE"])
async def test_a_refused_fill_is_good_only_for_callers_from_before(cache, other, command):
    origin = Origin("old", held=True)
    before = start(cache.get_or_load("k", origin, 600))
    await origin.called()
    other.call(command, "k")
    origin.value = "new"
    after = herd(5, lambda: cache.get_or_load("k", origin, 600))
    await other.sees_waiters("k", 1)
    origin.gate.set()
    assert await before == "old"
    assert await after == ["new"] * 5
    assert len(origin.calls) == 2


async def test_a_wait_that_becomes_a_load_admits_no_later_caller(cache, other):
    token, origin = other.lease("k"), Origin("old", held=True)
    before = start(cache.get_or_load("k", origin, 600))
    await other.sees_waiters("k", 1)
    other.call("XRELEASE", "k", token)
    await origin.called()
    other.call("DEL", "k")
    after = start(cache.get_or_load("k", Origin(), 600))
    await other.sees_waiters("k", 1)
    origin.gate.set()
    assert [await before, await after] == ["old", "new"]


async def test_under_constant_deletes_no_read_is_outdated_or_starved(cache, other):
    version = loading = 0

    async def load():
        nonlocal loading
        seen, loading = version, loading + 1
        assert loading == 1
        await asyncio.sleep(0.02)
        loading -= 1
        return seen

    async def read(draws):
        for _ in range(10):
            await asyncio.sleep(draws.random() / 50)
            floor = version
            assert await cache.get_or_load("k", load, 600) >= floor

    readers = asyncio.gather(*(read(random.Random(seed)) for seed in range(12)))
    while not readers.done():
        other.call("DEL", "k")
        version += 1
        await asyncio.sleep(0.003)
    await readers


async def test_waiters_hear_of_a_failure(cache, other):
    # Earlier failures lengthen the back-off, so that the waiters ask within it.
    for _ in range(4):
        other.call("XRELEASE", "k", other.call("LEASE", "k")[3], "FAILED")
        await until(lambda: (other.inspect("k", "backoff-ms") or 0) <= 0)
    token = other.lease("k")
    calls = herd(5, lambda: cache.get_or_load("k", Origin(), 600))
    await other.sees_waiters("k", 1)
    other.call("XRELEASE", "k", token, "FAILED")
    assert {type(error) for error in await calls} == {OriginFailed}


async def test_a_follower_outlasts_a_leader_that_times_out(cache, other):
    token = other.lease("k")
    leader = start(cache.get_or_load("k", Origin(), 600, timeout=0.3))
    await settle()
    follower = start(cache.get_or_load("k", Origin(), 600))
    with pytest.raises(WaitTimeout, match="'k'"):
        await leader
    other.fill("k", token, '"theirs"')
    assert await follower == "theirs"


async def test_a_wait_outlasts_the_socket_timeout(make_cache, other):
    cache, token = make_cache({"socket_timeout": 0.5}), other.lease("k")
    call = start(cache.get_or_load("k", Origin(), 600))
    await asyncio.sleep(1.2)
    await other.sees_waiters("k", 1)
    other.fill("k", token, '"theirs"')
    assert await call == "theirs"


async def test_waits_beyond_the_pool_poll(make_cache, other):
    cache, tokens = make_cache(wait_connections=2), {key: other.lease(key) for key in "abcdef"}
    calls = asyncio.gather(*(cache.get_or_load(key, Origin(), 600) for key in tokens))
    await settle()
    await until(lambda: sum(other.inspect(key, "waiters") for key in tokens) == 2)
    for key, token in tokens.items():
        other.fill(key, token, '"theirs"')
    assert await calls == ["theirs"] * 6


async def test_a_long_load_keeps_its_lease(cache, other):
    origin = Origin(held=True)
    call = start(cache.get_or_load("k", origin, 600, lease=0.9))
    await origin.called()
    await asyncio.sleep(1.3)
    hint = other.call("LEASE", "k")[1]
    origin.gate.set()
    assert (hint, await call) == ("wait", "new")


async def test_a_hung_load_is_replaced(cache):
    hung = Origin("late", held=True)
    call = start(cache.get_or_load("k", hung, 600, lease=0.1, renew_for=0.2))
    await hung.called()
    assert await cache.get_or_load("k", Origin(), 600) == "new"
    hung.gate.set()
    await call
    assert await cache.get_or_load("k", hung, 600) == "new"


async def test_nested_loads_work_and_a_cycle_times_out(cache):
    assert await cache.get_or_load("outer", lambda: cache.get_or_load("inner", Origin(), 600), 600) == "new"
    both = asyncio.Barrier(2)

    async def needs(key):
        await both.wait()
        return await cache.get_or_load(key, Origin(), 600, timeout=0.2 if key == "a" else 30)

    calls = cache.get_or_load("a", lambda: needs("b"), 600), cache.get_or_load("b", lambda: needs("a"), 600)
    a, b = await asyncio.gather(*calls, return_exceptions=True)
    assert isinstance(b, WaitTimeout)
    assert a == "new" or isinstance(a, OriginFailed)


async def test_a_batch_mixes_hits_misses_and_stale_values(cache, other):
    other.call("SET", "hit", "1")
    other.call("SET", "stale", "2")
    await cache.mark_stale("stale", grace=600)
    asked = []

    async def load(keys):
        asked.append(sorted(keys))
        return {key: 3 for key in keys if key != "absent"}

    keys = ["hit", "cold", "stale", "absent", "cold"]
    assert await cache.get_or_load_many(keys, load, 600) == {"hit": 1, "cold": 3, "stale": 2, "absent": None}
    await cache.aclose()
    assert await cache.get_or_load_many(keys, load, 600) == {"hit": 1, "cold": 3, "stale": 3, "absent": None}
    assert sorted(asked) == [["absent", "cold"], ["stale"]]
    assert await cache.get_or_load_many([], load, 600) == {}


async def test_a_batch_loader_with_the_wrong_keys_caches_nothing(cache):
    async def by_id(_):
        return {1: "one"}

    with pytest.raises(ValueError, match="keys that it was given"):
        await cache.get_or_load_many(["user:1"], by_id, 600)


async def test_a_batch_fills_its_own_keys_before_it_waits(cache, other):
    token, origin = other.lease("theirs"), Origin()
    call = start(cache.get_or_load_many(["theirs", "ours"], origin, 600))
    await other.sees_waiters("theirs", 1)
    assert other.call("GET", "ours") == '"new ours"'
    other.call("XRELEASE", "theirs", token)
    assert await call == {"theirs": "new theirs", "ours": "new ours"}
    assert origin.calls == [["ours"], ["theirs"]]


async def test_overlapping_batches_load_each_key_once(cache):
    draws, origin = random.Random(1), Origin(held=True)
    batches = [draws.sample([f"k{n}" for n in range(60)], 25) for _ in range(10)]
    calls = asyncio.gather(*(cache.get_or_load_many(batch, origin, 600) for batch in batches))
    await settle()
    origin.gate.set()
    assert await calls == [{key: f"new {key}" for key in batch} for batch in batches]
    assert sorted(key for keys in origin.calls for key in keys) == sorted(set().union(*batches))


async def test_a_batch_larger_than_its_budget_completes(cache, servers):
    servers.everywhere("XRULE", "SET", "row:*", "BUDGET", 2)
    origin, keys = Origin(), [f"row:{n}" for n in range(20)]
    assert await cache.get_or_load_many(keys, origin, 600) == {key: f"new {key}" for key in keys}
    assert max(map(len, origin.calls)) <= 2 * len(servers.nodes)
