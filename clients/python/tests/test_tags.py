"""Tags: given, added and passed up."""

import asyncio

import pytest
import redis.asyncio
from support import Origin, herd, settle, start, until

from herdless import AsyncCache, Cache, add_tags


@pytest.fixture
async def site(servers):
    """A page that is made of a part, which has one tag up front and one from its loader."""
    async with servers.client(redis.asyncio) as client, AsyncCache(client) as cache:

        async def part(origin):
            add_tags("added")
            return await origin()

        def page(key, origin):
            inner = lambda: cache.get_or_load("part", lambda: part(origin), 600, 600, tags=["given"])  # noqa: E731
            return cache.get_or_load(key, inner, 600, 600)

        yield page


async def test_tags_pass_up_from_a_load_and_from_a_hit(site, cache, other):
    for tag in ["given", "added"]:
        assert [await site("loaded", Origin(tag)), await site("hit", Origin())] == [tag, tag]
        await cache.invalidate_tags("other")
        assert other.call("EXISTS", "hit")
        await cache.invalidate_tags("other", tag)
        assert not any(other.call("EXISTS", key) for key in ["part", "loaded", "hit"])


async def test_tags_pass_up_from_a_wait(site, cache, other):
    token = other.lease("part")
    pages = asyncio.gather(site("a", Origin()), site("b", Origin()))
    await other.sees_waiters("part", 1)
    other.call("XSET", "part", '"theirs"', "TOKEN", token, "TAGS", 1, "t")
    assert await pages == ["theirs", "theirs"]
    await cache.invalidate_tags("t")
    assert not other.call("EXISTS", "a") + other.call("EXISTS", "b")


async def test_a_load_does_not_slip_past_its_tag(site, cache, other):
    old = Origin("old", held=True)
    before = start(site("page", old))
    await old.called()
    await cache.invalidate_tags("added")
    after = start(site("page", Origin()))
    await other.sees_waiters("page", 1)
    old.gate.set()
    assert [await before, await after, await site("page", old)] == ["old", "new", "new"]


@pytest.mark.parametrize("part_is_loading", [False, True])
async def test_a_refresh_does_not_build_on_a_stale_part(site, cache, other, part_is_loading):
    await site("page", Origin("old"))
    await cache.mark_tags_stale("added")
    token = part_is_loading and other.lease("part")
    assert await site("page", Origin()) == "old"
    if token:
        await other.sees_waiters("part", 1)
        other.fill("part", token, '"new"')
    await until(lambda: other.call("GET", "page"))
    assert other.call("GET", "page") == '"new"'


def test_a_batch_tags_its_keys_apart_and_passes_all_up(servers, other):
    def load(keys):
        add_tags("only a", key="a")
        return {"b": 1}

    cache = Cache(servers.client())
    cache.cached("page", 600)(lambda: cache.get_or_load_many(["a", "b"], load, 600))()
    cache.get_or_load("later", lambda: 1, 600)
    cache.invalidate_tags("only a")
    with servers.client(protocol=3, decode_responses=True) as client:
        states = [client.execute_command("XINSPECT", key)["state"] for key in ["a", "b", "page", "later"]]
    assert states == ["miss", "fresh", "miss", "fresh"]


def test_bad_tags_are_refused(servers):
    cache = Cache(servers.client())
    for tags, message in [
        ("one", "collection"),
        ([7], "string"),
        (["é" * 129], "256"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            cache.get_or_load("k", pytest.fail, 600, tags=tags)


async def test_a_value_with_too_many_tags_is_served_uncached_and_holds_nobody_up(cache, other):
    origin, tags = Origin(held=True), [str(number) for number in range(10_001)]
    first = start(cache.get_or_load("k", origin, 600, tags=tags))
    await origin.called()
    later = Origin("later", held=True)
    waiting = herd(3, lambda: cache.get_or_load("k", later, 600, tags=tags))
    await other.sees_waiters("k", 1)
    await settle()
    origin.gate.set()
    await later.called(3)
    later.gate.set()
    assert (await first, await waiting, other.call("EXISTS", "k")) == ("new", ["later"] * 3, 0)
