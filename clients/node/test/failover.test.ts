/** Sentinel's failovers, and servers that take no writes. */

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";

import type { Cache } from "herdless";
import { createCache as overIoredis } from "herdless/ioredis";
import { createHandlers } from "herdless/next";
import { createCache as overNodeRedis } from "herdless/node-redis";
import Redis from "ioredis";
import { createSentinel } from "redis";

import { HOST, startSentinel, startServers, until, type Server } from "./servers.ts";
import { ioredis, Other, scenario, settle, TTL } from "./support.ts";

const name = "Shop";
const SINGLE = ["ioredis", "node-redis"];

/** Stops things in the opposite order to their start. */
class Stack {
  readonly #ends: (() => unknown)[] = [];

  constructor(t: TestContext) {
    t.after(async () => {
      for (const end of this.#ends.reverse()) await end();
    });
  }

  push(end: () => unknown) {
    this.#ends.push(end);
  }

  control(server: Server) {
    const other = new Other(ioredis(false, server.port, { enableReadyCheck: false }));
    this.push(() => server.stop());
    this.push(() => other.redis.disconnect());
    return other;
  }
}

async function follow(kind: string, port: number, stack: Stack) {
  const [sentinels, options] = [[{ host: HOST, port }], { onError() {} }];
  if (kind === "ioredis") {
    const client = new Redis({ name, sentinels }).on("error", () => {});
    stack.push(() => client.disconnect());
    await client.ping();
    return { cache: overIoredis(client, options), blocks: true };
  }
  const client = createSentinel({ name, sentinelRootNodes: sentinels }).on("error", () => {});
  stack.push(() => client.destroy());
  await client.connect();
  return { cache: overNodeRedis(client, options), blocks: "duplicate" in client };
}

async function watched(t: TestContext, kind: string) {
  const stack = new Stack(t);
  const start = () => startServers(false, "--lease-time", "300000");
  const [[primary], [replica]] = [await start(), await start()];
  const [old, next] = [stack.control(primary), stack.control(replica)];
  await next.call("REPLICAOF", HOST, primary.port);
  await until(async () => (await next.call("INFO", "replication")).includes("master_link_status:up"));
  const watcher = await startSentinel(name, primary);
  const sentinel = stack.control(watcher);
  // It must hear from the replica while the primary lives.
  await until(async () => (await sentinel.call("SENTINEL", "REPLICAS", name)).flat().includes("ok"));
  const { cache, blocks } = await follow(kind, watcher.port, stack);
  stack.push(() => cache.close());

  async function failOver() {
    await until(() => sentinel.call("SENTINEL", "FAILOVER", name).catch(() => false));
    await until(async () => (await sentinel.call("INFO", "sentinel")).includes(`:${replica.port},`));
  }

  /** A call that waits at a server for another process's load. */
  async function waiting(other: Other, key: string) {
    const token = await other.lease(key);
    let ended = false;
    const call = cache.getOrLoad(key, () => "own", TTL).finally(() => (ended = true));
    await (blocks ? until(async () => ended || (await other.inspect(key, "waiters")) === 1) : settle());
    return { call, token };
  }

  async function waitsAt(other: Other, key: string) {
    const { call, token } = await waiting(other, key);
    await other.fill(key, token, '"theirs"');
    assert.equal(await call, "theirs");
  }

  return { cache, primary, old, next, failOver, waiting, waitsAt };
}

async function arrivesAt(cache: Cache, other: Other) {
  await other.call("SET", "witness", '"here"');
  await until(async () => (await cache.getOrLoad("witness", () => "elsewhere", TTL)) === "here");
}

describe("under Sentinel", { concurrency: 3, timeout: 120_000 }, () => {
  for (const kind of SINGLE) {
    test(`${kind} follows when the primary dies`, async (t) => {
      const { cache, primary, old, next, failOver, waiting, waitsAt } = await watched(t, kind);
      const { call } = await waiting(old, "before");
      await primary.stop();
      assert.equal(await call, "own");
      await failOver();
      await arrivesAt(cache, next);
      await waitsAt(next, "after");
      await cache.invalidate("after");
      assert.equal(await next.call("EXISTS", "after"), 0);
    });

    test(`${kind} leaves no wait with a deposed primary`, async (t) => {
      const { cache, old, next, failOver, waitsAt } = await watched(t, kind);
      await waitsAt(old, "before");
      await failOver();
      await assert.rejects(old.call("SET", "after", '"outdated"'), /NOREPLICAS|READONLY/);
      const clients = String(await old.call("CLIENT", "LIST"));
      for (const [, id] of clients.matchAll(/^id=(\d+) .* cmd=(?!lease|client\|list)/gm)) {
        await old.call("CLIENT", "KILL", "ID", id);
      }
      await arrivesAt(cache, next);
      await waitsAt(next, "after");
    });
  }

  test("Next.js's entries and their tags outlive the primary", async (t) => {
    const { cache, primary, old, next, failOver } = await watched(t, "ioredis");
    const handler = createHandlers(() => cache).useCacheHandler;
    assert.equal(await handler.get("k", []), undefined);
    const timestamp = performance.timeOrigin + performance.now();
    const lifetime = { timestamp, stale: 600, revalidate: 600, expire: 600 };
    await handler.set("k", Promise.resolve({ value: new Blob(["page"]).stream(), tags: ["t"], ...lifetime }));
    assert.equal(await old.call("DBSIZE"), 1);
    await until(async () => Number(await next.call("DBSIZE")) === 1);
    await primary.stop();
    await failOver();
    await arrivesAt(cache, next);
    assert.equal(await new Response((await handler.get("k", []))?.value).text(), "page");
    await handler.updateTags(["t"]);
    assert.equal(await handler.get("k", []), undefined);
  });
});

scenario(
  "a replica is one outage until it is promoted",
  async ({ cache, other, reported }) => {
    const [primary] = await startServers(false);
    try {
      await other.call("REPLICAOF", HOST, primary.port);
      for (const value of ["one", "two", "three"]) {
        assert.equal(await cache.getOrLoad("k", () => value, TTL), value);
        await settle();
      }
      await assert.rejects(cache.invalidate("k"), /READONLY/);
      await other.call("REPLICAOF", "NO", "ONE");
    } finally {
      await primary.stop();
    }
    await arrivesAt(cache, other);
    assert.equal(reported.length, 1);
  },
  SINGLE,
);

scenario(
  "without replicas, reads go on and an invalidation fails",
  async ({ cache, other }) => {
    await other.call("CONFIG", "SET", "min-replicas-to-write", 1);
    assert.equal(await cache.getOrLoad("k", () => "new", TTL), "new");
    await assert.rejects(cache.invalidate("k"), /NOREPLICAS/);
  },
  SINGLE,
);
