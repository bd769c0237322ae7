import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import { BasicClientSideCache, createClient, WatchError } from "redis";

import { HOST, serversFor, until } from "./support.ts";

async function connect(t: TestContext, port: number, options = {}) {
  const client = createClient({ url: `redis://${HOST}:${port}`, ...options }).on("error", () => {});
  t.after(() => client.destroy());
  return await client.connect();
}

test("types, transactions and pub/sub", async (t) => {
  const [{ port }] = await serversFor(t);
  const [client, other] = [await connect(t, port), await connect(t, port)];
  assert.deepEqual(
    await client.multi().hSet("user", { name: "Zoë" }).zAdd("ranks", { value: "x", score: 1.5 }).exec(),
    [1, 1],
  );
  assert.deepEqual({ ...(await client.hGetAll("user")) }, { name: "Zoë" });
  assert.deepEqual(await client.zRangeWithScores("ranks", 0, -1), [{ value: "x", score: 1.5 }]);

  await client.watch("user");
  await other.del("user");
  await assert.rejects(client.multi().set("k", "v").exec(), WatchError);

  const messages: string[] = [];
  await other.pSubscribe("news.*", (message) => messages.push(message));
  assert.equal(await client.publish("news.tech", "hello"), 1);
  await until(() => messages[0] === "hello");
});

for (const [cause, command] of Object.entries({
  write: ["SET", "k", "new"],
  expiry: ["PEXPIRE", "k", "1"],
  XSTALE: ["XSTALE", "k", "GRACE", "600000"],
  flush: ["FLUSHALL"],
})) {
  test(`the client-side cache serves hits, and hears of ${cause}`, async (t) => {
    const [{ port }] = await serversFor(t);
    const clientSideCache = new BasicClientSideCache();
    const [caching, other] = [await connect(t, port, { RESP: 3, clientSideCache }), await connect(t, port)];
    await other.set("k", "old");
    for (let i = 0; i < 5; i++) assert.equal(await caching.get("k"), "old");
    assert.equal(clientSideCache.stats().hitCount, 4);
    await other.sendCommand(command);
    await until(async () => (await caching.get("k")) === (cause === "write" ? "new" : null));
  });
}
