"""redis-py with its defaults."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
import redis.asyncio
from redis.cache import CacheConfig
from servers import PATIENCE, eventually


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


def test_every_type(client):
    assert client.set("text", b"\xff\x00", ex=600)
    assert client.getex("text", persist=True) == b"\xff\x00"
    assert client.hset("hash", mapping={"a": 1, "b": 2}) == 2
    assert client.hgetall("hash") == {b"a": b"1", b"b": b"2"}
    assert client.sadd("set", *range(500)) == 500
    assert {int(member) for member in client.sscan_iter("set")} == set(range(500))
    assert client.zadd("ranks", {"x": 1.5, "y": 0.5}) == 2
    assert [tuple(pair) for pair in client.zrange("ranks", 0, -1, withscores=True)] == [
        (b"y", 0.5),
        (b"x", 1.5),
    ]
    assert client.bitfield("bits").incrby("u8", 0, 200).overflow("SAT").incrby("u8", 0, 200).execute() == [
        200,
        255,
    ]
    assert sorted(client.scan_iter()) == [b"bits", b"hash", b"ranks", b"set", b"text"]
    assert client.info()["db0"]["keys"] == 5


def test_optimistic_transactions_lose_no_update(client):
    def add_one(pipe):
        count = int(pipe.get("count") or 0)
        pipe.multi()
        pipe.set("count", count + 1)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: client.transaction(add_one, "count"), range(120)))
    assert client.get("count") == b"120"


def test_a_registered_script_survives_a_script_flush(client):
    script = client.register_script("return cjson.encode({redis.call('INCRBY', KEYS[1], ARGV[1])})")
    assert script(["n"], [2]) == b"[2]"
    client.script_flush()
    assert script(["n"], [3]) == b"[5]"


def test_a_blocked_worker_gets_its_job(client):
    with ThreadPoolExecutor(1) as threads:
        job = threads.submit(client.blmove, "jobs", "running", 0)
        eventually(lambda: client.info("clients")["blocked_clients"] == 1)
        client.rpush("jobs", "one")
        assert job.result() == b"one"
    assert client.lrange("running", 0, -1) == [b"one"]


def test_pub_sub_and_keyspace_notifications(client):
    client.config_set("notify-keyspace-events", "Ex")
    with client.pubsub() as subscriber:
        subscriber.psubscribe("news.*", "__keyevent@0__:*")
        assert [subscriber.get_message(timeout=PATIENCE)["data"] for _ in range(2)] == [1, 2]
        assert client.publish("news.tech", "hello") == 1
        client.set("brief", 1, px=1)
        assert [subscriber.get_message(timeout=PATIENCE)["data"] for _ in range(2)] == [b"hello", b"brief"]


def test_the_client_side_cache_is_invalidated(server, client):
    client.set("k", "old")
    with server.client(protocol=3, cache_config=CacheConfig()) as caching:
        assert [caching.get("k") for _ in range(5)] == [b"old"] * 5
        assert client.info("commandstats")["cmdstat_get"]["calls"] == 1
        client.set("k", "new")
        eventually(lambda: caching.get("k") == b"new")


@pytest.mark.asyncio
async def test_asyncio_with_a_lock_and_a_pipeline(server):
    async with server.client(redis.asyncio) as client:
        async with client.lock("lock", timeout=PATIENCE):
            assert await client.pipeline().incr("n").incr("n").exists("lock").execute() == [1, 2, 1]
        assert await client.exists("lock") == 0
