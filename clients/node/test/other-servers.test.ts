/** Redis and Valkey in herdless's place. */

import assert from "node:assert/strict";
import { test } from "node:test";

import { UnsupportedError } from "herdless";

import { startOtherServer } from "./servers.ts";
import { herd, open, Origin, settle, TTL } from "./support.ts";

for (const [kind, program] of [
  ["ioredis", "redis-server"],
  ["node-redis", "valkey-server"],
]) {
  test(`${kind} works with ${program}, and warns once`, async (t) => {
    const server = await startOtherServer(program);
    const reported: Error[] = [];
    const { cache, client, end } = await open(kind, server.port, {
      onError: (error) => reported.push(error),
    });
    t.after(() => end().finally(() => server.stop()));

    const origin = new Origin().held();
    const calls = herd(10, () => cache.getOrLoad("k", origin.load, { ...TTL, grace: 1000, jitter: 0.1 }));
    await origin.called();
    await settle();
    origin.release();
    assert.deepEqual([await calls, origin.calls.length], [Array(10).fill("new"), 1]);
    assert.deepEqual([await client.get("k"), (await client.ttl("k")) > 500], ['"new"', true]);

    await cache.getOrLoad("absent", () => null, TTL);
    const values = await cache.getOrLoadMany(["k", "absent", "a"], origin.loadMany, TTL);
    assert.deepEqual([...values.values()], ["new", null, "new a"]);

    await cache.markStale("k");
    const old = new Origin("old").held();
    const overtaken = cache.getOrLoadStrict("k", old.load, TTL);
    await old.called();
    await cache.invalidate("k");
    old.release();
    assert.deepEqual([await overtaken, await client.get("k")], ["old", null]);

    await assert.rejects(cache.getOrLoad("k", origin.load, { ...TTL, tags: "t" }), UnsupportedError);
    await assert.rejects(cache.invalidateTags("t"), UnsupportedError);
    assert.deepEqual(
      reported.map((error) => /not herdless/.test(error.message)),
      [true],
    );
  });
}
