/** Many callers: shared waits, invalidations during a load, and batches. */

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { WaitTimeoutError } from "herdless";

import { until } from "./servers.ts";
import { herd, Origin, scenario, settle, TTL } from "./support.ts";

scenario("a herd loads once and shares a wait that other commands do not end", async ({ cache, other }) => {
  const origin = new Origin(["new"]).held();
  const calls = herd(300, () => cache.getOrLoad("k", origin.load, TTL));
  await other.seesWaiters("k", 1);
  assert.equal(await cache.getOrLoad("{k}other", () => 1, TTL), 1);
  await settle();
  assert.ok((await other.inspect("k", "waiters")) <= 1);
  origin.release();
  assert.deepEqual(await calls, Array(300).fill(["new"]));
  assert.deepEqual([new Set(await calls).size, origin.calls.length], [300, 1]);
});

scenario("the hook hears of the callers that the server does not see", async ({ open, other, reported }) => {
  const spared: string[] = [];
  const onSpared = (key: string) => {
    spared.push(key);
    throw new Error("this must fail no call");
  };
  const [{ cache }, token] = [await open({ onSpared }), await other.lease("k")];
  const calls = herd(20, () => cache.getOrLoad("k", () => "own", TTL));
  await other.seesWaiters("k", 1);
  await settle();
  await other.fill("k", token, '"filled"');
  assert.deepEqual(await calls, Array(20).fill("filled"));
  for (const key of ["k", "alone"]) await cache.getOrLoad(key, () => "own", TTL);
  assert.deepEqual([spared, reported.length], [Array(19).fill("k"), 19]);
});

scenario("a caller after a delete does not share the wait from before it", async ({ cache, other }) => {
  for (const form of ["getOrLoad", "getOrLoadStrict"] as const) {
    const token = await other.lease(form);
    const before = cache[form](form, () => "new", TTL);
    await other.seesWaiters(form, 1);
    await other.redis.del(form);
    const after = cache[form](form, () => "new", TTL);
    await settle();
    assert.equal(await other.fill(form, token, '"old"'), 0);
    assert.deepEqual([await before, await after], ["old", "new"]);
  }
});

scenario("a refused fill is good only for callers from before", async ({ cache, other }) => {
  const token = await other.lease("k");
  const origin = new Origin("old").held();
  const before = herd(5, () => cache.getOrLoad("k", origin.load, TTL));
  await other.seesWaiters("k", 1);
  await other.call("XRELEASE", "k", token);
  await origin.called();
  await other.redis.del("k");
  origin.value = "new";
  const after = herd(5, () => cache.getOrLoad("k", origin.load, TTL));
  await other.seesWaiters("k", 1);
  origin.release();
  assert.deepEqual([await before, await after], [Array(5).fill("old"), Array(5).fill("new")]);
  assert.equal(origin.calls.length, 2);
});

scenario("under constant deletes no read is outdated or starved", async ({ cache, other }) => {
  let [version, deleted, loading, done] = [0, 0, 0, false];
  const load = async () => {
    assert.equal(++loading, 1);
    return await sleep(20, version).finally(() => loading--);
  };
  const read = async (_: unknown, reader: number) => {
    for (let i = 0; i < 10; i++) {
      await sleep((reader * 7 + i * 3) % 20);
      const floor = deleted;
      assert.ok((await cache.getOrLoad("k", load, TTL)) >= floor);
    }
  };
  const write = async () => {
    while (!done) {
      version++;
      await other.redis.del("k");
      deleted = version;
      await sleep(2);
    }
  };
  await Promise.all([Promise.all(Array.from({ length: 12 }, read)).finally(() => (done = true)), write()]);
});

scenario("a follower outlasts a leader that times out", async ({ cache, other }) => {
  const token = await other.lease("k");
  const leader = cache.getOrLoad("k", assert.fail, { ...TTL, timeout: 200 });
  const follower = cache.getOrLoad("k", assert.fail, TTL);
  await assert.rejects(leader, WaitTimeoutError);
  await other.fill("k", token, '"theirs"');
  assert.equal(await follower, "theirs");
});

