import assert from "node:assert/strict";

import type { Cache } from "herdless";

import { until } from "./servers.ts";
import { herd, Origin, scenario, settle, TTL } from "./support.ts";

/** In the first third of the slots. */
const KEY = "b";

function recovered(cache: Cache) {
  return until(async () => {
    const first = await cache.getOrLoad(KEY, () => "one", TTL);
    return (await cache.getOrLoad(KEY, () => "two", TTL)) === first;
  });
}

scenario("callers share one load until the server is back", async ({ cache, servers, reported }) => {
  await servers[0].stop();
  assert.equal(await cache.getOrLoad(KEY, () => "first", TTL), "first");
  assert.match(reported[0].message, /unreachable/);

  for (const [value, expected] of [
    ["new", ["new", "new", "new"]],
    [new RangeError(), ["RangeError", "OriginFailedError", "OriginFailedError"]],
  ]) {
    const origin = new Origin(value).held();
    const first = herd(1, () => cache.getOrLoad(KEY, origin.load, TTL));
    await origin.called();
    const later = herd(2, () => cache.getOrLoad(KEY, origin.load, TTL));
    await settle();
    origin.release();
    assert.deepEqual([[...(await first), ...(await later)], origin.calls.length], [expected, 1]);
  }
  await servers[0].start();
  await recovered(cache);
});

scenario("neither an invalidation nor a strict read shares an earlier load", async ({ cache, servers }) => {
  await servers[0].stop();
  const old = new Origin("old").held();
  const before = cache.getOrLoad(KEY, old.load, TTL);
  await old.called();
  const strict = cache.getOrLoadStrict(KEY, () => "new", TTL);
  await settle();
  await assert.rejects(cache.invalidate(KEY));
  assert.equal(await cache.getOrLoad(KEY, () => "new", TTL), "new");
  old.release();
  assert.deepEqual([await before, await strict], ["old", "new"]);
});

scenario(
  "a server that dies under a load and a wait costs neither its value",
  async ({ cache, servers, other }) => {
    const origin = new Origin().held();
    const calls = herd(2, () => cache.getOrLoad(KEY, origin.load, TTL));
    await other.seesWaiters(KEY, 1);
    await servers[0].stop();
    await origin.called(2);
    origin.release();
    assert.deepEqual(await calls, ["new", "new"]);
  },
);

scenario("only the lost node's keys go to the loader", async ({ cache, servers }) => {
  // One key in each third of the slots.
  const keys = [KEY, "c", "a"];
  await cache.getOrLoadMany(keys, new Origin("old").loadMany, TTL);
  await servers[0].stop();
  const origin = new Origin();
  await cache.getOrLoadMany(keys, origin.loadMany, TTL);
  assert.deepEqual(origin.calls, [servers.length > 1 ? [KEY] : keys]);
});

scenario("a frozen server is an outage, and its late grant is released", async ({ cache, servers }) => {
  await cache.getOrLoad("{b}warm", () => 1, TTL);
  servers[0].process.kill("SIGSTOP");
  assert.equal(await cache.getOrLoad(KEY, () => "new", TTL), "new");
  servers[0].process.kill("SIGCONT");
  await recovered(cache);
});

scenario(
  "no call waits for a server that refuses connections",
  async ({ open, servers, other }) => {
    // Longer than the test may take.
    const { cache } = await open({ responseTimeout: 600_000 }, { maxRetriesPerRequest: null });
    const [good, bad] = [new Origin().held(), new Origin(new RangeError()).held()];
    await other.lease("taken");
    const calls = Promise.all([
      herd(1, () => cache.getOrLoad("good", good.load, TTL)),
      herd(1, () => cache.getOrLoad("bad", bad.load, TTL)),
      herd(1, () => cache.getOrLoad("taken", () => "new", TTL)),
    ]);
    await Promise.all([good.called(), bad.called(), other.seesWaiters("taken", 1)]);
    await servers[0].stop();
    assert.equal(await cache.getOrLoad(KEY, () => "new", TTL), "new");
    good.release();
    bad.release();
    assert.deepEqual((await calls).flat(), ["new", "RangeError", "new"]);
    await servers[0].start();
    await recovered(cache);
  },
  ["ioredis", "node-redis"],
);

scenario(
  "a connection that is cut and made again is no outage",
  async ({ cache, other, reported }) => {
    for (let cuts = 0; cuts < 2; cuts++) {
      await cache.getOrLoad(KEY, () => "old", TTL);
      await other.call("CLIENT", "KILL", "TYPE", "normal");
      await until(async () =>
        String(await other.call("CLIENT", "LIST"))
          .trim()
          .includes("\n"),
      );
      assert.equal(await cache.getOrLoad(KEY, () => "new", TTL), "old");
    }
    assert.deepEqual(reported, []);
  },
  ["ioredis", "node-redis"],
);
