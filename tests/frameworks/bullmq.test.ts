import assert from "node:assert/strict";
import { test } from "node:test";

import { FlowProducer, Queue, QueueEvents, Worker, type Processor } from "bullmq";

import { HOST, serversFor } from "./support.ts";

type Parts = { queue: Queue; events: QueueEvents; flows: FlowProducer };

/** Runs `use` with a queue, its stream of events and a worker, and closes them before the server stops. */
async function withQueue(port: number, processor: Processor, use: (parts: Parts) => Promise<void>) {
  const options = { connection: { host: HOST, port } };
  const parts = {
    queue: new Queue("jobs", options),
    events: new QueueEvents("jobs", { ...options, lastEventId: "0-0" }),
    flows: new FlowProducer(options),
  };
  const worker = new Worker("jobs", processor, { ...options, concurrency: 4 });
  try {
    await use(parts);
  } finally {
    await Promise.all([worker, ...Object.values(parts)].map((part) => part.close()));
  }
}

test("BullMQ returns results, also of a job's children", async (t) => {
  const [{ port }] = await serversFor(t);
  const sum: Processor = async (job) =>
    Object.values<number>(await job.getChildrenValues()).reduce((a, b) => a + b, job.data.number);
  await withQueue(port, sum, async ({ queue, events, flows }) => {
    const job = (number: number) => ({ name: "sum", queueName: "jobs", data: { number } });
    const numbers = Array.from({ length: 50 }, (_, number) => number);
    const jobs = await queue.addBulk(numbers.map(job));
    for (const each of jobs) assert.equal(await each.waitUntilFinished(events), each.data.number);
    const tree = await flows.add({ ...job(100), children: [job(20), job(3)] });
    assert.equal(await tree.job.waitUntilFinished(events), 123);
    assert.deepEqual(await queue.getJobCounts("completed", "failed"), { completed: 53, failed: 0 });
  });
});

test("BullMQ retries with a backoff, and gives up", async (t) => {
  const [{ port }] = await serversFor(t);
  const flaky: Processor = async (job) => {
    if (job.attemptsMade < job.data.failures) throw new Error(`attempt ${job.attemptsMade + 1}`);
    return job.attemptsMade + 1;
  };
  await withQueue(port, flaky, async ({ queue, events }) => {
    const add = (failures: number) => queue.add("flaky", { failures }, { attempts: 3, backoff: 10 });
    assert.equal(await (await add(2)).waitUntilFinished(events), 3);
    await assert.rejects((await add(9)).waitUntilFinished(events), /attempt 3/);
    assert.equal(await queue.getFailedCount(), 1);
  });
});

test("BullMQ runs a delayed job when it is due", async (t) => {
  const [{ port }] = await serversFor(t);
  const waited: Processor = async (job) => Date.now() - job.timestamp;
  await withQueue(port, waited, async ({ queue, events }) => {
    const later = await queue.add("later", {}, { delay: 3_600_000 });
    const soon = await queue.add("soon", {}, { delay: 150 });
    assert.ok((await soon.waitUntilFinished(events)) >= 150);
    assert.equal(await later.getState(), "delayed");
  });
});