scenario("a wait outlasts the client's time-outs", async ({ open, other, reported }) => {
  const { cache } = await open({}, { commandTimeout: 1000, commandOptions: { timeout: 1000 } });
  const token = await other.lease("k");
  const call = cache.getOrLoad("k", assert.fail, TTL);
  await sleep(1500);
  await other.seesWaiters("k", 1);
  await other.fill("k", token, '"theirs"');
  assert.deepEqual([await call, reported], ["theirs", []]);
});

scenario("waits beyond the pool poll", async ({ open, other }) => {
  const { cache } = await open({ waitConnections: 2 });
  const keys = [..."abcdef"];
  const tokens = await Promise.all(keys.map((key) => other.lease(key)));
  const calls = Promise.all(keys.map((key) => cache.getOrLoad(key, assert.fail, TTL)));
  await settle();
  const waiters = () => Promise.all(keys.map((key) => other.inspect(key, "waiters")));
  await until(async () => (await waiters()).filter(Boolean).length === 2);
  await Promise.all(keys.map((key, index) => other.fill(key, tokens[index], '"theirs"')));
  assert.deepEqual(await calls, Array(6).fill("theirs"));
});

scenario("a long load keeps its lease, and a hung one is replaced", async ({ cache, other }) => {
  const origin = new Origin("late").held();
  const slow = cache.getOrLoad("slow", origin.load, { ...TTL, lease: 1200 });
  const hung = cache.getOrLoad("hung", origin.load, { ...TTL, lease: 100, renewFor: 200 });
  await origin.called(2);
  await sleep(1600);
  assert.equal((await other.call("LEASE", "slow"))[1], "wait");
  assert.equal(await cache.getOrLoad("hung", () => "new", TTL), "new");
  origin.release();
  await Promise.all([slow, hung]);
  assert.deepEqual([await other.redis.get("slow"), await other.redis.get("hung")], ['"late"', '"new"']);
});

scenario("nested loads work, and a cycle times out", async ({ cache }) => {
  const nested = (outer: string, inner: string) =>
    cache.getOrLoad(outer, () => cache.getOrLoad(inner, () => "new", { ...TTL, timeout: 200 }), TTL);
  assert.equal(await nested("page", "fragment"), "new");
  await assert.rejects(nested("self", "self"), WaitTimeoutError);
});

scenario("a batch fills its own keys before it waits", async ({ cache, other }) => {
  await other.redis.set("hit", '"old"');
  const token = await other.lease("theirs");
  const asked: string[][] = [];
  const load = (keys: string[]) => (
    asked.push(keys),
    new Map(keys.filter((k) => k !== "absent").map((k) => [k, 1]))
  );
  const call = cache.getOrLoadMany(["theirs", "hit", "ours", "absent", "ours"], load, TTL);
  await other.seesWaiters("theirs", 1);
  assert.equal(await other.redis.get("ours"), "1");
  await other.call("XRELEASE", "theirs", token);
  assert.deepEqual(Object.fromEntries(await call), { theirs: 1, hit: "old", ours: 1, absent: null });
  assert.deepEqual(asked, [["ours", "absent"], ["theirs"]]);
});

scenario("overlapping batches load each key once", async ({ cache }) => {
  const origin = new Origin().held();
  const batches = [1, 7, 11, 13, 17].map((step) =>
    Array.from({ length: 25 }, (_, n) => `k${(n * step) % 60}`),
  );
  const calls = Promise.all(batches.map((keys) => cache.getOrLoadMany(keys, origin.loadMany, TTL)));
  await settle();
  origin.release();
  assert.deepEqual(await calls, await Promise.all(batches.map(new Origin().loadMany)));
  assert.deepEqual(origin.calls.flat().sort(), [...new Set(batches.flat())].sort());
});
