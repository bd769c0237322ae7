import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";

import { scenario } from "./support.ts";

scenario("three processes load each key once, and then exit", async ({ kind, servers, other }) => {
  const keys = [..."abcdefghijkl"];
  const workers = [keys, keys.toReversed(), keys].map((order) =>
    fork(new URL("worker.ts", import.meta.url), [kind, String(servers[0].port), ...order]),
  );
  const fromAll = (event: string) => Promise.all(workers.map((worker) => once(worker, event)));
  try {
    await fromAll("message");
    const [results, exits] = [fromAll("message"), fromAll("exit")];
    for (const worker of workers) worker.send("go");
    const pages = (await results).flatMap(([pagesOfOne]) => pagesOfOne);
    assert.deepEqual(pages, Array(60).fill(pages[0]));
    for (const key of keys) assert.equal(await other.redis.get(`loads:${key}`), "1");
    assert.deepEqual(await exits, Array(3).fill([0, null]));
  } finally {
    for (const worker of workers) worker.kill();
  }
});
