// Twenty callers want one product, and the origin is asked once.
// Start herdless, then run `npm run build && npx tsx examples/products.ts [redis://host:port]`.

import { setTimeout as sleep } from "node:timers/promises";

import { createCache } from "herdless/ioredis";
import { Redis } from "ioredis";

const PRODUCTS = { ttl: 60_000, grace: 300_000 };

const redis = new Redis(process.argv[2] ?? "redis://127.0.0.1:6379");
const cache = createCache(redis);

function query<T>(what: string, row: T): Promise<T> {
  console.log("origin:", what);
  return sleep(200, row);
}

const product = () => cache.getOrLoad("product:1", () => query("product:1", "kettle"), PRODUCTS);
const queryProducts = (keys: string[]) => query(keys.join(" "), new Map(keys.map((key) => [key, "cup"])));

await cache.invalidate(["product:1", "product:2", "product:3", "price:1"]);

const herd = await Promise.all(Array.from({ length: 20 }, product));
console.log(`${herd.length} callers got ${herd[0]}`);

const page = await cache.getOrLoadMany(["product:1", "product:2", "product:3"], queryProducts, PRODUCTS);
console.log(`a page of ${page.size} products`);

console.log("price:", await cache.getOrLoadStrict("price:1", () => query("price:1", 1999), { ttl: 10_000 }));

await cache.markStale("product:1");
console.log("served while it reloads:", await product());

await cache.close();
await redis.quit();
