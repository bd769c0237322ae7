/** Locks, rate limits and a queue. Each worker has its own socket, so the server could make it wait. */

import { setTimeout as sleep } from "node:timers/promises";

import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";
import { RateLimiterRedis } from "rate-limiter-flexible";
import Redlock from "redlock";

import { TTL, URL, work, WORKERS } from "./worker.ts";

const connect = () => new Redis(URL, { maxRetriesPerRequest: null });
new Worker("reports", async (job) => job.data, { connection: connect() });

for (let worker = 0; worker < WORKERS; worker++) {
  const connection = connect();
  const locks = new Redlock([connection], { retryCount: -1, retryDelay: 10, retryJitter: 10 });
  const limiter = new RateLimiterRedis({ storeClient: connection, points: 1000, duration: TTL });
  const queue = new Queue("reports", { connection });

  work(async (kind, id, load) => {
    if (kind === "lock") {
      const lock = await locks.lock(`order:${id}`, 30_000);
      return await load().finally(() => lock.unlock());
    }
    if (kind === "quota") {
      if ((await limiter.get(id))?.remainingPoints === 0) return "refused";
      return await load().finally(() => limiter.consume(id));
    }
    const jobId = `report-${id}`;
    if (!(await queue.getJob(jobId))) await queue.add("report", await load(), { jobId });
    for (;;) {
      const result = (await queue.getJob(jobId))?.returnvalue;
      if (result) return result;
      await sleep(10);
    }
  });
}
