"""One caller: hits, misses, stale values, failures and bad input."""

import pickle
from datetime import timedelta

import pytest
import redis
from support import Origin, until

from herdless import OriginFailed


async def test_a_miss_loads_and_a_hit_does_not(cache, other):
    origin = Origin({"name": "Zoë", "tags": (1, 2)})
    for _ in range(2):
        value = await cache.get_or_load("k", origin, timedelta(minutes=10), 900)
        assert value == {"name": "Zoë", "tags": [1, 2]}
    assert len(origin.calls) == 1
    assert other.call("GET", "k") == '{"name":"Zo\\u00eb","tags":[1,2]}'
    assert 500 < other.call("TTL", "k") <= 600
    assert other.inspect("k", "grace-ms") > 800_000


@pytest.mark.parametrize("value", [None, 0, "", False, []])
async def test_not_found_and_empty_values_are_cached(cache, value):
    origin = Origin(value)
    assert [await cache.get_or_load("k", origin, 600) for _ in range(2)] == [value, value]
    assert len(origin.calls) == 1


async def test_not_found_has_its_own_ttl(cache, other):
    await cache.get_or_load("k", Origin(None), 6000, not_found_ttl=60)
    assert 0 < other.inspect("k", "fresh-ms") <= 60_000


@pytest.mark.parametrize("client", [{"protocol": 2}, {"protocol": 3}, {"decode_responses": True}], ids=str)
async def test_a_binary_codec_works_over_any_client(make_cache, client):
    cache = make_cache(client, codec=pickle)

    async def load(keys):
        return dict.fromkeys(keys, b"\xff\x00")

    for _ in range(2):
        assert await cache.get_or_load("k", Origin({b"\xff"}), 600) == {b"\xff"}
        assert await cache.get_or_load_many(["{t}a", "{t}b"], load, 600) == await load(["{t}a", "{t}b"])


async def test_a_stale_value_is_served_while_it_reloads(cache, other):
    await cache.get_or_load("k", Origin("old"), 600, 600)
    await cache.mark_stale("k")
    origin = Origin(held=True)
    assert [await cache.get_or_load("k", origin, 600, 600) for _ in range(3)] == ["old"] * 3
    origin.gate.set()
    await cache.aclose()
    assert other.call("GET", "k") == '"new"'
    assert len(origin.calls) == 1


async def test_a_fresh_value_is_refreshed_early(cache, other):
    other.call("XSET", "k", '"old"', "EX", 600)
    assert (
        await cache.get_or_load("k", Origin(), 600, policy="xfetch", beta=1e12, after=0, jitter=0.1) == "old"
    )
    await until(lambda: other.call("GET", "k") == '"new"')


async def test_refreshes_past_the_bound_are_given_back(make_cache, other):
    cache, origin = make_cache(max_refreshes=1), Origin(held=True)
    for key in "ab":
        other.call("SET", key, '"old"')
        await cache.mark_stale(key, grace=600)
        assert await cache.get_or_load(key, origin, 600) == "old"
    await other.sees_no_lease("b")
    origin.gate.set()
    await cache.aclose()
    assert len(origin.calls) == 1


async def test_a_failed_refresh_is_logged_and_reported(cache, other, caplog):
    other.call("SET", "k", '"old"')
    await cache.mark_stale("k", grace=600)
    assert await cache.get_or_load("k", Origin(OSError("no database")), 600) == "old"
    await cache.aclose()
    assert other.inspect("k", "failures") == 1
    assert "no database" in caplog.text


async def test_neither_a_strict_read_nor_an_invalidated_key_is_stale(cache):
    await cache.get_or_load("k", Origin("old"), 600, 600)
    await cache.mark_stale("k")
    assert await cache.get_or_load_strict("k", Origin("new"), 600) == "new"
    await cache.invalidate("k", "absent")
    assert await cache.get_or_load("k", Origin("newer"), 600, 600) == "newer"


async def test_a_failure_reaches_its_caller_and_then_backs_off(cache):
    origin, backed_off = Origin(OSError("no database")), None
    while backed_off is None:
        with pytest.raises((OSError, OriginFailed)) as raised:
            await cache.get_or_load("k", origin, 600)
        backed_off = raised.value if raised.type is OriginFailed else None
    assert origin.calls
    assert 0 <= backed_off.retry_after <= 5
    assert pickle.loads(pickle.dumps(backed_off)).key == "k"


async def test_a_failure_falls_back_to_the_error_window_unless_strict(cache, other):
    failing = Origin(OSError("no database"))
    for key in "ab":
        await cache.get_or_load(key, Origin("old"), 600, if_error=600)
        await cache.mark_stale(key)
    assert await cache.get_or_load("a", failing, 600) == "old"
    assert len(failing.calls) == 1
    with pytest.raises(OSError, match="no database"):
        await cache.get_or_load_strict("b", failing, 600)


async def test_a_bypass_loads_without_storing(cache, other):
    other.call("XRELEASE", "k", other.lease("k"), "BYPASS", 600_000)
    origin = Origin()
    assert [await cache.get_or_load("k", origin, 600) for _ in range(2)] == ["new", "new"]
    assert len(origin.calls) == 2


async def test_a_value_that_cannot_be_encoded_frees_the_key(cache, other):
    with pytest.raises(TypeError, match="JSON"):
        await cache.get_or_load("k", Origin({1, 2}), 600)
    await other.sees_no_lease("k")


async def test_a_key_of_another_type_is_an_error_and_strands_no_lease(cache, other):
    other.call("LPUSH", "{t}list", 1)
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        await cache.get_or_load_many(["{t}list", "{t}cold"], Origin(), 600)
    await other.sees_no_lease("{t}cold")


async def test_bad_input_is_named_before_anything_loads(cache):
    origin = Origin()
    bad = {"ttl": 0, "grace": -1, "timeout": float("nan"), "lease": "5", "jitter": 1, "policy": "x", "tll": 5}
    for name, value in bad.items():
        with pytest.raises((TypeError, ValueError), match=name):
            await cache.get_or_load("k", origin, **{"ttl": 60, name: value})
    with pytest.raises(TypeError, match="strict"):
        await cache.get_or_load_strict("k", origin, 60, if_error=5)
    with pytest.raises(TypeError, match="one string"):
        await cache.get_or_load_many("key", origin, 60)
    with pytest.raises(TypeError, match="must be a string"):
        await cache.get_or_load(7, origin, 60)
    assert not origin.calls
