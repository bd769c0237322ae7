"""Waits and batches follow a `SELECT`."""

import inspect

import pytest
from support import Origin, Other, start


@pytest.mark.parametrize("topology", ["single"], scope="session")
async def test_the_selected_database_is_read(servers, make_cache, other):
    cache = make_cache({"single_connection_client": True})
    if inspect.isawaitable(selected := make_cache.client.select(3)):
        await selected
    other.call("MSET", "k", '"zero"', "a", '"zero"')
    with servers.client(db=3, protocol=3, decode_responses=True) as client:
        three = Other(client)
        token = three.lease("k")
        call = start(cache.get_or_load("k", Origin(), 600))
        await three.sees_waiters("k", 1)
        three.fill("k", token, '"three"')
        assert await call == "three"
    assert await cache.get_or_load_many(["k", "a"], Origin(), 600) == {"k": "three", "a": "new a"}
