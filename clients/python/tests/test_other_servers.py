"""Redis and Valkey in herdless's place."""

import re

import pytest
import redis
from servers import Node, Servers, eventually, free_port
from support import Origin, herd, settle, start, until

from herdless import Cache, Unsupported


@pytest.fixture(params=["redis-server", "valkey-server", "redis-server cluster"])
def servers(request):
    program, _, cluster = request.param.partition(" ")
    flags = (
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        str(free_port()),
        "--cluster-announce-ip",
        "127.0.0.1",
    )
    with Servers(*(flags if cluster else ()), program=program) as servers:
        if cluster:
            servers.cluster = True
            servers.everywhere("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
            eventually(lambda: "cluster_state:ok" in str(servers.everywhere("CLUSTER", "INFO")))
        yield servers


async def test_it_works_with_get_and_set_and_warns_once(cache, servers, other, caplog):
    origin = Origin(held=True)
    calls = herd(10, lambda: cache.get_or_load("k", origin, 600, 600, jitter=0.1))
    await origin.called()
    await until(lambda: re.search(r"keyspace_misses\D+[1-9]\d", str(servers.everywhere("INFO", "stats"))))
    await settle()
    origin.gate.set()
    assert (await calls, len(origin.calls), other.call("GET", "k")) == (["new"] * 10, 1, '"new"')
    assert 500 < other.call("TTL", "k") <= 600

    assert await cache.get_or_load("absent", Origin(None), 600) is None
    values = await cache.get_or_load_many(["k", "absent", "a"], Origin(), 600)
    assert values == {"k": "new", "absent": None, "a": "new a"}

    await cache.mark_stale("k", "a")
    old = Origin("old", held=True)
    overtaken = start(cache.get_or_load_strict("k", old, 600))
    await until(lambda: old.calls)
    await cache.invalidate("k")
    old.gate.set()
    assert (await overtaken, other.call("GET", "k")) == ("old", None)

    with pytest.raises(Unsupported, match="no tags"):
        await cache.get_or_load("k", Origin(), 600, tags=["t"])
    with pytest.raises(Unsupported):
        await cache.invalidate_tags("t")
    assert sum("not herdless" in record.message for record in caplog.records) == 1


def test_leases_begin_when_herdless_takes_over():
    with Servers(program="redis-server") as old:
        cache = Cache(redis.Redis("127.0.0.1", old.port))
        assert cache.get_or_load("k", lambda: 1, 600) == 1
    new = Node(old.port, ())
    try:
        eventually(lambda: cache.get_or_load("k", lambda: 1, 0.001) and new.call("INFO", "stampede")["fills"])
    finally:
        new.stop()
