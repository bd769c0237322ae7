"""redis-py's RedisCluster against three nodes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from servers import PATIENCE, Servers, eventually

KEYS = [f"k{n}" for n in range(60)]


@pytest.fixture
def servers():
    with Servers(cluster=True) as servers:
        yield servers


@pytest.fixture
def client(servers):
    with servers.client(decode_responses=True) as client:
        yield client


def test_keys_spread_over_the_nodes(servers, client):
    client.mset_nonatomic({key: key for key in KEYS})
    assert client.mget_nonatomic(KEYS) == KEYS
    assert all(servers.everywhere("DBSIZE"))
    assert sorted(client.scan_iter()) == sorted(KEYS)
    assert client.eval("return redis.call('MSET', KEYS[1], 1, KEYS[2], 2)", 2, "{u}a", "{u}b") == "OK"
    assert client.delete(*KEYS) == len(KEYS)
    with pytest.raises(redis.ResponseError, match="slot"):
        servers.nodes[0].call("MGET", "a", "b")


def test_xget_and_xset_are_routed_without_redirections(servers, client):
    for key in KEYS:
        _, hint, _, token, _ = client.execute_command("XGET", key)
        assert hint == "refresh"
        assert client.execute_command("XSET", key, key, "TOKEN", token, "EX", 600) == 1
    pipeline = client.pipeline()
    for key in KEYS:
        pipeline.execute_command("XGET", key)
    assert [reply[:3] for reply in pipeline.execute()] == [[key, "use", "fresh"] for key in KEYS]
    assert "MOVED" not in str(servers.everywhere("INFO", "errorstats"))


@pytest.mark.parametrize("key", "abc")
def test_a_lease_waiter_gets_the_fill(servers, client, key):
    token = client.execute_command("LEASE", key)[3]
    with servers.client(protocol=3, decode_responses=True) as watcher, ThreadPoolExecutor(1) as threads:
        waiter = threads.submit(client.execute_command, "LEASE", key, "WAIT", PATIENCE * 1000)
        eventually(lambda: watcher.execute_command("XINSPECT", key)["waiters"] == 1)
        client.execute_command("XSET", key, "value", "TOKEN", token)
        assert waiter.result()[:2] == ["value", "use"]


def test_stream_reads_find_their_node(servers, client):
    for key in KEYS[:12]:
        client.xgroup_create(key, "group", mkstream=True)
        entry = (client.xadd(key, {"a": "b"}), {"a": "b"})
        assert client.xread({key: 0}) == client.xreadgroup("group", "ann", {key: ">"}) == [[key, [entry]]]
    with pytest.raises(redis.ResponseError, match="same slot"):
        servers.nodes[0].call("XREAD", "COUNT", 1, "STREAMS", "a", "b", 0, 0)
