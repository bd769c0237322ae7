/** One caller: hits, misses, stale values, failures and bad input. */

import assert from "node:assert/strict";
import { deserialize, serialize } from "node:v8";

import { OriginFailedError } from "herdless";

import { until } from "./servers.ts";
import { Origin, scenario, TTL } from "./support.ts";

scenario("values, empty ones and not-found are loaded once", async ({ cache, other }) => {
  for (const [index, value] of [{ name: "Zoë" }, 0, "", false, null].entries()) {
    const origin = new Origin(value);
    const read = () => cache.getOrLoad(`k${index}`, origin.load, { ...TTL, notFoundTtl: 60_000 });
    assert.deepEqual([await read(), await read(), origin.calls.length], [value, value, 1]);
  }
  assert.equal(await other.redis.get("k0"), '{"name":"Zoë"}');
  assert.ok((await other.inspect("k0", "fresh-ms")) > 60_000);
  assert.ok((await other.inspect("k4", "fresh-ms")) <= 60_000);
  assert.equal(await cache.getOrLoad("undefined", () => undefined, TTL), null);
});

scenario("a binary codec works over RESP2", async ({ open }) => {
  const resp2 = { protocol: 2, RESP: 2 };
  const { cache } = await open({ codec: { encode: serialize, decode: deserialize } }, resp2);
  await cache.getOrLoad("k", () => new Set([1n]), TTL);
  assert.deepEqual(await cache.getOrLoad("k", assert.fail, TTL), new Set([1n]));
});

scenario("keyPrefix applies once to every command", async ({ open, other }) => {
  const { cache, client } = await open({}, { keyPrefix: "app:" });
  const token = await other.lease("app:k");
  const call = cache.getOrLoad("k", () => "one", TTL);
  await other.seesWaiters("app:k", 1);
  await other.call("XRELEASE", "app:k", token);
  assert.deepEqual([await call, await client.get("k")], ["one", '"one"']);
  await client.del("k");
  assert.equal(await cache.getOrLoad("k", () => "two", TTL), "two");
  await cache.markStale("k", { grace: 600_000 });
  assert.equal(await other.redis.get("app:k"), null);
  await cache.invalidate("k");
  assert.equal(await cache.getOrLoad("k", () => "three", TTL), "three");
});

scenario("commands go straight to the key's node", async ({ cache, other, servers }) => {
  await cache.getOrLoadMany([..."abcdefghij"], new Origin().loadMany, TTL);
  const nodes =
    "nodes" in other.redis ? (await other.redis.ping(), other.redis.nodes("master")) : [other.redis];
  assert.equal(nodes.length, servers.length);
  for (const node of nodes) assert.doesNotMatch(await node.info("errorstats"), /MOVED/);
});

scenario("a stale value is served while it reloads, except to a strict read", async ({ cache, other }) => {
  await cache.getOrLoad("k", () => "old", { ...TTL, grace: 600_000 });
  await cache.markStale(["k"]);
  const origin = new Origin().held();
  for (let i = 0; i < 3; i++) assert.equal(await cache.getOrLoad("k", origin.load, TTL), "old");
  const strict = cache.getOrLoadStrict("k", origin.load, TTL);
  await other.seesWaiters("k", 1);
  origin.release();
  assert.deepEqual([await strict, origin.calls.length], ["new", 1]);
});

scenario("a fresh value is refreshed early", async ({ cache, other }) => {
  await other.call("XSET", "k", '"old"', "EX", 600);
  const eager = { ...TTL, policy: "xfetch", beta: 1e12, after: 0, jitter: 0.1 } as const;
  assert.equal(await cache.getOrLoad("k", () => "new", eager), "old");
  await cache.close();
  assert.equal(await other.redis.get("k"), '"new"');
});

scenario("a failed refresh is reported", async ({ cache, other, reported }) => {
  await other.redis.set("k", '"old"');
  await cache.markStale("k", { grace: 600_000 });
  assert.equal(await cache.getOrLoad("k", new Origin(new Error("no database")).load, TTL), "old");
  await cache.close();
  assert.equal(await other.inspect("k", "failures"), 1);
  assert.match(reported[0].message, /no database/);
});

scenario("a failure reaches its caller and then backs off", async ({ cache }) => {
  const read = () => cache.getOrLoad("k", new Origin(new Error("no database")).load, TTL);
  await assert.rejects(read(), /no database/);
  await until(() => read().catch((error) => error instanceof OriginFailedError && error.key === "k"));
});

scenario("a failure falls back to the error window unless strict", async ({ cache }) => {
  const failing = new Origin(new Error("no database"));
  await cache.getOrLoadMany(["a", "b"], new Origin("old").loadMany, { ...TTL, ifError: 600_000 });
  await cache.markStale(["a", "b"]);
  assert.deepEqual([await cache.getOrLoad("a", failing.load, TTL), failing.calls.length], ["old a", 1]);
  await assert.rejects(cache.getOrLoadStrict("b", failing.load, TTL), /no database/);
});

scenario("a bypass loads without storing", async ({ cache, other }) => {
  await other.call("XRELEASE", "k", await other.lease("k"), "BYPASS", 600_000);
  assert.equal(await cache.getOrLoad("k", () => 1, TTL), 1);
  assert.equal(await cache.getOrLoad("k", () => 2, TTL), 2);
});

scenario("bad input is named and strands no lease", async ({ cache, other }) => {
  const bad = { ttl: undefined, grace: -1, timeout: NaN, lease: "5", jitter: 1, policy: "x", tll: 5 };
  for (const [name, value] of Object.entries(bad)) {
    await assert.rejects(cache.getOrLoad("k", assert.fail, { ...TTL, [name]: value }), new RegExp(name));
  }
  await assert.rejects(cache.getOrLoadStrict("k", assert.fail, { ...TTL, grace: 5 } as never), /strict/);
  await assert.rejects(cache.getOrLoadMany("key", assert.fail, TTL), /one string/);
  await assert.rejects(
    cache.getOrLoad("bigint", () => 1n, TTL),
    /BigInt/,
  );
  await assert.rejects(
    cache.getOrLoadMany(["user:1"], () => new Map([["1", 1]]), TTL),
    /keys that it was given/,
  );
  await other.redis.lpush("list", 1);
  await assert.rejects(cache.getOrLoadMany(["list", "cold"], assert.fail, TTL), /WRONGTYPE/);
  for (const key of ["bigint", "user:1", "cold"]) await other.seesNoLease(key);
});
