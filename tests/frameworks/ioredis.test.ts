import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { RateLimiterRedis } from "rate-limiter-flexible";
import Redlock from "redlock";

import { ioredisFor, serversFor, until } from "./support.ts";

test("transactions, scripts and scans", async (t) => {
  const [{ port }] = await serversFor(t);
  const redis = ioredisFor(t, port);
  const replies = await redis
    .multi()
    .hset("user", { name: "Zoë" })
    .zadd("ranks", 1.5, "x")
    .incr("user")
    .exec();
  assert.deepEqual(replies.slice(0, 2).flat(), [null, 1, null, 1]);
  assert.match(replies[2][0].message, /WRONGTYPE/);
  assert.deepEqual(await redis.hgetall("user"), { name: "Zoë" });
  assert.deepEqual(await redis.zrange("ranks", 0, "-1", "WITHSCORES"), ["x", "1.5"]);

  redis.defineCommand("unpacked", { numberOfKeys: 0, lua: "return cmsgpack.unpack(ARGV[1])" });
  assert.deepEqual(await redis.unpacked(Buffer.from([0x92, 1, 2])), [1, 2]);

  await redis.pipeline(Array.from({ length: 500 }, (_, n) => ["set", `row:${n}`, n])).exec();
  assert.equal(new Set((await redis.scanStream({ match: "row:*" }).toArray()).flat()).size, 500);
});

test("pub/sub and a blocked worker", async (t) => {
  const [{ port }] = await serversFor(t);
  const [redis, subscriber, worker] = [0, 1, 2].map(() => ioredisFor(t, port));
  await subscriber.subscribe("news");
  const [message] = await Promise.all([once(subscriber, "message"), redis.publish("news", "hello")]);
  assert.deepEqual(message, ["news", "hello"]);

  const job = worker.brpop("jobs", 0);
  await until(async () => (await redis.info("clients")).includes("blocked_clients:1"));
  await redis.lpush("jobs", "one");
  assert.deepEqual(await job, ["jobs", "one"]);
});

test("rate-limiter-flexible admits exactly its points", async (t) => {
  const [{ port }] = await serversFor(t);
  const limiters = [0, 1].map(
    () => new RateLimiterRedis({ storeClient: ioredisFor(t, port), points: 10, duration: 600 }),
  );
  const attempts = await Promise.allSettled(
    Array.from({ length: 40 }, (_, n) => limiters[n % 2].consume("user")),
  );
  const refused = attempts.filter((attempt) => attempt.status === "rejected");
  assert.equal(refused.length, 30);
  assert.ok(refused.every(({ reason }) => reason.msBeforeNext > 500_000));
});

test("Redlock holds across three servers with one down, and not with two", async (t) => {
  const servers = (await Promise.all([0, 1, 2].map(() => serversFor(t)))).flat();
  const contender = () => {
    const clients = servers.map(({ port }) => ioredisFor(t, port, { retryStrategy: () => null }));
    return new Redlock(clients, { retryCount: 0 }).on("clientError", () => {});
  };
  const [first, second] = [contender(), contender()];
  await servers[0].stop();

  const lock = await (await first.lock("resource", 60_000)).extend(600_000);
  assert.ok((await ioredisFor(t, servers[1].port).ttl("resource")) > 60);
  await assert.rejects(second.lock("resource", 60_000), Redlock.LockError);
  await lock.unlock();
  await (await second.lock("resource", 60_000)).unlock();

  await servers[1].stop();
  await assert.rejects(first.lock("resource", 60_000), Redlock.LockError);
});
