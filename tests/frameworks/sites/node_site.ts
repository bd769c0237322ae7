/** GET and SET with ioredis or node-redis, whose callers all share one socket. */

import { TTL, URL, work, WORKERS } from "./worker.ts";

const cache =
  process.argv[6] === "ioredis"
    ? new (await import("ioredis")).Redis(URL)
    : await (await import("redis")).createClient({ url: URL }).connect();

async function product(kind: string, id: string, load: () => Promise<string>) {
  const key = `${kind}:${id}`;
  let value = await cache.get(key);
  if (value === null) {
    value = await load();
    await ("setEx" in cache ? cache.setEx(key, TTL, value) : cache.set(key, value, "EX", TTL));
  }
  return value;
}

for (let worker = 0; worker < WORKERS; worker++) work(product);
