/** What the wait connections have to follow. */

import assert from "node:assert/strict";

import { scenario, settle, TTL } from "./support.ts";

scenario("a wait follows select", async ({ kind, open, other }) => {
  const { cache, client } = await open();
  // A cluster has only database 0.
  for (const database of kind.endsWith("cluster") ? [0] : [0, 3]) {
    if (database > 0) await Promise.all([client.select(database), other.redis.select(database)]);
    const token = await other.lease("k");
    const call = cache.getOrLoad("k", assert.fail, TTL);
    await Promise.race([call, other.seesWaiters("k", 1)]);
    await other.fill("k", token, String(database));
    assert.equal(await call, database);
  }
});

scenario(
  "a node that dies during a wait leaves no rejection unhandled",
  async ({ cache, servers, other }) => {
    // In the first third of the slots.
    await other.lease("b");
    const call = cache.getOrLoad("b", () => "new", TTL);
    await other.seesWaiters("b", 1);
    await servers[0].stop();
    assert.equal(await call, "new");
    await settle();
  },
);
