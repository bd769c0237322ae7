import assert from "node:assert/strict";
import { once } from "node:events";
import { test, type TestContext } from "node:test";

import { Cluster } from "ioredis";

import { HOST, ioredisFor, serversFor, until } from "./support.ts";

function connect(t: TestContext, port: number) {
  const cluster = new Cluster([{ host: HOST, port }]).on("error", () => {});
  t.after(() => cluster.disconnect());
  return cluster;
}

test("keys spread over the nodes, and a message reaches a subscriber from each", async (t) => {
  const servers = await serversFor(t, true);
  const cluster = connect(t, servers[0].port);
  const keys = Array.from({ length: 60 }, (_, n) => `k${n}`);
  await Promise.all(keys.map((key) => cluster.set(key, key)));
  assert.deepEqual(await Promise.all(keys.map((key) => cluster.get(key))), keys);
  assert.deepEqual((await cluster.multi().incr("{u}a").incr("{u}b").exec()).flat(), [null, 1, null, 1]);
  await assert.rejects(cluster.mget("a", "b"), /CROSSSLOT/);

  await cluster.subscribe("news");
  for (const { port } of servers) {
    const node = ioredisFor(t, port);
    assert.ok((await node.dbsize()) > 0);
    const [message] = await Promise.all([once(cluster, "message"), node.publish("news", `from ${port}`)]);
    assert.deepEqual(message, ["news", `from ${port}`]);
  }
});

test("XGET, LEASE and XSET reach each key's node", async (t) => {
  const [{ port }] = await serversFor(t, true);
  const [holder, waiter] = [connect(t, port), connect(t, port)];
  for (const key of "abc") {
    const [, hint, , token] = await holder.call("XGET", key);
    assert.equal(hint, "refresh");
    const waiting = waiter.call("LEASE", key, "WAIT", 30_000);
    await until(async () => (await holder.call("XINSPECT", key)).join().includes("waiters,1"));
    assert.equal(await holder.call("XSET", key, "value", "TOKEN", token, "EX", 600), 1);
    assert.deepEqual((await waiting).slice(0, 2), ["value", "use"]);
    assert.equal(await holder.get(key), "value");
  }
});
